"""The base class of regimes, which are the sources of losses."""

from contextvars import ContextVar
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from regretlab._maths.value import MaybeArray, Memory, PyTree
from regretlab._maths.weights import above_least
from regretlab._protocol.losses import Loss
from regretlab._protocol.overrides import defines, definition_depth, refuse, refuse_bypassed
from regretlab._protocol.parameters import Parameters
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import Stream, key_of, paired_key
from regretlab._util.context import temporarily_set
from regretlab._util.errors import InputError, blame

_DRAW_TEMPLATE = """\
    def draw(self, memory, key, t):
        memory, data = super().draw(memory, key, t)
        return memory, data
To change the losses, return memory, rl.Round(losses, awake=data.awake)"""


class Round(NamedTuple):
    """One round of data, as a regime's `draw` returns it. Only `losses` is required.

    Attributes:
        losses: the experts' losses [experts].
        risks: their expected losses [experts], given the past.
        awake: booleans [experts], true for the experts that take part. The losses and advice of the
            others are placeholders, and must be finite.
        advice: the experts' predictions [experts]. The losses must then be the regime's `loss` of
            this advice, which is square loss by default.
        outcome: the value that the advice tried to predict.
        context: a bandit's side information.
        arms: a `Round` of the arms' losses and risks, where the experts are policies.
        bayes_risk: the least risk of any prediction.
        log_ratio: ln(true ÷ sampled probability) of this draw, under importance sampling.
        extra: any pytree that the regime's `excess_risk` needs.
        gaps: each expert's risk less the lowest [experts]. The game fills this in.
    """

    losses: MaybeArray
    risks: MaybeArray = None
    awake: MaybeArray = None
    advice: MaybeArray = None
    outcome: MaybeArray = None
    context: MaybeArray = None
    arms: Any = None
    bayes_risk: MaybeArray = None
    log_ratio: MaybeArray = None
    extra: PyTree = None
    gaps: MaybeArray = None


class Extent(NamedTuple):
    """The size and the seed of the run that is being drawn. `rounds` and `seed` may be traced."""

    rounds: int | MaybeArray
    experts: int
    seed: int | MaybeArray = 0


_EXTENT: ContextVar[Extent | None] = ContextVar("extent", default=None)


