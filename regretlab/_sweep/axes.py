"""Finds the parameters that are swept, and the axes that they are swept along.

A plain sequence has an axis to itself. A DataArray brings its own dimensions, and parameters that
share a dimension move together along it.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._engine.batches import Cells
from regretlab._protocol.parameters import P, Parameters, Path, Slot, labelled_vector, list_values
from regretlab._protocol.rates import Tuned
from regretlab._sweep.arguments import RECORDABLE, is_sequence
from regretlab._sweep.names import TAKEN_NAMES, parameter_names
from regretlab._sweep.values import label_of
from regretlab._util.errors import InputError

ROUNDS = ("rounds",)  # the path of the horizon
# A recordable name, such as `point`, clashes with a dimension only when it is recorded.
_REFUSED_NAMES = TAKEN_NAMES - {*RECORDABLE} | {"coordinate", "regime", "tracking_bound"}
_REFUSED_NAMES |= {"tracking_regret", "pseudo_regret", "excess_risk", "log_likelihood_ratio"}


class Swept(NamedTuple):
    """A parameter that differs between cells."""

    name: str
    path: Path
    axes: tuple[int, ...]  # the positions of its axes among the sweep's, rising
    values: np.ndarray  # [*its axes, *the shape of one value]
    static: bool
    vector: bool
    multiple: bool  # whether the values are multiples of the tuned value

    @property
    def is_per_panel(self) -> bool:
        """Whether each panel has one value of it, so that hooks on the host see one at a time."""
        return self.static or self.vector

    def among(self, cells: Cells) -> np.ndarray:
        """Return its values in a box of the sweep's cells."""
        return self.values[np.ix_(*(cells[axis] for axis in self.axes))]

    def at(self, cell: Sequence[int]) -> Any:
        """Return its value in one cell, in the type that its field takes."""
        index: tuple[Any, ...] = (*(cell[axis] for axis in self.axes), ...)
        value = self.values[index]
        if not self.vector:
            return value.item()
        return tuple(value.tolist()) if self.static and value.ndim else value


class Axis(NamedTuple):
    """One dimension of the cells."""

    name: str
    values: np.ndarray  # the dimension's coordinate


class Layout(NamedTuple):
    """The axes of a sweep's cells, and the parameters that vary along them."""

    axes: tuple[Axis, ...]
    swept: tuple[Swept, ...]
    coordinates: dict[str, xr.Variable]  # any others that came with the DataArrays


class _Given(NamedTuple):
    """A swept parameter as the user gave it."""

    slot: Slot
    values: np.ndarray
    dims: tuple[str, ...] = ()  # none for a plain sequence
    coordinates: dict[str, xr.Variable] = {}  # noqa: RUF012

    @property
    def label(self) -> str:
        return self.slot.path[0] if len(self.slot.path) == 1 else label_of(self.slot)


def find_layout(root: Parameters, others: dict[str, Any]) -> Layout:
    """Return the axes and the swept parameters of checked parameters.

    `others` are arguments, by name, that cannot move together with a parameter.
    """
    given = _swept_parameters(root, others)
    sizes, coordinates = _shared_dimensions(given)
    names = _swept_names(given, sizes, coordinates)
    indexes: dict[str, np.ndarray] = {}
    for name, one in zip(names, given, strict=True):
        if not one.dims or one.dims == (name,):
            indexes[name] = one.values
        for dim in one.dims:
            index = coordinates[dim].values if dim in coordinates else np.arange(sizes[dim])
            indexes.setdefault(dim, index)
    order, swept = [*indexes], []
    for name, (slot, values, dims, _) in zip(names, given, strict=True):
        axes = [order.index(dim) for dim in dims or [name]]
        values = values.transpose(*np.argsort(axes), *range(len(axes), values.ndim))
        kinds = slot.spec.static, slot.spec.vector, isinstance(slot.owner, Tuned)
        swept.append(Swept(name, slot.path, tuple(sorted(axes)), values, *kinds))
    extra = {name: x for name, x in coordinates.items() if name not in (*order, *names)}
    return Layout(tuple(Axis(*item) for item in indexes.items()), tuple(swept), extra)


