"""Primitives that the kernel compiles by tracing a JAX function made of simpler ones.

Matrices are factorised with a loop over their columns, which suits small ones: a vector then holds
the same entry of many runs' matrices.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab._engine.native.graph import Unsupported


def _top_k(x: jax.Array, *, k: int, axis: int = -1, **_: object) -> list[jax.Array]:
    """Return the k greatest entries and their indices, by a stable sort in descending order."""
    word = jnp.dtype(f"i{x.dtype.itemsize}")
    order = x
    if jnp.issubdtype(x.dtype, jnp.floating):  # the total order, in which −0 < 0
        order = jnp.where(x.view(word) < 0, x.view(word) ^ jnp.iinfo(word).max, x.view(word))
    places = lax.broadcasted_iota(np.int32, x.shape, axis % x.ndim)
    return [lax.slice_in_dim(y, 0, k, axis=axis) for y in lax.sort((~order, x, places), axis)[1:]]


def _entry(x: jax.Array, index: jax.Array, axis: int = 0) -> jax.Array:
    return lax.dynamic_index_in_dim(x, index, axis, keepdims=False, allow_negative_indices=False)


@partial(jnp.vectorize, signature="(n,n)->(n,n)")
def _cholesky(matrix: jax.Array) -> jax.Array:
    """Return the lower factor, or NaN throughout if the matrix is not positive definite."""
    rows = jnp.arange(len(matrix), dtype=np.int32)

    def eliminate(k: jax.Array, rest: jax.Array) -> jax.Array:
        column = _entry(rest, k, axis=1)
        pivot = _entry(column, k)
        column = jnp.where(rows >= k, column / jnp.sqrt(jnp.where(pivot > 0, pivot, jnp.nan)), 0)
        later = rest - jnp.outer(column, jnp.where(rows > k, column, 0))
        return jnp.where(rows[None] == k, column[:, None], later)

    factor = lax.fori_loop(np.int32(0), np.int32(len(matrix)), eliminate, matrix)
    return jnp.where(jnp.isnan(factor[-1, -1]), jnp.nan, factor)


@partial(jnp.vectorize, signature="(m,n)->(m,n),(k),(m)")
def _lu(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return both factors in one matrix, the pivot rows, and the permutation that these make."""
    rows, columns = (jnp.arange(length, dtype=np.int32) for length in matrix.shape)
    steps = rows[: min(matrix.shape)]

    def eliminate(k: jax.Array, state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        rest, pivots, order = state
        sizes = jnp.where(rows >= k, abs(_entry(rest, k, axis=1)), -1)
        largest = lax.argmax(sizes, 0, np.int32)

        def swapped(x: jax.Array) -> jax.Array:
            place = rows.reshape(-1, *(1,) * (x.ndim - 1))
            lower = jnp.where(place == largest, _entry(x, k)[None], x)
            return jnp.where(place == k, _entry(x, largest)[None], lower)

        rest = swapped(rest)
        row = _entry(rest, k)
        pivot = _entry(row, k)
        ratios = (_entry(rest, k, axis=1) / jnp.where(pivot == 0, 1, pivot))[:, None]
        later = jnp.where(columns[None] == k, ratios, rest - ratios * row[None])
        rest = jnp.where((rows[:, None] > k) & (columns[None] >= k), later, rest)
        return rest, jnp.where(steps == k, largest, pivots), swapped(order)

    return lax.fori_loop(np.int32(0), np.int32(len(steps)), eliminate, (matrix, steps, rows))


def _triangular_solve(
    matrix: jax.Array,
    right: jax.Array,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
    **_: object,
) -> jax.Array:
    """Solve by substitution. A system with the matrix on the right is transposed first."""
    if transpose_a == left_side:
        matrix, lower = matrix.mT, not lower
    size = matrix.shape[-1]
    rows = jnp.arange(size, dtype=np.int32)[:, None]

    @partial(jnp.vectorize, signature="(n,n),(n,m)->(n,m)")
    def solved(matrix: jax.Array, right: jax.Array) -> jax.Array:
        def substitute(step: jax.Array, rest: jax.Array) -> jax.Array:
            k = step if lower else size - 1 - step
            column, row = _entry(matrix, k, axis=1), _entry(rest, k)[None]
            row = row if unit_diagonal else row / _entry(column, k)
            later = jnp.where(rows > k if lower else rows < k, rest - column[:, None] * row, rest)
            return jnp.where(rows == k, row, later)

        return lax.fori_loop(np.int32(0), np.int32(size), substitute, right)

    return solved(matrix, right) if left_side else solved(matrix, right.mT).mT


def _custom_linear_solve(*args: jax.Array, const_lengths: Any, jaxprs: Any) -> list[jax.Array]:
    """Run the solver that the primitive carries. Its other jaxprs serve only for derivatives."""
    first = const_lengths.matvec + const_lengths.vecmat
    given = (*args[first : first + const_lengths.solve], *args[sum(const_lengths) :])
    return jax.core.eval_jaxpr(jaxprs.solve.jaxpr, jaxprs.solve.consts, *given)


def _platform_index(*, platforms: Sequence[Sequence[str] | None]) -> np.int32:
    """Choose the branch for a CPU. Every branch is meant to give the same values."""
    return np.int32(next(i for i, names in enumerate(platforms) if not names or "cpu" in names))


def _private_function(neighbour: Callable[..., Any], *names: str) -> Callable[..., Any]:
    """Return JAX's own code for a draw, so that both back ends give the same numbers.

    It lies in the module that defines `neighbour`, and its name differs between releases.
    """
    private = vars(sys.modules[neighbour.__module__])
    for name in names:
        if name in private:
            return private[name]
    raise Unsupported(f"this distribution with jax {jax.__version__}")


def _gamma(key: jax.Array, shapes: jax.Array, *, log_space: bool, **_: object) -> jax.Array:
    draw = _private_function(jax.random.gamma, "_gamma_impl_local", "_gamma_impl")
    return draw(key, shapes, log_space=log_space, use_vmap=True)


def _poisson(key: jax.Array, rates: jax.Array, *, dtype: np.dtype, **_: object) -> jax.Array:
    return _private_function(jax.random.gamma, "_poisson_impl_local")(key, rates, dtype=dtype)


def random_bits(
    generator: Any, key: jax.Array, *, bit_width: int, shape: Any, num_streams: int = 1, **_: Any
) -> Any:
    """Draw from a key's words. From JAX 0.12, one hash may give several arrays of bits."""
    if num_streams == 1:
        return generator.random_bits(key, bit_width, shape)
    draw = _private_function(type(generator), "_call_impl_random_bits")
    return draw(generator, key, bit_width, shape, num_streams)


LOWERINGS: dict[str, Callable[..., Any]] = {
    "cholesky": _cholesky,
    "custom_linear_solve": _custom_linear_solve,
    "lu": _lu,
    "platform_index": _platform_index,
    "random_gamma": _gamma,
    "random_poisson": _poisson,  # a primitive from JAX 0.12
    "top_k": _top_k,
    "triangular_solve": _triangular_solve,
}
