"""Reads a stored study back: how far it has come, and its chunks joined into results."""

from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._engine.batches import Arrays, Seeds, box_within, seed_array
from regretlab._engine.statistics import merged
from regretlab._store.chunks import VOID, VOID_REASON, Chunk, positions, split, tidy
from regretlab._store.files import FORMAT_VERSION, Folder, provenance, read_tree
from regretlab._store.finishing import finish, with_runs
from regretlab._store.plan import Part, Plan, read_plan
from regretlab._store.stitching import InMemoryRuns, Piece, Stitched, shape_with
from regretlab._store.summary import (
    MIDDLE,
    labelled_summary,
    per_seed,
    same_bins,
    with_halves,
)
from regretlab._util.errors import InputError
from regretlab._util.trees import as_returned, by_label

_MOST_NAMED = 10


class RunCount(NamedTuple):
    done: int
    total: int


class Status(NamedTuple):
    finished: bool  # whether results.nc holds the latest study
    labels: dict[str, RunCount]
    shards: int | None
    missing_shards: list[int]
    damaged: list[Path]
    running: bool
    disk_bytes: int


def open(folder: str | PathLike[str], partial: bool = False) -> Any:
    """Open a study that `simulate(out=)` or the command line stored.

    Values are read from disk when they are used. No code is imported or run, so the study's
    forecasters need not be installed.

    Args:
        folder: a study's folder, or a `results.nc` file.
        partial: whether to open an unfinished study too; False by default. It then has only the
            labels, cells and seeds that are finished, and the attribute `partial`. Nothing is
            filled in.

    Returns:
        What `simulate` returned: an `xarray.DataTree` by label, or a `Dataset` if it was given one
        forecaster and one regime.

    Raises:
        InputError: the study is absent, unfinished, damaged, or of a newer format.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=100, seeds=64, out="study")
        >>> with rl.open("study") as stored:
        ...     stored.regret.equals(result.regret)
        True
    """
    tree = open_tree(folder, partial)
    if not tree.attrs.get("single"):
        return tree
    result = as_returned(by_label(tree), single=True, attrs=tree.attrs)
    result.set_close(tree.close)
    return result


def open_tree(folder: str | PathLike[str], partial: bool = False) -> xr.DataTree:
    place = Folder.at(folder)
    if place.path.is_file():
        return read_tree(place.path)
    planned = place.attributes(place.plan).get("study")
    plan = None if planned and place.holds(planned) else _stored_plan(place)
    if plan is None:
        return read_tree(place.results)
    parts = plan.parts(place.chunks)
    if not any(part.gaps for part in parts):
        return merged_tree(plan, parts)
    state, started = _progress_text(plan, parts), any(part.chunks for part in parts)
    if not (partial and started):
        ways = ["Run it again to finish it"]
        if started:
            ways.append("pass partial=True for what is done")
        if place.attributes(place.results):
            ways.append(f"open {place.results} for an earlier study")
        raise InputError(f"the study in {place.path} is unfinished: {state}. {', or '.join(ways)}")
    tree = merged_tree(plan, parts)
    for node in tree.subtree:
        node.attrs["partial"] = state
    return tree


def status(folder: str | PathLike[str]) -> Status:
    place = Folder.at(folder)
    plan = _stored_plan(place)
    finished = plan is None or place.holds(plan.study)
    parts = plan.parts(place.chunks) if plan else []
    if plan is None or finished:
        with read_tree(place.results) as tree:
            runs = {label: _runs_in(result) for label, result in by_label(tree).items()}
        labels = {label: RunCount(count, count) for label, count in runs.items()}
    else:
        labels = _counts(plan, parts)
    return Status(
        finished=finished,
        labels=labels,
        shards=plan.shards if plan else None,
        missing_shards=[] if plan is None or finished else _missing_shards(plan, parts),
        damaged=[path for part in parts for path in part.damaged],
        running=place.in_use(),
        disk_bytes=_disk_bytes(place),
    )


def merged_tree(
    plan: Plan, parts: list[Part], in_memory: InMemoryRuns | None = None
) -> xr.DataTree:
    """Join the chunks into a result. An unfinished study gives only what is finished."""
    root = provenance(plan.config) | {"format_version": FORMAT_VERSION, "study": plan.study}
    groups = {"/": xr.Dataset(attrs=root | {"single": int(plan.single)})}
    for label, frame in plan.frames.items():
        label_parts = [part for part in parts if part.label == label]
        if started := [part for part in label_parts if part.chunks]:
            backends = (chunk.backend for part in started for chunk in part.chunks)
            frame = finish(frame, _void_reasons(frame, started), backends)
            finished = not any(part.gaps for part in label_parts)
            if plan.summary:
                groups[label] = _merged_summary(frame, started)
            else:
                groups[label] = _merged_runs(frame, plan.seeds, started, finished, in_memory)
    return xr.DataTree.from_dict(groups)


# How far a study has come.


def _stored_plan(place: Folder) -> Plan | None:
    """Return the folder's plan, or None if it has only results."""
    if place.plan.exists():
        return read_plan(place.plan)
    if not place.results.exists():
        problem = "holds no study" if place.path.exists() else "does not exist"
        raise InputError(f"{place.path} {problem}")
    return None


