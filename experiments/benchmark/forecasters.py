"""Times AdaHedge against its textbook version, and the k-switch oracle on a long table."""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

import regretlab as rl
from experiments.benchmark.measure import Row, warm_seconds

MEANS = np.linspace(0.3, 0.6, 16)
ROUNDS, SEEDS = 10_000, 1_024
ORACLE_ROUNDS, ORACLE_EXPERTS, ORACLE_BUDGET = 1_000_000, 16, 10


def textbook_adahedge(rounds: int, seeds: int) -> Callable[[], jax.Array]:
    """Return AdaHedge as it is usually written: `jit` of `vmap` over `lax.scan`, in float32.

    Each seed's table is drawn inside the `jit`, and only the final losses are returned.
    """
    q = len(MEANS)

    def mix(beta: jax.Array, totals: jax.Array) -> tuple[jax.Array, jax.Array]:
        least = totals.min()
        scores = jnp.where(totals == least, 1, jnp.exp(-beta * (totals - least)))
        return scores / scores.sum(), least - jnp.log(scores.mean()) / beta

    def step(carry: tuple, losses: jax.Array) -> tuple:
        totals, gap, total = carry
        beta = jnp.log(q) / gap
        weights, before = mix(beta, totals)
        _, after = mix(beta, totals + losses)
        paid = weights @ losses
        return (totals + losses, gap + jnp.maximum(paid - (after - before), 0), total + paid), None

    def run(key: jax.Array) -> jax.Array:
        table = jax.random.bernoulli(key, jnp.asarray(MEANS), (rounds, q)).astype(jnp.float32)
        return jax.lax.scan(step, (jnp.zeros(q), jnp.zeros(()), jnp.zeros(())), table)[0][2]

    sweep, keys = jax.jit(jax.vmap(run)), jax.random.split(jax.random.key(0), seeds)
    return lambda: sweep(keys)


def adahedge_row(rounds: int = ROUNDS, seeds: int = SEEDS) -> Row:
    def simulate() -> xr.Dataset:
        return rl.simulate(rl.AdaHedge(), rl.IID(means=MEANS), rounds=rounds, seeds=seeds)

    textbook = textbook_adahedge(rounds, seeds)
    ours, theirs = warm_seconds(simulate), warm_seconds(textbook, repeats=2)
    losses = f"{simulate().loss.isel(t=-1).mean():.0f} and {textbook().mean():.0f}"
    detail = f"{ours:.2f} s against {theirs:.2f} s; n = {rounds:,}, q = 16; mean losses {losses}"
    return Row(f"AdaHedge, {seeds:,} seeds", theirs / ours, "× textbook", at_least=3, detail=detail)


def oracle_row(rounds: int = ORACLE_ROUNDS) -> Row:
    """Time the whole public call on a table in memory, with follow the leader playing alongside."""
    table = rl.LossTable(np.random.default_rng(0).random((rounds, ORACLE_EXPERTS)))
    budgets = range(ORACLE_BUDGET + 1)
    seconds = warm_seconds(lambda: rl.simulate(rl.FollowTheLeader(), table, budget=budgets))
    detail = f"n = {rounds:,}, q = {ORACLE_EXPERTS}, every k ≤ {ORACLE_BUDGET}, float64"
    return Row("k-switch oracle", seconds, "s", at_most=2, detail=detail)


def rows() -> Iterator[Row]:
    yield adahedge_row()
    yield oracle_row()
