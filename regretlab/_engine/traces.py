"""Traces a game's methods, to find what one run needs and to make a digest of its code.

The digest comes from the trace and not from the source. A trace holds what every helper, constant
and closure contributes, wherever it was defined, and nothing of comments, names or addresses.
"""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params

from regretlab._engine.host_draws import HostDraws, unrepeatable_error
from regretlab._protocol.game import Game
from regretlab._protocol.parameters import field
from regretlab._util.jax_settings import edition_of, in_edition, usual_settings
from regretlab._util.reach import Reach

CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
HIGH_LEVEL = "call_hi_primitive"  # from JAX 0.12, it stands for functions such as `searchsorted`
_MOST_PROGRAMS = 2048  # compiled code is dropped after this many, as it fills the memory
_JAX_DRAWS = {"random_bits", "random_fold_in", "random_seed", "random_split"}
_JAX_DRAWS |= {"random_gamma", "random_poisson"}
_CALLS_PYTHON = {"pure_callback", "io_callback", "buffer_callback"}

Kind = tuple[Any, tuple[jax.ShapeDtypeStruct, ...]]  # a game's structure, and one run's leaves

# Each kind's latest traces, with their edition and the game without its arrays.
_traced: dict[Kind, tuple["Steps", int, Game]] = {}
_programs_made = 0
_ONE_WRITER = threading.Lock()


class Survey(NamedTuple):
    """The sizes of one run and the primitives that it uses, from which tiles are planned."""

    variables: dict[str, jax.ShapeDtypeStruct]  # at one checkpoint
    state_bytes: int
    memory_bytes: int  # the part of the state that belongs to the source of data
    data_bytes: int  # of one round
    longest_axis: int  # of the state that a round rewrites; as a rule, the number of experts
    primitives: frozenset[str]  # that a round uses

    @property
    def checkpoint_bytes(self) -> int:
        return _bytes(self.variables)


class Fingerprint(NamedTuple):
    """Traces with equal fingerprints may share their compiled code."""

    digest: str
    callbacks: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Steps:
    """The traces of a game's methods. Each takes the game's leaves first, and the round last."""

    start: ClosedJaxpr  # → memory, carry
    draw: ClosedJaxpr  # memory → memory, data
    play: ClosedJaxpr  # carry, data → carry
    measure: ClosedJaxpr  # carry, data → variables
    state: list[jax.ShapeDtypeStruct]  # the memory's and the carry's leaves, as a loop carries them
    memory: int  # how many of them are the memory's
    outputs: tuple[str, ...]  # the names of the results of `measure`
    variables: dict[str, jax.ShapeDtypeStruct]  # those of them that are wanted
    fingerprint: Fingerprint  # taken at once, as the arrays that it read may be changed in place

    @cached_property
    def survey(self) -> Survey:
        rewritten = _rewritten_shapes(self.draw.jaxpr)[: self.memory] + _rewritten_shapes(
            self.play.jaxpr
        )
        return Survey(
            variables=self.variables,
            state_bytes=_bytes(self.state),
            memory_bytes=_bytes(self.state[: self.memory]),
            data_bytes=_bytes(self.draw.out_avals[self.memory :]),
            longest_axis=max(max(shape, default=1) for shape in rewritten),
            primitives=primitives(self.draw, self.play),
        )

    @property
    def coins(self) -> list[bool]:
        """Say for each leaf of a round's data whether it is a Boolean that became a number."""
        jaxpr = self.draw.jaxpr
        converted = (eqn for eqn in jaxpr.eqns if eqn.primitive.name == "convert_element_type")
        coins = {id(eqn.outvars[0]) for eqn in converted if eqn.invars[0].aval.dtype == bool}
        return [id(var) in coins for var in jaxpr.outvars[self.memory :]]

    def measuring(self, names: frozenset[str]) -> "Steps":
        """Return the same steps, compiled to measure only these of the variables."""
        if names >= self.variables.keys():
            return self
        variables = {name: x for name, x in self.variables.items() if name in names}
        return self._narrowed.setdefault(tuple(variables), replace(self, variables=variables))

    @cached_property
    def _narrowed(self) -> dict[tuple[str, ...], "Steps"]:
        """The results of `measuring`. Compiled code belongs to an instance, so they are reused."""
        return {}

    def wanted(self, measured: Sequence[Any]) -> dict[str, Any]:
        """Return by name those of the results of `measure` that are wanted."""
        pairs = zip(self.outputs, measured, strict=True)
        return {name: x for name, x in pairs if name in self.variables}

    @property
    def traces(self) -> tuple[ClosedJaxpr, ...]:
        return self.start, self.draw, self.play, self.measure

    @cached_property
    def _all_primitives(self) -> frozenset[str]:
        return primitives(*self.traces)

    @property
    def digest(self) -> str | None:
        """The key of stored results, or None if the game calls Python, which no trace can see."""
        names = self._all_primitives
        # Under the same trace, `jax.random` draws other numbers in some releases.
        release = jax.__version__ if names & _JAX_DRAWS else ""
        return None if _CALLS_PYTHON & names else self.fingerprint.digest + release


