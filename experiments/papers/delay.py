"""Weinberger and Ordentlich (2002): a delay of d rounds multiplies regret by √(d + 1)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import regretlab as rl

VARIABLE, ROUNDS = "regret", 2**14
FORECASTERS = {
    "tuned for the delay": rl.Hedge(),
    "tuned for no delay": rl.Hedge(np.sqrt(8 * np.log(2) / ROUNDS)),
}


class HeldCoins(rl.Regime):
    """A fair coin picks the loser for a whole block, which ends before the learner hears of it."""

    block: float
    experts: int = 2

    def start(self, key: jax.Array) -> jax.Array:
        return jnp.zeros((), bool)

    def draw(self, coin: jax.Array, key: jax.Array, t: jax.Array) -> tuple[Any, rl.Round]:
        coin = jnp.where((t - 1) % self.block == 0, rl.Stream.of(key).uniform() < 0.5, coin)
        return coin, rl.Round(jnp.arange(2) == coin)


class SquareWave(rl.Regime):
    """The experts take turns to lose for four blocks."""

    block: float
    experts: int = 2

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.arange(2) == (t - 1 + 2 * self.block) // (4 * self.block) % 2


def run(blocks: tuple[int, ...] = (2, 4, 8, 16, 32, 64), seeds: int = 512) -> xr.DataTree:
    """Simulate each delay in a call of its own, since the data changes with the delay."""
    calls = [
        rl.simulate(
            FORECASTERS,
            {"held coins": HeldCoins(block), "square wave": SquareWave(block)},
            rounds=ROUNDS,
            seeds=seeds,
            delay=[block - 1],
            checkpoints=1,
        )
        for block in blocks
    ]
    return xr.concat(calls, "delay", data_vars="all")


def findings(result: xr.DataTree) -> dict[str, bool]:
    by_block = result.map_over_datasets(
        lambda data: data.assign_coords(block=data.delay + 1) if data else data
    )
    growth = rl.slope(by_block, against="block").set_index(["forecaster", "regime"])["slope"]
    tuned, untuned = (growth[name] for name in FORECASTERS)
    coins = rl.mean(result, regime="held coins")
    exact = np.sqrt(ROUNDS * (coins["delay"] + 1) / (2 * np.pi))  # half of a random walk's reach
    return {
        "held coins cost either Hedge √(n(d + 1)/2π), within 4 standard errors": (
            abs(coins["mean"] - exact) < 4 * coins["stderr"]
        ).all(),
        "tuned for the delay, its exponent in d + 1 is 0.5 ± 0.05": abs(tuned - 0.5).max() < 0.05,
        "tuned for none, it is over 0.9 on the square wave": untuned["square wave"] > 0.9,
        "every run keeps its bound": all((run.regret <= run.bound).all() for run in result.leaves),
    }


def draw(result: xr.DataTree) -> Figure:
    return rl.plot.sweep(result, "delay", log=True)[0].figure
