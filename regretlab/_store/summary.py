"""Statistics over seeds that can be merged, chunk by chunk, in any order."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._engine.batches import Arrays
from regretlab._maths.accuracy import tolerance

_FEWEST_BINS, _MOST_BINS, _BINS_IN_ALL = 64, 4096, 2**18
MIDDLE = "first_held_out_seed"  # the attribute of a summary that keeps its halves apart
_FLOAT64_SHARE = 1e-3  # of the float32 tolerance
_FINEST_RELATIVE, _FINEST = 2.0**-40, 2.0**-500


class Histogram(NamedTuple):
    """Merges exactly, with no range given in advance.

    A bin's width is a power of two, and its edges are multiples of that width. The width is a
    function of the least and greatest value alone, and only grows with their range, so each bin of
    a part lies within one bin of the whole.
    """

    histogram: np.ndarray  # [..., bins], counts
    low: np.ndarray  # [...], the least finite value; +∞ if there is none
    high: np.ndarray

    @property
    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the first bin starts, and the width of each."""
        return _edges(self.low, self.high, self.histogram.shape[-1])


def bin_count(cells: int) -> int:
    """Fewer for a larger grid, so that its histograms take no more room than its means."""
    return int(np.clip(_BINS_IN_ALL >> (cells - 1).bit_length(), _FEWEST_BINS, _MOST_BINS))


def per_seed(result: xr.Dataset) -> list[str]:
    return [str(name) for name in result.data_vars if "seed" in result.variables[name].dims]


def summary_bytes(frame: xr.Dataset, bins: int) -> int:
    numbers = 0
    for name in per_seed(frame):
        sizes = {dim: length for dim, length in frame[name].sizes.items() if dim != "seed"}
        each = math.prod(sizes.values())
        numbers += 4 * each + ("expert" not in sizes) * (bins + 3) * each // sizes.get("t", 1)
    return (18 if MIDDLE in frame.attrs else 8) * numbers  # the halves add 1¼ times as much


def statistics(result: xr.Dataset, bins: int) -> Arrays:
    """Every array starts with the cells' axes."""
    seeds = result.seed.values
    found = {"runs": np.full(result.precision.shape, len(seeds))}
    with np.errstate(invalid="ignore", over="ignore"):
        for name in per_seed(result):
            runs = result.variables[name].transpose(..., "seed")
            own = _moments(runs.values)
            if "expert" not in runs.dims:
                final = runs.isel(t=-1, missing_dims="ignore").values
                own |= _worst(final, seeds) | histogram_of(final, bins)._asdict()
            found |= {f"{name}.{statistic}": np.asarray(x) for statistic, x in own.items()}
    for bound, name in bounded(result).items():
        found[f"{bound}_violations"] = violations(result, name, bound)
    return found


def merged(first: Arrays, second: Arrays) -> Arrays:
    found = {name: first[name] + second[name] for name in first if "." not in name}
    with np.errstate(invalid="ignore", over="ignore"):
        for name in (key.removesuffix(".mean") for key in first if key.endswith(".mean")):
            a, b = _of(first, name), _of(second, name)
            own = _merged_moments(a, b, first["runs"], second["runs"])
            if "histogram" in a:
                own |= _merged_worst(a, b) | merged_histogram(*map(_histogram, (a, b)))._asdict()
            found |= {f"{name}.{statistic}": np.asarray(x) for statistic, x in own.items()}
    return found


def labelled_summary(frame: xr.Dataset, arrays: Arrays) -> xr.Dataset:
    """`frame` gives the dimensions, and all that does not depend on the seed."""
    runs = xr.Variable(frame.precision.dims, arrays["runs"], {"long_name": "number of seeds"})
    variables = {"runs": runs}
    for name in per_seed(frame):
        variables |= dict(_labelled(frame[name], _of(arrays, name), runs))
    for bound, name in bounded(frame).items():
        dims = [dim for dim in frame[name].dims if dim not in ("seed", "t")]
        counts = xr.Variable(dims, arrays[f"{bound}_violations"].astype(float))
        stated = frame.variables[bound].notnull()
        applies = stated.any("t") if "t" in stated.dims else stated
        counts = counts.where(applies & (frame.attrs["bound_holds"] == "on every run"))
        counts.attrs = {"long_name": f"runs above the {bound.replace('_', ' ')}"}
        variables[f"{bound}_violations"] = counts
    per_cell = frame.drop_dims("seed")
    return xr.Dataset(variables | dict(per_cell.data_vars), per_cell.coords, frame.attrs)


