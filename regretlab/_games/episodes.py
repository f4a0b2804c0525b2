"""The episodic game, in which the learner chooses a policy and sees one episode under it.

The learner never sees the transition probabilities. It is charged the policy's exact expected cost,
and the only expert is the best policy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from regretlab._games.scored import Score, ScoredGame, mark_illegal
from regretlab._maths.arms import at_arm, draw_arm
from regretlab._maths.value import MaybeArray, PyTree, State
from regretlab._protocol.learner import Feedback, View
from regretlab._protocol.regime import Round
from regretlab._protocol.stream import DATA, seed_stream
from regretlab._util.errors import InputError, blame


class Episode(NamedTuple):
    """The moves of one episode. Each field has shape [steps]."""

    states: jax.Array
    actions: jax.Array
    next_states: jax.Array


class DecisionProcess(NamedTuple):
    """A Markov decision process with a finite horizon."""

    transitions: jax.Array  # [steps, states, actions, next states]
    costs: jax.Array  # [steps, states, actions]
    start: jax.Array  # [states]

    def value(self, policy: jax.Array) -> jax.Array:
        """Return the expected cost of an episode under a policy [steps, states] of actions."""
        actions = lax.broadcasted_iota(policy.dtype, self.costs.shape, 2)
        chosen = actions == policy[..., None]
        return self._backward_induction(
            lambda costs, taken: jnp.where(taken, costs, 0).sum(-1), chosen
        )

    def least_value(self) -> jax.Array:
        """Return the expected cost of an episode under the best policy."""
        return self._backward_induction(lambda costs, _: costs.min(-1), None)

    def episode(self, policy: jax.Array, uniforms: jax.Array) -> Episode:
        """Simulate an episode. `uniforms` [steps + 1] pick the first state and each later one."""

        def move(state: jax.Array, step: PyTree) -> tuple[jax.Array, Episode]:
            transitions, actions, uniform = step
            action = at_arm(actions, state)
            following = draw_arm(at_arm(at_arm(transitions.T, state), action), uniform)
            return following, Episode(state, action, following)

        first = draw_arm(self.start, uniforms[0])
        return lax.scan(move, first, (self.transitions, policy, uniforms[1:]))[1]

    def _backward_induction(
        self, decide: Callable[[jax.Array, Any], jax.Array], by_step: PyTree
    ) -> jax.Array:
        """Return the expected cost when `decide` turns each step's action costs into values."""

        def back_up(next_values: jax.Array, step: PyTree) -> tuple[jax.Array, None]:
            transitions, costs, given = step
            return decide(costs + (transitions * next_values[None, None]).sum(-1), given), None

        steps = (self.transitions, self.costs, by_step)
        return self.start @ lax.scan(back_up, jnp.zeros_like(self.start), steps, reverse=True)[0]


class Carry(NamedTuple):
    state: State
    score: Score
    least: jax.Array  # the best policy's expected cost


class EpisodeGame(ScoredGame):
    """The game on the decision process that the regime's `decision_process()` returns."""

    labels = ScoredGame.labels | {
        "optimism": ((), "best policy's cost less the planned cost"),
    }

    def start(self) -> tuple[None, Carry]:
        process = self._process()
        state = self.first_state(jnp.zeros_like(process.costs))
        return None, Carry(state, self.initial_score(), process.least_value())

    def draw(self, memory: None, t: jax.Array) -> tuple[None, Any]:
        steps = len(self._process().costs)
        return None, seed_stream(self.seed, DATA).branch(t).uniform((steps + 1,))

    def act(self, carry: Carry, data: jax.Array, t: jax.Array) -> tuple[Carry, Feedback]:
        view, policy, _, score, _ = self._round(carry, t)
        episode = self._process().episode(policy, data)
        feedback = Feedback(None, None, None, outcome=episode, view=view, arm=policy)
        return carry._replace(score=score), feedback

    def measure(self, carry: Carry, data: jax.Array, t: jax.Array) -> dict[str, jax.Array]:
        _, _, planned_costs, score, excess = self._round(carry, t)
        variables = self.variables(score, _best_policy_round(carry), excess, {})
        if planned_costs is not None:
            variables["optimism"] = carry.least - self._process().start @ planned_costs
        return variables | self.observations(carry.state)

    def _round(
        self, carry: Carry, t: jax.Array
    ) -> tuple[View, jax.Array, MaybeArray, Score, jax.Array]:
        """Return the view, the policy, its planned costs, the next score and the excess risk."""
        process = self._process()
        view = self.view(t, context=process.costs.astype(self.dtype))
        policy, planned_costs = self.learner._play(self.current(carry.state), view)
        steps, states, actions = process.costs.shape
        if policy is None or policy.shape != (steps, states) or policy.dtype.kind not in "iu":
            raise InputError(
                f"{self.name}.play must return a policy of whole numbers, with shape "
                f"({steps}, {states}): an action for each step and state"
            )
        paid = process.value(policy)
        score = self.add_round(carry.score, _best_policy_round(carry), paid, paid - carry.least)
        full_feedback = Feedback(carry.least[None], None, paid, view=view, arm=policy)
        score = self.update_metrics(score, full_feedback, _best_policy_round(carry))
        legal = ((policy >= 0) & (policy < actions)).all()
        return view, policy, planned_costs, mark_illegal(score, legal), paid - carry.least

    def _process(self) -> DecisionProcess:
        with blame(self.regime, "decision_process"):
            return DecisionProcess(*self.regime.decision_process())  # type: ignore[attr-defined]


def _best_policy_round(carry: Carry) -> Round:
    """Return a round whose only expert is the best policy."""
    return Round(carry.least[None], risks=carry.least[None])
