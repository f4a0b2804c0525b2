"""Rules for primitives that combine entries: sums, extremes, dot products, sorts and scatters."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from regretlab._engine.native.graph import (
    INDEX,
    ZERO,
    Array,
    Node,
    Table,
    constant,
    in_order,
    indices,
    load,
    op,
    substituted,
    table,
    where,
)
from regretlab._engine.native.indexing import Shape, flat, rev, scattered, unflat

_COMBINERS = {"sum": "add", "prod": "mul", "min": "min", "max": "max"}


def identity(combine: str, dtype: np.dtype) -> Node:
    """Return the value that a reduction starts from, such as 0 for a sum."""
    if combine not in ("min", "max", "logaddexp"):
        return constant({"mul": 1, "and": -1}.get(combine, 0), dtype)
    if dtype.kind in "iu":
        return constant(np.iinfo(dtype).max if combine == "min" else np.iinfo(dtype).min, dtype)
    least, greatest = (0, 1) if dtype.kind == "b" else (-np.inf, np.inf)
    return constant(greatest if combine == "min" else least, dtype)


def combined(combine: str, formula: Node, over: Sequence[Node], guard: Node) -> Node:
    """Return the reduction of a formula over some of its indices."""
    if not (over := in_order(over)):
        return formula
    return load(table(formula, guard, Table(in_order(formula.free - set(over)), combine, over)))


def _drop_axes(entry: Node, shape: Shape, axes: Sequence[int]) -> Array:
    """Drop `axes` from an array of this shape, whose formula does not vary along them."""
    remaining = [axis for axis in range(len(shape)) if axis not in axes]
    out, old = tuple(shape[axis] for axis in remaining), indices(shape)
    renamed = {old[a]: new for a, new in zip(remaining, indices(out), strict=True)}
    return Array(out, substituted(entry, renamed))


def reduction(combine: str, x: Array, *, axes: Shape, guard: Node, **_: object) -> Array:
    total = combined(combine, x.entry, [indices(x.shape)[axis] for axis in axes], guard)
    return _drop_axes(identity(combine, x.entry.dtype) if 0 in x.shape else total, x.shape, axes)


def cumulative(
    combine: str, x: Array, *, axis: int, reverse: bool, guard: Node, **_: object
) -> Array:
    """Return the cumulative sums, products or extremes along an axis."""
    if (index := indices(x.shape)[axis]) is ZERO:
        return x
    flip = partial(rev, dimensions=(axis,) if reverse else ())
    how = Table(in_order([*x.entry.free, index]), combine, (index,))
    return flip(Array(x.shape, load(table(flip(x).entry, guard, how))))


def arg_extreme(
    combine: str, x: Array, *, axes: Shape, dtype: np.dtype, guard: Node, **_: object
) -> Array:
    """Return the index of the first NaN, or else of the first least or greatest entry."""
    index, entry = indices(x.shape)[axes[0]], x.entry
    best = entry.eq(combined(combine, entry, [index], guard)) | entry.ne(entry)
    first = combined("min", where(best, index, x.shape[axes[0]] - 1), [index], guard)
    return _drop_axes(first.to(dtype), x.shape, axes)


def dot_general(
    left: Array, right: Array, *, dimension_numbers: Any, out: Shape, dtype: np.dtype, **how: Any
) -> Array:
    summed, batch = dimension_numbers
    shape = (*out, *(left.shape[axis] for axis in summed[0]))
    at = indices(shape)
    free = iter(at[len(batch[0]) :])

    def factor(x: Array, side: int) -> Node:
        known = dict(zip(batch[side], at, strict=False))
        known |= zip(summed[side], at[len(out) :], strict=True)
        return x.at([known.get(axis) or next(free) for axis in range(len(x.shape))]).to(dtype)

    products = Array(shape, factor(left, 0) * factor(right, 1))
    return reduction("add", products, axes=tuple(range(len(out), len(shape))), guard=how["guard"])


def sort(*arrays: Array, dimension: int, num_keys: int, guard: Node, **_: object) -> list[Array]:
    """Sort by counting the entries that come before each. That is quadratic, but has no branch."""
    shape = arrays[0].shape
    *at, other = indices((*shape, shape[dimension]))
    index, beside = at[dimension], [*at[:dimension], other, *at[dimension + 1 :]]
    before = other < index
    for key in reversed(arrays[:num_keys]):
        a, b = key.at(beside), key.entry
        a_nan, b_nan = a.ne(a), b.ne(b)
        before = where(a.eq(b) | a_nan & b_nan, before, (a < b) | b_nan)
    places = Array(shape, combined("add", before.to(INDEX), [other], guard))

    def moved(x: Array) -> Array:
        word = x.entry.dtype if x.entry.dtype.kind != "f" else f"u{x.entry.dtype.itemsize}"
        chosen = where(places.at(beside).eq(index), x.at(beside).bits_as(word), 0)
        return Array(shape, combined("or", chosen, [other], guard).bits_as(x.entry.dtype))

    return list(map(moved, arrays))


def scatter(
    combine: str | None, x: Array, starts: Array, updates: Array, *, guard: Node, **how: Any
) -> Array:
    """Let each entry search all the updates. Of several that set it, the last wins."""
    if 0 in updates.shape:
        return x
    batch, hit = scattered(x, starts, updates, how["dimension_numbers"], how["mode"])
    members = indices((*x.shape, *batch))[len(x.shape) :]
    hits, value = hit(members)
    if combine and math.prod(batch) > 1:
        terms = where(hits, value, identity(combine, value.dtype))
        value = combined(combine, terms, members, guard)
        if (combine, value.dtype.kind) == ("add", "f"):  # a sum starts from +0, and so loses −0
            signs = where(hits, terms, -0.0).bits_as(f"i{value.dtype.itemsize}") < 0
            value = where(combined("and", signs, members, guard), -op("abs", value), value)
        return Array(x.shape, op(combine, x.entry, value))
    if math.prod(batch) > 1:
        last = combined("max", where(hits, flat(members, batch), -1), members, guard)
        hits, value = last >= 0, hit(unflat(last.max(0), batch))[1]
    return Array(x.shape, where(hits, op(combine, x.entry, value) if combine else value, x.entry))


COMBINATIONS: dict[str, Callable[..., Any]] = {
    **{f"reduce_{name}": partial(reduction, combine) for name, combine in _COMBINERS.items()},
    **{f"reduce_{name}": partial(reduction, name) for name in ("and", "or", "xor")},
    **{f"cum{name}": partial(cumulative, combine) for name, combine in _COMBINERS.items()},
    "cumlogsumexp": partial(cumulative, "logaddexp"),
    **{f"arg{name}": partial(arg_extreme, name) for name in ("min", "max")},
    **{f"scatter-{name}": partial(scatter, name) for name in ("add", "mul", "min", "max")},
    "scatter": partial(scatter, None),
    "dot_general": dot_general,
    "sort": sort,
}
