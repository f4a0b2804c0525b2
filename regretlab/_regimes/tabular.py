"""Checks and helpers for regimes that are given tables of losses, advice or probabilities."""

from typing import Any

import jax
import numpy as np
from jax import lax

from regretlab import InputError, Regime, Setting
from regretlab._maths.arrays import pairing_problem
from regretlab._maths.value import Array

_MOST_OF_UNIT = 0.9  # losses that span less of [0, 1] than this are tuned for their actual range
_SUM_TOLERANCE = 1e-6  # enough for float32, and for thirds written with seven digits


def column_names(table: object) -> tuple[str, ...] | None:
    """Return a DataFrame's column names, or None for any other table."""
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else None


def check_paired(tables: dict[str, object], axes: int | None = None) -> None:
    """Refuse pandas or xarray objects whose labels say that they do not line up."""
    if problem := pairing_problem(tables, axes):
        raise InputError(problem)


def row_at(table: Array, t: jax.Array, by_run: bool = False) -> jax.Array:
    """Return round t of a table. With `by_run`, its first axis picks the current run."""
    if by_run:
        t, table = Regime.run_number() * table.shape[1] + t, table.reshape(-1, *table.shape[2:])
    return lax.dynamic_index_in_dim(table, t - 1, keepdims=False)


def check_table(label: str, table: Any, names: tuple[str, ...] | None) -> None:
    if table is None or table.ndim not in (2, 3) or not table.size:
        raise InputError(
            f"{label} must have shape [rounds, experts] or [runs, rounds, experts], "
            f"not {np.shape(table)}"
        )
    if names is not None and not len(set(names)) == len(names) == table.shape[-1]:
        raise InputError(f"{label} needs a different name for each of its columns, not {names}")


def refuse_any(wrong: Array, message: str, names: tuple[str, ...] | None = None) -> None:
    """Raise `InputError` if any entry of `wrong` [runs?, rounds, experts] is true.

    The place of the first such entry replaces `{}` in the message.
    """
    if wrong.any():
        *run, row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        place = "".join(f"run {number}, " for number in run) + f"round {row + 1}"
        if names != ():
            place += f", expert {repr(names[column]) if names else column}"
        raise InputError(message.replace("{}", place))


def refuse_rounds(wrong: Any, message: str) -> None:
    """Raise `InputError` as `refuse_any` does, for an array [runs?, rounds]."""
    refuse_any(wrong[..., None], message, ())


def checked_awake(owner: str, awake: Array, shape: tuple[int, ...]) -> np.ndarray:
    if awake.shape != shape or not np.isin(awake, (0, 1)).all():
        raise InputError(f"{owner}.awake must be a table of booleans with shape {shape}")
    refuse_rounds(~awake.any(-1), f"{owner}: no expert is awake in {{}}; leave that round out")
    return np.asarray(awake, bool)


def table_range(
    losses: Array, awake: Any, stated: object, names: tuple[str, ...] | None
) -> dict[str, Any]:
    """Return the `loss_range` and `bounded` of a table's `Setting`, by name.

    The range is the stated one, or else the `usual_range` of the finite losses.
    """
    losses, awake = np.asarray(losses, float), True if awake is None else awake
    finite = np.isfinite(losses) & awake
    bounded = bool((finite == awake).all())
    if (loss_range := Setting.checked_range(stated)) is not None:
        outside = finite & ((losses < loss_range[0]) | (losses > loss_range[1]))
        refuse_any(outside, f"the loss in {{}} is outside loss_range {loss_range}", names)
        return {"loss_range": loss_range, "bounded": bounded}
    low = float(losses.min(where=finite, initial=np.inf))
    high = float(losses.max(where=finite, initial=-np.inf))
    return {"loss_range": usual_range(low, high), "bounded": bounded}


def usual_range(low: float, high: float) -> tuple[float, float]:
    """Return (low, high), or [0, 1] if the values nearly fill that or are one number in it."""
    is_narrow = 0 < high - low < _MOST_OF_UNIT
    return (0.0, 1.0) if low >= 0 and high <= 1 and not is_narrow else (low, high)


def check_distributions(label: str, probabilities: Array, axes: tuple[str, ...] = ()) -> None:
    """Refuse probabilities that do not sum to 1 along their last axis.

    `axes` ends with the names of the other axes, for the message.
    """
    sums = probabilities.sum(-1, dtype=float)
    wrong = ~(np.abs(sums - 1) <= _SUM_TOLERANCE)
    if wrong.any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        names = axes[len(axes) - len(index) :]
        place = ", ".join(f"{name} {i}" for name, i in zip(names, index, strict=True))
        row = f"the row for {place} sums" if place else "it sums"
        raise InputError(f"{label} must sum to 1, but {row} to {sums[index]:.8g}")
