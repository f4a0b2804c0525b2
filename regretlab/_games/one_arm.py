"""The bandit game, in which the learner plays one arm and sees only that arm's loss.

The regime draws every arm's loss, from a stream that the learner's draws do not touch. So all
learners meet the same data, and regret is against the best expert on that data.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._games.scored import Score, ScoredGame, mark_illegal
from regretlab._maths.arms import at_arm, draw_arm, is_arm
from regretlab._maths.value import MaybeArray, Memory, State
from regretlab._protocol.bandit import Choice
from regretlab._protocol.forecaster import on_simplex
from regretlab._protocol.learner import Feedback, View
from regretlab._protocol.overrides import defines
from regretlab._protocol.regime import Round
from regretlab._protocol.stream import LEARNER, Stream, key_of, seed_stream
from regretlab._util.errors import InputError

Data = tuple[Round, Stream]


class Carry(NamedTuple):
    state: State
    score: Score
    pulls: jax.Array | None  # [arms], if recorded


class BanditGame(ScoredGame):
    labels = ScoredGame.labels | {
        "arm": ((), "arm played"),
        "pulls": (("expert",), "times played"),
    }

    def start(self) -> tuple[Memory, Carry]:
        memory = self.start_data()
        data = jax.eval_shape(lambda: self.draw(memory, jnp.ones((), int))[1][0])
        arms = len((data.arms or data).losses)
        context = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), self._context(data))
        state = self.first_state(arms if context is None else context)
        pulls = jnp.zeros(arms) if "pulls" in self.record else None
        return memory, Carry(state, self.initial_score(), pulls)

    def draw(self, memory: Memory, t: jax.Array) -> tuple[Memory, Any]:
        memory, data = super().draw(memory, t)
        if data.awake is not None:
            raise InputError(
                f"{self.name} needs every arm to be available in every round, "
                f"but {type(self.regime).__name__} has experts that sleep or are born late"
            )
        return memory, (data, seed_stream(self.seed, LEARNER).branch(t))

    def act(self, carry: Carry, data: Data, t: jax.Array) -> tuple[Carry, Feedback]:
        return self._round(carry, *data, t)[:2]

    def measure(self, carry: Carry, data: Data, t: jax.Array) -> dict[str, jax.Array]:
        after, feedback, excess = self._replace(checked=True)._round(carry, *data, t)
        choice = Choice(feedback.arm, feedback.weights)
        weights = self._expert_weights(choice, data[0])
        optional = {
            "arm": choice.arm,
            "weights": weights,
            "log_weights": None if weights is None else jnp.log(weights),
            "pulls": after.pulls if data[0].arms is None else None,
        }
        return self.variables(after.score, data[0], excess, optional) | self.observations(
            carry.state
        )

    def _round(
        self, carry: Carry, data: Round, stream: Stream, t: jax.Array
    ) -> tuple[Carry, Feedback, MaybeArray]:
        """Play and score round t. Return the carry, the feedback and any known excess risk."""
        losses = (data.arms or data).losses
        view = View(t, key=key_of(stream), context=self._context(data), rounds=self.rounds)
        choice = self._choice(self.current(carry.state), view, stream, len(losses))
        paid, excess = at_arm(losses, choice.arm), self._excess(choice, data)
        feedback = Feedback(
            None, choice.weights, paid.astype(self.dtype), view=view, arm=choice.arm
        )
        legal = (choice.arm >= 0) & (choice.arm < len(losses))
        if self.checked and choice.weights is not None:  # a draw turns even NaN into some arm
            legal &= on_simplex(choice.weights)
        score = mark_illegal(self.add_round(carry.score, data, paid, excess), legal)
        full_feedback = feedback._replace(
            losses=data.losses, weights=self._expert_weights(choice, data)
        )
        pulls = None if carry.pulls is None else carry.pulls + is_arm(choice.arm, len(losses))
        return (
            Carry(carry.state, self.update_metrics(score, full_feedback, data), pulls),
            feedback,
            excess,
        )

    def _expert_weights(self, choice: Choice, data: Round) -> jax.Array | None:
        """Return the learner's weights on the experts, or None if it weights arms, not policies.

        A learner that states no probabilities has all its weight on the arm that it played.
        """
        if data.arms is not None and not self._is_over_policies(choice):
            return None
        given = choice.weights
        return (is_arm(choice.arm, self.experts) if given is None else given).astype(float)

    def _choice(self, state: State, view: View, stream: Stream, arms: int) -> Choice:
        """Return the learner's checked choice, drawing the arm if it gave only probabilities."""
        choice = self.rounded_learner._play(state, view)
        arm, weights = choice
        count, unit = (self.experts, "policy") if self._is_over_policies(choice) else (arms, "arm")
        if weights is not None and weights.shape != (count,):
            raise InputError(
                f"{self.name}.weights must return shape ({count},), "
                f"one probability for each {unit}, not {weights.shape}"
            )
        if arm is None:
            arm = draw_arm(
                weights @ view.context if unit == "policy" else weights, stream.uniform()
            )
        if arm.shape or not jnp.issubdtype(arm.dtype, jnp.integer):
            raise InputError(
                f"{self.name}.choose must return one whole number, "
                f"not {arm.dtype} of shape {arm.shape}"
            )
        return Choice(arm, weights)

    def _context(self, data: Round) -> MaybeArray:
        if self.learner.feedback_kind == "bandit":
            return None
        if data.context is None:
            raise InputError(f"{type(self.regime).__name__}.draw gives {self.name} no context")
        return data.context

    def _is_over_policies(self, choice: Choice) -> bool:
        """Return whether the choice's weights are over policies, and not over arms."""
        return self.learner.feedback_kind == "contextual" and choice.weights is not None

    def _excess(self, choice: Choice, data: Round) -> jax.Array | None:
        """Return the choice's excess risk, or None if it is not known.

        The risk of a learner that weights policies is that of their mixture.
        """
        if data.risks is None:
            return None
        if self._is_over_policies(choice):
            return self.regime._excess_risk(data, choice.weights, None)
        if data.arms is None and defines(type(self.regime), "excess_risk"):
            played = is_arm(choice.arm, self.experts).astype(self.dtype)
            return self.regime._excess_risk(data, played, None)
        if data.arms is None:
            return at_arm(data.gaps, choice.arm)
        if data.arms.risks is None or self.learner.feedback_kind != "bandit":
            return None  # an arm that was chosen for the context does not have its mean risk
        return at_arm(data.arms.risks - data.risks.min(), choice.arm)
