"""Coin betting, which has no rate to tune."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import ConvexLearner, Feedback, Setting, View, field
from regretlab._learners.convex.sizes import norm_for_bound, norm_for_tuning, refuse_switches
from regretlab._learners.schedules import Tunable, left_to_theory
from regretlab._maths.value import Numeric


class BettingState(NamedTuple):
    bet: jax.Array  # [dimension], from the centre; it may leave the domain
    coins: jax.Array  # [dimension], their sum
    wealth: jax.Array


class CoinBetting(ConvexLearner):
    """Coin betting: a convex learner with no learning rate to tune.

    It treats c = −gradient/G as a coin, and bets Σc/t of its wealth on the next one (Orabona and
    Pál, 2016). It plays the point of the domain nearest to its bet, and ignores the part of a
    gradient that would lead the bet farther outside (Cutkosky, 2020). On a domain of radius R,
    regret is at most G·(R·√(n·ln(1 + 24n²R²/ε²)) + ε).

    Attributes:
        wealth: ε, its initial wealth, in units of length; by default R.
        gradient_norm: G; by default the regime's. A longer gradient is clipped to this length.
    """

    wealth: Tunable = field(default=None, low=0, high=1e100)
    gradient_norm: Tunable = field(default=None, low=1e-100, high=1e100, role="setting")

    def init(self, domain: Any) -> BettingState:
        return BettingState(*jnp.zeros((2, domain.dimension)), jnp.asarray(self.wealth))  # type: ignore[call-arg]

    def play(self, state: BettingState, view: View) -> jax.Array:
        return view.domain.project(view.domain.centre + state.bet)

    def learn(self, state: BettingState, feedback: Feedback) -> BettingState:
        gradient, view = feedback.gradient, feedback.view
        coin = -gradient / jnp.sqrt(jnp.maximum(gradient @ gradient, self.gradient_norm**2))
        unprojected = view.domain.centre + state.bet
        overshoot = unprojected - self.play(state, view)
        outside = overshoot @ overshoot > jnp.finfo(gradient.dtype).eps ** 1.5 * (
            unprojected @ unprojected
        )
        outwards = jnp.maximum(coin @ overshoot, 0) / jnp.where(outside, overshoot @ overshoot, 1)
        coin -= jnp.where(outside, outwards, 0) * overshoot
        coins, wealth = state.coins + coin, state.wealth + coin @ state.bet
        return BettingState(coins * (wealth / (view.t + 1)), coins, wealth)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        norm = (
            norm_for_tuning(setting) if left_to_theory(self.gradient_norm) else self.gradient_norm
        )
        return {"wealth": setting.domain.radius, "gradient_norm": norm}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        refuse_switches(self, setting)
        radius = setting.domain.radius
        length = radius * np.sqrt(t * np.log1p(24 * (t * radius / self.wealth) ** 2)) + self.wealth
        uncut = self.gradient_norm >= norm_for_bound(setting)
        return np.where(uncut, self.gradient_norm * length, np.nan)
