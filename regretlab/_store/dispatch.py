"""Cuts what is left of a plan into tasks, keeps the workers supplied, and stores their chunks.

A task is large enough to fill the devices, and small enough that losing it costs little.
"""

import heapq
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from regretlab._engine import memory
from regretlab._engine.batches import Shape, box_shape, even_share
from regretlab._engine.execute import Capacity, tile_seeds
from regretlab._store.chunks import tidy, write_chunk
from regretlab._store.files import Folder, Interrupted
from regretlab._store.plan import Part, Plan, Program, StoredPanel, cells_of
from regretlab._store.reuse import with_stored_cells
from regretlab._store.stitching import InMemoryRuns
from regretlab._store.workers import PROCESS_BYTES, TASKS_PER_PROCESS, Outcome, Task, Workers
from regretlab._util.errors import InputError
from regretlab._util.waiting import STEP_SECONDS

OnStudyProgress = Callable[[int, int], None]  # (done, total), in runs × rounds

_SHORTEST_SECONDS, _LONGEST_SECONDS, _SHARE_OF_ELAPSED = 2.0, 60.0, 0.02
_MOST_GROWTH, _FRAMES_KEPT = 4, 1024
_LEAST_ROOM, _MOST_RESULT_BYTES = 2**20, 2**30
_COPIES = 8  # of a task's results: being computed, checked, sent and stored, for each task
_SUMMARISED_RUN_BYTES = 128  # only its seed, but in several copies that each thread's heap keeps
_SUMMARISED_CELLS = 64  # a summary is as large for one seed as for many, so favour seeds


class TaskTargets(NamedTuple):
    """The amount of work that one core or device should get in a task."""

    updates: float  # expert-updates, a fraction of a second's worth
    width: int  # runs × experts, below which it runs slowly however long the horizon
    result_bytes: int


CPU = TaskTargets(4e8, 2**13, 2**24)
ACCELERATOR = TaskTargets(1e11, 2**20, 2**30)


class Size(NamedTuple):
    """The size of a task, in runs of one panel."""

    usual: int  # enough to keep the process busy
    most: int  # the most whose results it may hold at once


