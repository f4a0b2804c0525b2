"""Defines a batch, which is a game over a grid of cells × seeds, and the ways to cut a grid."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import numpy as np

from regretlab._engine.traces import Kind, Steps, digest, kind_of, steps_of
from regretlab._protocol.game import Game

Device: TypeAlias = jax.Device
Shape = tuple[int, ...]
Box = tuple[slice, ...]
Cells = tuple[np.ndarray, ...]  # the indices kept along each axis
Seeds = range | np.ndarray
Arrays = dict[str, np.ndarray]
# Takes a box of the grid, a slice of the checkpoints, and variables [*box, checkpoints, *own].
# It is called from several threads, and again for the same box after a retry.
Sink = Callable[[Box, slice, Arrays], None]
OnProgress = Callable[[int], None]  # takes the runs × rounds done since the last call

BACKENDS = ("auto", "native", "xla")


@dataclass(frozen=True)
class Batch:
    """A game to be played over a grid of runs.

    The game's leaves have the shape [*own, *grid], with length 1 along each axis of the grid that
    they do not vary with.
    """

    game: Game
    grid: Shape  # (*cells, seeds)
    checkpoints: np.ndarray
    cells: Cells = ()  # the indices of its cells within their panel
    backend: str = "auto"
    dtype: str = "float64"  # of its learner
    measured: frozenset[str] | None = None  # the variables that are wanted, if not all
    summarised: bool = False  # if so, no run's values leave their device
    # Copies share these traces, so a user's edit cannot make a study's code differ from its key.
    traced: dict[Kind, Steps] = field(default_factory=dict, repr=False)

    @cached_property
    def steps(self) -> Steps:
        """The traces of its game, as the code stood when they were first asked for."""
        kind = kind_of(self.game, len(self.grid))
        steps = self.traced.get(kind) or self.traced.setdefault(kind, steps_of(kind))
        return steps if self.measured is None else steps.measuring(self.measured)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the traces, which cannot be pickled. A receiving process makes its own."""
        return {name: x for name, x in vars(self).items() if name != "steps"} | {"traced": {}}

    def within(self, box: Box, seeds: np.ndarray) -> "Batch":
        """Return the part of this batch that lies in a box of its panel, to be run on `seeds`.

        The part's cells are counted from the corner of the box.
        """
        sides = list(zip(self.cells, box, strict=True))
        inside = [np.flatnonzero((kept >= side.start) & (kept < side.stop)) for kept, side in sides]
        cells = tuple(kept[i] - side.start for (kept, side), i in zip(sides, inside, strict=True))
        return self._part(inside, cells, seeds)

    def among(self, cells: Cells) -> "Batch":
        """Return the part of this batch that is among these cells, numbered within them."""
        sides = list(zip(self.cells, cells, strict=True))
        inside = [np.flatnonzero(np.isin(kept, side)) for kept, side in sides]
        renumbered = (
            np.searchsorted(side, kept[i]) for (kept, side), i in zip(sides, inside, strict=True)
        )
        return self._part(inside, tuple(renumbered), np.zeros(1))

    def _part(self, inside: list[np.ndarray], cells: Cells, seeds: np.ndarray) -> "Batch":
        def cut(leaf: np.ndarray) -> np.ndarray:
            for axis, indices in enumerate(inside, start=leaf.ndim - len(self.grid)):
                leaf = leaf.take(indices, axis) if leaf.shape[axis] > 1 else leaf
            return leaf

        seed = np.array(seeds, np.uint64, ndmin=len(self.grid))
        game = jax.tree.map(cut, self.game)._replace(seed=seed)
        return replace(self, game=game, grid=(*map(len, cells), len(seeds)), cells=cells)


class Placement(Protocol):
    """Says how a device arranges what it measures."""

    @property
    def tile(self) -> Shape: ...

    @property
    def checkpoints_per_call(self) -> int: ...

    def on_grid(self, measured: Any) -> Any:
        """Return a variable as [*tile, checkpoints, *own], of length 1 where it does not vary."""


