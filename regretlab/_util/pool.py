"""The pool of worker processes that draws figures, since drawing holds the interpreter's lock.

Forking a process in which JAX has started can hang. So workers are forked from a server, which is a
fresh interpreter, or are spawned on systems other than Linux. Either way each worker imports the
main module again, so only the command line uses the pool.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import forkserver

from regretlab._util.garbage import collect_rarely
from regretlab._util.host import cores

HAS_SERVER = sys.platform == "linux"
_MOST_WORKERS = 4  # each holds its own libraries, and a simulation already uses every core


def default_workers() -> int:
    return min(cores(), _MOST_WORKERS)


@contextmanager
def process_pool(workers: int, preloaded: Sequence[str] = ()) -> Iterator[ProcessPoolExecutor]:
    """Yield a pool whose waiting tasks are cancelled when the context ends.

    The server, if there is one, at once begins to import the `preloaded` modules for all workers.
    """
    if HAS_SERVER:
        _start_server(preloaded)
    context = multiprocessing.get_context("forkserver" if HAS_SERVER else "spawn")
    pool = ProcessPoolExecutor(workers, context, _prepare_worker)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_server(preloaded: Sequence[str]) -> None:
    forkserver.set_forkserver_preload([*preloaded])
    # The server must find the modules that this process finds, and no others in the current folder.
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
    environment = os.environ.copy()
    on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_IGN)  # or Ctrl-C prints a traceback
    try:
        os.environ.update(paths)
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, on_ctrl_c)
        for name in paths:
            del os.environ[name]
        os.environ.update(environment)


def _prepare_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that Ctrl-C ends it without a traceback
    collect_rarely()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """End this worker if the command is killed, as it would otherwise wait for tasks for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
