"""Quantiles and tail probabilities over seeds, each with its interval.

They come from plain runs, importance-sampled runs, or the histogram of a summarised study.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from regretlab._analysis.intervals import LOG_RATIO, is_weighted, weighted_share
from regretlab._analysis.results import Result, leaves
from regretlab._analysis.selection import is_summary, with_seed
from regretlab._engine.histograms import WEIGHT_SUMS
from regretlab._util.errors import InputError

Interval = tuple[float, float, float]  # the estimate, low and high


@dataclass(frozen=True)
class Counted:
    """Runs in rising groups. Each run lies between its group's `lower` and `upper`."""

    lower: np.ndarray
    upper: np.ndarray
    before: np.ndarray  # [groups + 1], the runs in earlier groups

    @property
    def seeds(self) -> int:
        return int(self.before[-1])

    @property
    def shares(self) -> np.ndarray:
        return np.diff(self.before) / self.seeds

    def quantile(self, p: float, level: float) -> Interval:
        """Return the p-quantile, with a distribution-free interval between order statistics.

        An end is infinite where there are too few runs to place it.
        """
        from scipy.stats import binom  # slow to import, and plots do not need it

        first, last = binom.interval(level, self.seeds, p)
        middle = max(1, int(np.ceil(round(p * self.seeds, 6))))
        return (
            sum(self._limits_of_run(middle)) / 2,
            self._limits_of_run(first)[0],
            self._limits_of_run(last + 1)[1],
        )

    def exceedance(self, x: float, level: float) -> Interval:
        """Return P(value > x), with a Clopper–Pearson interval widened by x's group."""
        n, tail = self.seeds, (1 - level) / 2
        surely = n - self.before[np.searchsorted(self.lower, x, "right")]
        group = np.searchsorted(self.upper, x, "right")
        perhaps = n - self.before[group]
        part = 0.0
        if perhaps > surely:
            part = (self.upper[group] - x) / (self.upper[group] - self.lower[group])
        return (
            (surely + np.nan_to_num(part, nan=1) * (perhaps - surely)) / n,
            special.betaincinv(surely, n - surely + 1, tail) if surely else 0.0,
            special.betaincinv(perhaps + 1, n - perhaps, 1 - tail) if perhaps < n else 1.0,
        )

    def _limits_of_run(self, rank: float) -> tuple[float, float]:
        """Return the least and greatest possible value of the run of this rank, from 1."""
        if not 1 <= rank <= self.seeds:
            return (-np.inf, -np.inf) if rank < 1 else (np.inf, np.inf)
        group = np.searchsorted(self.before, rank) - 1
        return self.lower[group], self.upper[group]


@dataclass(frozen=True)
class Weighted:
    """Importance-sampled runs in rising groups, as in `Counted`. Their intervals are asymptotic."""

    lower: np.ndarray
    upper: np.ndarray
    log_weight: np.ndarray  # of the sum of a group's likelihood ratios
    log_square_weight: np.ndarray  # and of the sum of their squares
    seeds: int

    @property
    def shares(self) -> np.ndarray:
        return np.exp(self.log_weight) / self.seeds

    def quantile(self, p: float, level: float) -> Interval:
        """Return the p-quantile, with Woodruff's interval, which inverts that of the tail."""
        from_here = np.cumsum(self.shares[::-1])[::-1]

        def passed_by(probability: float, ends: np.ndarray) -> float:
            group = np.count_nonzero(from_here > probability)
            return np.inf if probability <= 0 else ends[group - 1] if group else -np.inf

        middles = (self.lower + self.upper) / 2 if (self.lower < self.upper).any() else self.lower
        middle = max(passed_by(1 - p, middles), middles[0])
        tail = self.share(self.upper >= middle, level)
        reach = float(tail["high"] - tail["mean"])
        if np.isnan(reach):
            return middle, -np.inf, np.inf
        return middle, passed_by(1 - p + reach, self.lower), passed_by(1 - p - reach, self.upper)

    def exceedance(self, x: float, level: float) -> Interval:
        """Return P(value > x), with an interval that is widened by the group that holds x.

        If no run exceeds x, the runs say nothing of its true probability, so the interval is [0,
        1].
        """
        if x >= self.upper[-1]:
            return 0.0, 0.0, 1.0
        surely, perhaps = self.share(self.lower > x, level), self.share(self.upper > x, level)
        mean = surely["mean"].item()
        for group in np.flatnonzero((self.lower <= x) & (x < self.upper)):
            part = (self.upper[group] - x) / (self.upper[group] - self.lower[group])
            mean += part * self.shares[group]
        mean, low, high = np.clip([mean, surely["low"].item(), perhaps["high"].item()], 0, 1)
        return mean, low, high

    def share(self, chosen: np.ndarray, level: float = 0.95) -> xr.Dataset:
        """Return the estimate of the probability of the chosen groups."""
        sums = (self.log_weight, self.log_square_weight)
        logs, squares = (np.logaddexp.reduce(x[chosen], initial=-np.inf) for x in sums)
        return weighted_share(logs, squares, self.seeds, level)


Sample = Counted | Weighted


def sample_of(data: xr.Dataset, variable: str) -> Sample:
    """Return a variable's distribution over seeds in `data`, which is one cell at one checkpoint.

    For a summary, that checkpoint must be the last.
    """
    if is_summary(data):
        return _from_histogram(data, variable)
    values = with_seed(data[variable]).values.astype(float)
    if np.isnan(values).any():
        raise InputError(f"{variable} is NaN in some runs, so it has no distribution")
    if LOG_RATIO in data:
        order = np.argsort(values)
        values, log_ratio = values[order], with_seed(data[LOG_RATIO]).values[order]
        return Weighted(values, values, log_ratio, 2 * log_ratio, len(values))
    distinct, counts = np.unique(values, return_counts=True)
    return Counted(distinct, distinct, np.concatenate([[0], counts.cumsum()]))


def check_checkpoint(result: Result, cell: Mapping[str, Any]) -> None:
    if "t" in cell and any(map(is_summary, leaves(result).values())):
        raise InputError(
            "a summarised study keeps the distribution at its last checkpoint only: leave out t"
        )


def _from_histogram(data: xr.Dataset, variable: str) -> Sample:
    if f"{variable}_histogram" not in data:
        raise InputError(f"the summarised study keeps no histogram of {variable}")
    counts = data[f"{variable}_histogram"].values
    start, width, least, most = (
        float(data[f"{variable}_{name}"]) for name in ("bin_start", "bin_width", "min", "max")
    )
    if counts.sum() != data["runs"] or not counts.any():
        raise InputError(f"{variable} is not finite in some runs, which its histogram leaves out")
    filled = np.flatnonzero(counts)
    if is_weighted(data):  # its extremes are those of weighted values
        logs, squares = (data[f"{variable}_{name}"].values[filled] for name in WEIGHT_SUMS)
        lower = start + width * filled
        return Weighted(lower, lower + width, logs, squares, int(counts.sum()))
    lower, upper = (np.clip(start + width * (filled + end), least, most) for end in (0, 1))
    return Counted(lower, upper, np.concatenate([[0], counts[filled].cumsum()]))
