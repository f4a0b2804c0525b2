"""Where arrays lie in memory, for the kernel and for the host.

A region holds one record for each of its lanes, or for each vector of them. A record holds arrays
as [*own, the vector's lanes]; where there is no such vector, their longest axis is last.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from regretlab._engine.native.graph import BOOL, LANES, Node, extent

ALIGNMENT = 64
WIDEST = 64  # entries in a vector
REGISTERS = 4  # to the widest vector, so that one's latency hides behind the others' work


class Vectors(NamedTuple):
    """Which axis a stage's vectors run along: the first of these that it has, or else its own."""

    widths: tuple[tuple[int, int], ...]  # (axis of the tile, lanes in a vector)
    own_width: int

    @property
    def register(self) -> int:
        """How many of the learner's numbers fill one."""
        return max(2, self.own_width // REGISTERS)

    def along(self, mask: int) -> tuple[int | None, int]:
        return next((pair for pair in self.widths if mask >> pair[0] & 1), (None, 1))

    def own(self, index: Node) -> int:
        return min(self.own_width, 1 << (extent(index) - 1).bit_length())


@dataclass(eq=False)
class Region:
    """Attributes:
    repeats: "rounds" if each lane has a record for every round of a block; "checkpoints" if the
        whole region is there for every checkpoint of a call.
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
    axis: int | None  # of the tile, that its vectors run along
    width: int
    dtype: np.dtype[Any]  # a Boolean is a word of equal bits, which a blend takes as it is


def axes_of(mask: int) -> list[int]:
    """The seeds come first, so that their data stays in the cache while every cell reads it."""
    return [axis for axis in reversed(range(LANES.bit_length())) if mask >> axis & 1]


class Storage:
    def __init__(self, vectors: Vectors) -> None:
        self.vectors = vectors
        self.regions: dict[Any, Region] = {}
        self.slots: dict[Any, Slot] = {}

    def slot(self, source: Node, key: Any, lanes: int, repeats: str = "") -> Slot:
        """Its place in the region that `key` names, which is given on first asking."""
        if (source, key) not in self.slots:
            region = self.regions.setdefault(key, Region(len(self.regions), lanes & LANES, repeats))
            kept, (axis, width) = source.detail.kept, self.vectors.along(source.mask)
            shape = list(map(extent, kept))
            if kept and axis is None and source.kind != "input":
                shape[-1] += -shape[-1] % self.vectors.own(kept[-1])
            dtype = np.dtype(np.int32) if source.dtype == BOOL else source.dtype
            size = math.prod(shape) * width * dtype.itemsize
            offset = region.size + -region.size % min(ALIGNMENT, 1 << (size - 1).bit_length())
            region.size = offset + size
            self.slots[source, key] = Slot(region, offset, tuple(shape), axis, width, dtype)
        return self.slots[source, key]

    def axes(self, region: Region) -> list[int]:
        """Outputs have their vectors' axis last, so that the host reads them without a copy."""
        last = self.vectors.along(region.lanes)[0] if region.repeats == "checkpoints" else None
        return sorted(axes_of(region.lanes), key=lambda axis: axis == last)

    def counts(self, region: Region, tile: tuple[int, ...]) -> list[int]:
        """How many records it has along each of its axes."""
        along, width = self.vectors.along(region.lanes)
        return [-(-tile[a] // width) if a == along else tile[a] for a in self.axes(region)]


def record_bytes(region: Region) -> int:
    """Records stay aligned."""
    return region.size + -region.size % min(ALIGNMENT, 1 << max(0, region.size - 1).bit_length())


def aligned_memory(region: Region, size: int, copies: int = 1) -> np.ndarray:
    """[copies, bytes], with room after it into which a last vector may read.

    Copies lie an odd number of cache lines apart, or the host's reads across them evict each other.
    """
    step = size if size < ALIGNMENT else (-(-size // ALIGNMENT) | 1) * ALIGNMENT
    allocate = np.empty if region.repeats == "checkpoints" else np.zeros  # it reads no output
    raw = allocate(copies * step + ALIGNMENT + 8 * WIDEST, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][: copies * step].reshape(copies, step)
