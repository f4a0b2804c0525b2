"""The base class of forecasters that modify another forecaster."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from regretlab._maths.value import Numeric, State, forwarded
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.learner import FastForm, Feedback, View
from regretlab._protocol.metric import Metric
from regretlab._protocol.overrides import defines, refuse
from regretlab._protocol.setting import Setting
from regretlab._util.errors import InputError


class Wrapper(Forecaster):
    """The base class of forecasters that change part of what another forecaster does.

    Every method that a subclass does not define is passed on to the inner forecaster. A subclass
    that changes any part of a round does not inherit the inner forecaster's bounds or fast forms.

    Attributes:
        forecaster: any full-information forecaster. Its parameters are swept as usual.

    Example:
        >>> import regretlab as rl
        >>> class Smoothed(rl.Wrapper):
        ...     mix: float = 0.5
        ...
        ...     def play(self, state, view):
        ...         weights = super().play(state, view)
        ...         return (1 - self.mix) * weights + self.mix / len(weights)
        >>> rule = Smoothed(rl.FollowTheLeader())
        >>> state, _ = rule.step(rule.init(2), [0.0, 1.0])
        >>> rule.weights(state).tolist()
        [0.75, 0.25]
    """

    forecaster: Any

    on_simplex = forwarded("forecaster", "on_simplex")
    knows_sleepers = forwarded("forecaster", "knows_sleepers")
    learns_from = forwarded("forecaster", "learns_from")
    bound_needs_range = forwarded("forecaster", "bound_needs_range")
    bound_holds = forwarded("forecaster", "bound_holds")
    bound_on = forwarded("forecaster", "bound_on")
    knows_delay = True  # `_covers_delay` also asks the inner forecaster

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        if all(spec.vector for name, spec in cls._specs.items() if name != "forecaster"):
            refuse(
                cls, "tuned", "it has no parameter of its own: tune its forecaster in for_setting"
            )
        if not cls._changes_weights():
            for name in ("log_weights", "awake_state"):
                refuse(cls, name, "its forecaster gives the weights: write play(self, state, view)")

    def __post_init__(self) -> None:
        super().__post_init__()
        inner = self.forecaster
        if not isinstance(inner, Forecaster):
            raise InputError(
                f"{type(self).__name__} needs a full-information forecaster such as Hedge(), "
                f"not {inner!r:.80}"
            )

    def init(self, experts: int) -> State:
        return self.forecaster.init(experts)

    def weights(self, state: State) -> jax.Array:
        if defines(type(self), "weights"):  # the override has called this through super()
            return self.forecaster.weights(state)
        return super().weights(state)

    def play(self, state: State, view: View) -> jax.Array:
        if defines(type(self), "weights"):
            return super().play(state, view)
        return self.forecaster._play(state, view)

    def update(self, state: State, losses: jax.Array) -> State:
        if defines(type(self), "update"):  # the override has called this through super()
            return self.forecaster.update(state, losses)
        return super().update(state, losses)

    def learn(self, state: State, feedback: Feedback) -> State:
        if defines(type(self), "update"):
            return super().learn(state, feedback)
        return self.forecaster._learn(state, feedback)

    def log_weights(self, state: State) -> jax.Array:
        return self.forecaster._log_play(state, View())

    def awake_state(self, state: State, awake: jax.Array) -> State:
        return state if defines(type(self), "init") else self.forecaster.awake_state(state, awake)

    def observe(self, state: State) -> Mapping[str, Numeric]:
        """Return the inner forecaster's quantities, unless a subclass's `init` sets the state."""
        return {} if defines(type(self), "init") else self.forecaster.observe(state)

    def mix_advice(self, state: State, view: View, weights: jax.Array) -> jax.Array:
        return self.forecaster.mix_advice(state, view, weights)

    @property
    def predicts_mean(self) -> bool:
        return self.forecaster.predicts_mean and not defines(type(self), "mix_advice")

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self.forecaster.bound(setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        return self.forecaster._metric_bound(metric, setting, t)

    def _parent_with_lost_bound(self) -> str | None:
        parent = super()._parent_with_lost_bound()
        return type(self.forecaster).__name__ if parent == Wrapper.__name__ else parent

    def _covers_delay(self, setting: Setting, hook: str) -> bool:
        return super()._covers_delay(setting, hook) and self.forecaster._covers_delay(setting, hook)

    def _fast_forms(self, setting: Setting) -> list[FastForm]:
        has_own_hook = defines(type(self), "for_setting") or defines(type(self), "fast_forms")
        if has_own_hook or not self._same_rule_as(Wrapper):
            return super()._fast_forms(setting)
        return self.forecaster._fast_forms(setting)

    def _log_play(self, state: State, view: View) -> jax.Array:
        if self._changes_weights():
            return super()._log_play(state, view)
        return self.forecaster._log_play(state, view)

    @classmethod
    def _changes_weights(cls) -> bool:
        return defines(cls, "weights") or defines(cls, "play")
