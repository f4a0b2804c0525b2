"""Works out which outcomes each prediction may use, given delays, update periods and cutoffs."""

import datetime
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from regretlab._replay.history import History
from regretlab._sweep.arguments import whole_numbers
from regretlab._tables.table import Kind, flag
from regretlab._util.errors import InputError
from regretlab._util.text import counted, quote

_SECONDS = {"second": 1, "minute": 60, "hour": 3_600, "day": 86_400, "week": 604_800}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_UNITS = {  # by the code that pandas gives each
    "s": "second",
    "min": "minute",
    "h": "hour",
    "D": "day",
    "W-SUN": "week",
    "ME": "month",
    "QE-DEC": "quarter",
    "YE-DEC": "year",
}
_MOST_YEARS = 100


class Span(NamedTuple):
    """A span of time, such as 2 days or 1 quarter."""

    number: int
    unit: str

    def __str__(self) -> str:
        return counted(self.number, self.unit)

    @property
    def seconds(self) -> int:
        """The length in seconds, taking a month at its average length."""
        return self.number * (_SECONDS.get(self.unit) or 2_629_800 * _MONTHS[self.unit])

    @property
    def splits_days(self) -> bool:
        return self.unit in _SECONDS and self.seconds % _SECONDS["day"] > 0

    def before(self, times: np.ndarray) -> np.ndarray:
        """Return the times that lie this span before `times`."""
        if self.unit in _SECONDS:
            return times - np.timedelta64(self.seconds, "s")
        return (pd.Index(times) - pd.DateOffset(months=self.number * _MONTHS[self.unit])).to_numpy()

    def floor(self, times: np.ndarray, first: np.ndarray) -> np.ndarray:
        """Return the start of the period of this length that holds each of `times`.

        Periods are counted from the midnight, Monday or New Year at or before `first`.
        """
        if self.unit in _MONTHS:
            origin = first.astype("M8[Y]")
            months = np.timedelta64(self.number * _MONTHS[self.unit], "M")
            return origin + (times.astype("M8[M]") - origin) // months * months
        origin, step = first.astype("M8[D]"), np.timedelta64(self.seconds, "s")
        if self.unit == "week":
            origin = np.busday_offset(origin, 0, roll="backward", weekmask="Mon")
        return origin + (times - origin) // step * step


def rows_or_span(name: str, value: object, least: int) -> int | Span:
    """Return the option `name` as a number of rows or a span of time, of at least `least`."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = int(value)
    if isinstance(value, str | datetime.timedelta | np.timedelta64):
        span = _as_span(value)
        if span and span.number >= least and span.seconds <= Span(_MOST_YEARS, "year").seconds:
            return span if span.number else 0
    elif not (number := whole_numbers(name, value, least)).ndim:
        return int(number)
    raise InputError(
        f"{name} must be one number of rows, or a span of up to {_MOST_YEARS} years in s, min, h, "
        f"D, W, M, Q or Y, such as 12h or 1D, not {value!r:.80}"
    )


def _as_span(value: str | datetime.timedelta | np.timedelta64) -> Span | None:
    """Return None unless pandas reads the value as a whole number of one of the `_UNITS`."""
    try:
        if isinstance(value, str):
            offset = to_offset(value, is_period=True)
            return Span(offset.n, _UNITS[offset.rule_code])
        length = pd.Timedelta(value)
        code = length.resolution_string  # so whole days are days, which follow the local clock
        return Span(length // pd.Timedelta(1, code), _UNITS[code])
    except (ValueError, OverflowError, KeyError, AttributeError):  # NaT has no resolution
        return None


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Which earlier outcomes each row may learn from."""

    known: np.ndarray  # [rows]: a row knows its run's outcomes before this position
    lags: np.ndarray  # [runs], the most earlier rounds that a row does not know
    delays: np.ndarray  # [runs], the nearest `delay` of `simulate`, for tuning parameters
    periods: np.ndarray  # [runs], the nearest `update_every`
    as_simulated: bool  # whether those two describe exactly what the scored rows knew
    sentence: str  # says all this to the user


