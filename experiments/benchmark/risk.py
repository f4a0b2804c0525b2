"""Times the curves of excess risk for one cell of 16 experts, against simulating that cell."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import regretlab as rl
from experiments.benchmark.measure import Row, seconds, warm_seconds
from experiments.benchmark.workloads import WORKLOADS

RULES = {
    "Hedge": rl.Hedge(),
    "Hedge at β = 1": rl.Hedge(1.0),
    "follow the leader": rl.FollowTheLeader(),
    "fixed share": rl.FixedShare(0.2, 1e-3),
}
REGIMES = {
    "IID": partial(rl.IID, np.linspace(0.4, 0.56, 16)),
    "switching": partial(rl.Switching, 16, 4, 0.3, 0.6),
}


def rows() -> Iterator[Row]:
    grid = WORKLOADS["grid"].simulate
    default, counted = (warm_seconds(partial(grid, checkpoints=c), 10) for c in (None, 64))
    detail = f"{default:.3f} s against {counted:.3f} s"
    yield Row(
        "the grid, with the rounds around its switches",
        default / counted,
        "× the time",
        detail=detail,
    )
    for noise in ("bernoulli", "uniform", "gaussian"):
        for kind, regime in REGIMES.items():
            for name, rule in RULES.items():
                run = partial(rl.simulate, rule, regime(noise=noise), checkpoints=64)
                short, long = (
                    seconds(partial(rl.risk_curves, run(rounds=rounds)))
                    for rounds in (10**4, 10**6)
                )
                simulated = warm_seconds(partial(run, rounds=10**4, seeds=1024), repeats=1)
                detail = (
                    f"{short / simulated:.2g}× 1,024 simulated seeds; "
                    f"{long / short:.2g}× as long at n = 10⁶"
                )
                yield Row(
                    f"{name}, {kind}, {noise}, n = 10,000", short, "s", at_most=1, detail=detail
                )
