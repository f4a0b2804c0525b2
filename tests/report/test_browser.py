"""What a browser shows equals what is stored, after each kind of interaction."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from store.summaries import summarised

import regretlab as rl
from regretlab._report import view
from regretlab._report.contents import Section
from regretlab._report.page import write_report
from regretlab._store.files import write_results

pytestmark = pytest.mark.slow

AWKWARD = """=<!--<script><b>"$x_{$%{y}&amp;'"""  # a label may hold no slash
CLOSING = "</script><img src=x>"
CELL, NAME = {"beta": 0.1, "alpha": 0.1}, "share: β = 0.1, α = 0.1"
AT_CELL = "regime=busy&forecaster=share&busy/share.beta=0.1&busy/share.alpha=0.1"


def reported(results, folder, **options):
    tree = results if isinstance(results, xr.DataTree) else xr.DataTree.from_dict(results)
    return write_report(tree, folder, figures=False, **options).page


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_results(study, folder)
    with rl.open(folder) as stored:
        return reported(stored, folder)


@pytest.fixture(scope="module")
def stored(page):
    with rl.open(page.parent) as tree:
        return tree.load()


def assert_shows(tab, name, cell, variable="tracking_regret"):
    """The mean, band, bound and weights of the forecaster in focus, which is drawn second."""
    runs = cell[variable].values
    assert_allclose(tab.curve("curves", name), runs.mean(0), atol=1e-12)
    reach = stats.t.ppf(0.975, len(runs) - 1) * stats.sem(runs)
    outline = tab.traces("curves", "band")[1]["y"][:-1]
    assert_allclose(outline, [*runs.mean(0) - reach, *(runs.mean(0) + reach)[::-1]], atol=1e-12)
    bound = cell["tracking_bound" if variable == "tracking_regret" else "bound"]
    assert_allclose(tab.curve("curves", f"bound of {name}", "bound"), bound)
    weights = [trace["y"] for trace in tab.traces("vector")]
    assert_allclose(weights, cell.weights.astype(float).mean("seed").T)
    assert f"{runs[:, -1].mean():.5g} ± " in tab.text("#key tbody tr:nth-child(2)")
    switches = [shape["x0"] for shape in tab.layout("curves")["shapes"]]
    assert switches == np.ravel(cell.switch_times).tolist()


def test_clicks_sliders_and_menus_show_the_stored_numbers(visit, page, stored):
    tab, calm = visit(page), stored["calm/share"].to_dataset().sortby("beta")
    finals = calm.tracking_regret.isel(t=-1, drop=True).mean("seed").sel(best=0.3)
    choosing = calm.tracking_regret.isel(t=-1, drop=True).sel(best=0.3, seed=slice(3)).mean("seed")
    best = calm.sel(best=0.3, seed=slice(4, None)).isel(choosing.argmin(...))
    assert_shows(tab, f"share: β = {best.beta:g}, α = {best.alpha:g}", best)
    assert_allclose(tab.traces("map", "cells")[0]["z"], finals.transpose("alpha", "beta"))

    assert f"β = 0.1, α = 0.1{finals.sel(CELL):.5g} ± " in tab.hover("map", 0, 1)
    tab.click("map", 0, 1)
    assert_shows(tab, NAME, calm.sel(CELL).sel(best=0.3))
    tab.press("β", "ArrowRight", "ArrowRight")
    tab.press("best", "Home")
    cell = calm.sel(beta=3, alpha=0.1, best=0.1)
    assert_shows(tab, "share: β = 3, α = 0.1", cell)
    assert f"{cell.tracking_regret.sel(t=30).mean():.5g} ± " in tab.hover("curves", 30, 1)
    tab.choose("Metric", "regret")
    assert_shows(tab, "share: β = 3, α = 0.1", cell, "regret")
    tab.choose("Up", "best")
    across = calm.regret.isel(t=-1).mean("seed").sel(alpha=0.1).transpose("best", "beta")
    assert_allclose(tab.traces("map", "cells")[0]["z"], across)

    tab.press("log y", "Space")
    assert [tab.layout("curves")[axis]["type"] for axis in ("xaxis", "yaxis")] == ["linear", "log"]
    tab.choose("Regime", "busy")
    assert_allclose(tab.curve("curves", "hedge"), stored["busy/hedge"].regret[4:].mean("seed"))
    tab.choose("Forecaster", "hedge")
    assert tab.page.is_hidden("#map")
    assert_allclose(tab.curve("curves", "bound of hedge", "bound"), stored["busy/hedge"].bound)


