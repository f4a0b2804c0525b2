"""Runs a plan into a folder, computing only what is not there."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xarray as xr

from regretlab._engine import memory
from regretlab._store.dispatch import OnStudyProgress, Tally, arranged, fill_gaps, with_boxes
from regretlab._store.earlier import keep_earlier_study
from regretlab._store.files import (
    Damaged,
    Folder,
    Interrupted,
    Shard,
    check_names,
    read_tree,
    require_disk,
    write_tree,
    writing,
)
from regretlab._store.plan import Plan, work_in, write_plan
from regretlab._store.reading import merged_tree
from regretlab._store.reuse import write_cell_keys
from regretlab._store.stitching import InMemoryRuns
from regretlab._store.workers import Workers, workers_for
from regretlab._util.errors import InputError, ResultWarning

_SMALLER = "use fewer seeds or checkpoints, keep fewer variables, or keep only a summary"


def run_plan(
    plan: Plan,
    out: str | PathLike[str],
    *,
    on_progress: OnStudyProgress | None = None,
    shard: Shard | None = None,
    client: Any = None,
    device: str | None = None,
    loaded_bytes: float = 0,
) -> xr.DataTree | None:
    """Compute what a folder lacks of a plan, and return what results.nc then holds.

    A shard does not write that file, and returns None. `on_progress(done, total)` is first called
    before anything is computed. A result of more than `loaded_bytes` is lazy.
    """
    if shard is not None and not 1 <= shard[0] <= shard[1]:
        raise InputError(f"shard must be K/N with K from 1 to N, not {shard[0]}/{shard[1]}")
    place, (number, shards) = Folder.at(out), shard or (None, None)
    place.check()
    check_names(plan.frames)
    with ExitStack() as stack:
        workers = stack.enter_context(closing(workers_for(plan, client, device, shard)))
        plan = replace(plan, shards=shards)
        _require_room(arranged(plan, place, workers), place, number)
        with place.entered(stack, plan.study, shard):
            plan = arranged(plan, place, workers)  # another shard may just have begun
            workers.programs = plan.programs
            _make_folders(plan, place.chunks)
            for (label, index), program in plan.programs.items():
                write_cell_keys(place.chunks / plan.panels[label][index].name, program.cell_keys)
            if place.attributes(place.plan).get("plan") != plan.text:
                keep_earlier_study(place, plan)
                write_plan(plan, place.plan)
        load = plan.results_bytes <= loaded_bytes
        try:
            tree = _complete(plan, place, number, workers, on_progress, load)
        except InputError as error:
            if not shard and not isinstance(error, Interrupted) and place.results.exists():
                place.plan.unlink()  # this study can never finish, so the earlier one stands
            raise
        if tree is None and not shard:
            tree = read_tree(place.results)
            if load:
                tree.load().close()
        return tree


def run_unstored(
    plan: Plan, client: Any, device: str | None, on_progress: OnStudyProgress
) -> xr.DataTree:
    """Compute a plan through chunks in a temporary folder, and return the result in memory."""
    needed = max(plan.results_bytes, plan.merge_bytes)
    memory.require(needed, "the result", f"{_SMALLER}, or store it with out=")
    with (
        TemporaryDirectory() as path,
        closing(workers_for(plan, client, device)) as workers,
    ):
        chunks, plan = Path(path), with_boxes(plan, None, workers)
        left = plan.left(plan.parts(None))
        require_disk(chunks, plan.chunk_bytes(left), "give out= a folder with more")
        _make_folders(plan, chunks)
        in_memory = None if plan.summary else InMemoryRuns(plan)
        fill_gaps(plan, left, chunks, workers, Tally(0, work_in(left), on_progress), in_memory)
        return merged_tree(plan, plan.parts(chunks), in_memory)


def _require_room(plan: Plan, place: Folder, shard: int | None) -> None:
    needed = plan.chunk_bytes(plan.left(plan.parts(place.chunks), shard))
    if not place.holds(plan.study):
        needed += plan.frame_bytes + (0 if shard else plan.results_bytes)
    require_disk(place.path, needed, _SMALLER)
    memory.require(plan.merge_bytes, "merging the result", "use a smaller study")


def _make_folders(plan: Plan, chunks: Path) -> None:
    with writing(chunks):
        for name in plan.chunk_folders:
            (chunks / name).mkdir(parents=True, exist_ok=True)


def _complete(
    plan: Plan,
    place: Folder,
    shard: int | None,
    workers: Workers,
    on_progress: OnStudyProgress | None,
    load: bool,
) -> xr.DataTree | None:
    """Fill the gaps and write results.nc. Return the result if it was loaded on the way.

    A chunk that turns out to be damaged while merging is computed again.
    """
    replaced: set[Path] = set()
    in_memory = InMemoryRuns(plan) if load and not (shard or plan.summary) else None
    total = work_in(plan.left(plan.parts(None), shard) if shard else plan.parts(None))
    while True:
        parts = plan.parts(place.chunks)
        _discard({path for part in parts for path in part.damaged}, replaced)
        left = plan.left(parts, shard)
        tally = Tally(total - work_in(left), total, on_progress)
        if left:
            fill_gaps(plan, left, place.chunks, workers, tally, in_memory)
            parts = plan.parts(place.chunks)
        if shard or place.holds(plan.study):
            return None
        if any(part.gaps for part in parts):
            continue
        try:
            tree = merged_tree(plan, parts, in_memory)
            write_tree(tree, place.results, load)
            return tree if load else None
        except Damaged as error:
            _discard([error.path], replaced)


def _discard(paths: Iterable[Path], replaced: set[Path]) -> None:
    for path in paths:
        if path in replaced:
            raise Interrupted(f"{path} is damaged again: check the disk that it is on")
        warnings.warn(f"{path} was damaged, and is computed again", ResultWarning, stacklevel=2)
        replaced.add(path)
        with writing(path):
            path.unlink(missing_ok=True)
