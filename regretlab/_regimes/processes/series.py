"""A process that replays given outcomes."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import InputError, Loss, Stream, field
from regretlab._maths.value import Array, Vector
from regretlab._regimes.processes.process import LARGEST, Interval, Observation, Process
from regretlab._regimes.tabular import check_paired


class Series(Process):
    """A given series of outcomes, as a process for `Prediction`.

    It is the same for every seed, and its risks are not known.

    Attributes:
        outcomes: the series [rounds], with no missing values.
        features: the covariates [rounds, features] that experts see before each outcome, if any.
        outcome_range: an interval that the outcomes were known in advance to lie in. By default it
            is [0, 1] if they fit in that, and otherwise there is none.
    """

    outcomes: Vector = field(vector=True)
    features: Vector = field(default=None, vector=True)
    outcome_range: Any = field(default=None, static=True, vector=True)

    _keeps_range = True

    def __post_init__(self) -> None:
        check_paired({"Series.outcomes": self.outcomes, "features": self.features})
        super().__post_init__()
        given = isinstance(self.outcomes, np.ndarray)
        if given and self.outcome_range is None and not np.any(np.abs(self.outcomes - 0.5) > 0.5):
            object.__setattr__(self, "outcome_range", (0.0, 1.0))

    def _length(self) -> int:
        shape = np.shape(self.outcomes)
        if len(shape) != 1 or not shape[0]:
            raise InputError(f"a series must have shape [rounds], not {shape}")
        features_shape = np.shape(self.features)
        if self.features is not None and (
            features_shape[:1] != shape or len(features_shape) > 2 or 0 in features_shape
        ):
            raise InputError(
                f"Series.features must have shape [{shape[0]}, features], a row for each outcome, "
                f"not {features_shape}"
            )
        return shape[0]

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        outcomes = self.outcomes[: rounds + burn_in]
        for name, values in {"the series": self.outcomes, "Series.features": self.features}.items():
            if values is not None:
                values = values[: len(outcomes)].astype(float)
                _refuse_points(np.isnan(values), f"{name} has a gap (NaN)", "fill it or drop it")
                _refuse_points(np.abs(values) > LARGEST, f"{name} is infinite or above {LARGEST:g}")
        if (limits := self._stated_range()) is not None:
            outside = (outcomes < limits[0]) | (outcomes > limits[1])
            _refuse_points(outside, f"the series is outside outcome_range {limits}")
        if loss.name == "log":
            _refuse_points(
                np.abs(outcomes - 0.5) > 0.5, "the series leaves [0, 1]", "log loss needs that"
            )
        if loss.name == "percentage":
            scored = np.arange(len(outcomes)) >= burn_in
            _refuse_points(
                scored & (outcomes == 0), "the series is 0", "percentage loss divides by it"
            )

    def _hindsight_range(self, count: int) -> Interval:
        outcomes = self.outcomes[:count]
        return self._stated_range() or (float(outcomes.min()), float(outcomes.max()))

    def _initial(self, stream: Stream) -> jax.Array:
        return jnp.zeros((), int)

    def _observe(
        self, state: jax.Array, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[jax.Array, Observation]:
        def row(table: Array) -> jax.Array:
            return lax.dynamic_index_in_dim(table, state, keepdims=False).astype(float)

        covariates = None if self.features is None else row(self.features).ravel()
        return state + 1, Observation(row(self.outcomes), covariates=covariates)


def _refuse_points(wrong: Array, what: str, remedy: str = "") -> None:
    if (points := np.unique(np.nonzero(wrong)[0])).size:
        others = f" and {points.size - 1:,} more" if points.size > 1 else ""
        place = f"point {points[0] + 1:,} of {len(wrong):,}{others}"
        raise InputError(f"{what} at {place}" + (f": {remedy}" if remedy else ""))
