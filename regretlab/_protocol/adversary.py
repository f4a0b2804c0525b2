"""The protocol for regimes that see the weights before they choose the losses."""

from typing import ClassVar

import jax
import jax.numpy as jnp

from regretlab._maths.value import Memory
from regretlab._protocol.overrides import refuse
from regretlab._protocol.regime import Extent, Regime, Round, checked_round
from regretlab._protocol.stream import Stream
from regretlab._util.errors import InputError, blame


class Adversary(Regime):
    """The base class of regimes that see the forecaster's weights before choosing the losses.

    Declare parameters as annotated fields, including `experts: int`, and write `respond` with JAX,
    for one round of one run. Add `init` and `update` if the adversary must remember the past.

    Every cell of a sweep meets its own losses and has its own comparator. Regret is measured on the
    losses that occurred, not on those that other weights would have provoked.

    Example:
        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> class PunishFavourite(rl.Adversary):
        ...     experts: int
        ...
        ...     def respond(self, weights, memory, key, t):
        ...         return jnp.arange(self.experts) == weights.argmax()
        >>> result = rl.simulate(rl.FollowTheLeader(), PunishFavourite(2), rounds=100, seeds=1)
        >>> result.regret.sel(t=100).item()
        25.0
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("full",)
    _adaptive: ClassVar[bool] = True

    def respond(
        self, weights: jax.Array, memory: Memory, key: jax.Array, t: jax.Array
    ) -> jax.Array:
        """Return the losses [experts] of a round, given the weights played in it.

        Args:
            weights: the forecaster's weights [experts].
            memory: what `init` or the last `update` returned.
            key: a JAX key for this round alone.
            t: the round, counted from 1.
        """
        raise NotImplementedError("an adversary must define respond(self, weights, memory, key, t)")

    def init(self) -> Memory:
        """Return the memory before round 1, which may be any pytree of arrays."""
        return None

    def update(self, memory: Memory, weights: jax.Array, losses: jax.Array) -> Memory:
        """Return the memory after a round with these weights and losses, each [experts]."""
        return memory

    @classmethod
    def _draw_method(cls) -> str:
        return "respond"

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        remedy = (
            "an adversary's losses come from respond and its memory from init: write those, "
            "rename a helper, or derive from rl.Regime"
        )
        for name in ("sample", "draw", "start"):
            refuse(cls, name, remedy)
        super().__init_subclass__(kw_only)

    def _draw(
        self, memory: Memory, stream: Stream, t: jax.Array, extent: Extent
    ) -> tuple[Memory, Round]:
        """Return a round with its random stream, whose losses `_respond_to` will fill in."""
        with blame(self, "risks"):
            data = Round(jnp.zeros(extent.experts, jnp.float32), self.risks(t), extra=stream)
        return None, checked_round(data, f"{type(self).__name__}.risks", extent.experts)

    def _first_play_memory(self) -> Memory:
        with blame(self, "init"):
            return jax.tree.map(jnp.asarray, self.init())

    def _respond_to(
        self, play_memory: Memory, data: Round, weights: jax.Array, t: jax.Array
    ) -> tuple[Memory, Round]:
        weights = weights.astype(float)
        with blame(self, "respond"):
            losses = jnp.asarray(self.respond(weights, play_memory, data.extra.key(), t), float)
        if losses.shape != weights.shape:
            raise InputError(
                f"{type(self).__name__}.respond must return shape {weights.shape}, "
                f"one loss for each expert, not {losses.shape}"
            )
        with blame(self, "update"):
            next_memory = self.update(play_memory, weights, losses)
        return self.carried(play_memory, next_memory, "update"), data._replace(losses=losses)
