"""Finds the header among a file's rows, and drops titles, units, totals and remarks."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import chain, compress, pairwise, zip_longest

import numpy as np

from regretlab._tables.columns import (
    Cell,
    Column,
    Row,
    check_size,
    is_blank,
    is_missing,
    joined_name,
)
from regretlab._tables.dates import is_date, is_period
from regretlab._tables.numbers import is_number
from regretlab._tables.table import ReadOptions, flag, normalise
from regretlab._util.errors import InputError
from regretlab._util.text import quote, rows_named

_SEARCHED_ROWS = 100
_SEARCHED_COLUMNS = 200
_UNIT = re.compile(
    r"[(\[].*[)\]]|[kmgt]wh?|kg|units?|eur|usd|gbp|%|°[cf]|[ymd]{2,4}[-/.].*|.{1,3}/.{1,3}"
)
_TOTAL = re.compile(r"(?:\w+ )?(?:sub-?)?(?:totals?|totaux|summe|gesamt)\b.*", re.IGNORECASE)
_STATISTIC = re.compile(
    r"(?:sum|mean|average|avg|median|min|max|minimum|maximum|count|std|stdev|rmse|mse|mae|mape"
    r"|moyenne|somme|mittelwert)\b.*",
    re.IGNORECASE,
)

_SUMMARIES = _TOTAL, _STATISTIC


def table_columns(rows: list[Row], options: ReadOptions, notes: list[str]) -> list[Column]:
    """Return the columns of the table in `rows`, and add to `notes` what was skipped."""
    if not rows:
        raise InputError("The file is empty.")
    span = _header_span(rows, options)
    header = _join_header([row for _, row in rows[span]]) or [""] * max(len(row) for _, row in rows)
    if span.stop > 1:
        skipped = "; the rows above were skipped" if span.start else ""
        notes.append(f"The column names are in {rows_named([n for n, _ in rows[span]])}{skipped}.")
    body = _data_rows(rows[span.stop :], header, notes)
    if not body:
        raise InputError(
            f"The table has no rows of numbers. If it should, give {flag('delimiter', 'NAME')}."
        )
    check_size(len(body), len(header))
    cells = np.array(_pad_rows(body, header, notes), dtype=np.object_)
    numbers = np.array([number for number, _ in body])
    return [Column(_clean_name(name), j + 1, cells[:, j], numbers) for j, name in enumerate(header)]


def _clean_name(cell: Cell) -> str:
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    name = " ".join(cell.replace("\u200b", "").replace("\ufeff", "").split())
    return re.sub(r"^'(?=[-=+@])", "", name)  # undo write_csv's guard against formulas


def _is_value(cell: Cell) -> bool:
    return is_number(cell) or is_date(cell) or is_period(cell)


def _is_word(cell: Cell) -> bool:
    return not is_missing(cell) and not _is_value(cell)


def _join_header(rows: Sequence[Sequence[Cell]]) -> Sequence[Cell]:
    """Return one name for each column. A merged cell also heads the columns to its right."""
    if len(rows) < 2:
        return rows[0] if rows else []
    stacks = [[*map(_clean_name, stack)] for stack in zip_longest(*rows, fillvalue="")]
    for left, stack in pairwise(stacks[1:]):
        merged = next((depth for depth, part in enumerate(stack) if part), 0)
        stack[:merged] = left[:merged]
    if not any(stack[-1] for stack in stacks[1:]):  # pandas gives the index's name its own row
        stacks[0] = stacks[0][-1:]
    return [*map(joined_name, stacks)]


def _stacked_span(top: list[Sequence[Cell]], numeric: set[int]) -> slice | None:
    """Return the rows of a header that needs several rows to name every column, or None."""

    def is_data(row: Sequence[Cell]) -> bool:
        return _is_value(row[0]) if 0 in numeric else not is_blank(row[0]) and not _is_remark(row)

    def names_all(header: Sequence[Cell]) -> bool:
        names = [_clean_name(header[j]) for j in numeric if 0 < j < len(header)]
        return len(set(names) - {""}) == len(numeric - {0})

    start = stop = next((at for at, row in enumerate(top) if is_data(row)), 0)
    while start and (start == stop or sum(not is_blank(cell) for cell in top[start - 1]) > 1):
        start -= 1
    rows = top[start:stop]
    is_needed = not any(names_all(row) and not _is_units(row) for row in rows)
    return slice(start, stop) if is_needed and rows and names_all(_join_header(rows)) else None


def _header_span(rows: list[Row], options: ReadOptions) -> slice:
    """Return the header's rows: by default, the row with most distinct words above numbers."""
    if options.header_row is not None:
        numbers = [0] + [number for number, _ in rows]
        if options.header_row not in numbers:
            raise InputError(f"--header-row is {options.header_row}, but that row is empty.")
        stop = numbers.index(options.header_row)
        return slice(max(stop - 1, 0), stop)
    top = [row[:_SEARCHED_COLUMNS] for _, row in rows[:_SEARCHED_ROWS]]
    values = [{j for j, cell in enumerate(row) if _is_value(cell)} for row in top]
    words = [{j for j, cell in enumerate(row) if _is_word(cell)} for row in top]
    numeric = _value_columns(values, words)
    if not numeric:
        return slice(0, 1)
    if stacked := _stacked_span(top, numeric):
        return stacked
    scores = [
        0 if _is_units(row) else len({row[j] for j in filled & numeric})
        for row, filled in zip(top, words, strict=True)
    ]
    best = scores.index(max(scores))
    while scores[best] and best + 1 < len(top) and scores[best + 1] == scores[best]:
        if values[best + 1] and len(top[best + 1]) <= len(top[best]):
            break
        best += 1  # a title or group names above the header
    full = [len(filled) > len(numeric) / 2 and not scores[i] for i, filled in enumerate(values)]
    if scores[best] and not any(full[:best]):
        return slice(best, best + 1)
    if _is_numbering(top[0]):
        return slice(0, 1)
    first = rows[full.index(True) if any(full) else 0][0]
    raise InputError(
        f"No column names were found above the numbers in row {first}. "
        f"Give {flag('header_row', 'NUMBER')}, with 0 if there are none."
    )


