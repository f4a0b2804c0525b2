"""Times `regretlab reproduce` from a cold start, and the oracle's best path on a long table."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

import regretlab as rl
from experiments.benchmark.measure import Row, peak_megabytes, seconds, warm_seconds

# All but those on bandits, games and Rademacher complexity.
REGRET_AND_RISK = [*range(1, 13), 15, 16, 17, 19]

_TABLE = """
import numpy as np
import regretlab as rl
losses = np.random.default_rng(0).random((10**6, 16))
rl.best_path(losses[:{rounds}], 10)
"""


def reproduce_seconds(numbers: Sequence[int]) -> float:
    """Time the whole command in a new process, with nothing cached. Its checks must pass."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "REGRETLAB_CACHE": ""}
    command = [
        sys.executable,
        "-c",
        "from regretlab._cli.commands import main; main()",
        "reproduce",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command += [*map(str, numbers), "--out", folder]
        return seconds(
            lambda: subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        )


def rows() -> Iterator[Row]:
    every = range(1, len(rl.figures.NAMES) + 1)
    what = f"reproduce, the {len(REGRET_AND_RISK)} figures on regret and risk"
    yield Row(what, reproduce_seconds(REGRET_AND_RISK), "s", at_most=180)
    yield Row(f"reproduce, all {len(every)} figures", reproduce_seconds(every), "s", at_most=300)
    yield from best_path_rows()


def best_path_rows() -> Iterator[Row]:
    losses, size = np.random.default_rng(0).random((10**6, 16)), "n = 1e6, q = 16, k = 10"
    yield Row(f"best_path, {size}", warm_seconds(lambda: rl.best_path(losses, 10)), "s")
    short, long = (peak_megabytes(_TABLE.format(rounds=n)) for n in (100, 10**6))
    yield Row("best_path: memory beyond that for 100 rounds", long - short, "MB", detail=size)
