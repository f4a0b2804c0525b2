"""Defines the reader's options and its result, and finds a column by the name that a user typed."""

import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from enum import StrEnum
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regretlab._util.errors import InputError
from regretlab._util.text import listing

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame  # or a polars or Arrow table
DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_CHOICES = {
    "delimiter": tuple(DELIMITERS),
    "decimal": ("point", "comma"),
    "date_order": ("day-first", "month-first"),
    "row_order": ("date", "file", "reverse"),
}
_SYMBOLS = {".": "point"} | {symbol: name for name, symbol in DELIMITERS.items()}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Each field is also a command-line flag, and None means to detect it."""

    sheet: str | None = None
    delimiter: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    date_column: str | None = None
    date_order: str | None = None
    row_order: str | None = None
    ignore: Sequence[str] = ()
    keep: Sequence[str] = ()
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                choice = _SYMBOLS.get(str(value), str(value).lower())
                if choice not in choices:
                    raise InputError(f"{value!r} is not a choice. Give {flag(name, *choices)}.")
                object.__setattr__(self, name, choice)
        for name in ("ignore", "keep", "missing"):
            given = getattr(self, name)
            items = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, () if items is None else tuple(map(str, items)))
        if (row := self.header_row) is not None and (type(row) is not int or row < 0):
            raise InputError(f"--header-row is a row number, or 0, not {row!r}.")


READ_OPTIONS = tuple(option.name for option in fields(ReadOptions))


def flag(option: str, *values: str) -> str:
    """Return an option with its possible values, spelled for the command line and for Python."""
    spellings = (f"--{option.replace('_', '-')} {value}" for value in values)
    return f"{' or '.join(spellings)} ({option}= in Python)"


class Kind(StrEnum):
    """What a column is used for."""

    OUTCOME = "outcome"
    FORECAST = "forecast"
    DATE = "date"
    CLOCK = "part of the date"
    ISSUED = "when it was made"
    HORIZON = "horizon"
    FOLD = "fold"
    SERIES = "series"
    MODEL = "model"
    LEVEL = "quantile level"
    LEFT_OUT = "left out"


class Role(NamedTuple):
    """A column's use, and the reason for it in words that are shown to the user."""

    kind: Kind
    evidence: str


@dataclass(frozen=True, eq=False)
class Table:
    """The numbers of a user's table, oldest row first.

    Attributes:
        names: The user's names for the columns of numbers, all different.
        values: [rows, columns] in float64, with NaN for a missing value.
        dates: [rows], named after their column, or None. A DatetimeIndex, except that dates whose
            day and month cannot be told apart stay the user's text.
        rows: [rows], each row's number in the file as a spreadsheet shows it.
        roles: The names of the file's columns, under the role that they were given.
        notes: What was detected, in sentences to show the user as plain text.
    """

    names: tuple[str, ...]
    values: NDArray[np.float64]
    dates: pd.Index | None
    rows: NDArray[np.int64]
    roles: Mapping[Role, Sequence[str]]
    notes: tuple[str, ...]

    @property
    def left_out(self) -> dict[str, str]:
        """Why each of the other columns is not in `values`, by name."""
        reasons = {name: role.evidence for role, names in self.roles.items() for name in names}
        return {name: reasons[name] for name in sorted(reasons.keys() - self.names)}

    @property
    def left_out_notes(self) -> list[str]:
        """A sentence for each reason to leave columns out."""
        return [
            f"Left out {listing(names)}: {role.evidence}."
            for role, names in self.roles.items()
            if role.kind is Kind.LEFT_OUT
        ]

    def find(self, name: str) -> int:
        """Return a column's position in `names`, ignoring letter case and spaces."""
        known = [*self.names, *self.left_out]
        if (at := find(name, known)) >= len(self.names):
            raise InputError(f"Column {known[at]!r} cannot be used: {self.left_out[known[at]]}.")
        return at

    def column(self, name: str) -> NDArray[np.float64]:
        return self.values[:, self.find(name)]


def normalise(name: object) -> str:
    """Return text in lower case and without spaces, for comparing names."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def matches(name: str, known: Sequence[str]) -> list[int]:
    """Return the positions of `name` in `known`, ignoring case and spaces if none is exact."""
    exact = [at for at, other in enumerate(known) if other == name]
    return exact or [at for at, other in enumerate(known) if normalise(other) == normalise(name)]


def find(name: str, known: Sequence[str], what: str = "column") -> int:
    """Return the position of `name` in `known`, and refuse a name that is absent or ambiguous."""
    positions = matches(name, known)
    if len(positions) == 1:
        return positions[0]
    if positions:
        raise InputError(
            f"{name!r} names several {what}s: {listing(known[at] for at in positions)}."
        )
    spelling = {normalise(other): other for other in known}
    similar = get_close_matches(normalise(name), spelling, n=1)
    similar = similar or [key for key in spelling if key.startswith(normalise(name))]
    hint = f" Did you mean {spelling[similar[0]]!r}?" if similar else ""
    raise InputError(f"There is no {what} {name!r}.{hint} Found: {listing(known, 20)}.")
