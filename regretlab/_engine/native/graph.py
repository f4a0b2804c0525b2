"""The compiler's graph, in which an array is a formula for one entry in terms of its indices.

Reshapes, slices and broadcasts only change indices, so they cost nothing. Memory is read by a
`load` from a source: an input, a state, or a `table` of some formula's values, sums or extremes.
Equal formulas are the same object, so `is` compares them and common subexpressions are shared.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

BOOL, INDEX, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)

# A node's mask says what it varies with: the axes of a tile, the round, and loops within a round.
TIME = 1 << 32
LANES, INNER_LOOP = TIME - 1, TIME << 1

_LONGEST_SHIFTED = 8  # operations in a formula that is recomputed at a shifted index

Operand: TypeAlias = "Node | float"

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}


class Unsupported(Exception):
    """The kernel cannot compile something. The message names it, and the line that uses it."""

    line = ""

    def __str__(self) -> str:
        return f"{self.args[0]}, which is used at {self.line}" if self.line else self.args[0]


def _operator(name: str, swapped: bool = False) -> Callable[["Node", Operand], "Node"]:
    return lambda self, other: op(name, other, self) if swapped else op(name, self, other)


class Node:
    """One scalar operation and its operands. Python's operators on nodes build new nodes.

    Attributes:
        kind: the operation, such as "add", "load" or "table".
        dtype: the type of its value.
        args: the operands.
        detail: a constant's value, an index's (length, number among axes of that length), a table's
            `Table`, the `Place` of an input, state or output, or a loop's states.
        free: the array indices that its value depends on.
        mask: bits for what else it varies with: `LANES`, `TIME`, and each enclosing loop.
    """

    __slots__ = ("__weakref__", "args", "detail", "dtype", "free", "kind", "mask")

    kind: str
    dtype: np.dtype
    args: tuple["Node", ...]
    detail: Any
    free: frozenset["Node"]
    mask: int

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __and__, __or__, __xor__, __mod__ = map(_operator, ("and", "or", "xor", "rem"))
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right_logical")
    eq, ne, min, max = map(_operator, ("eq", "ne", "min", "max"))

    def __neg__(self) -> "Node":
        return op("neg", self)

    def __invert__(self) -> "Node":
        return op("not", self)

    def to(self, dtype: DTypeLike) -> "Node":
        if self.dtype == dtype:
            return self
        return self.ne(0) if dtype == BOOL else op("convert", self, dtype=dtype)

    def bits_as(self, dtype: DTypeLike) -> "Node":
        return self if self.dtype == dtype else op("bitcast", self, dtype=dtype)

    def is_constant(self, value: float) -> bool:
        return self.kind == "constant" and self.detail == value


class Table(NamedTuple):
    """Describes a table node, whose arguments are its formula and the condition for filling it."""

    kept: tuple[Node, ...]  # the indices of its entries
    combine: str | None = None  # the operation of a reduction, such as "add"
    over: tuple[Node, ...] = ()  # the indices that are reduced; if also kept, a running total


class Place(NamedTuple):
    """Names an input, a state or an output, and lists its indices in the order of storage."""

    name: Any
    kept: tuple[Node, ...]


_nodes: WeakValueDictionary[tuple[object, ...], Node] = WeakValueDictionary()
clock = count()  # counts the calls of `node`, so that the reader can limit its work


def node(
    kind: str, dtype: DTypeLike, args: Sequence[Node], detail: Any = None, mask: int = 0
) -> Node:
    """Return the one node with these contents, without simplifying it.

    Its mask also includes those of its arguments, unless it is a loop.
    """
    next(clock)
    dtype, args = np.dtype(dtype), tuple(args)
    key = (kind, dtype, args, detail.tobytes() if kind == "constant" else detail, mask)
    if (shared := _nodes.get(key)) is None:
        shared = _nodes[key] = Node()
        shared.kind, shared.dtype, shared.args, shared.detail = kind, dtype, args, detail
        shared.mask = mask if kind == "loop" else reduce(operator.or_, (a.mask for a in args), mask)
        inherited = () if kind in ("table", "loop") else (arg.free for arg in args)
        shared.free = frozenset([shared] if kind == "index" else ()).union(*inherited)
    return shared


def constant(value: Any, dtype: DTypeLike) -> Node:
    return node("constant", dtype, (), np.asarray(value).astype(dtype)[()])


TRUE, FALSE, ZERO = constant(True, BOOL), constant(False, BOOL), constant(0, INDEX)
ROUND = node("time", INT64, (), mask=TIME)


def indices(shape: Sequence[int]) -> tuple[Node, ...]:
    """Return an index for each axis of a shape, or `ZERO` for an axis of length 1.

    Axes of the same length get the same index in every array, which lets their loops fuse.
    """
    return tuple(
        node("index", INDEX, (), (length, shape[:axis].count(length))) if length > 1 else ZERO
        for axis, length in enumerate(shape)
    )


def extent(index: Node) -> int:
    """Return the length of the axis that an index runs over."""
    return int(index.detail[0])


def in_order(unsorted: Iterable[Node]) -> tuple[Node, ...]:
    """Sort indices into the order of loops and of storage, with the longest axis innermost."""
    return tuple(sorted(set(unsorted) - {ZERO}, key=lambda index: index.detail))


def op(name: str, *operands: Operand, dtype: DTypeLike | None = None) -> Node:
    """Return a simplified operation on entries. Plain numbers take the type of the last node."""
    typed = next(x for x in reversed(operands) if isinstance(x, Node))
    args = [x if isinstance(x, Node) else constant(x, typed.dtype) for x in operands]
    dtype = np.dtype(BOOL if name in COMPARISONS else dtype or typed.dtype)
    return (
        _simplify(name, dtype, args) or _split_on_coin(name, dtype, args) or node(name, dtype, args)
    )


def where(condition: Node, yes: Operand, no: Operand) -> Node:
    return op("select", condition, yes, no)


def seldom(condition: Node, rare: Node, usual: Node) -> Node:
    """Select as `where` does, but compute `rare` only if the condition holds in some lane."""
    return node("seldom", usual.dtype, (condition, rare, usual))


def clamp(value: Node, low: Operand, high: Operand) -> Node:
    return value.max(low).min(high)


def _simplify(name: str, dtype: np.dtype, args: list[Node]) -> Node | None:
    """Fold constants and apply identities that hold to the bit. Return None if none applies."""
    first, last = args[0], args[-1]
    if name == "select":
        if first.kind == "constant" or args[1] is last:
            return args[1] if first is TRUE else last
        return {(TRUE, FALSE): first, (FALSE, TRUE): ~first}.get((args[1], last))
    if name == "convert" and first.dtype == BOOL:
        return where(first, constant(1, dtype), 0)
    integral = first.dtype.kind != "f"
    if all(arg.kind == "constant" for arg in args):
        with np.errstate(all="ignore"):
            if name == "convert" and (integral or dtype.kind == "f"):
                return constant(first.detail, dtype)
            if name in _FOLDED:
                return constant(_FOLDED[name](*(arg.detail for arg in args)), dtype)
            if name in ("min", "max") and integral:
                return constant((min if name == "min" else max)(first.detail, last.detail), dtype)
    if first.kind == "index" and last.kind == "constant":
        bound, length = last.detail, extent(first)
        if {"max": bound <= 0, "min": bound >= length - 1, "lt": bound >= length}.get(name):
            return TRUE if name == "lt" else first
    if name == "eq" and integral and first is last:
        return TRUE
    if integral and name == first.kind == "add" and last.kind == first.args[1].kind == "constant":
        return first.args[0] + (first.args[1] + last)  # so that a slice of a slice is no deeper
    for factor, other in ((last, first), (first, last)):
        if (name == "mul" and factor.is_constant(1)) or (name == "and" and factor is TRUE):
            return other
        if integral and factor.is_constant(0) and name in ("add", "or", "xor", "mul", "and"):
            return factor if name in ("mul", "and") else other
    if (name == "div" and last.is_constant(1)) or (
        name == "sub" and integral and last.is_constant(0)
    ):
        return first
    return None


def _split_on_coin(name: str, dtype: np.dtype, args: list[Node]) -> Node | None:
    """Rewrite f(where(coin, a, b)) as where(coin, f(a), f(b)), if a and b never change in a run.

    A coin is a Boolean that changes from round to round. So exp(−β·loss) needs no exponential in a
    round if the loss is 0 or 1. Return None for any other operation.
    """

    def sides(value: Node) -> tuple[Node, ...]:
        if value.kind == "select" and (value.args[1].mask | value.args[2].mask) < TIME:
            return value.args
        return (value, TRUE, FALSE) if value.dtype == BOOL else (value,)

    per_round = {arg: sides(arg) for arg in args if arg.mask >= TIME}
    coins = {each[0] if len(each) == 3 else None for each in per_round.values()}
    coin = coins.pop() if len(coins) == 1 else None
    if coin is None or list(per_round) == [coin]:
        return None
    yes, no = (
        [per_round[arg][side] if arg in per_round else arg for arg in args] for side in (1, 2)
    )
    return where(coin, op(name, *yes, dtype=dtype), op(name, *no, dtype=dtype))


def load(source: Node, at: Sequence[Node] | None = None) -> Node:
    """Return a read of a source at a position, which by default is the source's own indices."""
    return node("load", source.dtype, (source, *(source.detail.kept if at is None else at)))


