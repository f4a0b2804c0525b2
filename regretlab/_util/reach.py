"""Detects changes to users' code and to the values that it reads, without tracing it again.

Following every object that the code can reach is much faster than tracing. An *edition* is a number
for one state of all those objects. A trace made in one edition may be reused in that edition, and
in no other.
"""

import builtins
import dataclasses
import dis
import inspect
import itertools
import operator
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache, partial, partialmethod
from types import CodeType, FunctionType, GenericAlias, MethodType, ModuleType, UnionType
from typing import Any, Generic, Literal, NamedTuple

import jax
import numpy as np

# "Pure" libraries are those that nobody edits, and whose functions read no outside state.
_PURE = re.compile(
    r"(jax|optax|numpy(?!\.random)|scipy(?!\.(stats|io))|builtins|math|numbers|enum|re|difflib|dis"
    r"|collections|contextlib|dataclasses|_?functools|inspect|itertools|_?operator|posixpath"
    r"|traceback|types|typing|warnings|regretlab\._util\.(errors|jax_settings))(\.|$)"
)
_is_pure_name = lru_cache(maxsize=None)(_PURE.match)
_IMPURE = {"__import__", "eval", "exec", "globals", "input"}
_IMPURE |= {"load", "loadtxt", "genfromtxt", "fromfile", "memmap", "config"}
_CONSTANT = (
    *(str, bytes, int, float, complex, range, type(None), type(...), type(NotImplemented)),
    *(np.generic, np.dtype, np.ufunc, jax.Array, CodeType, GenericAlias, UnionType, re.Pattern),
    *(type(dataclasses.MISSING), type(Literal[0])),
    type(inspect.Arguments.args),  # a named tuple's field
)
# The library types whose instances can be watched, by these attributes.
_WATCHED_ATTRIBUTES: dict[Any, tuple[str, ...]] = {
    **dict.fromkeys([object, tuple, Generic], ()),
    **dict.fromkeys([partial, partialmethod], ("func", "args", "keywords")),
    MethodType: ("__self__", "__func__"),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    property: ("fget",),
    cached_property: ("func",),
    type(lru_cache(abs)): ("__wrapped__",),
    type(jax.jit(abs)): ("__wrapped__",),
    jax.custom_jvp: ("fun", "jvp"),
}
_GENERATED = ("__repr__", "_make")  # dataclasses and named tuples generate these
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_MOST_PARTS, _MOST_RECORDED = 10_000, 50_000
_EDITIONS = itertools.count(1)


def new_edition() -> int:
    return next(_EDITIONS)


class _Entry(NamedTuple):
    value: Any  # kept alive, so that no other object takes its id
    parts: list[Any]
    changeable: list[Any]  # those of its parts that must be watched in turn


class _Snapshot:
    """Every watched object as it was last seen. A change to any of them starts a new edition."""

    def __init__(self) -> None:
        self.entries: dict[int, _Entry] = {}
        self.edition = new_edition()
        self.lock = threading.Lock()

    def update(self, entries: dict[int, _Entry]) -> None:
        with self.lock:
            if any(self.entries.get(key, entry) is not entry for key, entry in entries.items()):
                self.edition = new_edition()
            self.entries.update(entries)


_snapshot = _Snapshot()


class Reach:
    """Finds the edition of some code by following its attributes, closures and globals.

    One instance serves one call of a public function. The code is assumed not to change during that
    call, so each object is visited only once.
    """

    def __init__(self) -> None:
        global _snapshot
        if len(_snapshot.entries) > _MOST_RECORDED:
            _snapshot = _Snapshot()
        self.snapshot, self.call_edition = _snapshot, new_edition()
        self.watched: set[int] = set()
        self.unwatchable: dict[int, Any] = {}

    def edition(self, owner: object) -> int:
        """Return the edition of the code that `owner` holds.

        If the code reaches something that cannot be watched, such as a file, every public call
        gets a new edition.
        """
        return (
            self.snapshot.edition if all(map(self._watch, _code_in(owner))) else self.call_edition
        )

    def _watch(self, root: object) -> bool:
        """Add all that `root` reaches to the snapshot, and return whether that was possible."""
        if id(root) in self.watched:
            return True
        if id(root) not in self.unwatchable:
            with suppress(Exception):  # inspecting an arbitrary object may raise
                if (entries := self._walk(root)) is not None:
                    self.snapshot.update(entries)
                    self.watched.update(entries)
                    return True
        self.unwatchable[id(root)] = root
        return False

    def _walk(self, root: object) -> dict[int, _Entry] | None:
        """Return an entry for each object that `root` reaches, or None if one cannot be watched."""
        entries: dict[int, _Entry] = {}
        pending = _changeable([root])
        while pending:
            if (key := id(value := pending.pop())) in entries or key in self.watched:
                continue
            parts, entry = _parts_of(value), self.snapshot.entries.get(key)
            if parts is None or len(parts) + len(entries) > _MOST_PARTS:
                return None
            if entry is None or not _same_parts(parts, entry.parts):
                entry = _Entry(value, parts, _changeable(parts))
            entries[key] = entry
            pending += entry.changeable
        return entries


