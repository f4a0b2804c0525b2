"""Decides from a field's type annotation whether the field is static or is traced by JAX."""

import builtins
import inspect
import typing
from collections import ChainMap, defaultdict
from collections.abc import Callable
from enum import Enum
from numbers import Integral
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Final, Literal, NamedTuple, Union, get_args, get_origin


class StaticKind(NamedTuple):
    """What the annotation of a static field says about its values."""

    integer: bool = False
    choices: tuple[Any, ...] = ()


def static_kind(cls: type, name: str, annotation: Any) -> StaticKind | None:
    """Return what an annotation says of a static field, or None if the field is to be traced.

    In a union, the first type other than None decides.
    """
    first, *others = _union_members(_evaluate_annotation(cls, name, annotation)) or [Any]
    kind = get_origin(first) or first
    if kind is Literal:
        closed = all(get_origin(other) is Literal for other in others)
        return StaticKind(choices=sum(map(get_args, (first, *others)), ()) if closed else ())
    if not isinstance(kind, type):
        return None
    if kind is Callable or issubclass(kind, bool | str | Enum):
        return StaticKind()
    return StaticKind(integer=True) if issubclass(kind, Integral) else None


def _union_members(annotation: Any) -> list[Any]:
    """Return the types in an annotation other than None, with unions and aliases unwrapped."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return [member for argument in arguments for member in _union_members(argument)]
    if origin in (Annotated, Final):
        return _union_members(arguments[0])
    if inner := getattr(annotation, "__supertype__", None) or getattr(
        annotation, "__value__", None
    ):
        return _union_members(inner)  # a `NewType`, or the alias of a `type` statement
    return [] if annotation is NoneType else [annotation]


def _evaluate_annotation(cls: type, name: str, annotation: Any) -> Any:
    """Return an annotation as a type, evaluating a string in the module where it was written.

    Annotations are strings under `from __future__ import annotations`.
    """
    declaring_class = next(base for base in cls.__mro__ if name in inspect.get_annotations(base))
    scope = getattr(inspect.getmodule(declaring_class), "__dict__", {})
    # A name that is imported only under TYPE_CHECKING does not exist at run time.
    missing_names = defaultdict[str, Any](lambda: Any)
    names = ChainMap(scope, vars(builtins), vars(typing), missing_names)
    try:
        holder = SimpleNamespace(__annotations__={name: annotation})
        return typing.get_type_hints(holder, {}, names)[name]
    except (AttributeError, SyntaxError, TypeError):  # it uses a missing name, or is free text
        return (
            _evaluate_annotation(cls, name, head)
            if (head := _without_last_part(annotation))
            else Any
        )


def _without_last_part(annotation: Any) -> str:
    """Return a string annotation up to its last `[` or `|`, as only the rest may be unreadable."""
    return annotation[: max(*map(annotation.rfind, "[|"), 0)] if isinstance(annotation, str) else ""
