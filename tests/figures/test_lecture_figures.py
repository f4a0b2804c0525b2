"""Each figure passes as it is, and fails when what it simulates is broken.

Most faults are a wrong parameter, so that they reuse what the sound figure has compiled.
uniform_convergence and near_duplicates get their sound run in test_reproduce.py.
"""

from functools import cache, partial

import numpy as np
import pytest
import xarray as xr

import regretlab as rl

pytestmark = pytest.mark.slow

Hedge, FixedShare, IID = rl.Hedge, rl.FixedShare, rl.IID
BROKEN = set()


def breaks(*names):
    """Marks a test in which these figures fail."""
    BROKEN.update(names)
    return lambda test: test


def test_every_figure_has_a_test_that_breaks_it():
    assert sorted(BROKEN) == sorted(rl.figures.NAMES)


@cache
def sound(name):
    return getattr(rl.figures, name)()


def assert_each_panel_stands_alone(made):
    assert len(made.figure.axes) == len(made.panels)
    for ax in made.figure.axes:
        assert all([ax.get_xlabel(), ax.get_ylabel(), ax.get_title("left"), ax.has_data()])
        assert ax.get_legend() or len(ax.lines) < 2


def failures(name, **parameters):
    made = getattr(rl.figures, name)(**parameters)
    return "\n".join(check.what for check in made.checks if not check.passed)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::regretlab.ResultWarning")
@pytest.mark.parametrize(
    "name",
    [
        *("hedge_bound", "weight_decay", "excess_risk_decay", "shrinking_rate"),
        *("counting_sequences", "tracking", "choosing_alpha", "prior_switches"),
    ],
)
def test_a_figure_passes_its_checks(name):
    made = sound(name)
    assert made.checks
    assert made.passed, made
    assert all(isinstance(data, xr.Dataset) for data in made.data.values())
    assert_each_panel_stands_alone(made)


def test_the_exact_values_are_the_known_ones():
    seesaw = sound("hedge_bound").data["seesaw"].isel(t=-1)
    assert seesaw.run.values.tolist() == [232, 106, 48, 22, 10]
    ratios = [0.991, 0.987, 0.985, 0.986, 0.976]
    np.testing.assert_allclose(seesaw.regret / seesaw.bound, ratios, atol=6e-4)
    data = sound("shrinking_rate").data
    totals = [[3.239, 4.227, 4.229], [3.481, 9.959, 19.254], [1.242, 1.25, 1.25]]
    exact = data["pseudo_regret"].exact.sel(rounds=[100, 1000, 4000])
    np.testing.assert_allclose(exact, totals, atol=6e-4)
    np.testing.assert_allclose(data["trap"].exact, [499.75, 9.548], atol=6e-4)


class Backwards(Hedge):
    def update(self, state, losses):
        return super().update(state, -losses)


@breaks("hedge_bound")
def test_hedge_with_the_wrong_sign_breaks_the_bound(monkeypatch):
    monkeypatch.setattr(rl, "Hedge", Backwards)
    failed = failures("hedge_bound", seeds=8)
    assert "closed form" in failed
    assert "seesaw regret ÷ bound" in failed


@breaks("weight_decay", "excess_risk_decay")
@pytest.mark.parametrize(
    ("name", "check"),
    [("weight_decay", "slope of the mean"), ("excess_risk_decay", "importance-sampled ÷ exact")],
)
def test_a_rate_that_is_a_tenth_too_low_is_caught(monkeypatch, name, check):
    monkeypatch.setattr(rl, "Hedge", lambda beta: Hedge(0.9 * np.asarray(beta)))
    assert check in failures(name)


@breaks("shrinking_rate")
def test_a_schedule_that_shrinks_too_fast_is_caught(monkeypatch):
    monkeypatch.setattr(rl, "Hedge", lambda beta=None: Hedge(beta and rl.Decay(beta.scale, 0.55)))
    failed = failures("shrinking_rate", horizons=[100, 1000])
    assert "slope" in failed
    assert "pseudo-regret, shrinking rate" in failed


