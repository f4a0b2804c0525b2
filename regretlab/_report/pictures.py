"""Describes pictures without importing matplotlib, so that any process can draw them later."""

import pkgutil
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from regretlab._analysis.intervals import FEW_SEEDS
from regretlab._util.errors import InputError, ResultWarning

_T = TypeVar("_T")
_FRAGILE = "In places a few seeds carry a mean, so its interval is wide."


class Picture(NamedTuple):
    """A figure that is yet to be drawn."""

    name: str  # of its files in figures/, once made safe
    caption: str
    draw: "Callable[..., Any] | Drawing"  # a function of `ax`, or a stored drawing
    size: tuple[float, float] | None = None
    panels: int = 1  # if more, `ax` is a list of them


class Drawing(NamedTuple):
    """A picture's rendered files."""

    caption: str  # or, if there are no files, why not
    files: dict[str, bytes]  # by suffix


def deferred(function: str, *arguments: Any, **options: Any) -> Callable[..., Any]:
    """Return a `partial` of a function in regretlab that only the process that draws will import.

    Importing matplotlib too would add a tenth to the time of a small command.
    """
    return partial(_call, f"regretlab.{function}", *arguments, **options)


def _call(function: str, /, *arguments: Any, **options: Any) -> Any:
    return pkgutil.resolve_name(function)(*arguments, **options)


def drawn(picture: Picture) -> Drawing:
    """Render a picture. A warning goes into its caption, and an InputError omits only this one."""
    if isinstance(picture.draw, Drawing):
        return picture.draw
    from regretlab.plot._panels import new_panels
    from regretlab.plot._style import rendered

    axes = new_panels(picture.panels, picture.size)
    try:
        _, caveats = with_caveats(picture.draw, ax=axes if picture.panels > 1 else axes[0])
    except InputError as error:
        return Drawing(f"The figure {picture.name} is left out: {error}.", {})
    return Drawing(" ".join([picture.caption, *caveats]), rendered(axes[0].figure.figure))


def with_caveats(
    function: Callable[..., _T], *arguments: Any, **options: Any
) -> tuple[_T, list[str]]:
    """Call a function, and return its result with a caveat if a few seeds carry a mean."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResultWarning)
        result = function(*arguments, **options)
    is_fragile = any(str(warning.message).startswith(FEW_SEEDS) for warning in caught)
    return result, [_FRAGILE] if is_fragile else []
