"""What is drawn is read back from the Axes, and compared with the result's own numbers."""

import io

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fontTools import subset
from matplotlib import pyplot as plt
from scipy import stats
from store.summaries import summarised

import regretlab as rl
from regretlab.plot._style import new_figure, rendered, style

pytestmark = pytest.mark.filterwarnings("error")
BETAS, ALPHAS = [4.0, 0.0, 0.25, 1.0, np.inf], [0.0, 1e-3, 1e-1]
FIRST, HELD_OUT = slice(12), slice(12, None)


@pytest.fixture(scope="module")
def tree():
    return rl.simulate(
        {"hedge": rl.Hedge(), "share": rl.FixedShare(beta=BETAS, alpha=ALPHAS)},
        rl.Switching(experts=8, switches=2, rest=[0.5, 0.7]),
        rounds=300,
        seeds=24,
        checkpoints=range(10, 301, 10),
        record=["weights"],
        dtype="float64",
    )


@pytest.fixture(scope="module")
def share(tree):
    return tree["share"].to_dataset().sel(rest=0.7)


@pytest.fixture
def ax():
    return new_figure()[1]


def drawn(ax, kind):
    return [artist for artist in ax.get_children() if artist.get_gid() == kind]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def final_means(result, seeds=slice(None)):
    return result.tracking_regret.isel(t=-1, drop=True).isel(seed=seeds).mean("seed")


def best(result):
    return result.isel(final_means(result, FIRST).argmin(["beta", "alpha"]))


def curve(values, variable="excess_risk"):
    """A result over (seed, t)."""
    t = np.arange(1, np.shape(values)[1] + 1)
    return xr.Dataset({variable: (("seed", "t"), values)}, {"t": t})


@pytest.mark.parametrize("name", [name for name in rl.plot.__all__ if name != "excess_risk"])
def test_a_plot_draws_on_the_axes_given_and_changes_nothing_else(share, ax, name):
    settings, before = dict(mpl.rcParams.copy()), share.copy(deep=True)
    figures = plt.get_fignums()
    assert getattr(rl.plot, name)(share, ax=ax) is ax
    assert ax.has_data()
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert plt.get_fignums() == figures
    assert dict(mpl.rcParams.copy()) | {"backend": 0} == settings | {"backend": 0}
    xr.testing.assert_identical(share, before)


def test_the_style_keeps_what_a_backend_sets_as_it_starts():
    with mpl.rc_context({"interactive": False}):
        with style():
            mpl.interactive(True)
        assert mpl.is_interactive()


def test_regret_shows_the_mean_its_band_and_the_bound(share, ax):
    cell = share.sel(beta=1, alpha=1e-3)
    rl.plot.regret(share, beta=1, alpha=1e-3, level=0.9, ax=ax)
    (line,), (bound,), (band,) = drawn(ax, "series"), drawn(ax, "bound"), ax.collections
    np.testing.assert_allclose(line.get_xydata().T, [cell.t, cell.tracking_regret.mean("seed")])
    np.testing.assert_allclose(bound.get_ydata(), cell.tracking_bound)
    x, y = band.get_paths()[0].vertices.T
    interval = stats.ttest_1samp(cell.tracking_regret.sel(t=300), 0).confidence_interval(0.9)
    assert (y[x == 300].min(), y[x == 300].max()) == pytest.approx(interval)
    assert legend(ax) == ["β = 1, α = 0.001", "bound"]


def test_the_learner_takes_its_best_cell_but_the_regime_never_does(tree, ax):
    rl.plot.regret(tree, ax=ax)
    ends = [line.get_ydata()[-1] for line in drawn(ax, "series")]
    least = final_means(best(tree["share"].to_dataset()), HELD_OUT)
    np.testing.assert_allclose(ends, [*final_means(tree["hedge"], HELD_OUT), *least])
    assert legend(ax)[1] == "hedge: rest = 0.7"
    assert legend(ax)[2].startswith("share: rest = 0.5, best β = ")
    assert len(drawn(ax, "bound")) == 2  # Hedge has none against a comparator that switches


