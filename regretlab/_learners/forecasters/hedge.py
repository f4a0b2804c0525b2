"""Exponential weights."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Forecaster, Metric, NoBound, QuantileRegret, Setting, field
from regretlab._learners.forecasters.hedge_fast import hedge_forms
from regretlab._learners.forecasters.prior import (
    check_prior,
    effective_experts,
    prior_bound,
    tuned_rate,
)
from regretlab._learners.schedules import Rate, rate_at
from regretlab._maths.value import Numeric, Vector
from regretlab._maths.weights import above_least, normalised, penalty


class HedgeState(NamedTuple):
    lag: jax.Array  # [experts], each total loss less the leader's
    t: jax.Array  # the round about to be played


class Hedge(Forecaster):
    """Hedge, or exponential weights: each expert's weight falls exponentially with its total loss.

    The weights of round t are p_t ∝ prior·exp(−β_t L_{t−1}), where L holds the experts' total
    losses. For q experts with losses in [0, 1], regret after n rounds is at most ln q/β_n + Σβ_s/8,
    which is √(n ln q/2) when tuned (Cesa-Bianchi and Lugosi, *Prediction, Learning, and Games*,
    2006).

    Attributes:
        beta: the learning rate; by default √(8 ln q/n) divided by the width of the losses' range.
            It may be a sequence to sweep, a `Tuned`, or a `Decay`, whose current value multiplies
            all past losses.
        prior: a weight [experts] for each expert, in any scale; equal by default.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=1000, seeds=20)
        >>> last = result.sel(t=1000)
        >>> round(last.bound.item(), 1), bool(last.regret.max() <= last.bound)
        (18.6, True)
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")
    prior: Vector = field(default=None, low=0, ndim=1)

    bound_needs_range = False
    knows_delay = True

    def init(self, experts: int) -> HedgeState:
        # An expert without prior weight must never count as the leader.
        lag = jnp.zeros(experts) if self.prior is None else jnp.where(self.prior > 0, 0, jnp.inf)
        return HedgeState(lag.astype(float), jnp.ones((), int))

    def weights(self, state: HedgeState) -> jax.Array:
        return normalised(jnp.exp(self._scores(state)))

    def update(self, state: HedgeState, losses: jax.Array) -> HedgeState:
        return HedgeState(above_least(state.lag + losses), state.t + 1)

    def log_weights(self, state: HedgeState) -> jax.Array:
        return jax.nn.log_softmax(self._scores(state))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        experts = effective_experts(self.prior, setting, supported=True)
        return {"beta": tuned_rate(np.log(experts), setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if setting.switches:
            raise NoBound("Hedge has no guarantee against a comparator that switches")
        return prior_bound(np.log(effective_experts(self.prior, setting)), self.beta, setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound on `QuantileRegret`.

        It holds as the best m experts together have at least m times the least prior weight.
        """
        if type(metric) is not QuantileRegret:
            return super().metric_bound(metric, setting, t)
        experts = effective_experts(self.prior, setting) / metric.rank(setting.experts)
        return prior_bound(np.log(experts), self.beta, setting, t)

    def _scores(self, state: HedgeState) -> jax.Array:
        """Return unnormalised log weights, which cannot overflow as the leader's lag is 0."""
        scores = -penalty(rate_at(self.beta, state.t), state.lag)
        return scores if self.prior is None else scores + jnp.log(self.prior / self.prior.max())

    def awake_state(self, state: HedgeState, awake: jax.Array) -> HedgeState:
        return state._replace(lag=above_least(jnp.where(awake, state.lag, jnp.inf)))

    def for_setting(self, setting: Setting) -> Self:
        check_prior(self, self.prior, setting)
        return super().for_setting(setting)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        return hedge_forms(self, setting)
