"""Finds which methods a class defines, and refuses those that would never run.

A method may have a simple form and a general one, such as `update` and `learn`. Games call only the
general form, and its default calls the simple one. So a simple form never runs in a class that
writes or inherits its own general form, and such a class is refused when it is defined.
"""

import inspect
import math

from regretlab._util.errors import InputError


def defining_class(cls: type, name: str) -> type | None:
    """Return the most derived class that defines a method, or None.

    The protocols' default methods do not count, and nor does a field of that name.
    """
    for base in cls.__mro__:
        is_protocol = base.__module__.startswith(f"{__package__}.")
        if name in vars(base) and name not in inspect.get_annotations(base) and not is_protocol:
            return base
    return None


def defines(cls: type, name: str) -> bool:
    """Return whether a class, or a parent other than the protocols, defines a method."""
    return defining_class(cls, name) is not None


def definition_depth(cls: type, name: str) -> float:
    """Return the place in the MRO of the class that defines a method, or infinity if none does."""
    base = defining_class(cls, name)
    return math.inf if base is None else cls.__mro__.index(base)


def refuse(cls: type, name: str, reason: str) -> None:
    """Raise `InputError` if the class defines this method, giving the reason why it cannot run."""
    if defines(cls, name):
        raise InputError(f"{cls.__name__}.{name} would never run, as {reason}")


def refuse_bypassed(cls: type, simple: str, general: str, template: str) -> None:
    """Refuse a simple method that is defined with the general one, or over an inherited one.

    `template` is sample code for the error message, which shows how to write the general method.
    """
    if general in cls._specs:  # type: ignore[attr-defined]
        raise InputError(f"{cls.__name__}.{general} is a method that games call: rename the field")
    if (base := defining_class(cls, general)) is None:
        return
    reason = f"{base.__name__}.{general} takes its place"
    if defining_class(cls, simple) is base:
        refuse(cls, simple, f"{reason}: keep only one of the two, or rename a helper")
    if definition_depth(cls, simple) < definition_depth(cls, general):
        refuse(cls, simple, f"{reason}. Write that method instead, starting from:\n{template}")