def unwatchable_objects(owner: object) -> Iterator[Any]:
    """Yield the objects that `owner` reaches and whose contents cannot be inspected."""
    pending, visited = list(_code_in(owner)), dict[int, Any]()
    while pending and len(visited) < _MOST_PARTS:
        if id(value := pending.pop()) not in visited:
            visited[id(value)], parts = value, None
            with suppress(Exception):
                parts = _parts_of(value)
            if parts is None:
                yield value
            else:
                pending += _changeable(parts[:_MOST_PARTS])


def _code_in(value: Any, static: bool = False) -> Iterator[Any]:
    """Yield the classes and static values in nested parameters. Traced arrays are left out."""
    if (specs := getattr(type(value), "_specs", None)) is not None:
        yield type(value)
        for name, item in vars(value).items():
            yield from _code_in(item, static or name not in specs or specs[name].static)
    elif type(value) is tuple or (isinstance(value, list | tuple | dict) and not static):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _code_in(item, static)
    elif not isinstance(value, _CONSTANT) and (static or not hasattr(value, "__array__")):
        yield value


def _changeable(values: list[Any]) -> list[Any]:
    return [value for value in values if not (isinstance(value, _CONSTANT) or _is_pure(value))]


def _same_parts(now: list[Any], then: list[Any]) -> bool:
    if len(now) != len(then):
        return False
    copied = len(now) == 1 and type(now[0]) is type(then[0]) is bytes  # an array's contents
    return now == then if copied else all(map(operator.is_, now, then))


def _is_pure(value: Any) -> bool:
    """Return whether a value is a pure library or one of its exports.

    A library's wrapper around other code, such as a jitted function, is not.
    """
    home = inspect.getmodule(value) if callable(value) or isinstance(value, ModuleType) else None
    if home is None or not _is_pure_name(home.__name__):
        return False
    name = str(getattr(value, "__name__", ""))
    return value is home or (name not in _IMPURE and value is vars(home).get(name))


def _parts_of(value: Any) -> list[Any] | None:
    """Return the objects that a value now holds, or None if they cannot be inspected.

    A random generator's state is an example of the latter.
    """
    kind = type(value)
    if kind is FunctionType:
        parts = [_resolve_global(value.__globals__, path) for path in _global_paths(value.__code__)]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is not yet filled
                parts.append(cell.cell_contents)
        defaults = *(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()
        return [*parts, value.__code__, *defaults, *vars(value).values()]
    if kind in (tuple, list, set, frozenset):
        return list(value)
    if kind is dict:
        return [*value, *value.values()]
    if kind in _WATCHED_ATTRIBUTES:
        return [getattr(value, name) for name in _WATCHED_ATTRIBUTES[kind]]
    if kind is np.ndarray and value.size <= _MOST_PARTS and value.dtype != object:
        return [repr(value.shape).encode() + value.tobytes()]
    if kind is type:
        members = (
            part
            for name, part in vars(value).items()
            if name not in _GENERATED and (name[:2] != "__" or type(part) is FunctionType)
        )
        return [*value.__bases__, *members]
    if kind is ContextVar:
        return [value.get(None)]
    others = (base for base in kind.__mro__ if base not in _WATCHED_ATTRIBUTES)
    if any(_is_written_in_c(base) or _is_pure_name(base.__module__) for base in others):
        return None
    held = [
        getattr(value, name) for base in kind.__mro__ for name in _WATCHED_ATTRIBUTES.get(base, ())
    ]
    items = value if isinstance(value, tuple) else ()
    return [kind, *held, *items, *getattr(value, "__dict__", {}).values()]


def _is_written_in_c(kind: type) -> bool:
    made_in_c = inspect.isbuiltin(vars(kind).get("__new__"))  # as `random.Random`'s base is
    return made_in_c or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def _resolve_global(namespace: dict[str, Any], path: tuple[str, ...]) -> Any:
    """Return what a dotted name refers to, following attributes only through modules.

    For an export of a pure library, the library itself is returned.
    """
    value = namespace[path[0]] if path[0] in namespace else vars(builtins).get(path[0])
    for name in path[1:]:
        if not isinstance(value, ModuleType):
            break
        module, value = value, getattr(value, name, None)
        if _is_pure_name(module.__name__) and not (
            name in _IMPURE or isinstance(value, ModuleType)
        ):
            return module
    return value


@lru_cache(maxsize=4096)
def _global_paths(code: CodeType) -> tuple[tuple[str, ...], ...]:
    """Return the dotted names that start at a global, such as ("np", "random", "rand")."""
    paths: list[tuple[str, ...]] = []
    dotted = False
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
            paths.append(("__import__" if step.opname == "IMPORT_NAME" else step.argval,))
            dotted = True
        elif dotted and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            paths[-1] += (step.argval,)
        elif step.opname != "EXTENDED_ARG":
            dotted = False
    inner = (
        path for each in code.co_consts if type(each) is CodeType for path in _global_paths(each)
    )
    return tuple({*paths, *inner})
