"""Vovk's aggregating prediction for square loss."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Forecaster, InputError, Metric, Setting, View, Wrapper, field
from regretlab._learners.forecasters.hedge import Hedge
from regretlab._learners.schedules import rate_at
from regretlab._maths.value import Numeric, State

_LEAST_RATE = 1e-20  # here the mix loss is the dot loss to rounding, and 0/0 is avoided


class Aggregating(Wrapper):
    """Vovk's aggregating algorithm, which makes a forecaster's prediction for square loss.

    It keeps the forecaster's weights, but predicts so as never to lose more than their mix loss.
    With outcomes in [A, B], the prediction is (A + B)/2 + (m(A) − m(B))/(2(B − A)), where m(y) is
    the mix loss that outcome y would cause. Against a comparator of prior mass exp(−C), regret is
    then at most C/β up to β = 2/(B − A)². That is four times the rate that the weighted mean
    allows, and gives ½ ln q for Hedge on [0, 1].

    Attributes:
        forecaster: a forecaster with a learning rate, which is a field whose role is "rate";
            `Hedge()` by default. The rate defaults to 2/(B − A)². With a larger rate, m is still
            taken at that value, and the forecaster's usual bound holds. Late feedback has only the
            usual bound, and the rate is then tuned for that.
        outcome_range: (A, B); by default the regime's.
    """

    forecaster: Any = None
    outcome_range: Any = field(default=None, static=True, vector=True)

    bound_needs_range = False
    knows_delay = True

    def __post_init__(self) -> None:
        if self.forecaster is None:
            object.__setattr__(self, "forecaster", Hedge())
        inner = self.forecaster
        if not (isinstance(inner, Forecaster) and inner.on_simplex and inner.field_for("rate")):
            raise InputError(
                "Aggregating wraps a forecaster that has a learning rate, such as beta in "
                f"Aggregating(Hedge(2.0)), not {inner!r:.80}"
            )
        super().__post_init__()

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self.forecaster.bound(replace(setting, exp_concavity=self._mixable_rate()), t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        mixable = replace(setting, exp_concavity=self._mixable_rate())
        return Wrapper(self.forecaster).metric_bound(metric, mixable, t)  # none for a changed rule

    def _mixable_rate(self) -> float:
        low, high = self.outcome_range
        return 2 / (high - low) ** 2

    def for_setting(self, setting: Setting) -> Self:
        regime_range = setting.outcome_range
        if not setting.advice or regime_range is None:
            raise InputError(
                "Aggregating needs experts' advice on outcomes that lie in a known range, "
                "as in Forecasts, or Prediction of a Bernoulli process or a given series"
            )
        low, high = Setting.checked_range(self.outcome_range) or regime_range
        if low > regime_range[0] or high < regime_range[1]:
            raise InputError(f"Aggregating.outcome_range must contain the regime's, {regime_range}")
        learner = self._replace(outcome_range=(low, high if high > low else low + max(1, abs(low))))
        # With no range to tune for, a forecaster takes the largest rate that the loss allows.
        bounded = setting.bounded and setting.staleness > 0
        mixable = replace(setting, exp_concavity=learner._mixable_rate(), bounded=bounded)
        return learner.with_tuning(setting, forecaster=self.forecaster.for_setting(mixable))

    def mix_advice(self, state: State, view: View, weights: jax.Array) -> jax.Array:
        if view.loss is None or view.loss.name != "square":
            raise InputError(
                "Aggregating is for square loss. Under log loss the weighted mean is already "
                "the aggregating prediction"
            )
        low, high = self.outcome_range
        beta = getattr(self.forecaster, self.forecaster.field_for("rate"))
        rate = jnp.clip(rate_at(beta, view.t) * (high - low) ** 2, _LEAST_RATE, 2)
        advice = jnp.clip((view.advice - low) / (high - low), 0, 1)  # clipping only lowers losses

        def mix_loss(outcome: int) -> jax.Array:
            return -jnp.log1p((weights * jnp.expm1(-rate * (advice - outcome) ** 2)).sum()) / rate

        return low + (high - low) * (1 + mix_loss(0) - mix_loss(1)) / 2