def test_pins_the_legend_and_zoom_are_kept_in_the_address(visit, page, stored):
    tab, share = visit(page, AT_CELL), stored["busy/share"].tracking_regret.mean("seed")
    tab.page.get_by_role("button", name="Pin", exact=True).last.press("Enter")
    assert tab.text(":focus") == "Pinned"
    tab.press("α", "Home")
    tab.press("hedge", "Space")
    tab.page.mouse.move(*tab.place("curves", 18, 1))
    tab.page.mouse.down()
    tab.page.mouse.move(*tab.place("curves", 42, 1), steps=2)
    tab.page.mouse.up()
    tab.page.wait_for_url(re.compile("from="))
    tab.page.reload()
    expected = share.sel(beta=0.1, t=slice(20, 40)).transpose("alpha", "t")
    assert_allclose([trace["y"] for trace in tab.traces("curves")], expected)

    table = tab.table("curves")
    assert list(table["round"]) == [20, 25, 30, 35, 40] * 2
    assert list(table["cell"].unique()) == ["β = 0.1, α = 0.001", "β = 0.1, α = 0.1"]
    assert_allclose(table["mean"], expected.values.ravel())
    cells = tab.table("map").set_index(["β", "α"])["mean"].unstack()
    assert_allclose(cells, share.isel(t=-1).sortby("beta"))
    assert f"{NAME} bound of {NAME}" in tab.words("curves")

    tab.page.get_by_role("button", name="Unpin").click()
    assert len(tab.traces("curves")) == 1
    tab.page.goto(f'{page.as_uri()}#regime=gone&metric=x&pin=[1&pin=["gone"]&from=x&at.best=7')
    tab.page.get_by_label("best", exact=True).wait_for()
    assert len(tab.traces("curves")) == 2


def test_the_controls_follow_the_metric_and_the_regime(visit, tmp_path):
    dims, coordinates = (
        ("beta", "seed", "t"),
        {"beta": [0.1, 1, 3, 9], "seed": range(4), "t": [1, 2]},
    )
    noise = np.array([0, 0.5, 0.25, 0.75])[:, None] + np.zeros((4, 4, 2))
    data = xr.Dataset(
        {
            "regret": (dims, np.array([5, 2, 7, 6])[:, None, None] + noise),
            "loss": (dims, np.array([9, 5, 4, 3])[:, None, None] + noise),
            "bound": (("beta", "t"), np.full((4, 2), 8.0)),
            "precision": ("beta", [64] * 4),
        },
        coordinates,
    )
    tree = {f"{regime}/{label}": data for regime in "xy" for label in "fg"}
    tab = visit(reported(tree, tmp_path))
    for metric, best, worst, value in [("regret", 1, 2, 2.5), ("loss", 3, 0, 3.5)]:
        tab.choose("Metric", metric)
        tab.click("map", 2, 5)
        assert "β = 3" in tab.text("#key")
        tab.page.get_by_role("button", name="Best cell", exact=True).click()
        assert [tab.traces("map", mark)[0]["x"] for mark in ("best", "worst")] == [[best], [worst]]
        assert [trace["y"] for trace in tab.traces("curves")] == [[value] * 2] * 2
        assert ("edge of the range" in tab.text("#map p")) == (metric == "loss")
        assert tab.page.get_by_label("bounds").count() == (metric == "regret")
    assert tab.page.locator("[name=metric] option").all_inner_texts() == ["regret", "loss"]
    tab.press("g", "Space")
    tab.choose("Regime", "y")
    assert [trace["name"] for trace in tab.traces("curves")] == ["f: β = 9"]


