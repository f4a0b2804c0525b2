"""Experts that never change their minds."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.experts.expert import Clues, Expert
from regretlab._regimes.processes.process import LARGEST, Interval


class Constants(Expert):
    """One expert for each value, who always predicts it.

    Attributes:
        values: [experts]. Give this or `grid`.
        grid: how many values to space evenly from `low` to `high`. A fine grid stands for a
            continuum.
        low: the grid's first value.
        high: its last.
    """

    values: Vector = field(default=None, low=-LARGEST, high=LARGEST, ndim=1)
    grid: int | None = field(default=None, low=2)
    low: Number = field(default=0.0, low=-LARGEST, high=LARGEST)
    high: Number = field(default=1.0, low=-LARGEST, high=LARGEST)

    _affine = True

    def predict(self, state: Any, covariates: jax.Array | None) -> Array:
        if (self.values is None) == (self.grid is None):
            raise InputError("Constants needs values or grid, but not both")
        if self.grid is not None:
            part = jnp.arange(self.grid, dtype=float) / (self.grid - 1)
            return (1 - part) * self.low + part * self.high
        if self.values.ndim > 1 or not self.values.size:
            raise InputError(f"Constants.values must have shape [experts], not {self.values.shape}")
        return self.values

    def _reach(self, span: Interval | None, limits: Interval | None) -> Interval:
        ends = np.append(self.low, self.high) if self.values is None else self.values
        return float(ends.min()), float(ends.max())

    def _advise(self, state: Any, clues: Clues) -> jax.Array:
        return super()._advise(state, clues._replace(limits=None))
