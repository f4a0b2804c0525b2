"""The plan of what a folder should hold, as plain data that is read back without users' code."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr

from regretlab._engine.batches import (
    Arrays,
    Batch,
    Box,
    Cells,
    Seeds,
    Shape,
    boxes,
    outer_index,
    shape_of,
)
from regretlab._engine.traces import Survey
from regretlab._store.chunks import Chunk, Source, chunks_by_box, find_seeds, share, split
from regretlab._store.files import Damaged, library_versions, read_tree, write_tree
from regretlab._store.summary import MIDDLE, bin_count, per_seed, summary_bytes

_SEEDS_TO_SHARE_EVENLY = 8  # for each shard


class StoredPanel(NamedTuple):
    key: str
    cells: Cells  # its indices along each axis of the sweep, rising
    box: Shape  # of a chunk's cells
    rounds: int
    sources: tuple[Source, ...] = ()  # which supply chunks too, if it is a single box

    @property
    def shape(self) -> Shape:
        return tuple(map(len, self.cells))

    @property
    def name(self) -> str:
        """The name of the folder of its chunks."""
        return f"{self.key}_{'x'.join(map(str, self.box))}".rstrip("_")


class Program(NamedTuple):
    """All that a worker needs to compute a panel. It is never written to the folder."""

    batches: list[Batch]
    cell_keys: np.ndarray  # for each cell, a digest of all that decides its runs
    needs: Survey
    variables: dict[str, jax.ShapeDtypeStruct]  # to hold of one run at one checkpoint
    run_bytes: int
    run_cost: float  # in expert-updates, roughly
    bins: int  # of a summary's histograms
    # Takes a frame, seeds and the engine's arrays. It refuses faulty runs, and returns the frame's
    # variables over `seed`, and for each cell the reason why its bounds are void.
    check: Callable[[xr.Dataset, np.ndarray, Arrays], tuple[Arrays, np.ndarray]]

    def among(self, cells: Cells) -> "Program":
        """Return the program of a box of its cells."""
        batches = [part for batch in self.batches if all((part := batch.among(cells)).grid)]
        return self._replace(batches=batches, cell_keys=self.cell_keys[np.ix_(*cells)])


class Part(NamedTuple):
    """One box of a panel's cells, and how far its chunks supply the seeds."""

    label: str
    panel: int
    stored: StoredPanel
    number: int
    box: Box  # in the panel
    chunks: list[Chunk]
    gaps: list[Seeds]
    damaged: list[Path]

    @property
    def indices(self) -> Cells:
        """Its cells along each axis of the sweep."""
        return tuple(side[kept] for side, kept in zip(self.stored.cells, self.box, strict=True))

    @property
    def place(self) -> tuple[Any, ...]:
        """An index of its cells, for an array over those of the sweep."""
        return outer_index(self.indices)

    @property
    def cells(self) -> int:
        return math.prod(shape_of(self.box))

    @property
    def missing(self) -> int:
        """The number of runs that no chunk supplies."""
        return self.cells * sum(map(len, self.gaps))