def test_a_zoom_keeps_a_line_and_every_label_is_whole(visit, page, stored):
    tab = visit(page, AT_CELL)
    bound = stored["busy/share"].tracking_bound.sel(CELL).sel(t=30).item()
    text = tab.hover("curves", 30, 1)
    assert re.search(rf"hedge: .* {NAME}: [^:]* bound of {NAME}: {bound:.5g}$", text)
    tab.drag("curves", 0.93, 0.98)
    assert [trace["x"] for trace in tab.traces("curves")] == [[55, 60]] * 2
    tab.go(f"{AT_CELL}&logx=1&logy=1")
    assert tab.page.locator("#curves .xtick").all_text_contents() == ["5", "10", "20", "50"]
    ticks = [*map(float, tab.page.locator("#curves .ytick").all_text_contents())]
    assert len(ticks) > 2
    assert ticks == sorted(set(ticks))


@pytest.mark.filterwarnings("ignore::regretlab.ResultWarning")
def test_what_is_taken_away_stands_alone(visit, page, stored, tmp_path, monkeypatch):
    pin = 'pin=["busy/share","0.1","0.1"]'
    tab = visit(page, f"regime=calm&at.best=0.1&from=18&to=42&hide=/expert 1&{pin}")
    monkeypatch.chdir(tmp_path)
    final, curves, weights = tab.run_code(monkeypatch).values()
    assert_allclose(final.images[0].get_array(), tab.traces("map", "cells")[0]["z"])
    for kind, gid in [("mean", "series"), ("bound", "bound")]:
        lines = [line.get_data() for line in curves.lines if line.get_gid() == gid]
        assert_allclose(lines, [(trace["x"], trace["y"]) for trace in tab.traces("curves", kind)])
    legend = [text.get_text() for text in curves.get_legend().get_texts()]
    assert [text.split(":")[0] for text in legend[:3]] == ["calm/hedge", "calm/share", "busy/share"]
    assert "picked cell" in curves.get_legend().get_title().get_text()
    lines = [line.get_data() for line in weights.lines if len(line.get_xdata())]
    assert_allclose(lines, [(trace["x"], trace["y"]) for trace in tab.traces("vector")], 1e-6)

    for panel in ("map", "curves", "vector"):
        assert "(calm, best = 0.1) calm: Switching(" in tab.words(panel)
        first = tab.table(panel).iloc[0]
        assert (first.regime[:16], first.setting) == ("calm: Switching(", "best = 0.1")
    about = tab.table("curves").groupby(["regime", "forecaster"], sort=False).seeds.first()
    assert [(regime[:4], seeds) for (regime, _), seeds in about.items()] == [
        ("calm", 4),
        ("calm", 4),
        ("busy", 8),
    ]


def test_tables_sort_by_number_on_a_narrow_screen_and_the_policy_holds(visit, study, tmp_path):
    cells = ["1,200 ± 5", "–", "(3.1 ± 0.2)e-40", "∞", "-7", "90"]
    section = Section("Own", table=pd.DataFrame({"name": [*"abcdef"], "size": cells}))
    tab = visit(reported(study, tmp_path, sections=[section]), width=360)
    for order in ("ecfadb", "dafceb"):
        tab.page.get_by_role("button", name="size").press("Enter")
        assert tab.page.locator("#own-1 td:first-child").all_inner_texts() == [*order]
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 360
    assert 300 < tab.layout("curves")["width"] < 360
    overflow = "tables => tables.map(table => table.scrollWidth - table.clientWidth)"
    assert not any(tab.page.locator(".scrolls").evaluate_all(overflow))

    assert tab.complaints == []
    assert tab.page.evaluate("fetch('data:,1').then(() => 'sent', () => 'refused')") == "refused"
    tab.page.evaluate(
        "document.body.append(Object.assign(document.createElement('script'), "
        "{textContent: 'window.ran = 1'}))"
    )
    assert tab.page.evaluate("window.ran") is None
    assert all("Content Security Policy" in complaint for complaint in tab.complaints)
    tab.complaints.clear()


