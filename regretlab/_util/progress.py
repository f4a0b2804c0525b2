"""Progress bars, drawn with rich. Work that ends quickly shows none, and does not import rich."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

QUIET_SECONDS, SECONDS_BETWEEN_FRAMES, FRAMES_BETWEEN_LINES = 2.0, 0.25, 120
_SPEED_WINDOW_SECONDS = 3_600  # the window is long because one chunk may take minutes
_BLANK = {"text/plain": ""}
_ONE_BAR = threading.Lock()  # two bars at once would overwrite each other


class Progress:
    """Counts the work that is done. Any thread may report to it."""

    def __init__(self, description: str, total: float) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.done_before = 0.0
        self.began, self.lock = time.monotonic(), threading.Lock()

    def advance(self, amount: float) -> None:
        with self.lock:
            self.done += amount

    def update(self, done: float, total: float) -> None:
        """Set the work done and the total. The first call gives the work done before this run."""
        with self.lock:
            self.done_before = self.done_before if self.total else done
            self.done, self.total = done, total


@contextmanager
def progress_bar(
    description: str, total: float = 0, shown: bool | None = True
) -> Iterator[Progress]:
    """Yield a `Progress`, shown as a bar in a terminal or notebook, and else as occasional lines.

    With `shown=None` it appears only in a terminal or notebook, and never in a log or a worker
    process.
    """
    progress = Progress(description, total)
    if shown is None:
        shown = (_has_notebook() or _has_terminal()) and multiprocessing.parent_process() is None
    if not (shown and _ONE_BAR.acquire(blocking=False)):
        yield progress
        return
    finished = threading.Event()

    def show() -> None:
        # A closed stream, or rich not being installed, must not interrupt the work.
        with suppress(OSError, ValueError, ImportError):
            if not finished.wait(QUIET_SECONDS):
                _show_until(finished, progress)

    thread = threading.Thread(target=show, daemon=True)
    try:
        thread.start()
        yield progress
    finally:
        finished.set()
        thread.join()
        _ONE_BAR.release()


def _has_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel")


def _has_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # stderr may be None, or closed
        return sys.stderr.isatty()
    return False


def _show_until(finished: threading.Event, progress: Progress) -> None:
    from rich import progress as rich_progress
    from rich.console import Console

    console = Console(stderr=True, force_jupyter=False)
    is_log = not (_has_notebook() or console.is_interactive)
    bar = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}:", markup=False),
        *([] if is_log else [rich_progress.BarColumn()]),
        rich_progress.TaskProgressColumn(),
        "in",
        rich_progress.TimeElapsedColumn(),
        "with",
        rich_progress.TimeRemainingColumn(),
        "left",
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        speed_estimate_period=_SPEED_WINDOW_SECONDS,
        get_time=time.monotonic,
    )
    task = bar.add_task(progress.description, total=None)
    bar.tasks[0].start_time = progress.began

    def frames() -> Iterator[object]:
        while not finished.wait(SECONDS_BETWEEN_FRAMES):
            # Set the work stored earlier directly, or rich would count it in its estimate of speed.
            bar.tasks[0].completed = max(bar.tasks[0].completed, progress.done_before)
            bar.update(task, completed=progress.done, total=progress.total or None)
            yield bar.make_tasks_table(bar.tasks)

    if _has_notebook():  # rich's own live display would need ipywidgets there
        output = sys.modules["IPython.display"].display(_BLANK, raw=True, display_id=True)
        for frame in frames():
            output.update(frame)
        output.update(_BLANK, raw=True)
    elif is_log:
        for frame in islice(frames(), FRAMES_BETWEEN_LINES, None, FRAMES_BETWEEN_LINES):
            with console.capture() as line:  # on a broken stderr, rich would close stdout too
                console.print(frame)
            print(line.get(), end="", file=sys.stderr, flush=True)
    else:
        with bar:
            for _ in frames():
                bar.refresh()
