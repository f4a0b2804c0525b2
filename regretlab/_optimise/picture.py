"""Draws the paths that tuning took, over a plot of the objective."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from regretlab import plot
from regretlab._analysis.selection import symbol, value_text
from regretlab._optimise.free import Free
from regretlab._optimise.problem import Problem, count, tail_shares
from regretlab._sweep.names import parameter_names
from regretlab._sweep.simulate import simulate
from regretlab._util.errors import InputError, unknown
from regretlab.plot._legend import add_legend, add_legend_below
from regretlab.plot._scales import label_short_log
from regretlab.plot._style import GREY, INK, VERMILION, plain, style

_MARGIN = 0.3  # space around the paths, in the unconstrained coordinates


@style()
def draw_paths(
    problem: Problem,
    path: xr.Dataset,
    theory: Mapping[str, float],
    names: Sequence[str],
    grid: int,
    ax: Axes | None,
) -> Axes:
    """Draw the paths over a curve (one parameter) or a heat map (two) of the training objective."""
    shown, grid = _shown_parameters(problem.free, names), count("grid", grid, 2, 1000)
    best = path.objective.argmin(...)
    tuned = path.isel(best)
    positions = {p.name: p.coordinate.position(path[p.name].values) for p in shown}
    edges = {name: (z.min() - _MARGIN, z.max() + _MARGIN) for name, z in positions.items()}
    grids = {p.name: p.coordinate.value(np.linspace(*edges[p.name], grid)) for p in shown}
    result = _simulate_objective(
        problem, [grids.get(p.name, tuned[p.name].item()) for p in problem.free]
    )
    dims, variable = parameter_names([p.slot for p in shown]), problem.training.variable
    # The plots would mark theory's values with every parameter left out, even those that are fixed.
    marks = {f"{dim}_tuned": theory.get(p.name) for dim, p in zip(dims, shown, strict=True)}
    result = result.assign_attrs(marks)
    tuned_text = ", ".join(f"{symbol(p.name)} = {value_text(tuned[p.name].item())}" for p in shown)
    if len(shown) == 1:
        label = type(problem.forecaster).__name__
        ax = plot.sweep({label: result}, dims[0], variable, bound=False, ax=ax)
        if ax.get_xscale() == "log":
            label_short_log(ax.xaxis, *ax.get_xlim())
        x, y = path[shown[0].name].values, path.objective.values
        look: dict[str, Any] = {"color": GREY, "linestyle": ""}
    else:
        ax = plot.heatmap(result, variable, x=dims[0], y=dims[1], ax=ax)
        for mark in [line for line in ax.lines if line.get_gid() == "best"]:
            mark.remove()  # its "held-out" seeds were tuned on
        x, y = (
            _to_cell_coordinates(positions[p.name], edges[p.name], grids[p.name]) for p in shown
        )
        look = {"color": "white"}
    _draw_marks(ax, x, y, (int(best["start"]), int(best["step"])), tuned_text, look)
    (add_legend if len(shown) == 1 else add_legend_below)(ax)
    return ax


def _shown_parameters(free: Sequence[Free], names: Sequence[str]) -> list[Free]:
    known = {p.name: p for p in free}
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise unknown("tuned parameter", name, known)
    if len(names) > 2 or len(set(names)) < len(names):
        raise InputError("a plot shows one tuned parameter, or two different ones")
    return [known[name] for name in names] or list(free[:2])


def _simulate_objective(problem: Problem, values: Sequence[np.ndarray | float]) -> xr.Dataset:
    """Return the training runs at these values, with the objective as the mean over the seeds."""
    training, setting = problem.training, problem.training.panel.setting
    result = simulate(
        problem.forecaster_at([np.unique(v) if np.ndim(v) else v for v in values]),
        problem.training_regime,
        rounds=setting.rounds,
        seeds=training.seeds.tolist(),
        budget=setting.switches,
        delay=setting.delay,
        update_every=setting.update_every,
        checkpoints=1,
    )
    scores = result[training.variable].transpose(..., "seed")
    shares = scores.copy(data=tail_shares(scores.values, problem.tail))
    return result.assign({training.variable: shares.transpose(*result[training.variable].dims)})


def _to_cell_coordinates(
    z: np.ndarray, edges: tuple[float, float], values: np.ndarray
) -> np.ndarray:
    """Convert z to a heat map's data coordinates, which count cells from the least value."""
    share = (z - edges[0]) / (edges[1] - edges[0])
    return (len(values) - 1) * (share if values[0] < values[-1] else 1 - share)


def _draw_marks(
    ax: Axes, x: np.ndarray, y: np.ndarray, best: tuple[int, int], where: str, look: dict[str, Any]
) -> None:
    """Draw the paths, their starts and the best point. `x` and `y` are [starts, steps]."""
    look = look | {"marker": ".", "markersize": 4, "gid": "path"}
    paths = ax.plot(x.T, y.T, linewidth=0.7, alpha=0.45, zorder=1.8, **look)
    paths[best[0]].set(color=VERMILION, linewidth=1.3, alpha=1, zorder=1.9, label="the best path")
    mark: dict[str, Any] = {"linestyle": "", "markeredgecolor": INK, "zorder": 1.95}
    ax.plot(x[:, 0], y[:, 0], marker="s", markersize=4, color="white", label="starts", **mark)
    label = plain(f"tuned by descent: {where}")
    mark |= {"marker": "D", "markersize": 7, "zorder": 3}
    ax.plot(x[best], y[best], color=VERMILION, label=label, gid="found", **mark)
