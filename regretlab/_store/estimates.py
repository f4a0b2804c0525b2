"""Estimates the time, memory and disk space that a plan needs, from a short trial."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regretlab._engine.execute import Capacity, trial_seconds
from regretlab._store.dispatch import arranged, size_of, task_seconds, with_boxes
from regretlab._store.files import Folder
from regretlab._store.plan import Part, Plan, work_in
from regretlab._store.slabs import SLAB_BYTES
from regretlab._store.workers import PROCESS_BYTES, TASKS_PER_PROCESS, ThisProcess
from regretlab._util.jax_settings import usual_settings

_BYTES_PER_SECOND = 1e9  # summarised, or written


class Estimate(NamedTuple):
    runs: int
    runs_stored: int
    memory_bytes: int
    disk_bytes: int  # beyond what the folder holds
    seconds: float  # in one process on this machine, for what is not stored
    results_bytes: int
    shard_seconds: dict[int, float]  # for each shard that may have work left


@usual_settings()
def estimate_plan(
    plan: Plan,
    out: str | PathLike[str] | None,
    device: str | None,
    shards: int | None = None,
    capacity: Capacity | None = None,
) -> Estimate:
    """Estimate what running a plan would take, without writing anything.

    For each label it times the costliest panel, and scales the rest by that. The memory is that of
    a process with this `capacity`, or else of this process.
    """
    here, chunks = ThisProcess(plan.programs, device), None
    if out is not None:
        (place := Folder.at(out)).check()
        plan, chunks = arranged(plan, place, here), place.chunks
    else:
        plan = with_boxes(plan, None, here)
    parts = plan.parts(chunks)
    left, runs = plan.left(parts), sum(map(plan.runs, plan.frames))
    missing: dict[str, Counter[int]] = defaultdict(Counter)
    for part in left:
        missing[part.label][part.panel] += part.missing
    by_label = {
        label: _estimate_seconds(plan, label, runs_left, here)
        for label, runs_left in missing.items()
    }
    seconds = sum(compiling + playing for compiling, playing in by_label.values())
    disk = plan.chunk_bytes(left)
    if plan.summary and left:  # every task leaves a summary, whatever its number of seeds
        tasks = TASKS_PER_PROCESS * seconds / task_seconds(seconds / 3)
        disk = int(disk * max(1, tasks / len(left)))
    return Estimate(
        runs=runs,
        runs_stored=runs - sum(part.missing for part in parts),
        memory_bytes=_memory_bytes(plan, capacity or here.capacity),
        disk_bytes=disk + plan.results_bytes + plan.frame_bytes,
        seconds=seconds,
        results_bytes=plan.results_bytes,
        shard_seconds=_seconds_by_shard(replace(plan, shards=shards), parts, by_label, chunks),
    )


def _seconds_by_shard(
    plan: Plan, parts: list[Part], by_label: dict[str, tuple[float, float]], chunks: Path | None
) -> dict[int, float]:
    """Return the estimated seconds of each shard that may have work left.

    The node that starts a panel chooses its boxes, so until then any shard may get some work.
    """
    is_begun = chunks and all((chunks / part.stored.name).exists() for part in plan.left(parts))
    whole = {k: work_in(part for part in plan.left(parts) if part.label == k) for k in by_label}
    compiling, by_shard = sum(seconds for seconds, _ in by_label.values()), {}
    for shard in range(1, (plan.shards or 0) + 1):
        if (shard_parts := plan.left(parts, shard)) or not is_begun:
            shares = (by_label[p.label][1] * work_in([p]) / whole[p.label] for p in shard_parts)
            by_shard[shard] = compiling + sum(shares)
    return by_shard


def _memory_bytes(plan: Plan, capacity: Capacity) -> int:
    task_bytes = max(
        min(size_of(program, capacity).most, plan.runs(label)) * program.run_bytes
        for (label, _), program in plan.programs.items()
    )
    slabs = 2 * min(SLAB_BYTES, plan.results_bytes)
    return PROCESS_BYTES + max(2 * TASKS_PER_PROCESS * task_bytes, slabs) + plan.merge_bytes


def _estimate_seconds(
    plan: Plan, label: str, runs: Counter[int], here: ThisProcess
) -> tuple[float, float]:
    """Return the seconds to compile a label's panels, and to play and store `runs` of each."""
    programs = {panel: plan.programs[label, panel] for panel in runs}
    costs = {panel: runs[panel] * program.run_cost for panel, program in programs.items()}
    index = max(costs, key=costs.__getitem__)
    program, panel = programs[index], plan.panels[label][index]
    usual = size_of(program, here.capacity).usual // math.prod(panel.box)
    seeds = np.arange(max(1, min(usual, len(plan.seeds))))
    compiling = per_run = 0.0
    for batch in program.batches:
        sides = zip(batch.cells, panel.box, strict=True)
        some = batch.within(tuple(slice(0, kept[:most][-1] + 1) for kept, most in sides), seeds)
        cold, warm = trial_seconds(some, here.devices)
        compiling += cold
        per_run += warm / math.prod(some.grid) * math.prod(batch.grid) / math.prod(panel.shape)
    playing = per_run * runs[index] * sum(costs.values()) / costs[index]
    storing = runs.total() * program.run_bytes / _BYTES_PER_SECOND
    kinds = {each.needs.state_bytes for each in programs.values()}  # horizons share a compilation
    return compiling * len(kinds), playing + storing
