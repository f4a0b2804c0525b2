"""Online ridge regression of the outcome on the advice."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, Forecaster, InputError, NoBound, Setting, Tuned, View, field
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import uniform

_NEEDS_ADVICE = (
    "Ridge regresses outcomes on advice, so losses alone cannot feed it: "
    "simulate it on Forecasts or Prediction"
)
# The weights' relative error is about one rounding times ‖advice‖/√λ.
_LEAST_RELATIVE_PENALTY = 1e-18
_MOST_LEVERAGE = 1e22  # of ‖advice‖²/λ, where that error reaches 10⁻⁵ in float64


class RidgeState(NamedTuple):
    weights: jax.Array  # [experts]
    root: jax.Array  # [experts, experts], with root·rootᵀ = (λI + Σ s sᵀ)⁻¹


class Ridge(Forecaster):
    """Online ridge regression of the outcome on the experts' advice, under square loss.

    For advice s and outcomes y, the weights of the q experts are w = (λI + Σ s sᵀ)⁻¹ (λ/q + Σ y s).
    They shrink towards the plain average, but may be negative and need not sum to 1. A sleeping
    expert's advice is taken to be the mean of the others'. A round costs O(q²), in Potter's
    square-root form, which stays accurate when experts nearly agree.

    Attributes:
        penalty: λ, in the units of the loss; by default the width of the losses' range. One below
            10⁻¹⁸ of the outcomes' greatest square is refused, as rounding would spoil the weights.
    """

    penalty: Tunable = field(default=None, low=1e-300, high=1e300)

    on_simplex = False
    learns_from = "advice"
    bound_needs_range = False

    def init(self, experts: int) -> RidgeState:
        return RidgeState(uniform(experts), jnp.eye(experts) / jnp.sqrt(rate_at(self.penalty, 1)))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"penalty": max(setting.width, _least_penalty(setting))}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("Ridge's guarantee depends on its own largest error, which no range limits")

    def for_setting(self, setting: Setting) -> Self:
        if not setting.advice:
            raise InputError(_NEEDS_ADVICE)
        tuned, least = super().for_setting(setting), _least_penalty(setting)
        if isinstance(self.penalty, Tuned):
            return tuned._replace(penalty=np.maximum(tuned.penalty, least))
        if np.min(tuned.penalty) < least:
            raise InputError(
                f"Ridge.penalty must be at least {least:.3g} on data of this size, not "
                f"{np.min(tuned.penalty):g}: rounding would spoil the weights"
            )
        return tuned

    def play(self, state: RidgeState, view: View) -> jax.Array:
        if view.awake is None:
            return state.weights
        spare = jnp.where(view.awake, 0, state.weights).sum() / view.awake.sum()
        return jnp.where(view.awake, state.weights + spare, 0)

    def learn(self, state: RidgeState, feedback: Feedback) -> RidgeState:
        advice, awake = feedback.view.advice, feedback.view.awake
        if feedback.view.loss is None:
            raise InputError(_NEEDS_ADVICE)
        if feedback.view.loss.name != "square":
            raise InputError('Ridge minimises square loss, so the regime needs loss="square"')
        if awake is not None:
            advice = jnp.where(awake, advice, jnp.where(awake, advice, 0).sum() / awake.sum())
        whitened = (state.root * advice[:, None]).sum(axis=0)
        leverage = (whitened**2).sum()
        # Advice can be larger than the setting said. The game refuses NaN weights.
        shrink = jnp.where(leverage > _MOST_LEVERAGE, jnp.nan, 1 / (1 + leverage))
        gain = shrink * (state.root * whitened).sum(axis=1)
        error = feedback.outcome - (state.weights * advice).sum()
        root = state.root - gain[:, None] * whitened / (1 + jnp.sqrt(shrink))
        return RidgeState(state.weights + gain * error, root)


def _least_penalty(setting: Setting) -> float:
    """Return the least penalty that can be computed with, or 0 if the data's size is unknown."""
    squares = [end**2 for end in setting.outcome_range or ()]
    return _LEAST_RELATIVE_PENALTY * max([*squares, setting.peak if setting.bounded else 0.0])
