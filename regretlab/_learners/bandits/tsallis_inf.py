"""Tsallis-INF, one bandit rule for both stochastic and adversarial losses."""

from dataclasses import KW_ONLY
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, NoBound, Setting, field
from regretlab._learners.bandits.estimates import Estimates
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.forecasters.prior import require_no_switches, where_covered
from regretlab._learners.schedules import Tunable, rate_at, running_sum
from regretlab._maths.arms import at_arm, is_arm
from regretlab._maths.roots import half_tsallis_weights
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import penalty


class TsallisINF(Estimating):
    """Tsallis-INF: a bandit that does well on both stochastic and adversarial losses.

    It plays arm i with probability p_i = 4/(η_t (L̂_i − x))², where η_t = rate/√t and x makes them
    sum to 1. L̂ adds up unbiased estimates of the losses, scaled to [0, 1]: ℓ/p for the arm played,
    and 0 for the others. For losses that do not depend on play, mean regret on K arms is at most
    (4/rate + rate)√(Kn). On IID losses it grows as ln n (Zimmert and Seldin, 2021).

    An estimate ℓ̂ takes at most ηp^(3/2)ℓ̂ from a weight p. So under late feedback, each round that
    has not yet arrived adds at most the present η to mean regret, on top of the usual η√K/2.

    Attributes:
        rate: the learning rate; by default 2, or 4 with `reduced_variance`. If feedback is s rounds
            late on average, the default is divided by √(1 + 2s/√K).
        reduced_variance: whether to estimate each loss about ½ and not 0, for arms with p ≥ η_t²;
            False by default. At rate 4, mean regret is then at most 2√(Kn) + 10K ln n + 16.
        loss_range: (low, high); by default the regime's.
        floor: with `scale`, this replaces `loss_range` for unbounded losses, as for `Exp3`.
        scale: the unit of the losses, which takes the place of the range's width.
        centre: the value about which each loss is estimated. A lower one is used where a loss at
            the floor could more than quadruple the arm's weight. Under Gaussian noise it is by
            default the middle of the means, and the scale is the root mean square of a loss about
            it.
    """

    rate: Tunable = field(default=None, low=0, role="rate")
    reduced_variance: bool = False
    _: KW_ONLY
    centre: Number = field(default=None, low=-1e150, high=1e150, role="setting")

    knows_delay = True

    def init(self, arms: int) -> Estimates:
        return Estimates.empty(arms)

    def weights(self, state: Estimates) -> jax.Array:
        return half_tsallis_weights(penalty(self._eta(state.t), state.lag))

    def learn(self, state: Estimates, feedback: Feedback) -> Estimates:
        weights = self.weights(state) if feedback.weights is None else feedback.weights
        centres = self._centres(weights, self._eta(state.t))
        estimates = (self._unit(feedback.paid) - centres) / at_arm(weights, feedback.arm)
        return state.added(jnp.where(is_arm(feedback.arm, len(weights)), estimates, 0) + centres)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        lateness = 1 + 2 * setting.staleness / np.sqrt(setting.arms or setting.experts)
        return {"rate": (4.0 if self.reduced_variance else 2.0) / np.sqrt(lateness)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        require_no_switches(self, setting)
        if self.centre is not None:
            raise NoBound("TsallisINF's bounds are for the default centre")
        arms = setting.experts
        if setting.staleness:
            return self._width * self._late_bound(setting, t)
        if not self.reduced_variance:
            return self._width * (4 / self.rate + self.rate) * np.sqrt(arms * t)
        curve = self._width * (2 * np.sqrt(arms * t) + 10 * arms * np.log(t) + 16)
        return where_covered(self.rate == 4, curve, "the bound with reduced variance is for rate 4")

    def _late_bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if self.reduced_variance:
            raise NoBound("the bound with reduced variance does not cover late feedback")
        root, period = np.sqrt(setting.experts), setting.update_every

        def cost(s: np.ndarray) -> np.ndarray:
            known = np.maximum((s - 1) // period * period - setting.delay, 0)
            return (root / 2 + s - 1 - known) / np.sqrt(known + 1)

        return 4 * root * np.sqrt(t) / self.rate + self.rate * running_sum(cost, t)

    def for_setting(self, setting: Setting) -> Self:
        learner = super().for_setting(setting)
        if self.floor is not None or learner.floor is None or setting.mean_range is None:
            return learner
        least, greatest = setting.mean_range
        centre = (least + greatest) / 2 if self.centre is None else self.centre
        spread = np.hypot(np.maximum(greatest - centre, centre - least), np.asarray(setting.noise))
        spread *= 2 if self.reduced_variance else 1  # its rate is for losses within ½ of the centre
        return learner._replace(centre=centre, scale=np.where(spread > 0, spread, 1.0))

    def _centres(self, weights: jax.Array, eta: Numeric) -> Numeric:
        """Return the point that each arm's scaled loss is estimated about. Any one is unbiased."""
        if self.centre is not None:
            return jnp.minimum((self.centre - self._low) / self._width, jnp.sqrt(weights) / eta)
        return 0.5 * (weights >= eta**2) if self.reduced_variance else 0

    def _eta(self, t: jax.Array) -> Numeric:
        return rate_at(self.rate, t) / jnp.sqrt(t.astype(float))
