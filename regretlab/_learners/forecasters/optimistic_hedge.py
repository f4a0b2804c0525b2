"""Hedge that expects the last round to repeat."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Forecaster, Setting, field, theory
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, normalised, penalty


class OptimisticState(NamedTuple):
    lag: jax.Array  # [experts], each total loss less the leader's
    guess: jax.Array  # [experts], the same with the last round counted twice


class OptimisticHedge(Forecaster):
    """Optimistic Hedge: exponential weights that expect the last round's losses to repeat.

    The weights are p_t ∝ exp(−β (L_{t−1} + ℓ_{t−1})), where L holds the experts' total losses.
    Regret is at most ln q/β + (β/8) Σ span(ℓ_t − ℓ_{t−1})², so it is small when losses change
    slowly (Rakhlin and Sridharan, 2013). For losses in [0, 1] the sum is at most 4n − 3, which
    gives the reported bound.

    A play that lacks m rounds of feedback is at most m + 1 rounds of losses away from that of Hedge
    without delay. So under late feedback the bound holds with 2Σm added to that sum.

    Attributes:
        beta: the learning rate; by default √(8 ln q/(4n − 3)) divided by the width of the losses'
            range. That is for the worst case. Slowly changing losses, as in self-play, do better
            with a far larger rate.
    """

    beta: Tunable = field(default=None, low=0, role="rate")

    knows_delay = True

    def init(self, experts: int) -> OptimisticState:
        return OptimisticState(jnp.zeros(experts), jnp.zeros(experts))

    def weights(self, state: OptimisticState) -> jax.Array:
        return normalised(jnp.exp(self._scores(state)))

    def update(self, state: OptimisticState, losses: jax.Array) -> OptimisticState:
        gaps = above_least(losses)
        lag = above_least(state.lag + gaps)
        return OptimisticState(lag, above_least(lag + gaps))

    def log_weights(self, state: OptimisticState) -> jax.Array:
        return jax.nn.log_softmax(self._scores(state))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        spans = _squared_spans(setting, setting.rounds)
        return {"beta": theory.tuned_beta(np.log(setting.experts), spans, setting.width)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        spans = _squared_spans(setting, t)
        return theory.hoeffding_bound(np.log(setting.experts), self.beta, spans, setting.width)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # it normalises its weights

    def _scores(self, state: OptimisticState) -> jax.Array:
        return -penalty(rate_at(self.beta, 1), state.guess)

    def awake_state(self, state: OptimisticState, awake: jax.Array) -> OptimisticState:
        return state._replace(guess=above_least(jnp.where(awake, state.guess, jnp.inf)))


def _squared_spans(setting: Setting, t: Numeric) -> Numeric:
    """Return the most that Σ span(ℓ_t − ℓ_{t−1})² can be for losses in [0, 1], with any delay."""
    return 4 * t - 3 + 2 * setting.staleness * t
