"""Outcomes that depend linearly on their own past."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Loss, Stream, field
from regretlab._maths.value import Array, Number, Numeric, Vector
from regretlab._regimes.processes.laws import NormalLaw
from regretlab._regimes.processes.process import LARGEST, Observation
from regretlab._regimes.processes.segments import Segmented, by_segment, check_coefficients

MOST_LAGS = 64
_LARGEST_ROOT = 1 - 1e-7  # a repeated unit root is computed no more accurately than this


class Autoregression(Segmented):
    """An autoregressive process of order p, as a source of outcomes for `Prediction`.

    y_t − μ = φ_1 (y_{t−1} − μ) + … + φ_p (y_{t−p} − μ) + σε_t, with ε ~ N(0, 1). It starts from the
    stationary distribution of its first segment, and every segment must be stationary.

    Attributes:
        coefficients: φ [p], or [segments, p] if it changes.
        sigma: σ, the standard deviation of the noise; 1 by default.
        mean: μ; 0 by default.
        times: the first round of each segment after the first; by default the segments are equal.
    """

    coefficients: Vector = field(low=-LARGEST, high=LARGEST, vector=True)
    sigma: Number = field(default=1.0, low=0, high=LARGEST)
    mean: Number = field(default=0.0, low=-LARGEST, high=LARGEST)

    _keeps_range = True

    def _schedules(self) -> dict[str, Array | None]:
        return {"coefficients": by_segment(self.coefficients)}

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        check_coefficients(self)
        if (lags := self.coefficients.shape[-1]) > MOST_LAGS:
            raise InputError(f"Autoregression has {lags:,} lags; the limit is {MOST_LAGS}")
        for phi in by_segment(self.coefficients).astype(float):
            if (root := np.abs(np.roots([1, *-phi])).max()) > _LARGEST_ROOT:
                raise InputError(
                    f"Autoregression.coefficients {phi.tolist()} are explosive or not stationary: "
                    f"a characteristic root has modulus {root:.4g}, and all must be below 1"
                )
        super()._check(rounds, burn_in, loss)

    def _initial(self, stream: Stream) -> jax.Array:
        """Draw the last p deviations from the mean, newest first, from the stationary law.

        Levinson's recursion, run backwards, gives the best predictor from each shorter past and
        its error variance. Drawing from those in turn is drawing from the stationary law.
        """
        variance: Numeric = 1.0
        phi, shorter = by_segment(self.coefficients)[0].astype(float), []
        while len(phi):
            partial = phi[-1]
            phi = (phi[:-1] + partial * phi[:-1][::-1]) / (1 - partial**2)
            variance = variance / (1 - partial**2)
            shorter.append((phi, variance))
        lags = jnp.zeros(0)
        for noise, (phi, variance) in zip(
            stream.normal((len(shorter),)), reversed(shorter), strict=True
        ):
            newest = (phi * lags).sum() + self.sigma * jnp.sqrt(variance) * noise
            lags = jnp.concatenate([newest[None], lags])
        return lags

    def _observe(
        self, state: jax.Array, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[jax.Array, Observation]:
        expected = (self._value_in_round(by_segment(self.coefficients), t, rounds) * state).sum()
        deviation = expected + self.sigma * stream.normal()
        lags = jnp.concatenate([deviation[None], state])[:-1]
        law = NormalLaw(self.mean + expected, self.sigma**2)
        return lags, Observation(self.mean + deviation, law)
