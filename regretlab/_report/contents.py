"""Chooses a report's standard sections: the plots and tables that a result can support."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

from regretlab._analysis.choice import choose
from regretlab._analysis.compare import compare
from regretlab._analysis.intervals import is_weighted
from regretlab._analysis.points import dimension_of
from regretlab._analysis.results import leaf_at, nested
from regretlab._analysis.scores import Datasets
from regretlab._analysis.selection import (
    dims_of,
    final,
    for_variable,
    is_learners,
    is_summary,
    sign_of,
    symbol,
    variable_names,
)
from regretlab._analysis.statistics import slope
from regretlab._report.axes import scattered_parameters
from regretlab._report.digest import seed_count
from regretlab._report.pictures import Picture, deferred, with_caveats
from regretlab._report.remarks import name_of
from regretlab._util.text import NOTHING, with_interval

_SEEDS_FOR_A_DISTRIBUTION = 16
_SEEDS_TO_COMPARE = 4  # half of them may go to choosing the cells
_HORIZONS_FOR_A_RATE = 3
_MOST_PANELS = 12  # of one figure
_OF_FINAL_VALUES = ("distribution", "heatmap", "sweep")


@dataclass(frozen=True)
class Section:
    """One section of a report. All its text is plain, and is escaped where it is shown."""

    title: str
    text: Sequence[str] = ()  # paragraphs
    table: pd.DataFrame | None = None
    figures: Sequence[Picture] = ()


def standard_sections(
    datasets: Datasets, variables: list[str], weights: bool = True
) -> Iterator[Section]:
    """Yield the sections on a summary's variables, and one on the `weights` if they are kept."""
    main = variables[0] if variables else None
    if main:
        yield Section("Overview", figures=[*_overview(datasets, variables)])
        yield from _comparison(_having(datasets, main), main)
        yield from _rates(_having(datasets, main), main)
        for label, results in _by_forecaster(_having(datasets, main)).items():
            if plots := [*_parameter_plots(label, results, main)]:
                yield Section(f"Sweep of {label}", figures=plots)
    if weights and (plots := [*_weight_plots(datasets)]):
        yield Section("Weights", figures=plots)


def _overview(datasets: Datasets, variables: list[str]) -> Iterator[Picture]:
    first = next(iter(datasets.values()))
    along = next((dim for dim in ("t", "rounds") if first.sizes.get(dim, 0) > 1), None)
    against = "round by round" if along == "t" else "at each horizon"
    for variable in dict.fromkeys([*variables, "excess_risk"]) if along else ():
        caption = f"{name_of(variable).capitalize()} {against}."
        kept = _having(datasets, variable)
        if variable == "excess_risk":
            caption += " This is the risk less that of the round's best expert."
            yield from _plots(variable, caption, "excess_risk", _at_best(kept, variables[0]))
        else:
            yield from _plots(variable, caption, "regret", kept, variable=variable)
    main, kept = variables[0], _having(datasets, variables[0])
    first = next(iter(kept.values()))
    for dim in _swept_problems(kept, main):
        swept = next(data for data in kept.values() if dim in data.dims)
        for name in (scattered_parameters(swept, dim) or [dim]) if dim != "rounds" else ():
            yield from _sweep(f"{main}-by-{name}", kept, main, name)
    seeds = seed_count(first)
    plain = {label: data for label, data in kept.items() if not is_weighted(data)}
    if seeds >= _SEEDS_FOR_A_DISTRIBUTION:
        caption = f"Final {name_of(main)} over the seeds."
        yield from _plots("distribution", caption, "distribution", plain, variable=main)
    if seeds >= _SEEDS_FOR_A_DISTRIBUTION**2:
        caption = f"How often final {name_of(main)} exceeds each value."
        yield from _plots("tail", caption, "distribution", kept, variable=main, kind="tail")


def _at_best(datasets: Datasets, main: str) -> Datasets:
    """Narrow each result to its best cell in its largest problem, on the seeds that score it."""
    narrowed, with_main = dict(datasets), _having(datasets, main)
    for regime in nested(datasets):
        results = {k: data for k, data in with_main.items() if leaf_at(k).regime == regime}
        for path, chosen in choose(results, main, along=_swept_problems(results, main)).items():
            best = {dim: [index.item()] for dim, index in chosen.best.items()}
            narrowed[path] = chosen.data.isel(best)
    return narrowed


def _parameter_plots(label: str, datasets: Datasets, main: str) -> Iterator[Picture]:
    """Yield the heat maps and sweeps of one forecaster's parameters, in each regime."""
    planes: dict[tuple[str, ...], dict[str, xr.Dataset]] = {}
    for path, data in datasets.items():
        dims = _swept(data, main)
        swept, chosen = (
            [name for dim in some for name in scattered_parameters(data, dim) or [dim]]
            for some in (dims, [dim for dim in dims if is_learners(data, dim)])
        )
        if chosen and len(swept) > 1:
            planes.setdefault((*dict.fromkeys(chosen + swept),)[:2], {})[path] = data
    for (x, y), results in planes.items():
        caption = f"Final {name_of(main)} over {symbol(x)} and {symbol(y)}."
        yield from _plots(f"{label}-heatmap", caption, "heatmap", results, variable=main, x=x, y=y)
    for dim in chosen:
        yield from _sweep(f"{label}-by-{dim}", datasets, main, dim)


