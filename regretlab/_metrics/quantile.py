"""Regret against an expert that is good, but need not be the best."""

import jax
import jax.numpy as jnp

from regretlab import Feedback, Metric, Setting, field
from regretlab._maths.value import Number, Numeric
from regretlab._maths.weights import difference


class QuantileRegret(Metric):
    """Regret against an expert that is good, but need not be the best.

    Of q experts, the comparator is the one whose total loss is the ⌈share·q⌉-th lowest. Pass it in
    `record`, and the result gains `quantile_regret`.

    Attributes:
        share: a fraction of the experts, from 0 to 1. 0 means the best expert.
    """

    share: Number = field(low=0, high=1)

    better = "lower"

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(experts)

    def update(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        return difference(state, difference(feedback.losses, feedback.paid))

    def value(self, state: jax.Array) -> jax.Array:
        chosen = jnp.arange(len(state), 0, -1) == self.rank(len(state))
        return jnp.where(chosen, jnp.sort(state), 0).sum()

    def rank(self, experts: int) -> Numeric:
        """Return the comparator's rank, which is ⌈share·experts⌉ and at least 1.

        Rounding is allowed for: in floats 0.07 × 100 is just above 7, but counts as 7.
        """
        rank = -(-self.share * experts * (1 - 1e-12) // 1)
        return rank + (rank < 1)

    def comparator_switches(self, setting: Setting) -> int | None:
        return 0 if setting.cohort is None else None  # no bound covers unborn experts
