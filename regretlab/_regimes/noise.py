"""Losses with given means, drawn plainly or by importance sampling.

A tilt makes the best expert unlucky, and one rival lucky. With several rivals a run picks one at
random, and its likelihood ratio is taken against the mixture over that choice. Tilting them all at
once would make the ratio's variance grow exponentially, as it takes only one of them to catch up.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Round, Setting, Stream
from regretlab._maths.value import Array, Numeric

Noise = Literal["bernoulli", "uniform", "gaussian", "none"]

_LEAST_NOISY_MEAN = 0.05  # nearer than this to 0 or 1, a loss hardly varies
_LEAST_NOISY_SCALE = 0.01  # of Gaussian noise, relative to 1 or to a larger mean
MOST_SCALE = 1e100
MOST_TILT = 20  # beyond this, a tilted probability is too near 0 or 1 to be drawn accurately


def check_noise(regime: Any, *names: str) -> None:
    """Check a regime's `noise` and `scale`, and that the means in the named fields suit them."""
    owner, gaussian = type(regime).__name__, regime.noise == "gaussian"
    if regime.scale is not None and not gaussian:
        raise InputError(f'{owner}.scale is that of noise="gaussian", not of "{regime.noise}"')
    for name in names:
        means = np.asarray([] if (given := getattr(regime, name)) is None else given, float)
        wrong = means[~(np.isfinite(means) if gaussian else (means >= 0) & (means <= 1))]
        if wrong.size:
            allowed = "finite" if gaussian else "in [0, 1]"
            raise InputError(f"{owner}.{name} must be {allowed}, not {wrong[0]:g}")


def with_noise(
    setting: Setting, regime: Any, means: Any, noisy: Any, fixed_means: bool = False
) -> Setting:
    """Return the setting with the facts that follow from the regime's kind of noise.

    Every mean lies between the least and the greatest of `means`, each of which may be an array
    over the cells. `noisy` becomes `Setting.noisy` for Bernoulli and uniform noise.
    """
    if regime.noise == "gaussian":
        least, greatest = reduce(np.minimum, means), reduce(np.maximum, means)
        size = np.maximum(np.maximum(-least, greatest), 1)
        noisy = (_scale(regime) >= _LEAST_NOISY_SCALE * size) & (
            getattr(regime, "tilt", None) is None
        )
        setting = setting.with_gaussian_noise(_scale(regime), least, greatest, fixed_means)
        return replace(setting, noisy=noisy)
    binary = regime.noise == "bernoulli"
    return replace(setting, binary=binary, noisy=regime.noise != "none" and noisy)


def is_noisy(*means: Array) -> np.ndarray:
    """Return for each cell whether all the means are far enough from 0 and 1 to be noisy."""
    return reduce(np.logical_and, (np.abs(mean - 0.5) <= 0.5 - _LEAST_NOISY_MEAN for mean in means))


def noisy_round(regime: Any, stream: Stream, means: jax.Array) -> Round:
    """Draw a round with these means [experts] and the regime's kind of noise.

    Uniform noise fills the widest interval about each mean that fits in [0, 1].
    """
    if regime.noise == "none":
        return Round(means, risks=means)
    if regime.noise == "bernoulli":
        return Round(stream.bernoulli(means).astype(jnp.float32), risks=means)
    if regime.noise == "gaussian":
        return Round(means + _scale(regime) * stream.normal(means.shape), risks=means)
    half_width = jnp.minimum(means, 1 - means)
    return Round(means + half_width * (2 * stream.uniform(means.shape) - 1), risks=means)


def _scale(regime: Any) -> Numeric:
    return 1.0 if regime.scale is None else regime.scale


class Rival(NamedTuple):
    """The memory of a tilted run: its rival, and what the likelihood ratio needs."""

    expert: jax.Array  # the one that this run favours
    log_posterior: jax.Array  # [experts], of each being the rival, given the losses so far


def pick_rival(stream: Stream, means: jax.Array) -> Rival | None:
    """Pick a random expert other than the best, or return None if there are only two.

    With no memory, the engine can draw many rounds at once.
    """
    experts, best = len(means), means.argmin()
    if experts == 2:
        return None
    step = 1 + (stream.uniform() * (experts - 1)).astype(int)
    log_prior = jnp.where(jnp.arange(experts) == best, -jnp.inf, -jnp.log(experts - 1.0))
    return Rival((best + step) % experts, log_prior)


def tilted_round(
    regime: Any, rival: Rival | None, stream: Stream, means: jax.Array
) -> tuple[Rival | None, Round]:
    """Draw a round by importance sampling. Return the next memory and the round."""
    experts = jnp.arange(len(means))
    is_best = experts == means.argmin()
    slopes = jnp.where(is_best, regime.tilt, -regime.tilt)
    draw_slopes = (
        slopes if rival is None else jnp.where(is_best | (experts == rival.expert), slopes, 0)
    )
    samplers: dict[str, Any] = {"bernoulli": _tilted_bernoulli, "uniform": _tilted_uniform}
    samplers["gaussian"] = partial(_tilted_gaussian, _scale(regime))
    losses, log_gains = samplers[regime.noise](stream, means, draw_slopes, slopes)
    if rival is None:
        return None, Round(losses, risks=means, log_ratio=-log_gains.sum())
    joint = rival.log_posterior + log_gains
    evidence = jax.nn.logsumexp(joint)
    log_ratio = -(evidence + jnp.where(is_best, log_gains, 0).sum())
    return Rival(rival.expert, joint - evidence), Round(losses, risks=means, log_ratio=log_ratio)


# Each sampler returns losses drawn with the tilts `draw_slopes`, and for each loss the value of
# ln(tilted ÷ true density) at the tilts `slopes`.


def _tilted_bernoulli(
    stream: Stream, means: jax.Array, draw_slopes: jax.Array, slopes: jax.Array
) -> tuple[jax.Array, jax.Array]:
    ones = stream.bernoulli(means * jnp.exp(draw_slopes) / _normaliser(means, draw_slopes))
    log_gains = jnp.where(ones, slopes, 0) - jnp.log(_normaliser(means, slopes))
    return ones.astype(jnp.float32), log_gains


def _normaliser(means: jax.Array, slopes: jax.Array) -> jax.Array:
    return 1 - means + means * jnp.exp(slopes)


def _tilted_gaussian(
    scale: Numeric, stream: Stream, means: jax.Array, draw_slopes: jax.Array, slopes: jax.Array
) -> tuple[jax.Array, jax.Array]:
    errors = scale * (scale * draw_slopes + stream.normal(means.shape))
    return means + errors, slopes * errors - (scale * slopes) ** 2 / 2


def _tilted_uniform(
    stream: Stream, means: jax.Array, draw_slopes: jax.Array, slopes: jax.Array
) -> tuple[jax.Array, jax.Array]:
    half_width, uniform = jnp.minimum(means, 1 - means), stream.uniform(means.shape)
    flat, rate = _safe_divisor(2 * half_width * draw_slopes)
    place = jnp.where(flat, uniform, jnp.log1p(uniform * jnp.expm1(rate)) / rate).clip(0, 1)
    flat, rate = _safe_divisor(2 * half_width * slopes)
    log_gains = jnp.where(flat, 0, rate * place - jnp.log(jnp.expm1(rate) / rate))
    return means + half_width * (2 * place - 1), log_gains


def _safe_divisor(rate: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return where a rate is negligible, and the rate with 1 in those places."""
    flat = jnp.abs(rate) < 1e-100
    return flat, jnp.where(flat, 1, rate)
