"""Garbage collector settings for the command line and its workers, never for a user's program."""

import atexit
import gc


def collect_rarely() -> None:
    """Keep the collector from walking over the libraries' objects as they load, and again at exit.

    This saves over a tenth of the time of a small replay.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
