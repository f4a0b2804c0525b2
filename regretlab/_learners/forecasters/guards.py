"""Numerical guards for rules that take their scale from the losses, and so magnify any error."""

import jax
import jax.numpy as jnp
from jax import lax

from regretlab._maths.value import Numeric

LEAST_SCALE = 1e-150  # the square of a `scale` must be a positive float
MOST_SCALE = 1e150
_ROUNDINGS = 32  # how many rounding errors a normalised weighted sum may contain


def safe_log(values: jax.Array) -> jax.Array:
    """Return ln(values), with a derivative of 0 where a value is 0. NaN stays NaN."""
    return jnp.where(values <= 0, -jnp.inf, jnp.log(jnp.where(values <= 0, 1, values)))


def positive_or_one(values: jax.Array) -> jax.Array:
    """Replace values that are not positive by 1, so that a division or a root stays finite.

    The caller must not use the result in those places.
    """
    return jnp.where(values > 0, values, 1)


def cap_infinite(losses: jax.Array) -> jax.Array:
    """Replace each infinite loss by the greatest finite one, or by 0 if there is none."""
    worst = jnp.where(jnp.isinf(losses), -jnp.inf, losses).max()
    return jnp.where(jnp.isinf(losses), jnp.where(jnp.isinf(worst), 0, worst), losses)


def zero_below(values: jax.Array, threshold: Numeric) -> jax.Array:
    """Set values within `threshold` of 0 to exactly 0, but keep their derivatives."""
    return values - lax.stop_gradient(jnp.where(jnp.abs(values) <= threshold, values, 0))


def without_rounding(differences: jax.Array, losses: jax.Array) -> jax.Array:
    """Return differences between `losses`, with 0 for those that are only rounding error."""
    return zero_below(differences, _ROUNDINGS * jnp.finfo(losses.dtype).eps * jnp.abs(losses).max())
