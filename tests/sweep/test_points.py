"""Parameters that are DataArrays, and move together along the dimensions that they share."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import qmc

import regretlab as rl
from regretlab._analysis.points import Edge, edges_at
from regretlab._sweep.sweep import plan_sweep

SWITCHING = rl.Switching(4, 2)
RUN = {"rounds": 60, "seeds": 4, "checkpoints": 3}
POINTS = rl.sobol(8, beta=(0.05, 20), alpha=(1e-4, 0.1))
GAP = xr.DataArray([0.1, 0.2, 0.3], coords={"gap": [0.1, 0.2, 0.3]})
MEANS = xr.DataArray(np.random.default_rng(0).beta(2, 2, (5, 4)), dims=["instance", "expert"])


def along(values, dim="point"):
    return xr.DataArray(values, dims=dim)


def assert_same(cell, alone):
    for name in ("regret", "pseudo_regret", "bound", "tracking_bound"):
        np.testing.assert_allclose(cell[name], alone[name], rtol=1e-5, atol=1e-5)
    assert cell.precision == alone.precision


@pytest.fixture(scope="module")
def search():
    return rl.simulate(rl.FixedShare(**POINTS), SWITCHING, **RUN)


def test_sobol_is_scipys_sequence_on_each_scale_and_keeps_its_first_points():
    points = rl.sobol(5, seed=3, rate=(0.01, 100), shift=(-1, 3))
    shares = qmc.Sobol(2, seed=3).random(8)[:5]
    np.testing.assert_allclose(points.rate, 0.01 * 1e4 ** shares[:, 0])
    np.testing.assert_allclose(points["shift"], -1 + 4 * shares[:, 1])
    more = rl.sobol(100, seed=3, rate=(0.01, 100), shift=(-1, 3))
    xr.testing.assert_identical(more.isel(point=slice(5)), points)


@pytest.mark.parametrize("ranges", [{}, {"a": (2, 1)}, {"a": (0, np.inf)}, {"a": 1}, {"a": "12"}])
def test_sobol_refuses_what_is_no_range(ranges):
    with pytest.raises(rl.InputError, match="range"):
        rl.sobol(4, **ranges)


def test_each_point_is_the_run_of_its_own_values(search):
    assert search.regret.dims == ("point", "seed", "t")
    np.testing.assert_array_equal(search.alpha, POINTS.alpha)
    np.testing.assert_array_equal(search.beta_used, POINTS.beta)
    for point in (0, 5):
        values = {name: array.item() for name, array in POINTS.isel(point=point).items()}
        assert_same(
            search.isel(point=point), rl.simulate(rl.FixedShare(**values), SWITCHING, **RUN)
        )


def test_a_dimension_is_shared_by_forecaster_regime_and_horizon_and_crossed_with_the_rest():
    multiple = xr.DataArray([1.0, 4.0], coords={"multiple": [1.0, 4.0]})
    regime = rl.IID(experts=4, best=0.5 - GAP, rest=[0.5, 0.6])
    result = rl.simulate(rl.Hedge(GAP * multiple), regime, rounds=(6 / GAP).round(), seeds=4)
    assert result.regret.dims == ("gap", "multiple", "rest", "seed")
    assert result.beta.dims == ("gap", "multiple")
    alone = rl.simulate(rl.Hedge(0.8), rl.IID(experts=4, best=0.3, rest=0.6), rounds=30, seeds=4)
    assert_same(result.sel(gap=0.2, multiple=4, rest=0.6), alone.isel(t=-1))
    table = rl.table(result, "pseudo_regret", rest=0.5)
    assert table.columns.levels[0].size == 3  # the gap is the problem's, so it has no best value
    assert table["gap = 0.2, rest = 0.5", "cell"].item().startswith("multiple = ")


def test_rows_of_a_table_with_static_values_are_played_a_panel_for_each_value():
    rows = pd.DataFrame(
        {"experts": [4, 2, 4, 2, 4], "best": [0.1, 0.2, 0.3, 0.1, 0.1]}
        | {"noise": ["bernoulli", "uniform"] * 2 + ["bernoulli"]}
    )
    regime = rl.IID(**rows.to_xarray())
    assert len(plan_sweep(rl.Hedge(), regime, **RUN).panels) == 2
    result = rl.simulate(rl.Hedge(), regime, record=["weights"], **RUN)
    for index in (2, 3):
        alone = rl.simulate(rl.Hedge(), rl.IID(**rows.loc[index].to_dict()), **RUN)
        assert_same(result.sel(index=index), alone)
        assert result.beta_used[index] == alone.beta_used
    assert result.weights.sel(index=3, expert=[2, 3]).isnull().all()


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_random_instances_are_one_batch_and_each_has_its_own_numbers(backend):
    prior = MEANS.rename(expert="arm") ** 2
    rule, regime = rl.Hedge([0.5, 2.0], prior=prior), rl.IID(MEANS)
    assert [len(batches) for batches in plan_sweep(rule, regime, **RUN).batches] == [1]
    result = rl.simulate(rule, regime, backend=backend, **RUN)
    alone = rl.simulate(rl.Hedge(2.0, prior=prior.values[3]), rl.IID(MEANS.values[3]), **RUN)
    assert_same(result.sel(instance=3, beta=2), alone)
    np.testing.assert_array_equal(result.means, MEANS)
    bounds = rl.risk_curves(result, beta=2).bound
    np.testing.assert_allclose(bounds.sel(instance=3), rl.risk_curves(alone).bound)
    assert len(rl.mean(result, "excess_risk", t=1)) == 10


def test_tables_of_losses_move_with_a_parameter_that_shares_their_first_dimension():
    tables = np.random.default_rng(1).random((3, 20, 2)) * np.array([1, 1, 5])[:, None, None]
    regime = rl.LossTable(xr.DataArray(tables, dims=["gap", "round", "model"]))
    result = rl.simulate(rl.Hedge(GAP), regime)
    for index in (1, 2):
        alone = rl.simulate(rl.Hedge(GAP.values[index]), rl.LossTable(tables[index]))
        np.testing.assert_allclose(result.regret[index], alone.regret, atol=1e-5)
        np.testing.assert_allclose(result.bound[index], alone.bound)
    assert rl.simulate(rl.Hedge(1.0), regime).sizes["seed"] == 3  # alone, they are still its runs


def test_points_reach_through_wrappers_schedules_and_metrics():
    rule = rl.Linearized(rl.Hedge(rl.Decay(along([1.0, 2.0]), along([0.5, 0.25]))))
    regime = rl.Prediction(rl.Bernoulli(0.3), rl.Constants(grid=4))
    share = rl.QuantileRegret(along([0.25, 0.5]))
    result = rl.simulate(rule, regime, record=[share], **RUN)
    alone = rl.Linearized(rl.Hedge(rl.Decay(2.0, 0.25)))
    alone = rl.simulate(alone, regime, record=[rl.QuantileRegret(0.5)], **RUN)
    np.testing.assert_allclose(result.quantile_regret[1], alone.quantile_regret)
    assert result.point.parameters == "beta_scale beta_power share"


def test_select_takes_points_for_its_members():
    rule = rl.Select(rl.FixedShare(along([0.5, 0.5, 0.5]), along([0.01, 0.01, 0.01])))
    assert plan_sweep(rule, SWITCHING, **RUN).panels[0].learner.init(4).lag.shape == (3,)
    with pytest.raises(rl.InputError, match="beta and alpha move together"):
        rl.simulate(rl.Select(rl.FixedShare(along([1, 2.0]), along([0.1]))), SWITCHING, **RUN)


@pytest.mark.parametrize(
    ("rule", "regime", "message"),
    [
        (
            rl.FixedShare(along([1.0, 2.0]), along([0.1, 0.2, 0.3])),
            SWITCHING,
            "FixedShare.beta and FixedShare.alpha move together along 'point', but have 2 and 3",
        ),
        (
            rl.Hedge(GAP),
            rl.IID(experts=2, best=GAP[::-1]),
            "Hedge.beta and IID.best have different coordinates 'gap', as with 0.1 and 0.3",
        ),
        (rl.Hedge(GAP), rl.IID(GAP), "Hedge.beta is swept along 'gap', but IID.means cannot"),
        (rl.Select(rl.Hedge(GAP)), rl.IID(experts=2, best=GAP), "cannot move with it"),
        (rl.Hedge(), rl.IID(MEANS.T), "IID.means cannot be swept along .* 'expert'"),
        (rl.Hedge(along([1.0, 2.0], "seed")), SWITCHING, "called 'seed'"),
        (rl.Hedge(GAP.assign_coords(pseudo_regret=GAP)), SWITCHING, "called 'pseudo_regret'"),
        (rl.Hedge(along([1.0, -2.0])), SWITCHING, r"Hedge.beta must be in \[0, inf\], not -2"),
        (rl.Hedge(along([1.0, np.nan])), SWITCHING, "not nan"),
        (rl.Hedge(along(np.zeros(0))), SWITCHING, "no values"),
        (rl.Hedge(GAP[[0, 0]]), SWITCHING, "lists gap = 0.1 more than once"),
        (rl.Hedge(), rl.IID(experts=along([2, 2.5])), "whole numbers"),
    ],
)
def test_arrays_that_cannot_be_swept_are_refused(rule, regime, message):
    with pytest.raises(rl.InputError, match=message):
        rl.simulate(rule, regime, **RUN)


def test_a_parameter_keeps_the_name_of_a_coordinate_only_if_it_has_its_values():
    beta = xr.DataArray([1.0, 2.0], coords={"beta": [1.0, 2.0]})
    plain = rl.simulate(rl.Hedge([1.0, 2.0]), SWITCHING, **RUN)
    xr.testing.assert_identical(rl.simulate(rl.Hedge(beta), SWITCHING, **RUN), plain)
    doubled = rl.simulate(rl.Hedge(2 * beta), SWITCHING, **RUN)
    assert doubled.forecaster_beta.values.tolist() == [2, 4]


def test_the_best_point_is_chosen_on_half_of_the_seeds_and_named_by_its_parameters(search):
    final = search.tracking_regret.isel(t=-1)
    best = final.isel(point=final.isel(seed=[0, 1]).mean("seed").argmin("point"))
    (row,) = rl.table(search).droplevel(0, axis=1).itertuples()
    assert row.mean == pytest.approx(best.isel(seed=[2, 3]).mean())
    assert row.cell == f"β = {best.beta:.3g}, α = {best.alpha:.3g}"


def test_points_are_listed_and_picked_by_their_parameters(search):
    means = rl.mean(search)
    assert [*means][:3] == ["point", "beta", "alpha"]
    assert {"beta", "alpha"} <= {*rl.tail(search)}
    typed = {name: float(f"{array[3]:.3g}") for name, array in POINTS.items()}
    assert rl.mean(search, **typed).point.tolist() == [3]
    assert rl.mean(search, beta=slice(1, None)).beta.tolist() == [b for b in means.beta if b >= 1]
    assert len(rl.table(search, beta=POINTS.beta.values[:2])) == 2
    assert len(rl.table(search, beta=slice(0.1, None))) == 1
    with pytest.raises(rl.InputError, match="no point with beta"):
        rl.mean(search, beta=typed["beta"], alpha=POINTS.alpha.values[0])
    with pytest.raises(rl.InputError, match="The nearest is"):
        rl.mean(search, beta=100)


def test_an_edge_is_an_end_of_a_grid_or_the_outer_points_but_never_zero(search):
    grid = xr.Dataset(coords={"beta": [4.0, 1.0, 2.0], "alpha": [0, 0.1, 0.2], "two": [1, 2]})
    assert edges_at(grid, {"beta": 0, "alpha": 0, "two": 0}) == [Edge("beta", "high")]
    assert edges_at(grid, {"beta": 2, "alpha": 1}) == []
    least = int(POINTS.beta.argmin("point"))
    assert Edge("beta", "low") in edges_at(search, {"point": least})
    assert all(edge.parameter != "point" for edge in edges_at(search, {"point": 0}))


@pytest.mark.parametrize("summary", [False, True])
def test_scattered_panels_and_instances_are_stored_and_summarised(tmp_path, summary):
    rule = rl.FixedShare(**POINTS.isel(point=slice(4)))
    regimes = {"rows": rl.IID(experts=along([4, 2, 4, 2])), "random": rl.IID(MEANS)}
    whole = rl.simulate(rule, regimes, **RUN)
    rl.simulate(rule, regimes, out=tmp_path, summary=summary, **RUN)
    (tmp_path / "results.nc").unlink()  # so that the plan and the chunks are read
    stored = rl.open(tmp_path)
    for name in regimes:
        if not summary:
            xr.testing.assert_identical(stored[name].to_dataset(), whole[name].to_dataset())
    pd.testing.assert_frame_equal(rl.mean(stored), rl.mean(whole))
