"""Plots the final mean over two parameters, of a grid or of points."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from regretlab._analysis.intervals import mean_over_seeds, warn_if_fragile
from regretlab._analysis.points import dimension_of, naming
from regretlab._analysis.results import Datasets, Leaf, Result
from regretlab._analysis.selection import (
    cell_text,
    dims_of,
    final,
    selected,
    sign_of,
    variable_text,
)
from regretlab._util.errors import InputError, unknown
from regretlab.plot._lines import only_one
from regretlab.plot._panels import Drawing, Where, in_panels
from regretlab.plot._points import MARK, best_label, best_of, dot_look, index_of, place_on
from regretlab.plot._scales import (
    GridAxis,
    finite,
    is_wide,
    label_short_log,
    parameter_label,
    tuned_value,
)
from regretlab.plot._style import ORANGE, plain, style

_LETTERS_PER_INCH = 13


@style()
def heatmap(
    result: Result,
    variable: str | None = None,
    *,
    x: str | None = None,
    y: str | None = None,
    ax: Where = None,
    **cell: Any,
) -> Any:
    """Plot the final mean over two parameters, with the best cell and the tuned point marked.

    On a grid each value of a parameter gets equal room, so the data coordinates of the Axes count
    cells. Points, such as those of `sobol`, are coloured dots at their values, with the better ones
    on top.

    Args:
        result: what `simulate` or `open` returns, with one forecaster that sweeps both parameters.
        variable: the variable to plot. By default tracking regret if the comparator may switch, and
            otherwise the variable that `bound` applies to.
        x: a swept dimension, or a parameter of points; by default the first, such as β.
        y: a second dimension or parameter; by default the next.
        ax: the Axes to draw on, with one for each regime; by default a new figure.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        The Axes, or an array of them if there are several regimes.

    Example:
        >>> import regretlab as rl
        >>> rule = rl.FixedShare(beta=[0.5, 1, 2], alpha=[0.001, 0.01, 0.1])
        >>> ax = rl.plot.heatmap(rl.simulate(rule, rl.Switching(4, 2), rounds=100))
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('β', 'α')
    """
    chosen, variable = selected(result, variable, cell)
    chosen = _with_grid({leaf: final(data) for leaf, data in chosen.items()}, variable, x, y)
    prepare = partial(_prepare_drawing, variable=variable, x=x, y=y, cell=cell)
    return in_panels(result, chosen, prepare, ax, below=True)


def _prepare_drawing(
    datasets: Datasets, variable: str, x: str | None, y: str | None, cell: dict[str, Any]
) -> Drawing:
    first = next(iter(datasets.values()))
    x, y = _choose_axes(first, variable, x, y)
    along = [*dict.fromkeys(map(str, (*first[x].dims, *first[y].dims)))]
    choice = only_one(datasets, variable, cell, along)
    data, whole = choice.data, datasets[choice.label]
    best = best_of(whole, choice, variable, along)
    estimates = mean_over_seeds(data, variable)
    warn_if_fragile(estimates, variable_text(data, variable, choice.label))
    means = estimates["mean"]

    def drawing(ax: Axes) -> None:
        is_grid = along == [x, y]
        grid_axes = {name: GridAxis(data[name].values) for name in (x, y)}
        paint = _paint_cells if is_grid else partial(_paint_dots, sign=sign_of(data, variable))
        colours, places = paint(ax, means, grid_axes)
        _add_colour_bar(
            ax, colours, means, variable_text(data, variable), int(estimates["seeds"].max())
        )
        ax.set(xlabel=parameter_label(data[x]), ylabel=parameter_label(data[y]))
        ax.set_title(plain(choice.text))
        if best:
            indices = {dim: index_of(data, best, dim) for dim in along}
            at = [[one.isel(indices, missing_dims="ignore").values] for one in places]
            label = best_label(whole, best, variable, along)
            ax.plot(*at, marker="o", markersize=8, color="white", label=label, gid="best", **MARK)
        _mark_tuned(ax, data, grid_axes, is_grid)

    return drawing


def _with_grid(
    datasets: dict[Leaf, xr.Dataset], variable: str, x: str | None, y: str | None
) -> dict[Leaf, xr.Dataset]:
    """Keep the forecasters that sweep the parameters asked for, and at least two in all."""
    swept = {label: _axis_candidates(data, variable) for label, data in datasets.items()}
    wanted = {name for name in (x, y) if name is not None}
    for name in wanted.difference(*swept.values()):
        raise unknown("swept parameter", name, set().union(*swept.values()))
    able = [
        label
        for label, data in datasets.items()
        if wanted <= swept[label] and len(wanted.union(_default_axes(data, variable))) > 1
    ]
    if not able or (x is not None and x == y):
        raise InputError("a heat map needs a forecaster that sweeps two different parameters")
    return {label: datasets[label] for label in able}


def _axis_candidates(data: xr.Dataset, variable: str) -> set[str]:
    """Return the names that may be put on an axis."""
    dims = dims_of(data, variable)
    return {*dims, *(str(name) for name in data.coords if dimension_of(data, str(name)) in dims)}


def _default_axes(data: xr.Dataset, variable: str) -> list[str]:
    """Return the names that go on the axes if none is asked for, in order."""
    names = [name for name in naming(data, dims_of(data, variable)) if data[name].ndim == 1]
    return sorted(names, key=lambda name: data[name].size == 1)


def _choose_axes(data: xr.Dataset, variable: str, x: str | None, y: str | None) -> tuple[str, str]:
    free = [name for name in _default_axes(data, variable) if name not in (x, y)]
    return x or free.pop(0), y or free.pop(0)


def _paint_cells(
    ax: Axes, means: xr.DataArray, grid_axes: dict[str, GridAxis]
) -> tuple[ScalarMappable, list[xr.Variable]]:
    """Paint a grid. Return its colours, and where its cells lie along each axis."""
    (x, across), (y, up) = grid_axes.items()
    image = means.sel({x: across.values, y: up.values}).transpose(y, x).values
    look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "nearest"}
    colours = ax.imshow(image, norm=_norm(means), **look)
    across.label(ax.xaxis)
    up.label(ax.yaxis)
    ax.spines[:].set_visible(False)
    ax.grid(False)
    return colours, [
        xr.Variable(dim, grid_axes[dim].positions(means[dim].values)) for dim in grid_axes
    ]


def _paint_dots(
    ax: Axes, means: xr.DataArray, grid_axes: dict[str, GridAxis], sign: int
) -> tuple[ScalarMappable, list[xr.Variable]]:
    """Paint points. Return their colours, and where they lie along each axis."""
    places = [
        xr.Variable(means[name].dims, place_on(axis, means[name].values))
        for name, axis in zip(grid_axes, (ax.xaxis, ax.yaxis), strict=True)
    ]
    order = np.argsort(-sign * means.values.ravel(), kind="stable")
    x, y, values = (
        array.set_dims(means.sizes).values.ravel()[order] for array in (*places, means.variable)
    )
    look = dot_look(means.size)
    size = (1.6 * look.pop("markersize")) ** 2
    colours = ax.scatter(x, y, size, values, norm=_norm(means), linewidths=0, gid="points", **look)
    return colours, places


def _norm(means: xr.DataArray) -> colors.Normalize:
    shown = finite([means.values])
    return colors.LogNorm() if is_wide(shown) and shown.min() > 0 else colors.Normalize()


def _add_colour_bar(
    ax: Axes, colours: ScalarMappable, means: xr.DataArray, what: str, seeds: int
) -> None:
    label = plain(f"{what}, mean of {seeds:,} seeds" if seeds > 1 else what)
    if len(label) > _LETTERS_PER_INCH * ax.bbox.height / ax.figure.dpi:
        label = label.replace(", mean of", ",\nmean of")
    bar = ax.figure.colorbar(colours, ax=ax, label=label, pad=0.02)
    bar.outline.set_visible(False)
    if isinstance(colours.norm, colors.LogNorm):
        shown = finite([means.values])
        label_short_log(bar.ax.yaxis, shown.min(), shown.max())


def _mark_tuned(ax: Axes, data: xr.Dataset, grid_axes: dict[str, GridAxis], is_grid: bool) -> None:
    tuned = {dim: value for dim in grid_axes if (value := tuned_value(data, dim)) is not None}
    if len(tuned) < len(grid_axes):
        return
    places = [grid_axes[dim].place(value) for dim, value in tuned.items()]
    point = xr.Dataset(coords={dim: ((), value, data[dim].attrs) for dim, value in tuned.items()})
    outside = (", off the grid" if is_grid else ", outside the points") if None in places else ""
    label = plain(f"tuned by theory{outside}: {cell_text(point, tuned)}")
    if not is_grid:  # points lie at their own values, unless one is infinite
        sides = zip(grid_axes.values(), tuned.values(), places, strict=True)
        places = [
            value if np.isfinite(grid_axis.values).all() else position
            for grid_axis, value, position in sides
        ]
    at = np.full(2, np.nan) if outside else np.array(places)
    ax.plot(*at, marker="*", markersize=12, color=ORANGE, label=label, gid="tuned", **MARK)
