"""The regime protocol."""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._maths.weights import above_least
from regretlab._protocol.losses import Loss
from regretlab._protocol.overrides import depth, refuse, refuse_bypassed, writes
from regretlab._protocol.parameters import Parameters
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import Stream, key_of, lent_key
from regretlab._util.context import temporarily_set
from regretlab._util.errors import InputError, blame

_DRAW = """\
    def draw(self, memory, key, t):
        memory, data = super().draw(memory, key, t)
        return memory, data
To change the losses, return memory, rl.Round(losses, awake=data.awake)"""


class Round(NamedTuple):
    """One round of data. None marks what a regime does not have.

    Attributes:
        losses: [experts].
        risks: [experts], the expected losses given the past.
        awake: [experts], who takes part. The others' losses and advice are finite filler.
        advice: [experts]. The losses must then be the regime's `loss` of it, square by default.
        outcome: what the advice tried to predict.
        context: a bandit's side information.
        arms: a `Round` of the arms' losses and risks, where the experts are policies.
        bayes_risk: the least risk of any prediction.
        log_ratio: ln(true ÷ sampled probability) of this draw, under importance sampling.
        extra: any pytree, for the regime's own `excess_risk`.
        gaps: [experts], each risk less the lowest. The game fills this in.
    """

    losses: Any
    risks: Any = None
    awake: Any = None
    advice: Any = None
    outcome: Any = None
    context: Any = None
    arms: Any = None
    bayes_risk: Any = None
    log_ratio: Any = None
    extra: Any = None
    gaps: Any = None


class Extent(NamedTuple):
    """Of the run that is being drawn."""

    rounds: Any
    experts: int
    seed: Any = 0


_EXTENT: ContextVar[Extent | None] = ContextVar("extent", default=None)


