"""A study's files: their paths, their locks, and atomic writes that never leave half a file."""

import io
import os
import platform
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import regretlab
from regretlab._store.locks import Locks, has_flock
from regretlab._store.slabs import append_slabs
from regretlab._util.errors import InputError
from regretlab._util.sizes import size_text

UNFINISHED = ".regretlab-unfinished"  # ends the name of a file while it is written
FORMAT_VERSION = 3  # is always written; lower ones are read too

_LEAST_STREAMED_BYTES = 2**20
_LONGEST_NAME = 255  # bytes; the netCDF C library cannot open a file with a longer one
_LISTS = "list_attributes"  # netCDF cannot tell a list of one from a number
_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "optax", "xarray")

Shard = tuple[int, int]  # (K, N), with K from 1


class Interrupted(InputError):
    """A failure outside the study, after which the same call can resume where it stopped."""


class Damaged(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged: run the study again to replace it")
        self.path = path


@dataclass(frozen=True)
class Folder:
    """The paths within a study's folder."""

    path: Path

    @classmethod
    def at(cls, path: str | PathLike[str]) -> "Folder":
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"a study's folder must be a path, not {path!r:.80}")
        return cls(Path(path).expanduser())

    @property
    def results(self) -> Path:
        return self.path / "results.nc"

    @property
    def plan(self) -> Path:
        return self.path / "plan.nc"

    @property
    def chunks(self) -> Path:
        return self.path / "chunks"

    @property
    def earlier(self) -> Path:
        return self.path / "earlier"

    @property
    def locks(self) -> Path:
        """The folder of lock files. Its presence also shows that regretlab has written here."""
        return self.path / ".regretlab"

    def check(self) -> None:
        """Raise an InputError if writing to this folder would destroy something."""
        with writing(self.path):
            for path in (self.chunks, *self.chunks.absolute().parents):
                if path.exists() and not path.is_dir():
                    raise InputError(f"{path} is a file, and a study needs a folder there")
        for path in (self.plan, self.results):
            if not self.attributes(path) and path.exists() and not self.locks.exists():
                raise InputError(f"{path} was not written by regretlab, and is left alone")

    def attributes(self, path: Path) -> dict[str, Any]:
        """Return the root attributes of the plan or results file; {} if it is absent or damaged."""
        with suppress(Damaged):
            return header(path) if path.exists() else {}
        return {}

    def holds(self, study: str) -> bool:
        """Return whether results.nc holds the study with this digest."""
        return self.attributes(self.results).get("study") == study

    def in_use(self) -> bool:
        with suppress(OSError):  # a folder that cannot be written
            if self.locks.exists():
                with (locks := Locks(self.locks)).gate:
                    return locks.held("*")
        return False

    @contextmanager
    def entered(
        self, stack: ExitStack, study: str = "", shard: Shard | None = None
    ) -> Iterator[None]:
        """Lock the folder until `stack` closes. Only shards of one study may share it.

        No other process can take or inspect the locks while the body of this context runs.
        """
        with writing(self.path):
            self.locks.mkdir(parents=True, exist_ok=True)
            with (locks := Locks(self.locks)).gate:
                lock_name = "shard-{}-of-{}".format(*shard) if shard else "all"
                joining = shard and self.attributes(self.plan).get("study") == study
                rivals = ["all", lock_name] if joining else ["*"]
                if any(locks.held(name, patient=True) for name in rivals):
                    raise InputError(
                        f"another process is writing to {self.path}: wait for it, or use another "
                        "folder. Only different shards of one study can run at once"
                    )
                stack.enter_context(locks.named(lock_name))
                if not shard:
                    self._drop_unfinished()
                yield

    def _drop_unfinished(self) -> None:
        """Delete the temporary files that a killed process was writing."""
        for pattern in (f".*{UNFINISHED}", f"chunks/*/.*{UNFINISHED}"):
            for path in self.path.glob(pattern):
                path.unlink(missing_ok=True)


def check_folder(folder: str | PathLike[str]) -> None:
    """Refuse a folder that results could not safely go in, without writing to it."""
    Folder.at(folder).check()


def write_results(tree: xr.DataTree, folder: str | PathLike[str], *, config_text: str = "") -> Path:
    """Store results that were not computed in chunks, replacing the folder's earlier ones."""
    place = Folder.at(folder)
    place.check()
    require_disk(place.path, tree.nbytes, "free some, or choose another folder")
    tree = tree.copy()
    tree.attrs = {name: value for name, value in tree.attrs.items() if name != "study"}
    tree.attrs |= provenance(config_text)
    with ExitStack() as stack:
        with place.entered(stack):
            pass
        write_tree(tree, place.results)
        with writing(place.plan):
            place.plan.unlink(missing_ok=True)
    return place.results