def table(formula: Node, guard: Node = TRUE, how: Table | None = None) -> Node:
    """Return an array in memory that holds a formula's values, or their reduction by `how`.

    Its entries are stale while `guard` is false.
    """
    if formula.mask < TIME or guard.mask & ~formula.mask:
        guard = TRUE  # a guard would stop other rounds or lanes from sharing this table
    return node("table", formula.dtype, (formula, guard), how or Table(in_order(formula.free)))


def walk(roots: Iterable[Node], enter: Callable[[Node], object] = bool) -> Iterator[Node]:
    """Yield each node once, after its arguments. Those of one that fails `enter` are skipped."""
    seen, stack = set(), [(root, False) for root in reversed(list(roots))]
    while stack:
        each, ready = stack.pop()
        if ready:
            yield each
        elif each not in seen:
            seen.add(each)
            stack.append((each, True))
            if enter(each):
                stack += [(arg, False) for arg in reversed(each.args)]


def substituted(formula: Node, values: Mapping[Node, Node]) -> Node:
    """Return the formula with each index in `values` replaced by the formula given for it."""
    new = {index: value for index, value in values.items() if index is not value}
    moved = frozenset(new)
    for each in walk([formula], lambda x: x.free & moved):
        if each.args and each.free & moved:
            args = [new.get(arg, arg) for arg in each.args]
            is_load = each.kind == "load"
            new[each] = (
                load(args[0], args[1:]) if is_load else op(each.kind, *args, dtype=each.dtype)
            )
    return new.get(formula, formula)


