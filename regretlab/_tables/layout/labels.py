"""Finds the columns that label the rows with their series, model or quantile level."""

import re
from itertools import islice

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column
from regretlab._tables.layout.evidence import LABELS, Evidence, hinted, role_error
from regretlab._tables.layout.times import find_time
from regretlab._tables.layout.windows import (
    find_named_steps,
    is_fold,
    may_be_horizon,
    shifts_outcomes,
)
from regretlab._tables.numbers import to_number
from regretlab._tables.table import Kind
from regretlab._util.errors import InputError
from regretlab._util.text import listing, quote

_REPEATS_LEFT = 0.1  # the share of repeated dates that labels may leave unexplained
_LEAST_DENSITY = 0.8
_MOST_LABELS = 20


def find_labels(evidence: Evidence, pooled: bool) -> None:
    """Give a role to each column that tells the rows of one date apart."""
    if evidence.time is None:
        _find_steps(evidence)
    if evidence.time is not None:
        find_named_steps(evidence, evidence.time)
        if not evidence.having(Kind.LEVEL):
            _find_level(evidence, _candidates(evidence, evidence.time))
    for column in evidence.having(Kind.LEVEL):
        evidence.keep_rows(~np.isnan(levels_of(evidence, column)), "quantile level")
    if evidence.time is not None and evidence.repeats(evidence.time, evidence.series):
        _assign_labels(
            evidence, _minimal_labels(evidence, _candidates(evidence, evidence.time)), pooled
        )
    for column in evidence.undecided:
        is_first = hinted(column, "series") and not evidence.having(Kind.SERIES)
        if is_first and 1 < len(column.labels[1]) <= evidence.count / 2:
            evidence.assign(column, Kind.SERIES, "its values recur, and it is named so")
            evidence.refresh()
        elif evidence.time is None and _stacks_models(evidence, column):
            evidence.assign(column, Kind.MODEL, "the outcomes repeat for each value")


def levels_of(evidence: Evidence, column: Column) -> np.ndarray:
    """Return each row's quantile level, from 0.1, 10, 10% or q10. NaN marks a row without one."""
    codes, texts = column.labels
    bare = [re.sub(r"(?i)^(quantile|q|p)[ _]?", "", text).replace(",", ".") for text in texts]
    levels = np.array([to_number(text, "point") for text in bare], float)
    positive = levels[levels > 0]
    if len(positive[positive < 1]) < min(2, len(positive)):
        levels = levels / 100
    levels = np.where((levels > 0) & (levels < 1), levels.round(9), np.nan)[codes]
    for other in evidence.undecided:  # forecast hubs mix quantiles with other types of output
        if other not in evidence.numbers and "quantile" in other.labels[1]:
            levels[other.cells != "quantile"] = np.nan
    return levels


def _is_no_forecast(evidence: Evidence, column: Column) -> bool:
    is_text = column not in evidence.numbers or column in evidence.has_text
    is_named = hinted(column, "id", "model", "fold") and evidence.is_whole(column)
    return is_text or is_named or hinted(column, "level") or evidence.fit(column).off_scale


def _density(codes: np.ndarray, time: np.ndarray) -> float:
    """Return the share of dates, from each label's first to its last, on which it has a row."""
    times = pd.Series(time).groupby(codes).agg(["min", "max", "nunique"])
    return times["nunique"].sum() / (times["max"] - times["min"] + 1).sum()


def _candidates(evidence: Evidence, time: np.ndarray) -> list[Column]:
    """Return the columns that could be labels, the likeliest first."""
    repeats = evidence.repeats(time)
    columns = [column for column in evidence.undecided if repeats or hinted(column, "level")]
    is_sure = {c: _is_no_forecast(evidence, c) for c in columns if evidence.recurs(c)}
    labels = sorted(is_sure, key=lambda c: (not hinted(c, "id", "model"), len(c.labels[1])))
    labels.sort(key=is_sure.__getitem__, reverse=True)
    # Forecasts of counts recur too, but not on one date after another. A model may skip some.
    least = 0.5 if labels and evidence.agreement(time) == 1 else _LEAST_DENSITY
    likely = (c for c in labels if is_sure[c] or _density(c.labels[0], time) >= least)
    return [*islice(likely, _MOST_LABELS)]


