"""Metrics of regret against comparators that change over time."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, InputError, Metric, Setting, field
from regretlab._maths.value import Vector
from regretlab._maths.weights import difference


class DynamicRegret(Metric):
    """Regret against the best awake expert of each round.

    It is Σ (h − minᵢ ℓᵢ), where h is the learner's loss and ℓᵢ is expert i's. Pass it in `record`,
    and the result gains `dynamic_regret`.

    Example:
        >>> import regretlab as rl
        >>> rule, table = rl.FollowTheLeader(), rl.LossTable([[0, 1], [1, 0]])
        >>> last = rl.simulate(rule, table, seeds=1, record=[rl.DynamicRegret()]).sel(t=2)
        >>> last.regret.item(), last.dynamic_regret.item()
        (0.5, 1.5)
    """

    better = "lower"

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(())

    def update(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        return state + difference(feedback.paid, _awake_only(feedback.losses, feedback).min())

    def value(self, state: jax.Array) -> jax.Array:
        return state

    def comparator_switches(self, setting: Setting) -> int:
        return setting.rounds - 1


class Intervals(NamedTuple):
    ending_now: jax.Array  # [experts], the greatest regret on an interval that ends in this round
    worst: jax.Array


class IntervalRegret(Metric):
    """The greatest regret against any expert on any interval of rounds so far, and at least 0.

    Pass it in `record`, and the result gains `interval_regret`. It is computed by Kadane's scan for
    the largest sum, which takes O(q) time a round for q experts.
    """

    better = "lower"

    def init(self, experts: int) -> Intervals:
        return Intervals(jnp.zeros(experts), jnp.zeros(()))

    def update(self, state: Intervals, feedback: Feedback) -> Intervals:
        regrets = difference(feedback.paid, feedback.losses)
        ending_now = jnp.maximum(difference(state.ending_now, -regrets), 0)
        return Intervals(ending_now, jnp.maximum(state.worst, ending_now.max()))

    def value(self, state: Intervals) -> jax.Array:
        return state.worst


class PathRegret(Metric):
    """Regret against a given sequence of experts, one for each round.

    Pass it in `record`, and the result gains `path_regret`.

    Attributes:
        path: the expert [rounds] of each round, counted from 0. By default it is the regime's
            leader: the expert with the least risk in the round, and the first of those if they tie.
    """

    path: Vector = field(default=None, low=0, ndim=1)

    better = "lower"

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(())

    def update(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        if self.path is not None:
            expert = jax.lax.dynamic_index_in_dim(self.path, feedback.view.t - 1, keepdims=False)
        elif feedback.risks is not None:
            expert = _awake_only(feedback.risks, feedback).argmin()
        else:
            raise InputError("this regime has no known risks, and so no leaders: give a path")
        chosen = jnp.arange(len(feedback.losses)) == expert
        return state + difference(feedback.paid, jnp.where(chosen, feedback.losses, 0).sum())

    def value(self, state: jax.Array) -> jax.Array:
        return state

    def for_setting(self, setting: Setting) -> Self:
        if (path := self.path) is None:
            return self
        if path.ndim != 1 or len(path) < setting.rounds:
            raise InputError(
                f"PathRegret.path must name an expert for each of the {setting.rounds:,} rounds, "
                f"but has shape {path.shape}"
            )
        if (wrong := path[(path % 1 != 0) | (path >= setting.experts)]).size:
            raise InputError(
                f"PathRegret.path must hold experts from 0 to {setting.experts - 1}, "
                f"not {wrong[0]:g}"
            )
        return self._replace(path=path[: setting.rounds].astype(np.int64))

    def segments(self, setting: Setting) -> tuple[int, ...] | None:
        """Return the expert of each segment of the path, or None unless all runs share them.

        A learner's `metric_bound` may use this.
        """
        path = setting.leaders if self.path is None else self.path
        if path is None or setting.cohort is not None:  # no bound covers unborn experts
            return None
        return tuple(np.asarray(path)[np.diff(path, prepend=-1) != 0].tolist())

    def comparator_switches(self, setting: Setting) -> int | None:
        if self.path is None and setting.gaps is not None:  # IID losses keep their leader
            return 0
        return None if (segments := self.segments(setting)) is None else len(segments) - 1


def _awake_only(values: jax.Array, feedback: Feedback) -> jax.Array:
    awake = feedback.view.awake
    return values if awake is None else jnp.where(awake, values, jnp.inf)
