"""Writes a stage's loops over the runs and rounds of a tile, and the addresses of its arrays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from regretlab._engine.native.graph import INT64, LANES
from regretlab._engine.native.instructions import Builder, Value, literal, type_of
from regretlab._engine.native.storage import Region, Slot, Storage

# The kernel's arguments are words: the tile's shape, then each region's address and two strides.
FIRST_REGION = LANES.bit_length()
SIGNATURE = "ptr noalias readonly %words, i64 %first, i64 %count, i64 %checkpoint"


class Cursor:
    """Tracks the lanes and the round that a stage's loops have reached, to compute addresses."""

    def __init__(self, code: Builder, storage: Storage, mask: int) -> None:
        self.code, self.storage = code, storage
        self.axis, self.stored_width = storage.vectors.along(mask)
        self.lanes: dict[int, Value] = {}
        self.round = literal(0)  # within the block
        self.part = literal(0)  # the first lane in use, within a stored vector
        self.records: dict[Region, str] = {}

    @contextmanager
    def loops(self, axes: Sequence[int], over_rounds: bool, width: int) -> Iterator[None]:
        """Open a loop for each axis, outermost first, and then one over the block's rounds.

        A stored vector is processed `width` lanes at a time.
        """
        code = self.code
        with ExitStack() as loops:
            for axis in axes:
                step = self.stored_width if axis == self.axis else 1
                self.lanes[axis] = loops.enter_context(code.counting(self._word(axis), step))
            self.preamble = len(code.lines)
            if over_rounds:
                self.round = loops.enter_context(code.counting(Value("%count", INT64)))
            self.round_preamble = len(code.lines) - self.preamble  # counted from `preamble`
            if width < self.stored_width:
                self.part = loops.enter_context(code.counting(literal(self.stored_width), width))
            yield

    def address(self, slot: Slot, at: Iterable[Value], clamped: bool) -> tuple[str, Value]:
        """Return the address and the offset of an array's entry, for the present lanes and round.

        `clamped` keeps the offset inside the array. That is a second guard for computed indices,
        which the graph has clamped already.
        """
        code, offset = self.code, literal(0)
        for index, length in zip(at, slot.shape, strict=True):
            offset = code.apply(
                "add", code.apply("mul", offset, length), code.convert(index, INT64)
            )
        if clamped:
            offset = code.intrinsic(
                "umin", offset, literal(math.prod(slot.shape) - 1, INT64, offset.width)
            )
        if slot.axis is not None:
            offset = code.apply("mul", offset, slot.width)
            if slot.axis == self.axis:
                offset = code.consecutive(code.apply("add", offset, self.part), offset.width)
            else:
                lane = code.apply("and", self.lanes[slot.axis], slot.width - 1)
                offset = code.apply("add", offset, lane)
        start = code.let(f"getelementptr i8, ptr {self._record(slot.region)}, i64 {slot.offset}")
        if offset.whole_number == 0:
            return start, offset
        return code.let(f"getelementptr {type_of(slot.dtype)}, ptr {start}, {offset}"), offset

    def _record(self, region: Region) -> str:
        """Return the address of a region's record for the present lanes and round.

        It is computed on first use, by instructions inserted at the head of the loops.
        """
        if region not in self.records:
            code, word = self.code, FIRST_REGION + 3 * region.number
            with code.inserting(self.preamble) as added:
                first = code.let(f"inttoptr {self._word(word)} to ptr")
                record = self._advance(first, self._record_number(region), word + 1)
                if region.repeats == "checkpoints":
                    record = self._advance(record, Value("%checkpoint", INT64), word + 2)
            self.preamble += len(added)
            if region.repeats == "rounds":
                with code.inserting(self.preamble + self.round_preamble):
                    record = self._advance(record, self.round, word + 2)
            self.records[region] = record
        return self.records[region]

    def _record_number(self, region: Region) -> Value:
        code, (along, width) = self.code, self.storage.vectors.along(region.lanes)
        number = literal(0)
        for axis in self.storage.axes(region):
            lane, count = self.lanes[axis], self._word(axis)
            if axis == along:
                lane, count = (
                    code.apply("shift_right_logical", x, width.bit_length() - 1)
                    for x in (lane, code.apply("add", count, width - 1))
                )
            number = code.apply("add", code.apply("mul", number, count), lane)
        return number

    def _word(self, number: int) -> Value:
        """Load one word of the kernel's arguments."""
        place = self.code.let(f"getelementptr i64, ptr %words, i64 {number}")
        return Value(self.code.let(f"load i64, ptr {place}"), INT64)

    def _advance(self, address: str, records: Value, stride_word: int) -> str:
        """Move an address on by some records, whose stride is in the word `stride_word`."""
        if records.whole_number == 0:
            return address
        skipped = self.code.apply("mul", records, self._word(stride_word))
        return self.code.let(f"getelementptr i8, ptr {address}, {skipped}")
