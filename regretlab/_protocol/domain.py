"""The interface of the convex sets in which a convex game is played."""

from typing import Any, ClassVar

import jax

from regretlab._protocol.parameters import Parameters


class Domain(Parameters):
    """A closed, bounded convex set of points [dimension].

    Attributes:
        dimension: how many coordinates a point has.
        centre: where play starts.
        radius: the greatest distance from the centre.
        diameter: the greatest distance between two points.
    """

    is_simplex: ClassVar[bool] = False

    def project(self, x: jax.Array) -> jax.Array:
        """Return the point of the set that is nearest to x [dimension]."""
        raise NotImplementedError

    def contains(self, x: jax.Array) -> jax.Array:
        """Return whether x lies in the set, up to rounding. NaN does not."""
        raise NotImplementedError

    def least_linear(self, gradient: jax.Array) -> jax.Array:
        """Return a point u of the set that minimises gradient·u."""
        raise NotImplementedError

    def least_quadratic(self, x: jax.Array, gradient: jax.Array, hessian: jax.Array) -> jax.Array:
        """Return the x + v in the set that minimises gradient·v + ½v·hessian·v.

        x must lie in the set.
        """
        raise NotImplementedError

    def _check(self) -> None:
        """Raise `InputError` if the set is empty or is a single point."""
        raise NotImplementedError

    def _constraints(self) -> dict[str, Any]:
        """Return the keyword arguments that keep `scipy.optimize.minimize` within the set."""
        raise NotImplementedError
