"""Best cells are scored on other seeds, intervals hold, and metrics are ranked their own way."""

import jax
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from store.summaries import summarised

import regretlab as rl
from regretlab._report.contents import standard_sections
from regretlab._report.digest import summarise
from regretlab._report.findings import findings
from regretlab._report.latex import as_latex
from regretlab._util.text import with_interval
from regretlab.plot._style import new_figure

pytestmark = pytest.mark.filterwarnings("ignore::regretlab.ResultWarning")


class Stubborn(rl.Forecaster):
    pick: float

    def init(self, experts):
        return jax.nn.one_hot(self.pick.astype(int), experts)

    def weights(self, state):
        return state

    def update(self, state, losses):
        return state


def last_drawn(result, variable, **cell):
    ax = rl.plot.regret(result, variable, comparator=False, ax=new_figure()[1], **cell)
    return ax.lines[0].get_ydata()[-1], ax.lines[0].get_label()


@pytest.mark.parametrize("summary", [False, True])
@pytest.mark.parametrize("seeds", [range(16), [9, 2, 40, 4, 7, 30, 1]], ids=["range", "list"])
def test_every_place_scores_the_best_cell_on_the_other_half(summary, seeds):
    rule, regime = Stubborn(np.arange(32.0)), rl.IID([0.5] * 32)
    options = {"rounds": 100, "seeds": seeds, "keep": ["regret"]}
    finals = rl.simulate(rule, regime, **options).regret.sel(t=100).sortby("seed").values
    half = len(seeds) // 2
    expected = finals[finals[:, :half].mean(1).argmin(), half:].mean()
    assert expected > finals.mean(1).min()

    result = rl.simulate(rule, regime, summary=summary, **options)
    digest = summarise({"f": result})
    row = rl.table(result).iloc[0].droplevel(0)
    text = with_interval(row["mean"], row["low"], row["high"])
    found = [row["mean"], last_drawn(result, "regret")[0], digest.cells.held_out_mean.max()]
    found += [rl.mean(result, seed="held_out")["mean"][digest.cells.is_best].item()]
    assert_allclose(found, expected)
    assert text == next(iter(digest.tables.values()))["mean"].item()
    assert text in findings({"f": result}, digest)[0].headline


def test_the_best_of_equal_cells_is_not_flattered(result_of, rng, covers):
    table = rl.table(result_of(rng.normal(size=(300, 20, 8)), trial=None, beta=None, seed=None))
    covers(table.iloc[0].unstack(), 0, 0.95)


def test_one_run_is_labelled_as_chosen_in_hindsight(result_of):
    result = result_of([[[3.0, 3]], [[1, 1]]], beta=[0.1, 1.0], seed=None, t=[1, 2])
    assert last_drawn(result, "regret") == (1, "best β = 1 (in hindsight)")
    assert "chosen in hindsight" in rl.table(result).attrs["caption"]


def test_a_cell_with_nan_is_never_the_best(result_of):
    values = np.array([[0, 0, 0, np.nan], [np.nan, 0, 0, 0], [np.inf] * 4])[..., None] + [0, 0]
    result = result_of(values, beta=[1.0, 2, 3], seed=None, t=[1, 2])
    assert summarise({"f": result}).cells.is_best.tolist() == [False, False, True]
    lost = result.isel(beta=[0, 1])
    assert not summarise({"f": lost}).cells.is_best.any()
    assert "best" not in last_drawn(lost, "regret")[1]
    assert not rl.table(lost).iloc[0].droplevel(0)["best"]


