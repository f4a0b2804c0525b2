"""Draws the best expert and the best path in hindsight, as if they were forecasters."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from regretlab._analysis.choice import last_index
from regretlab._analysis.intervals import mean_over_seeds
from regretlab._analysis.selection import variable_names
from regretlab.plot._legend import add_key
from regretlab.plot._style import GREY

COMPARED = ("loss", "regret", "tracking_regret")
_STYLES: dict[str, Any] = {"regret": "solid", "tracking_regret": (0, (6, 1.5, 1, 1.5))}
_LOOK: dict[str, Any] = {"linewidth": 1.2, "zorder": 1.9}

Curves = dict[tuple[str, str], np.ndarray]  # by the regret against the comparator, and its name


def comparators_of(data: xr.Dataset, variable: str, learner_mean: np.ndarray) -> Curves:
    """Return the mean of `variable` for each comparator, except one for which it is always 0.

    Each variable in `COMPARED` is the learner's loss minus something else. So a comparator's value
    is `learner_mean` minus the learner's regret against that comparator.
    """
    if "budget" in data.dims:
        data = data.isel(budget=last_index(data["budget"]))
    return {
        (regret, name): learner_mean - mean_over_seeds(data, regret)["mean"].values
        for regret, name in _comparators(data)
        if regret != variable and regret in variable_names(data)
    }


def _comparators(data: xr.Dataset) -> Iterator[tuple[str, str]]:
    yield "regret", "best fixed choice"
    if "budget" in data.coords and data["budget"].size == 1 and (k := data["budget"].item()):
        yield "tracking_regret", f"best path, {k:,} switch{'' if k == 1 else 'es'}"


def draw_comparators(ax: Axes, lines: list[tuple[np.ndarray, Curves, str]]) -> None:
    """Draw the comparators of each (x, curves, colour).

    One that all share is drawn once, in grey.
    """
    for key in dict.fromkeys(key for _, curves, _ in lines for key in curves):
        having = [(x, curves[key], colour) for x, curves, colour in lines if key in curves]
        first_x, first, _ = having[0]
        slack = 1e-3 * np.nanmax(abs(first), initial=0)
        if all(
            np.array_equal(x, first_x) and np.allclose(y, first, 0, slack) for x, y, _ in having
        ):
            having = [(first_x, first, GREY)]
        look = _LOOK | {"linestyle": _STYLES[key[0]]}
        for x, y, colour in having:
            ax.plot(np.sort(x), y[np.argsort(x)], color=colour, gid="comparator", **look)
        add_key(ax, key[1], **look)
