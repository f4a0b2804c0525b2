"""Plots the final mean against a parameter."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from regretlab._analysis.choice import Choice
from regretlab._analysis.points import (
    dimension_of,
    is_numbered,
    is_spread_in_log,
    naming,
    parameters_along,
)
from regretlab._analysis.results import Datasets, Result
from regretlab._analysis.selection import dims_of, final, selected, value_text
from regretlab._util.errors import InputError, unknown
from regretlab.plot._legend import add_key
from regretlab.plot._lines import Series, draw, finish, for_lines, is_dwarfed, means_of, series_of
from regretlab.plot._looks import looks
from regretlab.plot._panels import Drawing, Where, in_panels
from regretlab.plot._points import MARK, best_label, best_of, draw_dots, index_of
from regretlab.plot._scales import GridAxis, is_wide, parameter_label, set_log_x, tuned_value
from regretlab.plot._style import plain, style
from regretlab.plot._theory import checked_flag

_MOST_TICKS = 8
_TUNED: dict[str, Any] = {"linestyle": "-.", "linewidth": 0.8}


@style()
def sweep(
    result: Result,
    parameter: str | None = None,
    variable: str | None = None,
    *,
    bound: bool = True,
    level: float = 0.95,
    log: bool | None = None,
    ax: Where = None,
    **cell: Any,
) -> Any:
    """Plot the final mean against one parameter, with its band, its bound and the tuned value.

    The line passes through the best cell. A forecaster without the parameter is a horizontal line,
    and a regime without it has no panel.

    Points of several parameters, such as those of `sobol`, are a scatter on which the best is
    marked. If `parameter` is their dimension, or is left out, each of their parameters gets a
    panel.

    Args:
        result: what `simulate` or `open` returns.
        parameter: a swept dimension, or a parameter of points; by default the first dimension.
        variable: the variable to plot. By default tracking regret if the comparator may switch, and
            otherwise the variable that `bound` applies to.
        bound: whether to draw each cell's bound, dashed, where it has one; True by default.
        level: the confidence level of the band; 0.95 by default.
        log: whether y is logarithmic, keeping signs; by default if the range is wide.
        ax: the Axes to draw on, with one for each regime and parameter; by default a new figure.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        The Axes, or an array of them if there are several panels.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> rl.plot.sweep(result, "beta").get_xlabel()
        'β'
    """
    checked_flag("bound", bound)
    chosen, variable = selected(result, variable, cell)
    chosen = {leaf: final(data) for leaf, data in chosen.items()}
    names = _panel_parameters(chosen.values(), variable, parameter)
    if parameter is None and isinstance(ax, Axes):
        names = names[:1]
    having = {
        leaf.regime for leaf, data in chosen.items() if _dimension_along(data, variable, names[0])
    }
    chosen = {leaf: data for leaf, data in chosen.items() if leaf.regime in having}
    wide: list[bool] = []

    def prepare(name: str, datasets: Datasets) -> Drawing:
        datasets = _in_one_unit(datasets, name)
        along = {
            dim for data in datasets.values() if (dim := _dimension_along(data, variable, name))
        }
        if any(len(along & {*data.dims}) > 1 for data in datasets.values()):
            raise InputError(
                f"the forecasters sweep {name} along different dimensions, "
                f"{' and '.join(sorted(along))}: pick with forecaster="
            )
        lines, marks = [], {}
        for choice in for_lines(datasets, variable, cell, along):
            lines.append(series_of(choice, variable, level, None if bound else []))
            if _is_scattered(
                choice.data, dim := _dimension_along(choice.data, variable, name), name
            ):
                marks[len(lines) - 1] = _best_mark(datasets[choice.label], choice, variable, dim)
        wide.append(is_dwarfed(lines) or is_wide(means_of(lines)))

        def drawing(ax: Axes) -> str | None:
            _draw_against(ax, lines, name, marks)
            return finish(ax, lines, variable, level, any(wide) if log is None else log)

        return drawing

    return in_panels(result, chosen, [partial(prepare, name) for name in names], ax)


def _panel_parameters(
    datasets: Collection[xr.Dataset], variable: str, name: str | None
) -> list[str]:
    """Return the coordinate that each panel is drawn against."""
    swept = [(data, dim) for data in datasets for dim in dims_of(data, variable)]
    if not swept:
        raise InputError("the result sweeps no parameter: give one a sequence, as in beta=[0.1, 1]")
    if name is None:
        name = max(swept, key=lambda item: item[0].sizes[item[1]] > 1)[1]
    for data, dim in swept:
        if dim == name:
            return [one for one in naming(data, [dim]) if data[one].ndim == 1] or [dim]
    if not any(_dimension_along(data, variable, name) for data in datasets):
        known = {one for data, dim in swept for one in (dim, *parameters_along(data, dim))}
        raise unknown("swept parameter", name, known - {name})
    return [name]


def _dimension_along(data: xr.Dataset, variable: str, name: str) -> str:
    """Return the variable's dimension that a coordinate runs along, or "" if there is none."""
    dim = dimension_of(data, name)
    return dim if dim is not None and dim in dims_of(data, variable) else ""


