"""Linear regression on nested sets of covariates."""

from typing import Any

import jax
import jax.numpy as jnp

from regretlab import InputError, field
from regretlab._maths.value import MaybeArray, Number
from regretlab._regimes.experts.expert import Expert
from regretlab._regimes.experts.nested_fit import NestedFit, checked_sizes, design_row
from regretlab._regimes.processes.process import LARGEST


class LeastSquares(Expert):
    """Experts for `Prediction` that regress the outcome on the first j covariates, for each j.

    A model predicts as the next smaller one until it has two more points than coefficients. A
    covariate that is collinear with earlier ones gets coefficient 0.

    Attributes:
        features: the sizes j; by default 1, 2, …, up to all the covariates.
        intercept: whether to fit an intercept; False by default.
        ridge: the penalty on the sum of the squared slopes; 0 by default.
    """

    features: Any = field(default=None, static=True, vector=True)
    intercept: bool = False
    ridge: Number = field(default=0.0, low=0, high=LARGEST)

    _affine = True

    def init(self, features: int) -> NestedFit:
        if not features:
            raise InputError(
                "LeastSquares needs covariates, such as those of Regression or of a Series with "
                "features. To regress on past outcomes, use AR"
            )
        if (slopes := max(self._sizes(features))) > features:
            raise InputError(
                f"LeastSquares.features asks for {slopes} covariates, but there are {features}"
            )
        return NestedFit.empty(slopes, self.intercept, self.ridge)

    def predict(self, state: NestedFit, covariates: MaybeArray) -> jax.Array:
        predictions = state.predictions(self._row(covariates), self.intercept)
        return jnp.stack(
            [predictions[size + self.intercept] for size in self._sizes(len(covariates))]
        )

    def update(self, state: NestedFit, covariates: MaybeArray, outcome: jax.Array) -> NestedFit:
        return state.updated(self._row(covariates), outcome)

    def _sizes(self, features: int) -> tuple[int, ...]:
        sizes = range(1, features + 1) if self.features is None else self.features
        return checked_sizes("LeastSquares.features", sizes)

    def _row(self, covariates: jax.Array) -> jax.Array:
        return design_row(covariates[: max(self._sizes(len(covariates)))], self.intercept)
