"""Plots means against the round or the horizon."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from regretlab._analysis.choice import Choice
from regretlab._analysis.results import Datasets, Result
from regretlab._analysis.risk_curves import CURVES
from regretlab._analysis.selection import selected
from regretlab._util.errors import InputError
from regretlab.plot._comparators import COMPARED, comparators_of, draw_comparators
from regretlab.plot._lines import (
    Series,
    crop_bounds,
    draw,
    finish,
    for_lines,
    is_dwarfed,
    means_of,
    series_of,
    theory_of,
)
from regretlab.plot._looks import looks
from regretlab.plot._panels import Drawing, Where, in_panels
from regretlab.plot._scales import (
    finite,
    is_wide,
    label_times,
    set_log_x,
    times,
)
from regretlab.plot._style import style
from regretlab.plot._theory import checked_flag, checked_names, mark_switches

_FEWEST_TO_CROP_BOUNDS = 3  # with this many forecasters or regimes, the means matter most


@style()
def regret(
    result: Result,
    variable: str | None = None,
    *,
    bound: bool = True,
    comparator: bool | None = None,
    level: float = 0.95,
    log: bool | None = None,
    ax: Where = None,
    **cell: Any,
) -> Any:
    """Plot mean regret against the round or a swept horizon, with its band and its bound.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to plot. By default tracking regret if the comparator may switch, and
            otherwise the variable that `bound` applies to.
        bound: whether to draw each cell's bound, dashed, where it has one; True by default.
        comparator: whether to draw the best fixed choice and the best path in hindsight, where they
            are not the zero line; by default with the variables `loss` and `regret`.
        level: the confidence level of the band, at each round by itself; 0.95 by default.
        log: True for logarithmic axes, which keep signs. By default they are used for swept
            horizons. A bound that would flatten the means makes y logarithmic, or runs off the top
            if three or more forecasters or regimes are shown.
        ax: the Axes to draw on, with one for each regime; by default a new figure.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        The Axes, or an array of them if there are several regimes.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> ax = rl.plot.regret(result, beta=[0.1, 1])
        >>> ax.get_xlabel(), ax.get_ylabel()
        ('round', 'regret')
    """
    checked_flag("bound", bound)
    chosen, variable = selected(result, variable, cell)
    if comparator and variable not in COMPARED:
        raise InputError(f"a comparator has a line in {', '.join(COMPARED)}, not in {variable}")
    compared = variable in ("loss", "regret") if comparator is None else comparator

    crops = log is None and len(chosen) >= _FEWEST_TO_CROP_BOUNDS
    logs: list[bool] = []  # every panel takes the scale that any needs

    def prepare(datasets: Datasets) -> Drawing:
        picked, along = _pick_lines(datasets, variable, cell)
        lines = [series_of(choice, variable, level, None if bound else []) for choice in picked]
        log_x = along == "rounds" if log is None else log
        logs.append((log_x or (is_dwarfed(lines) and not crops)) if log is None else log)

        def drawing(ax: Axes) -> str | None:
            earlier_top = ax.dataLim.y1
            _draw_over_time(ax, lines, along, log_x, variable if compared else None)
            if crops and not any(logs):
                crop_bounds(ax, lines, earlier_top)
            return finish(ax, lines, variable, level, any(logs))

        return drawing

    return in_panels(result, chosen, prepare, ax)


@style()
def excess_risk(
    result: Result,
    *,
    theory: bool | Sequence[str] = True,
    level: float = 0.95,
    log: bool | None = None,
    ax: Where = None,
    **cell: Any,
) -> Any:
    """Plot the mean excess risk against the round or the horizon, with its band and its theory.

    The curves of `risk_curves` are drawn in their cell's colour, and known switches are marked.

    Args:
        result: what `simulate` or `open` returns, for a regime with known risks.
        theory: which of "exact", "bound", "noise_free" and "floor" to draw, or False for none. By
            default one line gets them all. Of several, each gets its exact curve, or else its
            bound, and its floor.
        level: the confidence level of the band, at each round by itself; 0.95 by default.
        log: whether y is logarithmic, keeping signs; by default if the means span a wide range.
        ax: the Axes to draw on, with one for each regime; by default a new figure.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        The Axes, or an array of them if there are several regimes.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> ax = rl.plot.excess_risk(result, beta=0.1, theory=["exact"])
    """
    asked = checked_names(theory)
    chosen, variable = selected(result, "excess_risk", cell)
    wide: list[bool] = []

    def prepare(datasets: Datasets) -> Drawing:
        picked, along = _pick_lines(datasets, variable, cell)
        names = [*CURVES] if asked is None and len(picked) == 1 else asked
        lines = [series_of(choice, variable, level, names) for choice in picked]
        wide.append(is_wide(means_of(lines)))

        def drawing(ax: Axes) -> str | None:
            earlier_bottom = ax.get_ylim()[0] if ax.lines else np.inf
            _draw_over_time(ax, lines, along, along == "rounds")
            if along == "t" and not any(one.get_gid() == "switches" for one in ax.collections):
                mark_switches(ax, picked[0].data, np.sort(times(picked[0].data).values))
            title = finish(ax, lines, variable, level, any(wide) if log is None else log, np.inf)
            if ax.get_yscale() == "log":
                _crop_below(ax, lines, earlier_bottom)
            return title

        return drawing

    return in_panels(result, chosen, prepare, ax)


def _crop_below(ax: Axes, lines: list[Series], earlier_bottom: float) -> None:
    """End a log axis under the true means. What falls far below them runs off the bottom."""
    shown = [theory_of(lines, "exact", "floor")]
    for line in lines:
        means, is_known = line.estimates["mean"], theory_of([line], "exact", "bound").size
        shown.append(means.where(~line.estimates["fragile"]).values if is_known else means.values)
        shown.append(theory_of([line], "bound"))
    values = finite(shown)
    if (values := values[values > 0]).size:
        top = max(values.max(), ax.dataLim.y1)
        margin = max(np.exp(0.05 * (np.log(top) - np.log(values.min()))), 1.2)
        ax.set_ylim(min(values.min() / margin, earlier_bottom), top * min(margin, 10))


def _pick_lines(
    datasets: Datasets, variable: str, cell: dict[str, Any]
) -> tuple[list[Choice], str]:
    """Return the cells that get a line, and the dimension that the lines run along."""
    for along in ("t", "rounds"):
        if all(along in data.dims for data in datasets.values()):
            return for_lines(datasets, variable, cell, [along]), along
    raise InputError("this plot needs results that all have the dimension t, or all have rounds")


def _draw_over_time(
    ax: Axes, lines: list[Series], along: str, log_x: bool, compared: str | None = None
) -> None:
    """Draw the lines against `along`, with the comparators' values of the variable `compared`."""
    dated = along == "t" and not log_x and all("date" in line.choice.data.coords for line in lines)
    comparators = []
    for line, look in zip(lines, looks(ax, [line.choice for line in lines]), strict=True):
        x = times(line.choice.data) if dated else line.choice.data[along]
        draw(ax, x.values, line, look)
        if compared:
            means = line.estimates["mean"].values
            curves = comparators_of(line.choice.data, compared, means)
            comparators.append((x.values, curves, look["color"]))
    draw_comparators(ax, comparators)
    if log_x:
        set_log_x(ax)
    label_times(ax, x)
