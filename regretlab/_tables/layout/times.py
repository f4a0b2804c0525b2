"""Finds the column that dates the rows, and the one that says when forecasts were made."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column, as_text
from regretlab._tables.dates import (
    Dates,
    is_date,
    is_period,
    numbered_dates,
    read_dates,
    require_dates,
    split_date,
)
from regretlab._tables.layout.evidence import STATED, Evidence, hinted, role_error
from regretlab._tables.table import Kind, flag, normalise
from regretlab._util.errors import InputError
from regretlab._util.text import quote

_OTHER_DATES = f"it holds other dates (to go by them, give {flag('date_column', 'NAME')})"
_COUNTS_TIME = f"it is a counter of time (for its numbers, give {flag('keep', 'NAME')})"
_ORDINALS = {
    name.lower(): str(number)
    for names in (calendar.month_abbr[1:], calendar.day_abbr[:])
    for number, name in enumerate(names)
}


def find_dates(evidence: Evidence) -> None:
    """Choose the column that dates the outcomes, and any that dates the forecasts."""
    stated, made = evidence.having(Kind.DATE)[:1], evidence.having(Kind.ISSUED)[:1]
    dated = {
        c: dates
        for c in stated + made + evidence.undecided
        if (dates := _column_dates(evidence, c))
    }
    if not dated and not stated:  # serial numbers are the weakest evidence, so they come last
        dated = {c: dates for c in evidence.undecided if (dates := _numeric_dates(evidence, c))}
    free = {column: dates for column, dates in dated.items() if column not in evidence.roles}
    for column in free:
        evidence.assign(column, Kind.LEFT_OUT, _OTHER_DATES)
    chosen = stated[0] if stated else _outcome_dates(evidence, free) if free else None
    if chosen is None or chosen not in dated:
        return
    evidence.dates = dates = dated[chosen]
    require_dates(dates.column, dates.readings[0].isna())
    evidence.assign(chosen, Kind.DATE, STATED if stated else "it holds dates")
    earlier = [c for c in free if c is not chosen and not made and _is_earlier(free[c], dates)]
    earlier = [column for column in earlier if hinted(column, "issued")] or earlier
    for column in earlier:
        if len(earlier) > 1 or not (hinted(column, "issued") or _moves_with(free[column], dates)):
            problem = f"holds dates before those of {quote(chosen.name)}"
            raise role_error(column, problem, issued="if forecasts were made then", ignore="if not")
        evidence.assign(column, Kind.ISSUED, f"its dates come before those of {quote(chosen.name)}")
    evidence.issued = next((dated.get(column) for column in made + earlier), None)


def _column_dates(evidence: Evidence, column: Column) -> Dates | None:
    """Return a column's dates, with any other columns that complete them."""
    form, parts = "{}", []
    if column.mostly(is_date):
        if not any(split_date(cell)[1] for cell in column.sample):
            form, parts = "{} {}", [c for c in evidence.undecided if _is_clock(c)][:1]
    elif "year" in normalise(column.header) and _lies_within(evidence, column, 1700, 2200):
        form, parts = _parts_of_year(evidence, column)
        if not parts:
            return None
    elif not (column in evidence.roles or hinted(column, "plain date")):
        is_likely = hinted(column, "date", "time", "issued") or column.mostly(is_period)
        return _numeric_dates(evidence, column) if is_likely else None
    elif not numbered_dates(column):
        return None
    for part in parts:
        evidence.assign(part, Kind.CLOCK, f"it completes {quote(column.name)}")
    if parts:
        texts = [
            c.labels[1].str.replace(r"\.0+$", "", regex=True)[c.labels[0]] for c in [column, *parts]
        ]
        column = replace(column, cells=np.array([*map(form.format, *map(list, texts))], object))
    return read_dates(column, evidence.options.date_order)


def _is_clock(column: Column) -> bool:
    return all(time and not day for day, time in map(split_date, column.sample))


def _lies_within(evidence: Evidence, column: Column, low: int, high: int) -> bool:
    return bool(np.isin(evidence.numbers.get(column, np.nan), range(low, high + 1)).all())


