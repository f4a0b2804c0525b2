"""The final values that a comparison or a table sets against each other."""

from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.choice import Choice, choices
from regretlab._analysis.intervals import LOG_RATIO, mean_over_seeds, statistics_of, weighted
from regretlab._analysis.results import Datasets
from regretlab._analysis.selection import (
    default_variable,
    final,
    is_learners,
    is_summary,
    sign_of,
)
from regretlab._util.errors import InputError, warn

Statistics = dict[str, Any]  # as `estimate` gives them, for one cell


class Side(NamedTuple):
    """One cell of one forecaster, on the seeds that score it."""

    choice: Choice
    problem: dict[str, Any]  # the horizon, budget and regime's parameters
    swept: list[str]  # those of them that are dimensions
    statistics: Statistics
    values: np.ndarray | None  # [seeds]; None where runs cannot be paired
    log_ratio: np.ndarray | None
    sign: int  # 1 if lower is better, −1 if higher is, and 0 if neither

    @property
    def cost(self) -> tuple[bool, float]:
        """A key that sorts the best side first, and one without a number last."""
        return np.isnan(self.statistics["mean"]), self.sign * self.statistics["mean"]

    def less(self, other: "Side", level: float) -> Statistics:
        """Return the statistics of the paired difference, and the share that this side wins."""
        assert self.values is not None
        assert other.values is not None
        gap = weighted(self.values, self.log_ratio) - weighted(other.values, other.log_ratio)
        is_ahead = self.values < other.values if self.sign > 0 else self.values > other.values
        wins = weighted(is_ahead, self.log_ratio).mean() if self.sign else np.nan
        return _as_scalars(statistics_of(gap, level)) | {"wins": float(wins)}


def sides_of(datasets: Datasets, variable: str, named: Collection[str], level: float) -> list[Side]:
    """Return a side for each forecaster, named cell and problem, on the seeds that all share."""
    _warn_if_regimes_differ(datasets)
    if any(map(is_summary, datasets.values())):
        return unpaired_sides(datasets, variable, named, level)
    if not (common := common_seeds(datasets)).size:
        raise InputError("the results share no seeds, so their runs cannot be paired")
    needed = [variable, default_variable(datasets), LOG_RATIO]
    finals = {label: _narrow(final(data), needed, common) for label, data in datasets.items()}
    return [_side(c, variable, level, paired=True) for c in choices(finals, variable, named)]


def unpaired_sides(
    datasets: Mapping[str, xr.Dataset], variable: str, named: Collection[str], level: float
) -> list[Side]:
    """Return a side for each forecaster, named cell and problem, without matching their seeds."""
    finals = {label: final(data) for label, data in datasets.items()}
    return [_side(c, variable, level, paired=False) for c in choices(finals, variable, named)]


def common_seeds(datasets: Mapping[str, xr.Dataset]) -> np.ndarray:
    seeds = [np.ravel(data.variables.get("seed", 0)) for data in datasets.values()]
    return reduce(np.intersect1d, seeds, seeds[0])


def _narrow(data: xr.Dataset, names: list[str], seeds: np.ndarray) -> xr.Dataset:
    """Keep only these variables and seeds, so that later selections are fast."""
    data = data[[name for name in dict.fromkeys(names) if name in data]].compute()
    return data.sel(seed=seeds) if "seed" in data.dims else data


def _side(choice: Choice, variable: str, level: float, paired: bool) -> Side:
    data = choice.data
    swept = [dim for dim in choice.given if not is_learners(data, dim)]
    fixed = ["budget", "rounds", "t"] if variable == "tracking_regret" else ["rounds", "t"]
    problem = {name: data[name].item() for name in swept + fixed if name in data.coords}
    choice = choice._replace(given=[dim for dim in choice.given if dim not in swept])
    values = np.atleast_1d(data[variable].values) if paired else None
    log_ratio = np.atleast_1d(data[LOG_RATIO].values) if paired and LOG_RATIO in data else None
    statistics = _as_scalars(mean_over_seeds(data, variable, level).data_vars.variables)
    return Side(choice, problem, swept, statistics, values, log_ratio, sign_of(data, variable))


def _as_scalars(statistics: Mapping[Any, Any]) -> Statistics:
    return {name: value.item() for name, value in statistics.items()}


def _warn_if_regimes_differ(datasets: Datasets) -> None:
    regimes = dict.fromkeys(data.attrs.get("regime", "") for data in datasets.values())
    if len(named := [*filter(None, regimes)]) > 1:
        warn(f"the results are of different regimes: {' and '.join(named)}")


def by_problem(sides: list[Side]) -> dict[frozenset[tuple[str, object]], list[Side]]:
    groups: dict[frozenset[tuple[str, object]], list[Side]] = {}
    for side in sides:
        groups.setdefault(frozenset(side.problem.items()), []).append(side)
    return groups
