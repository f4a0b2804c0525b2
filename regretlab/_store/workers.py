"""Computes a task into the arrays of one chunk: in this process, or on a Dask cluster."""

import io
import os
import pickle
import site
import sys
import sysconfig
import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cached_property, lru_cache, reduce
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

import regretlab
from regretlab._engine.batches import (
    Arrays,
    Box,
    OnProgress,
    Seeds,
    backend_label,
    code_digests,
    seed_array,
    shape_of,
)
from regretlab._engine.execute import (
    Capacity,
    blank_arrays,
    check_device_name,
    devices_of,
    run_box,
    summarise_box,
)
from regretlab._engine.statistics import merged
from regretlab._store.chunks import VOID, VOID_REASON
from regretlab._store.files import Interrupted, Shard
from regretlab._store.plan import Plan, Program
from regretlab._store.sources import SOURCE_DIGEST
from regretlab._store.summary import in_frame_order, request_for
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings
from regretlab._util.sizes import size_text
from regretlab._util.waiting import result_of

TASKS_PER_PROCESS = 2  # one keeps the cores busy while the other is summed or stored
PROCESS_BYTES = 4 * 10**8  # Python, JAX and a compilation
_REPLAYED_BYTES = 2**25  # of a faulty summary's runs, at a time
_ONE_TASK = threading.Lock()  # a task uses all of a Dask worker's cores or devices
_SCHEDULER_LOST = "the Dask scheduler was lost. Finished chunks are kept"

Programs = dict[tuple[str, int], Program]


class Task(NamedTuple):
    """Some seeds of one box of a panel's cells."""

    label: str
    panel: int
    box: Box
    frame: xr.Dataset  # for just these cells
    seeds: Seeds
    like: tuple[int, ...]  # the usual (*cells, seeds) of this panel's tasks
    at_once: int  # the most seeds that are played in one pass
    summary: bool


class Outcome(NamedTuple):
    arrays: Arrays
    seconds: float
    backend: str


