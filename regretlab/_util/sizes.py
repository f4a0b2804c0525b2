"""Formats sizes in bytes and lengths of time for messages."""

import math

# There is no unit above GB, so that a requirement is easy to compare with a machine's memory.
_UNITS = ("bytes", "kB", "MB", "GB")


def size_text(count: float) -> str:
    """Format a number of bytes to three significant figures, such as 12.3 MB or 4,500 GB."""
    rounded = float(f"{count:.3g}")
    power = int(min(math.log10(max(rounded, 1)) / 3, len(_UNITS) - 1))
    return f"{rounded / 1000**power:,.15g} {_UNITS[power]}"


def duration(seconds: float) -> str:
    """Format a time to two significant figures, or to a whole unit if that is more precise."""
    units = {"days": 86_400, "hours": 3_600, "minutes": 60}
    unit = next((unit for unit, length in units.items() if seconds >= 2 * length), "s")
    count = seconds / units.get(unit, 1)
    return f"{count:,.0f} {unit}" if count >= 10 else f"{count:.2g} {unit}"
