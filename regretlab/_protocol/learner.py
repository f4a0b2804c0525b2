"""The base class of all learners, and the records of what they see in a round."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import isfunction
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np

from regretlab._maths.value import Array, MaybeArray, Numeric, State
from regretlab._protocol.losses import Loss
from regretlab._protocol.overrides import definition_depth
from regretlab._protocol.parameters import Parameters
from regretlab._protocol.rates import Tuned
from regretlab._protocol.setting import NoBound, Setting
from regretlab._util.errors import InputError, blame, unknown, warn

if TYPE_CHECKING:
    from regretlab._protocol.metric import Metric


class View(NamedTuple):
    """What a learner sees before it plays a round. A field is None if the regime lacks it.

    Attributes:
        t: the round, counted from 1.
        awake: booleans [experts], true for the experts that take part in this round.
        advice: each expert's prediction [experts]. It is finite even for one that is asleep.
        loss: the `Loss`, a function of (prediction, outcome), where there is advice.
        key: a JAX key for this round's random numbers. It is independent of the data.
        context: a bandit's side information.
        rounds: the horizon.
        domain: in a convex game, the set in which the point must lie.
    """

    t: MaybeArray = None
    awake: MaybeArray = None
    advice: MaybeArray = None
    loss: Loss | None = None
    key: MaybeArray = None
    context: MaybeArray = None
    rounds: MaybeArray = None
    domain: Any = None


class Feedback(NamedTuple):
    """What a learner sees after it has played a round. A field is None if the game hides it.

    Attributes:
        losses: the experts' losses [experts]. An expert that is asleep is charged `paid`.
        weights: the weights [experts] that were played.
        paid: the learner's loss.
        prediction: the learner's prediction, where there is advice.
        outcome: the value that the advice tried to predict; or an episodic learner's episode.
        view: the `View` that the learner saw before it played.
        arm: the arm that a bandit played.
        risks: the experts' expected losses [experts]. Only a `Metric` is shown them.
        point: the point [dimension] that was played in a convex game.
        gradient: the gradient [dimension] of the loss at that point.
        state: the state that played the round, for a learner that sets `reads_played_state`.
    """

    losses: MaybeArray
    weights: MaybeArray
    paid: MaybeArray
    prediction: MaybeArray = None
    outcome: Any = None
    view: View = View()
    arm: MaybeArray = None
    risks: MaybeArray = None
    point: MaybeArray = None
    gradient: MaybeArray = None
    state: State = None


class FastForm(NamedTuple):
    """A faster learner that gives the same results as another, as `fast_forms` yields it.

    Attributes:
        learner: the faster learner, with the same parameter values as the one that it replaces.
        dtype: its arithmetic: "float32", "float64" or "mixed". "mixed" gives it float32 parameters,
            and keeps its state and the losses in float64.
        safe: for each cell of the sweep, whether it meets the accuracy contract there. True by
            default.
        checked: whether its weights are checked in every round, as by default. False saves a pass
            over them, and they are then checked only at checkpoints.
    """

    learner: "Learner"
    dtype: str
    safe: bool | np.bool_ | Array = True
    checked: bool = True


class Learner(Parameters):
    """The base class of forecasters, bandits and convex learners.

    `tuned`, `bound`, `metric_bound`, `for_setting` and `fast_forms` run on the host. There each
    numeric field is a float64 array that broadcasts over the cells of the sweep, with a last axis
    of length 1 that leaves room for t.

    A subclass that changes how its parent plays or learns does not inherit the parent's bounds or
    fast forms.
    """

    feedback_kind: ClassVar[str] = "full"
    bound_needs_range: ClassVar[bool] = True  # if so, `bound` is skipped for unbounded losses
    bound_holds: ClassVar[str] = "on every run"  # or "in expectation", "with high probability"
    bound_on: ClassVar[Literal["regret", "pseudo_regret"]] = "regret"
    knows_delay: ClassVar[bool] = False  # if not, delay disables its bounds and fast forms
    reads_played_state: ClassVar[bool] = False  # if so, late feedback carries the state that played

    _claims: ClassVar[tuple[str, ...]] = ("bound", "metric_bound", "fast_forms")
    _outside_rule: ClassVar[tuple[str, ...]] = (
        *("tuned", "for_setting"),  # these only choose the parameters
        *("bound_needs_range", "bound_holds", "bound_on", "knows_delay", "observe"),
    )

    def tuned(self, setting: Setting) -> Mapping[str, Numeric]:
        """Return {name: value} for each parameter that theory can tune for this `Setting`.

        The values are used for parameters that were left out or given as `Tuned`.
        """
        return {}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        """Return an upper bound on regret, against a comparator with `setting.switches` switches.

        Args:
            setting: the `Setting` of the run.
            t: a NumPy array of the rounds after which the bound is wanted.

        Returns:
            The bound, which broadcasts over the cells and t. It is NaN where none is known.

        Raises:
            NoBound: no theorem applies. The message says why.
        """
        name = type(self).__name__
        if changed := self._parent_with_lost_bound():
            raise NoBound(f"{name} changes {changed}, and states no bound of its own")
        raise NoBound(f"{name} states no bound")

    def metric_bound(self, metric: "Metric", setting: Setting, t: np.ndarray) -> Numeric:
        """Return an upper bound on a recorded `Metric` after t rounds, or raise `NoBound`."""
        raise NoBound(f"the learner states no bound on {type(metric).__name__}")

    def for_setting(self, setting: Setting) -> Self:
        """Return the learner that will run, with numbers for parameters left out or `Tuned`.

        Extend it to refuse a setting with `InputError`, or to read more from the setting.
        """
        return self.with_tuning(setting)

    def with_tuning(self, setting: Setting, **ready: object) -> Self:
        """Return a copy with the values from `tuned`, in which inner learners are tuned too.

        Fields named in `ready` take the values given there. So `for_setting` can tune an inner
        learner for another setting, and still have the other fields tuned for this one.
        """
        names = (n for n, spec in self._specs.items() if not spec.vector and n not in ready)
        values = {name: getattr(self, name) for name in names}
        changes: dict[str, object]
        changes = {n: v.for_setting(setting) for n, v in values.items() if isinstance(v, Learner)}
        untuned = {n: v for n, v in values.items() if v is None or isinstance(v, Tuned)}
        tuned = self._tuned_values(setting) if untuned else {}
        for name, value in untuned.items():
            if name in tuned:
                changes[name] = self._final_value(name, tuned[name], value)
            elif value is not None:
                owner = type(self).__name__
                raise InputError(f"{owner}.{name} is Tuned, but {owner}.tuned gives it no value")
        return self._replace(**changes, **ready)

    def fast_forms(self, setting: Setting) -> Iterable[FastForm]:
        """Yield each `FastForm`, fastest first. A cell with no safe one runs this in float64."""
        return ()

    def observe(self, state: State) -> Mapping[str, Numeric]:
        """Return quantities of the rule by name, from the state that plays round t.

        Each is one number, or one for each expert, arm or coordinate of a convex game.
        `record=["eta"]` makes the one called "eta" a variable of the result. This method is traced
        by JAX, and runs only at the checkpoints.
        """
        return {}

    def played_state(self, state: State, feedback: Feedback) -> State:
        """Return the state that played the round, which under late feedback is older than `state`.

        The class must set `reads_played_state`. Inside another learner, this learner's part of the
        outer state is recognised by its structure and shapes. If no part or several parts match,
        `state` is returned.
        """

        def has_same_shapes(part: State) -> bool:
            return _shapes(part) == _shapes(state)

        matches = list(filter(has_same_shapes, jax.tree.leaves(feedback.state, has_same_shapes)))
        return matches[0] if len(matches) == 1 else state

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the state after a round."""
        raise NotImplementedError("a learner must define learn(self, state, feedback)")

    @classmethod
    def _learn_method(cls) -> str:
        """Return the name of the method that gives the next state."""
        return (
            "update"
            if definition_depth(cls, "update") < definition_depth(cls, "learn")
            else "learn"
        )

    def _learn(self, state: State, feedback: Feedback) -> State:
        """Call `learn` for a game, and name the method at fault if it fails."""
        with blame(self, self._learn_method()):
            return self.learn(state, feedback)

    def _state_for_feedback(self, state: State) -> State:
        """Return `state` if this learner or an inner one reads the played state, or else None."""
        values = jax.tree.leaves(vars(self), lambda value: isinstance(value, Learner))
        inner = (value for value in values if isinstance(value, Learner))
        inner_reads = any(learner._state_for_feedback(True) for learner in inner)
        return state if self.reads_played_state or inner_reads else None

    def _parent_with_lost_bound(self) -> str | None:
        """Return the name of the nearest parent that states a bound, which this class has lost."""
        parents = (base for base in type(self).__mro__[1:] if base not in Learner.__mro__)
        return next((b.__name__ for b in parents if isfunction(vars(b).get("bound"))), None)

    def _fast_forms(self, setting: Setting) -> list[FastForm]:
        if not self._covers_delay(setting, "fast_forms"):
            return []
        with blame(self, "fast_forms"), np.errstate(all="ignore"):
            forms = list(self.fast_forms(setting))
        for form in forms:
            well_formed = isinstance(form, FastForm) and isinstance(form.learner, Learner)
            if not well_formed or form.dtype not in ("float32", "mixed", "float64"):
                raise InputError(
                    f"{type(self).__name__}.fast_forms must yield rl.FastForm(learner, dtype), "
                    f'with "float32", "mixed" or "float64", not {form!r:.80}'
                )
        return forms

    def _covers_delay(self, setting: Setting, hook: str) -> bool:
        """Return whether the method named `hook` is valid for the setting's delay, if any.

        A parent's `knows_delay` does not extend to a method that a subclass has overridden.
        """
        return not setting.staleness or (
            self._defined_no_earlier("knows_delay", hook) and self.knows_delay
        )

    def _metric_bound(self, metric: "Metric", setting: Setting, t: np.ndarray) -> Numeric:
        """Call `metric_bound`, unless a subclass has since overridden `bound`."""
        owner = type(self) if self._defined_no_earlier("metric_bound", "bound") else Learner
        return owner.metric_bound(self, metric, setting, t)

    @classmethod
    def _defined_no_earlier(cls, name: str, *others: str) -> bool:
        """Return whether no subclass has overridden one of `others` since `name` was defined."""
        return next(n for base in cls.__mro__ for n in (name, *others) if n in vars(base)) == name

    def _tuned_values(self, setting: Setting) -> Mapping[str, Numeric]:
        with blame(self, "tuned"):
            tuned = self.tuned(setting)
        hook = f"{type(self).__name__}.tuned"
        if not isinstance(tuned, Mapping):
            raise InputError(f"{hook} must return {{name: value}}, not {type(tuned).__name__}")
        for name in tuned.keys() - self._specs.keys():
            raise InputError(f"{hook} gives an {unknown('parameter', name, self._specs)}")
        return tuned

    def _final_value(self, name: str, tuned: Numeric, given: Tuned | None) -> Numeric:
        """Return a tuned value times any `Tuned` multiple, clipped to its field's range.

        An integer field or a static field takes the tuned value as it is.
        """
        spec, label = self._specs[name], f"{type(self).__name__}.{name}"
        if spec.integer:
            if np.size(tuned) != 1 or not (whole := float(np.ravel(tuned)[0])).is_integer():
                raise InputError(f"{label} must be tuned to one whole number, not {tuned!r:.80}")
            return int(whole)
        if spec.static:
            return tuned
        scaled = np.asarray(tuned) * (1.0 if given is None else given.multiple)
        outside = np.extract((scaled < spec.low) | (scaled > spec.high), scaled)
        if outside.size:
            warn(
                f"{label} is tuned to {outside[0]:.3g}, outside [{spec.low:g}, {spec.high:g}], "
                f"and runs at the nearer end: see {name}_used"
            )
        return np.clip(scaled, spec.low, spec.high)


def _shapes(state: State) -> tuple[object, list[tuple[int, ...]]]:
    leaves, structure = jax.tree.flatten(state)
    return structure, list(map(np.shape, leaves))


@contextmanager
def without_view(learner: Learner, method: str) -> Iterator[None]:
    """Wrap a call with an empty `View`, and add a hint to errors that reading None would cause."""
    try:
        with blame(learner, method):
            yield
    except InputError as error:
        if not isinstance(error.__cause__, AttributeError | TypeError):
            raise
        raise InputError(
            f"{error}. It was given no round number, key or advice: if it needs them, call play, "
            "learn or step with an rl.View"
        ) from error
