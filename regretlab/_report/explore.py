"""Defines `explore`, which makes the report's interactive page for a result in memory."""

import html
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, overload, runtime_checkable

import pandas as pd
import xarray as xr

from regretlab._analysis.results import Leaf, Result, kind_of, leaves
from regretlab._analysis.selection import is_summary, variable_names
from regretlab._report.contents import Section, standard_sections
from regretlab._report.digest import summarise
from regretlab._report.document import Image, Replayed, Shown, document, overview
from regretlab._report.pictures import drawn
from regretlab._store.files import write_atomically
from regretlab._util.errors import InputError


@runtime_checkable
class _Scored(Protocol):
    """The parts of a `Replay` that the page needs. This package cannot import that class."""

    @property
    def results(self) -> xr.DataTree: ...
    @property
    def scores(self) -> pd.DataFrame: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def _page(self) -> Callable[[Any], Replayed]: ...


@dataclass(frozen=True, repr=False)
class Page:
    """An interactive page that a notebook displays. `html` is its whole text."""

    html: str

    def __repr__(self) -> str:
        return "<a page to explore: show it in a notebook, or give explore a path>"

    def _repr_html_(self) -> str:
        return (
            '<iframe title="regretlab report" sandbox="allow-scripts allow-downloads" '
            'style="width: 100%; height: 56rem; border: 0" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


@overload
def explore(result: Result | _Scored, path: None = None) -> Page: ...
@overload
def explore(result: Result | _Scored, path: str | os.PathLike[str]) -> Path: ...
def explore(result: Result | _Scored, path: str | os.PathLike[str] | None = None) -> Page | Path:
    """Make an interactive page for a result, as one HTML file that needs no network.

    The page says which forecaster did best, and has curves, heat maps and weights with a control
    for each swept parameter. It also shows the Python that draws each chart.

    Args:
        result: What `simulate`, `open` or `replay` returns, or a selection of its cells.
        path: The file to save the page in, replacing any that is there. By default none is saved.

    Returns:
        The `Path` that was written. Without `path`, an object that a notebook shows, with the
        page's text as its `html`.

    Raises:
        InputError: `result` is not a simulation's, or `path` cannot be written.

    Example:
        >>> import regretlab as rl
        >>> runs = rl.simulate(rl.Hedge(0.5), rl.IID([0.3, 0.5]), rounds=100, seeds=8)
        >>> rl.explore(runs, "hedge.html").name
        'hedge.html'
    """
    if path is not None and not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, such as 'page.html', not {path!r:.80}")
    file = None if path is None else Path(path).expanduser()
    if file is not None and (file.is_dir() or not file.parent.is_dir()):
        raise InputError(f"{file} must be a file in a folder that exists")
    custom: list[Shown] = []
    replayed = None
    if isinstance(result, _Scored):
        sections = Section("Scores", table=result.scores), Section("Notes", result.notes)
        custom = [(section, []) for section in sections]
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
        custom=custom,
        standard=[*map(_with_first_figure, standard)],
        in_folder=False,
    )
    if file is None:
        return Page(text)
    with write_atomically(file) as temporary:
        temporary.write_text(text, "utf-8")
    return file


def _with_seeds(data: xr.Dataset) -> xr.Dataset:
    """Restore the seed dimension if one seed was selected, as it tells runs from bounds."""
    if "seed" in data.dims or "seed" not in data.coords or is_summary(data):
        return data
    runs = data[variable_names(data)].expand_dims("seed")
    return data.drop_vars("seed").assign(runs.data_vars)


def _with_first_figure(section: Section) -> Shown:
    """Draw a section's first figure, for readers without JavaScript. All would take seconds."""
    section = replace(section, figures=section.figures[:1])
    drawings = map(drawn, section.figures)
    return section, [Image("", caption, files["png"]) for caption, files in drawings if files]
