import base64
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from store.summaries import summarised

import regretlab as rl
from regretlab._analysis import scores
from regretlab._report.contents import Section, standard_sections
from regretlab._report.digest import summarise
from regretlab._report.page import write_report
from regretlab._report.pictures import Picture, with_caveats
from regretlab._report.terminal import print_summary
from regretlab._util import text
from regretlab._util.sizes import duration, size_text
from regretlab.plot._style import new_figure

AWKWARD = "=<script>[bold]$x_{$"


@pytest.fixture(scope="module")
def grid():
    return rl.simulate(
        rl.FixedShare([0.1, 1, 3], rl.Tuned([0.5, 1])),
        rl.Switching(3, 1),
        rounds=60,
        seeds=16,
        checkpoints=5,
        record=["weights"],
    )


def sections(datasets):
    """The names of the figures in each standard section, none of which may have been refused."""
    found = list(standard_sections(datasets, summarise(datasets).variables))
    for picture in (picture for section in found for picture in section.figures):
        with_caveats(picture.draw, ax=new_figure()[1])
    return {section.title: [picture.name for picture in section.figures] for section in found}


def first_table(data):
    return next(iter(summarise({"f": data}).tables.values()))


def test_each_cell_has_its_own_interval_and_bound(grid):
    cells = summarise({"f": grid}).cells
    runs = grid.tracking_regret.values[..., -1].reshape(6, 16)
    low, high = stats.t.interval(0.95, 15, runs.mean(1), stats.sem(runs, 1))
    bound = grid.tracking_bound.values[..., -1].ravel()
    assert cells.beta.tolist() == [0.1, 0.1, 1, 1, 3, 3]
    assert cells.alpha_multiple.tolist() == [0.5, 1] * 3
    np.testing.assert_allclose(cells.alpha_used, np.tile(grid.alpha_used, 3))
    np.testing.assert_allclose(
        cells[["tracking_regret_low", "tracking_regret_high"]].T, [low, high]
    )
    np.testing.assert_allclose(cells.tracking_regret_max, runs.max(1))
    np.testing.assert_allclose(cells.tracking_regret_over_bound, runs.mean(1) / bound)
    best = runs[:, :8].mean(1).argmin()
    assert np.flatnonzero(cells.is_best).tolist() == [best]
    row = first_table(grid).iloc[0]
    assert (
        row["best cell"] == f"β = {cells.beta[best]:g}, α = {cells.alpha_multiple[best]:g} × tuned"
    )
    assert row["mean ÷ bound"] == f"{runs[best, 8:].mean() / bound[best]:.2g}"
    np.testing.assert_allclose(cells.held_out_mean.dropna(), [runs[best, 8:].mean()])
    assert row["runs over bound"] == "0 of 96"


def test_a_run_over_its_bound_is_counted_once_in_any_cell_at_any_checkpoint(grid, monkeypatch):
    monkeypatch.setattr(scores, "_NUMBERS_PER_READ", 100)
    broken = grid.copy(deep=True)
    broken.tracking_regret[0, 1, [0, 15], 1:3] = 1000
    for result in (broken, summarised(broken)):
        summary = summarise({"f": result})
        assert summary.cells.tracking_bound_violations.tolist() == [0, 2, 0, 0, 0, 0]
        assert first_table(result)["runs over bound"].item() == "2 of 96"
        assert "in 2 runs, most often at β = 0.1, α = 1 × tuned" in summary.cautions[0]


@pytest.mark.parametrize("promise", ["in expectation", "with high probability"])
def test_a_weaker_bound_flags_only_a_mean(grid, promise):
    result = grid.copy(deep=True).assign_attrs(bound_holds=promise)
    result.tracking_regret[0, 0, 0] = 1000
    summary = summarise({"f": result})
    assert summary.cells.tracking_bound_violations.isna().all()
    assert not [caution for caution in summary.cautions if "bound" in caution]
    assert any(promise in note for note in summary.notes)
    result.tracking_regret[1, 0] += 1000
    assert "above its bound" in summarise({"f": result}).cautions[0]


