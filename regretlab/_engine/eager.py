"""Plays one run at a time in a Python loop, so that a user's methods can print real values."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._engine.batches import Arrays, Batch, Box, Shape


class EagerPlan(NamedTuple):
    tile: Shape
    checkpoints_per_call: int = 1


class EagerPlayer:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def play(self, box: Box, calls: Iterable[np.ndarray]) -> Iterator[Arrays]:
        def of_this_run(leaf: np.ndarray) -> jax.Array:
            sides = zip(box, leaf.shape[-len(box) :], strict=True)
            return jnp.asarray(leaf[(..., *(side.start if n > 1 else 0 for side, n in sides))])

        game, t = jax.tree.map(of_this_run, self.batch.game), jnp.ones((), jnp.int64)
        with jax.disable_jit():
            memory, carry = self._as_loop_state(game.start())
            memory, data = game.draw(memory, t)
        for (stop,) in calls:
            with jax.disable_jit():
                while t < stop:
                    memory, carry = self._as_loop_state((memory, game.play(carry, data, t)))
                    memory, data = game.draw(memory, t := t + 1)
                measured = game.measure(carry, data, t)
            yield {k: np.reshape(x, (1,) * (len(box) + 1) + x.shape) for k, x in measured.items()}

    def _as_loop_state(self, state: Any) -> Any:
        """Cast a state to the shapes and types that a compiled loop would carry."""
        leaves, structure = jax.tree.flatten(state)
        types = zip(leaves, self.batch.steps.state, strict=True)
        return jax.tree.unflatten(
            structure, [jnp.broadcast_to(x, t.shape).astype(t.dtype) for x, t in types]
        )
