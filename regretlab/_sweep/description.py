"""Describes a sweep as JSON, so that theory can be worked out later from the result alone."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from regretlab._protocol.losses import Loss
from regretlab._protocol.parameters import Parameters, Path, field_specs
from regretlab._sweep.panel import Panel
from regretlab._sweep.sweep import Sweep

# Only the classes that some curve of excess risk covers are described in full.
_DESCRIBED = {"Hedge", "FixedShare", "FollowTheLeader", "Decay", "IID", "Switching"}
_DESCRIBED |= {"Prediction", "Bernoulli", "Gaussian", "Constants"}


def description(sweep: Sweep) -> str:
    """Return the result's attribute `parameters`, whose format is in docs/storage.md."""
    dimensions = {one.path: one.name for one in sweep.swept}
    pair, settings = sweep.pair, [panel.setting for panel in sweep.panels]
    rules = [_describe_learner(panel, dimensions) for panel in sweep.panels]
    changes = [_changes_of_best(panel) for panel in sweep.panels]
    on_simplex = pair.forecaster.feedback_kind in ("full", "bandit")
    on_simplex &= getattr(sweep.panels[0].learner, "on_simplex", True)
    described = {
        "forecaster": rules[0] if _all_equal(rules) else {"other": sweep.panels[0].name},
        "regime": _to_json(pair.regime, ("regime",), dimensions),
        "rounds": _to_json(sweep.horizon, ("rounds",), dimensions),
        "delay": _to_json(pair.delay, ("delay",), dimensions),
        "update_every": _to_json(pair.update_every, ("update_every",), dimensions),
        "on_simplex": on_simplex,
        "best_of_all": not any(setting.advice or setting.arms for setting in settings),
        "best_changes": changes[0] if _all_equal(changes) else None,
        "loss_range": None,
    }
    if all(panel.setting.bounded and panel.regime.keeps_range for panel in sweep.panels):
        ends = [setting.loss_range or (-np.inf, np.inf) for setting in settings]
        described["loss_range"] = [float(np.min(ends)), float(np.max(ends))]
    return json.dumps(described)


def _describe_learner(panel: Panel, dimensions: dict[Path, str]) -> dict[str, Any]:
    """Describe the learner as it ran. A numeric rate or share refers to its `_used` variable."""
    rule = _to_json(panel.learner, ("forecaster",), dimensions)
    for name in rule.keys() & {"beta", "alpha"}:
        if not isinstance(getattr(panel.learner, name), Parameters):
            rule[name] = {"variable": f"{name}_used"}
    return rule


def _to_json(value: Any, path: Path, dimensions: dict[Path, str]) -> Any:
    """Return a parameter's value as JSON data. A swept one refers to its variable."""
    if path in dimensions:
        return {"variable": dimensions[path]}
    if isinstance(value, Loss):
        return value.name
    if isinstance(value, Parameters):
        for base in type(value).__mro__:
            built_in = base.__name__ in _DESCRIBED and base.__module__.startswith("regretlab.")
            if built_in and value._same_rule_as(base):
                fields = {
                    name: _to_json(_one_value(value, name), (*path, name), dimensions)
                    for name in field_specs(base)
                }
                return {"class": base.__name__} | fields
        return {"other": type(value).__name__}
    if isinstance(value, tuple):
        return [_to_json(item, (*path, str(at)), dimensions) for at, item in enumerate(value)]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _one_value(owner: Parameters, name: str) -> Any:
    """Return a field's value, without the axes of length 1 that a panel gives to a number."""
    value = getattr(owner, name)
    is_number = isinstance(value, np.ndarray) and not field_specs(type(owner))[name].vector
    return value.item() if is_number and value.size == 1 else value


def _changes_of_best(panel: Panel) -> list[int] | None:
    """Return the rounds in which the best expert may change, if the regime states them."""
    setting = panel.setting
    if setting.leaders is not None and len(setting.leaders) == len(setting.switch_times) + 1:
        return [int(t) for t in setting.switch_times]
    return [] if setting.gaps is not None and setting.arms is None else None


def _all_equal(values: Sequence[object]) -> bool:
    return values.count(values[0]) == len(values)
