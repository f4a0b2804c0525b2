"""Times everyday jobs against their textbook versions, and measures the cost of a long delay."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import regretlab as rl
from experiments.benchmark.everyday import JOBS, MEANS, TABLE_GRID, USERS_THOMPSON, Job
from experiments.benchmark.measure import Row, warm_seconds


def speedup(name: str, job: Job, floor: float | None) -> Row:
    """Time both versions. Their mean losses show that they do the same job."""
    textbook = job.textbook()
    ours, theirs = warm_seconds(job.simulate), warm_seconds(textbook, repeats=2)
    losses = float(job.simulate().loss.isel(t=-1).mean()), float(jax.numpy.mean(textbook()))
    detail = f"{ours:.3f} s against {theirs:.2f} s; mean loss {losses[0]:.1f} and {losses[1]:.1f}"
    return Row(name, theirs / ours, "× textbook", at_least=floor, detail=detail)


def rows() -> Iterator[Row]:
    jobs = [speedup(name, job, 3) for name, job in JOBS.items()]
    yield from jobs
    yield Row("their median", float(np.median([row.value for row in jobs])), "× textbook", 8)
    yield speedup("a user's Thompson sampling", USERS_THOMPSON, 1)
    yield speedup("fixed share on a table, one seed", TABLE_GRID, None)
    for learner in (rl.Hedge(), rl.Exp3()):
        run = partial(rl.simulate, learner, rl.IID(MEANS), rounds=20_000, seeds=256)
        short, long = (warm_seconds(partial(run, delay=delay)) for delay in (10, 1_000))
        what = f"{type(learner).__name__}, a delay of 1,000 ÷ one of 10"
        yield Row(what, long / short, "×", at_most=4, detail=f"{long:.3f} s against {short:.3f} s")
