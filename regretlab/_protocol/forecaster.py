"""The forecaster protocol."""

from contextlib import nullcontext
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._maths.value import State
from regretlab._maths.weights import expected, only_awake
from regretlab._protocol.held import check_predictions, check_simple_holder, inner_forecasters
from regretlab._protocol.learner import Feedback, Learner, View, without_view
from regretlab._protocol.overrides import depth, refuse, refuse_bypassed, writer, writes
from regretlab._util.errors import InputError, blame

_SIMPLEX_SLACK = 1e-3
_PLAY = """\
    def play(self, state, view):
        return super().play(state, view)"""
_LEARN = """\
    def learn(self, state, feedback):
        return super().learn(state, feedback)
To change the losses, pass on self.feedback_for(state, feedback.view, losses, feedback.outcome)"""


class Move(NamedTuple):
    """What a forecaster does in a round, before it sees the losses."""

    view: View
    weights: jax.Array
    prediction: Any  # None without advice
    state: State = None  # the one that played, if the forecaster will read it

    def charged(self, losses: jax.Array, outcome: Any, finite: bool = False) -> Feedback:
        """It pays the loss of its prediction where there is advice, and else the dot loss."""
        if self.view.loss is not None:
            paid = self.view.loss(self.prediction, outcome)
        elif finite:
            paid = (self.weights * losses.astype(self.weights.dtype)).sum()
        else:
            paid = expected(self.weights, losses)
        if self.view.awake is not None:
            losses = jnp.where(self.view.awake, losses, paid)
        seen = Feedback(losses, self.weights, paid, self.prediction, outcome, self.view)
        return seen._replace(state=self.state)


