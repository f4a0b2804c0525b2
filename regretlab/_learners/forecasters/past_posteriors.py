"""Exponential weights that remember which experts were once good."""

from dataclasses import KW_ONLY
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import boxcox

from regretlab import Forecaster, Metric, PathRegret, Setting, field
from regretlab._learners.forecasters.prior import late_share_cost, prior_bound, share_tuning
from regretlab._learners.schedules import Tunable, left_to_theory, rate_at
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import log_posterior, log_shared, uniform

_TERMS, _SPACING, _FASTEST = 112, 0.3, 40.0  # of the rates in `exponentials`


class PastPosteriorsState(NamedTuple):
    log_weights: jax.Array  # [experts]
    past: jax.Array  # [experts], v_0 + … + v_{t−1}; under decay, a row for each exponential


class PastPosteriors(Forecaster):
    """Mixing past posteriors: fixed share that remembers which experts were once good.

    It takes the Hedge step v_t ∝ p_t·exp(−β ℓ_t), and then plays p_{t+1} = (1 − α) v_t +
    α·mean(v_0, …, v_{t−1}), where v_0 is equal weights.

    Against sequences with at most k switches among m of the q experts, regret is at most C/β + nβ/8
    for losses in [0, 1], with C = m ln q + k ln((n−1)/α) − (n−1−k) ln(1−α) (Bousquet and Warmuth,
    2002). The reported bound takes m = min(k + 1, q).

    Attributes:
        beta: the learning rate; by default √(8C/n) divided by the width of the losses' range.
        alpha: the share; by default k/(n−1).
        decay: γ, which gives v_s the weight ∝ (t − s)^−γ in the mean. By default the weights are
            equal. With it, Z·((m−1)(n−1)/k)^γ takes the place of n − 1 in ln((n−1)/α), where Z = 1
            + ∫ x^−γ from 1 to n − 1. No history is kept, so a round's cost does not grow with t.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    alpha: Tunable = field(default=None, low=0, high=1, role="share")
    _: KW_ONLY
    decay: Number = field(default=None, low=0, high=4)

    bound_needs_range = False
    knows_delay = True

    def init(self, experts: int) -> PastPosteriorsState:
        past = uniform(experts) if self.decay is None else jnp.tile(uniform(experts), (_TERMS, 1))
        return PastPosteriorsState(jnp.log(uniform(experts)), past)

    def weights(self, state: PastPosteriorsState) -> jax.Array:
        return jnp.exp(state.log_weights)

    def update(self, state: PastPosteriorsState, losses: jax.Array) -> PastPosteriorsState:
        posterior = log_posterior(state.log_weights, rate_at(self.beta, 1), losses)
        if self.decay is None:
            mixed, past = state.past, state.past + jnp.exp(posterior)
        else:
            sizes, factors = (x.astype(losses.dtype)[:, None] for x in exponentials(self.decay))
            aged = factors * state.past
            mixed, past = (sizes * aged).sum(axis=0), aged + jnp.exp(posterior)[None]
        shared = log_shared(posterior, rate_at(self.alpha, 1), jnp.log(mixed / mixed.sum()))
        return PastPosteriorsState(shared, past)

    def log_weights(self, state: PastPosteriorsState) -> jax.Array:
        return state.log_weights

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        n = setting.rounds
        alpha = min(setting.switches / max(n - 1, 1), 1 - 1 / n)
        if not left_to_theory(self.beta):
            return {"alpha": alpha}
        return share_tuning(self.alpha, alpha, lambda a: self._cost(a, setting, n), setting)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self._bound_at(self._cost(self.alpha, setting, t), setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound on `PathRegret`, which counts only the experts that the path uses."""
        segments = metric.segments(setting) if type(metric) is PathRegret else None
        if segments is None:
            return super().metric_bound(metric, setting, t)
        k = np.minimum(len(segments) - 1, t - 1)
        pool = np.minimum(k + 1, len(set(segments)))
        return self._bound_at(self._path_cost(self.alpha, setting.experts, k, pool, t), setting, t)

    def _bound_at(self, cost: Numeric, setting: Setting, t: np.ndarray) -> Numeric:
        return prior_bound(cost, self.beta, setting, t) + late_share_cost(self.alpha, setting, t)

    def _cost(self, alpha: Numeric, setting: Setting, t: Numeric) -> Numeric:
        k = np.minimum(setting.switches, t - 1)
        return self._path_cost(alpha, setting.experts, k, np.minimum(k + 1, setting.experts), t)

    def _path_cost(self, alpha: Numeric, q: int, k: Numeric, m: Numeric, t: Numeric) -> Numeric:
        """Return C for t rounds with at most k switches among at most m of the q experts."""
        if q == 1:
            return np.zeros(np.shape(alpha))
        decay = 0 if self.decay is None else self.decay
        with np.errstate(all="ignore"):
            # Absences add up to at most (m − 1)(t − 1), and ln x ≤ ln mean − 1 + x/mean.
            log_absence = np.log(np.maximum(m - 1, 1) * (t - 1) / k)
            recall = np.log1p(boxcox(t - 1, 1 - decay)) + decay * (log_absence - 1)
            stay = -np.log1p(-alpha)
            move = np.maximum(recall - np.log(alpha), stay)  # a sequence need not use its budget
            moves = np.where(k > 0, k * (move + decay), 0)
            return m * np.log(q) + (moves + np.where(t - 1 > k, (t - 1 - k) * stay, 0))


def exponentials(decay: Numeric) -> tuple[jax.Array, jax.Array]:
    """Return sizes and factors [terms] such that Σ size·factor^d ∝ d^−γ.

    This holds to 1 part in 10⁹ for d up to 10⁸. It is the trapezoid rule in ln s for d^−γ ∝ ∫ s^γ
    exp(−sd) d(ln s). The last term stands for all slower rates, with their total size and their
    mean rate.
    """
    rates = _FASTEST * np.exp(-_SPACING * np.arange(_TERMS))
    last, part = np.arange(_TERMS) == _TERMS - 1, -jnp.expm1(-decay * _SPACING)
    sizes = jnp.exp(decay * np.log(rates)) * jnp.where(last, 1, part)
    return sizes, jnp.exp(rates * jnp.where(last, part / jnp.expm1(-(decay + 1) * _SPACING), -1))
