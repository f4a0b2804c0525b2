"""Gives each regime of a result a panel, under one legend."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regretlab._analysis.results import Datasets, Leaf, Result, by_regime, leaves
from regretlab._analysis.selection import in_regime
from regretlab._util.errors import InputError
from regretlab.plot._legend import (
    add_figure_legend,
    add_legend,
    add_legend_below,
    entries_of,
    is_key,
)
from regretlab.plot._looks import reserve
from regretlab.plot._style import MANAGED_FIGURES, SIZE, plain, style, wrapped

Where = Axes | Sequence[Axes] | np.ndarray | None
Drawing = Callable[[Axes], str | None]  # returns the title of its legend
Prepare = Callable[[Datasets], Drawing]  # takes one regime's results

MOST_PANELS = 36
_PANEL = (3.7, 2.9)  # inches
_TITLE_LETTERS_PER_INCH = 12
_TITLE_LINE = 0.17  # inches


def new_panels(
    count: int, size: tuple[float, float] | None = None, make: Callable[..., Figure] = Figure
) -> list[Axes]:
    """Return the Axes of a new figure, which a legend may enlarge. `size` is for a lone panel."""
    columns = 2 if count == 4 else min(count, 3 if count <= 9 else 4)
    rows = -(-count // columns)
    size = (size or SIZE) if count == 1 else (_PANEL[0] * columns, _PANEL[1] * rows)
    with style():
        figure = make(figsize=size, layout="constrained")
        MANAGED_FIGURES[figure] = 0.0
        grid = figure.add_gridspec(rows, columns)
        return [figure.add_subplot(grid[place]) for place in range(count)]


def in_panels(
    result: Result,
    chosen: dict[Leaf, xr.Dataset],
    prepare: Prepare | list[Prepare],
    ax: Where,
    below: bool = False,
) -> Any:
    """Draw the `chosen` part of a result, with a panel for each regime and each `prepare`.

    Every drawing is prepared first, so that an error opens no figure. `below` puts legends under
    the panels, for plots with no free corner. It returns the Axes, or an array of several.
    """
    regimes = by_regime(chosen)
    ways = prepare if isinstance(prepare, list) else [prepare]
    names = [regime for regime in regimes for _ in ways]
    if len(names) > MOST_PANELS:
        what = "regimes" if len(ways) == 1 else "panels"
        raise InputError(
            f"that is {len(names)} {what}, and a plot takes {MOST_PANELS}: pick with regime="
        )
    drawings = []
    for regime, datasets in regimes.items():
        with in_regime(regime):
            drawings += [way(datasets) for way in ways]
    axes = _checked_axes(ax, names)
    titles = []
    for regime, drawing, panel in zip(names, drawings, axes, strict=True):
        reserve(panel.figure.figure, (leaf.forecaster for leaf in leaves(result)))
        titles.append(drawing(panel))
        if regime:
            _add_regime_title(panel, regime)
    place = add_legend_below if below else add_legend
    if len(axes) == 1:
        place(axes[0], titles[0])
        return axes[0]
    _share_legend(axes, titles, place)
    _make_room(axes, below)
    return np.array(axes, object)


def _checked_axes(given: Where, regimes: list[str]) -> list[Axes]:
    if given is None:  # the figure belongs to pyplot, so that notebooks and `show` display it
        from matplotlib import pyplot

        return new_panels(len(regimes), make=pyplot.figure)
    axes = np.ravel(np.asarray(given, object)).tolist()
    if not all(isinstance(ax, Axes) for ax in axes):
        raise InputError(f"ax must be a matplotlib Axes, or several, not {given!r:.80}")
    if len(axes) < len(regimes) > len(set(regimes)):
        raise InputError(f"each parameter needs an Axes: give {len(regimes)} as ax, or name one")
    if len(axes) < len(regimes):
        raise InputError(
            f"each regime needs its own Axes: give {len(regimes)} as ax, or regime= one of "
            + ", ".join(regimes)
        )
    return axes[: len(regimes)]


def _add_regime_title(ax: Axes, regime: str) -> None:
    """Put the regime's label above any title that the drawing gave."""
    letters = max(12, int(ax.bbox.width / ax.figure.dpi * _TITLE_LETTERS_PER_INCH))
    lines = [wrapped(text, letters) for text in (plain(regime), ax.get_title("left")) if text]
    ax.set_title("", loc="left")
    ax.set_title("\n".join(lines), loc="center")


def _share_legend(axes: list[Axes], titles: list[str | None], place: Callable[..., None]) -> None:
    """Put the entries that all panels share in one legend, and the others in their panels."""
    each = [{text: handle for handle, text in entries_of(ax)} for ax in axes]
    every = {text: handle for handles in reversed(each) for text, handle in handles.items()}
    texts = list(dict.fromkeys(text for handles in each for text in handles))
    shared = [t for t in texts if is_key(every[t]) or all(t in handles for handles in each)]
    common = sorted(((every[text], text) for text in shared), key=lambda entry: is_key(entry[0]))
    title = titles[0] if len(set(titles)) == 1 and common else None
    figure = axes[0].figure.figure
    is_ours = figure in MANAGED_FIGURES
    if is_ours and common:
        add_figure_legend(figure, title, common)
    for ax, handles, panel_title in zip(axes, each, titles, strict=True):
        entries = [(handle, text) for text, handle in handles.items() if text not in shared]
        if ax is axes[0] and not is_ours:
            place(ax, panel_title, entries + common)
        elif entries:
            place(ax, None if title else panel_title, entries)
        elif panel_title and not title:
            ax.set_title(f"{ax.get_title()}\n{panel_title.replace('; ', chr(10))}", loc="center")
        spec = ax.get_subplotspec()
        if is_ours and spec and not spec.is_first_col() and ax.get_ylabel() == axes[0].get_ylabel():
            ax.set_ylabel("")


def _make_room(axes: list[Axes], below: bool) -> None:
    """Enlarge a figure that regretlab made, to fit long titles and legends under its panels."""
    figure, spec = axes[0].figure.figure, axes[0].get_subplotspec()
    if figure in MANAGED_FIGURES and spec:
        legends = [legend for ax in axes if below and (legend := ax.get_legend())]
        inches = max((one.get_window_extent().height for one in legends), default=0) / figure.dpi
        inches += _TITLE_LINE * max(ax.get_title().count("\n") for ax in axes)
        figure.set_figheight(figure.get_figheight() + inches * spec.get_gridspec().nrows)
