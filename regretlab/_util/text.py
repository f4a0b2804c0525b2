"""Formats numbers, names and tables for messages and reports."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import pandas as pd

NOTHING = "–"
_STARTS_AS_NUMBER = re.compile(r"[-−+±(<]*[\d∞]|(–|n/a|)$")


def number(value: float, digits: int = 4) -> str:
    """Format a number to `digits` significant figures, or as an integer if that is more precise."""
    if math.isnan(value):
        return NOTHING
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}".replace("inf", "∞")


def with_margin(mean: float, margin: float) -> str:
    """Format as in 123.4 ± 2.5, with two figures in the margin and the mean rounded to match."""
    if not 0 < margin < math.inf or not math.isfinite(mean):
        return number(mean)
    places = max(0, 1 - math.floor(math.log10(margin)))
    if places > 5 or max(abs(mean), margin) >= 1e9:
        power = math.floor(math.log10(max(abs(mean), margin)))
        if margin < 2 * 10.0 ** (power - 4) or power < -300:
            return f"{mean:.5g} ± {margin:.2g}"
        return f"({with_margin(mean / 10.0**power, margin / 10.0**power)})e{power}"
    return f"{mean:,.{places}f} ± {margin:,.{places}f}"


def with_interval(mean: float, low: float, high: float) -> str:
    """Format a mean with its margin, or with both ends of an interval not centred on it."""
    is_centred = math.isclose(high - mean, mean - low, rel_tol=1e-3, abs_tol=1e-14 * abs(mean))
    if math.isnan(high - low) or (is_centred and math.isfinite(high)):
        return with_margin(mean, high - mean)
    digits = next((d for d in range(2, 9) if number(low, d) != number(high, d)), 4)
    return (
        f"{number(mean, max(digits, 3))} ({number(low, digits + 1)} to {number(high, digits + 1)})"
    )


def counted(count: int, noun: str, ending: str = "s") -> str:
    """Return a count and its noun, as in "1 run" or "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else ending}"


def text_columns(table: pd.DataFrame) -> list[tuple[str, list[str], bool]]:
    """Return each column's name, its cells as text, and whether it is numeric and right-aligned."""
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [
        (str(name), [_format_cell(value) for value in cells]) for name, cells in table.items()
    ]
    return [
        (name, cells, position > 0 and all(map(_STARTS_AS_NUMBER.match, cells)))
        for position, (name, cells) in enumerate(columns)
    ]


def _format_cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return number(float(value))
    return NOTHING if value is None or value is pd.NA else str(value)


def quote(cell: object) -> str:
    """Return a cell or a name in quotes, cut to 60 characters, with control codes escaped."""
    text = str(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Iterable[object], most: int = 6) -> str:
    """Join the first few names or row numbers with commas, and count the rest."""
    items = list(items)
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def rows_named(rows: Sequence[int]) -> str:
    """Return "row 3", or "rows 3, 5, 8" for several."""
    return f"row{'s' if len(rows) > 1 else ''} {listing(rows)}"
