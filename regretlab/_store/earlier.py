"""Keeps a study that other versions stored, before a run takes its place in the folder.

An upgrade may change the keys. No later run could then find the study's chunks, and without its
plan they could not be opened either.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from regretlab._store.files import Damaged, Folder, library_versions, write_atomically
from regretlab._store.plan import Plan, read_plan
from regretlab._util.errors import warn


def keep_earlier_study(place: Folder, plan: Plan) -> None:
    """Copy a study that other versions stored to a subfolder, unless the plan reuses all of it.

    The caller holds the folder's lock.
    """
    files = [path for path in (place.results, place.plan) if place.attributes(path)]
    if not files or place.attributes(latest := files[-1]).get("versions") == library_versions():
        return
    names = set[str]()
    if latest == place.plan:
        with suppress(Damaged):
            names = read_plan(latest).chunk_folders
    if names and names <= plan.chunk_folders:
        return
    written = time.strftime("%Y-%m-%d_%H-%M-%S", time.gmtime(latest.stat().st_mtime))
    chunks = [path for name in names for path in (place.chunks / name).glob("*.np[yz]")]
    for path in [*chunks, *files]:
        _link_or_copy(path, place.earlier / written / path.relative_to(place.path))
    warn(
        f"{place.path} holds a study from other versions of regretlab or its libraries, which "
        f"this run does not wholly reuse. It is kept, and opens as {place.earlier / written}"
    )


def _link_or_copy(source: Path, target: Path) -> None:
    """Hard-link a file, or else copy it. A link is safe, as no stored file changes in place."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(target) as temporary:
        try:
            os.link(source, temporary)
        except OSError:
            shutil.copyfile(source, temporary)
