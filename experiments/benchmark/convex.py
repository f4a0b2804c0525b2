"""Times projected gradient descent on a regression, against textbook JAX and against PyNOL.

Both give only losses. `simulate` also finds the best fixed point, dynamic regret and risks, at 64
checkpoints. The textbook version draws its own data, so its mean losses must agree with ours to
within their standard errors. PyNOL plays given data, and its losses must agree to rounding.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np

import regretlab as rl
from experiments.benchmark.measure import Row, seconds, warm_seconds

RATES, SEEDS, DIMENSION, ROUNDS, NOISE = np.geomspace(1e-3, 0.5, 64), 256, 16, 10_000, 0.1
PEER_RATES = RATES[::21]


def textbook(rounds: int, seeds: int) -> Callable[[], jax.Array]:
    """Return a function for the final losses, as `jit` of `vmap` over `lax.scan` in float32."""

    def run(rate: jax.Array, key: jax.Array) -> jax.Array:
        keys = jax.random.split(key, 3)
        target = jax.random.uniform(keys[0], (DIMENSION,)) - 0.5
        features = jax.random.rademacher(keys[1], (rounds, DIMENSION)) / DIMENSION**0.5
        noise = 12**0.5 * NOISE * (jax.random.uniform(keys[2], (rounds,)) - 0.5)
        outcomes = features @ target / (2 * jnp.linalg.norm(target)) + noise

        def step(carry: tuple, row: tuple) -> tuple:
            x, total = carry
            paid, gradient = jax.value_and_grad(square_loss)(x, row)
            x -= rate * gradient
            return (x / jnp.maximum(jnp.linalg.norm(x), 1), total + paid), None

        return jax.lax.scan(step, (jnp.zeros(DIMENSION), 0.0), (features, outcomes))[0][1]

    sweep = jax.jit(jax.vmap(jax.vmap(run, (None, 0)), (0, None)))
    return partial(sweep, jnp.asarray(RATES), jax.random.split(jax.random.key(0), seeds))


def square_loss(x: jax.Array, row: tuple) -> jax.Array:
    return (row[0] @ x - row[1]) ** 2


def with_pynol(features: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return PyNOL's total losses [rates, rounds], playing one run after another on one core."""
    from pynol.environment.domain import Ball
    from pynol.environment.environment import Environment
    from pynol.learner.base import OGD
    from pynol.online_learning import online_learning

    losses = [partial(square_loss, row=row) for row in zip(features, outcomes, strict=True)]
    learners = (OGD(Ball(DIMENSION), rate, prior=np.zeros(DIMENSION)) for rate in PEER_RATES)
    runs = [online_learning(len(losses), Environment(losses), learner)[1] for learner in learners]
    return np.cumsum(runs, axis=1)


def rows(rounds: int = ROUNDS, seeds: int = SEEDS) -> Iterator[Row]:
    regime, theirs = rl.MovingTarget(rl.Ball(DIMENSION), noise=NOISE), textbook(rounds, seeds)
    ours = partial(rl.simulate, rl.OGD(RATES), regime, rounds=rounds, seeds=seeds)
    totals = ours().loss.isel(t=-1).values, np.asarray(theirs())
    error = np.sqrt(sum(total.var(axis=1) for total in totals) / seeds)
    if (abs(totals[0].mean(axis=1) - totals[1].mean(axis=1)) > 5 * error).any():
        raise AssertionError("the textbook version does not play the same game")
    runs = (ours, theirs, partial(ours, backend="xla"))
    best, baseline, xla = np.min([[seconds(run) for run in runs] for _ in range(3)], axis=0)
    what = f"{len(RATES)} rates × {seeds} seeds, dimension {DIMENSION}, n = {rounds:,}"
    detail = f"{best:.2f} s against {baseline:.2f} s"
    yield Row(what, baseline / best, "× textbook", at_least=5, detail=detail)
    yield Row("the same on XLA", baseline / xla, "× textbook", detail=f"{xla:.2f} s")
    if find_spec("pynol"):
        yield from _beside_pynol(rounds)


def _beside_pynol(rounds: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    features = random.normal(size=(rounds, DIMENSION)) / DIMENSION**0.5
    outcomes = features @ np.full(DIMENSION, 0.3) + NOISE * random.normal(size=rounds)
    given = rl.Convex(square_loss, (features, outcomes), rl.Ball(DIMENSION))  # the ball binds
    few, peer_losses = partial(rl.simulate, rl.OGD(PEER_RATES), given), []
    peer, ours = (
        seconds(lambda: peer_losses.append(with_pynol(features, outcomes))),
        warm_seconds(few),
    )
    result = few().isel(seed=0)
    apart = abs(result.loss.values / peer_losses[0][:, result.t.values - 1] - 1).max()
    yield Row("losses, relative to PyNOL's", apart, "apart", at_most=1e-9)
    detail = f"{ours:.3f} s against {peer:.2f} s"
    yield Row(f"{len(PEER_RATES)} rates on given data", peer / ours, "× PyNOL", detail=detail)
