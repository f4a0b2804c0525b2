"""Optimism for losses that are linear in known features."""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Bandit, Feedback, InputError, NoBound, Setting, View, field
from regretlab._learners.bandits.ties import tie_breakers
from regretlab._learners.schedules import Tunable
from regretlab._maths.arms import at_arm, random_least
from regretlab._maths.value import Number, Numeric


class LinUCBState(NamedTuple):
    inverse: jax.Array  # [d, d], of V = λI + Σ x xᵀ
    estimate: jax.Array  # [d], θ̂ = V⁻¹ Σ x·loss
    seen: jax.Array  # the rounds so far


class LinUCB(Bandit):
    """LinUCB: optimism for bandits whose mean losses are linear in known features x.

    It fits θ̂ by ridge regression, with V = λI + Σ x xᵀ, and plays the arm with the least θ̂·x − ρ
    √(xᵀV⁻¹x). Ties are broken at random. After t rounds in dimension d, ρ_t = σ √(2 ln(1/δ) + d
    ln(1 + t/(λd))) + S √λ.

    If λ ≥ 1, then with probability 1 − δ, and for all t at once, pseudo-regret is at most ρ_t √(8td
    ln(1 + t/(λd))) (Abbasi-Yadkori, Pál and Szepesvári, 2011).

    Attributes:
        ridge: λ, the penalty of the regression; 1 by default.
        delta: δ, the probability that the bound may fail; 0.05 by default.
        exploration: a factor on ρ; 1 by default. Below 1 there is no bound, though regret is often
            lower.
        sigma: σ, a bound on the noise's standard deviation; by default the regime's.
        norm: S, a bound on the length of θ; by default its true length.
    """

    ridge: Number = field(default=1.0, low=1e-8, high=1e100)
    delta: Number = field(default=0.05, low=1e-300, high=1)
    exploration: Number = field(default=1.0, low=0, high=1e100)
    sigma: Tunable = field(default=None, low=0, high=1e100)
    norm: Tunable = field(default=None, low=0, high=1e100)

    feedback_kind = "linear"
    bound_needs_range = False
    bound_holds = "with high probability"
    bound_on = "pseudo_regret"

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if setting.noise is None or setting.norm is None:
            raise InputError("this regime states no noise or no norm: give LinUCB sigma and norm")
        return {"sigma": setting.noise, "norm": setting.norm}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if setting.noise is None or setting.norm is None or setting.dimension is None:
            raise NoBound("LinUCB's bound needs the regime's noise, norm and dimension")
        holds = (self.ridge >= 1) & (self.exploration >= 1)
        holds = holds & (self.sigma >= setting.noise) & (self.norm >= setting.norm * (1 - 1e-12))
        if not holds.any():
            raise NoBound(
                "LinUCB's bound needs ridge and exploration of at least 1, "
                "and sigma and norm of at least the regime's own"
            )
        volume = setting.dimension * np.log1p(t / (self.ridge * setting.dimension))
        curve = self._radius(volume, np) * np.sqrt(8 * t * volume)
        return np.where(holds, np.minimum(curve, 2 * setting.norm * t), np.nan)

    def _radius(self, volume: Numeric, xp: ModuleType) -> Numeric:
        """Return ρ, given a `volume` that bounds ln det(V/λ). `xp` is numpy or jax.numpy."""
        noise = self.sigma * xp.sqrt(volume - 2 * xp.log(self.delta))
        return self.exploration * (noise + self.norm * xp.sqrt(self.ridge))

    def init(self, features: jax.Array) -> LinUCBState:
        dimension = features.shape[1]
        return LinUCBState(jnp.eye(dimension) / self.ridge, jnp.zeros(dimension), jnp.zeros(()))

    def play(self, state: LinUCBState, view: View) -> jax.Array:
        context, dimension = view.context, len(state.estimate)
        radius = self._radius(dimension * jnp.log1p(state.seen / (self.ridge * dimension)), jnp)
        stretched = (context[:, None, :] * state.inverse[None]).sum(-1)
        widths = jnp.sqrt(jnp.maximum((stretched * context).sum(-1), 0))
        lowest = context @ state.estimate - radius * widths
        return random_least(lowest, tie_breakers(view.key), unit=self.sigma + self.norm)

    def learn(self, state: LinUCBState, feedback: Feedback) -> LinUCBState:
        """Update the regression with the played arm, by the Sherman–Morrison formula."""
        features = at_arm(feedback.view.context.T, feedback.arm)
        direction = state.inverse @ features
        shrink = 1 / (1 + features @ direction)
        residual = feedback.paid - features @ state.estimate
        return LinUCBState(
            state.inverse - jnp.outer(direction, direction) * shrink,
            state.estimate + direction * (residual * shrink),
            state.seen + 1,
        )
