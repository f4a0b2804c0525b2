"""Reduces each tile of a batch to statistics as it is played, and merges them in a fixed order."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._engine.batches import Arrays, Box, OnDevice, Placement, Shape, shape_of, whole
from regretlab._engine.histograms import Array
from regretlab._engine.statistics import LOG_RATIO, Request, at_the_end, merged, over_checkpoints
from regretlab._engine.xla.loop import quick_cpu_options

_ONE_COMPILER = threading.Lock()
_RUNS_BINNED_TOGETHER = 2**14  # on the host: enough to be worth a histogram, and within the cache


@dataclass
class _Tile:
    """What is known so far of one box of runs."""

    seeds: np.ndarray
    moments: list[Arrays] = field(default_factory=list)  # one for each call
    exceeding: Arrays = field(default_factory=dict)  # for each bound, the runs that were above it
    finals: Arrays = field(default_factory=dict)  # the last values, if the tile is on the host
    ends: Arrays | None = None  # their statistics, if it is on a device


class _Column:
    """The statistics of one box of cells, over its tiles in the order of their seeds."""

    def __init__(self, request: Request, cells: Box) -> None:
        self.request, self.cells, self.seeds_merged = request, cells, 0
        self.early: dict[int, _Tile] = {}  # tiles that wait for an earlier one, by first seed
        self.unbinned: list[_Tile] = []
        self.moments: Arrays = {}
        self.ends: Arrays = {}

    def add(self, first_seed: int, tile: _Tile) -> None:
        """Take a finished tile, and merge every tile that no longer waits for an earlier one."""
        self.early[first_seed] = tile
        while (ready := self.early.pop(self.seeds_merged, None)) is not None:
            moments = _joined(ready.moments, axis=len(self.cells))
            self.moments = _merge_into(
                self.moments, moments | {"runs": np.asarray(len(ready.seeds))}
            )
            self.seeds_merged += len(ready.seeds)
            ready.moments = []
            if ready.ends is None:
                self.unbinned.append(ready)
            else:
                self.ends = _merge_into(self.ends, ready.ends)
            # Checked after each tile, so that sums of weights do not depend on the threads' timing.
            runs = len(self.unbinned) * len(ready.seeds) * np.prod(shape_of(self.cells))
            if runs >= _RUNS_BINNED_TOGETHER:
                self.bin_final_values()

    def bin_final_values(self) -> None:
        if tiles := self.unbinned:
            finals = _joined([tile.finals for tile in tiles], axis=-1)
            exceeding = _joined([tile.exceeding for tile in tiles], axis=-1)
            seeds = np.concatenate([tile.seeds for tile in tiles])
            self.ends = _merge_into(self.ends, at_the_end(self.request, finals, exceeding, seeds))
            self.unbinned = []


class Summariser:
    """Takes a batch's tiles, from any number of threads, in place of a sink.

    `limits` has, for each bound, the most that its variable may be: [*cells, checkpoints, *own].
    """

    def __init__(
        self, request: Request, limits: Arrays, seeds: np.ndarray, checkpoints: int
    ) -> None:
        self.request, self.limits = request, limits
        self.seeds, self.checkpoints = seeds, checkpoints
        self.lock = threading.Lock()
        self.clear()

    def clear(self) -> None:
        """Forget every tile, for a batch that starts again."""
        self.tiles: dict[Shape, _Tile] = {}
        self.columns: dict[Shape, _Column] = {}

    def take(self, box: Box, checkpoints: slice, values: Arrays | OnDevice) -> None:
        """Reduce one call's variables for a tile. A tile's calls must come in order."""
        corner, cells = tuple(side.start for side in box), box[:-1]
        tile = self.tiles.setdefault(corner, _Tile(self.seeds[box[-1]]))
        limits = {bound: limit[(*cells, checkpoints)] for bound, limit in self.limits.items()}
        shape, is_last = shape_of((*cells, checkpoints)), checkpoints.stop == self.checkpoints
        if isinstance(values, OnDevice):
            self._reduce_on_device(tile, values, limits, shape, is_last)
        else:
            self._reduce_on_host(tile, values, limits, shape, is_last)
        if is_last:
            with self.lock:
                column = self.columns.setdefault(corner[:-1], _Column(self.request, cells))
                column.add(corner[-1], self.tiles.pop(corner))

    def statistics(self) -> Iterator[tuple[Box, Arrays]]:
        """Yield each box of cells with its statistics, which broadcast along the cells."""
        for column in self.columns.values():
            column.bin_final_values()
            runs = np.full(shape_of(column.cells), column.seeds_merged)
            yield column.cells, column.moments | column.ends | {"runs": runs}

    def _reduce_on_host(
        self, tile: _Tile, values: Arrays, limits: Arrays, shape: Shape, is_last: bool
    ) -> None:
        rank = len(shape) - 1
        runs = _seeds_last(self.request, values, shape, len(tile.seeds), np)
        moments, exceeding = over_checkpoints(self.request, runs, limits, rank)
        tile.moments.append(moments)
        tile.exceeding = {
            bound: x | tile.exceeding.get(bound, False) for bound, x in exceeding.items()
        }
        if is_last:  # the player will overwrite its values
            tile.finals = {
                name: x.copy() for name, x in _finals(self.request, runs, rank, -1).items()
            }

    def _reduce_on_device(
        self, tile: _Tile, values: OnDevice, limits: Arrays, shape: Shape, is_last: bool
    ) -> None:
        """Reduce a call's variables where they are, and fetch only the statistics.

        The device's arrays have the size of a full tile and call, so that all share one
        compilation.
        """
        *cells, seeds = values.placement.tile
        room = (*cells, values.placement.checkpoints_per_call)
        limits = {
            bound: _padded(limit, (*room, *limit.shape[len(room) :]), np)
            for bound, limit in limits.items()
        }
        before = tile.exceeding or {
            bound: np.zeros((*cells, *limit.shape[len(room) :], seeds), bool)
            for bound, limit in limits.items()
        }
        given = self.request, values.placement, values.measured
        platform = next(iter(values.measured.values())).device.platform
        with _ONE_COMPILER:  # a call only queues its work, unless it has to compile
            reduce = _jitted(device_moments, platform)
            moments, tile.exceeding = reduce(*given, limits, before, len(tile.seeds))
        if is_last:
            padded = np.pad(tile.seeds, (0, seeds - len(tile.seeds)), "edge")
            with _ONE_COMPILER:
                finish = _jitted(_device_ends, platform)
                ends = finish(*given, shape[-1] - 1, tile.exceeding, padded, len(tile.seeds))
            tile.ends = {key: x[whole(shape[:-1])] for key, x in jax.device_get(ends).items()}
        tile.moments.append({key: x[whole(shape)] for key, x in jax.device_get(moments).items()})


@cache
def _jitted(function: Callable[..., Any], platform: str) -> Callable[..., Any]:
    options = quick_cpu_options() if platform == "cpu" else {}
    return jax.jit(function, static_argnums=(0, 1), compiler_options=options)


def device_moments(
    request: Request,
    placement: Placement,
    measured: Arrays,
    limits: Arrays,
    before: Arrays,
    count: int,
) -> tuple[Arrays, Arrays]:
    """Return the moments of a call's first `count` seeds, and the runs that exceed each bound."""
    runs, real = _device_runs(request, placement, measured, count)
    moments, exceeding = over_checkpoints(request, runs, limits, len(placement.tile) - 1, real)
    return moments, {bound: before[bound] | x for bound, x in exceeding.items()}


