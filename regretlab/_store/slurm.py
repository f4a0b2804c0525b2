"""Slurm's jobs for a study's folder: their scripts, sending them, and finding them in the queue.

The queue is the only record. A job's name says which folder, study and number of shards it is for.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from regretlab._engine.traces import digest
from regretlab._util.errors import InputError

LOGS = "slurm"  # in a study's folder
_NAME = re.compile(r"regretlab-(\w{8})-(\w{8})-(\d+)(-merge)?")
_ANSWER_SECONDS = 120
# Slurm reads these variables as flags that `submit` refuses. The first two choose where a job runs.
_CLUSTER_VARIABLES = ("SBATCH_CLUSTERS", "SLURM_CLUSTERS")
_REFUSED_VARIABLES = (*_CLUSTER_VARIABLES, "SBATCH_ARRAY_INX", "SBATCH_JOB_NAME", "SBATCH_WAIT")


class Job(NamedTuple):
    """A Slurm job, which computes one shard or merges them all."""

    id: str
    shard: int | None
    state: str
    reason: str
    batch: str  # what all the jobs of one study and number of shards are named


class Script(NamedTuple):
    options: list[str]  # of sbatch; where two disagree, the later holds
    command: str

    def __str__(self) -> str:
        # sbatch reads quotes as a shell does, but takes a backslash as an escape even within them.
        lines = (shlex.quote(option.replace("\\", "\\\\")) for option in self.options)
        return "\n".join(["#!/bin/sh", *(f"#SBATCH {line}" for line in lines), self.command, ""])

    def send(self) -> str:
        """Submit the script with sbatch, and return the job's id.

        The options are repeated as flags, as SBATCH_* variables would override those in the script.
        """
        for name in filter(os.environ.get, _CLUSTER_VARIABLES):
            raise InputError(
                f"submit cannot keep track of jobs that {name} sends to another cluster: "
                "unset it, and submit from that cluster's own login node"
            )
        answer = _run_slurm("sbatch", "--parsable", *self.options, given=str(self))
        if not (match := re.search(r"^(\d+)(;.*)?$", answer, re.MULTILINE)):
            raise InputError(f"sbatch gave no job's id, but said: {answer.strip()!r}")
        return match[1]


def batch_name(folder: Path, study: str, shards: int) -> str:
    return f"regretlab-{_folder_digest(folder)}-{study[:8]}-{shards}"


def jobs_of(folder: Path) -> list[Job]:
    """Return this user's jobs for a folder that are waiting or running."""
    if not (folder / LOGS).is_dir():
        return []
    jobs, mark = [], _folder_digest(folder)
    listed = _run_slurm(
        "squeue", "--me", "--all", "--array", "--noheader", "--format=%j|%i|%K|%T|%r"
    )
    for line in listed.splitlines():
        name, *fields = line.split("|", 4)
        if (named := _NAME.fullmatch(name)) and named[1] == mark:
            job, task, state, reason = fields
            shard, batch = None if named[4] else int(task), name.removesuffix("-merge")
            jobs.append(Job(job, shard, state.lower(), reason.removeprefix("None"), batch))
    return jobs


def cancel_if_waiting(job: Job) -> None:
    _run_slurm("scancel", "--state=PENDING", job.id)


def ranges(numbers: Iterable[int]) -> str:
    """Format numbers as in 1-3,7, which is how --array takes them."""
    present = set(numbers)
    starts = sorted(n for n in present if n - 1 not in present)
    ends = sorted(n for n in present if n + 1 not in present)
    return ",".join(f"{a}-{b}" if a < b else f"{a}" for a, b in zip(starts, ends, strict=True))


def _folder_digest(folder: Path) -> str:
    return digest(ascii(str(folder.resolve())))[:8]


def _run_slurm(*command: str, given: str = "") -> str:
    """Run a Slurm command without the user's defaults that could hide, repeat or delay a job."""
    plain = {
        name: value
        for name, value in os.environ.items()
        if not (name in _REFUSED_VARIABLES or name.startswith(("SQUEUE_", "SCANCEL_")))
    }
    try:
        done = subprocess.run(
            command,
            input=os.fsencode(given),
            capture_output=True,
            env=plain,
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError:
        raise InputError(f"there is no {command[0]} here: use a login node of Slurm's") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise InputError(f"{command[0]} failed: {said}")
    return done.stdout.decode(errors="replace")
