"""Arranges a table by its columns' roles: a row per series and date, a column per expert."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from regretlab._engine import memory
from regretlab._tables.dates import Dates
from regretlab._tables.layout.evidence import STATED, Evidence, gather
from regretlab._tables.layout.long import labels_of, pivot_wide
from regretlab._tables.layout.quantiles import (
    Quantile,
    by_model_and_level,
    quantiles_in,
    unsuited_to_loss,
)
from regretlab._tables.layout.roles import assign_roles
from regretlab._tables.layout.rows import (
    Cutoff,
    cutoff_of,
    horizons_of,
    note_repeated_dates,
    order_by_dates,
    order_without_dates,
)
from regretlab._tables.numbers import read_numbers
from regretlab._tables.table import Kind, Role, Table, TableSource, flag
from regretlab._util.errors import InputError
from regretlab._util.text import counted, listing, quote

ROLE_OPTIONS = ("experts", "model", "level", "issued")
_TO_COMBINE = f"give --quantiles (quantiles=True) to combine them, or {flag('keep', 'NAME')}"


@dataclass(frozen=True, eq=False)
class Layout:
    """A table's forecasts by level, row and expert. The rows are those of `table`, in order."""

    table: Table
    names: tuple[str, ...]  # of the experts
    values: np.ndarray  # [levels, rows, experts], with one level if there are no quantiles
    series: np.ndarray  # [rows], positions in `keys`
    keys: pd.DataFrame  # a row for each series; no columns if nothing names them
    overlaps: bool  # whether dates are forecast repeatedly, so that the last key is the horizon
    dates: Dates | None
    cutoff: Cutoff | None
    outcome: str | None = None
    levels: np.ndarray | None = None


def read_layout(
    source: TableSource,
    outcome: str | None,
    *,
    series: str | Sequence[str] | None = None,
    experts: str | Sequence[str] | None = None,
    model: str | None = None,
    level: str | None = None,
    issued: str | None = None,
    pooled: bool = False,
    tau: object = None,
    quantiles: bool | None = False,
    coverage: float | None = None,
    **reading: Any,
) -> Layout:
    """Read a table of forecasts, or of losses if there is no outcome.

    The options are those of `replay`, and `tau` is the level of a pinball loss. If `quantiles` is
    None, they are combined when the table has no other forecasts.
    """
    if coverage is not None and not (isinstance(coverage, Real) and 1 < float(coverage) < 100):
        raise InputError(f"coverage is in per cent, above 1 and below 100, not {coverage!r:.80}.")
    stated = {Kind.FORECAST: experts, Kind.OUTCOME: outcome, Kind.SERIES: series}
    stated |= {Kind.MODEL: model, Kind.LEVEL: level, Kind.ISSUED: issued}
    evidence = gather(source, {kind: _names(given) for kind, given in stated.items()}, **reading)
    assign_roles(evidence, pooled=pooled, has_experts=bool(_names(experts)))
    layout, quantile_columns = arrange(evidence, outcome is None, pooled, bool(quantiles))
    if layout.outcome is None:
        return layout
    names = list(layout.names)
    kept = {c.name for c, role in evidence.roles.items() if role.evidence == STATED}
    others = [name for name in unsuited_to_loss(quantile_columns, names, tau) if name not in kept]
    if quantiles is None:
        quantiles = len(others) == len(names) or bool(evidence.having(Kind.LEVEL))
    if quantiles:
        others = [name for name in names if name not in quantile_columns]
        layout, why = _by_level(layout, quantile_columns, coverage), "it names no quantile level"
    elif len(others) == len(names):
        raise InputError(f"Every forecast is a quantile or the end of an interval: {_TO_COMBINE}.")
    else:
        points = tuple(name for name in names if name not in others)
        layout = replace(layout, names=points, values=_columns(layout.table, points)[None])
        why = f"it is a quantile or the end of an interval ({_TO_COMBINE})"
    for column in evidence.having(Kind.FORECAST):
        if column.name in others:
            evidence.assign(column, Kind.LEFT_OUT, why)
        elif quantiles and column.name in quantile_columns:
            evidence.assign(column, Kind.FORECAST, "it is a quantile, with its level in its name")
    return replace(layout, table=replace(layout.table, roles=_by_role(evidence)))


def _names(given: object) -> list[str]:
    items = given if isinstance(given, list | tuple | pd.Index) else [given]
    return [str(item) for item in items if item is not None]


def _by_role(evidence: Evidence) -> dict[Role, list[str]]:
    roles = defaultdict[Role, list[str]](list)
    for column in (column for kind in Kind for column in evidence.having(kind)):
        if column.header or column.sample:
            roles[evidence.roles[column]].append(column.name)
    return dict(roles)


def _columns(table: Table, names: Sequence[str]) -> np.ndarray:
    return table.values.take(pd.Index(table.names).get_indexer(names), axis=1)


