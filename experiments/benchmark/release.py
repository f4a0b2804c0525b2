"""Both back ends beside release c8cdc0b, and the grid on a user's copy of fixed share."""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import jax
import numpy as np
import xarray as xr

import regretlab as rl
from experiments.benchmark.measure import Row, seconds
from experiments.benchmark.own import PlainShare
from experiments.benchmark.workloads import SWITCHES, WORKLOADS

RELEASE = "c8cdc0b"
ROOT = Path(__file__).parents[2]
TARGETS = {"grid": 2.3, "Monte Carlo": 2, "long": 1.5, "wide": 1.3, "uniform noise": 1.5}
TARGETS |= {"a user's fixed share": 1.3, "Exp3": 1.5, "UCB1": 1.5}
LEAGUE = ["AdaHedge", "AdaNormalHedge", "BOA", "DoublingHedge", "FixedShare", "FlipFlop"]
LEAGUE += ["FollowTheLeader", "Hedge", "LearnAlpha", "MLPoly", "OnlineGradient", "OptimisticHedge"]
LEAGUE += ["PastPosteriors", "Squint", "VariableShare"]
_FEWEST_TURNS, _MOST_TURNS, _SECONDS_FOR_A_JOB = 2, 30, 4
_COPIED = ("_learners", "_maths")


def jobs() -> dict[str, Callable[..., object]]:
    grid = WORKLOADS["grid"]
    on_grid = partial(partial, rl.simulate, rounds=grid.rounds, seeds=grid.seeds)
    switching = partial(rl.Switching, grid.experts, SWITCHES)
    many = partial(partial, rl.simulate, seeds=1024)
    arms, league = rl.IID(np.linspace(0.3, 0.6, 10)), rl.Switching(8, SWITCHES)
    return {
        **{name: workload.simulate for name, workload in WORKLOADS.items()},
        "uniform noise": on_grid(
            rl.FixedShare(grid.betas, grid.alphas), switching(noise="uniform")
        ),
        "a user's fixed share": on_grid(PlainShare(grid.betas, grid.alphas), switching()),
        **{name: many(getattr(rl, name)(), arms, rounds=10_000) for name in ("Exp3", "UCB1")},
        **{name: many(getattr(rl, name)(), league, rounds=5_000) for name in LEAGUE},
    }


def rows() -> Iterator[Row]:
    warm, compiling = defaultdict(dict), defaultdict(dict)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        unpack(folder)
        _copy_learners(folder / "copied" / "mine")
        paths = {"release": [folder], "auto": [], "copy": [folder / "copied"], "xla": []}
        timers = {side: stack.enter_context(timer(side, path)) for side, path in paths.items()}
        for job in jobs():
            sides = ["release", "auto", *["xla"] * (job in WORKLOADS), *["copy"] * (job == "grid")]
            for side, (first, *later) in in_turn(job, {s: timers[s] for s in sides}).items():
                warm[side][job], compiling[side][job] = min(later), first - median(later)
    gains = {job: warm["release"][job] / own for job, own in warm["auto"].items()}
    for job, gain in gains.items():
        detail = f"{warm['auto'][job]:.3f} s against {warm['release'][job]:.3f} s"
        yield Row(job, gain, "× the release", at_least=TARGETS.get(job, 0.95), detail=detail)
    yield Row("the league's median", median(map(gains.get, LEAGUE)), "× the release", at_least=2)
    shares = [own / compiling["release"][job] for job, own in compiling["auto"].items()]
    detail = (
        f"from {min(shares):.2f} to {max(shares):.2f}; {median(compiling['auto'].values()):.2f} s"
    )
    yield Row(
        "median time to compile", median(shares), "of the release's", at_most=1 / 3, detail=detail
    )
    for side, baseline in (("xla", "release"), ("copy", "auto")):
        for job, own in warm[side].items():
            detail = f"{own:.3f} s against {warm[baseline][job]:.3f} s"
            ratio = own / warm[baseline][job]
            yield Row(f"{job}, {side} over {baseline}", ratio, "× the time", None, 1.1, detail)


def unpack(folder: Path) -> None:
    archive = subprocess.check_output(["git", "archive", RELEASE, "regretlab"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)


def _copy_learners(package: Path) -> None:
    for path in (path for part in _COPIED for path in (ROOT / "regretlab" / part).rglob("*.py")):
        target = package / path.relative_to(ROOT / "regretlab")
        target.parent.mkdir(parents=True, exist_ok=True)
        text = re.sub(rf"regretlab\.({'|'.join(_COPIED)})", r"mine.\1", path.read_text("utf-8"))
        target.write_text(text, "utf-8")


@contextmanager
def timer(side: str, first_on_path: list[Path]) -> Iterator[Callable[[str], float]]:
    """A process of its own, which runs the job that it is asked for and gives the seconds."""
    path = os.pathsep.join(map(str, [*first_on_path, ROOT]))
    environment = os.environ | {"PYTHONPATH": path, "REGRETLAB_CACHE": ""}
    command, pipe = [sys.executable, "-P", "-m", __name__, side], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, text=True) as process:

        def timed(job: str) -> float:
            print(job, file=process.stdin, flush=True)
            return float(process.stdout.readline())

        process.stdout.readline()  # it has loaded its libraries
        yield timed


def in_turn(job: str, timers: dict[str, Callable[[str], float]]) -> dict[str, list[float]]:
    """Call by call, so that every side meets the same load on the machine."""
    times = {side: [timed(job)] for side, timed in timers.items()}
    for turn in range(_MOST_TURNS):
        if turn < _FEWEST_TURNS or sum(times["release"][1:]) < _SECONDS_FOR_A_JOB:
            for side, timed in timers.items():
                times[side].append(timed(job))
    return times


if __name__ == "__main__":
    side = sys.argv[1]
    if side == "copy":
        rl.FixedShare = import_module("mine._learners.forecasters.fixed_share").FixedShare
    xr.Variable((), 0), jax.devices(), rl.simulate  # importing is no part of compiling
    known, options = jobs(), {"backend": side} if side == "xla" else {}
    print(flush=True)
    for line in sys.stdin:
        print(seconds(partial(known[line.strip()], **options)), flush=True)
