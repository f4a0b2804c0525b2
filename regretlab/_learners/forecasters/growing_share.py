"""Fixed share over a pool that grows."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import (
    Decay,
    FastForm,
    Feedback,
    Forecaster,
    InputError,
    NoBound,
    Setting,
    View,
    field,
    theory,
)
from regretlab._learners.forecasters.prior import (
    late_share_cost,
    prior_bound,
    share_cost,
    share_tuning,
)
from regretlab._learners.schedules import Rate, Tunable, left_to_theory, rate_at
from regretlab._learners.stand_ins import refuse_overrides
from regretlab._maths.accuracy import FLOAT64_EPSILON, tolerance
from regretlab._maths.births import count_born
from regretlab._maths.value import Numeric
from regretlab._maths.weights import log_posterior, log_shared

# In plain weights, a product of two least weights α/q must stay far above underflow.
_LEAST_WEIGHT = 1e-100


class GrowingState(NamedTuple):
    weights: jax.Array  # [experts], as logarithms except in the linear forms
    t: jax.Array  # the round about to be played


class GrowingShare(Forecaster):
    """Fixed share for a `Growing` pool, which shares weight only among the experts born so far.

    It takes the Hedge step v ∝ p_t·exp(−β ℓ_t), and then plays p_{t+1} = (1 − α) v + α/q_{t+1},
    where q_t counts the experts born by round t. On a pool that does not grow it is fixed share.

    With c experts to a cohort, regret against sequences with at most k switches is at most C/β +
    nβ/8 for losses in [0, 1], and C/β while the loss is exp-concave. Here C = ln c + k ln(q_n/α) −
    (n−1−k) ln(1 − α + α/q_n). The idea is that of Shalizi, Jacobs, Klinkner and Clauset (2011). The
    manual derives this rule and its bound.

    Attributes:
        beta: the learning rate; by default √(8C/n) divided by the width of the losses' range.
        alpha: the share; by default the one with the least C. For a budget of 0 that share would
            give new experts no weight, so unless `fresh` is set it is then 1/n, which adds at most
            1 to C. A `Decay` is read on entering each round.
        fresh: whether a new expert starts with the mean weight 1/q_{t+1}, before the share, instead
            of 0; False by default. Then C = (k+1) ln q_n + k ln(1/α) − (n−1) ln(1 − α).
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    alpha: Rate = field(default=None, low=0, high=1, schedule=True, role="share")
    fresh: bool = False

    bound_needs_range = False
    knows_delay = True

    def init(self, experts: int) -> GrowingState:
        t = jnp.ones((), int)
        return GrowingState(self._log_equal(experts, t), t)

    def weights(self, state: GrowingState) -> jax.Array:
        return jnp.exp(state.weights)

    def update(self, state: GrowingState, losses: jax.Array) -> GrowingState:
        t, experts = state.t, len(losses)
        posterior = log_posterior(state.weights, rate_at(self.beta, t), losses)
        equal = self._log_equal(experts, t + 1)
        if self.fresh:
            before, after = self._count_born(experts, t), self._count_born(experts, t + 1)
            thinned = posterior + jnp.log(before / after)
            posterior = jnp.where(jnp.arange(experts) < before, thinned, equal)
        return GrowingState(log_shared(posterior, self._share(t + 1), equal), t + 1)

    def log_weights(self, state: GrowingState) -> jax.Array:
        return state.weights

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        n, k = setting.rounds, min(setting.switches, setting.rounds - 1)
        alpha = k / max(n - 1 + k, 1) if self.fresh else theory.tuned_alpha(n, setting.experts, k)
        if k == 0 and not self.fresh:
            alpha = 1 / n
        if not left_to_theory(self.beta):
            return {"alpha": alpha}
        cost = partial(self._complexity, setting=setting, t=np.array([n]))
        return share_tuning(self.alpha, alpha, cost, setting)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if self.fresh and setting.staleness:
            raise NoBound("the bound for late feedback does not cover fresh newborns")
        curve = prior_bound(self._complexity(self.alpha, setting, t), self.beta, setting, t)
        return curve + late_share_cost(self.alpha, setting, t)

    def _complexity(self, alpha: Numeric | Decay, setting: Setting, t: np.ndarray) -> np.ndarray:
        cohort, period = setting.cohort or setting.experts, setting.period or setting.rounds
        experts, k = count_born(t, cohort, period), np.minimum(setting.switches, t - 1)
        if not self.fresh:
            return share_cost(alpha, experts, setting.switches, t, first=cohort)
        if isinstance(alpha, Decay):
            return share_cost(alpha, experts, setting.switches, t)
        with np.errstate(all="ignore"):
            moves = np.where((k > 0) & (experts > 1), k * np.log(experts / alpha), 0)
            return np.log(experts) + moves - np.where(t > 1, (t - 1) * np.log1p(-alpha), 0)

    def _count_born(self, experts: int, t: jax.Array) -> jax.Array:
        return jnp.asarray(experts)

    def _share(self, t: jax.Array) -> jax.Array:
        return jnp.minimum(rate_at(self.alpha, t), 1)

    def _log_equal(self, experts: int, t: jax.Array) -> jax.Array:
        """Return the logarithms of equal weights on the experts born by round t."""
        count = self._count_born(experts, t)
        return jnp.where(jnp.arange(experts) < count, -jnp.log(count.astype(float)), -jnp.inf)

    def for_setting(self, setting: Setting) -> Any:
        if self.fresh not in (True, False):
            raise InputError(f"GrowingShare.fresh must be true or false, not {self.fresh!r}")
        if setting.cohort is not None:
            refuse_overrides(self, GrowingShare, {"for_setting", "tuned"}, "on a growing pool")
        tuned = super().for_setting(setting)
        if setting.cohort is None or setting.period is None:
            return tuned
        return _ScheduledGrowingShare(
            tuned.beta, tuned.alpha, tuned.fresh, setting.cohort, setting.period
        )


