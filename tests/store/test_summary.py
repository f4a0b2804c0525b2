from dataclasses import replace
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from store.common import FORECASTERS, Mine, assert_same, chunk_files, run, simulate, study
from store.summaries import statistics, summarised

import regretlab as rl
from regretlab._engine import execute, summariser
from regretlab._engine.batches import OnDevice
from regretlab._engine.histograms import edges, histogram_of, merged_histogram
from regretlab._engine.native import moments
from regretlab._engine.statistics import LOG_RATIO, Request, merged
from regretlab._engine.xla.layout import accelerator_layout
from regretlab._store import summary as summaries


def test_a_summary_agrees_with_the_runs(plain):
    summary, runs = simulate(summary=True)["mine"], plain["mine"]
    assert "seed" not in summary.dims
    assert (summary.runs == 24).all()
    for name in ("loss", "regret", "tracking_regret", "excess_risk", "pseudo_regret"):
        x = runs[name]
        expected = {"mean": x.mean("seed"), "variance": x.var("seed", ddof=1)}
        for statistic, value in (expected | {"min": x.min("seed"), "max": x.max("seed")}).items():
            xr.testing.assert_allclose(summary[f"{name}_{statistic}"], value, atol=1e-12)
    final = runs.regret.sel(t=50)
    np.testing.assert_array_equal(summary.regret_worst_seed, final.idxmax("seed"))
    for beta in runs.beta:
        cell = summary.sel(beta=beta)
        edges = float(cell.regret_bin_start) + float(cell.regret_bin_width) * np.arange(4097)
        counts = np.histogram(final.sel(beta=beta), edges)[0]
        np.testing.assert_array_equal(cell.regret_histogram, counts)
    above = (runs.regret > runs.bound).any("t").sum("seed")
    assert 0 < above.min() < 24
    np.testing.assert_array_equal(summary.bound_violations, above)
    xr.testing.assert_identical(summary.bound, runs.bound)
    assert summary.attrs == runs.attrs | {"first_held_out_seed": 12}


def test_a_summary_grows_by_seeds_and_shrinks_by_computing_again(tmp_path, plain):
    mine = {"mine": FORECASTERS["mine"]}
    run(study(mine, seeds=12, summary=True), tmp_path)
    for seeds, expected in [(24, [1 / 2]), (24, [0]), (11, [n / 11 for n in range(1, 11)])]:
        tree, computed = run(study(mine, seeds=seeds, summary=True), tmp_path)
        assert computed in expected
        runs = plain["mine"].to_dataset().isel(seed=slice(seeds))
        assert_same(tree["mine"].to_dataset(), summarised(runs, halved=True))


def test_a_partial_summary_counts_only_its_own_runs(tmp_path, plain):
    run(study(summary=True), tmp_path, shard=(2, 3))
    partial = rl.open(tmp_path, partial=True)["mine"].to_dataset()
    assert "shard 1/3 is missing; shard 3/3 is missing" in partial.attrs.pop("partial")
    assert_same(
        partial, summarised(plain["mine"].to_dataset().isel(seed=slice(8, 16)), halved=True)
    )


def test_no_violations_are_counted_where_no_bound_applies(plain):
    hedge = plain["hedge"].to_dataset()
    assert (summarised(hedge).bound_violations == 0).all()
    unbounded = hedge.assign(bound=hedge.bound.where(hedge.beta < 1))
    np.testing.assert_array_equal(summarised(unbounded).bound_violations, [0, 0, np.nan, np.nan])
    on_average = hedge.assign_attrs(bound_holds="in expectation")
    assert summarised(on_average).bound_violations.isnull().all()


def test_a_probability_of_one_in_a_trillion_needs_no_stored_seed(monkeypatch):
    """Follow the leader has an excess risk of the whole gap only if the best expert is behind."""
    monkeypatch.undo()  # for chunks of the usual size
    n, regime = 135, rl.IID([0.3, 0.7], tilt=np.log(7 / 3))
    losses = np.arange(n + 1)
    behind = binom.pmf(losses, n, 0.3) @ binom.cdf(losses - 1, n, 0.7)
    tied = binom.pmf(losses, n, 0.3) @ binom.pmf(losses, n, 0.7)
    options = {"rounds": n + 1, "seeds": 20_000, "checkpoints": 2, "keep": ["excess_risk"]}
    summary = rl.simulate(rl.FollowTheLeader(), regime, summary=True, **options)
    runs = rl.simulate(rl.FollowTheLeader(), regime, **options)
    assert behind < 1e-11
    assert "seed" not in summary.dims
    for statistic, exact, columns in [
        (partial(rl.tail, above=0.3, level=0.999), behind, ["estimate", "low", "high"]),
        (partial(rl.mean, level=0.999), 0.4 * (behind + tied / 2), ["mean", "low", "high"]),
    ]:
        found, expected = (statistic(x, "excess_risk")[columns].values[0] for x in (summary, runs))
        assert 0.8 * exact < found[1] < exact < found[2] < 1.2 * exact
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    quantile = rl.tail(summary, "excess_risk", quantiles=1 - 1.5 * behind).iloc[0]
    assert quantile.low <= 0.2 <= quantile.high < 0.201