class TracedGame(Game):
    """Plays a game from its traces, so that XLA compiles the very code that keys the results.

    The memory, the carry and the data are lists of leaves. A memory without any is None.
    """

    steps: Steps = field(static=True)
    leaves: Any

    def start(self) -> tuple[Any, Any]:
        state, memory = self._run(self.steps.start), self.steps.memory
        return self._as_loop_state(state[:memory], 0) or None, self._as_loop_state(
            state[memory:], memory
        )

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        drawn, count = self._run(self.steps.draw, memory, t), self.steps.memory
        return self._as_loop_state(drawn[:count], 0) or None, drawn[count:]

    def play(self, carry: Any, data: Any, t: jax.Array) -> Any:
        return self._as_loop_state(self._run(self.steps.play, carry, data, t), self.steps.memory)

    def measure(self, carry: Any, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        measured = self._run(self.steps.measure, carry, data, t)
        return self.steps.wanted(measured)

    def _run(self, closed: ClosedJaxpr, *args: Any) -> list[Any]:
        return jax.core.eval_jaxpr(
            closed.jaxpr, closed.consts, *self.leaves, *jax.tree.leaves(args)
        )

    def _as_loop_state(self, leaves: list[Any], first: int) -> list[jax.Array]:
        """Give the state's leaves, from number `first` on, the types that a loop carries."""
        types = zip(leaves, self.steps.state[first:], strict=False)
        return [jnp.broadcast_to(jnp.asarray(x, kind.dtype), kind.shape) for x, kind in types]


def kind_of(game: Game, rank: int) -> Kind:
    """Return a game's structure and one run's types. Its leaves end in `rank` axes of a grid."""
    leaves, structure = jax.tree.flatten(game)
    return structure, tuple(jax.ShapeDtypeStruct(x.shape[:-rank], x.dtype) for x in leaves)


def steps_of(kind: Kind) -> Steps:
    """Trace a game as its code now stands. Errors in a user's methods surface here.

    Tracing is skipped while all that the code can read stays as it was. If a new trace equals the
    last one, the last is returned, and with it goes the code that was compiled for it.
    """
    code = jax.tree.unflatten(kind[0], [None] * len(kind[1]))
    known, traced_in, known_code = _traced.get(kind, (None, None, None))
    edition = edition_of((code, known_code))  # the two may have become equal by a change to either
    if known and traced_in == edition:
        return known
    trace = partial(_trace_method, jax.tree.unflatten(*kind))
    with usual_settings():
        with in_edition(edition):
            steps = _trace(code, trace)
        if known and steps.fingerprint == known.fingerprint and _is_intact(known):
            steps = known
        if Reach().edition(code) != edition:  # it cannot be watched, or tracing it has changed it
            _check_repeatable(code, trace, steps, is_new=steps is not known)
    _keep(kind, (steps, edition, code), is_new=steps is not known)
    return steps


def _check_repeatable(game: Game, trace: Callable[..., Any], steps: Steps, is_new: bool) -> None:
    """Refuse a game whose traces hold a value that the next trace would not."""
    draws = HostDraws(game)
    if is_new or draws.generators:
        again = _trace(game, partial(draws.refusing, trace))
        if again.fingerprint.digest != steps.fingerprint.digest:
            in_data = digest(again.draw) != digest(steps.draw)
            raise unrepeatable_error("the regime" if in_data else "a method of this run")


def _is_intact(steps: Steps) -> bool:
    """Say whether the NumPy arrays that the traces read, and still share, are unchanged."""
    return steps.fingerprint == fingerprint(steps.traces, list(steps.variables))


def _keep(kind: Kind, entry: tuple[Steps, int, Game], is_new: bool) -> None:
    """Cache a kind's latest traces, and now and then drop all compiled code to free memory."""
    global _programs_made
    with _ONE_WRITER:
        _programs_made += is_new
        if is_new and _programs_made % _MOST_PROGRAMS == 0:
            jax.clear_caches()
            _traced.clear()
        _traced.pop(kind, None)  # or an equal key with other static objects would stay
        _traced[kind] = entry


def _trace_method(game: Game, name: str, *args: Any) -> tuple[ClosedJaxpr, Any]:
    def method(game: Game, *args: Any) -> Any:  # a new function, so that JAX traces afresh
        return getattr(game, name)(*args)

    with jax.enable_x64(True):
        closed, result = jax.make_jaxpr(method, return_shape=True)(game, *args)
    return closed, jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), result)


