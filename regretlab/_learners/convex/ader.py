"""Hedge over a grid of gradient descents."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import ConvexLearner, Feedback, Setting, View, field
from regretlab._learners.convex.ogd import MOST_RATE, OGD
from regretlab._learners.convex.sizes import norm_for_bound, norm_for_tuning
from regretlab._learners.forecasters.hedge import Hedge, HedgeState
from regretlab._learners.schedules import Tunable, left_to_theory
from regretlab._maths.value import Numeric


class AderState(NamedTuple):
    points: jax.Array  # [copies, dimension]
    hedge: HedgeState


class Ader(ConvexLearner):
    """Ader: averages copies of `OGD` with different rates, to follow a comparator that moves.

    The copies have rates η, 2η, 4η, …, and `Hedge` weights them (Zhang, Lu and Zhou, 2018). All
    learn from the one gradient at their weighted mean. With gradients no longer than G and a domain
    of diameter D, regret against any comparator whose path has length P is of order G·√(nD(D + P)),
    without P being known. Under late feedback a copy is judged by the point that it had at the
    time.

    Attributes:
        rate: the least rate η; by default the one that is tuned for a fixed point.
        beta: Hedge's rate; by default √(8/n)/(GD). Copy i = 1, 2, … has prior weight 1/(i(i + 1)).
        copies: how many there are; by default enough to reach the rate for a comparator that jumps
            in every round.
    """

    rate: Tunable = field(default=None, low=0, high=MOST_RATE, role="step")
    beta: Tunable = field(default=None, low=0, role="rate")
    copies: int | None = field(default=None, low=1, high=64)

    reads_played_state = True

    def init(self, domain: Any) -> AderState:
        points = jnp.broadcast_to(domain.centre, (len(self._prior()), domain.dimension))
        return AderState(points, self._hedge().init(len(points)))

    def play(self, state: AderState, view: View) -> jax.Array:
        return self._hedge().weights(state.hedge) @ state.points

    def learn(self, state: AderState, feedback: Feedback) -> AderState:
        rates = self.rate * 2 ** jnp.arange(len(state.points), dtype=state.points.dtype)
        points = jax.vmap(lambda rate, x: OGD(rate).learn(x, feedback))(rates, state.points)
        losses = self.played_state(state, feedback).points @ feedback.gradient
        return AderState(points, self._hedge().update(state.hedge, losses))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        n, domain = setting.rounds, setting.domain
        widest = np.sqrt(1 + 2 * (n - 1) * (domain.diameter / domain.radius) ** 2)
        tuned = {"copies": np.ceil(np.log2(widest)) + 1}
        if left_to_theory(self.rate) or left_to_theory(self.beta):
            scale = norm_for_tuning(setting) * np.sqrt(n * (1 + 2 * setting.staleness))
            tuned |= {"rate": domain.radius / scale, "beta": np.sqrt(8) / (domain.diameter * scale)}
        return tuned

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        spread = norm_for_bound(setting) * setting.domain.diameter
        least: Numeric = np.inf
        for i, weight in enumerate(self._prior()):
            copy_bound = OGD(self.rate * 2.0**i).bound(setting, t) - np.log(weight) / self.beta
            least = np.fmin(least, copy_bound)
        return least + self.beta * t * spread**2 / 8

    def _prior(self) -> np.ndarray:
        i = np.arange(1, (self.copies or 0) + 1)
        return (1 + 1 / len(i)) / (i * (i + 1))

    def _hedge(self) -> Hedge:
        return Hedge(self.beta, self._prior())
