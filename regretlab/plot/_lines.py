"""Picks the cells that a plot shows, and draws their means with bands, bounds and a legend."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from regretlab._analysis.choice import Choice, choices, last_index, open_dims
from regretlab._analysis.intervals import mean_over_seeds, warn_if_fragile
from regretlab._analysis.selection import cell_text, dims_of, is_learners, variable_text
from regretlab._util.errors import InputError
from regretlab.plot._legend import add_key
from regretlab.plot._scales import finite, set_signed_log
from regretlab.plot._style import (
    BAND_OPACITY,
    GREY,
    GRID,
    MARKERS,
    plain,
)
from regretlab.plot._theory import Curve, curves_beside, draw_curve

MOST_LINES = 40
_MOST_UNASKED = 6
_FRAGILE: dict[str, Any] = {"linestyle": (0, (1, 2)), "linewidth": 1.3}
_MOST_MARKED = 16
_DWARFED = 10  # a bound this many times the means would flatten them on a linear axis


def for_lines(
    datasets: Mapping[str, xr.Dataset],
    variable: str,
    named: Collection[str],
    along: Collection[str] = (),
) -> list[Choice]:
    """Return the cells that get a line.

    The regime's open parameters get a line for each value if that makes few enough lines, and
    otherwise take their last values.
    """
    if _line_count(datasets, variable, named, along) > _MOST_UNASKED:
        datasets = {k: _at_last(data, variable, [*named, *along]) for k, data in datasets.items()}
    if (count := _line_count(datasets, variable, named, along)) > MOST_LINES:
        raise InputError(f"that is {count:,} lines, and a plot takes {MOST_LINES}: select fewer")
    return _without_repeats(list(choices(datasets, variable, named, along)))


def only_one(
    datasets: Mapping[str, xr.Dataset],
    variable: str,
    named: Collection[str],
    along: Collection[str],
) -> Choice:
    """Return the single cell that a plot shows, or raise an InputError if several are selected."""
    if len(datasets) > 1:
        raise InputError(
            f"this plot shows one forecaster: give forecaster= one of {', '.join(datasets)}"
        )
    ((label, data),) = datasets.items()
    for dim in dims_of(data, variable):
        if dim in named and dim not in (*along, "t") and data.sizes[dim] > 1:
            raise InputError(f"this plot shows one value of {dim}, not {data.sizes[dim]}")
    narrowed = {label: _at_last(data, variable, along)}
    return next(choices(narrowed, variable, named, along))


def _without_repeats(picked: list[Choice]) -> list[Choice]:
    """Move the regime's values that all lines share from their labels to the legend's title."""
    first = picked[0]
    common = [
        dim
        for dim in first.given
        if len(picked) > 1
        and not is_learners(first.data, dim)
        and all(dim in c.given and c.data[dim].item() == first.data[dim].item() for c in picked)
    ]
    shared = cell_text(first.data, common)
    return [
        c._replace(given=[d for d in c.given if d not in common], shared=shared) for c in picked
    ]


def _line_count(
    datasets: Mapping[str, xr.Dataset],
    variable: str,
    named: Collection[str],
    along: Collection[str],
) -> int:
    return sum(
        math.prod(data.sizes[dim] for dim in open_dims(data, variable, named, along)[0])
        for data in datasets.values()
    )


def _at_last(data: xr.Dataset, variable: str, but: Collection[str]) -> xr.Dataset:
    dims = [d for d in dims_of(data, variable) if d not in (*but, "t") and not is_learners(data, d)]
    return data.isel({dim: [last_index(data[dim])] for dim in dims})


class Series(NamedTuple):
    choice: Choice
    estimates: xr.Dataset
    theory: list[Curve]


def series_of(choice: Choice, variable: str, level: float, theory: Sequence[str] | None) -> Series:
    """Return a cell's mean with the named curves: none for [], and the usual ones for None."""
    estimates = mean_over_seeds(choice.data, variable, level)
    warn_if_fragile(estimates, variable_text(choice.data, variable, choice.text))
    wanted = theory is None or len(theory) > 0
    return Series(choice, estimates, curves_beside(choice.data, variable, theory) if wanted else [])


