"""Projected online gradient descent."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from optax.projections import projection_simplex

from regretlab import Decay, Forecaster, NoBound, Setting, Tuned, field
from regretlab._learners.forecasters.guards import cap_infinite, positive_or_one, safe_log
from regretlab._learners.schedules import (
    Rate,
    delay_factor,
    rate_at,
    require_constant_if_late,
    running_sum,
)
from regretlab._maths.value import Numeric
from regretlab._maths.weights import penalty, uniform

_LONGEST_STEP = 2  # any longer one is projected to the same weight, 0


class OnlineGradientState(NamedTuple):
    weights: jax.Array  # [experts]
    largest: jax.Array  # the largest ‖ℓ‖₂² so far
    t: jax.Array  # the round about to be played


class OnlineGradient(Forecaster):
    """Online gradient descent on the experts' weights.

    p_{t+1} is the point of the simplex nearest to p_t − η_t ℓ_t (Zinkevich, 2003). For a constant η
    and q experts with losses in [0, 1], regret against sequences with at most k switches is at most
    (1 − 1/q + 2k)/(2η) + ηnq/8. Under late feedback, each round that has not yet arrived adds at
    most ηq/4 to a round's regret.

    Attributes:
        eta: the step size, or a `Decay`. `Tuned()` is 2√((1 − 1/q + 2k)/(nq)) divided by the width
            of the losses' range. By default η_t = 1/(G_t √t), as in the R package opera, where G_t
            is the largest ‖ℓ‖₂ so far. That needs no range, and has regret at most (2 + k) G_n √n.
    """

    eta: Rate = field(default=None, low=0, schedule=True, role="step")

    knows_delay = True

    def init(self, experts: int) -> OnlineGradientState:
        return OnlineGradientState(uniform(experts), jnp.zeros(()), jnp.ones((), int))

    def weights(self, state: OnlineGradientState) -> jax.Array:
        return state.weights

    def update(self, state: OnlineGradientState, losses: jax.Array) -> OnlineGradientState:
        losses, t = cap_infinite(losses), state.t
        largest = jnp.maximum(state.largest, (losses**2).sum())
        eta = (
            1 / jnp.sqrt(t * positive_or_one(largest)) if self.eta is None else rate_at(self.eta, t)
        )
        step = jnp.minimum(penalty(eta, losses - losses.min()), _LONGEST_STEP)
        return OnlineGradientState(projection_simplex(state.weights - step), largest, t + 1)

    def log_weights(self, state: OnlineGradientState) -> jax.Array:
        return safe_log(state.weights)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if not isinstance(self.eta, Tuned):
            return {}
        n, q = setting.rounds, setting.experts
        distance = 1 - 1 / q + 2 * min(setting.switches, n - 1)
        return {"eta": 2 * np.sqrt(distance / (n * delay_factor(setting) * q)) / setting.width}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        q, k = setting.experts, np.minimum(setting.switches, t - 1)
        if q == 1:
            return 0.0
        require_constant_if_late(setting, self.eta)
        if self.eta is None:
            if setting.staleness:
                raise NoBound("the bound for late feedback is for a constant eta, such as Tuned()")
            return (2 + k) * setting.peak * np.sqrt(q * t)
        if isinstance(self.eta, Decay):
            return (1 + k) / self.eta(t) + running_sum(self.eta, t) * q * setting.width**2 / 8
        steps = self.eta * t * delay_factor(setting)
        return (1 - 1 / q + 2 * k) / (2 * self.eta) + steps * q * setting.width**2 / 8

    @property
    def learns_from(self) -> str:  # type: ignore[override]
        return "losses" if self.eta is None else "gaps"
