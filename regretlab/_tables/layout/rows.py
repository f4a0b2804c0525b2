"""Puts the rows in order of time, and works out when each forecast was made."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column, as_text
from regretlab._tables.dates import Dates, require_dates
from regretlab._tables.layout.evidence import Evidence, hinted
from regretlab._tables.layout.roles import COUNTER, OFF_SCALE
from regretlab._tables.numbers import is_number
from regretlab._tables.table import Kind, flag
from regretlab._util.errors import InputError
from regretlab._util.text import quote, rows_named


class Cutoff(NamedTuple):
    """When each forecast was made."""

    name: str  # of the column that says so
    kind: Kind
    times: np.ndarray  # [rows]: dates, or positions within a series if the table has no dates


def cutoff_of(evidence: Evidence) -> Cutoff | None:
    """Return when the forecasts were made, by a date of issue, a horizon or a fold."""
    if not (columns := evidence.having(Kind.ISSUED, Kind.HORIZON, Kind.FOLD)):
        return None
    column, kind, series = columns[0], evidence.roles[columns[0]].kind, evidence.series
    places = pd.Series(series).groupby(series).cumcount(evidence.options.row_order != "reverse")
    times = evidence.dates.unambiguous("the cutoffs") if evidence.dates else places.to_numpy()
    if evidence.issued:
        require_dates(column, np.isnat(made := evidence.issued.unambiguous("the cutoffs")))
        return Cutoff(column.name, kind, made)
    values = evidence.numbers.get(column, np.zeros(1))
    if kind is not Kind.FOLD and (wrong := ~np.isfinite(values)).any() and not wrong.all():
        raise column.problem(wrong.argmax(), "which is not a finite number. Correct it.")
    if kind is Kind.HORIZON:
        distinct, ranks = np.unique(times, return_inverse=True)
        reached = (ranks + 1 - values).clip(0, ranks + 1).astype(int)
        before_all = distinct[0] - (np.timedelta64(1, "D") if times.dtype.kind == "M" else 1)
        return Cutoff(column.name, kind, np.append(before_all, distinct)[reached])
    in_steps = evidence.dates and times.dtype.kind != "M" and values.max() >= times.min()
    if kind is Kind.ISSUED and in_steps and not hinted(column, "fold"):
        return Cutoff(column.name, kind, values)
    starts = pd.Series(times).groupby([series, column.labels[0]]).transform("min")
    return Cutoff(column.name, Kind.FOLD, starts.to_numpy())


def horizons_of(evidence: Evidence, made: np.ndarray) -> np.ndarray | None:
    """Return how many steps ahead each row looks, or None if no date is forecast twice.

    That is the difference of the dates, or a date's place in its window where days are skipped.
    """
    slots = evidence.group_ids(evidence.time, *evidence.having(Kind.SERIES, Kind.MODEL, Kind.LEVEL))
    stated = [evidence.numbers[column] for column in evidence.having(Kind.HORIZON)]
    if not evidence.dates or evidence.repeats(slots, made, *stated) == evidence.repeats(slots):
        return None
    times = evidence.dates.readings[0].to_numpy()
    choices = [ahead for ahead in stated if not np.isnan(ahead).any()]
    for steps in (np.diff(np.unique(dates)) for dates in (times, made)):
        if len(steps):  # months differ in length, so the step is the mean of the shortest
            choices.append(np.ceil((times - made) / steps[steps <= 1.2 * steps.min()].mean() - 0.1))
    choices.append(pd.Series(times).groupby([evidence.series, made]).rank("dense").to_numpy())
    best = min(choices, key=lambda h: (evidence.repeats(slots, h), -evidence.repeats(h)))
    return best.astype(int)


def order_by_dates(
    dates: Dates, ranks: np.ndarray, series: np.ndarray, asked: str | None, notes: list[str]
) -> tuple[np.ndarray, pd.Index]:
    """Return the order of the rows, by series and then by time, and their dates in that order.

    `ranks` [rows] also count any column of hours, and so order the rows within a date.
    """
    column, times, other = dates.column, dates.readings[0], dates.readings[-1]
    by_date = np.lexsort((ranks, times, series))
    if asked in (None, "date") and (by_date != np.lexsort((ranks, other, series))).any():
        at = int((times != other).argmax())
        raise column.problem(at, f"and the order of the rows is in doubt: {dates.ambiguity}.")
    order = np.argsort(series, kind="stable")
    goes_on, steps = np.diff(series[order]) == 0, np.diff(times.to_numpy()[order]).astype(float)
    hours = np.sign(np.diff(ranks[order])) * (goes_on & (steps == 0))
    # Hours may wrap round, as in a day that starts at 6:00. They run backwards only if most do.
    back = (goes_on & (steps < 0)) | ((hours < 0) & (hours.sum() < 0))
    if back.any() and asked is None and (back != goes_on).any():
        raise column.problem(
            order[back.argmax() + 1],
            f"which is earlier than {quote(column.cells[order[back.argmax()]])} above it: the rows "
            f"are not in order of time. Give {flag('row_order', 'date', 'file', 'reverse')}.",
        )
    if asked == "reverse" or (back.any() and asked != "file"):
        order = by_date if asked == "date" else np.lexsort((-np.arange(len(times)), series))
        how = "sorted by date" if asked == "date" else "reversed"
        notes.append(f"The rows were {how}, to start with row {column.rows[order[0]]}.")
    if times.dtype.kind != "M" and not column.mostly(is_number):
        times = pd.Index([*map(as_text, column.cells)])
    elif times.equals(other):
        span = " to ".join(pd.Index([times.min(), times.max()]).astype(str))
        notes.append(f"The dates are in column {quote(column.name)}, from {span}.")
    else:
        times = pd.Index([*map(as_text, column.cells)])
        notes.append(
            f"The dates in column {quote(column.name)} are kept as text: {dates.ambiguity}."
        )
    return order, times[order].rename(column.name)


def order_without_dates(evidence: Evidence, values: np.ndarray, notes: list[str]) -> np.ndarray:
    """Return the file's order, unless a counter or year suggests that the newest row is first."""
    count, asked = len(values) - _ends_in_sums(values), evidence.options.row_order
    if count < len(values):
        notes.append(f"Skipped row {evidence.columns[0].rows[-1]}, the sum of the rows above it.")
    if asked == "date":
        raise InputError(f"There are no dates to sort by. Give {flag('date_column', 'NAME')}.")
    if asked == "reverse":
        notes.append("The rows were reversed.")
        return np.arange(count)[::-1]
    for column, role in evidence.roles.items() if asked is None else ():
        if role.evidence in (COUNTER, OFF_SCALE) or role.kind in (Kind.DATE, Kind.FOLD):
            _check_direction(column, evidence.finite(column)[:count], role.evidence == OFF_SCALE)
    notes.append("There is no column of dates, so the first row is taken as the oldest.")
    return np.arange(count)


