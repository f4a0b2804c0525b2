"""Writes operations on scalars and vectors as LLVM text, with XLA's results in the edge cases."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from regretlab._engine.native.graph import BOOL, COMPARISONS, INT64

C_LIBRARY = (  # called a lane at a time
    *("tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("erfc", "lgamma", "cbrt", "nextafter"),
)
_FALLBACKS = {"c_sin": "sin", "c_cos": "cos", "c_pow": "pow"}  # where our own formulas do not hold
_INTRINSICS = {name: name for name in ("sqrt", "floor", "ceil", "round", "roundeven", "copysign")}
_INTRINSICS |= {"abs": "fabs", "fma": "fmuladd", "population_count": "ctpop"}
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
_ON_BOOLEANS = {"add": "or", "max": "or", "mul": "and", "min": "and"}
_SIMPLE = ("add", "sub", "mul", "and", "or", "xor")
_WHOLE_NUMBER = re.compile(r"(?:splat \(\w+ )?(-?\d+)\)?")
OPERATIONS = (*_SIMPLE, *COMPARISONS, *_SHIFTS, *_INTRINSICS, *C_LIBRARY)
OPERATIONS += ("div", "rem", "min", "max", "neg", "not")


class Value(NamedTuple):
    """An LLVM register or literal, with its type and its number of lanes."""

    name: str
    dtype: np.dtype
    width: int = 1

    @property
    def whole_number(self) -> int | None:
        """The integer in every lane if this is such a literal, and otherwise None."""
        written = _WHOLE_NUMBER.fullmatch(self.name)
        return int(written[1]) if written else None

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


@cache
def type_of(dtype: np.dtype, width: int = 1) -> str:
    floats = {4: "float", 8: "double"}
    bits = 1 if dtype == BOOL else 8 * dtype.itemsize
    scalar = floats[dtype.itemsize] if dtype.kind == "f" else f"i{bits}"
    return scalar if width == 1 else f"<{width} x {scalar}>"


def literal(number: Any, dtype: DTypeLike = INT64, width: int = 1) -> Value:
    dtype = np.dtype(dtype)
    text = f"0x{np.float64(number).view(np.uint64):016X}" if dtype.kind == "f" else str(int(number))
    return Value(text if width == 1 else f"splat ({type_of(dtype)} {text})", dtype, width)


class Builder:
    """Collects the text of one function's body, an instruction at a time."""

    def __init__(self, x86: bool) -> None:
        self.x86, self.lines, self.names = x86, list[str](), 0
        self.declarations, self.variables = dict[str, None](), list[str]()

    def fresh(self) -> str:
        """Return an unused name for a register or a label."""
        self.names += 1
        return f"v{self.names}"

    def let(self, text: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {text}")
        return name

    def emit(self, text: str, like: Value, dtype: DTypeLike | None = None) -> Value:
        """Append an instruction whose result has the width of `like`, and by default its type."""
        return Value(self.let(text), np.dtype(dtype or like.dtype), like.width)

    def call(self, name: str, result: Value, *args: Value) -> Value:
        """Declare and call a function whose result has the type of `result`."""
        self.declarations[f"declare {result.type} @{name}({', '.join(a.type for a in args)})"] = (
            None
        )
        return self.emit(f"call {result.type} @{name}({', '.join(map(str, args))})", result)

    def intrinsic(self, name: str, *args: Value) -> Value:
        return self.call(f"llvm.{name}.{mangled(args[0])}", args[0], *args)

    def variable(self, first: Value) -> Value:
        """Return a mutable variable. It is put on the stack, and LLVM moves it to a register."""
        variable = first._replace(name=f"%{self.fresh()}")
        self.variables.append(f"{variable.name} = alloca {first.type}")
        self.assign(variable, first)
        return variable

    def assign(self, variable: Value, value: Value) -> None:
        self.lines.append(f"store {value}, ptr {variable.name}")

    def read(self, variable: Value) -> Value:
        return self.emit(f"load {variable.type}, ptr {variable.name}", variable)

    @contextmanager
    def inserting(self, place: int) -> Iterator[list[str]]:
        """Insert the instructions written in this context at an earlier line."""
        lines, self.lines = self.lines, []
        yield self.lines
        lines[place:place], self.lines = self.lines, lines

    @contextmanager
    def counting(self, stop: Value, step: int = 1) -> Iterator[Value]:
        """Write a loop from 0 up to `stop`, and yield its counter. It runs at least once."""
        place, head, end = self.variable(literal(0)), self.fresh(), self.fresh()
        self.lines += [f"br label %{head}", f"{head}:"]
        yield (count := self.read(place))
        following = self.emit(f"add nuw nsw {count}, {step}", stop)
        self.assign(place, following)
        more = self.apply("lt", following, stop)
        self.lines += [f"br {more}, label %{head}, label %{end}", f"{end}:"]

    def any_lane(self, x: Value) -> Value:
        name = f"llvm.vector.reduce.or.{mangled(x)}"
        return self.call(name, literal(0, BOOL), x) if x.width > 1 else x

    @contextmanager
    def if_any(self, condition: Value, repeat_from: str = "", rare: bool = False) -> Iterator[None]:
        condition, then, end = self.any_lane(condition), self.fresh(), self.fresh()
        odds = ', !prof !{!"branch_weights", i32 1, i32 100}' if rare else ""
        self.lines += [f"br {condition}, label %{then}, label %{end}{odds}", f"{then}:"]
        yield
        self.lines += [f"br label %{repeat_from or end}", f"{end}:"]

    def gather(self, addresses: str, like: Value) -> Value:
        """Load one number from each of a vector of addresses."""
        pointers, every = f"<{like.width} x ptr>", literal(1, BOOL, like.width)
        name = f"{like.type} @llvm.masked.gather.{mangled(like)}.v{like.width}p0"
        self.declarations[f"declare {name}({pointers}, i32, {every.type}, {like.type})"] = None
        arguments = f"{pointers} {addresses}, i32 {like.dtype.itemsize}, {every}"
        return self.emit(f"call {name}({arguments}, {like.type} poison)", like)

    def scatter(self, addresses: str, value: Value) -> None:
        """Store each lane of the value at its own address."""
        pointers, every = f"<{value.width} x ptr>", literal(1, BOOL, value.width)
        name = f"void @llvm.masked.scatter.{mangled(value)}.v{value.width}p0"
        self.declarations[f"declare {name}({value.type}, {pointers}, i32, {every.type})"] = None
        arguments = f"{value}, {pointers} {addresses}, i32 {value.dtype.itemsize}, {every}"
        self.lines.append(f"call {name}({arguments})")

    def shuffled(self, x: Value, lanes: Sequence[int]) -> Value:
        """Return the chosen lanes of a vector, as a scalar if there is only one."""
        if len(lanes) == 1:
            return Value(self.let(f"extractelement {x}, i32 {lanes[0]}"), x.dtype)
        order = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return Value(self.let(f"shufflevector {x}, {x.type} poison, {order}"), x.dtype, len(lanes))

    def across_lanes(self, operation: str, x: Value) -> Value:
        """Combine all of a vector's lanes into one number, a half at a time."""
        while x.width > 1:
            lanes, half = range(x.width), x.width // 2
            x = self.apply(
                operation, self.shuffled(x, lanes[:half]), self.shuffled(x, lanes[half:])
            )
        return x

    def spread(self, x: Value, width: int) -> Value:
        """Broadcast a scalar to a vector of this width."""
        if x.width == width:
            return x
        wide = x._replace(width=width)
        if x.name[0] != "%":
            return wide._replace(name=f"splat ({x})")
        first = self.emit(f"insertelement {wide.type} poison, {x}, i32 0", wide)
        return self.shuffled(first, [0] * width)

    def consecutive(self, first: Value, width: int) -> Value:
        """Return the vector first, first + 1, and so on."""
        steps = ", ".join(str(literal(lane, first.dtype)) for lane in range(width))
        return (
            self.apply("add", first, Value(f"<{steps}>", first.dtype, width))
            if width > 1
            else first
        )

    def cast(self, how: str, x: Value, dtype: DTypeLike) -> Value:
        """Apply the LLVM cast `how`, unless the two types are the same to LLVM."""
        to = type_of(np.dtype(dtype), x.width)
        return (
            x._replace(dtype=np.dtype(dtype))
            if to == x.type
            else self.emit(f"{how} {x} to {to}", x, dtype)
        )

    def convert(self, x: Value, dtype: np.dtype) -> Value:
        """Convert numbers to another type, as `astype` does in JAX."""
        signed, narrower = x.dtype.kind == "i", dtype.itemsize < x.dtype.itemsize
        if dtype.kind == "i" and x.whole_number in range(128):
            return literal(x.whole_number, dtype, x.width)
        if x.dtype.kind == "f" != dtype.kind:  # saturates, and NaN gives 0
            result, sign = x._replace(dtype=dtype), "s" if dtype.kind == "i" else "u"
            return self.call(f"llvm.fpto{sign}i.sat.{mangled(result)}.{mangled(x)}", result, x)
        if x.dtype.kind == "f":
            return self.cast("fptrunc" if narrower else "fpext", x, dtype)
        if dtype.kind == "f":
            return self.cast("sitofp" if signed else "uitofp", x, dtype)
        return self.cast("trunc" if narrower else "sext" if signed else "zext", x, dtype)

    def apply(self, name: str, *operands: Any) -> Value:
        """Write the named operation. Scalars and plain numbers are broadcast to match the rest."""
        typed = [x for x in operands if isinstance(x, Value)]
        dtype, width = typed[-1].dtype, max(x.width for x in typed)
        args = [
            self.spread(x if isinstance(x, Value) else literal(x, dtype), width) for x in operands
        ]
        a, b, floating = args[0], args[-1], dtype.kind == "f"
        name = _ON_BOOLEANS.get(name, name) if dtype == BOOL else name
        if name == "select":
            return self.emit(f"select {a}, {args[1]}, {b}", b)
        if name in COMPARISONS:
            sign = "" if name in ("eq", "ne") else "s" if dtype.kind == "i" else "u"
            test = f"fcmp {'u' if name == 'ne' else 'o'}" if floating else f"icmp {sign}"
            return self.emit(f"{test}{name} {a}, {b.name}", a, BOOL)
        if name in ("add", "mul") and 0 in (a.whole_number, b.whole_number):  # as in addresses
            return a if (a.whole_number == 0) == (name == "mul") else b
        if name in _SIMPLE or (floating and name in ("div", "rem")):
            return self.emit(f"{'f' if floating else ''}{name} {a}, {b.name}", a)
        if name in C_LIBRARY or name in _FALLBACKS:
            suffix = "f" if dtype.itemsize == 4 else ""
            return self._each_lane(_FALLBACKS.get(name, name) + suffix, args)
        if floating and name in ("min", "max"):
            return self._extreme(name, a, b)
        if floating and name == "neg":
            return self.emit(f"fneg {a}", a)
        if name in _INTRINSICS and (floating or name != "abs"):
            return self.intrinsic(_INTRINSICS[name], *args)
        return self._on_integers(name, a, b)

    def _on_integers(self, name: str, a: Value, b: Value) -> Value:
        """Write an operation on integers. As in XLA, no shift or division is undefined."""
        sign, bits = "s" if a.dtype.kind == "i" else "u", 8 * a.dtype.itemsize
        if name in ("min", "max"):
            return self.intrinsic(sign + name, a, b)
        if name in ("neg", "not"):
            return self.apply("sub", 0, a) if name == "neg" else self.apply("xor", a, -1)
        if name == "abs":
            return self.apply("max", a, self.apply("neg", a)) if sign == "s" else a
        if name in _SHIFTS and b.whole_number in range(bits):
            return self.emit(f"{_SHIFTS[name]} {a}, {b.name}", a)
        if name in _SHIFTS:  # LLVM leaves a shift by the whole width undefined
            amount = self.intrinsic("umin", b, literal(bits - 1, b.dtype, b.width))
            shifted = self.emit(f"{_SHIFTS[name]} {a}, {amount.name}", a)
            kept = name == "shift_right_arithmetic"
            return (
                shifted if kept else self.apply("select", self.apply("eq", amount, b), shifted, 0)
            )
        if 0 < (b.whole_number or 0) < 2 ** (bits - 1):
            return self.emit(f"{sign}{name} {a}, {b.name}", a)
        by_zero = trap = self.apply("eq", b, 0)
        if sign == "s":
            least = self.apply("eq", a, -(2 ** (bits - 1)))
            trap = self.apply("or", trap, self.apply("and", least, self.apply("eq", b, -1)))
        result = self.emit(f"{sign}{name} {a}, {self.apply('select', trap, 1, b).name}", a)
        return self.apply("select", by_zero, -1 if name == "div" else a, result)

    def _extreme(self, name: str, a: Value, b: Value) -> Value:
        """Write the min or max of floats, such that NaN propagates and −0 < 0.

        x86's own instructions return their second operand in those cases, so both orders are used.
        """
        for fixed, other in ((b, a), (a, b)):  # against most constants, one comparison is enough
            if "0x" in fixed.name and fixed.name[0] != "%" and _wins_ties(name, fixed.name):
                keeps = self.emit(
                    f"fcmp u{'lt' if name == 'min' else 'gt'} {other}, {fixed.name}", a, BOOL
                )
                return self.apply("select", keeps, other, fixed)
        if not self.x86:
            return self.intrinsic(f"{name}imum", a, b)
        word, test = f"i{a.dtype.itemsize}", "lt" if name == "min" else "gt"
        one, other = (
            self.cast("bitcast", self.apply("select", self.apply(test, x, y), x, y), word)
            for x, y in ((a, b), (b, a))
        )
        bits = self.apply("or" if name == "min" else "and", one, other)
        if name == "max":
            unordered = self.emit(f"fcmp uno {a}, {b.name}", a, BOOL)
            bits = self.apply("or", bits, self.cast("sext", unordered, word))
        return self.cast("bitcast", bits, a.dtype)

    def _each_lane(self, function: str, args: list[Value]) -> Value:
        """Call a function of the C library once for each lane."""
        if (result := args[0]).width == 1:
            return self.call(function, result, *args)
        for lane in range(result.width):
            value = self._each_lane(function, [self.shuffled(x, [lane]) for x in args])
            result = self.emit(f"insertelement {result}, {value}, i32 {lane}", result)
        return result


def _wins_ties(extreme: str, text: str) -> bool:
    """Say whether a float literal is no NaN, and is the right result of any tie with it."""
    number = np.uint64(int(text.partition("0x")[2][:16], 16)).view(np.float64)
    return bool(abs(number) > 0 or (number == 0 and np.signbit(number) == (extreme == "min")))


def mangled(x: Value) -> str:
    """Return a value's type as the names of LLVM's intrinsics spell it, such as "v8f32"."""
    scalar = f"f{8 * x.dtype.itemsize}" if x.dtype.kind == "f" else type_of(x.dtype)
    return scalar if x.width == 1 else f"v{x.width}{scalar}"
