"""Divides a plan's panels so that they reuse the cells which other sweeps stored in the folder.

Each cell has a key, and each folder of chunks lists those of its cells. Cells that the same stored
boxes hold become a panel that reads their chunks, and only the other cells are computed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regretlab._engine.batches import Cells, boxes, peeled
from regretlab._engine.traces import digest
from regretlab._store.chunks import Source, chunks_by_box, find_seeds
from regretlab._store.files import Damaged, Folder, write_atomically
from regretlab._store.plan import Part, Plan, StoredPanel, read_plan

CELL_KEYS = "cells.npy"
_FOLDER = re.compile(r"([0-9a-f]+)(?:_([1-9]\d*(?:x[1-9]\d*)*))?")

Division = dict[str, list[tuple[Cells, tuple[Source, ...]]]]  # each label's new panels


class _StoredBox(NamedTuple):
    folder: str
    number: int
    keys: np.ndarray  # of its cells
    paths: list[Path]  # of its chunks

    def source_of(self, keys: np.ndarray) -> Source:
        """Return the `Source` that locates the cells with these keys in this box."""
        flat = self.keys.ravel()
        order = np.argsort(flat, kind="stable")
        positions = order[np.searchsorted(flat, keys.ravel(), sorter=order)]
        return Source(self.folder, self.number, self.keys.shape, positions.reshape(keys.shape))


def write_cell_keys(folder: Path, keys: np.ndarray) -> None:
    if _cell_keys(folder) is None:
        with write_atomically(folder / CELL_KEYS) as temporary, temporary.open("wb") as file:
            np.save(file, keys)


def with_stored_cells(plan: Plan, place: Folder) -> Plan:
    """Return the plan, with its panels divided where other sweeps have stored some of their runs.

    A study that has begun keeps its division, on which all its shards must agree.
    """
    if place.attributes(place.plan).get("study") == plan.study:
        with suppress(Damaged):
            begun = read_plan(place.plan).panels
            return _with_division(
                plan, {k: [(p.cells, p.sources) for p in v] for k, v in begun.items()}
            )
    unfinished = defaultdict(list)
    for part in plan.parts(place.chunks):
        if part.gaps:
            unfinished[part.label, part.panel].append(part)
    if not unfinished:
        return plan
    keys = {panel: plan.programs[panel].cell_keys for panel in unfinished}
    holders = _group_by_holders(list(keys.values()), _stored_boxes(place.chunks))
    division: Division = {label: [] for label in plan.panels}
    held_by = dict(zip(keys, holders, strict=True))
    for label, panels in plan.panels.items():
        for index, panel in enumerate(panels):
            groups, sets = held_by.get((label, index), (None, {}))
            if groups is not None and _would_help(plan, unfinished[label, index], sets):
                division[label] += _pieces(plan, label, index, groups, sets)
            else:
                division[label].append((panel.cells, ()))
    return _with_division(plan, division)


def _stored_boxes(chunks: Path) -> Iterator[_StoredBox]:
    for folder in sorted(chunks.glob("*")):
        if (name := _FOLDER.fullmatch(folder.name)) and (keys := _cell_keys(folder)) is not None:
            shape = tuple(map(int, name[2].split("x"))) if name[2] else ()
            paths = chunks_by_box(folder) if len(shape) == keys.ndim else {}
            for number, box in enumerate(boxes(keys.shape, shape) if paths else ()):
                if number in paths:
                    yield _StoredBox(
                        folder.name, number, np.asarray(keys[box], keys.dtype), paths[number]
                    )


def _cell_keys(folder: Path) -> np.ndarray | None:
    """Return the keys that a folder lists, if they are those that it is named for."""
    try:
        keys = np.array(np.lib.format.open_memmap(folder / CELL_KEYS, "r"))
    except Exception:  # it is absent, or its broken bytes raise errors of many kinds
        return None
    return keys if digest(keys) == folder.name.partition("_")[0] else None


_Holders = tuple[np.ndarray, dict[int, list[_StoredBox]]]


def _group_by_holders(panels: list[np.ndarray], stored: Iterator[_StoredBox]) -> list[_Holders]:
    """Group the cells of each panel, given by their keys, by the stored boxes that hold them.

    Returns:
        For each panel, the number of each cell's group, and each group's boxes.
    """
    keys = np.concatenate([panel.ravel() for panel in panels])
    distinct, places = np.unique(keys, return_inverse=True)
    groups, sets = np.zeros(len(distinct), int), [list[_StoredBox]()]
    for box in stored:
        nearest = np.searchsorted(distinct, box.keys.ravel()).clip(max=len(distinct) - 1)
        held = nearest[distinct[nearest] == box.keys.ravel()]
        earlier, renumbered = np.unique(groups[held], return_inverse=True)
        groups[held] = len(sets) + renumbered
        sets += [[*sets[group], box] for group in earlier]
    by_panel = np.split(groups[places], np.cumsum([panel.size for panel in panels])[:-1])
    return [
        (
            numbers.reshape(panel.shape),
            {group: sets[group] for group in np.unique(numbers).tolist()},
        )
        for panel, numbers in zip(panels, by_panel, strict=True)
    ]


def _would_help(plan: Plan, parts: list[Part], sets: dict[int, list[_StoredBox]]) -> bool:
    """Return whether another panel's chunks have any of the seeds that these parts lack."""
    others = {(box.folder, box.number): box for group in sets.values() for box in group}
    gaps = {digest(part.gaps): part.gaps for part in parts}
    return any(
        find_seeds(lacking, box.paths, not plan.summary)[0]
        for box in others.values()
        if box.folder != parts[0].stored.name
        for lacking in gaps.values()
    )


