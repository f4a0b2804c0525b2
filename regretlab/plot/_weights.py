"""Plots the experts' weights over time."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colors
from matplotlib.axes import Axes

from regretlab._analysis.intervals import is_weighted, mean_over_seeds, warn_if_fragile
from regretlab._analysis.results import Datasets, Result
from regretlab._analysis.selection import selected
from regretlab._util.errors import InputError
from regretlab.plot._lines import only_one
from regretlab.plot._panels import Drawing, Where, in_panels
from regretlab.plot._scales import GridAxis, finite, label_times, times
from regretlab.plot._style import INK, PALETTE, plain, style
from regretlab.plot._theory import mark_switches

_SWITCH: dict[str, Any] = {"color": INK, "linestyle": "--", "zorder": 2}
_MOST_NAMED = 24
_LEAST_SHOWN = 1e-12


@style()
def weights(result: Result, *, log: bool = False, ax: Where = None, **cell: Any) -> Any:
    """Plot one cell's weights against the round or date, with the regime's true switches.

    Up to six experts get a line each, and more get a row each of an image. The weights are the mean
    over seeds, unless `seed` picks one run.

    Args:
        result: one forecaster's result, from `simulate` with `record=["weights"]`. It is best seen
            with evenly spaced checkpoints, or "all".
        log: whether the scale is logarithmic; False by default. A log scale ends at 1e-12, and
            lower weights look alike.
        ax: the Axes to draw on, with one for each regime; by default a new figure.
        **cell: a value of any dimension or of `forecaster`; or a list of `regime`, `expert`, `seed`
            or `t`.

    Returns:
        The Axes, or an array of them if there are several regimes.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=100, record=["weights"])
        >>> rl.plot.weights(result).get_ylabel()
        'weight'
    """
    shown: dict[str, Any] = {name: cell.pop(name) for name in ("seed", "t") if name in cell}
    chosen, _ = selected(result, "weights", cell)
    prepare = partial(_prepare_drawing, log=log, cell=cell, shown=shown)
    return in_panels(result, chosen, prepare, ax, below=True)


def _prepare_drawing(
    datasets: Datasets, log: bool, cell: dict[str, Any], shown: dict[str, Any]
) -> Drawing:
    variable = "weights"
    choice = only_one(datasets, variable, cell, ["expert"])._replace(judge="")
    data = choice.data
    if "seed" in shown:  # the cell is chosen as usual, and then any of its runs may be shown
        whole = datasets[choice.label]
        data = whole.sel({dim: data[dim].item() for dim in choice.given + choice.best})
    (data,) = selected(data, variable, shown)[0].values()
    if data.sizes.get("t", 0) < 2 or "expert" not in data.dims:
        raise InputError(
            "a plot of weights needs the dimension expert and at least two checkpoints"
        )
    data = data.sortby("t")
    seeds = data["seed"].values.ravel() if "seed" in data.coords else None
    if seeds is not None and len(seeds) == 1:  # the run as it was played, with no reweighting
        data = data[["weights"]]
    estimates = mean_over_seeds(data, variable)
    if is_weighted(data):  # otherwise only weights too small to see are fragile
        warn_if_fragile(estimates, "the weights")
    means = estimates["mean"].transpose("expert", "t")
    if log and (means < 0).any():
        raise InputError("some weights are negative, so they have no logarithm: leave out log")
    count = int(estimates["seeds"].max())
    runs = f"mean of {count:,} seeds" if count > 1 else ""
    if count == 1 and "seed" in shown and seeds is not None:
        runs = f"seed {seeds[0]}"

    def drawing(ax: Axes) -> None:
        when, floor = times(data), _log_scale_bottom(means.values) if log else None
        (_draw_lines if len(means) <= len(PALETTE) else _draw_image)(ax, when.values, means, floor)
        mark_switches(ax, data, when.values, **_SWITCH)
        label_times(ax, when)
        ax.set_title(plain("; ".join(filter(None, [choice.text, runs]))))

    return drawing


def _log_scale_bottom(weights: np.ndarray) -> float:
    """Return the bottom of a log scale: a power of ten under the least positive weight."""
    least = weights.min(where=weights > 0, initial=0.1)
    return max(10.0 ** np.floor(np.log10(least)), _LEAST_SHOWN)


def _draw_lines(ax: Axes, x: np.ndarray, means: xr.DataArray, floor: float | None) -> None:
    for name, row, colour in zip(means["expert"].values, means.values, PALETTE, strict=False):
        label = plain(name if isinstance(name, str) else f"expert {name}")
        ax.plot(x, row, color=colour, linewidth=1.2, label=label, gid="series")
    ax.set_ylabel("weight")
    if floor:
        ax.set(yscale="log", ylim=(floor, max(1, float(means.max())) / floor**0.03))


def _draw_image(ax: Axes, x: np.ndarray, means: xr.DataArray, floor: float | None) -> None:
    signed = finite([means.values]).min(initial=0) < 0
    shade: dict[str, Any] = {"cmap": "Blues", "norm": colors.Normalize(vmin=0)}
    if signed:
        shade = {"cmap": "RdBu", "norm": colors.CenteredNorm()}
    elif floor:  # a weight of 0 has no logarithm, and is left white
        shade["norm"] = colors.LogNorm(floor, max(1, float(means.max())))
    rows = np.arange(len(means))
    mesh = ax.pcolormesh(x, rows, means.values, shading="nearest", rasterized=True, **shade)
    ax.figure.colorbar(mesh, ax=ax, label="weight", pad=0.02).outline.set_visible(False)
    names = means["expert"].values
    if np.array_equal(names, rows):
        ax.locator_params("y", integer=True)
    else:
        GridAxis(names.astype(str)).label(ax.yaxis, _MOST_NAMED)
    ax.set(xlim=(x[0], x[-1]), ylim=(len(rows) - 0.5, -0.5), ylabel="expert")
    ax.grid(False)
