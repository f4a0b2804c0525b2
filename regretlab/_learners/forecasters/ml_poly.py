"""Polynomial weights with a rate for each expert."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, NoBound, Setting, Tuned, field
from regretlab._learners.forecasters.guards import (
    LEAST_SCALE,
    MOST_SCALE,
    positive_or_one,
    safe_log,
)
from regretlab._learners.forecasters.regret_based import RegretBased, largest_regret
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric
from regretlab._maths.weights import normalised


class MLPolyState(NamedTuple):
    regret: jax.Array  # [experts], R = Σ r
    variation: jax.Array  # [experts], V = Σ r²
    largest: jax.Array  # the largest r² so far, of any expert


class MLPoly(RegretBased):
    """ML-Poly: polynomial weights, with a learning rate for each expert.

    The weights are p_i ∝ max(R_i, 0)/(scale² + V_i), or equal if no R_i is positive. Here R_i = Σ
    r_i and V_i = Σ r_i², where r_i is the learner's loss less expert i's. While every |r_i| ≤
    scale, R_i ≤ √(q (1 + ln(1+n)) (scale² + V_i)) (Gaillard, Stoltz and van Erven, 2014).

    Attributes:
        scale: the unit of the regrets. By default it is the largest |r| so far, as in the R package
            opera, which needs no range but has no bound. `Tuned()` takes it from the losses' range.
    """

    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, experts: int) -> MLPolyState:
        return MLPolyState(jnp.zeros(experts), jnp.zeros(experts), jnp.zeros(()))

    def weights(self, state: MLPolyState) -> jax.Array:
        scores = jnp.maximum(state.regret, 0) / positive_or_one(self._inverse_rates(state))
        return normalised(jnp.where(scores.max() == 0, 1, scores))

    def log_weights(self, state: MLPolyState) -> jax.Array:
        return safe_log(self.weights(state))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"scale": largest_regret(setting)} if isinstance(self.scale, Tuned) else {}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if self.scale is None:
            raise NoBound("MLPoly's bound is for a fixed scale, such as scale=Tuned()")
        return self._scaled_bound(self.scale, setting, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # it normalises its weights

    def observe(self, state: MLPolyState) -> dict[str, Numeric]:
        return {"rate": 1 / self._inverse_rates(state)}

    def _inverse_rates(self, state: MLPolyState) -> jax.Array:
        floor = state.largest if self.scale is None else rate_at(self.scale, 1) ** 2
        return floor + state.variation

    def _add(self, state: MLPolyState, regrets: jax.Array) -> MLPolyState:
        squares = regrets**2
        largest = jnp.maximum(state.largest, squares.max())
        return MLPolyState(state.regret + regrets, state.variation + squares, largest)

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        return np.sqrt(experts * (1 + np.log1p(t)) * (1 + t * largest_r**2))
