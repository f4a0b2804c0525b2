"""The interface through which the engine runs a game, without knowing its learner or regime."""

from typing import ClassVar

import jax

from regretlab._maths.value import Memory, PyTree
from regretlab._protocol.parameters import Parameters

# For each variable, its extra dimensions and its description, in the order that results list them.
Labels = dict[str, tuple[tuple[str, ...], str]]


class Game(Parameters):
    """The rules of a single run. The engine adds the batch axes and the loop over rounds.

    A run has two kinds of state. `memory` belongs to the source of data, which cannot depend on
    play and is therefore drawn ahead in blocks. `carry` holds everything else. Rounds t count from
    1.
    """

    labels: ClassVar[Labels]

    def start(self) -> tuple[Memory, PyTree]:
        """Return the memory and the carry before round 1."""
        raise NotImplementedError

    def draw(self, memory: Memory, t: jax.Array) -> tuple[Memory, PyTree]:
        """Return the next memory and the data of round t.

        The engine may call this past the horizon. It must not fail there, but its result is not
        used.
        """
        raise NotImplementedError

    def play(self, carry: PyTree, data: PyTree, t: jax.Array) -> PyTree:
        """Return the carry after round t."""
        raise NotImplementedError

    def measure(self, carry: PyTree, data: PyTree, t: jax.Array) -> dict[str, jax.Array]:
        """Return the variables at checkpoint t, from the carry *before* round t."""
        raise NotImplementedError
