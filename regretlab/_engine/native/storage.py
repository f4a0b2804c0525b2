"""Lays out the kernel's arrays in memory, for both the kernel and the host.

A region is a buffer with one record for each of its lanes, or for each vector of lanes. A record
holds arrays as [*own, the vector's lanes]. Where there is no such vector, their longest axis is
last.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regretlab._engine.native.graph import BOOL, LANES, Node, extent

ALIGNMENT = 64
WIDEST = 64  # entries in a vector
REGISTERS = 4  # in the widest vector, so that one's latency hides behind the others' work


class Vectors(NamedTuple):
    """Says what a stage's vectors run along.

    That is the first axis in `widths` that the stage varies with, or else an axis of its arrays.
    """

    widths: tuple[tuple[int, int], ...]  # (axis of the tile, lanes in a vector)
    own_width: int  # entries in a vector that runs along an array's own axis

    @property
    def register(self) -> int:
        """The count of the learner's numbers that fill one register."""
        return max(2, self.own_width // REGISTERS)

    def along(self, mask: int) -> tuple[int | None, int]:
        """Return the axis of the tile and the width of a stage's vectors, or (None, 1)."""
        return next((pair for pair in self.widths if mask >> pair[0] & 1), (None, 1))

    def width_of(self, index: Node) -> int:
        """Return the width of a vector that runs along this index of an array."""
        return min(self.own_width, 1 << (extent(index) - 1).bit_length())


@dataclass(eq=False)
class Region:
    """A buffer of records, with one for each lane or vector of lanes.

    `repeats` is "rounds" if each lane has a record for every round of a block, and "checkpoints" if
    the whole region is there for every checkpoint of a call.
    """

    number: int
    lanes: int  # a mask
    repeats: str = ""
    size: int = 0  # of a record, in bytes


class Slot(NamedTuple):
    """An array's place in a record."""

    region: Region
    offset: int  # in bytes
    shape: tuple[int, ...]  # with its padding
    axis: int | None  # the axis of the tile that its vectors run along
    width: int
    dtype: np.dtype  # a Boolean is stored as 0 or −1, which a vector select can use directly


def axes_of(mask: int) -> list[int]:
    """Return the axes of the tile that a mask includes, in the order of their loops.

    The seeds come first, so that their data stays in the cache while every cell reads it.
    """
    return [axis for axis in reversed(range(LANES.bit_length())) if mask >> axis & 1]


class Storage:
    """Assigns the arrays of one kernel their places in memory."""

    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.regions: dict[Hashable, Region] = {}
        self.slots: dict[tuple[Node, Hashable], Slot] = {}

    def slot(self, source: Node, key: Hashable, lanes: int, repeats: str = "") -> Slot:
        """Return an array's place in the region that `key` names, allocating it on first use."""
        if (source, key) not in self.slots:
            region = self.regions.setdefault(key, Region(len(self.regions), lanes & LANES, repeats))
            kept, (axis, width) = source.detail.kept, self.vectors.along(source.mask)
            shape = list(map(extent, kept))
            if kept and axis is None and source.kind != "input":
                shape[-1] += -shape[-1] % self.vectors.width_of(kept[-1])
            dtype = np.dtype(np.int32) if source.dtype == BOOL else source.dtype
            size = math.prod(shape) * width * dtype.itemsize
            offset = region.size + -region.size % min(ALIGNMENT, 1 << (size - 1).bit_length())
            region.size = offset + size
            self.slots[source, key] = Slot(region, offset, tuple(shape), axis, width, dtype)
        return self.slots[source, key]

    def axes(self, region: Region) -> list[int]:
        """Return the axes of the tile that a region varies with, outermost first.

        Outputs have their vectors' axis last, so that the host reads them without a copy.
        """
        last = self.vectors.along(region.lanes)[0] if region.repeats == "checkpoints" else None
        return sorted(axes_of(region.lanes), key=lambda axis: axis == last)

    def counts(self, region: Region, tile: tuple[int, ...]) -> list[int]:
        """Return how many records a region has along each of its axes."""
        along, width = self.vectors.along(region.lanes)
        return [-(-tile[a] // width) if a == along else tile[a] for a in self.axes(region)]


def record_bytes(region: Region) -> int:
    """Return the size of a region's record, padded so that the next one is aligned."""
    return region.size + -region.size % min(ALIGNMENT, 1 << max(0, region.size - 1).bit_length())


def aligned_memory(region: Region, size: int, copies: int = 1) -> np.ndarray:
    """Allocate [copies, bytes], with spare room after it into which a last vector may read.

    Copies lie an odd number of cache lines apart, or the host's reads across them would evict each
    other.
    """
    step = size if size < ALIGNMENT else (-(-size // ALIGNMENT) | 1) * ALIGNMENT
    allocate = np.empty if region.repeats == "checkpoints" else np.zeros  # outputs need no zeros
    raw = allocate(copies * step + ALIGNMENT + 8 * WIDEST, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][: copies * step].reshape(copies, step)
