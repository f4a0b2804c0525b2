"""Evaluates each row's loss at a few points, to measure its gradients and check its convexity.

The points are the centre, another inside the domain, and the two extremes along the gradient at
each. They include the longest gradient for any loss of x·features, or of the distance to a point of
a ball.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError
from regretlab._maths.host_cache import cached_on_host
from regretlab._maths.value import PyTree

_ROWS_AT_ONCE, _TOLERANCE = 4096, 1e-6
_FAULTS = (
    "is NaN or infinite at the domain's centre",
    "is not convex in x",
    "does not have the strong_convexity that was given",
    "does not have the exp_concavity that was given",
)


class Gradients(NamedTuple):
    norm: float  # the longest
    low: float  # the least coordinate
    high: float  # the greatest coordinate


def probe_gradients(regime: Any, rows: PyTree) -> Gradients:
    """Return the sizes of the gradients on these rows, refusing a loss that is not as stated."""

    def probe_all_rows(rows: PyTree) -> PyTree:
        batch = min(_ROWS_AT_ONCE, len(jax.tree.leaves(rows)[0]))
        return jax.lax.map(partial(_probe_row, regime), rows, batch_size=batch)

    def summarise(compiled: Any) -> tuple[Gradients, list[int]]:
        norms, lows, highs, faults = map(np.asarray, compiled(rows))
        gradients = Gradients(float(norms.max()), float(lows.min()), float(highs.max()))
        return gradients, np.argwhere(faults.T)[:1].ravel().tolist()

    gradients, fault = cached_on_host(probe_all_rows, (rows,), summarise)
    if fault:
        raise InputError(
            f"{type(regime).__name__}.loss {_FAULTS[fault[0]]}, in round {fault[1] + 1:,}"
        )
    return gradients


def _probe_row(regime: Any, row: PyTree) -> tuple[jax.Array, ...]:
    """Return one row's longest gradient, its least and greatest coordinates, and its `_FAULTS`."""
    domain, evaluate = regime.domain, jax.vmap(jax.value_and_grad(regime.checked_loss), (0, None))
    edge_point = domain.least_linear(jnp.sin(jnp.arange(1.0, domain.dimension + 1)))
    inner = jnp.stack([domain.centre, domain.centre + (edge_point - domain.centre) / np.pi])
    slopes = jnp.nan_to_num(evaluate(inner, row)[1], posinf=0, neginf=0)
    points = jnp.concatenate([inner, jax.vmap(domain.least_linear)(jnp.vstack([slopes, -slopes]))])
    values, gradients = evaluate(points, row)
    # From each inner point, to every point.
    steps = points - inner[:, None]
    rises, tangents = values - values[:2, None], (steps * gradients[:2, None]).sum(-1)
    slack = _TOLERANCE * (abs(values) + abs(values[:2, None]) + abs(tangents))
    alpha = regime.exp_concavity
    least_rises = [
        tangents,
        tangents + regime.strong_convexity / 2 * (steps * steps).sum(-1),
        -jnp.log1p(jnp.maximum(-alpha * (tangents - slack), -1)) / alpha if alpha else tangents,
    ]
    faults = [~jnp.isfinite(values[0]), *((rises + slack < least).any() for least in least_rises)]
    gradients = jnp.where(jnp.isnan(gradients), 0, gradients)  # a norm's gradient is NaN at 0
    norm = jnp.sqrt((gradients * gradients).sum(-1).max())
    return norm, gradients.min(), gradients.max(), jnp.stack(faults)
