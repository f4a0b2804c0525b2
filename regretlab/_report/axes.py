"""Describes the dimensions that the page has controls for, with their names and values."""

import json
import keyword
import math
from typing import Any

import numpy as np
import xarray as xr

from regretlab._analysis.points import is_numbered, is_spread_in_log, naming
from regretlab._analysis.selection import (
    cell_dims,
    dims_of,
    is_learners,
    symbol,
    value_text,
    variable_names,
)

SERIES = "series"  # the runs of a replay, whose labels are names even if they are numbers


def picked_dims(data: xr.Dataset) -> list[str]:
    """Return the dimensions that the reader picks one value of: all but time and the experts."""
    dims = [dim for name in variable_names(data) for dim in dims_of(data, name)]
    others = [dim for dim in dims if dim not in ("t", "expert", "coordinate")]
    return [*dict.fromkeys([*cell_dims(data), *others])]


def scattered_parameters(data: xr.Dataset, dim: str) -> list[str]:
    """Return the parameters that tell numbered points apart, or none for another dimension."""
    return [name for name in naming(data, [dim]) if name != dim and data[name].dims == (dim,)]


def is_quantity(coordinate: xr.DataArray) -> bool:
    return coordinate.dtype.kind in "iuf" and coordinate.name != SERIES


def label_of(coordinate: xr.DataArray) -> str:
    """Return a parameter's symbol, or the names of the columns that tell a replay's runs apart."""
    name = str(coordinate.name)
    return coordinate.attrs.get("long_name", name) if name == SERIES else symbol(name)


def texts_of(coordinate: xr.DataArray) -> list[str]:
    """Return the values in as few digits as tell them apart, as the page's URL names them."""
    values = coordinate.values.ravel().tolist()
    texts = [*map(value_text if is_quantity(coordinate) else str, values)]
    for digits in range(4, 18):
        if len(set(texts)) < len(values):
            texts = [f"{v:.{digits}g}" if isinstance(v, float) else str(v) for v in values]
    return texts


def axis_of(data: xr.Dataset, dim: str) -> dict[str, Any]:
    """Return a dimension as the script reads it, with the parameters of its points."""
    parameters = [
        _scale(data, name)
        | {"texts": [*map(value_text, data[name].values.tolist())]}
        | {"isLog": is_spread_in_log(data[name].values)}
        for name in scattered_parameters(data, dim)
    ]
    return _scale(data, dim) | {
        "texts": texts_of(data[dim]),
        "ordered": is_quantity(data[dim]),
        "isNumbered": is_numbered(data, dim),
        "code": [keyword_of(dim, value) for value in data[dim].values.tolist()],
        "chosen": is_learners(data, dim),
        "parameters": parameters,
    }


def _scale(data: xr.Dataset, name: str) -> dict[str, Any]:
    values = data[name]
    tuned = 1.0 if "units" in values.attrs else data.attrs.get(f"{name}_tuned")
    label = label_of(values) if name == SERIES else label_of(values).replace("_", " ")
    is_finite = is_quantity(values) and bool(np.isfinite(values).all())
    return {
        "dim": name,
        "name": "switches allowed" if name == "budget" else label,
        "units": values.attrs.get("units", ""),
        "numbers": values.values.tolist() if is_finite else None,
        "tuned": None if tuned is None else value_text(float(tuned)),
    }


def keyword_of(name: str, value: object) -> str:
    """Return the Python that picks a value of a dimension."""
    is_number = isinstance(value, int | float)
    text = repr(value) if is_number else json.dumps(str(value), ensure_ascii=False)
    if isinstance(value, float) and not math.isfinite(value):
        text = f'float("{text}")'
    is_plain = name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={text}" if is_plain else f"**{{{name!r}: {text}}}"
