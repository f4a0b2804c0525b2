"""Follow the leader while that works, and AdaHedge while it does not."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Feedback, Setting
from regretlab._learners.forecasters.adahedge import (
    after_round,
    hedge_weights,
    log_scores,
    rate_for,
)
from regretlab._learners.forecasters.guards import zero_below
from regretlab._learners.forecasters.own_play import LearnsFromOwnPlay
from regretlab._learners.forecasters.prior import require_no_switches
from regretlab._maths.value import Numeric

_PHI, _ALPHA = 2.37, 1.243
_TIE = 1e-11  # a lag below this part of the gaps is rounding, which must not pick the leader


class FlipFlopState(NamedTuple):
    lag: jax.Array  # [experts], each total loss less the leader's
    leader_gap: jax.Array  # Δᶠ, dot loss less mix loss over the rounds spent following
    hedge_gap: jax.Array  # Δʰ, the same over the other rounds
    hedging: jax.Array

    @property
    def gap(self) -> jax.Array:
        """The Δ that sets this round's rate."""
        return jnp.where(self.hedging, self.hedge_gap, 0)


class FlipFlop(LearnsFromOwnPlay):
    """FlipFlop: follows the leader while that works, and uses AdaHedge's rate while it does not.

    Δᶠ and Δʰ add up the mixability gap (see `AdaHedge`) over the rounds spent following and
    hedging. It follows the leader until Δᶠ > (2.37/1.243) Δʰ, and then uses β = ln q/Δʰ until Δʰ >
    1.243 Δᶠ. It has no parameters, and no shift or rescaling of the losses changes a weight.

    For losses in [0, 1], regret is at most 5.64 times follow the leader's plus 4.64. It is also at
    most 2.82√(n ln q) + 35.53 ln q + 7.78√(ln q) + 7.54, which is the reported bound (de Rooij, van
    Erven, Grünwald and Koolen, 2014: Figure 2, with the φ and α of Corollary 16). Under late
    feedback a round counts for the mode that played it, with the loss of that play.
    """

    reads_played_state = True

    def init(self, experts: int) -> FlipFlopState:
        return FlipFlopState(jnp.zeros(experts), jnp.zeros(()), jnp.zeros(()), jnp.zeros((), bool))

    def weights(self, state: FlipFlopState) -> jax.Array:
        return hedge_weights(state.lag, state.gap)

    def _learn_round(self, state: FlipFlopState, feedback: Feedback) -> FlipFlopState:
        played = self.played_state(state, feedback)
        lag, gap = after_round(state, played, feedback.losses)
        tie = _TIE * (state.leader_gap + state.hedge_gap)
        gap = zero_below(gap, jnp.where(state.gap > 0, 0, tie))
        leader_gap = state.leader_gap + jnp.where(played.hedging, 0, gap)
        hedge_gap = state.hedge_gap + jnp.where(played.hedging, gap, 0)
        hedging = jnp.where(
            state.hedging, hedge_gap <= _ALPHA * leader_gap, leader_gap > _PHI / _ALPHA * hedge_gap
        )
        return FlipFlopState(zero_below(lag, tie), leader_gap, hedge_gap, hedging)

    def log_weights(self, state: FlipFlopState) -> jax.Array:
        return jax.nn.log_softmax(log_scores(state.lag, state.gap))

    def observe(self, state: FlipFlopState) -> dict[str, Numeric]:
        return {"rate": rate_for(state.lag, state.gap)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        require_no_switches(self, setting)
        log_experts = np.log(setting.experts)
        constant = 35.53 * log_experts + 7.78 * np.sqrt(log_experts) + 7.54
        return setting.width * (2.82 * np.sqrt(t * log_experts) + constant)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # it normalises its weights

    def awake_state(self, state: FlipFlopState, awake: jax.Array) -> FlipFlopState:
        lag = jnp.maximum(state.lag - jnp.where(awake, state.lag, jnp.inf).min(), 0)
        return state._replace(lag=zero_below(lag, _TIE * (state.leader_gap + state.hedge_gap)))
