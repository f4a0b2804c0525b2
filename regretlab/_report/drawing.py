"""Draws a report's pictures: in the pool's workers for a command, and otherwise in this process.

A command starts the workers' server before it loads anything else, so this module imports no heavy
library.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from regretlab._util import pool
from regretlab._util.context import temporarily_set

if TYPE_CHECKING:
    from regretlab._report.pictures import Drawing, Picture

_POOL: ContextVar[Executor | None] = ContextVar("pool", default=None)
_PRELOADED = ("regretlab._report.preload",)
_POOL_FAILURES = (BrokenExecutor, OSError, EOFError)  # as under a limit on processes or memory


@contextmanager
def workers_for_drawing() -> Iterator[None]:
    """Let `submit_picture` use the other cores, which load matplotlib in the meantime."""
    workers = pool.default_workers()
    is_embedded = "numpy" in sys.modules  # a user's script, which each worker would run again
    with ExitStack() as stack:
        if pool.HAS_SERVER and workers > 1 and not is_embedded:
            with suppress(*_POOL_FAILURES):
                executor = stack.enter_context(pool.process_pool(workers, _PRELOADED))
                stack.enter_context(temporarily_set(_POOL, executor))
        yield


def submit_picture(picture: Picture, portable: bool = True) -> Callable[[], Drawing]:
    """Start to draw a picture, and return a function that waits for the drawing.

    A worker gets it only if it is `portable`, which means cheap to send. Whatever the pool does not
    deliver is drawn in this process.
    """
    from regretlab._report.pictures import drawn

    executor, task = _POOL.get(), None
    # Once matplotlib is loaded, a user's module may have changed settings that workers lack.
    if executor and portable and callable(picture.draw) and "matplotlib" not in sys.modules:
        with suppress(*_POOL_FAILURES):
            task = executor.submit(drawn, picture)

    def wait() -> Drawing:
        if task:
            with suppress(*_POOL_FAILURES):
                return task.result()
        return drawn(picture)

    return wait