class Regime(Parameters):
    """The base class of sources of losses.

    Declare parameters as annotated fields, including `experts: int`, and write `sample` or `draw`
    with JAX, for one round of one run. Games call only `draw`, whose default calls `sample`. The
    other methods are optional.

    Losses are taken to lie in [0, 1] unless the class sets `loss_range` to another pair, or to
    None. If they leave that range, the bounds are NaN.

    Attributes:
        feedback_kinds: the `feedback_kind` of each kind of learner that it can run with; "full" and
            "bandit" by default.
        keeps_range: whether its losses are sure to match its `Setting`, so that runs need not check
            them; False by default. A subclass that changes how they are drawn or described does not
            inherit this.

    Example:
        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> class TakeTurns(rl.Regime):
        ...     experts: int
        ...
        ...     def sample(self, key, t):
        ...         return jnp.arange(self.experts) == t % self.experts
        >>> result = rl.simulate(rl.FollowTheLeader(), TakeTurns(2), rounds=100, seeds=1)
        >>> result.regret.sel(t=100).item()
        25.0
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("full", "bandit")
    keeps_range: ClassVar[bool] = False
    _adaptive: ClassVar[bool] = False  # whether the losses depend on the weights
    _claims: ClassVar[tuple[str, ...]] = ("keeps_range",)
    _outside_rule: ClassVar[tuple[str, ...]] = ("feedback_kinds", "most_rounds", "most_runs")
    _optional: ClassVar[tuple[str, ...]] = ("loss_range",)

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        refuse_bypassed(cls, "sample", "draw", _DRAW_TEMPLATE)
        if defines(cls, "sample") and not defines(cls, "draw"):
            refuse(
                cls, "start", "sample has no memory: write draw(self, memory, key, t) in its place"
            )

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        """Return the losses [experts] of round t = 1, 2, …, given a JAX key for this round.

        In a class that writes only `draw` and has no memory, these are the losses that it draws.
        """
        if not defines(type(self), "draw"):
            raise NotImplementedError("a regime must define sample(self, key, t) or draw")
        with jax.enable_x64(True):
            if defines(type(self), "start") and jax.tree.leaves(self.start(key)):
                name = type(self).__name__
                raise InputError(f"{name} has memory, so call its start and draw, not sample")
            return self.draw(None, key, t)[1].losses

    def risks(self, t: jax.Array) -> jax.Array | None:
        """Return the expected losses [experts] of round t, or None if they are not known."""
        return None

    def start(self, key: jax.Array) -> Memory:
        """Return the memory before round 1, which may be any pytree of arrays.

        The default, None, means that rounds are independent, so many can be drawn at once.
        """
        return None

    def draw(self, memory: Memory, key: jax.Array, t: jax.Array) -> tuple[Memory, Round]:
        """Return the next memory and the `Round` for round t.

        Write this in place of `sample` if the regime has memory, or gives more than losses.
        """
        losses = jnp.asarray(self.sample(Stream.of(key).key(), t), float)
        with blame(self, "risks"):
            return memory, Round(losses, self.risks(t))

    def excess_risk(
        self, data: Round, weights: jax.Array, prediction: MaybeArray
    ) -> jax.Array | None:
        """Return the learner's risk less the lowest of the experts', in a round with risks.

        The risk of a prediction does not follow from the experts' risks. So where there is advice,
        the default returns None.
        """
        return (weights * data.gaps).sum() if prediction is None else None

    @staticmethod
    def extent() -> tuple[MaybeArray, int]:
        """Return the horizon, which is traced, and the number of experts of the current run."""
        if (extent := _EXTENT.get()) is None:
            raise InputError("this regime depends on the horizon, which only simulate knows")
        return extent.rounds, extent.experts

    @staticmethod
    def run_number() -> jax.Array:
        """Return the seed of the current run, which is traced: see `most_runs`."""
        if (extent := _EXTENT.get()) is None:
            raise InputError("this regime depends on the run, which only simulate knows")
        return jnp.asarray(extent.seed).astype(int)

    # The methods below run on the host, where numeric fields are arrays over a sweep's cells.

    def most_rounds(self) -> int | None:
        """Return how many rounds of data there are, or None if there is no limit."""
        return None

    def most_runs(self) -> int | None:
        """Return how many runs have given data, or None. `run_number` picks a run's data."""
        return None

    def setting_for(self, rounds: int) -> Setting:
        """Check the parameters, and return the `Setting` of a run of this many rounds.

        Its `switches` becomes the default budget.
        """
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
        return "draw" if defines(cls, "draw") else "sample"

    def _setting(self, rounds: int) -> Setting:
        """Call `setting_for`, and correct whatever a subclass's overrides make untrue in it."""
        with blame(self, "setting_for"), temporarily_set(_EXTENT, Extent(rounds, 0)):
            setting = self.setting_for(rounds)
        describing_class = self._stated_by("setting_for")
        if not self._same_rule_as(describing_class):
            setting = replace(setting, binary=False, noisy=False, gaps=None, leaders=None)
            setting = replace(setting, gaussian=False)
        if describing_class is not Regime and self._adds_attribute("loss_range", describing_class):
            stated = Setting.checked_range(self.loss_range)  # type: ignore[attr-defined]
            setting = replace(setting, loss_range=stated, bounded=stated is not None)
            setting = replace(setting, mean_range=None, gaussian=False)
        if setting.advice and not defines(type(self), "draw"):  # only `draw` can give advice
            setting = replace(setting, advice=False, exp_concavity=0.0)
        if defines(type(self), "draw") and not self.keeps_range:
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
        """Return the shapes and dtypes of round 1, by tracing it without drawing anything."""

        def first(regime: Regime) -> Round:
            stream, t = Stream(jnp.zeros((), jnp.uint64)), jnp.ones((), int)
            extent = Extent(t, setting.experts)
            return regime._draw(regime._start(stream, extent), stream, t, extent)[1]

        with jax.enable_x64(True):
            return jax.eval_shape(first, self.first_cell())

    def _start(self, stream: Stream, extent: Extent) -> Memory:
        if not defines(type(self), "start"):
            return None
        with blame(self, "start"), temporarily_set(_EXTENT, extent):
            return jax.tree.map(jnp.asarray, self.start(key_of(stream)))

    def _draw(
        self, memory: Memory, stream: Stream, t: jax.Array, extent: Extent
    ) -> tuple[Memory, Round]:
        name = f"{type(self).__name__}.{self._draw_method()}"
        with (
            blame(self, self._draw_method()),
            temporarily_set(_EXTENT, extent),
            paired_key(stream) as key,
        ):
            drawn = self.draw(memory, key, t)
            if not (isinstance(drawn, tuple) and isinstance(drawn[-1], Round)):
                raise InputError(f"{name} must return (memory, rl.Round(losses))")
            memory = self.carried(memory, drawn[0], "draw")
            return memory, checked_round(
                self._with_overriding_risks(drawn[1], t), name, extent.experts
            )

    def _with_overriding_risks(self, data: Round, t: jax.Array) -> Round:
        """Return the round with the values of the `risks` method, where those take precedence.

        They do if `risks` is defined in a more derived class than `draw`, or in the same class as a
        `draw` that gave none.
        """
        cls = type(self)
        risks, draw = definition_depth(cls, "risks"), definition_depth(cls, "draw")
        if defines(cls, "draw") and (risks < draw or (risks == draw and data.risks is None)):
            with blame(self, "risks"):
                return data._replace(risks=self.risks(t))
        return data

    def _first_play_memory(self) -> Memory:
        """Return what an adaptive regime remembers of the learner's play before round 1."""
        return None

    def _respond_to(
        self, play_memory: Memory, data: Round, weights: jax.Array, t: jax.Array
    ) -> tuple[Memory, Round]:
        """Return the next play memory, and round t as it stands once the weights are known."""
        return play_memory, data

    def _loss(self) -> Loss:
        """Return the loss function that scores advice."""
        return Loss.of(getattr(self, "loss", "square"))

    def _excess_risk(
        self, data: Round, weights: jax.Array, prediction: MaybeArray
    ) -> jax.Array | None:
        if data.risks is None:
            return None
        cls = type(self)
        newest_source = min(
            definition_depth(cls, self._draw_method()), definition_depth(cls, "risks")
        )
        if newest_source < definition_depth(cls, "excess_risk"):  # it describes a parent's risks
            return Regime.excess_risk(self, data, weights, prediction)
        with blame(self, "excess_risk"):
            return self.excess_risk(data, weights, prediction)


def with_gaps(data: Round, dtype: DTypeLike) -> Round:
    """Return the round with `gaps`: each expert's risk less the lowest, or 0 if it is asleep."""
    if data.risks is None:
        return data
    if data.awake is None:
        return data._replace(gaps=above_least(data.risks).astype(dtype))
    gaps = above_least(jnp.where(data.awake, data.risks, jnp.inf))
    return data._replace(gaps=jnp.where(data.awake, gaps, 0).astype(dtype))


def checked_round(data: Round, method: str, experts: int) -> Round:
    """Check a round's shapes, and return it with the dtypes that games expect.

    Boolean and float32 losses become float32, which holds them exactly and is faster.
    """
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
