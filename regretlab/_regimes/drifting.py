"""Losses whose means wander."""

import jax
import jax.numpy as jnp

from regretlab import Regime, Round, Setting, Stream, field
from regretlab._maths.value import Number
from regretlab._regimes.noise import MOST_SCALE, Noise, check_noise, noisy_round, with_noise


class Drifting(Regime):
    """Losses whose means each take a random walk, reflected at 0 and 1.

    The means start uniform on [0, 1], and keep that distribution. Risks are the round's means. No
    fixed number of switches suits this regime, so record `DynamicRegret`, read `pseudo_regret`, or
    give `simulate` a `budget`.

    Attributes:
        experts: the number of experts.
        step: the standard deviation of a round's Gaussian step; 0.01 by default. A mean forgets
            where it began in about 0.2/step² rounds.
        noise: "bernoulli" (the default), "uniform", "gaussian" or "none", as for `IID`.
        scale: the standard deviation of Gaussian noise; 1 by default.
    """

    experts: int = field(low=1)
    step: Number = field(default=0.01, low=0, high=1)
    noise: Noise = "bernoulli"
    scale: Number = field(default=None, low=0, high=MOST_SCALE)

    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        check_noise(self)
        return with_noise(Setting(rounds=rounds, experts=self.experts), self, (0.0, 1.0), False)

    def start(self, key: jax.Array) -> jax.Array:
        return Stream.of(key).uniform((self.experts,))

    def draw(self, memory: jax.Array, key: jax.Array, t: jax.Array) -> tuple[jax.Array, Round]:
        stream = Stream.of(key)
        moved = memory + self.step * stream.branch(0).normal(memory.shape)
        reflected = jnp.abs(moved - 2 * jnp.floor(moved / 2 + 0.5))
        return reflected, noisy_round(self, stream, memory)