@dataclass(frozen=True)
class Plan:
    study: str  # a digest of all that results.nc will hold
    frames: dict[str, xr.Dataset]  # each label's result for no seeds at all
    panels: dict[str, list[StoredPanel]]
    seeds: Seeds
    summary: bool
    single: bool
    config: str
    shards: int | None = None
    programs: dict[tuple[str, int], Program] = field(default_factory=dict)  # by label and panel

    @cached_property
    def text(self) -> str:
        seeds = self.seeds
        listed = [seeds.start, seeds.stop] if isinstance(seeds, range) else seeds.tolist()
        described = {
            "shelves": {k: [*map(_panel_to_json, v)] for k, v in self.panels.items()},
            "seed_range" if isinstance(seeds, range) else "seed_list": listed,
        }
        options = ("study", "summary", "single", "config", "shards")
        return json.dumps({name: getattr(self, name) for name in options} | described)

    @property
    def chunk_folders(self) -> set[str]:
        """The names of the folders of chunks that the plan reads."""
        panels = [panel for each in self.panels.values() for panel in each]
        return {p.name for p in panels} | {source.folder for p in panels for source in p.sources}

    def runs(self, label: str) -> int:
        return self.frames[label].precision.size * len(self.seeds)

    def parts(self, chunks: Path | None) -> list[Part]:
        """Return every box of every panel, with what the folder `chunks` holds for it."""
        listed = cache(lambda folder: chunks_by_box(chunks / folder) if chunks else {})
        parts = []
        for label, panels in self.panels.items():
            wanted = [self.seeds]
            if MIDDLE in self.frames[label].attrs:
                first, second = split(self.seeds, range(self.frames[label].attrs[MIDDLE]))
                wanted = [first, *second]
            for index, panel in enumerate(panels):
                for number, box in enumerate(boxes(panel.shape, panel.box)):
                    sources = dict.fromkeys(listed(panel.name).get(number, ()), None) | {
                        path: source
                        for source in panel.sources
                        if (source.folder, source.number) != (panel.name, number)
                        for path in listed(source.folder).get(source.number, ())
                    }
                    stored, gaps, damaged = find_seeds(wanted, sources, not self.summary)
                    stored = [chunk._replace(source=sources[chunk.path]) for chunk in stored]
                    parts.append(Part(label, index, panel, number, box, stored, gaps, damaged))
        return parts

    def left(self, parts: list[Part], shard: int | None = None) -> list[Part]:
        """Return the parts that are left to compute, in all or for one shard.

        Equal forecasters share their chunks, so only one of them is returned. A shard takes a slice
        of the seeds. If the seeds are few, it takes a different slice in each part.
        """
        distinct = list({(part.stored.name, part.number): part for part in parts}.values())
        for turn, part in enumerate(distinct):
            if shard and self.shards and part.gaps:
                few = len(self.seeds) < _SEEDS_TO_SHARE_EVENLY * self.shards
                shard_seeds = share(self.seeds, (shard - 1 + turn * few) % self.shards, self.shards)
                gaps = [common for gap in part.gaps if len(common := split(gap, shard_seeds)[0])]
                distinct[turn] = part._replace(gaps=gaps)
        return [part for part in distinct if part.gaps]

    @property
    def frame_bytes(self) -> int:
        return sum(frame.nbytes for frame in self.frames.values())

    @property
    def results_bytes(self) -> int:
        cells = (f.precision.size * self._cell_bytes(k) for k, f in self.frames.items())
        if self.summary:
            return self.frame_bytes + sum(cells)
        return self.frame_bytes + len(self.seeds) * (sum(cells) + 8 * len(self.frames))

    @property
    def merge_bytes(self) -> int:
        """The memory that merging needs: summaries are held whole, but of runs only the seeds."""
        held = self.results_bytes if self.summary else 8 * len(self.seeds) * len(self.frames)
        return 3 * (held + self.frame_bytes)

    def chunk_bytes(self, left: list[Part]) -> int:
        """Return the disk space for these parts' missing chunks; for a summary, one chunk each."""
        sizes = {label: self._cell_bytes(label) for label in self.frames}
        return sum(sizes[p.label] * (p.cells if self.summary else p.missing) for p in left)

    def _cell_bytes(self, label: str) -> int:
        """Return the size of one cell's summary, or of one run."""
        frame = self.frames[label]
        if self.summary:
            return summary_bytes(frame, bin_count(frame.precision.size)) // frame.precision.size
        run_shapes = (frame[name].shape[frame.precision.ndim + 1 :] for name in per_seed(frame))
        return 8 * sum(map(math.prod, run_shapes))


def work_in(parts: Iterable[Part]) -> int:
    """Return the work that the parts lack, in runs × rounds, which is the unit of progress."""
    return sum(part.missing * part.stored.rounds for part in parts)


def cells_of(frame: xr.Dataset, cells: Cells) -> xr.Dataset:
    sides = (outer_index([side])[0] for side in cells)
    return frame.isel(dict(zip(frame.precision.dims, sides, strict=True)))


def write_plan(plan: Plan, path: Path) -> None:
    root = xr.Dataset(
        attrs={"study": plan.study, "plan": plan.text, "versions": library_versions()}
    )
    write_tree(xr.DataTree.from_dict({"/": root} | plan.frames), path)


def read_plan(path: Path) -> Plan:
    with read_tree(path) as tree:
        tree.load()
    try:
        fields = json.loads(tree.attrs["plan"])
        panels = {
            label: list(map(_panel_from_json, each))
            for label, each in fields.pop("shelves").items()
        }
        listed = fields.pop("seed_list", None)
        seeds = range(*fields.pop("seed_range")) if listed is None else np.array(listed)
        frames = {label: tree[label].to_dataset() for label in panels}
        return Plan(frames=frames, panels=panels, seeds=seeds, programs={}, **fields)
    except (KeyError, TypeError, ValueError) as error:
        raise Damaged(path) from error


def _panel_to_json(panel: StoredPanel) -> dict[str, Any]:
    """Return a panel as JSON. Its indices are listed only if they leave gaps."""
    fields: dict[str, Any] = {"key": panel.key, "corner": [int(side[0]) for side in panel.cells]}
    fields |= {"shape": panel.shape, "box": panel.box, "rounds": panel.rounds}
    if any(side[-1] - side[0] >= len(side) for side in panel.cells):
        fields["indices"] = [side.tolist() for side in panel.cells]
    if panel.sources:
        fields["sources"] = [
            source._asdict() | {"positions": source.positions.ravel().tolist()}
            for source in panel.sources
        ]
    return fields


def _panel_from_json(fields: dict[str, Any]) -> StoredPanel:
    if not fields["key"].isalnum():
        raise ValueError("a key names a folder inside chunks/")
    sides = zip(fields["corner"], fields["shape"], strict=True)
    indices = fields.get("indices") or [np.arange(first, first + length) for first, length in sides]
    cells = tuple(np.array(side, int) for side in indices)
    sources = tuple(
        _source_from_json(source, fields["shape"]) for source in fields.get("sources", ())
    )
    return StoredPanel(fields["key"], cells, tuple(fields["box"]), fields["rounds"], sources)


def _source_from_json(fields: dict[str, Any], shape: Shape) -> Source:
    if not fields["folder"].replace("_", "").isalnum():
        raise ValueError("a source names a folder inside chunks/")
    positions = np.array(fields["positions"], int).reshape(shape)
    return Source(fields["folder"], fields["number"], tuple(fields["shape"]), positions)
