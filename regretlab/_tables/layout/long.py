"""Turns a table with a row for each model or level into one with a column for each."""

import numpy as np
import pandas as pd

from regretlab._engine import memory
from regretlab._tables.columns import Column
from regretlab._tables.layout.evidence import STATED, Evidence
from regretlab._tables.layout.labels import levels_of
from regretlab._tables.layout.quantiles import Quantile
from regretlab._tables.table import Kind, flag, normalise
from regretlab._util.errors import InputError
from regretlab._util.text import listing, quote


def labels_of(evidence: Evidence, column: Column) -> pd.Index:
    """Return the distinct labels: whole numbers if all are written so, and otherwise text."""
    (codes, texts), what = column.labels, evidence.roles[column].kind
    if "" in texts:
        at = (codes == texts.get_loc("")).argmax()
        raise column.problem(at, f"so its {what} is not known. Fill it in, or delete the row.")
    plain = texts.map(normalise).str.rstrip(".")
    if plain.has_duplicates:  # two spellings that never share a date are probably one label
        merged, twin = plain.factorize()[0], plain.duplicated().argmax()
        repeats = evidence.repeats(evidence.time, column)
        if evidence.repeats(evidence.time, merged[codes]) == repeats:
            other = quote(texts[merged == merged[twin]][0])
            complaint = f"which may be the {what} {other}. Spell them alike, or further apart."
            raise column.problem((codes == twin).argmax(), complaint)
    return texts.astype(int) if texts.str.fullmatch(r"0|-?[1-9][0-9]{0,17}").all() else texts


def pivot_wide(
    evidence: Evidence, series: np.ndarray, named_quantiles: dict[str, Quantile]
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, Quantile]]:
    """Pivot to a row for each series and date, and a column for each model and level.

    Return the new row of each old row, the new columns, and which of those are quantiles.
    `named_quantiles` are the old columns whose names give a level.
    """
    groups = _groups(evidence, series)
    wide = {c.name: _shared_outcomes(evidence, c, groups) for c in evidence.having(Kind.OUTCOME)}
    codes = evidence.group_ids(*evidence.having(Kind.MODEL, Kind.LEVEL))
    first = np.unique(codes, return_index=True)[1]
    slots = pd.DataFrame({"model": "", "level": 0.0}, first)
    for column in evidence.having(Kind.LEVEL):
        slots["level"], named_quantiles = levels_of(evidence, column)[first], {}
    for column in evidence.having(Kind.MODEL):
        slots["model"] = labels_of(evidence, column).astype(str)[column.labels[0][first]]
    merged, distinct = pd.MultiIndex.from_frame(slots).factorize()  # 0.1 may also be written 0.10
    codes = merged[codes]
    if (twice := pd.Index(groups * len(distinct) + codes).duplicated()).any():
        raise InputError(
            f"Row {evidence.columns[0].rows[twice.argmax()]} is a second forecast by one model for "
            "one date. Delete it, or give --series, --level or --issued COLUMN."
        )
    stems, quantiles = _stems(evidence, named_quantiles), {}
    size = 16 * len(stems) * len(distinct) * int(groups.max() + 1)
    memory.require(size, "every model on every date", "use fewer of them")
    for column, stem in stems.items():
        spread = np.full((len(distinct), groups.max() + 1), np.nan)
        spread[codes, groups] = evidence.numbers[column]
        for (model, level), values in zip(distinct, spread, strict=True):
            name = expert = f"{model} {stem}".strip()
            if level or column.name in named_quantiles:
                name = f"{expert} {level:g}" if level else f"{model} {column.name}"
                quantiles[name] = named_quantiles.get(column.name, Quantile("", level))._replace(
                    model=expert
                )
            if name in wide:
                raise InputError(f"{quote(name)} names both a model and a column: rename one.")
            wide[name] = values
    return groups, wide, quantiles


def _groups(evidence: Evidence, series: np.ndarray) -> np.ndarray:
    """Return a code for each series and date, in order of time unless the file's order is asked."""
    if not evidence.dates or evidence.time is None:
        raise InputError(
            f"Rows of models or levels need dates: give {flag('date_column', 'NAME')}."
        )
    asked = evidence.options.row_order
    groups = pd.factorize(series * evidence.count + evidence.time, asked in (None, "date"))[0]
    if asked != "date" and (asked or evidence.dates.readings[0].dtype.kind != "M"):
        owners = evidence.group_ids(series, *evidence.having(Kind.MODEL, Kind.LEVEL))
        steps = pd.Series(groups).groupby(owners).diff()
        if (steps > 0).any() and (steps < 0).any():  # as with weeks that start again each year
            raise InputError(
                f"The rows are not all in the order of {quote(evidence.dates.column.name)}. "
                f"Give {flag('row_order', 'date', 'file')}, or put the rows in order of time."
            )
    return groups


def _shared_outcomes(evidence: Evidence, column: Column, groups: np.ndarray) -> np.ndarray:
    """Return the outcome of each group of rows, and refuse a group whose rows disagree."""
    outcomes = evidence.numbers[column]
    firsts = pd.Series(outcomes).groupby(groups).first().to_numpy()
    if (differs := ~np.isclose(outcomes, firsts[groups], 1e-6, 0) & ~np.isnan(outcomes)).any():
        raise column.problem(
            differs.argmax(),
            f"but another row of its date has {firsts[groups[differs.argmax()]]:g}. Correct one, "
            f"or give {flag('series', 'COLUMN')} if they are of different series.",
        )
    return firsts


def _stems(evidence: Evidence, named_quantiles: dict[str, Quantile]) -> dict[Column, str]:
    """Return what each column of forecasts adds to a model's name, to make that of an expert."""
    columns, models = evidence.having(Kind.FORECAST), evidence.having(Kind.MODEL)
    stems = {
        c: named_quantiles[c.name].model if c.name in named_quantiles else c.name for c in columns
    }
    points = [column for column in columns if column.name not in named_quantiles]
    if models and len(points) > 1 and any(evidence.roles[c].evidence != STATED for c in points):
        raise InputError(
            f"Column {quote(models[0].name)} seems to name models, and any of "
            f"{listing(c.name for c in points)} could hold their forecasts. Give "
            f"{flag('experts', 'COLUMN')}, or --series {models[0].name!r} if it names no models."
        )
    is_single = len(points) < 2 and len({stems[c] for c in columns if c not in points}) < 2
    return dict.fromkeys(columns, "") if models and is_single else stems
