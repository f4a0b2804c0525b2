"""Times the standard workloads against textbook JAX, and measures memory against the horizon."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from experiments.benchmark.measure import Row, peak_megabytes, seconds, warm_seconds
from experiments.benchmark.textbook import textbook
from experiments.benchmark.workloads import WORKLOADS

TARGETS = {"grid": 80, "Monte Carlo": 8, "long": 2, "wide": 4}

_LONG_RUN = """
import regretlab as rl
rl.simulate(rl.FixedShare(0.5, 1e-3), rl.Switching(8, 4), rounds={rounds})
"""


def rows() -> Iterator[Row]:
    for name, workload in WORKLOADS.items():
        ours = warm_seconds(workload.simulate)
        theirs = warm_seconds(textbook(workload), repeats=2)
        xla = warm_seconds(partial(workload.simulate, backend="xla"))
        detail = (
            f"{ours:.2f} s against {theirs:.2f} s, and {xla:.2f} s on XLA; "
            f"{workload.updates / ours:.2g} updates a second"
        )
        yield Row(name, theirs / ours, "× textbook", at_least=TARGETS[name], detail=detail)
    grid = WORKLOADS["grid"]
    other = replace(grid, betas=grid.betas * 1.1, alphas=grid.alphas * 1.1)
    yield Row("grid: first call with new values", seconds(other.simulate), "s")
    short, long = (peak_megabytes(_LONG_RUN.format(rounds=n)) for n in (10**6, 10**7))
    detail = f"{long:.0f} MB against {short:.0f} MB"
    yield Row("peak memory, 1e7 ÷ 1e6 rounds", long / short, "×", at_most=1.15, detail=detail)
