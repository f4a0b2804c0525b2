"""Finds the forecasters, variables and cells of a result that a caller asks for.

A result holds a run for each seed, or is a summarised study, which keeps only statistics.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr

from regretlab._analysis.points import Edge, dimension_of, naming
from regretlab._analysis.results import Leaf, Result, leaves
from regretlab._util.errors import InputError, unknown

_SYMBOLS = {"alpha": "α", "beta": "β", "gamma": "γ", "eta": "η", "epsilon": "ε"}
_NEAR = 5e-3  # a value typed as a legend prints it, to three digits, finds its cell
_LONGEST_LISTED = 12
HELD_OUT, FIRST_HALF = "_held_out", "_first_half"  # how a summary's names end, for those seeds
_LOWER_IS_BETTER = ("loss", "risk", "excess_risk", "dot_risk", "regret")
_PER_CELL = ("bound", "precision", "used")  # the last word of a name


def default_variable(datasets: Mapping[Any, xr.Dataset]) -> str:
    """Return tracking regret if the comparator may switch, and else what the bounds apply to."""
    results = datasets.values()
    wanted = {
        "tracking_regret": any(np.any(data.coords.get("budget", 0) > 0) for data in results),
        "pseudo_regret": any(data.attrs.get("bound_on") == "pseudo_regret" for data in results),
    }
    for name, suits in wanted.items():
        if suits and all(name in variable_names(data) for data in results):
            return name
    return "regret"


def selected(
    result: Result, variable: str | None, cell: Mapping[str, Any]
) -> tuple[dict[Leaf, xr.Dataset], str]:
    """Return the part of a result that the keywords name, and the variable to read from it."""
    datasets = picked(result, cell)
    variable = default_variable(datasets) if variable is None else variable
    having = {leaf: data for leaf, data in datasets.items() if not _lacks_quantity(data, variable)}
    datasets = having or datasets
    for leaf, data in datasets.items():
        with in_regime(leaf.regime):
            check_variable(data, variable)
    return {leaf: for_variable(data, variable, cell) for leaf, data in datasets.items()}, variable


def _lacks_quantity(data: xr.Dataset, variable: str) -> bool:
    """Return whether a variable was asked of every learner's `observe`, and this one has none."""
    asked = data.attrs.get("observed", "").split()
    return variable in asked and variable not in variable_names(data)


def picked(result: Result, cell: Mapping[str, Any]) -> dict[Leaf, xr.Dataset]:
    """Return the part of a result that the keywords name.

    A keyword applies to the leaves that have such a dimension, or such a coordinate of their
    points. Each dimension stays, so that the values chosen can be reported.
    """
    datasets, wanted = leaves(result), dict(cell)
    if isinstance(wanted.get("seed"), str) and wanted["seed"] == "held_out":
        del wanted["seed"]
        datasets = {leaf: _held_out(data) for leaf, data in datasets.items()}
    for part in reversed(Leaf._fields):
        if part in wanted and not any(part in data.dims for data in datasets.values()):
            datasets = _with_labels(datasets, part, _as_list(part, wanted.pop(part)))
    known = {name for data in datasets.values() for name in _selectable_names(data)}
    for name in wanted.keys() - known:
        raise unknown("dimension", name, known)
    for leaf, data in datasets.items():
        with in_regime(leaf.regime):
            data = data.isel(
                {n: _positions(data[n], v) for n, v in wanted.items() if n in data.dims}
            )
            datasets[leaf] = _select_points(
                data, {n: v for n, v in wanted.items() if n not in data.dims}
            )
    return datasets


def _selectable_names(data: xr.Dataset) -> list[str]:
    """Return the dimensions, except those of swept vectors, and the coordinates of points."""
    names = map(str, {*data.coords, *(dim for name in data for dim in data.variables[name].dims)})
    return [name for name in names if dimension_of(data, name)]


def _select_points(data: xr.Dataset, wanted: Mapping[str, Any]) -> xr.Dataset:
    """Keep the points whose coordinates have these values, each a value, a list or a slice.

    Several points may agree to the three digits that a legend prints. So all keywords first keep
    those that are near, and only then does each keep its nearest value.
    """
    dims = {name: dim for name in wanted if (dim := dimension_of(data, name))}
    whole = data
    for name, dim in dims.items():
        _positions(whole[name], wanted[name])  # which refuses a value that no point has
        if not (near := _near_wanted(data[name], wanted[name])).any():
            asked = " and ".join(f"{one} = {wanted[one]}" for one in dims if dims[one] == dim)
            raise InputError(f"the result has no {dim} with {asked}")
        data = data.isel({dim: near})
    for name, dim in dims.items():
        if not isinstance(wanted[name], slice):
            values = data[name].values
            left = [
                one for one in _as_list(name, wanted[name]) if _near_wanted(data[name], one).any()
            ]
            nearest = values[[_position(name, values, one) for one in left]]
            data = data.isel({dim: np.isin(values, nearest)})
    return data


