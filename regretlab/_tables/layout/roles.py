"""Assigns every column a role from how its values behave. Names are only hints."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd

from regretlab._tables.columns import Column
from regretlab._tables.layout.evidence import LABELS, STATED, Evidence, Fit, hinted, role_error
from regretlab._tables.layout.labels import find_labels
from regretlab._tables.layout.times import find_dates, find_time
from regretlab._tables.layout.windows import find_windows, is_calendar
from regretlab._tables.table import Kind, flag
from regretlab._util.errors import InputError
from regretlab._util.text import listing, quote

_PANDAS_INDEX = re.compile(r"Unnamed: \d+(?:\.\d+)?|level_\d+|__index_level_\d+__")
_TO_KEEP = f" (to use it, give {flag('keep', 'NAME')})"
_KEEP_OR_IGNORE = {"keep": "if it is a forecast", "ignore": "if not"}
OFF_SCALE = f"its values do not follow the outcome's scale{_TO_KEEP}"
COUNTER = f"it looks like a counter{_TO_KEEP}"


def assign_roles(
    evidence: Evidence, labelled: bool = True, pooled: bool = False, has_experts: bool = False
) -> None:
    """Assign each column its role, or raise an error that names the option which settles it.

    Series, models and horizons are looked for only if the table is `labelled`. If it `has_experts`,
    the user listed them, and no other column becomes one.
    """
    find_dates(evidence)
    find_time(evidence)
    if labelled:
        find_labels(evidence, pooled)
        find_windows(evidence)
    for column in evidence.undecided:
        if column not in evidence.numbers:
            reason = "it holds text"
        elif _is_counter(evidence, column):
            reason = COUNTER
        elif has_experts:
            reason = "it is not among the experts"
        else:
            reason = _why_no_forecast(evidence, column)
        kind = Kind.LEFT_OUT if reason else Kind.FORECAST
        evidence.assign(column, kind, reason or "it holds numbers")
    _check_copies(evidence)
    _check_names(evidence)


def _is_unnamed(column: Column) -> bool:
    return not column.header or bool(_PANDAS_INDEX.fullmatch(column.header))


def _is_counter(evidence: Evidence, column: Column) -> bool:
    """Return whether a column numbers the rows or the calendar, or is an id."""
    values = evidence.finite(column)
    steps = np.diff(values)
    in_order = bool((steps >= 0).all() or (steps <= 0).all())
    if not evidence.is_whole(column):
        return not column.position or (hinted(column, "time") and in_order and len(values) >= 8)
    is_index = _is_unnamed(column) and evidence.options.header_row != 0
    if not column.position or (is_index and (column.header or column.position == 1)):
        return True
    fit = evidence.fit(column)
    if hinted(column, "id") or (hinted(column, "fold") and not fit.skilled):
        return True
    if hinted(column, "time"):
        return in_order or (not fit.skilled and (values.max() <= 366 or fit.off_scale))
    if len(values) < (5 if column.position == 1 or fit.off_scale else 10) or fit.skilled:
        return False
    is_steady = not np.ptp(steps) and (abs(steps[0]) == 1 or (steps[0] and fit.off_scale))
    if is_steady or is_calendar(evidence, column):
        return True
    if evidence.time is None or not steps.any():
        return False
    offsets = evidence.numbers[column] - evidence.time  # constant if a series counts its steps
    return evidence.repeats(evidence.series, offsets) == evidence.repeats(evidence.series)


def _why_no_forecast(evidence: Evidence, column: Column) -> str:
    """Return the reason to leave a column of numbers out, or nothing if it is a forecast."""
    values, outcomes, skilled, off_scale = evidence.fit(column)
    is_whole = evidence.is_whole(column)
    if (models := evidence.having(Kind.MODEL)) and not skilled:
        others = evidence.having(*set(LABELS) - {Kind.MODEL})
        if evidence.determines(evidence.group_ids(evidence.time, *others), column):
            return f"it is the same for all the models{_TO_KEEP}"
        if evidence.determines(evidence.group_ids(*models), column):
            return f"it is the same in all of a model's rows{_TO_KEEP}"
    is_varied = len(values) > 0 and np.ptp(values) > 0
    if is_whole and is_varied and len(values) >= 6:
        _check_whole_numbers(evidence, column)
    if not off_scale:
        return ""
    sizes = np.abs([values, outcomes]).mean(axis=1)
    is_remote = sizes.max() > 100 * sizes.min() or (is_whole and (outcomes % 1).any())
    follows = is_varied and np.corrcoef(values, outcomes)[0, 1] > 0.5
    if is_varied and (evidence.determines(evidence.series, column) or (is_remote and not follows)):
        return OFF_SCALE
    problem = f"holds values such as {values[0]:g}, far from outcomes such as {outcomes[0]:g}"
    raise role_error(column, problem, **_KEEP_OR_IGNORE)


def _check_whole_numbers(evidence: Evidence, column: Column) -> None:
    """Refuse whole numbers that follow a pattern, as a counter, fold or flag does."""
    fit, values = evidence.fit(column), evidence.numbers[column]
    if fit.skilled:
        if len(pd.unique(steps := np.diff(values))) == 1 and abs(steps[0]) == 1:
            raise role_error(column, "counts by ones, but is near the outcome", **_KEEP_OR_IGNORE)
        return
    order = _time_order(evidence)
    steps = np.diff(values[order])[np.diff(evidence.series[order]) == 0]
    blocks = evidence.repeats(evidence.series) - evidence.repeats(evidence.series, values)
    is_small = values.min() <= 1 < np.ptp(values) and len(steps) > 8
    restarts = steps == -np.ptp(values)
    if 0 < np.count_nonzero(steps) == blocks < len(steps) / 2 and (fit.off_scale or is_small):
        problem, remedy = "holds whole numbers in blocks", "if they are folds or cutoffs"
        raise role_error(
            column, problem, issued=remedy, series="if they are ids", **_KEEP_OR_IGNORE
        )
    if (restarts | (steps == 1)).all() and restarts.sum() > 1 and values.min() <= 1 < values.max():
        problem = "counts up and starts again, as the steps of a backtest do"
        remedy = f"with --update-every {np.ptp(values) + 1:g} if so"
        raise role_error(column, problem, ignore=remedy, keep="if it is a forecast")
    if np.isin(values, (0, 1)).all() and (fit.outcomes % 1).any():
        raise role_error(column, "holds only 0 and 1, unlike the outcome", **_KEEP_OR_IGNORE)


def _time_order(evidence: Evidence) -> np.ndarray:
    series = evidence.series
    return np.lexsort((series if evidence.time is None else evidence.time, series))


def _is_exact(fit: Fit) -> bool:
    return len(np.unique(fit.values)) > 2 and bool((fit.values == fit.outcomes).all())


def _check_copies(evidence: Evidence) -> None:
    """Refuse a column that is so near the outcome that it may be a revision of it."""
    fits = {column: evidence.fit(column) for column in evidence.having(Kind.FORECAST)}
    fits = {c: fit for c, fit in fits.items() if len(fit.values) > 7 or _is_exact(fit)}
    errors = {column: np.abs(fit.values - fit.outcomes).mean() for column, fit in fits.items()}
    ranked = sorted(errors.values())
    changes = np.abs(np.diff(evidence.outcome[_time_order(evidence)]))
    usual = np.median(changes[changes > 0]) if (changes > 0).any() else 0
    # There may be a few revisions, but then at least as many forecasts.
    factor, nearest = 5 if len(ranked) > 2 else 20, ranked[: min(len(ranked) // 2, 3) + 1]
    apart = [near for near, far in pairwise(nearest) if factor * near < far and 3 * near < usual]
    for column, (values, outcomes, *_) in fits.items():
        is_equal = len(np.unique(outcomes[values == outcomes])) > len(values) / 2
        is_named = hinted(column, "revision") and errors[column] == ranked[0]
        is_copy = errors[column] <= max(apart, default=0) or is_equal or is_named
        if is_copy and evidence.roles[column].evidence != STATED:
            problem = "nearly equals the outcome, as a revision of it would"
            raise role_error(column, problem, **_KEEP_OR_IGNORE)


def _check_names(evidence: Evidence) -> None:
    columns = evidence.having(Kind.OUTCOME, Kind.FORECAST)
    repeated = pd.Index([column.name for column in columns]).duplicated(keep=False)
    for column, is_repeated in zip(columns, repeated, strict=True):
        place, is_detected = (
            f"'column {column.position}'",
            evidence.roles[column].evidence != STATED,
        )
        if _is_unnamed(column) and is_detected and evidence.options.header_row != 0:
            raise InputError(
                f"Column {column.position} holds numbers but has no name. Name it, or give "
                f"{flag('keep', place)} or {flag('ignore', place)}."
            )
        if is_repeated:
            twins = listing(other.position for other in columns if other.name == column.name)
            raise InputError(
                f"Columns {twins} share the name {quote(column.name)}. Rename one, or give "
                f"{flag('ignore', place)}."
            )