def _find_steps(evidence: Evidence) -> None:
    """In a table without dates, find a counter of time that restarts for each label."""
    counts = []
    for column in evidence.undecided:
        if hinted(column, "id", "model", "fold", "horizon", "issued"):
            continue
        if evidence.is_whole(column) and evidence.recurs(column):
            time, distinct = pd.factorize(evidence.numbers[column], sort=True)
            is_count = len(distinct) > 2 and not np.ptp(np.diff(distinct))
            is_regular = max(np.isin(np.diff(time), (0, step)).mean() for step in (1, -1)) > 0.8
            if is_count and is_regular and time.min() == 0:
                labels = _candidates(evidence, time)
                labels = [c for c in labels if c is not column and _is_no_forecast(evidence, c)]
                if not evidence.repeats(time, *evidence.having(*LABELS), *labels):
                    counts.append(column)
    if len(counts) > 1:
        problem = f"and {quote(counts[1].name)} both count, and no column holds dates"
        raise role_error(counts[0], problem, date_column="if it counts time", series="if not")
    if counts:
        find_time(evidence, counts)


def _stacks_models(evidence: Evidence, column: Column) -> bool:
    """Return whether a column names models, each with a block of the same outcomes."""
    if not hinted(column, "model") or column in evidence.numbers:
        return False
    places = pd.Series(evidence.outcome).groupby(column.labels[0]).cumcount().to_numpy()
    return len(set(evidence.outcome)) > 2 and evidence.agreement(places) == 1


def _find_level(evidence: Evidence, labels: list[Column]) -> None:
    """Find the label along which the forecasts of one outcome rise."""
    columns = evidence.undecided + evidence.having(Kind.FORECAST)
    forecasts = [evidence.numbers[c] for c in columns if c in evidence.numbers and c not in labels]
    for column in labels:
        if np.isnan(levels := levels_of(evidence, column)).all():
            continue
        is_named = hinted(column, "level")
        is_even = np.isclose(np.nanmin(levels) + np.nanmax(levels), 1)
        if evidence.is_whole(column) and not (is_named or is_even):
            continue
        others = [other for other in labels if other is not column]
        groups = evidence.group_ids(evidence.time, *evidence.having(*LABELS), *others)
        order = np.lexsort((levels, groups))
        within = (np.diff(groups[order]) == 0) & (np.diff(levels[order]) > 0)
        steps = (np.diff(values[order])[within] for values in forecasts)
        rises = any((step > 0).sum() > (3 if is_named else 9) * (step < 0).sum() for step in steps)
        if is_named and (rises or not within.any()):
            return evidence.assign(column, Kind.LEVEL, "it holds levels, and is named so")
        if rises and evidence.agreement(groups) == 1:
            return evidence.assign(column, Kind.LEVEL, "the forecasts of one outcome rise with it")
    return None


def _minimal_labels(evidence: Evidence, labels: list[Column]) -> list[Column]:
    """Return a minimal set of labels that tells apart the rows of each date, or none."""
    known = evidence.group_ids(evidence.time, *evidence.having(*LABELS))
    shared = np.bincount(known) > 1
    if shared.sum() < 2 or _is_clock_change(evidence, shared[known]):  # so anything might fit
        labels = [column for column in labels if hinted(column, "id", "series", "model")]
    if evidence.repeats(known, *labels) > _REPEATS_LEFT * evidence.repeats(known):
        is_usual = shared.sum() > max(2, len(shared) / 2)
        if is_usual and evidence.agreement(evidence.group_ids(known, *labels)) == 1:
            raise InputError(
                "Rows of one date have the same outcome, and no column tells them apart. Give "
                "--model, --level or --issued COLUMN (model=, level= or issued= in Python), or "
                "delete the rows that are there twice."
            )
        return []
    undated = evidence.group_ids(evidence.time, *evidence.having(*set(LABELS) - {Kind.ISSUED}))
    for column in labels[::-1]:
        fewer = [other for other in labels if other is not column]
        rest = undated if hinted(column, "model") else known  # each may have its own day of issue
        if evidence.repeats(rest, *fewer) == evidence.repeats(rest, *labels):
            labels = fewer
    possible_forecasts = sum(not _is_no_forecast(evidence, column) for column in labels)
    # Enough forecasts of small counts would tell any rows apart by chance.
    return labels if possible_forecasts < 3 else []


