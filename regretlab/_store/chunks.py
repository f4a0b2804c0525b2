"""Reads and writes chunks. A chunk is one `.npz` file with some seeds of one box of cells.

The zip file's comment names the back end. Consecutive seeds stay a range throughout, so that a
billion of them take no memory.
"""

import errno
import io
import re
import threading
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regretlab._engine import memory
from regretlab._engine.batches import Arrays, Seeds, Shape, seed_array
from regretlab._engine.traces import digest
from regretlab._store.files import Damaged, write_atomically
from regretlab._util.errors import InputError

VOID, VOID_REASON = "void", "void_reason"  # present only if some run broke its bound's assumption

_NAME = re.compile(r"box(\d+)_(?:seeds(\d+)-(\d+)|listed-[0-9a-f]+)\.npz")
_LONGEST_LISTED = 10**7
_ONE_PARSER = threading.Lock()  # NumPy uses `ast`, which in Python 3.11 can fail across threads


class Source(NamedTuple):
    """A box that was stored for another panel, and that holds all the cells of this one."""

    folder: str
    number: int
    shape: Shape  # of that box
    positions: np.ndarray  # for each cell of this panel, its row-major position in that box


class Chunk(NamedTuple):
    """A stored chunk file, and the seeds that a plan takes from it."""

    path: Path
    stored: Seeds
    used: Seeds  # those of its seeds that it supplies
    voided: bool
    backend: str
    source: Source | None = None

    def read(self, names: Iterable[str] | None = None) -> Arrays:
        """Return its arrays, for just the cells of the panel that it supplies."""
        arrays = read_chunk(self.path, names)
        if self.source is None:
            return arrays
        _, _, shape, positions = self.source
        for name in arrays.keys() - {"seed", VOID_REASON}:
            array = arrays[name]
            if array.shape[: len(shape)] != shape:
                raise Damaged(self.path)
            arrays[name] = array.reshape(-1, *array.shape[len(shape) :])[positions, ...]
        return arrays


def write_chunk(folder: Path, box: int, seeds: Seeds, arrays: Arrays, backend: str) -> Path:
    if isinstance(seeds, range):
        name = f"box{box}_seeds{seeds[0]}-{seeds[-1]}.npz"
    else:
        name, arrays = f"box{box}_listed-{digest(seeds)}.npz", arrays | {"seed": seeds}
    with write_atomically(folder / name) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        archive.comment = backend.encode()
        for key, array in arrays.items():
            # A summary's counts are mostly zeros. Floats would hardly shrink, and take long to try.
            is_counts = np.asarray(array).dtype.kind == "i" and key != "seed"
            archive.compression = zipfile.ZIP_DEFLATED if is_counts else zipfile.ZIP_STORED
            archive.compresslevel = 1
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
    return folder / name


def read_chunk(path: Path, names: Iterable[str] | None = None) -> Arrays:
    """Return the named arrays of a chunk, or all. Each is checked against its CRC first."""
    with _open_archive(path) as archive:
        names = [Path(member).stem for member in archive.namelist()] if names is None else names
        return {name: _parse_npy(archive.read(f"{name}.npy")) for name in names}


def chunks_by_box(folder: Path) -> dict[int, list[Path]]:
    """Return a folder's chunk files by box, ordered by first seed and then longest first."""
    names = [match for path in folder.glob("*.npz") if (match := _NAME.fullmatch(path.name))]
    names.sort(key=lambda name: (name[2] is None, int(name[2] or 0), -int(name[3] or 0), name[0]))
    by_box = defaultdict(list)
    for name in names:
        by_box[int(name[1])].append(folder / name[0])
    return by_box


