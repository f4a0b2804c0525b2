"""Means over seeds, each with a confidence interval.

They come from plain runs, importance-sampled runs, or the statistics of a summarised study.
Student's interval is used where enough runs contribute to the mean. Where a few dominate it,
Student's can miss by many orders of magnitude, so the interval comes from the variable's range, or
has no limit. Such a mean is called fragile.
"""

from numbers import Real
from typing import NamedTuple, TypeVar

import numpy as np
import xarray as xr
from scipy import special

from regretlab._analysis.ranges import Range, range_of
from regretlab._analysis.selection import dims_of, is_summary, with_seed
from regretlab._engine.statistics import LOG_RATIO as LOG_RATIO
from regretlab._util.errors import InputError, warn

FEW_SEEDS = "a few seeds carry"  # how the warning of a fragile mean begins
_ENOUGH_SEEDS = 25  # a mean is fragile if it rests on fewer, and on under a quarter of all
_WIDE_LOG_SPREAD = 1.25  # a standard deviation of the logs at which few runs miss the mean's tail
FEWEST_FOR_A_RISK = 8  # one round's risk is not a sum, so fewer runs hide its skew
_FAR = 10  # a mean that may be this many times larger is fragile too
_ROUNDING = 1e-12  # a regret is a difference of totals, so one this small is only their rounding
_NUMBERS_PER_READ = 2**22
_RANGE_SLACK = 1e-5  # for weights in float32
Array = TypeVar("Array", xr.DataArray, np.ndarray)
Statistics = dict[str, np.ndarray]


class _Moments(NamedTuple):
    """The statistics of the runs that an interval needs. Each array is over the cells."""

    mean: np.ndarray
    deviation: np.ndarray
    least: np.ndarray
    most: np.ndarray
    seeds: np.ndarray
    effective: np.ndarray
    is_carried_by_few: np.ndarray


def is_weighted(result: xr.Dataset) -> bool:
    """Say whether a result, or the runs that it summarises, were importance-sampled."""
    return LOG_RATIO in result or f"{LOG_RATIO}_mean" in result


def mean_over_seeds(result: xr.Dataset, variable: str, level: float = 0.95) -> xr.Dataset:
    """Return the `estimate` for a variable, which may be importance-sampled or summarised.

    Stored runs may not fit in memory, so many of them are read in parts.
    """
    dims = [dim for dim in dims_of(result, variable) if result.sizes[dim] > 1]
    if dims and variable in result and result[variable].size > _NUMBERS_PER_READ:
        dim = min(dims, key=lambda dim: dim == "t")
        half = result.sizes[dim] // 2
        parts = (result.isel({dim: part}) for part in (slice(half), slice(half, None)))
        estimates = [mean_over_seeds(part, variable, level) for part in parts]
        return xr.concat(estimates, dim, coords="minimal", compat="override")
    if is_summary(result):
        like, moments = result[f"{variable}_mean"], _summary_moments(result, variable)
    else:
        like, moments = _run_moments(result[variable], result.get(LOG_RATIO))
    if variable in ("regret", "tracking_regret"):
        few = moments.is_carried_by_few & (abs(moments.mean) > _ROUNDING)
        moments = moments._replace(is_carried_by_few=few)
    limits = Range(*(_over_cells(end, like) for end in range_of(result, variable)))
    if variable == "excess_risk" and np.any(limits.least < 0):
        # A signed risk crowds against 0, where no end of its range shows that it is skewed.
        few = moments.is_carried_by_few | _too_few_effective(moments.effective, 2.5 * moments.seeds)
        moments = moments._replace(is_carried_by_few=few)
    if is_weighted(result):  # a weighted value keeps only its sign
        limits = Range(np.where(limits.least == 0, 0, -np.inf), np.inf, limits.is_random)
    fewest = FEWEST_FOR_A_RISK if variable == "excess_risk" else 2
    return _labelled(_statistics(moments, level, limits, fewest), like)


def estimate(
    values: xr.DataArray, log_ratio: xr.DataArray | None = None, level: float = 0.95
) -> xr.Dataset:
    """Return the mean over `seed` of the terms values·exp(log_ratio), with its interval.

    Returns:
        Over the other dimensions: `mean`, `low`, `high`, `stderr`, `seeds`; `span`, from the least
        term to the greatest; `effective_seeds`, which is (Σ|term|)²/Σterm²; `is_student`, true
        where the interval is Student's; and `fragile`, true where a few seeds carry the mean. One
        seed gives no interval. NaN is never skipped.
    """
    like, moments = _run_moments(values, log_ratio)
    return _labelled(_statistics(moments, level, Range()), like)


