"""`submit` against a model of Slurm's queue. experiments/cluster/slurm.py uses a real one."""

import os
import shlex
import signal
import subprocess
import sys
import threading

import pytest

from regretlab._store import runs, slurm, workers
from regretlab._util.errors import InputError

pytestmark = pytest.mark.usefixtures("no_figures")

STUDY = """
rounds = 40
seeds = 24
checkpoints = 4
regime = { kind = "iid", means = [0.3, 0.5] }
forecasters.hedge.beta = [0.1, 1]
"""
SUBMIT = ("submit", "study.toml", "--out", "out", "--shards", 3)
RUN = ("run", "study.toml", "--out", "out")


class Queue:
    def __init__(self):
        self.jobs, self.sent = {}, []

    def ask(self, program, *arguments, given=""):
        if program == "sbatch":
            self.sent.append(options := dict(each.partition("=")[::2] for each in arguments))
            job, name = str(len(self.sent)), options["--job-name"]
            if "--array" not in options:
                self.jobs[job] = [name, job, "N/A", "PENDING", "Dependency"]
            for span in filter(None, options.get("--array", "").split(",")):
                for k in range(int(span[0]), int(span[-1]) + 1):
                    self.jobs[f"{job}_{k}"] = [name, f"{job}_{k}", str(k), "PENDING", "None"]
            return f"{job};cluster\n"
        if program == "scancel" and self.jobs[arguments[-1]][3] == "PENDING":
            del self.jobs[arguments[-1]]
        return "\n".join(["an|other|7|N/A|RUNNING|None", *map("|".join, self.jobs.values())])


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    (tmp_path / "study.toml").write_text(STUDY)
    monkeypatch.setattr("regretlab._cli.run.leave_gpus_alone", lambda: None)


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(slurm, "_run_slurm", (queue := Queue()).ask)
    return queue


def test_only_what_is_neither_stored_nor_queued_is_sent(cli, queue):
    assert "Sent shards 1-3 of 3 as job 1" in cli(*SUBMIT).out
    assert queue.sent[1]["--dependency"] == "afterok:1"
    assert "Nothing was sent" in cli(*SUBMIT).out
    assert "1 shard 1-3 pending 2 merge pending Dependency" in " ".join(
        cli("status", "out").out.split()
    )
    cli(*RUN, "--shard", "1/3")
    del queue.jobs["1_1"], queue.jobs["1_2"]  # one has finished, and one was cancelled
    assert "Sent shard 2 of 3" in cli(*SUBMIT).out
    assert list(queue.jobs) == ["1_3", "3_2", "4"]
    assert queue.sent[3]["--dependency"] == "afterok:1_3:3"

    queue.jobs.clear()
    assert "No merge is queued" in cli("status", "out").out
    for shard in (2, 3):
        cli(*RUN, "--shard", f"{shard}/3")
    assert cli(*SUBMIT).out.startswith("Sent the merge as job 5")
    assert "--dependency" not in queue.sent[4]
    queue.jobs.clear()
    cli(*RUN)
    assert "is finished" in cli(*SUBMIT).out
    assert len(queue.sent) == 5


def test_a_running_merge_and_another_studys_jobs_are_left_alone(cli, queue, tmp_path):
    cli(*SUBMIT)
    assert "scancel 1 2" in cli(*SUBMIT[:-1], 4).err
    queue.jobs = {"2": [*queue.jobs["2"][:3], "RUNNING", "None"]}
    assert "Nothing was sent" in cli(*SUBMIT).out
    (tmp_path / "study.toml").write_text(STUDY.replace("24", "25"))
    assert "another version of the study" in cli(*SUBMIT).err
    assert len(queue.sent) == 2
    assert "Sent shards 1-3" in cli(*SUBMIT, "--out", "elsewhere").out


def test_the_jobs_are_sized_from_the_dry_run_unless_the_user_says(cli, queue, monkeypatch):
    monkeypatch.setattr("regretlab._store.estimates._estimate_seconds", lambda *_: (60, 3 * 3600))
    monkeypatch.setattr("regretlab._cli.submit.cores", lambda: 4)
    cli(*SUBMIT, "--cores", 2, "--gpus", "a100:1", "--sbatch=--qos=a", "--merge-sbatch=--qos=b")
    array, merge = queue.sent
    assert int(array["--time"]) == 3 * 2 * 61 + 10  # on half the trial's cores
    assert (array["--gpus"], array["--qos"], merge["--qos"]) == ("a100:1", "a", "b")
    assert "--gpus" not in merge
    assert int(array["--mem"][:-1]) > int(merge["--mem"][:-1]) > 1000
    queue.jobs.clear()
    cli(*SUBMIT, "--time", "2:00", "--partition", "p", "--sbatch=--mem-per-cpu=1G")
    assert (queue.sent[2]["--time"], queue.sent[3]["--partition"]) == ("2:00", "p")
    assert "--mem" not in queue.sent[2]


