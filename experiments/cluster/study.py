"""The study that these scripts disturb, and the comparison with an undisturbed run of it."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import xarray as xr

import regretlab as rl

COMMAND = [sys.executable, "-m", "regretlab"]
_CONFIG = """
rounds = {rounds}
seeds = {seeds}
checkpoints = {checkpoints}

[regime]
kind = "iid"
means = [0.3, 0.4, 0.45, 0.5]

[forecasters.hedge]
beta = [0.01, 0.1, 1]
"""


def write_config(path: Path, rounds: int, seeds: int, checkpoints: int = 4) -> Path:
    path.write_text(_CONFIG.format(rounds=rounds, seeds=seeds, checkpoints=checkpoints))
    return path


def output_of(*command: object, given: str = "", status: int = 0) -> str:
    done = subprocess.run(list(map(str, command)), input=given, text=True, capture_output=True)
    said = done.stdout + done.stderr
    assert done.returncode == status, f"{command} ended with {done.returncode}:\n{said}"
    return said


def wait_until(condition: Callable[[], object], seconds: float = 600, step: float = 0.2) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(step)


def chunks_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("chunks/*/*.npz"))


def assert_same(folder: Path, undisturbed: Path) -> None:
    """Assert that two studies have the same results, bit for bit."""
    with rl.open(folder / "results.nc") as results, rl.open(undisturbed) as expected:
        xr.testing.assert_identical(results, expected)
