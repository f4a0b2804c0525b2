"""What tracing a game shows: the needs of one run, and a digest of its code.

Code is traced, not read. A trace holds what every helper, constant and closure contributes,
wherever it was defined, and nothing of comments, names or memory addresses.
"""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, jaxprs_in_params

from regretlab._core.game import Game
from regretlab._engine.batches import Batch
from regretlab._engine.reach import Reach

CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_MOST_KINDS = 2048
_JAX_DRAWS = {"random_bits", "random_fold_in", "random_gamma", "random_seed", "random_split"}
_CALLS_PYTHON = {"pure_callback", "io_callback", "buffer_callback"}

_Kind = tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]  # a game's structure, and one run's leaves

# JAX caches by the kind of a game, and cannot see that a helper was edited since.
_traced: dict["_Kind", "Steps"] = {}
_watched: dict[frozenset[_Kind], Reach] = {}


class Survey(NamedTuple):
    """Sizes are for one run."""

    variables: dict[str, jax.ShapeDtypeStruct]  # at one checkpoint
    state_bytes: int
    memory_bytes: int  # the part of the state that belongs to the source of data
    data_bytes: int  # of one round
    longest_axis: int  # of the state; as a rule, the number of experts
    primitives: frozenset[str]  # that a round uses

    @property
    def checkpoint_bytes(self) -> int:
        return _bytes(self.variables)


@dataclass(frozen=True, eq=False)
class Steps:
    """The traces of a game's methods. Each takes the game's leaves first, and the round last."""

    start: ClosedJaxpr  # → memory, carry
    draw: ClosedJaxpr  # memory → memory, data
    play: ClosedJaxpr  # carry, data → carry
    measure: ClosedJaxpr  # carry, data → variables
    state: list[Any]  # the types that the memory's and the carry's leaves settle on
    memory: int  # how many of them are the memory's
    exact: list[bool]  # for each result of `draw`, whether every back end must give its very bits
    variables: dict[str, jax.ShapeDtypeStruct]

    @cached_property
    def survey(self) -> Survey:
        return Survey(
            variables=self.variables,
            state_bytes=_bytes(self.state),
            memory_bytes=_bytes(self.state[: self.memory]),
            data_bytes=_bytes(self.draw.out_avals[self.memory :]),
            longest_axis=max(max(leaf.shape, default=1) for leaf in self.state),
            primitives=_primitives(self.draw, self.play),
        )

    @cached_property
    def _contents(self) -> tuple[str, frozenset[str]]:
        traces = self.start, self.draw, self.play, self.measure
        return digest(traces, list(self.variables)), _primitives(*traces)

    @property
    def digest(self) -> str | None:
        code, names = self._contents
        # Under the same trace, `jax.random` draws other numbers in some releases.
        release = jax.__version__ * bool(names & _JAX_DRAWS)
        return None if _CALLS_PYTHON & names else code + release


def steps_of(game: Game, rank: int) -> Steps:
    """Errors in a user's methods surface here, before anything is compiled."""
    kind = _kind(game, rank)
    return _traced.get(kind) or _traced.setdefault(kind, _trace(*kind))


