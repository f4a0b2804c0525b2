"""Times the grid workload with a forecaster that a user might write, which has no fast form."""

from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp

import regretlab as rl
from experiments.benchmark.measure import Row, warm_seconds
from experiments.benchmark.textbook import textbook
from experiments.benchmark.workloads import BEST, REST, SWITCHES, WORKLOADS


class PlainShare(rl.Forecaster):
    """Fixed share, written directly from its formula."""

    beta: float
    alpha: float

    def init(self, experts: int) -> jax.Array:
        return jnp.ones(experts) / experts

    def weights(self, state: jax.Array) -> jax.Array:
        return state

    def update(self, state: jax.Array, losses: jax.Array) -> jax.Array:
        scores = state * jnp.exp(-self.beta * losses)
        return (1 - self.alpha) * scores / scores.sum() + self.alpha / len(state)


def rows() -> Iterator[Row]:
    grid = WORKLOADS["grid"]
    pair = PlainShare(grid.betas, grid.alphas), rl.Switching(grid.experts, SWITCHES, BEST, REST)
    theirs = warm_seconds(textbook(grid), repeats=2)
    for dtype in ("float64", "float32"):
        run = partial(rl.simulate, *pair, rounds=grid.rounds, seeds=grid.seeds, dtype=dtype)
        ours = warm_seconds(run)
        detail = f"{ours:.2f} s against {theirs:.2f} s"
        yield Row(
            f"grid, a user's fixed share, {dtype}", theirs / ours, "× textbook", detail=detail
        )