class OnDevice(NamedTuple):
    """The variables of one call, padded to a full tile and call, and still on their device."""

    measured: dict[str, Any]
    placement: Placement

    def fetched(self, box: Box, checkpoints: int) -> Arrays:
        """Copy the variables to the host without their padding, in the form that a sink takes."""
        return {
            name: self.placement.on_grid(x[:checkpoints])[whole(shape_of(box))]
            for name, x in jax.device_get(self.measured).items()
        }


def code_digests(panels: Sequence[Sequence[Batch]]) -> list[str | None]:
    """Return a digest of each panel's code, or None if it calls Python, which no trace can see."""
    parts = [[batch.steps.digest for batch in of_panel] for of_panel in panels]
    return [None if None in of_panel else digest(of_panel) for of_panel in parts]


def backend_label(names: Iterable[str]) -> str:
    """Join the names of the back ends that were used, as in "native" or "native+xla"."""
    return "+".join(sorted({part for name in names for part in name.split("+")}))


def seed_array(seeds: Seeds) -> np.ndarray:
    if not isinstance(seeds, range):
        return seeds
    # `np.arange(start, stop)` counts in floats, which lose seeds above 2**53.
    step = seeds.step if len(seeds) > 1 else 0
    return (seeds[0] if seeds else 0) + step * np.arange(len(seeds), dtype=np.int64)


def whole(shape: Shape) -> Box:
    """Return the box that covers all of a grid."""
    return tuple(slice(0, length) for length in shape)


def outer_index(sides: Sequence[np.ndarray]) -> tuple[slice | np.ndarray, ...]:
    """Return an index for every combination of these indices, as slices if they are contiguous.

    Slices copy much faster than arrays of indices.
    """
    if all((np.diff(side) == 1).all() for side in sides):
        return tuple(slice(side[0], side[-1] + 1) for side in sides)
    return np.ix_(*sides)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def even_share(length: int, most: int) -> int:
    """Return the length of the fewest near-equal pieces of at most `most` that cover `length`."""
    return -(-length // -(-length // max(1, most)))


def box_shape(shape: Sequence[int], most: int, order: Iterable[int]) -> tuple[int, ...]:
    """Return the shape of a box of at most `most` entries. Axes early in `order` are cut last."""
    box = [1] * len(shape)
    for axis in order:
        box[axis] = even_share(shape[axis], most // math.prod(box))
    return tuple(box)


def boxes(shape: Sequence[int], box: Sequence[int]) -> Iterator[Box]:
    """Yield the boxes of shape `box` that cover a grid. Those at its edges may be smaller."""
    sides = (
        [slice(first, min(first + step, length)) for first in range(0, length, step)]
        for length, step in zip(shape, box, strict=True)
    )
    return itertools.product(*sides)


def box_within(mask: np.ndarray) -> Cells:
    """Find a large box where the mask is all true, by repeatedly dropping the least true slices."""
    box = [np.arange(length) for length in mask.shape]
    while not mask.all():
        axes = range(mask.ndim)
        shares = [mask.mean(axis=tuple(a for a in axes if a != axis)) for axis in axes]
        cuttable = [axis for axis in axes if mask.shape[axis] > 1]
        axis = min(cuttable, key=lambda axis: (shares[axis].min(), -shares[axis].max()))
        better = np.flatnonzero(shares[axis] > shares[axis].min())
        kept = better if better.size else np.array([0])
        box[axis], mask = box[axis][kept], mask.take(kept, axis)
    return tuple(box)


def peeled(cells: Cells, mask: np.ndarray) -> tuple[Cells, list[Cells]]:
    """Split `cells` into one box where the mask is all true, and boxes that cover the rest.

    The mask must be true somewhere.
    """
    taken = tuple(side[kept] for side, kept in zip(cells, box_within(mask), strict=True))
    rest = [
        (*taken[:axis], left, *cells[axis + 1 :])
        for axis, left in enumerate(map(np.setdiff1d, cells, taken))
        if left.size
    ]
    return taken, rest
