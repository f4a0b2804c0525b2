"""The base class of bandits, which see only the result of their own action."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._maths.arms import draw_arm
from regretlab._maths.value import MaybeArray, State
from regretlab._protocol.learner import Feedback, Learner, View, without_view
from regretlab._protocol.overrides import (
    defines,
    defining_class,
    definition_depth,
    refuse,
    refuse_bypassed,
)
from regretlab._protocol.stream import Stream
from regretlab._util.errors import blame, warn

_PLAY_TEMPLATE = """\
    def play(self, state, view):
        return super().play(state, view)"""
_LEARN_TEMPLATE = """\
    def learn(self, state, feedback):
        return super().learn(state, feedback._replace(paid=feedback.paid))"""


class Choice(NamedTuple):
    """The result of a bandit's `play`. If the arm is None, the game draws it from the weights."""

    arm: MaybeArray
    weights: MaybeArray


class Bandit(Learner):
    """The base class of rules that play one arm a round and see only that arm's loss.

    Declare parameters as annotated fields, and write three methods with JAX, for one round of one
    run: `init`; one of `weights`, `choose` and `play`; and either `update` or `learn`. Games call
    only `play` and `learn`, whose defaults call the simpler methods. `tuned` and `bound` are
    optional. By default a bound is taken to be on the mean of `regret`.

    Attributes:
        feedback_kind: "bandit" by default. The other kinds have side information in `view.context`:
            "contextual" has the policies' advice [policies, arms], "linear" has features [arms,
            dimension], and "episodic" has costs [steps, states, actions]. `init` is then given
            zeros of that shape in place of the number of arms.

    Example:
        This rule plays the arm that has lost least in total, so it tries the bad arm only once.

        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> class LeastTotal(rl.Bandit):
        ...     def init(self, arms):
        ...         return jnp.zeros(arms)
        ...
        ...     def choose(self, totals, key):
        ...         return totals.argmin()
        ...
        ...     def update(self, totals, arm, loss):
        ...         return totals.at[arm].add(loss)
        >>> result = rl.simulate(LeastTotal(), rl.IID([1.0, 0.0]), rounds=100, seeds=1)
        >>> result.regret.sel(t=100).item()
        1.0
    """

    feedback_kind: ClassVar[str] = "bandit"
    bound_holds: ClassVar[str] = "in expectation"

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        for simple in ("weights", "choose"):
            refuse_bypassed(cls, simple, "play", _PLAY_TEMPLATE)
        refuse_bypassed(cls, "update", "learn", _LEARN_TEMPLATE)
        _check_weights_beside_choose(cls)

    def init(self, arms: Any) -> State:
        """Return the state before round 1, any pytree of arrays, given the number of arms."""
        raise NotImplementedError("a bandit must define init(self, arms)")

    def weights(self, state: State) -> jax.Array:
        """Return the probabilities [arms] from which the game draws this round's arm.

        In a class that writes only `play`, this calls it with an empty view.
        """
        weights = (
            self._play_without_view(state, View()).weights if defines(type(self), "play") else None
        )
        if weights is None:
            raise NotImplementedError("a bandit must define weights(self, state) or choose")
        return weights

    def choose(self, state: State, key: jax.Array) -> jax.Array:
        """Return this round's arm, counted from 0. `key` is a JAX key independent of the data.

        By default the arm is drawn from `weights`, or else comes from `play`.
        """
        if defines(type(self), "weights") or not defines(type(self), "play"):
            return draw_arm(self.weights(state), jax.random.uniform(key))
        arm, weights = self._play_without_view(state, View(key=key))
        return draw_arm(weights, jax.random.uniform(key)) if arm is None else arm

    def play(self, state: State, view: View) -> Any:
        """Return an arm, the probabilities to draw one from, or a pair of both.

        A contextual learner's probabilities are over the policies. An episodic learner gives its
        policy [steps, states], alone or paired with its optimistic cost [states] from each state.
        """
        if self._simple_play_method() == "choose":
            return self.choose(state, Stream.of(view.key).key())
        return self.weights(state)

    def update(self, state: State, arm: jax.Array, loss: jax.Array) -> State:
        """Return the state after `arm` was played and lost `loss`.

        In a class that writes only `learn`, this calls it with an empty view.
        """
        if not defines(type(self), "learn"):
            raise NotImplementedError(
                "a bandit must define update(self, state, arm, loss) or learn"
            )
        with without_view(self, "learn"):
            weights = None if self._play_method() == "choose" else self._play(state, View()).weights
            return self.learn(state, Feedback(None, weights, loss, arm=arm))

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the next state. Write this in place of `update` to read more of the round."""
        return self.update(state, feedback.arm, feedback.paid)

    @classmethod
    def _simple_play_method(cls) -> str:
        """Return the name of the more derived of `choose` and `weights`."""
        return (
            "choose"
            if definition_depth(cls, "choose") < definition_depth(cls, "weights")
            else "weights"
        )

    @classmethod
    def _play_method(cls) -> str:
        """Return the name of the method that gives the arm or its probabilities."""
        return "play" if defines(cls, "play") else cls._simple_play_method()

    def _play(self, state: State, view: View) -> Choice:
        """Call `play` for a game and return a `Choice`. An error names the method at fault."""
        method = self._play_method()
        with blame(self, method):
            played = self.play(state, view)
            if method == "play" and isinstance(played, tuple):
                return Choice(*map(jnp.asarray, played))
            played = jnp.asarray(played)
        is_arm = played.dtype.kind in "iu" if method == "play" else method == "choose"
        return Choice(played, None) if is_arm else Choice(None, played)

    def _play_without_view(self, state: State, view: View) -> Choice:
        with without_view(self, "play"):
            return self._play(state, view)

    def _update_reads_weights(self, arms: int) -> bool:
        """Trace `update`, if the class learns through it, and return whether it calls `weights`."""
        if self._learn_method() != "update" or self.feedback_kind != "bandit":
            return False
        calls: list[State] = []

        def update(bandit: Bandit) -> State:
            def weights(state: State) -> jax.Array:
                calls.append(state)
                return bandit.weights(state)

            instrumented = bandit._replace(weights=weights)
            return instrumented.update(bandit.init(arms), jnp.zeros((), int), jnp.zeros(()))

        with jax.enable_x64(True), blame(self, "update"):
            jax.eval_shape(update, self.first_cell())
        return bool(calls)


def _check_weights_beside_choose(cls: type[Bandit]) -> None:
    """Refuse a class with both `weights` and `choose`, and warn if `weights` hides a `choose`."""
    if (base := defining_class(cls, "choose")) is None:
        return
    if defining_class(cls, "weights") is base:
        remedy = "keep only one of the two, or rename a helper"
        refuse(cls, "weights", f"{base.__name__}.choose takes its place: {remedy}")
    if "weights" in vars(cls) and cls._play_method() == "weights":
        warn(
            f"arms are drawn from {cls.__name__}.weights, so {base.__name__}.choose does not "
            "run. If that calls these weights, rename them in both classes. Otherwise write "
            "play(self, state, view) in their place, which gives no warning"
        )
