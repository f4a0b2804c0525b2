"""Arithmetic on float64 arrays that gives limits, and no warnings, at 0 and infinity."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def times(a: ArrayLike, b: ArrayLike) -> Floats:
    """Return a·b, where 0·∞ = 0."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.where(np.equal(a, 0) | np.equal(b, 0), 0.0, np.multiply(a, b))[()]


def over(a: ArrayLike, b: ArrayLike) -> Floats:
    """Return a/b for b ≥ 0, where 0/0 = 0, a/0 = ∞ and ∞/∞ = ∞."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(np.equal(a, 0) | np.isinf(a), a, np.divide(a, b))[()]


def log(x: ArrayLike) -> Floats:
    """Return ln x, where ln 0 = −∞."""
    with np.errstate(divide="ignore"):
        return np.log(x)


def each(function: Callable[..., float], *arguments: Floats) -> Floats:
    """Apply a function of numbers to every element of arrays of one shape."""
    values = [function(*numbers) for numbers in zip(*(x.flat for x in arguments), strict=True)]
    return np.array(values, dtype=np.float64).reshape(arguments[0].shape)[()]
