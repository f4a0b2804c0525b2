"""Upper confidence bounds that measure confidence by relative entropy."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import NoBound, Setting, View, field
from regretlab._learners.bandits.ranged import Averaging
from regretlab._learners.bandits.ties import tie_breakers
from regretlab._learners.bandits.ucb1 import UCB1State
from regretlab._maths.arms import random_least
from regretlab._maths.roots import newton
from regretlab._maths.value import Number, Numeric

_STEPS = 5
_LEAST_RADIUS = 1e-14  # below this, rounding hides the divergence


class KLUCB(Averaging):
    """KL-UCB: plays the arm whose mean loss could plausibly be least, judged by relative entropy.

    It plays each arm once, and then the arm with the least x that has N·kl(mean loss, x) ≤ a ln t +
    c ln ln t. Here kl is the relative entropy of two Bernoulli distributions, and N counts the
    arm's plays. Losses are scaled to [0, 1], and a mean outside that is clipped. Ties are broken at
    random.

    On Bernoulli losses with a = 1 and c = 3, pseudo-regret ÷ ln n tends to Lai and Robbins's
    constant (Garivier and Cappé, 2011). That is only a limit, so results have no bound.

    For Gaussian noise kl(m, x) is (m − x)²/(2σ²), and losses are neither scaled nor clipped.

    Attributes:
        exploration: a; 1 by default.
        log_log: c; by default 0, as its authors advise in practice. ln ln t counts as 0 for t < 3.
        loss_range: (low, high); by default the regime's.
        sigma: σ, in place of a range; by default the regime's, if its noise is Gaussian.
    """

    exploration: Number = field(default=1.0, low=0, high=1e100)
    log_log: Number = field(default=0.0, low=0, high=1e100)

    bound_on = "pseudo_regret"
    bound_needs_range = False

    def init(self, arms: int) -> UCB1State:
        return UCB1State.empty(arms)

    def play(self, state: UCB1State, view: View) -> jax.Array:
        log_t, pulls = jnp.log(state.t.astype(state.pulls.dtype)), jnp.maximum(state.pulls, 1)
        log_confidence = self.exploration * log_t + self.log_log * jnp.log(jnp.maximum(log_t, 1))
        if self.sigma is None:
            lowest = log_lowest_mean(jnp.clip(state.totals / pulls, 0, 1), log_confidence / pulls)
        else:
            lowest = state.totals / pulls - self._scale * jnp.sqrt(2 * log_confidence / pulls)
        untried = jnp.where(state.pulls > 0, 0, -jnp.inf)
        lowest = jnp.where(state.pulls.min() > 0, lowest, untried)
        return random_least(lowest, tie_breakers(view.key), self._scale)

    def update(self, state: UCB1State, arm: jax.Array, loss: jax.Array) -> UCB1State:
        return state.added(arm, self._observed(loss))

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("KL-UCB's guarantee is asymptotic")


def log_lowest_mean(means: jax.Array, radii: jax.Array) -> jax.Array:
    """Return ln x for the least x with kl(mean, x) ≤ radius.

    kl is convex in ln x, so Newton's method converges from the best of three lower bounds on x.
    """
    inside = (means > 0) & (radii > _LEAST_RADIUS)
    m, d = jnp.where(inside, means, 0.5), jnp.where(inside, radii, 1)
    log_m, log_rest = jnp.log(m), jnp.log1p(-jnp.where(m < 1, m, 0))

    def step(log_x: jax.Array) -> jax.Array:
        rest = -jnp.expm1(log_x)
        divergence = m * (log_m - log_x) + (1 - m) * (log_rest - jnp.log(rest))
        return log_x + (divergence - d) * rest / (rest - (1 - m))

    # kl ≥ (m − x)²/(2m), kl ≥ (m − x)²/(2(1 − x)), and kl ≥ m ln(m/x) + (1 − m) ln(1 − m).
    fall = jnp.minimum(jnp.sqrt(2 * m * d), d + jnp.sqrt(d * (d + 2 * (1 - m))))
    start = jnp.maximum(jnp.log(jnp.maximum(m - fall, 0)), log_m + ((1 - m) * log_rest - d) / m)
    return jnp.where(inside, newton(step, start, _STEPS), jnp.log(means))
