"""Measures memory against the number of seeds, and the costs of storing and of running again."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from experiments.benchmark.measure import Row, peak_megabytes, seconds, warm_seconds
from experiments.benchmark.workloads import WORKLOADS

_SUMMARISED = """
import regretlab as rl
rl.simulate(rl.Hedge(), rl.IID(means=[0.4, 0.5]), rounds=100, seeds={seeds}, summary=True)
"""
_MINUTE, _FEW_SEEDS = 60, 4


def rows(seeds: int = 10**7, run_seconds: float = _MINUTE) -> Iterator[Row]:
    yield from _memory(seeds)
    yield from _storing(100_000, run_seconds)
    yield from _storing(10_000, run_seconds / 4)


def _memory(seeds: int) -> Iterator[Row]:
    peaks = [peak_megabytes(_SUMMARISED.format(seeds=seeds // 10))]
    taken = seconds(lambda: peaks.append(peak_megabytes(_SUMMARISED.format(seeds=seeds))))
    few, many = peaks
    detail = f"Hedge, q = 2, n = 100, 64 checkpoints; {taken:.0f} s"
    yield Row(f"summary of {seeds:,} seeds: peak memory", many, "MB", at_most=1000, detail=detail)
    yield Row("the same ÷ that of a tenth of the seeds", many / few, "×", at_most=1.15)


def _storing(rounds: int, run_seconds: float) -> Iterator[Row]:
    """Measure the time that storing adds. A shorter horizon writes more bytes in each second."""

    def grid(seeds: int, out: str | None = None) -> None:
        replace(WORKLOADS["grid"], rounds=rounds, seeds=seeds).simulate(out=out)

    pace = warm_seconds(lambda: grid(_FEW_SEEDS), repeats=1)
    seeds = _FEW_SEEDS * max(1, round(run_seconds / pace))
    in_memory = seconds(lambda: grid(seeds))
    with TemporaryDirectory() as out:
        stored = seconds(lambda: grid(seeds, out))
        files = _written(out)
        size = (Path(out) / "results.nc").stat().st_size / 1e9
        detail = f"{seeds:,} seeds, {size:.2f} GB: {stored:.1f} s against {in_memory:.1f} s"
        what, extra = f"grid, n = {rounds:,}", 100 * (stored / in_memory - 1)
        target = 10 if run_seconds >= _MINUTE else 25
        yield Row(f"{what}: time that storing adds", extra, "%", at_most=target, detail=detail)
        copy = seconds(lambda: _copy(Path(out) / "results.nc"))
        copies, detail = (stored - in_memory) / copy, f"which takes {copy:.1f} s"
        yield Row(f"{what}: the same in plain copies", copies, "", at_most=2, detail=detail)
        detail = f"{seconds(lambda: grid(seeds, out)):.1f} s, with loading the result"
        changed = len(_written(out) - files)
        yield Row(f"{what}: files written by a second run", changed, "", at_most=0, detail=detail)


def _copy(path: Path) -> None:
    with path.open("rb") as source, TemporaryFile(dir=path.parent) as target:
        shutil.copyfileobj(source, target, 2**24)
        target.flush()
        os.fsync(target.fileno())


def _written(folder: str) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in Path(folder).rglob("*.n[cp]*")}