def test_a_bound_on_pseudo_regret_is_drawn_with_nothing_else():
    result = curve([[1.0, 2]], "regret").assign(bound=("t", [8.0, 9]))
    result["pseudo_regret"] = result.regret + 1
    result.attrs = {"bound_on": "pseudo_regret", "bound_holds": "in expectation"}
    default, other = new_figure(2)[1]
    assert rl.plot.regret(result, ax=default).get_ylabel() == "pseudo regret"
    assert legend(default)[1] == "bound in expectation"
    assert not drawn(rl.plot.regret(result, "regret", ax=other), "bound")


def test_a_second_plot_on_the_same_axes_takes_the_next_colour(share):
    ax = rl.plot.regret(share, beta=1, alpha=0.1)
    rl.plot.regret(share, beta=4, alpha=0.1, ax=ax)
    plt.close(ax.figure)
    assert len({line.get_color() for line in drawn(ax, "series")}) == 2
    assert legend(ax) == ["β = 1, α = 0.1", "β = 4, α = 0.1", "bound"]


def test_swept_horizons_are_sorted_on_log_axes(ax):
    result = curve([[9.0, 1, 3]], "regret").rename(t="rounds").assign_coords(rounds=[900, 9, 90])
    rl.plot.regret(result, ax=ax)
    assert drawn(ax, "series")[0].get_xydata().tolist() == [[9, 1], [90, 3], [900, 9]]
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


@pytest.mark.parametrize(
    ("values", "scale"),
    [([0.3, 0.2, 0.1], "linear"), ([1, 1e-100, 1e-300], "log"), ([1, 1e-9, -1e-200], "symlog")],
)
def test_excess_risk_keeps_signs_and_tiny_values_in_view(ax, values, scale):
    rl.plot.excess_risk(curve(np.outer([0.9, 1.1], values)), ax=ax)
    ax.figure.draw_without_rendering()
    np.testing.assert_allclose(drawn(ax, "series")[0].get_ydata(), values)
    assert ax.get_yscale() == scale
    assert ax.get_ylim()[0] <= min(values) < max(values) <= ax.get_ylim()[1]


def test_a_mean_that_few_seeds_carry_is_dotted_with_a_warning(ax):
    values = np.ones((100, 3))
    values[1:, 2] = 1e-9
    with pytest.warns(rl.ResultWarning, match="first at t = 3") as said:
        rl.plot.excess_risk(curve(values), ax=ax)
    assert said[0].filename == __file__
    np.testing.assert_array_equal(drawn(ax, "series")[0].get_ydata(), [1, 1, np.nan])
    assert drawn(ax, "fragile")[0].get_ydata()[2] == pytest.approx(0.01)


def test_importance_sampled_runs_are_weighted(ax):
    result = curve(np.ones((4, 2)))
    rl.plot.excess_risk(result.assign(log_likelihood_ratio=-result.excess_risk), ax=ax)
    np.testing.assert_allclose(drawn(ax, "series")[0].get_ydata(), np.exp(-1))


@pytest.fixture(scope="module")
def tilted():
    return rl.simulate(rl.Hedge(1), rl.IID([0.3, 0.5], tilt=0.42), rounds=200, seeds=500)


@pytest.mark.parametrize("is_summary", [False, True])
def test_an_importance_sampled_histogram_holds_the_mean_weight(tilted, is_summary, ax):
    with pytest.warns(rl.ResultWarning, match="likelihood ratios"):
        rl.plot.distribution(summarised(tilted) if is_summary else tilted, ax=ax)
    heights, edges, _ = ax.patches[0].get_data()
    mean_weight = np.exp(tilted.log_likelihood_ratio.isel(t=-1)).mean()
    np.testing.assert_allclose(heights @ np.diff(edges), mean_weight)


def test_an_importance_sampled_summary_draws_a_tail_far_below_one_run(tilted, ax):
    rl.plot.distribution(summarised(tilted), "excess_risk", kind="tail", ax=ax)
    x, share = drawn(ax, "series")[0].get_data()
    last, at = tilted.isel(t=-1), np.searchsorted(x, 0.16)
    expected = (np.exp(last.log_likelihood_ratio) * (last.excess_risk >= x[at])).mean()
    assert 0 < expected < 0.01 / 500
    np.testing.assert_allclose(share[at], expected)