def _by_level(layout: Layout, quantiles: Mapping[str, Quantile], coverage: float | None) -> Layout:
    if not (columns := by_model_and_level(quantiles, coverage)):
        raise InputError(
            "No column is named as a quantile is, such as 'ets-lo-90', 'ets_q0.1' or 'ets_lower'. "
            f"Found: {listing(layout.names)}. If one holds levels, give {flag('level', 'NAME')}."
        )
    models, levels = (pd.Index(part) for part in zip(*columns, strict=True))
    (model, experts), (level, taus) = models.factorize(), levels.factorize(sort=True)
    shape = len(taus), len(layout.series), len(experts)
    memory.require(8 * int(np.prod(shape)), "every model at every level", "use fewer of them")
    values = np.full(shape, np.nan)
    values[level, :, model] = _columns(layout.table, list(columns.values())).T
    detail = f"Each level has its own weights: {listing(taus.tolist(), 12)}."
    notes = *layout.table.notes, f"Found {counted(len(taus), 'quantile level')}. {detail}"
    table = replace(layout.table, notes=notes)
    return replace(layout, table=table, names=tuple(experts), values=values, levels=taus.to_numpy())


def arrange(
    evidence: Evidence, allow_infinite: bool, pooled: bool = False, expects_quantiles: bool = False
) -> tuple[Layout, dict[str, Quantile]]:
    """Return the rows in order of series and then of time, and which columns are quantiles."""
    notes, asked = evidence.notes, evidence.options.row_order
    outcome = next((column.name for column in evidence.having(Kind.OUTCOME)), None)
    columns = _numbers(evidence, outcome, allow_infinite)
    forecasts = {name: values for name, values in columns.items() if name != outcome}
    quantiles = quantiles_in(forecasts, evidence.outcome, expects_quantiles) if outcome else {}
    if is_long := bool(evidence.having(Kind.MODEL, Kind.LEVEL)):
        evidence.keep_rows(np.isnan([*forecasts.values()]).mean(axis=0) < 1, "forecast")
    cutoff, dates, numbers = cutoff_of(evidence), evidence.dates, evidence.columns[0].rows
    ahead = horizons_of(evidence, cutoff.times) if cutoff else None
    series, keys = _series(evidence, ahead)
    ranks = np.zeros_like(series) if evidence.time is None else evidence.time
    if is_long:
        groups, columns, quantiles = pivot_wide(evidence, series, quantiles)
        first = np.unique(groups, return_index=True)[1]
        if cutoff:  # where the models differ, the earliest knew least
            cutoff = cutoff._replace(times=pd.Series(cutoff.times).groupby(groups).min().to_numpy())
        series, numbers, asked = series[first], numbers[first], asked or "date"
        dates, ranks = dates and dates.take(first), ranks[first]
    values, index = np.column_stack([*columns.values()]), None
    needs_dates = len(keys.columns) or cutoff or pooled or is_long or evidence.options.date_column
    if dates and (needs_dates or dates.readings[0].dtype.kind == "M"):
        notes += dates.notes
        note_repeated_dates(evidence, dates, series, pooled)
        order, index = order_by_dates(dates, ranks, series, asked, notes)
        dates = dates.take(order)
    else:
        order, dates = order_without_dates(evidence, values, notes), None
        order = order[np.argsort(series[order], kind="stable")]
    values, names = values[order], tuple(columns)
    notes.append(f"Found {counted(len(values), 'row')} of numbers in {listing(names)}.")
    if (gaps := np.isnan(values).sum(axis=0)).any():
        notes.append(f"Missing values: {gaps.sum():,}, in {listing(compress(names, gaps))}.")
    table = Table(names, values, index, numbers[order], _by_role(evidence), tuple(notes))
    cutoff = cutoff and cutoff._replace(times=cutoff.times[order])
    experts = tuple(name for name in names if name != outcome)
    rest = series[order], keys, ahead is not None, dates, cutoff, outcome
    return Layout(table, experts, values[None], *rest), quantiles


def _numbers(
    evidence: Evidence, outcome: str | None, allow_infinite: bool
) -> dict[str, np.ndarray]:
    """Return the outcome and the forecasts, and refuse any text among them."""
    if not evidence.having(Kind.FORECAST):
        lack = f"forecasts beside {quote(outcome)}" if outcome else "numbers"
        others = [c for c in evidence.columns if c.name != outcome][:4]
        reasons = "".join(f" {quote(c.name)}: {evidence.roles[c].evidence}." for c in others)
        raise InputError(f"The table has no column of {lack}.{reasons}")
    columns = sorted(evidence.having(Kind.OUTCOME, Kind.FORECAST), key=attrgetter("position"))
    for column in columns:
        if column in evidence.has_text or np.isinf(evidence.numbers[column]).any():
            evidence.numbers[column] = read_numbers(column, evidence.decimal, allow_infinite)
    return {column.name: evidence.numbers[column] for column in columns}


def _series(evidence: Evidence, ahead: np.ndarray | None) -> tuple[np.ndarray, pd.DataFrame]:
    """Return each row's series, and what tells the series apart. A horizon does so too."""
    series = evidence.group_ids(evidence.series, ahead)
    first = np.unique(series, return_index=True)[1]
    keys = {
        c.name: labels_of(evidence, c)[c.labels[0][first]] for c in evidence.having(Kind.SERIES)
    }
    if ahead is not None:
        keys["horizon in rows" if "horizon" in keys else "horizon"] = pd.Index(ahead[first])
        most = counted(int(ahead.max()), "step")
        evidence.notes.append(f"Dates are forecast more than once, up to {most} ahead.")
    if keys:
        evidence.notes.append(f"There are {len(first):,} series, told apart by {listing(keys)}.")
    return series, pd.DataFrame(keys, range(len(first)))
