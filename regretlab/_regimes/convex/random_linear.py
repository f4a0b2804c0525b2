"""Linear losses of random signs."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from regretlab import ConvexRegime, Setting, Stream, field
from regretlab._maths.value import Field, Numbers


class RandomLinear(ConvexRegime):
    """Linear losses g·x, where each coordinate of g is ±G/√d by the toss of a fair coin.

    Every learner expects to lose 0. So on a ball of radius R its mean regret is R·E‖Σg‖, which is
    at least RG√(n/2). No rule can have regret of a lower order than √n here.

    Attributes:
        domain: a `Ball`, `Box` or `Simplex`, of dimension d.
        gradient_norm: G, the length of every gradient; 1 by default.
    """

    domain: Any
    gradient_norm: Field[Numbers, float] = field(default=1.0, low=1e-100, high=1e100, static=True)

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return random_signs(Stream.of(key), self.domain.dimension, self.gradient_norm)

    def loss(self, x: jax.Array, row: jax.Array) -> jax.Array:
        return x @ row

    def setting_for(self, rounds: int) -> Setting:
        setting = super().setting_for(rounds)
        size = self.gradient_norm / setting.experts**0.5
        return replace(setting, loss_range=(-size, size))


def random_signs(stream: Stream, dimension: int, length: float) -> jax.Array:
    """Return a vector of this length whose coordinates have equal size and random signs."""
    size = length / dimension**0.5
    return jnp.where(stream.bernoulli(jnp.full(dimension, 0.5)), size, -size)
