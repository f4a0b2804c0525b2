"""Root finding in a fixed number of steps, so that all the runs of a batch finish together."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from regretlab._maths.value import Numeric
from regretlab._maths.weights import normalised

_NEAR_ZERO = 1e-18  # at this 1 − a, Tsallis's weights are Hedge's to rounding


def newton(step: Callable[[jax.Array], jax.Array], start: jax.Array, steps: int) -> jax.Array:
    """Return the root that Newton's `step` reaches from `start`.

    Only the last step is differentiated, which is enough to give the derivative of the root.
    """
    return step(lax.stop_gradient(lax.fori_loop(0, steps - 1, lambda _, x: step(x), start)))


def steps_for(experts: int) -> int:
    """Return how many Newton steps normalise this many weights to float64 precision."""
    return 4 + math.ceil(math.log10(experts))


def tsallis_log_weights(lags: jax.Array, power: Numeric) -> jax.Array:
    """Return ln p, where p = (1 + c(y + lags))^(−1/c), c = 1 − `power`, and y makes Σp = 1.

    The least lag must be 0. (Σp)^−c is concave in y and nearly linear, so Newton's method converges
    to the root from y = 0.
    """
    c, excluded = jnp.maximum(1 - power, _NEAR_ZERO), jnp.isinf(lags)
    lags = jnp.where(excluded, 0, lags)

    def logs(y: jax.Array) -> jax.Array:
        return jnp.where(excluded, -jnp.inf, -jnp.log1p(c * (y + lags)) / c)

    def step(y: jax.Array) -> jax.Array:
        weights = jnp.exp(logs(y))
        total, descent = weights.sum(), (weights / (1 + c * (y + lags))).sum()
        return y + jnp.expm1(c * jnp.log(total)) / c * total / descent

    steps = steps_for(len(lags)) + 2  # for powers near 0
    return jax.nn.log_softmax(logs(newton(step, jnp.zeros((), lags.dtype), steps)))


def half_tsallis_weights(lags: jax.Array) -> jax.Array:
    """Return the Tsallis weights p at power ½, where they need no exponential."""

    def step(y: jax.Array) -> jax.Array:
        roots = 2 / (y + lags)
        total = (roots**2).sum()
        return y + 2 * (jnp.sqrt(total) - 1) * total / (roots**3).sum()

    shift = newton(step, jnp.full((), 2, lags.dtype), steps_for(len(lags)))
    return normalised((2 / (shift + lags)) ** 2)
