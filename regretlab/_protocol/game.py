"""What the engine runs."""

from typing import Any, ClassVar

import jax

from regretlab._protocol.parameters import Parameters

# Each variable's own dimensions and its description, in the order that results list them.
Labels = dict[str, tuple[tuple[str, ...], str]]


class Game(Parameters):
    """The rules of one run, with no batch axis. The engine adds those, and the loop.

    `memory` belongs to the source of data, which cannot depend on play and is therefore drawn
    ahead in blocks. `carry` holds everything else. Rounds t count from 1.
    """

    labels: ClassVar[Labels]

    def start(self) -> tuple[Any, Any]:
        """(memory, carry) before round 1."""
        raise NotImplementedError

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        """(memory, data) for round t. Must be safe, if meaningless, past the horizon."""
        raise NotImplementedError

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        """The carry after round t."""
        raise NotImplementedError

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        """The variables at checkpoint t, from the carry *before* round t."""
        raise NotImplementedError
