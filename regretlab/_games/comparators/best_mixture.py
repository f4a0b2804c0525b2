"""Finds the best fixed mixture of experts' advice, with a bound on how far from best it is."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import nnls
from scipy.special import xlog1py, xlogy

from regretlab._games.comparators.piecewise import least_piecewise
from regretlab._maths.arrays import as_numbers, pairing_problem
from regretlab._protocol.losses import Loss
from regretlab._util.errors import InputError

MOST_EXPERTS = 2_000
_MOST_STEPS = 200
_CELLS_AT_ONCE = 2**17
_TOLERANCE = 1e-11  # on the duality gap, relative to the loss


_Solution = tuple[np.ndarray, float, float]  # the weights, their total loss, and the gap


class BestMixture(NamedTuple):
    """The best constant weights in hindsight. No mixture loses less than `loss - gap`."""

    weights: np.ndarray  # [experts], on the simplex
    loss: float
    gap: float


def best_mixture(
    advice: ArrayLike, outcomes: ArrayLike, loss: str | Loss = "square"
) -> BestMixture:
    """Return the constant weights whose weighted mean of the advice has the least total loss.

    The search takes at most a few dozen steps, each of O(nq²) time for n rounds and q experts.

    Args:
        advice: the experts' predictions [rounds, experts]. NaN marks an expert that is asleep,
            whose advice is taken to be the mean of the others'.
        outcomes: the values [rounds] that they tried to predict.
        loss: "square" (the default), "absolute", "percentage", "log" or a `Pinball`.

    Returns:
        A named tuple of `weights` [experts], their total `loss`, and a `gap` such that no mixture
        loses less than `loss - gap`. The gap comes from a feasible point of the dual problem, so up
        to rounding it holds whether or not the search converged.

    Raises:
        InputError: a value is outside the loss's domain, nobody is awake in a round, every mixture
            has infinite loss, or there are more than 2,000 experts.

    Example:
        >>> import regretlab as rl
        >>> rl.best_mixture([[0, 4], [4, 8]], outcomes=[1, 5]).weights.round(6).tolist()
        [0.75, 0.25]
    """
    return best_mixtures(advice, outcomes, np.zeros(1, int), [Loss.of(loss)])[0]


def best_mixtures(
    advice: ArrayLike, outcomes: ArrayLike, starts: np.ndarray, losses: Sequence[Any]
) -> list[BestMixture]:
    """Return the best mixture for each of several tables, stacked and beginning at `starts`.

    `losses` has one loss function for each table, all of the same class.
    """
    advice, outcomes = _checked_table(advice, outcomes)
    solutions: Iterable[_Solution]
    if losses[0].name == "log":
        solutions = map(_least_log, np.split(advice, starts[1:]), np.split(outcomes, starts[1:]))
    else:
        errors = advice - outcomes[:, None]  # as weights sum to 1, errors mix like advice
        if losses[0].name == "percentage":
            _refuse_rounds(outcomes == 0, "percentage loss divides by the outcome, which is 0")
            errors /= np.abs(outcomes)[:, None]
        if losses[0].name == "square":
            solutions = map(_least_square, np.split(errors, starts[1:]))
        else:
            solutions = _least_piecewise(errors, starts, np.array([*map(_slopes, losses)]))
    return [
        BestMixture(w, float(total), float(min(max(gap, 0), total))) for w, total, gap in solutions
    ]


def _least_piecewise(errors: np.ndarray, starts: np.ndarray, slopes: np.ndarray) -> list[_Solution]:
    """Solve each table, batching those of similar length after padding them with zero errors."""
    lengths = np.diff(starts, append=len(errors))
    pending, solutions = np.argsort(-lengths), dict[int, _Solution]()
    while len(pending):
        rows = np.arange(lengths[pending[0]])
        tables_at, pending = np.split(
            pending, [max(1, _CELLS_AT_ONCE // (len(rows) * errors.shape[1]))]
        )
        tables = errors.take(starts[tables_at, None] + rows, axis=0, mode="clip")
        tables[rows >= lengths[tables_at, None]] = 0
        solved = least_piecewise(tables, slopes[tables_at, :1], slopes[tables_at, 1:])
        solutions |= dict(zip(tables_at.tolist(), zip(*solved, strict=True), strict=True))
    return [solutions[tables_at] for tables_at in range(len(starts))]


def with_sleepers_filled(table: np.ndarray) -> np.ndarray:
    """Return the table with each NaN replaced by the mean of the rest of its row."""
    asleep = np.isnan(table)
    if not asleep.any():
        return table
    return np.where(asleep, table.mean(axis=1, where=~asleep, keepdims=True), table)


def _slopes(loss: Any) -> tuple[float, float]:
    """Return the slopes of a piecewise linear loss below and above the outcome."""
    if loss.name in ("absolute", "percentage"):
        return -1.0, 1.0
    if loss.name != "pinball":
        raise InputError(
            "best_mixture needs a loss that is known to be convex: "
            "square, absolute, percentage, log or a Pinball"
        )
    if not isinstance(loss.tau, int | float | np.number) or not 0 <= loss.tau <= 1:
        raise InputError(f"Pinball.tau must be one number in [0, 1], not {loss.tau!r:.80}")
    return -float(loss.tau), 1 - float(loss.tau)


def _nearest_to_zero(errors: np.ndarray) -> np.ndarray:
    """Return the w on the simplex that minimises ‖errors·w‖.

    It is the direction of the x ≥ 0 that minimises ‖errors·x‖² + (Σx − 1)². Columns are scaled to
    one length, so that an expert with huge errors does not cost the others precision.
    """
    root = np.linalg.qr(errors / (np.abs(errors).max() or 1), mode="r")
    lengths = np.linalg.norm(root, axis=0)
    if not lengths.all():
        return (lengths == 0) / np.count_nonzero(lengths == 0)
    scales = lengths.min() / lengths
    target = np.append(np.zeros(len(root)), 1)
    direction = (
        scales * nnls(np.vstack([root / lengths, scales]), target, maxiter=50 * len(scales))[0]
    )
    return direction / direction.sum()


def _least_square(errors: np.ndarray) -> _Solution:
    weights = _nearest_to_zero(errors)
    mixed = errors @ weights
    return weights, mixed @ mixed, _tangent_gap(2 * mixed @ errors, weights)


def _tangent_gap(gradient: np.ndarray, weights: np.ndarray) -> float:
    """Return the most by which a convex loss at these weights can exceed its least value.

    The loss lies above its tangent plane, which is lowest at a corner of the simplex.
    """
    return weights @ (gradient - gradient.min())


def _least_log(advice: np.ndarray, outcomes: np.ndarray) -> _Solution:
    """Minimise log loss by Newton's method, solving a weighted least squares at each step."""
    _refuse_rounds(np.abs(outcomes - 0.5) > 0.5, "the outcome is not a probability")
    _refuse_rounds((np.abs(advice - 0.5) > 0.5).any(axis=1), "advice is not a probability")

    def losses(weights: np.ndarray) -> np.ndarray:
        mixed = np.minimum(advice @ weights, 1)
        return -xlogy(outcomes, mixed) - xlog1py(1 - outcomes, -mixed)

    weights = np.full(advice.shape[1], 1 / advice.shape[1])
    _refuse_rounds(np.isinf(losses(weights)), "every expert rules out the outcome")
    for steps_left in reversed(range(_MOST_STEPS)):
        total, mixed = losses(weights).sum(), advice @ weights
        chances = np.where(outcomes > 0, mixed, 1), np.where(outcomes < 1, 1 - mixed, 1)
        slope = (1 - outcomes) / chances[1] - outcomes / chances[0]
        gap = _tangent_gap(slope @ advice, weights)
        if gap <= _TOLERANCE * total or not steps_left:
            break
        root = np.hypot(np.sqrt(outcomes) / chances[0], np.sqrt(1 - outcomes) / chances[1])
        aim = _nearest_to_zero(root[:, None] * (advice - mixed[:, None]) + (slope / root)[:, None])
        trials = (weights + 0.5**halvings * (aim - weights) for halvings in range(30))
        # Near the end, the gap still shrinks when the loss moves by less than its rounding.
        better = next((w for w in trials if losses(w).sum() <= total * (1 + 1e-14)), weights)
        if np.abs(better - weights).max() < 1e-15:
            break
        weights = better
    return weights, total, gap


def _checked_table(advice: ArrayLike, outcomes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    if problem := pairing_problem({"advice": advice, "outcomes": outcomes}):
        raise InputError(problem)
    try:
        table, targets = (np.asarray(as_numbers(given), float) for given in (advice, outcomes))
    except (TypeError, ValueError) as error:
        raise InputError(f"advice and outcomes must be arrays of numbers: {error}") from None
    if table.ndim != 2 or not table.size or targets.shape != table.shape[:1]:
        raise InputError(
            "advice must have shape [rounds, experts] and outcomes [rounds], "
            f"not {table.shape} and {targets.shape}"
        )
    if table.shape[1] > MOST_EXPERTS:
        raise InputError(f"best_mixture takes {MOST_EXPERTS:,} experts, not {table.shape[1]:,}")
    _refuse_rounds(~np.isfinite(targets), "the outcome is NaN or infinite")
    _refuse_rounds(np.isinf(table).any(axis=1), "advice is infinite")
    _refuse_rounds(np.isnan(table).all(axis=1), "no expert is awake")
    return with_sleepers_filled(table), targets


def _refuse_rounds(wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise InputError(f"best_mixture: {problem} in round {wrong.argmax() + 1}")
