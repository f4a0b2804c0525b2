"""Chooses the best cell, in the same way for plots, tables and reports.

A cell that is chosen on the runs that then score it looks better than it is. So the first half of
the seeds choose it, and the second half score it.
"""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.intervals import mean_over_seeds
from regretlab._analysis.points import dimension_of
from regretlab._analysis.selection import (
    cell_text,
    default_variable,
    dims_of,
    final,
    for_variable,
    halves_of,
    is_learners,
    sign_of,
    variable_names,
)


class Chosen(NamedTuple):
    """One forecaster's best cell in each problem, and the runs that may score it."""

    data: xr.Dataset  # every cell, on the seeds that score
    best: dict[str, xr.DataArray]  # for `isel`; each index is over the dimensions that are left
    exists: xr.DataArray  # false where no cell has a number to be ranked by
    judge: str  # the variable that chose
    held_out: bool  # whether other seeds chose


class Choice(NamedTuple):
    """A single cell, for a line of a plot or a side of a comparison."""

    label: str  # of the forecaster
    data: xr.Dataset
    given: list[str]  # the dimensions that were fixed first
    best: list[str]  # those that then took their best values
    held_out: bool = False  # whether other seeds chose the cells that are shown with this one
    judge: str = ""  # the variable that chose, if it is not the one shown
    shared: str = ""  # the regime's values, where a legend states them once for all its lines

    @property
    def cell(self) -> str:
        best = f"best {cell_text(self.data, self.best)}{self.how}" if self.best else ""
        return ", ".join(filter(None, [cell_text(self.data, self.given), best]))

    @property
    def how(self) -> str:
        """A note in brackets on how the best cell was chosen, or "" if none is needed."""
        notes = [f"by {self.judge.replace('_', ' ')}"] if self.judge else []
        notes += [] if self.held_out else ["in hindsight"]
        return f" ({', '.join(notes)})" if notes else ""

    @property
    def text(self) -> str:
        return ": ".join(filter(None, [self.label, self.cell]))


def choose(
    datasets: Mapping[str, xr.Dataset],
    variable: str,
    named: Collection[str] = (),
    along: Collection[str] = (),
) -> dict[str, Chosen]:
    """Choose each forecaster's open parameters, for a comparison of their final means.

    If any forecaster has a choice, all are scored on the second half of their seeds. One run, or a
    summary without its halves, is judged in hindsight. A variable that has no better direction
    leaves the choice to the regret.

    Args:
        datasets: one regime's results, by forecaster.
        variable: the variable that is shown.
        named: dimensions that are not to be chosen.
        along: the dimensions of a curve or map. It passes through the best cell, and is judged at
            the largest value of a dimension that the learner does not choose.
    """
    opened = {label: open_dims(data, variable, named, along)[1] for label, data in datasets.items()}
    chosen = {}
    for label, data in datasets.items():
        halves = halves_of(data) if any(opened.values()) else None
        choosing, scoring = halves or (data, data)
        judge = variable if sign_of(data, variable) else default_variable(datasets)
        best: dict[str, xr.DataArray] = {}
        exists = xr.DataArray(True)
        if opened[label]:
            kept = [dim for dim in dims_of(data, variable) if dim not in (*opened[label], *along)]
            best, exists = _best_indices(choosing, scoring, judge, opened[label], kept)
        chosen[label] = Chosen(scoring, best, exists, judge, halves is not None)
    return chosen


def _best_indices(
    choosing: xr.Dataset, scoring: xr.Dataset, judge: str, opened: list[str], kept: list[str]
) -> tuple[dict[str, xr.DataArray], xr.DataArray]:
    """Return the best index along each opened dimension, and whether any cell has a number."""
    if judge not in variable_names(choosing):
        return dict.fromkeys(opened, xr.DataArray(0)), xr.DataArray(False)
    first, second = (
        mean_over_seeds(final(for_variable(half, judge, kept)), judge)["mean"]
        for half in (choosing, scoring)
    )
    costs = (sign_of(choosing, judge) * first).clip(max=np.finfo(float).max).where(second.notnull())
    others = [str(dim) for dim in costs.dims if dim not in kept]
    ends = {dim: last_index(costs[dim]) for dim in others if not is_learners(choosing, dim)}
    costs = costs.isel(ends).reset_coords(drop=True)
    ranked = [dim for dim in others if dim not in ends]
    best = costs.fillna(np.inf).argmin(ranked)
    assert isinstance(best, dict)
    return {dim: best[dim] for dim in opened}, costs.notnull().any(ranked)


def choices(
    datasets: Mapping[str, xr.Dataset],
    variable: str,
    named: Collection[str],
    along: Collection[str] = (),
) -> Iterator[Choice]:
    """Yield cells that fix each dimension of the variable except `seed`, `t` and those `along`.

    There is a choice for each value of the `named` dimensions and of the regime's. The learner's
    other parameters take their best values.
    """
    for label, chosen in choose(datasets, variable, named, along).items():
        given = open_dims(chosen.data, variable, named, along)[0]
        judge = "" if chosen.judge == variable else chosen.judge
        for at in each_index(chosen.data, given):
            best = {dim: int(i.isel(at, missing_dims="ignore")) for dim, i in chosen.best.items()}
            exists = chosen.exists.isel(at, missing_dims="ignore")
            dims = (given, [*best]) if exists else ([*given, *best], [])
            yield Choice(label, chosen.data.isel(at | best), *dims, chosen.held_out, judge)


def open_dims(
    data: xr.Dataset, variable: str, named: Collection[str], along: Collection[str] = ()
) -> tuple[list[str], list[str]]:
    """Split the dimensions into those shown at each value, and those that take their best one."""
    dims = [dim for dim in dims_of(data, variable) if dim != "t" and dim not in along]
    best = [dim for dim in dims if is_learners(data, dim) and data.sizes[dim] > 1]
    best = [dim for dim in best if not _is_named(data, dim, named)]
    return [dim for dim in dims if dim not in best], best


def _is_named(data: xr.Dataset, dim: str, named: Collection[str]) -> bool:
    """Return whether the caller named a dimension, or listed values that tell its points apart."""
    if dim in named:
        return True
    values = named if isinstance(named, Mapping) else {}
    listed = [name for name in named if not isinstance(values.get(name), slice)]
    columns = [data[name].values.tolist() for name in listed if dimension_of(data, name) == dim]
    return len(set(zip(*columns, strict=True))) == data.sizes[dim]


def last_index(coordinate: xr.DataArray) -> int:
    """Return the index of the largest number, or of the last name."""
    return int(coordinate.values.argmax()) if coordinate.dtype.kind in "iuf" else -1


def each_index(data: xr.Dataset, dims: list[str]) -> Iterator[dict[str, int]]:
    for index in itertools.product(*(range(data.sizes[dim]) for dim in dims)):
        yield dict(zip(dims, index, strict=True))