def size_of(program: Program, capacity: Capacity, summary: bool = False) -> Size:
    """Return the usual and largest size of a program's tasks, for a process of this capacity."""
    targets = CPU if capacity.platform == "cpu" else ACCELERATOR
    spare = (memory.USABLE * capacity.memory - PROCESS_BYTES) / _COPIES
    room = int(
        min(capacity.threads * targets.result_bytes, _MOST_RESULT_BYTES, max(spare, _LEAST_ROOM))
    )
    most = max(1, room // (_SUMMARISED_RUN_BYTES if summary else program.run_bytes))
    each = max(targets.updates / program.run_cost, targets.width / program.needs.longest_axis)
    return Size(min(capacity.threads * math.ceil(each), most), most)


def with_boxes(plan: Plan, chunks: Path | None, workers: Workers) -> Plan:
    """Return the plan with a box shape for each panel's chunks.

    The first machine to start a panel chooses the shape. Others read it from the folder's name.
    """

    def box(panel: StoredPanel, program: Program) -> Shape:
        if panel.sources:
            return panel.shape
        for path in sorted(chunks.glob(f"{panel.key}_*")) if chunks else ():
            if stored := re.fullmatch(rf"{panel.key}_([1-9]\d*(x[1-9]\d*)*)", path.name):
                return tuple(map(int, stored[1].split("x")))
        # As many cells as one seed can take, since cells share their seed's data and oracle.
        shape, cells = panel.shape, size_of(program, workers.capacity).usual
        if plan.summary:
            cells = min(cells, max(_SUMMARISED_CELLS, cells // len(plan.seeds)))
        return box_shape(shape, cells, sorted(range(len(shape)), key=lambda axis: -shape[axis]))

    panels = {
        label: [
            panel._replace(box=panel.shape and box(panel, plan.programs[label, index]))
            for index, panel in enumerate(each)
        ]
        for label, each in plan.panels.items()
    }
    return replace(plan, panels=panels)


def arranged(plan: Plan, place: Folder, workers: Workers) -> Plan:
    """Return a new plan with its panels and boxes cut to suit what a folder already holds."""
    divided = with_stored_cells(with_boxes(plan, place.chunks, workers), place)
    return with_boxes(divided, place.chunks, workers)


def task_seconds(elapsed: float) -> float:
    """Return the target duration of a task.

    It grows with time, so a long study leaves few files.
    """
    return min(max(_SHORTEST_SECONDS, _SHARE_OF_ELAPSED * elapsed), _LONGEST_SECONDS)


@dataclass
class _TaskSizing:
    """The size of one panel's tasks.

    All are tiled as one of shape `like` is, so they compile once.
    """

    like: tuple[int, ...]  # (*cells, seeds)
    unit: int  # a task's seeds are a multiple of this, which fills its tiles
    at_once: int  # a multiple of `unit`
    units: int = 1


class _Backlog:
    """The work that is left, handed out as tasks.

    The part with the fewest seeds handed out goes next, so that an interrupted study has some seeds
    finished in every cell.
    """

    def __init__(self, plan: Plan, left: list[Part], capacity: Capacity, processes: int) -> None:
        self.plan, self.started = plan, time.monotonic()
        self.left = [(part, deque(part.gaps)) for part in left]
        self.queue = [(0, turn) for turn in range(len(left))]  # (seeds handed out, turn)
        longest: dict[tuple[str, int], int] = {}
        for part in left:
            panel = (part.label, part.panel)
            longest[panel] = max(longest.get(panel, 0), *map(len, part.gaps))
        self.frame = lru_cache(_FRAMES_KEPT)(  # cutting one takes most of a task's overhead
            lambda turn: cells_of(plan.frames[left[turn].label], left[turn].indices)
        )
        self.pieces = -(-processes // len(left))  # tasks per part, so no process idles
        self.sizings = {
            panel: self._initial_sizing(*panel, n, capacity) for panel, n in longest.items()
        }

    def take(self) -> tuple[Part, Task]:
        handed, turn = heapq.heappop(self.queue)
        part, gaps = self.left[turn]
        sizing, gap = self.sizings[part.label, part.panel], gaps.popleft()
        count = sizing.unit * min(sizing.units, -(-len(gap) // (sizing.unit * self.pieces)))
        if len(gap) > count:
            gaps.appendleft(gap[count:])
        if gaps:
            heapq.heappush(self.queue, (handed + count, turn))
        return part, Task(
            part.label,
            part.panel,
            part.box,
            self.frame(turn),
            tidy(gap[:count]),
            sizing.like,
            sizing.at_once,
            self.plan.summary,
        )

    def resize_tasks(self, task: Task, seconds: float) -> None:
        """Resize a panel's later tasks towards the target duration, given this one's."""
        sizing = self.sizings[task.label, task.panel]
        target = task_seconds(time.monotonic() - self.started)
        units = -(-len(task.seeds) // sizing.unit) * min(target / seconds, _MOST_GROWTH)
        most = math.inf if task.summary else sizing.at_once // sizing.unit
        sizing.units = int(max(1, min(units, most)))

    def _initial_sizing(
        self, label: str, panel: int, seeds: int, capacity: Capacity
    ) -> _TaskSizing:
        program, box = self.plan.programs[label, panel], self.plan.panels[label][panel].box
        size = size_of(program, capacity, self.plan.summary)
        unit = even_share(seeds, min(size.usual // math.prod(box), -(-seeds // self.pieces)))
        like = (*box, unit)
        if unit < seeds:
            tile = tile_seeds(like, program.needs, program.batches[0].checkpoints, capacity)
            unit = max(1, unit // tile) * tile
        return _TaskSizing(like, unit, unit * max(1, size.most // math.prod(box) // unit))


class Tally:
    """A count of the work done, to which tasks add from their threads."""

    def __init__(self, done: int, total: int, on_progress: OnStudyProgress | None) -> None:
        self.done, self.total, self.on_progress = done, total, on_progress
        self.lock = threading.Lock()
        self.of_task: dict[int, int] = {}
        self.add(-1, 0)

    def add(self, task: int, work: int) -> None:
        with self.lock:
            self.done += work
            self.of_task[task] = self.of_task.get(task, 0) + work
            if self.on_progress:
                self.on_progress(self.done, self.total)

    def finish(self, task: int, work: int) -> None:
        self.add(task, work - self.of_task.get(task, 0))
        del self.of_task[task]


def fill_gaps(
    plan: Plan,
    left: list[Part],
    chunks: Path,
    workers: Workers,
    tally: Tally,
    in_memory: InMemoryRuns | None,
) -> None:
    """Compute the missing runs of the parts `left`, and store each task's chunk as it finishes."""
    backlog = _Backlog(plan, left, workers.capacity, workers.processes())
    running: dict[Future[Outcome], tuple[Part, Task]] = {}

    def supply(spare: int) -> None:
        wanted = TASKS_PER_PROCESS * workers.processes() + spare if backlog.queue else 0
        while backlog.queue and len(running) < wanted:
            part, task = backlog.take()
            running[workers.submit(task, partial(tally.add, id(task)))] = part, task

    def store(future: Future[Outcome]) -> None:
        part, task = running[future]
        try:
            arrays, seconds, backend = workers.outcome(future)
        except InputError as error:
            if (plan.single and "/" not in task.label) or isinstance(error, Interrupted):
                raise
            raise InputError(f"{task.label}: {error}") from error.__cause__
        backlog.resize_tasks(task, seconds)
        folder = chunks / part.stored.name
        path = write_chunk(folder, part.number, task.seeds, arrays, backend)
        if in_memory:
            in_memory.take(part, task.seeds, arrays, path)
        del running[future]
        tally.finish(id(task), part.cells * len(task.seeds) * part.stored.rounds)

    try:
        while backlog.queue or running:
            supply(spare=0)
            done = wait(running, STEP_SECONDS, FIRST_COMPLETED).done
            if done and all(map(_succeeded, done)):
                supply(spare=1)  # so that no core waits for the disk
            for future in sorted(done, key=_succeeded, reverse=True):
                store(future)
    except KeyboardInterrupt:  # keep what has been computed
        for future in filter(_succeeded, list(running)):
            store(future)
        raise


def _succeeded(future: Future[Outcome]) -> bool:
    return future.done() and not future.cancelled() and future.exception() is None