class Forecaster(Learner):
    """A rule for weighting experts, written for one round of one run.

    Declare parameters as annotated fields, and write three methods with JAX: `init`, `weights` or
    `play`, and `update` or `learn`. Games call only `play` and `learn`, whose defaults call
    `weights` and `update`. The rest is optional.

    Attributes:
        on_simplex: whether the weights are non-negative and sum to 1, which is then checked.
        knows_sleepers: whether `play` itself gives sleepers no weight. That is checked, and saves
            moving their weight to the others.
        learns_from: "gaps" if adding one number to all of a round's losses changes nothing,
            "losses" if it does, or "advice" if losses are not read. `Linearized` asks.
        learn_calls_update: set it beside a `learn` that calls `update`. The class and its
            subclasses may then write `update` too.
    """

    on_simplex: ClassVar[bool] = True
    knows_sleepers: ClassVar[bool] = False
    learns_from: ClassVar[Literal["gaps", "losses", "advice"]] = "gaps"
    learn_calls_update: ClassVar[bool] = False

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        _refuse_ignored_methods(cls)

    def init(self, experts: int) -> State:
        """Return the state before round 1."""
        raise NotImplementedError("a forecaster must define init(self, experts)")

    def weights(self, state: State) -> jax.Array:
        """Return the weights [experts] to play. They cannot depend on this round's losses.

        In a class that writes only `play`, this calls it with an empty view.
        """
        if type(self).play is Forecaster.play:
            raise NotImplementedError("a forecaster must define weights(self, state) or play")
        with without_view(self, "play"):
            return self.play(state, View())

    def play(self, state: State, view: View) -> jax.Array:
        """Return the weights. Write this in place of `weights` to read the view.

        Any weight that it leaves on sleepers goes to the others, in proportion.
        """
        check_simple_holder(self, "weights", "play", "sleepers" if view.awake is not None else None)
        if view.awake is None:
            return jnp.exp(self.log_weights(state)) if self._plays_logs() else self.weights(state)
        if not self.on_simplex:
            weights = self.weights(self.awake_state(state, view.awake))
            return only_awake(jnp.asarray(weights), view.awake)
        logs, total = self._awake_logs(state, view.awake)
        scores = jnp.exp(logs)
        return scores * (total / scores.sum())

    def update(self, state: State, losses: jax.Array) -> State:
        """Return the state after this round's losses [experts].

        In a class that writes only `learn`, this calls it with a round of nothing but these losses.
        """
        if type(self).learn is Forecaster.learn:
            raise NotImplementedError(
                "a forecaster must define update(self, state, losses) or learn"
            )
        return self.step(state, losses)[0]

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the next state. Write this in place of `update` to read more than the losses."""
        view = feedback.view
        lost = "sleepers" if view.awake is not None else None
        check_simple_holder(self, "update", "learn", "advice" if view.advice is not None else lost)
        return self.update(state, feedback.losses)

    def log_weights(self, state: State) -> jax.Array:
        """Return the weights' logarithms. Write this if some weights are too small for a float."""
        return jnp.log(self.weights(state))

    def awake_state(self, state: State, awake: jax.Array) -> State:
        """Return the state that `weights` is given when only some are awake, for this round alone.

        Write this if a leader that sleeps could leave the others with no weight at all.
        """
        return state

    def mix_advice(self, state: State, view: View, weights: jax.Array) -> jax.Array:
        """Return the prediction, where there is advice."""
        return (weights * view.advice).sum()

    @property
    def predicts_mean(self) -> bool:
        """Whether `mix_advice` is the weighted mean."""
        return not writes(type(self), "mix_advice")

    def feedback_for(
        self, state: State, view: View, losses: jax.Array, outcome: Any = None
    ) -> Feedback:
        """Return what this forecaster would be shown, had it played the round itself."""
        move = self._move(state, view, self._play(state, view))
        return move.charged(jnp.asarray(losses), outcome)

    def step(
        self, state: State, losses: jax.Array, view: View | None = None, outcome: Any = None
    ) -> tuple[State, jax.Array]:
        """Play one round, and return the next state and the weights played, as `lax.scan` needs."""
        with without_view(self, "step") if view is None else nullcontext():
            feedback = self.feedback_for(state, view or View(), losses, outcome)
            return self._learn(state, feedback), feedback.weights

    # Games call `play` and `learn` through the methods below, which name the method at fault.

    @classmethod
    def _play_method(cls) -> str:
        """Return the name of the method that gives the weights."""
        return "weights" if depth(cls, "weights") < depth(cls, "play") else "play"

    def _play(self, state: State, view: View) -> jax.Array:
        """Return the weights of `play`, with any that it left on sleepers moved to the others."""
        with blame(self, self._play_method()):
            weights = jnp.asarray(self.play(state, view))
        if view.awake is None or weights.shape != view.awake.shape:  # the game names a wrong shape
            return weights
        vouched = self.knows_sleepers and self._is_latest("knows_sleepers", "play")
        if vouched or not writes(type(self), "play"):
            return weights
        moved = only_awake(weights, view.awake)
        if not self.on_simplex:
            return moved
        if inner_forecasters(self):  # see `_awake_logs`
            moved = jnp.where(jnp.where(view.awake, weights, 0).sum() == 0, 0, moved)
        return jnp.where(on_simplex(weights), moved, weights)  # the game refuses illegal ones

    def _log_play(self, state: State, view: View) -> jax.Array:
        """Return the logarithms of what `_play` gives, as exactly as the class knows them."""
        cls = type(self)
        with blame(self, "log_weights"):
            if self._play_method() == "weights" and self.on_simplex and view.awake is not None:
                logs, total = self._awake_logs(state, view.awake)
                return jax.nn.log_softmax(logs) + jnp.log(total)
            if self._play_method() == "weights" and view.awake is None:
                return self._logs_of_weights(state)
            beside_play = writes(cls, "play") and writer(cls, "log_weights") is writer(cls, "play")
            needs_view = any(writes(type(inner), "play") for inner in inner_forecasters(self))
            if beside_play and view.awake is None and not needs_view:
                return self.log_weights(state)
        return jnp.log(self._play(state, view))

    def _move(self, state: State, view: View, weights: jax.Array) -> Move:
        """Return the move that these weights make, with its prediction if there is advice."""
        kept = self._kept_for_feedback(state)
        if view.advice is None:
            return Move(view, weights, None, kept)
        check_predictions(self)
        with blame(self, "mix_advice"):
            return Move(view, weights, self.mix_advice(state, view, weights), kept)

    # The default `play` works in logarithms, so that tiny weights count when the leader sleeps.

    @classmethod
    def _has_exact_logs(cls) -> bool:
        """Return whether `log_weights` describes `weights`, and not a parent's or `play`."""
        logs = depth(cls, "log_weights")
        return logs <= depth(cls, "weights") and logs != depth(cls, "play")

    def _plays_logs(self) -> bool:
        """Return whether `log_weights` overrides the `weights` that the class inherits."""
        cls = type(self)
        overrides = writes(cls, "weights") and depth(cls, "log_weights") < depth(cls, "weights")
        return overrides and self._has_exact_logs() and self.on_simplex

    def _logs_of_weights(self, state: State) -> jax.Array:
        return self.log_weights(state) if self._has_exact_logs() else jnp.log(self.weights(state))

    def _awake_logs(self, state: State, awake: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the log weights of those awake, less the greatest, and the total to give them.

        The total is 1 if the rule's own weights are probabilities. Otherwise it is 0 or NaN, so
        that renormalising does not hide the fault. If none of the awake has any weight, they get
        equal ones. A rule that holds another is refused instead, as that one may know better.
        """
        weights = jnp.asarray(self.weights(state))
        if weights.shape != awake.shape:
            raise InputError(
                f"{type(self).__name__}.weights must return shape {awake.shape}, "
                f"one weight for each expert, not {weights.shape}"
            )
        logs = jnp.where(awake, self._logs_of_weights(self.awake_state(state, awake)), -jnp.inf)
        greatest = jax.lax.stop_gradient(logs.max())
        equal = jnp.where(awake, jnp.zeros_like(logs), -jnp.inf)
        total = _simplex_total(weights)
        total = jnp.where(jnp.isnan(total), jnp.nan, abs(total - 1) <= _SIMPLEX_SLACK)
        if inner_forecasters(self):
            total = jnp.where(greatest == -jnp.inf, 0, total)
        return jnp.where(greatest == -jnp.inf, equal, logs - greatest), total.astype(logs.dtype)


def on_simplex(weights: jax.Array) -> jax.Array:
    """Return whether weights are probabilities. It takes one pass, as it is asked in each round."""
    return jnp.abs(_simplex_total(weights) - 1) <= _SIMPLEX_SLACK


def _simplex_total(weights: jax.Array) -> jax.Array:
    """Return the sum of the weights, or infinity if one is negative."""
    return jnp.where(weights < -_SIMPLEX_SLACK, jnp.inf, weights).sum()


def _refuse_ignored_methods(cls: type[Forecaster]) -> None:
    refuse_bypassed(cls, "weights", "play", _PLAY)
    if not vars(writer(cls, "learn") or Forecaster).get("learn_calls_update"):
        refuse_bypassed(cls, "update", "learn", _LEARN)
    for name in ("step", "feedback_for"):
        if writes(cls, name):
            raise InputError(
                f"{cls.__name__}.{name} cannot be overridden, as simulate does not call it: write "
                "weights(self, state) and update(self, state, losses), or rename a helper"
            )
    for name in ("log_weights", "awake_state"):
        if (base := writer(cls, "play")) and depth(cls, name) < depth(cls, "play"):
            refuse(
                cls, name, f"{base.__name__}.play gives the weights: write play(self, state, view)"
            )
