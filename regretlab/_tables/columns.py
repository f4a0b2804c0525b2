"""Holds a table's columns as raw cells, and limits the table's size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from regretlab._tables.table import find, matches
from regretlab._util.errors import InputError
from regretlab._util.text import quote

MAX_CELLS = 20_000_000
MAX_COLUMNS = 16_384
MISSING = frozenset(
    ["", "na", "n/a", "n.a.", "#n/a", "#na", "#nv", "<na>", "nan", "-nan", "nat", "null", "\\n"]
) | {"none", "nil", "missing", "-", "--", "---", "–", "—", "−", ".", "..", "...", "?", *"$€£¥"}
_NUMBERS = (float, int, np.floating, np.integer)

Cell = str | float  # text, or a number that a workbook or DataFrame already holds as one
Row = tuple[int, Sequence[Cell]]  # with its number in the file, from 1


@dataclass(frozen=True, eq=False)
class Column:
    """One column's raw cells, with the row numbers that error messages cite."""

    header: str  # empty if the file gives none
    position: int  # from 1; 0 for a DataFrame's index
    cells: NDArray[Any]  # [rows] of Cell, or of a DataFrame's numbers
    rows: NDArray[np.int64]  # [rows]

    @property
    def name(self) -> str:
        return self.header or (f"column {self.position}" if self.position else "index")

    @cached_property
    def text(self) -> str:
        """The text cells, one to a line. Searching one string is faster than visiting each cell."""
        cells = self.cells.tolist()
        try:
            return "\n".join(cells)
        except TypeError:
            return "\n".join([cell for cell in cells if isinstance(cell, str)])

    @cached_property
    def sample(self) -> list[Cell]:
        """Some cells that are not missing, spread evenly over the column."""
        spread = [c for c in self.cells[:: max(1, len(self.cells) // 25)] if not is_missing(c)]
        return spread if len(spread) > 10 else [c for c in self.cells if not is_missing(c)]

    @cached_property
    def labels(self) -> tuple[NDArray[np.intp], pd.Index]:
        """A code for each row, and the distinct texts in order of first appearance."""
        codes, cells = pd.factorize(self.cells, use_na_sentinel=False)
        merged, texts = pd.Index([normalize("NFC", as_text(cell)) for cell in cells]).factorize()
        return merged[codes], texts

    def mostly(self, test: Callable[[Cell], bool]) -> bool:
        """Return whether at least half of the sampled cells pass `test`."""
        return bool(self.sample) and 2 * sum(map(test, self.sample)) >= len(self.sample)

    def take(self, at: NDArray[np.intp]) -> "Column":
        return replace(self, cells=self.cells[at], rows=self.rows[at])

    def cite(self, at: int | np.integer) -> str:
        """Return a phrase that gives a cell's row, column and content."""
        return f"row {self.rows[at]}, column {quote(self.name)} holds {quote(self.cells[at])}"

    def problem(self, at: int | np.integer, complaint: str) -> InputError:
        """Return an error that cites a cell and goes on with `complaint`."""
        return InputError(f"R{self.cite(at)[1:]}, {complaint}")


def columns_named(name: str, columns: Sequence[Column]) -> list[Column]:
    """Return the columns that the user means by `name`, which may also be like 'column 3'."""
    names = [column.name for column in columns]
    places = [f"column {column.position}" for column in columns]
    positions = matches(name, names) or matches(name, places) or [find(name, names)]
    return [columns[at] for at in positions]


def check_size(rows: int, columns: int, advice: str = "") -> None:
    if rows * columns > MAX_CELLS or columns > MAX_COLUMNS:
        raise InputError(
            f"The table spans {rows:,} rows and {columns:,} columns. The limit is "
            f"{MAX_CELLS:,} cells and {MAX_COLUMNS:,} columns.{advice}"
        )


def is_blank(cell: Cell) -> bool:
    return isinstance(cell, str) and not cell.strip()


def is_missing(cell: Cell) -> bool:
    return cell.strip().lower() in MISSING if isinstance(cell, str) else cell != cell


def as_text(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell.strip()
    return "" if cell != cell else str(int(cell) if float(cell).is_integer() else cell)


def as_cell(value: object) -> Cell:
    """Return a number as a float if that is exact, and any other value as text."""
    is_exact = isinstance(value, _NUMBERS) and type(value) is not bool and float(value) == value
    return float(value) if is_exact else str(value)  # type: ignore[arg-type]


def frame_columns(frame: pd.DataFrame) -> list[Column]:
    """Return a DataFrame's index, unless it is unnamed integers, and then its columns."""
    check_size(*frame.shape)
    if frame.empty:
        raise InputError("The DataFrame is empty.")
    rows = np.arange(1, len(frame) + 1)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    index = [
        Column(_header(level.name), 0, _cells(level.to_series()), rows)
        for level in levels
        if level.name is not None or level.dtype.kind not in "iu"
    ]
    return index + [
        Column(_header(name), position, _cells(series), rows)
        for position, (name, series) in enumerate(frame.items(), 1)
    ]


def _header(name: object) -> str:
    if isinstance(name, tuple):
        return joined_name([*map(_header, name)])
    return "" if name is None else str(name).strip()


def joined_name(parts: Sequence[str]) -> str:
    """Return one name for a header of several rows, without the fillers that pandas writes."""
    return " ".join(part for part in parts if part and not part.startswith("Unnamed: ")).strip()


def _cells(series: pd.Series) -> NDArray[Any]:
    if series.dtype.kind in "fiu":  # a long whole number may name a series, so it is not rounded
        return series.to_numpy(float, na_value=np.nan) if series.hasnans else series.to_numpy()
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.start_time
    codes, distinct = (
        (np.arange(len(series)), series) if series.dtype == "O" else series.factorize()
    )
    cells = distinct.astype(str).tolist() if series.dtype.kind == "M" else map(as_cell, distinct)
    return np.array([*cells, ""], object)[np.where(series.isna(), -1, codes)]
