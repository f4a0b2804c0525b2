"""Waits in short steps, since on Windows Ctrl-C cannot end a wait that has no timeout."""

from collections.abc import Collection
from concurrent.futures import Future, wait
from typing import Any, TypeVar

STEP_SECONDS = 0.5

T = TypeVar("T")


def wait_for(futures: Collection[Future[Any]]) -> None:
    """Wait until all the futures are done, or until one has failed or been cancelled."""
    while not all(future.done() for future in futures):
        done = wait(futures, STEP_SECONDS, "FIRST_EXCEPTION").done
        if any(future.cancelled() or future.exception() for future in done):
            return


def result_of(future: Future[T]) -> T:
    wait_for([future])
    return future.result()
