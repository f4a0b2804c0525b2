"""Setting a context variable for the length of a block."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any


@contextmanager
def temporarily_set(variable: ContextVar[Any], value: object) -> Iterator[None]:
    """Give the variable this value inside the block, and its earlier one afterwards."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