class Erratic(Mine):
    """It claims a bound that some runs break only for a while."""

    def bound(self, setting, t):
        return 0.7 * np.sqrt(t)


STUDIES = {
    "budgets": (Erratic([0.5, 2, 9]), rl.Switching(3, 1), {"budget": [0, 2], "record": "weights"}),
    "tilted": (rl.Hedge([0.1, 9]), rl.IID([0.3, 0.5], tilt=0.4), {"record": "weights"}),
    "two sizes": (Erratic(1), rl.IID(experts=[2, 3]), {"record": "weights", "keep": ["weights"]}),
    "horizons": (Erratic(1), rl.IID([0.4, 0.5]), {"rounds": [5, 20]}),
}


@pytest.mark.parametrize(
    ("name", "backend"),
    [*((name, "native") for name in STUDIES), ("budgets", "xla"), ("tilted", "xla")],
)
def test_statistics_do_not_depend_on_how_runs_are_cut_into_tiles_and_calls(
    name, backend, monkeypatch
):
    learner, regime, options = STUDIES[name]
    options = {"rounds": 20, "seeds": np.arange(450)[::-1], "checkpoints": 7} | options
    choose_plan = execute.choose_plan

    def small_tiles(batch, workers, like):
        plan = choose_plan(batch, workers, like)
        if backend == "xla":  # as on a GPU
            grid = like or batch.grid
            plan = accelerator_layout(grid, batch.steps.survey, batch.checkpoints, 1, 10**9)
        tile = (*(min(2, length) for length in plan.tile[:-1]), min(100, plan.tile[-1]))
        return replace(plan, tile=tile, checkpoints_per_call=min(4, plan.checkpoints_per_call))

    monkeypatch.undo()  # for chunks of many tiles
    monkeypatch.setattr(execute, "choose_plan", small_tiles)
    monkeypatch.setattr(moments, "_FEWEST_VALUES", 0)
    monkeypatch.setattr(summariser, "_RUNS_BINNED_TOGETHER", 150)
    runs = rl.simulate(learner, regime, backend=backend, **options)
    summary = rl.simulate(learner, regime, summary=True, backend=backend, **options)
    expected = summarised(runs, halved="beta" in runs.dims)
    assert summary.keys() == expected.keys()
    if name == "budgets":
        assert 0 < summary.bound_violations.max() < 450
    xr.testing.assert_allclose(summary, expected, rtol=1e-11, atol=1e-13)


def test_statistics_do_not_depend_on_the_order_in_which_tiles_finish(monkeypatch):
    monkeypatch.setattr(summariser, "_RUNS_BINNED_TOGETHER", 100)
    names = ("regret", LOG_RATIO)
    request = Request(tuple((name, ()) for name in names), frozenset(["regret"]), (), 64)
    values = np.random.default_rng(0).normal(size=(len(names), 400, 1))

    def summary(firsts):
        sink = summariser.Summariser(request, {}, np.arange(400), 1)
        for seeds in (slice(first, first + 100) for first in firsts):
            sink.take((seeds,), slice(0, 1), dict(zip(names, values[:, seeds], strict=True)))
        ((_, result),) = sink.statistics()
        return result

    np.testing.assert_equal(summary([300, 200, 100, 0]), summary([0, 100, 200, 300]))


def test_what_leaves_a_device_does_not_grow_with_the_seeds(monkeypatch):
    monkeypatch.undo()  # for one chunk of all the seeds

    def fetched_bytes(seeds):
        sizes = set()

        def noted(arrays, fetch=jax.device_get):
            sizes.add(sum(x.nbytes for x in jax.tree.leaves(arrays)))
            return fetch(arrays)

        def one_tile(batch, workers, like):
            return accelerator_layout(
                batch.grid, batch.steps.survey, batch.checkpoints, 1, 10**11, True
            )

        with monkeypatch.context() as patch:
            patch.setattr(execute, "choose_plan", one_tile)
            patch.setattr(jax, "device_get", noted)
            patch.setattr(OnDevice, "fetched", None)
            options = {"rounds": 4, "seeds": seeds, "keep": ["regret"], "backend": "xla"}
            rl.simulate(rl.Hedge(0.5), rl.IID([0.3, 0.5]), summary=True, **options)
        return sizes

    few, many = fetched_bytes(10), fetched_bytes(30_000)
    assert few == many
    assert 0 < max(many) < 8 * 30_000


