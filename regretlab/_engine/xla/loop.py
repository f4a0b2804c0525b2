"""Defines XLA's loop over the rounds of one tile, and how that loop is compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from regretlab._engine.traces import TracedGame
from regretlab._engine.xla.lanes import Lanes
from regretlab._engine.xla.stored import StoredJit
from regretlab._util.jax_settings import host_device

# XLA would hand small reductions to its YNNPACK library, at several times the cost.
_NO_LIBRARY_FUSION = ("xla_cpu_experimental_ynn_fusion_type", "")
# LLVM leaves half of an AVX-512 register unused unless asked. Other CPUs ignore this.
_WIDEST_VECTORS = ("xla_cpu_prefer_vector_width", 512)
# Code that runs once a checkpoint or less compiles in half the time without the newer emitters.
_QUICK_COMPILE = ("xla_cpu_use_fusion_emitters", False)
_CHEAP_TO_COPY = 128  # entries


@dataclass(frozen=True)
class Loop:
    """Says how a tile is looped over. None of it changes the data, or results beyond rounding."""

    lanes: Lanes
    block: int  # rounds of data drawn at a time
    unroll: int = 1  # above 1, whole blocks have a static length, which a GPU needs
    one_kernel: bool = False  # ask the CPU compiler for one function, not one for each operation


class Progress(NamedTuple):
    t: jax.Array  # the next round to play
    memory: Any
    carry: Any


class Compiled(NamedTuple):
    start: Callable[..., Any]
    advance: Callable[..., Any]


def cpu_options() -> dict[str, Any]:
    """Return the options with which XLA compiles any of our code for a CPU."""
    return _if_accepted(*_NO_LIBRARY_FUSION)


def quick_cpu_options() -> dict[str, Any]:
    """Return XLA's options for CPU code that takes longer to compile than to run."""
    return cpu_options() | _if_accepted(*_QUICK_COMPILE)


@cache
def compiled(platform: str, one_kernel: bool) -> Compiled:
    """Return `start` and `advance`, jitted with the options that suit a platform."""
    options = cpu_options() | _if_accepted(*_WIDEST_VECTORS) if platform == "cpu" else {}
    quick = options | quick_cpu_options() if platform == "cpu" else {}
    jit: Any = StoredJit if platform == "cpu" else partial(jax.jit, static_argnums=0)
    return Compiled(
        jit(start, compiler_options=quick),
        jit(advance, donate_argnums=2, compiler_options=quick if one_kernel else options),
    )


@cache
def _if_accepted(name: str, value: object) -> dict[str, Any]:
    """Return a compiler option, or none if this release of XLA refuses it."""
    if host_device().platform != "cpu":
        return {}
    try:
        with jax.default_device(host_device()):
            jax.jit(lambda: 0, compiler_options={name: value}).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return {name: value}


def start(loop: Loop, game: TracedGame) -> Progress:
    """Return the state before round 1, each leaf over just the lanes that it will depend on."""
    t = jnp.ones((), jnp.int64)

    def one_round(state: Any) -> Any:
        memory, data = loop.lanes.shapes(_draw, game, state[0], loop.lanes.shared(t))
        return memory, loop.lanes.shapes(_play, game, state[1], data, loop.lanes.shared(t))

    def widen(leaf: jax.Array, later: jax.ShapeDtypeStruct) -> jax.Array:
        shape = np.broadcast_shapes(leaf.shape, later.shape)
        return jnp.broadcast_to(leaf, shape).astype(later.dtype)

    state = loop.lanes.map(_start, game)
    while True:
        wider = jax.tree.map(widen, state, one_round(state))
        if _types(wider) == _types(state):
            return Progress(t, *wider)
        state = wider


def advance(
    loop: Loop, game: TracedGame, progress: Progress, checkpoints: jax.Array, count: jax.Array
) -> tuple[Progress, dict[str, jax.Array]]:
    """Play to each of the first `count` checkpoints, and return the state and what was measured.

    The variables are [checkpoints, …]. The checkpoints are data, so changing them or the horizon
    compiles nothing.
    """
    lanes = loop.lanes

    def measure(progress: Progress) -> dict[str, jax.Array]:
        return lanes.map(_measure, game, progress.memory, progress.carry, lanes.shared(progress.t))

    def to_checkpoint(index: jax.Array, state: Any) -> Any:
        progress, measured = state
        progress = _play_until(loop, game, progress, checkpoints[index])
        return progress, _put(measured, measure(progress), index, axis=0)

    # Tracing `measure` only once keeps compilation short.
    measure = jax.jit(measure, inline=True)
    blank = jax.tree.map(
        lambda x: jnp.zeros((len(checkpoints), *x.shape), x.dtype),
        jax.eval_shape(measure, progress),
    )
    return lax.fori_loop(0, count, to_checkpoint, (progress, blank))


