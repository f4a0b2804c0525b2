"""Exponential weights in which an expert shares in proportion to its loss."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import xlog1py

from regretlab import Forecaster, Setting, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE, safe_log
from regretlab._learners.forecasters.prior import (
    late_share_cost,
    prior_bound,
    share_tuning,
    where_covered,
)
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import log_posterior, uniform

_LOG_OF_ZERO = -1e30  # finite, so that a loss of 0 shares nothing even at α = 1


class VariableShare(Forecaster):
    """Variable share: fixed share in which an expert gives up weight only as it loses.

    After the Hedge step v ∝ p_t·exp(−β ℓ_t), expert i gives v_i (1 − (1−α)^x_i) to the others in
    equal parts. Here x is its loss on a scale from 0 to 1, so an expert that does not lose keeps
    its weight.

    For losses in [0, 1] and a sequence with k switches that loses L, regret is at most C/β + nβ/8,
    with C = ln q + k [β + ln((q−1)/(α(1−α)))] − L ln(1−α) (Herbster and Warmuth, 1998). The
    reported bound takes L = n.

    Attributes:
        beta: the learning rate; by default the one with the least bound at the horizon.
        alpha: the share of an expert with x = 1; by default k/(2k + n).
        scale: x is (ℓ − offset)/scale, clipped to [0, 1]. By default it is the width of the losses'
            range.
        offset: the loss at which x is 0; by default the lower end of that range.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    alpha: Tunable = field(default=None, low=0, high=1, role="share")
    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")
    offset: Tunable = field(default=None, low=-MOST_SCALE, high=MOST_SCALE, role="setting")

    knows_delay = True

    def init(self, experts: int) -> jax.Array:
        return jnp.log(uniform(experts))

    def weights(self, state: jax.Array) -> jax.Array:
        return jnp.exp(state)

    def update(self, state: jax.Array, losses: jax.Array) -> jax.Array:
        if len(losses) == 1:
            return state
        beta, alpha, scale, offset = (
            rate_at(value, 1) for value in (self.beta, self.alpha, self.scale, self.offset)
        )
        posterior = log_posterior(state, beta, losses)
        log_keep = jnp.where(alpha == 1, _LOG_OF_ZERO, jnp.log1p(-jnp.where(alpha == 1, 0, alpha)))
        kept = log_keep * (jnp.clip(losses - offset, 0, scale) / scale)
        given = -jnp.exp(posterior) * jnp.expm1(kept)
        received = (given.sum() - given) / (len(losses) - 1)
        return jnp.logaddexp(posterior + kept, safe_log(received))

    def log_weights(self, state: jax.Array) -> jax.Array:
        return state

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        n, q, width = setting.rounds, setting.experts, setting.width
        k = min(setting.switches, n - 1)
        rates = share_tuning(self.alpha, k / (2 * k + n), lambda a: _cost(a, q, k, n), setting)
        return rates | {"scale": width, "offset": setting.usual_range[0]}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        low, high = setting.loss_range or (-np.inf, np.inf)
        k, most = np.minimum(setting.switches, t - 1), (high - self.offset) / self.scale
        curve = prior_bound(_cost(self.alpha, setting.experts, k, t * most), self.beta, setting, t)
        curve = curve + late_share_cost(self.alpha, setting, t)
        covered = (self.offset <= low) & (most <= 1)
        reason = "the losses' range is not within offset to offset + scale"
        return where_covered(covered, curve + k * self.scale, reason)


def _cost(alpha: Numeric, experts: int, switches: Numeric, loss: Numeric) -> Numeric:
    """Return C without its term kβ, which adds k to the bound whatever β is."""
    if experts == 1:
        return np.zeros(np.shape(alpha))
    with np.errstate(all="ignore"):
        moves = switches * (np.log(experts - 1) - np.log(alpha) - np.log1p(-alpha))
    return np.log(experts) + np.where(switches > 0, moves, 0) - xlog1py(loss, -alpha)
