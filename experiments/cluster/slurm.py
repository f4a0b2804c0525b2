"""python -m experiments.cluster.slurm starts a Slurm of one node, and runs a study on it.

It needs Debian's slurmctld, slurmd, slurm-client and munge, and the extra `hosts`. The daemons
run as you, from a temporary folder, and are stopped at the end. Any other Slurm is left alone.
"""

import getpass
import os
import re
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dask_jobqueue import SLURMCluster

from experiments.cluster.study import (
    COMMAND,
    assert_same,
    chunks_in,
    output_of,
    wait_until,
    write_config,
)

ROUNDS, SEEDS, SHARDS = 50_000, 16_380, 3  # a shard is about eight of the smallest chunks
LOOPBACK = "127.0.0.1"
_SETTINGS = """
ClusterName=regretlab
SlurmctldHost={host}({loopback})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket,cred_expire=30
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
SchedulerParameters=sched_interval=2,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MinJobAge=3600
GresTypes=gpu
{node} NodeAddr={loopback} Gres=gpu:1
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


@contextmanager
def one_node(home: Path) -> Iterator[None]:
    """Run a Slurm of one node. It has a dummy GPU, which Slurm schedules and JAX cannot find."""
    for name in [name for name in os.environ if re.match("SLURM_|SBATCH_|SQUEUE_|SCANCEL_", name)]:
        del os.environ[name]
    os.environ["SLURM_CONF"] = str(settings := home / "slurm.conf")
    os.environ["PATH"] += ":/usr/sbin"
    with socket.create_server((LOOPBACK, 0)) as one, socket.create_server((LOOPBACK, 0)) as other:
        ports = [one.getsockname()[1], other.getsockname()[1]]
    node = re.search(r"^NodeName=(\S+).*", output_of("slurmd", "-C"), re.MULTILINE)
    facts = {"node": node[0], "host": node[1], "user": getpass.getuser(), "ports": ports}
    settings.write_text(_SETTINGS.format(home=home, loopback=LOOPBACK, **facts))
    (home / "gres.conf").write_text("Name=gpu File=/dev/null\n")
    for name in ("state", "spool"):
        (home / name).mkdir()
    output_of("mungekey", "--create", f"--keyfile={home}/munge.key")
    munge = [f"--{name}-file={home}/munge.{name}" for name in ("key", "pid", "seed", "log")]

    with ExitStack() as running, (home / "daemons.log").open("w") as log:

        def start(*command: str) -> None:
            daemon = running.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            running.callback(daemon.terminate)

        try:
            start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *munge)
            wait_until((home / "munge.socket").exists, 20)
            start("slurmctld", "-D")
            start("slurmd", "-D")
            wait_until(lambda: "idle" in output_of("sinfo"), 60)
        except AssertionError as error:
            error.add_note((home / "daemons.log").read_text())
            raise
        try:
            yield
        finally:
            output_of("scancel", "--me")
            wait_until(is_idle)


def is_idle() -> bool:
    return not output_of("squeue", "--noheader")


def fact(job: str, name: str) -> str:
    """Return the rest of the line that `scontrol` prints for one field of a job."""
    return re.search(rf"\b{name}=(.*)", output_of("scontrol", "show", "job", job))[1]


def passed(what: str) -> None:
    print(f"ok  {what}", flush=True)


class Submitted:
    def __init__(self, config: Path, out: Path) -> None:
        self.config, self.out = config, out
        self.kept: dict[Path, int] = {}

    def submit(self, *more: str, shards: int = SHARDS, status: int = 0) -> str:
        arguments = [self.config, "--out", self.out, "--shards", shards, *more]
        return output_of(*COMMAND, "submit", *arguments, status=status)

    def send(self, expected: str, *more: str) -> str:
        """Submit the study, check which shards were sent, and return the id of their array job."""
        said = self.submit(*more)
        sent = re.match(rf"Sent {expected} of {SHARDS} as job (\d+)", said)
        assert sent, said
        return sent[1]

    def status(self) -> str:
        return output_of(*COMMAND, "status", self.out)

    def seeds(self, shard: int) -> list[int]:
        """Return a shard's stored seeds. One that is stored twice is listed twice."""
        ends = (re.search(r"(\d+)-(\d+)", path.name).groups() for path in chunks_in(self.out))
        stored = (seed for first, last in ends for seed in range(int(first), int(last) + 1))
        return sorted(seed for seed in stored if seed * SHARDS // SEEDS == shard - 1)

    def freeze_after_a_chunk(self, job: str, shard: int) -> None:
        """Stop a shard's process once it has stored a chunk, so it cannot finish before a fault.

        Slurm wakes a job in order to end it.
        """
        before = self.seeds(shard)
        wait_until(lambda: self.seeds(shard) != before, step=0.02)
        listed = output_of("scontrol", "listpids", fact(f"{job}_{shard}", "JobId").split()[0])
        os.kill(int(re.search(r"^(\d+) +\d+ +batch +0 ", listed, re.MULTILINE)[1]), signal.SIGSTOP)
        self.kept |= {path: path.stat().st_mtime_ns for path in chunks_in(self.out)}


def check_scripts(study: Submitted) -> None:
    comment = """it's "mine" \\ #1 $HOME"""
    printed = study.submit("--print", f"--sbatch=--comment={comment}")
    assert not study.out.exists()
    array = printed[: printed.rindex("#!/bin/sh")]
    job = output_of("sbatch", "--parsable", "--hold", given=array).strip()
    assert fact(job, "Comment").strip() == comment
    output_of("scancel", job)
    passed("sbatch reads a printed script as it was meant")

    assert "nvalid partition" in study.submit("--partition=absent", status=2)
    job = study.send("shards 1-3", "--gpus=1", "--time=5", "--memory=2G", "--partition=urgent")
    wait_until(is_idle)
    assert fact(f"{job}_1", "TimeLimit").startswith("00:05:00")
    assert "mem=2G" in fact(f"{job}_1", "TRES")
    assert "gpu:1" in fact(f"{job}_1", "TresPerJob")
    assert "JAX finds none" in (study.out / "slurm" / "shard-1.log").read_text()
    assert not (study.out / "slurm" / "merge.log").exists()
    passed("the options reach Slurm, and failed shards drop the merge")


def check_faults(study: Submitted) -> None:
    first = study.send("shards 1-3", "--sbatch=--hold")
    assert "Nothing was sent" in study.submit()
    assert f"scancel {first}" in study.submit(shards=SHARDS + 1, status=2)
    assert re.search(rf"{first} +shard 1-3 +pending +JobHeldUser", study.status())
    passed("queued jobs are shown, and never doubled")

    output_of("scontrol", "release", f"{first}_1")
    study.freeze_after_a_chunk(first, 1)
    output_of("scancel", f"{first}_1")
    study.send("shard 1")
    assert len(output_of("squeue", "--noheader", "--array").splitlines()) == SHARDS + 1
    passed("a cancelled shard is sent again alone, with one merge")

    for shard in (2, 3):
        output_of("scontrol", "release", f"{first}_{shard}")
    study.freeze_after_a_chunk(first, 2)
    output_of("scontrol", "update", f"JobId={first}_2", "TimeLimit=1")
    wait_until(is_idle, step=1)
    assert fact(f"{first}_2", "JobState").startswith("TIMEOUT")
    assert "Missing shards, of 3: 2\n" in study.status()
    last = study.send("shard 2")
    passed("a shard that ran out of time is sent again alone")

    study.freeze_after_a_chunk(last, 2)
    output_of("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: fact(f"{last}_2", "Restarts").startswith("1"))
    assert "Nothing was sent" in study.submit()
    wait_until(is_idle, step=1)
    assert "is finished" in study.submit()
    assert (study.out / "report.html").exists()
    passed("a preempted shard goes back in the queue, and the merge follows it")

    assert [seed for k in range(1, SHARDS + 1) for seed in study.seeds(k)] == list(range(SEEDS))
    assert all(path.stat().st_mtime_ns == then for path, then in study.kept.items())
    passed("no chunk that was stored was computed again")


def run_on_dask(config: Path, out: Path) -> None:
    here = {"host": LOOPBACK, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    flags = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    with SLURMCluster(
        n_workers=2,
        cores=1,
        memory="2GB",
        scheduler_options=here,
        worker_extra_args=flags,
        log_directory=str(out.with_name("dask-logs")),
    ) as cluster:
        output_of(*COMMAND, "run", config, "--out", out, "--scheduler", cluster.scheduler_address)


def main() -> None:
    with TemporaryDirectory(prefix="slurm-") as name, one_node(home := Path(name)):
        print(output_of("sbatch", "--version"), end="", flush=True)
        config = write_config(home / "study.toml", ROUNDS, SEEDS)
        study = Submitted(config, home / """a "user's" 100%j $folder""")
        check_scripts(study)
        check_faults(study)
        output_of(*COMMAND, "run", config, "--out", home / "local")
        assert_same(study.out, home / "local")
        passed("the merged results equal a local run's")
        run_on_dask(config, home / "dask")
        assert_same(home / "dask", home / "local")
        passed("so do those of a dask-jobqueue cluster")


if __name__ == "__main__":
    main()
