"""Histograms that merge exactly, with no range given in advance.

A bin's width is a power of two, and its edges are multiples of that width. The width depends only
on the least and the greatest value, and grows with their range, so each bin of a part lies within
one bin of the whole. Every step is exact, so NumPy and XLA choose the same bins.

A histogram is a dictionary of arrays, whose first axes are any that the values had:
    histogram: [..., bins], the counts.
    low, high: the least and the greatest finite value; +∞ and −∞ if there is none.
    log_weight, log_square_weight: [..., bins], for weighted values: the logarithms of the sum of a
        bin's weights, and of the sum of their squares.
"""

import math
from typing import Any

import numpy as np

from regretlab._engine.batches import Arrays

Array = Any  # of NumPy or of JAX
WEIGHT_SUMS = ("log_weight", "log_square_weight")

_FINEST_RELATIVE, _FINEST, _WIDEST = 2.0**-40, 2.0**-500, 2.0**1020
_EXPONENT_BITS = 0x7FF << 52


def histogram_of(
    values: Array, bins: int, counted: Array = True, log_weights: Array = None
) -> Arrays:
    """Count along the last axis. Values that are not finite, or not `counted`, are in no bin."""
    xp = values.__array_namespace__()
    counted = xp.isfinite(values) & counted
    low = xp.where(counted, values, np.inf).min(-1)
    high = xp.where(counted, values, -np.inf).max(-1)
    contents = {"histogram": counted}
    if log_weights is not None:
        log_weights = xp.where(counted, log_weights, -np.inf)
        contents |= dict(zip(WEIGHT_SUMS, (log_weights, 2 * log_weights), strict=True))
    return _binned(xp.where(counted, values, 0), contents, low, high, bins)


def merged_histogram(first: Arrays, second: Arrays) -> Arrays:
    """Return the histogram of both sets of values, with as many bins as the coarser one has."""
    low, high = np.minimum(first["low"], second["low"]), np.maximum(first["high"], second["high"])
    bins = min(part["histogram"].shape[-1] for part in (first, second))
    first, second = (rebinned(part, low, high, bins) for part in (first, second))
    sums = {name: np.logaddexp(first[name], second[name]) for name in WEIGHT_SUMS if name in first}
    return first | sums | {"histogram": first["histogram"] + second["histogram"]}


def rebinned(part: Arrays, low: np.ndarray, high: np.ndarray, bins: int) -> Arrays:
    """Return a histogram with its contents moved to the bins of a wider range, or to fewer bins."""
    contents = {name: part[name] for name in ("histogram", *WEIGHT_SUMS) if name in part}
    count = part["histogram"].shape[-1]
    start, width = edges(part["low"], part["high"], count)
    if count == bins and np.array_equal((start, width), edges(low, high, bins)):
        return contents | {"low": low, "high": high}
    return _binned(
        start[..., None] + width[..., None] * np.arange(count), contents, low, high, bins
    )


def edges(low: Array, high: Array, bins: int) -> tuple[Array, Array]:
    """Return where the first bin starts, and the width of each, for values from low to high."""
    xp = low.__array_namespace__()
    low, high = xp.where(low <= high, low, 0), xp.where(low <= high, high, 0)
    finest = xp.maximum(_FINEST_RELATIVE * xp.maximum(high, -low), _FINEST)
    # Compilers round quotients differently, so this one only gives the width or its half.
    # An exact comparison then decides between the two.
    guess = xp.clip((high - low) * (0.75 / (bins - 1)), finest, _WIDEST)
    width = 2 * (xp.asarray(guess).view(np.int64) & _EXPONENT_BITS).view(np.float64)
    width = xp.where(width * (bins - 1) > high - low, width, 2 * width)
    return _floor_divide(low, width) * width, width


def _floor_divide(values: Array, width: Array) -> Array:
    """Return `values // width`, but faster. The quotient is exact unless it underflows."""
    count = values.__array_namespace__().floor(values / width)
    return count - 1.0 * (count * width > values)


def _binned(values: Array, contents: Arrays, low: Array, high: Array, bins: int) -> Arrays:
    """Add up the count and the weights that go with each value, in that value's bin."""
    xp, shape = values.__array_namespace__(), (*values.shape[:-1], bins)
    start, width = (edge[..., None] for edge in edges(low, high, bins))
    # Only entries with a count of 0 can fall outside.
    index = xp.clip(_floor_divide(values, width) - start / width, 0, bins - 1).astype(np.int64)
    index = (index + bins * xp.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1)).ravel()

    def by_bin(how: np.ufunc, terms: Array, initial: float | np.int64) -> Array:
        totals = xp.full(math.prod(shape), initial)
        if xp is not np:
            return totals.at[index].add(terms) if how is np.add else totals.at[index].max(terms)
        how.at(totals, index, terms)
        return totals

    sums = {
        "histogram": by_bin(np.add, contents["histogram"].astype(np.int64).ravel(), np.int64(0))
    }
    for name in contents.keys() & WEIGHT_SUMS:
        logs = contents[name].ravel()
        largest = by_bin(np.maximum, logs, np.finfo(float).min)
        with np.errstate(divide="ignore"):
            sums[name] = largest + xp.log(by_bin(np.add, xp.exp(logs - largest[index]), 0.0))
    return {name: x.reshape(shape) for name, x in sums.items()} | {"low": low, "high": high}
