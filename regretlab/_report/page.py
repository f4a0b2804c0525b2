"""Writes summary.csv, figures/ and report.html."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from regretlab._analysis.results import by_path
from regretlab._report.contents import Section, standard_sections
from regretlab._report.digest import Summary, checked_scores, headline_variables, summarise
from regretlab._report.document import Image, Replayed, document, overview
from regretlab._report.drawing import submit_picture
from regretlab._report.outputs import FIGURES, PAGE, TABLE, check_outputs, write_csv
from regretlab._report.pictures import Drawing
from regretlab._store.files import write_atomically

_LIST = ".made-by-regretlab"
_FORMATS = ("png", "pdf")
_LONGEST_NAME = 60  # letters, of up to four bytes each
_MOST_COPIED = 100e6  # bytes of results, to hold in memory and to send to each worker


class Report(NamedTuple):
    summary: Summary
    page: Path


def write_report(
    tree: xr.DataTree,
    folder: str | os.PathLike[str],
    *,
    title: str | None = None,
    sections: Iterable[Section] = (),
    notes: Sequence[str] = (),
    figures: bool = True,
    replayed: Replayed | None = None,
    on_summary: Callable[[Summary], None] | None = None,
) -> Report:
    """Report on a result, from its numbers and attributes alone.

    Args:
        tree: a result for each forecaster, or for each regime and forecaster.
        folder: where to write.
        title: by default that of the stored config, or else the folder's name.
        sections: the caller's own, placed before the summary.
        notes: further sentences for the summary.
        figures: whether to add the standard sections, with their plots.
        replayed: for a replay, its finding and its rows.
        on_summary: is given the summary before the figures, which take longer, are done.
    """
    folder = Path(folder)
    check_outputs(folder)
    datasets = by_path(tree)
    is_small = sum(data.nbytes for data in datasets.values()) <= _MOST_COPIED
    if is_small:
        datasets = {label: _in_memory(data) for label, data in datasets.items()}
    scores, custom = checked_scores(datasets), list(sections)
    # A replay draws its own weights, from every row.
    standard = standard_sections(datasets, headline_variables(datasets, scores), not replayed)
    everything = itertools.chain(custom, standard if figures else ())
    pending = [(part, [submit_picture(p, is_small) for p in part.figures]) for part in everything]
    summary = summarise(datasets, scores)  # while the workers draw
    folder.mkdir(parents=True, exist_ok=True)
    write_csv(summary.cells, folder / TABLE)
    if on_summary:
        on_summary(summary)
    gallery = Gallery(folder / FIGURES)
    top = overview(datasets, summary, tree, replayed)
    shown = [gallery.add_section(part, (wait() for wait in waits)) for part, waits in pending]
    page = document(
        top,
        tree.attrs,
        title=title,
        untitled=folder.resolve().name,
        custom=shown[: len(custom)],
        standard=shown[len(custom) :],
        notes=notes,
        in_folder=True,
    )
    with write_atomically(folder / PAGE) as path:
        path.write_text(page, "utf-8")
    gallery.remove_stale()
    return Report(summary, folder / PAGE)


def _in_memory(data: xr.Dataset) -> xr.Dataset:
    """Load a result and detach it from its file."""
    loaded = data.compute()
    loaded.set_close(None)
    return loaded


class Gallery:
    """The figures/ folder. It lists the figures it wrote, so as never to touch other files."""

    def __init__(self, folder: Path) -> None:
        self.folder, listed = folder, folder / _LIST
        self.earlier = set(listed.read_text("utf-8").split()) if listed.exists() else set()
        self.names: set[str] = set()

    def add_section(
        self, section: Section, drawings: Iterable[Drawing]
    ) -> tuple[Section, list[Image]]:
        """Write a section's figures. For each that was refused, its text gains the reason."""
        images, text = [], list(section.text)
        for picture, drawing in zip(section.figures, drawings, strict=True):
            if drawing.files:
                images.append(self._add(picture.name, drawing))
            else:
                text.append(drawing.caption)
        return replace(section, text=text), images

    def remove_stale(self) -> None:
        """Delete an earlier report's figures, which could be mistaken for this one's."""
        stale = self.earlier - self.names
        for path in self.folder.glob("*.*"):
            if path.stem in stale and path.suffix[1:] in _FORMATS:
                path.unlink(missing_ok=True)
        if stale:
            self._list(self.names)

    def _add(self, wanted: str, drawing: Drawing) -> Image:
        name = self._free_name(wanted)
        self.names.add(name)
        self._list(self.earlier | self.names)  # first, so that a kill leaves no file unlisted
        for suffix, content in drawing.files.items():
            (self.folder / f"{name}.{suffix}").write_bytes(content)
        return Image(name, drawing.caption, drawing.files["png"])

    def _free_name(self, wanted: str) -> str:
        """Return an unused file name, in lower case because some file systems ignore case."""
        stem = re.sub(r"[^\w-]+", "_", wanted.lower())[-_LONGEST_NAME:].strip("_-") or "figure"
        names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
        return next(name for name in names if name not in self.names and self._may_write(name))

    def _may_write(self, name: str) -> bool:
        paths = (self.folder / f"{name}.{suffix}" for suffix in _FORMATS)
        return name in self.earlier or not any(path.exists() for path in paths)

    def _list(self, names: set[str]) -> None:
        self.folder.mkdir(exist_ok=True)
        with write_atomically(self.folder / _LIST) as path:
            path.write_text("".join(f"{name}\n" for name in sorted(names)), "utf-8")
