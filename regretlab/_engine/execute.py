"""The engine's entry points, which find the devices and play batches on them."""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from regretlab._engine import memory
from regretlab._engine.batches import (
    Arrays,
    Batch,
    Box,
    Cells,
    Device,
    OnProgress,
    Shape,
    outer_index,
    shape_of,
    whole,
)
from regretlab._engine.native.graph import Unsupported
from regretlab._engine.native.player import start_compiling
from regretlab._engine.statistics import Request
from regretlab._engine.summariser import Summariser
from regretlab._engine.tiles import Plan, choose_plan, run_batch, worker_devices
from regretlab._engine.traces import Survey
from regretlab._engine.xla.layout import cpu_layout
from regretlab._util.errors import InputError, unknown

_TRIAL_SECONDS, _FIRST_TRIAL_ROUNDS = 0.25, 16
_MOST_AHEAD, _MOST_WAITING = 64, 3
_LARGE_PAGE = 2**18  # in numbers of float64


class Capacity(NamedTuple):
    """The resources that one process has for playing runs."""

    platform: str
    threads: int
    memory: float  # of its host, in bytes, within any limit on the process

    @classmethod
    def of(cls, devices: Sequence[Device]) -> "Capacity":
        return cls(devices[0].platform, len(worker_devices(devices)), memory.host_bytes())


def devices_of(device: str | None) -> list[Device]:
    """Return every local device of the kind "cpu" or "gpu", or with None, of JAX's best kind.

    `jax.default_device` narrows that, unless another kind is asked for.
    """
    check_device_name(device)
    default = jax.default_device.value
    if isinstance(default, str):
        device = device or default
    elif default is not None and device in (None, default.platform):
        return [default]
    if device is None:
        return jax.local_devices()
    try:
        return jax.local_devices(backend=device)
    except RuntimeError as error:
        install = " Install regretlab[cuda] on a machine with an NVIDIA GPU."
        hint = install if device == "gpu" else ""
        raise InputError(f"device is {device!r}, but JAX finds none.{hint} ({error})") from None


def check_device_name(device: object) -> None:
    if device not in (None, "cpu", "gpu"):
        raise unknown("device", device, ("cpu", "gpu"))


def blank_arrays(
    variables: dict[str, jax.ShapeDtypeStruct],
    grid: Shape,
    checkpoints: int,
    seeds_last: bool = False,
) -> Arrays:
    """Allocate an uninitialised array [*cells, seeds, checkpoints, *own] for each variable.

    `seeds_last` changes only their order in memory, to that of a tile with many seeds.
    """
    *cells, seeds = grid
    return {
        name: np.moveaxis(
            _on_large_pages((*cells, checkpoints, *one_run.shape, seeds)), -1, len(cells)
        )
        if seeds_last
        else _on_large_pages((*grid, checkpoints, *one_run.shape))
        for name, one_run in variables.items()
    }


