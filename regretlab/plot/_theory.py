"""Draws theory's curves beside a mean, and marks a regime's switches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from regretlab._analysis.risk_curves import (
    CURVES,
    PSEUDO_REGRET_BOUND,
    curves_of,
    drawn_checkpoints,
)
from regretlab._analysis.selection import bound_name
from regretlab._util.errors import InputError, unknown
from regretlab.plot._legend import add_key
from regretlab.plot._style import GREY

BOUND: dict[str, Any] = {"linestyle": (0, (5, 5)), "linewidth": 0.9}
_STYLES: dict[str, dict[str, Any]] = {
    "exact": {"linewidth": 5, "alpha": 0.28, "solid_capstyle": "round", "zorder": 1.8},
    "bound": BOUND,
    "noise_free": {"linestyle": (0, (8, 2, 1, 2)), "linewidth": 0.8},
    "floor": {"linestyle": "solid", "linewidth": 0.6},
}
_KEYS = {
    "exact": "exact mean",
    "bound": "bound on the mean",
    "noise_free": "without noise",
    "floor": "floor that the share sets",
}
_SWITCH: dict[str, Any] = {"color": GREY, "linestyle": ":", "linewidth": 0.8, "zorder": 1.5}


class Curve(NamedTuple):
    kind: str  # one of `CURVES`
    key: str  # its entry in the legend
    values: np.ndarray
    places: np.ndarray | slice = slice(None)  # among the mean's points, if it is known at only some


def checked_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(
            f"{name} must be True or False, not {value!r:.80}. Each variable is drawn with its own "
            "bound, so choose that with variable="
        )


def checked_names(theory: bool | str | Sequence[str]) -> list[str] | None:
    """Return the curves that a caller asks for, or None if the choice is left to the plot."""
    if isinstance(theory, bool):
        return None if theory else []
    names = np.ravel(np.asarray(theory, object)).tolist()
    for name in names:
        if name not in [*CURVES]:
            raise unknown("curve", name, CURVES)
    return names


def stored_bound(data: xr.Dataset, variable: str) -> Curve | None:
    """Return the bound that the result holds for this variable, if it has one."""
    name = bound_name(data, variable)
    if name is None or name not in data or data[name].isnull().all():
        return None
    holds = data.attrs.get("bound_holds", "on every run")
    return Curve(
        "bound", "bound" if holds == "on every run" else f"bound {holds}", data[name].values
    )


def curves_beside(
    data: xr.Dataset, variable: str, names: Sequence[str] | None = None
) -> list[Curve]:
    """Return the named curves that exist. By default: exact or else bound, and any floor."""
    if bound := stored_bound(data, variable):
        return [bound]
    if variable not in ("excess_risk", "pseudo_regret") or "precision" not in data:
        return []
    kept = drawn_checkpoints(data)
    data, places = data.isel(kept), kept.get("t", slice(None))
    like = data[variable if variable in data else f"{variable}_mean"]
    like = like.isel(seed=0, drop=True, missing_dims="ignore")

    def curves(name: str, kind: str) -> list[Curve]:
        values = curves_of(data, [name])[name].broadcast_like(like)
        return [Curve(kind, _KEYS[kind], values.values, places)] if values.notnull().any() else []

    if variable == "pseudo_regret":
        return curves(PSEUDO_REGRET_BOUND, "bound")
    if names is None:
        return (curves("exact", "exact") or curves("bound", "bound")) + curves("floor", "floor")
    return [curve for name in names for curve in curves(name, name)]


def draw_curve(ax: Axes, x: np.ndarray, curve: Curve, colour: str) -> None:
    x, style = x[curve.places], _STYLES[curve.kind]
    order = np.argsort(x)
    ax.plot(
        x[order], np.broadcast_to(curve.values, x.shape)[order], c=colour, gid=curve.kind, **style
    )
    add_key(ax, curve.key, **style)


def mark_switches(ax: Axes, data: xr.Dataset, x: np.ndarray, **style: Any) -> None:
    """Draw a vertical line at each known switch. `x` has the checkpoints' places, in order."""
    t, style = np.sort(data["t"].values), _SWITCH | style
    switches = np.ravel(data.attrs.get("switch_times", []))
    switches = switches[(switches >= t[0]) & (switches <= t[-1])]
    if switches.size:
        places = np.interp(switches, t, x.astype(float))
        at = places.astype(np.int64).astype(x.dtype) if x.dtype.kind == "M" else places
        ax.vlines(at, 0, 1, transform=ax.get_xaxis_transform(), gid="switches", **style)
        add_key(ax, "true switch", **style)
