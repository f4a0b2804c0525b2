"""Optimistic value iteration."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import Bandit, Feedback, NoBound, Setting, View, field
from regretlab._learners.bandits.ties import tie_breakers
from regretlab._maths.arms import random_least
from regretlab._maths.value import Number, Numeric, PyTree


class Plan(NamedTuple):
    policy: jax.Array  # [steps, states], the action to take
    values: jax.Array  # [states], the optimistic cost of an episode from each first state


class UCBVI(Bandit):
    """UCBVI: optimistic value iteration, for `Episodic` decision processes.

    Before each episode it plans on the observed transitions, with a bonus for actions that it has
    rarely tried. For n episodes of H steps, S states and A actions, with N visits to (h, s, a) so
    far, Q_h = max(0, cost + P̂_h V_{h+1} − H √(ln(2SAHn/δ)/(2N))), Q_h = 0 if N = 0, and V_h =
    min_a Q_h. Ties are broken at random.

    With probability 1 − δ, V_1 never exceeds the best policy's cost. The rule follows the Hoeffding
    form of Azar, Osband and Munos (2017), but with a different bonus and separate counts for each
    step. Its regret grows as √n up to logarithms, with constants too large for a useful bound.

    Attributes:
        exploration: a factor on the bonus; 1 by default. At 1, regret looks linear in short runs,
            so try 0.1.
        delta: δ, the probability that optimism may fail; 0.05 by default.
    """

    exploration: Number = field(default=1.0, low=0, high=1e100)
    delta: Number = field(default=0.05, low=1e-300, high=1)

    feedback_kind = "episodic"
    bound_holds = "with high probability"

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("UCBVI's guarantee is a rate, with no useful constant")

    def init(self, costs: jax.Array) -> jax.Array:
        """Return a zero count for each (step, state, action, next state).

        The array is flat, so that the engine takes its length into account when it sizes tiles.
        """
        return jnp.zeros(costs.size * costs.shape[1])

    def play(self, counts: jax.Array, view: View) -> Plan:
        costs, episodes = view.context, view.rounds
        steps, states, _ = costs.shape
        confidence = math.log(2 * costs.size) + jnp.log(episodes) - jnp.log(self.delta)
        first_bonus = self.exploration * steps * jnp.sqrt(confidence / 2)
        first_bonus = first_bonus.astype(costs.dtype)

        def back_up(next_values: jax.Array, step: PyTree) -> tuple[jax.Array, jax.Array]:
            seen, cost, uniforms = step
            visits = seen.sum(-1)
            ahead = (
                (seen * next_values[None, None]).sum(-1) - first_bonus * jnp.sqrt(visits)
            ) / visits
            optimistic_costs = jnp.where(visits > 0, jnp.maximum(cost + ahead, 0), 0)
            return optimistic_costs.min(-1), random_least(optimistic_costs, uniforms)

        uniforms = tie_breakers(view.key, (steps, states))
        by_step = (counts.reshape(*costs.shape, states), costs, uniforms)
        values, policy = lax.scan(back_up, jnp.zeros(states, costs.dtype), by_step, reverse=True)
        return Plan(policy, values)

    def learn(self, counts: jax.Array, feedback: Feedback) -> jax.Array:
        (steps, states, actions), episode = feedback.view.context.shape, feedback.outcome
        visited = (episode.states * actions + episode.actions) * states + episode.next_states
        cells = lax.broadcasted_iota(visited.dtype, (steps, len(counts) // steps), 1)
        return counts + (cells == visited[:, None]).ravel()
