"""Statistics over seeds that can be merged in any order.

The functions that read runs take arrays of NumPy or of JAX, with the seeds last. So the same code
reduces a CPU's tile while it is in the cache, and a GPU's before it leaves the device.

Statistics are a dictionary. "runs" and each "X_violations" are counts over the cells, and the keys
of a variable's statistics have the form "regret.mean".
"""

import math
from collections.abc import Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from regretlab._engine.batches import Arrays, Shape
from regretlab._engine.histograms import Array, histogram_of, merged_histogram
from regretlab._engine.native.moments import moments_of_rows

LOG_RATIO = "log_likelihood_ratio"  # the variable that weights importance-sampled runs


class Request(NamedTuple):
    """Says which statistics a summary needs."""

    shapes: tuple[tuple[str, Shape], ...]  # each variable, with its shape in one run
    binned: frozenset[str]  # those that get a histogram and a worst seed, at the last checkpoint
    bounded: tuple[tuple[str, str], ...]  # each bound, with the variable that it is for
    bins: int


@np.errstate(all="ignore")
def over_checkpoints(
    request: Request, values: Arrays, limits: Arrays, rank: int, real: Array = None
) -> tuple[Arrays, Arrays]:
    """Return each variable's moments, and for each bound which runs exceed it anywhere.

    Args:
        request: what is wanted.
        values: the variables, as [*cells, checkpoints, *own, seeds].
        limits: for each bound, the most that its variable may be, as [*cells, checkpoints, *own].
        rank: the number of the cells' axes.
        real: [seeds], false for those that only pad a tile by repeating another.
    """
    moments: Arrays = {}
    for name, runs in values.items():
        if LOG_RATIO in values and not name.startswith("_"):  # "_" marks a check for faults
            xp = runs.__array_namespace__()  # a weight may underflow where its product does not
            runs = xp.sign(runs) * xp.exp(
                xp.log(abs(runs)) + _broadcastable(values[LOG_RATIO], runs)
            )
        moments |= with_prefix(name, _moments(runs, real))
    exceeding: dict[str, Array] = {}
    for bound, name in request.bounded:
        runs, limit = values[name], limits[bound]
        knows_greatest = isinstance(runs, np.ndarray) and LOG_RATIO not in values
        if knows_greatest and ((moments[f"{name}.max"] <= limit) | np.isnan(limit)).all():
            shape = (*limit.shape[:rank], *limit.shape[rank + 1 :], runs.shape[-1])
            exceeding[bound] = np.zeros(shape, bool)  # the usual case, which needs no pass
        else:
            exceeding[bound] = (runs > limit[..., None]).any(rank)
    return moments, exceeding


@np.errstate(all="ignore")
def at_the_end(
    request: Request, finals: Arrays, exceeding: Arrays, seeds: Array, real: Array = True
) -> Arrays:
    """Return each bound's violations, and the histogram and worst seed of the final values.

    `finals` holds the variables at the last checkpoint, as [*cells, *own, seeds].
    """
    xp = seeds.__array_namespace__()
    statistics = {f"{bound}_violations": (x & real).sum(-1) for bound, x in exceeding.items()}
    if not request.binned:
        return statistics
    # All variables are binned as the columns of one array, which XLA compiles several times faster.
    shapes = {name: shape for name, shape in request.shapes if name in request.binned}
    rank = min(finals[name].ndim - len(shape) for name, shape in shapes.items()) - 1
    cells = np.broadcast_shapes(*(x.shape[:rank] for x in finals.values()))
    blocks = (xp.broadcast_to(finals[name], (*cells, *x, len(seeds))) for name, x in shapes.items())
    columns = xp.concatenate([block.reshape(*cells, -1, len(seeds)) for block in blocks], rank)
    log_weights = _broadcastable(finals[LOG_RATIO], columns) if LOG_RATIO in finals else None
    together = _worst(columns, seeds) | histogram_of(columns, request.bins, real, log_weights)
    starts = list(accumulate(map(math.prod, shapes.values())))[:-1]
    for key, x in together.items():
        for (name, shape), part in zip(shapes.items(), xp.split(x, starts, rank), strict=True):
            statistics[f"{name}.{key}"] = part.reshape((*cells, *shape, *x.shape[rank + 1 :]))
    return statistics


def merged(first: Arrays, second: Arrays) -> Arrays:
    """Return the statistics of two sets of seeds together. Both have the same keys."""
    total = {name: first[name] + second[name] for name in first if "." not in name}
    with np.errstate(invalid="ignore", over="ignore"):
        for name in {key.rpartition(".")[0]: None for key in first if "." in key}:
            a, b, both = of_variable(first, name), of_variable(second, name), dict[str, Array]()
            if "mean" in a:
                both |= _merged_moments(a, b, first["runs"], second["runs"])
            if "histogram" in a:
                pairs = (np.stack([a[key], b[key]], axis=-1) for key in ("worst", "worst_seed"))
                both |= _worst(*pairs) | merged_histogram(a, b)
            total |= with_prefix(name, both)
    return total


def of_variable(statistics: Arrays, name: str) -> Arrays:
    """Return one variable's statistics, by keys such as "mean"."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): x for key, x in statistics.items() if key.startswith(prefix)}


def with_prefix(name: str, statistics: Mapping[str, Array]) -> Arrays:
    return {f"{name}.{key}": x for key, x in statistics.items()}


def _moments(runs: Array, real: Array) -> Arrays:
    """Return the extremes, the mean, and the sum of the squared deviations from it."""
    if isinstance(runs, np.ndarray) and (fast := moments_of_rows(runs)):
        return fast
    xp, count = runs.__array_namespace__(), runs.shape[-1] if real is None else real.sum()

    def total(terms: Array) -> Array:
        return (terms if real is None else xp.where(real, terms, 0)).sum(-1)

    mean = total(runs) / count
    squares = total(xp.square(runs - mean[..., None]))
    return {"min": runs.min(-1), "max": runs.max(-1), "mean": mean, "squares": squares}


def _broadcastable(log_ratio: Array, runs: Array) -> Array:
    """Reshape the log ratio so that it broadcasts along a variable's own axes."""
    return log_ratio.reshape(*log_ratio.shape[:-1], *(1,) * (runs.ndim - log_ratio.ndim), -1)


def _merged_moments(a: Arrays, b: Arrays, m: np.ndarray, n: np.ndarray) -> Arrays:
    """Use the pairwise update of Chan, Golub and LeVeque, which subtracts no large sums."""
    m, n = (np.reshape(runs, runs.shape + (1,) * (a["mean"].ndim - runs.ndim)) for runs in (m, n))
    share = n / (m + n)
    return {
        "min": np.minimum(a["min"], b["min"]),
        "max": np.maximum(a["max"], b["max"]),
        "mean": (m * a["mean"] + n * b["mean"]) / (m + n),
        "squares": a["squares"] + b["squares"] + (a["mean"] - b["mean"]) ** 2 * (m * share),
    }


def _worst(values: Array, seeds: Array) -> Arrays:
    """Return the greatest value and the least seed that has it. NaN counts as +∞."""
    xp = values.__array_namespace__()
    values = xp.where(xp.isnan(values), np.inf, values)
    worst = values.max(-1)
    tied = xp.where(values == worst[..., None], seeds, np.iinfo(np.int64).max)
    return {"worst": worst, "worst_seed": tied.min(-1)}
