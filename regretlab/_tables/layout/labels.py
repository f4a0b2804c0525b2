"""Which columns label the rows: their series, model or quantile level."""

import re
from itertools import islice

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column
from regretlab._tables.layout.evidence import LABELS, Evidence, hinted, question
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

_REPEATS_LEFT = 0.1  # by the columns that explain them: a few rows may be there twice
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
        _name_labels(evidence, _explaining(evidence, _candidates(evidence, evidence.time)), pooled)
    for column in evidence.undecided:
        is_first = hinted(column, "series") and not evidence.having(Kind.SERIES)
        if is_first and 1 < len(column.labels[1]) <= evidence.count / 2:
            evidence.give(column, Kind.SERIES, "its values recur, and it is named so")
            evidence.renew()
        elif evidence.time is None and _stacks_models(evidence, column):
            evidence.give(column, Kind.MODEL, "the outcomes repeat for each value")


def levels_of(evidence: Evidence, column: Column) -> np.ndarray:
    """Return each row's quantile level, from 0.1, 10, 10% or q10. NaN marks a row without one."""
    codes, texts = column.labels
    bare = [re.sub(r"(?i)^(quantile|q|p)[ _]?", "", text).replace(",", ".") for text in texts]
    levels = np.array([to_number(text, "point") for text in bare], float)
    positive = levels[levels > 0]
    if len(positive[positive < 1]) < min(2, len(positive)):
        levels = levels / 100
    levels = np.where((levels > 0) & (levels < 1), levels.round(9), np.nan)[codes]
    for other in evidence.undecided:  # a hub's other kinds of output have numbers here too
        if other not in evidence.numbers and "quantile" in other.labels[1]:
            levels[other.cells != "quantile"] = np.nan
    return levels


def _is_no_forecast(evidence: Evidence, column: Column) -> bool:
    is_text = column not in evidence.numbers or column in evidence.has_text
    is_named = hinted(column, "id", "model", "fold") and evidence.is_whole(column)
    return is_text or is_named or hinted(column, "level") or evidence.fit(column).off_scale


def _density(codes: np.ndarray, time: np.ndarray) -> float:
    """Return the share of the times between its first and its last at which a label is there."""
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
    """Without dates, time is the count that repeats for each value of some other labels."""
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
        doubt = f"and {quote(counts[1].name)} both count, and no column holds dates"
        raise question(counts[0], doubt, date_column="if it counts time", series="if not")
    if counts:
        find_time(evidence, counts)


def _stacks_models(evidence: Evidence, column: Column) -> bool:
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
        groups = evidence.joined(evidence.time, *evidence.having(*LABELS), *others)
        order = np.lexsort((levels, groups))
        within = (np.diff(groups[order]) == 0) & (np.diff(levels[order]) > 0)
        steps = (np.diff(values[order])[within] for values in forecasts)
        rises = any((step > 0).sum() > (3 if is_named else 9) * (step < 0).sum() for step in steps)
        if is_named and (rises or not within.any()):
            return evidence.give(column, Kind.LEVEL, "it holds levels, and is named so")
        if rises and evidence.agreement(groups) == 1:
            return evidence.give(column, Kind.LEVEL, "the forecasts of one outcome rise with it")
    return None


def _explaining(evidence: Evidence, labels: list[Column]) -> list[Column]:
    """Return as few labels as tell apart the rows of each date, or none if they cannot."""
    known = evidence.joined(evidence.time, *evidence.having(*LABELS))
    shared = np.bincount(known) > 1
    if shared.sum() < 2 or _is_clock_change(evidence, shared[known]):  # so anything might fit
        labels = [column for column in labels if hinted(column, "id", "series", "model")]
    if evidence.repeats(known, *labels) > _REPEATS_LEFT * evidence.repeats(known):
        is_usual = shared.sum() > max(2, len(shared) / 2)
        if is_usual and evidence.agreement(evidence.joined(known, *labels)) == 1:
            raise InputError(
                "Rows of one date have the same outcome, and no column tells them apart. Give "
                "--model, --level or --issued COLUMN (model=, level= or issued= in Python), or "
                "delete the rows that are there twice."
            )
        return []
    undated = evidence.joined(evidence.time, *evidence.having(*set(LABELS) - {Kind.ISSUED}))
    for column in labels[::-1]:
        fewer = [other for other in labels if other is not column]
        rest = undated if hinted(column, "model") else known  # each may have its own day of issue
        if evidence.repeats(rest, *fewer) == evidence.repeats(rest, *labels):
            labels = fewer
    doubtful = sum(not _is_no_forecast(evidence, column) for column in labels)
    return labels if doubtful < 3 else []  # enough forecasts of counts tell any rows apart


def _is_clock_change(evidence: Evidence, repeated: np.ndarray) -> bool:
    """Local times repeat in the small hours of one night in a year."""
    if not evidence.dates or not isinstance(dates := evidence.dates.readings[0], pd.DatetimeIndex):
        return False
    return not repeated.all() and bool(dates[repeated].hour.isin([1, 2, 3]).all())


def _name_labels(evidence: Evidence, labels: list[Column], pooled: bool) -> None:
    """A label is a series if the outcome differs with it, and otherwise a fold or a model."""
    stated, series, alike = evidence.having(Kind.SERIES), list[Column](), list[Column]()
    measures = [c for c in evidence.undecided if c in evidence.numbers and c not in labels]
    measures = [c for c in measures if not evidence.fit(c).off_scale]
    has_one_forecast = len(evidence.having(Kind.FORECAST) or measures) == 1
    for column in labels:
        others = [other for other in labels if other is not column] + evidence.having(*LABELS)
        share = evidence.agreement(evidence.joined(evidence.time, *others))
        is_model = has_one_forecast and (share > 0.9 or hinted(column, "model"))
        if shifts_outcomes(evidence, column, others):
            evidence.give(column, Kind.HORIZON, "the same outcomes come that many dates later")
        elif is_model or (share == 1 and not hinted(column, "series")):
            alike.append(column)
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
        evidence.give(column, Kind.SERIES, "the dates repeat for each value, with other outcomes")
    evidence.renew()
    for column in sorted(alike, key=lambda column: not hinted(column, "model")):
        is_dated = evidence.having(Kind.ISSUED)
        if not is_dated and is_fold(evidence, column):
            evidence.give(column, Kind.FOLD, "it numbers windows that start one after another")
        elif evidence.having(Kind.MODEL) or (not is_dated and may_be_horizon(evidence, column)):
            doubt = "varies among rows that have the same date and outcome"
            remedy = "if not, with --delay if it is a horizon"
            raise question(column, doubt, model="if it names the models", series=remedy)
        else:
            evidence.give(column, Kind.MODEL, "it varies among rows with the same date and outcome")


def _are_series(evidence: Evidence, columns: list[Column]) -> bool:
    """Return whether labels surely name series, unlike a day's teams or a year's quarters."""
    assert evidence.time is not None
    assert evidence.dates
    codes, is_plain = evidence.joined(*columns), all(_is_no_forecast(evidence, c) for c in columns)
    if is_plain and any(hinted(column, "id", "series") for column in columns):
        return True
    is_yearly = evidence.dates.readings[0].isin(range(1700, 2200)).all()
    if is_yearly and any(evidence.is_whole(c) and evidence.known(c).max() <= 12 for c in columns):
        return False
    if is_plain:
        return codes.max() < evidence.count / 2 and _density(codes, evidence.time) >= _LEAST_DENSITY
    cells = evidence.count - evidence.repeats(codes, evidence.time)
    return cells == (codes.max() + 1) * (evidence.time.max() + 1)
