"""The four standard workloads. An expert-update is one expert in one round of one run."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

import regretlab as rl

BEST, REST, SWITCHES = 0.2, 0.7, 4


@dataclass(frozen=True)
class Workload:
    """Fixed share on switching data or, without `alphas`, Hedge on IID data."""

    betas: np.ndarray
    alphas: np.ndarray | None
    experts: int
    rounds: int
    seeds: int

    @property
    def updates(self) -> int:
        cells = len(self.betas) * (1 if self.alphas is None else len(self.alphas))
        return cells * self.seeds * self.rounds * self.experts

    @property
    def iid_means(self) -> np.ndarray:
        return np.linspace(0.3, 0.6, self.experts)

    def simulate(self, **options: object) -> xr.Dataset:
        """Make the whole public call, with the oracle, the bounds and 64 checkpoints."""
        if self.alphas is None:
            forecaster, regime = rl.Hedge(self.betas), rl.IID(means=self.iid_means)
        else:
            forecaster = rl.FixedShare(self.betas, self.alphas)
            regime = rl.Switching(self.experts, SWITCHES, BEST, REST)
        options = {"checkpoints": 64} | options
        return rl.simulate(forecaster, regime, rounds=self.rounds, seeds=self.seeds, **options)


WORKLOADS = {
    "grid": Workload(np.geomspace(0.01, 4, 32), np.geomspace(1e-4, 0.2, 16), 16, 10_000, 16),
    "Monte Carlo": Workload(np.geomspace(0.01, 2, 8), None, 16, 2_000, 4_096),
    "long": Workload(np.array([0.5]), np.array([1e-3]), 8, 10_000_000, 1),
    "wide": Workload(np.geomspace(0.1, 2, 4), np.array([1e-3]), 4_096, 2_000, 4),
}
