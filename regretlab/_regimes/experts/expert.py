"""The base class of the experts that `Prediction` fits online."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from regretlab import InputError, Parameters
from regretlab._maths.value import Numeric, State
from regretlab._regimes.processes.process import Interval


class ExpertInputs(NamedTuple):
    """What an expert may use to predict an outcome, besides its state."""

    covariates: jax.Array | None  # [features]
    guess: Numeric  # for an expert without data: the middle of `limits`, else the last outcome
    limits: Interval | None  # of the outcomes


class Expert(Parameters):
    """The base class of models that `Prediction` fits one outcome at a time.

    One instance may hold a fixed number of models, each of which counts as an expert. Declare
    parameters as annotated fields, and write `predict` with JAX. Add `init` and `update` if it
    learns. `predict` is always called before `update` sees the outcome. Predictions are clipped to
    the outcomes' range.
    """

    _affine = False  # see `Pool.affine`
    _claims = ("_affine",)

    def init(self, features: int) -> State:
        """Return the state before any data, given the number of covariates, which may be 0."""
        return None

    def predict(self, state: State, covariates: jax.Array | None) -> Numeric:
        """Return the prediction of the next outcome: one number, or one for each model.

        `covariates` has shape [features], or is None if the process has none.
        """
        raise NotImplementedError("an expert must define predict(self, state, covariates)")

    def update(self, state: State, covariates: jax.Array | None, outcome: jax.Array) -> State:
        """Return the state after one more outcome."""
        return state

    # This method runs on the host.

    def _advice_range(self, span: Interval | None, limits: Interval | None) -> Interval | None:
        """Return an interval that contains all advice if outcomes lie in `span`, or None."""
        return limits

    # The methods below are traced by JAX.

    def _initial(self, features: int) -> State:
        with self.blaming("init"):
            return jax.tree.map(jnp.asarray, self.init(features))

    def _advise(self, state: State, inputs: ExpertInputs) -> jax.Array:
        """Return the predictions [models], checked and clipped to the outcomes' range."""
        with self.blaming("predict"):
            advice = jnp.asarray(self._raw_prediction(state, inputs), float)
        if advice.ndim > 1 or not advice.size:
            raise InputError(
                f"{type(self).__name__}.predict must return one number, or shape [models], "
                f"not {advice.shape}"
            )
        return advice.ravel() if inputs.limits is None else jnp.clip(advice.ravel(), *inputs.limits)

    def _raw_prediction(self, state: State, inputs: ExpertInputs) -> Numeric:
        return self.predict(state, inputs.covariates)

    def _checked_update(
        self, state: State, covariates: jax.Array | None, outcome: jax.Array
    ) -> State:
        with self.blaming("update"):
            next_state = self.update(state, covariates, outcome)
            return self.carried(state, next_state, "update")

    def _before_birth(self, state: State, outcome: jax.Array) -> State:
        """Return the state after a round before this expert's birth."""
        return state
