"""Builds the summary that both the terminal and the report show."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._analysis.intervals import is_weighted
from regretlab._analysis.points import naming
from regretlab._analysis.results import leaf_at, nested
from regretlab._analysis.scores import Datasets, Score, cell_table, scores_of
from regretlab._analysis.selection import (
    cell_dims,
    cell_text,
    final,
    is_metric,
    symbol,
    value_text,
)
from regretlab._report.axes import label_of, texts_of
from regretlab._report.remarks import Checks, Labelled, cautions, name_of, notes
from regretlab._report.risk import risk_checks, risk_columns
from regretlab._util.errors import InputError
from regretlab._util.text import NOTHING, counted, number, with_interval

_MOST_TUNED_SHOWN = 3


@dataclass(frozen=True)
class Summary:
    """A result's headline tables, with the notes on them and the scores behind them."""

    regime: str
    facts: dict[str, str]
    variables: list[str]  # those that have a table. The first picks the best cells
    tables: dict[str, pd.DataFrame]  # formatted as text, by heading
    legend: list[str]
    cautions: list[str]
    notes: list[str]
    cells: pd.DataFrame  # the rows of summary.csv
    scores: dict[str, dict[str, Score]]  # by forecaster, and then by variable
    risk_checks: Checks


def checked_scores(datasets: Datasets) -> dict[str, dict[str, Score]]:
    """Return the scores of results that can be reported on. Each is worked out on first use."""
    if not all("precision" in data for data in datasets.values()):
        raise InputError("these are not the results of a simulation, so there is no report on them")
    return scores_of(datasets)


def summarise(datasets: Datasets, scores: dict[str, dict[str, Score]] | None = None) -> Summary:
    scores = scores or checked_scores(datasets)
    variables = headline_variables(datasets, scores)
    shown = {
        variable: {label: named[variable] for label, named in scores.items() if variable in named}
        for variable in variables
    }
    every = [item for by_label in shown.values() for item in by_label.items()]
    judged = shown[variables[0]] if variables else {}
    with_risk = {label: score for label, score in judged.items() if "excess_risk" in scores[label]}
    checks = {label: risk_checks(score) for label, score in with_risk.items()}
    regimes, seeds = nested(datasets), [seed_count(data) for data in datasets.values()]
    tables = {
        _with_regime(regime, _heading(in_regime, variable)): _table(in_regime, max(seeds) > 1)
        for variable, by_label in shown.items()
        for regime in regimes
        if variable != "excess_risk" and (in_regime := _within(regime, by_label))
    }
    risk_tables = {
        _with_regime(regime, _heading(in_regime, "excess_risk")): _risk_table(in_regime, checks)
        for regime in regimes
        if (in_regime := _within(regime, with_risk))
    }
    extra_columns = {
        label: risk_columns(score, checks[label]) for label, score in with_risk.items()
    }
    return Summary(
        regime="; ".join(
            _with_regime(regime, str(next(iter(results.values())).attrs.get("regime", "")))
            for regime, results in regimes.items()
        ),
        facts=_facts(datasets, seeds),
        variables=variables,
        tables=risk_tables | tables if "excess_risk" in variables[:1] else tables | risk_tables,
        legend=[*_legend(every, with_risk, max(seeds))],
        cautions=[*cautions(datasets, every, checks)],
        notes=[*notes(datasets, every, checks)],
        cells=cell_table(datasets, scores, variables[0] if variables else None, extra_columns),
        scores=scores,
        risk_checks=checks,
    )


def _legend(scores: Labelled, with_risk: Mapping[str, Score], seeds: int) -> Iterator[str]:
    if seeds > 1 and scores:
        yield "Means are over the seeds, with their 95% interval."
    if any(score.chosen.held_out for _, score in scores):
        yield (
            "Best cells are chosen on the first half of the seeds, and every mean beside them is "
            "from the second half."
        )
    if judges := [
        s.variable for s in with_risk.values() if s.chosen.best and s.variable != "excess_risk"
    ]:
        yield f"Excess risk is that of the best cell for {name_of(judges[0])}."
    if any(score.violations.notnull().any() for _, score in scores):
        yield "Runs over the bound are counted in every cell, at every checkpoint."


def _with_regime(regime: str, text: str) -> str:
    return f"{regime}: {text}" if regime else text


def _within(regime: str, scores: Mapping[str, Score]) -> dict[str, Score]:
    by_leaf = {leaf_at(path): score for path, score in scores.items()}
    return {leaf.forecaster: score for leaf, score in by_leaf.items() if leaf.regime == regime}


def seed_count(data: xr.Dataset) -> int:
    return int(data["runs"].max()) if "runs" in data else data.sizes["seed"]


