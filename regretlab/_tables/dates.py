"""Parses dates, times of day and periods such as quarters, in the ways that people write them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regretlab._tables.columns import Cell, Column, as_text, is_missing
from regretlab._tables.numbers import is_number, parse_numbers
from regretlab._tables.table import flag
from regretlab._util.errors import InputError
from regretlab._util.text import quote

# pandas' own guesses will not do: it reads Mar-24 as a day of the year 1, takes M1 for a date, and
# decides for each cell alone whether the day is first. So it is given the formats, in this order.
_DAYS = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%Y-%b-%d", "%d-%b-%y", "%b-%d-%y", "%G-w-%V-%u")
_MONTHS = ("%Y-%m", "%Y-m-%m", "%m-%Y", "%b-%Y", "%Y-%b", "%b-%y")
_ORDERS = {"day-first": ("%d-%m-%Y", "%d-%m-%y"), "month-first": ("%m-%d-%Y", "%m-%d-%y")}
_FILLER = {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th"}
_NO_OFFSET = np.timedelta64(0, "s")
_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_PARTS_OF_A_YEAR = [  # as in 2026:Q1, H2 2030 and 1Q26
    re.compile(rf"(?P<year>{_YEAR}|\d\d(?=q))[-/:._ ]?(?P<unit>[qhs])(?P<part>[1-4])"),
    re.compile(rf"(?P<unit>[qh])(?P<part>[1-4])[-/:._ ']*(?P<year>{_YEAR}|(?<!\d)\d\d)"),
    re.compile(rf"(?P<part>[1-4])(?P<unit>[qh])[-/:._ ']*(?P<year>{_YEAR}|\d\d)"),
]
_NUMBERED_PERIOD = re.compile(rf"({_YEAR})(?:([:.,_ ])(\d+)|(\d\d(?:\d\d)?|[1-4])(?:[.,]0+)?)")
_CLOCK = re.compile(
    r"(?:^|t|,? )(\d\d?):(\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"
)


@dataclass(frozen=True, eq=False)
class Dates:
    """A column's dates, or its whole numbers if it counts steps. An empty cell gives NaT."""

    column: Column
    readings: list[pd.Index]  # two if day or month could be first, or 2026:1 a month or a quarter
    offsets: np.ndarray | np.timedelta64 = _NO_OFFSET  # [rows], local time minus UTC
    notes: Sequence[str] = ()

    def take(self, at: NDArray[np.intp]) -> "Dates":
        offsets = np.broadcast_to(self.offsets, len(self.column.rows))[at]
        return Dates(self.column.take(at), [dates[at] for dates in self.readings], offsets)

    @cached_property
    def calendar(self) -> list[np.ndarray]:
        """Arrays of each row's year, month, week and so on. A count of steps has none."""
        if not isinstance(dates := self.readings[0], pd.DatetimeIndex):
            return []
        names = "year", "quarter", "month", "day", "day_of_year", "day_of_week", "hour"
        return [
            *dates.isocalendar().to_numpy(int).T,
            *(getattr(dates, n).to_numpy() for n in names),
        ]

    @property
    def ambiguity(self) -> str:
        """A phrase that says why the dates have two readings, and how to choose one."""
        if _NUMBERED_PERIOD.fullmatch(as_text(self.column.cells[0])):
            return "they could be months or quarters. Write them as 2026-01 or 2026Q1"
        choice = flag("date_order", "day-first", "month-first")
        return f"day or month could be first. Give {choice}"

    def unambiguous(self, purpose: str) -> np.ndarray:
        """Return the dates, or raise an error that names `purpose` if they have two readings."""
        if not self.readings[0].equals(self.readings[-1]):
            name = quote(self.column.name)
            raise InputError(f"The dates in {name} matter for {purpose}, but {self.ambiguity}.")
        return self.readings[0].to_numpy()


def is_date(cell: Cell) -> bool:
    """Return whether a cell has the form of a date, even of an impossible one.

    So 30/02/2024 is refused as a bad date, and not silently left out as text.
    """
    if not isinstance(cell, str) or is_number(cell):
        return False
    return _has_format(re.sub(r"\b\d\d\b", "01", re.sub(r"\d{4}", "2001", split_date(cell)[0])))


@lru_cache
def _has_format(day: str) -> bool:
    formats = _DAYS + _MONTHS + _ORDERS["day-first"]
    alike = [form for form in formats if form.count("-") == day.count("-")]
    return any(pd.notna(pd.to_datetime(day, format=form, errors="coerce")) for form in alike)


