"""`mean`, `slope` and `tail`: tables of statistics over seeds, with a row for each cell."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._analysis.choice import each_index
from regretlab._analysis.intervals import (
    LOG_RATIO,
    checked_level,
    estimate,
    mean_over_seeds,
    warn_if_fragile,
    weighted,
)
from regretlab._analysis.points import with_parameters
from regretlab._analysis.results import Leaf, Result
from regretlab._analysis.samples import Sample, Weighted, check_checkpoint, sample_of
from regretlab._analysis.selection import (
    bound_name,
    dims_of,
    final,
    selected,
    variable_text,
)
from regretlab._util.errors import InputError, unknown, warn

_MEAN_COLUMNS = ["mean", "low", "high", "stderr", "seeds", "effective_seeds"]
_SLOPE_COLUMNS = ["slope", "low", "high", "constant", "misfit", "first", "last", "seeds"]
_TAIL_COLUMNS = ["statistic", "at", "estimate", "low", "high", "seeds"]


def mean(
    result: Result, variable: str | None = None, *, level: float = 0.95, **cell: Any
) -> pd.DataFrame:
    """Return the mean over seeds in each cell, with its confidence interval.

    The interval is Student's, unless a few seeds dominate the mean. It then comes from the
    variable's range, or is infinite on the side of the rare runs. Importance-sampled runs are
    weighted by their likelihood ratios, which a plain average would ignore.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to average. By default tracking regret if the comparator may switch,
            and otherwise the variable that `bound` applies to.
        level: the confidence level; 0.95 by default.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`. Without
            `t`, the last checkpoint is used; `t=slice(None)` gives them all.

    Returns:
        A DataFrame with a row for each cell, and the columns mean, low, high, stderr, seeds and
        effective_seeds. The last is (Σ|x|)²/Σx² over the weighted values: roughly how many seeds
        contribute to the mean.

    Warns:
        ResultWarning: a few seeds dominate a mean.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> print(rl.mean(result)[["beta", "mean", "low", "high"]].round(1))
        regret  beta  mean  low  high
        0        0.1   5.9  5.7   6.2
        1        1.0   1.5  1.4   1.7
    """
    datasets, variable = selected(result, variable, cell)
    frames = {}
    for label, whole in datasets.items():
        data = whole if "t" in cell else final(whole, keep=True)
        means = mean_over_seeds(data, variable, level)
        warn_if_fragile(means, variable_text(data, variable, str(label)))
        frames[label] = _to_frame(means[_MEAN_COLUMNS], dims_of(data, variable))
    return _join_frames(frames, variable, _MEAN_COLUMNS)


def slope(
    result: Result,
    variable: str | None = None,
    *,
    against: str | None = None,
    level: float = 0.95,
    **cell: Any,
) -> pd.DataFrame:
    """Fit mean ≈ constant·x^slope in each cell, by least squares on the logarithms.

    All points share their seeds, so their errors are correlated. The interval allows for that by
    the delta method. It covers the noise of the seeds, not the question whether a power law holds.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to fit. By default tracking regret if the comparator may switch, and
            otherwise the variable that `bound` applies to.
        against: the name of x, a positive coordinate along one dimension; by default `rounds` if
            that is swept, and otherwise `t`. Unless `t` is selected, a fit against it starts at a
            tenth of the horizon.
        level: the confidence level; 0.95 by default.
        **cell: a value, list or slice of any dimension, such as `t=slice(100, 5000)`.

    Returns:
        A DataFrame with a row for each cell, and the columns slope, low, high, constant, misfit
        (the largest distance of a log mean from the line), first and last (the range of x), and
        seeds.

    Warns:
        ResultWarning: a few seeds dominate a mean; or a mean is not positive, and its slope is NaN.

    Example:
        On fair coins, regret grows as the square root of the round.

        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(), rl.IID([0.5, 0.5]), rounds=1000, seeds=1024)
        >>> round(rl.slope(result).slope.item(), 1)
        0.5
    """
    datasets, variable = selected(result, variable, cell)
    frames = {}
    for label, whole in datasets.items():
        name = against or ("rounds" if "rounds" in whole.coords and whole["rounds"].ndim else "t")
        data, dim = _data_to_fit(whole, variable, name, "t" in cell)
        means, what = (
            mean_over_seeds(data, variable, level),
            variable_text(data, variable, str(label)),
        )
        warn_if_fragile(means, what)
        fits = _fit_power_law(data, variable, means, data[name], level)
        if missing := int(fits["slope"].isnull().sum()):
            warn(
                f"the mean of {what} is not always positive and finite, so {missing} of "
                f"{fits['slope'].size} slopes are NaN. Fit a part, as with {dim}=slice(…)"
            )
        frames[label] = _to_frame(fits, [d for d in dims_of(data, variable) if d != dim])
    return _join_frames(frames, variable, _SLOPE_COLUMNS)


def _data_to_fit(
    data: xr.Dataset, variable: str, name: str, t_given: bool
) -> tuple[xr.Dataset, str]:
    """Return the data to fit, and the dimension that the coordinate `name` runs along."""
    dims = dims_of(data, variable)
    known = [str(n) for n, x in data.coords.items() if x.ndim == 1 and x.dims[0] in dims]
    if name not in known:
        raise unknown("coordinate to fit against", name, known)
    dim = str(data[name].dims[0])
    if dim != "t" and not t_given:
        data = final(data, keep=True)
    elif not t_given:
        t = data["t"].values
        data = data.isel(t=t >= min(t.max() / 10, np.sort(t)[-2:][0]))
    x = data[name].values
    if x.dtype.kind not in "iuf" or not np.all((x > 0) & np.isfinite(x)):
        raise InputError(
            f"{name} must be positive and finite for a log-log fit: select such values"
        )
    if len(np.unique(x)) < 2:
        raise InputError(f"a slope needs at least two values of {name}")
    return data, dim


def _fit_power_law(
    data: xr.Dataset, variable: str, means: xr.Dataset, x: xr.DataArray, level: float
) -> xr.Dataset:
    dim, mean = str(x.dims[0]), means["mean"]
    mean = mean.where((mean > 0) & (mean < np.inf))
    log_x, log_mean = xr.ufuncs.log(x.astype(float)), xr.ufuncs.log(mean)
    centred = log_x - log_x.mean()
    leverage = centred / (centred**2).sum()
    rate = (leverage * log_mean).sum(dim, skipna=False)
    height = log_mean.mean(dim, skipna=False)
    if variable in data:
        influence = leverage * (weighted(data[variable], data.get(LOG_RATIO)) / mean)
        spread = estimate(influence.sum(dim, skipna=False), level=level)
        reach = spread["high"] - spread["mean"]
    else:  # summaries keep no covariances, so allow for the worst
        reach = (abs(leverage) * (means["high"] - mean) / mean).sum(dim, skipna=False)
    reach = reach.where(means["is_student"].all(dim) | rate.isnull(), np.inf)
    columns = [
        rate,
        rate - reach,
        rate + reach,
        xr.ufuncs.exp(height - rate * log_x.mean()),
        abs(log_mean - height - rate * centred).max(dim, skipna=False),
        x.min(),
        x.max(),
        means["seeds"].max(dim),
    ]
    return xr.Dataset(dict(zip(_SLOPE_COLUMNS, columns, strict=True)))


def tail(
    result: Result,
    variable: str | None = None,
    *,
    quantiles: float | Sequence[float] | None = None,
    above: float | str | Sequence[float | str] = (),
    level: float = 0.95,
    **cell: Any,
) -> pd.DataFrame:
    """Return quantiles over seeds and probabilities of exceeding thresholds, with intervals.

    The intervals hold whatever the distribution: order statistics for a quantile, and Clopper and
    Pearson's for a probability. A summarised study's are widened by its bins. Importance-sampled
    runs are weighted, and their intervals are asymptotic.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to describe. By default tracking regret if the comparator may switch,
            and otherwise the variable that `bound` applies to.
        quantiles: probabilities; by default 0.5, 0.9 and 0.99, or none if `above` is given.
        above: thresholds; none by default. "bound" stands for each cell's bound, and gives NaN
            where there is none.
        level: the confidence level; 0.95 by default.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`. Without
            `t`, the last checkpoint is used.

    Returns:
        A DataFrame with a row for each cell and `statistic`: "quantile" `at` a probability, or
        "exceedance" `at` a threshold. Then come estimate, low, high and seeds. An end is infinite
        if there are too few seeds to place it.

    Warns:
        ResultWarning: a few importance-sampled seeds dominate a probability.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> print(rl.tail(result, above="bound", beta=1)[["at", "estimate", "high"]].round(2))
        regret     at  estimate  high
        0       13.19       0.0  0.06
    """
    datasets, variable = selected(result, variable, cell)
    check_checkpoint(result, cell)
    probabilities, thresholds = _checked_requests(quantiles, above)
    level, frames = checked_level(level), {}
    for label, whole in datasets.items():
        data = whole if "t" in cell else final(whole, keep=True)
        dims, table, shares = dims_of(data, variable), [], []
        for part in map(data.isel, each_index(data, dims)):
            sample = sample_of(part, variable)
            where = {name: part[name].item() for name in with_parameters(part, dims)}
            limits = [_bound(part, variable) if x == "bound" else x for x in thresholds]
            for row in _tail_rows(sample, probabilities, limits, level):
                table.append(where | dict(zip(_TAIL_COLUMNS, (*row, sample.seeds), strict=True)))
                if isinstance(sample, Weighted):
                    shares.append(_supporting_share(sample, *row[:3]))
        if shares:
            what = variable_text(data, variable, str(label))
            warn_if_fragile(xr.concat(shares, "row"), f"the tail of {what}")
        frames[label] = pd.DataFrame(table)
    return _join_frames(frames, variable, _TAIL_COLUMNS)


def _checked_requests(quantiles: object, above: object) -> tuple[list[float], list[Any]]:
    thresholds = np.ravel(np.asarray(above, object)).tolist()
    if quantiles is None:
        quantiles = () if thresholds else (0.5, 0.9, 0.99)
    probabilities = np.ravel(np.asarray(quantiles, object)).tolist()
    for p in probabilities:
        if not isinstance(p, Real) or not 0 < float(p) < 1:
            raise InputError(f"quantiles must be between 0 and 1, not {p!r}")
    for x in thresholds:
        if x != "bound" and (not isinstance(x, Real) or np.isnan(float(x))):
            raise InputError(f'above takes numbers and "bound", not {x!r}')
    if not probabilities and not thresholds:
        raise InputError("tail needs quantiles, or thresholds as above=")
    return probabilities, thresholds


def _bound(data: xr.Dataset, variable: str) -> float:
    return float(data.get(bound_name(data, variable), np.nan))


def _tail_rows(
    sample: Sample, probabilities: list[float], thresholds: list[float], level: float
) -> Iterator[tuple[Any, ...]]:
    for p in probabilities:
        yield "quantile", p, *sample.quantile(p, level)
    for x in thresholds:
        yield "exceedance", x, *((np.nan,) * 3 if np.isnan(x) else sample.exceedance(x, level))


def _supporting_share(sample: Weighted, statistic: str, at: float, value: float) -> xr.Dataset:
    """Return the estimate of the weighted share of runs that a row of `tail` rests on."""
    return sample.share(sample.upper >= value if statistic == "quantile" else sample.upper > at)


def _to_frame(columns: xr.Dataset, dims: list[str]) -> pd.DataFrame:
    """Return a row for each cell, with its coordinates and then the variables."""
    bare = columns.reset_coords(drop=True)
    if not dims:
        return pd.DataFrame({name: [array.item()] for name, array in bare.items()})
    names = [name for name in with_parameters(columns, dims) if {*columns[name].dims} <= {*dims}]
    bare = bare.assign({name: columns[name].variable for name in names if name not in dims})
    return bare.to_dataframe(dims).reset_index()[[*names, *columns.data_vars]]


def _join_frames(
    frames: Mapping[Leaf, pd.DataFrame], variable: str, last: list[str]
) -> pd.DataFrame:
    """Join the tables, with the columns `last` at the right.

    A parameter that a row lacks is NaN.
    """
    labelled = [frame.assign(**leaf._asdict()) for leaf, frame in frames.items()]
    table = pd.concat(labelled, ignore_index=True)
    last = [name for name in table if name in ("rounds", "t") and name not in last] + last
    parameters = [name for name in table if name not in Leaf._fields and name not in last]
    labels = [name for name in Leaf._fields if any(getattr(leaf, name) for leaf in frames)]
    return table[labels + parameters + last].rename_axis(columns=variable)
