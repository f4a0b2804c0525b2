"""The mixture with least absolute or pinball loss, which is a linear programme.

    min  Σ (high·over − low·under)   with  errors·w = over − under,  Σw = 1,  w, over, under ≥ 0
    max  floor                       with  errorsᵀ·u ≥ floor,  low ≤ u ≤ high

Mehrotra's interior-point method solves both. The rounds are eliminated from each Newton system,
which leaves one equation an expert; a general solver does not see that, and is far slower.
Every array here has a first axis over tables, which are solved together.
"""

from typing import NamedTuple

import numpy as np

_MOST_STEPS = 200
_TOLERANCE = 1e-11  # on the duality gap, relative to the loss
_TO_BOUNDARY = 0.995
_NEGLIGIBLE_WEIGHT = 1e-9


class _Point(NamedTuple):
    """An iterate of the method, or a step between two. At the solution, `primal * slack` is 0."""

    primal: np.ndarray  # over [rounds], under [rounds], w [experts]
    slack: np.ndarray  # high − u, u − low, errorsᵀ·u − floor
    floor: np.ndarray  # [1]


def least_piecewise(
    errors: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Minimise Σ max(low·e, high·e) for e = errors·w. Return w, that sum and the duality gap.

    `errors` is [tables, rounds, experts], and the slopes are [tables, 1].
    """

    def totals(weights: np.ndarray, active: np.ndarray) -> np.ndarray:
        mixed = _mix(_select_tables(errors, active), weights)
        return np.maximum(low[active] * mixed, high[active] * mixed).sum(axis=1)

    def keep_if_better(weights: np.ndarray, active: np.ndarray) -> None:
        weights = weights / _row_sums(weights)
        better = (candidate := totals(weights, active)) <= least[active]
        best[active[better]], least[active[better]] = weights[better], candidate[better]

    rounds, sizes = errors.shape[1], np.abs(errors).mean(axis=1)
    best = (sizes == 0) / np.maximum(_row_sums(sizes == 0), 1)  # a perfect expert needs no search
    least, lower_bound = np.where(sizes.all(axis=1), np.inf, 0), np.zeros(len(errors))
    searched = active = np.flatnonzero(least)
    # Scale the columns to one size, so that an expert with huge errors does not cost precision.
    # The weights are then in other units.
    scaled, units = (
        errors[active] / sizes[active, None],
        sizes[active].min(axis=1, keepdims=True) / sizes[active],
    )
    point = _starting_point(scaled, units, low[active], high[active])
    for _ in range(_MOST_STEPS):
        keep_if_better(units * point.primal[:, 2 * rounds :], active)
        slopes = np.clip(
            low[active] + point.slack[:, rounds : 2 * rounds], low[active], high[active]
        )
        lower_bound[active] = np.fmax(
            lower_bound[active], _costs(slopes, _select_tables(errors, active)).min(axis=1)
        )
        unfinished = np.vecdot(point.primal, point.slack) >= 1e-15 * rounds
        unfinished &= least[active] - lower_bound[active] > _TOLERANCE * least[active]
        if not unfinished.any():
            break
        if not unfinished.all():
            active, scaled, units = active[unfinished], scaled[unfinished], units[unfinished]
            point = _Point(*(part[unfinished] for part in point))
        point = _interior_point_step(point, scaled, units, low[active])
    keep_if_better(np.where(best < _NEGLIGIBLE_WEIGHT, 0, best)[searched], searched)
    return best, least, least - lower_bound


def _select_tables(errors: np.ndarray, active: np.ndarray) -> np.ndarray:
    return errors if len(active) == len(errors) else errors[active]


def _row_sums(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1, keepdims=True)


def _mix(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (errors @ weights[:, :, None])[:, :, 0]


def _costs(slopes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return (slopes[:, None] @ errors)[:, 0]


def _starting_point(
    errors: np.ndarray, units: np.ndarray, low: np.ndarray, high: np.ndarray
) -> _Point:
    rounds, weights = errors.shape[1], np.ones_like(units) / _row_sums(units)
    mixed, costs = _mix(errors, weights), (low + high) / 2 * errors.sum(axis=1)
    primal = np.hstack([np.maximum(mixed, 0) + 1, np.maximum(-mixed, 0) + 1, weights])
    slack = np.hstack([np.tile((high - low) / 2, 2 * rounds), np.abs(costs) + rounds])
    return _Point(primal, slack, np.zeros_like(low))


def _interior_point_step(
    point: _Point, errors: np.ndarray, units: np.ndarray, low: np.ndarray
) -> _Point:
    """Return the point after one predictor-corrector step, under the constraint units·w = 1."""
    tables, rounds, experts = errors.shape
    cuts = [rounds, 2 * rounds]
    over, under, weights = np.hsplit(point.primal, cuts)
    below_high, above_low, surplus = np.hsplit(point.slack, cuts)
    stiffness = 1 / (over / below_high + under / above_low)
    weighted = errors * np.sqrt(stiffness)[:, :, None]
    system = np.zeros((tables, experts + 1, experts + 1))
    system[:, :-1, :-1] = weighted.mT @ weighted + (surplus / weights)[:, None] * np.eye(experts)
    system[:, :-1, -1], system[:, -1, :-1] = -units, units
    primal_residual = over - under - _mix(errors, weights)
    dual_residual = surplus + point.floor * units - _costs(low + above_low, errors)

    def step(change: np.ndarray) -> _Point:
        """Return the step that changes `primal * slack` by this much, to first order."""
        for_over, for_under, for_weights = np.hsplit(change, cuts)
        shift = primal_residual + for_over / below_high - for_under / above_low
        right = dual_residual + _costs(stiffness * shift, errors) + for_weights / weights
        solution = _solve_each(system, np.hstack([right, 1 - _row_sums(units * weights)]))
        moved, floor = np.hsplit(solution, [experts])
        slopes = stiffness * (_mix(errors, moved) - shift)
        slack = np.hstack([-slopes, slopes, (for_weights - surplus * moved) / weights])
        return _Point((change - point.primal * slack) / point.slack, slack, floor)

    products = point.primal * point.slack
    predictor = step(-products)
    reached = _take_step(point, predictor)
    total = _row_sums(products)
    centre = total / products.shape[1] * (_row_sums(reached.primal * reached.slack) / total) ** 3
    return _take_step(point, step(centre - products - predictor.primal * predictor.slack))


def _solve_each(systems: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve each table's linear system, giving NaN for a singular one.

    NaN ends that table's search, and its gap then says how near to the best it came.
    """
    try:
        return np.linalg.solve(systems, right[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        if len(systems) == 1:
            return np.full_like(right, np.nan)
        return np.vstack([*map(_solve_each, np.array_split(systems, 2), np.array_split(right, 2))])


def _take_step(point: _Point, step: _Point) -> _Point:
    """Return the point moved as far along the step as keeps it positive, up to the whole step."""
    primal, dual = (
        _TO_BOUNDARY / np.maximum(_TO_BOUNDARY, -(change / value).min(axis=1, keepdims=True))
        for value, change in ((point.primal, step.primal), (point.slack, step.slack))
    )
    return _Point(
        point.primal + primal * step.primal,
        point.slack + dual * step.slack,
        point.floor + dual * step.floor,
    )
