"""What every game with a learner and a regime shares: its fields, its data and its score."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._games.comparators.oracle import empty_table, extended, least_losses
from regretlab._games.lateness import Late
from regretlab._maths.accuracy import FLOAT32_INTEGERS
from regretlab._maths.value import Number, State
from regretlab._protocol.game import Game, Labels
from regretlab._protocol.learner import Feedback, View
from regretlab._protocol.metric import Metric
from regretlab._protocol.parameters import field
from regretlab._protocol.regime import Extent, Regime, Round, with_gaps
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import DATA, LEARNER, key_of, seed_stream
from regretlab._util.errors import InputError, blame

ILLEGAL_MOVE = -math.inf  # the total loss of a learner that has made an illegal move


class Score(NamedTuple):
    """Running totals, in float64 whatever the learner's arithmetic. None marks one not kept."""

    loss: jax.Array
    oracle: jax.Array  # [budget + 1, experts]
    pseudo_regret: jax.Array
    log_ratio: jax.Array
    max_regret: jax.Array | None
    loss_span: jax.Array | None  # the least and the greatest loss so far
    metrics: tuple[State, ...] = ()


class AssumedRange(NamedTuple):
    """The range that bounds assume of `_loss_span`, and what to say if it leaves that or is NaN."""

    low: float
    high: float
    outside: str
    missing: str