def provenance(config: str) -> dict[str, str]:
    return {"config": config, "versions": library_versions()}


@cache
def library_versions() -> str:
    versions = {"regretlab": regretlab.__version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    return ", ".join(map(" ".join, versions.items()))


# Any file.


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into an `Interrupted` that names `path`."""
    try:
        yield
    except OSError as error:
        raise Interrupted(
            f"cannot write {path}: {error.strerror or error}. What was finished before is kept"
        ) from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` once it is safely on disk."""
    temporary = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    with writing(path):
        try:
            yield temporary
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            try:
                temporary.replace(path)
            except PermissionError as error:  # Windows' answer while the earlier file is open
                raise Interrupted(
                    f"cannot replace {path}: close it wherever it is open, or check its "
                    "permissions. What was finished before is kept"
                ) from error
        finally:
            temporary.unlink(missing_ok=True)


def require_disk(folder: Path, needed: int, remedy: str) -> None:
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        raise InputError(
            f"the result needs {size_text(needed)} of disk, and {folder} has "
            f"{size_text(free)} free: {remedy}"
        )


# Trees as netCDF files that state their format.


def check_names(groups: Mapping[str, xr.Dataset]) -> None:
    for group, dataset in groups.items():
        for name in map(str, (*group.split("/"), *dataset.variables, *dataset.dims)):
            if (size := len(name.encode())) > _LONGEST_NAME:
                raise InputError(
                    f"the name {name[:40]!r}… takes {size} bytes, and one that is stored may take "
                    f"{_LONGEST_NAME}: shorten it"
                )


def write_tree(tree: xr.DataTree, path: Path, in_memory: bool = False) -> None:
    """Write a tree as a netCDF file, atomically.

    Large variables are copied a slab at a time, so that a lazy one need not fit in memory.
    `in_memory` says that the tree is loaded, and stays so.
    """
    groups = {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    check_names(groups)
    large = {
        (group, str(name)): array.variable
        for group, dataset in groups.items()
        for name, array in dataset.data_vars.items()
        if array.dtype.kind == "f" and array.nbytes >= _LEAST_STREAMED_BYTES
    }
    small = {
        group: _with_lists_marked(
            dataset.drop_vars(name for within, name in large if within == group)
        )
        for group, dataset in groups.items()
    }
    small["/"].attrs["format_version"] = FORMAT_VERSION
    image = io.BytesIO()
    import h5netcdf  # imported late, as a summary that is not stored does not need it

    with h5netcdf.File(image, "w") as file:
        for group, dataset in small.items():
            # `to_netcdf` would ask any Dask scheduler that is connected for a lock.
            within = file if group == "/" else file.create_group(group)
            dataset.dump_to_store(xr.backends.H5NetCDFStore(within, mode="w"))
    with write_atomically(path) as temporary:
        temporary.write_bytes(image.getbuffer())
        if large:
            append_slabs(temporary, large, in_memory)


def read_tree(path: Path) -> xr.DataTree:
    """Open a tree lazily. The file stays open, and stays readable if another takes its name."""
    header(path)
    # Under its default lock xarray shares one handle for a path, even once the file is replaced.
    # h5py has a lock of its own.
    tree = xr.open_datatree(
        path,
        engine="h5netcdf",
        decode_timedelta=False,
        cache=False,
        lock=False,
        driver_kwds=_locking(path),
    )
    for node in tree.subtree:
        lists = node.attrs.pop(_LISTS, "").split()
        node.attrs = {
            name: np.array(value, ndmin=int(name in lists)).tolist()
            for name, value in node.attrs.items()
        }
    return tree


def header(path: Path) -> dict[str, Any]:
    """Return a file's root attributes, or raise an InputError if this version cannot read it."""
    import h5netcdf

    try:
        with h5netcdf.File(path, "r", **_locking(path)) as file:
            attributes = dict(file.attrs)
    except (OSError, KeyError, RuntimeError) as error:
        if getattr(error, "errno", None):
            raise InputError(f"cannot read {path}: {error}") from error
        raise Damaged(path) from error
    version = attributes.get("format_version")
    if not isinstance(version, int | np.integer):
        raise InputError(f"{path} was not written by regretlab, and is left alone")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this regretlab reads up to "
            f"{FORMAT_VERSION}: upgrade regretlab"
        )
    return attributes


def _locking(path: Path) -> dict[str, bool]:
    """Return the options that turn HDF5's locking off, only where it cannot work.

    HDF5 refuses to have one file open both with and without locking.
    """
    return {} if has_flock(path) else {"locking": False}


def _with_lists_marked(dataset: xr.Dataset) -> xr.Dataset:
    lists = [name for name, value in dataset.attrs.items() if isinstance(value, list)]
    return dataset.drop_encoding().assign_attrs({_LISTS: " ".join(lists)} if lists else {})
