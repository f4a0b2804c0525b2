"""Fixed share under bandit feedback."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Feedback, Setting, field, theory
from regretlab._learners.bandits.estimates import mean_regret_bound, probability_played, tuned_rate
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.schedules import Tunable, cost_in_use, rate_at
from regretlab._maths.arms import at_arm, is_arm
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import log_posterior, log_shared, uniform

_LEAST_LINEAR_WEIGHT = 1e-100


class Exp3S(Estimating):
    """Exp3.S: fixed share on Exp3's estimated losses, for a best arm that changes.

    For losses in [0, 1] on K arms that do not depend on play, mean regret against sequences with at
    most k switches is at most C/β + nKβ/2, with C as for `FixedShare`. Auer, Cesa-Bianchi, Freund
    and Schapire (2002) state the rule for gains, with further exploration.

    Attributes:
        beta: the learning rate; by default √(2C/(nK)) divided by the width of the losses' range.
        alpha: the part of the weight that is shared out each round; by default kK/((n−1)(K−1)).
        loss_range: (low, high); by default the regime's. Losses are measured from its lower end.
        floor: with `scale`, this replaces `loss_range` for unbounded losses, as for `Exp3`.
        scale: the root mean square of a loss above the floor, which takes the place of the width.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    alpha: Tunable = field(default=None, low=0, high=1, role="share")

    knows_delay = True

    def init(self, arms: int) -> jax.Array:
        return jnp.log(uniform(arms))

    def weights(self, state: jax.Array) -> jax.Array:
        return jnp.exp(state)

    def learn(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        estimate = self._above_low(feedback.paid) / probability_played(feedback, jnp.exp(state))
        estimates = jnp.where(is_arm(feedback.arm, len(state)), estimate, 0)
        posterior = log_posterior(state, rate_at(self.beta, 1), estimates)
        return log_shared(posterior, rate_at(self.alpha, 1), -np.log(len(state)))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        sequences = (setting.rounds, (setting.arms or setting.experts), setting.switches)
        alpha = theory.tuned_alpha(*sequences)
        complexity = cost_in_use(self.alpha, alpha, partial(theory.share_complexity, *sequences))
        return {"alpha": alpha, "beta": tuned_rate(complexity, setting, self._width)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        complexity = theory.share_complexity(t, setting.experts, setting.switches, self.alpha)
        late_share_cost = self.alpha * t * setting.staleness * self._width
        return mean_regret_bound(complexity, self.beta, setting, self._width, t) + late_share_cost

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        arms = setting.arms or setting.experts
        if self._covers_losses(setting) and arms > 1 and not setting.staleness:
            safe = (self.alpha >= _LEAST_LINEAR_WEIGHT * arms) & np.isfinite(self.beta)
            fast = _LinearExp3S(self.beta, self.alpha, loss_range=self.loss_range)
            yield FastForm(fast, "float64", safe, checked=False)


class _LinearExp3S(Estimating):
    """Exp3S's fast form, which needs no logarithms as the share keeps weights from underflow."""

    beta: Number
    alpha: Number

    def init(self, arms: int) -> jax.Array:
        return uniform(arms)

    def weights(self, state: jax.Array) -> jax.Array:
        return state

    def update(self, state: jax.Array, arm: jax.Array, loss: jax.Array) -> jax.Array:
        weight = at_arm(state, arm)
        weight *= jnp.exp(-self.beta * self._above_low(loss) / weight)
        scores = jnp.where(is_arm(arm, len(state)), weight, state)
        return scores * ((1 - self.alpha) / scores.sum()) + self.alpha / len(state)
