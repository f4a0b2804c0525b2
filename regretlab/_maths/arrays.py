"""Converts and copies users' arrays, fills in their masked entries, and checks their labels."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import jax
import numpy as np


def as_numbers(value: Any) -> np.ndarray:
    """Return an array of real numbers, with NaN for each masked or missing entry.

    Raises:
        TypeError, ValueError: the value is not such an array, or its parts' labels differ.
    """
    if type(value) in (list, tuple) and value and (first := axis_labels(value[0])):
        for index, axes in enumerate(map(axis_labels, value)):
            if axes and (problem := mismatch("part 0", first[-1], f"part {index}", axes[-1])):
                raise ValueError(problem)
    array = np.asarray(_fill_masked(value))
    if array.dtype.kind == "c":
        raise TypeError("they are complex")
    if array.dtype == object and hasattr(value, "isna"):  # pandas' NA does not convert to float
        array = np.where(value.isna(), np.nan, array)
    return array if array.dtype.kind in "biuf" else array.astype(float)


def snapshot(value: Any) -> Any:
    """Return a value that later changes to the caller's arrays and lists cannot reach.

    NumPy's arrays become read-only, and one that is already read-only and owns its data is shared.
    """
    if isinstance(value, np.ndarray):
        if type(value) is np.ndarray and value.flags.owndata and not value.flags.writeable:
            return value
        array = np.array(_fill_masked(value))
        array.flags.writeable = False
        return array
    if type(value) in (list, tuple):
        return type(value)(map(snapshot, value))
    if type(value) is dict:
        return {name: snapshot(item) for name, item in value.items()}
    return value.copy() if axis_labels(value) else value


def is_array(value: object) -> bool:
    """Return whether a value is an array on the host, of NumPy, pandas, xarray or the like."""
    return hasattr(value, "__array__") and not isinstance(value, jax.Array | np.generic)


def _fill_masked(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan) if np.ma.is_masked(value) else value.data
    if type(value) in (list, tuple) and not set(map(type, value)) <= {bool, int, float}:
        return list(map(_fill_masked, value))
    return value


class AxisLabels(NamedTuple):
    """The labels of one axis of a pandas or xarray object."""

    labels: Any  # a pandas Index, or None for a dimension without coordinates
    dimension: Any = None  # the name of the axis in xarray
    coordinates: Any = None  # all the coordinates of its DataArray

    @property
    def are_positions(self) -> bool:
        """Whether the labels are 0, 1, 2, …, which pandas gives to unlabelled data."""
        return self.labels.dtype.kind in "iu" and np.array_equal(
            self.labels, np.arange(len(self.labels))
        )


def axis_labels(value: Any) -> tuple[AxisLabels, ...]:
    """Return the labels of each axis of a pandas or xarray object, and none for anything else."""
    if not is_array(value):
        return ()
    if hasattr(value, "dims") and hasattr(value, "indexes"):
        coordinates = value.coords.to_dataset().coords  # this drops the reference to the values
        return tuple(AxisLabels(value.indexes.get(name), name, coordinates) for name in value.dims)
    return tuple(map(AxisLabels, value.axes)) if hasattr(value, "iloc") else ()


def pairing_problem(arrays: Mapping[str, Any], axes: int | None = None) -> str | None:
    """Return why these arrays cannot be paired by position, or None if they can.

    Only the first `axes` axes are compared, or all of them if that is None.
    """
    labelled = {name: axis_labels(array) for name, array in arrays.items()}
    for (name, ours), (other, theirs) in combinations(labelled.items(), 2):
        dimensions = tuple(axis.dimension for axis in ours), tuple(x.dimension for x in theirs)
        for first, second in list(zip(ours, theirs, strict=False))[:axes]:
            shared = first.dimension in dimensions[1] or second.dimension in dimensions[0]
            if shared and first.dimension != second.dimension:
                return (
                    f"{name} and {other} are paired by position, but have the dimensions "
                    f"{dimensions[0]} and {dimensions[1]}: transpose one"
                )
            if problem := mismatch(name, first, other, second, paired=True):
                return problem
    return None


def mismatch(
    name: str, first: AxisLabels, other: str, second: AxisLabels, paired: bool = False
) -> str | None:
    """Return a message if two axes of one length share a label but are not equal, or else None.

    Axes that are known to be `paired` also mismatch if they share no label, unless one of them is
    labelled by position.
    """
    ours, theirs = first.labels, second.labels
    if ours is None or theirs is None or len(ours) != len(theirs) or ours.equals(theirs):
        return None
    both_labelled = paired and not (first.are_positions or second.are_positions)
    if not both_labelled and not _share_a_label(ours, theirs):
        return None
    for position, (one, another) in enumerate(zip(ours, theirs, strict=True)):
        if one != another:
            return (
                f"{name} and {other} are paired by position, but their labels differ, as with "
                f"{one} and {another} at position {position}. Align them with .loc or .sel, or "
                "drop the labels with .to_numpy()"
            )
    return None


def _share_a_label(ours: Any, theirs: Any) -> bool:
    if {ours.dtype.kind, theirs.dtype.kind} == {"M", "i"}:  # pandas would compare these slowly
        return False
    return bool(ours.to_flat_index().isin(theirs.to_flat_index()).any())
