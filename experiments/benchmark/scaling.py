"""Checks that time grows in step with the work, and that speed does not need a lucky shape."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from experiments.benchmark.measure import Row, warm_seconds
from experiments.benchmark.workloads import Workload

BASE = Workload(np.geomspace(0.05, 4, 16), np.geomspace(1e-3, 0.2, 8), 16, 5_000, 16)
TENFOLD = {
    "rounds": replace(BASE, rounds=10 * BASE.rounds),
    "seeds": replace(BASE, seeds=10 * BASE.seeds),
    "cells": replace(BASE, betas=np.geomspace(0.05, 4, 10 * len(BASE.betas))),
    "experts": replace(BASE, experts=10 * BASE.experts),
}
CURVES = {
    "experts": [8, 9, 16, 17, 33, 64, 100, 160, 257, 512, 1000, 2049, 4096],
    "seeds": [1, 2, 3, 5, 8, 16, 17, 33, 100, 256, 1000],
    "cells": [1, 2, 3, 5, 8, 16, 17, 32, 33, 100, 512],
}
_UPDATES = 5e8


def rate(experts: int = 16, seeds: int = 256, cells: int = 32) -> float:
    """Return the expert-updates a second, at a horizon that is long enough to time."""
    rounds = max(2_000, int(_UPDATES / (experts * seeds * cells)))
    workload = Workload(np.geomspace(0.05, 2, cells), np.array([0.01]), experts, rounds, seeds)
    return workload.updates / warm_seconds(workload.simulate, repeats=2)


def rows() -> Iterator[Row]:
    base = warm_seconds(BASE.simulate)
    for name, workload in TENFOLD.items():
        longer = warm_seconds(workload.simulate, repeats=2)
        detail = f"{longer:.2f} s against {base:.2f} s"
        yield Row(f"ten times the {name}", longer / base, "× the time", at_most=12, detail=detail)
    for name, lengths in CURVES.items():
        rates = [rate(**{name: length}) / 1e9 for length in lengths]
        detail = "; ".join(f"{n}: {each:.1f}" for n, each in zip(lengths, rates, strict=True))
        # Only the experts have a target, as few seeds or cells share less work or idle a core.
        least = 1 / 3 if name == "experts" else None
        yield Row(
            f"slowest ÷ fastest over the {name}", min(rates) / max(rates), "", least, None, detail
        )
