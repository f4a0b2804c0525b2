"""Finds an optax optimiser, and makes its keyword arguments fields that sweep."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import optax

from regretlab import InputError, Parameters, field

_SHARES = ("b1", "b2", "b3", "momentum", "rho")  # these lie in [0, 1] throughout optax


def optimizer_factory(optimizer: object, others: Parameters | None = None) -> Callable[..., Any]:
    """Return the function that makes an optimiser from a learning rate, given it or its name.

    Any hyperparameter in `others` that the function does not take is refused.
    """
    if isinstance(optimizer, str):
        named = {
            name: value
            for name, value in vars(optax).items()
            if getattr(value, "__module__", None) == optax.adam.__module__
        }
        if optimizer not in named:
            raise InputError.unknown("optimizer", optimizer, named)
        optimizer = named[optimizer]
    if not callable(optimizer):
        raise InputError(f"optimizer must be like optax.adam or 'adam', not {optimizer!r:.80}")
    if others is not None:
        taken = dict(list(inspect.signature(optimizer).parameters.items())[1:])
        if not any(each.kind is each.VAR_KEYWORD for each in taken.values()):
            for name in sorted(vars(others).keys() - taken.keys()):
                raise InputError.unknown("hyperparameter", name, taken)
    return optimizer


def group_hyperparameters(given: object, more: Mapping[str, Any]) -> Parameters | None:
    """Return the hyperparameters as the fields of one `Parameters`, or None if there are none.

    Floats are traced. Anything else may set shapes or control flow, and so is static.
    """
    if not isinstance(given, Mapping | Parameters | None):
        raise InputError(f"hyperparameters must be {{name: value}}, not {given!r:.80}")
    values = {**(vars(given) if isinstance(given, Parameters) else given or {}), **more}
    traced = {
        name: name in _SHARES or np.asarray(x).dtype.kind == "f" for name, x in values.items()
    }
    return _build_group(tuple(traced.items()), values) if values else None


def _build_group(kinds: tuple[tuple[str, bool], ...], values: dict[str, Any]) -> Parameters:
    return _group_class(kinds)(**values)


@cache
def _group_class(kinds: tuple[tuple[str, bool], ...]) -> Any:
    """Return a `Parameters` class with a field for each (name, whether it is traced)."""
    ranges: dict[str, Any] = {name: {"low": 0, "high": 1} for name in _SHARES}
    body: dict[str, Any] = {
        name: field(default=None, static=not traced, **ranges.get(name, {}))
        for name, traced in kinds
    }
    body["__annotations__"] = dict.fromkeys(body, Any)
    body["__reduce__"] = lambda self: (_build_group, (kinds, vars(self)))
    return type("Hyperparameters", (Parameters,), body)
