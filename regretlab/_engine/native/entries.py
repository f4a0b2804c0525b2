"""Rules that turn JAX's elementwise primitives into formulas."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import xor
from typing import Any

import numpy as np

from regretlab._engine.native.functions import FUNCTIONS
from regretlab._engine.native.graph import BOOL, Node, Unsupported, clamp, constant, node, op, where
from regretlab._engine.native.instructions import OPERATIONS

_NOT_IN_JAX = {"copysign", "fma", "logaddexp", "reciprocal", "roundeven"}

# Threefry's constants, from Salmon, Moraes, Dror and Shaw (2011), by the number of words.
_PARITY = 0x1BD11BDA
_ROTATIONS: dict[int, list[tuple[int, ...]]] = {
    2: [(13,), (15,), (26,), (6,), (17,), (29,), (16,), (24,)],
    4: [(10, 26), (11, 21), (13, 27), (23, 5), (6, 20), (17, 11), (25, 10), (18, 20)],
}


def _threefry(*operands: Node, **_: object) -> list[Node]:
    """Encrypt a counter with 20 rounds of Threefry. The key's words come before the counter's."""
    size = len(operands) // 2
    keys = [*operands[:size], reduce(xor, operands[:size]) ^ _PARITY]
    words = [word + key for word, key in zip(operands[size:], keys, strict=False)]
    for step in range(20):
        for pair, turn in enumerate(_ROTATIONS[size][step % 8]):
            a, b = 2 * pair, (2 * pair + 1 + 2 * step) % size
            words[a] += words[b]
            words[b] = (words[b] << turn | words[b] >> 32 - turn) ^ words[a]
        if step % 4 == 3:
            count = step // 4 + 1
            words = [word + keys[(count + i) % len(keys)] for i, word in enumerate(words)]
            words[-1] += count
    return words


def _integer_pow(x: Node, *, y: int, **_: object) -> Node:
    if y < 0:
        return 1 / _integer_pow(x, y=-y)
    if y == 0:
        return constant(1, x.dtype)
    return _integer_pow(x * x, y=y // 2) * (x if y % 2 else 1)


def _select_n(which: Node, *cases: Node, **_: object) -> Node:
    chosen = cases[0]
    for number, case in enumerate(cases[1:], start=1):
        chosen = where(which if which.dtype == BOOL else which >= number, case, chosen)
    return chosen


def _bitcast(x: Node, *, dtype: np.dtype, **_: object) -> Node:
    if dtype.itemsize != x.dtype.itemsize:
        raise Unsupported("bitcast_convert_type to another width")
    return x.bits_as(dtype)


def _pow(x: Node, y: Node, **_: object) -> Node:
    if x.dtype.kind != "f":
        raise Unsupported("pow of whole numbers")
    return op("pow", x, y.to(x.dtype))


def _div(x: Node, y: Node, **_: object) -> Node:
    """Divide as XLA does, which multiplies an array by the reciprocal of a single divisor."""
    return x * op("reciprocal", y) if x.dtype.kind == "f" and y.free < x.free else x / y


def _in_total_order(x: Node) -> Node:
    """Return whole numbers that are ordered as −NaN < −∞ < −0 < 0 < ∞ < NaN are."""
    if x.dtype.kind != "f":
        return x
    bits = x.bits_as(f"i{x.dtype.itemsize}")
    return where(bits < 0, bits ^ 2 ** (8 * x.dtype.itemsize - 1) - 1, bits)


def fused(total: Node, single_use: Sequence[bool]) -> Node:
    """Make a sum a fused multiply-add, if just one term is a product that nothing else uses."""
    products = [
        term
        for term, is_single in zip(total.args, single_use, strict=False)
        if is_single and total.kind == "add" and term.kind == "mul" and term.dtype.kind == "f"
        if (term.mask, term.free) == (total.mask, total.free)
    ]
    if len(products) != 1:
        return total
    return node("fma", total.dtype, (*products[0].args, total.args[products[0] is total.args[0]]))


def _plain(name: str, *operands: Node, **_: object) -> Node:
    return op(name, *operands)


ENTRYWISE: dict[str, Callable[..., Any]] = {
    **{name: partial(_plain, name) for name in {*OPERATIONS, *FUNCTIONS} - _NOT_IN_JAX},
    **dict.fromkeys(["copy", "stop_gradient", "random_clone"], lambda x, **_: x),
    **dict.fromkeys(["threefry2x32", "threefry4x32"], _threefry),
    "add_any": partial(_plain, "add"),
    "bitcast_convert_type": _bitcast,
    "clamp": lambda low, x, high, **_: clamp(x, low, high),
    "convert_element_type": lambda x, *, dtype, **_: x.to(dtype),
    "div": _div,
    "exp2": lambda x, **_: op("exp", x * math.log(2)),
    "integer_pow": _integer_pow,
    "is_finite": lambda x, **_: op("abs", x) < math.inf,
    "le_to": lambda x, y, **_: _in_total_order(x) <= _in_total_order(y),
    "lt_to": lambda x, y, **_: _in_total_order(x) < _in_total_order(y),
    "logistic": lambda x, **_: 1 / (1 + op("exp", -x)),
    "pow": _pow,
    "round": lambda x, *, rounding_method, **_: op("roundeven" if rounding_method else "round", x),
    "rsqrt": lambda x, **_: 1 / op("sqrt", x),
    "select_n": _select_n,
    "square": lambda x, **_: x * x,
}
