"""Checks each parameter's value against its field."""

from typing import Any

import numpy as np
import xarray as xr

from regretlab._protocol.parameters import P, Parameters, Slot, field_specs
from regretlab._protocol.rates import Decay, Tuned
from regretlab._sweep.arguments import check_distinct, each_value, is_sequence, whole_numbers
from regretlab._util.errors import InputError, unknown


def checked(root: P) -> P:
    """Return `root` with each value checked, and in the type that the engine takes.

    A DataArray stays one, since its dimensions say how it is swept.
    """
    _check_rate_objects(root)
    return root.map_fields(_checked_value)


def _check_rate_objects(owner: Parameters) -> None:
    """Refuse a `Decay` in a field that takes no schedule, and a `Decay` or `Tuned` in a list."""
    for name, spec in field_specs(type(owner)).items():
        value, label = getattr(owner, name), f"{type(owner).__name__}.{name}"
        if isinstance(value, Decay) and not spec.schedule:
            raise InputError(f"{label} must be a number, and cannot be a Decay")
        if isinstance(value, list | tuple) and any(isinstance(v, Decay | Tuned) for v in value):
            raise InputError(
                f"{label} cannot list a Decay or a Tuned: put the sequence inside, "
                "as in Tuned([0.5, 1, 2])"
            )
        for part in value if isinstance(value, list | tuple) else [value]:
            if isinstance(part, Parameters):
                _check_rate_objects(part)


def _checked_value(slot: Slot, value: Any) -> Any:
    spec, label = slot.spec, label_of(slot)
    if value is None:
        if spec.vector or slot.owner.__dataclass_fields__[slot.path[-1]].default is None:
            return None
        raise InputError(f"{label} needs a value")
    if isinstance(value, xr.DataArray):
        if not value.ndim:
            return _checked_value(slot, value.item())
        if not spec.vector:
            return each_value(label, value, lambda values: _checked_value(slot, values))
        return value  # the members of a `Select`, or values that a static vector may take in turn
    if spec.static and spec.vector:
        return tuple(np.asarray(value).tolist()) if is_sequence(value) else value
    for item in np.asarray(value, object).flat if spec.choices else ():
        if item not in spec.choices:
            raise unknown(slot.path[-1], item, spec.choices)
    if spec.integer:
        numbers = whole_numbers(label, value, max(spec.low, -(10**12)), min(spec.high, 10**12))
        return numbers if numbers.ndim else int(numbers)
    if spec.static and not np.isfinite([spec.low, spec.high]).any():
        return _checked_sequence(label, np.asarray(value)) if is_sequence(value) else value
    numbers = value if spec.vector else _as_numbers(label, value)
    if not spec.vector or np.isfinite([spec.low, spec.high]).any():
        outside = numbers[~((numbers >= spec.low) & (numbers <= spec.high))]
        if outside.size:
            raise InputError(
                f"{label} must be in [{spec.low:g}, {spec.high:g}], not {outside[0]:g}"
            )
    return float(numbers) if spec.static and not numbers.ndim else numbers


def _as_numbers(label: str, value: object) -> np.ndarray:
    try:
        numbers = np.asarray(value)
    except ValueError:
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "iuf":
        raise InputError(f"{label} must be a number or a sequence of numbers, not {value!r:.80}")
    return (
        _checked_sequence(label, numbers.astype(float)) if numbers.ndim else numbers.astype(float)
    )


def _checked_sequence(label: str, values: np.ndarray) -> np.ndarray:
    if values.ndim != 1 or not values.size:
        raise InputError(
            f"{label} must be one value, or a flat, non-empty sequence to sweep, "
            f"not an array of shape {values.shape}"
        )
    if values.dtype != object:
        check_distinct(label, values)
    return values


def label_of(slot: Slot) -> str:
    """Return the name of a parameter for a message, such as "Hedge.beta"."""
    return (
        f"{slot.path[-2]}'s {slot.label}" if isinstance(slot.owner, Tuned | Decay) else slot.label
    )
