"""Turns a table's key `points`, and values with `along`, into DataArrays that move together."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import xarray as xr

from regretlab._config.data_files import Files
from regretlab._sweep.sobol import sobol
from regretlab._util.errors import InputError

FROM_RANGE = "from_range"  # marks values that may be rounded where whole numbers are needed


def points_of(table: object, files: Files, along: str, keys: Collection[str]) -> xr.Dataset:
    """Return the points that a table describes, by dotted key. `keys` are those of their class."""
    if not isinstance(table, dict) or not table.keys() & {"count", "file"}:
        raise InputError(
            'needs a count and ranges, as in { count = 64, beta = [0.1, 10] }, or { file = "…" }'
        )
    table = dict(table)
    along = _dimension(table.pop("along", along))
    if "file" in table:
        return xr.Dataset({k: (along, x) for k, x in files.columns(table, keys).items()})
    count, seed = table.pop("count"), table.pop("seed", 0)
    points = sobol(count, seed, **dict(_flattened(table))).rename(point=along)
    return xr.Dataset({key: x.assign_attrs({FROM_RANGE: True}) for key, x in points.items()})


def with_points(table: dict[str, Any], points: xr.Dataset) -> dict[str, Any]:
    """Return a copy of a table, with each of the points' arrays at its dotted key."""
    for name, values in points.items():
        table = _with_value(table, str(name).split("."), values, str(name))
    return table


def array_along(dimension: object, values: Any) -> xr.DataArray:
    """Return a list with its first axis named. A list of lists gives a vector for each point."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("the lists of values must all be of one length") from None
    if not array.ndim:
        raise InputError(f"values must be a list, not {values!r:.80}")
    dims = [_dimension(dimension), *(f"dim_{axis}" for axis in range(1, array.ndim))]
    return xr.DataArray(array, dims=dims)


def _dimension(name: object) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(f'along must name a dimension, as in along = "gap", not {name!r:.80}')
    return name


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _with_value(table: Any, path: list[str], value: xr.DataArray, name: str) -> dict[str, Any]:
    table = {"kind": table} if isinstance(table, str) else table
    if not isinstance(table, dict):
        raise InputError(f"{name} is a key of an inner object, so give that object its kind")
    key, *rest = path
    if not rest and key in table:
        raise InputError(f"{name} is given both here and by itself: leave one out")
    return table | {key: _with_value(table.get(key), rest, value, name) if rest else value}
