"""Defines what every lecture figure is made of, and the `Reproduction` that it returns."""

import functools
import inspect
import io
import itertools
import numbers
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import IO, Any, NamedTuple, ParamSpec

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from regretlab._sweep.arguments import whole_numbers
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings
from regretlab.figures._checks import Check
from regretlab.plot._style import DPI, INK, SLIDE_SIZE, is_users, new_figure, restyle_lines, style

Parameters = ParamSpec("Parameters")
Data = Mapping[str, xr.Dataset]
Seeds = int | Sequence[int]
THEORY: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 1.2}
DOTTED: dict[str, Any] = {**THEORY, "linestyle": ":"}  # for a second theoretical line


class Panel:
    """One plot of a figure: a function that takes an Axes and then these arguments."""

    def __init__(self, draw: Callable[..., None], *arguments: object) -> None:
        self._draw, self._arguments = draw, arguments

    def __call__(self, ax: Axes) -> None:
        self._draw(ax, *self._arguments)


class Evidence(NamedTuple):
    """What the body of a figure returns."""

    panels: Sequence[Panel]
    data: Data
    checks: Sequence[Check]


@dataclass(frozen=True, repr=False)
class Reproduction:
    """A claim, with the picture and the numbers that test it.

    Attributes:
        title: The claim in a few words.
        claim: The claim in full, with its conditions.
        figure: The matplotlib figure. It is not held by pyplot, so it needs no closing.
        data: The datasets behind the picture, by name.
        checks: Each measured number beside its prediction.
        panels: For each plot of the figure, a function that draws it on the Axes that it is given.
    """

    title: str
    claim: str
    figure: Figure
    data: Data
    checks: tuple[Check, ...]
    panels: tuple[Callable[[Axes], None], ...] = ()

    @property
    def passed(self) -> bool:
        """Whether every check passed."""
        return all(check.passed for check in self.checks)

    def draw(self, panel: int | None = None, *, slide: bool = False) -> Figure:
        """Draw the figure, or one of its panels alone, with matplotlib's present settings.

        Args:
            panel: The panel's number, from 1 at the top left. By default all are drawn.
            slide: Whether to fill a slide, with type that can be read from the back of a room.

        Returns:
            A new matplotlib figure.

        Raises:
            InputError: There is no such panel, or several are asked for on a slide.
        """
        count = len(self.panels)
        if panel is None and not (slide and count > 1):
            return _drawn(self.panels, slide)
        if panel is None:
            raise InputError(f"a slide holds one panel: give panel= a number from 1 to {count}")
        if not isinstance(panel, numbers.Integral) or not 1 <= panel <= count:
            raise InputError(f"panel must be a number from 1 to {count}, not {panel!r:.80}")
        return _drawn([self.panels[panel - 1]], slide)

    def save(
        self,
        target: str | PathLike[str] | IO[bytes],
        *,
        panel: int | None = None,
        slide: bool = False,
        **options: Any,
    ) -> None:
        """Save the figure, or one of its panels, in the format that the file's suffix names.

        Args:
            target: A path, or a binary file.
            panel: The panel to save alone, as in `draw`. By default `figure` is saved.
            slide: Whether to draw it as a slide, as in `draw`.
            **options: Passed to matplotlib's `savefig`.
        """
        figure = self.draw(panel, slide=slide) if slide or panel is not None else self.figure
        with style(), usual_settings():
            figure.savefig(target, **{"dpi": resolution(), **options})

    def __repr__(self) -> str:
        return "\n".join([self.title, *map(str, self.checks)])

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.save(picture, format="png", dpi=100)
        return picture.getvalue()


def reproduces(
    title: str, claim: str
) -> Callable[[Callable[Parameters, Evidence]], Callable[Parameters, Reproduction]]:
    """Make a lecture figure from a function that returns its panels, data and checks.

    The figure's docstring and signature gain its claim and its return type, for `help()`.
    """

    def decorate(body: Callable[Parameters, Evidence]) -> Callable[Parameters, Reproduction]:
        @functools.wraps(body)
        def figure(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Reproduction:
            panels, data, checks = body(*args, **kwargs)
            return Reproduction(title, claim, _drawn(panels), data, tuple(checks), tuple(panels))

        returns = textwrap.indent(textwrap.fill(f"A `Reproduction` of this claim: {claim}"), "    ")
        figure.__doc__ = f"{inspect.getdoc(body) or title}\n\nReturns:\n{returns}"
        signature = inspect.signature(body).replace(return_annotation=Reproduction)
        figure.__signature__ = signature  # type: ignore[attr-defined]
        return figure

    return decorate


def _drawn(panels: Sequence[Callable[[Axes], None]], slide: bool = False) -> Figure:
    """Return a figure with the panels in rows of three, or four in a square."""
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = -(-len(panels) // columns)
    size = SLIDE_SIZE if slide else ({1: 6.6, 2: 10.0, 3: 12.0}[columns], 0.6 + 3.4 * rows)
    if len(panels) == 1 and not slide and is_users("figure.figsize"):
        size = tuple(mpl.rcParams["figure.figsize"])
    with style(slide):
        figure, axes = new_figure(rows, columns, size, squeeze=False)
        for ax, panel in itertools.zip_longest(axes.flat, panels):
            if panel is None:
                ax.remove()
            else:
                panel(ax)
        restyle_lines(figure, slide)
    return figure


def resolution() -> float:
    """Return the dots per inch of a saved picture."""
    return mpl.rcParams["savefig.dpi"] if is_users("savefig.dpi") else DPI


def even_rounds(rounds: int, steps: int) -> np.ndarray:
    """Return round 1, and the ends of `steps` equal steps up to the horizon."""
    horizon = whole_numbers("rounds", rounds, 1)
    return np.unique(np.linspace(0, horizon, steps + 1).round().clip(1).astype(int))


def log_rounds(first: int, last: int, count: int) -> np.ndarray:
    """Return up to `count` log-spaced rounds from `first` to `last`."""
    horizon = whole_numbers("rounds", last, 1)
    return np.unique(np.geomspace(min(first, last), horizon, count).round().astype(int))


def fitted_slope(x: ArrayLike, y: ArrayLike) -> float:
    """Return the least-squares slope of y on x, or NaN, which fails a check, if there is none."""
    across, up = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if np.unique(across).size < 2 or not np.isfinite(up).all():
        return np.nan
    return float(np.polyfit(across, up, 1)[0])


def log_slope(x: ArrayLike, y: ArrayLike) -> float:
    """Return the least-squares slope of ln y on ln x."""
    return fitted_slope(np.log(x), np.log(y))
