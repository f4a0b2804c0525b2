"""Parses numbers and missing values, and detects whether the decimal mark is a point or a comma."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import nan

import numpy as np
from numpy.typing import NDArray

from regretlab._tables.columns import MISSING, Cell, Column, is_missing
from regretlab._tables.table import flag, normalise
from regretlab._util.errors import InputError
from regretlab._util.text import quote

_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_USUAL_GAPS = dict.fromkeys(["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "-"], "nan")
_PLAIN = str.maketrans("−–’", "--'", "$€£¥\u200b\u200e\u200f\ufeff")
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, the thousands mark
_GRAMMAR = {
    name: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:(?:,\d\d)+(?=,\d{{3}}\b))?(?:[{group} ']\d{{3}})+)"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for name, (mark, group) in _MARKS.items()
}


def to_number(cell: Cell, decimal: str) -> float | None:
    """Return the number in a cell, NaN if it is missing, or None if it is text."""
    if not isinstance(cell, str):
        return cell
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).translate(_PLAIN)
    text = text.replace("$", "").strip()
    if text.lower() in MISSING:
        return nan
    if text.lower().lstrip("+-") in ("inf", "infinity", "∞"):
        return -np.inf if text[0] == "-" else np.inf
    if text[0] == "(" and text[-1] == ")":  # accountants write -5 as (5)
        text = "-" + text[1:-1].strip()
    digits = text.removesuffix("%").rstrip()
    if not _GRAMMAR[decimal].fullmatch(digits):
        return None
    mark, group = _MARKS[decimal]
    digits = digits.replace(group, "").replace(" ", "").replace("'", "").replace(mark, ".")
    try:
        return float(digits + "e-2" if text[-1] == "%" else digits)
    except ValueError:
        return None


def is_number(cell: Cell) -> bool:
    """Return whether a cell is a number under either decimal mark."""
    return not is_missing(cell) and any(to_number(cell, name) is not None for name in _MARKS)


def without_missing(column: Column, spellings: Sequence[str]) -> Column:
    """Blank the cells that match the user's spellings of a missing value, such as -999."""
    codes = {to_number(spelling, "point") for spelling in spellings} - {None}
    words = set(map(normalise, spellings))

    def is_gap(cell: Cell) -> bool:
        if isinstance(cell, str) and normalise(cell) in words:
            return True
        return bool(codes) and any(to_number(cell, name) in codes for name in _MARKS)

    cells = np.array(["" if is_gap(cell) else cell for cell in column.cells], dtype=object)
    return replace(column, cells=cells)


def parse_numbers(column: Column, decimal: str) -> tuple[NDArray[np.float64], list[int]]:
    """Return a column's values, with NaN for gaps and text, and the positions of the text."""
    if column.cells.dtype != object:
        return column.cells.astype(float, copy=False), []
    with suppress(ValueError):
        return _parse_plain(column, decimal), []
    values = [to_number(cell, decimal) for cell in column.cells.tolist()]
    text = [at for at, value in enumerate(values) if value is None]
    return np.array(values, dtype=np.float64), text


def read_numbers(column: Column, decimal: str, allow_infinite: bool) -> NDArray[np.float64]:
    """Return a column's values, and refuse any cell that is neither a number nor missing."""
    values, text = parse_numbers(column, decimal)
    if (
        text
        and np.isnan(values).all()
        and all(normalise(column.cells[at]) in _TRUTH for at in text)
    ):
        values[text] = [_TRUTH[normalise(column.cells[at])] for at in text]
    elif text:
        cell = str(column.cells[text[0]]).strip()
        kind = {"#": "a spreadsheet error", "=": "a formula with no saved result"}
        more = f", as {'is' if len(text) == 2 else 'are'} {len(text) - 1:,} more below"
        raise column.problem(
            text[0],
            f"which is {kind.get(cell[:1], 'not a number')}{more if text[1:] else ''}. Correct it, "
            f"or give {flag('missing', quote(cell))} or {flag('ignore', repr(column.name))}.",
        )
    if not allow_infinite and (infinite := np.isinf(values)).any():
        raise column.problem(infinite.argmax(), "which is infinite. Correct or empty it.")
    return values


