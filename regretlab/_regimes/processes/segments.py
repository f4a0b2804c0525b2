"""The base class of processes whose parameters change at given times."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Loss, field
from regretlab._maths.value import Array, Numeric, Vector
from regretlab._regimes.processes.process import Process


class Segmented(Process, kw_only=True):
    times: Vector = field(default=None, ndim=1)

    def _schedules(self) -> dict[str, Array | None]:
        """Return by name each parameter that has a first axis of segments, or None if unset."""
        raise NotImplementedError

    def _segments(self) -> int:
        return max((len(v) for v in self._schedules().values() if v is not None), default=1)

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        super()._check(rounds, burn_in, loss)
        owner, segments = type(self).__name__, self._segments()
        for name, values in self._schedules().items():
            if values is not None and len(values) != segments:
                raise InputError(f"{owner}.{name} must list {segments} segments, not {len(values)}")
        if self.times is None:
            if segments > rounds:
                raise InputError(f"{owner}: {segments} segments do not fit in {rounds} rounds")
        elif self.times.shape != (segments - 1,):
            names = " or ".join(self._schedules())
            raise InputError(
                f"{owner}.times must list the first round of each later segment of {names}: "
                f"{segments - 1} of them, not {self.times.tolist()}"
            )
        elif np.any(self.times % 1 != 0) or np.any(np.diff([1, *self.times, rounds + 1]) <= 0):
            raise InputError(f"{owner}.times must be increasing whole numbers from 2 to {rounds}")

    def _check_one_or_many(self, one: str, many: str) -> None:
        """Check a parameter that is given either as one number or as a list by segment."""
        owner, values = type(self).__name__, getattr(self, many)
        if values is not None and getattr(self, one) is not None:
            raise InputError(f"{owner} takes {one} or {many}, but not both")
        if values is not None and (values.ndim != 1 or not values.size):
            raise InputError(f"{owner}.{many} must have shape [segments], not {values.shape}")

    def _change_times(self, rounds: int) -> list[int]:
        if self.times is not None:
            return [int(t) for t in self.times]
        segments = self._segments()
        return [-(-j * rounds // segments) + 1 for j in range(1, segments)]

    def _value_in_round(
        self, schedule: Array | None, t: jax.Array, rounds: jax.Array, default: Numeric = 0
    ) -> Array:
        """Return round t's entry of a schedule [segments, …], or `default` if there is none.

        A burn-in belongs to the first segment.
        """
        if schedule is None:
            return jnp.asarray(default, float)
        if len(schedule) == 1:
            return schedule[0].astype(float)
        if self.times is None:
            segment = jax.lax.div((t - 1) * len(schedule), rounds)
        else:
            segment = (self.times <= t).sum()
        segment = jnp.clip(segment, 0, len(schedule) - 1)
        return jax.lax.dynamic_index_in_dim(schedule, segment, keepdims=False).astype(float)


def check_coefficients(owner: Any) -> None:
    shape = np.shape(owner.coefficients)
    if len(shape) not in (1, 2) or 0 in shape:
        raise InputError(
            f"{type(owner).__name__}.coefficients must be a list of numbers, or one such list "
            f"for each segment, not an array of shape {shape}"
        )


def by_segment(coefficients: Array) -> Array:
    """Return the coefficients with shape [segments, coefficients], even for one segment."""
    return coefficients.reshape(-1, coefficients.shape[-1])
