"""Checks measured numbers against predicted ones.

Every constructor takes arrays, which broadcast, and reports the entry that comes closest to
failing. A NaN fails, and so does an empty array.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

ROUNDING = 1e-4  # the relative slack that a worst-case bound is allowed in float32


@dataclass(frozen=True)
class Check:
    """One numeric test of a claim, which has `passed` if `measured` lies in [low, high].

    Attributes:
        what: The quantity that was measured, in words.
        measured: Its value. Where many values were tested, it is the one closest to failing.
        predicted: The prediction in words, such as "at most 0.6".
        low: The least value that passes.
        high: The greatest value that passes.
    """

    what: str
    measured: float
    predicted: str
    low: float
    high: float

    @property
    def passed(self) -> bool:
        """Whether the measured value is within its limits. NaN never is."""
        return bool(self.low <= self.measured <= self.high)

    def __str__(self) -> str:
        verdict = "pass" if self.passed else "FAIL"
        return (
            f"{verdict}  {self.what}: measured {number(self.measured)}, predicted {self.predicted}"
        )


def number(value: float) -> str:
    return f"{value:.5g}".replace("-", "−")


def between(what: str, measured: ArrayLike, low: ArrayLike, high: ArrayLike) -> Check:
    value, least, most = _tightest(measured, low, high)
    return Check(what, value, f"{number(least)} to {number(most)}", least, most)


def at_most(what: str, measured: ArrayLike, limit: ArrayLike) -> Check:
    value, least, most = _tightest(measured, -np.inf, limit)
    return Check(what, value, f"at most {number(most)}", least, most)


def at_least(what: str, measured: ArrayLike, limit: ArrayLike) -> Check:
    value, least, most = _tightest(measured, limit, np.inf)
    return Check(what, value, f"at least {number(least)}", least, most)


def under_bound(what: str, measured: ArrayLike, bound: ArrayLike) -> Check:
    """Check a worst-case bound, which must hold on every run, up to rounding."""
    value, least, most = _tightest(measured, -np.inf, bound)
    return Check(what, value, f"at most {number(most)}", least, most + ROUNDING * abs(most))


def close(
    what: str,
    measured: ArrayLike,
    predicted: ArrayLike,
    *,
    relative: float = 0.0,
    absolute: ArrayLike = 0.0,
) -> Check:
    """Check that `measured` is within relative·|predicted| + absolute of `predicted`."""
    centre = np.asarray(predicted, dtype=float)
    slack = relative * np.abs(centre) + np.asarray(absolute, dtype=float)
    value, least, most = _tightest(measured, centre - slack, centre + slack)
    as_share = relative >= ROUNDING and not np.any(absolute)
    margin = f"{100 * relative:.3g}%" if as_share else f"{(most - least) / 2:.2g}".replace("-", "−")
    return Check(what, value, f"{number((least + most) / 2)} ± {margin}", least, most)


def mean_matches(what: str, samples: ArrayLike, exact: ArrayLike) -> Check:
    """Check that the mean over the last axis (seeds) is within 4 standard errors of `exact`."""
    values = np.asarray(samples, dtype=float)
    seeds = values.shape[-1]
    error = values.std(axis=-1, ddof=1) / np.sqrt(seeds) if seeds > 1 else np.nan
    return close(what, values.mean(axis=-1), exact, absolute=4 * error)


def _tightest(measured: ArrayLike, low: ArrayLike, high: ArrayLike) -> tuple[float, float, float]:
    """Return (measured, low, high) for the entry that is relatively closest to failing."""
    arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in (measured, low, high)))
    value, least, most = (array.ravel() for array in arrays)
    if not value.size:
        return np.nan, np.nan, np.nan
    with np.errstate(invalid="ignore"):
        room = np.minimum(value - least, most - value)
        limit = np.minimum(np.abs(least), np.abs(most))
        scale = np.where(np.isfinite(most - least), most - least, limit)
    usable = np.isfinite(scale) & (scale > 0)
    worst = np.argmin(room / np.where(usable, scale, 1))  # argmin takes the first NaN
    return float(value[worst]), float(least[worst]), float(most[worst])