def compute(
    task: Task,
    programs: Programs,
    devices: Sequence[jax.Device],
    on_progress: OnProgress | None = None,
) -> Outcome:
    """Play a task's runs, check them for faults, and return their arrays or their summary."""
    started, program = time.perf_counter(), programs[task.label, task.panel]
    void, reasons, backends = np.zeros(shape_of(task.box), bool), set(), set()

    def checked(seeds: np.ndarray, arrays: Arrays) -> Arrays:
        runs, void_reasons = program.check(task.frame, seeds, arrays)
        np.logical_or(void, void_reasons != "", out=void)
        reasons.update(void_reasons[void_reasons != ""])
        return runs

    def runs_of(seeds: np.ndarray, on_progress: OnProgress | None) -> Arrays:
        grid, checkpoints = (*void.shape, len(seeds)), len(program.batches[0].checkpoints)
        arrays = blank_arrays(program.variables, grid, checkpoints)
        like = None if task.summary else task.like
        backends.update(
            run_box(program.batches, task.box, seeds, arrays, devices, on_progress, like)
        )
        return checked(seeds, arrays)

    def summary_of(seeds: np.ndarray, on_progress: OnProgress | None) -> Arrays:
        wanted = request_for(task.frame, program.variables, program.bins)
        statistics, used = summarise_box(
            program.batches, task.box, seeds, *wanted, devices, on_progress, task.like
        )
        backends.update(used)
        if not extremes_pass(statistics):  # only the runs themselves can say where the fault is
            step = max(1, _REPLAYED_BYTES // (program.run_bytes * void.size))
            for first in range(0, len(seeds), step):
                runs_of(seeds[first : first + step], None)
        return in_frame_order(task.frame, statistics)

    def extremes_pass(statistics: Arrays) -> bool:
        """Check the least and the greatest values as two runs, in which every fault would show."""
        extremes = {
            name: np.stack([statistics[f"{name}.min"], statistics[f"{name}.max"]], void.ndim)
            for name in program.variables
        }
        if "_unsolved" in extremes and extremes["_unsolved"].any():  # its warning names a seed
            return False
        try:
            checked(np.arange(2), extremes)
        except InputError:
            return False
        return True

    play, firsts = summary_of if task.summary else runs_of, range(0, len(task.seeds), task.at_once)
    passes = (seed_array(task.seeds[first : first + task.at_once]) for first in firsts)
    with usual_settings(devices[0]):
        arrays = reduce(merged, (play(seeds, on_progress) for seeds in passes))
    if reasons:
        arrays |= {VOID: void, VOID_REASON: np.array("; ".join(sorted(reasons)))}
    return Outcome(arrays, time.perf_counter() - started, backend_label(backends))


class ThisProcess:
    """Runs tasks in threads of this process. Closing it abandons those that are left."""

    def __init__(
        self, programs: Programs, device: str | None, at_once: int = TASKS_PER_PROCESS
    ) -> None:
        self.programs, self.devices = programs, devices_of(device)
        self.capacity = Capacity.of(self.devices)
        self.pool = ThreadPoolExecutor(at_once)
        self.closed = threading.Event()

    def processes(self) -> int:
        return 1

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        def report_or_stop(work: int) -> None:
            if self.closed.is_set():
                raise CancelledError
            on_progress(work)

        return self.pool.submit(compute, task, self.programs, self.devices, report_or_stop)

    def outcome(self, future: Future[Outcome]) -> Outcome:
        return result_of(future)

    def close(self) -> None:
        self.closed.set()
        self.pool.shutdown(cancel_futures=True)


class Cluster:
    """Runs tasks on a Dask cluster.

    Workers send chunks back, so they need no shared file system.
    """

    def __init__(self, programs: Programs, client: Any, device: str | None) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError("a cluster needs Dask: install regretlab[cluster]") from None
        check_device_name(device)
        self.programs, self.device, self.dask = programs, device, distributed
        self.closes_client = not isinstance(client, distributed.Client)
        self.client = self._connect(client) if self.closes_client else client
        self.executor = self.client.get_executor(pure=False)

    @cached_property
    def capacity(self) -> Capacity:
        """The capacity of a worker, with the smallest memory limit so far.

        It waits for a first one.
        """
        first = self.outcome(self._submit(_capacity, self.device))
        workers = self.client.scheduler_info(n_workers=-1).get("workers", {}).values()
        least = min([first.memory, *filter(None, (each["memory_limit"] for each in workers))])
        needed = PROCESS_BYTES + max(
            4 * program.needs.state_bytes + program.run_bytes for program in self.programs.values()
        )
        if needed > least:
            raise InputError(
                f"one run needs {size_text(needed)} of memory, and a Dask worker's limit is "
                f"{size_text(least)}: start the workers with a larger --memory-limit"
            )
        return first._replace(memory=least)

    def processes(self) -> int:
        try:
            return max(1, len(self.client.nthreads()))
        except (OSError, RuntimeError, self.dask.client.ClosedClientError) as error:
            raise Interrupted(_SCHEDULER_LOST) from error

    def submit(self, task: Task, on_progress: OnProgress) -> Future[Outcome]:
        return self._submit(_compute, self._payload, task, self.device)

    def outcome(self, future: Future[Any]) -> Any:
        try:
            return result_of(future)
        except self.dask.KilledWorker as error:
            raise Interrupted(
                "one chunk has outlived several Dask workers: see whether their logs say that "
                "they ran out of memory. Finished chunks are kept"
            ) from error
        except (CancelledError, self.dask.comm.CommClosedError) as error:
            raise Interrupted(_SCHEDULER_LOST) from error

    def close(self) -> None:
        self.executor.shutdown(wait=False)  # which cancels what is left
        if self.closes_client:
            self.client.close()

    def _connect(self, address: object) -> Any:
        if not isinstance(address, str) or not address.strip():
            raise InputError(
                f"client must be a Dask Client or a scheduler's address, not {address!r:.80}"
            )
        try:
            return self.dask.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error

    @cached_property
    def _payload(self) -> Any:
        """A future of the pickled programs.

        It is submitted, not scattered, to outlive its worker.
        """
        payload = _pickle_with_modules((_code_of(self.programs), self.programs))
        return self.client.submit(bytes, payload, pure=False)

    def _submit(self, *call: Any) -> Future[Any]:
        try:
            return self.executor.submit(*call)
        except self.dask.client.ClosedClientError as error:
            raise Interrupted(_SCHEDULER_LOST) from error


Workers = ThisProcess | Cluster


def workers_for(plan: Plan, client: Any, device: str | None, shard: Shard | None = None) -> Workers:
    """Return the workers for a run.

    A shard may be preempted, so it runs one task at a time. So does a summary on a CPU: it has
    little to store, and a second task would only push the first one's tiles out of the cache.
    """
    if client is not None:
        return Cluster(plan.programs, client, device)
    alone = shard or (plan.summary and devices_of(device)[0].platform == "cpu")
    return ThisProcess(plan.programs, device, 1 if alone else TASKS_PER_PROCESS)


def _code_of(programs: Programs) -> tuple[str, list[str | None]]:
    return SOURCE_DIGEST, code_digests([program.batches for program in programs.values()])


def _pickle_with_modules(value: object) -> bytes:
    """Pickle a value with the code of every module that is not installed, for workers to use."""
    import cloudpickle

    arrays: dict[str, np.ndarray] = {}

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, item: Any) -> Any:
            """Pickle a regime's table only once, though each batch has a separate view of it."""
            if type(item) is np.ndarray:
                first = arrays.setdefault(str(item.squeeze().__array_interface__), item)
                if first is not item:
                    return np.reshape, (first, item.shape)
            return super().reducer_override(item)

    installed = _installed_places()
    registered = cloudpickle.list_registry_pickle_by_value()
    local_modules = [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and not os.path.abspath(file).startswith(installed)
        and name == module.__name__
        and name.partition(".")[0] != "regretlab"
        and name not in registered
    ]
    for module in local_modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(pickled := io.BytesIO()).dump(value)
        return pickled.getvalue()
    except Exception as error:
        raise InputError(f"a forecaster or regime cannot be sent to workers: {error}") from error
    finally:
        for module in local_modules:
            cloudpickle.unregister_pickle_by_value(module)


