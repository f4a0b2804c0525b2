"""`risk_curves`, which gives theory's curves for a result's mean excess risk and pseudo-regret."""

import json
import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from regretlab._analysis.cell_theory import CellTheory
from regretlab._analysis.description import (
    Description,
    cell_values,
    description_of,
    entry_of,
    variables_in,
)
from regretlab._analysis.points import dimension_of
from regretlab._analysis.results import Result
from regretlab._analysis.selection import picked
from regretlab._util.errors import InputError
from regretlab.theory._arithmetic import Floats
from regretlab.theory._risk.experts import Integers, NoCurve

MOST_CELLS = 10_000
CURVES = {
    "exact": "exact mean excess risk",
    "bound": "bound on the mean excess risk",
    "noise_free": "excess risk without noise",
    "floor": "least possible excess risk",
}
PSEUDO_REGRET_BOUND = "pseudo_regret_bound"
_OUT_OF_REACH = "in some rounds the integral cannot be taken to nine digits"
_MOST_DRAWN = 256  # checkpoints
_MOST_SECONDS, _LEAST_SECONDS = 2.5, 0.01  # for all cells of a forecaster, and for one


def risk_curves(result: Result, **cell: Any) -> xr.Dataset | xr.DataTree:
    """Return what theory says of the mean excess risk, at the result's checkpoints.

    The curves are worked out now, from the parameters that the result records, so they need no
    runs and no code. They cover Hedge, fixed share and follow the leader, on `IID` and on
    `Switching` with known times. `exact` also covers Hedge on constant experts who predict
    Bernoulli outcomes.

    Args:
        result: what `simulate` or `open` returns.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        A Dataset over `t` and the dimensions that are left open, or a DataTree of them by label if
        several forecasters or regimes are left. A curve is NaN where no theory applies, and its
        attribute `reason` then says why.

        - `exact`: the true mean, to nine digits.
        - `bound`: a proved upper bound on the mean.
        - `noise_free`: the rule played on the risks, which is the path of a typical run.
        - `floor`: the excess risk that fixed share's mixing causes, below which no run can go.
        - `pseudo_regret_bound`: a bound on the mean sum of excess risks. Any learner with a bound
          on its regret against the best experts has one.

    Raises:
        InputError: a keyword picks nothing, or more than 10,000 cells are left.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge([0.75, 2.0]), rl.IID([0.3, 0.5]), rounds=1000)
        >>> print(f"{rl.risk_curves(result, beta=0.75).exact[-1].item():.4g}")
        4.852e-21
    """
    curves = {}
    one_value = [name for name, v in cell.items() if not isinstance(v, slice) and not np.ndim(v)]
    for leaf, data in picked(result, cell).items():
        dims = {dim for name in one_value if (dim := dimension_of(data, name))}
        data = data.isel({dim: 0 for dim in dims if data.sizes[dim] == 1})
        curves[str(leaf)] = curves_of(data, [*CURVES, PSEUDO_REGRET_BOUND])
    return next(iter(curves.values())) if len(curves) == 1 else xr.DataTree.from_dict(curves)


def curves_of(data: xr.Dataset, names: Iterable[str]) -> xr.Dataset:
    """Work out the named curves of `risk_curves`, in every cell of one forecaster's result."""
    described = description_of(data)
    if (count := _cell_count(data, described)) > MOST_CELLS:
        raise InputError(
            f"that is {count:,} cells, and theory is worked out for at most {MOST_CELLS:,} at "
            "once: pick some, as in beta=0.5"
        )
    dims, cells = cell_values(data, described)
    along = [*dims, "t"] if "t" in data.dims else dims
    shape, text, curves = [data.sizes[dim] for dim in along], json.dumps(described), {}

    def compute(method: str) -> xr.Variable:
        values, reasons = zip(
            *(_curve(text, json.dumps(cell), method, _rounds(data, cell)) for cell in cells),
            strict=True,
        )
        return _with_reason(xr.Variable(along, np.reshape(values, shape)), reasons)

    for name in names:
        if name == PSEUDO_REGRET_BOUND:
            curve = _pseudo_regret_bound(data, *map(compute, ["summed_bound", "switches_of_best"]))
        else:
            curve = compute(name)
        long_name = CURVES.get(name, "bound on the mean pseudo-regret")
        curves[name] = xr.Variable(curve.dims, curve.values, {"long_name": long_name} | curve.attrs)
    spanned = {dim for curve in curves.values() for dim in curve.dims}
    coordinates = {
        name: c.variable
        for name, c in data.coords.items()
        if name != "seed" and {*c.dims} <= spanned
    }
    about = {name: data.attrs[name] for name in ("forecaster", "regime") if name in data.attrs}
    return xr.Dataset(curves, coordinates, about)