def _check_direction(column: Column, values: np.ndarray, may_wander: bool) -> None:
    """Refuse a table if this column suggests that its rows are not oldest first."""
    falls, rises = (np.diff(values) < 0).sum(), (np.diff(values) > 0).sum()
    is_time = np.isin(values, range(1700, 2200)).all() or hinted(column, "step")
    if is_time and min(falls, rises) > 1 and pd.Index(values).is_unique:
        raise InputError(
            f"Column {quote(column.name)} seems to date the rows, which are not in its order. Give "
            f"--date-column {column.name!r} with {flag('row_order', 'date', 'file')}."
        )
    if falls > rises and not (may_wander and (rises or falls < 4)):
        raise InputError(
            f"Column {quote(column.name)} counts down, so the newest row may be first. "
            f"Give {flag('row_order', 'reverse', 'file')}."
        )


def _ends_in_sums(values: np.ndarray) -> bool:
    """Return whether the last row holds the sum of every column."""
    above = np.nan_to_num(values[:-1], posinf=0, neginf=0)
    is_sum = np.isclose(above.sum(axis=0), values[-1], 1e-4, 0) & ((above != 0).sum(axis=0) > 2)
    return len(values) > 4 and len(is_sum) > 1 and bool(is_sum.all())


def note_repeated_dates(evidence: Evidence, dates: Dates, series: np.ndarray, pooled: bool) -> None:
    column = dates.column
    repeated = pd.MultiIndex.from_arrays([series, dates.readings[0]]).duplicated()
    if repeated.any() and hinted(column, "issued") and evidence.options.date_column is None:
        raise InputError(
            f"Column {quote(column.name)} says when forecasts were made, and no column says what "
            f"date each is for. Add one, or give {flag('date_column', repr(column.name))}."
        )
    if repeated.any() and not pooled:
        name = next((repr(clock.name) for clock in evidence.having(Kind.CLOCK)), "COLUMN")
        evidence.notes.append(
            f"A date is repeated in {rows_named(column.rows[repeated].tolist())}. Each row is a "
            "round of its own, and sees the outcomes above it. If that is wrong, give "
            f"--series {name} or --pooled."
        )
