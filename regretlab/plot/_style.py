"""The look that all of regretlab's figures share: colours and sizes.

It gives way to the settings that the user has changed, and leaves matplotlib's as they were.
"""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib as mpl
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D

from regretlab._analysis.colours import PALETTE

BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = PALETTE
INK, GREY, GRID = "#222222", "#777777", "#E6E6E6"
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
COLOUR_MAP = "viridis"
BAND_OPACITY = 0.2
SIZE, SLIDE_SIZE = (6.0, 3.8), (11.2, 6.3)  # inches
DPI = 160
MANAGED_FIGURES: WeakKeyDictionary[Figure, float] = WeakKeyDictionary()  # inches added for a legend

_LOOK: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": GRID,
    "image.cmap": COLOUR_MAP,
    "legend.edgecolor": "none",
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default Type 3
    "svg.hashsalt": "regretlab",  # so that equal figures give equal files
}
# `plain` relies on these, and the labels hold Greek letters as text.
_REQUIRED = {"text.parse_math": True, "text.usetex": False}
_TYPE = {  # as shares of font.size
    "axes.titlesize": 1,
    "axes.labelsize": 1,
    "legend.fontsize": 0.85,
    "xtick.labelsize": 0.9,
    "ytick.labelsize": 0.9,
}
_SLIDE_SCALE = 2
_SCALED_ON_A_SLIDE = (
    *("lines.linewidth", "lines.markersize", "lines.markeredgewidth", "axes.linewidth"),
    *(f"{axis}tick.major.{part}" for axis in "xy" for part in ("size", "width", "pad")),
    *("axes.labelpad", "axes.titlepad"),
    *("figure.constrained_layout.h_pad", "figure.constrained_layout.w_pad"),
)
_UNUSED_IN_A_PDF = {"GDEF", "GPOS", "GSUB", "MATH", "kern", "post"}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def is_users(setting: Any) -> bool:
    """Return whether a setting differs from matplotlib's default, so that it is to be kept."""
    return bool(mpl.rcParams[setting] != mpl.rcParamsDefault[setting])


@contextmanager
def style(slide: bool = False) -> Iterator[None]:
    """Apply regretlab's matplotlib style, as a context or as the decorator `@style()`.

    On a `slide`, type and lines are twice as large, or as the user has them if that is larger.

    `rc_context` would also undo what a notebook's backend sets as it starts, on the first figure,
    and no later figure would be displayed.
    """
    sizes = {name: share * mpl.rcParams["font.size"] for name, share in _TYPE.items()}
    settings: dict[Any, Any]
    settings = {name: value for name, value in (_LOOK | sizes).items() if not is_users(name)}
    settings |= _REQUIRED | (_slide_settings() if slide else {})
    before = {name: mpl.rcParams[name] for name in settings}
    mpl.rcParams.update(settings)
    try:
        yield
    finally:
        mpl.rcParams.update(before)


def _slide_settings() -> dict[Any, float]:
    font = max(_SLIDE_SCALE * mpl.rcParamsDefault["font.size"], mpl.rcParams["font.size"])
    least: dict[Any, float] = {name: share * font for name, share in _TYPE.items()}
    usual = {**mpl.rcParamsDefault, **_LOOK}
    least |= {name: _SLIDE_SCALE * usual[name] for name in _SCALED_ON_A_SLIDE}
    users = {name: size_of(name) for name in least if is_users(name)}
    return {"font.size": font} | {
        name: max(size, users.get(name, 0)) for name, size in least.items()
    }


def size_of(setting: Any) -> float:
    """Return a setting's size as a number, even if it is a word such as "large"."""
    size = mpl.rcParams[setting]
    return FontProperties(size=size).get_size() if isinstance(size, str) else size


def restyle_lines(figure: Figure, slide: bool) -> None:
    """Adapt the lines that set their colour or width explicitly to the style that is in force.

    Lines in `INK` take the colour of the text, so that they show on a dark background. On a slide,
    widths and markers grow as the default ones do.
    """
    ticks = {line for ax in figure.axes for axis in (ax.xaxis, ax.yaxis) for line in axis.findobj()}
    for line in figure.findobj(lambda artist: artist not in ticks):
        if not isinstance(line, Line2D):
            continue
        if is_users("text.color") and mpl.colors.same_color(line.get_color(), INK):
            line.set_color(mpl.rcParams["text.color"])
        if slide and line.get_linewidth() != mpl.rcParams["lines.linewidth"]:
            line.set_linewidth(_SLIDE_SCALE * line.get_linewidth())
        if slide and line.get_markersize() != mpl.rcParams["lines.markersize"]:
            line.set_markersize(_SLIDE_SCALE * line.get_markersize())


def plain(text: object) -> str:
    """Escape text so that matplotlib shows it unchanged.

    Dollars would start mathematics, and a leading underscore would hide a legend's entry.
    """
    escaped = str(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def wrapped(text: str, letters: int) -> str:
    """Wrap text that `plain` has escaped, without splitting an escaped dollar or "name = value"."""
    if len(text) <= letters:
        return text
    lines = textwrap.fill(text.replace(r"\$", "\0").replace(" = ", "\1=\1"), max(letters, 1))
    return lines.replace("\0", r"\$").replace("\1", " ")


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **subplots: Any
) -> tuple[Figure, Any]:
    """Return a styled figure and its Axes. It is unknown to pyplot, so it need not be closed."""
    with style():
        figure = Figure(size or (SIZE[0] * columns, SIZE[1] * rows), layout="constrained")
        return figure, figure.subplots(rows, columns, **subplots)


@style()
def rendered(
    figure: Figure, formats: Sequence[str] = ("png", "pdf"), dpi: float = DPI
) -> dict[str, bytes]:
    """Return a figure's files, by format. They hold no date, so equal figures give equal files.

    The layout is fixed first, on the PNG's canvas, so that each text is measured once.
    """
    figure.set_dpi(dpi)
    FigureCanvasAgg(figure)
    if (engine := figure.get_layout_engine()) is not None:
        engine.execute(figure)
        figure.set_layout_engine(None)
    files = {suffix: io.BytesIO() for suffix in formats}
    with _lean_fonts():
        for suffix, file in files.items():
            figure.savefig(file, format=suffix, dpi=dpi, metadata=_UNDATED.get(suffix))
    return {suffix: file.getvalue() for suffix, file in files.items()}


@contextmanager
def _lean_fonts() -> Iterator[None]:
    """Drop the glyph names and layout tables, which a PDF does not need, from fonts as they load.

    Skipping them saves over a tenth of the time of drawing, and matplotlib has no setting for it.
    """
    from fontTools import subset

    load = subset.load_font

    def load_lean(*arguments: Any, **options: Any) -> Any:
        font = load(*arguments, **options)
        if "glyf" in font:
            font.setGlyphOrder([".notdef", *map(str, range(1, font["maxp"].numGlyphs))])
            for table in _UNUSED_IN_A_PDF.intersection(font.keys()):
                del font[table]
        return font

    subset.load_font = load_lean
    try:
        yield
    finally:
        subset.load_font = load
