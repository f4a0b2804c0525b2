"""Formulas for one entry of an array, in terms of its indices. Equal formulas are one node.

Reshapes, slices and broadcasts only change indices, so they cost nothing. Memory is read by a
`load` from a source: an input, a state, or a `table` of some formula's values, sums or extremes.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

BOOL, INDEX, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)

# A node's mask says what it varies with: the axes of a tile, the round, and loops within a round.
TIME = 1 << 32
LANES, INNER_LOOP = TIME - 1, TIME << 1

_LONGEST_SHIFTED = 8

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_FOLDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*COMPARISONS, "add", "sub", "mul", "neg", "xor")},
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
}


class Unsupported(Exception):
    """Names what the kernel cannot compile, and the function and line that use it if one does."""

    line = ""

    def __str__(self) -> str:
        return f"{self.args[0]}, which is used at {self.line}" if self.line else self.args[0]


def _operator(name: str, swapped: bool = False) -> Callable[["Node", Any], "Node"]:
    return lambda self, other: op(name, other, self) if swapped else op(name, self, other)


class Node:
    __slots__ = ("__weakref__", "args", "detail", "dtype", "free", "kind", "mask")

    kind: str
    dtype: np.dtype[Any]
    args: tuple["Node", ...]
    detail: Any
    free: frozenset["Node"]  # the indices that it varies with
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

    def to(self, dtype: Any) -> "Node":
        if self.dtype == dtype:
            return self
        return self.ne(0) if dtype == BOOL else op("convert", self, dtype=dtype)

    def bits_as(self, dtype: Any) -> "Node":
        return self if self.dtype == dtype else op("bitcast", self, dtype=dtype)

    def is_constant(self, value: Any) -> bool:
        return self.kind == "constant" and self.detail == value


class Table(NamedTuple):
    """The detail of a table, whose arguments are its formula and the condition for filling it."""

    kept: tuple[Node, ...]  # the indices of its entries
    combine: str | None = None
    over: tuple[Node, ...] = ()  # the indices that are combined away; if kept too, a running total


class Place(NamedTuple):
    """The detail of an input, a state or an output."""

    name: Any
    kept: tuple[Node, ...]


_nodes: WeakValueDictionary[Any, Node] = WeakValueDictionary()
clock = count()  # ticks whenever a node is asked for


def node(kind: str, dtype: Any, args: Sequence[Node], detail: Any = None, mask: int = 0) -> Node:
    """As it stands, with no simplifying. A loop's mask is just the one given."""
    next(clock)
    dtype, args = np.dtype(dtype), tuple(args)
    key = (kind, dtype, args, detail.tobytes() if kind == "constant" else detail, mask)
    if (found := _nodes.get(key)) is None:
        found = _nodes[key] = Node()
        found.kind, found.dtype, found.args, found.detail = kind, dtype, args, detail
        found.mask = mask if kind == "loop" else reduce(operator.or_, (a.mask for a in args), mask)
        inherited = () if kind in ("table", "loop") else (arg.free for arg in args)
        found.free = frozenset([found] if kind == "index" else ()).union(*inherited)
    return found


def constant(value: Any, dtype: Any) -> Node:
    return node("constant", dtype, (), np.asarray(value).astype(dtype)[()])


TRUE, FALSE, ZERO = constant(True, BOOL), constant(False, BOOL), constant(0, INDEX)
ROUND = node("time", INT64, (), mask=TIME)


def indices(shape: Sequence[int]) -> tuple[Node, ...]:
    """Axes of one length get the same index in every array, which lets their loops fuse."""
    return tuple(
        node("index", INDEX, (), (length, shape[:axis].count(length))) if length > 1 else ZERO
        for axis, length in enumerate(shape)
    )


def extent(index: Node) -> int:
    return int(index.detail[0])


def in_order(some: Iterable[Node]) -> tuple[Node, ...]:
    """The order of loops and of storage, in which the longest axis is innermost."""
    return tuple(sorted(set(some) - {ZERO}, key=lambda index: index.detail))


def op(name: str, *operands: Any, dtype: Any = None) -> Node:
    """An operation on entries. Numbers take the type of the nodes beside them."""
    typed = next(x for x in reversed(operands) if isinstance(x, Node))
    args = [x if isinstance(x, Node) else constant(x, typed.dtype) for x in operands]
    dtype = np.dtype(BOOL if name in COMPARISONS else dtype or typed.dtype)
    return _simpler(name, dtype, args) or _by_coin(name, dtype, args) or node(name, dtype, args)


def where(condition: Node, yes: Any, no: Any) -> Node:
    return op("select", condition, yes, no)


def clamp(value: Node, low: Any, high: Any) -> Node:
    return value.max(low).min(high)


