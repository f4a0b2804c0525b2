"""Fixed share's fast forms, and the rounding errors that decide where each is safe."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, FastForm, Forecaster, Setting
from regretlab._learners.gaussian import largest_loss
from regretlab._maths.accuracy import FLOAT32_EPSILON, FLOAT64_EPSILON, tolerance
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import above_least, uniform

if TYPE_CHECKING:
    from regretlab._learners.forecasters.fixed_share import FixedShare

# In linear weights, a product of two least weights α/q must stay far above underflow.
_LINEAR_FORMS = [("float32", FLOAT32_EPSILON, 1e-12), ("float64", FLOAT64_EPSILON, 1e-100)]
_MOST_EXPONENT = 250  # a factor below exp(−250) is lost beside a share of 1e-100
_MOST_BINARY_BETA = 20  # α/q·exp(−β) must not underflow if the least loss is not subtracted


def fixed_share_forms(rule: "FixedShare", setting: Setting) -> Iterator[FastForm]:
    """Yield the forms that keep weights and not their logarithms, in float32 and then float64."""
    plain = not isinstance(rule.beta, Decay) and not isinstance(rule.alpha, Decay)
    if rule.prior is not None or not plain:
        return
    roundings = _roundings(rule.beta, rule.alpha, setting)
    for dtype, epsilon, least_weight in _LINEAR_FORMS:
        if dtype == "float64" and not setting.bounded:
            roundings = _roundings_at_any_scale(rule.beta, rule.alpha, setting)
        safe = epsilon * roundings <= tolerance(setting.rounds)
        safe = safe & (rule.alpha >= least_weight * setting.experts)
        if setting.binary:
            fast = _LinearFixedShare(rule.beta, rule.alpha, binary=True)
            yield FastForm(fast, dtype, safe & (rule.beta <= _MOST_BINARY_BETA), checked=False)
        yield FastForm(_LinearFixedShare(rule.beta, rule.alpha), dtype, safe, checked=False)


class _LinearFixedShare(Forecaster):
    """Fixed share without logarithms, whose one exponential is shared by the cells of every α.

    The share is given out as the weights are read, so a round is one pass over the experts.
    """

    beta: Number
    alpha: Number
    binary: bool = False  # losses of 0 or 1 need no exponential in the loop

    def init(self, experts: int) -> jax.Array:
        return uniform(experts)

    def weights(self, state: jax.Array) -> jax.Array:
        return state * ((1 - self.alpha) / state.sum()) + self.alpha / len(state)

    def update(self, state: jax.Array, losses: jax.Array) -> jax.Array:
        return self.weights(state) * self._factors(losses)

    def _factors(self, losses: jax.Array) -> jax.Array:
        if self.binary:
            return jnp.where(losses > 0, jnp.exp(-self.beta), 1)
        return jnp.exp(-self.beta * above_least(losses))


def _roundings(beta: Numeric, alpha: Numeric, setting: Setting) -> Numeric:
    """Return the error in regret of `_LinearFixedShare`, in units of one rounding.

    On noisy data a rounding of a weight acts like an error of ε/β in a loss. The other terms are
    the rounding of the dot loss, and of the losses as β magnifies it. On other data, roundings can
    add up systematically for as long as the rule remembers them, which is at most q/α rounds.
    """
    n, peak = setting.rounds, largest_loss(setting)
    accumulated = np.minimum(n, setting.experts / alpha) * peak * (1 + beta * peak)
    return n * (1 / beta + 2 * peak + beta * peak**2 + np.where(setting.noisy, 0, accumulated))


def _roundings_at_any_scale(beta: Numeric, alpha: Numeric, setting: Setting) -> Numeric:
    """Return that error in units of the losses' spread, for float64 losses of unknown range."""
    memory_rounds = 1 + np.minimum(setting.rounds, setting.experts / alpha)
    return np.where(
        beta < np.inf, setting.rounds * (1 / beta + _MOST_EXPONENT * memory_rounds), np.inf
    )
