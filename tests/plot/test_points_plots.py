"""Points are drawn as scatters, at their own values."""

import numpy as np
import pytest
import xarray as xr

import regretlab as rl
from regretlab.plot._style import new_figure

POINTS = rl.sobol(16, beta=(0.05, 20), alpha=(1e-4, 0.1))
RUN = {"rounds": 60, "seeds": 4, "checkpoints": 3}


@pytest.fixture(scope="module")
def result():
    rules = {"share": rl.FixedShare(**POINTS), "hedge": rl.Hedge([0.1, 1.0, 3.0])}
    return rl.simulate(rules, rl.Switching(4, 2), **RUN)


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def test_each_parameter_of_points_gets_a_panel_with_the_tables_best_point(result):
    share = result["share"].to_dataset().isel(t=-1)
    axes = rl.plot.sweep(result, "point", forecaster="share", ax=new_figure(1, 2)[1])
    for ax, name in zip(axes, POINTS, strict=True):
        (dots,), (bounds,), (best,) = (drawn(ax, gid) for gid in ("series", "bound", "best"))
        assert (dots.get_linestyle(), ax.get_xscale()) == ("None", "log")
        np.testing.assert_array_equal(dots.get_xdata(), POINTS[name])
        np.testing.assert_allclose(dots.get_ydata(), share.tracking_regret.mean("seed"))
        np.testing.assert_array_equal(bounds.get_ydata(), share.tracking_bound)
        assert rl.table(result).loc["share"].iloc[-1] in best.get_label()
    with pytest.raises(rl.InputError, match="give 2 as ax"):
        rl.plot.sweep(result, "point", ax=new_figure()[1])


def test_points_that_were_spread_evenly_get_a_plain_axis():
    rule = rl.FixedShare(**rl.sobol(64, beta=(0.05, 20), alpha=(0, 0.1)))
    even = rl.simulate(rule, rl.Switching(4, 2), **RUN)
    assert rl.plot.sweep(even, "alpha", ax=new_figure()[1]).get_xscale() == "linear"
    ax = rl.plot.heatmap(even, ax=new_figure()[1])
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")


def test_a_grid_is_a_line_beside_the_dots_of_points(result):
    dots, line = drawn(rl.plot.sweep(result, "beta", ax=new_figure()[1]), "series")
    assert (len(dots.get_xdata()), dots.get_linestyle()) == (16, "None")
    assert line.get_xdata().tolist() == [0.1, 1, 3]
    assert line.get_linestyle() != "None"


def test_a_map_of_points_colours_each_by_its_mean_with_the_best_on_top(result):
    means = result["share"].tracking_regret.isel(t=-1).mean("seed")
    ax = rl.plot.heatmap(result, x="alpha", ax=new_figure()[1])
    (dots,), means = drawn(ax, "points"), means.sortby(-means)
    np.testing.assert_allclose(dots.get_array(), means)
    np.testing.assert_array_equal(dots.get_offsets(), np.c_[means.alpha, means.beta])
    best = means.sel(point=result["share"].tracking_regret[:, :2, -1].mean("seed").idxmin())
    assert drawn(ax, "best")[0].get_xydata().tolist() == [[best.alpha, best.beta]]


def test_regret_against_the_gap_is_a_line_and_a_best_at_the_edge_is_named():
    gap = xr.DataArray([0.1, 0.2, 0.4], coords={"gap": [0.1, 0.2, 0.4]})
    by_gap = rl.simulate(rl.Hedge(4 * gap), rl.IID(experts=4, best=0.5 - gap), **RUN)
    ax = rl.plot.sweep(by_gap, ax=new_figure()[1])
    assert (ax.get_xlabel(), drawn(ax, "series")[0].get_linestyle()) == ("gap", "-")
    slow = rl.simulate(rl.FixedShare([0.01, 0.02, 0.04], [0, 0.1]), rl.IID([0.1, 0.9]), **RUN)
    (best,) = drawn(rl.plot.heatmap(slow, ax=new_figure()[1]), "best")
    assert best.get_label().endswith("at the edge of the range in β")
