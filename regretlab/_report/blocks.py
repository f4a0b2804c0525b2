"""Packs means, intervals and bounds for the page, dropping checkpoints until they fit."""

import math
from base64 import b64encode
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.intervals import mean_over_seeds
from regretlab._analysis.selection import bound_name, dims_of
from regretlab._report.digest import seed_count

MOST_ENTRIES = 200  # of a vector, such as the weights
_VECTOR_DIMS = ("expert", "coordinate")
_MOST_POINTS = 5_000  # of a curve
_FEWEST_FOR_A_VECTOR = 16  # checkpoints
BEST_SHARE = 8  # a best cell gets this many times the room of a whole sweep


def vector_dim(data: xr.Dataset, variable: str) -> str | None:
    """Return the dimension along which a variable has an entry for each expert or coordinate."""
    return next((dim for dim in dims_of(data, variable) if dim in _VECTOR_DIMS), None)


class Block(NamedTuple):
    """One variable of one forecaster, in every cell or in one."""

    path: str
    variable: str
    data: xr.Dataset
    share: int  # its weight when the page's bytes are divided among the blocks
    only: dict[str, int]  # the one cell that it holds, or empty for every cell
    favoured: Sequence[dict[str, int]] = ()  # cells that are worth more checkpoints than the rest
    held_out: tuple[str, ...] = ()  # the choices whose best cells it holds, on held-out seeds

    @property
    def vector(self) -> str | None:
        return vector_dim(self.data, self.variable)

    @property
    def has_band(self) -> bool:
        return not self.vector and seed_count(self.data) > 1

    @property
    def beside(self) -> dict[str, str]:
        """The variables that have no seeds and are drawn with this one, by their role."""
        bound = bound_name(self.data, self.variable)
        names = {"bound": bound, "outcome": "outcome" if self.variable == "prediction" else None}
        return {role: name for role, name in names.items() if name and name in self.data}

    @property
    def points(self) -> int:
        return self.data.sizes.get("t", 1)

    @property
    def most(self) -> int:
        return min(self.points, _MOST_POINTS)

    @property
    def width(self) -> int:
        """The most numbers that one checkpoint takes."""
        sizes = {dim: self.data.sizes[dim] for dim in dims_of(self.data, self.variable)}
        entries = min(sizes.pop(self.vector or "", 1), MOST_ENTRIES)
        cells = math.prod(size for dim, size in sizes.items() if dim not in ("t", *self.only))
        times = 2 * (cells if "scored_rows" in self.data.coords else 1)
        return cells * entries * (1 + self.has_band + len(self.beside)) + times


def fit_blocks(whole: Sequence[Block], room: int) -> list[tuple[Block, dict[str, Any]]]:
    """Return each block with its arrays, in at most `room` bytes.

    A block that is thinned comes after finer blocks of its favoured cells.
    """
    exact = 8 * sum(block.width * block.most for block in whole) <= room
    numbers = max(room, 0) // (8 if exact else 4)
    while True:
        plan = _plan_blocks(whole, numbers)
        packed = [(block, _arrays(block, count, exact)) for block, count in plan]
        size = bytes_of(arrays for _, arrays in packed)
        if size <= room or all(count == 1 for _, count in plan):
            return packed
        numbers = numbers * room // size * 9 // 10  # some arrays needed all 64 bits


def bytes_of(blocks: Iterable[dict[str, Any]]) -> int:
    """Return the size of the blocks' arrays, before they were encoded."""
    return sum(len(a["data"]) for block in blocks for a in block["arrays"].values()) * 3 // 4


def _plan_blocks(whole: Sequence[Block], numbers: int) -> list[tuple[Block, int]]:
    """Return each block with its number of checkpoints, adding finer blocks for best cells."""
    plan, blocks = _divide_room(whole, numbers), []
    if all(count == block.most for block, count in plan):
        return plan
    with_held_out = {block.path for block in whole if block.held_out}
    for block, count in plan:
        dims = dims_of(block.data, block.variable)
        is_spare = block.path in with_held_out and not block.held_out
        wanted = [] if is_spare else block.favoured
        cells = [{d: i for d, i in cell.items() if d in dims} for cell in wanted]
        cells = [cell for at, cell in enumerate(cells) if cell and cell not in cells[:at]]
        blocks += [block._replace(only=cell, share=block.share * BEST_SHARE) for cell in cells]
        is_too_coarse = block.vector and count < min(block.most, _FEWEST_FOR_A_VECTOR)
        if not (is_too_coarse and (cells or is_spare)):
            blocks.append(block)
    return _divide_room(blocks, numbers)


