"""A stored study computes only the cells that no earlier sweep in its folder had."""

import numpy as np
import pytest
import xarray as xr
from store.common import BETAS, Mine, assert_same, chunk_files, run, simulate, study

import regretlab as rl
from regretlab._store import summary
from regretlab._store.reading import status
from regretlab._sweep.storing import estimate, run_study

pytestmark = pytest.mark.filterwarnings("error::regretlab.ResultWarning")


def share_computed(folder, rule, **changes):
    """Run a rule into the folder, check its result against a fresh one, and return the share."""
    tree, share = run(study({"rule": rule}, **changes), folder)
    with tree:
        assert_same(tree, simulate({"rule": rule}, **changes))
    return share


@pytest.mark.parametrize("summarised", [False, True])
def test_values_are_added_reordered_and_taken_away(tmp_path, summarised):
    def share(betas):
        return share_computed(tmp_path, Mine(betas), summary=summarised)

    assert share(BETAS) == 1
    assert share([0.2, *BETAS[:2], 0.5, *BETAS[2:]]) == 2 / 6
    files = chunk_files(tmp_path)
    assert share([3.0, 0.5, 0.1, 1.0]) == share(BETAS[::-1]) == share(BETAS) == 0
    assert chunk_files(tmp_path) == files


def test_seeds_are_added_to_some_cells_and_then_to_the_rest(tmp_path):
    share_computed(tmp_path, Mine(BETAS), seeds=8)
    assert share_computed(tmp_path, Mine([1.0, 0.1]), seeds=16) == 1 / 2
    assert share_computed(tmp_path, Mine(0.1), seeds=16) == 0
    assert share_computed(tmp_path, Mine(BETAS), seeds=16) == 1 / 4


def test_a_grid_grows_along_both_axes_and_serves_points(tmp_path):
    options = {"seeds": 3, "dtype": "float64"}
    share_computed(tmp_path, rl.FixedShare([1.0, 2.0], [0.01, 0.1]), **options)
    wider = rl.FixedShare([1.0, 1.5, 2.0], [0.01, 0.1, 0.2])
    assert share_computed(tmp_path, wider, **options) == 5 / 9
    beta, alpha = (xr.DataArray(x, dims="point") for x in ([2, 1.5, 7, 2], [0.1, 0.2, 0.2, 0.1]))
    assert share_computed(tmp_path, rl.FixedShare(beta, alpha), **options) == 1 / 4


def test_more_points_and_more_instances_compute_only_those(tmp_path):
    for count, share in [(4, 1), (6, 2 / 6)]:
        assert share_computed(tmp_path, Mine(**rl.sobol(count, beta=(0.1, 9))), seeds=3) == share
        means = np.random.default_rng(0).random((count, 3))
        regime = rl.IID(xr.DataArray(means, dims=["instance", "expert"]))
        assert share_computed(tmp_path, Mine(1.0), regime=regime, seeds=3) == share


def test_no_cell_serves_another_precision_regime_or_rule(tmp_path):
    class Other(Mine):
        def update(self, state, losses):
            return 0.9 * state + losses

    share_computed(tmp_path, Mine(BETAS), seeds=2)
    assert share_computed(tmp_path, Mine(BETAS[:2]), seeds=2, dtype="float32") == 1
    assert share_computed(tmp_path, Mine(BETAS[:2]), seeds=2, regime=rl.IID([0.3, 0.4, 0.6])) == 1
    assert share_computed(tmp_path, Other(BETAS[:2]), seeds=2) == 1
    assert share_computed(tmp_path, Mine([np.nextafter(0.1, 1), 0.3]), seeds=2) == 1 / 2


def test_a_summary_that_outgrows_its_bins_has_those_of_a_fresh_one(tmp_path, monkeypatch):
    monkeypatch.setattr(summary, "_BINS_IN_ALL", 512)
    share_computed(tmp_path, Mine(BETAS), summary=True)
    assert share_computed(tmp_path, Mine([*BETAS, 5.0]), summary=True) == 1 / 5
    assert rl.open(tmp_path)["rule"].sizes["bin"] == 64


def test_shards_agree_on_what_is_new_and_the_estimate_counts_what_is_stored(tmp_path):
    share_computed(tmp_path, Mine(BETAS))
    grown = {"rule": Mine([*BETAS, 4.0, 5.0])}
    assert estimate(study(grown), tmp_path).runs_stored == 4 * 24
    run_study(study(grown), tmp_path, shard=(1, 2))
    assert status(tmp_path).missing_shards == [2]
    assert rl.open(tmp_path, partial=True)["rule"].sizes["beta"] == 6
    run_study(study(grown), tmp_path, shard=(2, 2))
    assert_same(rl.open(tmp_path), simulate(grown))


def test_damage_to_another_sweeps_files_costs_only_their_runs(tmp_path):
    share_computed(tmp_path, Mine(BETAS))
    chunk_files(tmp_path)[0].write_bytes(b"broken")
    with pytest.warns(rl.ResultWarning, match="damaged"):
        assert 0 < share_computed(tmp_path, Mine(BETAS[:3])) < 1
    for path in tmp_path.glob("chunks/*/cells.npy"):
        np.save(path, np.load(path)[::-1])
    assert share_computed(tmp_path, Mine(BETAS[1:])) == 1
