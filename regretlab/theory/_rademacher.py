"""Sequential Rademacher complexity of a finite class (Rakhlin, Sridharan and Tewari, 2010).

Rad_n is the largest E max_f Σ_t ε_t f(x_t) over rules that pick x_t before the fair sign ε_t.
It is not divided by n. A class is a `table` [points, functions] of values f(x) in [0, 1].
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regretlab._util.errors import InputError
from regretlab.theory._arguments import probability, whole
from regretlab.theory._arithmetic import Floats, each
from regretlab.theory._bounds import tuned_bound

MAX_BRANCHES = 4_000_000  # (state, point, sign) triples that the exact recursion may visit
MAX_ENTRIES = 50_000_000  # counts held for those branches
MAX_PRODUCTS = 4_000_000_000  # multiplications to score the final states
BLOCK_SIZE = 2**18  # running sums held at once by the Monte Carlo estimate


class LowerBoundEstimate(NamedTuple):
    """A Monte Carlo estimate of a lower bound on the complexity, not of the complexity itself."""

    lower_bound: Floats
    standard_error: Floats


def sequential_rademacher(table: ArrayLike, rounds: ArrayLike) -> Floats:
    """Return the exact sequential Rademacher complexity of a finite class of functions.

    This is the largest E max_f Σ_t ε_t f(x_t) over rules that pick the point x_t before the fair
    sign ε_t. It is not divided by n. It is computed by backward induction, and a problem that is
    too large for that is refused at once.

    Args:
        table: [points, functions], the value in [0, 1] of each function at each point.
        rounds: the number of rounds n.
    """
    moves, n = _distinct_moves(_distinct_functions(table)), whole("rounds", rounds)
    if not moves.size:
        return np.zeros(n.shape)[()]
    horizon = int(n.max(initial=1))
    _check_size(len(moves), moves.shape[1], horizon)
    states, children = _reachable_states(len(moves), horizon)

    def induct(n: float) -> float:
        counts = states[int(n)].astype(np.float64)
        value = np.full(len(counts), -np.inf)
        for function in moves.T:
            np.maximum(value, counts @ function, out=value)
        for child in reversed(children[: int(n)]):
            value = value[child].mean(axis=1).max(axis=1)
        return value[0]

    return each(induct, n)


def sequential_rademacher_upper(table: ArrayLike, rounds: ArrayLike) -> Floats:
    """Return √(n ln|F|/2), an upper bound on `sequential_rademacher`.

    |F| is the number of distinct functions in the table.

    Args:
        table: [points, functions], the value in [0, 1] of each function at each point.
        rounds: the number of rounds n.
    """
    return tuned_bound(np.log(_distinct_functions(table).shape[1]), rounds)


def sequential_rademacher_lower(
    table: ArrayLike, rounds: ArrayLike, *, draws: int = 4096, seed: int = 0
) -> LowerBoundEstimate:
    """Estimate a lower bound on `sequential_rademacher`, by simulating one fixed rule.

    The rule picks the point on which the functions now in the lead disagree most.

    Args:
        table: [points, functions], the value in [0, 1] of each function at each point.
        rounds: the number of rounds n.
        draws: the number of random sign sequences to average over; 4,096 by default.
        seed: the seed of those sequences; 0 by default.

    Returns:
        The estimate `.lower_bound` and its `.standard_error`, each shaped like `rounds`.
    """
    functions, n = _distinct_functions(table), whole("rounds", rounds)
    whole("seed", seed, least=0)
    draws, seed = int(whole("draws", draws, least=2)), int(seed)  # a float would round a large seed
    centred = functions - functions.mean(axis=1, keepdims=True)  # same mean, less noise
    block = max(1, BLOCK_SIZE // max(centred.shape))
    sizes = np.diff([*range(0, draws, block), draws])
    mean, error = np.empty(n.shape), np.empty(n.shape)
    for i in np.ndindex(n.shape):
        generator = np.random.default_rng(seed)
        maxima = np.concatenate(
            [_simulate_maxima(centred, int(n[i]), size, generator) for size in sizes]
        )
        mean[i], error[i] = maxima.mean(), maxima.std(ddof=1) / np.sqrt(draws)
    return LowerBoundEstimate(mean[()], error[()])


def _simulate_maxima(
    table: Floats, rounds: int, draws: int, generator: np.random.Generator
) -> Floats:
    """Play the fixed rule on `draws` sign sequences, and return the largest final sum of each."""
    sums, squares = np.zeros((draws, table.shape[1])), table**2
    spread = np.ptp(table, axis=1).max() or 1.0
    for left in range(rounds, 0, -1):
        rate = np.sqrt(2 * np.log(table.shape[1]) / left) / spread
        weights = np.exp(rate * (sums - sums.max(axis=1, keepdims=True)))
        weights /= weights.sum(axis=1, keepdims=True)
        points = np.argmax(weights @ squares.T - (weights @ table.T) ** 2, axis=1)
        sums += generator.choice([-1.0, 1.0], size=(draws, 1)) * table[points]
    return sums.max(axis=1)


def _distinct_functions(table: ArrayLike) -> Floats:
    table = probability("table", table)
    if table.ndim != 2 or table.size == 0:
        raise InputError(f"table must be [points, functions], got shape {table.shape}")
    return np.unique(table, axis=1)


def _distinct_moves(table: Floats) -> Floats:
    """Return the rows of the table that differ in their effect on the complexity.

    The signs are fair, so shifting or negating a row changes nothing.
    """
    rows = table - table[:, :1]
    rows = rows[rows.any(axis=1)]
    leading = rows[np.arange(len(rows)), np.argmax(rows != 0, axis=1)]
    return np.unique(rows * np.sign(leading)[:, None], axis=0)


def _check_size(points: int, functions: int, rounds: int) -> None:
    branches = 0
    for t in range(rounds):
        branches += 2 * points * _state_count(points, t)
        products = _state_count(points, t + 1) * points * functions
        if branches > min(MAX_BRANCHES, MAX_ENTRIES // points) or products > MAX_PRODUCTS:
            raise InputError(
                f"the exact sequential Rademacher complexity is too large to compute: {points} "
                f"distinct points and {functions} functions allow rounds up to {t}, got {rounds}. "
                "Use sequential_rademacher_lower and sequential_rademacher_upper"
            )


def _state_count(points: int, t: int) -> int:
    """Count the points of the integer lattice on which a walk of t unit steps can end."""
    return sum(
        math.comb(points - 1, j) * math.comb(t - j + points, points)
        for j in range(min(t, points - 1) + 1)
    )


def _reachable_states(
    points: int, rounds: int
) -> tuple[list[NDArray[np.int16]], list[NDArray[np.intp]]]:
    """Return each round's states [states, points] and their successors [states, sign, point].

    A state is the net sign that each point has received, so equal states merge exactly.
    """
    steps = np.stack([np.eye(points, dtype=np.int16), -np.eye(points, dtype=np.int16)])
    states, children = [np.zeros((1, points), dtype=np.int16)], []
    for _ in range(rounds):
        moved = (states[-1][:, None, None] + steps).reshape(-1, points)
        as_bytes = moved.view(f"V{moved[0].nbytes}").ravel()  # far faster than unique(axis=0)
        _, first, child = np.unique(as_bytes, return_index=True, return_inverse=True)
        states.append(moved[first])
        children.append(child.reshape(-1, 2, points))
    return states, children