def draw(ax: Axes, x: np.ndarray, series: Series, look: dict[str, Any]) -> None:
    """Draw a mean with its band and its theory. A fragile mean is dotted, and has no band."""
    order, given_x = np.argsort(x), x
    mean, low, high, fragile = (
        np.broadcast_to(series.estimates[name].values, x.shape)[order]
        for name in ("mean", "low", "high", "fragile")
    )
    x, colour = x[order], look["color"]
    marks: dict[str, Any] = look | {
        "markevery": None
        if np.isfinite(mean).sum() <= _MOST_MARKED
        else _marker_indices(x, look["marker"])
    }
    ax.plot(x, np.where(fragile, np.nan, mean), label=name_of(series.choice), gid="series", **marks)
    ax.fill_between(x, low, high, where=~fragile, color=colour, alpha=BAND_OPACITY, linewidth=0)
    if fragile.any():
        ax.plot(x, mean, color=colour, gid="fragile", **_FRAGILE)
        add_key(ax, "a few seeds carry the mean", **_FRAGILE)
    for curve in series.theory:
        draw_curve(ax, given_x, curve, colour)


def name_of(choice: Choice) -> str:
    described = choice.data.attrs.get("forecaster", "result")
    swept = "[" in described or "<" in described  # a legend is no place for a grid
    return plain(choice.text or (described.partition("(")[0] if swept else described))


def theory_of(lines: Sequence[Series], *kinds: str) -> np.ndarray:
    return finite(curve.values for line in lines for curve in line.theory if curve.kind in kinds)


def means_of(lines: Sequence[Series]) -> np.ndarray:
    return finite(line.estimates["mean"].values for line in lines)


def _highest_bound(lines: Sequence[Series]) -> float:
    return theory_of(lines, "bound").max(initial=0)


def is_dwarfed(lines: Sequence[Series]) -> bool:
    """Return whether the bounds are so high that a linear axis would flatten the means."""
    means = means_of(lines)
    return bool(means.any()) and _highest_bound(lines) > _DWARFED * abs(means).max()


def crop_bounds(ax: Axes, lines: Sequence[Series], earlier_top: float) -> None:
    """End the y axis a little above the data, if the bounds would take over half of it."""
    ends = (line.estimates[end].values for line in lines for end in ("mean", "low", "high"))
    shown = finite([*ends, *_comparator_values(ax)])
    low, high = shown.min(initial=0), shown.max(initial=0)
    if 0 < (span := high - low) < _highest_bound(lines) - high:
        ax.dataLim.y1 = max(high + 0.15 * span, earlier_top)  # so that later lines still count
        ax.autoscale_view()


def _comparator_values(ax: Axes) -> list[np.ndarray]:
    return [np.asarray(line.get_ydata()) for line in ax.lines if line.get_gid() == "comparator"]


def finish(
    ax: Axes, lines: Sequence[Series], variable: str, level: float, log: bool, decades: float = 3
) -> str | None:
    """Set the y axis, with at most `decades` on each side of 0, and return the legend's title."""
    means = finite([means_of(lines), *_comparator_values(ax)])
    if log:
        set_signed_log(ax, means, decades)
    if means.size and means.min() < 0:
        ax.axhline(0, color=GREY, linewidth=0.6, zorder=1)
    ax.set_ylabel(plain(variable_text(lines[0].choice.data, variable)))
    ax.grid(color=GRID)
    counts = sorted({int(line.estimates["seeds"].max()) for line in lines})
    seeds = " or ".join(f"{count:,}" for count in counts)
    seeds += " held-out" if lines[0].choice.held_out else ""
    method = f"mean of {seeds} seeds, {100 * level:g}% interval" if counts != [1] else ""
    return legend_title(lines[0].choice, method)


def legend_title(choice: Choice, method: str) -> str | None:
    return "; ".join(filter(None, [plain(choice.shared), method])) or None


def _marker_indices(x: np.ndarray, marker: str) -> list[int]:
    """Return where to put markers: evenly, and staggered so that lines which coincide all show."""
    shares = (np.arange(1, 7) - MARKERS.index(marker) * 3 / len(MARKERS) % 1) / 6
    numbers = x.astype(float)
    places = np.searchsorted(numbers, numbers[0] + shares * (numbers[-1] - numbers[0]))
    return np.unique(np.minimum(places, len(x) - 1)).tolist()
