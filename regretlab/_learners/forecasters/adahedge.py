"""AdaHedge, and the helpers that FlipFlop shares with it."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Feedback, Forecaster, Setting
from regretlab._learners.forecasters.guards import cap_infinite, positive_or_one, without_rounding
from regretlab._learners.forecasters.own_play import LearnsFromOwnPlay
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._maths.accuracy import FLOAT32_EPSILON, FLOAT64_EPSILON, tolerance
from regretlab._maths.value import Numeric
from regretlab._maths.weights import normalised

# With losses of 0 or 1, a positive Δ is at least 1/q, so β ≤ q ln q; exp(−β) must not underflow.
_BINARY_FORMS = [("float32", FLOAT32_EPSILON, 70), ("float64", FLOAT64_EPSILON, 670)]
_ROUNDINGS = 16  # how many rounding errors one round may make, in the dot loss and in Δ


class AdaHedgeState(NamedTuple):
    lag: jax.Array  # [experts], each total loss less the leader's
    gap: jax.Array  # Δ, the total of dot loss less mix loss


class AdaHedge(LearnsFromOwnPlay):
    """AdaHedge: Hedge that tunes its learning rate from the losses that it has seen.

    With q experts the rate is β_t = ln q/Δ_{t−1}. Δ is the total mixability gap: the weighted mean
    loss less the mix loss −ln(Σ p·exp(−βℓ))/β, summed over the rounds. It has no parameters, and
    needs neither the horizon nor the losses' range. No shift or rescaling of the losses changes a
    weight.

    For losses in [0, 1], regret is at most 2√(W ln q) + (4/3) ln q + 2, where W ≤ n/4 adds up the
    losses' variance under the weights (de Rooij, van Erven, Grünwald and Koolen, 2014). Under late
    feedback the mean loss is that of the weights that were played, so the rate also falls with the
    cost of the delay.
    """

    reads_played_state = True

    def init(self, experts: int) -> AdaHedgeState:
        return AdaHedgeState(jnp.zeros(experts), jnp.zeros(()))

    def weights(self, state: AdaHedgeState) -> jax.Array:
        return hedge_weights(state.lag, state.gap)

    def _learn_round(self, state: AdaHedgeState, feedback: Feedback) -> AdaHedgeState:
        lag, gap = after_round(state, self.played_state(state, feedback), feedback.losses)
        return AdaHedgeState(lag, state.gap + gap)

    def log_weights(self, state: AdaHedgeState) -> jax.Array:
        return jax.nn.log_softmax(log_scores(state.lag, state.gap))

    def observe(self, state: AdaHedgeState) -> dict[str, Numeric]:
        return {"rate": rate_for(state.lag, state.gap)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        log_experts = np.log(setting.experts)
        return setting.width * (np.sqrt(t * log_experts) + 4 / 3 * log_experts + 2)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        n, q = setting.rounds, setting.experts
        if setting.binary and q > 1:
            for dtype, epsilon, most_beta in _BINARY_FORMS:
                safe = _ROUNDINGS * epsilon * n <= tolerance(n) and q * math.log(q) <= most_beta
                yield FastForm(_BinaryAdaHedge(), dtype, safe, checked=False)


class _BinaryState(NamedTuple):
    lag: jax.Array  # [experts], whole numbers, and all 0 while Δ is
    gap: jax.Array
    gap_error: jax.Array  # what rounding has added to `gap`, as in Kahan's summation


class _BinaryAdaHedge(Forecaster):
    """AdaHedge's fast form for losses of 0 or 1.

    The mix loss then follows from the dot loss, so a round takes one exponential for each expert.
    """

    def init(self, experts: int) -> _BinaryState:
        return _BinaryState(jnp.zeros(experts), jnp.zeros(()), jnp.zeros(()))

    def weights(self, state: _BinaryState) -> jax.Array:
        return normalised(jnp.exp(-self._beta(state) * state.lag))

    def update(self, state: _BinaryState, losses: jax.Array) -> _BinaryState:
        beta, weights = self._beta(state), self.weights(state)
        dot, weight_on_zeros = (weights * losses).sum(), (weights * (1 - losses)).sum()
        totals = state.lag + losses
        least = totals.min()
        log_mean = jnp.where(  # ln Σ p·exp(−βℓ), in the form that does not cancel
            beta < 1,
            jnp.log1p(dot * jnp.expm1(-beta)),
            jnp.log(weight_on_zeros + dot * jnp.exp(-beta)),
        )
        mix = jnp.where(state.gap > 0, -log_mean / beta, least)
        step = jnp.where(weight_on_zeros > 0, jnp.maximum(dot - mix, 0), 0) - state.gap_error
        gap = state.gap + step
        return _BinaryState(totals - least, gap, (gap - state.gap) - step)

    def log_weights(self, state: _BinaryState) -> jax.Array:
        return jax.nn.log_softmax(-self._beta(state) * state.lag)

    def _beta(self, state: _BinaryState) -> jax.Array:
        return math.log(len(state.lag)) / positive_or_one(state.gap)


def log_scores(lag: jax.Array, gap: jax.Array) -> jax.Array:
    """Return −β·lag at the rate β = ln q/Δ, where `gap` is Δ. At Δ = 0 only leaders have weight."""
    hedged = -lag * (_log_experts(lag) / positive_or_one(gap))
    return jnp.where(gap > 0, hedged, jnp.where(lag == 0, 0, -jnp.inf))


def rate_for(lag: jax.Array, gap: jax.Array) -> jax.Array:
    """Return β = ln q/Δ, which is infinite while the rule follows the leader."""
    return _log_experts(lag) / gap


def hedge_weights(lag: jax.Array, gap: jax.Array) -> jax.Array:
    return normalised(jnp.exp(log_scores(lag, gap)))


def after_round(state: Any, played: Any, losses: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the new lags, and the dot loss of the state that `played` less the mix loss.

    The mix loss is the change in a soft minimum of the totals, so a weight that has underflowed
    still counts.
    """
    lag, gap, losses = state.lag, state.gap, cap_infinite(losses)
    losses = without_rounding(losses - losses.min(), losses)
    least = (lag + losses).min()
    new_lag = lag + losses - least
    before, after = (jnp.exp(log_scores(lags, gap)) for lags in (lag, new_lag))
    scores = before if played is state else jnp.exp(log_scores(played.lag, played.gap))
    dot = (scores * (losses - least)).sum() / scores.sum()
    mix = gap / _log_experts(lag) * jnp.log(before.sum() / after.sum())
    return new_lag, jnp.maximum(dot - mix, 0)


def _log_experts(lag: jax.Array) -> float:
    return math.log(max(len(lag), 2))  # a lone expert never lags, so any rate serves
