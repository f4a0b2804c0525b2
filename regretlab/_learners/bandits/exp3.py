"""Exponential weights under bandit feedback."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, FastForm, Feedback, NoBound, Setting, Stream, View, field
from regretlab._learners.bandits.estimates import (
    Estimates,
    mean_regret_bound,
    probability_played,
    tuned_rate,
)
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.schedules import Rate
from regretlab._maths.arms import at_arm, draw_arm, is_arm
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import normalised

_MOST_SHRINKAGE = 600  # in nats; float64 underflows at 708


class Exp3(Estimating):
    """Exp3: exponential weights for adversarial bandits.

    It runs Hedge on estimated losses, which are ℓ/p for the arm that was played with probability p,
    and 0 for the others. There is no forced exploration. The rule is that of Auer, Cesa-Bianchi,
    Freund and Schapire (2002), on losses in place of gains.

    For losses in [0, 1] that do not depend on play, mean regret after n rounds on K arms is at most
    ln K/β_n + (K/2) Σβ_s, which is √(2nK ln K) when tuned.

    Attributes:
        beta: the learning rate; by default √(2 ln K/(nK)) divided by the width of the losses'
            range. It may be a sequence to sweep, a `Tuned`, or a `Decay`, whose current value
            multiplies all past estimates.
        loss_range: (low, high); by default the regime's. Losses are measured from its lower end.
        floor: for unbounded losses, this and `scale` take the place of `loss_range`. A loss below
            the floor is raised to it. Both are filled in where the regime has Gaussian noise.
        scale: the root mean square of a loss above the floor, which takes the place of the width.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Exp3(), rl.IID([0.2, 0.8]), rounds=1000, seeds=20)
        >>> last = result.sel(t=1000)
        >>> round(last.bound.item(), 1), bool(last.regret.mean() < last.bound)
        (52.7, True)
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")

    knows_delay = True

    def init(self, arms: int) -> Estimates:
        return Estimates.empty(arms)

    def weights(self, state: Estimates) -> jax.Array:
        return state.weights(self.beta)

    def learn(self, state: Estimates, feedback: Feedback) -> Estimates:
        estimate = self._above_low(feedback.paid) / probability_played(
            feedback, self.weights(state)
        )
        return state.added(jnp.where(is_arm(feedback.arm, len(state.lag)), estimate, 0))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"beta": tuned_rate(np.log(setting.arms or setting.experts), setting, self._width)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        if setting.switches:
            raise NoBound("Exp3 has no guarantee against a comparator that switches")
        return mean_regret_bound(np.log(setting.experts), self.beta, setting, self._width, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        if isinstance(self.beta, Decay) or setting.staleness or not self._covers_losses(setting):
            return
        # A round shrinks the sum of the weights by at most a factor 1 − β·width. So the sum stays
        # far above underflow, and a weight that does underflow would never have been drawn again.
        shrinkage = -setting.rounds * np.log1p(-self.beta * self._width)
        fast = _UnnormalisedExp3(self.beta, loss_range=self.loss_range)
        yield FastForm(fast, "float64", shrinkage <= _MOST_SHRINKAGE, checked=False)


class _UnnormalisedExp3(Estimating):
    """Exp3's fast form. Only the played arm's weight changes, so a round takes one exponential."""

    beta: Number

    def init(self, arms: int) -> jax.Array:
        return jnp.ones(arms)

    def play(self, state: jax.Array, view: View) -> tuple[jax.Array, jax.Array]:
        return draw_arm(state, Stream.of(view.key).uniform()), normalised(state)

    def learn(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        arm = feedback.arm
        weight = at_arm(state, arm)
        weight *= jnp.exp(-self.beta * self._above_low(feedback.paid) * state.sum() / weight)
        return jnp.where(is_arm(arm, len(state)), weight, state)
