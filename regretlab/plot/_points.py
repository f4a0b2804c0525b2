"""Draws points, which lie on no grid, as scatters."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from regretlab._analysis.choice import Choice, choices
from regretlab._analysis.intervals import mean_over_seeds
from regretlab._analysis.points import edges_at, is_spread_in_log
from regretlab._analysis.selection import cell_text, edge_text, is_learners, value_text
from regretlab.plot._legend import add_key
from regretlab.plot._lines import Series, name_of
from regretlab.plot._scales import GridAxis, label_short_log
from regretlab.plot._style import INK, plain

MARK: dict[str, Any] = {"linestyle": "", "markeredgecolor": INK, "clip_on": False}
_MOST_INTERVALS = 512  # more would hide the means
_MOST_AS_VECTORS = 5000  # more would make a PDF slow to open


def dot_look(count: int) -> dict[str, Any]:
    """Return the size of each of so many dots, in points across, and how they are stored."""
    size = float(np.clip(60 / np.sqrt(count), 0.8, 7))
    return {"markersize": size, "rasterized": count > _MOST_AS_VECTORS}


def draw_dots(ax: Axes, x: np.ndarray, series: Series, look: dict[str, Any]) -> None:
    """Draw each point's mean as a dot, with its interval and its bound as short lines."""
    mean, low, high = (series.estimates[name].values for name in ("mean", "low", "high"))
    colour, dots = look["color"], dot_look(len(x))
    dots |= {"markersize": min(dots["markersize"], 4), "linestyle": "", "color": colour}
    label = name_of(series.choice)
    ax.plot(x, mean, marker=look["marker"], markeredgewidth=0, label=label, gid="series", **dots)
    if len(x) <= _MOST_INTERVALS:
        ax.vlines(x, low, high, color=colour, alpha=0.35, linewidth=0.8, gid="interval")
    for curve in series.theory:
        if curve.kind == "bound":
            ax.plot(x[curve.places], curve.values, marker="_", alpha=0.5, gid="bound", **dots)
            add_key(ax, f"a point's {curve.key}", marker="_", linestyle="")


def place_on(axis: Axis, values: np.ndarray) -> np.ndarray:
    """Give an axis the scale that suits these values, and return where they lie on it."""
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        (grid_axis := GridAxis(values)).label(axis)
        return grid_axis.positions(values)
    if is_spread_in_log(values):
        axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
        label_short_log(axis, values.min(), values.max())
    return values


def best_of(data: xr.Dataset, shown: Choice, variable: str, along: list[str]) -> Choice | None:
    """Return the cell that a table would show, among those that a plot shows `along` some axes."""
    if not all(is_learners(data, dim) for dim in along):
        return None
    fixed = {dim: [shown.data[dim].item()] for dim in shown.given}
    problems = [dim for dim in data.dims if dim in shown.data.coords and dim not in shown.data.dims]
    fixed |= {str(dim): [shown.data[dim].item()] for dim in problems if dim not in shown.best}
    best = next(choices({shown.label: data.sel(fixed)}, variable, fixed))
    return best if best.best else None


def best_label(data: xr.Dataset, best: Choice, variable: str, along: list[str]) -> str:
    """Return the legend's entry for the best cell, with the mean that a table would give it."""
    mean = value_text(mean_over_seeds(best.data, variable)["mean"].item())
    seeds = " on held-out seeds" if best.held_out else ""
    indices = {dim: index_of(data, best, dim) for dim in along}
    edge = edge_text(edges_at(data, indices))
    text = f"best cell{best.how}: {cell_text(best.data, along)}, with {mean}{seeds}"
    return plain(", ".join(filter(None, [text, edge])))


def index_of(data: xr.Dataset, cell: Choice, dim: str) -> int:
    return int(np.argmax(data[dim].values == cell.data[dim].values))
