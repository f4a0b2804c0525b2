"""The mean of the outcomes so far."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, field
from regretlab._maths.value import Number, Numeric
from regretlab._regimes.experts.expert import Expert, ExpertInputs
from regretlab._regimes.processes.process import LARGEST, Interval


class MeanState(NamedTuple):
    mean: jax.Array
    seen: jax.Array


class RunningMean(Expert):
    """An expert for `Prediction` that predicts the mean of the outcomes that it has seen.

    Attributes:
        default: its prediction before any data. Left out, it is the middle of the outcomes' range;
            if they have none, the outcome before the expert's birth, or 0 in the first round.
        pseudocount: how many outcomes the default counts for. For 0/1 outcomes, 1 gives the
            Krichevsky-Trofimov estimate and 2 gives Laplace's; log loss calls for one of these.
    """

    default: Number = field(default=None, low=-LARGEST, high=LARGEST)
    pseudocount: Number = field(default=None, low=0, high=LARGEST)

    _affine = True

    def init(self, features: int) -> MeanState:
        return MeanState(jnp.zeros(()), jnp.zeros(()))

    def predict(self, state: MeanState, covariates: jax.Array | None) -> jax.Array:
        return self._shrink_to_default(state, 0.5)

    def update(
        self, state: MeanState, covariates: jax.Array | None, outcome: jax.Array
    ) -> MeanState:
        seen = state.seen + 1  # times 1/seen, as XLA's rounding of a division varies by tile shape
        return MeanState(state.mean + (outcome - state.mean) * (1 / seen), seen)

    def _advice_range(self, span: Interval | None, limits: Interval | None) -> Interval | None:
        if limits is None and self.default is None and self.pseudocount is not None:
            raise InputError("RunningMean.pseudocount needs a default, as outcomes have no range")
        if limits is not None or span is None:
            return limits
        ends = np.append(span, 0 if self.default is None else self.default)
        return float(ends.min()), float(ends.max())

    def _raw_prediction(self, state: MeanState, inputs: ExpertInputs) -> jax.Array:
        if type(self).predict is not RunningMean.predict:
            return self.predict(state, inputs.covariates)
        return self._shrink_to_default(state, inputs.guess)

    def _shrink_to_default(self, state: MeanState, guess: Numeric) -> jax.Array:
        default, mean = guess if self.default is None else self.default, state.mean
        if self.pseudocount is not None:
            mean += (default - mean) * self.pseudocount * (1 / (state.seen + self.pseudocount))
        return jnp.where(state.seen > 0, mean, default)
