"""Prod with a rate for each expert."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Setting, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE
from regretlab._learners.forecasters.regret_based import RegretBased, largest_regret
from regretlab._learners.gaussian import clipping_margin
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric


class MLProdState(NamedTuple):
    surrogate: jax.Array  # [experts], ln w ÷ η, which a change of η leaves alone
    variation: jax.Array  # [experts], V = Σ r²


class MLProd(RegretBased):
    """Adapt-ML-Prod: multiplicative weights, with a learning rate for each expert.

    It plays p_i ∝ η_i w_i, and updates w_i ← (w_i (1 + η_i r_i))^(η′_i/η_i), where η′ is the next
    rate and w starts at 1/q. r_i is the learner's loss less expert i's, divided by the scale and
    clipped to [−1, 1]. With V_i = Σ r_i², the rate is η_i = min(½, √(ln q/(1 + V_i))).

    While no r is clipped, Σ r_i ≤ C √((1 + V_i)/ln q) + 2C, with C = 3 ln q + ln(1 + q(1 +
    ln(n+1))/(2e)) (Gaillard, Stoltz and van Erven, 2014, Corollary 4).

    Attributes:
        scale: the unit of the regrets; by default the width of the losses' range. Under Gaussian
            noise it is wider, so that few r are clipped.
    """

    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, experts: int) -> MLProdState:
        return MLProdState(jnp.full(experts, -2 * math.log(experts), float), jnp.zeros(experts))

    def weights(self, state: MLProdState) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def log_weights(self, state: MLProdState) -> jax.Array:
        rates = _rates(state.variation)
        return jax.nn.log_softmax(jnp.log(rates) + rates * state.surrogate)

    def observe(self, state: MLProdState) -> dict[str, Numeric]:
        return {"rate": _rates(state.variation) / rate_at(self.scale, 1)}

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if setting.mean_range is None:
            return {"scale": largest_regret(setting)}
        # r is the difference of two noisy losses, so its noise is √2 times theirs.
        return {"scale": setting.width + math.sqrt(2) * clipping_margin(setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self._scaled_bound(self.scale, setting, t)

    def _add(self, state: MLProdState, regrets: jax.Array) -> MLProdState:
        regrets = jnp.clip(regrets / rate_at(self.scale, 1), -1, 1)
        rates = _rates(state.variation)
        surrogate = state.surrogate + jnp.log1p(rates * regrets) / rates
        return MLProdState(surrogate, state.variation + regrets**2)

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        if experts == 1:
            return 0.0
        cost = 3 * np.log(experts) + np.log1p(experts * (1 + np.log1p(t)) / (2 * math.e))
        return cost * (np.sqrt((1 + t * largest_r**2) / np.log(experts)) + 2)


def _rates(variation: jax.Array) -> jax.Array:
    return 1 / jnp.sqrt(jnp.maximum((1 + variation) / math.log(max(len(variation), 2)), 4))