@breaks("tracking")
def test_fixed_share_that_hardly_shares_does_not_track(monkeypatch):
    def broken(beta=0.05, alpha=None):
        return FixedShare(beta, 1e-10)

    monkeypatch.setattr(rl, "FixedShare", broken)
    failed = failures("tracking", horizons=[500, 1000])
    assert "slope of fixed share" in failed
    assert "enumerated weights" in failed


@breaks("choosing_alpha")
def test_a_share_that_is_too_small_is_caught(monkeypatch):
    monkeypatch.setattr(rl, "FixedShare", lambda beta, alpha: FixedShare(beta, alpha / 2))
    monkeypatch.setattr(rl, "simulate", _relabelled(rl.simulate, "alpha", 2))
    assert "worse expert's mean weight" in failures("choosing_alpha")


def _relabelled(simulate, parameter, factor):
    """Reports the value that was asked for, as a learner with a hidden fault would."""

    def run(*arguments, **options):
        result = simulate(*arguments, **options)
        if parameter not in result.dims:
            return result
        return result.assign_coords({parameter: factor * result[parameter]})

    return run


@breaks("prior_switches")
def test_a_share_that_skips_the_current_expert_is_caught(monkeypatch):
    monkeypatch.setattr(rl, "FixedShare", lambda beta, alpha: FixedShare(beta, 2 * alpha))
    assert len(failures("prior_switches", experts=[2]).splitlines()) == 3


@breaks("uniform_convergence")
def test_biased_data_leaves_the_uniform_radius(monkeypatch):
    monkeypatch.setattr(rl, "IID", lambda experts, best, rest: IID(None, experts, 0.55, rest))
    assert "outside the radius" in failures("uniform_convergence", experts=[2])


@breaks("near_duplicates")
def test_a_backwards_learner_pays_for_near_duplicates(monkeypatch):
    monkeypatch.setattr(rl, "Hedge", Backwards)
    assert "in every run" in failures("near_duplicates", experts=[4], seeds=8)


@breaks("counting_sequences")
def test_a_share_that_leaves_the_weights_unequal_is_caught(monkeypatch):
    """Every learner has the same mean regret here, so a fault can only show in single runs."""
    monkeypatch.setattr(
        rl, "FixedShare", lambda beta, alpha: FixedShare(beta, 0.9 * np.array(alpha))
    )
    assert failures("counting_sequences") == "regret of equal weights, in every run"


def scaled(rate, factor):
    if isinstance(rate, rl.Decay):
        return rl.Decay(factor * rate.scale, rate.power)
    return factor * rate


def timid(hedge):
    return lambda beta: hedge(scaled(beta, 0.5))


def deaf(share):
    return lambda beta, *rest, **options: share(1e-6 * beta, *rest, **options)


def forgetful(share):
    return lambda beta, alpha: share(beta, rl.Decay(1, 0) if isinstance(alpha, rl.Decay) else 1.0)


def closed_to_newcomers(share):
    return lambda beta, alpha: share(beta, scaled(alpha, 1e-80))


BREAKAGES = {
    "mixture_beats_best": ("Hedge", timid),
    "fitted_models": ("Hedge", timid),
    "continuum": ("Hedge", timid),
    "log_loss": ("Hedge", timid),
    "growing_change": ("GrowingShare", deaf),
    "growing_stationary": ("GrowingShare", forgetful),
    "growing_autoregression": ("GrowingShare", closed_to_newcomers),
}


def check_numbers(name, figure):
    if name == "continuum":  # its curves coincide, so each must be thinner than those beneath it
        curves = [line for line in figure.figure.axes[0].lines if line.get_linestyle() != "None"]
        assert (np.diff([line.get_linewidth() for line in curves]) < 0).all()
    """Values worked out elsewhere for the default parameters."""
    if name == "mixture_beats_best":
        exact = [figure.data[f"exact, experts 0.4 and {other}"].sel(t=50) for other in (0.8, 0.1)]
        found = [[pair["action"], pair["dot"]] for pair in exact]
        np.testing.assert_allclose(found, [[-0.004027, 0.01473], [0.002525, 0.005579]], rtol=3e-4)
    if name == "growing_change":
        tuned = figure.data["growing, tuned α"]
        assert tuned.alpha_used == pytest.approx(0.003064, rel=1e-3)
        assert tuned.tracking_bound[-1] == pytest.approx(64.19, rel=1e-3)


