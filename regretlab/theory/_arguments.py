"""Checks on the formulas' arguments. An argument name has the same rule in every formula."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from regretlab._util.errors import InputError
from regretlab.theory._arithmetic import Floats


def floats(name: str, value: ArrayLike) -> Floats:
    try:
        return np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a number or an array of numbers, got {value!r}") from None


def require(name: str, values: Floats, valid: ArrayLike, rule: str) -> Floats:
    """Return `values`, or raise an InputError that names the first one that is not `valid`."""
    if not np.all(valid):
        offender = np.broadcast_to(values, np.shape(valid))[np.logical_not(valid)][0]
        raise InputError(f"{name} must be {rule}, got {offender:.15g}")
    return values


def whole(name: str, value: ArrayLike, least: int = 1, most: float = np.inf) -> Floats:
    x = floats(name, value)
    valid = np.isfinite(x) & (x == np.floor(x)) & (x >= least)
    require(name, x, valid, f"a whole number of at least {least}")
    return require(name, x, x <= most, f"at most {most:,} for this exact computation")


def finite(name: str, value: ArrayLike) -> Floats:
    x = floats(name, value)
    return require(name, x, np.isfinite(x), "finite")


def non_negative(name: str, value: ArrayLike) -> Floats:
    """Return `value` as floats that are at least 0. Infinity is allowed."""
    x = floats(name, value)
    return np.abs(require(name, x, x >= 0, "at least 0"))  # abs turns -0.0 into 0.0


def positive(name: str, value: ArrayLike) -> Floats:
    x = floats(name, value)
    return require(name, x, (x > 0) & np.isfinite(x), "positive and finite")


def probability(name: str, value: ArrayLike) -> Floats:
    x = floats(name, value)
    return np.abs(require(name, x, (x >= 0) & (x <= 1), "between 0 and 1"))


def vector(name: str, values: Floats) -> Floats:
    if values.ndim != 1 or values.size == 0:
        raise InputError(f"{name} must be a non-empty list of numbers, got shape {values.shape}")
    return values


_RULES: dict[str, Callable[[str, ArrayLike], Floats]] = {
    **dict.fromkeys(["rounds", "experts", "first"], whole),
    **dict.fromkeys(["switches", "seen", "features", "run"], partial(whole, least=0)),
    **dict.fromkeys(["complexity", "beta", "best_loss", "width"], non_negative),
    **dict.fromkeys(["alpha", "delta", "means"], probability),
    **dict.fromkeys(["scale", "prior_variance"], positive),
    "mean": finite,
    "variance": lambda name, value: non_negative(name, finite(name, value)),
}


def checked(**given: ArrayLike) -> tuple[Floats, ...]:
    """Check each argument by the rule for its name, and broadcast them all to one shape."""
    arguments = {name: _RULES[name](name, value) for name, value in given.items()}
    try:
        return tuple(np.broadcast_arrays(*arguments.values()))
    except ValueError:
        shapes = ", ".join(f"{name} {x.shape}" for name, x in arguments.items())
        raise InputError(f"these shapes do not broadcast together: {shapes}") from None


def sequence_class(
    rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """Return the checked n, q and k, with k capped at the switches that a sequence can make."""
    n, q, k = checked(rounds=rounds, experts=experts, switches=switches)
    return n, q, np.where(q > 1, np.minimum(k, n - 1), 0.0)