def _parts_of_year(evidence: Evidence, years: Column) -> tuple[str, list[Column]]:
    """Return how to join a year to its month and day, or to its quarter, and those columns."""

    def named(unit: str, most: int) -> list[Column]:
        name = normalise(years.header).replace("year", unit)
        alike = [column for column in evidence.undecided if normalise(column.header) == name]
        return [column for column in alike if _lies_within(evidence, column, 1, most)][:1]

    if month := named("month", 12):
        day = named("day", 31)
        return "{}-{}-{}" if day else "{}-{}", month + day
    return "{}Q{}", named("quarter", 4)


def _numeric_dates(evidence: Evidence, column: Column) -> Dates | None:
    """Return the dates that a column of numbers stands for, if it behaves as dates do."""
    fit, is_named = evidence.fit(column), hinted(column, "date", "time", "issued")
    is_likely = is_named or fit.off_scale
    if not (is_likely or column.mostly(is_period)) or not (numbered := numbered_dates(column)):
        return None
    dates = numbered.readings[0].dropna()
    steps = np.diff(np.unique(dates))
    is_steady = len(steps) > 1 and np.median(steps) < 1.15 * steps.min() and not fit.skilled
    in_order = dates.is_monotonic_increasing or dates.is_monotonic_decreasing
    if column not in evidence.numbers:  # text such as 1987:01 can be nothing else
        is_dates = True
    elif is_named or len(dates) < len(evidence.finite(column)):
        is_dates = is_named and (is_steady or in_order)
    elif fit.off_scale:
        is_dates = is_steady or (in_order and len(steps) > 3)
    else:
        is_dates = is_steady and len(steps) > 3 and dates.year.nunique() > 1
    return read_dates(column, None) if is_dates else None


def _outcome_dates(evidence: Evidence, dated: dict[Column, Dates]) -> Column:
    """Return the column whose dates the outcomes belong to: as a rule, the latest."""
    best, *others = sorted(dated, key=lambda c: (hinted(c, "issued"), not hinted(c, "plain date")))
    for other in others:
        first, second = _date_pair(dated[best], dated[other])
        if np.isnat(second).any() or (second > first).sum() <= (second < first).sum():
            continue
        variety = len(np.unique(second)) / len(np.unique(first))
        shared = [evidence.repeats(dates, evidence.outcome) for dates in (first, second)]
        sets_outcome = shared[1] > shared[0] + evidence.count / 4 and second.min() < second.max()
        sets_outcome &= len(np.unique(evidence.outcome)) > max(2, len(np.unique(second)) / 2)
        is_plain, is_target = hinted(best, "plain date"), hinted(other, "target")
        if hinted(best, "issued") or is_target or (sets_outcome and not hinted(other, "time")):
            best = other
        elif variety > 0.75 and not (
            (is_plain or variety <= 1) and _is_same_period(dated[best], dated[other])
        ):
            if is_plain:
                problem = f"holds dates after those of {quote(best.name)}"
                raise role_error(
                    other, problem, date_column="if outcomes are of then", ignore="if not"
                )
            best = other
    return best


def _date_pair(first: Dates, second: Dates) -> tuple[np.ndarray, np.ndarray]:
    purpose = "telling when the forecasts were made"
    return first.unambiguous(purpose), second.unambiguous(purpose)


def _is_same_period(early: Dates, late: Dates) -> bool:
    """Return whether the early dates start the periods of the late, or differ only in zone."""
    starts, times = _date_pair(early, late)
    if hinted(early.column, "zone") or hinted(late.column, "zone"):
        return not (times - starts > np.timedelta64(14, "h")).any()
    distinct = np.unique(starts)
    return bool((distinct.searchsorted(times, "right") == distinct.searchsorted(starts) + 1).all())


def _is_earlier(other: Dates, dates: Dates) -> bool:
    made, times = _date_pair(other, dates)
    if hinted(other.column, "issued"):
        return True
    is_same_period = hinted(other.column, "time", "zone") and _is_same_period(other, dates)
    return (made < times).sum() > (made > times).sum() and not is_same_period


def _moves_with(other: Dates, dates: Dates) -> bool:
    """Return whether dates advance with the rows, as dates of issue do. Nowcasts may be late."""
    made, times = _date_pair(other, dates)
    leads = pd.Series(times - made).dropna()
    is_regular = leads.min() >= pd.Timedelta(0) or leads.nunique() < len(leads) / 4
    return is_regular and pd.Series(times).groupby(made).nunique().max() < 0.9 * len(set(times))


