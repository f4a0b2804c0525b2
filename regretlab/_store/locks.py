"""Locks that a killed process cannot keep: `flock`, or a lease on a file system that has none."""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

LEASE_SECONDS = 30.0
_RENEWALS = 10  # within that time


def has_flock(path: Path) -> bool:
    """Return whether `flock` works on an existing file.

    Some Lustre and NFS mounts refuse it, each with a different errno.
    """
    if os.name != "posix":
        return True
    import fcntl

    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


class Locks:
    """The named locks of one folder. Hold `gate` to take or inspect any of the others."""

    def __init__(self, folder: Path) -> None:
        (probe := folder / "gate").touch()
        self.folder, self.native = folder, has_flock(probe)
        self.gate = FileLock(probe) if self.native else _lease(folder / "gate.leased")

    def named(self, name: str) -> BaseFileLock:
        path = self.folder / f"{name}.lock"
        return FileLock(path) if self.native else _lease(path.with_suffix(".lease"))

    def held(self, pattern: str, patient: bool = False) -> bool:
        """Return whether any lock whose name matches a glob pattern is held.

        With `patient`, wait to see whether a lease is still being renewed.
        """
        locks = self.folder.glob(f"{pattern}.lock") if self.native else ()
        leases = self.folder.glob(f"{pattern}.lease")
        return any(_is_locked(FileLock(path)) for path in locks) or any(
            self._is_leased(path, patient) for path in leases
        )

    def _is_leased(self, path: Path, patient: bool) -> bool:
        with suppress(FileNotFoundError):  # it has just been given up
            first = _modified_time(path)
            while _is_locked(_lease(path)):  # which takes over from a dead process on this host
                (clock := self.folder / "gate").touch()  # use the server's clock, as hosts' differ
                if _modified_time(clock) - (last := _modified_time(path)) > LEASE_SECONDS:
                    path.unlink()
                elif last != first or not patient:
                    return True
                else:
                    time.sleep(LEASE_SECONDS / _RENEWALS / 4)
        return False


def _lease(path: Path) -> SoftFileLease:
    renewal = LEASE_SECONDS / _RENEWALS
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=renewal)


def _is_locked(lock: BaseFileLock) -> bool:
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True


def _modified_time(path: Path) -> float:
    """Return a file's modification time.

    It is opened so that NFS asks the server, not its cache.
    """
    with path.open("rb") as file:
        return os.fstat(file.fileno()).st_mtime
