import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.figure import Figure

import regretlab as rl
from regretlab._cli.commands import main
from regretlab._optimise.problem import plan_problem, tail_weights

SWITCHING = rl.Switching(4, 3, best=0.3, rest=0.6)
SIZE = {"rounds": 400, "seeds": 16}
SMALL = {"rounds": 30, "seeds": 2, "steps": 6, "starts": 2, "holdout": 2}


@pytest.fixture(scope="module")
def tuned():
    return rl.tune(rl.FixedShare(), SWITCHING, **SIZE)


def finals(forecaster, seeds):
    result = rl.simulate(forecaster, SWITCHING, rounds=400, seeds=list(seeds), checkpoints=1)
    return result.tracking_regret.isel(t=-1)


class Discounted(rl.Forecaster):
    """A user's forecaster, with no theory and only one declared range."""

    rate: float
    keep: float = rl.field(default=0.9, low=0, high=1)

    def init(self, experts):
        return jnp.zeros(experts)

    def weights(self, state):
        return jax.nn.softmax(-self.rate * state)

    def update(self, state, losses):
        return self.keep * state + losses


def test_tuned_fixed_share_is_as_good_as_a_fine_grid_on_fresh_seeds(tuned):
    grid = rl.FixedShare(np.geomspace(0.05, 20, 24), np.geomspace(1e-8, 0.2, 24))
    assert tuned.score <= 1.03 * finals(grid, tuned.holdout.seed.values).mean("seed").min()


def test_scores_are_those_of_simulate_on_seeds_that_tuning_never_saw(tuned):
    fresh = tuned.holdout.seed.values
    assert fresh.tolist() == list(range(16, 80))
    ours, theirs = (finals(f, fresh).values for f in (tuned.forecaster, rl.FixedShare()))
    assert tuned.score == pytest.approx(ours.mean(), abs=1e-3)
    assert tuned.theory_score == pytest.approx(theirs.mean(), abs=1e-3)
    assert tuned.gain_stderr == pytest.approx((theirs - ours).std(ddof=1) / 8, rel=1e-3)
    assert "64 fresh seeds" in repr(tuned)


def test_the_path_starts_at_theory_and_holds_the_result(tuned):
    assert dict(tuned.path.sizes) == {"start": 4, "step": 31}
    first, best = (
        tuned.path.isel(start=0, step=0),
        tuned.path.isel(tuned.path.objective.argmin(...)),
    )
    for name in ("beta", "alpha"):
        assert first[name].item() == pytest.approx(tuned.theory_parameters[name])
        assert best[name] == tuned.parameters[name] == getattr(tuned.forecaster, name)
    assert tuned.training_score == best.objective < first.objective


@pytest.mark.parametrize("optimizer", [optax.sgd(0.5), optax.lbfgs()], ids=["sgd", "line search"])
@pytest.mark.slow
def test_other_optimisers_descend(optimizer):
    result = rl.tune(rl.FixedShare(), SWITCHING, optimizer=optimizer, steps=3, **SIZE)
    totals = result.path.objective.sum("start")
    assert totals[-1] < 0.8 * totals[0]


def test_a_tail_is_the_mean_of_the_worst_runs():
    np.testing.assert_allclose(tail_weights(np.array([3.0, 9, 1, 5]), 0.375), [0, 2 / 3, 0, 1 / 3])
    result = rl.tune(rl.FixedShare(), SWITCHING, tail=0.25, steps=3, **SIZE)
    worst = np.sort(result.holdout.values)[:, -16:].mean(axis=1)
    np.testing.assert_allclose([result.score, result.theory_score], worst)
    assert result.score < result.theory_score


def test_the_path_is_drawn_in_the_heat_maps_cells(tuned):
    ax = tuned.plot(ax=Figure().subplots())
    means = ax.images[0].get_array()
    drawn = {line.get_gid(): line.get_xydata() for line in ax.lines}
    column, row = drawn["found"][0].round().astype(int)
    assert means.shape == (24, 24)
    assert means[row, column] < 1.1 * tuned.training_score
    first_start = next(line for line in ax.lines if line.get_gid() == "path").get_xydata()[0]
    np.testing.assert_allclose(first_start, drawn["tuned"][0], atol=0.05)  # theory's star
    with pytest.raises(rl.InputError, match="Did you mean 'beta'"):
        tuned.plot("bta")


@pytest.mark.parametrize(
    ("forecaster", "free"),
    [
        (rl.FixedShare(alpha=0.01), ["beta"]),
        (rl.FixedShare(rl.Tuned(2.0)), ["alpha"]),
        (rl.FixedShare(rl.Tuned([1, 2]), 0.01), ["beta"]),
        (rl.Hedge(rl.Decay(None)), ["beta_scale"]),
        (rl.SequenceHedge(), ["beta"]),
        (rl.VariableShare(), ["beta", "alpha"]),
        (rl.MLPoly([0.1, 1]), ["scale"]),
        (Discounted(None), ["rate"]),
        (Discounted(1.0, [0.5, 0.99]), ["keep"]),
    ],
)
def test_only_what_is_left_out_or_listed_is_free(forecaster, free):
    assert [p.name for p in plan_problem(forecaster, SWITCHING, **SIZE).free] == free


