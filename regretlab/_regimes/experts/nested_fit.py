"""Recursive least squares on the first 1, 2, … columns of a design, all from one factorisation.

The state is X = Q·√D·U, with U unit upper triangular and the outcomes as its last column, updated
by rotations that need no square root (Gentleman, 1973). A row costs O(columns²), XᵀX is never
formed, and everything is elementwise, which the engine runs far faster than library calls.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regretlab import InputError
from regretlab._maths.value import Numeric

MOST_COLUMNS = 32
_COLLINEAR = 1e-11  # a remainder this small, relative to its terms, is only rounding error
_SPARE_POINTS = 2  # with fewer points to spare, a fit to normal data has infinite mean risk


class NestedFit(NamedTuple):
    scales: tuple[jax.Array, ...]  # D
    rows: tuple[jax.Array, ...]  # row i of U, to the right of its diagonal
    seen: jax.Array  # how many rows have been fitted

    @classmethod
    def empty(cls, slopes: int, intercept: bool, ridge: Numeric) -> "NestedFit":
        """Return a fit to no data. The intercept is the first column, and is not penalised."""
        unpenalised = (jnp.zeros(()),) if intercept else ()
        scales = unpenalised + (jnp.asarray(ridge, float),) * slopes
        rows = tuple(jnp.zeros(len(scales) - i) for i in range(len(scales)))
        return cls(scales, rows, jnp.zeros(()))

    def updated(self, x: jax.Array, outcome: jax.Array, weight: Numeric = 1.0) -> "NestedFit":
        """Return the fit with one more row.

        A column that so far depends linearly on earlier ones keeps coefficient 0.
        """
        seen, scales, rows = self.seen + weight, [], []
        rest = jnp.concatenate([x, outcome[None]])
        size = jnp.abs(rest)
        for scale, row in zip(self.scales, self.rows, strict=True):
            entry = jnp.where(jnp.abs(rest[0]) > _COLLINEAR * size[0], rest[0], 0)
            rest, size = rest[1:] - entry * row, size[1:] + jnp.abs(entry * row)
            grown = scale + weight * entry**2
            inverse = 1 / jnp.where(grown > 0, grown, 1)
            scales.append(grown)
            rows.append(row + weight * entry * inverse * rest)
            weight = jnp.where(grown > 0, weight * scale * inverse, weight)
        return NestedFit(tuple(scales), tuple(rows), seen)

    def predictions(self, x: jax.Array, intercept: bool) -> list[jax.Array]:
        """Return the predictions from the first 0, 1, 2, … columns.

        A model with too few points predicts as the next smaller one.
        """
        predictions, rest = [jnp.zeros(())], x
        for columns, row in enumerate(self.rows, start=1):
            needed = 1 if intercept and columns == 1 else columns + _SPARE_POINTS
            predictions.append(
                predictions[-1] + jnp.where(self.seen >= needed, rest[0] * row[-1], 0)
            )
            if columns < len(self.rows):
                rest = rest[1:] - rest[0] * row[:-1]
        return predictions


def design_row(values: jax.Array, intercept: bool) -> jax.Array:
    return jnp.concatenate([jnp.ones(1), values]) if intercept else values


def checked_sizes(label: str, sizes: Any) -> tuple[int, ...]:
    """Check the number of slopes that each model is to have, and return them as a tuple."""
    listed = tuple(sizes) if isinstance(sizes, tuple | list | range) else (sizes,)
    if not listed or not all(size in range(MOST_COLUMNS + 1) for size in listed):
        raise InputError(
            f"{label} must be one or more whole numbers from 0 to {MOST_COLUMNS}, not {sizes!r:.80}"
        )
    return tuple(map(int, listed))
