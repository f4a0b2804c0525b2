"""Sines, powers, the error function and its inverse, as formulas that vectorise.

Each formula covers the usual arguments. The rest take a branch that runs only when it is needed.
Errors in units of the last place, measured in both precisions with fused multiply-add: sin, cos and
erf are within 2.5, pow within 4 and erf_inv within 10.
"""

import math
from collections.abc import Callable

import numpy as np

from regretlab._engine.native.exponentials import (
    economised,
    exp,
    fma,
    log_parts,
    negative_log,
    polynomial,
)
from regretlab._engine.native.graph import Node, op, seldom, where

# π/2 in three parts. The first two have 33 bits, so their products with a count of turns are exact.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)
_LARGEST_ANGLE = 1e6
_LARGEST_POWER = 32  # the exponent magnifies the rounding of the logarithm
_POWER_ERROR, _SPARE_BITS = 4, 16  # units in the last place; the zeros that end a short number
_ERF_SATURATES, _ERF_SLOPE_LESS_ONE = 6, 0.1283791670955126  # erf's slope at 0 is 2/√π
# exp(x²)·erfc(x) for x in [1, 6], interpolated at Chebyshev nodes in 9.6/(x + 2) − 2.2.
_SCALED_ERFC = (
    *(0.22142954022993183, 0.16189356804102498, 0.03856057042517875),
    *(0.005588816281840148, 0.00019713917780504528, -8.079220427446309e-05),
    *(-7.3405185545281365e-06, 1.9795619117948376e-06, 1.6350179331888476e-07),
    *(-7.00535615043276e-08, -5.937642934649013e-10, 2.6248030731791732e-09),
    *(-2.6260417449824267e-10, -7.45510449620631e-11, 1.8386753405993422e-11),
    4.4133850329466983e-13,
)

# erf_inv(x)/x as polynomials in w = −ln(1 − x²), lowest power first. They are from Giles,
# "Approximating the erfinv function" (2010), as XLA has them.
_CENTRE = (  # in w − 3.125, for w < 6.25
    *(1.6536545626831027356, 0.24015818242558961693, -0.0060336708714301490533),
    *(-0.00074070253416626697512, 0.0001867342080340571352, -1.3882523362786468719e-05),
    *(-1.3654692000834678645e-06, 4.2347877827932403518e-07, -2.9070369957882005086e-08),
    *(-4.1126339803469836976e-09, 1.051212273321532285e-09, -5.4154120542946279317e-11),
    *(-1.2975133253453532498e-11, 2.6335093153082322977e-12, -8.1519341976054721522e-14),
    *(-4.0545662729752068639e-14, 6.6376381343583238325e-15, 2.0972767875968561637e-17),
    *(-1.333171662854620906e-16, 1.115787767802518096e-17, 1.2858480715256400167e-18),
    *(-1.685059138182016589e-19, -3.6444120640178196996e-21),
)
_TAIL = (  # in √w − 3.25, for w < 16
    *(3.0838856104922207635, 1.0052589676941592334, 0.005370914553590063617),
    *(-0.0037512085075692412107, 0.0024914420961078508066, -0.0016882755560235047313),
    *(0.00095328937973738049703, -0.0003550375203628474796, 2.4031110387097893999e-05),
    *(6.8284851459573175448e-05, -4.7318229009055733981e-05, 1.2475304481671778723e-05),
    *(2.9234449089955446044e-06, -4.013867526981545969e-06, 1.5027403968909827627e-06),
    *(1.8239629214389227755e-08, -2.7517406297064545428e-07, 9.0756561938885390979e-08),
    2.2137376921775787049e-09,
)
_FAR_TAIL = (  # in √w − 5
    *(4.8499064014085844221, 1.0103004648645343977, -0.00013871931833623122026),
    *(-0.00021503011930044477347, 7.5995277030017761139e-05, -1.9681778105531670567e-05),
    *(4.5260625972231537039e-06, -9.9298272942317002539e-07, 2.2900482228026654717e-07),
    *(-6.7711997758452339498e-08, 2.9147953450901080826e-08, -1.4960026627149240478e-08),
    *(7.6157012080783393804e-09, -3.7894654401267369937e-09, 1.5076572693500548083e-09),
    *(-2.5556418169965252055e-10, -2.7109920616438573243e-11),
)


