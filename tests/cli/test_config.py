import abc
import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import regretlab as rl
from regretlab._cli.run import planned
from regretlab._config import kinds
from regretlab._config.config import load_config

ROOT = Path(__file__).parents[2]
RELEASED_KINDS = """
    ada_hedge ada_normal_hedge aggregating ar autoregression bernoulli boa constants contextual
    decay doubling_hedge episodic exp3 exp3s exp4 fixed_share flip_flop follow_the_leader
    forecasts gaussian greedy growing growing_share hedge iid learn_alpha least_squares lin_ucb
    linear_bandit linearized loss_table ml_poly online_gradient optax optimistic_hedge
    past_posteriors pinball prediction regression ridge running_mean select sequence_hedge series
    squint switching thompson tuned ucb1 ucbvi variable_share
"""
REGIME = '[regime]\nkind = "iid"\nexperts = 2\n'
HEDGE = "[forecasters.hedge]\n"
TABLE = "date;Load;a;b\n2024-01-01;1,5;1,0;2\n2024-01-02;2,5;;3,25\n2024-01-03;;1;1\n"
MODULE = """
import regretlab as rl

class Mine(rl.Hedge):
    pass

def doubled(beta):
    return Mine(2 * beta)

def cubed(action, outcome):
    return abs(action - outcome) ** 3

class Plain:
    pass

class Swaps(rl.SwapRegret):
    pass
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **files):
        for name, content in files.items():
            (tmp_path / name.replace("_", ".")).write_text(content, "utf-8")
        (tmp_path / "study.toml").write_text(text, "utf-8")
        return load_config(tmp_path / "study.toml")

    return load


def test_grids_tuned_multiples_and_schedules(load):
    config = load(
        "rounds = { geomspace = [1, 4, 6] }\nseeds = { range = [5, 1e12] }\n"
        '[regime]\nkind = "iid"\nexperts = { range = [2, 7, 2] }\n'
        "best = { linspace = [0, 0.4, 3] }\n"
        '[forecasters.hedge]\nbeta = { kind = "decay", scale = [1, 2], power = 0.25 }\n'
        "[forecasters.fixed_share]\nbeta = { tuned = { geomspace = [0.25, 4, 3] } }\n"
        'alpha = "tuned"\n'
    )
    hedge, share = config.forecasters.values()
    assert config.options["rounds"].tolist() == [1, 2, 3, 4]
    assert config.options["seeds"] == range(5, 10**12)
    assert config.regime.experts.tolist() == [2, 4, 6]
    np.testing.assert_allclose(config.regime.best, [0, 0.2, 0.4])
    assert (type(hedge.beta), hedge.beta.scale, hedge.beta.power) == (rl.Decay, [1, 2], 0.25)
    np.testing.assert_allclose(share.beta.multiple, [0.25, 1, 4])
    assert (type(share.alpha), share.alpha.multiple) == (rl.Tuned, 1)


@pytest.mark.parametrize("label", ["fixed_share", "FixedShare", "fixed-share", "FIXEDSHARE"])
def test_a_kind_may_be_spelt_in_any_style(load, label):
    assert type(load(f"{REGIME}[forecasters.{label}]").forecasters[label]) is rl.FixedShare


def test_no_two_public_classes_share_a_spelling():
    names = [cls.__name__.lower() for cls in kinds.catalogue().values()]
    assert len(set(names)) == len(names) > 30


@pytest.mark.parametrize(
    "name",
    [
        *("Forecaster", "Wrapper", "Bandit", "Regime", "Adversary", "Process", "Expert", "Loss"),
        *("Parameters", "Setting", "View", "Round", "NoBound", "InputError", "simulate", "plot"),
        *("Learner", "RegretBased", "FastForm", "Stream", "Feedback"),
    ],
)
def test_a_base_or_a_record_is_no_kind(name):
    assert not kinds.is_kind(name)


def test_an_abstract_forecaster_is_no_kind_but_its_subclass_is(monkeypatch):
    class Raising(rl.Forecaster):
        def add(self):
            raise NotImplementedError

    class Marked(rl.Forecaster):
        @abc.abstractmethod
        def add(self): ...

    class Whole(Raising, Marked):
        def add(self): ...

    for cls in Raising, Marked, Whole:
        monkeypatch.setattr(rl, cls.__name__, cls, raising=False)
    monkeypatch.setattr(rl, "__dir__", lambda: [*rl.__all__, "Raising", "Marked", "Whole"])
    assert kinds.catalogue().keys() & {"raising", "marked", "whole"} == {"whole"}


def test_every_released_kind_is_still_one():
    assert set(RELEASED_KINDS.split()) <= kinds.catalogue().keys()


def test_a_kind_is_grouped_by_its_base_and_lists_only_what_can_be_given(monkeypatch):
    class Newcomer(rl.Hedge):
        derived: int = dataclasses.field(default=0, init=False)

    monkeypatch.setattr(rl, "Newcomer", Newcomer, raising=False)
    monkeypatch.setattr(rl, "__dir__", lambda: [*rl.__all__, "Newcomer"])
    assert kinds.catalogue(kinds.FORECASTERS)["newcomer"] is Newcomer
    assert not kinds.is_kind("newcomer", kinds.BANDITS, kinds.REGIMES)
    assert list(kinds.keys_of(Newcomer)) == ["beta", "prior"]


def test_finding_one_kind_imports_no_other():
    code = f"import sys, {kinds.__name__} as k; k.public_class('hedge'); print(*sys.modules)"
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "optax" not in found.stdout.split()


def test_objects_nest_as_tables_or_bare_names(load):
    config = load(
        '[regime]\nkind = "prediction"\nprocess = { file = "y.csv", column = "Y" }\n'
        'experts = { kind = "growing", expert = "running_mean", period = 2 }\n'
        "loss = { pinball = { tau = 0.9 } }\n"
        '[forecasters.linearized]\nforecaster = { kind = "hedge", beta = 3 }\n',
        y_csv="x,y\n0.5,1\n0.25,2\n0.75,3\n",
    )
    assert config.regime.most_rounds() == 3
    assert type(config.regime.experts.expert) is rl.RunningMean
    assert config.regime.loss.tau == 0.9
    assert config.forecasters["linearized"].forecaster.beta == 3


def test_own_code_is_found_beside_the_config(load):
    config = load(
        '[regime]\nkind = "forecasts"\nadvice = [[0, 1]]\noutcomes = [1]\nloss = "own:cubed"\n'
        'names = ["hedge", "a:b"]\n'
        '[forecasters.a]\nkind = "own:Mine"\nbeta = [1, 2]\n'
        '[forecasters.b]\nkind = "own:doubled"\nbeta = 4\n',
        own_py=MODULE,
    )
    assert [type(made).__name__ for made in config.forecasters.values()] == ["Mine", "Mine"]
    assert [made.beta for made in config.forecasters.values()] == [[1, 2], 8]
    assert config.regime.loss.function(3, 1) == 8
    assert config.regime.names == ["hedge", "a:b"]


def test_forecasts_come_from_a_file_beside_the_config(load):
    config = load(
        f'[regime]\nkind = "forecasts"\nfile = "t.csv"\noutcome = "load"\n{HEDGE}', t_csv=TABLE
    )
    np.testing.assert_array_equal(config.regime.advice, [[1, 2], [np.nan, 3.25]])
    assert config.regime.outcomes.tolist() == [1.5, 2.5]
    assert config.regime.names == ("a", "b")
    assert any("left out: 1, the first being row 4" in note for note in config.notes)


def test_a_gap_in_losses_is_sleep_only_if_the_config_says_so(load):
    regime = '[regime]\nkind = "loss_table"\nfile = "t.csv"\nignore = "load"\n'
    with pytest.raises(rl.InputError, match=r"row 3, column 'a' has no value.*sleeping = true"):
        load(regime + HEDGE, t_csv=TABLE)
    awake = load(f"{regime}sleeping = true\n{HEDGE}").regime.awake
    assert awake.tolist() == [[True, True], [False, True], [True, True]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rounds = = 3", "is not valid TOML.*line 1"),
        ("", "regime is missing"),
        (f"round = 5\n{REGIME}{HEDGE}", "unknown key 'round'. Did you mean 'rounds'"),
        (f"{REGIME}[forecaster.hedge]", "Did you mean 'forecasters'"),
        (f"{REGIME}[forecasters]", "there are no forecasters"),
        (f"{REGIME}[forecasters]\nhedge = 1", r"forecasters\.hedge: must be a table"),
        (f"summary = 'yes'\n{REGIME}{HEDGE}", "summary must be true or false, not 'yes'"),
        (
            f"{REGIME}{HEDGE}betta = 1",
            r"forecasters\.hedge: unknown key 'betta'. Did you mean 'beta'",
        ),
        (f"{REGIME}{HEDGE}seeds = 1", "seeds belongs at the top"),
        (f"{REGIME}[forecasters.hegde]", "Did you mean 'hedge'"),
        (f"{REGIME}[forecasters.iid]", "unknown kind 'iid'"),
        (f"[regime]\nexperts = 2\n{HEDGE}", "regime: needs one kind"),
        (f"[regime]\nkind = 'switching'\n{HEDGE}", "Switching needs experts"),
        (f"[regime]\nkind = 'loss_table'\n{HEDGE}", "LossTable needs a file, or losses"),
        (f"[regime]\nkind = 'forecasts'\nfile = 't.csv'\n{HEDGE}", "outcome must be given"),
        (f"[regime]\nkind = 'loss_table'\nfile = 'no.csv'\n{HEDGE}", r"Cannot read .*no\.csv"),
        (f"[regime]\nkind = 'loss_table'\nfile = 't.csv'\nshet = 1\n{HEDGE}", "mean 'sheet'"),
        (f"{REGIME}{HEDGE}beta = {{ geomspce = [1, 2, 3] }}", "beta: .*mean 'geomspace'"),
        (f"{REGIME}{HEDGE}beta = {{ geomspace = [0, 2, 3] }}", "cannot reach or cross 0"),
        (f"{REGIME}{HEDGE}beta = {{ linspace = [0, 2] }}", r"takes \[first, last, count\]"),
        (f"{REGIME}{HEDGE}beta = {{ linspace = [0, 2, 1e12] }}", "from 1 to 1,000,000 points"),
        (f"{REGIME}{HEDGE}beta = {{ range = [0, 2, 0] }}", "range takes whole numbers"),
        (f"{REGIME}{HEDGE}beta = {{ decay = [1, 0.5] }}", "name each value.*scale = …, power"),
        (f"{REGIME}{HEDGE}kind = 'absent:Mine'", "there is no module 'absent'"),
        (f"{REGIME}{HEDGE}kind = 'own:dubled'", "Did you mean 'doubled'"),
        (f"{REGIME}{HEDGE}kind = 'own:Plain'", r"must be a subclass of rl\.Forecaster"),
        (f"{REGIME}{HEDGE}kind = 'faulty:Mine'", r"faulty\.py, line 2: ZeroDivisionError"),
        (f"rounds = 5\n{REGIME}{HEDGE}beta = -1", r"hedge: Hedge\.beta must be in \[0, inf\]"),
        (f"rounds = 5\n{REGIME}{HEDGE}beta = 'high'", r"Hedge\.beta must be a number"),
        (f"rounds = 5\n{REGIME}[forecasters.fixed_share]\nalpha = 2", r"alpha must be in \[0, 1\]"),
        (f"rounds = 5\nseeds = true\n{REGIME}{HEDGE}", "seeds must be whole numbers"),
        (f"{REGIME}[forecasters.growing_share]\nfresh = 'false'", "fresh: must be true or false"),
        (f"rounds = 5\n{REGIME}best = '0.3'\n{HEDGE}", r"IID\.best must be a number"),
        (REGIME + HEDGE, "rounds is needed"),
        (f"{REGIME}[regimes.iid]\n{HEDGE}", "but not both"),
        (f"[regimes]\nkind = 'iid'\n{HEDGE}", r"write \[regime\] for one"),
        (f"[regime.iid]\nexperts = 2\n{HEDGE}", r"write \[regimes\.NAME\]"),
        (f"[regimes.easy]\nexperts = 2\n{HEDGE}", r"regimes\.easy: .*give a kind"),
        (f"rounds = 5\n[regimes.iid]\nexperts = 0\n{HEDGE}", r"iid/hedge: IID\.experts"),
        (f"{REGIME}delay = 1\n{HEDGE}", "delay belongs at the top"),
        (f"rounds = 5\ndelay = -1\n{REGIME}{HEDGE}", "delay must be"),
        (f"record = [{{ kind = 'hedge' }}]\n{REGIME}{HEDGE}", "record: unknown kind 'hedge'"),
        (f"record = [{{ kind = 'quantile_regret' }}]\n{REGIME}{HEDGE}", "record: .* needs share"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(load, text, message):
    with pytest.raises(rl.InputError, match=rf"study\.toml.*{message}"):
        planned(load(text, own_py=MODULE, faulty_py="\n1 / 0", t_csv=TABLE))


def test_regimes_metrics_and_late_feedback(load):
    config = load(
        'delay = { range = [0, 5, 2] }\nupdate_every = [1, 8]\nrecord = ["weights", "own:Swaps", '
        '{ kind = "quantile_regret", share = { linspace = [0, 1, 3] } }]\n'
        '[regimes.iid]\nexperts = 2\n[regimes."my data"]\nkind = "loss_table"\nfile = "t.csv"\n'
        + HEDGE,
        own_py=MODULE,
        t_csv="a,b\n0,1\n1,0\n",
    )
    assert {k: type(v) for k, v in config.regime.items()} == {
        "iid": rl.IID,
        "my data": rl.LossTable,
    }
    assert (config.options["delay"].tolist(), config.options["update_every"]) == ([0, 2, 4], [1, 8])
    weights, own, quantile = config.options["record"]
    assert (weights, type(own).__name__, quantile.share.tolist()) == (
        "weights",
        "Swaps",
        [0, 0.5, 1],
    )


def test_encodings(tmp_path):
    path, text = tmp_path / "study.toml", f'title = "β"\r\n{REGIME}{HEDGE}'
    path.write_bytes(text.encode("utf-8-sig"))
    assert load_config(path).title == "β"
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(rl.InputError, match="save it as UTF-8"):
        load_config(path)


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("iid", 4096),
        ("convex", 1664),
        ("switching", 8300),
        ("paper", 1920),
        ("search", 32_832),
        ("large_sweep", 2_105_344),
        ("gpu_monte_carlo", 5 * 10**7),
    ],
)
def test_the_shipped_configs_are_sound(name, runs):
    assert planned(load_config(ROOT / "configs" / f"{name}.toml")).runs == runs


def test_the_manuals_examples_are_sound(load):
    manual = (ROOT / "docs" / "configs.md").read_text("utf-8")
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    table = "load,temperature,a,b\n5.5,1.5,5,7\n6.5,0.5,7,6\n"
    assert [planned(load(text, load_csv=table)).runs for text in examples] == [
        24832,
        1536,
        17408,
        192,
        128,
        1,
    ]
