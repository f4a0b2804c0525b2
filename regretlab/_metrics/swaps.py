"""Regret against the learner's own play, with one expert put in place of another."""

import jax
import jax.numpy as jnp

from regretlab import Feedback, InputError, Metric
from regretlab._maths.weights import difference


class _PairwiseRegret(Metric):
    """A metric whose state is Σ wᵢ(ℓᵢ − ℓⱼ) for each pair of experts, at O(q²) a round."""

    better = "lower"

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros((experts, experts))

    def update(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        if feedback.weights is None:
            raise InputError("this learner puts no weights on the experts")
        weights, losses = feedback.weights[:, None], feedback.losses
        gains = jnp.where(weights != 0, weights * difference(losses[:, None], losses), 0)
        return difference(state, -gains)


class InternalRegret(_PairwiseRegret):
    """The most that the learner would have gained by always giving one expert's weight to another.

    It is maxᵢⱼ Σ wᵢ(ℓᵢ − ℓⱼ), summed over the rounds, for weights w and losses ℓ. Pass it in
    `record`, and the result gains `internal_regret`.
    """

    def value(self, state: jax.Array) -> jax.Array:
        return state.max()


class SwapRegret(_PairwiseRegret):
    """What the learner would have gained by giving each expert's weight to its best substitute.

    It is Σᵢ maxⱼ Σ wᵢ(ℓᵢ − ℓⱼ), with the inner sum over the rounds, for weights w and losses ℓ.
    Pass it in `record`, and the result gains `swap_regret`.
    """

    def value(self, state: jax.Array) -> jax.Array:
        return state.max(axis=1).sum()