@np.errstate(all="ignore")
def weighted_share(
    log_weight: float, log_square_weight: float, seeds: int, level: float
) -> xr.Dataset:
    """Return the `estimate` of a probability from the importance-sampled runs that met its event.

    The first two arguments are the logarithms of the sum of their weights, and of their squares.
    """
    mean = np.exp(log_weight - np.log(seeds))
    effective = np.exp(2 * log_weight - log_square_weight) if mean else np.float64(seeds)
    deviation = mean * np.sqrt(np.maximum(seeds / effective - 1, 0) * seeds / np.float64(seeds - 1))
    values = (mean, deviation, 0.0, np.exp(log_square_weight / 2), seeds, effective)
    moments = _Moments(
        *map(np.asarray, (*values, _too_few_effective(np.asarray(effective), np.asarray(seeds))))
    )
    return _labelled(_statistics(moments, level, Range()), xr.DataArray(0))


def statistics_of(terms: np.ndarray, level: float) -> Statistics:
    """Return the statistics that `estimate` gives, over the last axis of a plain array."""
    return _statistics(_moments_of(terms), level, Range())


def weighted(values: Array, log_ratio: Array | None) -> Array:
    """Return values·exp(log_ratio), which may be finite even when the second factor overflows."""
    values = values.astype(float, copy=False)
    if log_ratio is None:
        return values
    with np.errstate(all="ignore"):
        return np.sign(values) * np.exp(np.log(abs(values)) + log_ratio)


def warn_if_fragile(estimates: xr.Dataset, what: str) -> None:
    fragile = estimates["fragile"]
    if not fragile.any():
        return
    where = ""
    if "t" in fragile.dims:
        where = f", first at t = {int(fragile['t'].where(fragile).min()):,}"
    warn(
        f"{FEW_SEEDS} the mean of {what}{where}, or runs too rare for "
        f"{int(estimates['seeds'].max()):,} seeds do, so its interval is wide. Use more seeds, or "
        "importance sampling aimed at this variable"
    )


def checked_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
    return float(level)


def _run_moments(
    values: xr.DataArray, log_ratio: xr.DataArray | None
) -> tuple[xr.DataArray, _Moments]:
    """Return an array that is labelled as the mean is, and the moments over `seed`."""
    terms = with_seed(weighted(values, log_ratio)).transpose(..., "seed")
    return terms.isel(seed=0, drop=True), _moments_of(terms.values)


@np.errstate(all="ignore")
def _moments_of(terms: np.ndarray) -> _Moments:
    """Return the moments over the last axis.

    The terms are first scaled to at most 1, as the square of 1e-300 would underflow.
    """
    seeds, least, most = terms.shape[-1], terms.min(-1), terms.max(-1)
    scale = np.maximum(-least, most)
    scale = np.where((scale > 0) & (scale < np.inf), scale, 1.0)
    terms = terms / scale[..., None]
    mean, size = terms.mean(-1), (spare := abs(terms)).sum(-1)
    squares = np.square(np.subtract(terms, mean[..., None], out=spare), out=spare).sum(-1)
    effective = np.where(squares == 0, seeds, size**2 / (squares + seeds * mean**2))
    deviation, counts = np.sqrt(squares / (seeds - 1)) * scale, np.full(mean.shape, seeds)
    return _Moments(
        mean * scale,
        deviation,
        least,
        most,
        counts,
        effective,
        _too_few_effective(effective, counts),
    )


@np.errstate(all="ignore")
def _summary_moments(result: xr.Dataset, variable: str) -> _Moments:
    """Return the moments from a summarised study's statistics.

    Σ|term| is known only if the terms share a sign. Otherwise `effective` is a lower limit.
    """
    stored = [result[f"{variable}_{name}"] for name in ("mean", "variance", "min", "max")]
    mean, variance, least, most, seeds = (
        _over_cells(array.variable, stored[0]) for array in (*stored, result["runs"])
    )
    peak = np.maximum(-least, most)
    deviation = np.sqrt(np.where((variance == 0) & (most > least), np.nan, variance))
    squares = (seeds - 1) * (deviation / peak) ** 2 + seeds * (mean / peak) ** 2
    effective = np.maximum(seeds * abs(mean) / peak, squares) ** 2 / squares
    effective = np.where(most == least, seeds, effective)
    # A variance can underflow. The largest run's part of the sum still shows what carries it.
    effective = np.where(np.isnan(deviation) & (seeds > 1), seeds * abs(mean) / peak, effective)
    # For well-behaved terms about 0, the lower limit is several times too low.
    few = _too_few_effective(np.where((least < 0) & (most > 0), 4, 1) * effective, seeds)
    return _Moments(mean, deviation, least, most, seeds, effective, few)


