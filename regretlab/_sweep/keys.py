"""Gives each cell a key: a digest of all that decides its stored runs, and of nothing else.

So a cell has the same key in any sweep that holds it, whatever the other cells are.
"""

import hashlib
import math

import jax
import numpy as np
import xarray as xr

from regretlab._engine.traces import digest
from regretlab._store.plan import cells_of
from regretlab._store.sources import SOURCE_DIGEST
from regretlab._store.summary import bounded, per_seed
from regretlab._sweep.stacks import Stack
from regretlab._sweep.sweep import Sweep

_KEY = np.dtype("S12")


def cell_keys(
    sweep: Sweep, stack: Stack, frame: xr.Dataset, summary: bool, untraced: str
) -> np.ndarray:
    """Return the keys of a stack's cells.

    `untraced` is a name that tells apart code which calls back into Python, and so has no digest.
    """
    frame, rank = cells_of(frame, stack.cells), len(stack.cells)
    contents = {name: [*frame[name].sizes.items()][rank:] for name in per_seed(frame)}
    bounds = bounded(frame) if summary else {}  # a summary counts the runs above each bound
    shared: list[object] = [SOURCE_DIGEST, sweep.checkpoints_of(stack.first), stack.first.watch]
    shared += [contents, summary, bounds, untraced and (untraced, stack.cells)]
    keys = np.zeros(stack.shape, _KEY)
    for batch in stack.batches:
        # A leaf is [*entries, *cells, 1], and a bound is [*cells, *entries].
        values = [
            np.moveaxis(leaf[..., 0], range(-rank, 0), range(rank))
            for leaf in jax.tree.leaves(batch.game)
        ]
        values += [np.asarray(frame[bound].values[np.ix_(*batch.cells)]) for bound in bounds]
        columns = [_short_bytes(value, rank) for value in values]
        shape = batch.grid[:-1]
        rows = np.concatenate([np.broadcast_to(x, (*shape, x.shape[-1])) for x in columns], axis=-1)
        keys[np.ix_(*batch.cells)] = _digests(rows, digest(shared, batch.steps.digest))
    return keys


def _short_bytes(values: np.ndarray, rank: int) -> np.ndarray:
    """Return each cell's bytes from values [*cells, *entries], or a digest if it has several."""
    entries = math.prod(values.shape[rank:])
    rows = np.ascontiguousarray(values).reshape(*values.shape[:rank], entries).view(np.uint8)
    return rows if entries <= 1 else _digests(rows)[..., None].view(np.uint8)


def _digests(rows: np.ndarray, prefix: str = "") -> np.ndarray:
    """Return a SHA-256 digest, cut to 96 bits, of the bytes along the last axis."""
    start, flat = hashlib.sha256(prefix.encode()), rows.reshape(-1, rows.shape[-1])

    def hash_row(row: np.ndarray) -> bytes:
        (state := start.copy()).update(row.data)
        return state.digest()

    return np.fromiter(map(hash_row, np.ascontiguousarray(flat)), _KEY).reshape(rows.shape[:-1])
