"""Times whole jobs in a new process, against bare imports and against a NumPy loop.

Each job runs twice. The first time, the cache of compiled code is empty. The second time, it holds
what the first left, and the job has other parameter values and a new folder.
"""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from experiments.benchmark import growing, numpy_loop
from experiments.benchmark.measure import Row, seconds, warm_seconds
from experiments.benchmark.replay import forecasts

# Gives Python's command line for a job, from an empty folder and whether this is the second time.
Arguments = Callable[[Path, bool], list[str]]

ROOT = Path(__file__).parents[2]
_COMMAND = ["-m", "regretlab"]
_IMPORTS = "import numpy as np; import regretlab as rl\n"
_README = """
forecasters = {{"Hedge": rl.Hedge({beta} / 4), "fixed share": rl.FixedShare(alpha=0.002)}}
regimes = {{"IID": rl.IID([0.43, 0.5, 0.55, 0.6]), "switching": rl.Switching(4, 2, 0.35, 0.6)}}
rl.simulate(forecasters, regimes, rounds=1000, seeds=4096)
"""
_EXPERTS = """
regime = rl.Switching(experts=[2, 4, 8, 16, 32, 64, 128, 256], switches=4)
rl.simulate(rl.FixedShare({beta}, 1e-3), regime, rounds=2000, seeds=32)
"""
_LIKE_THE_LOOP = """
share = rl.FixedShare(np.geomspace(0.05, {beta}, {cells}), 1e-3)
rl.simulate(share, rl.Switching(8, 4, 0.2, 0.7), rounds={rounds}, seeds={seeds})
"""
_FEW_ROUNDS = 100
_SHAPES = [(1, 1, 100_000), (12, 256, 10_000)]  # cells, seeds, and rounds enough to time


def _script(template: str, folder: Path, again: bool, **sizes: int) -> list[str]:
    return ["-c", _IMPORTS + template.format(beta=0.5 if again else 0.4, **sizes)]


def _run(folder: Path, again: bool) -> list[str]:
    config = (ROOT / "configs" / "switching.toml").read_text("utf-8")
    if again:
        config = config.replace("best = 0.3", "best = 0.25").replace("[0.04, 10,", "[0.05, 8,")
    (folder / "study.toml").write_text(config, "utf-8")
    return [*_COMMAND, "run", "study.toml"]


def _replay(folder: Path, again: bool) -> list[str]:
    forecasts(1000, experts=10, seed=int(again)).to_csv(folder / "load.csv")
    return [*_COMMAND, "replay", "load.csv", "--outcome", "y"]


def _reproduce(folder: Path, again: bool) -> list[str]:
    return [*_COMMAND, "reproduce", "--seed-set", str(int(again))]


def _growing(folder: Path, again: bool) -> list[str]:
    grid = f"np.geomspace(0.1, {1.5 if again else 2}, 4), np.geomspace(1e-4, 0.1, 4)"
    return ["-c", growing.RUN.format(grid=grid, rounds=5000, seeds=16)]


JOBS: dict[str, Arguments] = {
    "`regretlab run configs/switching.toml`": _run,
    "the README's `simulate`": partial(_script, _README),
    "`replay`, 1,000 rows × 10 experts": _replay,
    "`reproduce`": _reproduce,
    "`experts` swept over eight values": partial(_script, _EXPERTS),
    "`growing`, 4 β × 4 α": _growing,
}
_TIMES = ("first time", "again")


def rows() -> Iterator[Row]:
    compileall.compile_dir(ROOT / "regretlab", quiet=1)  # as an installer would
    _waited(lambda *_: ["-c", "import regretlab.figures._growing"])  # warms the disk's cache
    answer = min(_waited(lambda *_: [*_COMMAND, "--help"]) for _ in range(3))
    yield Row("`regretlab --help`", answer, "s", at_most=0.5)
    imports = min(_waited(lambda *_: ["-c", "import jax, xarray"]) for _ in range(3))
    for name, arguments in JOBS.items():
        for when, taken in zip(_TIMES, _twice(arguments), strict=True):
            detail = f"{taken:.1f} s and {imports:.1f} s"
            yield Row(
                f"{name}, {when}", taken / imports, "× importing JAX and xarray", detail=detail
            )
    for shape in _SHAPES:
        yield from _break_even(*shape)


def _break_even(cells: int, seeds: int, rounds: int) -> Iterator[Row]:
    """Find the horizon at which regretlab overtakes the NumPy loop.

    Each side's time is a start in a new process, plus the rounds at its warm speed.
    """
    sizes = {"cells": cells, "seeds": seeds}
    code, names = _IMPORTS + _LIKE_THE_LOOP.format(beta=0.4, rounds=rounds, **sizes), {}
    our_round = warm_seconds(lambda: exec(code, names), 1) / rounds
    its_round = seconds(lambda: numpy_loop.final_losses(cells, seeds, rounds)) / rounds
    its_start = _waited(lambda *_: [numpy_loop.__file__, *map(str, (cells, seeds, _FEW_ROUNDS))])
    our_starts = _twice(partial(_script, _LIKE_THE_LOOP, rounds=_FEW_ROUNDS, **sizes))
    for when, our_start in zip(_TIMES, our_starts, strict=True):
        even = _FEW_ROUNDS + (our_start - its_start) / (its_round - our_round)
        detail = (
            f"{even * cells * seeds * numpy_loop.EXPERTS:.1e} expert-updates; starts of "
            f"{our_start:.1f} s and {its_start:.1f} s, rounds of {our_round * 1e6:.3g} µs and "
            f"{its_round * 1e6:.3g} µs"
        )
        what = f"break-even with a NumPy loop, {cells} β × {seeds} seeds, {when}"
        yield Row(what, even, "rounds", detail=detail)


def _twice(arguments: Arguments) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        return [_waited(arguments, again, cache) for again in (False, True)]


def _waited(arguments: Arguments, again: bool = False, cache: str = "") -> float:
    """Return the seconds that a job takes in a new process and an empty folder."""
    overrides = {"PYTHONPATH": str(ROOT), "REGRETLAB_CACHE": cache}
    environment = os.environ | overrides | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", *arguments(Path(folder), again)]
        return seconds(lambda: subprocess.check_output(command, cwd=folder, env=environment))
