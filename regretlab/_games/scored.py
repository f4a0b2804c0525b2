"""The base class of games between a learner and a regime, which draws the data and keeps score."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from regretlab._games.comparators.oracle import empty_table, extend_table, least_losses
from regretlab._games.lateness import Late
from regretlab._maths.accuracy import FLOAT32_INTEGERS
from regretlab._maths.value import MaybeArray, Memory, Number, Numeric, PyTree, State
from regretlab._protocol.game import Game, Labels
from regretlab._protocol.learner import Feedback, Learner, View
from regretlab._protocol.metric import Metric
from regretlab._protocol.parameters import field
from regretlab._protocol.regime import Extent, Regime, Round, with_gaps
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import DATA, LEARNER, key_of, seed_stream
from regretlab._util.errors import InputError, blame

ILLEGAL_MOVE = -math.inf  # the total loss of a learner that has made an illegal move


class Score(NamedTuple):
    """A run's totals so far. A field is None if it is not being kept.

    All but the oracle's table are float64, whatever the learner's precision.
    """

    loss: jax.Array
    oracle: jax.Array  # [budget + 1, experts]
    pseudo_regret: jax.Array
    log_ratio: jax.Array
    max_regret: jax.Array | None
    loss_span: jax.Array | None  # the least and the greatest loss so far
    metrics: tuple[State, ...] = ()


class AssumedRange(NamedTuple):
    """The range in which bounds assume that the losses, as seen in `_loss_span`, will stay."""

    low: float
    high: float
    outside: str  # the message for a run that leaves the range
    missing: str  # the message for a run whose span is NaN


class ScoredGame(Game, kw_only=True):
    """The base class of games between a learner and a regime.

    A subclass writes `start`, `act` and `measure`. Its carry is a named tuple with the learner's
    state in the field `state`.
    """

    learner: Any
    name: str  # the user's learner, for messages, even when a fast form runs in its place
    regime: Regime
    seed: Number
    rounds: Number
    experts: int
    budgets: tuple[int, ...] = field(static=True, vector=True)
    record: tuple[str, ...] = field(default=(), static=True, vector=True)
    observed: tuple[str, ...] = field(default=(), static=True, vector=True)  # keys of `observe`
    metrics: tuple[Metric, ...] = ()
    delay: int = 0
    update_every: int = 1
    dtype: str = "float64"  # of the learner's state and arithmetic
    mixed: bool = False  # whether the learner's parameters are float32 although its state is not
    oracle_dtype: str = "float64"
    checked: bool = True  # whether weights are checked between checkpoints too
    finite: bool = False  # whether every loss is sure to be finite
    unborn: bool = False  # whether the comparator is barred from experts that are not awake

    labels: ClassVar[Labels] = {
        "loss": ((), "total loss"),
        "regret": ((), "regret"),
        "tracking_regret": (("budget",), "tracking regret"),
        "excess_risk": ((), "excess risk"),
        "pseudo_regret": ((), "pseudo-regret"),
        "log_likelihood_ratio": ((), "log likelihood ratio"),
        "weights": (("expert",), "weight"),
        "log_weights": (("expert",), "log weight"),
        "prediction": ((), "prediction"),
        "risk": ((), "risk"),
        "dot_risk": ((), "risk of a drawn expert"),
        "bayes_risk": ((), "Bayes risk"),
        "losses": (("expert",), "expert's loss"),
        "expert_loss": (("expert",), "expert's total loss"),
        "expert_risk": (("expert",), "expert's risk"),
        "max_regret": ((), "greatest regret so far"),
        "_loss_span": (("_end",), ""),
    }

    @classmethod
    def of(cls, setting: Setting, budgets: tuple[int, ...], **fields: Any) -> Self:
        """Create the game for a setting, with the narrowest oracle table that is still exact."""
        integer_totals = setting.binary and setting.rounds < FLOAT32_INTEGERS
        keeps_range = fields["regime"].keeps_range
        fits_float32 = integer_totals and (fields.get("dtype") == "float32" or keeps_range)
        fits_int16 = integer_totals and keeps_range and setting.rounds < 2**15
        return cls(
            rounds=np.int64(setting.rounds),
            experts=setting.experts,
            # No sequence has more than n − 1 switches to spend.
            budgets=tuple(min(k, setting.rounds - 1) for k in budgets),
            delay=min(setting.delay, setting.rounds),
            update_every=setting.update_every,
            oracle_dtype="int16" if fits_int16 else "float32" if fits_float32 else "float64",
            finite=(setting.bounded or setting.gaussian) and keeps_range,
            unborn=setting.cohort is not None,
            **fields,
        )

    @classmethod
    def watch(cls, learner: Learner, setting: Setting) -> AssumedRange:
        """Return the range that bounds assume of this game's losses."""
        low, high = setting.loss_range or (-math.inf, math.inf)
        other = ", or losses that are not its `loss` of its advice," if setting.advice else ""
        outside = f"the losses left the regime's loss_range, [{low:g}, {high:g}]"
        return AssumedRange(low, high, outside, f"NaN losses{other}")

    def from_round(self, first: int) -> Self:
        """Return a batch's game, adjusted for a score that restarts at round `first`."""
        return self

    @property
    def rounded_learner(self) -> Any:
        """The learner, with its parameters in the precision that it plays in."""
        return cast_floats(self.learner, "float32" if self.mixed else self.dtype)

    @property
    def extent(self) -> Extent:
        return Extent(self.rounds, self.experts, self.seed)

    def start_data(self) -> Memory:
        """Return the regime's memory before round 1."""
        return self.regime._start(seed_stream(self.seed, DATA).branch(0), self.extent)

    def draw(self, memory: Memory, t: jax.Array) -> tuple[Memory, Round]:
        stream = seed_stream(self.seed, DATA).branch(t)
        memory, data = self.regime._draw(memory, stream, t, self.extent)
        return memory, with_gaps(data, self.dtype)

    def view(self, t: jax.Array, **fields: Any) -> View:
        key = key_of(seed_stream(self.seed, LEARNER).branch(t))
        return View(t, key=key, rounds=self.rounds, **fields)

    def act(self, carry: PyTree, data: PyTree, t: jax.Array) -> tuple[PyTree, Feedback]:
        """Play and score round t without learning, and return the carry and the feedback."""
        raise NotImplementedError

    def round(self, carry: PyTree, data: PyTree, t: jax.Array) -> tuple[PyTree, Feedback]:
        """Play, score and learn from round t, and return the carry and the feedback."""
        carry, feedback = self.act(carry, data, t)
        return carry._replace(state=self.next_state(carry.state, feedback)), feedback

    def play(self, carry: PyTree, data: PyTree, t: jax.Array) -> PyTree:
        return self.round(carry, data, t)[0]

    def first_state(self, argument: Any) -> State:
        """Return the learner's `init(argument)`, inside a `Late` if its feedback is delayed."""
        learner = self.rounded_learner
        with blame(learner, "init"):
            state = cast_floats(learner.init(argument), self.dtype)
        if (self.delay, self.update_every) == (0, 1):
            return state
        shapes = jax.eval_shape(self._replace(delay=0, update_every=1)._first_feedback)
        return Late.before_play(state, shapes, self.delay, self.update_every)

    def current(self, state: State) -> State:
        """Return the learner's state that plays the next round, unwrapped from any `Late`."""
        return state.playing if isinstance(state, Late) else state

    def next_state(self, state: State, feedback: Feedback) -> State:
        """Return the state after a round's feedback, which is queued first if there is a delay."""
        feedback = self._cast_feedback(feedback)
        if isinstance(state, Late):
            return state.after(
                feedback, self.delay, self.update_every, self._learn_round, self.view
            )
        return self._learn_round(state, feedback)

    def _first_feedback(self) -> Feedback:
        """Play round 1 from the initial state, and return the feedback that the learner gets."""
        (memory, carry), t = self.start(), jnp.ones((), int)
        return self._cast_feedback(self.act(carry, self.draw(memory, t)[1], t)[1])

    def _cast_feedback(self, feedback: Feedback) -> Feedback:
        if feedback.losses is None:
            return feedback
        return feedback._replace(losses=feedback.losses.astype(self.dtype))

    def _learn_round(self, state: State, feedback: Feedback) -> State:
        learner = self.rounded_learner
        next_state = learner._learn(state, feedback)
        return cast_floats(learner.carried(state, next_state, learner._learn_method()), self.dtype)

    def initial_score(self) -> Score:
        zero, dtype = jnp.zeros(()), self.oracle_dtype
        if dtype not in ("float64", self.dtype) and self._has_sleepers():
            dtype = self.dtype  # sleepers are charged the learner's loss, which is not an integer
        return Score(
            loss=zero,
            oracle=empty_table(self.experts, max(self.budgets), dtype),
            pseudo_regret=zero,
            log_ratio=zero,
            max_regret=zero - jnp.inf if "max_regret" in self.record else None,
            loss_span=None if self.regime.keeps_range else jnp.array([jnp.inf, -jnp.inf]),
            metrics=tuple(metric._init(self.experts) for metric in self.metrics),
        )

    def _has_sleepers(self) -> bool:
        first = partial(ScoredGame.draw, self, t=jnp.ones((), int))
        return jax.eval_shape(lambda: first(self.start_data())[1].awake) is not None

    def add_round(
        self, score: Score, data: Round, paid: jax.Array, excess: jax.Array | None
    ) -> Score:
        """Return the score after a round with this loss `paid` and this `excess` risk."""
        losses = data.losses
        if data.awake is not None:
            losses = jnp.where(data.awake, losses, jnp.inf if self.unborn else paid)
        score = score._replace(loss=score.loss + paid, oracle=extend_table(score.oracle, losses))
        if excess is not None:
            score = score._replace(pseudo_regret=score.pseudo_regret + excess)
        if data.log_ratio is not None:
            score = score._replace(log_ratio=score.log_ratio + data.log_ratio)
        if score.max_regret is not None:
            regret = score.loss - score.oracle[0].min()
            score = score._replace(max_regret=jnp.maximum(score.max_regret, regret))
        if score.loss_span is not None:
            checked_losses = self._losses_matching_advice(data)
            least = jnp.minimum(score.loss_span[0], checked_losses.min())
            greatest = jnp.maximum(score.loss_span[1], checked_losses.max())
            if data.awake is not None:  # NaN at this end alone marks a round with nobody awake
                greatest = jnp.where(data.awake.any(), greatest, jnp.nan)
            score = score._replace(loss_span=jnp.stack([least, greatest]))
        return score

    def update_metrics(self, score: Score, feedback: Feedback, data: Round) -> Score:
        """Return the score after each metric has seen the whole round, in float64."""
        if not self.metrics:
            return score
        arrays = {name: getattr(feedback, name) for name in ("losses", "weights", "paid")}
        feedback = feedback._replace(**cast_floats(arrays, float), risks=data.risks)
        states = zip(self.metrics, score.metrics, strict=True)
        return score._replace(
            metrics=tuple(metric._update(state, feedback) for metric, state in states)
        )

    def _losses_matching_advice(self, data: Round) -> jax.Array:
        """Return the losses, with NaN for any that is not the loss of its expert's advice."""
        if data.advice is None:
            return data.losses
        agree = jnp.isclose(data.losses, self.regime._loss()(data.advice, data.outcome))
        return jnp.where(agree if data.awake is None else agree | ~data.awake, data.losses, jnp.nan)

    def variables(
        self, score: Score, data: Round, excess: jax.Array | None, optional: dict[str, MaybeArray]
    ) -> dict[str, jax.Array]:
        """Return a checkpoint's variables, given the score after its round.

        `optional` holds further variables of the game, which are returned only if `record` names
        them.
        """
        best = least_losses(score.oracle)
        variables = {
            "loss": score.loss,
            "regret": score.loss - best[0],
            "tracking_regret": score.loss - jnp.stack([best[k] for k in self.budgets]),
        }
        optional = optional | {
            "losses": jnp.where(_awake_mask(data), data.losses.astype(float), jnp.nan),
            "expert_loss": score.oracle[0].astype(float),
            "max_regret": score.max_regret,
            "bayes_risk": data.bayes_risk,
        }
        if excess is not None:
            variables |= {"excess_risk": excess, "pseudo_regret": score.pseudo_regret}
            optional |= _risk_variables(data, excess, optional.get("weights"))
        if data.log_ratio is not None:
            variables["log_likelihood_ratio"] = score.log_ratio
        if score.loss_span is not None:
            variables["_loss_span"] = score.loss_span
        return variables | self.recorded(optional, score.metrics)

    def recorded(
        self, optional: dict[str, MaybeArray], states: tuple[State, ...]
    ) -> dict[str, jax.Array]:
        """Return the optional variables that `record` names, and the value of each metric."""
        variables = {}
        for name in self.record:
            if optional.get(name) is None:
                pairing = f"{self.name} on {type(self.regime).__name__}"
                known = sorted(name for name, value in optional.items() if value is not None)
                raise InputError(f"record: {pairing} has no {name!r}, only {', '.join(known)}")
            variables[name] = optional[name]
        for metric, state in zip(self.metrics, states, strict=True):
            variables[metric._variable()] = metric._value(state, self.experts)
        return variables

    def observations(self, state: State) -> dict[str, jax.Array]:
        """Return the recorded quantities of the learner, from the state before their round."""
        quantities, variables = self.observable(state) if self.observed else {}, {}
        for name in filter(quantities.__contains__, self.observed):
            with blame(self.learner, "observe"):
                variables[name] = jnp.asarray(quantities[name], float)
            if variables[name].shape not in ((), (self.experts,)):
                raise InputError(
                    f"{self.name}.observe must give one number or shape ({self.experts},) as "
                    f"{name!r}, not shape {variables[name].shape}"
                )
        return variables

    def observable(self, state: State) -> Mapping[str, Numeric]:
        """Return all that the learner's `observe` gives, in float64."""
        learner, state = cast_floats((self.learner, self.current(state)), float)
        with blame(learner, "observe"):
            quantities = learner.observe(state)
        if not isinstance(quantities, Mapping):
            kind = type(quantities).__name__
            raise InputError(f"{self.name}.observe must return {{name: value}}, not {kind}")
        return quantities


def mark_illegal(score: Score, legal: jax.Array) -> Score:
    """Set the total loss to `ILLEGAL_MOVE` unless `legal`. Later rounds cannot undo that."""
    return score._replace(loss=jnp.where(legal, score.loss, ILLEGAL_MOVE))


def cast_floats(tree: PyTree, dtype: DTypeLike) -> PyTree:
    """Return a pytree with every leaf as a JAX array, and the floating-point ones in `dtype`."""

    def cast(leaf: Numeric) -> jax.Array:
        leaf = jnp.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast, tree)


def _awake_mask(data: Round) -> jax.Array | bool:
    return True if data.awake is None else data.awake


def _risk_variables(
    data: Round, excess: jax.Array, weights: jax.Array | None
) -> dict[str, MaybeArray]:
    if data.risks is None:
        return {}
    awake = _awake_mask(data)
    lowest = jnp.where(awake, data.risks, jnp.inf).min()
    return {
        "risk": lowest + excess,
        "dot_risk": None if weights is None else lowest + (weights * data.gaps).sum(),
        "expert_risk": jnp.where(awake, data.risks, jnp.nan),
    }
