"""Reads the numbers that a config takes from a user's data file."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from regretlab._regimes.forecasts import Forecasts
from regretlab._regimes.loss_table import LossTable
from regretlab._tables.layout.read import ROLE_OPTIONS, Layout, read_layout
from regretlab._tables.read import read_table
from regretlab._tables.table import READ_OPTIONS, Table
from regretlab._util.errors import InputError, unknown
from regretlab._util.text import listing

READER_KEYS = ("file", *READ_OPTIONS)


@dataclass
class Files:
    """Reads the files that a config names.

    Each method pops the keys it uses from the table `keys`.
    """

    folder: Path
    notes: list[str] = field(default_factory=list)  # what was detected, to show the user

    def forecasts(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `Forecasts`."""
        outcome = _pop_text(keys, "outcome", "the name of the column that is being forecast")
        name, layout = self._one_series(keys, outcome)
        table, names, advice = layout.table, layout.names, layout.values[0]
        outcomes = table.column(outcome)
        scored = ~np.isnan(outcomes) & ~np.isnan(advice).all(axis=1)
        if not scored.any():
            raise InputError(f"{name} has no row with both an outcome and a forecast")
        if not scored.all():
            self.notes.append(
                f"{name}: Rows with no outcome or no forecast are left out: "
                f"{np.sum(~scored):,}, the first being row {table.rows[~scored].min()}."
            )
        return {"advice": advice[scored], "outcomes": outcomes[scored], "names": names}

    def losses(self, keys: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `LossTable`."""
        sleeping = keys.pop("sleeping", False)
        if not isinstance(sleeping, bool):
            raise InputError(f"sleeping must be true or false, not {sleeping!r}")
        name, layout = self._one_series(keys, None)
        table = layout.table
        awake = ~np.isnan(table.values)
        if not sleeping:
            remedy = ". If such an expert sits the round out, give sleeping = true"
            _refuse_gaps(name, table, ~awake, remedy)
        awake_if_needed = {} if awake.all() else {"awake": awake}
        return {"losses": table.values, "names": table.names} | awake_if_needed

    def array(self, keys: dict[str, Any]) -> np.ndarray:
        """Return the `column` that the keys name [rows], or else all columns [rows, columns]."""
        for key in keys.keys() - {"column", *READER_KEYS}:
            raise unknown("key", key, ("column", *READER_KEYS))
        column = _pop_text(keys, "column", "a column's name") if "column" in keys else None
        name, table = self._read(keys, read_table, needed=column)
        wanted: slice | int = slice(None) if column is None else table.find(column)
        gaps = np.zeros(table.values.shape, bool)
        gaps[:, wanted] = np.isnan(table.values[:, wanted])
        _refuse_gaps(name, table, gaps)
        return table.values[:, wanted]

    def columns(self, keys: dict[str, Any], usable: Collection[str]) -> dict[str, np.ndarray]:
        """Return each column of numbers by name.

        An unreadable one with a `usable` name is an error.
        """
        for key in keys.keys() - set(READER_KEYS):
            raise unknown("key", key, READER_KEYS)
        name, table = self._read({"row_order": "file"} | keys, read_table, allow_infinite=True)
        ignored = np.ravel(keys.get("ignore", ()))
        for column, why in table.left_out.items():
            if column.partition(".")[0] in usable and column not in ignored:
                raise InputError(f"{name}: column {column!r} cannot be used: {why}")
        _refuse_gaps(name, table, np.isnan(table.values))
        return dict(zip(table.names, table.values.T, strict=True))

    def source(self, keys: dict[str, Any]) -> tuple[Path, dict[str, Any]]:
        """Return the file's path, and the options for reading it."""
        name = _pop_text(keys, "file", "a path, counted from the config's folder")
        options = {key: keys.pop(key) for key in READ_OPTIONS if key in keys}
        for key in options.keys() & {"sheet", "date_column"}:
            options[key] = str(options[key])  # a sheet called 2024 is easily written unquoted
        return self.folder / os.path.expanduser(name), options

    def _one_series(self, keys: dict[str, Any], outcome: str | None) -> tuple[str, Layout]:
        tau = loss.get("tau") if isinstance(loss := keys.get("loss"), dict) else None
        roles = {key: keys.pop(key) for key in ROLE_OPTIONS if key in keys}
        name, layout = self._read(keys, read_layout, outcome=outcome, tau=tau, **roles)
        if len(layout.keys) > 1:
            raise InputError(
                f"{name} holds {len(layout.keys):,} series, told apart by {listing(layout.keys)}, "
                "and a regime is one: use `regretlab replay`"
            )
        if layout.cutoff:
            self.notes.append(
                f"{name}: Column {layout.cutoff.name!r} is not used, except by `regretlab replay`. "
                "If outcomes arrive late, give delay or update_every."
            )
        return name, layout

    def _read(
        self, keys: dict[str, Any], reader: Callable[..., Any], **needs: Any
    ) -> tuple[str, Any]:
        path, options = self.source(keys)
        try:
            contents = reader(path, **needs, **options)
        except InputError as error:
            raise InputError(f"{path.name}: {_in_config_terms(str(error))}") from None
        table = contents.table if isinstance(contents, Layout) else contents
        notes = *table.notes, *table.left_out_notes
        self.notes += [f"{path.name}: {_in_config_terms(note)}" for note in notes]
        return path.name, contents


# For each regime that can read a `file`: the method that reads it, and its further keys.
FILLED_FROM_FILE: dict[Any, tuple[Callable[..., dict[str, Any]], tuple[str, ...]]] = {
    Forecasts: (Files.forecasts, ("outcome", *ROLE_OPTIONS)),
    LossTable: (Files.losses, ("sleeping", *ROLE_OPTIONS)),
}


def _pop_text(keys: dict[str, Any], key: str, meaning: str) -> str:
    value = keys.pop(key, None)
    if not isinstance(value, str):
        raise InputError(f"{key} must be given, in quotes: {meaning}")
    return value


def _refuse_gaps(name: str, table: Table, gaps: np.ndarray, remedy: str = "") -> None:
    if gaps.any():
        row, column = np.argwhere(gaps)[0]
        place = f"row {table.rows[row]}, column {table.names[column]!r}"
        raise InputError(f"{name}: {place} has no value{remedy}")


def _in_config_terms(message: str) -> str:
    return message.replace("= in Python)", " = in a config)")