def headline_variables(datasets: Datasets, every: dict[str, dict[str, Score]]) -> list[str]:
    """Return the variables that get a table. The first picks the best cells."""
    results = datasets.values()
    wanted = {
        "excess_risk": any(is_weighted(data) for data in results),  # importance sampling targets it
        "tracking_regret": any(np.any(data.coords.get("budget", 0) > 0) for data in results),
        "pseudo_regret": any(data.attrs.get("bound_on") == "pseudo_regret" for data in results),
        "regret": True,
        "dynamic_regret": True,
    }
    scores = [score for by_variable in every.values() for score in by_variable.values()]
    if any(score.variable == "regret" and score.is_undefined for score in scores):
        wanted = {"linearized_regret": True} | wanted | {"regret": False}  # it was not solved for
    kept = [score.variable for score in scores]
    wanted |= {name: True for name in kept if any(is_metric(data, name) for data in results)}
    return [name for name in wanted if wanted[name] and name in kept] or kept[:1]


def _facts(datasets: Datasets, seeds: list[int]) -> dict[str, str]:
    cells = [math.prod(data.sizes[dim] for dim in cell_dims(data)) for data in datasets.values()]
    runs = sum(
        int(data["runs"].sum()) if "runs" in data else count * data.sizes["seed"]
        for data, count in zip(datasets.values(), cells, strict=True)
    )
    sizes: dict[str, list[int]] = {
        name: [
            value
            for data in datasets.values()
            for value in np.ravel(data[name] if name in data.coords else data.attrs.get(name, []))
        ]
        for name in ("rounds", "experts", "dimension")
    }
    sizes |= {"seeds": seeds, "cells": [sum(cells)], "runs": [runs]}
    return {name: _span(values) for name, values in sizes.items() if values}


def _span(values: object) -> str:
    return " to ".join(dict.fromkeys(f"{end(np.asarray(values)):,}" for end in (np.min, np.max)))


def _heading(scores: Mapping[str, Score], variable: str) -> str:
    score = next(iter(scores.values()))
    last, heading = final(score.data), name_of(variable).capitalize()
    if "t" in last.coords:
        heading += f" at round {last['t'].item():,}"
    if variable == "tracking_regret" and last["budget"].size == 1:
        heading += f", against at most {counted(last['budget'].item(), 'switch', 'es')}"
    return heading


def _table(scores: Mapping[str, Score], several_seeds: bool) -> pd.DataFrame:
    rows = [
        {"forecaster": label} | _row(score, problem)
        for label, score in scores.items()
        for problem in score.shown_problems()
    ]
    table = pd.DataFrame(rows).fillna(NOTHING)
    if not several_seeds:
        table = table.drop(columns="worst run").rename(columns={"mean": "value"})
        table = table.rename(columns={"mean ÷ bound": "÷ bound"})
    return table.loc[:, (table != NOTHING).any()]


def _risk_table(scores: Mapping[str, Score], checks: Checks) -> pd.DataFrame:
    rows = [
        {"forecaster": label} | _cell_columns(score, problem) | check.row
        for label, score in scores.items()
        for problem, check in zip(score.shown_problems(), checks[score.label], strict=True)
    ]
    table = pd.DataFrame(rows).fillna(NOTHING)
    return table.loc[:, (table != NOTHING).any()]


def _cell_columns(score: Score, problem: dict[str, int]) -> dict[str, str]:
    """Name a problem and its best cell. Where every cell is NaN, none is the best."""
    best = _cell_text(score.data.isel(score.best_cell(problem)), score.choice_dims)
    exists = score.chosen.exists.isel(problem, missing_dims="ignore")
    place = score.data.coords.to_dataset().isel({dim: [i] for dim, i in problem.items()})
    coordinates = [place[name] for name in naming(place, problem) if place[name].size == 1]
    named = {label_of(values): texts_of(values)[0] for values in coordinates}
    return named | {"best cell": best if best and exists else NOTHING}


def _row(score: Score, problem: dict[str, int]) -> dict[str, str]:
    def at(array: xr.DataArray) -> float:
        return float(array.isel(score.best_cell(problem), missing_dims="ignore"))

    mean, low, high = (at(score.scored[part]) for part in ("mean", "low", "high"))
    bound = at(score.bound)
    return _cell_columns(score, problem) | {
        "mean": with_interval(mean, low, high),
        "worst run": number(at(score.worst)),
        "bound": number(bound),
        "mean ÷ bound": number(mean / bound if bound > 0 else math.nan, 2),
        "runs over bound": _runs_over(score, problem),
    }


def _cell_text(cell: xr.Dataset, swept: list[str]) -> str:
    """Name a cell by its swept parameters, or by the values used if nothing is swept."""
    if swept:
        return cell_text(cell, swept)
    used = [str(name) for name in cell.data_vars if str(name).endswith("_used")]
    return ", ".join(
        f"{'final ' if 't' in cell[name].dims else ''}{symbol(name.removesuffix('_used'))} = "
        + value_text(final(cell)[name].item())
        for name in used[:_MOST_TUNED_SHOWN]
    )


def _runs_over(score: Score, problem: dict[str, int]) -> str:
    if score.bound_holds != "on every run":
        return NOTHING if score.bound.isel(problem).isnull().all() else "n/a"
    broken = score.violations.isel(problem)
    checked = int((broken.notnull() * score.estimate["seeds"].isel(problem)).sum())
    return f"{int(broken.sum()):,} of {checked:,}" if checked else NOTHING
