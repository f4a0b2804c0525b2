"""The regime in which experts are fitted online to the outcomes of a process."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Loss, Regime, Round, Setting, Stream, field
from regretlab._maths.births import count_born
from regretlab._maths.value import State
from regretlab._regimes.experts.expert import ExpertInputs
from regretlab._regimes.experts.pool import Growing, GrowingPool, Pool, as_models
from regretlab._regimes.processes.laws import Risks
from regretlab._regimes.processes.process import Interval, Observation, Process
from regretlab._regimes.processes.series import Series
from regretlab._regimes.tabular import usual_range

LEAST_PROBABILITY = 1e-12  # under log loss, so that no total is infinite


class PredictionMemory(NamedTuple):
    process: State
    experts: State
    last: jax.Array | None  # the last outcome, where outcomes have no range to guess from


class Prediction(Regime):
    """Experts that predict a process's next outcome, and are fitted to it as the run goes on.

    The learner predicts the weighted mean of their advice. Each expert is scored on an outcome
    before it is fitted to it. The default budget is the number of times that the process changes.

    Attributes:
        process: a `Process`, or an array [rounds] of outcomes, which becomes a `Series`.
        experts: an `Expert`, a list of them, a list of constant predictions, or a `Growing` pool.
        loss: "square" (the default), "absolute", "log", "percentage", a `Pinball`, or a JAX
            function of (action, outcome).
        burn_in: how many outcomes the experts are fitted to, unscored, before round 1; 0 by
            default.
        loss_range: the interval of the experts' losses that tuning and bounds assume, where none
            follows from the outcomes' range. If a loss leaves it, the bounds are NaN.

    Example:
        >>> import regretlab as rl
        >>> regime = rl.Prediction(rl.Bernoulli(0.3), experts=[0.0, 1.0])
        >>> result = rl.simulate(rl.Hedge(), regime, rounds=100, seeds=5)
        >>> result.excess_risk.dims
        ('seed', 't')
    """

    process: Any
    experts: Any
    loss: Any = "square"
    burn_in: int = field(default=0, low=0)
    loss_range: Any = field(default=None, static=True, vector=True)

    def __post_init__(self) -> None:
        if isinstance(self.process, type | str) or self.process is None:
            raise InputError(
                "Prediction.process must be a process such as Bernoulli(0.3), or an array of "
                f"outcomes, not {self.process!r:.80}"
            )
        if not isinstance(self.process, Process):
            object.__setattr__(self, "process", Series(self.process))
        if not isinstance(self.experts, Growing):
            object.__setattr__(self, "experts", as_models("Prediction.experts", self.experts))
        object.__setattr__(self, "loss", Loss.of(self.loss))
        super().__post_init__()

    @property
    def _pool(self) -> Pool:
        if isinstance(self.experts, Growing):
            return GrowingPool(self.experts.expert, self.experts.period)
        return Pool(self.experts)

    @property
    def keeps_range(self) -> bool:  # type: ignore[override]
        is_predictable = self.process._keeps_range and self._pool.affine
        return is_predictable and self.loss.convex and self.loss_range is None

    def most_rounds(self) -> int | None:
        length, burn_in = self.process._length(), int(np.max(self.burn_in))
        if length is not None and burn_in >= length:
            raise InputError(f"a burn_in of {burn_in} leaves none of the series' {length} points")
        return None if length is None else length - burn_in

    def setting_for(self, rounds: int) -> Setting:
        self.process._check(rounds, self.burn_in, self.loss)
        experts = cohort = self._cohort()
        period = self.experts.period if isinstance(self.experts, Growing) else None
        outcomes = self.process._hindsight_range(rounds + self.burn_in)
        changes = tuple(self.process._change_times(rounds))
        setting = Setting(
            rounds=rounds,
            experts=experts if period is None else count_born(rounds, cohort, period),
            switches=len(changes),
            switch_times=changes,
            advice=True,
            convex=self.loss.convex,
            cohort=None if period is None else cohort,
            sleepers=period is not None,
            period=period,
            outcome_range=outcomes,
        )
        return _with_scale(
            setting, self.loss, self._advice_range(outcomes), Setting.checked_range(self.loss_range)
        )

    def _cohort(self) -> int:
        """Return the number of experts in round 1, by tracing, as users' experts do not say."""

        def advice(regime: Prediction) -> jax.Array:
            return jnp.zeros(regime._pool.cohort(regime._features()))

        with jax.enable_x64(True):
            return jax.eval_shape(advice, self.first_cell()).size

    def _advice_range(self, outcomes: Interval | None) -> Interval | None:
        """Return an interval that contains all advice, given one for the outcomes, or None."""
        ranges = [
            model._advice_range(outcomes, self.process._stated_range())
            for model in self._pool.models
        ]
        if None in ranges:
            return None
        low, high = float(np.min(np.array(ranges))), float(np.max(np.array(ranges)))
        if self.loss.name == "log" and (low < 0 or high > 1):
            raise InputError(f"log loss needs advice in [0, 1], not from {low:g} to {high:g}")
        return low, high

    def _features(self) -> int:
        """Return the number of covariates that the process gives."""

        def covariates() -> Any:
            stream, one = Stream(jnp.zeros((), jnp.uint64)), jnp.ones((), int)
            return self.process._next(self.process._first(stream), stream, one, one)[1].covariates

        shape = jax.eval_shape(covariates)
        return 0 if shape is None else shape.size

    def start(self, key: jax.Array) -> PredictionMemory | None:
        stream, (rounds, experts) = Stream.of(key), self.extent()

        def burn_in_step(memory: PredictionMemory, index: int | jax.Array = 0) -> PredictionMemory:
            round_stream, t = stream.branch(1).branch(index), jnp.asarray(index - self.burn_in + 1)
            return self._advance(memory, round_stream, t, rounds)[0]

        fits = self._pool.start(self._features(), experts)
        needs_last = self.process._stated_range() is None and bool(jax.tree.leaves(fits))
        last = jnp.zeros(()) if needs_last else None
        memory = PredictionMemory(self.process._first(stream.branch(0)), fits, last)
        if not jax.tree.leaves(memory):
            return None
        if self.burn_in:  # a user's state may start as whole numbers and go on as floats
            shapes = jax.eval_shape(burn_in_step, memory)
            memory = jax.tree.map(lambda x, y: x.astype(y.dtype), memory, shapes)
            memory = jax.lax.fori_loop(0, self.burn_in, lambda i, m: burn_in_step(m, i), memory)
        return memory

    def draw(
        self, memory: PredictionMemory | None, key: jax.Array, t: jax.Array
    ) -> tuple[PredictionMemory | None, Round]:
        before = memory or PredictionMemory(None, (None,) * len(self._pool.models), None)
        after, observation = self._advance(before, Stream.of(key), t, self.extent()[0])
        advice = self._advice(before, observation.covariates, t)
        data = Round(
            self.loss(advice, observation.outcome),
            awake=self._pool.born(before.experts, len(advice), t),
            advice=advice,
            outcome=observation.outcome,
        )
        return memory and after, self._with_risks(data, before, observation, t)

    def _advance(
        self, memory: PredictionMemory, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[PredictionMemory, Observation]:
        """Draw the next outcome and fit the experts to it. Return the memory and the outcome."""
        process, observation = self.process._next(memory.process, stream, t, rounds)
        experts = self._pool.learn(memory.experts, observation.covariates, observation.outcome, t)
        return PredictionMemory(
            process, experts, None if memory.last is None else observation.outcome
        ), observation

    def _advice(
        self, memory: PredictionMemory, covariates: jax.Array | None, t: jax.Array
    ) -> jax.Array:
        limits = self.process._stated_range()
        guess = sum(limits or (0, 0)) / 2 if memory.last is None else memory.last
        advice = self._pool.advise(memory.experts, ExpertInputs(covariates, guess, limits))
        born = self._pool.born(memory.experts, len(advice), t)
        if born is not None and not self.keeps_range:
            # Copy a living expert's advice, so that unborn ones cannot fail the range check.
            advice = jnp.where(born, advice, advice[0])
        if self.loss.name == "log":
            advice = jnp.clip(advice, LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
        return advice

    def _with_risks(
        self, data: Round, memory: PredictionMemory, observation: Observation, t: jax.Array
    ) -> Round:
        """Return the round with the experts' risks, if the outcome's distribution is known."""
        law, lines = observation.law, None
        if (
            observation.marginal is not None
            and observation.covariates is not None
            and self._pool.affine
        ):
            features = len(observation.covariates)
            probes = jnp.eye(1 + features, features, k=-1)  # the origin, then each unit vector
            advice_at_probes = jax.vmap(lambda x: self._advice(memory, x, t), out_axes=1)(probes)
            law, lines = (
                observation.marginal,
                jnp.hstack(
                    [advice_at_probes[:, :1], advice_at_probes[:, 1:] - advice_at_probes[:, :1]]
                ),
            )
        return Risks.attach_to(data, self.loss, law, lines)

    def excess_risk(
        self, data: Round, weights: jax.Array, prediction: jax.Array | None
    ) -> jax.Array | None:
        if prediction is None:  # a bandit follows one expert
            return super().excess_risk(data, weights, prediction)
        return data.extra.excess(self.loss, data, weights, prediction)


def _with_scale(
    setting: Setting, loss: Loss, advice_range: Interval | None, stated: Interval | None
) -> Setting:
    """Return the setting with its `loss_range`, `bounded`, `exp_concavity` and `gradient_width`.

    `advice_range` contains all advice, and `stated` is the user's range for the losses. If advice
    is unbounded, the outcomes' range takes its place, but only for tuning.
    """
    outcomes = setting.outcome_range
    if outcomes is not None and (advice_range is not None or stated is None):
        ends = (*outcomes, *(advice_range or outcomes))
        setting = replace(setting, gradient_width=loss.gradient_width(max(ends) - min(ends)))
    if stated is not None:
        # An unborn expert is charged the mixture's loss, which may be below all the experts'.
        stated = stated if setting.cohort is None else (min(stated[0], 0.0), stated[1])
        setting = replace(setting, loss_range=stated, bounded=True)
    elif (
        outcomes is not None
        and (worst := _worst_loss(loss, advice_range or outcomes, outcomes)) < math.inf
    ):
        usual = (0.0, max(worst, 1.0)) if outcomes == (0, 1) else usual_range(0.0, worst)
        setting = replace(setting, loss_range=usual, bounded=advice_range is not None)
    else:
        setting = replace(setting, loss_range=None, bounded=False)
    worst = setting.loss_range[1] if setting.loss_range and setting.bounded else math.inf
    return replace(setting, exp_concavity=loss.exp_concavity(math.sqrt(max(worst, 0))))


def _worst_loss(loss: Loss, advice_range: Interval, outcomes: Interval) -> float:
    """Return the greatest loss of any action and outcome in these ranges, or ∞ if unknown.

    The built-in losses that are tried here are greatest at the ends of the ranges.
    """
    away_from_zero = loss.name == "percentage" and outcomes[0] * outcomes[1] > 0
    if not (loss.name in ("square", "absolute", "pinball") or away_from_zero):
        return math.inf
    with jax.enable_x64(True):
        return float(np.max(np.asarray(loss(*np.meshgrid(advice_range, outcomes)))))
