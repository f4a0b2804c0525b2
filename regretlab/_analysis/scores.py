"""Scores each cell's final values against its bounds, and builds the table for summary.csv."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._analysis.choice import Chosen, choose
from regretlab._analysis.intervals import LOG_RATIO, is_weighted, mean_over_seeds
from regretlab._analysis.points import with_parameters
from regretlab._analysis.results import leaf_at
from regretlab._analysis.risk_curves import (
    PSEUDO_REGRET_BOUND,
    curves_of,
    drawn_checkpoints,
    is_quick,
)
from regretlab._analysis.selection import (
    bound_name,
    cell_dims,
    dims_of,
    final,
    for_variable,
    is_learners,
    variable_names,
)
from regretlab._store.summary import violations

Datasets = Mapping[str, xr.Dataset]  # by forecaster, or by "regime/forecaster"
MOST_PROBLEMS = 8  # shown for one forecaster; summary.csv has them all
_NUMBERS_PER_READ = 2**23
_BOUNDED = ("regret", "tracking_regret")


@dataclass(frozen=True)
class Score:
    """The final values of one variable of one forecaster. The arrays are over `dims`."""

    data: xr.Dataset
    variable: str
    label: str
    choose_rivals: Callable[[], dict[str, Chosen]]  # for all the forecasters of its regime

    @cached_property
    def dims(self) -> list[str]:
        return [dim for dim in dims_of(self.data, self.variable) if dim != "t"]

    @property
    def choice_dims(self) -> list[str]:
        """The learner's parameters, which have a best value."""
        return [dim for dim in self.dims if is_learners(self.data, dim)]

    @property
    def problem_dims(self) -> list[str]:
        """The dimensions that define a problem: the regime's parameters, horizon and budget."""
        return [dim for dim in self.dims if not is_learners(self.data, dim)]

    @cached_property
    def estimate(self) -> xr.Dataset:
        return mean_over_seeds(final(self.data), self.variable)

    @cached_property
    def worst(self) -> xr.DataArray:
        """The greatest final value of any run, without its importance weight."""
        if self.variable in self.data or not is_weighted(self.data):
            return self._greatest
        name = f"{self.variable}_worst"
        if name not in self.data:  # summaries stored before format 3 lack it
            return self._all_nan
        return self.data[name].compute().where(self._greatest.notnull())

    @property
    def is_undefined(self) -> bool:
        """Whether every cell has a run whose final value is NaN."""
        return bool(self._greatest.isnull().all())

    @cached_property
    def _greatest(self) -> xr.DataArray:
        """The greatest final value, which in an importance-sampled summary is a weighted one."""
        last = final(self.data)
        if self.variable not in last:
            return last[f"{self.variable}_max"].compute()
        return last[self.variable].compute().max("seed", skipna=False)

    @property
    def chosen(self) -> Chosen:
        return self.choose_rivals()[self.label]

    @cached_property
    def best(self) -> dict[str, xr.DataArray]:
        """The index of the best cell along each of the learner's parameters, in each problem."""
        sizes = {dim: self.data.sizes[dim] for dim in self.problem_dims}
        only = dict.fromkeys(self.choice_dims, 0)  # along a parameter that has one value
        indices = {dim: self.chosen.best.get(dim, xr.DataArray(0)).variable for dim in only}
        return {
            dim: xr.DataArray(index.isel(only, missing_dims="ignore").set_dims(sizes))
            for dim, index in indices.items()
        }

    def best_cell(self, problem: dict[str, int]) -> dict[str, int]:
        return problem | {dim: int(index.isel(problem)) for dim, index in self.best.items()}

    @cached_property
    def scored(self) -> xr.Dataset:
        """The estimate of the best cell in each problem, on the seeds that did not choose it."""
        estimate = self.estimate
        if self.chosen.held_out:
            estimate = mean_over_seeds(final(self.chosen.data), self.variable)
        return estimate.drop_vars(self.choice_dims).isel(self.best)

    def shown_problems(self) -> Iterator[dict[str, int]]:
        """Yield each problem's indices.

        Of too many, yield an even spread at the longest horizon.
        """
        kept = {dim: range(self.data.sizes[dim]) for dim in self.problem_dims}
        if self.problem_count > MOST_PROBLEMS and "rounds" in kept and len(kept) > 1:
            longest = int(self.data["rounds"].values.argmax())
            kept["rounds"] = range(longest, longest + 1)
        sizes = [*map(len, kept.values())]
        count = math.prod(sizes)
        for flat in np.linspace(0, count - 1, min(count, MOST_PROBLEMS)).round().astype(int):
            places = zip(kept.items(), np.unravel_index(flat, sizes), strict=True)
            yield {dim: indices[place] for (dim, indices), place in places}

    @property
    def problem_count(self) -> int:
        return math.prod(self.data.sizes[dim] for dim in self.problem_dims)

    @property
    def bound_name(self) -> str | None:
        if self._is_bound_derived:
            return PSEUDO_REGRET_BOUND
        name = bound_name(self.data, self.variable)
        return name if name in self.data else None  # a selection may leave it out

    @property
    def bound_holds(self) -> str:
        stated = self.data.attrs.get("bound_holds", "on every run")
        return "in expectation" if self._is_bound_derived else stated

    @property
    def bound_reason(self) -> str:
        """The reason why the bound is NaN, or ""."""
        if self._is_bound_derived:
            return self.bound.attrs.get("reason", "")
        return self.data.attrs.get(f"{self.bound_name}_reason", "")

    @cached_property
    def bound(self) -> xr.DataArray:
        if not self._is_bound_derived:
            return final(self.data)[self.bound_name].compute() if self.bound_name else self._all_nan
        if not is_quick(self.data):
            return self._all_nan.assign_attrs(reason="a large sweep leaves it to rl.risk_curves")
        curves = curves_of(self.data.isel(drawn_checkpoints(self.data)), [PSEUDO_REGRET_BOUND])
        return final(curves)[PSEUDO_REGRET_BOUND].broadcast_like(self._all_nan)

    @property
    def _is_bound_derived(self) -> bool:
        return self.variable == "pseudo_regret" and not bound_name(self.data, self.variable)

    @property
    def ratio(self) -> xr.DataArray:
        return self.estimate["mean"] / self.bound.where(self.bound > 0)

    @cached_property
    def violations(self) -> xr.DataArray:
        """The number of runs that ever exceed the bound; NaN unless it holds on every run."""
        if self.bound_name is None or self.bound_holds != "on every run":
            return self._all_nan
        if self.is_undefined:
            return self._all_nan
        if self.variable not in self.data:
            return self.data.get(f"{self.bound_name}_violations", self._all_nan).compute()
        runs = self.data[self.variable]
        seeds = runs.sizes["seed"]
        step = max(1, _NUMBERS_PER_READ * seeds // runs.size)  # the runs may not fit in memory
        parts = (self.data.isel(seed=slice(first, first + step)) for first in range(0, seeds, step))
        counts = sum(violations(part, self.variable, self.bound_name) for part in parts)
        stated = self.data[self.bound_name].compute().notnull()
        stated = stated.any("t") if "t" in stated.dims else stated
        return self._all_nan.copy(data=np.asarray(counts, float)).where(stated)

    @property
    def mean_is_over(self) -> xr.DataArray:
        """Whether the whole interval of the mean lies above the bound."""
        return self.estimate["low"] > self.bound

    @property
    def _all_nan(self) -> xr.DataArray:
        return xr.full_like(self.estimate["mean"], np.nan, float)


def scores_of(datasets: Datasets) -> dict[str, dict[str, Score]]:
    """Return each forecaster's score for each variable that gives one number for a run."""
    narrowed: dict[tuple[str, str], dict[str, xr.Dataset]] = defaultdict(dict)

    @cache
    def choose_among(regime: str, variable: str) -> dict[str, Chosen]:
        return choose(narrowed[regime, variable], variable)

    scores: dict[str, dict[str, Score]] = {path: {} for path in datasets}
    for path, data in datasets.items():
        scalar, regime = {*cell_dims(data), "budget", "t"}, leaf_at(path).regime
        for name in variable_names(data):
            if name != LOG_RATIO and scalar.issuperset(dims_of(data, name)):
                narrowed[regime, name][path] = narrow_data = for_variable(data, name)
                scores[path][name] = Score(
                    narrow_data, name, path, partial(choose_among, regime, name)
                )
    return scores


def cell_table(
    datasets: Datasets,
    scores: Mapping[str, Mapping[str, Score]],
    judge: str | None,
    more: Mapping[str, dict[str, xr.DataArray]],
) -> pd.DataFrame:
    """Return a row for each cell at its last checkpoint, with `more` columns for some labels."""
    labels, inputs, outputs = [], [], []
    for label, data in datasets.items():
        dims = cell_dims(data) + (["budget"] if "budget" in data.dims else [])
        grid = xr.DataArray(np.zeros([data.sizes[dim] for dim in dims], np.int8), dims=dims)
        labels += [leaf_at(label)] * grid.size
        inputs.append(_to_frame(_parameter_columns(data, dims), grid))
        outputs.append(
            _to_frame(_measurement_columns(scores[label], judge) | more.get(label, {}), grid)
        )
    parameters = pd.concat(inputs, ignore_index=True)
    order = sorted(
        parameters.columns, key=lambda name: (name in ("rounds", "t", "budget"), "_used" in name)
    )
    names = pd.DataFrame(labels, columns=["regime", "forecaster"])
    parts = [names if labels[0].regime else names["forecaster"], parameters[order]]
    table = pd.concat([*parts, pd.concat(outputs, ignore_index=True)], axis=1)
    return table.astype(
        {name: "Int64" for name in table.columns if name.endswith("bound_violations")}
    )


def _parameter_columns(data: xr.Dataset, dims: list[str]) -> dict[str, xr.DataArray]:
    last = final(data)
    # A column holds one unit, so multiples of the tuned value get a separate column.
    swept = {name: data[name] for name in with_parameters(data, dims)}
    columns = {f"{name}_multiple" if "units" in x.attrs else name: x for name, x in swept.items()}
    columns |= {str(name): last[name] for name in last.data_vars if str(name).endswith("_used")}
    if "rounds" not in dims and "rounds" in data.attrs:
        columns["rounds"] = xr.DataArray(data.attrs["rounds"])
    return columns | {name: last[name] for name in ("t", "budget") if name in last.coords}


def _measurement_columns(scores: Mapping[str, Score], judge: str | None) -> dict[str, xr.DataArray]:
    columns = {}
    if judge is not None and judge in scores:
        score = scores[judge]
        columns["seeds"], columns["is_best"] = (
            score.estimate["seeds"],
            score.scored["mean"].notnull(),
        )
        for dim, index in score.best.items():
            positions = xr.DataArray(np.arange(score.data.sizes[dim]), dims=dim)
            columns["is_best"] = columns["is_best"] & (positions == index)
        for part in ("mean", "low", "high") if score.chosen.held_out else ():
            columns[f"held_out_{part}"] = score.scored[part].where(columns["is_best"])
    for name, score in sorted(scores.items(), key=lambda item: item[0] not in _BOUNDED):
        columns |= {f"{name}_{part}": score.estimate[part] for part in ("mean", "low", "high")}
        columns[f"{name}_max"] = score.worst
        if score.bound_name == PSEUDO_REGRET_BOUND and score.bound.isnull().all():
            continue
        if score.bound_name:
            columns[score.bound_name] = score.bound
            columns[f"{name}_over_bound"] = score.ratio
            columns[f"{score.bound_name}_violations"] = score.violations
    return columns


def _to_frame(arrays: Mapping[str, xr.DataArray], grid: xr.DataArray) -> pd.DataFrame:
    columns = {name: array.variable.set_dims(grid.sizes).values for name, array in arrays.items()}
    return pd.DataFrame(
        {name: np.ravel(cells) for name, cells in columns.items()}, range(grid.size)
    )
