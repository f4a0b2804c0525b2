"""The base class of forecasters, which weight experts and then see all their losses."""

from contextlib import nullcontext
from typing import ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._maths.value import MaybeArray, State
from regretlab._maths.weights import expected, only_awake
from regretlab._protocol.held import check_predictions, check_simple_holder, inner_forecasters
from regretlab._protocol.learner import Feedback, Learner, View, without_view
from regretlab._protocol.overrides import (
    defines,
    defining_class,
    definition_depth,
    refuse,
    refuse_bypassed,
)
from regretlab._util.errors import InputError, blame

_SIMPLEX_TOLERANCE = 1e-3
_PLAY_TEMPLATE = """\
    def play(self, state, view):
        return super().play(state, view)"""
_LEARN_TEMPLATE = """\
    def learn(self, state, feedback):
        return super().learn(state, feedback)
To change the losses, pass on self.feedback_for(state, feedback.view, losses, feedback.outcome)"""


class Move(NamedTuple):
    """What a forecaster does in a round, before it sees the losses."""

    view: View
    weights: jax.Array
    prediction: MaybeArray  # None without advice
    state: State = None  # the state that played, if the forecaster sets `reads_played_state`

    def feedback_on(self, losses: jax.Array, outcome: MaybeArray, finite: bool = False) -> Feedback:
        """Return the feedback on this move, once the losses and the outcome are known.

        The forecaster pays the loss of its prediction where there is advice, and otherwise the
        weighted mean of the losses. `finite` promises that no loss is infinite, which saves a test.
        """
        if self.view.loss is not None:
            paid = self.view.loss(self.prediction, outcome)
        elif finite:
            paid = (self.weights * losses.astype(self.weights.dtype)).sum()
        else:
            paid = expected(self.weights, losses)
        if self.view.awake is not None:
            losses = jnp.where(self.view.awake, losses, paid)
        feedback = Feedback(losses, self.weights, paid, self.prediction, outcome, self.view)
        return feedback._replace(state=self.state)


