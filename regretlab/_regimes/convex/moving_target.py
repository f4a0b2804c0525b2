"""Linear regression whose true coefficients switch or drift."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regretlab import ConvexRegime, InputError, Setting, Stream, field
from regretlab._maths.value import Field, Numbers
from regretlab._regimes.convex.random_linear import random_signs

_TARGET_DISTANCE = 0.5  # as a fraction of the way from the centre to the edge


class Row(NamedTuple):
    """One round's raw random numbers.

    Arithmetic on them is left to `loss`, so that the native kernel and XLA draw identical rows.
    """

    features: jax.Array  # [dimension]
    noise: jax.Array  # uniform on [0, 1)
    ends: list[jax.Array]  # uniform numbers that give the targets at the ends of this segment
    progress: Any  # along the segment, as (numerator, denominator); None without drift


class MovingTarget(ConvexRegime):
    """Online linear regression whose true coefficients θ_t, the target, switch or drift.

    The loss of x is (a·x − y)², where the features a are random signs ±1/√d and y = a·θ_t + noise.
    The risk of x is ‖x − θ_t‖²/d + noise². `dynamic_regret` is against the targets.

    Attributes:
        domain: a `Ball`, `Box` or `Simplex`, of dimension d.
        switches: how many times the target changes, in segments of equal length; 0 by default. Each
            seed has its own targets, halfway from the centre to the edge in a random direction.
        drift: whether the target moves steadily from one place to the next. By default it jumps.
        noise: the standard deviation of the noise, which is uniform; 0.1 by default.
    """

    domain: Any
    switches: int = field(default=0, low=0)
    drift: bool = False
    # Static, as it sets the size of the gradients.
    noise: Field[Numbers, float] = field(default=0.1, low=0, high=1e50, static=True)

    @property
    def gradient_norm(self) -> float:
        return 2 * (self.domain.radius * (1 + _TARGET_DISTANCE) + math.sqrt(3) * self.noise)

    @property
    def exp_concavity(self) -> float:
        return 2 / self.gradient_norm**2

    def start(self, key: jax.Array) -> Stream:
        return Stream.of(key)

    def draw(self, memory: Stream, key: jax.Array, t: jax.Array) -> tuple[Stream, Any]:
        stream, rounds, switches = Stream.of(key), self.extent()[0], self.switches
        drifts, dimension = self.drift and switches > 0, self.domain.dimension
        span = jnp.maximum(rounds - 1, 1) if drifts else rounds
        passed = (t - 1) * (switches if drifts else switches + 1)
        segment = jax.lax.div(passed, span) if switches else 0
        ends = [memory.branch(segment + i).uniform((dimension,)) for i in range(2 if drifts else 1)]
        features = random_signs(stream.branch(0), dimension, 1.0)
        progress = (passed - segment * span, span) if drifts else None
        return memory, Row(features, stream.branch(1).uniform(), ends, progress)

    def target(self, row: Row) -> jax.Array:
        first, *later = map(self._target_in_direction, row.ends)
        if not later:
            return first
        return first + (row.progress[0] / row.progress[1]).astype(first.dtype) * (later[0] - first)

    def loss(self, x: jax.Array, row: Row) -> jax.Array:
        outcome = row.features @ self.target(row) + math.sqrt(12) * self.noise * (row.noise - 0.5)
        return (row.features @ x - outcome) ** 2

    def risk(self, x: jax.Array, row: Row) -> jax.Array:
        return ((x - self.target(row)) ** 2).mean() + self.noise**2

    def setting_for(self, rounds: int) -> Setting:
        setting = super().setting_for(rounds)
        if (segments := self.switches + 1) > rounds:
            raise InputError(f"MovingTarget: {segments - 1} switches do not fit in {rounds} rounds")
        times = (-(-j * rounds // segments) + 1 for j in range(1, segments))
        return replace(setting, switch_times=() if self.drift else tuple(times))

    def _target_in_direction(self, uniforms: jax.Array) -> jax.Array:
        centre = self.domain.centre.astype(uniforms.dtype)
        return centre + _TARGET_DISTANCE * (self.domain.least_linear(uniforms - 0.5) - centre)
