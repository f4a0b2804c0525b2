"""Measures the efficiency of two workers, and the cost of coordinating a million chunks.

Linux only. The second part stubs the work out, and makes each chunk a single run.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import Client

import regretlab as rl
from experiments.benchmark.measure import Row, in_new_process, seconds
from experiments.cluster.study import COMMAND, write_config
from regretlab._config.config import load_config
from regretlab._store import dispatch, workers
from regretlab._store.chunks import write_chunk
from regretlab._store.plan import Plan
from regretlab._store.reading import merged_tree
from regretlab._sweep.storing import make_plan
from regretlab._sweep.sweep import plan_study

_ROUNDS, _SEEDS = 1_000_000, 6_144
_CELLS, _DASK_CHUNKS = 100, 2_000
_MEASURE = "from experiments.benchmark.cluster import print_costs; print_costs({}, {})"
_STAGES = ("plan", "hand out", "find on the disk", "join")


def rows() -> Iterator[Row]:
    yield from efficiency()
    yield from overheads()


def efficiency(seeds: int = _SEEDS) -> Iterator[Row]:
    """Time two workers against one, each pinned to a core. Dask's scheduler shares those cores."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    with TemporaryDirectory() as name:
        config = write_config(Path(name, "study.toml"), _ROUNDS, seeds)

        def shards(count: int) -> None:
            run = [*COMMAND, "run", str(config), "--out", f"{name}/{count}", "--shard"]
            commands = [
                ["taskset", "-c", str(core), *run, f"{k}/{count}"]
                for k, core in enumerate(cores[:count], 1)
            ]
            started = [subprocess.Popen(each, stdout=subprocess.DEVNULL) for each in commands]
            if any([process.wait() for process in started]):  # noqa: C419
                sys.exit("a shard failed")

        def on_dask(count: int) -> float:
            study = load_config(config)
            with _cluster(count) as client:
                for address, core in zip(client.nthreads(), cores, strict=False):
                    client.run(os.sched_setaffinity, 0, [core], workers=[address])
                given = study.options | {"seeds": seeds, "client": client, "progress": False}
                return seconds(lambda: rl.simulate(study.forecasters, study.regime, **given))

        for what, timed in [("shards", lambda n: seconds(lambda: shards(n))), ("Dask", on_dask)]:
            one, two = timed(1), timed(2)
            detail = f"{two:.1f} s against {one:.1f} s on one, with importing and compiling"
            yield Row(f"{what}: efficiency of two workers", 50 * one / two, "%", detail=detail)


def overheads(chunks: int = 10**6) -> Iterator[Row]:
    for count, on_disk in [(chunks, False), (chunks // 10, True)]:
        figures = list(map(float, in_new_process(_MEASURE.format(count, on_disk))))
        for stage, taken, peak in zip(_STAGES, figures[::2], figures[1::2], strict=False):
            yield Row(f"{count:,} chunks: {stage}", taken, "s of CPU", detail=f"peak {peak:.0f} MB")
    with _cluster(2) as client, TemporaryDirectory() as name:
        count, folder = min(_DASK_CHUNKS, chunks), Path(name)
        with _one_run_a_chunk(), patch.object(workers, "_compute", _no_work):
            plan = _plan(count)
            with closing(workers.Cluster(plan.programs, client, None)) as cluster:
                plan = dispatch.with_boxes(plan, None, cluster)
                (folder / plan.panels["hedge"][0].name).mkdir()
                each = seconds(lambda: _hand_out(plan, folder, cluster)) / count
    detail = f"over {count:,}; so one client keeps {60 / each:,.0f} workers in chunks of a minute"
    yield Row("a chunk through Dask and onto the disk", 1000 * each, "ms", detail=detail)


def print_costs(chunks: int, on_disk: bool) -> None:
    """Print the CPU seconds of each stage, and the process's peak megabytes after it."""

    def measured(work: Callable[[], Any]) -> Any:
        started, result = time.process_time(), work()
        peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        print(time.process_time() - started, int(peak) * 1024 / 1e6)
        return result

    with TemporaryDirectory() as name, _one_run_a_chunk():
        plan, chunks_folder = measured(lambda: _plan(chunks)), Path(name)
        plan = dispatch.with_boxes(plan, None, idle := _Idle(plan.programs, "cpu"))
        with patch.object(dispatch, "write_chunk", lambda *_: None):
            measured(lambda: _hand_out(plan, chunks_folder, idle))
        if not on_disk:
            return
        _link_chunks(plan, chunks_folder / plan.panels["hedge"][0].name)
        parts = measured(lambda: plan.parts(chunks_folder))
        assert sum(len(part.chunks) for part in parts) == chunks
        measured(lambda: merged_tree(plan, parts).load())


def _plan(chunks: int) -> Plan:
    options = {"rounds": 10, "seeds": chunks // _CELLS, "checkpoints": 1, "keep": ["regret"]}
    grid = {"hedge": rl.Hedge(np.geomspace(0.01, 1, _CELLS))}
    return make_plan(plan_study(grid, rl.IID(means=[0.4, 0.5]), **options))


def _one_run_a_chunk() -> Any:
    return patch.object(dispatch, "_MOST_RESULT_BYTES", 1)


def _hand_out(plan: Plan, folder: Path, to: workers.Workers) -> None:
    dispatch.fill_gaps(plan, plan.parts(None), folder, to, dispatch.Tally(0, 0, None), None)


def _no_work(*_: Any) -> workers.Outcome:
    return workers.Outcome({"regret": np.zeros((1, 1, 1))}, 60.0, "native")


class _Idle(workers.ThisProcess):
    def submit(self, *_: Any) -> Future[workers.Outcome]:
        (future := Future()).set_result(_no_work())
        return future


def _link_chunks(plan: Plan, folder: Path) -> None:
    """Store a box's chunks as hard links to one file, to save disk space."""
    folder.mkdir()
    for box in range(_CELLS):
        first = write_chunk(folder, box, range(1), _no_work().arrays, "native")
        for seed in plan.seeds[1:]:
            os.link(first, f"{folder}/box{box}_seeds{seed}-{seed}.npz")


@contextmanager
def _cluster(count: int) -> Iterator[Client]:
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    local |= {"worker_dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=count, threads_per_worker=1, **local) as client:
        yield client
