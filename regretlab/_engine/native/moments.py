"""Computes the moments of many rows in machine code, while a tile is still in the CPU's cache.

NumPy needs six passes for them, and has a large overhead for each row. This takes two passes.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache, reduce

import numpy as np

from regretlab._engine.batches import Arrays, Shape
from regretlab._engine.native.graph import INT64, Unsupported
from regretlab._engine.native.instructions import Builder, Value, literal
from regretlab._engine.native.machine import loaded, this_processor, vector_attributes

_WIDTH = 32  # numbers, in several registers so that no step waits for the last
_STATISTICS = ("min", "max", "mean", "squares")
_FEWEST_VALUES = 2**12  # fewer are not worth a compilation
_SIGNATURE = "ptr %values, i64 %length, ptr %offsets, i64 %rows, ptr %results"
_POINTER, _WORD = ctypes.c_void_p, ctypes.c_int64
_CALL = ctypes.CFUNCTYPE(None, _POINTER, _WORD, _POINTER, _WORD, _POINTER)


def moments_of_rows(values: np.ndarray) -> Arrays | None:
    """Return the extremes, the mean and the sum of squared deviations along the last axis.

    Return None unless the rows are long, and are contiguous float64 numbers.
    """
    *shape, length = values.shape
    suits = values.dtype == float and values.strides[-1] == 8 and length >= _WIDTH
    if not suits or values.size < _FEWEST_VALUES or (compiled := _compiled()) is None:
        return None
    offsets = _row_offsets(tuple(shape), values.strides[:-1])
    results = np.empty((len(_STATISTICS), *shape))
    compiled(values.ctypes.data, length, offsets.ctypes.data, offsets.size, results.ctypes.data)
    return dict(zip(_STATISTICS, results, strict=True))


@lru_cache(maxsize=64)
def _row_offsets(shape: Shape, strides: Shape) -> np.ndarray:
    """Return the bytes from the first row to each, in row-major order."""
    steps = (
        stride * np.arange(n, dtype=np.int64) for n, stride in zip(shape, strides, strict=True)
    )
    return np.ravel(reduce(np.add.outer, steps, np.zeros((), np.int64)))


@cache
def _compiled() -> Callable[..., None] | None:
    """Compile the function that reduces rows, or return None if LLVM cannot be used here."""
    try:
        processor = this_processor()
    except Unsupported:
        return None
    code, rows = Builder(processor.x86), Value("%rows", INT64)
    with code.counting(rows) as row:
        offset = code.read(Value(code.let(f"getelementptr i64, ptr %offsets, {row}"), INT64))
        start = code.let(f"getelementptr i8, ptr %values, {offset}")
        least, greatest, total = _fold(code, start, lambda x: x, ("min", "max", "add"))
        mean = code.apply("div", total, code.convert(Value("%length", INT64), total.dtype))

        def squared_deviation(x: Value) -> Value:
            deviation = code.apply("sub", x, mean)
            return code.apply("mul", deviation, deviation)

        (squares,) = _fold(code, start, squared_deviation, ("add",))
        for number, value in enumerate((least, greatest, mean, squares)):
            place = code.apply("add", code.apply("mul", rows, number), row)
            address = code.let(f"getelementptr double, ptr %results, {place}")
            code.lines.append(f"store {value}, ptr {address}")
    head = f"define void @moments({_SIGNATURE}) {vector_attributes(processor)} {{"
    lines = [*code.declarations, head, *code.variables, *code.lines, "ret void", "}"]
    return loaded("\n".join(lines), "moments", _CALL)


def _fold(
    code: Builder, start: str, term: Callable[[Value], Value], operations: tuple[str, ...]
) -> list[Value]:
    """Write a pass over one row, which combines the terms of its values by each operation."""
    identities = {"min": np.inf, "max": -np.inf, "add": 0.0}
    totals = [code.variable(literal(identities[name], float, _WIDTH)) for name in operations]

    def take(first: Value, is_new: Value | None = None) -> None:
        address = code.let(f"getelementptr double, ptr {start}, {first}")
        terms = term(code.emit(f"load {totals[0].type}, ptr {address}, align 8", totals[0]))
        for name, total in zip(operations, totals, strict=True):
            counted = (
                code.apply("select", is_new, terms, 0.0) if is_new and name == "add" else terms
            )
            code.assign(total, code.apply(name, code.read(total), counted))

    length = Value("%length", INT64)
    whole = code.apply("and", length, -_WIDTH)
    with code.counting(whole, _WIDTH) as first:
        take(first)
    # The last vector overlaps the one before it, so a sum must leave out the repeated entries.
    with code.if_any(code.apply("lt", whole, length)):
        last = code.apply("sub", length, _WIDTH)
        take(last, code.apply("ge", code.consecutive(last, _WIDTH), whole))
    pairs = zip(operations, totals, strict=True)
    return [code.across_lanes(name, code.read(total)) for name, total in pairs]
