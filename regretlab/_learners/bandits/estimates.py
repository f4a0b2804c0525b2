"""Exponential weights on importance-weighted losses: their state, tuning and bound.

An estimate ℓ̂ = ℓ/p for the arm played, and 0 for the others, is unbiased, and Σ p ℓ̂² has mean at
most K·width². As ℓ̂ ≥ 0, dot loss exceeds mix loss by at most (β/2) Σ p ℓ̂². Under late feedback,
an estimate that has not yet arrived shrinks a weight by at most βℓ̂ of itself, and is independent of
the present play. So it adds at most β·width² to the mean (after György and Joulani, 2021).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, Feedback, Setting
from regretlab._learners.schedules import rate_at, require_constant_if_late, running_sum
from regretlab._maths.arms import at_arm
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, normalised, penalty


class Estimates(NamedTuple):
    """The state of a rule that adds up an estimate of each expert's loss."""

    lag: jax.Array  # [experts], each total estimate less the least
    t: jax.Array  # the round about to be played

    @classmethod
    def empty(cls, experts: int) -> "Estimates":
        return cls(jnp.zeros(experts), jnp.ones((), int))

    def weights(self, beta: Numeric | Decay) -> jax.Array:
        return normalised(jnp.exp(-penalty(rate_at(beta, self.t), self.lag)))

    def added(self, estimates: jax.Array) -> "Estimates":
        return Estimates(above_least(self.lag + estimates), self.t + 1)


def tuned_rate(complexity: Numeric, setting: Setting, width: Numeric) -> Numeric:
    """Return the β with the least bound at the horizon, which is then width·√(2nKC)."""
    return np.sqrt(2 * complexity / (setting.rounds * _variance_factor(setting))) / width


def mean_regret_bound(
    complexity: Numeric, beta: Numeric | Decay, setting: Setting, width: Numeric, t: np.ndarray
) -> np.ndarray:
    """Return C/β_t + (K·width²/2) Σβ_s, the bound against a comparator of prior mass exp(−C)."""
    require_constant_if_late(setting, beta)
    rates = running_sum(beta, t) if isinstance(beta, Decay) else beta * t
    cost = np.where(complexity == 0, 0, complexity / rate_at(beta, t))
    return cost + _variance_factor(setting) * width**2 * rates / 2


def probability_played(feedback: Feedback, weights: jax.Array) -> jax.Array:
    """Return the probability that the played arm had when it was drawn.

    `weights` are used if the feedback has none, as for a subclass that picks its arms itself.
    """
    return at_arm(weights if feedback.weights is None else feedback.weights, feedback.arm)


def _variance_factor(setting: Setting) -> float:
    """Return the number of arms K, or K + b + 2d − 1 for updates every b rounds with delay d."""
    return (setting.arms or setting.experts) + 2 * setting.staleness