class Regime(Parameters):
    """A source of losses, written for one round of one run.

    Declare parameters as annotated fields, `experts: int` among them, and write `sample` or `draw`
    with JAX. Games call only `draw`, whose default calls `sample`. The rest is optional. Losses are
    taken to lie in [0, 1] unless the class sets `loss_range` to another pair, or to None; if they
    leave it, the bounds are NaN.

    Attributes:
        feedback_kinds: those of the learners that it can feed.
        keeps_range: whether its losses are sure to be as it says, so that no run need watch them.
            A subclass that changes how they are drawn or described does not inherit this.
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("full", "bandit")
    keeps_range: ClassVar[bool] = False
    _adaptive: ClassVar[bool] = False  # whether the losses depend on the weights
    _claims: ClassVar[tuple[str, ...]] = ("keeps_range",)
    _outside_rule: ClassVar[tuple[str, ...]] = ("feedback_kinds", "most_rounds", "most_runs")
    _optional: ClassVar[tuple[str, ...]] = ("loss_range",)

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        refuse_bypassed(cls, "sample", "draw", _DRAW)
        if writes(cls, "sample") and not writes(cls, "draw"):
            refuse(
                cls, "start", "sample has no memory: write draw(self, memory, key, t) in its place"
            )

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        """Return the losses [experts] of round t = 1, 2, …, drawn with this round's own key.

        In a class that writes only `draw` and has no memory, these are the losses that it draws.
        """
        if not writes(type(self), "draw"):
            raise NotImplementedError("a regime must define sample(self, key, t) or draw")
        with jax.enable_x64(True):
            if writes(type(self), "start") and jax.tree.leaves(self.start(key)):
                name = type(self).__name__
                raise InputError(f"{name} has memory, so call its start and draw, not sample")
            return self.draw(None, key, t)[1].losses

    def risks(self, t: jax.Array) -> jax.Array | None:
        """The expected losses [experts] of round t, or None if they are not known."""
        return None

    def start(self, key: jax.Array) -> Any:
        """The memory before round 1: any pytree. With None, rounds are drawn side by side."""
        return None

    def draw(self, memory: Any, key: jax.Array, t: jax.Array) -> tuple[Any, Round]:
        """Return the next memory and round t. Write this in place of `sample` to give more."""
        losses = jnp.asarray(self.sample(Stream.of(key).key(), t), float)
        with blame(self, "risks"):
            return memory, Round(losses, self.risks(t))

    def excess_risk(self, data: Round, weights: jax.Array, prediction: Any) -> jax.Array | None:
        """The learner's risk less the lowest of the experts', in a round that has risks.

        A prediction's risk does not follow from theirs, so with advice it is None by default.
        """
        return (weights * data.gaps).sum() if prediction is None else None

    @staticmethod
    def extent() -> tuple[Any, int]:
        """The rounds, which are traced, and the experts of the run that is being drawn."""
        if (found := _EXTENT.get()) is None:
            raise InputError("this regime depends on the horizon, which only simulate knows")
        return found.rounds, found.experts

    @staticmethod
    def run_number() -> Any:
        """The seed of the run that is being drawn, which is traced: see `most_runs`."""
        if (found := _EXTENT.get()) is None:
            raise InputError("this regime depends on the run, which only simulate knows")
        return jnp.asarray(found.seed).astype(int)

    # On the host, where numeric fields are arrays over the cells of the sweep.

    def most_rounds(self) -> int | None:
        """How many rounds there are, if they run out."""
        return None

    def most_runs(self) -> int | None:
        """How many runs there are, if each has its own given data, found by `run_number`."""
        return None

    def setting_for(self, rounds: int) -> Setting:
        """Checks the parameters, and describes the run. `switches` is the default budget."""
        experts = getattr(self, "experts", None)
        if not isinstance(experts, int) or experts < 1:
            raise InputError(f"{type(self).__name__} needs a field `experts: int`, at least 1")
        loss_range = Setting.checked_range(getattr(self, "loss_range", (0, 1)))
        return Setting(
            rounds=rounds, experts=experts, loss_range=loss_range, bounded=loss_range is not None
        )

    # Games call the methods below, which name the method at fault.

    @classmethod
    def _draw_method(cls) -> str:
        """Return the name of the method that gives the losses."""
        return "draw" if writes(cls, "draw") else "sample"

    def _setting(self, rounds: int) -> Setting:
        with blame(self, "setting_for"), temporarily_set(_EXTENT, Extent(rounds, 0)):
            setting = self.setting_for(rounds)
        describer = self._stated_by("setting_for")
        if not self._same_rule_as(describer):
            setting = replace(setting, binary=False, noisy=False, gaps=None, leaders=None)
            setting = replace(setting, gaussian=False)
        if describer is not Regime and self._adds("loss_range", describer):
            stated = Setting.checked_range(self.loss_range)  # type: ignore[attr-defined]
            setting = replace(setting, loss_range=stated, bounded=stated is not None)
            setting = replace(setting, mean_range=None, gaussian=False)
        if setting.advice and not writes(type(self), "draw"):  # only `draw` can give advice
            setting = replace(setting, advice=False, exp_concavity=0.0)
        if writes(type(self), "draw") and not self.keeps_range:
            first = self._first_round(setting)
            setting = replace(setting, sleepers=first.awake is not None)
            if first.arms is not None:
                setting = replace(setting, arms=len(first.arms.losses))
            if first.advice is not None and not setting.advice:
                setting = replace(setting, advice=True, convex=self._loss().convex)
            if first.advice is None and setting.advice:  # a subclass has dropped the advice
                setting = replace(setting, advice=False, exp_concavity=0.0)
        return replace(setting, adaptive=setting.adaptive or self._adaptive)

    def _first_round(self, setting: Setting) -> Round:
        """Its shapes alone."""

        def first(regime: Regime) -> Round:
            stream, t = Stream(jnp.zeros((), jnp.uint64)), jnp.ones((), int)
            extent = Extent(t, setting.experts)
            return regime._draw(regime._start(stream, extent), stream, t, extent)[1]

        with jax.enable_x64(True):
            return jax.eval_shape(first, self.first_cell())

    def _start(self, stream: Stream, extent: Extent) -> Any:
        if not writes(type(self), "start"):
            return None
        with blame(self, "start"), temporarily_set(_EXTENT, extent):
            return jax.tree.map(jnp.asarray, self.start(key_of(stream)))

    def _draw(self, memory: Any, stream: Stream, t: jax.Array, extent: Extent) -> tuple[Any, Round]:
        name = f"{type(self).__name__}.{self._draw_method()}"
        with (
            blame(self, self._draw_method()),
            temporarily_set(_EXTENT, extent),
            lent_key(stream) as key,
        ):
            drawn = self.draw(memory, key, t)
            if not (isinstance(drawn, tuple) and isinstance(drawn[-1], Round)):
                raise InputError(f"{name} must return (memory, rl.Round(losses))")
            memory = self.carried(memory, drawn[0], "draw")
            return memory, checked_round(self._with_own_risks(drawn[1], t), name, extent.experts)

    def _with_own_risks(self, data: Round, t: jax.Array) -> Round:
        """Put in `risks` if it overrides those of `draw`, or is beside one that gave none."""
        cls = type(self)
        risks, draw = depth(cls, "risks"), depth(cls, "draw")
        if writes(cls, "draw") and (risks < draw or (risks == draw and data.risks is None)):
            with blame(self, "risks"):
                return data._replace(risks=self.risks(t))
        return data

    def _first_play_memory(self) -> Any:
        """What an adaptive regime remembers of play, before round 1."""
        return None

    def _respond_to(
        self, play_memory: Any, data: Round, weights: jax.Array, t: jax.Array
    ) -> tuple[Any, Round]:
        """What it remembers after round t, and that round as it stands given the weights."""
        return play_memory, data

    def _loss(self) -> Loss:
        """The loss function, for rounds with advice."""
        return Loss.of(getattr(self, "loss", "square"))

    def _excess_risk(self, data: Round, weights: jax.Array, prediction: Any) -> jax.Array | None:
        if data.risks is None:
            return None
        cls = type(self)
        newest_source = min(depth(cls, self._draw_method()), depth(cls, "risks"))
        if newest_source < depth(cls, "excess_risk"):  # an inherited one is for other risks
            return Regime.excess_risk(self, data, weights, prediction)
        with blame(self, "excess_risk"):
            return self.excess_risk(data, weights, prediction)


def with_gaps(data: Round, dtype: Any) -> Round:
    """Adds each expert's risk less the lowest, and 0 for one that is not awake."""
    if data.risks is None:
        return data
    if data.awake is None:
        return data._replace(gaps=above_least(data.risks).astype(dtype))
    gaps = above_least(jnp.where(data.awake, data.risks, jnp.inf))
    return data._replace(gaps=jnp.where(data.awake, gaps, 0).astype(dtype))


def checked_round(data: Round, method: str, experts: int) -> Round:
    """In the types that games take. Losses of 0 or 1 are exact in float32, which is quicker."""
    losses = jnp.asarray(data.losses)
    narrow = losses.dtype in (bool, jnp.float32)
    types = {
        "losses": jnp.float32 if narrow else float,
        "risks": float,
        "awake": bool,
        "advice": float,
    }
    arrays = {}
    for name, dtype in types.items():
        if (given := getattr(data, name)) is not None:
            arrays[name] = jnp.asarray(given, dtype)
            if arrays[name].shape != (experts,):
                source = method.replace(".sample", ".risks") if name == "risks" else method
                raise InputError(
                    f"{source} must return shape ({experts},), one number for each expert, "
                    f"not {name} of shape {arrays[name].shape}"
                )
    if (data.advice is None) != (data.outcome is None):
        raise InputError(f"{method} must give advice and an outcome together")
    return data._replace(**arrays)
