"""Implements `regretlab submit`, which sends a study's missing shards and their merge to Slurm."""

import math
import re
import shlex
import sys
import time
from pathlib import Path
from typing import NamedTuple

from regretlab._cli.run import planned, run_arguments
from regretlab._config.config import Config
from regretlab._engine.execute import Capacity
from regretlab._report.outputs import PAGE, check_outputs
from regretlab._report.terminal import print_notes
from regretlab._store import slurm
from regretlab._store.estimates import Estimate, estimate_plan
from regretlab._store.files import Folder, check_names, require_disk, writing
from regretlab._store.locks import Locks
from regretlab._store.plan import Plan
from regretlab._store.slurm import Job, Script
from regretlab._sweep.storing import make_plan
from regretlab._util.errors import InputError
from regretlab._util.host import cores
from regretlab._util.text import counted

_TIME_MARGIN, _SPARE_MINUTES = 3, 10  # a node may be slower, and its file system much slower
_MEMORY_MARGIN, _SPARE_BYTES, _CUDA_BYTES = 1.5, 10**9, 4 * 10**9
_MERGED_BYTES_PER_SECOND = 1e8
_ENDING_SECONDS = 90
# These would hide a job from `jobs_of`, or change what it runs or waits for.
_RESERVED_FLAGS = ("array", "job-name", "dependency", "wrap", "clusters", "test-only", "wait")


class Request(NamedTuple):
    """What the user asks of Slurm. A time or memory of None is estimated from a dry run."""

    shards: int
    partition: str | None
    time: str | None
    memory: str | None
    cores: int
    gpus: str | None
    flags: list[str]
    merge_flags: list[str]


def submit(config: Config, out: Path, request: Request, only_print: bool) -> None:
    """Send the shards that are neither stored nor queued, or with `only_print` show the scripts."""
    _check(request, out, config.overrides)
    plan = make_plan(planned(config), config.text)
    check_names(plan.frames)
    check_outputs(out)
    (place := Folder.at(out)).check()

    def sized() -> _Scripts:
        capacity = Capacity("gpu" if request.gpus else "cpu", request.cores, math.inf)
        needs = estimate_plan(plan, out, "cpu", request.shards, capacity)
        require_disk(out, needs.disk_bytes, "choose another folder, or keep less")
        return _Scripts(config, out, plan.study, request, needs)

    if only_print:
        missing = sorted((scripts := sized()).needs.shard_seconds)
        array = [scripts.array(missing)] if missing else []
        print(*array, scripts.merge(["ARRAY_ID"] * len(array)), sep="\n", end="")
        return
    with writing(logs := out / slurm.LOGS):
        logs.mkdir(parents=True, exist_ok=True)
    with Locks(logs).gate:  # against a second submit
        # The queue is read before the chunks, so that a job that ends meanwhile is in one of them.
        jobs = _settled_jobs(place, plan, request.shards)
        if not jobs and _is_finished(place, plan):
            print_notes([f"{out} is finished. Nothing was sent."])
        else:
            _send(sized(), jobs)


def _check(request: Request, out: Path, overrides: tuple[str, ...]) -> None:
    """Refuse text that a job's script cannot hold, and flags that would hide its jobs."""
    flags = [*request.flags, *request.merge_flags]
    texts = [request.partition, request.time, request.memory, request.gpus, *flags, *overrides]
    for text in (*filter(None, texts), folder := str(out.resolve())):
        if re.search(r"[\x00-\x1f\x7f]", text):
            raise InputError(f"a job's script cannot hold the control character in {text!r}")
    if "\\" in folder:
        raise InputError(f"Slurm cannot write logs in {folder}, as its name has a backslash")
    for flag in flags:
        if not (match := re.fullmatch(r"--([a-z][a-z-]*)(=.*)?", flag)):
            raise InputError(f"give an sbatch flag in its long form, as --qos=high, not {flag!r}")
        if reserved := [name for name in _RESERVED_FLAGS if name.startswith(match[1])]:
            raise InputError(f"submit cannot keep track of jobs that are given --{reserved[0]}")


def _is_finished(place: Folder, plan: Plan) -> bool:
    page = place.path / PAGE
    is_stored = place.holds(plan.study) and page.exists()
    return is_stored and page.stat().st_mtime >= place.results.stat().st_mtime


