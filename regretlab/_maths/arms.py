"""Chooses an arm and reads or changes its entry, with elementwise operations that XLA fuses."""

import jax
import jax.numpy as jnp

from regretlab._maths.value import Numeric


def is_arm(arm: jax.Array, arms: int) -> jax.Array:
    """Return booleans [arms] that are true at `arm`.

    A `where` on this mask is much faster than an indexed update.
    """
    return jnp.arange(arms, dtype=arm.dtype) == arm


def at_arm(values: jax.Array, arm: jax.Array) -> jax.Array:
    """Return values[..., arm], computed without a gather."""
    chosen = is_arm(arm, values.shape[-1]).reshape((1,) * (values.ndim - 1) + (-1,))
    return jnp.where(chosen, values, 0).sum(-1)


def draw_arm(scores: jax.Array, uniform: jax.Array) -> jax.Array:
    """Return an arm with probability proportional to its score, given a uniform draw in [0, 1)."""
    edges = jnp.cumsum(scores)
    return (edges[:-1] <= uniform * edges[-1]).sum()


def first_least(values: jax.Array) -> jax.Array:
    """Return the index of the least value, for random values that are never expected to tie.

    If a value is NaN, the index is one past the end, which a game refuses.
    """
    return jnp.where(_ties_for_least(values, 1.0), jnp.arange(len(values)), len(values)).min()


def random_least(values: jax.Array, uniform: Numeric, unit: Numeric = 1.0) -> jax.Array:
    """Return the index of the least value along the last axis. Tied indices are equally likely.

    `uniform` lies in [0, 1), and has the shape of the other axes. `unit` is the usual size of a
    value. If a value is NaN, the index is one past the end, which a game refuses.
    """
    ties = jnp.cumsum(_ties_for_least(values, unit).astype(values.dtype), axis=-1)
    return (ties <= jnp.expand_dims(uniform, -1) * ties[..., -1:]).sum(-1)


def _ties_for_least(values: jax.Array, unit: Numeric) -> jax.Array:
    """Return which values equal the least, up to rounding.

    The tolerance keeps ties the same whatever instructions the compiler picks.
    """
    slack = float(jnp.finfo(values.dtype).eps) ** 0.75
    least = values.min(-1, keepdims=True)
    return values <= jnp.maximum(least * (1 - slack), least * (1 + slack)) + slack * unit
