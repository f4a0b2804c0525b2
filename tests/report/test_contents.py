"""What the page says and holds, which needs no browser."""

import json
import re
from base64 import b64decode

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from store.summaries import summarised

import regretlab as rl
from regretlab._analysis import intervals
from regretlab._report import view
from regretlab._report.digest import summarise
from regretlab._report.findings import findings, verdict_on_bounds
from regretlab._report.page import write_report
from regretlab._util.text import with_margin


def runs(values, bound=np.nan, **coordinates):
    """A result whose final regret is `values`, over the dimensions given and then the seeds."""
    values, dims = np.asarray(values, float), [*coordinates]
    shape = values.shape[:-1]
    variables = {
        "regret": ([*dims, "seed", "t"], values[..., None], {"long_name": "regret"}),
        "bound": ([*dims, "t"], np.full((*shape, 1), bound)),
        "precision": (dims, np.full(shape, 64)),
    }
    coordinates |= {"seed": range(values.shape[-1]), "t": [9]}
    return xr.Dataset(variables, coordinates, {"bound_holds": "on every run"})


def said(**datasets):
    (found,) = findings(datasets, summarise(datasets))
    return f"{found.headline} {found.detail}"


def interval(values):
    return with_margin(np.mean(values), stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


SEEDS = np.array([10.0, 30, 20, 50, 40, 70, 60, 80])
GAPS = np.array([1.0, 2, 1, 3, 2, 1, 2, 3])


def test_the_finding_pairs_the_seeds():
    text = said(far=runs(SEEDS + 9), near=runs(SEEDS + GAPS), best=runs(SEEDS))
    assert text.startswith(f"best has the least regret: {interval(SEEDS)}. ")
    assert f"{interval(GAPS)} less than near" in text
    assert "Each of its leads is beyond" in text
    unsure = said(best=runs(SEEDS), near=runs(SEEDS + 1), wild=runs(SEEDS[::-1] + 2))
    assert "Chance could explain, at the 95% level, its lead over wild." in unsure
    unpaired = said(near=summarised(runs(SEEDS + GAPS)), best=summarised(runs(SEEDS)))
    assert "overlaps that of near" in unpaired


def test_the_finding_scores_a_grid_on_seeds_that_did_not_choose_it():
    grid = runs([[0, 0, 0, 0, 5, 6, 7, 8], [1] * 8], beta=[0.5, 2])
    text = said(grid=grid, other=runs(SEEDS))
    assert f"regret: {interval([5, 6, 7, 8])}, with β = 0.5." in text


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        (SEEDS, SEEDS, "a and b tie"),
        ([1], [2], "One run gives no interval"),
        (SEEDS * np.nan, SEEDS, "There is no number for a."),
        (SEEDS * np.nan, SEEDS * np.nan, "No forecaster has"),
        (SEEDS * np.inf, SEEDS, "b has the least"),
    ],
)
def test_the_finding_claims_no_more_than_is_known(a, b, words):
    assert words in said(a=runs(a), b=runs(b))


def test_the_finding_counts_every_setting_and_names_each_regime(study):
    gap = ("gap", [1, 3, 2], {"of": "regime"})
    text = said(a=runs([[1] * 4, [5] * 4, [1] * 4], gap=gap), b=runs([[2] * 4] * 3, gap=gap))
    assert text.startswith("b has the least regret at gap = 3: 2.")
    assert "Of all 3 settings, a is least in 2, b is least in 1." in text
    datasets = {node.path[1:]: node.to_dataset() for node in study.leaves}
    found = findings(datasets, summarise(datasets))
    assert [(one.regime, one.winner) for one in found] == [("calm", "share"), ("busy", "share")]


