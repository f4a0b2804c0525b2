"""Games that wrap another: to carry derivatives beside it, or to score only its later rounds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from regretlab._maths.value import Array
from regretlab._protocol.game import Game
from regretlab._protocol.parameters import field

Slopes = dict[int, jax.Array]  # the derivative of some leaves of a carry, by their position


class Differentiated(Game):
    """Forward-mode derivatives in the learner's parameters, carried from round to round.

    The engine runs this like any other game, so nothing is stored for a backward pass.

    Attributes:
        game: the game itself.
        parameters: the positions of the parameters among the leaves of its learner.
        variable: `measure` adds its derivatives, as "slopes" [parameters].
    """

    game: Any
    parameters: tuple[int, ...] = field(static=True, vector=True)
    variable: str

    def start(self) -> tuple[Any, Any]:
        memory, carry = self.game.start()
        moving = self._moving_leaves(memory, carry)

        def first(game: Any, _: Any) -> Slopes:
            leaves = jax.tree.leaves(game.start()[1])
            return {i: leaves[i].astype(dtype) for i, dtype in moving.items()}

        slopes = [self._push(first, position, None, {}) for position in self.parameters]
        return memory, (_with_leaves(carry, first(self.game, None)), slopes)

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        return self.game.draw(memory, t)

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        def moved(game: Any, inner: Any) -> Slopes:
            leaves = jax.tree.leaves(game.play(inner, data, t))
            return {i: leaves[i] for i in carry[1][0]}

        return self.game.play(carry[0], data, t), self._push_all(moved, carry)

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        def score(game: Any, inner: Any) -> jax.Array:
            return game.measure(inner, data, t)[self.variable].sum()

        slopes = jnp.stack(self._push_all(score, carry))
        return self.game.measure(carry[0], data, t) | {"slopes": slopes}

    def _push_all(self, function: Callable[[Any, Any], Any], carry: Any) -> list[Any]:
        """One pass for each parameter. The compiler shares the work that they have in common."""
        inner, slopes = carry
        pairs = zip(self.parameters, slopes, strict=True)
        return [self._push(function, position, inner, slope) for position, slope in pairs]

    def _push(
        self, function: Callable[[Any, Any], Any], position: int, carry: Any, slopes: Slopes
    ) -> Any:
        """The derivative of function(game, carry) in one parameter, given that of the carry."""

        def varied(value: jax.Array, moving: Slopes) -> Any:
            return function(self._game_with({position: value}), _with_leaves(carry, moving))

        value, leaves = jax.tree.leaves(self.game.learner)[position], jax.tree.leaves(carry)
        primals = (value, {i: leaves[i] for i in slopes})
        return jax.jvp(varied, primals, (jnp.ones_like(value), slopes))[1]

    def _game_with(self, values: Slopes) -> Any:
        return self.game._replace(learner=_with_leaves(self.game.learner, values))

    def _moving_leaves(self, memory: Any, carry: Any) -> dict[int, Any]:
        """The type of each float in the carry that may depend on the parameters.

        As a rule the oracle does not, and its derivative would cost more than the learner's.
        """

        def started(values: Slopes) -> Any:
            return self._game_with(values).start()[1]

        def played(values: Slopes, carry: Any) -> Any:
            t = jnp.ones((), int)
            return self._game_with(values).play(carry, self.game.draw(memory, t)[1], t)

        values = {i: jax.tree.leaves(self.game.learner)[i] for i in self.parameters}
        sources = set(range(len(values)))
        reached = _reached(jax.make_jaxpr(started)(values).jaxpr, sources)
        one_round = jax.make_jaxpr(played)(values, carry)
        spread = partial(_reached, one_round.jaxpr)
        while new := spread(sources | {len(values) + i for i in reached}) - reached:
            reached |= new
        types = {i: one_round.out_avals[i].dtype for i in sorted(reached)}
        return {i: dtype for i, dtype in types.items() if jnp.issubdtype(dtype, jnp.floating)}


class ScoredFrom(Game):
    """The learner plays every round, but it and the oracle are scored only from round `first`."""

    game: Any
    first: Array

    def start(self) -> tuple[Any, Any]:
        return self.game.start()

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        return self.game.draw(memory, t)

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        return self.game.play(self._wiped(carry, t), data, t)

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        return self.game.measure(self._wiped(carry, t), data, t)

    def _wiped(self, carry: Any, t: jax.Array) -> Any:
        wipe = partial(jnp.where, t == self.first)
        return carry._replace(score=jax.tree.map(wipe, self.game.initial_score(), carry.score))


def _with_leaves(tree: Any, replacements: Slopes) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return jax.tree.unflatten(structure, [replacements.get(i, x) for i, x in enumerate(leaves)])


def _reached(jaxpr: Any, inputs: set[int]) -> set[int]:
    """The positions of the outputs that are computed from any of these inputs."""
    touched = {id(jaxpr.invars[i]) for i in inputs}

    def is_touched(var: Any) -> bool:
        return id(var) in touched

    for eqn in jaxpr.eqns:
        if any(map(is_touched, eqn.invars)):
            touched.update(map(id, eqn.outvars))
    return {i for i, var in enumerate(jaxpr.outvars) if is_touched(var)}