def test_a_table_is_tuned_on_its_prefix_and_scored_on_the_rest():
    losses = np.random.default_rng(0).random((90, 3)) * [1, 0.6, 0.9]
    changed = np.vstack([losses[:60], losses[60:, ::-1]])
    result, other = (
        rl.tune(Discounted(None, 0.8), rl.LossTable(table), holdout=holdout, steps=5)
        for table, holdout in [(losses, 30), (changed, 1 / 3)]
    )
    assert result.parameters == other.parameters
    assert result.forecaster.keep == 0.8
    run = rl.simulate(result.forecaster, rl.LossTable(losses), checkpoints=[60, 90])
    assert result.score == pytest.approx(np.ptp(run.loss.values) - losses[60:].sum(axis=0).min())
    assert result.training_score == pytest.approx(run.regret[0, 0])
    assert result.theory_parameters == {"rate": 1.0}
    assert "rounds 61 to 90" in repr(result)


class Jumpy(Discounted):
    def weights(self, state):
        return jax.nn.one_hot(jnp.argmin(state + self.rate * jnp.arange(4)[::-1]), 4)


class Indifferent(Discounted):
    def weights(self, state):
        return jax.nn.softmax(-state)


class Fragile(Discounted):
    """NaN beyond a rate of 1, which is short of the best."""

    def weights(self, state):
        return jax.nn.softmax(-(self.rate + 0 * jnp.log(1 - self.rate)) * state)


class Opaque(Discounted):
    def update(self, state, losses):
        return jax.pure_callback(np.negative, state, -self.rate * losses, vmap_method="sequential")


@pytest.mark.parametrize(
    ("forecaster", "message"),
    [
        (rl.FollowTheLeader(), "nothing to tune: no continuous parameter"),
        (rl.FixedShare(1.0, 0.1), "nothing to tune, as you fixed beta, alpha"),
        (Indifferent(None), "is flat: it does not depend on rate"),
        (Jumpy([0.1, 10]), "only in jumps"),
        (Fragile([2, 3]), "not finite at any start"),
        (Opaque(None), "a round of Opaque cannot be differentiated"),
        (rl.Exp3(), "Exp3 picks its actions in a step that cannot be differentiated"),
        ({"a": rl.Hedge()}, "must be a forecaster"),
    ],
)
def test_what_cannot_be_tuned_is_told_why(forecaster, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tune(forecaster, SWITCHING, **SMALL)


def test_a_step_into_nan_is_taken_back():
    with pytest.warns(rl.ResultWarning, match="not finite at"):
        result = rl.tune(Fragile([0.1, 0.5]), SWITCHING, **SMALL)
    assert 0.5 < result.parameters["rate"] < 1


@pytest.mark.parametrize(
    ("regime", "options", "message"),
    [
        (SWITCHING, {"rounds": [10, 20]}, "one value of rounds"),
        (SWITCHING, {"budget": [0, 1]}, "one value of budget"),
        (rl.Switching(4, 3, best=[0.1, 0.2]), {}, "one value of best"),
        (SWITCHING, {"objective": "regrt"}, "Did you mean 'regret'"),
        (SWITCHING, {"tail": 0.01}, "at least 100 seeds"),
        (SWITCHING, {"tail": 90}, r"in \(0, 1\]"),
        (SWITCHING, {"optimizer": optax.adam}, r"such as optax.adam\(0.3\)"),
        (SWITCHING, {"steps": 0}, "steps must be at least 1"),
        (SWITCHING, {"holdout": 0.5}, "fresh seeds"),
        (SWITCHING, {"seeds": 10**11}, "GB of memory"),
        (rl.LossTable(np.eye(30)), {"holdout": 29}, "leaves fewer than 2"),
        (rl.LossTable(np.eye(30)), {"objective": "pseudo_regret"}, "no known risks"),
    ],
)
def test_bad_arguments_are_refused(regime, options, message):
    with pytest.raises(rl.InputError, match=message):
        rl.tune(rl.FixedShare(), regime, **{"rounds": 30} | options)


CONFIG = """
rounds = 400
seeds = 16
[regime]
kind = "switching"
experts = 4
switches = 3
best = 0.3
rest = 0.6
[forecasters.follow_the_leader]
[forecasters.fixed_share]
"""


def command(tmp_path, text, *arguments):
    (tmp_path / "tune.toml").write_text(text)
    with pytest.raises(SystemExit) as exit_:
        main(["tune", str(tmp_path / "tune.toml"), *map(str, arguments)])
    return exit_.value.code


def test_the_command_prints_and_writes_what_tune_finds(tuned, tmp_path, capsys):
    assert not command(tmp_path, CONFIG, "--out", tmp_path / "out")
    printed = capsys.readouterr().out
    assert f"{tuned.score:.4g}" in printed
    assert "FollowTheLeader has nothing to tune" in printed
    scores = pd.read_csv(tmp_path / "out" / "tuned.csv").set_index("choice")
    assert scores.beta["tuned"] == pytest.approx(tuned.forecaster.beta)
    assert scores.score["theory"] == pytest.approx(tuned.theory_score)
    assert len(pd.read_csv(tmp_path / "out" / "paths.csv")) == 4 * 31
    page = (tmp_path / "out" / "report.html").read_text()
    assert "The path from each start" in page
    headline = re.search('class="headline">(.*)</p>', page)[1]
    assert f"tuned to β = {tuned.forecaster.beta:.4g}, α = " in headline
    assert f"fresh seeds by {tuned.theory_score - tuned.score:.4g}, " in headline

    (tmp_path / "out" / "report.html").unlink()
    with pytest.raises(SystemExit):
        main(["report", str(tmp_path / "out")])
    assert (tmp_path / "out" / "report.html").read_text() == page


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("[tune]\nstep = 3", "Did you mean 'steps'"),
        ("[tune]\noptimizer = 'adamm'", "Did you mean 'adam'"),
        ("[tune]\nlearning_rate = -1.0", "learning_rate"),
        ("beta = 1\nalpha = 0.1", "nothing to tune"),
        ("", "would be overwritten"),
    ],
)
def test_the_command_refuses_before_it_tunes(extra, message, tmp_path, capsys):
    (tmp_path / "tuned.csv").write_text("mine")
    assert command(tmp_path, CONFIG + extra, "--out", tmp_path) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "tuned.csv").read_text() == "mine"


