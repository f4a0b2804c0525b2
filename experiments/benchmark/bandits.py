"""Times EXP3 and UCB1 against NumPy vectorised over seeds, and against river's bandits."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import regretlab as rl
from experiments.benchmark.measure import Row, seconds, warm_seconds

MEANS = np.linspace(0.3, 0.6, 10)
ROUNDS, SEEDS, RIVER_SEEDS = 10_000, 1024, 4


def numpy_exp3(rounds: int, seeds: int) -> np.ndarray:
    """Return each seed's regret under EXP3.

    Arrays are [arms, seeds], and only the played arm's weight is updated.
    """
    arms, runs, rng = len(MEANS), np.arange(seeds), np.random.default_rng(0)
    beta = np.sqrt(2 * np.log(arms) / (rounds * arms))
    weights, totals, paid = np.ones((arms, seeds)), np.zeros((arms, seeds)), np.zeros(seeds)
    edges = np.empty_like(weights)
    for _ in range(rounds):
        losses = rng.random((arms, seeds)) < MEANS[:, None]
        edges[0] = weights[0]
        for arm in range(1, arms):  # over three times as fast as cumsum along this axis
            np.add(edges[arm - 1], weights[arm], out=edges[arm])
        played = (edges[:-1] <= rng.random(seeds) * edges[-1]).sum(axis=0) * seeds + runs
        loss, weight = losses.take(played), weights.take(played)
        weights.put(played, weight * np.exp(-beta * loss * edges[-1] / weight))
        totals += losses
        paid += loss
    return paid - totals.min(axis=0)


def numpy_ucb1(rounds: int, seeds: int) -> np.ndarray:
    """Return each seed's regret under UCB1. Arrays are [seeds, arms], where `argmin` is fastest."""
    arms, rng = len(MEANS), np.random.default_rng(0)
    firsts = np.arange(seeds) * arms
    sums, pulls, totals = np.zeros((3, seeds, arms))
    for t in range(1, rounds + 1):
        losses = rng.random((seeds, arms)) < MEANS
        if t <= arms:
            played = firsts + t - 1
        else:
            played = firsts + (sums / pulls - np.sqrt(2 * np.log(t) / pulls)).argmin(axis=1)
        sums.put(played, sums.take(played) + losses.take(played))
        pulls.put(played, pulls.take(played) + 1)
        totals += losses
    return sums.sum(axis=1) - totals.min(axis=1)


def river_runs(policy: Callable[[int], Any], rounds: int, seeds: int) -> None:
    """Play river's policy on one seed after another, with rewards that are drawn ahead."""
    arms = list(range(len(MEANS)))
    for seed in range(seeds):
        learner = policy(seed)
        rewards = np.random.default_rng(seed).random((rounds, len(arms))) >= MEANS
        for row in rewards.astype(float).tolist():
            arm = learner.pull(arms)
            learner.update(arm, row[arm])


def rows(rounds: int = ROUNDS, seeds: int = SEEDS) -> Iterator[Row]:
    from river import bandit

    gamma = np.sqrt(len(MEANS) * np.log(len(MEANS)) / ((np.e - 1) * rounds))
    cases = {
        "EXP3": (rl.Exp3(), numpy_exp3, lambda seed: bandit.Exp3(gamma=gamma, seed=seed)),
        "UCB1": (rl.UCB1(), numpy_ucb1, lambda seed: bandit.UCB(delta=1, seed=seed)),
    }
    for name, (learner, baseline, policy) in cases.items():
        simulate = partial(rl.simulate, learner, rl.IID(MEANS), rounds=rounds, seeds=seeds)
        ours = warm_seconds(simulate)
        theirs = min(seconds(partial(baseline, rounds, seeds)) for _ in range(3))
        regrets = simulate().regret.values[:, -1].mean(), baseline(rounds, seeds).mean()
        detail = f"{ours:.2f} s against {theirs:.2f} s; mean regret {regrets[0]:.0f} and "
        yield Row(name, theirs / ours, "× NumPy", at_least=3, detail=f"{detail}{regrets[1]:.0f}")
        rivers = seconds(partial(river_runs, policy, rounds, RIVER_SEEDS)) * seeds / RIVER_SEEDS
        yield Row(
            name, rivers / ours, "× river", detail=f"{rivers:.0f} s, from {RIVER_SEEDS} seeds"
        )
