"""Formats the result of `table` as LaTeX that needs only the package booktabs."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from regretlab._util.text import NOTHING, with_interval

_LETTERS_ACROSS = 74  # of small type, in the text width of the class `article`
_GAP = 3  # letters between two columns
_GREEK = {
    "αβγδεζηθικλμν": "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu",
    "ξπρςστυφχψω": "xi pi rho varsigma sigma tau upsilon varphi chi psi omega",
    "ΓΔΘΛΞΠΣΥΦΨΩ": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
}
_SIGNS = {"∞±×≤≥≈≠√ℓ→": "infty pm times le ge approx ne surd ell to"}
_ESCAPES = str.maketrans(
    {
        sign: f"$\\{command}$"
        for signs, commands in (_GREEK | _SIGNS).items()
        for sign, command in zip(signs, commands.split(), strict=True)
    }
    | {sign: f"${sign}$" for sign in "<>|"}
    | {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # at the start of a row, these would modify \\
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "−": "$-$"}
    | dict.fromkeys(map(chr, [*range(32), *range(127, 160)]), " ")
)


class _Column(NamedTuple):
    heading: list[str]  # its lines
    means: list[str]
    best: list[bool]
    cells: list[str]  # the parameters that were chosen

    @property
    def letters(self) -> int:
        return _GAP + max(map(len, self.heading + self.means + self.cells))


def escaped(text: str) -> str:
    """Escape text for LaTeX. Scripts other than Greek are left for XeLaTeX or LuaLaTeX."""
    text = unicodedata.normalize("NFC", text).translate(_ESCAPES)
    return re.sub(r"([-',])(?=\1)", r"\1\\kern0pt{}", text)  # TeX would join -- into a dash


def as_latex(table: pd.DataFrame) -> str:
    """Return a table with the best values in bold. Too many columns wrap into further blocks."""
    names = [*map(str, table.index)]
    columns = [_column(name, table[name]) for name in table.columns.unique(0)]
    blocks = _blocks(columns, _LETTERS_ACROSS - max(map(len, names)))
    caption = table.attrs["caption"].replace("Best in each", "Bold in each")
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{escaped(caption)}}}",
        rf"\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', str(table.columns.names[1]))}}}",
        r"\smallskip\small",
        rf"\begin{{tabular}}{{l{'r' * max(map(len, blocks))}}}",
        r"\toprule",
        "\n\\midrule\n".join("\n".join(_rows(names, block)) for block in blocks),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _column(name: str, parts: pd.DataFrame) -> _Column:
    return _Column(
        heading=re.split(r", (?=\S+ = )", name),
        means=[*map(with_interval, parts["mean"], parts["low"], parts["high"])],
        best=[*parts["best"]],
        cells=[*parts["cell"].fillna("")] if "cell" in parts else [""] * len(parts),
    )


def _blocks(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Split the columns into the fewest blocks of about equal length that fit `room` letters."""
    for count in range(1, len(columns) + 1):
        across = -(-len(columns) // count)
        if sum(max(c.letters for c in columns[at::across]) for at in range(across)) <= room:
            break
    return [columns[first : first + across] for first in range(0, len(columns), across)]


def _rows(names: list[str], columns: list[_Column]) -> Iterator[str]:
    for at in range(max(len(column.heading) for column in columns)):
        yield _row("", [escaped("".join(column.heading[at : at + 1])) for column in columns])
    yield r"\midrule"
    for at, name in enumerate(names):
        yield _row(name, [_number(column.means[at], column.best[at]) for column in columns])
        if any(cells := [column.cells[at] for column in columns]):
            yield _row("", [cell and rf"{{\scriptsize {escaped(cell)}}}" for cell in cells])


def _row(name: str, cells: list[str]) -> str:
    return " & ".join([escaped(name), *cells]) + r" \\"


def _number(text: str, bold: bool) -> str:
    if text == NOTHING:
        return "--"
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text)
    maths = text.replace(",", "{,}").replace("±", r"\pm").replace("∞", r"\infty")
    maths = re.sub(r" \((.*) to (.*)\)", r"\\;[\1, \2]", maths)
    return rf"{{\boldmath${maths}$}}" if bold else f"${maths}$"
