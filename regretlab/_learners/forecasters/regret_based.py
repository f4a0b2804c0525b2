"""The base class of rules whose weights depend on the sums of each round's regrets."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, InputError, Setting
from regretlab._learners.forecasters.guards import cap_infinite, without_rounding
from regretlab._learners.forecasters.own_play import LearnsFromOwnPlay
from regretlab._learners.forecasters.prior import require_no_switches, where_covered
from regretlab._maths.value import Numeric, State


class Sums(NamedTuple):
    regret: jax.Array  # [experts], R = Σ r
    size: jax.Array  # [experts], Σ r² or Σ |r|


class RegretBased(LearnsFromOwnPlay):
    """A rule that sees only the regrets r_i, each the learner's loss less expert i's.

    The learner's loss is what the game charged, which is the loss of its prediction where there is
    advice. A sleeping expert's r is 0.
    """

    learn_calls_update = True

    def learn(self, state: State, feedback: Feedback) -> State:
        if self._overrides_update and feedback.view.advice is not None:
            raise InputError(
                f"{type(self).__name__}.update is not given the loss of the prediction, which this "
                "rule needs where there is advice: write learn(self, state, feedback) in its "
                "place, and return super().learn(state, feedback._replace(losses=…, paid=…))"
            )
        return super().learn(state, feedback)

    def _learn_round(self, state: State, feedback: Feedback) -> State:
        return self._add(state, _regrets(feedback.paid, feedback.losses))

    def _add(self, state: State, regrets: jax.Array) -> State:
        """Return the state after a round with these regrets [experts]."""
        raise NotImplementedError

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        """Return the bound at scale 1, given that every |r| ≤ `largest_r` ≤ 1."""
        raise NotImplementedError

    def _scaled_bound(self, scale: Numeric, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        return self._bound_among(setting.experts, scale, setting, t)

    def _bound_among(
        self, experts: Numeric, scale: Numeric, setting: Setting, t: np.ndarray
    ) -> Numeric:
        largest_r = largest_regret(setting) / scale
        curve = scale * self._unit_bound(experts, t, largest_r)
        return where_covered(largest_r <= 1, curve, "scale is less than the losses' range")


def largest_regret(setting: Setting) -> Numeric:
    """Return the largest |r|. Mixed advice can lose less than every expert, but not less than 0."""
    least = setting.loss_range[0] if setting.advice and setting.loss_range else 0
    return setting.width + max(least, 0)


def _regrets(paid: jax.Array, losses: jax.Array) -> jax.Array:
    both = cap_infinite(jnp.concatenate([losses, jnp.reshape(paid, 1).astype(losses.dtype)]))
    return without_rounding(both[-1] - both[:-1], both)