def test_text_stays_text_and_odd_numbers_are_named(visit, study, tmp_path):
    share = study["busy/share"].to_dataset().copy(deep=True).sortby("beta")
    share = share.assign_coords(expert=[CLOSING, AWKWARD, "__proto__"])
    share = share.assign_attrs(partial="shard 2/2 is missing")
    share.tracking_regret[0, 0, 0, -1], share.tracking_regret[1, 0, :, -2:] = np.nan, np.inf
    tab = visit(reported({AWKWARD: share}, tmp_path, title=CLOSING))
    assert tab.page.title() == tab.text("h1") == CLOSING
    assert tab.page.locator("img, #explorer b, #finding b").count() == 0
    assert "unfinished: shard 2/2 is missing" in tab.text("#finding")
    assert "1 NaN, 1 ∞" in tab.text("#map p")
    assert tab.page.locator("#map .textpoint").all_text_contents() == ["NaN", "∞"]
    tab.click("map", 1, 0)
    assert "cannot be drawn: 2 ∞" in tab.text("#curves p")
    assert tab.text("#key td:nth-child(3):not(thead td)") == "∞"
    assert AWKWARD in tab.hover("curves", 30, 1)
    assert CLOSING in tab.hover("vector", 30, 0.5)
    assert list(tab.table("vector"))[-4:] == ["round", CLOSING, f"'{AWKWARD}", "__proto__"]
    assert tab.table("curves")["mean"].iloc[-1] == np.inf
    assert CLOSING in tab.words("vector")


def test_a_large_sweep_says_what_is_thinned_and_keeps_its_best_cell(
    visit, study, tmp_path, monkeypatch
):
    monkeypatch.setattr(view, "ROOM", 2_500)
    share = study["busy/share"].to_dataset().astype(float)
    share["regret"] *= 1e-60  # which 32 bits cannot hold
    tab = visit(reported({"share": summarised(share)}, tmp_path))
    means = share.tracking_regret.mean("seed")
    best = means.isel(means.isel(t=-1, drop=True).argmin(...))
    assert_allclose(tab.traces("curves")[0]["y"], best, rtol=1e-6)
    assert "Thinned" not in tab.text("#curves")
    tab.click("map", 0, 1)
    (trace,) = tab.traces("curves")
    assert f"{len(trace['x'])} of 12 checkpoints" in tab.text("#curves p")
    assert_allclose(trace["y"], means.sel(CELL).sel(t=trace["x"]), rtol=1e-6)
    assert "only for a few cells" in tab.text("#vector p")
    tab.choose("Metric", "regret")
    last = share.regret.sel(CELL).isel(t=-1).mean()
    assert_allclose(tab.traces("curves")[0]["y"][-1], last, rtol=1e-6)


def test_horizons_and_a_result_with_no_weights_or_bounds(visit, tmp_path):
    hedge = rl.Hedge(rl.Tuned([0.1, 3]))
    data = rl.simulate(hedge, rl.IID([0.4, 0.5]), rounds=[20, 10, 40], seeds=4)
    data = data[["loss", "regret", "precision"]].sortby("rounds")
    tab = visit(reported({"f": data}, tmp_path), "f.beta=3")
    assert tab.traces("curves")[0]["x"] == [10, 20, 40]
    assert_allclose(tab.traces("curves")[0]["y"], data.regret.sel(beta=3).mean("seed"))
    assert tab.page.is_hidden("#vector")
    assert "No bound applies" in tab.text("#finding")
    (dots,) = tab.traces("map", "best")
    best = data.regret.sel(seed=[0, 1]).mean("seed").argmin("beta")
    assert (dots["x"], dots["y"]) == (best.values.tolist(), [0, 1, 2])
    assert [*tab.table("map")["β (× tuned)"]] == [0.1, 3] * 3


def test_points_are_a_scatter_and_a_click_shows_a_points_curve(visit, tmp_path, monkeypatch):
    points = rl.sobol(32, beta=(0.01, 1), alpha=(0, 0.02))
    data = rl.simulate(rl.FixedShare(**points), rl.Switching(3, 2), rounds=60, seeds=4)
    write_results(xr.DataTree.from_dict({"f": data}), tmp_path)
    tab = visit(reported({"f": data}, tmp_path))
    curves = data.tracking_regret.mean("seed")
    shown = np.c_[data.beta, data.alpha, curves[:, -1]]
    (dots,) = tab.traces("map", "cells")
    assert_allclose(np.c_[dots["x"], dots["y"], dots["marker"]["color"]], shown[dots["customdata"]])
    assert [tab.layout("map")[side]["type"] for side in ("xaxis", "yaxis")] == ["log", "linear"]
    assert_allclose(tab.table("map")[["β", "α", "mean"]], shown)
    best = data.tracking_regret[:, :2, -1].mean("seed").values.argmin()
    assert best in np.argsort(shown[:, 0])[-2:]
    assert all("at the edge of the range in β" in tab.text(part) for part in ("#finding", "#map p"))

    beta, alpha, _ = shown[5]
    tab.click("map", np.log10(beta), alpha)
    assert_allclose(tab.curve("curves", f"f: β = {beta:.3g}, α = {alpha:.3g}"), curves[5])
    scatter, lines = tab.run_code(monkeypatch).values()
    assert_allclose(np.sort(scatter.collections[0].get_array()), np.sort(shown[:, 2]))
    assert_allclose(lines.lines[0].get_ydata(), curves[5])
    tab.choose("Across", "α")
    tab.choose("Up", "tracking regret")
    (dots,) = tab.traces("map")
    assert_allclose(np.c_[dots["x"], dots["y"]], shown[:, 1:])
    assert dots["mode"] == "markers"
    tab.click("map", *shown[9, 1:])
    assert_allclose(tab.traces("curves")[0]["y"], curves[9])


