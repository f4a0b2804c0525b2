"""An adversary that gives losses to the experts with the most weight."""

from dataclasses import replace

import jax
import jax.numpy as jnp

from regretlab import Adversary, Setting, field

_MOST_COMPARED_IN_PAIRS = 64  # up to here, q² comparisons cost less than a sort


class Greedy(Adversary):
    """An adversary that gives loss 1 to the half of the experts with the most weight.

    Of q experts, the ⌊q/2⌋ heaviest lose 1 and the rest lose 0. In a tie, the lower index loses. It
    draws no random numbers, so every seed gives the same run.

    Attributes:
        experts: the number of experts q.
    """

    experts: int = field(low=1)

    keeps_range = True

    def respond(self, weights: jax.Array, memory: None, key: jax.Array, t: jax.Array) -> jax.Array:
        return ranks(weights) < self.experts // 2

    def setting_for(self, rounds: int) -> Setting:
        return replace(super().setting_for(rounds), binary=True)


def ranks(weights: jax.Array) -> jax.Array:
    """Return each expert's rank, from 0 for the heaviest. In a tie the lower index comes first."""
    if len(weights) > _MOST_COMPARED_IN_PAIRS:
        return jnp.argsort(jnp.argsort(-weights))
    index, others = jnp.arange(len(weights)), weights[:, None]
    ahead = jnp.where(index[:, None] < index, others >= weights, others > weights)
    return ahead.sum(axis=0, dtype=jnp.int32)
