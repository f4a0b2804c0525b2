"""Measures the time and peak memory of an ensemble that gains an expert in every round."""

import time
from collections.abc import Iterator

from experiments.benchmark.measure import Row, peak_megabytes

GRIDS = {
    "4 β × 4 α": "np.geomspace(0.1, 2, 4), np.geomspace(1e-4, 0.1, 4)",
    "16 β": "np.geomspace(0.1, 2, 16), 1e-3",
}

RUN = """
import numpy as np
import regretlab as rl
regime = rl.Prediction(rl.Bernoulli(means=[0.2, 0.8, 0.3, 0.7]), rl.Growing(rl.RunningMean()))
rl.simulate(rl.GrowingShare({grid}), regime, rounds={rounds}, seeds={seeds})
"""


def rows(rounds: int = 5000, seeds: int = 16) -> Iterator[Row]:
    for name, grid in GRIDS.items():
        start = time.perf_counter()
        peak = peak_megabytes(RUN.format(grid=grid, rounds=rounds, seeds=seeds))
        elapsed = time.perf_counter() - start
        what = f"τ = 1, n = {rounds:,}, {name} × {seeds} seeds"
        yield Row(what, elapsed, "s", at_most=30, detail="with start-up and compilation")
        yield Row(f"{what}: peak memory", peak, "MB", at_most=1000)