def _counts(plan: Plan, parts: list[Part]) -> dict[str, RunCount]:
    done = {label: plan.runs(label) for label in plan.frames}
    for part in parts:
        done[part.label] -= part.missing
    return {label: RunCount(runs, plan.runs(label)) for label, runs in done.items()}


def _missing_shards(plan: Plan, parts: list[Part]) -> list[int]:
    return [shard for shard in range(1, (plan.shards or 0) + 1) if plan.left(parts, shard)]


def _progress_text(plan: Plan, parts: list[Part]) -> str:
    done, total = map(sum, zip(*_counts(plan, parts).values(), strict=True))
    facts = [f"{done:,} of {total:,} runs are done"]
    facts += [f"shard {shard}/{plan.shards} is missing" for shard in _missing_shards(plan, parts)]
    facts += [f"{path} is damaged" for part in parts for path in part.damaged]
    return "; ".join([*facts[:_MOST_NAMED], "…"] if len(facts) > _MOST_NAMED else facts)


def _runs_in(result: xr.Dataset) -> int:
    if "runs" in result:
        return int(result.runs.sum())
    return result.sizes.get("seed", 1) * (result.precision.size if "precision" in result else 1)


def _disk_bytes(place: Folder) -> int:
    files = [place.results, place.plan, *place.chunks.glob("*/*.npz")]
    return sum(path.stat().st_size for path in files if path.exists())


# Joining chunks.


def _void_reasons(frame: xr.Dataset, parts: list[Part]) -> np.ndarray:
    """Return why each cell's bounds are void, or "".

    One run in any chunk is enough to void them.
    """
    reasons = np.full(frame.precision.shape, "", object)
    for part in parts:
        for chunk in part.chunks:
            if chunk.voided:
                arrays = chunk.read([VOID, VOID_REASON])
                reason = str(arrays[VOID_REASON])
                reasons[part.place] = np.where(arrays[VOID], reason, reasons[part.place])
    return reasons


def _merged_summary(frame: xr.Dataset, parts: list[Part]) -> xr.Dataset:
    """Merge the chunks. An unfinished study has halves only once each part has begun both."""
    middle = frame.attrs.get(MIDDLE, 0)
    halves = [
        [
            part._replace(chunks=[c for c in part.chunks if (c.stored[0] >= middle) == is_second])
            for part in parts
        ]
        for is_second in (False, True)
    ]
    if all(part.chunks for half in halves for part in half):
        summary = with_halves(frame, *same_bins([_merged_parts(frame, half) for half in halves]))
    else:
        summary = labelled_summary(frame, _merged_parts(frame, parts))
    return summary.isel(_cells_within(frame, parts))


def _merged_parts(frame: xr.Dataset, parts: list[Part]) -> Arrays:
    shape, arrays = frame.precision.shape, {}
    by_part = [reduce(merged, map(_statistics, part.chunks)) for part in parts]
    for part, statistics in zip(parts, same_bins(by_part), strict=True):
        for name, values in statistics.items():
            if name not in arrays:
                arrays[name] = np.zeros((*shape, *values.shape[len(shape) :]), values.dtype)
            arrays[name][part.place] = values
    return arrays


def _statistics(chunk: Chunk) -> Arrays:
    return {k: v for k, v in chunk.read().items() if k not in ("seed", VOID, VOID_REASON)}


def _merged_runs(
    frame: xr.Dataset,
    seeds: Seeds,
    parts: list[Part],
    finished: bool,
    in_memory: InMemoryRuns | None,
) -> xr.Dataset:
    if not finished:
        seeds, parts = _most_finished(seeds, parts)
    pieces = [
        Piece(chunk, part.indices, taken, positions(used, seeds), is_loaded)
        for part in parts
        for chunk in part.chunks
        if len(used := chunk.used if finished else split(chunk.used, seeds)[0])
        for taken in [positions(used, chunk.stored)]
        for is_loaded in [
            bool(in_memory and (part.label, part.panel, chunk.path) in in_memory.taken)
        ]
    ]
    runs = {}
    for name in per_seed(frame):
        whole = Stitched(name, shape_with(frame.variables[name], seeds), pieces)
        runs[name] = (
            whole.completed(in_memory.arrays[parts[0].label, name]) if in_memory else whole.lazy()
        )
    return with_runs(frame, seeds, runs).isel(_cells_within(frame, parts))


def _most_finished(seeds: Seeds, parts: list[Part]) -> tuple[Seeds, list[Part]]:
    """Return the seeds and the parts that a partial result shows.

    The parts are those that have the seed with most cells finished, and the seeds are all that
    those parts share.
    """

    def done(part: Part) -> np.ndarray:
        return np.concatenate([seed_array(positions(chunk.used, seeds)) for chunk in part.chunks])

    cells = np.zeros(len(seeds), np.int64)
    for part in parts:
        cells[done(part)] += part.cells
    best = cells.argmax()
    parts = [part for part in parts if best in done(part)]
    return tidy(seed_array(seeds)[reduce(np.intersect1d, map(done, parts), done(parts[0]))]), parts


def _cells_within(frame: xr.Dataset, parts: list[Part]) -> dict[str, np.ndarray]:
    """Return an indexer for a large box of cells that the parts fill; {} if they fill all."""
    done = np.zeros(frame.precision.shape, bool)
    for part in parts:
        done[part.place] = True
    sides = zip(frame.precision.dims, box_within(done), done.shape, strict=True)
    return {str(name): kept for name, kept, length in sides if len(kept) < length}