def _is_scattered(data: xr.Dataset, dim: str, name: str) -> bool:
    """Return whether a line would mislead, as neighbours along `name` differ in other ways too."""
    if not dim:
        return False
    repeats = len(np.unique(data[name].values)) < data.sizes[dim]
    return repeats or (is_numbered(data, dim) and parameters_along(data, dim) != [name])


def _best_mark(data: xr.Dataset, shown: Choice, variable: str, dim: str) -> tuple[int, str] | None:
    """Return the index of the best point of a scatter, and its entry in the legend."""
    if (best := best_of(data, shown, variable, [dim])) is None:
        return None
    whose = plain(f"{shown.label}'s ") if shown.label else ""
    return index_of(data, best, dim), whose + best_label(data, best, variable, [dim])


def _in_one_unit(datasets: Datasets, parameter: str) -> Datasets:
    """Convert multiples of the tuned value to actual values, if another forecaster has those."""
    swept = {label: data for label, data in datasets.items() if dimension_of(data, parameter)}
    multiples = [label for label, data in swept.items() if "units" in data[parameter].attrs]
    if len(multiples) == len(swept):
        return datasets
    converted = dict(datasets)
    for label in multiples:
        used = swept[label].get(f"{parameter}_used")
        if used is None or used.dims != swept[label][parameter].dims:
            raise InputError(f"only some forecasters' {parameter} is Tuned: pick with forecaster=")
        converted[label] = swept[label].assign_coords({parameter: (used.dims, used.values)})
    return converted


def _is_geometric(values: np.ndarray) -> bool:
    if len(values) < 3 or not np.all((values > 0) & np.isfinite(values)):
        return False
    ratios = values[1:] / values[:-1]
    return bool(ratios[0] >= 1.5 and np.allclose(ratios, ratios[0], rtol=0.05))


def _draw_against(
    ax: Axes, lines: list[Series], parameter: str, scatters: dict[int, tuple[int, str] | None]
) -> None:
    """Draw the lines against a parameter, on a scale that suits its values.

    The keys of `scatters` are the lines that are drawn as dots, and its values their best points.
    """
    grids = {
        index: line.choice.data[parameter]
        for index, line in enumerate(lines)
        if parameter in line.estimates.coords and line.estimates[parameter].ndim
    }
    grid_axis = GridAxis(np.concatenate([grid.values for grid in grids.values()]))
    values = grid_axis.values
    wide = grid_axis.numeric and (is_wide(values) or _is_geometric(values))
    if scatters and grid_axis.numeric:
        wide = is_spread_in_log(values)
    scaled = grid_axis.numeric and np.isfinite(values).all() and not (wide and values[0] <= 0)
    for index, look in enumerate(looks(ax, [line.choice for line in lines])):
        line = lines[index]
        x = grids[index].values if index in grids else values[[0, -1]]
        x = x if scaled else grid_axis.positions(x)
        (draw_dots if index in scatters else draw)(ax, x, line, look)
        if best := scatters.get(index):
            at = x[best[0]], line.estimates["mean"].values[best[0]]
            mark: dict[str, Any] = {"marker": "o", "markersize": 8, "color": look["color"]}
            ax.plot(*at, label=best[1], gid="best", zorder=3, **mark, **MARK)
        tuned = tuned_value(line.choice.data, parameter) if index in grids else None
        if tuned is not None and (position := grid_axis.place(tuned)) is not None:
            ax.axvline(tuned if scaled else position, color=look["color"], gid="tuned", **_TUNED)
            add_key(ax, "tuned by theory", **_TUNED)
    if not scaled:
        grid_axis.label(ax.xaxis)
    elif wide:
        set_log_x(ax)
        if not is_wide(values) and len(values) <= _MOST_TICKS:
            ax.set_xticks(values, map(value_text, values.tolist()))
            ax.set_xticks([], minor=True)
    elif values.dtype.kind in "iu":
        ax.locator_params("x", integer=True)
    ax.set_xlabel(parameter_label(next(iter(grids.values()))))