def _too_few_effective(effective: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    return effective < np.minimum(_ENOUGH_SEEDS, seeds / 4)


@np.errstate(all="ignore")
def _statistics(moments: _Moments, level: float, limits: Range, fewest: int = 2) -> Statistics:
    """Return the mean with its interval, as `estimate` describes them.

    Within a known range, Student's interval needs at least `fewest` runs, and they must differ.
    """
    mean, deviation, least, most, seeds, effective, few = moments
    tail, stderr = (1 - checked_level(level)) / 2, deviation / np.sqrt(seeds)
    counts, which = np.unique(seeds, return_inverse=True)  # a quantile is slow to find
    reach = special.stdtrit(counts - 1, 1 - tail)[which] * stderr
    low, high = mean - reach, mean + reach

    # A range that some run has left is not to be relied on.
    slack = _RANGE_SLACK * np.minimum(limits.most - limits.least, np.maximum(-least, most) + 1)
    floor = np.where(least >= limits.least - slack, limits.least, -np.inf)
    ceiling = np.where(most <= limits.most + slack, limits.most, np.inf)
    can_hide = (seeds > 1) & (limits.is_random | (most > least))
    near_floor = can_hide & _is_skewed(moments, mean - floor, least - floor, most - floor)
    near_ceiling = can_hide & _is_skewed(moments, ceiling - mean, ceiling - most, ceiling - least)
    shows_no_shape = (most == least) | (seeds < fewest)
    unseen = can_hide & shows_no_shape & np.isfinite(ceiling - floor) & np.isfinite(mean)
    is_student = ~(few | near_floor | near_ceiling | unseen)
    if not is_student.all():
        above, below = mean - floor, ceiling - mean
        # With one end of the range unknown, the side away from the rare runs keeps Student's limit.
        sure_low = np.where(near_floor | (least >= 0), np.fmax(low, floor), floor)
        sure_high = np.where(
            near_ceiling | (most <= 0) & ~near_floor, np.fmin(high, ceiling), ceiling
        )
        nats = -np.log(tail) / seeds
        bounded = ~is_student & np.isfinite(above + below)
        sure_low[bounded] = (mean - _hoeffding_reach(below, above, nats, bounded))[bounded]
        sure_high[bounded] = (mean + _hoeffding_reach(above, below, nats, bounded))[bounded]
        low, high = np.where(is_student, low, sure_low), np.where(is_student, high, sure_high)
    return {
        "mean": mean,
        "low": low,
        "high": high,
        "stderr": stderr,
        "span": most - least,
        "seeds": seeds,
        "effective_seeds": effective,
        "is_student": is_student,
        "fragile": few
        | (near_floor & (high - floor > _FAR * (mean - floor)))
        | (unseen & (mean == 0)),
    }


def _is_skewed(
    moments: _Moments, mean: np.ndarray, nearest: np.ndarray, farthest: np.ndarray
) -> np.ndarray:
    """Say where the runs crowd against an end of the range, given their distances from it."""
    seeds = moments.seeds
    effective = seeds / (1 + (moments.deviation / mean) ** 2 * (seeds - 1) / seeds)
    log_spread = np.log(farthest / np.maximum(nearest, 0)) / (2 * np.sqrt(np.log(seeds)))
    is_wide = (log_spread > _WIDE_LOG_SPREAD) & ~(effective >= _ENOUGH_SEEDS)
    is_at_end = (farthest <= _RANGE_SLACK * abs(moments.mean)) & np.isfinite(moments.mean)
    return _too_few_effective(effective, seeds) | is_wide | is_at_end


def _hoeffding_reach(
    behind: np.ndarray, ahead: np.ndarray, nats: np.ndarray, where: np.ndarray
) -> np.ndarray:
    """Return how far the true mean may lie towards one end of its range, whatever the law.

    `behind` and `ahead` are the distances from the sample's mean to the two ends. By Hoeffding's
    inequality, the Kullback–Leibler divergence of the two means is at most `nats`.
    """
    behind, ahead = (np.maximum(np.asarray(x)[where], 0) for x in (behind, ahead))
    width, nats = behind + ahead, np.asarray(nats)[where]
    inside, outside = np.zeros_like(ahead), ahead
    for _ in range(50):
        step = (inside + outside) / 2
        divergence = special.rel_entr(behind, behind + step) + special.rel_entr(ahead, ahead - step)
        far = divergence > nats * width
        inside, outside = np.where(far, inside, step), np.where(far, step, outside)
    reach = np.zeros(where.shape)
    reach[where] = outside
    return reach


def _over_cells(value: xr.Variable | float, like: xr.DataArray) -> np.ndarray:
    if not isinstance(value, xr.Variable):
        return np.asarray(value)
    return value.set_dims(dict(like.sizes)).values


def _labelled(statistics: Statistics, like: xr.DataArray) -> xr.Dataset:
    return xr.Dataset({name: (like.dims, array) for name, array in statistics.items()}, like.coords)