def _near_wanted(coordinate: xr.DataArray, wanted: object) -> np.ndarray:
    """Return which values lie in a slice, or are within three digits of one that is wanted."""
    values = coordinate.values
    if isinstance(wanted, slice):
        return _in_slice(values, wanted)
    near = np.zeros(len(values), bool)
    for one in _as_list(str(coordinate.name), wanted):
        near |= values == one
        if values.dtype.kind == "f" and isinstance(one, Real) and math.isfinite(one):
            near |= abs(values - float(one)) <= _NEAR * abs(float(one))
    return near


def _in_slice(values: np.ndarray, ends: slice) -> np.ndarray:
    """Return which values lie in the slice, with both ends included and compared exactly."""
    inside = np.ones(len(values), bool)
    if ends.start is not None:
        inside &= values >= ends.start
    if ends.stop is not None:
        inside &= values <= ends.stop
    return inside


def halves_of(data: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset] | None:
    """Return the results of the first and the second half of the seeds, if there are two halves.

    A summary keeps only the means for its first half. The other statistics there are of all seeds.
    """
    if is_summary(data):
        if f"runs{HELD_OUT}" not in data:
            return None
        names = [*map(str, data.data_vars)]
        whole = data.drop_vars(name for name in names if name.endswith((FIRST_HALF, HELD_OUT)))
        first, second = (
            whole.assign({n.removesuffix(end): data[n].variable for n in names if n.endswith(end)})
            for end in (FIRST_HALF, HELD_OUT)
        )
        return first, second
    if (count := data.sizes.get("seed", 1)) < 2:
        return None
    order = np.argsort(data["seed"].values)
    parts = [slice(count // 2), slice(count // 2, None)]
    # A slice is a view, where a list of places would copy the runs.
    first, second = (data.isel(seed=p if (np.diff(order) == 1).all() else order[p]) for p in parts)
    return first, second


def _held_out(data: xr.Dataset) -> xr.Dataset:
    if (halves := halves_of(data)) is None:
        raise InputError(
            'seed="held_out" needs at least two seeds, or the summary of a sweep that kept them'
        )
    return halves[1]


def sign_of(data: xr.Dataset, variable: str) -> int:
    """Return 1 if lower values of a variable are better, −1 if higher ones are, and else 0."""
    if (stated := data.attrs.get(f"{variable}_better")) is not None:
        return {"lower": 1, "higher": -1}.get(stated, 0)
    if variable == "gain":  # a replay's, over the plain average
        return -1
    return int(variable in _LOWER_IS_BETTER or variable.endswith("_regret"))


def for_variable(data: xr.Dataset, variable: str, named: Collection[str] = ()) -> xr.Dataset:
    """Drop the dimensions of other metrics' swept fields, along which the variable only repeats."""
    others = [
        dim
        for dim in data.dims
        if dim not in named and data[dim].attrs.get("metric", variable) != variable
    ]
    return data.isel(dict.fromkeys(others, 0), drop=True) if others else data


def _with_labels(
    datasets: dict[Leaf, xr.Dataset], part: str, labels: list[Any]
) -> dict[Leaf, xr.Dataset]:
    """Keep the Datasets whose forecaster or regime has one of `labels`, in the order of those."""
    known = {getattr(leaf, part) for leaf in datasets}
    for label in labels:
        if label not in known:
            raise unknown(part, label, filter(None, known))
    kept = [leaf for label in labels for leaf in datasets if getattr(leaf, part) == label]
    if part == "forecaster":
        regimes = [leaf.regime for leaf in datasets]
        kept.sort(key=lambda leaf: regimes.index(leaf.regime))
    return {leaf: datasets[leaf] for leaf in kept}


@contextmanager
def in_regime(regime: str) -> Iterator[None]:
    """Put the regime's label, if it has one, in front of any InputError raised in the block."""
    try:
        yield
    except InputError as error:
        if not regime:
            raise
        raise InputError(f"{regime}: {error}") from error.__cause__


def final(data: xr.Dataset, keep: bool = False) -> xr.Dataset:
    """Select the last checkpoint. With `keep`, `t` stays as a dimension of length 1."""
    if "t" not in data.dims:
        return data
    last = int(data["t"].values.argmax())
    return data.isel(t=[last] if keep else last)


def dims_of(data: xr.Dataset, variable: str) -> list[str]:
    """Return the dimensions of a variable's mean over seeds."""
    stored = f"{variable}_mean" if is_summary(data) else variable
    return [str(dim) for dim in data[stored].dims if dim != "seed"]


def cell_dims(data: xr.Dataset) -> list[str]:
    """Return the dimensions of the cells: the swept parameters, and `rounds` if it is swept."""
    return [str(dim) for dim in data["precision"].dims] if "precision" in data else []


def is_learners(data: xr.Dataset, dim: str) -> bool:
    """Return whether a dimension is a parameter of the learner. Only those have a best value."""
    fixed = dim in ("t", "rounds", "budget", "expert", "seed")
    return not fixed and data[dim].attrs.get("of") != "regime"


def bound_name(data: xr.Dataset, variable: str) -> str | None:
    """Return the name of the bound on a variable, or None.

    Some bandits' `bound` is on pseudo-regret, and says nothing of regret.
    """
    if variable == "tracking_regret":
        return "tracking_bound"
    if variable == data.attrs.get("bound_on", "regret"):
        return "bound"
    return f"{variable}_bound" if is_metric(data, variable) else None


def is_metric(data: xr.Dataset, variable: str) -> bool:
    """Return whether a variable is a recorded metric that gives one number for a run.

    Each of those has a variable for its bound, even if that is all NaN.
    """
    return f"{variable}_bound" in data


def variable_text(data: xr.Dataset, variable: str, label: str = "") -> str:
    attributes = data[variable].attrs if variable in data else {}
    text = attributes.get("long_name", variable.replace("_", " "))
    return f"{text} for {label}" if label else text


def symbol(dim: str) -> str:
    return _SYMBOLS.get(dim, dim)


def value_text(value: object) -> str:
    if isinstance(value, float) and 999.5 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    if isinstance(value, float):
        return f"{value:.3g}".replace("inf", "∞").replace("e-0", "e-").replace("e+0", "e")
    return f"{value:,}" if type(value) is int else str(value)


def cell_text(data: xr.Dataset, dims: Iterable[str]) -> str:
    """Return text such as "β = 0.5, α = 2 × tuned", for dimensions that have one value left."""
    parts = [
        f"{symbol(name)} = {value_text(data[name].item())} {data[name].attrs.get('units', '')}"
        for name in naming(data, dims)
        if data[name].size == 1  # a parameter may move along another dimension too
    ]
    return ", ".join(part.strip() for part in parts)


def edge_text(edges: Iterable[Edge]) -> str:
    """Return words such as "at the edge of the range in β and α", or "" if there is no edge."""
    names = dict.fromkeys(symbol(edge.parameter) for edge in edges)
    return f"at the edge of the range in {' and '.join(names)}" if names else ""


def check_variable(data: xr.Dataset, variable: str) -> None:
    names = variable_names(data)
    if variable in names:
        return
    if variable in ("excess_risk", "pseudo_regret"):
        raise InputError(f"the result has no {variable}, which needs a regime with known risks")
    if variable in ("weights", "losses"):
        raise InputError(f'the result has no {variable}: simulate with record=["{variable}"]')
    raise unknown("variable", variable, names)


def _as_list(name: str, wanted: object) -> list[Any]:
    values = np.ravel(np.asarray(wanted, object)).tolist()
    if not values:
        raise InputError(f"{name} selects nothing")
    return values


def _positions(coordinate: xr.DataArray, wanted: object) -> list[int] | np.ndarray:
    """Return the indices of a value, a list of values, or a slice that includes both its ends."""
    name, values = str(coordinate.name), coordinate.values
    if not isinstance(wanted, slice):
        return list(dict.fromkeys(_position(name, values, one) for one in _as_list(name, wanted)))
    ends = [end for end in (wanted.start, wanted.stop) if end is not None]
    numeric = values.dtype.kind in "iuf" and all(isinstance(end, Real) for end in ends)
    if wanted.step is not None or (ends and not numeric):
        raise InputError(f"a slice of {name} takes a least and a greatest number, not {wanted}")
    if not (inside := _in_slice(values, wanted)).any():
        raise InputError(f"no {name} lies in {wanted}. It has {_first_values_text(values)}")
    return np.flatnonzero(inside)


def _position(name: str, values: np.ndarray, wanted: object) -> int:
    if (equal := np.flatnonzero(values == wanted)).size:
        return int(equal[0])
    if values.dtype.kind not in "iuf" or not isinstance(wanted, Real) or not math.isfinite(wanted):
        raise InputError(
            f"the result has no {name} = {wanted!r}. It has {_first_values_text(values)}"
        )
    distance = abs(values.astype(float) - float(wanted))
    nearest = int(distance.argmin())
    if values.dtype.kind == "f" and distance[nearest] <= _NEAR * abs(float(wanted)):
        return nearest
    hint = value_text(values[nearest].item())
    raise InputError(f"the result has no {name} = {wanted}. The nearest is {hint}")


def _first_values_text(values: np.ndarray) -> str:
    shown = [value_text(value) for value in values[:_LONGEST_LISTED].tolist()]
    return ", ".join([*shown, "…"] if len(values) > _LONGEST_LISTED else shown)


def is_summary(data: xr.Dataset) -> bool:
    return "runs" in data.data_vars and "seed" not in data.dims


def variable_names(data: xr.Dataset) -> list[str]:
    """Return the names of the variables that have a mean over seeds."""
    names = [str(name) for name in data.data_vars]
    if is_summary(data):
        return [name.removesuffix("_mean") for name in names if name.endswith("_mean")]
    if "seed" in data.dims:
        return [name for name in names if "seed" in data[name].dims]
    return [name for name in names if name.rpartition("_")[2] not in _PER_CELL]


def with_seed(values: xr.DataArray) -> xr.DataArray:
    return values if "seed" in values.dims else values.expand_dims("seed")
