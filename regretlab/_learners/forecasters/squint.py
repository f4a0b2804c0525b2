"""Second-order exponential weights over a grid of rates."""

import math
from collections.abc import Iterator
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Metric, QuantileRegret, Setting, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE
from regretlab._learners.forecasters.prior import check_grid
from regretlab._learners.forecasters.regret_based import RegretBased, Sums, largest_regret
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric, Vector
from regretlab._maths.weights import normalised


class Squint(RegretBased):
    """Squint: second-order exponential weights, averaged over a grid of learning rates.

    The weights are p_i ∝ Σ_η η exp(η R_i − η² V_i), summed over a grid of G rates (Koolen and van
    Erven, 2015). Here R_i = Σ r_i and V_i = Σ r_i², where r_i is the learner's loss less
    expert i's, divided by the scale. While every |r_i| ≤ 1, R_i ≤ min_η [η V_i + ln(qG)/η].

    Attributes:
        rates: the grid [G], in (0, ½]; by default ½, ¼, … down to 1/√n or just below.
        scale: the unit of the regrets; by default the width of the losses' range.
    """

    rates: Vector = field(default=None, low=1e-30, high=0.5, ndim=1)
    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, experts: int) -> Sums:
        return Sums(jnp.zeros(experts), jnp.zeros(experts))

    def weights(self, state: Sums) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def log_weights(self, state: Sums) -> jax.Array:
        return jax.nn.log_softmax(jax.nn.logsumexp(self._terms(state), axis=0))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"scale": largest_regret(setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self._scaled_bound(self.scale, setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound on `QuantileRegret`, as the best m experts have prior weight m/q."""
        if type(metric) is not QuantileRegret:
            return super().metric_bound(metric, setting, t)
        experts = setting.experts / metric.rank(setting.experts)
        return self._bound_among(experts, self.scale, setting, t)

    def for_setting(self, setting: Setting) -> Self:
        check_grid("Squint.rates", self.rates)
        count = max(1, math.ceil(math.log2(setting.rounds) / 2))
        rates = 0.5 ** np.arange(1, count + 1) if self.rates is None else self.rates
        return super().for_setting(setting)._replace(rates=rates)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(_PlainSquint(self.rates, self.scale), "float64", True)

    def _terms(self, state: Sums) -> jax.Array:
        """Return the logarithm of each term of the weights' sum, as [rates, experts]."""
        rates = jnp.asarray(rate_at(self.rates, 1))[:, None]
        return jnp.log(rates) + rates * state.regret - rates**2 * state.size

    def _add(self, state: Sums, regrets: jax.Array) -> Sums:
        regrets = regrets / rate_at(self.scale, 1)
        return Sums(state.regret + regrets, state.size + regrets**2)

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        complexity = np.log(experts * len(self.rates))
        return np.min([rate * t * largest_r**2 + complexity / rate for rate in self.rates], axis=0)


class _PlainSquint(Squint):
    """Squint's fast form, which computes the same weights without a logarithm."""

    def weights(self, state: Sums) -> jax.Array:
        terms = self._terms(state)
        return normalised(jnp.exp(terms - terms.max()).sum(axis=0))

    def log_weights(self, state: Sums) -> jax.Array:
        """Restate the parent's method, which is ignored if older than `weights`."""
        return super().log_weights(state)
