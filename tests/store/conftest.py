import shutil

import pytest
from store import common

from regretlab._store import dispatch


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    """A summary's chunks get as few seeds as those of runs do."""
    size_of = dispatch.size_of
    monkeypatch.setattr(dispatch, "_MOST_RESULT_BYTES", common.CHUNK_BYTES)
    monkeypatch.setattr(
        dispatch, "size_of", lambda program, capacity, *_: size_of(program, capacity)
    )


@pytest.fixture(scope="session")
def plain():
    """The shared study, computed in memory without chunks."""
    return common.simulate()


@pytest.fixture(scope="session")
def _finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dispatch, "_MOST_RESULT_BYTES", common.CHUNK_BYTES)
        common.simulate(out=folder)
    return folder


@pytest.fixture
def finished(_finished, tmp_path):
    """A folder that holds the shared study."""
    return shutil.copytree(_finished, tmp_path / "out")
