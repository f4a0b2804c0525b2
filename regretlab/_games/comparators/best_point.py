"""Finds the least total loss of a fixed point, with a bound on how far from the least it is.

A convex function lies above its tangent plane, and the domain knows where that plane is lowest,
which gives the bound. A quadratic is minimised within the run. Any other loss on given rows is
minimised on the host. SLSQP solves a smooth one. At a kink the gradient gives no useful bound, so
the ellipsoid method takes over.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # which loads `optimize` on first use

from regretlab._maths.host_cache import cached_on_host
from regretlab._maths.value import PyTree

_ACCEPTED_GAP = 1e-6  # relative to the size of the losses
_TARGET_GAP, _ROUNDING = 1e-9, 1e-12
_PASSES, _MOST_CUTS, _MOST_WORK = 3, 200_000, 2e10  # work is counted in numbers read


class Best(NamedTuple):
    """The best loss that a search reached. No point loses less than `loss - gap`."""

    loss: Any
    gap: Any
    solved: Any


def judge_gap(
    loss: Any, gap: Any, at_centre: Any, tangent_drop: Any, relative_gap: float = _ACCEPTED_GAP
) -> Best:
    """Return a `Best` that counts as solved if the gap is small beside the losses.

    `tangent_drop` is the most that the loss's tangent at the centre falls within the domain.
    """
    return Best(
        loss, gap, gap <= relative_gap * (abs(loss) + abs(at_centre)) + _ROUNDING * tangent_drop
    )


class Quadratic(NamedTuple):
    """A sum of quadratic losses, stored as its value and derivatives at the domain's centre."""

    value: jax.Array
    gradient: jax.Array
    hessian: jax.Array

    @classmethod
    def zero(cls, dimension: int) -> "Quadratic":
        return cls(jnp.zeros(()), jnp.zeros(dimension), jnp.zeros((dimension, dimension)))

    def plus(self, regime: Any, row: PyTree) -> "Quadratic":
        """Return the sum with one more row's loss added."""
        centre = regime.domain.centre
        value, gradient = jax.value_and_grad(regime.checked_loss)(centre, row)
        hessian = jax.hessian(regime.checked_loss)(centre, row)
        return Quadratic(self.value + value, self.gradient + gradient, self.hessian + hessian)

    def least(self, domain: Any) -> Best:
        """Return the least value of the sum over the domain."""
        tangent_drop = self.gradient @ (domain.centre - domain.least_linear(self.gradient))

        def refine(state: PyTree) -> PyTree:
            x, slope, _, passes = state
            x = domain.least_quadratic(x, slope, self.hessian)
            slope = self.gradient + self.hessian @ (x - domain.centre)
            loss = self.value + (self.gradient + slope) @ (x - domain.centre) / 2
            gap = jnp.maximum(slope @ (x - domain.least_linear(slope)), 0)
            return x, slope, (loss, gap), passes + 1

        def is_unfinished(state: PyTree) -> jax.Array:  # each pass corrects rounding errors
            _, _, (loss, gap), passes = state
            return ~judge_gap(loss, gap, self.value, tangent_drop, _ROUNDING).solved & (
                passes < _PASSES
            )

        first = domain.centre, self.gradient, (self.value, tangent_drop), 0
        return judge_gap(
            *jax.lax.while_loop(is_unfinished, refine, first)[2], self.value, tangent_drop
        )


