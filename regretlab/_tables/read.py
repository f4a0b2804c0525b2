"""Reads a plain table of numbers, with no outcome, series or models to find."""

from typing import Any

from regretlab._tables.layout.evidence import gather
from regretlab._tables.layout.read import arrange
from regretlab._tables.layout.roles import assign_roles
from regretlab._tables.table import Table, TableSource


def read_table(
    source: TableSource, needed: str | None = None, *, allow_infinite: bool = False, **options: Any
) -> Table:
    """Read a table. The column `needed` is kept even if it looks like a counter or text."""
    evidence = gather(source, {}, needed, **options)
    assign_roles(evidence, labelled=False)
    return arrange(evidence, allow_infinite)[0].table