def test_the_fast_moments_agree_with_numpy_on_odd_values():
    values = 1e6 + np.random.default_rng(0).normal(size=(6, 4, 301))
    values[0, 0, -1], values[1, 1, 5], values[2, 2, [0, 299]] = np.nan, -np.inf, [np.inf, -np.inf]
    for rows in (
        values,
        values.transpose(1, 0, 2)[:, ::-1, :256],
        np.broadcast_to(values[:1], values.shape),
    ):
        fast = moments.moments_of_rows(rows)
        with np.errstate(invalid="ignore"):
            plain = rows.min(-1), rows.max(-1), rows.mean(-1), rows.var(-1) * rows.shape[-1]
        np.testing.assert_allclose(list(fast.values()), plain, rtol=1e-13)


class Faulty(Erratic):
    def update(self, totals, losses):
        return jnp.where(totals.sum() > 27, jnp.nan, totals + losses)


def test_a_summary_names_the_run_that_is_at_fault():
    messages = []
    for summary in (False, True):
        with pytest.raises(rl.InputError, match="first at seed") as refusal:
            rl.simulate(Faulty(1), rl.IID([0.4, 0.5]), rounds=24, seeds=300, summary=summary)
        messages.append(str(refusal.value).partition("first at")[2])
    assert messages[0] == messages[1]


def test_the_variance_survives_a_large_mean(plain):
    runs = plain["mine"].to_dataset()
    shifted = runs.assign(loss=runs.loss + 1e9)
    parts = [statistics(shifted.isel(seed=slice(i, i + 5)), 64) for i in range(0, 24, 5)]
    whole = summaries.labelled_summary(runs, reduce(merged, parts))
    xr.testing.assert_allclose(whole.loss_variance, runs.loss.var("seed", ddof=1), rtol=1e-5)


_VALUES = st.floats(-1e100, 1e100) | st.sampled_from([0.0, 1.0, np.inf, -np.inf, np.nan])


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.lists(_VALUES, min_size=1, max_size=6), min_size=2, max_size=4))
def test_histograms_merge_exactly_and_bracket_every_quantile(parts):
    values = np.concatenate(parts)
    whole = histogram_of(values, 64)
    joined = reduce(merged_histogram, (histogram_of(np.array(part), 64) for part in parts))
    np.testing.assert_array_equal(joined["histogram"], whole["histogram"])
    finite = np.sort(values[np.isfinite(values)])
    start, width = edges(joined["low"], joined["high"], 64)
    left = start + width * np.repeat(np.arange(64), joined["histogram"])
    assert ((left <= finite) & (finite < left + width)).all()
    if len(finite) and np.ptp(finite) > 1e-6 * (1 + abs(finite).max()):
        assert width <= 2 * np.ptp(finite) / 63


class Spiky(rl.Regime):
    """Leaves its range on a few seeds, unless `height` is 1."""

    height: float
    experts: int = 3

    def sample(self, key, t):
        draws = jax.random.uniform(key, (self.experts,))
        return jnp.where(draws > 0.9995, self.height, draws)


@pytest.mark.parametrize("summary", [False, True])
def test_a_bound_is_void_if_any_chunk_voids_it(tmp_path, summary):
    pair = rl.Hedge([0.5, 1.0]), Spiky([1.0, 2.0])
    loss = simulate(*pair, seeds=400).loss  # which seeds spike is up to the release of JAX
    spiked = (loss.sel(height=2) != loss.sel(height=1)).any(["beta", "t"])
    calm = loss.seed[~spiked].values[:23].tolist()
    seeds = [*calm, int(loss.seed[spiked][-1])]
    result = simulate(*pair, seeds=seeds, summary=summary, out=tmp_path)
    assert result.bound.sel(height=2).isnull().all()
    assert result.bound.sel(height=1).notnull().all()
    assert "left the regime's loss_range" in result.attrs["bound_reason"]
    if summary:
        assert (result.bound_violations.isnull() == (result.height == 2)).all()
        return
    assert_same(result, simulate(*pair, seeds=seeds))
    assert {"void" in np.load(path).files for path in chunk_files(tmp_path)} == {False, True}
    assert simulate(*pair, seeds=calm, out=tmp_path).bound.notnull().all()