def test_a_bound_on_pseudo_regret_is_not_held_against_regret(grid):
    cells = summarise({"f": grid.assign_attrs(bound_on="pseudo_regret")}).cells
    np.testing.assert_allclose(
        cells.pseudo_regret_over_bound, cells.pseudo_regret_mean / cells.bound
    )
    assert "regret_over_bound" not in cells


def test_a_summarised_study_reads_as_its_runs_do(grid):
    pd.testing.assert_frame_equal(
        summarise({"f": summarised(grid, halved=True)}).cells,
        summarise({"f": grid}).cells,
        check_like=True,
    )
    found = sections({"f": summarised(grid.isel(beta=[0], alpha=[0]))})
    assert found["Overview"] == ["tracking_regret", "regret", "excess_risk", "distribution"]


def test_importance_sampled_means_are_weighted(grid):
    ratios = xr.zeros_like(grid.regret) + np.log(grid.seed + 1)
    summary = summarise({"f": grid.assign(log_likelihood_ratio=ratios)})
    expected = (grid.excess_risk * (grid.seed + 1)).isel(t=-1).mean("seed")
    np.testing.assert_allclose(summary.cells.excess_risk_mean, expected.values.ravel())
    assert summary.variables[0] == "excess_risk"
    assert any("importance-sampled" in note for note in summary.notes)


def test_the_worst_run_of_an_importance_sampled_summary_is_not_weighted(grid):
    runs = grid.assign(log_likelihood_ratio=xr.zeros_like(grid.regret) + np.log(grid.seed + 2))
    summary = summarised(runs, halved=True)
    cells = summarise({"f": summary}).cells
    np.testing.assert_allclose(cells.regret_max, grid.regret.isel(t=-1).max("seed").values.ravel())
    stored_earlier = summarise({"f": summary.drop_vars("tracking_regret_worst")}).cells
    assert stored_earlier.tracking_regret_max.isna().all()
    assert (stored_earlier.tracking_bound_violations == 0).all()


def test_a_best_cell_without_held_out_seeds_is_labelled_as_chosen_in_hindsight(grid):
    def in_hindsight(data):
        return any("in hindsight" in caution for caution in summarise({"f": data}).cautions)

    assert in_hindsight(grid.isel(seed=[0]))
    assert in_hindsight(summarised(grid))
    assert not in_hindsight(grid)
    assert not in_hindsight(grid.isel(beta=[1], alpha=[1], seed=[0]))


def test_one_seed_has_no_interval(grid):
    summary = summarise({"f": grid.isel(seed=[0])})
    assert "±" not in first_table(grid.isel(seed=[0])).to_string() + "".join(summary.legend)
    assert summary.cells.regret_low.isna().all()


@pytest.mark.parametrize(("kept", "tables"), [("loss", ["loss"]), ("weights", [])])
def test_a_result_may_keep_one_variable(grid, tmp_path, kept, tables):
    others = [name for name in grid if "seed" in grid[name].dims and name != kept]
    result = grid.drop_vars(others).isel(beta=[0], alpha=[0])
    summary = write_report(xr.DataTree.from_dict({"f": result}), tmp_path, figures=False).summary
    assert summary.variables == tables
    assert any(sections({"f": result}).values())


def test_swept_problems_each_get_a_best_cell_and_missing_bounds_a_reason():
    result = rl.simulate(
        rl.Hedge([0.1, 3]),
        rl.Switching(2, 1, best=[0.1, 0.4]),
        rounds=[10, 20],
        budget=[0, 1],
        seeds=4,
    )
    datasets = {"f": result, "g": result.isel(beta=[1])}
    summary = summarise(datasets)
    tracking, plain, _ = summary.tables.values()
    assert list(tracking)[:5] == ["forecaster", "best", "rounds", "budget", "best cell"]
    assert (len(tracking), len(plain), summary.cells.is_best.sum()) == (16, 8, 16)
    assert any("Hedge has no guarantee against a comparator" in note for note in summary.notes)
    found = sections(datasets)
    assert {"tracking_regret-by-best", "tracking_regret-by-budget"} < {*found["Overview"]}
    assert "Paired comparison" in found