def _pieces(
    plan: Plan, label: str, index: int, groups: np.ndarray, sets: dict[int, list[_StoredBox]]
) -> Iterator[tuple[Cells, tuple[Source, ...]]]:
    """Yield boxes that cover a panel, each within one group, with the sources of their chunks."""
    panel, keys = plan.panels[label][index], plan.programs[label, index].cell_keys
    order = np.argsort(groups, axis=None, kind="stable")
    for flat in np.split(order, np.flatnonzero(np.diff(groups.ravel()[order])) + 1):
        members = np.unravel_index(flat, groups.shape) if groups.ndim else ()
        group = int(groups.flat[flat[0]])
        left = [tuple(map(np.unique, members))]
        while left:
            around = left.pop()
            if (inside := groups[np.ix_(*around)] == group).any():
                cells, rest = peeled(around, inside)
                left += rest
                box_keys = np.asarray(keys[np.ix_(*cells)], keys.dtype)
                within = tuple(side[kept] for side, kept in zip(panel.cells, cells, strict=True))
                yield within, tuple(box.source_of(box_keys) for box in sets[group])


def _with_division(plan: Plan, division: Division) -> Plan:
    """Return the plan with these panels, each of which lies within one that it has."""
    panels: dict[str, list[StoredPanel]] = {label: [] for label in plan.panels}
    programs = {}
    for label, wholes in plan.panels.items():
        owner = np.zeros(plan.frames[label].precision.shape, int)
        for index, whole in enumerate(wholes):
            owner[np.ix_(*whole.cells)] = index
        for cells, sources in division[label]:
            index = int(owner[tuple(side[0] for side in cells)])
            panel, program = wholes[index], plan.programs[label, index]
            if tuple(map(len, cells)) != panel.shape:
                program = program.among(tuple(map(np.searchsorted, panel.cells, cells)))
                panel = panel._replace(key=digest(program.cell_keys), cells=cells)
            programs[label, len(panels[label])] = program
            panels[label].append(panel._replace(sources=sources))
    return replace(plan, panels=panels, programs=programs)