def _installed_places() -> tuple[str, ...]:
    """Return the path prefixes of installed code.

    They include what an installer put elsewhere on the path, as `pip --target` and environment
    modules do.
    """
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    usual = set(places := [os.path.join(place, "") for place in places])
    elsewhere = [entry for entry in sys.path if os.path.join(entry, "") not in usual]
    for package in metadata.distributions(path=elsewhere):
        root = os.path.abspath(str(package.locate_file("")))
        files = (
            line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines()
        )
        tops = {"".join(file.partition("/")[:2]) for file in files if file}
        places += [os.path.join(root, top.replace("/", os.sep)) for top in tops]
    return tuple(places)


# On a Dask worker.


def _capacity(device: str | None) -> Capacity:
    return Capacity.of(devices_of(device))


def _compute(payload: bytes, task: Task, device: str | None) -> Outcome:
    devices = devices_of(device)
    with _ONE_TASK, usual_settings(devices[0]):
        return compute(task, _unpickle_programs(payload), devices)


@lru_cache(maxsize=1)
def _unpickle_programs(payload: bytes) -> Programs:
    """Unpickle the programs on a worker, and refuse them if its code differs from the caller's."""
    try:
        with jax.enable_x64(True):
            expected, programs = pickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise InputError(f"a Dask worker lacks code that the study needs: {error}") from error
    if expected != _code_of(programs):
        raise InputError(
            f"a Dask worker (regretlab {regretlab.__version__}, jax {jax.__version__}) would run "
            "other code than this process: install the same versions there, and draw no unseeded "
            "random numbers in a forecaster or regime"
        )
    return programs
