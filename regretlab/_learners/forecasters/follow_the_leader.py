"""Follow the leader."""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import FastForm, Forecaster, NoBound, Setting
from regretlab._maths.value import Numeric
from regretlab._maths.weights import above_least, normalised


class FollowTheLeader(Forecaster):
    """Follow the leader: equal weights on the experts with the least total loss so far.

    It is Hedge at β = ∞, and has no parameters. Its regret is bounded on IID data with a single
    best expert. But it can be n/2 after n rounds in the worst case, so results have no bound.
    """

    def init(self, experts: int) -> jax.Array:
        return jnp.zeros(experts)

    def weights(self, state: jax.Array) -> jax.Array:
        return normalised((state == 0).astype(state.dtype))

    def update(self, state: jax.Array, losses: jax.Array) -> jax.Array:
        return above_least(state + losses)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("follow the leader can have linear regret")

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # it normalises its weights

    def awake_state(self, state: jax.Array, awake: jax.Array) -> jax.Array:
        return above_least(jnp.where(awake, state, jnp.inf))
