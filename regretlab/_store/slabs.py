"""Adds large variables to a netCDF file a slab at a time, so that none need fit in memory."""

import io
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import xarray as xr

from regretlab._engine.batches import Box, box_shape, boxes

SLAB_BYTES = 2**27
_HELD_SLAB_BYTES = 2**24


def uncache(path: Path) -> None:
    """Ask the kernel to write a file out, and to drop its written pages from the page cache.

    This is for data that will not be read back: reusing a few pages is several times faster.
    """
    if hasattr(os, "posix_fadvise"):
        with suppress(OSError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class _DeferredErrorFile(io.FileIO):
    """A file that keeps a write error in `error` and does not raise it.

    If HDF5 saw the error, it would crash the process when it closed the file.
    """

    error: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        length = len(left)
        while left and not self.error:
            left = left[self._attempt(super().write, left) :]
        return length

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def _attempt(self, operation: Callable[[Any], int], argument: Any) -> int:
        try:
            return operation(argument)
        except OSError as error:
            self.error = self.error or error
            return 0


def append_slabs(
    path: Path, variables: dict[tuple[str, str], xr.Variable], in_memory: bool
) -> None:
    import h5netcdf  # imported late, as a summary that is not stored does not need it

    # One slab is written while the next is read. Ctrl-C cannot reach HDF5 in the other thread.
    with _DeferredErrorFile(path, "r+") as raw:
        with h5netcdf.File(raw, "a") as file, ThreadPoolExecutor(1) as writer:
            targets = {
                place: _create_variable(file, *place, large) for place, large in variables.items()
            }
            written: Future[None] = writer.submit(lambda: None)
            for place, slab in _slabs(variables, in_memory):
                values = variables[place][slab].values
                written.result()
                if in_memory:
                    uncache(path)
                if raw.error:
                    break
                written = writer.submit(targets[place].__setitem__, slab, values)
            written.result()
        if raw.error:
            raise raw.error


def _create_variable(file: Any, group_path: str, name: str, variable: xr.Variable) -> Any:
    group = file if group_path == "/" else file[group_path]
    for dimension, length in variable.sizes.items():
        if dimension not in group.dimensions:
            group.dimensions[dimension] = length
    target = group.create_variable(name, variable.dims, variable.dtype)
    target.attrs.update(variable.attrs)
    return target


def _slabs(
    variables: dict[tuple[str, str], xr.Variable], in_memory: bool
) -> Iterator[tuple[tuple[str, str], Box]]:
    """Yield the slabs to write, each with its variable's key.

    Lazy variables are cut along the seeds first, as chunks are. Those that are `in_memory` are
    cut into contiguous slabs, which need no copy.
    """
    first, size = (None, _HELD_SLAB_BYTES) if in_memory else ("seed", SLAB_BYTES)
    for place, variable in variables.items():
        order = sorted(range(variable.ndim), key=lambda a: (variable.dims[a] == first, -a))
        shape = box_shape(variable.shape, size // variable.dtype.itemsize, order)
        yield from ((place, slab) for slab in boxes(variable.shape, shape))
