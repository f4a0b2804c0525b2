"""Experts that always make the same prediction."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.experts.expert import Expert, ExpertInputs
from regretlab._regimes.processes.process import LARGEST, Interval


class Constants(Expert):
    """Experts for `Prediction` that each always predict one value.

    Attributes:
        values: their predictions [experts]. Give either this or `grid`.
        grid: how many values to space evenly from `low` to `high`. A fine grid approximates a
            continuum of experts.
        low: the grid's first value; 0 by default.
        high: the grid's last value; 1 by default.
    """

    values: Vector = field(default=None, low=-LARGEST, high=LARGEST, ndim=1)
    grid: int | None = field(default=None, low=2)
    low: Number = field(default=0.0, low=-LARGEST, high=LARGEST)
    high: Number = field(default=1.0, low=-LARGEST, high=LARGEST)

    _affine = True

    def predict(self, state: None, covariates: jax.Array | None) -> Array:
        if (self.values is None) == (self.grid is None):
            raise InputError("Constants needs values or grid, but not both")
        if self.grid is not None:
            part = jnp.arange(self.grid, dtype=float) / (self.grid - 1)
            return (1 - part) * self.low + part * self.high
        if self.values.ndim > 1 or not self.values.size:
            raise InputError(f"Constants.values must have shape [experts], not {self.values.shape}")
        return self.values

    def _advice_range(self, span: Interval | None, limits: Interval | None) -> Interval:
        ends = np.append(self.low, self.high) if self.values is None else self.values
        return float(ends.min()), float(ends.max())

    def _advise(self, state: None, inputs: ExpertInputs) -> jax.Array:
        return super()._advise(state, inputs._replace(limits=None))