def test_a_printed_script_keeps_the_users_text_as_text(cli, tmp_path, monkeypatch):
    out = tmp_path / """a "b' $(touch x) 5%j"""
    monkeypatch.setattr(sys, "executable", str(echo := tmp_path / "echo"))
    echo.write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
    echo.chmod(0o700)
    array = cli(*SUBMIT, "--out", out, "--print").out.split("\n\n")[0]
    words = subprocess.check_output(
        ["sh", "-c", array], env={"SLURM_ARRAY_TASK_ID": "2"}, text=True
    )
    assert words.splitlines()[-4:] == ["--out", str(out), "--shard", "2/3"]
    assert f"--output={str(out)[:-1]}%j/slurm/shard-%a.log" in shlex.split(array)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["echo", "study.toml"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--partition=a\nb", "control character"),
        ("--out=a\\b", "backslash"),
        ("--sbatch=-J", "long form"),
        ("--sbatch=--job=mine", "--job-name"),
        ("--merge-sbatch=--array=1-2", "--array"),
    ],
)
def test_what_would_break_a_script_is_refused(cli, queue, option, message):
    assert message in cli(*SUBMIT, option).err
    assert not queue.sent


def test_slurms_refusal_or_absence_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "there is no squeue here" in cli(*SUBMIT).err
    assert "jobs are not known" in cli("status", "out").out
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    (tmp_path / "squeue").write_text('#!/bin/sh\necho "down$SQUEUE_STATES." >&2; exit 1')
    (tmp_path / "squeue").chmod(0o700)
    with pytest.raises(InputError, match=r"squeue failed: down\."):
        slurm.jobs_of(tmp_path / "out")


@pytest.fixture
def seen_by_slurm(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands, which write down the variables that they are given."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("sbatch", "squeue"):
        (folder / name).write_text('#!/bin/sh\nenv | grep -E "^S(BATCH|LURM)_" >>"$0.log"\necho 7')
        (folder / name).chmod(0o700)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for name in [name for name in os.environ if name.startswith(("SBATCH_", "SLURM_"))]:
        monkeypatch.delenv(name)
    return lambda: {log.stem: log.read_text().split() for log in folder.glob("*.log")}


def test_variables_cannot_stand_in_for_the_refused_flags(cli, seen_by_slurm, monkeypatch):
    for name in ("ARRAY_INX", "JOB_NAME", "WAIT", "WAIT_ALL_NODES"):
        monkeypatch.setenv(f"SBATCH_{name}", "1")
    assert "Sent the merge" in cli(*SUBMIT).out
    assert seen_by_slurm()["sbatch"] == ["SBATCH_WAIT_ALL_NODES=1"] * 2


@pytest.mark.parametrize("name", ["SBATCH_CLUSTERS", "SLURM_CLUSTERS"])
def test_a_variable_that_names_another_cluster_is_refused(cli, seen_by_slurm, monkeypatch, name):
    monkeypatch.setenv(name, "other")
    assert f"{name} sends to another cluster" in cli(*SUBMIT).err
    assert seen_by_slurm() == {"squeue": []}


def test_a_shard_that_is_told_to_end_loses_only_the_chunk_under_way(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("regretlab._store.dispatch._MOST_RESULT_BYTES", 1)
    begun, closed = [], threading.Event()

    def compute(task, *more, compute=workers.compute):
        begun.append(task)
        if len(begun) == 3:
            os.kill(os.getpid(), signal.SIGTERM)
            assert closed.wait(60)
        return compute(task, *more)

    def workers_for(*arguments, workers_for=runs.workers_for):
        (found := workers_for(*arguments)).closed = closed
        return found

    monkeypatch.setattr(workers, "compute", compute)
    monkeypatch.setattr(runs, "workers_for", workers_for)
    assert cli(*RUN, "--shard", "1/2").status == 130
    assert len(list(tmp_path.glob("out/chunks/*/*.npz"))) == 2
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
