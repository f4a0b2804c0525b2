"""Checks `simulate`'s options, such as the seeds, the horizon and the checkpoints."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._engine.batches import Seeds
from regretlab._protocol.regime import Regime
from regretlab._protocol.setting import Setting
from regretlab._util.errors import InputError

RECORDABLE = (
    *("weights", "log_weights", "prediction", "risk", "dot_risk", "bayes_risk"),
    *("expert_loss", "expert_risk", "max_regret", "arm", "pulls", "point"),
)
MOST_ROUNDS = 10**12
MOST_SEED = 2**63 - 1
LOG_SPACED = 64  # the default number of checkpoints, not counting those around switches
_PER_SWITCH, _MOST_FOR_SWITCHES = 12, 192


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def whole_numbers(name: str, value: object, low: float, high: float = MOST_ROUNDS) -> np.ndarray:
    """Check a whole number, or a sequence of distinct ones, and return it as an int64 array."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.ndim > 1 or not array.size:
        raise InputError(f"{name} must be a whole number or a flat, non-empty sequence of them")
    if array.dtype.kind not in "iu":
        array = _exact_integers(name, value, array, high)
    if (outside := array[(array < low) | (array > high)]).size:
        limit = f"at least {math.ceil(low):,}" if outside[0] < low else f"at most {int(high):,}"
        raise InputError(f"{name} must be {limit}, not {outside[0]!s:.80}")
    array = array.astype(np.int64)
    check_distinct(name, array)
    return array


def each_value(name: str, array: xr.DataArray, check: Callable[[Any], np.ndarray]) -> xr.DataArray:
    """Apply `check` to the distinct values of a DataArray, which may repeat, and return a copy."""
    if not array.size:
        raise InputError(f"{name} has no values to sweep, as its sizes are {dict(array.sizes)}")
    places, distinct = pd.factorize(array.values.ravel(), use_na_sentinel=False)
    values = check(distinct.tolist() if distinct.dtype == object else distinct)
    return array.copy(data=values[places].reshape(array.shape))


def one_or_swept(name: str, value: Any, low: int) -> Any:
    """Check a whole-number option that may be swept. Return an int, an array or a DataArray."""
    if isinstance(value, xr.DataArray) and value.ndim:
        return each_value(name, value, lambda values: whole_numbers(name, values, low))
    numbers = whole_numbers(name, value, low)
    return numbers if numbers.ndim else int(numbers)


def _exact_integers(name: str, value: Any, array: np.ndarray, high: float) -> np.ndarray:
    """Return the values as Python ints, in an object array.

    NumPy rounds a list to float64 if no single integer type holds all of it.
    """
    items = (
        np.asarray(value, object).ravel() if array.dtype.kind in "fO" and array.ndim else [value]
    )
    numbers = [item.item() if getattr(item, "ndim", 1) == 0 else item for item in items]
    for number in numbers:
        if not (type(number) is int or (type(number) is float and number.is_integer())):
            raise InputError(
                f"{name} must be whole numbers up to {int(high):,}, not {number!r:.80}"
            )
    return np.array(list(map(int, numbers)), object).reshape(array.shape)


def check_distinct(name: str, values: np.ndarray) -> None:
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{name} lists {distinct[counts.argmax()]} more than once")


def checked_seeds(seeds: object) -> Seeds:
    """Return the seeds. A count becomes a range, so a huge one takes no memory until it is run."""
    if isinstance(seeds, range) and seeds:
        whole_numbers("seeds", sorted({seeds[0], seeds[-1]}), 0, MOST_SEED)
        if abs(seeds[-1] - seeds[0]) == MOST_SEED * abs(seeds.step):  # too long even for `len`
            raise InputError(f"there must be at most {MOST_SEED:,} seeds")
        return seeds
    if is_sequence(seeds):
        return whole_numbers("seeds", seeds, 0, MOST_SEED)
    return range(int(whole_numbers("seeds", seeds, 1)))


def checkpoint_count(checkpoints: object, rounds: int) -> int:
    """Count the checkpoints without listing them, as the list for "all" may not fit in memory."""
    if isinstance(checkpoints, str):
        if checkpoints != "all":
            raise InputError(
                f'checkpoints must be a count, a list of rounds or "all", not {checkpoints!r}'
            )
        return rounds
    if is_sequence(checkpoints):
        return len(whole_numbers("checkpoints", checkpoints, 1, rounds))
    return min(rounds, int(whole_numbers("checkpoints", checkpoints, 1)))


