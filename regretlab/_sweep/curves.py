"""Computes each cell's regret bound and parameter values, on the host in float64."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from regretlab._protocol.metric import Metric
from regretlab._protocol.parameters import Parameters, Slot, field_specs
from regretlab._protocol.rates import Decay
from regretlab._protocol.setting import NoBound, Setting
from regretlab._sweep.panel import Panel
from regretlab._util.errors import InputError, blame

UNBOUNDED = "the losses are not known to be bounded"


def bound_curve(panel: Panel, switches: int, t: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the learner's bound [*cells, t] against `switches` switches, and why any is NaN.

    The bound is capped at the trivial one.
    """
    return _curve(panel, panel.against(switches), t)


def metric_curve(panel: Panel, metric: Metric, t: np.ndarray) -> tuple[np.ndarray, str]:
    """Return the bound [*cells, t] on a metric, and why any of it is NaN.

    This is the smaller of the learner's theorem for the metric, and its regret bound against as
    many switches as the metric's comparator makes.
    """
    curve, reason = _curve(panel, panel.setting, t, metric)
    with blame(metric, "comparator_switches"):
        switches = metric.comparator_switches(panel.setting)
    if switches is not None and panel.learner.bound_on == "regret":
        general, reason = bound_curve(panel, switches, t)
        curve = np.fmin(curve, general)
    return curve, reason if np.isnan(curve).any() else ""


def _curve(
    panel: Panel, setting: Setting, t: np.ndarray, metric: Metric | None = None
) -> tuple[np.ndarray, str]:
    learner, name = panel.learner, panel.name
    hook = "metric_bound" if metric else "bound"
    curve: np.ndarray | float = np.nan
    in_range = setting.bounded or learner.feedback_kind == "linear"
    reason = "no theorem covers these parameters" if in_range else UNBOUNDED
    if not setting.convex and learner.feedback_kind == "full":  # one arm's loss is not a mixture's
        reason = "the loss function is not known to be convex"
    elif not learner._covers_delay(setting, hook):
        reason = f"{name} states no bound for late feedback"
    elif setting.bounded or not learner.bound_needs_range:
        ask = partial(learner._metric_bound, metric) if metric else learner.bound
        with blame(learner, hook), np.errstate(all="ignore"):
            try:
                curve = np.asarray(ask(setting, t.astype(float)), float)
            except NoBound as error:
                reason = str(error)
    if not _broadcasts(np.shape(curve), (*panel.shape, len(t))):
        raise InputError(
            f"{name}.{hook} must be elementwise in t and the parameters, "
            f"but returned shape {np.shape(curve)}"
        )
    curve = np.broadcast_to(curve, (*panel.shape, len(t)))
    if not metric and setting.bounded and getattr(learner, "on_simplex", True):
        curve = np.minimum(curve, t * setting.width)
    curve = np.where(np.isinf(curve), np.nan, curve)
    return curve, reason if np.isnan(curve).any() else ""


def used_values(
    owner: Parameters, t: np.ndarray, path: tuple[str, ...] = ("forecaster",)
) -> Iterator[tuple[Slot, np.ndarray]]:
    """Yield each numeric parameter as it was run: [*cells, 1], or [*cells, t] for a schedule."""
    for name, spec in field_specs(type(owner)).items():
        value, slot = getattr(owner, name), Slot(owner, (*path, name), spec)
        tunable = spec.integer and owner.__dataclass_fields__[name].default is None
        tunable &= spec.role != "setting"
        if (spec.static and not tunable) or spec.vector or isinstance(value, tuple | None):
            continue
        if isinstance(value, Decay):
            yield slot, np.minimum(value(t), spec.high)
        elif isinstance(value, Parameters):
            yield from used_values(value, t, slot.path)
        else:
            yield slot, np.asarray(value)


def _broadcasts(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(length in (1, whole) for length, whole in pairs)