def reversing_table():
    """Return losses on which a fast rate wins the first half, and loses the second."""
    return np.vstack([np.tile([0.0, 1.0], (30, 1)), np.tile([1.0, 0.0], (30, 1))])


@pytest.mark.parametrize("by_run", [False, True])
def test_nothing_is_tuned_for_the_range_of_the_held_out_data(by_run):
    class Scaled(rl.Hedge):
        scale: float = rl.field(default=None, role="setting")

        def tuned(self, setting):
            return super().tuned(setting) | {"scale": setting.width}

    losses = reversing_table()
    losses[-1] *= 50
    regime, rounds = (
        rl.LossTable(losses.reshape(2, 30, 2) if by_run else losses),
        30 if by_run else 60,
    )
    result = rl.tune(Scaled(), regime, steps=1, starts=1)
    assert result.theory_parameters["beta"] == pytest.approx(np.sqrt(8 * np.log(2) / rounds))
    assert result.forecaster.scale == 1


def test_the_report_on_a_table_is_about_its_held_out_rounds(tmp_path):
    losses = reversing_table()
    pd.DataFrame(losses, columns=["a", "b"]).to_csv(tmp_path / "losses.csv", index=False)
    config = '[regime]\nkind = "loss_table"\nfile = "losses.csv"\n[forecasters.hedge]\n'
    assert not command(tmp_path, config + "[tune]\nsteps = 3\n", "--out", tmp_path / "out")
    betas = pd.read_csv(tmp_path / "out" / "tuned.csv").set_index("choice").beta
    lags = np.arange(30, 0, -1)  # of the second expert, in each held-out round
    regrets = {choice: (1 / (1 + np.exp(-beta * lags))).sum() for choice, beta in betas.items()}
    loss = regrets["tuned"] - regrets["theory"]
    headline = f"Tuning raises regret on rounds 31 to 60 by {loss:.4g}."
    page = (tmp_path / "out" / "report.html").read_text()
    assert headline in page
    assert "has the least" not in page
    stored = rl.open(tmp_path / "out")
    for choice, regret in regrets.items():
        assert stored[f"hedge, {choice}"].regret[0, -1] == pytest.approx(regret)
        assert stored[f"hedge, {choice}"].bound.isnull().all()


def test_the_plot_marks_the_theory_that_the_score_is_compared_with():
    result = rl.tune(rl.FixedShare(alpha=0.3), SWITCHING, rounds=30, seeds=4, steps=1, starts=1)
    ax = result.plot(grid=3, ax=Figure().subplots())
    (mark,) = (line for line in ax.lines if line.get_gid() == "tuned")
    assert mark.get_xdata()[0] == pytest.approx(result.theory_parameters["beta"])


def test_the_plot_is_of_the_objective_that_was_descended():
    options = {"rounds": 30, "seeds": 4, "delay": 3, "update_every": 2}
    result = rl.tune(rl.Hedge(), SWITCHING, steps=1, starts=1, tail=0.5, **options)
    ax = result.plot(grid=3, ax=Figure().subplots())
    betas, drawn = ax.lines[0].get_data()
    runs = rl.simulate(rl.Hedge(betas), SWITCHING, **options).tracking_regret.isel(t=-1)
    np.testing.assert_allclose(drawn, np.sort(runs.values)[:, 2:].mean(1), rtol=1e-5)
