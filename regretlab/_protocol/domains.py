"""The convex sets in which a convex game is played."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from optax import projections

from regretlab._maths.quadratic import least_in_ball, least_in_box
from regretlab._maths.value import Field, Numbers, Numeric, Vector
from regretlab._protocol.domain import Domain
from regretlab._protocol.parameters import field
from regretlab._util.errors import InputError

MOST_SIZE = 1e100  # so that the square of a length is finite


class Ball(Domain):
    """The Euclidean ball about 0, as the domain of a convex game.

    Attributes:
        dimension: how many coordinates a point has.
        radius: the greatest distance from 0; 1 by default.

    Example:
        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> rl.Ball(2).project(jnp.array([0.0, 4.0])).tolist()
        [0.0, 1.0]
    """

    dimension: int = field(low=1)
    # Static, as it sets the size of the gradients.
    radius: Field[Numbers, float] = field(default=1.0, low=0, high=MOST_SIZE, static=True)

    @property
    def centre(self) -> jax.Array:
        return jnp.zeros(self.dimension)

    @property
    def diameter(self) -> float:
        return 2 * self.radius

    def project(self, x: jax.Array) -> jax.Array:
        return projections.projection_l2_ball(x, self.radius)

    def contains(self, x: jax.Array) -> jax.Array:
        return (x * x).sum() <= self.radius**2 * (1 + _rounding_tolerance(x))

    def least_linear(self, gradient: jax.Array) -> jax.Array:
        squared = (gradient * gradient).sum()
        return gradient * (-self.radius / jnp.sqrt(jnp.where(squared > 0, squared, 1)))

    def least_quadratic(self, x: jax.Array, gradient: jax.Array, hessian: jax.Array) -> jax.Array:
        return self.project(least_in_ball(x, gradient, hessian, self.radius))

    def _check(self) -> None:
        if self.radius < 1 / MOST_SIZE:
            raise InputError(f"a Ball of radius {self.radius:g} leaves no choice of point")

    def _constraints(self) -> dict[str, Any]:
        scale = self.radius**-2
        inequality = {"fun": lambda x: 1 - scale * x @ x, "jac": lambda x: -2 * scale * x}
        return {"constraints": {"type": "ineq", **inequality}}


class Box(Domain):
    """The points with low ≤ x ≤ high in each coordinate, as the domain of a convex game.

    Attributes:
        low: the lower limits [dimension], or one number for all coordinates.
        high: the upper limits, likewise. If both are numbers, the box is an interval of dimension
            1.
    """

    low: Vector = field(low=-MOST_SIZE, high=MOST_SIZE, vector=True)
    high: Vector = field(low=-MOST_SIZE, high=MOST_SIZE, vector=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = (np.array(end, float, ndmin=1) for end in (self.low, self.high))
        if low.ndim > 1 or high.ndim > 1 or len({len(low), len(high)} - {1}) > 1:
            raise InputError(
                "Box.low and Box.high must be numbers, or lists of one length, "
                f"not of shapes {low.shape} and {high.shape}"
            )
        vars(self)["low"], vars(self)["high"] = map(np.array, np.broadcast_arrays(low, high))

    @property
    def dimension(self) -> int:
        return len(self.low)

    @property
    def centre(self) -> jax.Array:
        return jnp.asarray((self.low + self.high) / 2)

    @property
    def diameter(self) -> Numeric:
        return ((self.high - self.low) ** 2).sum() ** 0.5

    @property
    def radius(self) -> Numeric:
        return self.diameter / 2

    def project(self, x: jax.Array) -> jax.Array:
        return projections.projection_box(x, self.low, self.high)

    def contains(self, x: jax.Array) -> jax.Array:
        slack = _rounding_tolerance(x) * jnp.maximum(jnp.abs(self.low), jnp.abs(self.high))
        return ((x >= self.low - slack) & (x <= self.high + slack)).all()

    def least_linear(self, gradient: jax.Array) -> jax.Array:
        return jnp.where(gradient > 0, self.low, self.high)

    def least_quadratic(self, x: jax.Array, gradient: jax.Array, hessian: jax.Array) -> jax.Array:
        return least_in_box(x, gradient, hessian, self.low, self.high)

    def _check(self) -> None:
        if not self.dimension:
            raise InputError("the Box is empty: it has no coordinates")
        for i in np.flatnonzero(self.low > self.high)[:1]:
            raise InputError(
                f"the Box is empty: in coordinate {i}, low is {self.low[i]:g} "
                f"and high is {self.high[i]:g}"
            )
        if self.radius < 1 / MOST_SIZE:
            raise InputError("a Box with low = high leaves no choice of point")

    def _constraints(self) -> dict[str, Any]:
        return {"bounds": np.stack([self.low, self.high], axis=1)}


class Simplex(Domain):
    """The probability simplex, as the domain of a convex game.

    Its points have non-negative coordinates that sum to 1. Forecasters such as `Hedge` can play on
    it too, and take the gradient's coordinates for their experts' losses.

    Attributes:
        dimension: how many coordinates a point has.
    """

    dimension: int = field(low=1)

    is_simplex = True

    @property
    def centre(self) -> jax.Array:
        return jnp.full(self.dimension, 1 / self.dimension)

    @property
    def diameter(self) -> float:
        return math.sqrt(2)

    @property
    def radius(self) -> float:
        return math.sqrt(1 - 1 / self.dimension)

    def project(self, x: jax.Array) -> jax.Array:
        # Shifting and clipping keep the projection the same, and stop a huge coordinate from
        # swamping the sum of 1 in rounding.
        return projections.projection_simplex(jnp.maximum(x - x.max(), -2))

    def contains(self, x: jax.Array) -> jax.Array:
        return abs(
            jnp.where(x < -_rounding_tolerance(x), jnp.inf, x).sum() - 1
        ) <= _rounding_tolerance(x)

    def least_linear(self, gradient: jax.Array) -> jax.Array:
        return (jnp.arange(self.dimension) == gradient.argmin()).astype(gradient.dtype)

    def least_quadratic(self, x: jax.Array, gradient: jax.Array, hessian: jax.Array) -> jax.Array:
        # The coordinates sum to 1, so the upper limit of 2 is never reached.
        point = least_in_box(x, gradient, hessian, 0.0, 2.0, keep_sum=True)
        return point / point.sum()

    def _check(self) -> None:
        if self.dimension == 1:
            raise InputError("a Simplex of dimension 1 leaves no choice of point")

    def _constraints(self) -> dict[str, Any]:
        total = {"type": "eq", "fun": lambda x: x.sum() - 1, "jac": np.ones_like}
        return {"bounds": [(0, None)] * self.dimension, "constraints": total}


def _rounding_tolerance(x: jax.Array) -> float:
    return math.sqrt(jnp.finfo(x.dtype).eps)
