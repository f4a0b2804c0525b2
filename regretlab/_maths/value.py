"""Type aliases for numbers and arrays, and the descriptors of classes that hold them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import jax
import numpy as np

# On the host this is a NumPy array over the cells of a sweep. Inside a round it is traced by JAX.
Array = np.ndarray | jax.Array
Numeric = float | Array
# An array that is None in games that lack it. Unlike `| None`, `| Any` lets code that knows its
# game read the array without first testing for None.
MaybeArray = jax.Array | Any
PyTree = Any  # arrays, in any nesting of tuples, lists and dicts
State = PyTree  # what a learner, metric or expert carries from one round to the next
Memory = PyTree  # what a regime carries from one round to the next

Given = TypeVar("Given")
Read = TypeVar("Read")


class _HasArray(Protocol):
    """Anything that converts to an array: those of NumPy, JAX, pandas and xarray, and scalars."""

    def __array__(self) -> np.ndarray: ...


# NumPy's `ArrayLike` would admit text, and so would a recursive alias.
Numbers = float | _HasArray | Sequence[float | _HasArray]
_Table = Numbers | Sequence[Numbers | Sequence[Numbers | Sequence[Numbers]]]


class Field(Generic[Given, Read]):
    """An annotation for a field that is given as one type, and read by methods as another.

    It is a descriptor only to a type checker. A method may also read a None, a `Tuned` or a `Decay`
    from the field, if the class allows them. `| Any` permits a test for those without requiring
    one.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Read | Any: ...

        def __set__(self, instance: object, value: Given | None) -> None: ...


class Number(Field[Numbers, Array]):
    """The annotation of a field that takes a number, or a sequence of numbers to sweep."""


class Vector(Field[_Table, Array]):
    """The annotation of a field whose one value is an array, as `field(vector=True)` declares."""


def forwarded(field: str, name: str) -> Any:
    """Return a property that reads the attribute `name` of the object held in a field."""
    return property(lambda self: getattr(getattr(self, field), name))
