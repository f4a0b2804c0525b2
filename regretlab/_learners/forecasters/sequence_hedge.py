"""Exponential weights over all sequences of experts with few switches, without listing them.

Sequences are grouped by how often they have switched and where they are now. A group's weight is
exp(log_mass − β·lag), where `lag` is the oracle's table. Keeping the two apart preserves the
counts of tied sequences at any β, including ∞.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import Forecaster, InputError, NoBound, Setting, Tuned, field, theory
from regretlab._learners.forecasters.prior import prior_bound, tuned_rate
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, normalised, penalty

_NO_MASS = -1e30  # stands for ln 0, so that derivatives stay finite


class SequenceHedgeState(NamedTuple):
    lag: jax.Array  # [switches + 1, experts], least loss with at most j switches, less the best
    log_mass: jax.Array  # the same shape: ln Σ exp(−β(loss − lag)) over exactly j switches
    left: jax.Array  # the rounds after the one about to be played


class SequenceHedge(Forecaster):
    """Hedge over all sequences of experts with at most k switches.

    Each of the N sequences has the same prior weight. Against any of them, regret is at most ln N/β
    + nβ/8 for losses in [0, 1]. With q experts, a round takes O(qk) time and memory.

    Attributes:
        beta: the learning rate; by default √(8 ln N/n) divided by the width of the losses' range.
        switches: k; by default the comparator's budget.
        horizon: the length of the sequences; by default that of the run, and never less.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    switches: int | None = field(default=None, low=0, role="setting")
    horizon: Tunable = field(default=None, low=1, high=1e12, role="setting")

    bound_needs_range = False

    def init(self, experts: int) -> SequenceHedgeState:
        if self.switches is None or self.horizon is None:
            raise InputError("SequenceHedge needs switches and horizon when you step it yourself")
        lag = jnp.zeros((self.switches + 1, experts))
        log_mass = jnp.full_like(lag, _NO_MASS).at[0].set(0)
        return SequenceHedgeState(lag, log_mass, jnp.asarray(self.horizon).astype(int) - 1)

    def weights(self, state: SequenceHedgeState) -> jax.Array:
        scores = self._scores(state)
        return normalised(jnp.exp(scores - scores.max()).sum(axis=0))

    def update(self, state: SequenceHedgeState, losses: jax.Array) -> SequenceHedgeState:
        lag, log_mass = above_least(state.lag + losses[None]), state.log_mass
        if len(lag) > 1:
            entry_lag = lag[:-1].min(axis=1, keepdims=True)
            arriving = _log_sum_of_others(self._mass_at_lag(log_mass[:-1], lag[:-1], entry_lag))
            new_lag = jnp.minimum(lag[1:], entry_lag)
            merged = jnp.logaddexp(
                self._mass_at_lag(log_mass[1:], lag[1:], new_lag),
                self._mass_at_lag(arriving, entry_lag, new_lag),
            )
            lag = jnp.concatenate([lag[:1], new_lag])
            log_mass = jnp.concatenate([log_mass[:1], merged])
        return SequenceHedgeState(lag, log_mass, state.left - 1)

    def log_weights(self, state: SequenceHedgeState) -> jax.Array:
        return jax.nn.log_softmax(jax.nn.logsumexp(self._scores(state), axis=0))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"beta": tuned_rate(self._with_defaults(setting)._complexity(setting), setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        learner = self._with_defaults(setting)
        if min(setting.switches, setting.rounds - 1) > (learner.switches or 0):
            raise NoBound("the comparator may switch more often than SequenceHedge's sequences")
        return prior_bound(learner._complexity(setting), self.beta, setting, t)

    def _scores(self, state: SequenceHedgeState) -> jax.Array:
        """Return the log of each group's weight times the ways in which its sequences can end."""
        rows, experts = state.lag.shape
        endings = _log_endings(state.left, rows, experts, state.lag.dtype)
        return state.log_mass - penalty(rate_at(self.beta, 1), state.lag) + endings[:, None]

    def _mass_at_lag(self, log_mass: jax.Array, lag: jax.Array, lower: jax.Array) -> jax.Array:
        """Return the log mass that gives a group the same weight at a `lower` lag."""
        gaps = jnp.where(lag == lower, 0, lag - lower)
        return jnp.maximum(log_mass - penalty(rate_at(self.beta, 1), gaps), _NO_MASS)

    def _complexity(self, setting: Setting) -> Numeric:
        return theory.log_sequence_count(self.horizon, setting.experts, self.switches or 0)

    def _with_defaults(self, setting: Setting) -> Self:
        """Return a copy with the run's horizon and budget in place of any left out."""
        horizon = np.asarray(float(setting.rounds)) if self.horizon is None else self.horizon
        switches = setting.switches if self.switches is None else self.switches
        return self._replace(horizon=horizon, switches=min(switches, int(np.max(horizon)) - 1))

    def for_setting(self, setting: Setting) -> Self:
        self._check(setting)
        return Forecaster.for_setting(self._with_defaults(setting), setting)

    def _check(self, setting: Setting) -> None:
        if isinstance(self.switches, Tuned) or isinstance(self.horizon, Tuned):
            raise InputError("SequenceHedge's switches and horizon are counts, and cannot be Tuned")
        horizon = np.ravel(setting.rounds if self.horizon is None else self.horizon)
        usable = (horizon == np.floor(horizon)) & (horizon >= setting.rounds)
        if not usable.all():
            raise InputError(
                f"SequenceHedge.horizon must be a whole number, at least the {setting.rounds} "
                f"rounds of the run, not {horizon[~usable][0]:g}"
            )


def _log_sum_of_others(logs: jax.Array) -> jax.Array:
    """Return for each entry the log of the total mass of the other experts in its row.

    The subtraction cancels where one expert holds the row. That does no harm: the error is a
    rounding of that expert's own mass, which stays in play with one more switch to spend.
    """
    top = logs.max(axis=1, keepdims=True)
    terms = jnp.exp(logs - top)
    others = terms.sum(axis=1, keepdims=True) - terms
    return top + jnp.log(jnp.maximum(others, jnp.finfo(logs.dtype).eps ** 2))


def _log_endings(left: jax.Array, rows: int, experts: int, dtype: np.dtype) -> jax.Array:
    """Return for each row ln Σ binom(left, r)(q − 1)^r, for r up to its remaining switches."""
    r = jnp.arange(rows)
    ratios = jnp.where(r == 0, 1, jnp.maximum(left - r + 1, 0).astype(dtype) * (experts - 1))
    exactly = jnp.cumsum(jnp.log(ratios / jnp.maximum(r, 1).astype(dtype)))
    return lax.cumlogsumexp(jnp.maximum(exactly, _NO_MASS))[::-1]
