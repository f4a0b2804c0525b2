"""Exponential weights under bandit feedback."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, FastForm, Feedback, NoBound, Setting, Stream, View, field
from regretlab._learners.bandits.estimates import (
    Estimates,
    chance_played,
    mean_regret_bound,
    tuned_rate,
)
from regretlab._learners.bandits.ranged import Estimating
from regretlab._learners.schedules import Rate
from regretlab._maths.arms import at_arm, draw_arm, is_arm
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import normalised

_MOST_SHRINKAGE = 600  # in nats; float64 underflows at 708


class Exp3(Estimating):
    """Hedge on the estimates ℓ/p for the arm played and 0 for the others, with no forced exploring.

    For losses in [0, 1] that do not depend on play, mean regret on K arms is at most
    ln K/β_t + (K/2) Σβ_s, which is √(2nK ln K) when tuned. The rule is that of Auer, Cesa-Bianchi,
    Freund and Schapire (2002), on losses in place of gains.

    Attributes:
        beta: the learning rate; by default √(2 ln K/(nK)) over the width of the losses' range.
            The current value of a `Decay` multiplies the whole past.
        loss_range: by default the regime's. Losses are measured from its lower end.
        floor: with `scale`, takes the place of `loss_range` for unbounded losses. A loss below it
            counts as this. Both are filled in where the regime has Gaussian noise.
        scale: the root mean square of a loss above the floor, which takes the place of the width.
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")

    knows_delay = True

    def init(self, arms: int) -> Estimates:
        return Estimates.none(arms)

    def weights(self, state: Estimates) -> jax.Array:
        return state.weights(self.beta)

    def learn(self, state: Estimates, feedback: Feedback) -> Estimates:
        estimate = self._above_low(feedback.paid) / chance_played(feedback, self.weights(state))
        return state.added(jnp.where(is_arm(feedback.arm, len(state.lag)), estimate, 0))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"beta": tuned_rate(np.log(setting.arms or setting.experts), setting, self._width)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        self._check_guarantee(setting)
        if setting.switches:
            raise NoBound("Exp3 has no guarantee against a comparator that switches")
        return mean_regret_bound(np.log(setting.experts), self.beta, setting, self._width, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        if isinstance(self.beta, Decay) or setting.staleness or not self._covers(setting):
            return
        # A round shrinks the sum of the weights by at most a factor 1 − β·width. So the sum stays
        # far above underflow, and a weight that does underflow would never have been drawn again.
        shrinkage = -setting.rounds * np.log1p(-self.beta * self._width)
        fast = _UnnormalisedExp3(self.beta, loss_range=self.loss_range)
        yield FastForm(fast, "float64", shrinkage <= _MOST_SHRINKAGE, checked=False)


class _UnnormalisedExp3(Estimating):
    """Only the played arm's weight changes, so a round takes one exponential."""

    beta: Number

    def init(self, arms: int) -> jax.Array:
        return jnp.ones(arms)

    def play(self, state: jax.Array, view: View) -> tuple[jax.Array, jax.Array]:
        return draw_arm(state, Stream.of(view.key).uniform()), normalised(state)

    def learn(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        arm = feedback.arm
        own = at_arm(state, arm)
        own *= jnp.exp(-self.beta * self._above_low(feedback.paid) * state.sum() / own)
        return jnp.where(is_arm(arm, len(state)), own, state)