def split_date(cell: Cell) -> tuple[str, str]:
    """Return a cell's day, normalised for the formats above, and any time of day in ISO 8601."""
    text = " ".join(str(cell).lower().split())
    if not (clock := _CLOCK.search(text)):
        return _normalise_day(text), ""
    hour, rest, half, zone = clock.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return _normalise_day(
        text[: clock.start()]
    ), f"{hours:02}:{rest}{'Z' if zone.isalpha() else zone}"


@lru_cache(maxsize=1)  # the rows of one day are neighbours
def _normalise_day(day: str) -> str:
    """Normalise a day: 'monday, june 3rd, 2024' to 'jun-3-2024', and '3.6.24' to '3-6-24'."""
    if not day.islower():  # it has no letters
        return day if is_number(day) else re.sub(r"[-/.] ?", "-", day)
    for pattern in _PARTS_OF_A_YEAR:  # no format has quarters or halves
        if match := pattern.fullmatch(day):
            year, months = match["year"], 3 if match["unit"] == "q" else 6
            century = "" if len(year) == 4 else "19" if year > "59" else "20"
            return f"{century}{year}-{months * (int(match['part']) - 1) + 1}"
    words = [w[:3] if w.isalpha() else w for w in re.findall(r"\d+|[^-/:.,' \d]+", day)]
    words = [word for word in words if word not in _FILLER]
    return "-".join([*words, "1"] if "w" in words else words)


def is_period(cell: Cell) -> bool:
    """Return whether a cell has the form of 1987:01, 1969.1, 202601 or 20260131."""
    return bool(_NUMBERED_PERIOD.fullmatch(as_text(cell)))


def numbered_dates(column: Column) -> Dates | None:
    """Return the dates that a column of numbers would stand for, with NaT where there is none."""
    if column.mostly(is_period) and (periods := _read_periods(column)):
        return periods
    if not column.mostly(is_number):
        return None
    values = pd.Series(parse_numbers(column, "point")[0])
    if values.isna().all():
        values = pd.Series(parse_numbers(column, "comma")[0])
    low, high = values.min(), values.max()
    if low >= 10_000 and high < 80_000:
        days = pd.DatetimeIndex(pd.to_datetime(values, unit="D", origin="1899-12-30")).round("s")
        return _written_as("spreadsheet serial numbers", column, days)
    for scale in 1, 1000:
        if low >= 1e8 * scale and high < 2e9 * scale:
            times = pd.DatetimeIndex(pd.to_datetime(values / scale, unit="s"))
            return _written_as("Unix times", column, times)
    return None


def _written_as(form: str, column: Column, *readings: pd.Index) -> Dates:
    return Dates(column, list(readings), notes=[f"The dates are written as {form}."])


def _read_periods(column: Column) -> Dates | None:
    """Read a year and a number, whose range shows it to be a half, quarter, month, week or day."""
    codes, texts = column.labels
    parts = texts.str.extract(f"^{_NUMBERED_PERIOD.pattern}$")
    digits, is_decimal = parts[2].fillna(parts[3]), parts[1].isin([".", ","]).any()
    if is_decimal and digits.str.match("0[1-9]$").any():  # 1969.10 was saved as the number 1969.1
        digits = digits.str.ljust(2, "0")
    years, numbers = parts[0].astype(float), digits.astype(float)

    def starts(months: pd.Series, days: pd.Series | int = 0) -> pd.DatetimeIndex:
        firsts = pd.DataFrame({"year": years, "month": months.where(months > 0), "day": 1})
        dates = pd.to_datetime(firsts, errors="coerce") + pd.to_timedelta(days, "D")
        return pd.DatetimeIndex(dates)[codes]

    if is_decimal and not numbers[texts != ""].between(1, 53).all():
        values = pd.Series(pd.to_numeric(texts.str.replace(",", "."), errors="coerce"))
        years, twelfths = values // 1, values % 1 * 12
        is_whole = (twelfths - twelfths.round()).abs().max() < 0.07
        return (
            _written_as("decimal years", column, starts(twelfths.round() + 1)) if is_whole else None
        )
    if numbers.median() > 100:
        days = pd.to_datetime(parts[0] + digits, format="%Y%m%d", errors="coerce")
        return _written_as("years, months and days", column, pd.DatetimeIndex(days)[codes])
    if numbers.max() > 13:
        weeks = numbers.where(numbers.between(1, 53))
        return _written_as("years and weeks", column, starts(weeks.clip(upper=1), 7 * weeks - 7))
    if numbers.max() > 4 or (years.nunique() == 1 and parts[3].str.len().max() == 2):
        return _written_as("years and months", column, starts(numbers))
    if years.nunique() == 1:  # no turn of the year shows how many periods it has
        return Dates(column, [starts(numbers), starts(3 * numbers - 2)])
    form, months = ("halves", 6) if numbers.max() == 2 else ("quarters", 3)
    return _written_as(f"years and {form}", column, starts(months * (numbers - 1) + 1))


