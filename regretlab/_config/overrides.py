"""Applies `--set KEY=VALUE` to a config, and writes the outcome as TOML to be stored."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from regretlab._util.errors import InputError, unknown

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_LABELLED = ("forecasters", "regimes")  # whose tables each get a header


def overridden(text: str, overrides: Sequence[str]) -> str:
    """Return a config's text with these keys set. Any override rewrites it without its comments."""
    if not overrides:
        return text
    config = tomllib.loads(text)
    for override in overrides:
        try:
            _set_key(config, *_parse_override(override))
        except InputError as error:
            raise InputError(f"--set {override:.80}: {error}") from None
    return "\n".join(_toml_lines(config, ())) + "\n"


def _parse_override(override: str) -> tuple[list[str], Any]:
    """Return the parts of the dotted key, and the value, which is text unless it parses as TOML."""
    for equals in re.finditer("=", override):  # a quoted label may hold one too
        key, text = override[: equals.start()], override[equals.end() :]
        if "\n" not in key and (path := _key_parts(key)):
            with suppress(tomllib.TOMLDecodeError):
                if len(parsed := tomllib.loads(f"value = {text}")) == 1:
                    return path, parsed["value"]
            return path, text
    raise InputError(
        "write KEY=VALUE, as in regime.experts=32. A label with spaces needs its quotes, as in "
        """'regimes."slow drift".experts=32'"""
    )


def _key_parts(key: str) -> list[str]:
    path: list[str] = []
    with suppress(tomllib.TOMLDecodeError):
        table = tomllib.loads(f"{key} = 0")
        while isinstance(table, dict) and table:
            ((name, table),) = table.items()
            path.append(name)
    return path


def _set_key(config: dict[str, Any], path: list[str], value: Any) -> None:
    """Set the value at a dotted key.

    Only a `kind` may begin a new inner table, so that a misspelt label cannot add a forecaster.
    """
    table = config
    for depth, name in enumerate(path[:-1]):
        if name not in table and depth and path[depth + 1 :] != ["kind"]:
            problem = unknown("key", name, table)
            raise InputError(f"{problem}. To add a table, first set its kind, or set it to {{}}")
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{'.'.join(path[: depth + 1])} is a value, and has no keys to set")
    table[path[-1]] = value


def _toml_lines(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    """Yield a table's values, and then its tables, which keep their order."""
    has_headers = not path or (len(path) == 1 and path[0] in _LABELLED)
    inner = {k: value for k, value in table.items() if has_headers and isinstance(value, dict)}
    if path and (len(inner) < len(table) or not table):
        yield f"\n[{'.'.join(map(_key_text, path))}]"
    yield from (_entry(key, value) for key, value in table.items() if key not in inner)
    for key, value in inner.items():
        yield from _toml_lines(value, (*path, key))


def _entry(key: str, value: object) -> str:
    return f"{_key_text(key)} = {_value_text(value)}"


def _key_text(key: str) -> str:
    return key if _BARE_KEY.fullmatch(key) else _value_text(key)


def _value_text(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entry(*item) for item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value_text, value))}]"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return str(value)  # a number, inf, nan or a date, which Python writes as TOML does