def _settled_jobs(place: Folder, plan: Plan, shards: int) -> list[Job]:
    """Return the folder's jobs once none is ending, and refuse jobs of another study.

    A job that is ending may leave the queue, or go back into it.
    """
    deadline = time.monotonic() + _ENDING_SECONDS
    while True:
        jobs = slurm.jobs_of(place.path)
        if not (ending := [job.id for job in jobs if job.state == "completing"]):
            break
        if time.monotonic() > deadline:
            raise InputError(f"job {ending[0]} is still ending: try again when it has")
        time.sleep(1)
    batch = slurm.batch_name(place.path, plan.study, shards)
    if others := sorted({job.id.partition("_")[0] for job in jobs if job.batch != batch}):
        raise InputError(
            f"{place.path} has jobs for another version of the study, or another number of shards: "
            f"wait for them, or end them with scancel {' '.join(others)}"
        )
    if not jobs and place.in_use():
        raise InputError(f"another process is writing to {place.path}: wait for it")
    return jobs


class _Scripts(NamedTuple):
    """Builds the sbatch scripts of the job array and of the merge."""

    config: Config
    out: Path
    study: str
    request: Request
    needs: Estimate

    def array(self, shards: list[int]) -> Script:
        asked = self.request
        seconds = max(self.needs.shard_seconds[shard] for shard in shards)
        seconds *= max(1, cores() / asked.cores)  # more cores than the trial had may be no faster
        options = [
            f"--array={slurm.ranges(shards)}",
            self._log("shard-%a"),
            f"--time={asked.time or _minutes(seconds)}",
            f"--mem={asked.memory or self._memory(_CUDA_BYTES if asked.gpus else 0)}",
            f"--cpus-per-task={asked.cores}",
            *([f"--gpus={asked.gpus}"] if asked.gpus else []),
        ]
        device = " --device gpu" if asked.gpus else ""
        run = f'--shard "$SLURM_ARRAY_TASK_ID/{asked.shards}"{device}'
        return self._script("", options, [], run)

    def merge(self, after: list[str]) -> Script:
        """Return the merge's script. Slurm drops it if a shard fails, as it has no time for one."""
        waits = [f"--dependency=afterok:{':'.join(after)}", "--kill-on-invalid-dep=yes"]
        options = [
            *(waits if after else []),
            self._log("merge"),
            f"--time={_minutes(self.needs.results_bytes / _MERGED_BYTES_PER_SECOND)}",
            f"--mem={self.request.memory or self._memory(0)}",
        ]
        return self._script("-merge", options, self.request.merge_flags, "--device cpu")

    def _log(self, name: str) -> str:
        return f"--output={str(self.out.resolve()).replace('%', '%%')}/{slurm.LOGS}/{name}.log"

    def _memory(self, more: int) -> str:
        needed = _MEMORY_MARGIN * self.needs.memory_bytes + _SPARE_BYTES + more
        return f"{math.ceil(needed / 2**20)}M"

    def _script(self, suffix: str, options: list[str], flags: list[str], more: str) -> Script:
        asked, out = self.request, self.out.resolve()
        shared = [
            f"--job-name={slurm.batch_name(out, self.study, asked.shards)}{suffix}",
            "--nodes=1",
            "--requeue",
            "--open-mode=append",
            *([f"--partition={asked.partition}"] if asked.partition else []),
        ]
        if any(flag.startswith("--mem-per-") for flag in (*asked.flags, *flags)):
            options = [each for each in options if not each.startswith("--mem=")]  # they clash
        run = run_arguments(self.config, self.config.path.absolute(), out)
        command = f"exec {shlex.join([sys.executable, '-m', 'regretlab', *run])} {more}"
        lines = f"cd {shlex.quote(str(Path.cwd()))} || exit\n{command}"
        return Script([*shared, *options, *asked.flags, *flags], lines)


def _minutes(seconds: float) -> int:
    return math.ceil(_TIME_MARGIN * seconds / 60) + _SPARE_MINUTES


def _send(scripts: _Scripts, jobs: list[Job]) -> None:
    missing = sorted(scripts.needs.shard_seconds.keys() - {job.shard for job in jobs})
    if merge := next((job for job in jobs if job.shard is None), None):
        if missing and merge.state == "pending":  # it would not wait for the new shards
            slurm.cancel_if_waiting(merge)
        if not missing or any(job.shard is None for job in slurm.jobs_of(scripts.out)):
            print(
                f"All that is missing is queued, in {counted(len(jobs), 'job')}. Nothing was sent."
            )
            return
    after = [job.id for job in jobs if job.shard is not None]
    if missing:
        after.append(scripts.array(missing).send())
        which = f"shard{'s' if len(missing) > 1 else ''} {slurm.ranges(missing)}"
        print(f"Sent {which} of {scripts.request.shards} as job {after[-1]}.", flush=True)
    try:
        print(f"Sent the merge as job {scripts.merge(after).send()}.")
    except InputError as error:
        raise InputError(
            f"the merge was not sent: {error}. Submit again, with any --merge-sbatch that it needs"
        ) from None
    print_notes([f"To follow them: regretlab status {shlex.quote(str(scripts.out))}"])
