"""Means, quantiles and tail probabilities over seeds, each with its interval.

They come from plain runs, importance-sampled runs, or the statistics of a summarised study.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import xarray as xr
from scipy import special

from regretlab._analysis.results import Result, leaves
from regretlab._analysis.selection import is_summary, with_seed
from regretlab._core.errors import InputError, warn

LOG_RATIO = "log_likelihood_ratio"
FEW_SEEDS = "a few seeds carry"  # how the warning of a fragile mean begins
_ENOUGH_SEEDS = 25  # a mean is fragile if it rests on fewer, and on under a quarter of all
_ROUNDING = 1e-12  # a regret is a difference of totals, so one this small is only their rounding
Interval = tuple[float, float, float]  # the estimate, low and high
Array = TypeVar("Array", xr.DataArray, np.ndarray)


def mean_over_seeds(result: xr.Dataset, variable: str, level: float = 0.95) -> xr.Dataset:
    """The `estimate` for a variable of a result, which may be importance-sampled or summarised."""
    if is_summary(result):
        found = _from_summary(result, variable, level)
    else:
        found = estimate(result[variable], result.get(LOG_RATIO), level)
    if variable in ("regret", "tracking_regret"):
        found["fragile"] &= abs(found["mean"]) > _ROUNDING
    return found


def estimate(
    values: xr.DataArray, log_ratio: xr.DataArray | None = None, level: float = 0.95
) -> xr.Dataset:
    """The mean over `seed` of the terms values·exp(log_ratio), with Student's interval.

    Returns:
        Over the other dimensions: `mean`, `low`, `high`, `stderr`, `seeds`; `effective_seeds`,
        which is (Σ|term|)²/Σterm²; and `fragile`, true where a few seeds carry the mean.
        One seed gives no interval. NaN is never skipped.
    """
    terms = with_seed(weighted(values, log_ratio))
    cells = [dim for dim in terms.dims if dim != "seed"]
    coordinates = {name: c for name, c in terms.coords.items() if {*c.dims} <= {*cells}}
    found = statistics_of(terms.transpose(*cells, "seed").values, level)
    return xr.Dataset({name: (cells, array) for name, array in found.items()}, coordinates)


def weighted(values: Array, log_ratio: Array | None) -> Array:
    """values·exp(log_ratio), which may be an ordinary number when the second factor is not."""
    values = values.astype(float, copy=False)
    if log_ratio is None:
        return values
    with np.errstate(all="ignore"):
        return np.sign(values) * np.exp(np.log(abs(values)) + log_ratio)


def warn_if_fragile(estimates: xr.Dataset, what: str) -> None:
    fragile = estimates["fragile"]
    if not fragile.any():
        return
    fewest = float(estimates["effective_seeds"].where(fragile).min())
    where = ""
    if "t" in fragile.dims:
        where = f", first at t = {int(fragile['t'].where(fragile).min()):,}"
    warn(
        f"{FEW_SEEDS} the mean of {what}{where} (in effect as few as {fewest:.1f} of "
        f"{int(estimates['seeds'].max()):,}): it may be far off, and its interval would not show "
        "it. Use more seeds, or importance sampling aimed at this variable"
    )


def checked_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


@np.errstate(all="ignore")
def statistics_of(terms: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Over the last axis. Terms are scaled to at most 1, as the square of 1e-300 would vanish."""
    seeds = terms.shape[-1]
    scale = (spare := abs(terms)).max(-1)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1.0)
    terms = terms / scale[..., None]
    mean, size = terms.mean(-1), np.abs(terms, out=spare).sum(-1)
    squares = np.square(np.subtract(terms, mean[..., None], out=spare), out=spare).sum(-1)
    stderr = np.sqrt(squares / (seeds * (seeds - 1))) * scale
    effective = np.where(squares == 0, seeds, size**2 / (squares + seeds * mean**2))
    return _with_interval(mean * scale, stderr, np.full(mean.shape, seeds), effective, level)


def _from_summary(result: xr.Dataset, variable: str, level: float) -> xr.Dataset:
    """Σ|term| is known only if the terms share a sign. Otherwise `effective_seeds` is a floor."""
    stored = [result[f"{variable}_{name}"] for name in ("mean", "variance", "min", "max")]
    like = stored[0]
    mean, variance, least, most, seeds = (
        array.broadcast_like(like).transpose(*like.dims).values
        for array in (*stored, result["runs"])
    )
    with np.errstate(all="ignore"):
        peak = np.maximum(-least, most)
        deviation = np.sqrt(np.where((variance == 0) & (most > least), np.nan, variance))
        squares = (seeds - 1) * (deviation / peak) ** 2 + seeds * (mean / peak) ** 2
        effective = np.maximum(seeds * abs(mean) / peak, squares) ** 2 / squares
        effective = np.where(most == least, seeds, effective)
        found = _with_interval(mean, deviation / np.sqrt(seeds), seeds, effective, level)
    # The floor of well-behaved terms about 0 is several times too low.
    found["fragile"] = _is_fragile(np.where((least < 0) & (most > 0), 4, 1) * effective, seeds)
    return xr.Dataset({name: (like.dims, array) for name, array in found.items()}, like.coords)


