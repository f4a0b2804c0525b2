"""NormalHedge."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Metric, QuantileRegret, Setting
from regretlab._learners.forecasters.guards import positive_or_one, safe_log
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._learners.forecasters.regret_based import RegretBased, largest_regret
from regretlab._maths.roots import newton, steps_for
from regretlab._maths.value import Numeric

_DELTAS = np.geomspace(1e-5, 0.5, 128)  # the theorem holds for each


class NormalHedge(RegretBased):
    """NormalHedge: a rule with no parameters, whose bound holds for every quantile of experts.

    The weights are p_i ∝ R_i exp(R_i²/(2c)), where c makes the mean of exp(R_i²/(2c)) equal to e.
    R_i is the regret to expert i, or 0 if that is negative. Weights are equal if all R_i are 0. No
    rescaling of the losses changes a weight.

    For losses in [0, 1] and any δ ≤ ½, regret to the best fraction ε of the q experts is at most
    √((1 − ln ε)(3(1 + 50δ)n + 16 ln²q (10.2/δ² + ln q)/δ)) (Chaudhuri, Freund and Hsu, 2009).
    """

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(experts)

    def weights(self, state: jax.Array) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def log_weights(self, state: jax.Array) -> jax.Array:
        most = state.max()
        ratios = jnp.where(most <= 0, 1, jnp.maximum(state, 0) / positive_or_one(most))
        return jax.nn.log_softmax(safe_log(ratios) + greatest_exponent(ratios**2) * ratios**2)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        return _quantile_bound(1, setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        if type(metric) is not QuantileRegret:
            return super().metric_bound(metric, setting, t)
        return _quantile_bound(metric.rank(setting.experts), setting, t)

    def _add(self, state: jax.Array, regrets: jax.Array) -> jax.Array:
        return state + regrets


def greatest_exponent(squares: jax.Array) -> jax.Array:
    """Return the u with mean(exp(u·squares)) = e, for squares in [0, 1] of which one is 1.

    The mean's logarithm is convex in u, so Newton's method falls to the root from its upper limit.
    """
    experts = len(squares)

    def step(u: jax.Array) -> jax.Array:
        terms = jnp.exp(u * squares)
        return u - (jnp.log(terms.mean()) - 1) * terms.sum() / (terms * squares).sum()

    highest = jnp.full((), math.log1p(experts * (math.e - 1)), squares.dtype)
    return newton(step, highest, steps_for(experts))


def _quantile_bound(rank: Numeric, setting: Setting, t: np.ndarray) -> Numeric:
    """Return the bound on regret against the expert whose total loss is the `rank`-th lowest."""
    log_q, scale = np.log(setting.experts), np.inf
    for delta in _DELTAS:
        burn_in = 16 * log_q**2 / delta * (10.2 / delta**2 + log_q)
        scale = np.minimum(scale, 3 * (1 + 50 * delta) * t + burn_in)
    return largest_regret(setting) * np.sqrt((1 + log_q - np.log(rank)) * scale)
