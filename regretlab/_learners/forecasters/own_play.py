"""The base of the rules that learn from what they played, as well as from the losses."""

import jax

from regretlab import Feedback, Forecaster, View
from regretlab._maths.value import State


class LearnsFromOwnPlay(Forecaster):
    """A rule whose update needs the weights that it played, or the loss that it paid.

    It can recompute those from its state, so a subclass may override either `update` or `learn`.
    """

    learn_calls_update = True

    def update(self, state: State, losses: jax.Array) -> State:
        if self._overrides_update:  # the override has called this through super()
            return self._learn_round(state, self.feedback_for(state, View(), losses))
        return super().update(state, losses)

    def learn(self, state: State, feedback: Feedback) -> State:
        if self._overrides_update:
            return self.update(state, feedback.losses)
        return self._learn_round(state, feedback)

    @property
    def _overrides_update(self) -> bool:
        return type(self).update is not LearnsFromOwnPlay.update

    def _learn_round(self, state: State, feedback: Feedback) -> State:
        """Return the state after a round."""
        raise NotImplementedError
