"""Reads which parameters move along each dimension of a result, and where a cell lies among them.

A grid's dimension is one parameter, and has its name. Along a dimension of points several may move
together. Each is then a coordinate, and the dimension's attribute `parameters` lists them.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr

_NUMBERING = ("point", "index")  # what `sobol` and pandas call a dimension that only counts
_FEWEST_FOR_AN_EDGE = 3  # of two values, either is at an end
_LEAST_LOG_RATIO = 4
_EDGE_SHARE = 0.05  # of the points' values, at each end


class Edge(NamedTuple):
    """A parameter of which a cell has one of the most extreme values that were tried."""

    parameter: str
    end: Literal["low", "high"]


def is_points(data: xr.Dataset, dim: str) -> bool:
    """Return whether a dimension came from DataArrays, and is more than one parameter's values."""
    return dim in data.coords and "parameters" in data[dim].attrs


def is_numbered(data: xr.Dataset, dim: str) -> bool:
    """Return whether a dimension's own coordinate only counts its points, unlike `gap`."""
    return is_points(data, dim) and (dim in _NUMBERING or "numbered" in data[dim].attrs)


def parameters_along(data: xr.Dataset, dim: str) -> list[str]:
    """Return the coordinates that hold a dimension's parameters. On a grid, that is itself.

    Swept vectors are left out. The dimension may have been reduced to one value, or selected away.
    """
    if not is_points(data, dim):
        return [dim]
    return [name for name in data[dim].attrs["parameters"].split() if name in data.coords]


def naming(data: xr.Dataset, dims: Iterable[str]) -> list[str]:
    """Return the coordinates that identify a cell along these dimensions, in a label."""
    names = []
    for dim in dims:
        parameters = parameters_along(data, dim) if is_numbered(data, dim) else []
        names += parameters or [dim]
    return [*dict.fromkeys(names)]


def with_parameters(data: xr.Dataset, dims: Iterable[str]) -> list[str]:
    """Return each dimension, followed by the parameters that move along it."""
    return [*dict.fromkeys(name for dim in dims for name in (dim, *parameters_along(data, dim)))]


def dimension_of(data: xr.Dataset, name: str) -> str | None:
    """Return the dimension of this name, or the points of which it is a coordinate, or None."""
    if name in data.dims:
        return name
    if name in data.coords and data[name].ndim == 1 and is_points(data, str(data[name].dims[0])):
        return str(data[name].dims[0])
    return None


def is_spread_in_log(values: np.ndarray) -> bool:
    """Return whether values suit a log axis: their median is nearer its middle than a linear one's.

    A large ratio of greatest to least would not show this, as one of many points that are spread
    evenly from 0 falls near 0.
    """
    if values.dtype.kind not in "iuf":
        return False
    low, high = float(values.min()), float(values.max())
    if not 0 < _LEAST_LOG_RATIO * low < high < np.inf:
        return False
    return bool(np.median(values) < (np.sqrt(low) * np.sqrt(high) + low / 2 + high / 2) / 2)


def edges_at(data: xr.Dataset, best: Mapping[str, int | xr.DataArray]) -> list[Edge]:
    """Return the parameters for which some best cell lies at the edge of the range that was tried.

    On a grid that is the least or the greatest value, and among points the outer twentieth at each
    end. Nothing lies beyond 0 or infinity, so such an end is no edge.

    Args:
        data: one forecaster's result, with all its cells.
        best: along each of the learner's dimensions, an index, or one for each problem.
    """
    edges = []
    for name in naming(data, best):
        along = [str(dim) for dim in data[name].dims]
        if is_numbered(data, name) or data[name].dtype.kind not in "iuf" or {*along} - {*best}:
            continue
        if len(values := np.unique(data[name].values)) < _FEWEST_FOR_AN_EDGE:
            continue
        chosen = data[name].values[tuple(np.asarray(best[dim]) for dim in along)]
        reach = math.ceil(_EDGE_SHARE * len(values)) if is_points(data, along[0]) else 1
        if np.any(chosen <= values[reach - 1]) and 0 < abs(values[0]) < np.inf:
            edges.append(Edge(name, "low"))
        if np.any(chosen >= values[-reach]) and 0 < abs(values[-1]) < np.inf:
            edges.append(Edge(name, "high"))
    return edges
