"""Plays tiles with a native kernel: fills its memory, calls it, and reads what it measured."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np

from regretlab._engine.batches import Arrays, Batch, Box, Shape, shape_of
from regretlab._engine.native import shapes
from regretlab._engine.native.addresses import FIRST_REGION
from regretlab._engine.native.graph import BOOL, Unsupported, extent, indices
from regretlab._engine.native.kernel import (
    MOST_WASTE,
    ONE_COMPILER,
    Kernel,
    Port,
    formulas_of,
    kernel,
)
from regretlab._engine.native.machine import loaded, this_processor
from regretlab._engine.native.storage import Region, Vectors, aligned_memory, record_bytes
from regretlab._engine.traces import Steps

_MOST_SPARES, _MOST_SPARE_BYTES = 8, 2**23
_LLVM = ThreadPoolExecutor(1)  # it works without Python's lock, while the next kernel is written


@dataclass(frozen=True)
class NativePlan:
    """A batch with its compiled kernel and its sizes. All threads share one plan."""

    batch: Batch
    kernel: Kernel
    advance: Callable[..., None]
    groups: shapes.Groups
    tile: Shape
    block: int
    checkpoints_per_call: int
    leaves: list[np.ndarray]
    shared: dict[Region, np.ndarray]  # inputs that every tile reads, such as a table


def native_plan(batch: Batch, like: Shape, workers: int) -> NativePlan:
    """Compile a batch's kernel for a grid of shape `like`, and choose the size of its tiles."""
    groups, code, advance = start_compiling(batch, like)
    leaves, experts = jax.tree.leaves(batch.game), batch.steps.survey.longest_axis
    updates = float(batch.checkpoints[-1]) * max(experts, 8)
    chosen = shapes.sizes(
        batch.grid, groups, code.storage, updates, len(batch.checkpoints), workers, batch.summarised
    )
    given = [*code.constants, *((port, leaves[number]) for number, port in code.leaves.items())]
    shared = {
        port.slot.region: _shared_buffer(port, x) for port, x in given if not port.source.mask
    }
    return NativePlan(batch, code, advance.result(), groups, *chosen, leaves, shared)


def start_compiling(
    batch: Batch, like: Shape
) -> tuple[shapes.Groups, Kernel, Future[Callable[..., None]]]:
    """Return the kernel's axes, the kernel, and its machine code, which another thread compiles.

    Raise `Unsupported` if the batch cannot be compiled, or under "auto" if XLA would be faster.
    """
    rank, steps = len(like), batch.steps
    experts = steps.survey.longest_axis
    wide = any(x.dtype == float and x.size >= max(experts, 3) for x in steps.state)
    groups, vectors = shapes.arrangement(
        like, experts, this_processor().vector_bytes, 8 if wide else 4
    )
    masks = tuple(
        sum(1 << axis for axis, n in enumerate(shapes.lengths_of(groups, x.shape[-rank:])) if n > 1)
        for x in jax.tree.leaves(batch.game)
    )
    with ONE_COMPILER:
        if formulas_of(steps, masks).waste > MOST_WASTE and batch.backend == "auto":
            raise Unsupported("this as well as XLA does")
        return groups, *_compiled(steps, masks, vectors)


@lru_cache(maxsize=256)
def _compiled(
    steps: Steps, masks: tuple[int, ...], vectors: Vectors
) -> tuple[Kernel, Future[Callable[..., None]]]:
    code = kernel(steps, formulas_of(steps, masks), vectors, this_processor())
    return code, _LLVM.submit(loaded, code.text)


def _to_stored_form(port: Port, values: np.ndarray, lanes: Shape) -> np.ndarray:
    """Return values in the form that the kernel stores, after checking their type and size.

    The kernel itself checks nothing, so a wrong buffer would corrupt memory.
    """
    if values.dtype != port.source.dtype or values.size != math.prod(port.shape + lanes):
        raise TypeError(
            f"a kernel for {port.source.dtype}{port.shape} got {values.dtype}{values.shape}"
        )
    return -values.astype(port.slot.dtype) if values.dtype == BOOL else values


def _shared_buffer(port: Port, values: np.ndarray) -> np.ndarray:
    """Return a new buffer that holds an input which every run shares."""
    memory = aligned_memory(port.slot.region, record_bytes(port.slot.region))
    entries = memory[0].view(port.slot.dtype)[: values.size]
    entries.reshape(values.shape)[...] = _to_stored_form(port, values, ())
    return memory


class _Buffers(NamedTuple):
    made_for: tuple[object, ...]
    memory: dict[Region, np.ndarray]
    views: dict[tuple[Shape, int], Arrays]  # of the outputs, by (shape, checkpoints)


_spare = deque[_Buffers](maxlen=_MOST_SPARES)


def _take_buffers(plan: NativePlan) -> _Buffers:
    """Return an earlier player's buffers if they fit, as new pages are slow on first touch."""
    wanted = plan.kernel.storage, plan.groups, plan.tile, plan.block, plan.checkpoints_per_call
    with suppress(IndexError):
        if (spare := _spare.pop()).made_for == wanted:
            return spare
    return _Buffers(wanted, {}, {})


