"""Defines a replay's result, and the short tables that the terminal and the report show."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._replay.history import QUANTILE, TO_COME, History
from regretlab._replay.scores import BELOW, COVERAGE, RELATIVE, SCALE_FREE, TESTS
from regretlab._report.document import Replayed
from regretlab._util.text import NOTHING, counted, listing, number, text_columns

_MOST_INTERVALS = 4
_LEAST_P = 1e-16


@dataclass(frozen=True, eq=False, repr=False)
class Replay:
    """The result of `replay`: scores, predictions and weights as pandas DataFrames.

    Print it for a summary, or pass it to `explore` for an interactive page. Rows are indexed by the
    table's dates, or else by their row numbers. With many series, the tables start with the columns
    that name them. With quantiles, they have a row for each level, and the column `quantile`.

    Attributes:
        scores: a row for each forecaster, for the plain average and for each oracle, with the
            p-values of Diebold–Mariano tests against the plain average and the best expert.
        predictions: for every row, its `status`, the `outcome`, each forecaster's prediction and
            the plain average. For a table of losses, it holds what each of them lost.
        weights: a column for each expert, indexed by (forecaster, row). A row's weights are those
            played before its outcome was seen.
        next_weights: a row for each forecaster: what it would play next, knowing every outcome
            in the table, if every expert is awake.
        results: what `simulate` gives on the scored rows, at up to 1,000 evenly spaced rounds.
            Many series or levels lie along the dimension `series`. It also holds the `outcome`, the
            plain average's total `average_loss`, and `gain`, the forecaster's saving on that.
        notes: what was detected and assumed, in plain sentences.
        roles: a row for each of the table's columns, with its `role` and the `evidence` for it.
        series_scores: the scores in each series, or None if no column names any.
        quantile_scores: the scores at each level, or None without quantiles.
    """

    scores: pd.DataFrame
    predictions: pd.DataFrame
    weights: pd.DataFrame
    next_weights: pd.DataFrame
    results: xr.DataTree
    notes: tuple[str, ...]
    roles: pd.DataFrame
    _page: Callable[["Replay"], Replayed]  # builds the page's data, only if a page is wanted
    series_scores: pd.DataFrame | None = None
    quantile_scores: pd.DataFrame | None = None

    def __repr__(self) -> str:
        notes = [note for note in self.notes if not note.startswith("Left out ")]
        tables = _by_role(self.roles), _format_scores(self.scores)
        return "\n\n".join(["\n".join(notes), *map(_as_text, tables)])


def _as_text(table: pd.DataFrame) -> str:
    columns = [
        [
            (cell.rjust if numeric else cell.ljust)(max(map(len, [name, *cells])))
            for cell in (name, *cells)
        ]
        for name, cells, numeric in text_columns(table)
    ]
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def roles_of(history: History) -> pd.DataFrame:
    """Return a row for each column of the table, with its role and the evidence for it."""
    rows = [
        (name, str(kind), evidence)
        for (kind, evidence), names in history.table.roles.items()
        for name in names
    ]
    return pd.DataFrame(rows, columns=["column", "role", "evidence"]).set_index("column")


def _by_role(roles: pd.DataFrame) -> pd.DataFrame:
    """Return one row for all the columns that have the same role for the same reason."""
    names = roles.reset_index().groupby(["role", "evidence"], sort=False)["column"].agg(listing)
    return names.rename("columns").reset_index("evidence")[["columns", "evidence"]]


class Shown(NamedTuple):
    """A table for display, with its title and the caption that the report adds."""

    title: str
    table: pd.DataFrame
    text: str


def shown_roles(history: History) -> Shown:
    text = "To state a role, give --experts, --series, --model, --level, --issued or --ignore."
    return Shown("Columns", _by_role(roles_of(history)), text)


def shown_scores(history: History, result: Replay) -> Shown:
    rows = int(history.by_level(history.scored).any(axis=1).sum())
    text = (
        "Lower is better. An online method chose each row's weights from earlier outcomes. "
        "The choices in hindsight saw the whole table, so nobody could have followed them. "
        "Each p is from a Diebold–Mariano test: the chance of a difference this large, either "
        "way, if the two were equally good."
    )
    if SCALE_FREE in result.scores:
        text += f" “{SCALE_FREE}” is the mean of the series' own ratios to the plain average."
    table = _format_scores(result.scores).drop(
        columns=[*_intervals(result.scores), "chosen", "detail"]
    )
    return Shown(f"Scores over {counted(rows, 'row')}", table, text)


def shown_parts(
    history: History, result: Replay, most: int, with_roles: bool = True
) -> Iterator[Shown]:
    """Yield the tables that follow the scores, each cut to `most` rows where it may be long."""
    methods = list(result.scores.index)
    if shares := _intervals(result.scores):
        text = "The share of outcomes within each central interval. See scores.csv."
        yield Shown("Coverage", result.scores[shares].map(_three_decimals), text)
    yield Shown("Methods", result.scores[["chosen", "detail"]], "What each method is.")
    levels = pd.DataFrame({QUANTILE: [] if history.taus is None else history.layout.levels})
    for scores, column, keys, name in (
        (result.series_scores, RELATIVE, history.layout.keys, "series"),
        (result.quantile_scores, BELOW, levels, "quantile"),
    ):
        if scores is not None:
            values = scores.iloc[:, len(keys.columns) :][column].to_numpy().reshape(len(keys), -1)
            table = pd.DataFrame(values[:most], columns=methods).map(_three_decimals)
            table = pd.concat([keys.head(most).astype(str), table], axis=1)
            title = "Each series' score ÷ its plain average's"
            title = title if column == RELATIVE else "Share of outcomes at or below each quantile"
            yield Shown(title + _cut_note(most, len(keys)), table, f"See {name}_scores.csv.")
    yield _shown_weights(history, result, most)
    if (to_come := history.status == TO_COME).any():
        first = np.flatnonzero(to_come)[np.argsort(history.at[to_come], kind="stable")[:most]]
        table, keys = result.predictions.iloc[first], list(history.labels)
        numbers = table.drop(columns=[*keys, "status", "outcome"])
        table = pd.concat([table[keys].astype(str), numbers.map(number, digits=5)], axis=1)
        yield Shown(
            "Predictions for the rows with no outcome yet" + _cut_note(most, int(to_come.sum())),
            table.set_axis(table.index.astype(str)),
            "Every row is in predictions.csv.",
        )
    if with_roles:
        yield shown_roles(history)


def _shown_weights(history: History, result: Replay, most: int) -> Shown:
    weights = result.next_weights.iloc[:, len(history.runs.columns) :]
    title = "Next round's weights"
    if len(history.runs) > 1:
        weights = weights.groupby(level=0, sort=False).mean()
        title += f", on average over {' and '.join(history.runs.columns)}"
    table = weights.T.rename_axis(index="expert", columns=None)
    if len(table) > most:
        title += f": the {most} largest of {len(table):,}"
        table = table.loc[table.abs().max(axis=1).nlargest(most).index]
    text = "They hold if every expert is awake. See next_weights.csv."
    return Shown(title, table.map(_three_decimals), text)


def _format_scores(scores: pd.DataFrame) -> pd.DataFrame:
    ratios = [RELATIVE, SCALE_FREE] if SCALE_FREE in scores else [RELATIVE]
    parts = [
        scores.iloc[:, :1],
        scores.filter(["CRPS"]),
        scores[_intervals(scores) + ratios].map(_three_decimals),
        scores[list(TESTS.values())].map(p_text),
        scores[["chosen", "detail"]],
    ]
    return pd.concat(parts, axis=1)


def _intervals(scores: pd.DataFrame) -> list[str]:
    """Return the names of the coverage columns of the widest few intervals."""
    return [name for name in scores.columns if name.startswith(COVERAGE)][:_MOST_INTERVALS]


def _cut_note(most: int, count: int) -> str:
    return f": the first {most} of {count:,}" if count > most else ""


def _three_decimals(value: float) -> str:
    return NOTHING if pd.isna(value) else f"{value:.3f}"


def p_text(value: float) -> str:
    """Format a p-value so that one which underflowed never reads as 0."""
    if value < _LEAST_P:
        return f"<{_LEAST_P:.0e}"
    return f"{value:.0e}" if value < 0.001 else _three_decimals(value)
