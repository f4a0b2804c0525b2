"""Prints tables and notes, without ever treating users' text as markup or control codes."""

import re
from collections.abc import Iterable

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from regretlab._report.digest import Summary
from regretlab._util.text import text_columns

_CONTROL_CODES = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDTH_IN_A_LOG = 240
_LONGEST_UNWRAPPED_LABEL = 24


def print_summary(summary: Summary) -> None:
    console = _console()
    console.print(_plain(summary.regime, "bold"))
    console.print(_plain("   ".join(f"{name} {value}" for name, value in summary.facts.items())))
    for heading, table in summary.tables.items():
        print_table(_narrowed(table) if _is_too_wide(table) else table, heading)
    console.print()
    print_notes(summary.legend + summary.notes)
    print_notes(summary.cautions, "yellow")


def print_table(table: pd.DataFrame, title: str = "") -> None:
    columns, tight = text_columns(table), _is_too_wide(table)
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, (name, cells, numeric) in enumerate(columns):
        # On a narrow screen, headings and long text wrap before numbers and labels do.
        needed = max(map(cell_len, [*cells, *name.split()]), default=1)
        fixed = tight and (numeric or (position == 0 and needed <= _LONGEST_UNWRAPPED_LABEL))
        drawn.add_column(
            _plain(name),
            justify="right" if numeric else "left",
            overflow="fold",
            width=needed if fixed else None,
        )
    for row in zip(*(cells for _, cells, _ in columns), strict=True):
        drawn.add_row(*map(_plain, row))
    console = _console()
    console.print()
    if title:
        console.print(_plain(title, "bold"))
    console.print(drawn)


def print_notes(sentences: Iterable[str], style: str = "") -> None:
    console = _console()
    for sentence in sentences:
        console.print(_plain(sentence, style), soft_wrap=not console.is_terminal)


def _is_too_wide(table: pd.DataFrame) -> bool:
    widths = [max(map(cell_len, [name, *cells])) for name, cells, _ in text_columns(table)]
    return sum(widths) + 2 * (len(widths) - 1) > _console().width


def _narrowed(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the least useful column, and make cells wrap only between their values."""
    return table.drop(columns="worst run", errors="ignore").replace(" = ", "=", regex=True)


def _console() -> Console:
    console = Console()
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_LOG
    return console


def _plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL_CODES.sub(" ", text), style)
