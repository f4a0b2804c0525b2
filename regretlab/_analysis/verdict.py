"""Tests a cell's mean excess risk against its exact curve, or else against its bound."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from regretlab._analysis.intervals import FEWEST_FOR_A_RISK, mean_over_seeds
from regretlab._analysis.ranges import range_of
from regretlab._analysis.risk_curves import curves_of, drawn_checkpoints

FALSE_ALARMS = 0.01  # the chance of a false alarm in a whole curve, split among its checkpoints
_ROUNDING = 1e-4  # of the curve, for weights in float32
_UNDERFLOW = 1e-290


@dataclass(frozen=True)
class Verdict:
    holds: bool  # false if the runs contradict the theory
    text: str  # empty if there is no curve to test against


def verdicts_on(data: xr.Dataset) -> xr.DataArray:
    """Return each cell's `Verdict`, from comparing its mean with theory at each checkpoint."""
    data = data.isel(drawn_checkpoints(data))
    checkpoints = data.sizes.get("t", 1)
    estimates = mean_over_seeds(data, "excess_risk", 1 - FALSE_ALARMS / checkpoints)
    curves = curves_of(data, ["exact", "bound"]).variables
    names = ("mean", "low", "high", "span", "fragile", "is_student", "seeds")
    mean, low, high, span, fragile, is_student, seeds = (estimates.variables[n] for n in names)
    least, most, is_random = range_of(data, "excess_risk")
    is_exact = curves["exact"].notnull()
    curve = curves["exact"].where(is_exact, curves["bound"])
    with np.errstate(all="ignore"):
        # Runs that have missed the rare ones lie too near an end of the range, and vary too little.
        stretch = xr.ufuncs.fmax((curve - least) / (mean - least), (most - curve) / (most - mean))
        stretch = stretch.clip(min=1).where(is_student & (abs(stretch) < np.inf), 1)
        below, above = (
            (stretch * reach).where(seeds > 1, 0) for reach in (mean - low, high - mean)
        )
    # One more run might have been at an extreme. A signed risk's rare runs reach much further.
    slack = _ROUNDING * abs(curve) + _UNDERFLOW + span / seeds * (5 if np.any(least < 0) else 1)
    fails = (mean - below > curve + slack) | (is_exact & (mean + above < curve - slack))
    rounds = data.variables["t" if "t" in data.coords else "rounds"].to_base_variable()
    cells = {dim: size for dim, size in mean.sizes.items() if dim != "t"}
    columns = [
        array.set_dims(cells | {"t": checkpoints}).values
        for array in (
            rounds,
            curve.notnull(),
            is_exact,
            fails,
            fragile,
            seeds,
            (seeds == 1) & is_random,
        )
    ]
    verdicts = np.empty([*cells.values()], object)
    for at in np.ndindex(verdicts.shape):
        verdicts[at] = _verdict(*(column[at] for column in columns))
    return xr.DataArray(verdicts, dims=[*cells])


def _verdict(
    t: np.ndarray,
    known: np.ndarray,
    is_exact: np.ndarray,
    fails: np.ndarray,
    fragile: np.ndarray,
    seeds: np.ndarray,
    is_one_draw: np.ndarray,
) -> Verdict:
    """Put one cell's tests into words. Each array is over its checkpoints."""
    if not known.any() or is_one_draw.any():
        return Verdict(True, "one run cannot test a mean" if known.any() else "")
    rare = known & fragile & ~fails
    tested, parts = known & ~rare, []
    among = _checkpoints(tested.sum())
    if fails.any():
        claim = "differs from the exact curve" if is_exact.any() else "is above the bound"
        parts.append(f"{claim} at {fails.sum():,} of {among}, first in round {t[fails].min():,}")
    elif tested.any():
        claim = "agrees with the exact curve" if is_exact.any() else "keeps to the bound"
        parts.append(f"{claim} at {tested.sum():,} of {among}")
        if 1 < seeds.max() < FEWEST_FOR_A_RISK:
            parts[-1] += f", though {seeds.max()} seeds show only a gross error"
    if rare.any():
        where = _checkpoints(rare.sum())
        if parts:
            kind = "later" if t[rare].min() > t[tested].max() else "other"
            where = where.replace("checkpoint", f"{kind} one")
        parts.append(f"at {where} the mean rests on runs too rare for {seeds.max():,} seeds")
    return Verdict(not fails.any(), "; ".join(parts))


def _checkpoints(count: int) -> str:
    return f"{count:,} checkpoint{'' if count == 1 else 's'}"