class _ScheduledGrowingShare(GrowingShare):
    """`GrowingShare` with the pool's birth schedule, which gives unborn experts no weight."""

    cohort: int = 1
    period: int = 1

    knows_delay = True  # for the bound that it states again

    def _count_born(self, experts: int, t: jax.Array) -> jax.Array:
        return jnp.minimum(count_born(t, self.cohort, self.period), experts)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        """State the parent's bound, which already allows for births."""
        return super().bound(setting, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        n, alpha = setting.rounds, rate_at(self.alpha, setting.rounds + 1)
        safe = (FLOAT64_EPSILON * n / self.beta <= tolerance(n)) & np.isfinite(self.beta)
        safe = safe & (alpha >= _LEAST_WEIGHT * setting.experts)
        values: Any = (self.beta, self.alpha, self.fresh, self.cohort, self.period)
        yield FastForm(_LinearGrowingShare(*values), "float64", safe, checked=False)


class _LinearGrowingShare(_ScheduledGrowingShare):
    """The fast form without logarithms, whose one exponential is shared by the cells of every α.

    Its state is proportional to v, and `play` applies the share, so that a round takes one pass.
    """

    knows_sleepers = True

    def init(self, experts: int) -> GrowingState:
        return GrowingState((jnp.arange(experts) < self.cohort).astype(float), jnp.ones((), int))

    def play(self, state: GrowingState, view: View) -> jax.Array:
        scores, t, index = state.weights, state.t, jnp.arange(len(state.weights))
        before, now = (self._count_born(len(scores), each) for each in (jnp.maximum(t - 1, 1), t))
        kept, given = (1 - self._share(t)) / scores.sum(), self._share(t) / now
        if self.fresh:
            kept, given = kept * (before / now), jnp.where(index < before, given, 1 / now)
        return jnp.where(index < now, scores * kept + given, 0)

    def learn(self, state: GrowingState, feedback: Feedback) -> GrowingState:
        # `feedback.losses` charges unborn experts differently in each cell. Losses computed from
        # the advice are the same in all cells, which is faster.
        view = feedback.view
        losses = feedback.losses if view.loss is None else view.loss(view.advice, feedback.outcome)
        born = jnp.arange(len(losses)) < self._count_born(len(losses), state.t)
        losses = jnp.where(born, losses, jnp.inf)
        factors = jnp.where(born, jnp.exp(-self.beta * (losses - losses.min())), 0)
        return GrowingState(self.play(state, view) * factors, state.t + 1)