def test_the_page_holds_its_figures_and_users_text_stays_text(grid, tmp_path, capsys):
    result = grid.drop_vars(["excess_risk", "regret"]).isel(seed=[0, 1])
    tree = xr.DataTree.from_dict({AWKWARD: result})
    tree.attrs["config"] = f"# {AWKWARD}"
    extra = Section(AWKWARD, [AWKWARD], pd.DataFrame({AWKWARD: [AWKWARD]}))
    report = write_report(tree, tmp_path, title=AWKWARD, sections=[extra], notes=[AWKWARD])
    page = report.page.read_text("utf-8")
    assert "<script>[bold]" not in page
    assert "<td>=&lt;script&gt;[bold]$x_{$</td>" in page
    sources = [source.partition(",")[2] for source in re.findall(r'<img alt=.* src="(.*)"', page)]
    pictures = sorted((tmp_path / "figures").glob("*.png"))
    assert sorted(map(base64.b64decode, sources)) == sorted(p.read_bytes() for p in pictures)
    assert len(pictures) == len([*(tmp_path / "figures").glob("*.pdf")]) == 5
    assert pd.read_csv(tmp_path / "summary.csv").forecaster[0] == f"'{AWKWARD}"
    print_summary(report.summary)
    assert f"\n{AWKWARD} " in capsys.readouterr().out


def test_a_new_report_removes_its_own_stale_figures_and_no_others(grid, tmp_path):
    def report(*names):
        pictures = [Picture(name, "", lambda ax: None, (1, 1)) for name in names]
        tree = xr.DataTree.from_dict({"f": grid})
        write_report(tree, tmp_path, sections=[Section("", figures=pictures)], figures=False)
        return sorted(path.stem for path in (tmp_path / "figures").glob("*.png"))

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures" / "a.png").write_text("mine")
    assert report("a", "../B", "b") == ["a", "a-2", "b", "b-2"]
    assert report("b") == ["a", "b"]
    assert (tmp_path / "figures" / "a.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (text.with_margin(1234.567, 2.54), "1,234.6 ± 2.5"),
        (text.with_margin(3.14159e-40, 2e-41), "(3.14 ± 0.20)e-40"),
        (text.with_margin(2.5, np.nan), "2.5"),
        (text.with_margin(np.inf, np.nan), "∞"),
        (text.number(123456.7), "123,457"),
        (size_text(999_999), "1 MB"),
        (duration(9000), "2.5 hours"),
    ],
)
def test_numbers_for_people(written, expected):
    assert written == expected


def test_swept_horizons_get_fitted_rates():
    data = rl.simulate(rl.Hedge(), rl.IID([0.5, 0.5]), rounds=[50, 100, 200], seeds=64)
    found = {s.title: s for s in standard_sections({"f": data}, summarise({"f": data}).variables)}
    exponent = np.polyfit(np.log(data.rounds), np.log(data.regret.mean("seed")), 1)[0]
    shown = found["Fitted rates"].table["exponent"].item()
    assert float(shown.split()[0]) == pytest.approx(exponent, abs=0.005)


def test_a_table_with_too_many_settings_keeps_the_longest_horizon():
    regime = rl.IID(experts=2, best=[0.1, 0.2, 0.3, 0.4, 0.5])
    table = first_table(rl.simulate(rl.Hedge(), regime, rounds=[40, 20], seeds=2))
    assert list(table["best"]) == ["0.1", "0.2", "0.3", "0.4", "0.5"]
    assert set(table["rounds"]) == {"40"}


@pytest.mark.parametrize(("outlier", "cautioned"), [(1e6, True), (1.0, False)])
def test_a_rate_that_a_few_seeds_carry_says_so(outlier, cautioned):
    data = rl.simulate(rl.Hedge(), rl.IID([0.5, 0.5]), rounds=[50, 100, 200], seeds=64)
    data["regret"][:, 0] = outlier
    both = {"f": data, "negative": data.assign(regret=0 * data.regret - 1)}
    rates = next(s for s in standard_sections(both, ["regret"]) if s.title == "Fitted rates")
    assert list(rates.table["forecaster"]) == ["f"]
    assert any("a few seeds" in line for line in rates.text) == cautioned
