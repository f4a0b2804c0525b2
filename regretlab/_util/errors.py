"""The errors and warnings that regretlab raises on purpose."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from difflib import get_close_matches
from os.path import basename

# During a public call, this maps (object, method name) to the context that `blame` runs it in.
METHOD_CONTEXT: ContextVar[Callable[[object, str], AbstractContextManager[None]] | None] = (
    ContextVar("method_context", default=None)
)


class InputError(ValueError):
    """The `ValueError` for a mistake in arguments, data or a user's class.

    Its message names the cause. The command line prints it without a traceback.
    """

    @staticmethod
    def unknown(what: str, name: object, known: Iterable[str]) -> "InputError":
        """Return the error for a `name` that is not in `known`, suggesting the closest one.

        `what` is the kind of thing named, such as "loss".
        """
        return unknown(what, name, known)


class ResultWarning(UserWarning):
    """The warning that results were computed, but may not mean what they seem to."""


def warn(message: str) -> None:
    """Issue a `ResultWarning` that points to the user's line, and not to one of regretlab."""
    frame, depth = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("regretlab.", "contextlib")):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, ResultWarning, stacklevel=depth)


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a `name` that is not in `known`, suggesting the closest one."""
    names = sorted(map(str, known))
    spelling = {known_name.lower(): known_name for known_name in names}
    nearest = get_close_matches(str(name).lower(), spelling, n=1)
    hint = f" Did you mean {spelling[nearest[0]]!r}?" if nearest else ""
    return InputError(f"unknown {what} {name!r}.{hint} Known: {', '.join(names) or 'none'}")


@contextmanager
def blame(owner: object, method: str) -> Iterator[None]:
    """Wrap a call to a user's method, and turn an exception into an `InputError` that names it."""
    context = METHOD_CONTEXT.get()
    try:
        with context(owner, method) if context else nullcontext():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        name, place = type(owner).__name__, _error_location(getattr(owner, method, None), error)
        raise InputError(
            f"{name}.{method} failed: {type(error).__name__}: {cause}{place}"
        ) from error


def _error_location(method: object, error: Exception) -> str:
    """Return the file and line of an error in a method, since the CLI prints no traceback."""
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    if code is None or isinstance(error, NotImplementedError):
        return ""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == code.co_filename]
    return f" ({basename(code.co_filename)}, line {lines[-1]})" if lines else ""