def with_halves(frame: xr.Dataset, first: Arrays, second: Arrays) -> xr.Dataset:
    """Label the summary of all seeds, with what it takes to choose cells and to score them.

    That is the means of the first half of the seeds, and all statistics of the second.
    """
    whole, choosing, scoring = (
        labelled_summary(frame, arrays) for arrays in (merged(first, second), first, second)
    )
    own = [str(name) for name in scoring.data_vars if name not in frame]
    held_out = {f"{name}_held_out": scoring[name] for name in own if "violations" not in name}
    means = {f"{name}_mean_first_half": choosing[f"{name}_mean"] for name in per_seed(frame)}
    return whole.assign(held_out | means)


def bounded(result: xr.Dataset) -> dict[str, str]:
    """The variable that each bound is for, where it is kept."""
    pairs = {"bound": result.attrs.get("bound_on", "regret"), "tracking_bound": "tracking_regret"}
    pairs |= {f"{name}_bound": name for name in per_seed(result) if f"{name}_bound" in result}
    return {bound: name for bound, name in pairs.items() if name in result}


def _labelled(source: xr.DataArray, own: Arrays, runs: xr.Variable) -> Iterator[tuple[str, Any]]:
    dims = [dim for dim in source.dims if dim != "seed"]
    final, what = [dim for dim in dims if dim != "t"], source.attrs["long_name"]
    variance = xr.Variable(dims, own["squares"]) / (runs - 1).where(runs > 1)
    found = {
        "mean": (dims, own["mean"], f"mean {what}"),
        "variance": (dims, variance.values, f"variance of {what}"),
        "min": (dims, own["min"], f"least {what}"),
        "max": (dims, own["max"], f"greatest {what}"),
    }
    if "histogram" in own:
        start, width = _histogram(own).edges
        found |= {
            "worst_seed": (final, own["worst_seed"], f"seed of the greatest final {what}"),
            "histogram": ([*final, "bin"], own["histogram"], f"runs by final {what}"),
            "bin_start": (final, start, "left edge of the first bin"),
            "bin_width": (final, width, "width of a bin, and so the most error of a quantile"),
        }
    for statistic, (over, values, description) in found.items():
        yield f"{source.name}_{statistic}", xr.Variable(over, values, {"long_name": description})


def _of(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}."
    return {key.removeprefix(prefix): x for key, x in arrays.items() if key.startswith(prefix)}


def _histogram(own: Arrays) -> Histogram:
    return Histogram(*(own[name] for name in Histogram._fields))


def _moments(values: np.ndarray) -> Arrays:
    mean = values.mean(axis=-1)
    deviations = values - mean[..., None]
    squares = np.einsum("...s,...s->...", deviations, deviations)
    return {"mean": mean, "squares": squares, "min": values.min(-1), "max": values.max(-1)}


def _merged_moments(a: Arrays, b: Arrays, m: np.ndarray, n: np.ndarray) -> Arrays:
    """The pairwise update of Chan, Golub and LeVeque, which subtracts no large sums."""
    m, n = (
        np.reshape(runs, np.shape(runs) + (1,) * (a["mean"].ndim - np.ndim(runs))) * 1.0
        for runs in (m, n)
    )
    return {
        "mean": (m * a["mean"] + n * b["mean"]) / (m + n),
        "squares": a["squares"] + b["squares"] + (a["mean"] - b["mean"]) ** 2 * (m * n / (m + n)),
        "min": np.minimum(a["min"], b["min"]),
        "max": np.maximum(a["max"], b["max"]),
    }


