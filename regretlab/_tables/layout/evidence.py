"""Collects what is known about each column, from which the other modules decide its role."""

import os
import re
from bisect import insort
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from regretlab._tables.columns import Column, columns_named, frame_columns, is_missing
from regretlab._tables.dates import Dates, is_date, is_period
from regretlab._tables.headers import table_columns
from regretlab._tables.numbers import detect_decimal, is_number, parse_numbers, without_missing
from regretlab._tables.table import READ_OPTIONS, Kind, ReadOptions, Role, TableSource, flag
from regretlab._util.errors import InputError, unknown
from regretlab._util.text import quote, rows_named

_DATE = "dates?|datetime|timestamp|datum|fecha|ds"
_TIME = (
    f"{_DATE}|time|year|yr|quarter|qtr|month|week|wk|day|weekday|dow|doy|hour|minute|period|round"
    "|step|t|ann[ée]e|mois|semaine|jour|heure|jahr|monat|woche|kw|tag|año|mes|semana"
)
_FILLER = r"\b(of|the|iso|calendar|fiscal|start|end|ending|n) "
# Each pattern is searched for in a column's name, as lower-case words that all end in a space.
_HINTS = {
    "date": rf"\b({_DATE}) ",
    "plain date": rf"^({_DATE}) (utc )?$",
    "time": rf"^(({_TIME}|utc|no|nr|num|number|#) )+$",
    "step": rf"^({_DATE}|t|round|step) $",
    "clock": r"^((hour|heure|quarter|minute|time|period|day) )+$",
    "zone": r"\b(utc|gmt|local) ",
    "target": r"\b(target|valid|delivery) ",
    "issued": r"cut ?off|origin(?!al)|\b(issued?|made|reference date) ",
    "horizon": rf"^(?=.*\b(h|horizon|lead|leadtime|ahead|step) )"
    rf"((h|horizon|lead|leadtime|ahead|forecast|in|({_TIME})s?) )+$",
    "fold": r"\b(fold|split|window|slice) ",
    "id": r"\bid |^((index|idx|row|obs|observation|series) )+$",
    "series": r"^((unique|item) id|series( id| name)?) $",
    "model": r"\b(model|method|team|forecaster|expert|respondent|member) ",
    "level": r"\b(quantile|percentile|tau|output type id) ",
    "revision": r"revis|\b(rev\d*|actuals?|observed|truth|latest|vintage) ",
}
_MOST_ROWS_COMPARED = 5_000
_KEPT_OUTCOME = Kind.FORECAST, Kind.OUTCOME
STATED = "as given"  # the evidence for a role that the user stated
# The roles of columns that can tell apart the rows of one date.
LABELS = Kind.SERIES, Kind.MODEL, Kind.LEVEL, Kind.ISSUED, Kind.HORIZON


class Fit(NamedTuple):
    """A column's numbers beside the outcomes. With too few rows, both verdicts are false."""

    values: np.ndarray  # from all over the table, where there is an outcome
    outcomes: np.ndarray
    skilled: bool = False  # nearer the outcome than the outcome's own mean is
    off_scale: bool = False  # hardly ever within 3 standard deviations or a factor of 5 of it


