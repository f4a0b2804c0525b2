"""Gives a sweep's arrays their dimensions, coordinates, curves and attributes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from regretlab._engine.batches import Arrays, outer_index
from regretlab._protocol.parameters import Parameters, field_specs
from regretlab._protocol.rates import Decay
from regretlab._protocol.stream import GENERATOR
from regretlab._sweep.axes import ROUNDS, Swept
from regretlab._sweep.curves import bound_curve, metric_curve, used_values
from regretlab._sweep.description import description
from regretlab._sweep.names import parameter_names
from regretlab._sweep.panel import Panel
from regretlab._sweep.sweep import Sweep
from regretlab._util.errors import InputError

_LONGEST_LISTED = 8


def labelled(sweep: Sweep, seeds: np.ndarray, arrays: Arrays) -> xr.Dataset:
    """Return the engine's arrays as a Dataset, with the sweep's bounds and attributes."""
    variables = run_variables(sweep, arrays)
    for metric in sweep.pair.metrics:
        if metric._variable() in variables:
            variables[metric._variable()].attrs["metric"] = describe(metric)
    curves, reasons = _bound_variables(sweep)
    variables |= {
        name: _arrange_dims(sweep, curve)
        for name, curve in (curves | _used_variables(sweep)).items()
    }
    variables["precision"] = _precision(sweep)
    return xr.Dataset(variables, _coordinates(sweep, seeds), _attributes(sweep) | reasons)


def run_variables(sweep: Sweep, arrays: Arrays) -> dict[str, xr.Variable]:
    """Give the engine's arrays, [*cells, seeds, checkpoints, *entries], their dimension names."""
    shared = (*sweep.dims, "seed", "t")
    return {
        name: _arrange_dims(
            sweep, xr.Variable((*shared, *entry_dims), arrays[name], {"long_name": text})
        )
        for name, (entry_dims, text) in sweep.labels.items()
        if name in arrays
    }


def _arrange_dims(sweep: Sweep, variable: xr.Variable) -> xr.Variable:
    """Drop `t` if only final values are kept, and `budget` unless it is swept."""
    if sweep.checkpoints is None and "t" in variable.dims:
        variable = variable.isel(t=0)
    if "budget" not in variable.dims:
        return variable
    if not sweep.sweeps_budget:
        return variable.isel(budget=0)
    return variable.transpose(*sweep.dims, "seed", "budget", "t", ..., missing_dims="ignore")


def _precision(sweep: Sweep) -> xr.Variable:
    bits = np.zeros(sweep.shape, np.int8)
    for stack in sweep.stacks:
        for batch in stack.batches:
            bits[np.ix_(*stack.cells_of(batch))] = 64 if batch.dtype == "float64" else 32
    return xr.Variable(sweep.dims, bits, {"long_name": "bits of the learner's floats"})


def describe(value: object) -> str:
    """Return a short `repr` that leaves out defaults and abbreviates long arrays."""
    if isinstance(value, Parameters):
        given = {name: getattr(value, name) for name in field_specs(type(value))}
        shown = [
            f"{name}={describe(item)}"
            for name, item in given.items()
            if describe(item) != describe(value.__dataclass_fields__[name].default)
        ]
        return f"{type(value).__name__}({', '.join(shown)})"
    if isinstance(value, np.ndarray | xr.DataArray):
        if value.size > _LONGEST_LISTED:
            return f"<{' × '.join(map(str, value.shape))} values>"
        value = np.asarray(value).tolist()
    if isinstance(value, list | tuple):
        shown = [describe(item) for item in value[:_LONGEST_LISTED]]
        if len(value) > _LONGEST_LISTED:
            shown.append("…")
        return f"[{', '.join(shown)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name!r}: {describe(item)}' for name, item in value.items())}}}"
    if isinstance(value, float):
        return f"{value:.6g}"
    # Without a memory address, every process describes a study alike.
    return getattr(value, "__name__", re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)))


def _coordinates(sweep: Sweep, seeds: np.ndarray) -> dict[str, Any]:
    coordinates: dict[str, Any] = {"seed": seeds}
    coordinates |= _cell_coordinates(sweep)
    if sweep.checkpoints is not None:
        coordinates["t"] = ("t", sweep.checkpoints, {"long_name": "round"})
    if sweep.sweeps_budget:
        coordinates["budget"] = sweep.budget
    if any("expert" in sweep.labels[name][0] for name in sweep.variables):
        widest = max(sweep.panels, key=lambda panel: panel.setting.experts)
        coordinates["expert"] = list(widest.setting.names or range(widest.setting.experts))
    for name, shaped in sweep.variables.items():
        if sweep.labels[name][0] == ("coordinate",):
            coordinates["coordinate"] = ("coordinate", np.arange(shaped.size), {"of": "regime"})
    if not sweep.sweeps_budget:
        coordinates["budget"] = _budget_used(sweep)
    return coordinates