class Forecaster(Learner):
    """The base class of rules that weight experts and then see every expert's loss.

    Declare parameters as annotated fields, and write three methods with JAX, for one round of one
    run: `init`, either `weights` or `play`, and either `update` or `learn`. Games call only `play`
    and `learn`, whose defaults call `weights` and `update`. The other methods are optional: `tuned`
    gives default parameters, and `bound` gives a regret bound.

    Attributes:
        on_simplex: whether the weights are non-negative and sum to 1, which is then checked. True
            by default.
        knows_sleepers: whether `play` itself gives no weight to sleeping experts. That is checked,
            and saves moving their weight to the others. False by default.
        learns_from: "gaps" (the default) if adding one number to all of a round's losses changes
            nothing, "losses" if it does, or "advice" if losses are not read. `Linearized` reads
            this.
        learn_calls_update: set it in a class whose `learn` calls `update`. That class and its
            subclasses may then write `update` too.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> class Discounted(rl.Forecaster):
        ...     beta: float
        ...     discount: float = 0.9
        ...
        ...     def init(self, experts):
        ...         return jnp.zeros(experts)
        ...
        ...     def weights(self, totals):
        ...         return jax.nn.softmax(-self.beta * totals)
        ...
        ...     def update(self, totals, losses):
        ...         return self.discount * totals + losses
        >>> result = rl.simulate(Discounted(beta=[0.5, 2.0]), rl.IID([0.3, 0.5]), rounds=100)
        >>> result.regret.dims
        ('beta', 'seed', 't')
    """

    on_simplex: ClassVar[bool] = True
    knows_sleepers: ClassVar[bool] = False
    learns_from: ClassVar[Literal["gaps", "losses", "advice"]] = "gaps"
    learn_calls_update: ClassVar[bool] = False

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        _refuse_ignored_methods(cls)

    def init(self, experts: int) -> State:
        """Return the state before round 1, any pytree of arrays, given the number of experts."""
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
        """Return the weights [experts]. Write this in place of `weights` to read the `View`.

        Any weight that it leaves on sleeping experts goes to the others, in proportion.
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

        In a class that writes only `learn`, this calls it with feedback made from the losses alone.
        """
        if type(self).learn is Forecaster.learn:
            raise NotImplementedError(
                "a forecaster must define update(self, state, losses) or learn"
            )
        return self.step(state, losses)[0]

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the next state. Write this in place of `update` to read more than the losses."""
        view = feedback.view
        unpassed = "sleepers" if view.awake is not None else None
        check_simple_holder(
            self, "update", "learn", "advice" if view.advice is not None else unpassed
        )
        return self.update(state, feedback.losses)

    def log_weights(self, state: State) -> jax.Array:
        """Return the weights' logarithms. Write this if some weights are too small for a float."""
        return jnp.log(self.weights(state))

    def awake_state(self, state: State, awake: jax.Array) -> State:
        """Return the state from which to take this round's weights, given who is `awake`.

        The result serves this round alone. Write this if the leader, while asleep, could leave the
        other experts with no weight at all.
        """
        return state

    def mix_advice(self, state: State, view: View, weights: jax.Array) -> jax.Array:
        """Return the prediction made from `view.advice`, by default its weighted mean."""
        return (weights * view.advice).sum()

    @property
    def predicts_mean(self) -> bool:
        """Whether `mix_advice` is the weighted mean."""
        return not defines(type(self), "mix_advice")

    def feedback_for(
        self, state: State, view: View, losses: jax.Array, outcome: MaybeArray = None
    ) -> Feedback:
        """Return the `Feedback` that this forecaster would get if it played from `state`.

        Use it to train an inner forecaster on other losses [experts] than those of the game.
        """
        move = self._move(state, view, self._play(state, view))
        return move.feedback_on(jnp.asarray(losses), outcome)

    def step(
        self, state: State, losses: jax.Array, view: View | None = None, outcome: MaybeArray = None
    ) -> tuple[State, jax.Array]:
        """Play one round outside `simulate`. This can be the body of a `lax.scan`.

        Args:
            state: from `init`, or from the last step.
            losses: this round's losses [experts].
            view: a `View`, for a rule that reads the round number, a key, sleepers or advice.
            outcome: what the advice tried to predict, if the view has advice.

        Returns:
            The next state, and the weights [experts] that were played before the losses were seen.
        """
        with without_view(self, "step") if view is None else nullcontext():
            feedback = self.feedback_for(state, view or View(), losses, outcome)
            return self._learn(state, feedback), feedback.weights

    # Games call `play` and `learn` through the methods below, which name the method at fault.

    @classmethod
    def _play_method(cls) -> str:
        """Return the name of the method that gives the weights."""
        return (
            "weights"
            if definition_depth(cls, "weights") < definition_depth(cls, "play")
            else "play"
        )

    def _play(self, state: State, view: View) -> jax.Array:
        """Return the weights of `play`, with any that it left on sleepers moved to the others."""
        with blame(self, self._play_method()):
            weights = jnp.asarray(self.play(state, view))
        if view.awake is None or weights.shape != view.awake.shape:  # the game reports a bad shape
            return weights
        handles_sleepers = self.knows_sleepers and self._defined_no_earlier(
            "knows_sleepers", "play"
        )
        if handles_sleepers or not defines(type(self), "play"):
            return weights
        moved = only_awake(weights, view.awake)
        if not self.on_simplex:
            return moved
        if inner_forecasters(self):  # see `_awake_logs`
            moved = jnp.where(jnp.where(view.awake, weights, 0).sum() == 0, 0, moved)
        return jnp.where(on_simplex(weights), moved, weights)  # the game refuses bad weights

    def _log_play(self, state: State, view: View) -> jax.Array:
        """Return the logarithms of what `_play` gives, as exactly as the class knows them."""
        cls = type(self)
        with blame(self, "log_weights"):
            if self._play_method() == "weights" and self.on_simplex and view.awake is not None:
                logs, total = self._awake_logs(state, view.awake)
                return jax.nn.log_softmax(logs) + jnp.log(total)
            if self._play_method() == "weights" and view.awake is None:
                return self._logs_of_weights(state)
            defined_with_play = defines(cls, "play") and defining_class(
                cls, "log_weights"
            ) is defining_class(cls, "play")
            needs_view = any(defines(type(inner), "play") for inner in inner_forecasters(self))
            if defined_with_play and view.awake is None and not needs_view:
                return self.log_weights(state)
        return jnp.log(self._play(state, view))

    def _move(self, state: State, view: View, weights: jax.Array) -> Move:
        """Return the move that these weights make, with its prediction if there is advice."""
        played_state = self._state_for_feedback(state)
        if view.advice is None:
            return Move(view, weights, None, played_state)
        check_predictions(self)
        with blame(self, "mix_advice"):
            return Move(view, weights, self.mix_advice(state, view, weights), played_state)

    # The default `play` works in logarithms, so that tiny weights count when the leader sleeps.

    @classmethod
    def _has_exact_logs(cls) -> bool:
        """Return whether `log_weights` describes `weights`, and not a parent's or `play`."""
        logs = definition_depth(cls, "log_weights")
        return logs <= definition_depth(cls, "weights") and logs != definition_depth(cls, "play")

    def _plays_logs(self) -> bool:
        """Return whether `log_weights` overrides the `weights` that the class inherits."""
        cls = type(self)
        overrides = defines(cls, "weights") and definition_depth(
            cls, "log_weights"
        ) < definition_depth(cls, "weights")
        return overrides and self._has_exact_logs() and self.on_simplex

    def _logs_of_weights(self, state: State) -> jax.Array:
        return self.log_weights(state) if self._has_exact_logs() else jnp.log(self.weights(state))

    def _awake_logs(self, state: State, awake: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the awake experts' log weights less the greatest, and the sum to scale them to.

        The sum is 1 if the rule's weights are probabilities. Otherwise it is 0 or NaN, so that
        renormalising does not hide the fault. If no awake expert has any weight, all get equal
        ones. In that case a rule with an inner forecaster is refused instead, through a sum of 0,
        because the inner forecaster may have had better weights to give.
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
        total = jnp.where(jnp.isnan(total), jnp.nan, abs(total - 1) <= _SIMPLEX_TOLERANCE)
        if inner_forecasters(self):
            total = jnp.where(greatest == -jnp.inf, 0, total)
        return jnp.where(greatest == -jnp.inf, equal, logs - greatest), total.astype(logs.dtype)


def on_simplex(weights: jax.Array) -> jax.Array:
    """Return whether weights are probabilities, using one pass since every round checks it."""
    return jnp.abs(_simplex_total(weights) - 1) <= _SIMPLEX_TOLERANCE


def _simplex_total(weights: jax.Array) -> jax.Array:
    """Return the sum of the weights, or infinity if one is negative."""
    return jnp.where(weights < -_SIMPLEX_TOLERANCE, jnp.inf, weights).sum()


def _refuse_ignored_methods(cls: type[Forecaster]) -> None:
    """Refuse a class that defines a method which no game would ever call."""
    refuse_bypassed(cls, "weights", "play", _PLAY_TEMPLATE)
    if not vars(defining_class(cls, "learn") or Forecaster).get("learn_calls_update"):
        refuse_bypassed(cls, "update", "learn", _LEARN_TEMPLATE)
    for name in ("step", "feedback_for"):
        if defines(cls, name):
            raise InputError(
                f"{cls.__name__}.{name} cannot be overridden, as simulate does not call it: write "
                "weights(self, state) and update(self, state, losses), or rename a helper"
            )
    for name in ("log_weights", "awake_state"):
        if (base := defining_class(cls, "play")) and definition_depth(cls, name) < definition_depth(
            cls, "play"
        ):
            refuse(
                cls, name, f"{base.__name__}.play gives the weights: write play(self, state, view)"
            )
