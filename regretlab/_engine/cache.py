"""Caches compiled code on disk. An entry's key is the hash of its source, so none is ever stale."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 500_000_000
_LISTINGS = 100  # how often the folder is scanned, on average, while MOST_BYTES are written
_SUFFIX = ".compiled"


def folder() -> Path | None:
    """Return the cache's folder, or None if the cache is turned off."""
    if (given := os.environ.get("REGRETLAB_CACHE")) is not None:
        return Path(given).expanduser() / "code" if given else None
    try:
        from platformdirs import user_cache_path
    except ImportError:
        return None
    return user_cache_path("regretlab") / "code"


def entries(place: Path) -> dict[Path, os.stat_result]:
    """Return the cache's files with their status, least recently used first.

    This includes any that a killed process left half written.
    """
    statuses = {}
    for path in place.glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # another process has just removed it
            statuses[path] = path.stat()
    return dict(sorted(statuses.items(), key=lambda entry: entry[1].st_mtime))


def remembered(source: str, compile_it: Callable[[], bytes]) -> bytes:
    """Return the cached code for `source`, or else compile it and store it.

    `source` must hold all that the code depends on. A folder that fails only costs time.
    """
    key, place = hashlib.sha256(source.encode()).hexdigest(), _private_folder()
    if place is None:
        return compile_it()
    path = place / f"{key}{_SUFFIX}"
    with suppress(OSError):
        checksum, _, code = path.read_bytes().partition(b"\n")
        if checksum == _checksum(key, code):
            with suppress(OSError):
                os.utime(path)
            return code
    code = compile_it()
    with suppress(OSError):
        _write(path, _checksum(key, code) + b"\n" + code)
        # Scanning the cache is slow, so only a random few of the writes check its size.
        if int(key[:8], 16) / 16**8 < _LISTINGS * len(code) / MOST_BYTES:
            shrink(place, MOST_BYTES)
    return code


def shrink(place: Path, most_bytes: int) -> None:
    """Delete the least recently used entries until the rest fit in `most_bytes`."""
    statuses = entries(place)
    size = sum(status.st_size for status in statuses.values())
    for path, status in statuses.items():
        if size > most_bytes or not most_bytes:
            path.unlink(missing_ok=True)
            size -= status.st_size


def _private_folder() -> Path | None:
    """Return the cache's folder, unless another user could have put code in it."""
    with suppress(OSError, RuntimeError):
        if place := folder():
            place.mkdir(0o700, parents=True, exist_ok=True)
            status = place.stat()
            if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
                return place
    return None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).hexdigest().encode()


def _write(path: Path, contents: bytes) -> None:
    """Write a file atomically, so that no reader sees a part of it."""
    handle, temporary = tempfile.mkstemp(_SUFFIX, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(contents)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