def _device_ends(
    request: Request,
    placement: Placement,
    measured: Arrays,
    last: int,
    exceeding: Arrays,
    seeds: Array,
    count: int,
) -> Arrays:
    """Return what `at_the_end` does, for the first `count` seeds at a call's checkpoint `last`."""
    runs, real = _device_runs(request, placement, measured, count)
    finals = _finals(request, runs, len(placement.tile) - 1, last)
    return at_the_end(request, finals, exceeding, seeds, real)


def _device_runs(
    request: Request, placement: Placement, measured: Arrays, count: int
) -> tuple[Arrays, Array]:
    """Return the variables with their seeds last, and which of the seeds are not padding."""
    *cells, seeds = placement.tile
    values = {name: placement.on_grid(x) for name, x in measured.items()}
    runs = _seeds_last(request, values, (*cells, placement.checkpoints_per_call), seeds, jnp)
    return runs, jnp.arange(seeds) < count


def _seeds_last(request: Request, values: Arrays, shape: Shape, seeds: int, xp: Array) -> Arrays:
    """Return each variable as [*cells, checkpoints, *own, seeds]. `shape` ends at checkpoints.

    Where a batch lacks a variable, or has fewer experts than the largest, the values are NaN.
    """
    rank, runs = len(shape) - 1, {}
    for name, own_shape in request.shapes:
        x = (
            values[name]
            if name in values
            else xp.full((*(1,) * (rank + 1), shape[-1], *own_shape), np.nan)
        )
        x = _padded(x, (*x.shape[: rank + 2], *own_shape), xp)
        x = x.transpose(*range(rank), *range(rank + 1, x.ndim), rank)
        runs[name] = x if x.shape[-1] == seeds else xp.broadcast_to(x, (*x.shape[:-1], seeds))
    return runs


def _padded(values: Array, shape: Shape, xp: Array) -> Array:
    """Pad an array to a larger shape with NaN."""
    if values.shape == shape:
        return values
    widths = [(0, wanted - length) for wanted, length in zip(shape, values.shape, strict=True)]
    return xp.pad(values, widths, constant_values=np.nan)


def _finals(request: Request, runs: Arrays, rank: int, last: int) -> Arrays:
    """Return the variables that histograms need, at the checkpoint `last`."""
    wanted = runs.keys() & {*request.binned, LOG_RATIO}
    index: Any = (*(slice(None),) * rank, last)
    return {name: runs[name][index] for name in wanted}


def _joined(parts: list[Arrays], axis: int) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {key: np.concatenate([part[key] for part in parts], axis) for key in parts[0]}


def _merge_into(total: Arrays, part: Arrays) -> Arrays:
    """Merge a part's statistics into a total, which may still be empty."""
    return merged(total, part) if total else part
