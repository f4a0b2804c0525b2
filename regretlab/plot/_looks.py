"""Gives each label one colour, dash and marker throughout a figure, and swept numbers shades."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

from regretlab._analysis.choice import Choice
from regretlab._analysis.colours import LINE_COLOURS
from regretlab.plot._style import COLOUR_MAP, MARKERS

Look = dict[str, Any]

# Their gaps are narrow, which sets them apart from a bound's dashes and a fragile mean's dots.
# The three lists have coprime lengths, so no look comes round again.
_DASHES = (
    "solid",
    *((0, dashes) for dashes in [(4, 1), (5, 1, 1, 1), (2, 0.8), (9, 1.2), (4, 1, 1, 1, 1, 1)]),
    *((0, dashes) for dashes in [(7, 1, 3, 1), (1, 0.6), (3, 1, 3, 1, 1, 1)]),
)
_LIGHTEST, _DARKEST = 0.45, -0.4  # the share of white, or of black, in a shade

# A label that is drawn again on the same Axes gets a further place, as (label, 1) and so on.
_places: WeakKeyDictionary[Figure, dict[tuple[str, int], int]] = WeakKeyDictionary()
_drawn: WeakKeyDictionary[Axes, Counter[str]] = WeakKeyDictionary()


def reserve(figure: Figure, labels: Iterable[str]) -> None:
    """Assign the next looks to these labels in order, whether or not they are drawn."""
    for label in labels:
        _place(figure, label, 0)


def looks(ax: Axes, picked: Sequence[Choice]) -> list[Look]:
    """Return the colour, line style and marker of each line, as keywords for matplotlib."""
    drawn = _drawn.setdefault(ax, Counter())
    if not any(artist.get_gid() == "series" for artist in ax.get_children()):
        drawn.clear()
    families, by_index = _families(picked), {}
    has_all_colours = len(families) == 1 and not drawn
    for family in families:
        label = picked[family[0]].label
        place = _place(ax.figure.figure, label, drawn[label])
        drawn[label] += 1
        colour = LINE_COLOURS[place % len(LINE_COLOURS)]
        shades = _shades(None if has_all_colours else colour, len(family))
        for rank, index in enumerate(family):
            by_index[index] = {
                "color": shades[rank] if len(family) > 1 else colour,
                "linestyle": _DASHES[place % len(_DASHES)],
                "marker": MARKERS[(place + rank * has_all_colours) % len(MARKERS)],
            }
    return [by_index[index] for index in range(len(picked))]


def _place(figure: Figure, label: str, repeat: int) -> int:
    places = _places.setdefault(figure, {})
    return places.setdefault((label, repeat), len(places))


def _families(picked: Sequence[Choice]) -> list[list[int]]:
    """Group the indices of lines that differ in only one number, sorted by that number."""
    values = [{dim: choice.data[dim].item() for dim in choice.given} for choice in picked]
    families: dict[Hashable, list[tuple[float, int]]] = {}
    for index, (choice, cell) in enumerate(zip(picked, values, strict=True)):
        kin = [v for other, v in zip(picked, values, strict=True) if other.label == choice.label]
        numbers = [dim for dim in cell if dim != "expert" and type(cell[dim]) in (int, float)]
        swept = [dim for dim in numbers if any(other[dim] != cell[dim] for other in kin)][-1:]
        rest = tuple(value for dim, value in cell.items() if dim not in swept)
        families.setdefault((choice.label, rest), []).append(
            (cell[swept[0]] if swept else 0, index)
        )
    return [[index for _, index in sorted(family)] for family in families.values()]


def _shades(colour: str | None, count: int) -> list[str]:
    """Return shades from light to dark, of `colour`, or along the colour map if that is None."""
    if colour is None:
        return [*map(to_hex, mpl.colormaps[COLOUR_MAP](np.linspace(0.8, 0, count)))]
    base = np.array(to_rgb(colour))
    dark = 1 - base.max()  # a dark colour has its room on the light side
    shares = np.linspace(_LIGHTEST + 0.2 * dark, _DARKEST * (1 - dark), count)
    return [to_hex(base + abs(share) * ((share > 0) - base)) for share in shares]
