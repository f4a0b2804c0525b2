"""The last steps in making a result.

Results in memory, stored ones and summaries all pass through here, so they cannot disagree.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from regretlab._engine.batches import Seeds, backend_label, seed_array


def finish(result: xr.Dataset, void_reasons: np.ndarray, backends: Iterable[str]) -> xr.Dataset:
    """Return the result with its void bounds set to NaN, and the back ends that played it named."""
    return without_bounds(result, void_reasons).assign_attrs(backend=backend_label(backends))


def with_runs(frame: xr.Dataset, seeds: Seeds, runs: Mapping[Any, Any]) -> xr.Dataset:
    """Return a frame, which is a result for no seeds, with these values over `seed`."""
    variables = {
        name: xr.Variable(blank.dims, runs[name], blank.attrs) if name in runs else blank
        for name, blank in frame.data_vars.variables.items()
    }
    coordinates = {**frame.coords.variables, "seed": seed_array(seeds)}
    return xr.Dataset(variables, coordinates, frame.attrs)


def without_bounds(result: xr.Dataset, reasons: np.ndarray) -> xr.Dataset:
    """Return the result with NaN for every bound of each cell that has a reason, and say why.

    `reasons` has the shape of the cells, and is "" where the bounds' assumption held.
    """
    holds = reasons == ""
    if np.all(holds):
        return result
    result, reason = result.copy(), str(reasons.flat[np.argmin(holds)])
    for name, curve in list(result.data_vars.items()):
        if f"_{name}".endswith("_bound"):
            kept = curve.where(xr.Variable(result.precision.dims, holds))
            result[name] = kept.assign_attrs(reason=reason)
            result.attrs[f"{name}_reason"] = reason
    return result
