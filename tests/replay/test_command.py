"""`regretlab replay`, its config and its files."""

import inspect
import shutil
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

import regretlab as rl
from regretlab._cli.commands import main, replay_command
from regretlab._tables.table import ReadOptions

NAMES = ["=cost $1 $2", "<b>Müller</b>"]
SAVED = f"""Weekly load;;;
Datum;Last;{";".join(NAMES)}
29.01.2024;;12,5;14,5
22.01.2024;11,0;11,5;13,0
15.01.2024;10,0;10,5;8,0
08.01.2024;9,5;9,0;12,5
"""
CONFIG = """
title = "Load"
budget = 1
[regime]
kind = "forecasts"
file = "load.csv"
outcome = "last"
loss = { kind = "pinball", tau = 0.8 }
[forecasters.chosen]
kind = "select"
forecaster = { kind = "hedge", beta = [0.1, 10] }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "load.csv").write_text(SAVED, "cp1252")
    return tmp_path


def status_of(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["replay", *arguments])
    return stopped.value.code


def test_a_file_as_a_spreadsheet_saves_it(folder, capsys):
    assert status_of("load.csv", "--outcome", " LAST") == 0
    printed, out = capsys.readouterr().out, folder / "results" / "load-replay"
    for words in "Windows-1252", "reversed", "RMSE", "best fixed mixture", "2024-01-29", *NAMES:
        assert words in printed
    predictions, weights = (pd.read_csv(out / f"{name}.csv") for name in ("predictions", "weights"))
    assert list(predictions["Datum"]) == ["2024-01-08", "2024-01-15", "2024-01-22", "2024-01-29"]
    assert list(weights) == ["forecaster", "Datum", "'" + NAMES[0], NAMES[1]]
    latest = pd.read_csv(out / "next_weights.csv", index_col=0)
    np.testing.assert_allclose(
        predictions.iloc[-1][latest.index].astype(float), latest @ [12.5, 14.5]
    )
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;Müller" in page
    assert "<b>Müller" not in page
    assert {"summary.csv", "scores.csv"} < {path.name for path in out.iterdir()}
    assert (out / "figures" / "against-average.pdf").exists()
    with rl.open(out) as stored:
        assert list(stored["boa"]["expert"].values) == NAMES
        np.testing.assert_allclose(stored["boa"]["prediction"][0], predictions["boa"][:3])

    (out / "report.html").unlink()
    shutil.rmtree(out / "figures")
    with pytest.raises(SystemExit):
        main(["report", str(out)])
    assert (out / "report.html").read_text("utf-8") == page
    assert (out / "figures" / "against-average.pdf").exists()

    kept = (out / "predictions.csv").read_bytes()
    assert status_of(str(out / "predictions.csv"), "--outcome", "outcome", "--out", str(out)) == 2
    assert "is being read" in capsys.readouterr().err
    assert (out / "predictions.csv").read_bytes() == kept


def test_roles_are_stated_by_flags_and_shown_once(folder, capsys):
    rows = pd.MultiIndex.from_product([range(4), [1, 2], [10, 80]], names=["at", "k", "p"])
    table = rows.to_frame(index=False)
    table = table.assign(y=table["at"] % 3, v=table["k"] * table["p"] / 70, w=0.5, note="x")
    table = table.assign(at=pd.to_datetime(table["at"] + 2, unit="D"), made="1970-01-01")
    table.to_csv("t.csv", index=False)
    stated = "--outcome y --experts v --model k --level p --issued made"
    assert status_of("t.csv", *stated.split()) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"model 'k' as given", "quantile level 'p' as given"} < {*lines}
    assert [line for line in lines if "'note'" in line] == ["left out 'note' it holds text"]
    weights = pd.read_csv("results/t-replay/weights.csv")
    assert weights["quantile"].unique().tolist() == [0.1, 0.8]
    assert (weights[["1", "2"]] == 0.5).all(axis=None)  # no outcome was known on 1 January


def test_a_config(folder):
    (folder / "load.toml").write_text(CONFIG)
    found = rl.replay("load.toml", switches=2)
    assert found.scores.columns[0] == "mean pinball loss"
    assert found.scores["detail"]["chosen"] == "Select(Hedge(beta=[0.1, 10]))"
    assert found.scores["detail"]["best switching path"].endswith("at most 2 switches")
    assert found.scores["total loss"]["best expert"] == pytest.approx(0.4 + 0.1 + 0.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"forecasts"', '"iid"', "a replay needs kind"),
        ("outcome", "outcom", "Did you mean 'outcome'"),
        ('file = "load.csv"', "", "file must be given"),
        ("budget = 1", "budget =", "not valid TOML"),
    ],
)
def test_a_wrong_config_is_named(folder, old, new, message):
    (folder / "load.toml").write_text(CONFIG.replace(old, new))
    with pytest.raises(rl.InputError, match=message):
        rl.replay("load.toml")


def test_someone_elses_file_is_not_overwritten(folder, capsys):
    (folder / "weights.csv").write_text("mine")
    assert status_of("load.csv", "--outcome", "last", "--out", ".") == 2
    assert "not from a replay" in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["load.csv", "weights.csv"]
    assert (folder / "weights.csv").read_text() == "mine"


def test_pinball_needs_its_level(capsys):
    assert status_of("load.csv", "--outcome", "last", "--loss", "pinball") == 2
    assert "--tau" in capsys.readouterr().err


def test_every_option_of_the_reader_is_a_flag():
    assert {option.name for option in fields(ReadOptions)} < {
        *inspect.signature(replay_command).parameters
    }
