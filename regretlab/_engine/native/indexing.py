"""Rules for the primitives that only move entries, such as slices, reshapes and gathers.

As in JAX, an index that is out of range is clamped, or its update is dropped.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from jax.lax import GatherDimensionNumbers, GatherScatterMode, ScatterDimensionNumbers

from regretlab._engine.native.graph import (
    INDEX,
    INT64,
    TRUE,
    ZERO,
    Array,
    Node,
    Unsupported,
    clamp,
    constant,
    indices,
    where,
)

Shape = tuple[int, ...]
Position = Sequence[Node]


def flat(position: Position, shape: Shape) -> Node:
    """Return the row-major number of the entry at a position."""
    total = ZERO
    for index, length in zip(position, shape, strict=True):
        total = total * length + index
    return total


def unflat(index: Node, shape: Shape) -> list[Node]:
    """Return the position of the entry with this row-major number."""
    steps = (index / math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return [step % shape[axis] if axis else step for axis, step in enumerate(steps)]


def within(start: Node, most: int) -> tuple[Node, Node]:
    """Return an index of any type clamped to 0..most, and whether it was already in that range."""
    wide = start if start.dtype.itemsize == 8 or start.dtype == INDEX else start.to(INT64)
    clamped = clamp(wide, 0, most)
    return (clamped.to(INDEX) if most else ZERO), clamped.eq(wide)


def all_of(conditions: Iterable[Node]) -> Node:
    return reduce(operator.and_, conditions, TRUE)


def broadcast_in_dim(x: Array, *, shape: Shape, broadcast_dimensions: Shape, **_: object) -> Array:
    return Array.of(shape, lambda at: x.at([at[axis] for axis in broadcast_dimensions]))


def reshape(x: Array, *, out: Shape, dimensions: Shape | None = None, **_: object) -> Array:
    return regrouped(x if dimensions is None else transpose(x, permutation=dimensions), out=out)


def regrouped(x: Array, *, out: Shape, **_: object) -> Array:
    """Give an array another shape, with its entries in the same row-major order."""
    if [n for n in x.shape if n > 1] == [n for n in out if n > 1]:
        return Array(out, x.entry)
    return Array.of(out, lambda at: x.at(unflat(flat(at, out), x.shape)))


def transpose(x: Array, *, permutation: Sequence[int], **_: object) -> Array:
    back = [list(permutation).index(axis) for axis in range(len(x.shape))]
    return Array.of([x.shape[a] for a in permutation], lambda at: x.at([at[a] for a in back]))


def rev(x: Array, *, dimensions: Shape, **_: object) -> Array:
    sides = enumerate(zip(indices(x.shape), x.shape, strict=True))
    return Array(x.shape, x.at([n - 1 - i if a in dimensions else i for a, (i, n) in sides]))


def static_slice(
    x: Array, *, out: Shape, start_indices: Shape, strides: Shape | None, **_: object
) -> Array:
    sides = zip(indices(out), strides or [1] * len(out), start_indices, strict=True)
    return Array(out, x.at([index * step + first for index, step, first in sides]))


def split(x: Array, *, sizes: Shape, axis: int, **_: object) -> list[Array]:
    def piece(first: int, size: int) -> Array:
        shape = _replaced(x.shape, axis, int(size))
        return Array.of(shape, lambda at: x.at(_replaced(at, axis, at[axis] + first)))

    return list(map(piece, accumulate(sizes, initial=0), sizes))


def unstack(x: Array, *, axis: int, out: Shape, **_: object) -> list[Array]:
    return [Array(out, piece.entry) for piece in split(x, sizes=(1,) * x.shape[axis], axis=axis)]


def concatenate(*parts: Array, out: Shape, dimension: int, **_: object) -> Array:
    at, first, entry = indices(out), 0, None
    for part in parts:
        if length := part.shape[dimension]:
            of_part = part.at(
                _replaced(at, dimension, within(at[dimension] - first, length - 1)[0])
            )
            entry = of_part if entry is None else where(at[dimension] < first, entry, of_part)
            first += length
    return Array(out, entry or parts[0].entry)


def stack(*parts: Array, out: Shape, axis: int, **_: object) -> Array:
    layers = (Array(_replaced(out, axis, 1), part.entry) for part in parts)
    return concatenate(*layers, out=out, dimension=axis)


def pad(
    x: Array, filling: Array, *, out: Shape, padding_config: Sequence[Shape], **_: object
) -> Array:
    if 0 in x.shape:
        return Array(out, filling.entry)
    position, inside = [], []
    for index, length, (low, high, gap) in zip(indices(out), x.shape, padding_config, strict=True):
        step, fits = (index - low, TRUE)
        if max(low, high) > 0:
            step, fits = within(step, (length - 1) * (gap + 1))
        position.append(step / (gap + 1))
        inside.append(fits & (step % (gap + 1)).eq(0) if gap else fits)
    return Array(out, where(all_of(inside), x.at(position), filling.entry))


def dynamic_slice(x: Array, *starts: Array, out: Shape, **_: object) -> Array:
    sides = zip(indices(out), starts, x.shape, out, strict=True)
    return Array(out, x.at([i + within(start.entry, n - size)[0] for i, start, n, size in sides]))


def dynamic_update_slice(x: Array, update: Array, *starts: Array, **_: object) -> Array:
    if 0 in update.shape:
        return x
    sides = zip(starts, x.shape, update.shape, strict=True)
    corner = [within(start.entry, length - size)[0] for start, length, size in sides]
    position, inside = _in_window(indices(x.shape), corner, update.shape, x.shape)
    return Array(x.shape, where(inside, update.at(position), x.entry))


def gather(
    x: Array,
    starts: Array,
    *,
    out: Shape,
    dimension_numbers: GatherDimensionNumbers,
    slice_sizes: Shape,
    **how: Any,
) -> Array:
    numbers, at = dimension_numbers, indices(out)
    batch = [index for axis, index in enumerate(at) if axis not in numbers.offset_dims]
    paired = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    corner, fits = _corner(x.shape, slice_sizes, starts, batch, numbers.start_index_map, paired)
    dropped = (*numbers.collapsed_slice_dims, *numbers.operand_batching_dims)
    offsets = (at[axis] for axis in numbers.offset_dims)
    entry = x.at([c if a in dropped else c + next(offsets) for a, c in enumerate(corner)])
    if how["mode"] == GatherScatterMode.FILL_OR_DROP:
        entry = where(fits, entry, how["fill_value"])
    elif how["mode"] not in (GatherScatterMode.CLIP, GatherScatterMode.PROMISE_IN_BOUNDS):
        raise Unsupported(f"gather in mode {how['mode']}")
    return Array(out, entry)


def scattered(
    x: Array,
    starts: Array,
    updates: Array,
    numbers: ScatterDimensionNumbers,
    mode: GatherScatterMode,
) -> tuple[Shape, Callable[[Position], tuple[Node, Node]]]:
    """Return the shape of a scatter's batch of updates, and a function of a position in it.

    The function returns whether that update hits the entry of `x`, and the value that it brings.
    """
    windowed = numbers.update_window_dims
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    lengths = (updates.shape[axis] for axis in windowed)
    window = tuple(1 if axis in dropped else next(lengths) for axis in range(len(x.shape)))

    def hit(batch: Position) -> tuple[Node, Node]:
        paired = zip(
            numbers.operand_batching_dims, numbers.scatter_indices_batching_dims, strict=True
        )
        axes = numbers.scatter_dims_to_operand_dims
        corner, fits = _corner(x.shape, window, starts, batch, axes, paired)
        position, inside = _in_window(indices(x.shape), corner, window, x.shape)
        offsets, members = (i for a, i in enumerate(position) if a not in dropped), iter(batch)
        at = [next(offsets if axis in windowed else members) for axis in range(len(updates.shape))]
        return inside if mode == GatherScatterMode.CLIP else inside & fits, updates.at(at)

    return starts.shape[:-1], hit


def _corner(
    shape: Shape,
    window: Shape,
    starts: Array,
    batch: Position,
    axes: Sequence[int],
    paired: Iterable[tuple[int, int]],
) -> tuple[list[Node], Node]:
    """Return where the window of one member of a batch starts, and whether it fits unclamped."""
    corner, fits = [ZERO] * len(shape), TRUE
    for column, axis in enumerate(axes):
        start = starts.at([*batch, constant(column, INDEX)])
        corner[axis], unmoved = within(start, shape[axis] - window[axis])
        fits &= unmoved
    for axis, batch_axis in paired:
        corner[axis] = batch[batch_axis]
    return corner, fits


def _in_window(
    at: Position, corner: Position, window: Shape, shape: Shape
) -> tuple[list[Node], Node]:
    """Return a position relative to a window's corner, and whether it lies inside the window."""
    sides = zip(at, corner, window, shape, strict=True)
    by_axis = [
        (i, TRUE) if size == n else (ZERO, i.eq(c)) if size == 1 else within(i - c, size - 1)
        for i, c, size, n in sides
    ]
    return [index for index, _ in by_axis], all_of(inside for _, inside in by_axis)


def _replaced(items: Sequence[Any], axis: int, value: Any) -> tuple[Any, ...]:
    return (*items[:axis], value, *items[axis + 1 :])


MOVES: dict[str, Callable[..., Any]] = {
    "squeeze": regrouped,
    "slice": static_slice,
    **{rule.__name__: rule for rule in (broadcast_in_dim, reshape, transpose, rev, split, unstack)},
    **{rule.__name__: rule for rule in (concatenate, stack, pad, gather, dynamic_slice)},
    "dynamic_update_slice": dynamic_update_slice,
}