def _play_until(loop: Loop, game: TracedGame, progress: Progress, end: jax.Array) -> Progress:
    """Play the rounds before `end`, a block at a time."""
    lanes = loop.lanes

    def play_block(
        progress: Progress, count: int | jax.Array, unroll: int | None = None
    ) -> Progress:
        memory, block = _draw_block(loop, game, progress, count)
        types = [x.dtype for x in block]
        if loop.unroll > 1:  # a GPU's speed is that of its memory, so a coin takes only a byte
            block = [x != 0 if coin else x for x, coin in zip(block, game.steps.coins, strict=True)]

        def play_round(index: jax.Array, carry: Any) -> Any:
            data = jax.tree.map(
                lambda x: lax.dynamic_index_in_dim(x, index, lanes.axis(0), keepdims=False), block
            )
            data = [x if x.dtype == to else x.astype(to) for x, to in zip(data, types, strict=True)]
            carry = _cast_like(carry, lanes.map(_play, game, carry, data, lanes.shared(t + index)))
            return _write_largest_last(lanes, carry) if loop.one_kernel else carry

        t = progress.t
        carry = lax.fori_loop(0, count, play_round, progress.carry, unroll=unroll)
        return Progress(t + count, memory, carry)

    def play_all(progress: Progress) -> Progress:
        if loop.unroll > 1:
            progress = lax.while_loop(
                lambda p: p.t + loop.block <= end,
                lambda p: play_block(p, loop.block, loop.unroll),
                progress,
            )
        return lax.while_loop(
            lambda p: p.t < end,
            lambda p: play_block(p, jnp.minimum(loop.block, end - p.t)),
            progress,
        )

    return _as_one_kernel(play_all, progress) if loop.one_kernel else play_all(progress)


def _draw_block(
    loop: Loop, game: TracedGame, progress: Progress, count: int | jax.Array
) -> tuple[Any, Any]:
    """Return the memory after `count` rounds, and their data along a new first own axis.

    That axis always has the length `loop.block`.
    """
    lanes = loop.lanes
    if progress.memory is None:
        rounds = lanes.shared(progress.t + jnp.arange(loop.block))
        return lanes.map(jax.vmap(_draw, (None, None, 0)), game, None, rounds)

    @jax.jit
    def draw(memory: Any, t: jax.Array) -> tuple[Any, Any]:
        later, data = lanes.map(_draw, game, memory, lanes.shared(t))
        return _cast_like(memory, later), data

    def draw_round(index: jax.Array, state: Any) -> Any:
        memory, data = draw(state[0], progress.t + index)
        return memory, _put(state[1], data, index, lanes.axis(0))

    def blank(x: jax.ShapeDtypeStruct) -> jax.Array:
        own_shape, lane_shape = lanes.split(x.shape)
        return jnp.zeros(lanes.join((loop.block, *own_shape), lane_shape), x.dtype)

    block = jax.tree.map(blank, jax.eval_shape(draw, progress.memory, progress.t)[1])
    return lax.fori_loop(0, count, draw_round, (progress.memory, block))


def _as_one_kernel(function: Callable[[Progress], Progress], progress: Progress) -> Progress:
    """Mark a call as XLA marks tiny loops, which saves a dispatch for each operation of a round.

    XLA aborts on such a call if an argument turns out unused, so every argument, closed over or
    not, is also returned, between barriers that keep JAX from pruning it.
    """
    closed = jax.make_jaxpr(function)(progress)

    @jax.jit
    def kernel(consts: list[Any], leaves: list[Any]) -> Any:
        results = jax.core.eval_jaxpr(closed.jaxpr, consts, *leaves)
        return lax.optimization_barrier((results, consts, leaves))

    consts = lax.optimization_barrier(closed.consts)  # or XLA would move an array's values inside
    (t, *results), *arguments = kernel(consts, jax.tree.leaves(progress))
    t = set_xla_metadata(t, xla_cpu_small_call="true", inlineable="false")
    results, _ = lax.optimization_barrier(([t, *results], arguments))
    return jax.tree.unflatten(jax.tree.structure(progress), results)


def _write_largest_last(lanes: Lanes, carry: Any) -> Any:
    """Make the largest leaf wait for the running totals, so that XLA can update it in place.

    XLA copies a buffer each round unless all that reads it is ordered before its update. `x < x`
    gives that order, and LLVM then folds it away.
    """
    leaves, structure = jax.tree.flatten(carry)
    index = max(range(len(leaves)), key=lambda i: leaves[i].size)
    if (largest := leaves[index]).size <= _CHEAP_TO_COPY:
        return carry
    own_shape, lane_shape = lanes.split(largest.shape)
    for leaf in leaves:
        if own_shape and lanes.split(leaf.shape) == ((), lane_shape) and leaf.dtype == jnp.float64:
            never = (leaf < leaf).reshape(lanes.join((1,) * len(own_shape), lane_shape))
            largest = jnp.where(never, jnp.zeros_like(largest), largest)
    leaves[index] = largest
    return jax.tree.unflatten(structure, leaves)


def _put(buffers: Any, values: Any, index: jax.Array, axis: int) -> Any:
    return jax.tree.map(
        lambda buffer, value: lax.dynamic_update_index_in_dim(buffer, value, index, axis),
        buffers,
        values,
    )


def _cast_like(template: Any, tree: Any) -> Any:
    """Give a tree's arrays the shapes and types of those in `template`."""
    return jax.tree.map(lambda a, b: jnp.broadcast_to(b, a.shape).astype(a.dtype), template, tree)


def _types(tree: Any) -> list[Any]:
    return [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(tree)]


# Module-level functions, so that JAX traces each method of a game once.


def _start(game: TracedGame) -> Any:
    return game.start()


def _draw(game: TracedGame, memory: Any, t: jax.Array) -> Any:
    return game.draw(memory, t)


def _play(game: TracedGame, carry: Any, data: Any, t: jax.Array) -> Any:
    return game.play(carry, data, t)


def _measure(game: TracedGame, memory: Any, carry: Any, t: jax.Array) -> Any:
    return game.measure(carry, game.draw(memory, t)[1], t)