class NativePlayer:
    """Plays one thread's tiles, one after another in the same memory."""

    def __init__(self, plan: NativePlan) -> None:
        self.plan, self.storage = plan, plan.kernel.storage
        self.buffers = _take_buffers(plan)
        self.memory, self.views = self.buffers.memory | plan.shared, self.buffers.views
        self.words = np.zeros(FIRST_REGION + 3 * len(self.storage.regions), np.int64)
        lengths = shapes.lengths_of(plan.groups, plan.tile)
        for region in self.storage.regions.values():
            size, records = record_bytes(region), math.prod(self.storage.counts(region, lengths))
            stride = size * (plan.block if region.repeats == "rounds" else 1)
            copies = plan.checkpoints_per_call if region.repeats == "checkpoints" else 1
            if region not in self.memory:
                self.memory[region] = aligned_memory(region, records * stride, copies)
                self.buffers.memory[region] = self.memory[region]
            memory = self.memory[region]
            step = size if region.repeats == "rounds" else memory.strides[0]
            self.words[FIRST_REGION + 3 * region.number :][:3] = memory.ctypes.data, stride, step

    def retire(self) -> None:
        """Leave this player's memory for a later one to reuse."""
        if sum(x.nbytes for x in self.buffers.memory.values()) <= _MOST_SPARE_BYTES:
            _spare.append(self.buffers)

    def play(self, box: Box, calls: Iterable[np.ndarray]) -> Iterator[Arrays]:
        """Play a tile, and yield its variables for each array of checkpoints in `calls`."""
        plan, shape, t = self.plan, shape_of(box), 0
        if not all(0 < n <= most for n, most in zip(shape, plan.tile, strict=True)):
            raise ValueError(f"a tile of {plan.tile} cannot hold {shape}")
        self.words[: len(plan.groups)] = shapes.lengths_of(plan.groups, shape)
        for number, port in plan.kernel.leaves.items():
            if port.source.mask:
                self._fill(port, plan.leaves[number], box)
        for rounds in calls:
            stops = np.ascontiguousarray(rounds, np.int64)
            if not 0 < len(stops) <= plan.checkpoints_per_call:
                raise ValueError(f"a call cannot measure {len(stops)} checkpoints")
            plan.advance(self.words.ctypes.data, t, stops.ctypes.data, len(stops), plan.block)
            t = int(stops[-1])
            yield self._measured(shape, len(stops))

    def _measured(self, shape: Shape, count: int) -> Arrays:
        """Return the variables of the last call. They are overwritten by the next."""
        if not (values := self.views.get((shape, count))):
            variables = self.plan.kernel.variables.items()
            values = {name: self._read(port, shape, count) for name, port in variables}
            if all(
                np.may_share_memory(values[k], self.memory[p.slot.region]) for k, p in variables
            ):
                self.views[shape, count] = values
        return values

    def _view(self, port: Port, shape: Shape, repeats: int) -> np.ndarray:
        """Return a port's memory as [repeats, *lanes, *own].

        The axis that vectors run along is split in two: the vectors, and then the lanes of each.
        """
        slot, lengths = port.slot, shapes.lengths_of(self.plan.groups, shape)
        counts, size = self.storage.counts(slot.region, lengths), record_bytes(slot.region)
        records = self.memory[slot.region][:repeats, : math.prod(counts) * size].view(slot.dtype)
        entries = records.reshape(repeats, *counts, -1)[..., : math.prod(slot.shape) * slot.width]
        view = entries.reshape(repeats, *counts, *slot.shape, slot.width)
        if slot.axis is None:
            return view[..., 0]
        return np.moveaxis(view, -1, 2 + self.storage.axes(slot.region).index(slot.axis))

    def _fill(self, port: Port, leaf: np.ndarray, box: Box) -> None:
        """Copy a box of a leaf into its port. Lanes that pad a vector repeat the last run."""
        own_rank, groups, shape = len(port.shape), self.plan.groups, shape_of(box)
        kernel_axes = self.storage.axes(port.slot.region)
        axes = [axis for each in kernel_axes for axis in groups[each]]
        sides = zip(box, leaf.shape[own_rank:], strict=True)
        part = leaf[(..., *(side if n > 1 else slice(1) for side, n in sides))]
        wanted = tuple(n if axis in axes else 1 for axis, n in enumerate(shape))
        part = np.broadcast_to(part, port.shape + wanted)
        part = np.moveaxis(
            _to_stored_form(port, part, wanted),
            [own_rank + axis for axis in axes],
            range(len(axes)),
        )
        lengths = shapes.lengths_of(groups, shape)
        part = part.reshape(*(lengths[axis] for axis in kernel_axes), *port.slot.shape)
        if port.slot.axis is not None:
            length = lengths[port.slot.axis]
            padded = np.arange(length + -length % port.slot.width)
            part = part.take(padded, kernel_axes.index(port.slot.axis), mode="clip")
        view = self._view(port, shape, 1)
        view[...] = part.reshape(view.shape)

    def _read(self, port: Port, shape: Shape, count: int) -> np.ndarray:
        """Return an output as [*box, checkpoints, *own], of length 1 where it does not vary."""
        slot, groups, kept = port.slot, self.plan.groups, port.source.detail.kept
        kernel_axes, lengths = self.storage.axes(slot.region), shapes.lengths_of(groups, shape)
        padded = [-1 if axis == slot.axis else lengths[axis] for axis in kernel_axes]
        values = self._view(port, shape, count).reshape(count, *padded, *slot.shape)
        real = [*(lengths[axis] for axis in kernel_axes), *map(extent, kept)]
        axes = [axis for each in kernel_axes for axis in groups[each]]
        values = values[(slice(None), *map(slice, real))]
        values = values.reshape(count, *(shape[axis] for axis in axes), *map(extent, kept))
        own_axes = [1 + len(axes) + kept.index(i) for i in indices(port.shape) if i.free]
        values = values.transpose(*(1 + np.argsort(axes)).astype(int), 0, *own_axes)
        return values.reshape(
            *(n if a in axes else 1 for a, n in enumerate(shape)), count, *port.shape
        )
