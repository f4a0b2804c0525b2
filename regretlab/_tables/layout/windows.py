"""Finds the columns that place a forecast in a backtest: a horizon, a fold or a cutoff in steps."""

import re

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column
from regretlab._tables.layout.evidence import LABELS, Evidence, hinted, role_error
from regretlab._tables.table import Kind


def find_windows(evidence: Evidence) -> None:
    """Find any horizon or fold among the columns that were not needed to tell rows apart."""
    for column in evidence.undecided:
        if _goes_with_lead(evidence, column):
            evidence.assign(column, Kind.HORIZON, "it goes with the difference of the dates")
        elif is_fold(evidence, column) and not _varies_within_dates(evidence, column):
            if hinted(column, "id") and not hinted(column, "fold"):
                problem = "numbers blocks of rows"
                raise role_error(column, problem, issued="if they are folds", ignore="if not")
            evidence.assign(column, Kind.FOLD, "it numbers blocks of rows")
    if not evidence.having(Kind.ISSUED):
        _check_horizon(evidence)
    if not evidence.having(Kind.ISSUED, Kind.HORIZON, Kind.FOLD):
        _check_unconfirmed_names(evidence)


def _check_unconfirmed_names(evidence: Evidence) -> None:
    """Refuse a column that is named like a cutoff, fold or horizon, but got no such role."""
    for column in evidence.undecided:
        if not hinted(column, "issued", "fold", "horizon") or hinted(column, "time"):
            continue
        is_label = evidence.is_whole(column) if column in evidence.numbers else _is_numbered(column)
        if is_label and evidence.recurs(column) and len(column.labels[1]) > 1:
            problem = "is named as if it told when forecasts were made"
            raise role_error(column, problem, issued="if so", keep="if a forecast", ignore="if not")


def _is_numbered(column: Column) -> bool:
    """Return whether a column's labels hold digits, as 'Fold1' does and 'train' does not."""
    return bool(re.search(r"\d", str(column.sample[0])))


def shifts_outcomes(evidence: Evidence, column: Column, others: list[Column]) -> bool:
    """Return whether a label is the horizon, in a table dated by when forecasts were made."""
    if not evidence.is_whole(column) or evidence.having(Kind.ISSUED, Kind.HORIZON):
        return False
    targets = evidence.group_ids(evidence.time + evidence.numbers[column], *others)
    return evidence.agreement(targets) == 1 and evidence.repeats(targets) > evidence.count / 4


def find_named_steps(evidence: Evidence, time: np.ndarray) -> None:
    """Find whole numbers that are named as cutoffs or as horizons, and move as those do."""
    for column in evidence.undecided:
        if not hinted(column, "issued", "horizon") or not evidence.is_whole(column):
            continue
        is_running = hinted(column, "time") and np.ptp(evidence.finite(column)) > time.max() / 2
        keeps_pace = evidence.repeats(evidence.numbers[column] - time) >= evidence.count / 2
        if hinted(column, "issued") and (keeps_pace or evidence.recurs(column)):
            evidence.assign(column, Kind.ISSUED, "it holds whole numbers, and is named so")
        elif evidence.recurs(column) and not is_running:
            evidence.assign(column, Kind.HORIZON, "it holds a few whole numbers, and is named so")


def may_be_horizon(evidence: Evidence, column: Column) -> bool:
    """Return whether a label is named as a horizon, or its numbers start in turn as those do."""
    if not evidence.is_whole(column) or hinted(column, "id", "model"):
        return hinted(column, "horizon", "issued") or "ahead" in str(column.sample[0])
    starts = pd.Series(evidence.time).groupby(evidence.numbers[column]).min()
    steps = np.diff(starts)
    in_turn = ((steps >= 0) & (steps <= np.diff(starts.index))).all()
    return bool(in_turn and (starts.index[0] <= 1 or (len(steps) > 2 and steps.all())))


