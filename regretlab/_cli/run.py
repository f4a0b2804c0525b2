"""Implements `regretlab run`, `regretlab report` and `regretlab status`."""

import math
import shlex
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import jax
import pandas as pd
import xarray as xr

from regretlab._config.config import Config, in_file
from regretlab._report.outputs import KEPT, check_outputs
from regretlab._report.terminal import print_notes, print_summary, print_table
from regretlab._store import slurm
from regretlab._store.files import Folder
from regretlab._store.reading import Status, status
from regretlab._sweep.storing import estimate, run_study
from regretlab._sweep.sweep import Study, plan_study
from regretlab._util.errors import InputError
from regretlab._util.progress import progress_bar
from regretlab._util.sizes import duration, size_text
from regretlab._util.text import counted

_MOST_LOADED = 2**26  # bytes of results that go to the report without being read back


def planned(config: Config) -> Study:
    """Check every value of a config and plan its study, without compiling or writing anything."""
    with in_file(config.path):
        return plan_study(config.forecasters, config.regime, **config.options)


def run_arguments(config: Config, path: Path, out: Path) -> list[str]:
    """Return the arguments of the command that runs this config, found at `path`, into `out`."""
    return ["run", str(path), *(f"--set={one}" for one in config.overrides), "--out", str(out)]


def leave_gpus_alone() -> None:
    """Keep JAX from opening any GPU. This is global, which is safe only in a command."""
    jax.config.update("jax_platforms", "cpu")


def print_needs(config: Config, out: Path) -> None:
    """Print the runs, memory, disk and time that a config needs, without running it."""
    print_notes(config.notes)
    study = planned(config)
    check_outputs(out)
    needs = estimate(study, out, device=config.options.get("device"))
    stored = f", of which {needs.runs_stored:,} are stored in {out}" if needs.runs_stored else ""
    print(f"runs    {needs.runs:,}{stored}")
    print(f"memory  {size_text(needs.memory_bytes)}")
    print(f"disk    {size_text(needs.disk_bytes)}")
    print(f"time    about {duration(needs.seconds)} on this machine")


def run(config: Config, out: Path, shard: tuple[int, int] | None) -> None:
    print_notes(config.notes)
    study = planned(config)
    check_outputs(out)
    try:
        with _sigterm_as_ctrl_c(), _progress(study, shard) as on_progress:
            tree = run_study(
                study,
                out,
                on_progress=on_progress,
                shard=shard,
                client=config.options.get("client"),
                device=config.options.get("device"),
                config_text=config.text,
                loaded_bytes=_MOST_LOADED,
            )
        if tree is not None:
            with tree:
                report_on(tree, out, config.notes)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(
            f"Finished chunks are kept in {out}, and the same command goes on from them."
        ) from None
    if shard is not None:
        merge = shlex.join(["regretlab", *run_arguments(config, config.path, out)])
        print(f"Shard {shard[0]} of {shard[1]} is stored. When all are, merge them: {merge}")


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Treat SIGTERM as Ctrl-C. Schedulers send it early enough to store what is computed."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _progress(study: Study, shard: tuple[int, int] | None) -> Iterator[Callable[[int, int], None]]:
    """Yield a progress callback, whose first call prints how much is stored already."""
    what = counted(study.runs, "run")
    what = f"Shard {shard[0]}/{shard[1]} of {what}" if shard else what
    with progress_bar("Running") as progress:

        def on_progress(done: int, total: int) -> None:
            if not progress.total:
                print(f"{what}: {_share_stored(done, total)}", flush=True)
            progress.update(done, total)

        yield on_progress


def _share_stored(done: int, total: int) -> str:
    if done == total:
        return "all are stored, so there is nothing to compute."
    return f"{100 * done // total}% is stored, computing the rest." if done else "computing."


def report_on(tree: xr.DataTree, folder: Path, notes: Sequence[str] = ()) -> None:
    """Write the report on stored results. No config is loaded, so no code that one names runs."""
    from regretlab._report.kept import kept_in
    from regretlab._report.page import write_report
    from regretlab._report.paper import write_tables  # `status` has no need of these

    report = write_report(
        tree, folder, **kept_in(tree) or {"notes": notes}, on_summary=print_summary
    )
    if KEPT not in tree.attrs:  # replay and tune have tables of their own
        print_notes(write_tables(tree, folder, report.summary.variables))
    print_notes(["", f"Report: {report.page}"])


def print_status(folder: Path) -> None:
    place = Folder.at(folder)
    try:
        jobs, slurm_notes = slurm.jobs_of(place.path), []
    except InputError as error:  # as in a copy of the folder on another machine
        jobs, slurm_notes = [], [f"Its jobs are not known, as {error}"]
    if (place.path / slurm.LOGS).is_dir() and not (place.plan.exists() or place.results.exists()):
        print_notes([f"{folder}: no job has begun", *slurm_notes])
        _print_jobs(jobs)
        return
    progress = status(folder)
    rows = [
        (label, count.done, count.total, f"{100 * count.done // max(count.total, 1)}%")
        for label, count in progress.labels.items()
    ]
    print_notes([f"{folder}: {_state(progress, bool(jobs))}", *slurm_notes])
    if rows:
        first = "regime/forecaster" if "/" in rows[0][0] else "forecaster"
        print_table(pd.DataFrame(rows, columns=[first, "runs stored", "of", "done"]))
    lines = ["", f"On disk: {size_text(progress.disk_bytes)}"]
    if progress.missing_shards and not progress.finished:
        lines.append(
            f"Missing shards, of {progress.shards}: {slurm.ranges(progress.missing_shards)}"
        )
    if progress.damaged:
        damaged = counted(len(progress.damaged), "chunk")
        lines.append(f"Damaged, and to be computed again: {damaged}, such as {progress.damaged[0]}")
    if (place.path / slurm.LOGS).is_dir() and not progress.finished:
        lines.append(f"The jobs' logs are in {place.path / slurm.LOGS}")
        if not (progress.running or slurm_notes or any(job.shard is None for job in jobs)):
            lines.append("No merge is queued. `regretlab submit` sends what is missing")
    print_notes(lines)
    _print_jobs(jobs)


def _print_jobs(jobs: list[slurm.Job]) -> None:
    alike = defaultdict(list)
    for job in sorted(jobs, key=lambda job: job.shard or math.inf):
        alike[job.id.partition("_")[0], job.state, job.reason].append(job.shard)
    rows = [
        (job, "merge" if None in shards else f"shard {slurm.ranges(filter(None, shards))}", *state)
        for (job, *state), shards in alike.items()
    ]
    if rows:
        print_table(pd.DataFrame(rows, columns=["job", "of", "state", "reason"]))


def _state(progress: Status, queued: bool) -> str:
    if progress.running:
        return "running"
    if queued:
        return "queued"
    if progress.finished:
        return "finished"
    if all(count.done == count.total for count in progress.labels.values()):
        return "computed, but not merged. A plain `regretlab run` merges it"
    return "unfinished. `regretlab run` goes on from here"
