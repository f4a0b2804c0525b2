"""Losses that are independent across rounds and experts."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.value import Memory, Number, Numeric, Vector
from regretlab._regimes.noise import (
    MOST_SCALE,
    MOST_TILT,
    Noise,
    check_noise,
    is_noisy,
    noisy_round,
    pick_rival,
    tilted_round,
    with_noise,
)


class IID(Regime):
    """Losses that are independent draws with a fixed mean for each expert.

    Attributes:
        means: the mean loss [experts] of each expert. Give either this or `experts`.
        experts: the number of experts. Expert 0 then has mean `best`, and the others have `rest`.
        best: the mean loss of expert 0; 0.3 by default. A sequence is swept.
        rest: the mean loss of the others; 0.5 by default. A sequence is swept.
        noise: how a loss varies about its mean. It is "bernoulli" (the default); "uniform" on the
            widest interval about the mean within [0, 1]; "none", which makes every loss its mean;
            or "gaussian", whose means may be any numbers. Gaussian losses have no range, so
            defaults are tuned for the greater of `scale` and the spread of the means.
        tilt: λ, for importance sampling of the rare runs in which the best expert falls behind. Its
            losses are drawn with their probabilities times exp(λ·loss), and those of one rival,
            picked at random for each run, times exp(−λ·loss). Risks stay the true ones. A mean over
            seeds must then be weighted by exp(`log_likelihood_ratio`), as `mean` and the plots do.
            `theory.tilt(means, beta).strength` suits Hedge on Bernoulli losses.
        scale: the standard deviation of Gaussian noise; 1 by default.

    Example:
        >>> import regretlab as rl
        >>> regime = rl.IID(experts=3, best=[0.1, 0.4])
        >>> result = rl.simulate(rl.FollowTheLeader(), regime, rounds=100, seeds=5)
        >>> dict(result.regret.sel(t=100).sizes)
        {'best': 2, 'seed': 5}
    """

    means: Vector = field(default=None, ndim=1)
    experts: int | None = field(default=None, low=1)
    best: Number = field(default=None)
    rest: Number = field(default=None)
    noise: Noise = "bernoulli"
    tilt: Number = field(default=None, low=0, high=MOST_TILT)
    scale: Number = field(default=None, low=0, high=MOST_SCALE)

    keeps_range = True

    def __post_init__(self) -> None:
        if isinstance(self.means, int):
            raise InputError(
                f"IID takes a list of means first: did you mean IID(experts={self.means})?"
            )
        super().__post_init__()

    def risks(self, t: jax.Array) -> jax.Array:
        if self.experts is None:
            return jnp.asarray(self.means, float)
        best, rest = self._best_and_rest()
        return jnp.where(jnp.arange(self.experts) == 0, best, rest).astype(float)

    def setting_for(self, rounds: int) -> Setting:
        check_noise(self, "means", "best", "rest")
        if self.means is None and self.experts is None:
            raise InputError("IID needs means, or experts with best and rest")
        if self.means is not None:
            if any(value is not None for value in (self.experts, self.best, self.rest)):
                raise InputError("IID takes means, or experts with best and rest, but not both")
            if self.means.ndim != 1 or not self.means.size:
                raise InputError(f"IID.means must have shape [experts], not {self.means.shape}")
        experts = self.experts or len(self.means)
        if self.tilt is not None and experts < 2:
            raise InputError("IID.tilt favours a rival of the best expert, so it needs two experts")
        if self.tilt is not None and self.noise == "none":
            raise InputError('IID.tilt reweights the noise, so it cannot go with noise="none"')
        if self.means is None:
            best, rest = (np.asarray(mean)[..., None] for mean in self._best_and_rest())
            means = np.where(np.arange(experts) == 0, best, rest)
        else:
            means = np.asarray(self.means, float)
        setting = Setting(rounds=rounds, experts=experts, gaps=means - means.min(-1, keepdims=True))
        noisy = self.tilt is None and is_noisy(means).all(-1)
        return with_noise(setting, self, (means.min(-1), means.max(-1)), noisy, fixed_means=True)

    def start(self, key: jax.Array) -> Memory:
        return (
            None if self.tilt is None else pick_rival(Stream.of(key), self.risks(self.extent()[0]))
        )

    def draw(self, memory: Memory, key: jax.Array, t: jax.Array) -> tuple[Memory, Round]:
        if self.tilt is None:
            return None, noisy_round(self, Stream.of(key), self.risks(t))
        return tilted_round(self, memory, Stream.of(key), self.risks(t))

    def _best_and_rest(self) -> tuple[Numeric, Numeric]:
        return 0.3 if self.best is None else self.best, 0.5 if self.rest is None else self.rest