def is_fold(evidence: Evidence, column: Column) -> bool:
    """Return whether a column numbers windows of rows that start one after another."""
    is_named = hinted(column, "fold") and _is_numbered(column)
    if not (is_named or evidence.is_whole(column)) or not evidence.recurs(column):
        return False
    values = evidence.numbers.get(column, column.labels[0])
    distinct = np.unique(values)
    is_count = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
    is_clear = is_count and (len(distinct) > 2 or evidence.fit(column).off_scale)
    is_clear = is_clear and (evidence.having(*LABELS) or (np.abs(np.diff(values)) < 2).mean() > 0.7)
    if not is_named and (not is_clear or is_calendar(evidence, column)):
        return False
    time = pd.Series(np.arange(evidence.count) if evidence.time is None else evidence.time)
    windows = time.groupby([evidence.series, values]).agg(["min", "max", "nunique"])
    steps, sizes = windows["min"].groupby(level=0).diff().dropna(), windows["nunique"]
    is_even = sizes.max() > 1 and (sizes < sizes.max()).groupby(level=0).sum().max() <= 1
    is_even &= (windows["max"] - windows["min"] < sizes).all()
    return len(steps) > 0 and ((steps > 0).all() or (steps < 0).all()) and (is_named or is_even)


def is_calendar(evidence: Evidence, column: Column) -> bool:
    """Return whether a column is named after time, or holds the dates' year, month or the like."""
    values = evidence.numbers[column]
    is_telling = np.ptp(values) > 0 or values[0] > 366
    fields = evidence.dates.calendar if evidence.dates and is_telling else []
    return hinted(column, "time") or any((values == field).all() for field in fields)


def _varies_within_dates(evidence: Evidence, column: Column) -> bool:
    """Return whether a column differs between the models of one forecast, as no fold does."""
    models = evidence.having(Kind.MODEL)
    rows = evidence.group_ids(
        evidence.time, *set(evidence.having(*LABELS, Kind.FOLD)) - set(models)
    )
    return bool(models) and evidence.repeats(rows, column) < evidence.repeats(rows)


def _goes_with_lead(evidence: Evidence, column: Column) -> bool:
    """Return whether whole numbers say no more than how long before its date a forecast came."""
    if not (evidence.dates and evidence.issued and evidence.is_whole(column)):
        return False
    times = evidence.dates.readings[0].to_numpy()
    leads, values = times - evidence.issued.readings[0].to_numpy(), evidence.finite(column)
    if np.ptp(values):
        return evidence.determines(leads, column) and evidence.recurs(column)
    units = [np.timedelta64(1, "D"), *np.diff(np.unique(times))[:1]]
    is_lead = any(np.isclose(np.nanmedian(leads / unit), values[0], 0.11) for unit in units)
    is_lead &= not hinted(column, "id")
    if is_lead and (evidence.outcome <= values[0]).any() and (evidence.outcome >= values[0]).any():
        problem = "is constant, and equals the difference of the dates"
        raise role_error(column, problem, keep="if it is a forecast", ignore="if it is the horizon")
    return is_lead


def _check_horizon(evidence: Evidence) -> None:
    """Refuse a horizon that has no date of issue, unless it clearly counts steps between dates."""
    for column in (columns := evidence.having(Kind.HORIZON)):
        assert evidence.dates
        ahead = evidence.numbers[column]  # the dates may be those of outcomes or of forecasts
        targets = [
            evidence.group_ids(evidence.series, evidence.time + n) for n in (0 * ahead, ahead)
        ]
        is_wrong = all(evidence.agreement(groups) < 1 for groups in targets)
        is_wrong |= evidence.repeats(evidence.time) != evidence.repeats(evidence.dates.readings[0])
        if np.nanmin(ahead) > 1 or is_wrong or len(columns) > 1:
            raise role_error(
                column,
                "seems to be a horizon, but no column says when each forecast was made",
                series="and --delay for the longest horizon, or add such a column",
            )
