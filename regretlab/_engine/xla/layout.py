"""Chooses the size and shape of tiles: for a CPU's cache, or for an accelerator's memory."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regretlab._engine.batches import Shape, even_share
from regretlab._engine.traces import Survey
from regretlab._engine.xla.lanes import ELEMENTWISE, Lanes
from regretlab._engine.xla.loop import Loop, cpu_options

_CPU_TILE_RUNS_TIMES_EXPERTS = 20_000  # a state and its temporaries stay in a core's L2 cache
_CPU_BLOCK_BYTES, _LONGEST_BLOCK = 2**16, 128
_FEWEST_CELLS, _FEWEST_CELLS_IF_FITTED = 4, 64  # to share a seed's data, even beyond the cache
_VECTOR = 16  # float32 numbers in a cache line
_SHORTEST_INNER, _LONGEST_INNER = 48, 512  # LLVM unrolls a shorter loop, and vectorises it badly
_SHORTEST_CUT = 5 * _VECTOR
_GPU_BLOCK, _GPU_UNROLL = 32, 8
_GPU_TILE_RUNS, _GPU_BYTES_PER_CALL = 2**18, 2**27
_STATE_COPIES = 8  # an allowance for a round's temporaries
_CHECKPOINTS_PER_CALL, _BYTES_PER_CALL = 1024, 2**25
# XLA's one-kernel emitter has no sort, scatter or library call. Anything unlisted keeps it off.
_ONE_KERNEL_PRIMITIVES = ELEMENTWISE | (
    {"argmax", "argmin", "bitcast_convert_type", "broadcast_in_dim", "concatenate", "cond"}
    | {"cumsum", "custom_jvp_call", "dot_general", "dynamic_slice", "gather", "iota", "jit", "pad"}
    | {"random_bits", "random_fold_in", "random_split", "random_unwrap", "random_wrap"}
    | {"reduce", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod"}
    | {"reduce_sum", "reshape", "rev", "scan", "slice", "split", "squeeze", "stack", "transpose"}
    | {"unstack", "while"}
)


@dataclass(frozen=True)
class Layout:
    """Says how XLA plays a batch: the shape of a tile, the order of its lanes, and the loop."""

    tile: Shape  # in the grid's order
    order: tuple[int, ...]  # the grid's axes as lanes, outermost first; those of length 1 left out
    packing: int  # how many steps of the last lane but one are laid end to end in the last
    loop: Loop
    checkpoints_per_call: int

    def halved(self) -> "Layout":
        """Return this layout with about half as many runs in a tile."""
        axis = int(np.argmax(self.tile))
        tile = (*self.tile[:axis], -(-self.tile[axis] // 2), *self.tile[axis + 1 :])
        return replace(self, tile=tile, packing=1)

    def packed(self, values: np.ndarray) -> np.ndarray:
        """Reshape […, a, b] to […, a/packing, packing·b]. An unused lane stays of length 1."""
        if self.packing == 1 or values.shape[-2:] == (1, 1):
            return values
        shape = (*values.shape[:-2], max(values.shape[-2], self.packing), self.tile[self.order[-1]])
        return np.broadcast_to(values, shape).reshape(*shape[:-2], -1, self.packing * shape[-1])

    def on_grid(self, measured: Any) -> Any:
        """Turn an array of NumPy or JAX from [rounds, *own and lanes] to [*tile, rounds, *own]."""
        own_axes, lanes = self.loop.lanes.split(tuple(range(1, measured.ndim)))
        values = self._unpacked(measured.transpose(0, *own_axes, *lanes))
        lanes_first = (np.argsort(self.order) + 1 + len(own_axes)).tolist()
        values = values.transpose(*lanes_first, *range(1 + len(own_axes)))
        return values[
            tuple(slice(None) if a in self.order else None for a in range(len(self.tile)))
        ]

    def _unpacked(self, values: Any) -> Any:
        if self.packing == 1 or values.shape[-2:] == (1, 1):
            return values
        outer, inner = (self.tile[axis] for axis in self.order[-2:])
        shape = (*values.shape[:-2], outer // self.packing, inner * self.packing)
        values = values.__array_namespace__().broadcast_to(values, shape)
        return values.reshape(*shape[:-2], outer, inner)


def cpu_layout(grid: Shape, needs: Survey, checkpoints: np.ndarray, workers: int) -> Layout:
    """Choose tiles that stay in a core's cache, and whose inner loops vectorise.

    Arrays are [outer lanes, experts, inner lane], or end with the experts if those are many.
    """
    room = max(1, _CPU_TILE_RUNS_TIMES_EXPERTS // needs.longest_axis)
    *cell_axes, seed_axis = range(len(grid))
    cell_axes.sort(key=lambda axis: -grid[axis])
    cells = math.prod(grid[:-1])
    inner = cell_axes[0] if cell_axes and cells >= min(grid[-1], _SHORTEST_INNER) else seed_axis
    outer = [axis for axis in (*cell_axes, seed_axis) if axis != inner]
    has_inner = min(math.prod(grid), room) >= min(needs.longest_axis, _SHORTEST_INNER)

    # Cells come before seeds, as the cells of a tile share their seeds' data and oracle.
    tile = [1] * len(grid)
    if has_inner:
        spare = room // (cells if inner == seed_axis else cells // grid[inner])
        most = int(np.clip(spare, _SHORTEST_CUT, _LONGEST_INNER))
        tile[inner] = _vector_length(grid[inner], most, workers if inner == seed_axis else 1)
    fitted = needs.memory_bytes >= 8 * needs.longest_axis
    cell_room = max(room, _FEWEST_CELLS_IF_FITTED if fitted else _FEWEST_CELLS)
    for axis in outer if has_inner else (*cell_axes, seed_axis):
        space = room if axis == seed_axis else cell_room
        tile[axis] = even_share(grid[axis], space // math.prod(tile))
    tile = _cut_for_workers(grid, tile, workers, keep=inner if has_inner else None)

    order = [axis for axis in (*reversed(outer), inner) if tile[axis] > 1]
    packing = 1
    if has_inner and len(order) > 1:
        steps, length = tile[order[-2]], tile[order[-1]]
        long_enough = (
            f for f in range(1, steps) if steps % f == 0 and f * length >= _SHORTEST_INNER
        )
        packing = next(long_enough, steps)
    after = int(has_inner and bool(order))
    block = _CPU_BLOCK_BYTES // max(1, needs.data_bytes * tile[seed_axis])
    loop = Loop(
        Lanes(len(order) - after, after),
        _block_length(block, checkpoints),
        one_kernel=needs.primitives <= _ONE_KERNEL_PRIMITIVES and bool(cpu_options()),
    )
    return Layout(
        tuple(tile), tuple(order), packing, loop, _checkpoints_per_call(tile, needs, checkpoints)
    )


def accelerator_layout(
    grid: Shape,
    needs: Survey,
    checkpoints: np.ndarray,
    workers: int,
    memory: int,
    summarised: bool = False,
) -> Layout:
    """Choose tiles as wide as half of `memory` allows, since every operation launches a kernel."""
    bytes_per_run = (
        _STATE_COPIES * needs.state_bytes
        + _GPU_BLOCK * needs.data_bytes
        + min(len(checkpoints), _CHECKPOINTS_PER_CALL) * needs.checkpoint_bytes
    )
    # While the host stores one tile's runs, the device should have another to play.
    runs = math.prod(grid)
    most = runs if summarised else max(_GPU_TILE_RUNS, -(-runs // (4 * workers)))
    room = max(1, min(memory // 2 // bytes_per_run, most))
    tile = [1] * len(grid)
    for axis, length in enumerate(grid):
        tile[axis] = even_share(length, room // math.prod(tile))
    tile = _cut_for_workers(grid, tile, workers, keep=None)
    order = sorted((axis for axis in range(len(grid)) if tile[axis] > 1), key=tile.__getitem__)
    lanes = Lanes(0, len(order)) if math.prod(tile) >= needs.longest_axis else Lanes(len(order), 0)
    block = _block_length(_GPU_BLOCK, checkpoints)
    loop = Loop(replace(lanes, blends=True), block, unroll=min(_GPU_UNROLL, block))
    per_call = _checkpoints_per_call(
        tile, needs, checkpoints, memory if summarised else _GPU_BYTES_PER_CALL
    )
    return Layout(tuple(tile), tuple(order), 1, loop, per_call)


def _block_length(most: int, checkpoints: np.ndarray) -> int:
    """Choose how many rounds of data to draw at a time.

    A checkpoint wastes the rest of its block. With a block of 1, XLA would repeat draws.
    """
    return max(
        2, _power_of_two(min(most, _LONGEST_BLOCK, checkpoints[-1] // (8 * len(checkpoints))))
    )


def _checkpoints_per_call(
    tile: list[int], needs: Survey, checkpoints: np.ndarray, most_bytes: int = _BYTES_PER_CALL
) -> int:
    """Choose how many checkpoints one call may measure, within `most_bytes` of results."""
    affordable = most_bytes // (math.prod(tile) * needs.checkpoint_bytes)
    return _power_of_two(min(2 * len(checkpoints) - 1, _CHECKPOINTS_PER_CALL, affordable))


def _vector_length(length: int, most: int, workers: int) -> int:
    """Cut an axis evenly into odd numbers of vectors, whose strides spread over the cache."""
    if length <= most:
        return length
    most = ((most // _VECTOR - 1) | 1) * _VECTOR
    pieces = workers * -(-length // (most * workers))
    return max(_SHORTEST_CUT, (-(-length // (pieces * _VECTOR)) | 1) * _VECTOR)


def _cut_for_workers(grid: Shape, tile: list[int], workers: int, keep: int | None) -> list[int]:
    """Cut tiles until every worker has one: along the seeds if possible, and `keep` last."""
    for axis in sorted(range(len(grid)), key=lambda axis: (axis == keep, -axis)):
        others = math.prod(-(-grid[a] // tile[a]) for a in range(len(grid)) if a != axis)
        least = _SHORTEST_INNER if axis == keep else 1
        wanted = max(least, -(-grid[axis] // -(-workers // others)))
        tile[axis] = min(tile[axis], even_share(grid[axis], wanted))
    return tile


def _power_of_two(most: int) -> int:
    """Round down to a power of two, since few distinct lengths mean few compilations."""
    return 1 << (max(1, int(most)).bit_length() - 1)
