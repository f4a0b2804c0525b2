"""The values that a variable can take, which limit what unseen runs can do to its mean."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.description import description_of, filled_in, in_cell, variables_in
from regretlab.theory._risk.experts import NoCurve


class Range(NamedTuple):
    """The limits of a variable. Each field is a number, or varies over cells and checkpoints."""

    least: Any = -np.inf
    most: Any = np.inf
    is_random: Any = True  # whether unseen runs may differ even if the seen ones all agree


def range_of(data: xr.Dataset, variable: str) -> Range:
    """Return the range of a variable, as far as the result's description tells it."""
    described = description_of(data)
    if not described["on_simplex"]:
        return Range()
    low, high = described["loss_range"] or (-np.inf, np.inf)
    clock = next((name for name in ("t", "rounds") if name in data.coords), None)
    t = data[clock].variable.to_base_variable() if clock else np.inf
    if variable in ("excess_risk", "pseudo_regret"):
        excess = Range(0.0 if described["best_of_all"] else low - high, high - low)
        excess = _excess_range(data, described["regime"]) or excess
        is_random = excess.is_random & (t > 1)  # no loss has yet moved the first round's weights
        if variable == "excess_risk":
            return excess._replace(is_random=is_random)
        return Range(excess.least * t, excess.most * t, is_random) if clock else Range()
    if variable in ("regret", "tracking_regret"):
        return Range((low - high) * t, (high - low) * t, False)
    return Range(0.0, 1.0, False) if variable == "weights" else Range()


def _excess_range(data: xr.Dataset, regime: dict[str, Any]) -> Range | None:
    """Return the range from 0 to the widest gap between risks, for `IID` and `Switching`."""
    if regime.get("class") not in ("IID", "Switching"):
        return None
    names = [name for name in variables_in(regime) if name in data.variables]
    try:
        regime = in_cell(regime, {name: data[name].variable.to_base_variable() for name in names})
    except NoCurve:
        return None
    regime = filled_in(regime)
    if isinstance(means := regime.get("means"), xr.Variable):  # they are swept
        gap = means.max(means.dims[-1:]) - means.min(means.dims[-1:])
    elif means is not None:
        gap = np.ptp(means)
    else:
        gap = abs(regime["rest"] - regime["best"]) * (regime["experts"] > 1)
    return Range(0.0, gap, (regime["noise"] != "none") & (regime["scale"] > 0) & (gap > 0))