class Evidence:
    """A table in the file's order, and the roles that its columns have so far."""

    def __init__(self, columns: list[Column], options: ReadOptions, notes: list[str]) -> None:
        self.columns, self.options, self.notes = columns, options, notes
        self.roles: dict[Column, Role] = {}
        self.numbers: dict[Column, np.ndarray] = {}  # with NaN for any text among them
        self.has_text: set[Column] = set()
        self.decimal = "point"
        self.dates: Dates | None = None  # the dates that the outcomes belong to
        self.issued: Dates | None = None  # when the forecasts were made
        self.time: np.ndarray | None = None  # [rows], the rank in time, by date and then by hour
        self._members = defaultdict[Kind, list[Column]](list)

    def assign(self, column: Column, kind: Kind, evidence: str) -> None:
        if column in self.roles:
            self._members[self.roles[column].kind].remove(column)
        insort(self._members[kind], column, key=attrgetter("position"))
        self.roles[column] = Role(kind, evidence)

    def refresh(self) -> None:
        """Recompute each row's series and its spread. Call this when the series or rows change."""
        self.series = self.group_ids(*self.having(Kind.SERIES))
        self._spreads = pd.Series(self.outcome).groupby(self.series).transform("std").to_numpy()
        self.fit = cache(self._fit)

    def having(self, *kinds: Kind) -> list[Column]:
        """Return the columns that have any of these roles."""
        return [column for kind in kinds for column in self._members[kind]]

    @property
    def undecided(self) -> list[Column]:
        return [column for column in self.columns if column not in self.roles]

    @property
    def count(self) -> int:
        return len(self.columns[0].rows)

    @property
    def outcome(self) -> np.ndarray:
        columns = self.having(Kind.OUTCOME)
        return self.numbers[columns[0]] if columns else np.broadcast_to(np.nan, self.count)

    def keep_rows(self, wanted: np.ndarray, lack: str) -> None:
        """Drop the rows that are not `wanted`, and note that they have no `lack`."""
        if not wanted.any():
            raise InputError(f"No row has a {lack}.")
        if wanted.all():
            return
        self.notes.append(
            f"Skipped {rows_named(self.columns[0].rows[~wanted].tolist())}: no {lack}."
        )
        at, roles = np.flatnonzero(wanted), self.roles
        new = {column: column.take(at) for column in self.columns}
        self.columns, self.has_text = [*new.values()], {new[c] for c in self.has_text}
        self.numbers = {new[column]: values[at] for column, values in self.numbers.items()}
        self.dates, self.issued = (dates and dates.take(at) for dates in (self.dates, self.issued))
        self.time = None if self.time is None else pd.factorize(self.time[at], sort=True)[0]
        self.roles, self._members = {}, defaultdict(list)
        for column, role in roles.items():
            self.assign(new[column], *role)
        self.refresh()

    def finite(self, column: Column) -> np.ndarray:
        values = self.numbers.get(column, np.empty(0))
        return values[np.isfinite(values)]

    def is_whole(self, column: Column) -> bool:
        is_whole = len(values := self.finite(column)) > 0 and (values == values.round()).all()
        return bool(is_whole) and not np.isinf(self.numbers[column]).any()

    def _fit(self, column: Column) -> Fit:
        numbers = np.broadcast_to(self.numbers.get(column, np.nan), self.count)
        at = np.flatnonzero((np.abs(numbers) < 1e100) & (np.abs(self.outcome) < 1e100))
        at = at[np.linspace(0, len(at) - 1, min(len(at), _MOST_ROWS_COMPARED)).astype(int)]
        values, outcomes = numbers[at], self.outcome[at]
        if len(at) < 3 or not np.ptp(outcomes):
            return Fit(values[:0], outcomes[:0])
        errors, sizes = np.abs(values - outcomes), np.abs([values, outcomes])
        is_far = (errors > 3 * self._spreads[at]) & (sizes.max(axis=0) > 5 * sizes.min(axis=0))
        return Fit(values, outcomes, np.mean(errors**2) < outcomes.var(), is_far.mean() > 0.95)

    def group_ids(self, *parts: Column | np.ndarray | None) -> np.ndarray:
        """Return a code for each combination of labels or values, in order of appearance."""
        codes = np.zeros(self.count, int)
        for part in (part for part in parts if part is not None):
            more = part.labels[0] if isinstance(part, Column) else pd.factorize(part)[0] + 1
            codes = codes * (more.max() + 1) + more
            codes = pd.factorize(codes)[0] if codes.max() > 2**32 else codes  # before it overflows
        return pd.factorize(codes)[0]

    def repeats(self, *parts: Column | np.ndarray | None) -> int:
        """Return how many rows have the same combination as an earlier row."""
        return self.count - 1 - int(self.group_ids(*parts).max())

    def recurs(self, column: Column) -> bool:
        """Return whether a column's values repeat as labels do, and do not predict the outcome."""
        if column not in self.numbers or column in self.has_text:
            return len(column.labels[1]) <= self.count / 2 or hinted(column, "series")
        values = self.finite(column)[: None if self.is_whole(column) else 2_000]
        recurs = len(pd.unique(values)) <= len(values) / 2 or hinted(column, "series")
        return recurs and (hinted(column, "id", "level") or not self.fit(column).skilled)

    def agreement(self, groups: np.ndarray) -> float:
        """Return the share of later outcomes that equal their group's first, or NaN if none."""
        known = pd.Series(self.outcome).dropna()
        codes = pd.Index(groups[known.index])
        firsts = known.groupby(codes).transform("first")
        # Zeros often agree by chance, so they do not count.
        compared = codes.duplicated() & ((known != 0) | (firsts != 0))
        return np.isclose(known, firsts, 1e-6, 0)[compared].mean() if compared.any() else np.nan

    def determines(self, codes: np.ndarray, column: Column) -> bool:
        """Return whether some rows share a code, and all that do agree in `column`."""
        return self.repeats(codes) == self.repeats(codes, self.numbers[column]) > 0


