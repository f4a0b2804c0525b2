"""Chooses what a kernel's vectors run along, and how large its tiles and blocks are."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from regretlab._engine.batches import Shape, even_share
from regretlab._engine.native.storage import REGISTERS, Storage, Vectors, record_bytes

Groups = tuple[Shape, ...]  # each axis of the kernel is some axes of the grid, flattened

# A rough cost of a round in cycles, which only has to rank the ways to fill a vector.
_PER_REGISTER, _LATENCY, _PER_ROUND, _ACROSS_A_VECTOR = 3, 6, 25, 90
_CACHED_BYTES = 2**15  # a vector of runs with a larger state than this is slower
# Flattened axes share less work. The factors are for merging none, the cells, and the seeds too.
_COST_OF_MERGING = (1, 1.3, 2.5)

_FIRST_CACHE, _SECOND_CACHE, _TILE_BYTES = 2**14, 2**19, 2**22
_SUMMARISED_BYTES = 6 * 2**20  # measured in one call, as reducing each call costs some Python
_SHORTEST_BLOCK, _LONGEST_BLOCK = 4, 64
_UPDATES_WORTH_A_TILE, _UPDATES_WORTH_A_THREAD = 4e7, 1e6
_FEWEST_CHECKPOINTS, _MOST_CHECKPOINTS = 8, 4096


class Sizes(NamedTuple):
    tile: Shape
    block: int  # rounds that a stage plays before the next takes its turn
    checkpoints_per_call: int


def arrangement(
    grid: Shape, experts: int, vector_bytes: int, float_bytes: int = 4
) -> tuple[Groups, Vectors]:
    """Choose which axes of the grid to flatten together, and which the vectors run along.

    Vectors run along an axis of the grid if one is long enough, and otherwise along the experts.
    """
    register = vector_bytes // float_bytes
    along_experts = math.ceil(experts / register) * _PER_REGISTER + _ACROSS_A_VECTOR

    def cheapest(length: int) -> tuple[float, int]:
        """Return the least cost per run of vectors along an axis, and the width that gives it."""
        costs = []
        for width in (2**power for power in range(1, (REGISTERS * register).bit_length())):
            each = max(_LATENCY, _PER_REGISTER * (width / register + 0.5))
            each *= 1 + experts * width * float_bytes / _CACHED_BYTES
            costs.append(
                (math.ceil(length / width) * (experts * each + _PER_ROUND) / length, width)
            )
        return min(costs)

    def ranked(groups: Groups) -> list[tuple[float, int, int]]:
        """List (cost, axis, width) for the axes that beat vectors of experts, cheapest first.

        Cells win a tie with seeds, as the lanes of a vector then share their data.
        """
        by_axis = enumerate(map(cheapest, lengths_of(groups, grid)))
        return sorted(
            (cost, axis, width) for axis, (cost, width) in by_axis if cost < along_experts
        )

    def cost(groups: Groups, factor: float) -> float:
        return factor * min((each[0] for each in ranked(groups)), default=along_experts)

    cells = tuple(axis for axis, length in enumerate(grid[:-1]) if length > 1)
    seeds = (len(grid) - 1,) if grid[-1] > 1 else ()
    ways: list[list[Shape]] = [[(a,) for a in cells + seeds], [cells, seeds], [cells + seeds]]
    options = [tuple(filter(None, way)) for way in ways]
    costs = list(map(cost, options, _COST_OF_MERGING))
    groups = options[costs.index(min(costs))]
    widths = tuple((axis, width) for _, axis, width in ranked(groups))
    return groups, Vectors(widths, own_width=REGISTERS * register)


def lengths_of(groups: Groups, shape: Sequence[int]) -> Shape:
    """Return the length of each of the kernel's axes, for a box of this shape."""
    return tuple(math.prod(shape[axis] for axis in group) for group in groups)


@lru_cache(maxsize=256)
def sizes(
    grid: Shape,
    groups: Groups,
    storage: Storage,
    updates: float,
    checkpoints: int,
    workers: int,
    summarised: bool,
) -> Sizes:
    """Choose a tile, a block and the checkpoints per call, to fit the caches and use every core.

    `updates` is one run's rounds × experts. Seeds are cut first, as a tile's cells share data.
    """

    def tile_bytes(tile: Sequence[int], repeats: str) -> int:
        """Return the bytes that a tile needs for the regions that repeat in this way."""
        regions = (r for r in storage.regions.values() if r.repeats == repeats)
        lengths = lengths_of(groups, tile)
        per_tile = (r for r in regions if r.lanes or repeats)  # all tiles share the other regions
        return sum(record_bytes(r) * math.prod(storage.counts(r, lengths)) for r in per_tile)

    def needs_cutting(axis: int) -> bool:
        """Say whether the tile is too large, or whether the last tiles would leave cores idle."""
        count = math.prod(-(-length // step) for length, step in zip(grid, tile, strict=True))
        work, measured = math.prod(tile) * updates, min(checkpoints, _FEWEST_CHECKPOINTS)
        thinnest = [1 if other == axis else length for other, length in enumerate(tile)]
        state, data = (
            tile_bytes(tile, kind) - tile_bytes(thinnest, kind) for kind in ("", "rounds")
        )
        # Only bytes that a cut can save are counted, and half a vector saves none.
        passed = _SHORTEST_BLOCK * data
        size = (tile_bytes(tile, "") + measured * tile_bytes(tile, "checkpoints")) / _TILE_BYTES
        if axis == seeds and units[axis] > 1:  # this cut loses nothing, so aim at half the cache
            passed = 2 * (passed + state)
        size = max(size, passed / _SECOND_CACHE / (1 if axis == seeds else 8))
        turns = workers * -(-count // workers) * math.prod(tile)
        uneven = math.prod(grid) < 0.85 * turns and work > _UPDATES_WORTH_A_THREAD
        return uneven or size > (1 if work > _UPDATES_WORTH_A_TILE else 4)

    units, tile, seeds = [1] * len(grid), list(grid), len(grid) - 1
    for axis, width in storage.vectors.widths[:1]:
        first, *rest = groups[axis]
        units = [length if other in rest else 1 for other, length in enumerate(grid)]
        units[first] = -(-width // math.prod(units))
    for axis in sorted(range(len(grid)), key=lambda axis: (axis != seeds, units[axis])):
        steps = whole = -(-grid[axis] // units[axis])
        least = next((w for a, w in storage.vectors.widths if groups[a] == (axis,)), 1)
        while tile[axis] > max(least, units[axis]) and needs_cutting(axis):
            steps = even_share(whole, steps * 3 // 4)
            tile[axis] = min(grid[axis], max(least, steps * units[axis]))
    for axis in range(len(grid)):  # half-empty vectors are better than idle cores
        while tile[axis] > units[axis] and needs_cutting(axis):
            tile[axis] = max(units[axis], -(-tile[axis] // 2))
    one_vector = max(1, tile_bytes([1] * len(grid), "rounds"))
    fitting = min(_SECOND_CACHE // max(1, tile_bytes(tile, "rounds")), _FIRST_CACHE // one_vector)
    shortest = min(_SHORTEST_BLOCK, max(1, _TILE_BYTES // 4 // one_vector))
    output_bytes = _SUMMARISED_BYTES if summarised else _TILE_BYTES // 2
    per_call = min(checkpoints, _MOST_CHECKPOINTS, output_bytes // tile_bytes(tile, "checkpoints"))
    return Sizes(tuple(tile), min(max(fitting, shortest), _LONGEST_BLOCK), max(1, per_call))