def checkpoint_rounds(checkpoints: object, rounds: int) -> np.ndarray:
    """Return the rounds to report, in rising order.

    A count gives that many distinct rounds, as nearly log-spaced as whole numbers can be.
    """
    count = checkpoint_count(checkpoints, rounds)
    if is_sequence(checkpoints):
        return np.sort(np.asarray(checkpoints, np.int64))
    if count == 1:
        return np.array([rounds])
    # Take every round until geometric steps to the horizon are at least 1 apart.
    first = np.arange(1, count)
    wide_enough = first * ((rounds / first) ** (1 / (count - first)) - 1) >= 1
    if count == rounds or not wide_enough.any():
        return np.append(first, rounds)
    start = first[wide_enough.argmax()]
    spaced = np.floor(np.geomspace(start, rounds, count - start + 1) + 0.5)
    return np.concatenate([np.arange(1, start), spaced.astype(np.int64)])


def around_switches(settings: Iterable[Setting]) -> np.ndarray:
    """Return extra checkpoints that show the effect of the known switches.

    These are the rounds on each side of a switch, and some in the segment that follows it, which
    crowd towards its start. The more switches there are, the fewer each gets.
    """
    segments = sorted(
        {
            segment
            for setting in settings
            for segment in itertools.pairwise([*setting.switch_times, setting.rounds + 1])
            if 1 < segment[0] < segment[1] <= setting.rounds + 1
        }
    )
    if not segments:
        return np.zeros(0, np.int64)
    each = np.clip(_MOST_FOR_SWITCHES // len(segments), 2, _PER_SWITCH)
    shown = np.linspace(0, len(segments) - 1, min(len(segments), _MOST_FOR_SWITCHES // each))
    starts, ends = np.array(segments, np.int64)[shown.round().astype(int)].T[..., None]
    offsets = (ends - starts) * (np.arange(each - 1) / (each - 1)) ** 2.5
    return np.union1d(starts - 1, starts + offsets.astype(np.int64))


def checked_dtype(dtype: object) -> str | None:
    if dtype is None:
        return None
    name = str(getattr(dtype, "__name__", dtype))
    if name not in ("float32", "float64"):
        raise InputError(f'dtype must be None, "float32" or "float64", not {dtype!r}')
    return name


def is_per_cell(variable: str) -> bool:
    """Return whether a variable has one value for a cell, and not one for each seed."""
    return variable in ("bound", "precision") or variable.endswith(("_bound", "_used"))


def checked_keep(keep: Any) -> tuple[str, ...] | None:
    """Return the sorted per-seed variables that `keep` names, or None to keep all."""
    if keep is None:
        return None
    names = list(keep) if is_sequence(keep) or isinstance(keep, set) else [keep]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"keep must list names of variables, not {keep!r:.80}")
    per_seed = {name for name in names if not is_per_cell(name)}
    if not per_seed:
        raise InputError("keep must name a variable that each seed has, such as 'regret'")
    return tuple(sorted(per_seed))


def check_label(label: str, of: str) -> None:
    named = isinstance(label, str) and label.isprintable() and label.strip() not in ("", ".", "..")
    if not named or "/" in label:
        raise InputError(f"a {of}'s label must be a name without '/', not {label!r}")


def check_kind(name: str, value: object, kind: type, example: str) -> None:
    if isinstance(value, type) and issubclass(value, kind):
        raise InputError(f"{name} is the class {value.__name__}: call it, as in {example}")
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {name} such as {example}, not {type(value).__name__}")


def seeds_for(seeds: object, regimes: list[Regime]) -> Seeds:
    """Return the checked seeds: by default one, or one for each run of the regimes' data."""
    runs = {count for regime in regimes if (count := regime.most_runs()) is not None}
    if seeds is None and len(runs) > 1:
        raise InputError(f"the regimes hold different numbers of runs, {sorted(runs)}: give seeds")
    chosen = checked_seeds(min(runs, default=1) if seeds is None else seeds)
    last = max(chosen[0], chosen[-1]) if isinstance(chosen, range) else chosen.max()
    if runs and last >= min(runs):
        raise InputError(
            f"seed {last} would play run {last}, but the data has only runs 0 to {min(runs) - 1}"
        )
    return chosen


def checked_horizon(rounds: int | None, regime: Regime) -> int:
    """Return the horizon, which by default is the length of the regime's data."""
    length = regime.most_rounds()
    if rounds is None and length is None:
        raise InputError(f"rounds is needed, as {type(regime).__name__} has no length of its own")
    if rounds is not None and length is not None and rounds > length:
        raise InputError(f"rounds is {rounds}, but the data has only {length}")
    return int(whole_numbers("rounds", length, 1)) if rounds is None else rounds
