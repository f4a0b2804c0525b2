"""Plays tiles with XLA, on a CPU or an accelerator."""

import math
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from regretlab._engine.batches import Batch, Box, Device, OnDevice
from regretlab._engine.traces import TracedGame
from regretlab._engine.xla.layout import Layout, accelerator_layout, cpu_layout
from regretlab._engine.xla.loop import compiled

_ASSUMED_BYTES = 2**33  # of a device that reports no limit; tiles are halved if it has less


def choose_layout(batch: Batch, workers: Sequence[Device]) -> Layout:
    needs = batch.steps.survey
    if workers[0].platform == "cpu":
        return cpu_layout(batch.grid, needs, batch.checkpoints, len(workers))
    memory = min(
        (each.memory_stats() or {}).get("bytes_limit") or _ASSUMED_BYTES for each in workers
    )
    devices = len(set(workers))
    memory = memory * devices // len(workers)
    return accelerator_layout(
        batch.grid, needs, batch.checkpoints, devices, memory, batch.summarised
    )


def cut_tile(leaf: np.ndarray, corner: Sequence[int], layout: Layout) -> np.ndarray:
    """Return a leaf's part of the tile at `corner`, with its axes in the layout's order.

    A tile that overhangs the grid repeats the last run, so that all tiles share one compilation.
    """
    own_rank = leaf.ndim - len(corner)
    for axis, (first, length) in enumerate(zip(corner, layout.tile, strict=True), start=own_rank):
        if leaf.shape[axis] > 1:
            leaf = leaf.take(range(first, first + length), axis, mode="clip")
    unused = [own_rank + axis for axis in range(len(corner)) if axis not in layout.order]
    leaf = leaf.transpose(*range(own_rank), *(own_rank + axis for axis in layout.order), *unused)
    leaf = layout.packed(leaf.reshape(leaf.shape[: own_rank + len(layout.order)]))
    return leaf.transpose(
        layout.loop.lanes.join(tuple(range(own_rank)), tuple(range(own_rank, leaf.ndim)))
    )


class XlaPlayer:
    def __init__(self, batch: Batch, layout: Layout, device: Device) -> None:
        self.layout, self.device = layout, device
        self.steps, self.leaves = batch.steps, jax.tree.leaves(batch.game)
        self.placed: dict[int, jax.Array] = {}

    def play(self, box: Box, calls: Iterable[np.ndarray]) -> Iterator[OnDevice]:
        """Play a tile, and yield its variables for each array of checkpoints in `calls`."""
        layout, game = self.layout, self._game(box)
        start, advance = compiled(self.device.platform, layout.loop.one_kernel)
        progress = start(layout.loop, game)
        for rounds in calls:
            padded = np.resize(rounds, layout.checkpoints_per_call)
            progress, measured = advance(layout.loop, game, progress, padded, len(rounds))
            yield OnDevice(jax.block_until_ready(measured), layout)

    def _game(self, box: Box) -> TracedGame:
        corner = [side.start for side in box]
        leaves = [self._place(index, corner) for index in range(len(self.leaves))]
        return TracedGame(self.steps, leaves)

    def _place(self, index: int, corner: Sequence[int]) -> jax.Array:
        """Put a leaf's part of a tile on the device. One that all tiles share is sent only once."""
        leaf = self.leaves[index]
        if index not in self.placed or math.prod(leaf.shape[leaf.ndim - len(corner) :]) > 1:
            self.placed[index] = jax.device_put(cut_tile(leaf, corner, self.layout), self.device)
        return self.placed[index]
