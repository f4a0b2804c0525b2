"""Places legends so that they lie within their figure, and take no room from the axes.

A figure that regretlab made grows to hold a legend below. On a caller's Axes the legend stays
inside the frame.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, BboxBase, ScaledTranslation

from regretlab.plot._style import GREY, MANAGED_FIGURES, size_of, wrapped

Entries = Sequence[tuple[Artist, str]]

_MOST_INSIDE = 8
_DROP = 0.5  # inches under the axes, to clear the x label
_HIGHEST_LOG_TOP = 1e60
_MOST_BAND, _MOST_BELOW = 0.4, 0.25  # shares of the height of a caller's Axes
_LETTER = 0.56  # a usual width, as a share of the size
_HANDLE_LETTERS, _FEWEST_LETTERS = 9, 10


def add_key(ax: Axes, label: str, **line: Any) -> None:
    """Add a legend entry that explains a kind of line, unless the Axes already has it."""
    if all(drawn.get_label() != label for drawn in ax.lines):
        line.setdefault("color", GREY)
        ax.add_line(Line2D([], [], **line, label=label, gid="key"))


def entries_of(ax: Axes) -> Entries:
    entries = zip(*ax.get_legend_handles_labels(), strict=True)
    return sorted(entries, key=lambda entry: is_key(entry[0]))


def is_key(handle: Artist) -> bool:
    return handle.get_gid() == "key"


def add_legend(ax: Axes, title: str | None = None, entries: Entries | None = None) -> None:
    """Add a legend in a free corner if there is one, and otherwise below or above the data."""
    if not (entries := entries_of(ax) if entries is None else entries):
        return
    ax.autoscale_view()
    if len(entries) <= _MOST_INSIDE:
        size = _font_sizes()[0 if _is_alone(ax) else 1]
        box = _make_legend(ax.legend, entries, title, size, loc="best").get_window_extent()
        if box.width < ax.bbox.width and box.height < ax.bbox.height and not _covers_data(ax, box):
            return
    if _is_alone(ax):
        add_legend_below(ax, title, entries)
    else:
        _add_above_the_data(ax, title, entries)


def add_legend_below(ax: Axes, title: str | None = None, entries: Entries | None = None) -> None:
    """Add a legend below the Axes if the figure can make room, and otherwise above the data."""
    if not (entries := entries_of(ax) if entries is None else entries):
        return
    figure = ax.figure.figure
    if figure.get_layout_engine() is not None:
        drop = ax.transAxes + ScaledTranslation(0, -_DROP, figure.dpi_scale_trans)
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": drop}
        legend = _fit_legend(partial(ax.legend, borderaxespad=0, **place), entries, title, ax.bbox)
        if _is_alone(ax):
            _grow_figure(figure, legend)
        if (
            figure in MANAGED_FIGURES
            or legend.get_window_extent().height < _MOST_BELOW * ax.bbox.height
        ):
            return
    _add_above_the_data(ax, title, entries)


def add_figure_legend(figure: Figure, title: str | None, entries: Entries) -> None:
    """Add one legend under all the panels of a figure that regretlab made."""
    make = partial(figure.legend, loc="outside lower center")
    _grow_figure(figure, _fit_legend(make, entries, title, figure.bbox.shrunk(0.96, 1)))


def _font_sizes() -> list[float]:
    """Return the size of a legend's text in points, and smaller ones for where room is short."""
    return [size_of("legend.fontsize") * (1 - step / 8.5) for step in range(4)]


def _is_alone(ax: Axes) -> bool:
    """Return whether regretlab made the figure, and it holds no other plot."""
    figure = ax.figure.figure
    return (
        figure in MANAGED_FIGURES and sum(a.get_label() != "<colorbar>" for a in figure.axes) == 1
    )


def _grow_figure(figure: Figure, legend: Legend) -> None:
    height = legend.get_window_extent().height / figure.dpi
    figure.set_figheight(figure.get_figheight() + height - MANAGED_FIGURES[figure])
    MANAGED_FIGURES[figure] = height


def _covers_data(ax: Axes, box: Bbox) -> bool:
    kinds = ("series", "fragile", "exact", "bound", "noise_free", "floor", "comparator")
    shown: list[Any] = [artist for artist in (*ax.lines, *ax.patches) if artist.get_gid() in kinds]
    paths = (artist.get_transform().transform_path(artist.get_path()) for artist in shown)
    return any(path.intersects_bbox(box, filled=False) for path in paths)


def _add_above_the_data(ax: Axes, title: str | None, entries: Entries) -> None:
    """Add a legend at the top of the Axes, and extend the y axis so that the data clear it."""
    make = partial(ax.legend, loc="upper left", borderaxespad=0.2)
    for size in _font_sizes()[1:]:
        legend = _fit_legend(make, entries, title, ax.bbox.shrunk(0.98, 1), size)
        if (band := legend.get_window_extent().height / ax.bbox.height + 0.02) <= _MOST_BAND:
            break
    bottom = ax.get_ylim()[0]
    to_data = ax.transAxes + ax.transData.inverted()
    top = to_data.transform((0, 1 / (1 - min(band, 1.5 * _MOST_BAND))))[1]
    if ax.get_yscale() != "linear":  # a tick beyond the top must still be a finite number
        top = min(top, max(_HIGHEST_LOG_TOP, ax.get_ylim()[1]))
    if abs(top) < float("inf"):
        ax.set_ylim(bottom, top, auto=None)


def _fit_legend(
    make: Callable[..., Legend],
    entries: Entries,
    title: str | None,
    room: BboxBase,
    size: float | None = None,
) -> Legend:
    """Make a legend in as few rows as the width of `room` allows, wrapping text that is wider."""
    size = size or _font_sizes()[0]
    letters = int(room.width / entries[0][0].figure.dpi * 72 / (size * _LETTER))
    longest = max(len(text) for _, text in entries)
    columns = max(1, letters // (longest + _HANDLE_LETTERS))
    while True:
        rows = -(-len(entries) // columns)
        columns = -(-len(entries) // rows)
        width = max(letters - _HANDLE_LETTERS, _FEWEST_LETTERS)
        fitted = [(handle, wrapped(text, width)) for handle, text in entries]
        legend = _make_legend(make, fitted, title and wrapped(title, letters), size, ncols=columns)
        if legend.get_window_extent().width <= room.width or width == _FEWEST_LETTERS:
            return legend
        legend.remove()
        columns, letters = (columns - 1, letters) if columns > 1 else (1, int(0.85 * letters))


def _make_legend(
    make: Callable[..., Legend], entries: Entries, title: str | None, size: float, **place: Any
) -> Legend:
    handles, labels = zip(*entries, strict=True)
    look = {"fontsize": size, "title_fontsize": size - 0.5, "handlelength": 3, "columnspacing": 1.2}
    return make(handles, labels, title=title, alignment="left", **look, **place)
