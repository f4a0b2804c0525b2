"""Times `regretlab replay` from process start to report, and the mixture oracle."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmark.measure import Row, seconds
from regretlab import best_mixture
from regretlab._report.outputs import write_csv

EXPERTS = 50


def forecasts(rounds: int, experts: int = EXPERTS, seed: int = 0) -> pd.DataFrame:
    """Make forecasts of hourly load.

    Each expert has its own bias and noise, and one error is common to all.
    """
    rng = np.random.default_rng(seed)
    load = 60_000 + 8_000 * np.sin(np.arange(rounds) / 24) + rng.normal(0, 1_000, rounds)
    errors = rng.normal(
        rng.normal(0, 500, experts), rng.uniform(500, 2_000, experts), (rounds, experts)
    )
    advice = (load + rng.normal(0, 500, rounds))[:, None] + errors
    dates = pd.date_range("2000", periods=rounds, freq="h", name="date")
    return pd.DataFrame(advice, dates).add_prefix("model ").assign(y=load).round(3)


def command_seconds(rounds: int) -> float:
    """Return the lesser time of two runs, as differences between single runs are mostly noise."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(forecasts(rounds), Path(folder, "load.csv"))
        command = [sys.executable, "-m", "regretlab", "replay", "load.csv", "--outcome", "y"]
        run = partial(subprocess.check_output, command, cwd=folder)
        return min(seconds(run) for _ in range(2))


def rows(rounds: int = 100_000) -> Iterator[Row]:
    few, half, whole = (command_seconds(count) for count in (rounds // 100, rounds // 2, rounds))
    size = f"{rounds:,} rows × {EXPERTS} experts"
    yield Row(f"`regretlab replay`, {size}", whole, "s", at_most=30, detail="with start-up")
    yield Row(
        "its time for twice the rows, less the fixed cost",
        (whole - few) / (half - few),
        "×",
        at_most=2.5,
        detail=f"linear is 2; half the rows took {half:.1f} s, and a hundredth {few:.1f} s",
    )
    table = forecasts(rounds)
    outcomes = table.pop("y")
    for loss in "square", "absolute":
        start = time.perf_counter()
        mixture = best_mixture(table, outcomes, loss)
        taken, detail = (
            time.perf_counter() - start,
            f"gap ÷ loss = {mixture.gap / mixture.loss:.0e}",
        )
        yield Row(f"`best_mixture`, {loss} loss, {size}", taken, "s", detail=detail)
