"""Hedge's fast forms, and the rounding errors that decide where each is safe."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, FastForm, Feedback, Forecaster, Setting, field
from regretlab._learners.schedules import Rate, rate_at
from regretlab._maths.accuracy import FLOAT32_EPSILON, FLOAT32_INTEGERS, tolerance
from regretlab._maths.value import Array, Number, Numeric
from regretlab._maths.weights import above_least, normalised

if TYPE_CHECKING:
    from regretlab._learners.forecasters.hedge import Hedge

_REFRESH = 16  # rounds between exact recomputations of `_BinaryHedge`'s weights
_MOST_DRIFT = 64  # in log weight between refreshes: what underflows at e^−87 cannot come back


def hedge_forms(hedge: "Hedge", setting: Setting) -> Iterator[FastForm]:
    """Yield the forms in float32, which need a range, and then the one in mixed precision."""
    if hedge.prior is not None:
        return
    if setting.bounded:
        yield from _float32_forms(hedge, setting)
    # Log loss, which is exp-concave and unbounded, can depend on weights too small for float32.
    needs_tiny_weights = setting.exp_concavity > 0 and not setting.bounded
    if setting.convex and setting.domain is None and not (setting.sleepers or needs_tiny_weights):
        floored = not (setting.bounded or setting.gaussian or setting.advice)
        yield FastForm(
            _MixedHedge(hedge.beta, floored), "mixed", _mixed_is_safe(hedge, setting), checked=False
        )


def _mixed_is_safe(hedge: "Hedge", setting: Setting) -> bool | Array:
    """Return for each cell whether float32 exponentials meet the accuracy contract.

    A weight exp(−x) is off by about 3x + 3 roundings, and the weighted mean of x is at most ln q.
    That moves the dot loss by as many roundings of the losses' spread, and a convex loss of the
    mixed advice by twice as many. A schedule's power adds up to ln n roundings to β.
    """
    n, beta = setting.rounds, rate_at(hedge.beta, 1)
    in_range, in_exponent = (beta > 1e-15) & (beta < 1e30), 3.0
    if isinstance(hedge.beta, Decay):
        in_range, in_exponent = in_range & (np.abs(hedge.beta.power) <= 1), 5 + np.log(n)
    roundings = (in_exponent * np.log(setting.experts) + 3) * (2 if setting.advice else 1)
    return in_range & (FLOAT32_EPSILON * n * roundings <= tolerance(n))


def _float32_forms(hedge: "Hedge", setting: Setting) -> Iterator[FastForm]:
    """Yield the form for losses of 0 or 1, and then the rule itself."""
    n, beta = setting.rounds, rate_at(hedge.beta, 1)
    if setting.binary and not isinstance(hedge.beta, Decay):
        safe: bool | Array = FLOAT32_EPSILON * n * (2 + _REFRESH) <= tolerance(n)
        safe = safe & (beta * _REFRESH <= _MOST_DRIFT)
        yield FastForm(_BinaryHedge(beta), "float32", safe, checked=False)
    if setting.binary:  # lags are whole numbers, so only the dot loss is rounded
        error: Numeric = FLOAT32_EPSILON * n * (2 if n < FLOAT32_INTEGERS else np.inf)
    else:  # a lag is off by up to n roundings of itself, and β turns that into weight
        error = FLOAT32_EPSILON * n**2 * setting.peak * (1 + beta * setting.peak)
    yield FastForm(hedge, "float32", (error <= tolerance(n)) & (beta < 1e30), checked=False)


_Lags = tuple[jax.Array, jax.Array]  # each total loss less the leader's, and the next round


class _MixedHedge(Forecaster):
    """Hedge with its totals and its sums in float64, and only its exponentials in float32."""

    beta: Rate = field(schedule=True)
    floored: bool = False  # whether weights stay positive, so that an infinite loss still counts

    def init(self, experts: int) -> _Lags:
        return jnp.zeros(experts), jnp.ones((), int)

    def weights(self, state: _Lags) -> jax.Array:
        lag, t = state
        dtype = jax.tree.leaves(self.beta)[0].dtype  # float32, except at a checkpoint
        scores = jnp.exp(-jnp.asarray(rate_at(self.beta, t), dtype) * lag.astype(dtype))
        if self.floored and dtype != lag.dtype:
            scores += jnp.where(lag < jnp.inf, jnp.finfo(dtype).tiny, 0).astype(dtype)
        return normalised(scores.astype(lag.dtype))

    def update(self, state: _Lags, losses: jax.Array) -> _Lags:
        lag, t = state
        return above_least(lag + losses), t + 1

    def log_weights(self, state: _Lags) -> jax.Array:
        lag, t = state
        return jax.nn.log_softmax(-rate_at(self.beta, t) * lag)


class _BinaryState(NamedTuple):
    totals: jax.Array  # [experts], exact
    scores: jax.Array  # [experts], proportional to the weights


class _BinaryHedge(Forecaster):
    """Hedge for losses of 0 or 1, which multiply a weight by 1 or by a constant exp(−β).

    Every `_REFRESH` rounds the scores are made anew from the totals, which undoes their rounding
    and brings back those that underflowed.
    """

    beta: Number

    def init(self, experts: int) -> _BinaryState:
        return _BinaryState(jnp.zeros(experts), jnp.ones(experts))

    def weights(self, state: _BinaryState) -> jax.Array:
        at_checkpoint = state.scores.dtype == jnp.float64  # where the smallest weights matter too
        return normalised(self._scores(state.totals) if at_checkpoint else state.scores)

    def learn(self, state: _BinaryState, feedback: Feedback) -> _BinaryState:
        totals = state.totals + feedback.losses
        scores = state.scores * jnp.where(feedback.losses > 0, jnp.exp(-self.beta), 1)
        due = (feedback.view.t + 1) % _REFRESH == 0
        return _BinaryState(totals, jax.lax.cond(due, lambda: self._scores(totals), lambda: scores))

    def log_weights(self, state: _BinaryState) -> jax.Array:
        return jax.nn.log_softmax(-self.beta * above_least(state.totals))

    def _scores(self, totals: jax.Array) -> jax.Array:
        return jnp.exp(-self.beta * above_least(totals))
