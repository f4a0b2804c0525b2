"""Studies of every format open whole, and a run in their folder loses none of them.

Never write the folders in tests/studies again: a new format gets a new one beside them.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from store.common import FORECASTERS, chunk_files, contents, run, simulate, study

import regretlab as rl
from regretlab._store import earlier
from regretlab._store.files import FORMAT_VERSION
from regretlab._store.reading import status
from regretlab._util.trees import by_label

STUDIES = Path(__file__).parents[1] / "studies"
FINISHED = ["format_1/runs", "format_1/summary", "format_2", "format_3"]
FINAL_REGRETS = [1.195712, 1.03447, 1.081014, 1.195436, 1.460627, 1.571702]  # of Hedge at β = 1
HEDGE = {"hedge": FORECASTERS["hedge"]}

pytestmark = pytest.mark.filterwarnings("error::regretlab.ResultWarning")


@pytest.fixture
def copy_of(tmp_path):
    return lambda name: shutil.copytree(STUDIES / name, tmp_path / name)


def loaded(folder, partial=False):
    with rl.open(folder, partial) as tree:
        return by_label(tree.load())


def assert_identical(found, expected):
    assert list(found) == list(expected)
    for label, result in expected.items():
        xr.testing.assert_identical(found[label], result)


def test_format_1():
    runs, summary = (loaded(STUDIES / name)["hedge"] for name in FINISHED[:2])
    assert dict(runs.regret.sizes) == {"beta": 2, "seed": 6, "t": 3}
    assert runs.attrs["regime"] == "IID(means=[0.3, 0.5])"
    np.testing.assert_allclose(runs.bound.sel(beta=1, t=40), np.log(2) + 40 / 8)
    np.testing.assert_allclose(runs.regret.sel(beta=1, t=40), FINAL_REGRETS, atol=1e-6)
    xr.testing.assert_allclose(summary.regret_mean, runs.regret.mean("seed"))
    assert (summary.regret_histogram.sum("bin") == 6).all()
    unmerged = STUDIES / "format_1" / "float32"
    np.testing.assert_array_equal(
        rl.open(unmerged).regret, np.load(*chunk_files(unmerged))["regret"]
    )


def test_format_2_nests_forecasters_in_regimes():
    found = loaded(STUDIES / "format_2")
    assert list(found) == ["ones/hedge", "ones/leader", "alternating/hedge", "alternating/leader"]
    # Two rounds with β = ln 2 pay 1/2, and then 1/3 or 2/3.
    regrets = [found[f"{name}/hedge"].regret[0, -1] for name in ("ones", "alternating")]
    np.testing.assert_allclose(regrets, [5 / 6, 1 / 6], atol=1e-6)


def test_format_3_describes_its_parameters_and_keeps_held_out_seeds_apart():
    summary = loaded(STUDIES / "format_3")["hedge"]
    assert json.loads(summary.parameters)["regime"]["means"] == [0.3, 0.5]
    assert (summary.dynamic_regret_better, summary.first_held_out_seed) == ("lower", 3)
    final = summary.sel(beta=1, t=40)
    means = final.regret_mean, final.regret_mean_first_half, final.regret_mean_held_out
    parts = FINAL_REGRETS, FINAL_REGRETS[:3], FINAL_REGRETS[3:]
    np.testing.assert_allclose(means, list(map(np.mean, parts)), atol=1e-5)


def test_format_3_reads_points_from_the_chunks_of_an_earlier_grid(copy_of):
    folder = copy_of("format_3_grown")  # β = 1, 0.5 and 4, and then the points 0.5, 2 and 1
    expected = loaded(folder)
    (folder / "results.nc").unlink()
    assert_identical(loaded(folder), expected)
    points = expected["hedge"]
    assert (points.point.parameters, points.beta.values.tolist()) == ("beta", [0.5, 2, 1])
    np.testing.assert_allclose(points.regret.sel(point=2, t=40), FINAL_REGRETS, atol=1e-5)


def test_the_format_that_is_written_has_a_stored_study(finished):
    for folder in (finished, STUDIES / f"format_{FORMAT_VERSION}"):
        for name in ("plan.nc", "results.nc"):
            with xr.open_dataset(folder / name, engine="h5netcdf") as root:
                assert root.format_version == FORMAT_VERSION


@pytest.mark.parametrize("name", FINISHED)
def test_the_chunks_alone_give_all_that_the_results_hold(copy_of, name):
    folder = copy_of(name)
    expected = loaded(folder)
    (folder / "results.nc").unlink()
    found = loaded(folder)
    if name.startswith("format_1"):  # its results.nc names no back end
        assert found["hedge"].attrs.pop("backend") == "xla"
    assert_identical(found, expected)


@pytest.mark.parametrize("name", FINISHED)
def test_an_unfinished_study_gives_all_that_its_chunks_hold(copy_of, name):
    folder = copy_of(name)
    whole = loaded(folder)
    (folder / "results.nc").unlink()
    chunk_files(folder)[-1].unlink()
    with pytest.raises(rl.InputError, match="is unfinished"):
        rl.open(folder)
    found = loaded(folder, partial=True)
    done = sum(count.done for count in status(folder).labels.values())
    if name == "format_2":
        assert len(found) == done == 3
        for label, result in found.items():
            xr.testing.assert_equal(result, whole[label])
        return
    part = found["hedge"].sel(beta=1, t=40)
    seeds, mean = (part.runs, part.regret_mean) if "runs" in part else (3, part.regret.mean())
    assert done == 2 * seeds < 12
    assert mean == pytest.approx(np.mean(FINAL_REGRETS[: int(seeds)]), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("format_1/runs", []),
        ("format_1/summary", ["results.nc", "chunks/*/*3-5.npz"]),
        ("format_2", ["results.nc"]),
        ("format_2", ["plan.nc", "chunks/*/*"]),
    ],
    ids=["finished", "unfinished", "unmerged", "results alone"],
)
def test_a_run_keeps_the_study_that_other_versions_stored(copy_of, plain, name, lacks):
    folder = copy_of(name)
    for path in [path for pattern in lacks for path in folder.glob(pattern)]:
        path.unlink()
    expected, chunks = loaded(folder, partial=True), contents(folder / "chunks")
    with pytest.warns(rl.ResultWarning, match="other versions.* opens as") as caught:
        simulate(HEDGE, out=folder)
    simulate(HEDGE, seeds=4, out=folder)
    (kept,) = (folder / "earlier").iterdir()
    assert str(caught[0].message).endswith(str(kept))
    assert contents(folder / "chunks").items() > chunks.items()
    xr.testing.assert_allclose(rl.open(folder)["hedge"].regret, plain["hedge"].regret[:, :4])
    shutil.rmtree(folder / "chunks")
    assert_identical(loaded(kept, partial=True), expected)


def test_it_is_copied_where_the_file_system_has_no_links(copy_of, monkeypatch):
    def refuse(*paths):
        raise PermissionError

    folder = copy_of("format_1/runs")
    before = sorted(contents(folder).values())
    monkeypatch.setattr(os, "link", refuse)
    with pytest.warns(rl.ResultWarning, match="other versions"):
        simulate(HEDGE, out=folder)
    assert sorted(contents(folder / "earlier").values()) == before


def test_other_versions_go_on_from_chunks_of_the_same_keys(finished, monkeypatch):
    monkeypatch.setattr(earlier, "library_versions", lambda: "regretlab 99")
    assert run(study(seeds=32), finished)[1] == 8 / 32
    assert not (finished / "earlier").exists()
