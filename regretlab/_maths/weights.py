"""Arithmetic on one round's weights [experts] that stays finite at the extremes."""

import jax
import jax.numpy as jnp

from regretlab._maths.value import Numeric, PyTree


def uniform(experts: int) -> jax.Array:
    return jnp.full(experts, 1 / experts, dtype=float)


def normalised(scores: jax.Array) -> jax.Array:
    """Return the scores scaled to sum to 1, using one division and not one for each expert."""
    return scores * (1 / scores.sum())


@jax.custom_jvp
def above_least(values: jax.Array) -> jax.Array:
    """Return values − min(values), which is 0 throughout if all are infinite."""
    least = values.min()
    return jnp.where(values == least, 0, values - least)


@above_least.defjvp
def _above_least_jvp(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    """Differentiate `above_least` so that tied minima can move apart, which its `where` hides.

    JAX's rule for `min` looks for values equal to the least. If the compiler computes them twice
    and rounds them differently, it finds none and divides by 0. An `argmin` always finds one.
    """
    (values,), (changes,) = primals, tangents
    leader = jnp.arange(jnp.size(values)).reshape(jnp.shape(values)) == jnp.argmin(values)
    return above_least(values), changes - jnp.where(leader, changes, 0).sum()


@jax.custom_jvp
def penalty(beta: Numeric, gaps: jax.Array) -> jax.Array:
    """Return β·gaps, with 0·∞ = 0 and the ordinary derivative wherever both are finite."""
    return jnp.where((beta == 0) | (gaps == 0), 0, beta * gaps)


@penalty.defjvp
def _penalty_jvp(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    """Differentiate `penalty`, counting an infinite factor as 0.

    Such a factor either fixes a weight at 0 or leaves it unchanged, so the weight does not move.
    """
    beta, gaps = (jnp.where(jnp.isinf(factor), 0, factor) for factor in primals)
    product = penalty(*primals)
    change = jnp.zeros_like(product)
    for tangent, factor in zip(tangents, (gaps, beta), strict=True):
        if tangent.dtype != jax.dtypes.float0:  # an integer's tangent has this dtype
            change += tangent * factor
    return product, change


def log_posterior(log_weights: jax.Array, beta: Numeric, losses: jax.Array) -> jax.Array:
    """Return ln v, where v ∝ weights·exp(−β·losses) and v sums to 1."""
    has_weight = log_weights > -jnp.inf
    gaps = above_least(jnp.where(has_weight, losses, jnp.inf))
    return jax.nn.log_softmax(log_weights - penalty(beta, jnp.where(has_weight, gaps, 0)))


def expected(weights: jax.Array, values: jax.Array) -> jax.Array:
    """Return Σ weights·values, where an infinite value with zero weight counts as 0."""
    return (weights * jnp.where(jnp.isinf(values) & (weights == 0), 0, values)).sum()


def difference(first: Numeric, second: Numeric) -> jax.Array:
    """Return first − second, with 0 where both are the same infinity."""
    return jnp.where(jnp.isinf(first) & (first == second), 0, first - second)


def among_awake(log_weights: jax.Array, awake: jax.Array) -> jax.Array:
    """Return log weights normalised over the awake experts, or equal ones if they have none."""
    masked = jnp.where(awake, log_weights, -jnp.inf)
    equal = jnp.where(awake, jnp.zeros_like(masked), -jnp.inf)
    return jax.nn.log_softmax(jnp.where(masked.max() == -jnp.inf, equal, masked))


def only_awake(weights: jax.Array, awake: jax.Array) -> jax.Array:
    """Return the weights with those of sleeping experts moved to the awake, in proportion.

    If the awake experts have no weight, they get equal parts.
    """
    kept = jnp.where(awake, weights, 0)
    shares = jnp.where(kept.sum() == 0, awake.astype(weights.dtype), kept)
    return kept + shares * (jnp.where(awake, 0, weights).sum() / shares.sum())


def log_shared(log_weights: jax.Array, alpha: Numeric, log_target: Numeric) -> jax.Array:
    """Return ln((1 − α)·weights + α·target), with finite derivatives at α = 0 and α = 1."""
    kept = jnp.where(alpha == 1, -jnp.inf, jnp.log1p(-jnp.where(alpha == 1, 0, alpha)))
    given = jnp.where(alpha == 0, -jnp.inf, jnp.log(jnp.where(alpha == 0, 1, alpha)))
    return _log_sum(*jnp.broadcast_arrays(kept + log_weights, given + log_target))


@jax.custom_jvp
def _log_sum(first: jax.Array, second: jax.Array) -> jax.Array:
    return jnp.logaddexp(first, second)


@_log_sum.defjvp
def _log_sum_jvp(primals: PyTree, tangents: PyTree) -> tuple[jax.Array, jax.Array]:
    """Differentiate `logaddexp` without the NaN that JAX's rule gives when both terms are −∞."""
    total = _log_sum(*primals)
    first, second = (jnp.exp(term - jnp.where(total == -jnp.inf, 0, total)) for term in primals)
    return total, first * tangents[0] + second * tangents[1]
