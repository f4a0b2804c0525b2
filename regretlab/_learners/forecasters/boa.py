"""Bernstein online aggregation."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, NoBound, Setting, Tuned, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE, positive_or_one
from regretlab._learners.forecasters.regret_based import RegretBased, largest_regret
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import among_awake

_OPERA_FACTOR = 2.2


class BOAState(NamedTuple):
    surrogate: jax.Array  # [experts], S = Σ (r − η r²)
    variation: jax.Array  # [experts], V = Σ r²
    missed: jax.Array  # [experts], the awake experts' mean r², summed over the rounds slept
    offset: jax.Array  # [experts], added to the log weights, so that a sleeper's stays as it was


class BOA(RegretBased):
    """Bernstein online aggregation: exponential weights with a second-order term for each expert.

    The weights are p_i ∝ η_i exp(η_i S_i), where S_i = Σ (r_i − η_i r_i²) and r_i is the learner's
    loss less expert i's (Wintenberger, 2017). Let V_i = Σ r_i². Given a scale, the rate is η_i =
    min(1/(2·scale), √(ln q/V_i)), and S_i takes the rate from before the round.

    At scale 1, while every |r_i| ≤ 1, regret to expert i is at most ln(qZ)·max(2, √(V_i/ln q)) +
    2√(V_i ln q) + ½, with Z = 1 + ½ ln max(1, n/(4 ln q)). That bound is not the paper's, and the
    manual proves it.

    Attributes:
        scale: the unit of the regrets, which `Tuned()` takes from the losses' range. By default
            there is none, as in the R package opera: η_i = (2.2 V_i)^−½ with the present round's r
            included, and an expert with V_i = 0 keeps weight 1/q. That needs no range, but has no
            bound. Unlike in opera, a sleeping expert keeps its weight, and in the leading factor
            η_i its V_i also counts the mean r² of the awake. Otherwise that factor would give most
            weight to whoever was seen least.
    """

    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    learn_calls_update = True

    def init(self, experts: int) -> BOAState:
        return BOAState(*(jnp.zeros(experts) for _ in BOAState._fields))

    def weights(self, state: BOAState) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def log_weights(self, state: BOAState) -> jax.Array:
        rates = self._rates(state.variation)
        if self.scale is not None:
            return jax.nn.log_softmax(jnp.log(rates * self.scale) + rates * state.surrogate)
        variation = state.variation + state.missed
        tried = variation != 0  # which is true of NaN, so that it shows in the weights
        relative = positive_or_one(variation / positive_or_one(variation.max()))
        scores = rates * state.surrogate - jnp.log(relative) / 2 + state.offset
        among_tried = among_awake(scores, tried)
        count = jnp.maximum(tried.astype(rates.dtype).sum(), 1)
        return jnp.where(tried, among_tried + jnp.log(count), 0) - math.log(len(rates))

    def learn(self, state: BOAState, feedback: Feedback) -> BOAState:
        after, awake = super().learn(state, feedback), feedback.view.awake
        if awake is None or self.scale is not None:
            return after
        typical = (after.variation - state.variation).sum() / awake.sum()
        after = after._replace(missed=state.missed + jnp.where(awake, 0, typical))
        before, now = self.log_weights(state), self.log_weights(after)
        # The awake experts divide among themselves exactly the weight that they had together.
        old, new = (jax.nn.logsumexp(jnp.where(awake, logs, -jnp.inf)) for logs in (before, now))
        correction = jnp.where(awake, 0, before - now + (new - old))
        return after._replace(offset=state.offset + correction)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"scale": largest_regret(setting)} if isinstance(self.scale, Tuned) else {}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if self.scale is None:
            raise NoBound("BOA's bound is for a fixed scale, such as scale=Tuned()")
        return self._scaled_bound(self.scale, setting, t)

    def observe(self, state: BOAState) -> dict[str, Numeric]:
        return {"rate": self._rates(state.variation)}

    def _rates(self, variation: jax.Array) -> jax.Array:
        if self.scale is None:
            return 1 / jnp.sqrt(positive_or_one(_OPERA_FACTOR * variation))
        log_experts = math.log(max(len(variation), 2))
        return 1 / jnp.sqrt(jnp.maximum(variation / log_experts, 4 * rate_at(self.scale, 1) ** 2))

    def _add(self, state: BOAState, regrets: jax.Array) -> BOAState:
        variation = state.variation + regrets**2
        rates = self._rates(variation if self.scale is None else state.variation)
        surrogate = state.surrogate + regrets - rates * regrets**2
        return state._replace(surrogate=surrogate, variation=variation)

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        if experts == 1:
            return 0.0
        log_experts, variation = np.log(experts), t * largest_r**2
        rate_changes = 1 + np.log(np.maximum(1, t / (4 * log_experts))) / 2
        inverse_rate = np.maximum(2, np.sqrt(variation / log_experts))
        return (
            np.log(experts * rate_changes) * inverse_rate
            + 2 * np.sqrt(variation * log_experts)
            + 0.5
        )
