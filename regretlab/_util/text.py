"""Numbers, names and tables as people like to read them."""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral, Real

import pandas as pd

NOTHING = "–"
_STARTS_AS_NUMBER = re.compile(r"[-−+±(<]*[\d∞]|(–|n/a|)$")


def number(value: float, digits: int = 4) -> str:
    """To `digits` significant figures, or to the unit if that is finer."""
    if math.isnan(value):
        return NOTHING
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}".replace("inf", "∞")


def with_margin(mean: float, margin: float) -> str:
    """Such as 123.4 ± 2.5: the margin has two figures, and the mean ends at the same place."""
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
    """Write a mean with its margin, or with both ends of an interval that is not centred on it."""
    is_centred = math.isclose(high - mean, mean - low, rel_tol=1e-3, abs_tol=1e-14 * abs(mean))
    if math.isnan(high - low) or (is_centred and math.isfinite(high)):
        return with_margin(mean, high - mean)
    digits = next((d for d in range(2, 9) if number(low, d) != number(high, d)), 4)
    return (
        f"{number(mean, max(digits, 3))} ({number(low, digits + 1)} to {number(high, digits + 1)})"
    )


def counted(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{ending * (count != 1)}"


def text_columns(table: pd.DataFrame) -> list[tuple[str, list[str], bool]]:
    """Each column's name, its cells, and whether they are numbers, to be set flush right."""
    if any(name is not None for name in table.index.names):
        table = table.reset_index(allow_duplicates=True)
    columns = [(str(name), [_cell(value) for value in cells]) for name, cells in table.items()]
    return [
        (name, cells, position > 0 and all(map(_STARTS_AS_NUMBER.match, cells)))
        for position, (name, cells) in enumerate(columns)
    ]


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        return number(float(value))
    return NOTHING if value is None or value is pd.NA else str(value)


def quote(cell: object) -> str:
    """A cell or name, short and with control characters escaped."""
    text = str(cell).strip()
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few names or row numbers, and a count of the rest."""
    items = list(items)
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def rows_named(rows: Sequence[int]) -> str:
    return f"row{'s' if len(rows) > 1 else ''} {listing(rows)}"