def _with_interval(
    mean: np.ndarray, stderr: np.ndarray, seeds: np.ndarray, effective: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    counts, which = np.unique(seeds, return_inverse=True)  # a quantile is slow to find
    reach = special.stdtrit(counts - 1, (1 + checked_level(level)) / 2)[which] * stderr
    return {
        "mean": mean,
        "low": mean - reach,
        "high": mean + reach,
        "stderr": stderr,
        "seeds": seeds,
        "effective_seeds": effective,
        "fragile": _is_fragile(effective, seeds),
    }


def _is_fragile(effective: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    return effective < np.minimum(_ENOUGH_SEEDS, seeds / 4)


@dataclass(frozen=True)
class Counted:
    """Runs in rising groups. Each is known to lie between its group's `lower` and `upper`."""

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
        """Between order statistics, whatever the law; infinite where there are too few runs."""
        from scipy.stats import binom  # slow to import, and plots do not need it

        first, last = binom.interval(level, self.seeds, p)
        middle = max(1, int(np.ceil(round(p * self.seeds, 6))))
        return sum(self._run(middle)) / 2, self._run(first)[0], self._run(last + 1)[1]

    def exceedance(self, x: float, level: float) -> Interval:
        """Clopper and Pearson's interval, widened by the group that `x` falls in."""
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

    def _run(self, rank: float) -> tuple[float, float]:
        """The limits of the run of this rank, counted from 1."""
        if not 1 <= rank <= self.seeds:
            return (-np.inf, -np.inf) if rank < 1 else (np.inf, np.inf)
        group = np.searchsorted(self.before, rank) - 1
        return self.lower[group], self.upper[group]


@dataclass(frozen=True)
class Weighted:
    """Importance-sampled runs, rising. Their intervals are asymptotic."""

    values: np.ndarray
    log_ratio: np.ndarray

    @property
    def lower(self) -> np.ndarray:
        return self.values

    @property
    def upper(self) -> np.ndarray:
        return self.values

    @property
    def seeds(self) -> int:
        return len(self.values)

    @property
    def shares(self) -> np.ndarray:
        return np.exp(self.log_ratio) / self.seeds

    def quantile(self, p: float, level: float) -> Interval:
        """Woodruff's interval: that of the tail's probability, read back through the tail."""
        from_here = np.cumsum(self.shares[::-1])[::-1]
        padded = np.concatenate([[-np.inf], self.values])

        def passed_by(probability: float) -> float:
            return padded[np.count_nonzero(from_here > probability)] if probability > 0 else np.inf

        middle = max(passed_by(1 - p), self.values[0])
        found = self.share(self.values >= middle, level)
        reach = float(found["high"] - found["mean"])
        if np.isnan(reach):
            return middle, -np.inf, np.inf
        return middle, passed_by(1 - p + reach), passed_by(1 - p - reach)

    def exceedance(self, x: float, level: float) -> Interval:
        """Runs that never pass `x` say nothing of how likely the true law is to."""
        if x >= self.values[-1]:
            return 0.0, 0.0, 1.0
        found = self.share(self.values > x, level)
        mean, low, high = (np.clip(found[name].item(), 0, 1) for name in ("mean", "low", "high"))
        return mean, low, high

    def share(self, chosen: np.ndarray, level: float = 0.95) -> xr.Dataset:
        hits, log_ratio = (xr.DataArray(a, dims="seed") for a in (chosen, self.log_ratio))
        return estimate(hits, log_ratio, level)


Sample = Counted | Weighted


def sample_of(data: xr.Dataset, variable: str) -> Sample:
    """`data` is one cell at one checkpoint; for a summary, the last."""
    if is_summary(data):
        return _from_histogram(data, variable)
    values = with_seed(data[variable]).values.astype(float)
    if np.isnan(values).any():
        raise InputError(f"{variable} is NaN in some runs, so it has no distribution")
    if LOG_RATIO in data:
        order = np.argsort(values)
        return Weighted(values[order], with_seed(data[LOG_RATIO]).values[order])
    distinct, counts = np.unique(values, return_counts=True)
    return Counted(distinct, distinct, np.concatenate([[0], counts.cumsum()]))


def check_checkpoint(result: Result, cell: Mapping[str, Any]) -> None:
    if "t" in cell and any(map(is_summary, leaves(result).values())):
        raise InputError(
            "a summarised study keeps the distribution at its last checkpoint only: leave out t"
        )


def _from_histogram(data: xr.Dataset, variable: str) -> Counted:
    if f"{variable}_histogram" not in data:
        raise InputError(f"the summarised study keeps no histogram of {variable}")
    counts = data[f"{variable}_histogram"].values
    start, width, least, most = (
        float(data[f"{variable}_{name}"]) for name in ("bin_start", "bin_width", "min", "max")
    )
    if counts.sum() != data["runs"] or not counts.any():
        raise InputError(f"{variable} is not finite in some runs, which its histogram leaves out")
    filled = np.flatnonzero(counts)
    lower, upper = (np.clip(start + width * (filled + end), least, most) for end in (0, 1))
    return Counted(lower, upper, np.concatenate([[0], counts[filled].cumsum()]))
