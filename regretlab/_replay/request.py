"""Collects the options of a replay, from arguments or from a config."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from regretlab._config import kinds
from regretlab._config.config import Keys, labelled_forecaster, opened_config
from regretlab._config.data_files import READER_KEYS, Files
from regretlab._config.objects import at, field_value
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.parameters import FieldSpec
from regretlab._regimes.forecasts import Forecasts
from regretlab._regimes.loss_table import LossTable
from regretlab._replay.history import History, read_history
from regretlab._tables.layout.read import ROLE_OPTIONS
from regretlab._tables.table import READ_OPTIONS, TableSource
from regretlab._util.errors import InputError, unknown

_SCORING = ("outcome", "losses", "loss", "forecasters", "switches", "delay", "update_every")
_LAYOUT = (*ROLE_OPTIONS, "series", "pooled", "quantiles", "coverage")


@dataclass(frozen=True)
class Request:
    """The arguments of `replay`, with their defaults filled in. Their values are checked later."""

    source: TableSource
    title: str
    outcome: str | None = None
    losses: bool = False
    loss: Any = None
    forecasters: Forecaster | Mapping[str, Forecaster] | None = None
    switches: int = 5
    experts: str | Sequence[str] = ()
    series: str | Sequence[str] = ()
    model: str | None = None
    level: str | None = None
    issued: str | None = None
    pooled: bool = False
    delay: int | str | timedelta = 0
    update_every: int | str | timedelta = 1
    quantiles: bool = False
    coverage: float | None = None
    config_text: str = ""
    reading: dict[str, Any] = field(default_factory=dict)

    def read(self) -> History:
        options = {name: getattr(self, name) for name in _LAYOUT} | self.reading
        return read_history(self.source, self.outcome, self.losses, self.loss, **options)


class _ReplayConfig(Keys):
    """The part of `run`'s format that has a meaning here, so that one file can serve both."""

    title: str | None = None
    budget: int | None = None
    delay: Any = None
    update_every: Any = None
    regime: dict[str, Any]
    forecasters: dict[str, dict[str, Any]] | None = None


def request_for(source: TableSource, overrides: Sequence[str] = (), /, **given: Any) -> Request:
    """Build a request from a table or a config, and the options `given`.

    Those are fields of `Request` and `ReadOptions`. None leaves the config's value or the default.
    """
    options = [*_SCORING, *_LAYOUT, *READ_OPTIONS]
    for name in given.keys() - set(options):
        raise unknown("option", name, [*options, "out"])
    keys: dict[str, Any] = {"source": source, "title": "Replay"}
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        keys = {"source": path, "title": f"Replay of {path.name}"}
        if path.suffix.lower() == ".toml":
            keys = _from_config(path, overrides)
        elif overrides:
            raise InputError(f"--set changes a config, and {path.name} is a table: use its flags")
    keys |= _without_none(given)
    reading = {name: keys.pop(name) for name in READ_OPTIONS if name in keys}
    return Request(**keys, reading=reading)


def _without_none(keys: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value is not None}


def _from_config(path: Path, overrides: Sequence[str]) -> dict[str, Any]:
    files = Files(path.parent)
    with opened_config(path, _ReplayConfig, overrides) as (text, config):
        with at("regime"):
            keys = _table_keys(dict(config.regime), files)
        forecasters = {
            label: labelled_forecaster(label, table, files)
            for label, table in (config.forecasters or {}).items()
        }
    keys |= {"title": config.title or path.stem, "config_text": text}
    keys |= _without_none({"delay": config.delay, "update_every": config.update_every})
    return keys | _without_none({"forecasters": forecasters or None, "switches": config.budget})


def _table_keys(keys: dict[str, Any], files: Files) -> dict[str, Any]:
    kind = kinds.public_class(str(keys.pop("kind", "forecasts")), kinds.REGIMES)
    if kind not in (Forecasts, LossTable):
        raise InputError('a replay needs kind = "forecasts" or "loss_table"; others are for `run`')
    known = (*READER_KEYS, *_LAYOUT, *(("outcome", "loss") if kind is Forecasts else ("sleeping",)))
    for key in keys.keys() - set(known):
        raise unknown("key", key, known)
    source, reading = files.source(keys)
    keys.pop("sleeping", None)  # in a replay, an empty cell always means a sleeping expert
    if "loss" in keys:
        with at("loss"):
            keys["loss"] = field_value(keys["loss"], FieldSpec(), files)
    return keys | reading | {"source": source, "losses": kind is LossTable}