def _divide_room(blocks: Sequence[Block], numbers: int) -> list[tuple[Block, int]]:
    """Divide `numbers` among the blocks: small ones keep all checkpoints, and large ones share."""
    widths = np.array([block.width for block in blocks], int)
    shares = np.array([block.share for block in blocks], int)
    most = np.array([block.most for block in blocks], int)

    def counts(level: int) -> np.ndarray:
        return np.clip(level * shares // widths, 1, most)

    level = bisect_right(range(numbers + 1), numbers, key=lambda level: counts(level) @ widths)
    return [*zip(blocks, counts(level - 1).tolist(), strict=True)]


def spread(size: int, count: int) -> np.ndarray:
    """Return at most `count` evenly spaced indices below `size`, ending with the last."""
    return np.linspace(size - 1, 0, min(size, count)).round().astype(int)[::-1]


def _arrays(block: Block, count: int, exact: bool) -> dict[str, Any]:
    """Return a block at `count` checkpoints, as the page's script reads it."""
    data, variable = block.data.isel(block.only), block.variable
    kept = {"t": spread(block.points, count)} if "t" in data.dims else {}
    estimates = _estimates(data.isel(kept), variable)
    arrays = {"mean": estimates["mean"]}
    if block.has_band:
        arrays["margin"] = estimates["margin"]
        if not estimates["is_student"].all():
            arrays |= {end: estimates[end] for end in ("low", "high")}
    for role, name in block.beside.items():
        values = data[name].variable.compute().isel(kept, missing_dims="ignore")
        if values.notnull().any():
            arrays[role] = values
    packed: dict[str, Any] = {"only": block.only, "points": count, "of": block.points}
    packed["heldOut"] = block.held_out
    if block.vector:
        peaks = abs(arrays["mean"]).fillna(0).max(set(arrays["mean"].dims) - {block.vector})
        entries = np.sort(np.argsort(-peaks.values, kind="stable")[:MOST_ENTRIES])
        arrays["mean"] = arrays["mean"].isel({block.vector: entries})
        packed["entries"] = [*map(str, data[block.vector].values[entries])]
    # A weight of 1e-60 may as well be 0, but importance sampling exists to find means of that size.
    packed["arrays"] = {
        role: encoded(values, exact or not (block.vector or fits_32_bits(values.values)))
        for role, values in arrays.items()
    }
    if kept:
        packed["arrays"]["x"] = encoded(_times(data).isel(kept), True)
        if is_dated(data):
            packed["arrays"]["round"] = encoded(data["t"].variable.isel(kept), True)
    if "scored_rows" in data.coords:
        packed["arrays"]["length"] = encoded(data["scored_rows"].variable, True)
    return packed


def _times(data: xr.Dataset) -> xr.Variable:
    """Return the rounds, or dates in milliseconds, with NaN past the end of a shorter series."""
    if is_dated(data):
        return milliseconds(data["date"].variable)
    t = data["t"].variable.to_base_variable()
    return t.where(t <= data["scored_rows"].variable) if "scored_rows" in data.coords else t


def milliseconds(dates: xr.Variable) -> xr.Variable:
    """Return dates as JavaScript counts them."""
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "ms")


def is_dated(data: xr.Dataset) -> bool:
    return "date" in data.coords and "t" in data["date"].dims and data["date"].dtype.kind == "M"


def _estimates(data: xr.Dataset, variable: str) -> dict[str, xr.Variable]:
    """Return the mean and its interval. A negative margin marks a mean that a few seeds carry."""
    parts = dict(mean_over_seeds(data, variable).variables)
    with np.errstate(invalid="ignore"):
        margin = parts["high"] - parts["mean"]
    return {str(name): a for name, a in parts.items()} | {
        "margin": margin.where(~parts["fragile"], -margin)
    }


def fits_32_bits(values: np.ndarray) -> bool:
    sizes, limits = abs(values[np.isfinite(values) & (values != 0)]), np.finfo(np.float32)
    return bool(np.all((sizes > limits.tiny) & (sizes < limits.max)))


def encoded(values: xr.Variable, exact: bool) -> dict[str, Any]:
    """Encode an array as base64 floats, which keep the NaN and infinities that JSON lacks."""
    with np.errstate(over="ignore"):
        raw = values.values.astype("<f8" if exact else "<f4").tobytes()
    bits = 64 if exact else 32
    return {"sizes": [*values.sizes.items()], "bits": bits, "data": b64encode(raw).decode()}
