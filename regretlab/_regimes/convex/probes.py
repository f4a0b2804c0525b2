"""Tries each row's loss at a few points, to size its gradients and to catch one that is not convex.

The points are the centre, another inside, and the two extremes along the gradient at each. The
longest gradient is among them for any loss of x·features, or of the distance to a point of a ball.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError
from regretlab._maths.host_cache import cached_on_host

_ROWS_AT_ONCE, _SLACK = 4096, 1e-6
_FAULTS = (
    "is NaN or infinite at the domain's centre",
    "is not convex in x",
    "does not have the strong_convexity that was given",
    "does not have the exp_concavity that was given",
)


class Gradients(NamedTuple):
    norm: float  # the longest
    low: float  # the least coordinate
    high: float


def probed(regime: Any, rows: Any) -> Gradients:
    def everywhere(rows: Any) -> Any:
        batch = min(_ROWS_AT_ONCE, len(jax.tree.leaves(rows)[0]))
        return jax.lax.map(partial(_probe, regime), rows, batch_size=batch)

    def summary(compiled: Any) -> tuple[Gradients, list[int]]:
        norms, lows, highs, faults = map(np.asarray, compiled(rows))
        found = Gradients(float(norms.max()), float(lows.min()), float(highs.max()))
        return found, np.argwhere(faults.T)[:1].ravel().tolist()

    found, fault = cached_on_host(everywhere, (rows,), summary)
    if fault:
        raise InputError(
            f"{type(regime).__name__}.loss {_FAULTS[fault[0]]}, in round {fault[1] + 1:,}"
        )
    return found


def _probe(regime: Any, row: Any) -> tuple[jax.Array, ...]:
    domain, at = regime.domain, jax.vmap(jax.value_and_grad(regime.checked_loss), (0, None))
    askew = domain.least_linear(jnp.sin(jnp.arange(1.0, domain.dimension + 1)))
    inner = jnp.stack([domain.centre, domain.centre + (askew - domain.centre) / np.pi])
    slopes = jnp.nan_to_num(at(inner, row)[1], posinf=0, neginf=0)
    points = jnp.concatenate([inner, jax.vmap(domain.least_linear)(jnp.vstack([slopes, -slopes]))])
    values, gradients = at(points, row)
    # From each inner point, to every point.
    steps = points - inner[:, None]
    rises, tangents = values - values[:2, None], (steps * gradients[:2, None]).sum(-1)
    slack = _SLACK * (abs(values) + abs(values[:2, None]) + abs(tangents))
    alpha = regime.exp_concavity
    least_rises = [
        tangents,
        tangents + regime.strong_convexity / 2 * (steps * steps).sum(-1),
        -jnp.log1p(jnp.maximum(-alpha * (tangents - slack), -1)) / alpha if alpha else tangents,
    ]
    faults = [~jnp.isfinite(values[0]), *((rises + slack < least).any() for least in least_rises)]
    gradients = jnp.where(jnp.isnan(gradients), 0, gradients)  # as of a norm at 0
    norm = jnp.sqrt((gradients * gradients).sum(-1).max())
    return norm, gradients.min(), gradients.max(), jnp.stack(faults)