def read_dates(column: Column, order: str | None) -> Dates:
    """Return a column's dates, and refuse any cell that is neither a date nor empty."""
    if numbered := numbered_dates(column):
        require_dates(column, numbered.readings[0].isna(), allow_gaps=True)
        return numbered
    notes = []
    codes, cells = pd.factorize(column.cells, use_na_sentinel=False)
    iso_times = pd.to_datetime(cells, format="%Y-%m-%d %H:%M:%S", errors="coerce")  # a fast path
    if (iso_times.year >= 1000).all() and not {"now", "today"}.intersection(cells):
        return Dates(column, [iso_times[codes]])
    days, clocks = zip(*map(split_date, cells), strict=True)
    local = times = _parse_times(clocks)[codes]
    if any(clock.strip("0123456789:.") for clock in clocks):
        notes.append("Times with a time zone were converted to UTC.")
        local = _parse_times([re.split("[Z+-]", clock)[0] for clock in clocks])[codes]
    unambiguous = _parse_days(days, _DAYS + _MONTHS)[codes]
    if not unambiguous.hasnans:
        require_dates(column, times.isna())
        return Dates(column, [unambiguous + times], (local - times).to_numpy(), notes)
    readings = {
        name: unambiguous.where(unambiguous.notna(), _parse_days(days, _ORDERS[name])[codes])
        + times
        for name in ([order] if order else _ORDERS)
    }
    gaps = np.all([dates.isna() for dates in readings.values()], axis=0)
    require_dates(column, gaps, order, allow_gaps=True)
    complete = {name: dates for name, dates in readings.items() if not dates[~gaps].hasnans}
    if not complete:
        one, other = (int((dates.isna() & ~gaps).argmax()) for dates in readings.values())
        raise column.problem(one, f"with the month first, but {column.cite(other)}. Correct one.")
    if len(complete) == 1 and unambiguous[~gaps].hasnans:
        notes.append(f"The dates are written {next(iter(complete))}.")
    return Dates(column, list(complete.values()), (local - times).to_numpy(), notes)


def _parse_days(days: Sequence[str], formats: Sequence[str]) -> pd.DatetimeIndex:
    """Parse each day with the first format that fits it, and give NaT if none does."""
    codes, distinct = pd.factorize(pd.Series(days))
    dates = np.full(len(distinct), "NaT", "datetime64[us]")
    for form in formats:
        unparsed = np.isnat(dates) & (distinct != "now")  # which pandas accepts under any format
        parsed = pd.to_datetime(distinct[unparsed], format=form, errors="coerce")
        parsed = _in_century(parsed) if "%y" in form else parsed
        dates[unparsed] = parsed.where(parsed.year >= 1000)
    return pd.DatetimeIndex(dates[codes])


def _in_century(dates: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Put two-digit years in 1960 to 2059, or in 1930 to 2029 if they include both 59 and 60."""
    last = 2029 if {2059, 2060} <= set(dates.year.unique()) else 2059
    return dates.where(~(dates.year > last), dates - pd.DateOffset(years=100))


def _parse_times(clocks: Sequence[str]) -> pd.TimedeltaIndex:
    """Return each time of day as the time since midnight in UTC."""
    stamps = [f"2000-01-01T{clock or '00:00'}" for clock in clocks]
    times = pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True)
    return times - pd.Timestamp("2000-01-01", tz="UTC")


def require_dates(
    column: Column, failed: np.ndarray, order: str | None = None, allow_gaps: bool = False
) -> None:
    """Refuse the first cell that `failed` to parse, but not an empty one if `allow_gaps`."""
    for at in np.flatnonzero(failed):
        if not (allow_gaps and is_missing(column.cells[at])):
            raise column.problem(
                at,
                f"which is not a {order + ' ' if order else ''}date. Correct or delete the row, "
                f"or leave the dates out with {flag('ignore', repr(column.name))}.",
            )
