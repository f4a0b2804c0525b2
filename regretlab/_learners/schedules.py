"""Helpers for parameters that may be tuned by theory, or may follow a schedule."""

from collections.abc import Callable
from typing import Any

import numpy as np

from regretlab import Decay, InputError, NoBound, Setting, Tuned
from regretlab._maths.value import Array, Field, Numbers, Numeric

_ROUNDS_PER_PASS = 2**16


class Tunable(Field[Numbers | Tuned, Array]):
    """A `Number` that theory can tune. Until `for_setting` has run, it may still be `Tuned`."""


class Rate(Field[Numbers | Tuned | Decay, Array]):
    """A `Tunable` that may follow a schedule, declared with `field(schedule=True)`."""


def left_to_theory(value: object) -> bool:
    """Return whether a parameter was left out or given as `Tuned`."""
    return value is None or isinstance(value, Tuned)


def cost_in_use(given: Numeric | Decay, best: Numeric, cost: Callable[[Any], Numeric]) -> Numeric:
    """Return the complexity C of the given share if it is finite, or else of the `best` share."""
    if left_to_theory(given):
        return cost(best)
    given_cost = cost(given)
    return np.where(np.isfinite(given_cost), given_cost, cost(best))


def rate_at(rate: Numeric | Decay, t: Numeric) -> Numeric:
    """Return the value in round t of a number or a `Decay`. An untuned parameter is refused."""
    if left_to_theory(rate):
        raise InputError(
            "a parameter that is left out or Tuned needs a horizon, which only simulate knows: "
            "give it a number to step the forecaster yourself"
        )
    return rate(t) if isinstance(rate, Decay) else rate


def total_rate(rate: Numeric | Decay, t: np.ndarray) -> Numeric:
    """Return the sum of a rate's values in rounds 1 to t."""
    return running_sum(rate, t) if isinstance(rate, Decay) else rate * t


def delay_factor(setting: Setting) -> float:
    """Return the factor by which late feedback multiplies the horizon, in bounds and tuning.

    It is b + 2d, for updates every b rounds and a delay of d.
    """
    return 1 + 2 * setting.staleness


def require_constant_if_late(setting: Setting, *rates: object) -> None:
    if setting.staleness and any(isinstance(rate, Decay) for rate in rates):
        raise NoBound("the bound for late feedback does not cover a Decay")


def running_sum(term: Callable[[np.ndarray], Numeric], t: np.ndarray, first: int = 1) -> np.ndarray:
    """Return term(first) + … + term(t) for each t, in host memory that does not grow with t."""
    t = np.atleast_1d(t)
    sums = np.zeros(np.broadcast_shapes(np.shape(term(np.array([first], float))), t.shape))
    for start in range(first, int(t.max()) + 1, _ROUNDS_PER_PASS):
        rounds = np.arange(start, min(start + _ROUNDS_PER_PASS, t.max() + 1), dtype=float)
        partial = np.cumsum(term(rounds), axis=-1)
        reached = np.clip(t - start, 0, len(rounds) - 1).astype(int)
        sums += np.where(t >= start, partial[..., reached], 0)
    return sums