@pytest.mark.parametrize("rule", [rl.Hedge([0.05, 0.3, 1.0]), rl.FollowTheLeader()])
@pytest.mark.parametrize("regime", [rl.IID([0.3, 0.5]), rl.Switching(2, 1, best=0.3, rest=0.5)])
def test_intervals_cover_means_that_rare_runs_carry(rule, regime):
    times = [10, 30, 100, 300, 501, 600, 1000]
    result = rl.simulate(
        rule, regime, rounds=1000, seeds=20_000, checkpoints=times, keep="excess_risk"
    )
    exact = rl.risk_curves(result).exact
    for seeds in (4, 16, 100, 500):
        risk = result.excess_risk.drop_vars("seed").coarsen(seed=seeds)
        trials = result.drop_dims("seed").assign(excess_risk=risk.construct(seed=("trial", "seed")))
        found = rl.mean(trials, "excess_risk", t=slice(None))
        ends = found.set_index([*exact.dims, "trial"])[["low", "high"]].to_xarray()
        is_covered = (ends.low <= exact * (1 + 1e-9)) & (exact * (1 - 1e-9) <= ends.high)
        assert is_covered.mean() > 0.94
        # Student's interval is itself a little short on skewed runs, but never by a factor.
        assert ((ends.high < exact / 3).mean("trial") < 0.03).all()


def test_without_a_range_the_rare_side_has_no_limit(result_of):
    values = np.array([[1e-9] * 99 + [5.0], [0] * 98 + [5, -1]])[..., None]
    result = result_of(values, trial=None, seed=None, t=[9])
    for data in (result, summarised(result)):
        found = rl.mean(data)
        assert found.high.tolist() == [np.inf, np.inf]
        assert found.low[1] == -np.inf < found.low[0]
    assert r"\infty]" in as_latex(rl.table(result))


class Reward(rl.Metric):
    def init(self, experts):
        return 0.0

    def update(self, total, feedback):
        return total + 1 - feedback.paid

    def value(self, total):
        return total


class Gain(Reward):
    better = "higher"


@pytest.mark.parametrize("summary", [False, True])
def test_a_metric_is_ranked_only_the_way_that_it_says(summary):
    rules = {"slow": rl.Hedge(0.01), "grid": rl.Hedge([1e-6, 1.0])}
    options = {"rounds": 200, "seeds": 16, "record": [Reward(), Gain()], "summary": summary}
    result = rl.simulate(rules, rl.IID([0.7, 0.2]), **options)
    ranked, unranked = (rl.table(result, name).droplevel(0, axis=1) for name in ("gain", "reward"))
    assert (ranked.best.tolist(), unranked.best.tolist()) == ([False, True], [False, False])
    assert ranked.cell["grid"] == unranked.cell["grid"] == "β = 1"
    assert last_drawn(result, "reward", forecaster="grid")[1] == "grid: best β = 1 (by regret)"
    if not summary:
        assert rl.compare(result, "gain").wins.item() == 1
        assert pd.isna(rl.compare(result, "reward").wins.item())
        kept = {label: node.to_dataset()[["gain", "precision"]] for label, node in result.items()}
        assert "grid has the greatest gain" in findings(kept, summarise(kept))[0].headline


def test_a_direction_that_does_not_exist_is_refused():
    with pytest.raises(rl.InputError, match='"lower", "higher" or None'):
        type("Odd", (Reward,), {"better": "more"})


def test_the_fitted_rate_does_not_depend_on_the_order_of_the_horizons():
    result = rl.simulate(
        rl.Hedge([0.01, 0.3]), rl.IID([0.5] * 4), rounds=[20, 200, 20_000], seeds=32
    )

    def rates(data):
        sections = standard_sections({"f": data}, summarise({"f": data}).variables)
        return next(section.table for section in sections if section.title == "Fitted rates")

    pd.testing.assert_frame_equal(rates(result), rates(result.isel(rounds=[2, 1, 0])))


@pytest.mark.parametrize("plot", [rl.plot.regret, rl.plot.sweep, rl.plot.distribution])
def test_a_bound_cannot_be_asked_for_by_name(plot):
    with pytest.raises(rl.InputError, match="bound must be True or False"):
        plot(xr.Dataset(), bound="tracking_bound")
