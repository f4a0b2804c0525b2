"""Says which statistics a summary needs of the engine, and labels those that come back."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr

from regretlab._engine.batches import Arrays
from regretlab._engine.histograms import WEIGHT_SUMS, edges, rebinned
from regretlab._engine.statistics import LOG_RATIO, Request, merged, of_variable, with_prefix
from regretlab._maths.accuracy import tolerance

_FEWEST_BINS, _MOST_BINS, _BINS_IN_ALL = 64, 4096, 2**18
MIDDLE = "first_held_out_seed"  # the attribute of a summary that keeps its halves apart
_FLOAT64_SHARE = 1e-3  # of the float32 tolerance
_AT_EVERY_CHECKPOINT = ("mean", "squares", "min", "max")


def bin_count(cells: int) -> int:
    """Return a histogram's bins. A larger grid gets fewer, to take no more room than its means."""
    return int(np.clip(_BINS_IN_ALL >> (cells - 1).bit_length(), _FEWEST_BINS, _MOST_BINS))


def per_seed(result: xr.Dataset) -> list[str]:
    """Return the names of the variables that have the dimension `seed`."""
    return [str(name) for name in result.data_vars if "seed" in result.variables[name].dims]


def summary_bytes(frame: xr.Dataset, bins: int) -> int:
    numbers, bins = 0, bins * (3 if LOG_RATIO in frame else 1)
    for name in per_seed(frame):
        sizes = {dim: length for dim, length in frame[name].sizes.items() if dim != "seed"}
        each = math.prod(sizes.values())
        numbers += 4 * each + ("expert" not in sizes) * (bins + 3) * each // sizes.get("t", 1)
    return (18 if MIDDLE in frame.attrs else 8) * numbers  # the halves add 1¼ times as much


def request_for(
    frame: xr.Dataset, variables: Mapping[str, jax.ShapeDtypeStruct], bins: int
) -> tuple[Request, Arrays]:
    """Return what the engine is to work out for a frame's cells, and the limits of its bounds.

    `variables` are those of one run at one checkpoint.
    """
    kept, limits = per_seed(frame), {}
    for bound, name in bounded(frame).items():
        sizes = _engine_sizes(frame, name, with_t=True)
        shape = (*frame.precision.shape, -1, *variables[name].shape)
        limits[bound] = _bound_with_slack(frame, bound).set_dims(sizes).values.reshape(shape)
    request = Request(
        shapes=tuple((name, one.shape) for name, one in variables.items()),
        binned=frozenset(name for name in kept if "expert" not in frame.variables[name].dims),
        bounded=tuple(bounded(frame).items()),
        bins=bins,
    )
    return request, limits


def in_frame_order(frame: xr.Dataset, statistics: Arrays) -> Arrays:
    """Return the engine's statistics of a frame's variables, with axes in the frame's order."""

    def arranged(values: np.ndarray, name: str, statistic: str) -> np.ndarray:
        sizes = _engine_sizes(frame, name, with_t=statistic in _AT_EVERY_CHECKPOINT)
        bins = values.shape[-1:] if statistic in ("histogram", *WEIGHT_SUMS) else ()
        axes = [list(sizes).index(dim) for dim in frame.variables[name].dims if dim in sizes]
        values = values.reshape((*sizes.values(), *bins))
        return values.transpose((*axes, *range(len(axes), values.ndim)))

    arrays = {"runs": statistics["runs"]}
    for name in per_seed(frame):
        pairs = of_variable(statistics, name).items()
        arrays |= with_prefix(name, {key: arranged(x, name, key) for key, x in pairs})
    for bound, name in bounded(frame).items():
        arrays[f"{bound}_violations"] = arranged(statistics[f"{bound}_violations"], name, "count")
    return arrays


def _engine_sizes(frame: xr.Dataset, name: str, with_t: bool) -> dict[Hashable, int]:
    """Return a variable's dimensions in the engine's order: the cells, `t`, and the rest."""
    sizes, cells = frame.variables[name].sizes, frame.precision.dims
    rest = sorted(sizes.keys() - {*cells, "seed"}, key=lambda dim: dim != "t")
    return {dim: sizes[dim] for dim in (*cells, *rest) if with_t or dim != "t"}