def _is_clock_change(evidence: Evidence, repeated: np.ndarray) -> bool:
    """Return whether times repeat only between 1 and 4 a.m., as when summer time ends."""
    if not evidence.dates or not isinstance(dates := evidence.dates.readings[0], pd.DatetimeIndex):
        return False
    return not repeated.all() and bool(dates[repeated].hour.isin([1, 2, 3]).all())


def _assign_labels(evidence: Evidence, labels: list[Column], pooled: bool) -> None:
    """Make each label a series if the outcome differs with it, or a horizon, fold or model."""
    stated, series, same_outcome = evidence.having(Kind.SERIES), list[Column](), list[Column]()
    measures = [c for c in evidence.undecided if c in evidence.numbers and c not in labels]
    measures = [c for c in measures if not evidence.fit(c).off_scale]
    has_one_forecast = len(evidence.having(Kind.FORECAST) or measures) == 1
    for column in labels:
        others = [other for other in labels if other is not column] + evidence.having(*LABELS)
        share = evidence.agreement(evidence.group_ids(evidence.time, *others))
        is_model = has_one_forecast and (share > 0.9 or hinted(column, "model"))
        if shifts_outcomes(evidence, column, others):
            evidence.assign(column, Kind.HORIZON, "the same outcomes come that many dates later")
        elif is_model or (share == 1 and not hinted(column, "series")):
            same_outcome.append(column)
        else:
            series.append(column)
    if series and not pooled and (stated or not _are_series(evidence, series)):
        options = " ".join(f"--series {column.name!r}" for column in [*stated, *series])
        raise InputError(
            f"The dates repeat for each value of {listing(c.name for c in series)}, so this is not "
            f"one series. Give {options} (series= in Python) for separate weights, or --pooled "
            "(pooled=True) for shared ones. A part of the date needs a name such as 'quarter'."
        )
    for column in series:
        evidence.assign(column, Kind.SERIES, "the dates repeat for each value, with other outcomes")
    evidence.refresh()
    for column in sorted(same_outcome, key=lambda column: not hinted(column, "model")):
        is_dated = evidence.having(Kind.ISSUED)
        if not is_dated and is_fold(evidence, column):
            evidence.assign(column, Kind.FOLD, "it numbers windows that start one after another")
        elif evidence.having(Kind.MODEL) or (not is_dated and may_be_horizon(evidence, column)):
            problem = "varies among rows that have the same date and outcome"
            remedy = "if not, with --delay if it is a horizon"
            raise role_error(column, problem, model="if it names the models", series=remedy)
        else:
            evidence.assign(
                column, Kind.MODEL, "it varies among rows with the same date and outcome"
            )


def _are_series(evidence: Evidence, columns: list[Column]) -> bool:
    """Return whether labels surely name series, and not a day's teams or a year's quarters."""
    assert evidence.time is not None
    assert evidence.dates
    codes, is_plain = (
        evidence.group_ids(*columns),
        all(_is_no_forecast(evidence, c) for c in columns),
    )
    if is_plain and any(hinted(column, "id", "series") for column in columns):
        return True
    is_yearly = evidence.dates.readings[0].isin(range(1700, 2200)).all()
    if is_yearly and any(evidence.is_whole(c) and evidence.finite(c).max() <= 12 for c in columns):
        return False
    if is_plain:
        return codes.max() < evidence.count / 2 and _density(codes, evidence.time) >= _LEAST_DENSITY
    cells = evidence.count - evidence.repeats(codes, evidence.time)
    return cells == (codes.max() + 1) * (evidence.time.max() + 1)
