"""The full-information game, in which the learner weights the experts and sees all their losses.

The learner pays the loss of its prediction where there is advice, and otherwise the weighted mean
of the losses. An adaptive regime chooses the losses after it has seen the weights.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from regretlab._games.scored import Score, ScoredGame, cast_floats, mark_illegal
from regretlab._maths.value import MaybeArray, Memory, State
from regretlab._protocol.forecaster import Forecaster, Move, on_simplex
from regretlab._protocol.learner import Feedback
from regretlab._protocol.regime import Round, with_gaps
from regretlab._util.errors import InputError


class Carry(NamedTuple):
    state: State
    score: Score
    play_memory: Memory = None  # what an adaptive regime remembers of play


class FullInformation(ScoredGame):
    def start(self) -> tuple[Memory, Carry]:
        state = self.first_state(self.experts)
        return self.start_data(), Carry(
            state, self.initial_score(), self.regime._first_play_memory()
        )

    def act(self, carry: Carry, data: Round, t: jax.Array) -> tuple[Carry, Feedback]:
        move = self.move(carry.state, data, t)
        play_memory, data = self.regime._respond_to(carry.play_memory, data, move.weights, t)
        feedback, score, _ = self._score_move(carry.score, move, data)
        return Carry(carry.state, score, play_memory), feedback

    def measure(self, carry: Carry, data: Round, t: jax.Array) -> dict[str, jax.Array]:
        if self.regime._adaptive:  # it must see exactly the weights that `play` will show it
            played = self.move(carry.state, data, t).weights
            _, data = self.regime._respond_to(carry.play_memory, data, played, t)
        # Measure in float64, so that weights held as logarithms can be reported down to 1e-308.
        in_float64 = self._replace(dtype="float64", mixed=False, checked=True)
        state = cast_floats(self.current(carry.state), float)
        data = with_gaps(data, float)
        move = in_float64.move(state, data, t)
        _, score, excess = in_float64._score_move(carry.score, move, data)
        optional = {
            "weights": move.weights,
            "log_weights": cast_floats(self.learner, float)._log_play(state, move.view),
            "prediction": move.prediction,
        }
        return self.variables(score, data, excess, optional) | self.observations(carry.state)

    def move(self, state: State, data: Round, t: jax.Array) -> Move:
        """Return the learner's weights and prediction for round t."""
        learner: Forecaster = self.rounded_learner
        loss = None if data.advice is None else self.regime._loss()
        view = self.view(t, awake=data.awake, advice=data.advice, loss=loss)
        state = self.current(state)
        weights = learner._play(state, view)
        if weights.shape != (self.experts,):
            raise InputError(
                f"{self.name}.{learner._play_method()} must return shape ({self.experts},), "
                f"one weight for each expert, not {weights.shape}"
            )
        return learner._move(state, view, weights)

    def _score_move(
        self, score: Score, move: Move, data: Round
    ) -> tuple[Feedback, Score, MaybeArray]:
        """Return the feedback, the next score, and the excess risk if it is known."""
        feedback = move.feedback_on(data.losses, data.outcome, self.finite)
        excess = self.regime._excess_risk(data, move.weights, move.prediction)
        score = self.update_metrics(
            self.add_round(score, data, feedback.paid, excess), feedback, data
        )
        if self.checked and self.learner.on_simplex:  # NaN weights show in the loss
            score = mark_illegal(score, on_simplex(move.weights) | jnp.isnan(feedback.paid))
        if self.checked and self.learner.knows_sleepers and data.awake is not None:
            score = mark_illegal(score, ~(~data.awake & (abs(move.weights) > 0)).any())
        return feedback, score, excess
