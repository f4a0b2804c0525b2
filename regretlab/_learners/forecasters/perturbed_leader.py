"""Follow the perturbed leader."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Forecaster, NoBound, Setting, Stream, View, field
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._learners.schedules import Rate, rate_at, require_constant_if_late, total_rate
from regretlab._maths.arms import first_least, is_arm
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, penalty


class PerturbedLeader(Forecaster):
    """Follow the perturbed leader: all weight on the best expert after random noise is added.

    It picks the expert with the least β_t L_i − Z_i, where L holds the total losses and Z is
    standard exponential, drawn afresh in each round (Kalai and Vempala, 2005). For losses in [0, 1]
    that do not depend on the round's draw, mean regret is at most ln q/β_t + Σβ_s/2, which is √(2n
    ln q) when tuned.

    An expert's probability p falls at a rate of at most βp in its total loss. So under late
    feedback, each round that has not yet arrived adds at most β/2 to a round's regret.

    Attributes:
        beta: the learning rate, or a `Decay`; by default √(2 ln q/n) divided by the width of the
            losses' range.
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")

    bound_holds = "in expectation"
    knows_delay = True

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(experts)

    def play(self, state: jax.Array, view: View) -> jax.Array:
        awake = True if view.awake is None else view.awake
        lags = penalty(rate_at(self.beta, view.t), above_least(jnp.where(awake, state, jnp.inf)))
        scores = lags + jnp.log1p(-Stream.of(view.key).uniform(state.shape))
        leader = first_least(jnp.where(awake, scores, jnp.inf))
        return is_arm(leader, len(state)).astype(state.dtype)

    def update(self, state: jax.Array, losses: jax.Array) -> jax.Array:
        return above_least(state + losses)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        rounds = setting.rounds * (1 + setting.staleness)
        return {"beta": np.sqrt(2 * np.log(setting.experts) / rounds) / setting.width}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        require_constant_if_late(setting, self.beta)
        if setting.adaptive or setting.sleepers:
            raise NoBound("the losses that PerturbedLeader is shown depend on the expert it drew")
        cost = np.log(setting.experts) / rate_at(self.beta, t) if setting.experts > 1 else 0
        return cost + setting.width**2 * total_rate(self.beta, t) * (1 + setting.staleness) / 2