def best_point(regime: Any, rows: PyTree) -> Best:
    """Return the least total loss of a fixed point on these rows, computed on the host."""
    domain = regime.domain

    def total(x: jax.Array, rows: PyTree) -> jax.Array:
        return jax.vmap(regime.checked_loss, (None, 0))(x, rows).sum()

    def evaluate(x: jax.Array, rows: PyTree) -> jax.Array:
        value, gradient = jax.value_and_grad(total)(x, rows)
        drop = gradient @ (x - domain.least_linear(gradient))
        return jnp.concatenate([jnp.stack([value, drop]), gradient, domain.project(x)])

    def solve(compiled: Any) -> Best:
        stored = jax.device_put(rows)
        search = _Search(lambda x: np.asarray(compiled(x, stored)), domain)
        with np.errstate(all="ignore"):
            search.run_slsqp()
            search.run_ellipsoid(sum(map(np.size, jax.tree.leaves(rows))))
        return search.best(_ACCEPTED_GAP)

    return cached_on_host(evaluate, (np.zeros(domain.dimension), rows), solve)


class _Search:
    """A search that tracks the least loss so far in the domain, and the best lower bound on it."""

    def __init__(self, evaluate: Callable[[np.ndarray], np.ndarray], domain: Any) -> None:
        self.evaluate, self.domain, self.centre = evaluate, domain, np.asarray(domain.centre)
        self.upper, self.lower = math.inf, -math.inf
        self.at_centre = self.visit(self.centre)[0]
        self.tangent_drop = self.upper - self.lower if math.isfinite(self.lower) else 0.0

    def visit(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray | None]:
        """Return the loss at x, its gradient, and x's projection if x is outside the domain.

        A point inside the domain also tightens the bounds.
        """
        outputs = self.evaluate(x)
        (value, drop), (gradient, nearest) = outputs[:2], outputs[2:].reshape(2, -1)
        if not abs(x - nearest).max() <= 1e-14 * (self.domain.radius + abs(x).max()):
            return value, gradient, nearest
        if math.isfinite(value):  # a convex function lies above its tangent plane
            self.upper, self.lower = min(self.upper, value), np.fmax(self.lower, value - drop)
        return value, gradient, None

    def best(self, relative_gap: float) -> Best:
        gap = abs(self.upper - self.lower)  # the bounds cross only if the loss is not convex
        return judge_gap(self.upper, gap, self.at_centre, self.tangent_drop, relative_gap)

    def run_slsqp(self) -> None:
        def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient, _ = self.visit(x)
            return (value - self.at_centre) / scale, gradient / scale

        if not self.best(_TARGET_GAP).solved and (
            scale := self.tangent_drop / self.domain.radius**2
        ):
            limits = {"options": {"ftol": 1e-300, "maxiter": 200}, **self.domain._constraints()}
            x = scipy.optimize.minimize(scaled, self.centre, jac=True, method="SLSQP", **limits).x
            if (nearest := self.visit(x)[2]) is not None:
                self.visit(nearest)

    def run_ellipsoid(self, numbers: int) -> None:
        """Run the ellipsoid method, where each evaluation reads this many `numbers`.

        The ellipsoid x + axes·(unit ball) contains the best point, and each cut shrinks it.
        """
        if self.best(_ACCEPTED_GAP / 10).solved:
            return
        x, axes = self.centre, np.eye(len(self.centre))
        if self.domain.is_simplex:
            axes = np.linalg.svd(np.ones((1, len(x))))[2][1:].T
        axes, d = axes * self.domain.radius, axes.shape[1]
        for _ in range(min(_MOST_CUTS, int(_MOST_WORK / (numbers + 8 * d * d)))):
            value, normal, nearest = self.visit(x)
            depth = value - self.upper
            if nearest is not None:
                normal, depth = x - nearest, 0.0
            width = np.linalg.norm(across := normal @ axes)
            if nearest is None:
                self.lower = np.fmax(self.lower, min(value - width, self.upper))
            if self.best(_TARGET_GAP).solved or not 0 <= depth < width < math.inf:
                return
            across, depth = across / width, depth / width
            along, length = axes @ across, d * (1 - depth) / (d + 1)
            sides = d * math.sqrt((1 - depth**2) / (d * d - 1)) if d > 1 else length
            x = x - (1 - length) * along
            axes = sides * axes + (length - sides) * np.outer(along, across)