def _on_large_pages(shape: Shape) -> np.ndarray:
    """Allocate an array that, if it is big, starts at the boundary of a huge page.

    Linux gives only whole huge pages, and small pages cost several times as much on first touch.
    """
    if (size := math.prod(shape)) < _LARGE_PAGE:
        return np.empty(shape)
    raw = np.empty(size + _LARGE_PAGE)
    return raw[-raw.ctypes.data // 8 % _LARGE_PAGE :][:size].reshape(shape)


def compile_ahead(batches: Sequence[Batch], seeds: int, devices: Sequence[Device]) -> None:
    """Start compiling the batches' native kernels, so that LLVM works while the next is written."""
    if devices[0].platform != "cpu":
        return
    pending: list[Future[Any]] = []
    for batch in batches[:_MOST_AHEAD]:
        if batch.backend in ("auto", "native"):
            with suppress(Unsupported, RecursionError):
                part = batch.within(
                    whole(tuple(kept[-1] + 1 for kept in batch.cells)), np.arange(min(seeds, 2))
                )
                pending.append(start_compiling(part, (*part.grid[:-1], seeds))[-1])
            wait(pending[:-_MOST_WAITING])


def run_box(
    batches: Sequence[Batch],
    box: Box,
    seeds: np.ndarray,
    arrays: Arrays,
    devices: Sequence[Device],
    on_progress: OnProgress | None = None,
    like: Shape | None = None,
) -> set[str]:
    """Fill `arrays` for a box of the cells of a panel's batches, and name the back ends.

    Calls that give the same `like`, a shape (*cells, seeds), are tiled alike and compile once.
    """
    batches = [replace(batch, measured=frozenset(arrays)) for batch in batches]
    return {
        run_batch(part, partial(_store, arrays, part.cells), on_progress, devices, plan)
        for part, plan in _planned(batches, box, seeds, devices, like)
    }


def summarise_box(
    batches: Sequence[Batch],
    box: Box,
    seeds: np.ndarray,
    request: Request,
    limits: Arrays,
    devices: Sequence[Device],
    on_progress: OnProgress | None = None,
    like: Shape | None = None,
) -> tuple[Arrays, set[str]]:
    """Play what `run_box` would, and return only the statistics over its seeds, and the back ends.

    `limits` has, for each bound, the most that its variable may be: [*box, checkpoints, *own].
    """
    names, statistics, backends = frozenset(dict(request.shapes)), dict[str, np.ndarray](), set()
    batches = [replace(batch, measured=names, summarised=True) for batch in batches]
    for part, plan in _planned(batches, box, seeds, devices, like):
        part_limits = {bound: limit[outer_index(part.cells)] for bound, limit in limits.items()}
        summariser = Summariser(request, part_limits, seeds, len(part.checkpoints))
        backends.add(run_batch(part, summariser, on_progress, devices, plan))
        for cells, of_cells in summariser.statistics():
            place = outer_index([kept[side] for kept, side in zip(part.cells, cells, strict=True)])
            for key, x in of_cells.items():
                if key not in statistics:
                    statistics[key] = np.empty((*shape_of(box), *x.shape[len(box) :]), x.dtype)
                statistics[key][place] = x
    return statistics, backends


def _planned(
    batches: Sequence[Batch],
    box: Box,
    seeds: np.ndarray,
    devices: Sequence[Device],
    like: Shape | None,
) -> Iterator[tuple[Batch, Plan]]:
    """Yield each batch's part of the box, if it has one, with the plan for playing it."""
    for batch in batches:
        if all((part := batch.within(box, seeds)).grid):
            usual = like and _usual_grid(part, batch.grid, like)
            yield part, choose_plan(part, worker_devices(devices), usual)


def tile_seeds(grid: Shape, needs: Survey, checkpoints: np.ndarray, capacity: Capacity) -> int:
    """Return how many seeds fill a CPU's tile.

    For an accelerator return 1, as its tiles are so wide that each device has just one.
    """
    if capacity.platform != "cpu":
        return 1
    return cpu_layout(grid, needs, checkpoints, capacity.threads).tile[-1]


def trial_seconds(batch: Batch, devices: Sequence[Device]) -> tuple[float, float]:
    """Estimate the seconds to compile a batch and to play it, by timing its first rounds."""
    began = time.perf_counter()
    plan, horizon = choose_plan(batch, worker_devices(devices)), int(batch.checkpoints[-1])
    planning = time.perf_counter() - began

    def timed(rounds: int) -> float:
        count = max(1, len(batch.checkpoints) * rounds // horizon)
        short = replace(batch, checkpoints=np.linspace(rounds, 1, count, dtype=np.int64)[::-1])
        started = time.perf_counter()
        run_batch(short, lambda *values: None, None, devices, plan)
        return time.perf_counter() - started

    rounds = min(horizon, _FIRST_TRIAL_ROUNDS)
    cold, warm = timed(rounds), timed(rounds)
    compiling = planning + max(0.0, cold - warm)
    while warm < _TRIAL_SECONDS and rounds < horizon:
        rounds = min(horizon, 4 * rounds)
        warm = timed(rounds)
    return compiling, warm * horizon / rounds


def _usual_grid(part: Batch, whole: Shape, like: Shape) -> Shape | None:
    """Return the grid to compile a part for, so that parts of similar size share their code.

    Return None if the part would be mostly padding, or if an axis has length 1 in only one of them.
    """
    grid = (*map(min, whole[:-1], like), like[-1])
    lone = [length == 1 for length in part.grid] != [length == 1 for length in grid]
    if lone or 2 * math.prod(part.grid[:-1]) < math.prod(grid[:-1]):
        return None
    return grid


def _store(arrays: Arrays, cells: Cells, box: Box, checkpoints: slice, values: Arrays) -> None:
    """Write a tile's variables into their place in the arrays of the whole box."""
    kept = [indices[side] for indices, side in zip(cells, box, strict=False)]
    where, rank = (*outer_index(kept), box[-1], checkpoints), len(box) + 1
    for name, array in arrays.items():
        value = values.get(name)
        if value is None or value.shape[rank:] != array.shape[rank:]:
            array[where] = np.nan  # as where a panel has fewer experts than the largest
        if value is not None:
            array[(*where, *map(slice, value.shape[rank:]))] = value
