"""`explore`."""

import html
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import xarray as xr

from regretlab._analysis.results import Leaf, kind_of, leaves
from regretlab._analysis.selection import is_summary, variable_names
from regretlab._report.contents import Section, standard_sections
from regretlab._report.digest import summarise
from regretlab._report.document import Image, Replayed, Shown, document, overview
from regretlab._report.pictures import drawn
from regretlab._store.files import write_atomically
from regretlab._util.errors import InputError


@runtime_checkable
class _Scored(Protocol):
    """Results with a table of scores and notes of their own, as `replay` returns them."""

    results: Any
    scores: Any
    notes: Any
    _page: Callable[[Any], Replayed]


@dataclass(frozen=True, repr=False)
class Page:
    html: str

    def __repr__(self) -> str:
        return "<a page to explore: show it in a notebook, or give explore a path>"

    def _repr_html_(self) -> str:
        return (
            '<iframe title="regretlab report" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 56rem; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(result: Any, path: str | os.PathLike[str] | None = None) -> Any:
    """The report's interactive page for a result: one file of HTML that fetches nothing.

    Args:
        result: what `simulate`, `open` or `replay` returns, or a selection of its cells.
        path: where to save the page, replacing any file that is there.

    Returns:
        The `Path` that was written. Without `path`, an object that a notebook shows, with the
        page's text as its `html`.

    Raises:
        InputError: `result` is not a simulation's, or `path` cannot be written.
    """
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, such as 'page.html', not {path!r:.80}")
    file = None if path is None else Path(path).expanduser()
    if file is not None and (file.is_dir() or not file.parent.is_dir()):
        raise InputError(f"{file} must be a file in a folder that exists")
    own: list[Shown] = []
    replayed = None
    if isinstance(result, _Scored):
        own = [(Section("Scores", table=result.scores), []), (Section("Notes", result.notes), [])]
        result, replayed = result.results, result._page(result)
    datasets = {
        str(Leaf(leaf.regime, leaf.forecaster or kind_of(data, "forecaster"))): _with_seeds(data)
        for leaf, data in leaves(result).items()
    }
    summary = summarise(datasets)
    standard = standard_sections(datasets, summary.variables, weights=not replayed)
    text = document(
        overview(datasets, summary, result, replayed),
        getattr(result, "attrs", {}),
        title=None,
        untitled="Results",
        own=own,
        standard=[*map(_with_first_figure, standard)],
        in_folder=False,
    )
    if file is None:
        return Page(text)
    with write_atomically(file) as temporary:
        temporary.write_text(text, "utf-8")
    return file


def _with_seeds(data: xr.Dataset) -> xr.Dataset:
    """Selecting one seed takes away the dimension that tells runs from bounds."""
    if "seed" in data.dims or "seed" not in data.coords or is_summary(data):
        return data
    runs = data[variable_names(data)].expand_dims("seed")
    return data.drop_vars("seed").assign(runs.data_vars)


def _with_first_figure(section: Section) -> Shown:
    """For a reader without scripts. The others would take a few seconds more."""
    section = replace(section, figures=section.figures[:1])
    drawings = map(drawn, section.figures)
    return section, [Image("", caption, files["png"]) for caption, files in drawings if files]
