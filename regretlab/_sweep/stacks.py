"""Joins the panels that differ only in a swept vector, so that the engine plays them at once.

The hooks on the host see one value of a vector at a time, so each of a thousand random instances is
a panel. Played one by one, they would fill no core.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from regretlab._engine.batches import Batch, Cells
from regretlab._engine.traces import kind_of
from regretlab._sweep.axes import Layout, groups_along
from regretlab._sweep.panel import Panel


class Stack(NamedTuple):
    """A box of the sweep's cells, with the batches that cover it."""

    first: Panel  # all panels share its horizon and its assumed range of losses
    cells: Cells
    batches: list[Batch]  # the cells of each are counted within the stack

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.cells))

    def cells_of(self, batch: Batch) -> Cells:
        """Return the cells of one of its batches, counted within the sweep."""
        return tuple(side[kept] for side, kept in zip(self.cells, batch.cells, strict=True))


def stacked(layout: Layout, singles: Sequence[Stack]) -> list[Stack]:
    """Join stacks of one panel each, along the longest axis that a vector is swept along."""
    axes = [axis for one in layout.swept if one.vector and not one.static for axis in one.axes]
    if not axes:
        return list(singles)
    axis = max(axes, key=lambda axis: len(layout.axes[axis].values))
    static_group = np.zeros(len(layout.axes[axis].values), int)
    for number, indices in enumerate(groups_along(layout, axis, vectors=False)):
        static_group[indices] = number
    groups: dict[Hashable, list[Stack]] = defaultdict(list)
    for single in singles:
        shared = single.first.setting.rounds, single.first.setting.experts, single.first.watch
        group = static_group[single.cells[axis][0]]
        groups[group, shared, _other_axes_key(single.cells, axis)].append(single)
    return [_join_stacks(group, axis) for group in groups.values()]


def _join_stacks(singles: list[Stack], axis: int) -> Stack:
    alike: dict[Hashable, dict[int, Batch]] = defaultdict(dict)
    for position, single in enumerate(singles):
        for batch in single.batches:
            alike[kind_of(batch.game, len(batch.grid)), _other_axes_key(batch.cells, axis)][
                position
            ] = batch
    indices = np.concatenate([single.cells[axis] for single in singles])
    batches = [_join_batches(batches, axis) for batches in alike.values()]
    return Stack(singles[0].first, _with_indices(singles[0].cells, axis, indices), batches)


def _join_batches(batches: dict[int, Batch], axis: int) -> Batch:
    """Join batches that each have one cell along `axis`. They are keyed by position along it."""
    first = next(iter(batches.values()))

    def joined(*leaves: np.ndarray) -> np.ndarray:
        shared = leaves[0].shape, leaves[0].tobytes()
        if all((leaf.shape, leaf.tobytes()) == shared for leaf in leaves):
            return leaves[0]  # so that work which depends only on it is done once
        shape = np.broadcast_shapes(*{leaf.shape for leaf in leaves})
        along = len(shape) - len(first.grid) + axis
        return np.concatenate([np.broadcast_to(leaf, shape) for leaf in leaves], along)

    game = jax.tree.map(joined, *(batch.game for batch in batches.values()))
    cells = _with_indices(first.cells, axis, np.array([*batches]))
    return replace(first, game=game, cells=cells, grid=(*map(len, cells), first.grid[-1]))


def _other_axes_key(cells: Cells, axis: int) -> tuple[bytes, ...]:
    """Return a key for a box's indices along every other axis."""
    return tuple(side.tobytes() for other, side in enumerate(cells) if other != axis)


def _with_indices(cells: Cells, axis: int, indices: np.ndarray) -> Cells:
    return (*cells[:axis], indices, *cells[axis + 1 :])