def test_a_heat_map_sorts_its_grid_and_places_the_tuned_point(share, ax):
    rl.plot.heatmap(share.assign_attrs(beta_tuned=0.5, alpha_tuned=0.01), ax=ax)
    means = final_means(share).sortby("beta").transpose("alpha", "beta").values
    np.testing.assert_allclose(ax.images[0].get_array(), means)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "0.25", "1", "4", "∞"]
    np.testing.assert_allclose(drawn(ax, "tuned")[0].get_xydata(), [[1.5, 1.5]])
    column, row = drawn(ax, "best")[0].get_xydata()[0].astype(int)
    assert means[row, column] == means.min()


def test_a_grid_of_multiples_is_tuned_at_one(share, ax):
    multiples = share.assign_coords(beta=("beta", BETAS, {"units": "× tuned"}))
    rl.plot.heatmap(multiples.assign_attrs(alpha_tuned=0.0), x="alpha", ax=ax)
    assert drawn(ax, "tuned")[0].get_xydata().tolist() == [[0, 2]]
    assert ax.get_ylabel() == "β (× tuned)"


def test_a_tuned_point_off_the_grid_is_written_but_not_drawn(tree, ax):
    rl.plot.heatmap(tree, alpha=[0, 1e-3], ax=ax)
    assert np.isnan(drawn(ax, "tuned")[0].get_xydata()).all()
    assert "off the grid" in legend(ax)[1]
    assert ax.get_title("left") == "share: rest = 0.7"


def test_a_sweep_passes_through_the_best_cell_beside_a_level_baseline(tree, share, ax):
    rl.plot.sweep(tree, "beta", rest=0.7, ax=ax)
    level, line = drawn(ax, "series")
    through = final_means(share.sel(alpha=best(share).alpha.item()), HELD_OUT).sortby("beta")
    np.testing.assert_allclose(line.get_ydata(), through)
    np.testing.assert_allclose(
        level.get_ydata(), final_means(tree["hedge"], HELD_OUT).sel(rest=0.7)
    )
    assert ax.get_xticklabels()[-1].get_text() == "∞"


def test_a_sweep_puts_multiples_and_plain_values_on_one_axis(share, ax):
    plain = share.sel(beta=[0.25, 1, 4], alpha=0.1)
    multiples = plain.assign_coords(beta=("beta", [1.0, 4, 16], {"units": "× tuned"}))
    rl.plot.sweep({"multiples": multiples, "plain": plain}, ax=ax)
    assert [list(line.get_xdata()) for line in drawn(ax, "series")] == [[0.25, 1, 4]] * 2


def test_weights_show_one_run_of_the_best_cell_and_the_true_switches(share, ax):
    rl.plot.weights(share, seed=3, ax=ax)
    np.testing.assert_allclose(ax.collections[0].get_array(), best(share).weights.sel(seed=3).T)
    assert [line[0, 0] for line in drawn(ax, "switches")[0].get_segments()] == [101, 201]
    assert ax.get_title("left").endswith("seed 3")


def test_weights_follow_dates(share, ax):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(share.t.values, "D")
    rl.plot.weights(share.assign_coords(date=("t", days)), expert=[0, 1], ax=ax)
    line = drawn(ax, "series")[1]
    np.testing.assert_array_equal(line.get_xdata(), days)
    np.testing.assert_allclose(line.get_ydata(), best(share).weights[HELD_OUT, :, 1].mean("seed"))
    first = drawn(ax, "switches")[0].get_segments()[0][0, 0]
    assert first == pytest.approx(mpl.dates.date2num(pd.Timestamp("2020-01-01")) + 101, abs=1e-3)


def test_a_histogram_of_a_lattice_does_not_ripple(ax):
    rl.plot.distribution(curve(np.arange(6000)[:, None] % 100 / 2, "regret"), ax=ax)
    heights, edges, _ = drawn(ax, "series")[0].get_data()
    np.testing.assert_allclose(heights[:-1], 1 / 50)
    assert heights @ np.diff(edges) == pytest.approx(1)


def test_a_tail_is_the_share_of_runs_beyond_each_value(ax):
    result = curve([[1.0], [2], [2], [5]], "regret").assign(bound=("t", [6.0]))
    rl.plot.distribution(result, kind="tail", ax=ax)
    assert drawn(ax, "series")[0].get_xydata().tolist() == [[1, 1], [2, 0.75], [5, 0.25]]
    assert drawn(ax, "bound")[0].get_xdata()[0] == 6


