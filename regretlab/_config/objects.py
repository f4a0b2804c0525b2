"""Builds forecasters, regimes, their parts and grids of numbers from a config's tables."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from regretlab._config import kinds
from regretlab._config.data_files import FILLED_FROM_FILE, READER_KEYS, Files
from regretlab._config.points import FROM_RANGE, array_along, points_of, with_points
from regretlab._protocol.losses import NAMED_LOSSES
from regretlab._protocol.parameters import FieldSpec, Parameters, field_specs
from regretlab._protocol.rates import Tuned
from regretlab._util.errors import InputError, unknown

GRIDS = ("geomspace", "linspace", "range")
MOST_POINTS = 10**6


class ConfigError(InputError):
    """An error in a config, with the dotted key at which it lies."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}")
        self.key, self.problem = key, problem


@contextmanager
def at(key: str) -> Iterator[None]:
    """Put `key` in front of the dotted key of any InputError raised in the block."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{key}.{error.key}", error.problem) from error.__cause__
    except InputError as error:
        raise ConfigError(key, str(error)) from error.__cause__


def build(table: Mapping[str, Any], files: Files, *groups: str, along: str = "") -> Any:
    """Build the object of the table's `kind`. A public kind must be in one of `groups`.

    If the table may have `points`, `along` is their default dimension.
    """
    keys = dict(table)
    kind = keys.pop("kind", None)
    if not isinstance(kind, str):
        example = next(iter(kinds.catalogue(*groups)))
        raise InputError(f'needs one kind, in quotes, such as kind = "{example}"')
    if not kinds.is_import_path(kind):
        return _construct(kinds.public_class(kind, *groups), keys, files, along)
    maker = kinds.imported(kind, files.folder)
    if isinstance(maker, Parameters) and not keys:
        return maker
    if not callable(maker):
        raise InputError(f"{kind} must be a class or a function, not {type(maker).__name__}")
    return _construct(maker, keys, files, along)


def _construct(
    maker: Callable[..., Any], keys: dict[str, Any], files: Files, along: str = ""
) -> Any:
    """Call a class or function with a table's keys, after checking and converting them."""
    name = getattr(maker, "__name__", type(maker).__name__)
    parameters = inspect.signature(maker).parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    fill, file_keys = FILLED_FROM_FILE.get(maker, (None, ()))
    known = [*named, "kind", *((*file_keys, *READER_KEYS) if fill else ())]
    if along and "points" not in named:
        known.append("points")
        if "points" in keys:
            with at("points"):
                points = points_of(keys.pop("points"), files, along, named)
                keys = with_points(keys, points)
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters.values())
    for key in keys:
        if key not in known and not takes_any:
            raise unknown("key", key, known)
    arguments = fill(files, keys) if fill and keys.keys() - named.keys() else {}
    specs = field_specs(maker) if isinstance(maker, type) and issubclass(maker, Parameters) else {}
    for key, value in keys.items():
        with at(key):
            if key in named and isinstance(named[key].default, bool):
                _check_boolean(value)
            arguments[key] = field_value(value, specs.get(key, FieldSpec()), files)
    if missing := [n for n, p in named.items() if p.default is p.empty and n not in arguments]:
        raise InputError(f"{name} needs {'a file, or ' if fill else ''}{' and '.join(missing)}")
    try:
        return maker(**arguments)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} failed: {type(error).__name__}: {error}") from error


def _check_boolean(value: object) -> None:
    """Refuse anything but TOML's true and false, since Python treats the text "false" as true."""
    value = value.get("values") if isinstance(value, dict) and "along" in value else value
    if not all(isinstance(one, bool) for one in (value if isinstance(value, list) else [value])):
        raise InputError(f"must be true or false, without quotes, not {value!r:.80}")


def field_value(value: Any, spec: FieldSpec, files: Files) -> Any:
    """Convert a TOML value to what a field takes: an object, a grid, a file's data or itself."""
    if isinstance(value, xr.DataArray):
        return value.round() if spec.integer and FROM_RANGE in value.attrs else value
    if isinstance(value, dict):
        return _from_table(value, spec, files)
    if isinstance(value, list):
        return [field_value(item, spec, files) for item in value]
    if not isinstance(value, str) or (spec.static and spec.vector):  # the latter are names
        return value
    if kinds.is_import_path(value):
        target = kinds.imported(value, files.folder)
        is_class = isinstance(target, type) and issubclass(target, Parameters)
        return _construct(target, {}, files) if is_class else target
    if not spec.static and value not in NAMED_LOSSES and kinds.is_kind(value):
        return build({"kind": value}, files)
    return value


