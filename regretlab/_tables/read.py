"""Reads a table of numbers that is not one of forecasts."""

from typing import Any

from regretlab._tables.layout.evidence import gather
from regretlab._tables.layout.read import arranged
from regretlab._tables.layout.roles import give_roles
from regretlab._tables.table import Table


def read_table(
    source: Any, needed: str | None = None, *, allow_infinite: bool = False, **given: Any
) -> Table:
    """Read a file, a DataFrame or an Arrow table. `needed` is never taken for a counter or text."""
    evidence = gather(source, {}, needed, **given)
    give_roles(evidence, labelled=False)
    return arranged(evidence, allow_infinite)[0].table
