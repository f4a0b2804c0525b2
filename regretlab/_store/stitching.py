"""Joins the chunks of runs into whole arrays: lazily from the disk, or as they are computed."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from regretlab._engine.batches import Arrays, Cells, Seeds, outer_index, seed_array
from regretlab._store.chunks import Chunk, positions
from regretlab._store.files import Damaged
from regretlab._store.plan import Part, Plan
from regretlab._store.slabs import uncache
from regretlab._store.summary import per_seed

_READERS = 4


def shape_with(blank: xr.Variable, seeds: Seeds) -> tuple[int, ...]:
    return tuple((dict(blank.sizes) | {"seed": len(seeds)}).values())


class InMemoryRuns:
    """A result in memory. Chunks go into it as they are stored, so that none is read back."""

    def __init__(self, plan: Plan) -> None:
        self.seeds = plan.seeds
        self.arrays = {
            (label, name): np.empty(shape_with(frame.variables[name], plan.seeds))
            for label, frame in plan.frames.items()
            for name in per_seed(frame)
        }
        self.taken: set[tuple[str, int, Path]] = set()  # labels and panels may share a chunk

    def take(self, part: Part, seeds: Seeds, arrays: Arrays, path: Path) -> None:
        where = outer_index([*part.indices, seed_array(positions(seeds, self.seeds))])
        for name, values in arrays.items():
            if (part.label, name) in self.arrays:
                self.arrays[part.label, name][where] = values
        self.taken.add((part.label, part.panel, path))
        uncache(path)


class Piece(NamedTuple):
    """The seeds of one chunk that go into a result, and where they go."""

    chunk: Chunk
    cells: Cells
    taken: Seeds  # positions among the chunk's seeds
    placed: Seeds  # the same seeds' positions in the whole, increasing
    is_loaded: bool  # whether its values are in the `InMemoryRuns` already


class Stitched(BackendArray):
    """An array [*cells, seeds, …] that reads its values from chunks when it is indexed.

    An entry that no piece supplies raises an error, and is never filled in.
    """

    def __init__(self, name: str, shape: tuple[int, ...], pieces: Sequence[Piece]) -> None:
        self.name, self.shape, self.pieces = name, shape, pieces
        self.dtype = np.dtype(float)
        self.ends = np.array([(piece.placed[0], piece.placed[-1]) for piece in pieces])

    def lazy(self) -> indexing.LazilyIndexedArray:
        return indexing.LazilyIndexedArray(self)

    def completed(self, values: np.ndarray) -> np.ndarray:
        """Return the whole array, by reading into `values` the pieces that it does not yet hold."""
        return self._read((slice(None),) * values.ndim, values)

    def __getitem__(self, key: Any) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...], values: np.ndarray | None = None) -> np.ndarray:
        """Read an outer index, which xarray gives as ints, rising slices and sorted arrays."""
        wanted = [
            np.arange(*side.indices(length)) if isinstance(side, slice) else np.atleast_1d(side)
            for side, length in zip(key, self.shape, strict=True)
        ]
        values = np.empty([len(side) for side in wanted]) if values is None else values
        with ThreadPoolExecutor(_READERS) as readers:
            filled = sum(
                readers.map(
                    partial(self._copy_piece, wanted, values), self._pieces_with_seeds(wanted)
                )
            )
        if filled != values.size:
            raise LookupError(f"the chunks supply {filled} of {values.size} values of {self.name}")
        return values[
            tuple(0 if isinstance(side, int | np.integer) else slice(None) for side in key)
        ]

    def _pieces_with_seeds(self, wanted: list[np.ndarray]) -> list[Piece]:
        """Return the pieces that may hold a wanted seed, so that a slab need not visit the rest."""
        seeds, (first, last) = wanted[len(self.pieces[0].cells)], self.ends.T
        overlaps = np.searchsorted(seeds, first) < np.searchsorted(seeds, last, "right")
        return [self.pieces[index] for index in np.flatnonzero(overlaps).tolist()]

    def _copy_piece(self, wanted: list[np.ndarray], values: np.ndarray, piece: Piece) -> int:
        """Copy a piece's wanted values into `values`, and return how many it supplied."""
        rank = len(piece.cells)
        if piece.is_loaded:
            return math.prod((*map(len, piece.cells), len(piece.placed), *self.shape[rank + 1 :]))
        sides = [*piece.cells, piece.placed]
        overlaps = [_overlap(*pair) for pair in zip(wanted, sides, strict=False)]
        if not values.size or not all(len(into) for into, _ in overlaps):
            return 0
        into, source = (list(each) for each in zip(*overlaps, strict=True))
        source[rank] = seed_array(piece.taken)[source[rank]]
        values[outer_index(into)] = copied = self._read_chunk(piece)[
            outer_index([*source, *wanted[rank + 1 :]])
        ]
        return copied.size

    def _read_chunk(self, piece: Piece) -> np.ndarray:
        array = piece.chunk.read([self.name])[self.name]
        run_shape = self.shape[len(piece.cells) + 1 :]
        if array.shape != (*map(len, piece.cells), len(piece.chunk.stored), *run_shape):
            raise Damaged(piece.chunk.path)
        return array


def _overlap(wanted: np.ndarray, have: Seeds) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions, in `wanted` and in `have`, of the values that both hold."""
    into = np.arange(np.searchsorted(wanted, have[0]), np.searchsorted(wanted, have[-1], "right"))
    if isinstance(have, range):
        return into, wanted[into] - have.start
    source = np.searchsorted(have, wanted[into])
    matches = have[source] == wanted[into]
    return into[matches], source[matches]
