"""Follow the regularised leader, with Tsallis entropy."""

from collections.abc import Iterator
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import boxcox

from regretlab import FastForm, Forecaster, Setting, field
from regretlab._learners.forecasters.hedge import HedgeState
from regretlab._learners.forecasters.prior import prior_bound, require_no_switches, tuned_rate
from regretlab._learners.schedules import Rate, rate_at
from regretlab._maths.roots import half_tsallis_weights, tsallis_log_weights
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import above_least, penalty


class TsallisFTRL(Forecaster):
    """Follow the regularised leader, with Tsallis entropy as the regulariser.

    The weights p_t minimise β_t p·L_{t−1} − Σ p_i^a/(a(1 − a)), where L holds the experts' total
    losses. So p_i = (λ + (1 − a)βL_i)^(−1/(1−a)), where λ makes them sum to 1. The regulariser is
    that of Abernethy, Lee and Tewari (2015), scaled so that a = 1 is Hedge.

    For losses in [0, 1], regret is at most D/β_t + Σβ_s/8, with D = (q^(1−a) − 1)/(a(1 − a)). A
    loss moves the weights by β times a covariance under p^(2−a), whose mass is at most 1. So late
    feedback costs what it costs Hedge.

    Attributes:
        beta: the learning rate, or a `Decay`; by default √(8D/n) divided by the width of the
            losses' range.
        power: a, from 0.01 to 1; 0.5 by default.
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")
    power: Number = field(default=0.5, low=0.01, high=1)

    knows_delay = True

    def init(self, experts: int) -> HedgeState:
        return HedgeState(jnp.zeros(experts), jnp.ones((), int))

    def weights(self, state: HedgeState) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def update(self, state: HedgeState, losses: jax.Array) -> HedgeState:
        return HedgeState(above_least(state.lag + losses), state.t + 1)

    def log_weights(self, state: HedgeState) -> jax.Array:
        return tsallis_log_weights(self._lags(state), self.power)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {
            "beta": tuned_rate(
                self._regulariser_range(setting), replace(setting, exp_concavity=0.0)
            )
        }

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        return prior_bound(
            self._regulariser_range(setting), self.beta, replace(setting, exp_concavity=0.0), t
        )

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(_HalfTsallis(self.beta), "float64", self.power == 0.5, checked=False)

    def _lags(self, state: HedgeState) -> jax.Array:
        return penalty(rate_at(self.beta, state.t), state.lag)

    def _regulariser_range(self, setting: Setting) -> Numeric:
        """Return D, the most that the regulariser can vary over the simplex."""
        return boxcox(setting.experts, 1 - self.power) / self.power


class _HalfTsallis(TsallisFTRL):
    """The fast form for power ½, where the weights need no exponential."""

    def weights(self, state: HedgeState) -> jax.Array:
        return half_tsallis_weights(self._lags(state))

    def log_weights(self, state: HedgeState) -> jax.Array:
        return jnp.log(self.weights(state))
