"""Reads a TOML config."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from regretlab._config import kinds
from regretlab._config.data_files import Files
from regretlab._config.objects import (
    GRIDS,
    ConfigError,
    at,
    build,
    grid,
    is_grid,
    values_along,
    whole_range,
)
from regretlab._config.overrides import overridden
from regretlab._protocol.learner import Learner
from regretlab._protocol.parameters import FieldSpec
from regretlab._protocol.regime import Regime
from regretlab._sweep.options import OPTIONS
from regretlab._util.errors import InputError, unknown
from regretlab._util.sizes import size_text

MOST_BYTES = 5_000_000


class Keys(BaseModel):
    """A table of a config that allows no unknown keys and no implicit conversions."""

    model_config = ConfigDict(extra="forbid", strict=True)


K = TypeVar("K", bound=Keys)
_Part = TypeVar("_Part", Learner, Regime)


class _Tables(Keys):
    """The top level of a config, apart from the options of `simulate`."""

    title: str | None = None
    regime: dict[str, Any] | None = None
    regimes: dict[str, dict[str, Any]] | None = None
    forecasters: dict[str, dict[str, Any]] | None = None
    tune: dict[str, Any] = {}


# The options' values are checked by `simulate`, so that both give the same messages.
_OPTION_KEYS: dict[str, Any] = {
    name: (Any, None) for name, option in OPTIONS.items() if option.in_config
}
_TopLevel = create_model("_TopLevel", __base__=_Tables, **_OPTION_KEYS)


@dataclass(frozen=True)
class Config:
    """The forecasters, regimes and options that a config file describes."""

    path: Path
    text: str  # with the overrides made
    overrides: tuple[str, ...]  # each is KEY=VALUE
    title: str
    forecasters: dict[str, Learner]
    regime: Regime | dict[str, Regime]
    options: dict[str, Any]  # those of `simulate` that it gives
    tune: dict[str, Any]  # the [tune] table as written, which only that command reads
    notes: tuple[str, ...]  # what was detected in the files that it names


def load_config(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Config:
    """Build what the file describes. This imports any `module:Name` in it."""
    path = Path(path)
    with opened_config(path, _TopLevel, overrides) as (text, top):
        return _build_config(path, text, tuple(overrides), top)


@contextmanager
def opened_config(
    path: Path, keys: type[K], overrides: Sequence[str] = ()
) -> Iterator[tuple[str, K]]:
    """Yield a config's text and its checked top level.

    An InputError in the block names the file.
    """
    text = _read_text(path)
    try:
        with in_file(path):
            text = overridden(text, overrides)
            yield text, validated(keys, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


@contextmanager
def in_file(path: Path, label: str = "") -> Iterator[None]:
    """Put the file's path, and any `label`, in front of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        place = f"{path}: {label}" if label else path
        raise InputError(f"{place}: {error}") from error.__cause__


def validated(keys: type[K], table: Mapping[str, Any]) -> K:
    """Validate a table as the model `keys`. A misspelt key is reported before a missing one."""
    for key in table:
        if key not in keys.model_fields:
            raise unknown("key", key, keys.model_fields)
    try:
        return keys.model_validate(table)
    except ValidationError as errors:
        error = errors.errors()[0]
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "missing":
        raise InputError(f"{key} is missing")
    if error["type"] == "dict_type" and key == "regimes.kind":
        raise InputError("write [regime] for one, or label each of several, as in [regimes.NAME]")
    if error["type"] == "dict_type":
        raise ConfigError(key, f"must be a table, as in [{key}], not {error['input']!r:.80}")
    problem = error["msg"].replace("Input should", "must")
    raise ConfigError(key, f"{problem}, not {error['input']!r:.80}")


def _read_text(path: Path) -> str:
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a config")
    if not path.exists():
        raise InputError(f"there is no config {path}. To write one: regretlab init {path}")
    if path.stat().st_size > MOST_BYTES:
        limit = size_text(MOST_BYTES)
        raise InputError(f"{path} is over {limit}: keep data in a file that the config names")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from None


