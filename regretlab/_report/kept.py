"""Stores a command's extra sections in results.nc, so that `regretlab report` can rebuild them.

Their figures are stored as images, since some take a simulation or the user's table to draw.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from regretlab._report.contents import Section
from regretlab._report.document import Replayed
from regretlab._report.drawing import submit_picture
from regretlab._report.outputs import KEPT
from regretlab._report.page import write_report
from regretlab._report.pictures import Drawing, Picture
from regretlab._store.files import provenance, write_results
from regretlab._util.errors import InputError
from regretlab._util.text import text_columns


def store_and_report(
    tree: xr.DataTree,
    folder: Path,
    *,
    config_text: str,
    title: str | None,
    sections: Iterable[Section],
    notes: Sequence[str] = (),
    figures: bool = True,
    replayed: Replayed | None = None,
) -> Path:
    """Write results.nc and the report, and return the page's path. See `write_report`."""
    kept = {"title": title, "sections": [*_as_data(sections)], "notes": notes, "figures": figures}
    tree = tree.copy()
    tree.attrs |= provenance(config_text) | {KEPT: json.dumps(kept | {"replayed": replayed})}
    write_results(tree, folder, config_text=config_text)
    return write_report(tree, folder, **kept_in(tree)).page


def kept_in(tree: xr.DataTree) -> dict[str, Any]:
    """Return the stored arguments of `write_report`. A plain study has none."""
    if KEPT not in tree.attrs:
        return {}
    try:
        kept = json.loads(tree.attrs[KEPT])
        sections = [_section(**section) for section in kept["sections"]]
        replayed = Replayed(*kept["replayed"]) if kept.get("replayed") else None
        given = {name: kept[name] for name in ("title", "notes", "figures")}
        return given | {"sections": sections, "replayed": replayed}
    except (KeyError, TypeError, ValueError):
        raise InputError(
            "the report's sections in results.nc are damaged: repeat the command that wrote it"
        ) from None


def _as_data(sections: Iterable[Section]) -> Iterator[dict[str, Any]]:
    pending = [(part, [*map(submit_picture, part.figures)]) for part in sections]
    for part, waits in pending:
        columns = [] if part.table is None else text_columns(part.table)
        drawings = [wait() for wait in waits]
        yield {
            "title": part.title,
            "text": part.text,
            "columns": [(name, cells) for name, cells, _ in columns],
            "figures": [
                (picture.name, caption, {k: b64encode(v).decode() for k, v in files.items()})
                for picture, (caption, files) in zip(part.figures, drawings, strict=True)
            ],
        }


def _section(
    title: str,
    text: list[str],
    columns: list[tuple[str, list[str]]],
    figures: list[tuple[str, str, dict[str, str]]],
) -> Section:
    rows = zip(*(cells for _, cells in columns), strict=True)
    table = pd.DataFrame(rows, columns=[name for name, _ in columns]) if columns else None
    return Section(title, text, table, [_picture(*figure) for figure in figures])


def _picture(name: str, caption: str, files: dict[str, str]) -> Picture:
    decoded = {suffix: b64decode(files[suffix]) for suffix in ("png", "pdf") if files}
    return Picture(name, caption, Drawing(caption, decoded))