class Array(NamedTuple):
    """An array as its shape and the formula for one entry, in terms of `indices(shape)`."""

    shape: tuple[int, ...]
    entry: Node

    @classmethod
    def of(cls, shape: Sequence[int], entry: Callable[[tuple[Node, ...]], Node]) -> "Array":
        """Build an array from a function that takes its indices and returns the entry there."""
        return cls(tuple(shape), entry(indices(shape)))

    def at(self, position: Sequence[Node]) -> Node:
        """Return the formula for the entry at a position, which must lie within the shape."""
        pairs = zip(indices(self.shape), position, strict=True)
        moved = {index: to for index, to in pairs if index is not ZERO}
        shifted = any(to.args and to.free for to in moved.values())
        return substituted(_tabulate_if_long(self.entry) if shifted else self.entry, moved)


def _tabulate_if_long(x: Node) -> Node:
    """Store a long formula in a table, so that each shifted copy does not compute it again."""
    if x.kind == "select" and (x.args[1].mask | x.args[2].mask) < TIME <= x.mask:
        return where(_tabulate_if_long(x.args[0]), *x.args[1:])
    steps = sum(bool(each.free and each.args) for each in walk([x], lambda each: each.free))
    return load(table(x)) if steps > _LONGEST_SHIFTED else x
