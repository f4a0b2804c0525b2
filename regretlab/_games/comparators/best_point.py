"""The least total loss of a fixed point, with a proof of how near to the least it is.

A convex function lies above its tangent plane, and the domain knows where that is lowest. A
quadratic is minimised within the run. Any other loss on given rows is minimised on the host: SLSQP
settles a smooth one, and where a kink leaves the gradient no proof, the ellipsoid method goes on.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy  # which loads `optimize` on first use

from regretlab._maths.host_cache import cached_on_host

ACCEPTED = 1e-6  # the gap, as a part of the losses' size
_SOUGHT, _ROUNDING = 1e-9, 1e-12
_PASSES, _MOST_CUTS, _MOST_WORK = 3, 200_000, 2e10  # the last in numbers read


class Best(NamedTuple):
    """No point loses less than `loss - gap`."""

    loss: Any
    gap: Any
    solved: Any


def judged(loss: Any, gap: Any, at_centre: Any, reach: Any, part: float = ACCEPTED) -> Best:
    """`reach` is the most that the loss's tangent at the centre falls within the domain."""
    return Best(loss, gap, gap <= part * (abs(loss) + abs(at_centre)) + _ROUNDING * reach)


class Quadratic(NamedTuple):
    """A sum of quadratic losses, by its derivatives at the domain's centre."""

    value: jax.Array
    gradient: jax.Array
    hessian: jax.Array

    @classmethod
    def zero(cls, dimension: int) -> "Quadratic":
        return cls(jnp.zeros(()), jnp.zeros(dimension), jnp.zeros((dimension, dimension)))

    def plus(self, regime: Any, row: Any) -> "Quadratic":
        centre = regime.domain.centre
        value, gradient = jax.value_and_grad(regime.checked_loss)(centre, row)
        hessian = jax.hessian(regime.checked_loss)(centre, row)
        return Quadratic(self.value + value, self.gradient + gradient, self.hessian + hessian)

    def least(self, domain: Any) -> Best:
        reach = self.gradient @ (domain.centre - domain.least_linear(self.gradient))

        def improved(state: Any) -> Any:
            x, slope, _, passes = state
            x = domain.least_quadratic(x, slope, self.hessian)
            slope = self.gradient + self.hessian @ (x - domain.centre)
            loss = self.value + (self.gradient + slope) @ (x - domain.centre) / 2
            gap = jnp.maximum(slope @ (x - domain.least_linear(slope)), 0)
            return x, slope, (loss, gap), passes + 1

        def goes_on(state: Any) -> jax.Array:  # a further pass removes the last one's rounding
            _, _, (loss, gap), passes = state
            return ~judged(loss, gap, self.value, reach, _ROUNDING).solved & (passes < _PASSES)

        first = domain.centre, self.gradient, (self.value, reach), 0
        return judged(*jax.lax.while_loop(goes_on, improved, first)[2], self.value, reach)


def best_point(regime: Any, rows: Any) -> Best:
    domain = regime.domain

    def total(x: jax.Array, rows: Any) -> jax.Array:
        return jax.vmap(regime.checked_loss, (None, 0))(x, rows).sum()

    def examined(x: jax.Array, rows: Any) -> jax.Array:
        value, gradient = jax.value_and_grad(total)(x, rows)
        fall = gradient @ (x - domain.least_linear(gradient))
        return jnp.concatenate([jnp.stack([value, fall]), gradient, domain.project(x)])

    def solve(compiled: Any) -> Best:
        stored = jax.device_put(rows)
        search = _Search(lambda x: np.asarray(compiled(x, stored)), domain)
        with np.errstate(all="ignore"):
            search.descend()
            search.cut(sum(map(np.size, jax.tree.leaves(rows))))
        return search.best(ACCEPTED)

    return cached_on_host(examined, (np.zeros(domain.dimension), rows), solve)


class _Search:
    """Holds the least loss at any point of the domain so far, and the greatest bound below it."""

    def __init__(self, examined: Callable[[np.ndarray], np.ndarray], domain: Any) -> None:
        self.examined, self.domain, self.centre = examined, domain, np.asarray(domain.centre)
        self.upper, self.lower = math.inf, -math.inf
        self.at_centre = self.visit(self.centre)[0]
        self.reach = self.upper - self.lower if math.isfinite(self.lower) else 0.0

    def visit(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray | None]:
        """The loss, its gradient, and the nearest point of the domain if x is outside."""
        found = self.examined(x)
        (value, fall), (gradient, nearest) = found[:2], found[2:].reshape(2, -1)
        if not abs(x - nearest).max() <= 1e-14 * (self.domain.radius + abs(x).max()):
            return value, gradient, nearest
        if math.isfinite(value):  # a convex function lies above its tangent plane
            self.upper, self.lower = min(self.upper, value), np.fmax(self.lower, value - fall)
        return value, gradient, None

    def best(self, part: float) -> Best:
        gap = abs(self.upper - self.lower)  # the bounds cross only if the loss is not convex
        return judged(self.upper, gap, self.at_centre, self.reach, part)

    def descend(self) -> None:
        def scaled(x: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient, _ = self.visit(x)
            return (value - self.at_centre) / scale, gradient / scale

        if not self.best(_SOUGHT).solved and (scale := self.reach / self.domain.radius**2):
            limits = {"options": {"ftol": 1e-300, "maxiter": 200}, **self.domain._constraints()}
            x = scipy.optimize.minimize(scaled, self.centre, jac=True, method="SLSQP", **limits).x
            if (nearest := self.visit(x)[2]) is not None:
                self.visit(nearest)

    def cut(self, numbers: int) -> None:
        """The ellipsoid x + axes·(unit ball) holds the best point, and each cut shrinks it."""
        if self.best(ACCEPTED / 10).solved:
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
            if self.best(_SOUGHT).solved or not 0 <= depth < width < math.inf:
                return
            across, depth = across / width, depth / width
            along, length = axes @ across, d * (1 - depth) / (d + 1)
            sides = d * math.sqrt((1 - depth**2) / (d * d - 1)) if d > 1 else length
            x = x - (1 - length) * along
            axes = sides * axes + (length - sides) * np.outer(along, across)
