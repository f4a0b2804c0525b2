"""Axis scales that suit their numbers: signed logarithms, dates, and grids that hold 0 or ∞."""

from collections.abc import Iterable

import numpy as np
import xarray as xr
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from regretlab._analysis.selection import symbol, value_text
from regretlab.plot._style import plain

_MOST_TICKS = 8
_WIDE = 10  # the ratio of largest to least from which a logarithm helps


def finite(arrays: Iterable[np.ndarray]) -> np.ndarray:
    values = np.concatenate([np.zeros(0), *(np.ravel(array) for array in arrays)])
    return values[np.isfinite(values)]


def is_wide(values: np.ndarray) -> bool:
    """Return whether the magnitudes of the nonzero values span more than a factor of 10."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    return bool(sizes.size) and sizes.max() / _WIDE > sizes.min()


def set_signed_log(ax: Axes, values: np.ndarray, most_decades: float = np.inf) -> None:
    """Make y logarithmic, or symlog if any value is negative. A plain log axis hides zeros."""
    sizes = abs(values[values != 0])
    if not sizes.size:
        return
    if values.min() >= 0:
        ax.set_yscale("log")
        ax.autoscale_view()
        label_short_log(ax.yaxis, *ax.get_ylim())
        return
    top = np.log10(sizes.max())
    least = np.floor(max(np.log10(sizes.min()), top - most_decades, top - 290, -300))
    ax.set_yscale("symlog", linthresh=10.0**least, linscale=max(1, (top - least) / 6))


def set_log_x(ax: Axes) -> None:
    ax.set_xscale("log")
    ax.autoscale_view()
    label_short_log(ax.xaxis, *ax.get_xlim())


def label_short_log(axis: Axis, low: float, high: float) -> None:
    """Label a short log axis with plain numbers, as it has too few powers of ten to read by."""
    if high < 300 * low:
        sparse = high < 5 * low
        axis.set_major_locator(
            ticker.MaxNLocator(5) if sparse else ticker.LogLocator(subs=(1, 2, 5))
        )
        axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: value_text(float(value))))
        axis.set_minor_formatter(ticker.NullFormatter())


def parameter_label(coordinate: xr.DataArray) -> str:
    name, units = symbol(str(coordinate.name)), coordinate.attrs.get("units")
    return plain(f"{name} ({units})" if units else name)


def times(data: xr.Dataset) -> xr.DataArray:
    """Return the dates of the rounds if the result has them, and otherwise `t`."""
    date = data.coords.get("date")
    usable = date is not None and date.dims == ("t",) and date.dtype.kind in "Miuf"
    return data["date" if usable else "t"]


def label_times(ax: Axes, when: xr.DataArray) -> None:
    if when.dtype.kind == "M":
        locator = dates.AutoDateLocator(maxticks=_MOST_TICKS + 1, minticks=3)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.set_xlabel({"t": "round", "rounds": "horizon"}.get(str(when.name), "date"))


class GridAxis:
    """An axis with one position for each value of a grid, so that 0, ∞ and names all fit."""

    def __init__(self, values: np.ndarray) -> None:
        self.numeric = values.dtype.kind in "iuf"
        self.values = np.unique(values) if self.numeric else np.array([*dict.fromkeys(values)])

    def positions(self, values: np.ndarray) -> np.ndarray:
        index = {value: position for position, value in enumerate(self.values)}
        return np.array([index[value] for value in values])

    def place(self, value: float) -> float | None:
        """Return a number's position, interpolated between the grid's, or None if it is outside."""
        if not self.numeric:
            return None
        if (same := np.flatnonzero(np.isclose(self.values, value, 1e-9, 0))).size:
            return float(same[0])
        above = int(np.searchsorted(self.values, value))
        if above in (0, len(self.values)):
            return None
        low, high = self.values[above - 1 : above + 1]
        if np.isinf([low, high]).any():
            return above - 0.5
        if low > 0 and not self._is_even():
            low, value, high = np.log([low, value, high])
        return above - 1 + (value - low) / (high - low)

    def label(self, axis: Axis, most: int = _MOST_TICKS) -> None:
        count = len(self.values)
        stride = -(-count // most)
        ticks = list(range(0, count, stride))
        if count - 1 - ticks[-1] >= 0.7 * stride:
            ticks.append(count - 1)
        else:
            ticks[-1] = count - 1
        axis.set_ticks(ticks, [plain(value_text(value)) for value in self.values[ticks].tolist()])

    def _is_even(self) -> bool:
        steps = np.diff(self.values[np.isfinite(self.values)])
        return len(steps) > 1 and np.allclose(steps, steps[0], atol=0)


def tuned_value(data: xr.Dataset, dim: str) -> float | None:
    """Return theory's value of a parameter, in the units of its coordinate, or None."""
    return 1.0 if data[dim].attrs.get("units") == "× tuned" else data.attrs.get(f"{dim}_tuned")
