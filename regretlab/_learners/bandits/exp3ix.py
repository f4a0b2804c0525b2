"""Exponential weights with implicit exploration."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, NoBound, Setting, Tuned, field
from regretlab._learners.bandits.estimates import Estimates, tuned_rate
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.arms import at_arm, is_arm
from regretlab._maths.value import Number, Numeric


class Exp3IX(Estimating):
    """Exp3-IX: exponential weights with implicit exploration, for a high-probability bound.

    It runs Hedge on estimated losses, which are ℓ/(p + γ) for the arm that was played with
    probability p, and 0 for the others. For losses in [0, 1] on K arms, with probability 1 − δ
    regret is at most ln K/β + ln(2K/δ)/(2γ) + (β/2 + γ)(nK + ln(2/δ)/(2γ)) (Neu, 2015).

    Attributes:
        beta: the learning rate; by default √(2 ln K/(nK)) divided by the width of the losses'
            range.
        gamma: γ, the implicit exploration; by default half the β in use, times that width.
        delta: δ; 0.05 by default. It changes the bound, but not the play.
        loss_range: (low, high); by default the regime's. Losses are measured from its lower end.
        floor: with `scale`, this replaces `loss_range` for unbounded losses, as for `Exp3`.
        scale: the root mean square of a loss above the floor, which takes the place of the width.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    gamma: Tunable = field(default=None, low=0)
    delta: Number = field(default=0.05, low=1e-300, high=1, role="setting")

    bound_holds = "with high probability"

    def init(self, arms: int) -> Estimates:
        return Estimates.empty(arms)

    def weights(self, state: Estimates) -> jax.Array:
        return state.weights(self.beta)

    def learn(self, state: Estimates, feedback: Feedback) -> Estimates:
        probability = at_arm(feedback.weights, feedback.arm)
        estimate = self._above_low(feedback.paid) / (probability + rate_at(self.gamma, 1))
        return state.added(jnp.where(is_arm(feedback.arm, len(state.lag)), estimate, 0))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        best = tuned_rate(np.log(setting.arms or setting.experts), setting, self._width)
        beta = Tuned() if self.beta is None else self.beta
        in_use = best * beta.multiple if isinstance(beta, Tuned) else beta
        return {"beta": best, "gamma": in_use * self._width / 2}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        if setting.switches:
            raise NoBound("Exp3IX has no guarantee against a comparator that switches")
        if (arms := setting.experts) == 1:
            return 0.0
        beta, bias = self.beta * self._width, np.log(2 / self.delta) / (2 * self.gamma)
        cost = np.log(arms) * (1 / beta + 1 / (2 * self.gamma)) + bias
        return self._width * (cost + (beta / 2 + self.gamma) * (t * arms + bias))
