import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from store.common import (
    BETAS,
    CHUNK_BYTES,
    FORECASTERS,
    assert_same,
    chunk_files,
    contents,
    run,
    simulate,
    study,
)

import regretlab as rl
from regretlab._engine import memory
from regretlab._engine.xla.loop import compiled
from regretlab._store import chunks, dispatch, files, slabs
from regretlab._store.files import write_results
from regretlab._store.reading import status
from regretlab._sweep.storing import estimate


def test_a_stored_study_equals_one_in_memory(finished, plain):
    assert len(chunk_files(finished)) >= 12
    assert_same(rl.open(finished), plain)
    assert_same(rl.open(finished / "results.nc"), plain)
    assert_same(simulate(out=finished), plain)
    assert status(finished)[:2] == (True, {"hedge": (96, 96), "mine": (96, 96)})


def test_results_need_only_xarray_and_say_what_made_them(finished, plain):
    run(study(), finished, config_text="rounds = 50  # é")
    with xr.open_datatree(finished / "results.nc", engine="h5netcdf") as tree:
        xr.testing.assert_allclose(tree["mine"].regret, plain["mine"].regret)
        assert tree.attrs["config"] == "rounds = 50  # é"
        assert tree.attrs["format_version"] == 3
        assert f"numpy {np.__version__}" in tree.attrs["versions"]


def test_a_finished_study_computes_and_writes_nothing(finished):
    before = {path: path.stat().st_mtime_ns for path in finished.rglob("*.n[cp]*")}
    assert run(study(), finished)[1] == 0
    assert {path: path.stat().st_mtime_ns for path in finished.rglob("*.n[cp]*")} == before


def test_only_new_seeds_and_forecasters_are_computed(finished, plain):
    tree, computed = run(study(seeds=32), finished)
    assert computed == 8 / 32
    assert_same(tree.isel(seed=slice(24)), plain)
    more = {"new": rl.Hedge([0.2, 0.4, 0.6, 0.8]), "renamed": FORECASTERS["mine"]}
    assert run(study(more | FORECASTERS, seeds=32), finished)[1] == 1 / 4


def test_any_seeds_that_are_stored_are_reused_in_any_order(finished, plain):
    for seeds in (list(range(3, 10)), [17, 2, 9, 3], range(22, 0, -5)):
        tree, computed = run(study(seeds=seeds), finished)
        assert computed == 0
        assert_same(tree, plain.sel(seed=list(seeds)))
    large = [2**63 - 1, 100, 2**40, 300]
    first, computed = run(study(seeds=[5, *large]), finished)
    assert computed == 4 / 5
    second, computed = run(study(seeds=sorted(large)), finished)
    assert computed == 0
    assert_same(second, first.sel(seed=sorted(large)))


def test_a_new_horizon_in_a_sweep_is_all_that_is_computed(tmp_path):
    hedge = {"hedge": FORECASTERS["hedge"]}
    run(study(hedge, rounds=[10, 30], seeds=8), tmp_path)
    tree, computed = run(study(hedge, rounds=[10, 20, 30], seeds=8), tmp_path)
    assert computed == 20 / 60
    assert_same(tree, simulate(hedge, rounds=[10, 20, 30], seeds=8))


def test_a_grid_is_cut_into_boxes_across_its_precisions(tmp_path):
    pair = rl.FixedShare([0.2, 0.5, 1, 2, 4], [0.1, 0, 0.01]), rl.Switching(3, 1)
    options = {"seeds": 1, "budget": [0, 1], "record": ["weights"]}
    expected = simulate(*pair, **options)
    assert set(expected.precision.values.ravel()) == {32, 64}
    assert_same(simulate(*pair, **options, out=tmp_path), expected)
    assert len(chunk_files(tmp_path)) == 2
    assert_same(rl.open(tmp_path), expected)

    (tmp_path / "results.nc").unlink()
    chunk_files(tmp_path)[1].unlink()
    partial = rl.open(tmp_path, partial=True)
    assert partial.attrs.pop("partial") == "10 of 15 runs are done"
    assert_same(partial, expected.sel(alpha=[0.1, 0]))


