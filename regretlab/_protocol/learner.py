"""What all learners share: what they see of a round, and their hooks on the host."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from inspect import isfunction
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import numpy as np

from regretlab._maths.value import Array, Numeric, State
from regretlab._protocol.losses import Loss
from regretlab._protocol.overrides import depth
from regretlab._protocol.parameters import Parameters
from regretlab._protocol.rates import Tuned
from regretlab._protocol.setting import NoBound, Setting
from regretlab._util.errors import InputError, blame, unknown, warn


class View(NamedTuple):
    """What a learner sees before it plays. None marks what the regime does not have.

    Attributes:
        t: the round, from 1.
        awake: [experts], who takes part.
        advice: [experts], what each predicts; finite even where asleep.
        loss: the loss function of (prediction, outcome), where there is advice.
        key: for this round's random numbers. It is independent of the data.
        context: a bandit's side information.
        rounds: the horizon.
        domain: in a convex game, the set to play a point of.
    """

    t: Any = None
    awake: Any = None
    advice: Any = None
    loss: Loss | None = None
    key: Any = None
    context: Any = None
    rounds: Any = None
    domain: Any = None


class Feedback(NamedTuple):
    """What a learner sees after it has played. None marks what it is not shown.

    Attributes:
        losses: [experts]. One that is asleep is charged `paid`.
        weights: [experts], as played.
        paid: the learner's own loss.
        prediction: the learner's own, where there is advice.
        outcome: what was predicted; or the episode, for an episodic learner.
        view: what it saw before it played.
        arm: the one that a bandit played.
        risks: [experts], the expected losses. Only a `Metric` is shown them.
        point: [dimension], as played in a convex game.
        gradient: [dimension], of the loss at that point.
        state: the one that played the round, for a learner that sets `reads_played_state`.
    """

    losses: Any
    weights: Any
    paid: Any
    prediction: Any = None
    outcome: Any = None
    view: View = View()
    arm: Any = None
    risks: Any = None
    point: Any = None
    gradient: Any = None
    state: Any = None


class FastForm(NamedTuple):
    """Another learner that gives the same results sooner.

    Attributes:
        learner: its parameters are those of the learner that it stands for.
        dtype: the arithmetic that it runs in: "float32", "float64", or "mixed". The last gives it
            float32 parameters, and keeps its state and the losses in float64.
        safe: for each cell of the sweep, whether it meets the accuracy contract there.
        checked: False spares a pass in each round: weights are then checked at checkpoints only.
    """

    learner: "Learner"
    dtype: str
    safe: bool | np.bool_ | Array = True
    checked: bool = True


class Learner(Parameters):
    """What `simulate` needs of anything that it sweeps, whatever the feedback.

    The hooks run on the host. There each numeric field is a float64 array that broadcasts over the
    cells of the sweep, with a last axis of length 1 that leaves room for t.

    A subclass that changes the rule has no bound and no fast form but those that it states.
    """

    feedback_kind: ClassVar[str] = "full"
    bound_needs_range: ClassVar[bool] = True  # if so, `bound` is not asked on unbounded losses
    bound_holds: ClassVar[str] = "on every run"  # or "in expectation", "with high probability"
    bound_on: ClassVar[Literal["regret", "pseudo_regret"]] = "regret"
    knows_delay: ClassVar[bool] = False  # if not, late feedback voids its bounds and fast forms
    reads_played_state: ClassVar[bool] = False  # if so, each late round keeps the state that played

    _claims: ClassVar[tuple[str, ...]] = ("bound", "metric_bound", "fast_forms")
    _outside_rule: ClassVar[tuple[str, ...]] = (
        *("tuned", "for_setting"),  # these only choose the parameters
        *("bound_needs_range", "bound_holds", "bound_on", "knows_delay", "observe"),
    )

    def tuned(self, setting: Setting) -> Mapping[str, Numeric]:
        """Theory's value, by name, for each parameter that may be left out or `Tuned`."""
        return {}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        """The most regret after t rounds against `setting.switches` switches.

        It is NaN where unknown. Raise `NoBound` to say why.
        """
        name = type(self).__name__
        if changed := self._changed_rule():
            raise NoBound(f"{name} changes {changed}, and states no bound of its own")
        raise NoBound(f"{name} states no bound")

    def metric_bound(self, metric: Any, setting: Setting, t: np.ndarray) -> Numeric:
        """The most that a recorded `Metric` can be after t rounds, where a theorem says."""
        raise NoBound(f"the learner states no bound on {type(metric).__name__}")

    def for_setting(self, setting: Setting) -> Self:
        """The learner that will run, with numbers for all that was left out or `Tuned`.

        Extend it to refuse a setting, with `InputError`, or to take more from it.
        """
        return self.with_tuning(setting)

    def with_tuning(self, setting: Setting, **ready: object) -> Self:
        """Return a copy with the values of `tuned`, in which each held learner is tuned too.

        Fields named in `ready` take those values as they are. So a `for_setting` can tune a held
        learner for another setting, and still have the rest tuned for this one.
        """
        left = (n for n, spec in self._specs.items() if not spec.vector and n not in ready)
        values = {name: getattr(self, name) for name in left}
        changes: dict[str, object]
        changes = {n: v.for_setting(setting) for n, v in values.items() if isinstance(v, Learner)}
        wanted = {n: v for n, v in values.items() if v is None or isinstance(v, Tuned)}
        tuned = self._tuned_values(setting) if wanted else {}
        for name, value in wanted.items():
            if name in tuned:
                changes[name] = self._as_run(name, tuned[name], value)
            elif value is not None:
                owner = type(self).__name__
                raise InputError(f"{owner}.{name} is Tuned, but {owner}.tuned gives it no value")
        return self._replace(**changes, **ready)

    def fast_forms(self, setting: Setting) -> Iterable[FastForm]:
        """Yield the fast forms, fastest first. Other cells run this learner in float64."""
        return ()

    def observe(self, state: State) -> Mapping[str, Numeric]:
        """Return quantities of the rule by name, from the state that plays round t.

        Each is one number, or one for each expert. `record=["eta"]` makes the one called "eta" a
        variable of the result. It is traced by JAX, and runs only at the checkpoints.
        """
        return {}

    def played_state(self, state: State, feedback: Feedback) -> State:
        """Return the state that played the round, which under late feedback is older than `state`.

        It needs `reads_played_state`. Inside another learner, the state is found by its structure
        and shapes within that learner's own. Where none or several fit, `state` is returned.
        """

        def fits(part: Any) -> bool:
            return _shapes(part) == _shapes(state)

        found = list(filter(fits, jax.tree.leaves(feedback.state, fits)))
        return found[0] if len(found) == 1 else state

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the state after a round."""
        raise NotImplementedError("a learner must define learn(self, state, feedback)")

    @classmethod
    def _learn_method(cls) -> str:
        """Return the name of the method that gives the next state."""
        return "update" if depth(cls, "update") < depth(cls, "learn") else "learn"

    def _learn(self, state: State, feedback: Feedback) -> State:
        """Call `learn` for a game, and name the method at fault if it fails."""
        with blame(self, self._learn_method()):
            return self.learn(state, feedback)

    def _kept_for_feedback(self, state: State) -> State:
        """Return `state` if this learner, or one that it holds, will read it; and else None."""
        held = jax.tree.leaves(vars(self), lambda value: isinstance(value, Learner))
        wanted = any(isinstance(own, Learner) and own._kept_for_feedback(True) for own in held)
        return state if self.reads_played_state or wanted else None

    def _changed_rule(self) -> str | None:
        """Return the name of the nearest parent that states a bound, which this class has lost."""
        parents = (base for base in type(self).__mro__[1:] if base not in Learner.__mro__)
        return next((b.__name__ for b in parents if isfunction(vars(b).get("bound"))), None)

    def _fast_forms(self, setting: Setting) -> list[FastForm]:
        if not self._covers_delay(setting, "fast_forms"):
            return []
        with blame(self, "fast_forms"), np.errstate(all="ignore"):
            forms = list(self.fast_forms(setting))
        for form in forms:
            sound = isinstance(form, FastForm) and isinstance(form.learner, Learner)
            if not sound or form.dtype not in ("float32", "mixed", "float64"):
                raise InputError(
                    f"{type(self).__name__}.fast_forms must yield rl.FastForm(learner, dtype), "
                    f'with "float32", "mixed" or "float64", not {form!r:.80}'
                )
        return forms

    def _covers_delay(self, setting: Setting, hook: str) -> bool:
        """A hook that a subclass rewrites is not vouched for by its parent's `knows_delay`."""
        return not setting.staleness or (self._is_latest("knows_delay", hook) and self.knows_delay)

    def _metric_bound(self, metric: Any, setting: Setting, t: np.ndarray) -> Numeric:
        """A subclass that states another `bound` does not inherit `metric_bound`."""
        owner = type(self) if self._is_latest("metric_bound", "bound") else Learner
        return owner.metric_bound(self, metric, setting, t)

    @classmethod
    def _is_latest(cls, name: str, *others: str) -> bool:
        """Whether no subclass has defined one of the others since `name` was defined."""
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

    def _as_run(self, name: str, tuned: Numeric, given: Tuned | None) -> Numeric:
        """A tuned value, times any multiple, within its field's range and of its type."""
        spec, label = self._specs[name], f"{type(self).__name__}.{name}"
        if spec.integer:
            if np.size(tuned) != 1 or not (whole := float(np.ravel(tuned)[0])).is_integer():
                raise InputError(f"{label} must be tuned to one whole number, not {tuned!r:.80}")
            return int(whole)
        if spec.static:
            return tuned
        asked = np.asarray(tuned) * (1.0 if given is None else given.multiple)
        outside = np.extract((asked < spec.low) | (asked > spec.high), asked)
        if outside.size:
            warn(
                f"{label} is tuned to {outside[0]:.3g}, outside [{spec.low:g}, {spec.high:g}], "
                f"and runs at the nearer end: see {name}_used"
            )
        return np.clip(asked, spec.low, spec.high)


def _shapes(state: State) -> Any:
    leaves, structure = jax.tree.flatten(state)
    return structure, list(map(np.shape, leaves))


@contextmanager
def without_view(learner: Learner, method: str) -> Iterator[None]:
    """Run a method whose view is empty, and say so if it fails as it would on reading None."""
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
