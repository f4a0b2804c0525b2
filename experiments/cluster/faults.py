"""python -m experiments.cluster.faults runs one study through 100 random faults.

After each, the command must have finished or named the cause, the folder must open with the right
numbers or not at all, and running again must give an undisturbed run's numbers. The seed fixes the
faults and their delays, though not what the program is doing at that instant. Linux only: the disk
that fills is a small tmpfs, which `unshare` keeps private.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import xarray as xr

import regretlab as rl
from experiments.cluster.study import assert_same, chunks_in, wait_until, write_config
from regretlab._cli.commands import main as command
from regretlab._report import page
from regretlab._store import dispatch

ROUNDS, SEEDS, CHECKPOINTS = 1_000, 768, 64  # just enough for the merge to write in slabs
_CHUNK_BYTES, _DISK_BYTES = 2**19, 2**25
_MOUNTED = f'mount -t tmpfs -o size={_DISK_BYTES} tmpfs "$0" && exec "$@" --disk "$0"'
# Each command is forked from a process that has imported these, which saves most of the time.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [f"regretlab.{name}" for name in ("_cli.commands", "_cli.run", "_report.page", "_report.kept")]
    + ["dask.array", "distributed", "h5py", "llvmlite.binding", "llvmlite.ir"]
)


def _as_command(arguments: list[str], log: Path, cache: Path) -> None:
    os.environ["REGRETLAB_CACHE"] = str(cache)
    dispatch._MOST_RESULT_BYTES = _CHUNK_BYTES  # many chunks from little work
    page.standard_sections = lambda *_: ()  # the figures would take most of the time
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("w") as stream:
        for number in (1, 2):
            os.dup2(stream.fileno(), number)
    command(arguments)


class Run:
    """One `regretlab run` in a process of its own."""

    def __init__(self, arguments: list[str], log: Path, cache: Path) -> None:
        self.log = log
        log.unlink(missing_ok=True)
        self.process = _PROCESSES.Process(target=_as_command, args=(arguments, log, cache))
        self.process.start()
        wait_until(log.exists, 60, step=0.001)

    def ends(self, *allowed: tuple[int, str]) -> bool:
        """Wait for the run, and say whether it succeeded.

        A failure must have one of the allowed statuses, and print the text that goes with it.
        """
        self.process.join(300)
        status, said = self.process.exitcode, self.log.read_text()
        self.process.kill()
        is_named = any(status == code and words in said for code, words in allowed)
        assert status == 0 or is_named, f"it ended with {status}:\n{said}"
        return status == 0


class Trials:
    """Injects faults into runs of one study. Each fault's method describes its outcome."""

    def __init__(self, home: Path, disk: Path, held: ExitStack) -> None:
        self.home, self.disk, self.held = home, disk, held
        self.config = write_config(home / "study.toml", ROUNDS, SEEDS, CHECKPOINTS)
        self.undisturbed, self.out, self.random = (
            home / "undisturbed",
            disk / "out",
            random.Random(),
        )
        self.start(out=self.undisturbed).ends()
        self.chunks = len(chunks_in(self.undisturbed))

    def suffer(self, kind: str, seed: str) -> str:
        """Inject one fault, and check that running again gives the undisturbed results."""
        self.random.seed(seed)
        shutil.rmtree(self.out, ignore_errors=True)
        outcome = FAULTS[kind](self)
        with suppress(rl.InputError), rl.open(self.out) as opened:
            xr.testing.assert_equal(opened.load(), rl.open(self.undisturbed))
        if outcome != "finished":
            self.start().ends()
        assert_same(self.out, self.undisturbed)
        tables = [(folder / "summary.csv").read_bytes() for folder in (self.out, self.undisturbed)]
        assert tables[0] == tables[1]
        return outcome

    def start(self, *more: str, out: Path | None = None, log: str = "log") -> Run:
        arguments = ["run", str(self.config), "--out", str(out or self.out), *more]
        return Run(arguments, self.home / log, self.home / "cache")

    def wait_for_a_moment(self, run: Run, stages: int = 4) -> None:
        """Wait for a random moment in the chunks, the merge, the planning or the report.

        Only the first `stages` of those are chosen from, each as likely as the others.
        """
        some = self.random.randint(1, self.chunks - 1)
        begun, seconds = self.random.choice(
            [
                (lambda: len(chunks_in(self.out)) >= some, 0.01),
                (lambda: len(chunks_in(self.out)) >= self.chunks, 0.2),
                (lambda: True, 1.0),
                ((self.out / "results.nc").exists, 0.3),
            ][:stages]
        )
        wait_until(lambda: begun() or not run.process.is_alive(), step=0.003)
        time.sleep(self.random.uniform(0, seconds))

    def stage(self) -> str:
        if (self.out / "results.nc").exists():
            return "stopped in the report"
        if len(chunks_in(self.out)) >= self.chunks:
            return "stopped in the merge"
        return "stopped in the chunks" if (self.out / "plan.nc").exists() else "stopped in planning"

    def signalled(self, number: int) -> str:
        self.wait_for_a_moment(run := self.start())
        if run.process.is_alive():
            os.kill(run.process.pid, number)
        return "finished" if run.ends((-number, ""), (130, "Interrupted")) else self.stage()

    def damaged_chunk(self, damage: Callable[[Path, random.Random], None]) -> str:
        shutil.copytree(self.undisturbed, self.out)
        (self.out / "results.nc").unlink()
        damage(victim := self.random.choice(chunks_in(self.out)), self.random)
        is_missing = not victim.exists()
        (run := self.start()).ends()
        assert is_missing or f"{victim.name} was damaged" in run.log.read_text()
        return "finished"

    def damaged_cache(self) -> str:
        entries = sorted(self.home.glob("cache/code/*"))
        assert entries
        for path in entries:
            self.random.choice([cut, zero])(path, self.random)
        self.start().ends()
        return "finished"

    def full_disk(self) -> str:
        assert shutil.disk_usage(self.disk).total <= _DISK_BYTES, "this is not the small disk"
        self.wait_for_a_moment(run := self.start())
        with (ballast := self.disk / "ballast").open("wb", 0) as file:
            file.write(bytes(_DISK_BYTES))  # as much as fits
        finished = run.ends((2, "No space left"), (2, "of disk"))
        ballast.unlink()
        return "finished" if finished else self.stage()

    @cached_property
    def dask(self) -> Any:
        import dask
        from distributed import Client

        # With the default timeout, a worker that restarts would be closed.
        patient = {"distributed.deploy.lost-worker-timeout": "10m"}
        self.held.enter_context(dask.config.set(patient))
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
        local |= {"worker_dashboard_address": "127.0.0.1:0", "set_as_default": False}
        return self.held.enter_context(Client(n_workers=2, threads_per_worker=1, **local))

    def killed_worker(self) -> str:
        self.dask.wait_for_workers(2, timeout=300)
        victim = self.random.choice(sorted(self.dask.run(os.getpid).values()))
        self.wait_for_a_moment(run := self.start("--scheduler", self.dask.scheduler.address), 1)
        os.kill(victim, signal.SIGKILL)
        run.ends()
        return "finished"

    def two_runs(self) -> str:
        first = self.start()
        time.sleep(self.random.uniform(0, 1))
        runs = [first, self.start(log="other")]
        finished = [run.ends((2, "another process is writing")) for run in runs]
        assert any(finished)
        return "finished" if all(finished) else "one was refused"