def hinted(column: Column, *hints: str) -> bool:
    """Return whether a column's name matches any of the named patterns in `_HINTS`."""
    return any(re.search(_HINTS[hint], _words(column.header)) for hint in hints)


@lru_cache
def _words(name: str) -> str:
    words = re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    return re.sub(_FILLER, "", "".join(f"{word} " for word in words))


def role_error(column: Column, problem: str, **remedies: str) -> InputError:
    """Return the error for an unclear role. Each remedy is an option, with when to give it."""
    choices = "; ".join(f"{flag(key, repr(column.name))} {when}" for key, when in remedies.items())
    return InputError(f"Column {quote(column.name)} {problem}. Give {choices}.")


def gather(
    source: TableSource,
    stated: Mapping[Kind, Sequence[str]],
    needed: str | None = None,
    **reading: Any,
) -> Evidence:
    """Load a table, assign the roles that the user stated, and parse the columns of numbers."""
    for name in reading.keys() - READ_OPTIONS:
        raise unknown("option", name, READ_OPTIONS)
    options, notes = ReadOptions(**reading), list[str]()
    columns, delimiter = _load(source, options, notes)
    for column in columns:
        if column.cells.dtype == object and "\0" in column.text:
            at = next(at for at, cell in enumerate(column.cells) if "\0" in str(cell))
            raise column.problem(at, "which has a null byte (NUL). Correct it.")
    if options.missing:
        columns = [without_missing(column, options.missing) for column in columns]
    evidence = Evidence(columns, options, notes)
    claims = [(Kind.FORECAST, [*options.keep, needed]), (Kind.DATE, [options.date_column])]
    for kind, names in [(Kind.LEFT_OUT, options.ignore), *claims, *stated.items()]:
        for column in (c for n in names if n is not None for c in columns_named(n, columns)):
            earlier = evidence.roles.get(column, Role(kind, "")).kind
            if earlier not in (kind, Kind.LEFT_OUT) and (earlier, kind) != _KEPT_OUTCOME:
                raise InputError(f"Column {quote(column.name)} is given as {earlier} and {kind}.")
            evidence.assign(column, kind, "it is ignored" if kind is Kind.LEFT_OUT else STATED)
    for column in evidence.undecided:
        if not column.sample:
            evidence.assign(column, Kind.LEFT_OUT, "it is empty")
    numeric = evidence.having(Kind.OUTCOME, Kind.FORECAST)
    numeric += [column for column in evidence.undecided if _holds_numbers(column)]
    marked = [c for c in numeric if c in evidence.roles or not all(map(is_period, c.sample))]
    evidence.decimal = options.decimal or detect_decimal(marked, delimiter == "semicolon", notes)
    for column in numeric + evidence.having(Kind.DATE, Kind.ISSUED):
        evidence.numbers[column], text = parse_numbers(column, evidence.decimal)
        evidence.has_text |= {column} if text else set()
    evidence.refresh()
    return evidence


def _load(
    source: TableSource, options: ReadOptions, notes: list[str]
) -> tuple[list[Column], str | None]:
    if isinstance(source, str | os.PathLike):
        from regretlab._tables.formats import file_contents  # its libraries are slow to load

        contents, delimiter = file_contents(Path(source).expanduser(), options, notes)
        if isinstance(contents, list):
            return table_columns(contents, options, notes), delimiter
        source = contents
    if not isinstance(source, pd.DataFrame):
        if not hasattr(source, "__arrow_c_stream__") or not hasattr(source, "schema"):
            raise InputError(f"A table is a path or a DataFrame, not {type(source).__name__}.")
        source = pyarrow.table(source).to_pandas()
    return frame_columns(source), None


def _holds_numbers(column: Column) -> bool:
    """Return whether a column is numbers with some text, and not comments with a few numbers."""
    if column.mostly(is_number):
        return True
    if column.mostly(is_date):
        return False
    distinct = [text for text in column.labels[1] if not is_missing(text)]
    return 2 * sum(map(is_number, distinct)) >= len(distinct)
