"""Plays tiles with XLA, on a CPU or an accelerator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from regretlab._engine.batches import Batch, Box, OnDevice
from regretlab._engine.traces import TracedGame
from regretlab._engine.xla.layout import Layout, accelerator_layout, cpu_layout
from regretlab._engine.xla.loop import compiled

_ASSUMED_BYTES = 2**33  # of a device that does not say; tiles are halved if it has less


def choose_layout(batch: Batch, workers: Sequence[Any]) -> Layout:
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
    """A leaf's part of the tile at `corner`, with the layout's lanes.

    A tile that overhangs the grid repeats the last run, so that all tiles compile as one.
    """
    own = leaf.ndim - len(corner)
    for axis, (first, length) in enumerate(zip(corner, layout.tile, strict=True), start=own):
        if leaf.shape[axis] > 1:
            leaf = leaf.take(range(first, first + length), axis, mode="clip")
    unused = [own + axis for axis in range(len(corner)) if axis not in layout.order]
    leaf = leaf.transpose(*range(own), *(own + axis for axis in layout.order), *unused)
    leaf = layout.packed(leaf.reshape(leaf.shape[: own + len(layout.order)]))
    return leaf.transpose(layout.loop.lanes.join(tuple(range(own)), tuple(range(own, leaf.ndim))))


class XlaPlayer:
    def __init__(self, batch: Batch, layout: Layout, device: Any) -> None:
        self.layout, self.device = layout, device
        self.steps, self.leaves = batch.steps, jax.tree.leaves(batch.game)
        self.placed: dict[int, jax.Array] = {}

    def play(self, box: Box, calls: Iterable[np.ndarray]) -> Iterator[OnDevice]:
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
        """A leaf that all tiles share, such as a table, is sent to the device once."""
        leaf = self.leaves[index]
        if index not in self.placed or math.prod(leaf.shape[leaf.ndim - len(corner) :]) > 1:
            self.placed[index] = jax.device_put(cut_tile(leaf, corner, self.layout), self.device)
        return self.placed[index]
