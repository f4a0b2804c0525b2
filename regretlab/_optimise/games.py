"""Games that wrap another game, to carry its derivatives or to score only its later rounds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr

from regretlab._maths.value import Array
from regretlab._protocol.game import Game
from regretlab._protocol.parameters import field

Slopes = dict[int, jax.Array]  # the derivative of some leaves of a carry, by their position


class Differentiated(Game):
    """A game that also carries forward-mode derivatives in the learner's parameters.

    The engine runs this like any other game, so nothing is stored for a backward pass.

    Attributes:
        game: the wrapped game.
        parameters: the positions of the parameters among the leaves of its learner.
        variable: the name of the variable whose derivatives `measure` adds, as "slopes".
    """

    game: Any
    parameters: tuple[int, ...] = field(static=True, vector=True)
    variable: str

    def start(self) -> tuple[Any, Any]:
        memory, carry = self.game.start()
        dependent = self._dependent_leaves(memory, carry)

        def first(game: Game, _: Any) -> Slopes:
            leaves = jax.tree.leaves(game.start()[1])
            return {i: leaves[i].astype(dtype) for i, dtype in dependent.items()}

        slopes = [self._derivative(first, position, None, {}) for position in self.parameters]
        return memory, (_with_leaves(carry, first(self.game, None)), slopes)

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        return self.game.draw(memory, t)

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        def moved(game: Game, inner: Any) -> Slopes:
            leaves = jax.tree.leaves(game.play(inner, data, t))
            return {i: leaves[i] for i in carry[1][0]}

        return self.game.play(carry[0], data, t), self._derivatives(moved, carry)

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        def score(game: Game, inner: Any) -> jax.Array:
            return game.measure(inner, data, t)[self.variable].sum()

        slopes = jnp.stack(self._derivatives(score, carry))
        return self.game.measure(carry[0], data, t) | {"slopes": slopes}

    def _derivatives(self, function: Callable[[Any, Any], Any], carry: Any) -> list[Any]:
        """Return the derivative of function(game, carry) in each parameter.

        This takes one pass for each, and the compiler shares the work that they have in common.
        """
        inner, slopes = carry
        pairs = zip(self.parameters, slopes, strict=True)
        return [self._derivative(function, position, inner, slope) for position, slope in pairs]

    def _derivative(
        self, function: Callable[[Any, Any], Any], position: int, carry: Any, slopes: Slopes
    ) -> Any:
        """Return the derivative of function(game, carry) in one parameter, given the carry's."""

        def varied(value: jax.Array, dependent: Slopes) -> Any:
            return function(self._game_with({position: value}), _with_leaves(carry, dependent))

        value, leaves = jax.tree.leaves(self.game.learner)[position], jax.tree.leaves(carry)
        primals = (value, {i: leaves[i] for i in slopes})
        return jax.jvp(varied, primals, (jnp.ones_like(value), slopes))[1]

    def _game_with(self, values: Slopes) -> Game:
        return self.game._replace(learner=_with_leaves(self.game.learner, values))

    def _dependent_leaves(self, memory: Any, carry: Any) -> dict[int, np.dtype]:
        """Return, by position, the dtypes of the carry's floats that may depend on parameters.

        The oracle's state usually does not, and its derivative would cost more than the learner's.
        """

        def started(values: Slopes) -> Any:
            return self._game_with(values).start()[1]

        def played(values: Slopes, carry: Any) -> Any:
            t = jnp.ones((), int)
            return self._game_with(values).play(carry, self.game.draw(memory, t)[1], t)

        values = {i: jax.tree.leaves(self.game.learner)[i] for i in self.parameters}
        sources = set(range(len(values)))
        reached = _dependent_outputs(jax.make_jaxpr(started)(values).jaxpr, sources)
        one_round = jax.make_jaxpr(played)(values, carry)
        spread = partial(_dependent_outputs, one_round.jaxpr)
        while new := spread(sources | {len(values) + i for i in reached}) - reached:
            reached |= new
        types = {i: one_round.out_avals[i].dtype for i in sorted(reached)}
        return {i: dtype for i, dtype in types.items() if jnp.issubdtype(dtype, jnp.floating)}


class ScoredFrom(Game):
    """A game that plays every round, but scores learner and oracle only from round `first`."""

    game: Any
    first: Array

    def start(self) -> tuple[Any, Any]:
        return self.game.start()

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        return self.game.draw(memory, t)

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        return self.game.play(self._reset_score(carry, t), data, t)

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        return self.game.measure(self._reset_score(carry, t), data, t)

    def _reset_score(self, carry: Any, t: jax.Array) -> Any:
        wipe = partial(jnp.where, t == self.first)
        return carry._replace(score=jax.tree.map(wipe, self.game.initial_score(), carry.score))


def _with_leaves(tree: Any, replacements: Slopes) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [replacements.get(i, x) for i, x in enumerate(leaves)])


def _dependent_outputs(jaxpr: Jaxpr, inputs: set[int]) -> set[int]:
    """Return the positions of the outputs that are computed from any of these inputs."""
    touched = {id(jaxpr.invars[i]) for i in inputs}

    def is_touched(var: object) -> bool:
        return id(var) in touched

    for eqn in jaxpr.eqns:
        if any(map(is_touched, eqn.invars)):
            touched.update(map(id, eqn.outvars))
    return {i for i, var in enumerate(jaxpr.outvars) if is_touched(var)}