def find_time(evidence: Evidence, counts: Sequence[Column] = ()) -> None:
    """Rank the rows in time. Without dates, `counts` or else the calendar's columns do that."""
    dates, hint = evidence.dates, "clock" if evidence.dates else "time"
    clocks = [*counts] or [
        c for c in evidence.undecided if hinted(c, hint) and _may_count_time(evidence, c)
    ]
    if not dates:
        unread = (c for c in evidence.undecided if c not in evidence.numbers and _orders_rows(c))
        steps = [column for column in clocks if hinted(column, "step")]
        clocks = evidence.having(Kind.DATE)[:1] or steps[:1] or clocks or [*islice(unread, 1)]
    is_ordered = bool(dates) or any(len(set(evidence.finite(column))) > 1 for column in clocks)
    ranks = {column: _ranks(evidence, column, is_ordered) for column in clocks}
    time = pd.factorize(dates.readings[0], sort=True)[0] if dates else np.zeros(evidence.count, int)
    clocks.sort(key=lambda column: np.count_nonzero(np.diff(ranks[column])))  # the slowest first
    for column in clocks:
        time = pd.factorize(time, sort=True)[0] if np.abs(time).max() > 1e6 else time  # no overflow
        time = time * 10 ** len(str(ranks[column].max())) + ranks[column]  # as in 202453
        evidence.assign(column, Kind.CLOCK if dates else Kind.DATE, _COUNTS_TIME)
    if clocks and not dates:
        evidence.dates = Dates(clocks[0], [pd.Index(time)])
    evidence.time = pd.factorize(time, sort=True)[0] if evidence.dates else None


def _may_count_time(evidence: Evidence, column: Column) -> bool:
    """Return whether a column that is named after time could be a count of it."""
    if column not in evidence.numbers:
        return True
    values = pd.Index(evidence.numbers[column])
    recurs = evidence.repeats(column) > len(values) / 3
    fits = values.max() <= 366 or recurs or hinted(column, "step")
    in_order = values.is_monotonic_increasing or values.is_monotonic_decreasing
    is_whole = evidence.is_whole(column) and not values.hasnans
    return is_whole and (in_order or (fits and not evidence.fit(column).skilled))


def _orders_rows(column: Column) -> bool:
    """Return whether text is named as a date, holds years, or counts down."""
    texts = [*map(as_text, column.sample)]
    keys, forms = [*map(_sort_key, dict.fromkeys(texts))], {re.sub(r"\d+", "0", t) for t in texts}
    falls = len(forms) == 1 and keys == sorted(set(keys), reverse=True)
    has_years = all(re.search(r"(?<!\d)(19|20)\d\d(?!\d)", text) for text in texts)
    return hinted(column, "date") or (len(keys) > 3 and (falls or has_years))


def _sort_key(text: str) -> tuple[int, ...]:
    numbered = _ORDINALS.get(text[:3].lower(), "") if text.isalpha() else text
    return tuple(map(int, re.findall(r"\d{1,18}", numbered)))


def _ranks(evidence: Evidence, column: Column, is_ordered: bool) -> np.ndarray:
    """Return a column's whole numbers, or else the ranks of its values.

    Text must rise from row to row, unless another column gives the order (`is_ordered`) or the user
    stated it.
    """
    if len(values := evidence.finite(column)) == evidence.count:
        is_count = evidence.is_whole(column) and np.abs(values).max() < 1e12
        return values.astype(int) if is_count else pd.factorize(values, sort=True)[0]
    codes, keys = column.labels[0], [*map(_sort_key, column.labels[1])]
    if is_ordered:
        return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes]
    falls = sum(earlier > later for earlier, later in pairwise(keys))
    is_cycle = column.labels[1][0].isalpha() and falls == 1 and len(keys) > 3  # as months are
    rises = is_cycle or len(keys) == 1 or (not falls and keys[0] < keys[-1])
    if not rises and evidence.options.row_order not in ("file", "reverse"):
        raise InputError(
            f"Column {quote(column.name)} seems to order the rows, but {quote(column.sample[0])} "
            f"cannot be read as a date. Give {flag('row_order', 'file')} if the oldest row is "
            "first, or --row-order reverse if the newest is."
        )
    return codes