def test_the_verdict_on_bounds():
    def verdict(**datasets):
        return verdict_on_bounds(summarise(datasets))

    held, text = verdict(a=runs(SEEDS, 80), b=runs(SEEDS))
    assert held
    assert re.fullmatch("Every bound held, .* of 8 runs. There is none for b.", text)
    assert verdict(a=runs(SEEDS, 80), b=runs(SEEDS, 79))[1].startswith("A bound was broken by b ")
    weak = {"bound_holds": "in expectation"}
    assert verdict(a=runs(SEEDS, 79).assign_attrs(weak))[0]
    assert not verdict(a=runs(SEEDS, 5).assign_attrs(weak))[0]
    assert "Every bound held" not in verdict(a=runs(SEEDS * np.nan, 80))[1]


def values_of(array):
    flat = np.frombuffer(b64decode(array["data"]), f"<f{array['bits'] // 8}")
    return flat.reshape([size for _, size in array["sizes"]])


def view_of(data):
    return view.view_of({"f": data}, summarise({"f": data}), [])["leaves"][0]


def test_runs_read_in_parts_give_the_same_page(study, monkeypatch):
    data = study["busy/share"].to_dataset()[["regret", "precision"]].isel(beta=[1, 2], alpha=[0])
    whole = view_of(data)
    monkeypatch.setattr(intervals, "_NUMBERS_PER_READ", 60)
    assert view_of(data) == whole


def test_a_grid_too_large_for_its_final_values_keeps_its_best_cell(monkeypatch):
    monkeypatch.setattr(view, "ROOM", 1_000)
    beta = np.linspace(1, 1.001, 101)
    leaf = view_of(runs(abs(np.arange(101) - 37)[:, None], beta=beta))
    (axis,), (best,) = leaf["axes"], leaf["choices"][0]["best"]
    assert (axis["of"], axis["numbers"][best["values"][0]]) == (101, beta[37])
    assert len(set(axis["texts"])) == len(axis["texts"]) <= 12
    means = values_of(leaf["measures"][0]["blocks"][0]["arrays"]["mean"]).ravel()
    np.testing.assert_allclose(means, abs(np.array(axis["numbers"]) - beta[37]) * 1e5, atol=1e-6)


def test_ten_thousand_cells_fit_in_a_page(tmp_path):
    values = np.random.default_rng(0).random((100, 100, 2, 64))
    dims = ("beta", "alpha", "seed", "t")
    data = xr.Dataset(
        dict.fromkeys(("regret", "loss"), (dims, values)),
        {dim: np.arange(size) + 1 for dim, size in zip(dims, values.shape, strict=True)},
    )
    data["precision"] = xr.DataArray(np.full((100, 100), 32), dims=dims[:2])
    page = write_report(xr.DataTree.from_dict({"f": data}), tmp_path, figures=False).page
    assert page.stat().st_size < 15e6 - 2.2e6  # the most that figures add
    held = json.loads(re.search(r'id="view".*?>(.*?)</script>', page.read_text("utf-8"))[1])
    best, grid = held["leaves"][0]["measures"][0]["blocks"]
    assert 30 < grid["points"] < best["points"] == 64
    final = values_of(grid["arrays"]["mean"])[..., -1]
    np.testing.assert_allclose(final, values[..., -1].mean(-1), rtol=1e-6)


def test_explore_saves_a_page_and_refuses_what_is_no_result(tmp_path):
    assert rl.explore(runs(SEEDS), tmp_path / "page.html") == tmp_path / "page.html"
    assert interval(SEEDS) in (tmp_path / "page.html").read_text("utf-8")
    for arguments, words in [
        ((3,), "result must be"),
        ((xr.Dataset({"regret": ("seed", [1.0])}),), "not the results of a simulation"),
        ((runs(SEEDS), tmp_path), "must be a file"),
        ((runs(SEEDS), tmp_path / "no" / "page.html"), "folder that exists"),
        ((runs(SEEDS), 3), "path must name a file"),
    ]:
        with pytest.raises(rl.InputError, match=words):
            rl.explore(*arguments)
