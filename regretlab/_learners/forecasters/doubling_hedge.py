"""Hedge without a horizon, by the doubling trick."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Forecaster, Setting, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._learners.schedules import Tunable, delay_factor, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, normalised, penalty


class DoublingState(NamedTuple):
    lag: jax.Array  # [experts], each loss since the restart less the leader's
    epoch: jax.Array  # 2^r: the round of the last restart, and the rounds until the next
    t: jax.Array  # the round about to be played


class DoublingHedge(Forecaster):
    """Hedge with the doubling trick, which needs no horizon.

    It restarts in rounds 2^r = 1, 2, 4, …, with β = √(8 ln q/2^r)/scale for q experts. For losses
    in [0, 1], regret is at most the sum of Hedge's bounds over the epochs, which is below (2 +
    √2)√(n ln q/2) at every n (Cesa-Bianchi and Lugosi, 2006).

    Attributes:
        scale: the unit of the losses; by default the width of their range.
    """

    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, experts: int) -> DoublingState:
        return DoublingState(jnp.zeros(experts), jnp.ones((), int), jnp.ones((), int))

    def weights(self, state: DoublingState) -> jax.Array:
        return normalised(jnp.exp(self._scores(state)))

    def update(self, state: DoublingState, losses: jax.Array) -> DoublingState:
        t = state.t + 1
        restart = t == 2 * state.epoch
        lag = jnp.where(restart, 0, above_least(state.lag + losses))
        return DoublingState(lag, jnp.where(restart, t, state.epoch), t)

    def log_weights(self, state: DoublingState) -> jax.Array:
        return jax.nn.log_softmax(self._scores(state))

    def observe(self, state: DoublingState) -> dict[str, Numeric]:
        return {"rate": self._rate(state)}

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"scale": setting.width * math.sqrt(delay_factor(setting))}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        total: Numeric = 0.0
        for epoch in 2.0 ** np.arange(setting.rounds.bit_length()):
            played = np.clip(t - epoch + 1, 0, epoch)
            both_terms = self.scale + played / epoch * setting.width**2 / self.scale
            total = total + (played > 0) * both_terms * np.sqrt(epoch * np.log(setting.experts) / 8)
        return total

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # it normalises its weights

    def _scores(self, state: DoublingState) -> jax.Array:
        return -penalty(self._rate(state), state.lag)

    def _rate(self, state: DoublingState) -> jax.Array:
        unit_rate = jnp.sqrt(8 * math.log(len(state.lag)) / state.epoch.astype(state.lag.dtype))
        return unit_rate / rate_at(self.scale, 1)