@breaks(*BREAKAGES)
@pytest.mark.parametrize("name", BREAKAGES)
def test_a_figure_passes_until_its_learner_is_broken(name, monkeypatch):
    figure = getattr(rl.figures, name)()
    assert figure.passed, figure
    assert_each_panel_stands_alone(figure)
    check_numbers(name, figure)
    learner, breakage = BREAKAGES[name]
    monkeypatch.setattr(rl, learner, breakage(getattr(rl, learner)))
    assert not getattr(rl.figures, name)().passed


@pytest.mark.parametrize("name", ["bandits", "self_play", "context_and_consequences"])
def test_a_figure_on_interaction_passes(name):
    assert failures(name) == ""


@breaks("bandits")
def test_bandits_fails_for_a_ucb1_that_only_explores(monkeypatch):
    monkeypatch.setattr(rl, "UCB1", partial(rl.UCB1, 1e6))
    assert "guessing" in failures("bandits")


def test_bandits_fails_for_a_ucb1_whose_regret_grows_as_a_root(monkeypatch):
    """This rule learns, and is under its own bound, so no other check of UCB1 sees the fault."""
    monkeypatch.setattr(rl, "UCB1", rl.Exp3)
    assert failures("bandits") == "slope of UCB1's mean pseudo-regret against ln n"


def test_small_models_that_lose_weight_like_a_power_are_caught(monkeypatch):
    monkeypatch.setattr(rl, "Hedge", lambda beta: Hedge(rl.Decay(100 * beta, 0.9)))
    assert "each model that is too small" in failures("fitted_models", seeds=100)


@pytest.mark.parametrize(
    ("beta", "exploration", "regret_fails"), [(0.02, 50.0, True), (2.0, 2.0, False)]
)
def test_a_badly_tuned_exp4_or_linucb_is_caught(monkeypatch, beta, exploration, regret_fails):
    monkeypatch.setattr(rl, "Exp4", partial(rl.Exp4, rl.Tuned(beta)))
    monkeypatch.setattr(rl, "LinUCB", partial(rl.LinUCB, exploration=exploration))
    failed = failures("context_and_consequences", seeds=8)
    assert "EXP4's own bound" in failed
    assert "LinUCB's own bound" in failed
    assert ("EXP4's mean regret" in failed) == ("LinUCB's mean" in failed) == regret_fails


@breaks("self_play")
def test_self_play_fails_without_optimism(monkeypatch):
    monkeypatch.setattr(rl, "OptimisticHedge", lambda beta: Hedge(rl.Decay(beta)))
    assert failures("self_play") == "optimistic Hedge: log-log slope of the gap"


@breaks("context_and_consequences")
def test_learners_that_misjudge_exploration_are_caught(monkeypatch):
    """A bound follows its learner's parameters, so a fault must hide behind the sound one's."""
    simulate, UCBVI, factor = rl.simulate, rl.UCBVI, 1024
    faulty = {rl.Exp4: rl.Exp4(1e-6), rl.LinUCB: rl.LinUCB(exploration=1e6)}

    def hidden(learner, regime, **options):
        result = simulate(learner, regime, **options)
        if type(learner) not in faulty:
            return result
        return simulate(faulty[type(learner)], regime, **options).assign(bound=result.bound)

    monkeypatch.setattr(
        rl, "UCBVI", lambda exploration, delta: UCBVI(np.array(exploration) / factor, delta)
    )
    monkeypatch.setattr(rl, "simulate", _relabelled(hidden, "exploration", factor))
    failed = failures("context_and_consequences")
    assert "EXP4's mean regret" in failed
    assert "LinUCB's runs" in failed
    assert "always optimistic" in failed


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("weight_decay", {"means": (0.1, 0.2, 0.3)}, "two experts"),
        ("weight_decay", {"rounds": 0}, "rounds must be at least 1"),
        ("near_duplicates", {"experts": [6]}, "multiples of 4"),
        ("near_duplicates", {"rounds": 500}, "rounds up to 143"),
        ("choosing_alpha", {"switches": 0}, "at least one switch"),
    ],
)
def test_bad_parameters_are_named(name, parameters, cause):
    with pytest.raises(rl.InputError, match=cause):
        getattr(rl.figures, name)(**parameters)