def _trace(structure: Any, leaves: tuple[Any, ...]) -> Steps:
    game, t = jax.tree.unflatten(structure, leaves), jax.ShapeDtypeStruct((), jnp.int64)

    def traced(name: str, *args: Any) -> tuple[ClosedJaxpr, Any]:
        def method(game: Game, *args: Any) -> Any:  # a new function, so that JAX traces afresh
            return getattr(game, name)(*args)

        with jax.enable_x64(True):
            closed, result = jax.make_jaxpr(method, return_shape=True)(game, *args)
        return closed, jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), result)

    def widened(now: Any, later: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(np.broadcast_shapes(now.shape, later.shape), later.dtype)

    start, state = traced("start")
    while True:
        draw, (memory, data) = traced("draw", state[0], t)
        play, carry = traced("play", state[1], data, t)
        wider = jax.tree.map(widened, state, (memory, carry))
        if jax.tree.leaves(wider) == (types := jax.tree.leaves(state)):
            break
        state = wider
    measure, variables = traced("measure", state[1], data, t)
    inexact = set(map(id, jax.tree.leaves(game.scoring_only(data))))
    exact = [id(leaf) not in inexact for leaf in jax.tree.leaves((memory, data))]
    return Steps(start, draw, play, measure, types, len(jax.tree.leaves(memory)), exact, variables)


def inputs_used(jaxpr: Any, results: slice = slice(None)) -> set[int]:
    """The positions of the inputs that these results may depend on."""
    steps = needed(jaxpr, results)
    used = {id(var) for var in (*jaxpr.outvars[results], *(v for eqn in steps for v in eqn.invars))}
    return {position for position, var in enumerate(jaxpr.invars) if id(var) in used}


def needed(jaxpr: Any, results: slice = slice(None)) -> list[Any]:
    """The steps that a result or a side effect depends on."""
    wanted, steps = {id(var) for var in jaxpr.outvars[results]}, []
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or not wanted.isdisjoint(map(id, eqn.outvars)):
            wanted.update(map(id, eqn.invars))
            steps.append(eqn)
    return steps[::-1]


def survey(game: Game, rank: int) -> Survey:
    return steps_of(game, rank).survey


def code_digests(panels: Sequence[Sequence[Batch]]) -> list[str | None]:
    """One for each panel's batches; None if they call back into Python, which no trace can see."""
    notice_edits(panels)
    parts = [[steps_of(batch.game, len(batch.grid)).digest for batch in own] for own in panels]
    return [None if None in own else digest(own) for own in parts]


def notice_edits(panels: Sequence[Sequence[Batch]]) -> None:
    """Drops compiled code if a helper or constant has changed, as it does in a notebook.

    A trace decides that. It is spared while all that the code can read stays as it was.
    """
    kinds = frozenset(_kind(batch.game, len(batch.grid)) for batch in itertools.chain(*panels))
    reach = _watched.get(kinds)
    if reach and reach.unchanged():
        return
    if reach is None or reach.complete:
        reach = Reach([jax.tree.unflatten(tree, [None] * len(leaves)) for tree, leaves in kinds])
    edited = (_traced[kind].digest != _trace(*kind).digest for kind in kinds & _traced.keys())
    if len(_traced) > _MOST_KINDS or any(edited):
        jax.clear_caches()
        _traced.clear()
        _watched.clear()
    for batch in itertools.chain(*panels):
        steps_of(batch.game, len(batch.grid))
    _watched[kinds] = reach


def digest(*values: Any) -> str:
    """The same in every process for the same numbers, text, containers and traces."""
    state = hashlib.sha256()
    for token in _tokens(values):
        state.update(len(token).to_bytes(8))
        state.update(token)
    return state.hexdigest()[:24]


def _kind(game: Game, rank: int) -> _Kind:
    leaves, structure = jax.tree.flatten(game)
    return structure, tuple(jax.ShapeDtypeStruct(x.shape[:-rank], x.dtype) for x in leaves)


def _bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _primitives(*traces: ClosedJaxpr) -> frozenset[str]:
    return frozenset(name for closed in traces for name in _primitive_names(closed.jaxpr))


def _primitive_names(jaxpr: Any) -> Iterator[str]:
    for eqn in jaxpr.eqns:
        yield eqn.primitive.name
        for inner in jaxprs_in_params(eqn.params):
            yield from _primitive_names(inner)


def _tokens(value: Any) -> Iterator[Any]:
    if isinstance(value, ClosedJaxpr | Jaxpr):
        yield from _tokens((getattr(value, "consts", ()), _steps(getattr(value, "jaxpr", value))))
    elif isinstance(value, dict):
        yield from _tokens(list(value.items()))
    elif isinstance(value, list | tuple | frozenset):
        yield f"{len(value)} items".encode()
        for item in sorted(value, key=repr) if isinstance(value, frozenset) else value:
            yield from _tokens(item)
    elif isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        yield from _tokens(jax.random.key_data(value))
    elif hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        if array.dtype == object:
            yield from _tokens(array.tolist())
        else:
            yield f"{array.dtype} {array.shape}".encode()
            yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif isinstance(value, type) or not callable(value):  # a function's trace stands beside it
        yield repr(value).encode()


def _steps(jaxpr: Any) -> list[Any]:
    """A trace with its variables numbered."""
    made = [*jaxpr.constvars, *jaxpr.invars, *(var for eqn in jaxpr.eqns for var in eqn.outvars)]
    numbers = {var: number for number, var in enumerate(made)}

    def named(variables: Any) -> list[Any]:
        return [
            (str(var.aval), var.val if isinstance(var, Literal) else numbers[var])
            for var in variables
        ]

    steps = [(e.primitive.name, named(e.invars), _settings(e)) for e in jaxpr.eqns]
    return [named(jaxpr.invars), *steps, named(jaxpr.outvars)]


def _settings(eqn: Any) -> dict[str, Any]:
    """Derivative rules are left out: any that a round uses have been traced into it."""
    if eqn.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
        return {"call": eqn.params["call_jaxpr"]}
    if eqn.primitive.name == "jit":
        return {"call": eqn.params["jaxpr"]}
    return dict(sorted(eqn.params.items()))