def find_seeds(
    wanted: list[Seeds], paths: Iterable[Path], divisible: bool
) -> tuple[list[Chunk], list[Seeds], list[Path]]:
    """Return the chunks that supply wanted seeds, the gaps that are left, and the damaged files.

    `divisible` says whether a chunk can supply just some of its seeds. A summary cannot, so it
    must lie within one of the `wanted` groups.
    """
    chunks, gaps, damaged = [], wanted, []
    for path in paths:
        if not gaps:
            break
        try:
            stored, voided, backend = _contents_of(path)
        except Damaged:
            damaged.append(path)
            continue
        pieces = [split(gap, stored) for gap in gaps]
        used = [common for common, _ in pieces if len(common)]
        if (divisible and not voided) or [len(seeds) for seeds in used] == [len(stored)]:
            chunks += [Chunk(path, stored, seeds, voided, backend) for seeds in used]
            gaps = [gap for _, rest in pieces for gap in rest]
    return chunks, gaps, damaged


def tidy(seeds: Seeds) -> Seeds:
    """Return the seeds as a range of step 1 if they are consecutive, and otherwise as an array."""
    if isinstance(seeds, range) and seeds.step == 1:
        return seeds
    memory.require(32 * len(seeds), "a list of so many seeds", "use consecutive seeds")
    listed = seed_array(seeds)
    if not len(listed):
        return range(0)
    return range(int(listed[0]), int(listed[-1]) + 1) if (np.diff(listed) == 1).all() else listed


def split(seeds: Seeds, others: Seeds) -> tuple[Seeds, list[Seeds]]:
    """Return the `seeds` that are among `others`, and the rest in pieces, all in their order.

    Scattered `others` are not looked for in a range that is too long to list.
    """
    rest: list[Seeds]
    if isinstance(seeds, range) and isinstance(others, range):
        common: Seeds = range(max(seeds.start, others.start), min(seeds.stop, others.stop))
        if not len(common):
            return common, [seeds]
        rest = [range(seeds.start, common[0]), range(common[-1] + 1, seeds.stop)]
    elif isinstance(seeds, range) and len(seeds) > _LONGEST_LISTED:
        return range(0), [seeds]
    else:
        listed = seed_array(seeds)
        if isinstance(others, range):
            among = (listed >= others.start) & (listed <= others.stop - 1)
        else:
            among = np.isin(listed, others)
        common, rest = tidy(listed[among]), [tidy(listed[~among])]
    return common, [piece for piece in rest if len(piece)]


def positions(some: Seeds, among: Seeds) -> Seeds:
    """Return the index in `among` of each of the seeds `some`."""
    if not isinstance(among, range):
        order = np.argsort(among)
        return order[np.searchsorted(among, seed_array(some), sorter=order)]
    if isinstance(some, range):
        return range(some.start - among.start, some.stop - among.start)
    return some - among.start


def share(seeds: Seeds, index: int, count: int) -> Seeds:
    """Return slice `index`, counted from 0, of the seeds cut into `count` nearly equal slices."""
    return tidy(seeds[len(seeds) * index // count : len(seeds) * (index + 1) // count])


def _parse_npy(data: bytes) -> np.ndarray:
    """Return a read-only array that views an `.npy` file's bytes, which `np.load` would copy."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    with _ONE_PARSER:
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    values = np.frombuffer(data, dtype, offset=stream.tell())
    return values.reshape(shape, order="F" if fortran else "C")


def _contents_of(path: Path) -> tuple[Seeds, bool, str]:
    """Return a chunk's seeds, whether any run voided a bound, and the back end that played it."""
    with _open_archive(path) as archive:
        voided = f"{VOID}.npy" in archive.namelist()
        backend = archive.comment.decode() or "xla"
    name = _NAME.fullmatch(path.name)
    if name and name[2]:
        return range(int(name[2]), int(name[3]) + 1), voided, backend
    return tidy(read_chunk(path, ["seed"])["seed"]), voided, backend


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a chunk, and raise `Damaged` if it cannot be parsed.

    Corrupt bytes raise errors of many kinds. An error of the file system does not count as damage.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (MemoryError, SystemError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, errno.ENOENT):
            raise InputError(f"cannot read {path}: {error.strerror}") from error
        raise Damaged(path) from error
