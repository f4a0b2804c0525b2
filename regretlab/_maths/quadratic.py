"""Minimises a convex quadratic over a ball, a box or a simplex.

Each function minimises g·v + ½v·Hv for a step v from a point x of the set, and returns x + v. H may
be singular. They use loops and arithmetic only, which the native kernel compiles.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from regretlab._maths.value import Numeric, PyTree

_ROUNDINGS = 64  # how many rounding errors an entry of H, or a length, may contain
_MOST_NEWTON_STEPS = 60


def least_in_ball(x: jax.Array, g: jax.Array, hessian: jax.Array, radius: float) -> jax.Array:
    """Return the minimiser within a ball about 0.

    Newton's method finds the constraint's Lagrange multiplier from below (Moré and Sorensen, 1983).
    """
    floor, identity = _least_curvature(g, hessian, radius), jnp.eye(len(x), dtype=x.dtype)

    def newton_step(state: PyTree) -> PyTree:
        _, multiplier, steps = state
        solve = _linear_solver(hessian + multiplier * identity, floor)
        point = x - solve(g + multiplier * x)
        squared = point @ point
        change = squared / (point @ solve(point)) * (jnp.sqrt(squared) / radius - 1)
        return point, multiplier + jnp.where(squared > radius**2, change, 0), steps + 1

    def is_outside(state: PyTree) -> jax.Array:
        point, _, steps = state
        outside = point @ point > radius**2 * (1 + _rounding_tolerance(x))
        return (steps == 0) | (outside & (steps < _MOST_NEWTON_STEPS))

    first_multiplier = _length(g - hessian @ x) / radius - _diagonal(hessian).sum()
    return lax.while_loop(is_outside, newton_step, (x, jnp.maximum(first_multiplier, 0), 0))[0]


def least_in_box(
    x: jax.Array,
    g: jax.Array,
    hessian: jax.Array,
    low: Numeric,
    high: Numeric,
    keep_sum: bool = False,
) -> jax.Array:
    """Return the minimiser with low ≤ x ≤ high, keeping the coordinates' sum if `keep_sum`.

    This is an active-set method. It takes Newton steps in the free coordinates, and cuts each step
    short where it reaches a limit.
    """
    floor = _least_curvature(g, hessian, jnp.max(high - low))
    stiffness = (_diagonal(hessian).mean() + floor) * jnp.eye(len(x), dtype=x.dtype)

    def free_mean(v: jax.Array, free: jax.Array) -> Numeric:
        return jnp.where(free, v, 0).sum() / jnp.maximum(free.sum(), 1) if keep_sum else 0

    def active_set_step(state: PyTree) -> PyTree:
        point, free, _, steps = state

        def project_step(v: jax.Array) -> jax.Array:
            return jnp.where(free, v - free_mean(v, free), 0)

        project_rows = jax.vmap(project_step)
        reduced = project_rows(project_rows(hessian).T) + (stiffness - project_rows(stiffness))
        step = -project_step(
            _linear_solver(reduced, floor)(project_step(g + hessian @ (point - x)))
        )
        limit = jnp.where(step > 0, high, low)
        step_fraction = jnp.where(
            step == 0, jnp.inf, (limit - point) / jnp.where(step == 0, 1, step)
        )
        blocked = (step_fraction < 1) & (step_fraction <= step_fraction.min())
        point = jnp.clip(point + jnp.minimum(step_fraction.min(), 1) * step, low, high)
        point, free = jnp.where(blocked, limit, point), free & ~blocked
        slope = g + hessian @ (point - x)
        noise = _rounding_tolerance(x) * (abs(g) + abs(hessian) @ abs(point - x))
        slope -= free_mean(slope, free)
        inwards = ((slope < -noise) & (point < high)) | ((slope > noise) & (point > low))
        freed = inwards & ~free & ~blocked.any()
        return point, free | freed, (blocked | freed).any(), steps + 1

    def is_unfinished(state: PyTree) -> jax.Array:
        return state[2] & (state[3] < 10 * len(x) + 10)

    return lax.while_loop(is_unfinished, active_set_step, (x, (low < x) & (x < high), True, 0))[0]


def _linear_solver(matrix: jax.Array, floor: jax.Array) -> Callable[[jax.Array], jax.Array]:
    """Return a function that solves matrix·x = v, for a positive semidefinite matrix.

    It uses Gaussian elimination, and raises each pivot by `floor` and by its rounding error.
    """
    size = len(matrix)
    indices, least_pivots = (
        jnp.arange(size),
        _rounding_tolerance(matrix) * abs(_diagonal(matrix)) + floor,
    )

    def at(values: jax.Array, k: jax.Array) -> jax.Array:
        return lax.dynamic_index_in_dim(values, k, keepdims=False)

    def eliminate_row(k: jax.Array, state: PyTree) -> PyTree:
        rest, pivots = state
        row = at(rest, k)
        pivot = jnp.maximum(at(row, k), 0) + at(least_pivots, k)
        factors = jnp.where(indices > k, row / pivot, 0)
        return rest - factors[:, None] * row, jnp.where(indices == k, pivot, pivots)

    upper, pivots = lax.fori_loop(0, size, eliminate_row, (matrix, least_pivots))
    upper = jnp.where(indices > indices[:, None], upper / pivots[:, None], 0)

    def substitute_back(count: jax.Array, v: jax.Array) -> jax.Array:
        return v - at(upper.T, size - 1 - count) * at(v, size - 1 - count)

    def solve(v: jax.Array) -> jax.Array:
        v = lax.fori_loop(0, size, lambda k, v: v - at(upper, k) * at(v, k), v)
        return lax.fori_loop(0, size, substitute_back, v / pivots)

    return solve


def _least_curvature(g: jax.Array, hessian: jax.Array, size: Numeric) -> jax.Array:
    """Return a curvature that keeps steps finite, yet is negligible over a set of this size."""
    scale = abs(g).max() / size + _diagonal(hessian).max()
    return lax.stop_gradient(jnp.where(scale > 0, _rounding_tolerance(g) ** 2 * scale, 1))


def _diagonal(matrix: jax.Array) -> jax.Array:
    return jnp.where(jnp.eye(len(matrix), dtype=bool), matrix, 0).sum(0)


def _length(v: jax.Array) -> jax.Array:
    return lax.stop_gradient(jnp.sqrt(v @ v))


def _rounding_tolerance(like: jax.Array) -> float:
    return _ROUNDINGS * float(jnp.finfo(like.dtype).eps)