def is_quick(data: xr.Dataset) -> bool:
    """Return whether all cells' curves are quick enough for a report, judging by the last cell."""
    described = description_of(data)
    if (count := _cell_count(data, described)) > _MOST_SECONDS / _LEAST_SECONDS:
        return False
    values = cell_values(data, described)[1][-1]
    t = np.array(_rounds(data.isel(drawn_checkpoints(data)), values))
    return count == 1 or count * CellTheory(described, values).seconds(t) <= _MOST_SECONDS


def _cell_count(data: xr.Dataset, described: Description) -> int:
    names = [name for name in variables_in(described) if name in data.variables]
    dims = {dim for name in names for dim in data[name].dims if dim != entry_of(name)}
    return math.prod(data.sizes[dim] for dim in dims)


def drawn_checkpoints(data: xr.Dataset) -> dict[str, Integers]:
    """Return, for `isel`, the checkpoints at which a picture needs the theory.

    Of very many, these are spread on both a plain and a log axis, and lie on each side of a switch.
    """
    if data.sizes.get("t", 0) <= _MOST_DRAWN:
        return {}
    order = np.argsort(data["t"].values)
    t, switches = data["t"].values[order], np.ravel(data.attrs.get("switch_times", []))
    switches = switches[:: 1 + len(switches) // (_MOST_DRAWN // 8)]
    spread = [
        np.linspace(t[0], t[-1], _MOST_DRAWN // 2),
        np.geomspace(t[0], t[-1], _MOST_DRAWN // 4),
    ]
    places = np.searchsorted(t, np.concatenate([*spread, switches - 1, switches]))
    return {"t": np.sort(order[np.unique(places.clip(max=len(t) - 1))])}


def _rounds(data: xr.Dataset, values: dict[str, Any]) -> tuple[int, ...]:
    """Return a cell's checkpoints. A sweep of horizons has only the last round of each."""
    if "t" in data.coords:
        return tuple(np.ravel(data["t"].values).tolist())
    if "rounds" not in values:
        raise InputError("the result has no coordinate t or rounds, so its rounds are not known")
    return (values["rounds"],)


@lru_cache(maxsize=4096)
def _curve(described: str, values: str, method: str, t: tuple[int, ...]) -> tuple[Floats, str]:
    """Return one curve of one cell, and why it is NaN if it is anywhere."""
    theory = CellTheory(json.loads(described), json.loads(values))
    try:
        curve = getattr(theory, method)(np.array(t, np.int64))
    except NoCurve as error:
        return np.full(len(t), np.nan), str(error)
    return curve, _OUT_OF_REACH if np.isnan(curve).any() else ""


def _with_reason(curve: xr.Variable, reasons: Iterable[str]) -> xr.Variable:
    reason = "; ".join(dict.fromkeys(filter(None, reasons)))
    notes = {"reason": reason} if np.isnan(curve.values).any() else {}
    return xr.Variable(curve.dims, curve.values, notes)


def _pseudo_regret_bound(
    data: xr.Dataset, summed: xr.Variable, switches: xr.Variable
) -> xr.Variable:
    """Return the least of the summed bounds on excess risk and of the regret bounds that apply.

    The best sequence in hindsight loses no more than the sequence of best experts, if its budget
    covers that. So the mean pseudo-regret is at most the mean regret against that budget.
    """
    holds = data.attrs.get("bound_holds", "on every run")
    if holds not in ("on every run", "in expectation"):
        return _with_reason(summed, [f"the learner's bound holds {holds}, not for the mean"])
    least = summed
    for name in [name for name in ("bound", "tracking_bound") if name in data]:
        bound = data.variables[name]
        if data.attrs.get("bound_on") != "pseudo_regret":
            budget = data.variables.get("budget", 0) if name == "tracking_bound" else 0
            bound = bound + xr.where(switches <= budget, 0, np.nan)
        if "budget" in bound.dims:
            bound = bound.reduce(np.fmin.reduce, "budget")
        least = xr.ufuncs.fmin(least, bound)
    stated = data.attrs.get("tracking_bound_reason" if switches.any() else "bound_reason")
    reason = switches.attrs.get("reason") or stated or "no regret bound covers the best experts"
    return _with_reason(least.transpose(..., "t", missing_dims="ignore"), [reason])