def cut(path: Path, chance: random.Random) -> None:
    os.truncate(path, chance.randrange(path.stat().st_size))


def zero(path: Path, chance: random.Random) -> None:
    """Overwrite all or a third of a file with zeros, as a crash of the file server may."""
    size = path.stat().st_size
    length = chance.choice([size, size // 3])
    with path.open("r+b") as file:
        file.seek(chance.randint(0, size - length))
        file.write(bytes(length))


FAULTS: dict[str, Callable[[Trials], str]] = {
    "SIGKILL": partial(Trials.signalled, number=signal.SIGKILL),
    "SIGTERM": partial(Trials.signalled, number=signal.SIGTERM),
    "Ctrl-C": partial(Trials.signalled, number=signal.SIGINT),
    "a cut chunk": partial(Trials.damaged_chunk, damage=cut),
    "a zeroed chunk": partial(Trials.damaged_chunk, damage=zero),
    "a missing chunk": partial(Trials.damaged_chunk, damage=lambda path, _: path.unlink()),
    "a full disk": Trials.full_disk,
    "a killed worker": Trials.killed_worker,
    "two runs in one folder": Trials.two_runs,
    "a damaged code cache": Trials.damaged_cache,
}
_TIMED = ["SIGKILL", "SIGTERM", "Ctrl-C", "a full disk"]  # the moment matters, so they come oftener


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=1, help="skip the faults before this one")
    parser.add_argument("--disk", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with ExitStack() as held:
        home = Path(held.enter_context(TemporaryDirectory()))
        if not options.disk:
            again = [sys.executable, "-m", "experiments.cluster.faults", *sys.argv[1:]]
            private = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNTED, str(home)]
            sys.exit(subprocess.call([*private, *again]))
        trials, outcomes = Trials(home, options.disk, held), defaultdict(Counter)
        kinds = random.Random(options.seed).choices([*FAULTS, *_TIMED * 2], k=options.faults)
        for number, kind in enumerate(kinds, 1):
            if number >= options.first:
                try:
                    outcome = trials.suffer(kind, f"{options.seed} {number}")
                except AssertionError as error:
                    outcome = "FAILED"
                    print(repr(error).replace("\\n", "\n"), file=sys.stderr)
                outcomes[kind][outcome] += 1
                print(f"{number:>3} {kind}: {outcome}", file=sys.stderr, flush=True)
    print("| fault | times | the disturbed command |\n|---|---|---|")
    for kind in filter(outcomes.__contains__, FAULTS):
        seen = ", ".join(f"{what} ({times})" for what, times in outcomes[kind].most_common())
        print(f"| {kind} | {outcomes[kind].total()} | {seen} |")
    sys.exit(any("FAILED" in seen for seen in outcomes.values()))


if __name__ == "__main__":
    main()
