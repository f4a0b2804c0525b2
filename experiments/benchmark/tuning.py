"""Compares tuning with a grid and `worst_case` with Hedge's bound, and measures tuning's memory."""

import time
from collections.abc import Iterator

import numpy as np
import xarray as xr

import regretlab as rl
from experiments.benchmark.measure import Row, peak_megabytes, seconds

REGIME, ROUNDS, SEEDS = rl.Switching(16, 4), 2000, 32
GRID = rl.FixedShare(np.geomspace(0.05, 20, 24), np.geomspace(1e-8, 0.2, 24))
HORIZONS = (10**4, 10**6)

_TUNING = """
import optax, regretlab as rl
forecaster, regime = rl.FixedShare([0.5, 2], [1e-4, 1e-3]), rl.Switching(8, 4)
rl.tune(forecaster, regime, rounds={rounds}, seeds=2, starts=2, steps=1, holdout=2,
        optimizer=optax.sgd(0.1))
"""


def rows() -> Iterator[Row]:
    yield from _against_the_grid()
    for experts, rounds in [(4, 300), (8, 1000)]:
        start = time.perf_counter()
        worst = rl.worst_case(rl.Hedge(), experts=experts, rounds=rounds)
        spent, what = time.perf_counter() - start, f"worst_case, q = {experts}, n = {rounds:,}"
        detail = f"{worst.regret:.2f} against {worst.bound:.2f}"
        yield Row(what, worst.ratio, "× Hedge's bound", at_least=0.9, detail=detail)
        yield Row(f"{what}: first call", spent, "s", at_most=30)
    short, long = (peak_megabytes(_TUNING.format(rounds=n)) for n in HORIZONS)
    what, detail = "tune: peak memory, 1e6 ÷ 1e4 rounds", f"{long:.0f} MB against {short:.0f} MB"
    yield Row(what, long / short, "×", at_most=1.15, detail=detail)


def _against_the_grid() -> Iterator[Row]:
    """Compare tuning with a grid's best cell.

    That cell is picked on the fresh seeds themselves, which favours the grid.
    """
    tunings = []

    def tune() -> None:
        tunings.append(rl.tune(rl.FixedShare(), REGIME, rounds=ROUNDS, seeds=SEEDS))

    def grid(seeds: int | list[int] = SEEDS) -> xr.Dataset:
        return rl.simulate(GRID, REGIME, rounds=ROUNDS, seeds=seeds, checkpoints=1)

    times = {name: (seconds(f), seconds(f)) for name, f in {"tune": tune, "grid": grid}.items()}
    tuned = tunings[0]
    best = grid(tuned.holdout.seed.values.tolist()).tracking_regret.mean("seed").min().item()
    detail = f"{tuned.score:.2f} against {best:.2f}; theory's values give {tuned.theory_score:.2f}"
    what = "tuned fixed share ÷ best of 24 × 24, on fresh seeds"
    yield Row(what, tuned.score / best, "×", at_most=1.03, detail=detail)
    points = {"tune": tuned.evaluations * tuned.path.sizes["start"], "grid": 24 * 24}
    for name, (cold, warm) in times.items():
        detail = f"{points[name]} points on {SEEDS} seeds; {cold:.1f} s on the first call"
        yield Row(f"{name}: cost", warm, "s", detail=detail)