def _trace(game: Game, traced: Callable[..., tuple[ClosedJaxpr, Any]]) -> Steps:
    """Trace a game's four methods, widening the state until a round leaves its types unchanged.

    `traced(name, *args)` gives the trace of one method, and the types of its results.
    """
    t = jax.ShapeDtypeStruct((), jnp.int64)

    def widened(now: jax.ShapeDtypeStruct, later: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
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
    traces, memory_leaves = (start, draw, play, measure), len(jax.tree.leaves(memory))
    code_fingerprint = fingerprint(traces, list(variables))
    return Steps(*traces, types, memory_leaves, tuple(variables), variables, code_fingerprint)


def expansion(eqn: Any) -> ClosedJaxpr:
    """Return the trace in ordinary primitives that a high-level one stands for."""
    types = (jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in eqn.invars)
    with jax.enable_x64(True):
        return jax.make_jaxpr(partial(eqn.primitive.to_lojax, **eqn.params))(*types)


def needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    """Return the equations that a result or a side effect depends on."""
    wanted, steps = {id(var) for var in jaxpr.outvars}, []
    for eqn in reversed(jaxpr.eqns):
        if eqn.effects or not wanted.isdisjoint(map(id, eqn.outvars)):
            wanted.update(map(id, eqn.invars))
            steps.append(eqn)
    return steps[::-1]


def fingerprint(traces: tuple[ClosedJaxpr, ...], *more: object) -> Fingerprint:
    """Return a digest of the traces and of `more`, with the Python callbacks that they call."""
    steps = (eqn for closed in traces for eqn in _equations(closed.jaxpr))
    callbacks = tuple(eqn.params["callback"] for eqn in steps if "callback" in eqn.params)
    return Fingerprint(digest(traces, *more), callbacks)


def digest(*values: object) -> str:
    """Return a hash of numbers, text, containers and traces that is the same in every process."""
    state = hashlib.sha256()
    for token in _tokens(values):
        state.update(len(token).to_bytes(8))
        state.update(token)
    return state.hexdigest()[:24]


def _rewritten_shapes(jaxpr: Any) -> list[tuple[int, ...]]:
    """Return the shape of each result, or of its new part if it comes from an indexed update."""
    parts: dict[int, tuple[int, ...]] = {}
    for eqn in jaxpr.eqns:
        if (name := eqn.primitive.name) in CALLS:
            inner = _rewritten_shapes(eqn.params[CALLS[name]].jaxpr)
            parts |= zip(map(id, eqn.outvars), inner, strict=True)
        elif name == "dynamic_update_slice" or name.startswith("scatter"):
            parts[id(eqn.outvars[0])] = eqn.invars[2 if "scatter" in name else 1].aval.shape
    return [parts.get(id(var), getattr(var.aval, "shape", ())) for var in jaxpr.outvars]


def _bytes(tree: Any) -> int:
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def primitives(*traces: ClosedJaxpr) -> frozenset[str]:
    """Return the names of all primitives in the traces, including those in nested ones."""
    return frozenset(eqn.primitive.name for closed in traces for eqn in _equations(closed.jaxpr))


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def _tokens(value: Any) -> Iterator[Any]:
    """Yield the strings of bytes that stand for a value in a digest."""
    if isinstance(value, ClosedJaxpr | Jaxpr):
        yield from _tokens(
            (getattr(value, "consts", ()), _as_plain_data(getattr(value, "jaxpr", value)))
        )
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
    elif isinstance(value, type) or not callable(value):  # functions are covered by traces
        yield repr(value).encode()


def _as_plain_data(jaxpr: Any) -> list[Any]:
    """Return a jaxpr as plain data, with its variables numbered."""
    made = [*jaxpr.constvars, *jaxpr.invars, *(var for eqn in jaxpr.eqns for var in eqn.outvars)]
    numbers = {var: number for number, var in enumerate(made)}

    def named(variables: Any) -> list[Any]:
        return [
            (str(var.aval), var.val if isinstance(var, Literal) else numbers[var])
            for var in variables
        ]

    steps = [(e.primitive.name, named(e.invars), _settings(e)) for e in jaxpr.eqns]
    return [named(jaxpr.invars), *steps, named(jaxpr.outvars)]


def _settings(eqn: JaxprEqn) -> dict[str, Any]:
    """Return the parameters of an equation that a digest covers.

    Derivative rules are left out, as any that a round uses have been traced into it.
    """
    if eqn.primitive.name in ("custom_jvp_call", "custom_vjp_call"):
        return {"call": eqn.params["call_jaxpr"]}
    if eqn.primitive.name == "jit":
        return {"call": eqn.params["jaxpr"]}
    if eqn.primitive.name == HIGH_LEVEL:
        return {"call": expansion(eqn)}
    return dict(sorted(eqn.params.items()))