def _value_columns(values: list[set[int]], words: list[set[int]]) -> set[int]:
    """Return the columns with no fewer values than words, in the rows that hold any value."""
    value_counts = Counter(chain.from_iterable(values))
    word_counts = Counter(chain.from_iterable(compress(words, values)))
    return {j for j, count in value_counts.items() if count >= word_counts[j]}


def _is_numbering(row: Sequence[Cell]) -> bool:
    """Return whether a row is the 0, 1, 2, ... that pandas writes for unnamed columns."""
    names = [_clean_name(cell) for cell in row if not is_blank(cell)]
    has_index = is_blank(row[0])
    return len(names) > 2 - has_index and names == [str(j) for j in range(len(names))]


def _is_units(row: Sequence[Cell]) -> bool:
    filled = [normalise(cell) for cell in row if not is_missing(cell)]
    units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
    return 2 * units > len(filled) and not any(map(_is_value, row))


def _is_remark(row: Sequence[Cell]) -> bool:
    return not any(map(_is_value, row)) and any(map(_is_word, row))


def _is_under_header(row: Sequence[Cell]) -> bool:
    """Return whether a row holds only words, such as units, or currency signs and dashes."""
    return _is_remark(row) or all(not str(cell).strip(" -–—$€£¥") for cell in row)


def _row_label(row: Sequence[Cell]) -> str:
    return str(row[0]).strip() or str(next(cell for cell in row if not is_blank(cell))).strip()


def _series_labels(rows: list[Row]) -> set[str]:
    """Return the labels that name a series or model: most of their times are other labels' too."""
    at = next((at for at, cell in enumerate(rows[0][1]) if _is_value(cell)), 0)
    times = {(_row_label(row), row[at]) for _, row in rows if 0 < at < len(row) and row[at] != ""}
    holders, counts = Counter(time for _, time in times), Counter(label for label, _ in times)
    shared = Counter(label for label, time in times if holders[time] > 1)
    return {label for label, count in shared.items() if count > max(2, counts[label] / 2)}


def _data_rows(rows: list[Row], header: Sequence[Cell], notes: list[str]) -> list[Row]:
    """Return the rows without units, remarks, totals and repeats of the header."""
    start, stop = 0, len(rows)
    while start < stop and _is_under_header(rows[start][1]):
        start += 1
    if start == stop:
        return []
    first = "" if any(map(is_date, rows[start][1])) else _row_label(rows[start][1])
    series = cache(lambda: _series_labels(rows[start:]))

    def is_summary(row: Sequence[Cell], pattern: re.Pattern[str]) -> bool:
        # If the first row of data is called 'Total' or 'mean' as well, that is just a label.
        is_named = pattern.fullmatch(label := _row_label(row)) and not pattern.fullmatch(first)
        return bool(is_named) and not any(map(is_date, row)) and label not in series()

    while _is_remark(last := rows[stop - 1][1]) or any(is_summary(last, p) for p in _SUMMARIES):
        stop -= 1

    def is_data(row: Sequence[Cell]) -> bool:
        if row == header and any(map(_is_word, row)):
            return False
        if _row_label(row).startswith("#") and _is_remark(row):
            return not all(map(is_blank, row[1:]))
        return not is_summary(row, _TOTAL)

    kept = [row for row in rows[start:stop] if is_data(row[1])]
    if len(kept) < len(rows):
        numbers = {number for number, _ in kept}
        skipped = [row for row in rows if row[0] not in numbers]
        notes.append(
            f"Skipped {rows_named([number for number, _ in skipped])} as units, totals or "
            f"remarks, starting with {quote(_row_label(skipped[0][1]))}."
        )
    return kept


def _pad_rows(rows: list[Row], header: Sequence[Cell], notes: list[str]) -> list[Sequence[Cell]]:
    """Pad or trim every row to the header's width, and refuse a row with extra values."""
    width = len(header)
    named = max((j + 1 for j, name in enumerate(header) if not is_blank(name)), default=width)
    for number, row in rows:
        if len(row) > width and not all(map(is_blank, row[width:])):
            raise InputError(
                f"Row {number} has {len(row)} cells, but there are {width} column names. Look "
                f"for a missing name or a comma outside quotation marks, or give "
                f"{flag('delimiter', 'NAME')} or {flag('header_row', 'NUMBER')}."
            )
    if short := [number for number, row in rows if len(row) < named]:
        notes.append(f"Cells are lacking at the end of {rows_named(short)}, and count as missing.")
    return [row if len(row) == width else [*row, *[""] * width][:width] for _, row in rows]
