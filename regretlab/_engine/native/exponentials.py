"""Exponentials and logarithms, as formulas that vectorise.

Errors in units of the last place, measured over the whole range in both precisions with fused
multiply-add: log and log1p are within 0.9, exp within 1.1, expm1 within 2 and tanh within 3.
Subnormal numbers count as zero, as they do in XLA.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from regretlab._engine.native.graph import Node, Operand, constant, op, seldom, where

_LN2 = math.log(2)
_LN2_ROUNDING = 2.3190468138462996e-17  # ln 2 − _LN2
_EXPM1_SATURATES = 40


class _Format(NamedTuple):
    """The layout of a floating-point type, and how many terms its polynomials need."""

    word: type[np.unsignedinteger]  # of the same size
    fraction: int  # bits
    bias: int
    least_log: float  # the extreme floats whose exponential is a normal number
    greatest_log: float
    exp_terms: int
    log_terms: int

    @property
    def ln2(self) -> tuple[float, float]:
        """ln 2 in two parts. The first is so short that its product with an exponent is exact."""
        scale = 2 ** (self.fraction - self.bias.bit_length() - 1)
        high = round(_LN2 * scale) / scale
        return high, _LN2 - high + _LN2_ROUNDING


_FORMATS = {
    4: _Format(np.uint32, 23, 127, -87.33654, 88.72283, exp_terms=5, log_terms=4),
    8: _Format(
        np.uint64, 52, 1023, -708.3964185322641, 709.782712893384, exp_terms=11, log_terms=8
    ),
}


@cache
def economised(series: tuple[float, ...], reach: float, terms: int) -> list[float]:
    """Shorten a power series on ±reach to `terms`, by dropping its highest Chebyshev components."""
    scales = reach ** np.arange(len(series))
    dropped = chebyshev.poly2cheb(series * scales)
    dropped[:terms] = 0
    return list((series - chebyshev.cheb2poly(dropped) / scales)[:terms])


def fma(a: Operand, b: Operand, c: Operand) -> Node:
    return op("fma", a, b, c)


def polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    """Evaluate a polynomial by Horner's rule. Its coefficients start with the constant term."""
    total = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _reduced_exp(x: Node, bias: int = 0) -> tuple[Node, Node]:
    """Return k + bias in a float's exponent bits, and exp(r) − 1, where x = k ln 2 + r."""
    form = _FORMATS[x.dtype.itemsize]
    shifter, (high, low) = 1.5 * 2**form.fraction + bias, form.ln2
    shifted = fma(x, 1 / _LN2, shifter)  # its last bits are k
    k = shifted - shifter
    r = fma(k, -low, fma(k, -high, x))
    series = tuple(1 / math.factorial(n + 2) for n in range(16))
    terms, square = economised(series, _LN2 / 2, form.exp_terms), r * r
    even, odd = (polynomial(square, terms[first::2]) for first in (0, 1))  # two short chains
    return shifted.bits_as(form.word) << form.fraction, fma(square, fma(odd, r, even), r)


def _scaled(value: Node, exponent: Node) -> Node:
    """Multiply by 2^k, given k already shifted into the exponent bits."""
    return (value.bits_as(exponent.dtype) + exponent).bits_as(value.dtype)


def exp(x: Node) -> Node:
    """Return e^x. At the least x that is kept, the scale 2^k has no bits set, and so is zero."""
    form = _FORMATS[x.dtype.itemsize]
    exponent, rest = _reduced_exp(x.max(-form.bias * _LN2), form.bias)
    scale = exponent.bits_as(x.dtype)
    huge = _scaled(1 + rest, exponent - (form.bias << form.fraction))
    huge = where(x <= form.greatest_log, huge, np.inf)
    return seldom(x > form.greatest_log - 1, huge, fma(rest, scale, scale))


def expm1(x: Node) -> Node:
    exponent, rest = _reduced_exp(x)
    power = _scaled(constant(1, x.dtype), exponent)
    value = where(x.eq(0), x, fma(power, rest, power - 1))
    return where(x < _EXPM1_SATURATES, where(x < -_EXPM1_SATURATES, -1, value), exp(x))


def _reduced_log(x: Node) -> tuple[Node, Node, Node, Node]:
    """Return k, f, s and r, where x = 2^k (1 + f), s = f/(2 + f) and ln(1 + f) = s (2 + r)."""
    form = _FORMATS[x.dtype.itemsize]
    one, root, shifter = (
        int(x.dtype.type(value).view(form.word)) for value in (1, 0.5**0.5, 2.0**form.fraction)
    )
    bits = x.bits_as(form.word) + (one - root)
    k = (bits >> form.fraction | shifter).bits_as(x.dtype) - (2.0**form.fraction + form.bias)
    f = ((bits & 2**form.fraction - 1) + root).bits_as(x.dtype) - 1
    s, series = f / (2 + f), tuple(2 / (2 * n + 3) for n in range(14))
    return k, f, s, s * s * polynomial(s * s, economised(series, 0.0295, form.log_terms))


def log(x: Node, correction: Node | None = None) -> Node:
    """Return ln x + correction."""
    (k, f, s, rest), (high, low) = _reduced_log(x), _FORMATS[x.dtype.itemsize].ln2
    half_square = 0.5 * f * f
    small = k * low if correction is None else fma(k, low, correction)
    value = fma(k, high, f - (half_square - fma(s, half_square + rest, small)))
    tiny = np.finfo(x.dtype).tiny  # a GPU does not flush subnormal float64 numbers itself
    otherwise = where(x < tiny, where(x > -tiny, constant(-np.inf, x.dtype), np.nan), x)
    return where((x >= tiny) & (x < np.inf), value, otherwise)


def negative_log(x: Node, offset: float) -> Node:
    """Return offset − ln x for a positive finite x, in half the operations that `log` takes."""
    k, _, s, rest = _reduced_log(x)
    return fma(s, -2 - rest, fma(k, -_LN2, offset))


def log_parts(x: Node) -> tuple[Node, Node]:
    """Return ln x for a positive finite x, and most of the error made in rounding it."""
    (k, f, s, rest), (high, low) = _reduced_log(x), _FORMATS[x.dtype.itemsize].ln2
    half_square = 0.5 * f * f
    error = fma(s, half_square + rest, k * low) - fma(0.5 * f, f, -half_square)
    total = k * high
    for term in (f, -half_square):  # each is smaller than the total, unless that is 0
        total, error = total + term, error + (term - ((total + term) - total))
    return total + error, error - ((total + error) - total)


def log1p(x: Node) -> Node:
    rounded = 1 + x
    return where(rounded.eq(1), x, log(rounded, (x - (rounded - 1)) / rounded))


def tanh(x: Node) -> Node:
    rest = expm1(-2 * op("abs", x))
    return op("copysign", rest / (rest + 2), x)


def logaddexp(x: Node, y: Node) -> Node:
    gap = x - y
    return where(gap.eq(gap), x.max(y) + log1p(exp(-op("abs", gap))), x + y)