class ScoredGame(Game, kw_only=True):
    """A subclass writes `start`, `act` and `measure`, with a carry that has the field `state`."""

    learner: Any
    name: str  # for messages: that of the learner that a fast form stands for
    regime: Regime
    seed: Number
    rounds: Number
    experts: int
    budgets: tuple[int, ...] = field(static=True, vector=True)
    record: tuple[str, ...] = field(default=(), static=True, vector=True)
    observed: tuple[str, ...] = field(default=(), static=True, vector=True)  # of `observe`
    metrics: tuple[Metric, ...] = ()
    delay: int = 0
    update_every: int = 1
    dtype: str = "float64"  # of the learner
    mixed: bool = False  # whether its parameters are float32 all the same
    oracle_dtype: str = "float64"
    checked: bool = True  # whether weights are checked between checkpoints too
    finite: bool = False  # whether losses are sure to be
    unborn: bool = False  # whether an expert that is not awake is barred to the comparator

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
        """The game in a setting, with the comparator and the arithmetic that suit it."""
        whole = setting.binary and setting.rounds < FLOAT32_INTEGERS
        sure = fields["regime"].keeps_range
        exact = whole and (fields.get("dtype") == "float32" or sure)
        counted = whole and sure and setting.rounds < 2**15
        return cls(
            rounds=np.int64(setting.rounds),
            experts=setting.experts,
            # No sequence has more than n − 1 switches to spend.
            budgets=tuple(min(k, setting.rounds - 1) for k in budgets),
            delay=min(setting.delay, setting.rounds),
            update_every=setting.update_every,
            oracle_dtype="int16" if counted else "float32" if exact else "float64",
            finite=(setting.bounded or setting.gaussian) and sure,
            unborn=setting.cohort is not None,
            **fields,
        )

    @classmethod
    def watch(cls, learner: Any, setting: Setting) -> AssumedRange:
        low, high = setting.loss_range or (-math.inf, math.inf)
        other = ", or losses that are not its `loss` of its advice," if setting.advice else ""
        outside = f"the losses left the regime's loss_range, [{low:g}, {high:g}]"
        return AssumedRange(low, high, outside, f"NaN losses{other}")

    def from_round(self, first: int) -> Self:
        """A batch's game, for a score that is wiped before round `first`."""
        return self

    @property
    def rounded_learner(self) -> Any:
        """The learner, with its parameters in the precision that it plays in."""
        return cast_floats(self.learner, "float32" if self.mixed else self.dtype)

    @property
    def extent(self) -> Extent:
        return Extent(self.rounds, self.experts, self.seed)

    def start_data(self) -> Any:
        return self.regime._start(seed_stream(self.seed, DATA).branch(0), self.extent)

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Round]:
        stream = seed_stream(self.seed, DATA).branch(t)
        memory, data = self.regime._draw(memory, stream, t, self.extent)
        return memory, with_gaps(data, self.dtype)

    def view(self, t: jax.Array, **seen: Any) -> View:
        key = key_of(seed_stream(self.seed, LEARNER).branch(t))
        return View(t, key=key, rounds=self.rounds, **seen)

    def act(self, carry: Any, data: Any, t: jax.Array) -> tuple[Any, Feedback]:
        """Plays and scores round t, but learns nothing: the carry, and what the learner is due."""
        raise NotImplementedError

    def round(self, carry: Any, data: Any, t: jax.Array) -> tuple[Any, Feedback]:
        carry, feedback = self.act(carry, data, t)
        return carry._replace(state=self.next_state(carry.state, feedback)), feedback

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        return self.round(carry, data, t)[0]

    def first_state(self, argument: Any) -> State:
        learner = self.rounded_learner
        with blame(learner, "init"):
            state = cast_floats(learner.init(argument), self.dtype)
        if (self.delay, self.update_every) == (0, 1):
            return state
        shapes = jax.eval_shape(self._replace(delay=0, update_every=1)._first_feedback)
        return Late.before_play(state, shapes, self.delay, self.update_every)

    def current(self, state: State) -> State:
        """The learner's own state, to play from."""
        return state.playing if isinstance(state, Late) else state

    def next_state(self, state: State, feedback: Feedback) -> State:
        feedback = self._as_learned(feedback)
        if isinstance(state, Late):
            return state.after(feedback, self.delay, self.update_every, self._learned, self.view)
        return self._learned(state, feedback)

    def _first_feedback(self) -> Feedback:
        (memory, carry), t = self.start(), jnp.ones((), int)
        return self._as_learned(self.act(carry, self.draw(memory, t)[1], t)[1])

    def _as_learned(self, feedback: Feedback) -> Feedback:
        if feedback.losses is None:
            return feedback
        return feedback._replace(losses=feedback.losses.astype(self.dtype))

    def _learned(self, state: State, feedback: Feedback) -> State:
        learner = self.rounded_learner
        later = learner._learn(state, feedback)
        return cast_floats(learner.carried(state, later, learner._learn_method()), self.dtype)

    def initial_score(self) -> Score:
        zero, dtype = jnp.zeros(()), self.oracle_dtype
        if dtype not in ("float64", self.dtype) and self._has_sleepers():
            dtype = self.dtype  # they are charged the learner's loss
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

    def scored(self, score: Score, data: Round, paid: jax.Array, excess: jax.Array | None) -> Score:
        """The score after a round in which the learner lost `paid` at excess risk `excess`."""
        losses = data.losses
        if data.awake is not None:
            losses = jnp.where(data.awake, losses, jnp.inf if self.unborn else paid)
        score = score._replace(loss=score.loss + paid, oracle=extended(score.oracle, losses))
        if excess is not None:
            score = score._replace(pseudo_regret=score.pseudo_regret + excess)
        if data.log_ratio is not None:
            score = score._replace(log_ratio=score.log_ratio + data.log_ratio)
        if score.max_regret is not None:
            regret = score.loss - score.oracle[0].min()
            score = score._replace(max_regret=jnp.maximum(score.max_regret, regret))
        if score.loss_span is not None:
            seen = self._as_stated(data)
            least = jnp.minimum(score.loss_span[0], seen.min())
            greatest = jnp.maximum(score.loss_span[1], seen.max())
            if data.awake is not None:  # NaN at this end alone marks a round with nobody awake
                greatest = jnp.where(data.awake.any(), greatest, jnp.nan)
            score = score._replace(loss_span=jnp.stack([least, greatest]))
        return score

    def metered(self, score: Score, feedback: Feedback, data: Round) -> Score:
        """The score after each metric has seen the whole round, at once and in float64."""
        if not self.metrics:
            return score
        wide = {name: getattr(feedback, name) for name in ("losses", "weights", "paid")}
        feedback = feedback._replace(**cast_floats(wide, float), risks=data.risks)
        states = zip(self.metrics, score.metrics, strict=True)
        return score._replace(metrics=tuple(own._update(state, feedback) for own, state in states))

    def _as_stated(self, data: Round) -> jax.Array:
        """The losses, with NaN for one that is not the loss of its expert's advice."""
        if data.advice is None:
            return data.losses
        agree = jnp.isclose(data.losses, self.regime._loss()(data.advice, data.outcome))
        return jnp.where(agree if data.awake is None else agree | ~data.awake, data.losses, jnp.nan)

    def variables(
        self, score: Score, data: Round, excess: jax.Array | None, optional: dict[str, Any]
    ) -> dict[str, jax.Array]:
        """A checkpoint's variables, from the score after its round and the game's own extras."""
        best = least_losses(score.oracle)
        found = {
            "loss": score.loss,
            "regret": score.loss - best[0],
            "tracking_regret": score.loss - jnp.stack([best[k] for k in self.budgets]),
        }
        optional = optional | {
            "losses": jnp.where(_awake(data), data.losses.astype(float), jnp.nan),
            "expert_loss": score.oracle[0].astype(float),
            "max_regret": score.max_regret,
            "bayes_risk": data.bayes_risk,
        }
        if excess is not None:
            found |= {"excess_risk": excess, "pseudo_regret": score.pseudo_regret}
            optional |= _risks(data, excess, optional.get("weights"))
        if data.log_ratio is not None:
            found["log_likelihood_ratio"] = score.log_ratio
        if score.loss_span is not None:
            found["_loss_span"] = score.loss_span
        return found | self.recorded(optional, score.metrics)

    def recorded(self, optional: dict[str, Any], states: tuple[State, ...]) -> dict[str, jax.Array]:
        """The variables that `record` asks for, given the metrics' states."""
        found = {}
        for name in self.record:
            if optional.get(name) is None:
                pairing = f"{self.name} on {type(self.regime).__name__}"
                known = sorted(name for name, value in optional.items() if value is not None)
                raise InputError(f"record: {pairing} has no {name!r}, only {', '.join(known)}")
            found[name] = optional[name]
        for metric, state in zip(self.metrics, states, strict=True):
            found[metric._variable()] = metric._value(state, self.experts)
        return found

    def observations(self, state: State) -> dict[str, jax.Array]:
        """Return the recorded quantities of the learner, from the state before their round."""
        shown, found = self.observable(state) if self.observed else {}, {}
        for name in filter(shown.__contains__, self.observed):
            with blame(self.learner, "observe"):
                found[name] = jnp.asarray(shown[name], float)
            if found[name].shape not in ((), (self.experts,)):
                raise InputError(
                    f"{self.name}.observe must give one number or shape ({self.experts},) as "
                    f"{name!r}, not shape {found[name].shape}"
                )
        return found

    def observable(self, state: State) -> Mapping[str, Any]:
        """Return all that the learner's `observe` gives, in float64."""
        learner, state = cast_floats((self.learner, self.current(state)), float)
        with blame(learner, "observe"):
            shown = learner.observe(state)
        if not isinstance(shown, Mapping):
            kind = type(shown).__name__
            raise InputError(f"{self.name}.observe must return {{name: value}}, not {kind}")
        return shown


def watched(score: Score, legal: jax.Array) -> Score:
    """An illegal move marks the total for good, so it is seen at the next checkpoint."""
    return score._replace(loss=jnp.where(legal, score.loss, ILLEGAL_MOVE))


def cast_floats(tree: Any, dtype: Any) -> Any:
    def cast(leaf: Any) -> jax.Array:
        leaf = jnp.asarray(leaf)
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    return jax.tree.map(cast, tree)


def _awake(data: Round) -> Any:
    return True if data.awake is None else data.awake


def _risks(data: Round, excess: jax.Array, weights: jax.Array | None) -> dict[str, Any]:
    if data.risks is None:
        return {}
    awake = _awake(data)
    lowest = jnp.where(awake, data.risks, jnp.inf).min()
    return {
        "risk": lowest + excess,
        "dot_risk": None if weights is None else lowest + (weights * data.gaps).sum(),
        "expert_risk": jnp.where(awake, data.risks, jnp.nan),
    }