def test_a_summarised_study_gives_the_same_picture(share):
    summary, (whole, short, histogram) = summarised(share, halved=True), new_figure(3)[1]
    rl.plot.regret(share, ax=whole)
    rl.plot.regret(summary, ax=short)
    np.testing.assert_allclose(*(drawn(ax, "series")[0].get_xydata() for ax in (whole, short)))
    heights, edges, _ = drawn(rl.plot.distribution(summary, ax=histogram), "series")[0].get_data()
    middle = (heights * np.diff(edges)) @ (edges[1:] + edges[:-1]) / 2
    assert middle == pytest.approx(
        float(final_means(best(share), HELD_OUT)), abs=np.diff(edges)[0] / 2
    )


def test_names_stay_text(share):
    names = ["_hidden", r"cost in $ or $\bad", "a_b^c"]
    named = share.isel(expert=[0, 1, 2]).assign_coords(expert=names)
    figure, (left, right) = new_figure(1, 2)
    rl.plot.regret(dict.fromkeys(names, best(share)), ax=left)
    rl.plot.weights(named, ax=right)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(page := io.StringIO(), format="svg")
    assert [page.getvalue().count(f"{name}</text>") for name in names] == [2, 2, 2]


def test_saving_gives_a_png_and_a_pdf_with_truetype_fonts(ax):
    load_font, files = subset.load_font, rendered(ax.figure)
    assert files["png"][1:4] == b"PNG"
    assert b"/FontFile2" in files["pdf"]
    assert subset.load_font is load_font


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        (
            "regret",
            {"variable": "weights", "beta": BETAS, "alpha": ALPHAS, "expert": slice(None)},
            "select fewer",
        ),
        ("heatmap", {"forecaster": "hedge"}, "two different parameters"),
        ("heatmap", {"x": "bta"}, "Did you mean 'beta'"),
        ("sweep", {"parameter": "gamma"}, "unknown swept parameter"),
        ("weights", {}, "one of hedge, share"),
        ("weights", {"forecaster": "share", "beta": [1, 4]}, "one value of beta"),
        ("weights", {"forecaster": "share", "t": 10}, "two checkpoints"),
        ("distribution", {"kind": "violin"}, "unknown kind"),
        ("distribution", {"t": [10, 20]}, "one value of t"),
    ],
)
def test_a_refusal_names_its_cause_and_opens_no_figure(tree, name, arguments, message):
    figures = plt.get_fignums()
    with pytest.raises(rl.InputError, match=message):
        getattr(rl.plot, name)(tree, **arguments)
    assert plt.get_fignums() == figures


def test_a_value_that_all_lines_share_is_stated_once(tree):
    legend = rl.plot.regret(tree, rest=0.7, beta=1.0, alpha=1e-3).get_legend()
    assert legend.get_title().get_text().startswith("rest = 0.7; mean of 24 seeds")
    assert [text.get_text() for text in legend.texts][:2] == ["hedge", "share: β = 1, α = 0.001"]


@pytest.mark.parametrize(("betas", "scale"), [([0.5, 1, 2, 4], "log"), ([1, 2, 3, 4], "linear")])
def test_a_sweep_spaces_its_grid_evenly(betas, scale):
    result = rl.simulate(rl.Hedge(betas), rl.IID([0.3, 0.6]), rounds=20)
    assert rl.plot.sweep(result).get_xscale() == scale


@pytest.mark.filterwarnings("ignore::regretlab.ResultWarning")
def test_a_small_plot_of_hundreds_of_decades_can_be_saved(tmp_path):
    rules = {f"Hedge with a rate of {beta}": rl.Hedge(beta) for beta in (0.1, 1.0, 3.0)}
    regime = rl.Switching(2, 1, best=0.3, rest=0.5, noise="none")
    result = rl.simulate(rules, regime, rounds=2200)
    figure, ax = plt.subplots(figsize=(3.5, 2), layout="constrained")
    rl.plot.excess_risk(result, ax=ax)
    figure.savefig(tmp_path / "risk.png")
    assert ax.get_ylim()[0] < 1e-250 < 1 < ax.get_ylim()[1]
