"""The least loss of a sequence of experts with at most k switches, by dynamic programming.

table[j, i] is the least loss so far of a sequence that ends at expert i and has switched at most j
times. A round costs O(qk) and answers every budget up to k.
"""

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike


def empty_table(experts: int, budget: int, dtype: DTypeLike = float) -> jax.Array:
    return jnp.zeros((budget + 1, experts), dtype)


def extend_table(table: jax.Array, losses: jax.Array) -> jax.Array:
    """Return the table one round later. An infinite loss bars an expert from that round.

    A table of integers counts losses of 0 or 1.
    """
    counts = jnp.issubdtype(table.dtype, jnp.integer)
    if len(table) > 1:
        never = jnp.full(1, jnp.iinfo(table.dtype).max if counts else jnp.inf, table.dtype)
        after_switch = jnp.concatenate([never, table[:-1].min(axis=1)])[:, None]
        table = jnp.where(after_switch < table, after_switch, table)
    return table + (losses > 0 if counts else losses).astype(table.dtype)


def least_losses(table: jax.Array) -> jax.Array:
    """Return the least loss with at most 0, 1, … switches, as [budget + 1]."""
    return table.min(axis=1)