def test_explore_works_in_a_notebooks_frame_and_without_scripts(visit, study, tmp_path):
    cell = study["busy/share"].to_dataset()[["tracking_regret", "precision"]].sel(beta=1, seed=2)
    shown = rl.explore(cell)
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{shown._repr_html_()}", "utf-8")
    tab = visit(tmp_path / "notebook.html")
    frame = tab.page.frames[1]
    frame.get_by_label("α", exact=True).press("End")
    frame.get_by_role("link", name="Setup").click()
    drawn = frame.evaluate("document.querySelector('#curves .chart').data[0].y")
    assert_allclose(drawn, cell.tracking_regret.sel(alpha=0.1))

    assert html.escape(shown.html) in shown._repr_html_()
    (tmp_path / "page.html").write_text(shown.html, "utf-8")
    tab = visit(tmp_path / "page.html", java_script_enabled=False)
    assert tab.page.is_hidden("#explorer")
    assert all(map(tab.page.is_visible, ["#finding", "#summary table", "#figures img"]))


@pytest.mark.filterwarnings("ignore::regretlab.ResultWarning")
def test_the_chart_its_csv_and_its_python_have_the_same_theory(visit, page, stored, monkeypatch):
    tab = visit(page, "regime=busy&metric=excess_risk")
    name = tab.traces("curves")[1]["name"]
    cell = dict(zip(["beta", "alpha"], map(float, re.findall(r"= ([\d.]+)", name)), strict=True))
    curves = rl.risk_curves(stored, regime="busy", **cell)
    hedge, share = curves["busy/hedge"], curves["busy/share"]
    assert_allclose(tab.curve("curves", "exact mean of hedge", "exact"), hedge.exact)
    assert_allclose(tab.curve("curves", f"bound of {name}", "bound"), share.bound)
    table = tab.table("curves")
    for kind in ("exact", "bound", "noise_free", "floor"):
        assert_allclose(table[kind], np.append(hedge[kind], share[kind]))

    ax = tab.run_code(monkeypatch)["excess-risk-busy.pdf"]
    for kind in ("exact", "bound", "floor"):
        lines = [line.get_ydata() for line in ax.lines if line.get_gid() == kind]
        assert_allclose(lines, [trace["y"] for trace in tab.traces("curves", kind)])
    means = [line.get_ydata() for line in ax.lines if line.get_gid() == "series"]
    shown = np.array([trace["y"] for trace in tab.traces("curves")])
    assert_allclose(np.where(np.isnan(means), shown, means), shown)

    tab.press("share", "Space")
    assert_allclose(tab.traces("curves", "noise_free")[0]["y"], hedge.noise_free)
    tab.choose("Metric", "pseudo-regret")
    tab.choose("Forecaster", "hedge")
    assert_allclose(tab.traces("curves", "bound")[0]["y"], hedge.pseudo_regret_bound)


def test_a_mean_that_rests_on_rare_runs_keeps_its_wide_interval(visit, tmp_path):
    result = rl.simulate(rl.Hedge(1.0), rl.IID([0.3, 0.5]), rounds=1000, seeds=100)
    tab = visit(reported({"f": result}, tmp_path), "metric=excess_risk")
    table = tab.table("curves")
    assert table.low.iloc[-1] <= table.exact.iloc[-1] < table.high.iloc[-1]
    assert f" to {table.high.iloc[-1]:.3g})" in tab.text("#key")