def _weight_plots(datasets: Datasets) -> Iterator[Picture]:
    kept = {
        k: data for k, data in _having(datasets, "weights").items() if data.sizes.get("t", 0) > 1
    }
    for label, results in _by_forecaster(kept).items():
        caption = f"The weight that {label} puts on each expert."
        yield from _plots(f"{label}-weights", caption, "weights", results)


def _sweep(name: str, datasets: Datasets, variable: str, dim: str) -> Iterator[Picture]:
    caption = f"Final {name_of(variable)} against {symbol(dim)}."
    regimes = {leaf_at(path).regime for path, data in datasets.items() if dimension_of(data, dim)}
    kept = {path: data for path, data in datasets.items() if leaf_at(path).regime in regimes}
    return _plots(name, caption, "sweep", kept, parameter=dim, variable=variable)


def _plots(
    name: str, caption: str, function: str, datasets: Datasets, **options: Any
) -> Iterator[Picture]:
    """Yield a picture with a panel for each regime, or several pictures if there are many."""
    regimes = [*nested({k: _needed_by(function, data) for k, data in datasets.items()}).items()]
    for first in range(0, len(regimes), _MOST_PANELS):
        some = dict(regimes[first : first + _MOST_PANELS])
        yield Picture(name, caption, deferred(f"plot.{function}", some, **options), None, len(some))


def _needed_by(function: str, data: xr.Dataset) -> xr.Dataset:
    """Leave out the bulk that a plot does not read, as sending it can take longer than drawing."""
    if function in _OF_FINAL_VALUES:
        data = final(data, keep=True)
    return data if function == "weights" else data.drop_vars("weights", errors="ignore")


def _can_compare(datasets: Datasets) -> bool:
    """Return whether some regime has several forecasters, and all have enough runs to pair."""
    return any(len(results) > 1 for results in nested(datasets).values()) and all(
        not is_summary(data) and seed_count(data) >= _SEEDS_TO_COMPARE for data in datasets.values()
    )


def _comparison(datasets: Datasets, variable: str) -> Iterator[Section]:
    if not _can_compare(datasets):
        return
    pairs, caveats = with_caveats(compare, nested(datasets), variable)
    first, baseline = next(iter(datasets.values())), " or ".join(pairs["baseline"].unique())
    names = ["regime", "forecaster", *_swept_problems(datasets, variable), "cell"]
    table = pairs[[name for name in names if name in pairs]].assign(
        difference=[*map(with_interval, pairs["difference"], pairs["low"], pairs["high"])],
        wins=pairs["wins"].map("{:.0%}".format),
        seeds=pairs["seeds"],
    )
    text = (
        f"Final {name_of(variable)} less that of {baseline} on the same seeds, with its 95% "
        "interval."
    )
    if sign := sign_of(first, variable):
        side = "Below" if sign > 0 else "Above"
        text += f" {side} zero is better, and wins is the share of seeds on which that is so."
    else:
        table = table.drop(columns="wins")
    if pairs["seeds"].min() < seed_count(first):
        text += " Cells are chosen on half of the seeds and scored on the other half."
    if any(is_weighted(data) for data in datasets.values()):
        text += " Both are weighted by the likelihood ratio."
    yield Section("Paired comparison", [text, *caveats], table.replace("", NOTHING))


def _rates(datasets: Datasets, variable: str) -> Iterator[Section]:
    first = next(iter(datasets.values()))
    if first.sizes.get("rounds", 0) < _HORIZONS_FOR_A_RATE:
        return
    fits, caveats = with_caveats(slope, nested(_at_best(datasets, variable)), variable)
    fits = fits.dropna(subset="slope")
    names = ["regime", "forecaster", *_swept_problems(datasets, variable)]
    table = fits[[name for name in names if name in fits]].assign(
        exponent=[*map(with_interval, fits["slope"], fits["low"], fits["high"])],
        misfit=fits["misfit"].map("{:.3f}".format),
    )
    text = (
        f"Mean {name_of(variable)} fitted as a power of the horizon, with its 95% interval, in "
        "the cell that is best at the longest. Misfit is the largest distance of a log mean from "
        "the line. A forecaster whose mean is not always positive is left out."
    )
    if len(table):
        yield Section("Fitted rates", [text, *caveats], table)


def _having(datasets: Datasets, variable: str) -> Datasets:
    """Return the results that have a variable, without the dimensions of other metrics."""
    able = (item for item in datasets.items() if variable in variable_names(item[1]))
    return {label: for_variable(data, variable) for label, data in able}


def _swept(data: xr.Dataset, variable: str) -> list[str]:
    return [dim for dim in dims_of(data, variable) if dim != "t" and data.sizes[dim] > 1]


def _swept_problems(datasets: Datasets, variable: str) -> list[str]:
    """Return the swept dimensions that the learner does not choose, such as the regime's."""
    swept = ((data, dim) for data in datasets.values() for dim in _swept(data, variable))
    return [*dict.fromkeys(dim for data, dim in swept if not is_learners(data, dim))]


def _by_forecaster(datasets: Datasets) -> dict[str, dict[str, xr.Dataset]]:
    grouped: dict[str, dict[str, xr.Dataset]] = {}
    for path, data in datasets.items():
        grouped.setdefault(leaf_at(path).forecaster, {})[path] = data
    return grouped