def _build_config(path: Path, text: str, overrides: tuple[str, ...], top: _Tables) -> Config:
    files = Files(path.parent)
    options = _build_options(top, files)
    regime = _build_regimes(top, files)
    if not top.forecasters:
        problem = (
            "forecasters is missing" if top.forecasters is None else "there are no forecasters"
        )
        raise InputError(f"{problem}: add one, as in [forecasters.hedge]")
    return Config(
        path=path,
        text=text,
        overrides=overrides,
        title=top.title or path.stem,
        regime=regime,
        forecasters={
            label: labelled_forecaster(label, table, files)
            for label, table in top.forecasters.items()
        },
        options=options,
        tune=top.tune,
        notes=tuple(files.notes),
    )


def _build_options(top: _Tables, files: Files) -> dict[str, Any]:
    options = {
        key: _build_counts(key, value, files) if OPTIONS[key].takes_grid else value
        for key, value in top
        if key in OPTIONS and key in top.model_fields_set
    }
    if "record" in options:
        with at("record"):
            options["record"] = _build_recorded(options["record"], files)
    return options


def _build_recorded(item: Any, files: Files) -> Any:
    """Build a metric from each table or `module:Name` in `record`. `simulate` checks the rest."""
    if isinstance(item, list):
        return [_build_recorded(one, files) for one in item]
    if isinstance(item, str) and kinds.is_import_path(item):
        item = {"kind": item}
    return build(item, files, kinds.METRICS, along="variant") if isinstance(item, dict) else item


def _build_counts(key: str, value: Any, files: Files) -> Any:
    if not isinstance(value, dict):
        return value
    with at(key):
        if "along" in value:
            return values_along(value, FieldSpec(integer=True), files)
        if not is_grid(value):
            raise unknown("key", ", ".join(value), GRIDS)
        if key == "seeds" and "range" in value:  # may be far longer than a grid
            return whole_range(value["range"])
        return grid(value, whole=True)


def _build_regimes(top: _Tables, files: Files) -> Regime | dict[str, Regime]:
    if top.regime is not None and top.regimes is not None:
        raise InputError("give one [regime], or several as [regimes.NAME], but not both")
    if top.regime is not None:
        if top.regime and all(isinstance(value, dict) for value in top.regime.values()):
            raise ConfigError("regime", "needs a kind. For several regimes, write [regimes.NAME]")
        return _build_part("regime", top.regime, files, Regime, kinds.REGIMES)
    if not top.regimes:
        raise InputError("regime is missing: add [regime], or several as [regimes.NAME]")
    return {
        label: _build_labelled("regimes", label, table, files, Regime, kinds.REGIMES)
        for label, table in top.regimes.items()
    }


def labelled_forecaster(label: str, table: dict[str, Any], files: Files) -> Learner:
    groups = kinds.FORECASTERS, kinds.BANDITS, kinds.CONVEX
    return _build_labelled("forecasters", label, table, files, Learner, *groups)


def _build_labelled(
    parent: str, label: str, table: dict[str, Any], files: Files, base: type[_Part], *groups: str
) -> _Part:
    """Build a labelled forecaster or regime. If the table gives no kind, its label is the kind."""
    key = f"{parent}.{label}"
    if "kind" not in table and not kinds.is_kind(label, *groups):
        problem = unknown("kind", label, kinds.catalogue(*groups))
        raise ConfigError(key, f"{problem}. Under a label of your own, give a kind")
    return _build_part(key, {"kind": label} | table, files, base, *groups)


def _build_part(
    key: str, table: dict[str, Any], files: Files, base: type[_Part], *groups: str
) -> _Part:
    with at(key):
        try:
            part = build(table, files, *groups, along="instance" if base is Regime else "point")
        except InputError as error:
            # TOML gives a key to the last [table] above it, which surprises people.
            for stray in table.keys() & _TopLevel.model_fields.keys():
                if str(error).startswith(f"unknown key {stray!r}"):
                    raise InputError(f"{stray} belongs at the top, above any [table]") from None
            raise
        if not isinstance(part, base):
            wanted = "rl.Regime" if base is Regime else "rl.Forecaster or rl.Bandit"
            raise InputError(f"{table['kind']} must be a subclass of {wanted}")
    return part