def _cell_coordinates(sweep: Sweep) -> dict[str, xr.Variable]:
    """Return a coordinate for each axis and each swept parameter, and those that the user gave."""
    coordinates = {}
    for position, axis in enumerate(sweep.axes):
        along = [one for one in sweep.swept if position in one.axes]
        notes = _owner_attributes(sweep, along)
        if [one.name for one in along] != [axis.name]:
            notes["parameters"] = " ".join(one.name for one in along if not one.vector)
            if np.array_equal(axis.values, np.arange(len(axis.values))):
                notes["numbered"] = "yes"
        coordinates[axis.name] = xr.Variable(axis.name, _storable(axis.values), notes)
    for one in sweep.swept:
        units = {"units": "× tuned"} if one.multiple else {}
        entry_dims = [f"{one.name}_entry"] * (one.values.ndim - len(one.axes))
        if one.name in coordinates:
            coordinates[one.name].attrs = units | coordinates[one.name].attrs
        elif len(entry_dims) == one.vector:  # a swept table would double the size of the result
            dims = [*(sweep.dims[axis] for axis in one.axes), *entry_dims]
            notes = units | _owner_attributes(sweep, [one])
            coordinates[one.name] = xr.Variable(dims, _storable(one.values), notes)
    return coordinates | sweep.layout.coordinates


def _owner_attributes(sweep: Sweep, swept: Sequence[Swept]) -> dict[str, str]:
    """Return attributes that mark parameters as not the learner's, or as those of a metric."""
    owners = {one.path[:2] if one.path[0] == "metrics" else one.path[:1] for one in swept}
    notes = {} if owners == {("forecaster",)} else {"of": "regime"}
    if len(owners) == 1 and (owner := owners.pop())[0] == "metrics":
        notes["metric"] = sweep.pair.metrics[int(owner[1])]._variable()
    return notes


def _storable(values: np.ndarray) -> np.ndarray:
    if values.dtype != object:
        return values
    return np.reshape([describe(value) for value in values.flat], values.shape)


def _attributes(sweep: Sweep) -> dict[str, Any]:
    first = sweep.panels[0]
    bounded, holds = first.learner.bound_on, first.learner.bound_holds
    if holds == "on every run" and any(panel.setting.gaussian for panel in sweep.panels):
        holds = "in expectation"  # one draw of Gaussian noise can exceed any bound
    attributes: dict[str, Any] = {
        "forecaster": describe(sweep.pair.forecaster),
        "regime": describe(sweep.pair.regime),
        "parameters": description(sweep),
        "generator": GENERATOR,
        "bound_holds": holds,
        "bound_on": bounded if bounded in sweep.variables else "regret",
    }
    for metric in sweep.pair.metrics:
        attributes[f"{metric._variable()}_better"] = metric.better or "neither"
    if sweep.to_observe:
        attributes["observed"] = " ".join(sweep.to_observe)
        attributes |= {f"{name}_better": "neither" for name in sweep.observed}
    shared: dict[str, list[Any]] = {
        "rounds": [panel.setting.rounds for panel in sweep.panels],
        "dimension" if first.setting.domain else "experts": [
            panel.setting.experts for panel in sweep.panels
        ],
        "loss_range": [list(panel.setting.loss_range or ()) for panel in sweep.panels],
        "delay": [panel.setting.delay for panel in sweep.panels],
        "update_every": [(b := panel.setting.update_every) > 1 and b for panel in sweep.panels],
        "switch_times": [list(p.setting.switch_times) for p in sweep.panels],
    }
    for name, values in shared.items():
        if values[0] and values.count(values[0]) == len(values):
            attributes[name] = values[0]
    return attributes | (_tuned_point(first) if len(sweep.panels) == 1 else {})


def _tuned_point(panel: Panel) -> dict[str, float]:
    """Return the value that theory would give each parameter, for plots to mark."""
    learner = panel.learner
    fields = learner.__dataclass_fields__
    tunable = [
        slot.path[-1] for slot, _ in used_values(learner, np.ones(1)) if slot.owner is learner
    ]
    blank = learner._replace(**{name: None for name in tunable if fields[name].default is None})
    try:
        tuned = blank._tuned_values(panel.setting)
    except InputError:  # with numbers given, the setting need not allow tuning
        return {}
    return {f"{name}_tuned": np.ravel(v)[0].item() for name, v in tuned.items() if np.size(v) == 1}


