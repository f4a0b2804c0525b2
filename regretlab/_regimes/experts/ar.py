"""Linear regression on past outcomes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regretlab import field
from regretlab._maths.value import Number
from regretlab._regimes.experts.expert import Expert, ExpertInputs
from regretlab._regimes.experts.nested_fit import NestedFit, checked_sizes, design_row
from regretlab._regimes.processes.process import LARGEST


class ARState(NamedTuple):
    fit: NestedFit
    lags: jax.Array  # newest first; one more than the fit uses, so that there is always one
    filled: jax.Array  # how many outcomes have passed through `lags`


class AR(Expert):
    """Experts for `Prediction` that regress the outcome on the p before it, one for each order p.

    All orders are fitted to the same rounds: those with enough lags for the largest. Until there is
    such a round they repeat the last outcome. A model predicts as the next smaller one until it has
    two more points than coefficients, and a collinear lag gets coefficient 0.

    Attributes:
        orders: one order or a list of them; 1 by default. Order 0 predicts the mean.
        intercept: whether to fit an intercept; True by default.
        ridge: the penalty on the sum of the squared slopes; 0 by default.
    """

    orders: Any = field(default=1, static=True, vector=True)
    intercept: bool = True
    ridge: Number = field(default=0.0, low=0, high=LARGEST)

    _affine = True

    def init(self, features: int) -> ARState:
        lags = max(self._orders())
        fit = NestedFit.empty(lags, self.intercept, self.ridge)
        return ARState(fit, jnp.zeros(lags + 1), jnp.zeros(()))

    def predict(self, state: ARState, covariates: jax.Array | None) -> jax.Array:
        predictions = state.fit.predictions(self._row(state), self.intercept)
        fitted = jnp.stack([predictions[order + self.intercept] for order in self._orders()])
        return jnp.where(state.fit.seen > 0, fitted, state.lags[0])

    def update(self, state: ARState, covariates: jax.Array | None, outcome: jax.Array) -> ARState:
        weight = (state.filled >= max(self._orders())).astype(float)
        fit = state.fit.updated(self._row(state), outcome, weight)
        return self._before_birth(state._replace(fit=fit), outcome)

    def _raw_prediction(self, state: ARState, inputs: ExpertInputs) -> jax.Array:
        if type(self).predict is not AR.predict:
            return self.predict(state, inputs.covariates)
        return jnp.where(state.filled > 0, self.predict(state, inputs.covariates), inputs.guess)

    def _before_birth(self, state: ARState, outcome: jax.Array) -> ARState:
        """Record the outcome as a lag without fitting, so that a new expert starts with lags."""
        return ARState(state.fit, jnp.append(outcome, state.lags)[:-1], state.filled + 1)

    def _orders(self) -> tuple[int, ...]:
        return checked_sizes("AR.orders", self.orders)

    def _row(self, state: ARState) -> jax.Array:
        return design_row(state.lags[:-1], self.intercept)
