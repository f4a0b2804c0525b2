"""Times the grid workload in NumPy, numba, river and C, against regretlab. It needs a C compiler.

The peers run on one core, on one seed's table made in advance, and give only final losses. Each
fixed-share peer must agree with `simulate` on that table before it is timed.
"""

import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numba
import numpy as np
from river import base, ensemble

import regretlab as rl
from experiments.benchmark.measure import Row, warm_seconds
from experiments.benchmark.workloads import BEST, REST, SWITCHES, WORKLOADS

GRID = WORKLOADS["grid"]
Peer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def with_numpy(table: np.ndarray, betas: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    experts = table.shape[1]
    weights, totals = np.full((experts, len(betas)), 1 / experts, np.float32), np.zeros(len(betas))
    for losses in table.astype(np.float32):
        totals += losses @ weights
        weights *= np.exp(-betas * losses[:, None])
        weights *= (1 - alphas) / weights.sum(axis=0)
        weights += alphas / experts
    return totals


@numba.njit
def with_numba(table: np.ndarray, betas: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    rounds, experts = table.shape
    totals = np.zeros(len(betas))
    for cell in range(len(betas)):
        weights = np.full(experts, 1 / experts)
        for t in range(rounds):
            mass = 0.0
            for i in range(experts):
                totals[cell] += weights[i] * table[t, i]
                weights[i] *= np.exp(-betas[cell] * table[t, i])
                mass += weights[i]
            for i in range(experts):
                weights[i] = weights[i] * (1 - alphas[cell]) / mass + alphas[cell] / experts
    return totals


def compiled_c() -> Peer:
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder) / "ceiling.so", Path(__file__).with_name("ceiling.c")
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        function = ctypes.CDLL(str(library)).fixed_share

    def with_c(table: np.ndarray, betas: np.ndarray, alphas: np.ndarray) -> np.ndarray:
        totals = np.zeros_like(betas)
        arrays = (table, np.exp(-betas), alphas, totals)
        function(*table.shape, len(betas), *(array.ctypes for array in arrays))
        return totals

    return with_c


class Column(base.Regressor):
    """An expert whose squared error against the outcome 0 is its entry in the table."""

    def __init__(self, index: int) -> None:
        self.index = index

    def learn_one(self, x: dict, y: float) -> None:
        pass

    def predict_one(self, x: dict) -> float:
        return x[self.index]


def with_river(table: np.ndarray) -> None:
    model = ensemble.EWARegressor([Column(i) for i in range(table.shape[1])], learning_rate=0.1)
    for losses in table.tolist():
        advice = dict(enumerate(losses))
        model.predict_one(advice)
        model.learn_one(advice, 0.0)


def rows() -> Iterator[Row]:
    ours = GRID.updates / warm_seconds(GRID.simulate)
    yield Row("regretlab, all cores", ours / 1e9, "e9 updates a second")

    def row(name: str, rate: float) -> Row:
        detail = f"regretlab does {ours / rate:.3g} times as many"
        return Row(f"{name}, one core", rate / 1e9, "e9 updates a second", detail=detail)

    n, q = GRID.rounds, GRID.experts
    means = np.where(np.arange(q) == (np.arange(n) * (SWITCHES + 1) // n)[:, None], BEST, REST)
    table = (np.random.default_rng(0).random((n, q)) < means).astype(np.uint8)
    cells = [np.float32(x.ravel()) for x in np.meshgrid(GRID.betas, GRID.alphas, indexing="ij")]
    forecaster = rl.FixedShare(GRID.betas, GRID.alphas)
    expected = rl.simulate(forecaster, rl.LossTable(np.float64(table)), checkpoints=1).loss
    peers = {"NumPy over cells": with_numpy, "numba loops": with_numba, "C by hand": compiled_c()}
    for name, peer in peers.items():
        np.testing.assert_allclose(peer(table, *cells), expected.values.ravel(), rtol=1e-4)
        yield row(name, table.size * expected.size / warm_seconds(partial(peer, table, *cells)))
    river_seconds = warm_seconds(partial(with_river, table))
    yield row("river's EWARegressor (one cell, no share)", table.size / river_seconds)