def _bound_variables(sweep: Sweep) -> tuple[dict[str, xr.Variable], dict[str, str]]:
    """Return the bounds as variables, and attributes that say why any of them is NaN."""
    cells = sweep.dims
    parts: dict[str, list[np.ndarray]] = {"bound": [], "tracking_bound": []}
    reasons: dict[str, dict[str, None]] = {name: {} for name in parts}
    for panel in sweep.panels:
        by_budget = {
            k: bound_curve(panel, k, sweep.checkpoints_of(panel)) for k in {0, *panel.budgets}
        }
        parts["bound"].append(by_budget[0][0])
        parts["tracking_bound"].append(np.stack([by_budget[k][0] for k in panel.budgets], axis=-1))
        for name, budgets in {"bound": (0,), "tracking_bound": panel.budgets}.items():
            reasons[name].update({by_budget[k][1]: None for k in budgets if by_budget[k][1]})
    curves = {
        name: xr.Variable(
            dims, _join_panels(sweep, parts[name]), {"long_name": name.replace("_", " ")}
        )
        for name, dims in {
            "bound": (*cells, "t"),
            "tracking_bound": (*cells, "t", "budget"),
        }.items()
    }
    if (bounded := sweep.panels[0].learner.bound_on) != "regret":
        curves["tracking_bound"][...] = np.nan
        if not curves["bound"].isnull().all():
            reasons["tracking_bound"] = {f"this learner's bound is for {bounded}": None}
    for index, metric in enumerate(sweep.pair.metrics):
        if not sweep.variables[name := metric._variable()].ndim:
            by_panel = [
                metric_curve(p, p.record.metrics[index], sweep.checkpoints_of(p))
                for p in sweep.panels
            ]
            values = _join_panels(sweep, [curve for curve, _ in by_panel])
            label = {"long_name": f"{name} bound".replace("_", " ")}
            curves[f"{name}_bound"] = xr.Variable((*cells, "t"), values, label)
            reasons[f"{name}_bound"] = {why: None for _, why in by_panel if why}
    notes = {f"{name}_reason": "; ".join(why) for name, why in reasons.items() if why}
    for name, curve in curves.items():
        if reasons[name]:
            curve.attrs["reason"] = notes[f"{name}_reason"]
    return curves, notes


def _used_variables(sweep: Sweep) -> dict[str, xr.Variable]:
    """Return each parameter's value as it was run, over only the dimensions it varies along."""
    panel_values = [list(used_values(p.learner, sweep.checkpoints_of(p))) for p in sweep.panels]
    slots = list({slot.path: slot for pairs in panel_values for slot, _ in pairs}.values())
    by_panel = [{slot.path: value for slot, value in pairs} for pairs in panel_values]
    rank, used = len(sweep.axes) + 1, {}
    for name, slot in zip(parameter_names(slots), slots, strict=True):
        parts = [
            np.array(by_path.get(slot.path, np.nan), float, ndmin=rank) for by_path in by_panel
        ]
        values = _join_panels(sweep, parts)
        variable = xr.Variable([*sweep.dims, "t"], values)
        given = [one for one in sweep.swept if slot.path == one.path[: len(slot.path)]]
        given += [one for one in sweep.swept if one.path == ROUNDS]
        unused = [
            dim
            for position, dim in enumerate(sweep.dims)
            if not any(position in one.axes for one in given)
            and (values.shape[position] == 1 or _is_constant(values, position))
        ]
        if not isinstance(getattr(slot.owner, slot.path[-1]), Decay):
            unused.append("t")
        used[f"{name}_used"] = variable.isel(dict.fromkeys(unused, 0))
    return used


def _budget_used(sweep: Sweep) -> xr.Variable:
    """Return the budget as a coordinate. It varies if the regime's switches are swept."""
    parts = [np.full((1,) * len(sweep.axes), panel.budgets[0]) for panel in sweep.panels]
    values, dims = _join_panels(sweep, parts), sweep.dims
    same = [dim for axis, dim in enumerate(dims) if _is_constant(values, axis)]
    return xr.Variable(dims, values).isel(dict.fromkeys(same, 0))


def _is_constant(values: np.ndarray, axis: int) -> bool:
    return bool(np.all(values == values.take([0], axis)))


def _join_panels(sweep: Sweep, parts: Sequence[np.ndarray]) -> np.ndarray:
    """Return one array [*cells, …] from one for each panel, in which an axis may have length 1.

    An axis keeps that length if no panel divides it and no part varies along it.
    """
    rank, shapes = len(sweep.axes), np.array([part.shape for part in parts], int)
    varies = (shapes.max(0)[:rank] > 1) | np.not_equal(sweep.panels[0].shape, sweep.shape)
    joined = np.empty(
        (*np.where(varies, sweep.shape, 1).astype(int), *shapes.max(0)[rank:]), parts[0].dtype
    )
    for panel, part in zip(sweep.panels, parts, strict=True):
        sides = [side if kept else side[:1] for side, kept in zip(panel.cells, varies, strict=True)]
        joined[outer_index(sides)] = part
    return joined
