"""`sobol`, which gives points that fill a box of parameters evenly."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import xarray as xr

from regretlab._sweep.arguments import MOST_SEED, whole_numbers
from regretlab._util.errors import InputError

MOST_POINTS = 10**7


def sobol(count: int, seed: int = 0, **ranges: Sequence[float]) -> xr.Dataset:
    """Return points that fill a box of parameters more evenly than random ones would.

    They start SciPy's scrambled Sobol sequence, so a larger `count` keeps the earlier
    points, and a stored study computes only the new ones. A power of two is the most even.

    Args:
        count: the number of points.
        seed: the seed of the scrambling; 0 by default.
        **ranges: (low, high) for each parameter. The values are spread in the logarithm if both
            ends are positive, and evenly if not.

    Returns:
        A Dataset along `point`, with a variable for each range. Give them to a forecaster or a
        regime, as with `**points`, and they move together.

    Raises:
        InputError: there is no range, or one is not two finite numbers in rising order.

    Example:
        >>> import regretlab as rl
        >>> points = rl.sobol(32, beta=(0.05, 20), alpha=(1e-6, 0.1))
        >>> result = rl.simulate(rl.FixedShare(**points), rl.Switching(4, 2), rounds=100)
        >>> result.regret.dims
        ('point', 'seed', 't')
    """
    from scipy.stats import qmc  # it is slow to import, and `simulate` does not need it

    count, seed = _one_number("count", count, 1, MOST_POINTS), _one_number("seed", seed, 0)
    if not ranges or "point" in ranges:
        raise InputError("sobol needs a range for each parameter, as in sobol(64, beta=(0.1, 10))")
    ends = {name: _checked_range(name, given) for name, given in ranges.items()}
    # With `seed=`, every SciPy release scrambles alike. SciPy warns unless the count is 2^k.
    shares = qmc.Sobol(len(ends), seed=seed).random_base2((count - 1).bit_length())[:count]
    variables = {}
    for (name, (low, high)), share in zip(ends.items(), shares.T.copy(), strict=True):
        if low > 0:
            values = np.exp((1 - share) * math.log(low) + share * math.log(high))
        else:
            values = (1 - share) * low + share * high
        variables[name] = ("point", values.clip(low, high))
    return xr.Dataset(variables, {"point": np.arange(count)})


def _one_number(name: str, value: object, low: int, high: int = MOST_SEED) -> int:
    if (number := whole_numbers(f"sobol's {name}", value, low, high)).ndim:
        raise InputError(f"sobol's {name} must be one whole number, not {value!r:.80}")
    return int(number)


def _checked_range(name: str, given: Sequence[float]) -> tuple[float, float]:
    ends = np.asarray(given, object)
    if ends.shape == (2,) and all(isinstance(end, Real) for end in ends):
        low, high = map(float, ends)
        if -math.inf < low < high < math.inf:
            return low, high
    raise InputError(
        f"the range of {name} must be two finite numbers, low < high, not {given!r:.80}"
    )