def _worst(values: np.ndarray, seeds: np.ndarray) -> Arrays:
    """A tie goes to the least seed, and NaN counts as the worst."""
    values = np.where(np.isnan(values), np.inf, values)
    worst = values.max(axis=-1)
    tied = np.where(values == worst[..., None], seeds, np.iinfo(np.int64).max)
    return {"worst": worst, "worst_seed": tied.min(axis=-1)}


def _merged_worst(a: Arrays, b: Arrays) -> Arrays:
    values, seeds = (np.stack([a[key], b[key]], axis=-1) for key in ("worst", "worst_seed"))
    return _worst(values, seeds)


def violations(result: xr.Dataset, name: str, bound: str) -> np.ndarray:
    """Runs that are above the bound at any checkpoint, by more than rounding can explain."""
    variables = result.variables
    rounds = variables["t" if "t" in variables else "rounds"]
    slack = rounds.copy(data=np.vectorize(tolerance)(rounds.values)).to_base_variable()
    slack = slack * xr.where(variables["precision"] == 32, 1, _FLOAT64_SHARE)
    above = variables[name] > variables[bound] + 1e-6 * abs(variables[bound]) + slack
    return np.asarray((above.any("t") if "t" in above.dims else above).sum("seed"))


def histogram_of(values: np.ndarray, bins: int) -> Histogram:
    """Over the last axis. Values that are not finite are in no bin."""
    finite = np.isfinite(values)
    low = values.min(axis=-1, where=finite, initial=np.inf)
    high = values.max(axis=-1, where=finite, initial=-np.inf)
    return Histogram(_binned(np.where(finite, values, 0), finite, low, high, bins), low, high)


def merged_histogram(first: Histogram, second: Histogram) -> Histogram:
    low, high = np.minimum(first.low, second.low), np.maximum(first.high, second.high)
    bins = first.histogram.shape[-1]

    def rebinned(part: Histogram) -> np.ndarray:
        start, width = part.edges
        left_edges = start[..., None] + width[..., None] * np.arange(bins)
        return _binned(left_edges, part.histogram, low, high, bins)

    return Histogram(rebinned(first) + rebinned(second), low, high)


def same_bins(summaries: list[Arrays]) -> list[Arrays]:
    """Return summaries with as few bins as the coarsest has, for a study whose size has changed."""
    names = [key.removesuffix(".histogram") for key in summaries[0] if key.endswith(".histogram")]
    summaries = [dict(arrays) for arrays in summaries]
    for name in names:
        bins = min(arrays[f"{name}.histogram"].shape[-1] for arrays in summaries)
        for arrays in summaries:
            counts, low, high = own = _histogram(_of(arrays, name))
            if counts.shape[-1] > bins:
                start, width = own.edges
                left_edges = start[..., None] + width[..., None] * np.arange(counts.shape[-1])
                arrays[f"{name}.histogram"] = _binned(left_edges, counts, low, high, bins)
    return summaries


def _edges(low: np.ndarray, high: np.ndarray, bins: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.where(low <= high, [low, high], 0)
    least = np.maximum((high - low) / (bins - 1), _FINEST_RELATIVE * np.maximum(high, -low))
    width = np.ldexp(1.0, np.frexp(np.maximum(least, _FINEST))[1])
    return low // width * width, width


def _binned(
    values: np.ndarray, counts: np.ndarray, low: np.ndarray, high: np.ndarray, bins: int
) -> np.ndarray:
    start, width = (edge[..., None] for edge in _edges(low, high, bins))
    # Only entries with a count of 0 can fall outside.
    index = np.clip(values // width - start / width, 0, bins - 1).astype(np.int64)
    rows = math.prod(values.shape[:-1])
    index += bins * np.arange(rows).reshape(*values.shape[:-1], 1)
    total = np.bincount(index.ravel(), counts.ravel(), rows * bins)
    return total.astype(np.int64).reshape(*values.shape[:-1], bins)
