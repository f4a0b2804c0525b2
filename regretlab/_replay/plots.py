"""Draws the plots that only a replay has, from plain arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from regretlab._util.errors import InputError
from regretlab.plot._legend import add_legend_below
from regretlab.plot._scales import label_times
from regretlab.plot._style import BLUE, GREY, INK, plain, style

_DASHES = ("--", "-.", ":")
_MOST_NAMED_BANDS, _WORST_RATIO_SHOWN = 4, 3


@style()
def savings(
    when: xr.DataArray, saved: Mapping[str, np.ndarray], online: set[str], ax: Axes
) -> None:
    """Plot each method's total saving on the plain average, in grey unless it is `online`."""
    dashes = iter(_DASHES)
    for name, curve in saved.items():
        look: dict[str, Any]
        look = {} if name in online else {"c": GREY, "ls": next(dashes), "lw": 1.1}
        ax.plot(when.values, curve, label=plain(name), **look)
    ax.axhline(0, color=INK, linewidth=0.6)
    _finish(ax, when, "loss saved so far")


@style()
def predictions(
    when: xr.DataArray,
    advice: np.ndarray,
    predicted: tuple[str, np.ndarray],
    outcomes: tuple[str, np.ndarray],
    ax: Axes,
) -> None:
    """Plot the predictions and outcomes over the range of the experts' advice.

    `advice` is [rows, experts], with NaN for those asleep. The other two are (name, values).
    """
    low, high = np.fmin.reduce(advice, axis=1), np.fmax.reduce(advice, axis=1)
    where = ~np.isnan(low)
    ax.fill_between(when.values, low, high, where, color=GREY, alpha=0.25, lw=0, label="experts")
    ax.plot(when.values, predicted[1], linewidth=1.2, label=plain(predicted[0]))
    ax.plot(when.values, outcomes[1], "o", color=INK, ms=2, label="outcome")
    _finish(ax, when, plain(outcomes[0]))


@style()
def fan(
    when: xr.DataArray,
    levels: np.ndarray,
    quantiles: np.ndarray,
    outcomes: tuple[str, np.ndarray],
    ax: Axes,
) -> None:
    """Plot `quantiles` [rows, levels] as bands, pairing the levels from the outside in."""
    bands = len(levels) // 2
    named = np.linspace(0, bands - 1, min(bands, _MOST_NAMED_BANDS)).round()
    for band, strength in enumerate(np.linspace(0.2, 0.65 if bands > 2 else 0.45, bands)):
        label = f"{levels[band]:g} to {levels[-1 - band]:g}" if band in named else None
        colour = 1 - strength * (1 - np.array(to_rgb(BLUE)))
        low, high = quantiles[:, band], quantiles[:, -1 - band]
        ax.fill_between(when.values, low, high, facecolor=colour, lw=0, label=label)
    if len(levels) % 2:
        ax.plot(when.values, quantiles[:, bands], c=BLUE, lw=1.2, label=f"{levels[bands]:g}")
    ax.plot(when.values, outcomes[1], "o", color=INK, ms=2, label="outcome")
    _finish(ax, when, plain(outcomes[0]))


@style()
def ratios(by_method: Mapping[str, np.ndarray], online: set[str], ax: Axes) -> None:
    """Plot the distribution over the series of each method's score ÷ the plain average's."""
    finite = {name: values[np.isfinite(values)] for name, values in by_method.items()}
    if not all(map(len, finite.values())):
        raise InputError("no series has a finite ratio")
    for name, values in finite.items():
        look: dict[str, Any] = {} if name in online else {"c": GREY, "ls": "--", "lw": 1.1}
        ax.ecdf(values, label=plain(name), **look)
    ax.axvline(1, color=INK, linewidth=0.6)
    ax.set_xlim(*np.clip(ax.get_xlim(), 0, _WORST_RATIO_SHOWN))
    ax.set(xlabel="score ÷ the plain average's", ylabel="share of the series", ylim=(0, 1.02))
    add_legend_below(ax)


def _finish(ax: Axes, when: xr.DataArray, label: str) -> None:
    label_times(ax, when)
    ax.set_ylabel(label)
    add_legend_below(ax)
