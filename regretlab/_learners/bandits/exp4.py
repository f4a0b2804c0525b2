"""Exponential weights over policies, under bandit feedback."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, NoBound, Setting, field
from regretlab._learners.bandits.estimates import Estimates, mean_regret_bound, tuned_rate
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.schedules import Rate
from regretlab._maths.arms import at_arm
from regretlab._maths.value import Numeric


class Exp4(Estimating):
    """Exp4: exponential weights over policies, for contextual bandits.

    Each policy e advises a distribution ξ_e over the arms. The rule draws its arm from Σ w_e ξ_e,
    and runs Hedge on the losses ξ_e·ℓ̂, where ℓ̂ is Exp3's estimate. Mean regret against the best
    of N policies on K arms is at most ln N/β_t + (K/2) Σβ_s, which is √(2nK ln N) when tuned (after
    Auer, Cesa-Bianchi, Freund and Schapire, 2002).

    Attributes:
        beta: the learning rate; by default √(2 ln N/(nK)). The current value of a `Decay`
            multiplies all past estimates.
        loss_range: (low, high); by default the regime's. Losses are measured from its lower end.
        floor: with `scale`, this replaces `loss_range` for unbounded losses, as for `Exp3`.
        scale: the root mean square of a loss above the floor.
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")

    feedback_kind = "contextual"
    knows_delay = True

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"beta": tuned_rate(np.log(setting.experts), setting, self._width)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        if setting.switches:
            raise NoBound("Exp4 has no guarantee against a comparator that switches")
        return mean_regret_bound(np.log(setting.experts), self.beta, setting, self._width, t)

    def init(self, advice: jax.Array) -> Estimates:
        return Estimates.empty(len(advice))

    def weights(self, state: Estimates) -> jax.Array:
        return state.weights(self.beta)

    def learn(self, state: Estimates, feedback: Feedback) -> Estimates:
        advice_for_arm = at_arm(feedback.view.context, feedback.arm)
        probability = jnp.sum(feedback.weights * advice_for_arm)
        return state.added(advice_for_arm * (self._above_low(feedback.paid) / probability))
