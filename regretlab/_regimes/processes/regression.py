"""A linear model with random covariates."""

import jax
import jax.numpy as jnp

from regretlab import Loss, Stream, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.processes.laws import LinearLaw, NormalLaw
from regretlab._regimes.processes.process import LARGEST, Observation
from regretlab._regimes.processes.segments import Segmented, by_segment, check_coefficients


class Regression(Segmented):
    """A linear model with random covariates, as a process for `Prediction`.

    The outcome is y = θ·x + σε, with ε ~ N(0, 1). The experts are shown x ~ N(0, I).

    Attributes:
        coefficients: θ [features], or [segments, features] if it changes.
        sigma: σ, the standard deviation of the noise; 1 by default.
        times: the first round of each segment after the first; by default the segments are equal.
    """

    coefficients: Vector = field(low=-LARGEST, high=LARGEST, vector=True)
    sigma: Number = field(default=1.0, low=0, high=LARGEST)

    _keeps_range = True

    def _schedules(self) -> dict[str, Array | None]:
        return {"coefficients": by_segment(self.coefficients)}

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        check_coefficients(self)
        super()._check(rounds, burn_in, loss)

    def _observe(
        self, state: None, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[None, Observation]:
        theta = self._value_in_round(by_segment(self.coefficients), t, rounds)
        covariates = stream.branch(0).normal(theta.shape)
        mean, variance = (theta * covariates).sum(), self.sigma**2
        line = jnp.concatenate([jnp.zeros(1), theta])
        outcome = mean + self.sigma * stream.branch(1).normal()
        return None, Observation(
            outcome, NormalLaw(mean, variance), covariates, LinearLaw(line, variance)
        )
