"""Plots the distribution of a final value over seeds."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colors
from matplotlib.axes import Axes

from regretlab._analysis.choice import Choice
from regretlab._analysis.intervals import checked_level, warn_if_fragile
from regretlab._analysis.results import Datasets, Result
from regretlab._analysis.samples import Sample, Weighted, check_checkpoint, sample_of
from regretlab._analysis.selection import final, selected, value_text, variable_text
from regretlab._util.errors import InputError, unknown
from regretlab.plot._legend import add_key
from regretlab.plot._lines import for_lines, legend_title, name_of
from regretlab.plot._looks import Look, looks
from regretlab.plot._panels import Drawing, Where, in_panels
from regretlab.plot._scales import finite, is_wide
from regretlab.plot._style import BAND_OPACITY, GRID, plain, style
from regretlab.plot._theory import BOUND, checked_flag, stored_bound

_KINDS = ("histogram", "tail")
_MOST_BINS = 60
_MOST_STEPS = 256
_FAR, _FAR_IN_ROWS = 4, 0.5  # a bound so many widths of the data away is written, not drawn
_MOST_OVERLAID = 3
_WRITTEN: dict[str, Any] = {"ha": "right", "va": "top", "fontsize": 7.5, "gid": "far bound"}
_NARROW, _THINNEST = 0.125, 0.006  # shares of the x axis: to get a row, and to be seen at all
_PEAK = 0.85  # of a row
_WIDEST_RATIO = 1e8


@style()
def distribution(
    result: Result,
    variable: str | None = None,
    *,
    kind: str = "histogram",
    bound: bool = True,
    level: float = 0.95,
    log: bool | None = None,
    ax: Where = None,
    **cell: Any,
) -> Any:
    """Plot the distribution of a variable's final value over seeds, with its bound.

    More than three histograms, or some whose widths differ greatly, get a row each, and are scaled
    to one height.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to plot. By default tracking regret if the comparator may switch, and
            otherwise the variable that `bound` applies to.
        kind: "histogram", the default, or "tail" for the probability of exceeding each value, on a
            log axis.
        bound: whether to mark each cell's bound, where it has one; True by default.
        level: the confidence level of a tail's band, at each value by itself; 0.95 by default.
        log: whether x is logarithmic, keeping signs; by default if the samples differ widely in
            magnitude.
        ax: the Axes to draw on, with one for each regime; by default a new figure.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`; but only
            one value of `t`.

    Returns:
        The Axes, or an array of them if there are several regimes.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> rl.plot.distribution(result, kind="tail", beta=1).get_ylabel()
        'probability of exceeding'
    """
    if kind not in _KINDS:
        raise unknown("kind", kind, _KINDS)
    level = checked_level(level)
    checked_flag("bound", bound)
    chosen, variable = selected(result, variable, cell)
    check_checkpoint(result, cell)
    if "t" in cell and any(data.sizes.get("t", 1) > 1 for data in chosen.values()):
        raise InputError("this plot shows one value of t")

    def prepare(datasets: Datasets) -> Drawing:
        picked = for_lines({label: final(data) for label, data in datasets.items()}, variable, cell)
        samples = [sample_of(choice.data, variable) for choice in picked]
        if not any(_finite_values(sample).size for sample in samples):
            raise InputError(f"{variable} is not finite in any run")
        return partial(_draw_samples, picked, samples, variable, kind, bound, level, log)

    return in_panels(result, chosen, prepare, ax)


def _draw_samples(
    picked: list[Choice],
    samples: list[Sample],
    variable: str,
    kind: str,
    bound: bool,
    level: float,
    log: bool | None,
    ax: Axes,
) -> str | None:
    each = [values for values in map(_finite_values, samples) if values.size]
    values, sizes = np.concatenate(each), np.array([abs(one).max() for one in each])
    if is_wide(sizes) if log is None else log:
        _set_signed_log_x(ax, values, sizes)
    scaled = ax.xaxis.get_transform().transform
    span = np.ptp(scaled(values))
    is_narrow = min(np.ptp(scaled(one)) for one in each) < _NARROW * span
    in_rows = kind == "histogram" and (is_narrow or len(picked) > _MOST_OVERLAID)
    reach = scaled(values).max() + (_FAR_IN_ROWS if in_rows else _FAR) * span
    for row, (choice, sample, look) in enumerate(
        zip(picked, samples, looks(ax, picked), strict=True)
    ):
        limit, label = stored_bound(choice.data, variable) if bound else None, name_of(choice)
        if limit is not None and scaled(np.ravel(limit.values)) > reach:
            text = f"{limit.key} {value_text(float(limit.values))}"
            if in_rows:
                ax.text(1, _PEAK - row, f"{text} →", transform=ax.get_yaxis_transform(), **_WRITTEN)
            else:
                label += f" ({text})"
        elif limit is not None:
            ends = (-row, _PEAK - row) if in_rows else (0, 1)
            where = ax.transData if in_rows else ax.get_xaxis_transform()
            ax.plot(
                [float(limit.values)] * 2,
                ends,
                c=look["color"],
                gid="bound",
                transform=where,
                **BOUND,
            )
            add_key(ax, limit.key, **BOUND)
        if kind == "tail":
            _draw_tail(ax, sample, level, label, look)
        elif _finite_values(sample).size:
            _draw_histogram(ax, sample, label, look, row if in_rows else None, span)
            if isinstance(sample, Weighted):
                every_group = np.ones(len(sample.lower), bool)
                warn_if_fragile(sample.share(every_group), "the likelihood ratios")
    data, seeds = picked[0].data, " or ".join({f"{sample.seeds:,}": None for sample in samples})
    when = f" at round {int(data['t']):,}" if "t" in data.coords else ""
    ax.set_xlabel(plain(variable_text(data, variable) + when))
    if any(text.get_gid() == "far bound" for text in ax.texts):  # room to write it
        right = ax.xaxis.get_transform().inverted().transform([scaled(values).max() + 0.4 * span])
        ax.update_datalim([(right[0], 0)])
    if in_rows:
        ax.set_yticks(-np.arange(len(picked)), [""] * len(picked))
        ax.set_ylabel("density, scaled to its peak")
    ax.grid(color=GRID)
    ax.set_axisbelow(True)
    seeds += " held-out" if picked[0].held_out else ""
    method = f"{seeds} seeds, {100 * level:g}% interval" if kind == "tail" else f"{seeds} seeds"
    return legend_title(picked[0], method)


def _finite_values(sample: Sample) -> np.ndarray:
    return finite([sample.lower, sample.upper])


def _set_signed_log_x(ax: Axes, values: np.ndarray, sizes: np.ndarray) -> None:
    """Make x logarithmic, or symlog if some values are negative or very near 0.

    A symlog axis is linear up to the magnitude of the smallest sample, unless that is too small to
    see.
    """
    if not sizes.any():
        return
    least = max(sizes[sizes > 0].min(), sizes.max() / _WIDEST_RATIO)
    if values.min() > least / _WIDEST_RATIO**0.25:
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))


def _draw_histogram(
    ax: Axes, sample: Sample, label: str, look: Look, row: int | None, span: float
) -> None:
    """Draw a histogram in which equal areas on the page hold equal shares of the runs.

    `span` is the width of all the samples together, on the scaled axis.
    """
    kept, scale = np.isfinite(sample.lower), ax.xaxis.get_transform()
    lower, upper, shares = sample.lower[kept], sample.upper[kept], sample.shares[kept]
    ends = scale.transform(np.array([lower[0], upper[-1]]))
    if np.ptp(ends) < _THINNEST * span:
        edges = scale.inverted().transform(ends.mean() + _THINNEST * span * np.array([-0.5, 0.5]))
    else:
        edges = _bin_edges(lower, upper, sample.seeds, ax)
    heights = np.histogram((lower + upper) / 2, edges, weights=shares)[0]
    heights = heights / np.diff(scale.transform(edges))
    foot = 0 if row is None else -row
    if row is not None and heights.any():
        heights = _PEAK * heights / heights.max()
    paint = {"facecolor": colors.to_rgba(look["color"], BAND_OPACITY), "edgecolor": look["color"]}
    paint |= {"fill": True, "linewidth": 1.3, "baseline": foot}
    ax.stairs(foot + heights, edges, label=label, gid="series", **paint)
    ax.use_sticky_edges = row is None
    is_linear = ax.get_xscale() == "linear"
    ax.set_ylabel("probability density" if is_linear else "probability density on the log axis")


def _bin_edges(lower: np.ndarray, upper: np.ndarray, seeds: int, ax: Axes) -> np.ndarray:
    """Return the edges of a histogram's bins.

    Each bin takes a whole number of a summary's bins or a lattice's points, to avoid aliasing.
    """
    points = np.unique((lower + upper) / 2)
    if len(points) < 2:
        only = np.array([lower[0], upper[0]])
        return only * [0.9, 1.1] if ax.get_xscale() == "log" else np.histogram_bin_edges(only, 1)
    bins = int(np.clip(2 * seeds ** (1 / 3), 4, _MOST_BINS))
    if (step := (upper - lower).max()) > 0:
        start, end = upper[0] - step, upper[-1]
    else:
        step = np.diff(points).min()
        start, end = points[0] - step / 2, points[-1] + step / 2
    if ax.get_xscale() == "linear":
        width = step * max(1, np.round((end - start) / step / bins))
        return start + width * np.arange(np.ceil((end - start) / width) + 1)
    first = max(start, lower[0] / 2) if ax.get_xscale() == "log" else start
    even = _evenly_spaced(ax, first, end, bins + 1)
    inner = start + step * np.round((even - start) / step)
    return np.unique([first, *inner[(inner > points[0]) & (inner < points[-1])], end])


def _evenly_spaced(ax: Axes, first: float, last: float, count: int) -> np.ndarray:
    """Return values that are evenly spaced on the page, whatever the scale of x."""
    scale = ax.xaxis.get_transform()
    left, right = scale.transform(np.array([first, last]))
    return scale.inverted().transform(np.linspace(left, right, count))


def _draw_tail(ax: Axes, sample: Sample, level: float, label: str, look: Look) -> None:
    points, colour = np.unique(_finite_values(sample)), look["color"]
    if len(points) > _MOST_STEPS:  # thin them evenly, but keep all the largest
        even = _evenly_spaced(ax, points[0], points[-1], _MOST_STEPS)[1:-1]
        points = np.union1d([points[0], *even], points[-_MOST_STEPS // 4 :])
    # The height just left of each point, so that the largest run still has a step.
    intervals = [sample.exceedance(np.nextafter(x, -np.inf), level) for x in points]
    share, low, high = np.reshape(intervals, (-1, 3)).T
    shown = share > 0
    if np.any(sample.upper > sample.lower):  # the tail falls to 0 across a summary's last bin
        shown &= share >= 0.5 * min(1 / sample.seeds, sample.shares[-1])
    share = np.where(shown, share, np.nan)
    ax.step(
        points, share, where="pre", label=label, gid="series", markevery=[0][: len(points)], **look
    )
    floor = np.maximum(low, share / 10)
    ax.fill_between(points, floor, high, step="pre", color=colour, alpha=BAND_OPACITY, linewidth=0)
    ax.set(yscale="log", ylabel="probability of exceeding")