def knowledge_of(history: History, delay: int | Span, period: int | Span) -> Knowledge:
    """Return what each row knows if outcomes are `delay` late and are learned every `period`.

    A round is a row, scored or not. With pooled weights, it is all the rows of one date.
    """
    rows, starts = np.arange(len(history.run)), history.starts
    opens = np.diff(history.run, prepend=-1) != 0
    opens |= np.diff(history.when, prepend=-1) != 0 if history.pooled else True
    rounds, first_rows = np.cumsum(opens) - 1, np.flatnonzero(opens)
    first_round = rounds[starts][history.run]
    clock = _clock(history, delay, period)
    if isinstance(period, Span):
        began = period.floor(clock, clock[starts][history.run])
        renewed = rounds[_count_before(history, clock, began)]
    else:
        renewed = rounds - (rounds - first_round) % period
        began = clock[first_rows[renewed]]
    if isinstance(delay, Span):
        known = np.minimum(first_rows[renewed], _count_before(history, clock, delay.before(began)))
    else:
        known = first_rows[np.maximum(renewed - delay, first_round)]
    inclusive = True
    if cutoff := history.layout.cutoff:
        dates, made = _dates(history, "the cutoffs"), cutoff.times[history.at]
        inclusive = bool((made < dates).all())  # otherwise it is a window's own first date
        known = np.minimum(known, _count_before(history, dates, made, inclusive))
    known = np.minimum.accumulate(known[::-1])[::-1]  # nothing learned can be forgotten
    lag = rounds - rounds[known]
    lags = np.maximum.reduceat(lag, starts)
    counts = isinstance(delay, int) and isinstance(period, int) and not cutoff
    if counts:
        delays, periods = np.full(len(starts), delay), np.full(len(starts), period)
    else:
        informed = known > starts[history.run]
        delays = np.minimum.reduceat(np.where(informed, lag, lags[history.run]), starts)
        periods = lags - delays + 1
    gapless = not (history.scored[1:] > history.scored[:-1]).any()
    exact = bool((known == rows).all() or (counts and gapless and opens.all()))
    sentence = _rule(history, delay, period, inclusive) + _example(history, known)
    if (delay, period) == (0, 1) and not cutoff:
        sentence += " If they arrive later than that, give --delay or --update-every."
    else:
        sentence += " Next round's weights know them all."
    return Knowledge(known, lags, delays, periods, exact, sentence)


def _dates(history: History, purpose: str) -> np.ndarray:
    """Return each row's date, and refuse rows that are out of order, citing `purpose`."""
    if not history.layout.dates:
        return history.when
    dates = history.layout.dates.unambiguous(purpose)[history.at]
    if ((dates[1:] < dates[:-1]) & (np.diff(history.run) == 0)).any():
        raise InputError(
            f"The rows must be in order of date for {purpose}. Give {flag('row_order', 'date')}."
        )
    return dates


def _clock(history: History, delay: int | Span, period: int | Span) -> np.ndarray:
    """Return each row's time, on the clock by which spans are measured.

    Days, and periods of more than an hour, follow the local clock. Delays in hours are elapsed
    time.
    """
    dates = history.layout.dates
    if not isinstance(delay, Span) and not isinstance(period, Span):
        return history.when
    if not dates or dates.readings[0].dtype.kind != "M":
        raise InputError(
            "A span of time needs a column of dates. Give a number of rows, or "
            f"{flag('date_column', 'NAME')}."
        )
    offsets = np.asarray(dates.offsets)[history.at]
    is_local = isinstance(period, Span) and period.seconds > _SECONDS["hour"]
    is_local |= isinstance(delay, Span) and Span(1, delay.unit).seconds > _SECONDS["hour"]
    if not is_local:
        offsets = offsets[history.starts][history.run]
    clock = (_dates(history, "a span of time") + offsets).astype("M8[us]")
    is_fine = any(isinstance(span, Span) and span.splits_days for span in (delay, period))
    if is_fine and (clock == clock.astype("M8[D]")).all():
        series = history.layout.series[history.at]
        if pd.MultiIndex.from_arrays([series, history.level, history.when]).has_duplicates:
            raise InputError(
                f"Several rows share each day in {quote(dates.column.name)}, which has no time of "
                "day. Give whole days, or a number of rows."
            )
    return clock


def _count_before(
    history: History, times: np.ndarray, limits: np.ndarray, inclusive: bool = False
) -> np.ndarray:
    """Return, for each row, the position of its run's first row that reaches the row's limit."""
    distinct, ranks = np.unique(times, return_inverse=True)
    bases = history.run * (len(distinct) + 1)
    reached = np.searchsorted(distinct, limits, "right" if inclusive else "left")
    return np.searchsorted(np.maximum.accumulate(bases + ranks), bases + reached)


def _rule(history: History, delay: int | Span, period: int | Span, inclusive: bool) -> str:
    """Return a sentence that says which outcomes each prediction knew."""
    unit, cutoff = "date" if history.pooled else "row", history.layout.cutoff
    whose = " of every series" if history.pooled else " of its own series"
    what = "the losses" if history.outcomes is None else "the outcomes"
    text = f"Each prediction knew {what}{whose if len(history.layout.keys) > 1 else ''} "
    if period == 1:
        text += f"from all earlier {unit}s"
    else:
        length = period if isinstance(period, Span) else counted(period, unit)
        text += f"from before its period of {length} began"
    if delay:
        length = delay if isinstance(delay, Span) else counted(delay, unit)
        text += f", except for the last {length}"
    if cutoff:
        limit = {Kind.FOLD: "within", Kind.HORIZON: "nearer than"}.get(cutoff.kind)
        limit = limit or f"dated {'' if inclusive else 'at or '}after"
        text += f", and none {limit} its {quote(cutoff.name)}"
    return f"{text}."


def _example(history: History, known: np.ndarray) -> str:
    """Return a sentence on what the first run's last row knew, unless it knew everything."""
    last = history.ends[0] - 1
    if known[last] == last:
        return ""
    then, latest = history.index[[last, known[last] - 1]].astype(str)
    row = "row " if history.table.dates is None else ""
    knew = f"those up to {row}{latest}" if known[last] else "none"
    return f" So the one for {row}{then} knew {knew}."
