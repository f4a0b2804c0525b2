"""The protocol for regimes that see the weights before they choose the losses."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from regretlab._protocol.overrides import refuse
from regretlab._protocol.regime import Extent, Regime, Round, checked_round
from regretlab._protocol.stream import Stream
from regretlab._util.errors import InputError, blame


class Adversary(Regime):
    """A regime that answers the forecaster's weights, written for one round of one run.

    Declare parameters as annotated fields, `experts: int` among them, and write `respond` with JAX.
    Add `init` and `update` to remember the past. Every cell meets its own losses and has its own
    oracle: regret is against the losses that occurred, not those that other weights would provoke.
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("full",)
    _adaptive: ClassVar[bool] = True

    def respond(self, weights: jax.Array, memory: Any, key: jax.Array, t: jax.Array) -> jax.Array:
        """The losses [experts] of round t = 1, 2, …, given the weights [experts] played in it."""
        raise NotImplementedError("an adversary must define respond(self, weights, memory, key, t)")

    def init(self) -> Any:
        """The memory before round 1: any pytree of arrays."""
        return None

    def update(self, memory: Any, weights: jax.Array, losses: jax.Array) -> Any:
        """The memory after a round."""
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

    def _draw(self, memory: Any, stream: Stream, t: jax.Array, extent: Extent) -> tuple[Any, Round]:
        """Only the round's randomness can be drawn ahead. `_respond_to` fills in the losses."""
        with blame(self, "risks"):
            data = Round(jnp.zeros(extent.experts, jnp.float32), self.risks(t), extra=stream)
        return None, checked_round(data, f"{type(self).__name__}.risks", extent.experts)

    def _first_play_memory(self) -> Any:
        with blame(self, "init"):
            return jax.tree.map(jnp.asarray, self.init())

    def _respond_to(
        self, play_memory: Any, data: Round, weights: jax.Array, t: jax.Array
    ) -> tuple[Any, Round]:
        weights = weights.astype(float)
        with blame(self, "respond"):
            losses = jnp.asarray(self.respond(weights, play_memory, data.extra.key(), t), float)
        if losses.shape != weights.shape:
            raise InputError(
                f"{type(self).__name__}.respond must return shape {weights.shape}, "
                f"one loss for each expert, not {losses.shape}"
            )
        with blame(self, "update"):
            later = self.update(play_memory, weights, losses)
        return self.carried(play_memory, later, "update"), data._replace(losses=losses)