def _simpler(name: str, dtype: np.dtype[Any], args: list[Node]) -> Node | None:
    """Only identities that hold to the bit."""
    first, last = args[0], args[-1]
    if name == "select":
        if first.kind == "constant" or args[1] is last:
            return args[1] if first is TRUE else last
        return {(TRUE, FALSE): first, (FALSE, TRUE): ~first}.get((args[1], last))
    if name == "convert" and first.dtype == BOOL:
        return where(first, constant(1, dtype), 0)
    whole = first.dtype.kind != "f"
    if all(arg.kind == "constant" for arg in args):
        with np.errstate(all="ignore"):
            if name == "convert" and (whole or dtype.kind == "f"):
                return constant(first.detail, dtype)
            if name in _FOLDED:
                return constant(_FOLDED[name](*(arg.detail for arg in args)), dtype)
            if name in ("min", "max") and whole:
                return constant((min if name == "min" else max)(first.detail, last.detail), dtype)
    if first.kind == "index" and last.kind == "constant":
        bound, length = last.detail, extent(first)
        if {"max": bound <= 0, "min": bound >= length - 1, "lt": bound >= length}.get(name):
            return TRUE if name == "lt" else first
    if name == "eq" and whole and first is last:
        return TRUE
    if whole and name == first.kind == "add" and last.kind == first.args[1].kind == "constant":
        return first.args[0] + (first.args[1] + last)  # so that a slice of a slice is no deeper
    for known, other in ((last, first), (first, last)):
        if (name == "mul" and known.is_constant(1)) or (name == "and" and known is TRUE):
            return other
        if whole and known.is_constant(0) and name in ("add", "or", "xor", "mul", "and"):
            return known if name in ("mul", "and") else other
    if (name == "div" and last.is_constant(1)) or (name == "sub" and whole and last.is_constant(0)):
        return first
    return None


def _by_coin(name: str, dtype: np.dtype[Any], args: list[Node]) -> Node | None:
    """A function of one coin and of constants of the run is a choice between two such constants.

    So exp(−β·loss) needs no exponential in a round if the loss is 0 or 1.
    """

    def sides(value: Node) -> tuple[Node, ...]:
        if value.kind == "select" and (value.args[1].mask | value.args[2].mask) < TIME:
            return value.args
        return (value, TRUE, FALSE) if value.dtype == BOOL else (value,)

    moving = {arg: sides(arg) for arg in args if arg.mask >= TIME}
    coins = {each[0] if len(each) == 3 else None for each in moving.values()}
    coin = coins.pop() if len(coins) == 1 else None
    if coin is None or list(moving) == [coin]:
        return None
    yes, no = ([moving[arg][side] if arg in moving else arg for arg in args] for side in (1, 2))
    return where(coin, op(name, *yes, dtype=dtype), op(name, *no, dtype=dtype))


def load(source: Node, at: Sequence[Node] | None = None) -> Node:
    return node("load", source.dtype, (source, *(source.detail.kept if at is None else at)))


def table(formula: Node, guard: Node = TRUE, how: Table | None = None) -> Node:
    """Its entries are stale while `guard` is false. By default they are the formula's values."""
    if formula.mask < TIME or guard.mask & ~formula.mask:
        guard = TRUE  # it would cost the sharing of this work
    return node("table", formula.dtype, (formula, guard), how or Table(in_order(formula.free)))


def walk(roots: Iterable[Node], enter: Callable[[Node], Any] = bool) -> Iterator[Node]:
    """Each node after its arguments. Those of a node that fails `enter` are passed over."""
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
    """With other formulas in place of its indices."""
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
    """`entry` is a formula in `indices(shape)`."""

    shape: tuple[int, ...]
    entry: Node

    @classmethod
    def of(cls, shape: Sequence[int], entry: Callable[[tuple[Node, ...]], Node]) -> "Array":
        return cls(tuple(shape), entry(indices(shape)))

    def at(self, position: Sequence[Node]) -> Node:
        """The position must lie within the shape."""
        pairs = zip(indices(self.shape), position, strict=True)
        moved = {index: to for index, to in pairs if index is not ZERO}
        shifted = any(to.args and to.free for to in moved.values())
        return substituted(_worked_out(self.entry) if shifted else self.entry, moved)


def _worked_out(x: Node) -> Node:
    """A long formula is read from a table, as each shifted copy would work it out again."""
    if x.kind == "select" and (x.args[1].mask | x.args[2].mask) < TIME <= x.mask:
        return where(_worked_out(x.args[0]), *x.args[1:])
    steps = sum(bool(each.free and each.args) for each in walk([x], lambda each: each.free))
    return load(table(x)) if steps > _LONGEST_SHIFTED else x