def _in_float64(function: Callable[..., Node]) -> Callable[..., Node]:
    """Make a formula compute in float64, and round its result to the type of its arguments."""

    def widened(*args: Node, **options: int) -> Node:
        return function(*(x.to(np.float64) for x in args), **options).to(args[0].dtype)

    return widened


@_in_float64
def sine(x: Node, quarter_turns: int = 0) -> Node:
    """Return sin(x + quarter_turns·π/2), from the remainder of x after whole quarter turns."""
    shifter = 1.5 * 2**52
    shifted = fma(x, 2 / math.pi, shifter)  # its last bits count the turns
    rest = x
    for part in _HALF_PI:
        rest = fma(shifted - shifter, -part, rest)
    square = rest * rest
    sine_terms = [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)]
    cosine_terms = [(-1) ** n / math.factorial(2 * n) for n in range(9)]
    of_rest = fma(rest * square, polynomial(square, sine_terms), rest)
    turns = shifted.bits_as(np.uint64) + quarter_turns
    size = where((turns & 1).eq(0), of_rest, polynomial(square, cosine_terms))
    value = (size.bits_as(np.uint64) ^ (turns & 2) << 62).bits_as(x.dtype)
    value = value if quarter_turns else where(x.eq(0), x, value)
    by_library = op("c_cos" if quarter_turns else "c_sin", x)
    return seldom(~(op("abs", x) <= _LARGEST_ANGLE), by_library, value)


def power(x: Node, y: Node) -> Node:
    """Return x to the power y, exactly if that has at most 37 significant bits, as 2.0**k does."""
    return _power(x, y, mends_last_bits=x.dtype.itemsize == 8)  # rounding mends a float32


def _nearly_short(x: Node) -> Node:
    """Say whether rounding errors may have made x just miss a number that ends in zero bits."""
    last_bits = (x.bits_as(np.uint64) + _POWER_ERROR) & 2**_SPARE_BITS - 1
    return (last_bits <= 2 * _POWER_ERROR) & last_bits.ne(_POWER_ERROR)


@_in_float64
def _power(x: Node, y: Node, mends_last_bits: bool) -> Node:
    """Return exp(y ln x), with the logarithm and the product carried in two floats each."""
    high, low = log_parts(x)
    product = y * high
    error = fma(y, low, fma(y, high, -product))
    rough = exp(product)
    value = fma(rough, error, rough)
    is_zero = x.bits_as(np.uint64).eq(0) & (y > 0)
    usual = (
        (x >= np.finfo(float).tiny)
        & (op("abs", y) <= _LARGEST_POWER)
        & (op("abs", product) < 600)
        & (x < np.inf)
    )
    if mends_last_bits:
        usual &= ~_nearly_short(value)
    return seldom(~(usual | is_zero), op("c_pow", x, y), where(is_zero, 0, value))


def erf(x: Node) -> Node:
    """Return erf(x), from its power series for |x| < 1 and from the scaled erfc beyond that."""
    is_float64 = x.dtype.itemsize == 8
    series = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(1, 24)]
    series = [_ERF_SLOPE_LESS_ONE, *(term * (1 + _ERF_SLOPE_LESS_ONE) for term in series)]
    near = fma(x, polynomial(x * x, economised(tuple(series), 1, 16 if is_float64 else 9)), x)
    size = op("abs", x).min(_ERF_SATURATES)
    terms = _SCALED_ERFC if is_float64 else economised(_SCALED_ERFC, 1, 8)
    far = 1 - exp(-(size * size)) * polynomial(9.6 / (size + 2) - 2.2, terms)
    return where(size < 1, near, op("copysign", far, x))


def erf_inv(x: Node) -> Node:
    inside = fma(-x, x, 1)
    centred = negative_log(inside, -3.125)
    terms = _CENTRE if x.dtype.itemsize == 8 else economised(_CENTRE, 3.125, 10)
    even, odd = (polynomial(centred * centred, terms[first::2]) for first in (0, 1))
    root = op("sqrt", negative_log((1 - x) * (1 + x), 0))  # exact even without a fused multiply-add
    tail = where(root < 4, polynomial(root - 3.25, _TAIL), polynomial(root - 5, _FAR_TAIL))
    tail = where(inside > 0, tail, where(inside.eq(0), np.inf, inside * np.nan))
    return x * seldom(~(inside > math.exp(-6.25)), tail, fma(odd, centred, even))
