"""Checks a GPU against the CPU, then measures it at a size that fills the card.

    python -m experiments.gpu

Needs only jax, optax, NumPy, SciPy, xarray, pandas and lazy-loader, and no install of regretlab.
It exits with 1 if the two devices disagree, and otherwise ends with a table to send back.
`--platform cpu --scale 0.001` rehearses it without a GPU.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import regretlab as rl
from experiments.benchmark import everyday
from experiments.benchmark.measure import Row, machine, print_table, warm_seconds
from experiments.benchmark.textbook import textbook
from experiments.benchmark.workloads import WORKLOADS

ROUNDS, MEANS = 2_000, np.linspace(0.3, 0.6, 16)
BETAS, ALPHAS = [1e-4, 0.1, 1.0, np.inf], [0.0, 1e-3, 0.1]  # both fast and careful cells
CHECKS = {
    "fixed share": (rl.FixedShare(BETAS, ALPHAS), rl.Switching(16, 4)),
    "Hedge": (rl.Hedge(BETAS), rl.IID(MEANS)),
    "Hedge, Gaussian losses": (rl.Hedge(BETAS[:3]), rl.IID(MEANS, noise="gaussian")),
    "AdaHedge, 100 experts": (rl.AdaHedge(), rl.Switching(100, rate=0.002)),
    "UCB1": (rl.UCB1(), rl.IID(MEANS, noise="uniform")),
}
_TEXTBOOK_TABLE_BYTES = 4e9  # it holds every seed's loss table at once


class Job(NamedTuple):
    seeds: int  # enough to fill a card
    rounds: int
    experts: int
    cells: int
    simulate: Callable[..., Any]  # takes the seeds, and options
    textbook: Callable[[int], Callable[[], object]]  # takes the seeds


def standard_job(name: str, seeds: int) -> Job:
    work = WORKLOADS[name]
    cells = work.updates // (work.seeds * work.rounds * work.experts)
    return Job(
        *(seeds, work.rounds, work.experts, cells),
        lambda seeds, **options: replace(work, seeds=seeds).simulate(**options),
        lambda seeds: textbook(replace(work, seeds=seeds)),
    )


def everyday_job(name: str, seeds: int, cells: int) -> Job:
    job = everyday.JOBS[name]
    return Job(
        *(seeds, job.rounds, everyday.EXPERTS, cells),
        lambda seeds, **options: job.simulate(seeds=seeds, **options),
        lambda seeds: job._replace(seeds=seeds).textbook(),
    )


JOBS = {
    "grid": standard_job("grid", 2_048),
    "Monte Carlo": standard_job("Monte Carlo", 2**19),
    "Hedge, Gaussian IID": everyday_job("Hedge, Gaussian IID", 2**19, len(everyday.BETAS)),
    "UCB1, Gaussian arms": everyday_job("UCB1, Gaussian arms", 2**20, 1),
}


def agreement(platform: str) -> Iterator[Row]:
    """Compare the device's default arithmetic with float64 on the CPU, by the accuracy contract."""
    for name, pair in CHECKS.items():
        run = partial(rl.simulate, *pair, rounds=ROUNDS, seeds=64, progress=False)
        exact = run(device="cpu", dtype="float64").tracking_regret
        allowed = 1e-3 * np.sqrt(ROUNDS) + 1e-6 * abs(exact)
        regret = run(device=platform, backend="xla").tracking_regret
        error = float((abs(regret - exact) / allowed).max(skipna=False))
        yield Row(name, error, "of the error allowed", at_most=1)
    yield summary_agreement(platform)


def summary_agreement(platform: str) -> Row:
    """Compare a summary of importance-sampled runs with the CPU's."""
    tilted = rl.IID([0.3, 0.5, 0.6], noise="gaussian", tilt=0.05)
    options = {"rounds": 100, "seeds": 5_000, "summary": True, "dtype": "float64"}
    run = partial(rl.simulate, rl.Hedge([0.1, 1]), tilted, **options, progress=False)
    exact, summary = run(device="cpu"), run(device=platform, backend="xla")
    names = [name for name in exact if name.startswith("regret_")]
    agreeing = sum(np.allclose(summary[name], exact[name], rtol=1e-7, atol=1e-9) for name in names)
    return Row("a summary", len(names) - agreeing, "statistics differ", at_most=0)


def speed(platform: str, scale: float) -> Iterator[Row]:
    for name, job in JOBS.items():
        seeds, per_seed = max(2, round(job.seeds * scale)), job.cells * job.rounds * job.experts
        few = min(seeds, int(_TEXTBOOK_TABLE_BYTES / (4 * job.rounds * job.experts)))
        with jax.default_device(jax.devices(platform)[0]):
            theirs = few * per_seed / warm_seconds(job.textbook(few), repeats=1)
        ways: dict[str, dict[str, Any]] = {
            "summarised": {"seeds": seeds, "summary": True},
            "every run kept": {"seeds": max(2, min(seeds, 2**20 // job.cells))},
        }
        for way, options in ways.items():
            run = partial(job.simulate, **options, device=platform, progress=False)
            taken = warm_seconds(run, repeats=1)
            ours = options["seeds"] * per_seed / taken
            detail = f"{options['seeds']:,} seeds in {taken:.2f} s; {ours:.2g} updates a second"
            target = 20 if way == "summarised" else None
            yield Row(f"{name}, {way}", ours / theirs, "× textbook", target, detail=detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of seeds")
    arguments = parser.parse_args()
    try:
        checks = list(agreement(arguments.platform))
    except rl.InputError as error:
        sys.exit(f"error: {error}")
    print_table("agreement", checks)
    if not all(row.value <= row.at_most for row in checks):
        sys.exit("error: the device disagrees with the CPU")
    print_table(f"speed on {machine()}", speed(arguments.platform, arguments.scale))
    print("\nThe textbook version runs on one device. Please send us this table.")


if __name__ == "__main__":
    main()
