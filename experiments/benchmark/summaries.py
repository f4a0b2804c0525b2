"""Measures what a default summary adds to its runs, and times a whole Monte Carlo study."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import regretlab as rl
from experiments.benchmark.measure import Row, seconds

JOBS = {
    "Hedge, q = 2, n = 100, 10⁶ seeds": (rl.Hedge(), rl.IID([0.4, 0.5]), 100, 10**6),
    "4 rates of Hedge, q = 10, n = 1,000, 10⁵ seeds": (
        rl.Hedge([0.05, 0.1, 0.2, 0.4]),
        rl.IID(np.linspace(0.3, 0.6, 10)),
        1_000,
        10**5,
    ),
    "512 cells of fixed share, q = 8, n = 1,000, 512 seeds": (
        rl.FixedShare(np.geomspace(0.01, 4, 32), np.geomspace(1e-4, 0.2, 16)),
        rl.Switching(8, 4),
        1_000,
        512,
    ),
}
_CONFIG = Path(__file__).parents[2] / "configs" / "gpu_monte_carlo.toml"


def cpu_seconds(work: Callable[[], object]) -> float:
    """Return the least processor time, over all threads, of three calls after one that compiles."""

    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min([once() for _ in range(4)][1:])


def costs() -> Iterator[Row]:
    """Time each summary against bare runs, which keep one variable at one checkpoint."""
    for name, (learner, regime, rounds, seeds) in JOBS.items():
        run = partial(rl.simulate, learner, regime, rounds=rounds, seeds=seeds, progress=False)
        bare = cpu_seconds(partial(run, keep=["regret"], checkpoints=1))
        summary = cpu_seconds(partial(run, summary=True))
        detail = f"{summary:.2f} against {bare:.2f} CPU seconds"
        yield Row(name, summary / bare - 1, "of the bare runs more", at_most=0.5, detail=detail)


def rows() -> Iterator[Row]:
    yield from costs()
    with TemporaryDirectory() as out:
        command = [sys.executable, "-m", "regretlab", "run", str(_CONFIG), "--out", out]
        taken = seconds(lambda: subprocess.run(command, capture_output=True, check=True).returncode)
    yield Row("configs/gpu_monte_carlo.toml, from start to report", taken, "s")