def test_chunks_of_unequal_size_share_one_compilation(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_RESULT_BYTES", 2 * CHUNK_BYTES)
    advance = compiled("cpu", True).advance
    before = len(advance.loaded)
    simulate(rl.Hedge(BETAS), seeds=29, out=tmp_path, device="cpu", backend="xla")
    assert len({path.stat().st_size for path in chunk_files(tmp_path)}) > 1
    assert len(advance.loaded) - before <= 1


def test_chunks_are_read_only_when_needed(finished, plain, monkeypatch):
    (finished / "results.nc").unlink()
    read, original = [], chunks.Chunk.read
    monkeypatch.setattr(chunks.Chunk, "read", lambda *a: read.append(a) or original(*a))
    regret, expected = rl.open(finished)["hedge"].regret, plain["hedge"].regret
    assert not read
    xr.testing.assert_allclose(regret.sel(seed=7, t=50), expected.sel(seed=7, t=50))
    assert len(read) == 1
    for key in ({"seed": [20, 3, 3], "beta": [2, 0]}, {"seed": slice(None, None, -5), "t": -1}):
        xr.testing.assert_allclose(regret.isel(key), expected.isel(key))
    assert regret.isel(seed=slice(0)).values.shape == (4, 0, 4)


@pytest.mark.parametrize("seeds", [32, [30, 3, 25, 7, 40]])
def test_a_result_in_memory_reads_back_only_the_chunks_of_earlier_calls(
    finished, seeds, monkeypatch
):
    earlier, read, original = chunk_files(finished), [], chunks.Chunk.read
    monkeypatch.setattr(chunks.Chunk, "read", lambda *a: read.append(a[0].path) or original(*a))
    monkeypatch.setattr(files, "_LEAST_STREAMED_BYTES", 1)
    monkeypatch.setattr(slabs, "_HELD_SLAB_BYTES", 700)
    result, expected = simulate(seeds=seeds, out=finished), simulate(seeds=seeds)
    assert set() < set(read) <= set(earlier)
    assert result["hedge"].regret.values.flags.writeable
    assert_same(result, expected)
    assert_same(rl.open(finished), expected)


def test_equal_forecasters_share_chunks_and_both_get_their_values(tmp_path):
    twins = dict.fromkeys("ab", FORECASTERS["hedge"])
    assert_same(simulate(twins, out=tmp_path), simulate(twins))
    assert len(list((tmp_path / "chunks").iterdir())) == 1


def test_a_result_too_large_for_memory_is_streamed_and_lazy(finished, plain, monkeypatch):
    (finished / "results.nc").unlink()
    monkeypatch.setattr(files, "_LEAST_STREAMED_BYTES", 0)
    monkeypatch.setattr(slabs, "SLAB_BYTES", 700)
    planned = study()
    monkeypatch.setattr(memory, "host_bytes", lambda: 40_000)
    with pytest.raises(rl.InputError, match="summary=True or out="):
        simulate()
    assert planned.runs * 160 > 0.7 * 40_000
    result = simulate(out=finished)
    assert not result["hedge"].regret.variable._in_memory
    assert_same(result, plain)


def test_an_open_result_keeps_its_values_when_the_folder_moves_on(finished, plain):
    earlier = rl.open(finished)
    simulate(seeds=range(8, 20), out=finished)
    assert_same(earlier, plain)


@pytest.mark.parametrize("stored", [False, True])
def test_keep_drops_the_other_variables(tmp_path, plain, stored):
    result = simulate(
        FORECASTERS["hedge"], keep=["regret", "bound"], out=(stored and tmp_path) or None
    )
    kept = ["regret", "bound", "tracking_bound", "beta_used", "precision"]
    assert_same(result, plain["hedge"].to_dataset()[kept])


def test_keep_records_what_it_names_and_never_drops_importance_weights():
    planned = study(regime=rl.IID(means=[0.3, 0.5], tilt=0.5), keep="weights")
    assert set(planned.kept(planned.sweeps["hedge"])) == {"weights", "log_likelihood_ratio"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["regrets"]}, "Did you mean 'regret'"),
        ({"keep": []}, "keep must name"),
        ({"keep": [3]}, "keep must list names"),
        ({"summary": "yes"}, "summary must be"),
        ({"device": "cuda"}, "unknown device 'cuda'"),
        ({"out": 3}, "must be a path"),
        ({"out": ""}, "must be a path"),
        ({"client": 3}, "client must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(rl.InputError, match=message):
        simulate(FORECASTERS["hedge"], **options)


@pytest.mark.parametrize("stored", [False, True])
def test_a_missing_gpu_is_an_error(tmp_path, stored):
    import jax

    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(rl.InputError, match="device is 'gpu', but JAX finds none"):
        simulate(FORECASTERS["hedge"], device="gpu", out=tmp_path / "out" if stored else None)
    assert not list(tmp_path.iterdir())


def test_an_estimate_writes_nothing_and_counts_what_is_stored(finished):
    before = contents(finished)
    found = estimate(study({"hedge": FORECASTERS["hedge"]}, seeds=10**6), finished)
    assert contents(finished) == before
    assert (found.runs, found.runs_stored) == (4 * 10**6, 96)
    assert found.disk_bytes == pytest.approx(2 * 4e6 * 160 + 8e6, rel=1e-3)
    assert found.seconds > 0
    assert estimate(study(), finished).seconds == 0


def test_results_from_elsewhere_replace_a_study(finished, plain):
    tree = xr.DataTree.from_dict({"only": plain["mine"].to_dataset()})
    write_results(tree, finished, config_text="text")
    assert_same(rl.open(finished), tree)
    assert status(finished)[:2] == (True, {"only": (96, 96)})


def test_plain_simulate_imports_no_storage_library_and_writes_nothing(tmp_path):
    code = """
import sys, regretlab as rl
rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=10)
print(*sys.modules)
"""
    paths = {"TMPDIR": str(tmp_path), "PYTHONPATH": str(Path(rl.__file__).parents[1])}
    found = subprocess.check_output(
        [sys.executable, "-c", code], text=True, cwd=tmp_path, env=os.environ | paths
    )
    assert not {"h5netcdf", "distributed", "pydantic"} & set(found.split())
    assert not list(tmp_path.iterdir())


def test_a_task_may_have_several_seeds_where_one_fills_the_cores(tmp_path, plain, monkeypatch):
    monkeypatch.setattr(dispatch, "size_of", lambda *_: dispatch.Size(usual=4, most=64))
    monkeypatch.setattr(dispatch, "task_seconds", lambda _: 1e9)
    assert_same(simulate(out=tmp_path), plain)
    assert len(chunk_files(tmp_path)) < 2 * 24