def _from_table(table: dict[str, Any], spec: FieldSpec, files: Files) -> Any:
    if "kind" in table:
        return build(table, files)
    if "along" in table:
        return values_along(table, spec, files)
    if "file" in table:
        return files.array(dict(table))
    if is_grid(table):
        return grid(table, spec.integer)
    if len(table) != 1:
        raise InputError("a table here needs a kind, a file, or just one of " + ", ".join(GRIDS))
    ((key, inner),) = table.items()
    if key == "tuned":
        return Tuned(field_value(inner, FieldSpec(), files))
    if not kinds.is_kind(key):
        raise unknown("key", key, (*GRIDS, "tuned", "kind", "file", "along"))
    if isinstance(inner, dict):
        return build({**inner, "kind": key}, files)
    names = ", ".join(f"{name} = …" for name in kinds.keys_of(kinds.public_class(key)))
    raise InputError(f'name each value, as in {{ kind = "{key}", {names} }}')


def values_along(table: dict[str, Any], spec: FieldSpec, files: Files) -> xr.DataArray:
    """Return the values of a table such as `{ along = "gap", values = [0.1, 0.2] }`."""
    rest = {key: value for key, value in table.items() if key != "along"}
    if "file" in rest:
        values = files.array(rest)
    elif is_grid(rest):  # repeats stay, since other values move with them
        values = np.round(grid(rest)) if spec.integer else grid(rest)
    elif [*rest] == ["values"]:
        values = rest["values"]
    else:
        raise InputError(f"beside along, give values, a file, or just one of {', '.join(GRIDS)}")
    array = array_along(table["along"], values)
    if array.ndim > 1 and not spec.vector:
        raise InputError(f"needs one number for each {table['along']}, not a list of them")
    return array


def is_grid(value: object) -> bool:
    return isinstance(value, dict) and len(value) == 1 and next(iter(value)) in GRIDS


def grid(table: dict[str, Any], whole: bool = False) -> np.ndarray:
    """Return the values of a table such as `{ geomspace = [1, 4, 32] }`.

    With `whole`, they are rounded and repeats are dropped.
    """
    ((name, arguments),) = table.items()
    if name == "range":
        counted = whole_range(arguments)
        _check_count(len(counted))
        return np.arange(counted.start, counted.stop, counted.step)
    if not _are_numbers(arguments) or len(arguments) != 3 or arguments[2] % 1:
        raise InputError(f"{name} takes [first, last, count], not {arguments!r:.80}")
    first, last, count = arguments
    _check_count(count)
    if name == "geomspace" and np.sign(first) * np.sign(last) <= 0:
        raise InputError(f"geomspace cannot reach or cross 0, as {first} to {last} would")
    values = getattr(np, name)(float(first), float(last), int(count))
    return np.array([*dict.fromkeys(np.round(values))]) if whole else values


def whole_range(arguments: Any) -> range:
    """Return Python's `range` for [start, stop] or [start, stop, step]. It leaves out `stop`."""
    if (
        not _are_numbers(arguments)
        or len(arguments) not in (2, 3)
        or any(number % 1 or abs(number) > 2**63 for number in arguments)
        or arguments[2:] == [0]
    ):
        raise InputError(
            "range takes whole numbers, [start, stop] or [start, stop, step], "
            f"not {arguments!r:.80}"
        )
    if not (counted := range(*map(int, arguments))):
        raise InputError(f"range {arguments} is empty")
    return counted


def _are_numbers(values: object) -> bool:
    return isinstance(values, list) and all(
        type(value) in (int, float) and -math.inf < value < math.inf for value in values
    )


def _check_count(count: float) -> None:
    if not 1 <= count <= MOST_POINTS:
        raise InputError(f"a grid has from 1 to {MOST_POINTS:,} points, not {count:,.0f}")