def groups_along(layout: Layout, axis: int, vectors: bool = True) -> list[np.ndarray]:
    """Return the indices along an axis, in groups that share their static values.

    With `vectors`, an axis along which a vector is swept has a group for each index.
    """
    length = len(layout.axes[axis].values)
    along = [one for one in layout.swept if axis in one.axes]
    if vectors and any(one.vector and not one.static for one in along):
        return list(np.arange(length)[:, None])
    codes = [np.zeros((length, 1), int)]
    for one in along:
        if one.static:
            numbered = pd.factorize(one.values.ravel(), use_na_sentinel=False)[0]
            rows = np.moveaxis(numbered.reshape(one.values.shape), one.axes.index(axis), 0)
            codes.append(rows.reshape(length, -1))
    if len(codes) == 1:
        return [np.arange(length)]
    return groups_of(np.hstack(codes))


def groups_of(rows: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each set of equal rows, in the order that the sets first appear."""
    group = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(group, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    return sorted(groups, key=lambda indices: indices[0])


def on_grid(root: P, swept: Sequence[Swept] = (), cells: Cells = ()) -> P:
    """Return `root` in a panel's cells, with its numbers as arrays [*axes, 1]."""
    by_path = {one.path: one for one in swept}

    def place(slot: Slot, value: Any) -> Any:
        if (one := by_path.get(slot.path)) is None:
            if slot.spec.static and slot.spec.vector and isinstance(value, xr.DataArray):
                return tuple(value.values.tolist())
            is_whole = slot.spec.static or slot.spec.vector or value is None
            return value if is_whole else np.reshape(value, (1,) * (len(cells) + 1))
        if one.is_per_panel:
            return one.at([side[0] for side in cells])
        shape = [len(side) if axis in one.axes else 1 for axis, side in enumerate(cells)]
        return one.among(cells).reshape(*shape, 1)

    return root.map_fields(place)


def _swept_parameters(root: Parameters, others: dict[str, Any]) -> list[_Given]:
    """Return the parameters that are swept, in the order of their fields."""
    values = list_values(root)
    # xarray calls every unnamed dimension dim_0, so that name does not tie a vector to a sweep.
    named = {
        str(dim): _Given(slot, array.values).label
        for slot, array in _data_arrays(values)
        for dim in array.dims[: _swept_count(slot, array, ())]
        if not str(dim).startswith("dim_")
    }
    fixed = {name: array.dims for name, array in others.items() if isinstance(array, xr.DataArray)}
    given = {slot.path: _Given(slot, x) for slot, x in values if _is_plain_sequence(slot, x)}
    for slot, array in _data_arrays(values):
        count = _swept_count(slot, array, named)
        fixed[_Given(slot, array.values).label] = array.dims[count:]
        if count:
            dims = tuple(map(str, array.dims[:count]))
            given[slot.path] = _Given(slot, array.values, dims, _coordinates(array, dims))
    for label, value_dims in fixed.items():
        for dim in named.keys() & set(value_dims):
            raise InputError(
                f"{named[dim]} is swept along {dim!r}, but {label} cannot move with it, as all "
                f"of its {dim!r} make up one value. Rename that dimension in one of them, or "
                "put it before those of one value"
            )
    return [given.pop(slot.path) for slot, _ in values if slot.path in given]


def _is_plain_sequence(slot: Slot, value: object) -> bool:
    return not slot.spec.vector and is_sequence(value) and not isinstance(value, xr.DataArray)


def _data_arrays(values: list[tuple[Slot, Any]]) -> Iterator[tuple[Slot, xr.DataArray]]:
    """Yield the values that were given as DataArrays."""
    for slot, value in values:
        if isinstance(value, xr.DataArray):
            yield slot, value
        elif (array := labelled_vector(slot)) is not None:
            yield slot, array


def _swept_count(slot: Slot, array: xr.DataArray, shared: Collection[str]) -> int:
    """Return how many of an array's first dimensions are swept. The rest make up one value.

    For a vector that does not state its `ndim`, they are those that another parameter sweeps.
    """
    if not slot.spec.vector:
        return array.ndim
    if isinstance(getattr(slot.owner, slot.path[-1]), Parameters):  # the members of a `Select`
        return 0
    if (value_rank := 1 if slot.spec.static else slot.spec.ndim) is not None:
        return max(array.ndim - value_rank, 0)
    return next((at for at, dim in enumerate(array.dims) if dim not in shared), array.ndim)


def _coordinates(array: xr.DataArray, dims: tuple[str, ...]) -> dict[str, xr.Variable]:
    """Return an array's coordinates along these dimensions, as numbers or text."""
    coordinates = {}
    for name, coordinate in array.coords.items():
        is_stacked = isinstance(array.indexes.get(name), pd.MultiIndex) and name in array.dims
        if coordinate.ndim and {*coordinate.dims} <= {*dims} and not is_stacked:
            values = coordinate.values
            if values.dtype.kind == "M":
                values = np.datetime_as_string(values, "auto")
            plain = values if values.dtype.kind in "biufU" else values.astype(str)
            coordinates[str(name)] = xr.Variable(coordinate.dims, plain)
    return coordinates


def _shared_dimensions(given: list[_Given]) -> tuple[dict[str, int], dict[str, xr.Variable]]:
    """Return the lengths and coordinates of the DataArrays' dimensions, on which all must agree."""
    sizes: dict[str, tuple[int, str]] = {}
    coordinates: dict[str, tuple[xr.Variable, str]] = {}
    for one in given:
        for dim, length in zip(one.dims, one.values.shape, strict=False):
            first_length, first = sizes.setdefault(dim, (length, one.label))
            if not length:
                raise InputError(f"{one.label} has no values along {dim!r} to sweep")
            if length != first_length:
                raise InputError(
                    f"{first} and {one.label} move together along {dim!r}, but have "
                    f"{first_length:,} and {length:,} values. To try every pair, rename the "
                    "dimension of one"
                )
        for name, coordinate in one.coordinates.items():
            other, first = coordinates.setdefault(name, (coordinate, one.label))
            if not coordinate.equals(other):
                raise InputError(
                    f"{first} and {one.label} have different coordinates {name!r}"
                    f"{_first_difference(other, coordinate)}. Align them with .sel, or rename one"
                )
            if name in one.dims and (repeated := pd.Index(coordinate.values).duplicated()).any():
                value = coordinate.values[repeated][0]
                raise InputError(f"{one.label} lists {name} = {value} more than once")
    for name, (_, label) in (sizes | coordinates).items():
        is_horizon = name == "rounds" and any(one.slot.path == ROUNDS for one in given)
        if (name in _REFUSED_NAMES and not is_horizon) or "/" in name or not name.strip():
            raise InputError(
                f"{label} cannot be swept along a dimension or coordinate called {name!r}, as a "
                "result cannot use that name for it. Rename it, or put the swept dimensions first"
            )
    return {dim: n for dim, (n, _) in sizes.items()}, {n: x for n, (x, _) in coordinates.items()}


def _first_difference(first: xr.Variable, second: xr.Variable) -> str:
    if first.sizes != second.sizes or first.ndim > 1:
        return ""
    at = int(np.argmax(first.values != second.values))
    return f", as with {first.values[at]} and {second.values[at]} at position {at}"


def _swept_names(
    given: list[_Given], sizes: dict[str, int], coordinates: dict[str, xr.Variable]
) -> list[str]:
    """Return the swept parameters' names.

    One may share a coordinate's name only if it has the same values.
    """

    def names_beside(taken: set[str]) -> list[str]:
        names = iter(parameter_names([one.slot for one in given if one.slot.path != ROUNDS], taken))
        return ["rounds" if one.slot.path == ROUNDS else next(names) for one in given]

    taken = {*sizes, *coordinates}
    for name, one in zip(names_beside(set()), given, strict=True):
        if name in taken and _is_coordinate(one, name, coordinates):
            taken.remove(name)
    if "rounds" in taken:
        raise InputError("the coordinate 'rounds' must hold the horizons, each once: rename it")
    return names_beside(taken)


def _is_coordinate(one: _Given, name: str, coordinates: dict[str, xr.Variable]) -> bool:
    """Return whether a parameter's values can serve as the coordinate of this name."""
    if one.slot.spec.vector or not one.dims:
        return False
    if name in coordinates:
        return coordinates[name].equals(xr.Variable(one.dims, one.values))
    return one.dims == (name,) and not pd.Index(one.values).has_duplicates
