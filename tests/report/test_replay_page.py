"""A replay's page shows the rows of the replay's own tables, series by series."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import regretlab as rl
from regretlab._replay import page_rows
from regretlab._replay.comparison import p_text

pytestmark = pytest.mark.slow

BOA = {"boa": rl.BOA()}
CLOSING = "</script><img src=x>"


@pytest.fixture
def replayed(tmp_path, monkeypatch, visit):
    """Replay a table, without the static figures, and open its page."""
    monkeypatch.setattr("regretlab._replay.replay.sections", lambda *_: ())
    monkeypatch.setattr("regretlab._report.page.standard_sections", lambda *_: ())

    def replayed(table, **options):
        result = rl.replay(table, "y", forecasters=BOA, out=tmp_path, **options)
        return result, visit(tmp_path / "report.html")

    return replayed


def shops(first, second):
    days, values = pd.date_range("2024-01-01", periods=12), np.random.default_rng(0).random((20, 3))
    table = pd.DataFrame(values, columns=["y", "a", "b"])
    return table.assign(shop=[first] * 12 + [second] * 8, date=[*days, *days[2:10]])


def gain_in(rows):
    return ((rows["plain average"] - rows.outcome) ** 2 - (rows.boa - rows.outcome) ** 2).cumsum()


@pytest.mark.parametrize(("ids", "pooled"), [(("north", CLOSING), False), ((1001, 20002), True)])
def test_each_series_has_its_own_lines(replayed, ids, pooled, monkeypatch):
    table = shops(*ids)
    result, tab = replayed(table, series="shop", pooled=pooled)
    rmse, ratio, p = result.scores.loc["boa", ["RMSE", "÷ average", "p vs average"]]
    ahead = (result.series_scores["÷ average"]["boa"] < 1).sum()
    for words in (
        f"RMSE {rmse:.4g}, {abs(ratio - 1):.1%}",
        f"p = {p:.3f}",
        f"in {ahead} of 2 series",
    ):
        assert words in tab.text("#finding")
    assert ("not significant" in tab.text("#finding")) == (p >= 0.05)
    for shop in ids:
        tab.choose("shop", str(shop))
        is_shop = (result.predictions.shop.astype(str) == str(shop)).to_numpy()
        rows = result.predictions[is_shop]
        (outcomes,) = tab.traces("predictions", "outcome")
        assert outcomes["x"] == [*rows.index.strftime("%Y-%m-%d")]
        assert_allclose(outcomes["y"], table.y[table.shop == shop])
        assert_allclose(tab.curve("predictions", "boa"), rows.boa)
        assert_allclose(tab.curve("curves", "boa"), gain_in(rows))
        assert_allclose(tab.curve("vector", "a"), result.weights.a[is_shop])
        assert tab.text("#vector h3") == f"Weights of boa (shop = {shop})"
        assert "rows" not in tab.text("#predictions p")
    tab.drag("predictions", 0.3, 0.6)
    assert tab.traces("vector")[0]["x"] == ["2024-01-05", "2024-01-06", "2024-01-07"]
    assert_allclose(tab.table("curves")["mean"], gain_in(rows)["2024-01-05":"2024-01-07"])
    if not pooled:
        gains, _ = tab.run_code(monkeypatch).values()
        assert_allclose(gains.lines[0].get_ydata(), tab.curve("curves", "boa"))

    tab.choose("shop", str(ids[0]))
    tab.press("From", "End")
    assert tab.traces("curves")[0]["x"][-1] < "2024-01-09"
    tab.press("To", "End")
    tab.press("From", "End")
    tab.choose("shop", str(ids[1]))  # which ends before the zoom starts
    assert [len(tab.traces(panel)[0]["x"]) for panel in ("predictions", "curves")] == [8, 8]


def test_quantiles_are_a_fan_with_its_coverage(replayed):
    table = shops(7, 1234)
    shifts = {"0.1": -0.3, "0.5": 0, "0.9": 0.3}
    quantiles = {f"{m}_q{level}": table[m] + by for m in "ab" for level, by in shifts.items()}
    table = table.drop(columns=["a", "b"]).assign(**quantiles)
    result, tab = replayed(table, series="shop", quantiles=True)
    assert "SERIES\n2\nQUANTILE LEVELS\n3" in tab.text("header dl")
    tab.choose("shop", "1234")
    is_shop = result.predictions.shop.astype(str) == "1234"
    fan = result.predictions[is_shop].pivot(columns="quantile", values="boa")
    (band,) = tab.traces("predictions", "fan")
    assert_allclose(band["y"][:-1], [*fan[0.1], *fan[0.9][::-1]])
    assert_allclose(tab.curve("predictions", "quantile 0.5"), fan[0.5])
    assert_allclose(tab.table("predictions").iloc[:, -4:], np.c_[table.y[12:], fan])
    share = result.series_scores["coverage 80%"]["boa"].iloc[1]
    assert 0 < share < 1
    assert f"the 80% band (0.1 to 0.9) holds {100 * share:.3g}%" in tab.text("#predictions p")
    tab.choose("quantile", "0.9")
    assert tab.text("#vector h3") == "Weights of boa (shop = 1234, quantile = 0.9)"
    is_run = is_shop & (result.predictions["quantile"] == 0.9)
    assert_allclose(tab.curve("vector", "a"), result.weights.a[is_run.to_numpy()])


def test_a_long_table_keeps_its_daily_cycle(replayed, visit, tmp_path, monkeypatch):
    hours = pd.date_range("2024-01-01", periods=12_000, freq="h")
    y = np.sin(2 * np.pi * hours.hour / 24)
    table = pd.DataFrame({"date": hours, "y": y, "a": y + 0.5, "b": y - 0.25})
    result, tab = replayed(table)
    shown = tab.table("predictions")
    assert_allclose(shown[["outcome, least", "outcome, greatest"]], [[-1, 1]] * 500)
    assert "stands for about 24 rows" in tab.text("#predictions p")
    tab.drag("predictions", 0.5, 0.52)
    rows = tab.table("predictions")
    start, end = rows.date.iloc[[0, -1]].map(pd.Timestamp)
    assert_allclose(rows[["outcome", "boa"]], result.predictions[["outcome", "boa"]][start:end])

    monkeypatch.setattr(
        page_rows, "ROOM_FOR_PREDICTIONS", 28 * 400
    )  # bytes for a stretch of 30 rows
    tab = visit(rl.explore(result, tmp_path / "small.html"))
    stretches = result.predictions.boa.to_numpy().reshape(400, 30)
    shown = tab.table("predictions")[["boa, least", "boa, greatest"]]
    assert_allclose(shown, np.c_[stretches.min(1), stretches.max(1)], rtol=1e-6)
    assert_allclose(tab.curve("curves", "boa"), gain_in(result.predictions)[29::30], rtol=1e-6)
    assert "no room for all 12,000 rows" in tab.text("#predictions p")


def test_series_with_no_room_and_results_alone_say_what_they_lack(visit, tmp_path, monkeypatch):
    result = rl.replay(shops("north", "south"), "y", series="shop", forecasters=BOA)
    monkeypatch.setattr("regretlab._report.explore.standard_sections", lambda *_, **__: ())
    monkeypatch.setattr(page_rows, "ROOM_FOR_PREDICTIONS", 28 * 12)
    south = result.predictions[12:]
    tab = visit(rl.explore(result, tmp_path / "small.html"), "at.series=south")
    assert "no rows for this series" in tab.text("#predictions p")
    assert_allclose(tab.curve("curves", "boa"), gain_in(south))
    tab = visit(rl.explore(result.results, tmp_path / "alone.html"), "at.series=south")
    assert_allclose(tab.curve("predictions", "boa"), south.boa)
    assert "evenly spaced" not in tab.text("#explorer")


def test_the_figure_of_weights_has_means_between_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr("regretlab._replay.plan.MOST_CHECKPOINTS", 5)
    sections = []
    monkeypatch.setattr(
        "regretlab._replay.replay.store_and_report",
        lambda *_, **kept: sections.extend(kept["sections"]),
    )
    table = pd.DataFrame({"a": [0.5] * 17, "b": [0.5, np.nan] * 8 + [0.5]})  # b sleeps in even rows
    rl.replay(table, losses=True, forecasters=BOA, out=tmp_path)
    ((picture,),) = (section.figures for section in sections if section.title == "Weights")
    ax = picture.draw(ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), [0.5] + [0.75] * 4)


def test_a_p_value_never_reads_as_zero():
    assert [*map(p_text, [0, 4e-4, 0.0012, np.nan])] == ["<1e-16", "4e-04", "0.001", "–"]