def _parse_plain(column: Column, decimal: str) -> NDArray[np.float64]:
    """Parse a column of bare numbers and gaps quickly. Raise ValueError for anything else."""
    if "_" in column.text or _MARKS[decimal][1] in column.text:
        raise ValueError
    cells = column.cells.tolist()
    if decimal == "comma":
        cells = [cell.replace(",", ".") if isinstance(cell, str) else cell for cell in cells]
    with suppress(ValueError):
        return np.fromiter(map(float, cells), np.float64, len(cells))
    return np.array([float(_USUAL_GAPS.get(cell, cell)) for cell in cells])


def detect_decimal(columns: Sequence[Column], semicolons: bool, notes: list[str]) -> str:
    """Return "point" or "comma", judging by the cells that can be read in only one way."""
    proof: dict[str, str] = {}  # mark -> a cell that only it explains
    ambiguous: dict[str, tuple[Column, int]] = {}  # mark -> a cell where it may separate thousands
    for column in columns:
        for name, at, certain in _marked_cells(column, known=proof):
            if certain:
                proof.setdefault(name, column.cite(at))
            else:
                ambiguous.setdefault(name, (column, at))
    choice = flag("decimal", *_MARKS)
    if len(proof) == 2:
        raise InputError(
            f"The table mixes decimal marks: {proof['point']}, but {proof['comma']}. "
            f"Correct one of them, or give {choice}."
        )
    if not proof and ("comma" in ambiguous or ("point" in ambiguous and semicolons)):
        column, at = ambiguous.get("comma") or ambiguous["point"]
        raise column.problem(at, f"where the mark may be decimal or for thousands. Give {choice}.")
    decimal = next(iter(proof), "point")
    if decimal == "comma":
        notes.append("The decimal mark is a comma.")
    if other := ambiguous.get("comma" if decimal == "point" else "point"):
        column, at = other
        if _is_lone_grouping(column, decimal):
            raise column.problem(at, f"which may be thousands or a slip. Give {choice}.")
        value = to_number(column.cells[at], decimal)
        notes.append(f"Thousands are separated: {column.cite(at)}, read as {value:g}.")
    return decimal


def _marked_cells(column: Column, known: dict[str, str]) -> Iterator[tuple[str, int, bool]]:
    """Yield (mark, position, is certain) for each cell that suggests a decimal mark.

    It is certain if the cell is no number under the other mark. Marks that are `known`, which the
    caller adds to meanwhile, need no more cells.
    """
    if column.cells.dtype != object:
        return
    for name, (mark, _) in _MARKS.items():
        if name in known or mark not in column.text:
            continue
        other = "comma" if name == "point" else "point"
        for at, cell in enumerate(column.cells):
            if not isinstance(cell, str) or mark not in cell:
                continue
            if to_number(cell, name) is None:
                if other not in known and to_number(cell, other) is not None:
                    yield other, at, True  # 1,234,567
            elif not is_missing(cell):
                yield name, at, to_number(cell, other) is None
                if name in known:
                    break


def _is_lone_grouping(column: Column, decimal: str) -> bool:
    """Return whether 1,234 stands among small numbers like 1.5, with none like 1,234.5."""
    mark, group = _MARKS[decimal]
    texts = [cell for cell in column.cells if isinstance(cell, str) and not is_missing(cell)]
    fractions = [cell for cell in texts if mark in cell]
    if any(group in cell for cell in fractions):
        return False
    others = [to_number(cell, decimal) for cell in column.cells if group not in str(cell)]
    return bool(fractions) and not any(value is not None and abs(value) >= 100 for value in others)
