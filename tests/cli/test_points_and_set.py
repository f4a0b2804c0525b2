"""Points in configs, and `--set`."""

import shlex
import tomllib
from pathlib import Path

import numpy as np
import pytest

import regretlab as rl
from regretlab._cli.run import planned
from regretlab._config.config import load_config
from regretlab._config.overrides import overridden

BASE = """
rounds = 50  # short
seeds = 2

[regime]
kind = "iid"
experts = 4

[forecasters.hedge]
"""


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "study.toml").write_text(BASE)
    return path


def swept(config, *overrides):
    """Return the dimensions and the values of the last forecaster's sweep."""
    *_, sweep = planned(load_config(config, overrides)).sweeps.values()
    return sweep.dims, {one.name: one.values.tolist() for one in sweep.swept}


def test_points_are_sobols_and_a_regimes_have_their_own_dimension(config):
    dims, values = swept(
        config,
        "forecasters.hedge.points={count = 4, seed = 2, beta = [0.1, 9]}",
        "regime={kind = 'iid', points = {count = 3, experts = [2, 5]}}",
    )
    assert dims == ["point", "instance"]
    assert values["beta"] == rl.sobol(4, 2, beta=(0.1, 9)).beta.values.tolist()
    assert values["experts"] == rl.sobol(3, experts=(2, 5)).experts.round().values.tolist()


def test_points_come_from_a_file_and_reach_inner_objects(config):
    config.with_name("points.csv").write_text(",forecaster.beta,note\n0,2.5,a\n1,inf,b\n2,0.5,c\n")
    table = "{kind = 'select', forecaster = 'hedge', points = {file = 'points.csv'}}"
    rule = load_config(config, [f"forecasters.hedge={table}"]).forecasters["hedge"]
    assert rule.forecaster.beta.values.tolist() == [2.5, np.inf, 0.5]


def test_values_along_one_dimension_move_together(config):
    dims, values = swept(
        config,
        "rounds={along = 'gap', linspace = [10, 20, 2]}",
        "forecasters.hedge.beta={along = 'gap', values = [0.4, 0.8]}",
        "regime={kind = 'iid', means = {along = 'gap', values = [[0.4, 0.5], [0.3, 0.5]]}}",
    )
    assert dims == ["gap"]
    assert values == {"beta": [0.4, 0.8], "means": [[0.4, 0.5], [0.3, 0.5]], "rounds": [10, 20]}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("regime.exprts=3", "regime: unknown key 'exprts'. Did you mean 'experts'?"),
        ("round=3", "unknown key 'round'. Did you mean 'rounds'?"),
        ("regim.experts=3", "unknown key 'regim'. Did you mean 'regime'?"),
        ("forecasters.hegde.beta=1", "unknown key 'hegde'. Did you mean 'hedge'?"),
        ("rounds.most=3", "rounds is a value"),
        ("rounds", "write KEY=VALUE"),
        ("rounds=3\nseeds=4", "rounds must be whole numbers"),
        ("forecasters.hedge.points={count = 4, eta = [1, 2]}", "Did you mean 'beta'?"),
        ("forecasters.hedge.points={beta = [1, 2]}", "points: needs a count"),
        ("regime.points={count = 4, experts = [2, 9]}", "experts is given both here and by itself"),
        ("regime.points={file = 'text.csv'}", "column 'noise' cannot be used"),
        ("regime.best={along = 'gap', values = [[0.1], [0.2]]}", "one number for each gap"),
    ],
)
def test_a_mistake_is_named(cli, config, override, message):
    config.with_name("text.csv").write_text("best,noise\n0.1,uniform\n0.2,bernoulli\n")
    outcome = cli("run", config, "--dry-run", "--set", override)
    assert outcome.status == 2
    assert message in outcome.err


def test_the_stored_config_is_the_one_that_ran(cli, config, no_figures):
    flags = ["--set", "regime.noise=uniform", "--set", "forecasters.hedge.beta=[0.1, 1]"]
    assert cli("run", config, "--out", "out", *flags).status == 0
    with rl.open("out") as result:
        assert result["hedge"].regime == "IID(experts=4, noise='uniform')"
        assert result["hedge"].beta.values.tolist() == [0.1, 1]
        config.write_text(result.attrs["config"])
    assert "nothing to compute" in cli("run", config, "--out", "out").out


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("configs/*.toml")))
def test_a_rewritten_config_keeps_every_other_value_and_their_order(path):
    text, label = path.read_text("utf-8"), 'a = "b".\\ é\x7f'
    override = r'forecasters."a = \"b\".\\ é\u007f"={on = 2024-01-31, x = [-inf, true, {}]}'
    expected, rewritten = tomllib.loads(text), tomllib.loads(overridden(text, [override]))
    assert [*rewritten["forecasters"]] == [*expected["forecasters"], label]
    assert rewritten["forecasters"].pop(label)["x"] == [-np.inf, True, {}]
    assert rewritten == expected


def test_every_command_that_reads_a_config_takes_it(cli, config):
    override = "title=it's $HOME"
    printed = cli("submit", config, "--shards", 2, "--print", "--set", override).out
    commands = [shlex.split(line) for line in printed.splitlines() if line.startswith("exec")]
    assert [f"--set={override}" in command for command in commands] == [True, True]
    assert "Did you mean 'title'?" in cli("tune", config, "--set", "titel=x").err
    config.write_text("[regime]\nfile = 'table.csv'\n")
    assert "Did you mean 'outcome'?" in cli("replay", config, "--set", "regime.outcom=y").err
    assert "table.csv is a table" in cli("replay", "table.csv", "--set", "title=x").err


def test_a_misspelt_parameter_gets_a_suggestion_in_python_too():
    with pytest.raises(TypeError, match=r"unknown parameter 'eta'\. Did you mean 'beta'"):
        rl.Hedge(eta=1)