def labelled_summary(frame: xr.Dataset, arrays: Arrays) -> xr.Dataset:
    """Return statistics as a Dataset, with `frame`'s dimensions and its per-cell variables."""
    runs = xr.Variable(frame.precision.dims, arrays["runs"], {"long_name": "number of seeds"})
    variables = {"runs": runs}
    for name in per_seed(frame):
        variables |= dict(_statistic_variables(frame[name], of_variable(arrays, name), runs))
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
    statistics = [str(name) for name in scoring.data_vars if name not in frame]
    held_out = {
        f"{name}_held_out": scoring[name] for name in statistics if "violations" not in name
    }
    means = {f"{name}_mean_first_half": choosing[f"{name}_mean"] for name in per_seed(frame)}
    return whole.assign(held_out | means)


def bounded(result: xr.Dataset) -> dict[str, str]:
    """Map the name of each bound to the variable that it applies to, if the result keeps that."""
    pairs = {"bound": result.attrs.get("bound_on", "regret"), "tracking_bound": "tracking_regret"}
    pairs |= {f"{name}_bound": name for name in per_seed(result) if f"{name}_bound" in result}
    return {bound: name for bound, name in pairs.items() if name in result}


def _statistic_variables(
    source: xr.DataArray, statistics: Arrays, runs: xr.Variable
) -> Iterator[tuple[str, Any]]:
    dims = [dim for dim in source.dims if dim != "seed"]
    final, what = [dim for dim in dims if dim != "t"], source.attrs["long_name"]
    variance = xr.Variable(dims, statistics["squares"]) / (runs - 1).where(runs > 1)
    described = {
        "mean": (dims, statistics["mean"], f"mean {what}"),
        "variance": (dims, variance.values, f"variance of {what}"),
        "min": (dims, statistics["min"], f"least {what}"),
        "max": (dims, statistics["max"], f"greatest {what}"),
    }
    if "histogram" in statistics:
        start, width = edges(
            statistics["low"], statistics["high"], statistics["histogram"].shape[-1]
        )
        described |= {
            "worst_seed": (final, statistics["worst_seed"], f"seed of the greatest final {what}"),
            "histogram": ([*final, "bin"], statistics["histogram"], f"runs by final {what}"),
            "bin_start": (final, start, "left edge of the first bin"),
            "bin_width": (final, width, "width of a bin, and so the most error of a quantile"),
        }
    if "log_weight" in statistics:
        described |= {
            "worst": (final, statistics["worst"], f"greatest final {what}, as sampled"),
            "log_weight": (
                [*final, "bin"],
                statistics["log_weight"],
                "log of a bin's total weight",
            ),
            "log_square_weight": (
                [*final, "bin"],
                statistics["log_square_weight"],
                "log of a bin's total squared weight",
            ),
        }
    for statistic, (over, values, description) in described.items():
        yield f"{source.name}_{statistic}", xr.Variable(over, values, {"long_name": description})


def violations(result: xr.Dataset, name: str, bound: str) -> np.ndarray:
    """Count the runs that exceed the bound at any checkpoint by more than rounding can explain."""
    above = result.variables[name] > _bound_with_slack(result, bound)
    return np.asarray((above.any("t") if "t" in above.dims else above).sum("seed"))


def _bound_with_slack(result: xr.Dataset, bound: str) -> xr.Variable:
    variables = result.variables
    rounds = variables["t" if "t" in variables else "rounds"]
    slack = rounds.copy(data=np.vectorize(tolerance)(rounds.values)).to_base_variable()
    slack = slack * xr.where(variables["precision"] == 32, 1, _FLOAT64_SHARE)
    return variables[bound] + 1e-6 * abs(variables[bound]) + slack


def same_bins(summaries: list[Arrays]) -> list[Arrays]:
    """Return summaries with as few bins as the coarsest has, for a study whose size has changed."""
    names = [key.removesuffix(".histogram") for key in summaries[0] if key.endswith(".histogram")]
    summaries = [dict(arrays) for arrays in summaries]
    for name in names:
        bins = min(arrays[f"{name}.histogram"].shape[-1] for arrays in summaries)
        for arrays in summaries:
            part = of_variable(arrays, name)
            arrays |= with_prefix(name, rebinned(part, part["low"], part["high"], bins))
    return summaries
