"""A learner shows its own quantities with `observe`."""

import numpy as np
import pytest
import xarray as xr
from store.common import Mine

import regretlab as rl
from regretlab.plot._style import new_figure

LOSSES = np.random.default_rng(0).random((12, 3))
TABLE = rl.LossTable(LOSSES, (0, 1))
BEFORE = LOSSES.cumsum(0) - LOSSES  # each expert's total before each round


class Totals(Mine):
    """Hedge, whose state is each expert's total loss."""

    beta: float = 1.0

    def observe(self, state):
        return {"totals": state, "eta": self.beta * state.min()}


def observed(rule, *names, regime=TABLE, **options):
    return rl.simulate(rule, regime, record=names, checkpoints="all", **options)


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_quantities_come_from_the_state_that_plays_the_round(backend):
    result = observed(rl.Wrapper(Totals([1.0, 2.0])), "eta", "totals", backend=backend)
    assert result.totals.dims == ("beta", "seed", "t", "expert")
    np.testing.assert_allclose(result.totals[0, 0], BEFORE)
    np.testing.assert_allclose(result.eta.sel(beta=2, seed=0), 2 * BEFORE.min(1))


def test_late_feedback_shows_what_the_play_knew():
    np.testing.assert_allclose(observed(Totals(), "totals", delay=2).totals[0, 2:], BEFORE[:-2])


def test_a_subclass_that_only_observes_keeps_its_bound_and_is_played_as_written():
    class Watched(rl.Hedge):
        def observe(self, state):
            return {"lag": state.lag}

    regime, options = rl.IID([0.3, 0.5]), {"rounds": 20}
    result = observed(Watched(), "lag", "expert_loss", regime=regime, **options)
    totals = result.expert_loss[0, :-1].values
    np.testing.assert_array_equal(result.lag[0, 1:], totals - totals.min(1, keepdims=True))
    xr.testing.assert_equal(result.bound, observed(rl.Hedge(), regime=regime, **options).bound)


@pytest.mark.parametrize("summary", [False, True])
def test_a_label_that_lacks_the_quantity_is_passed_over(tmp_path, summary):
    rules = {"hedge": rl.Hedge(), "mine": Totals()}
    options = {"regime": rl.IID([0.3, 0.5]), "rounds": 20, "seeds": 4}
    result = observed(rules, "eta", summary=summary, out=tmp_path, **options)
    assert not any(name.startswith("eta") for name in result["hedge"].data_vars)
    assert result["hedge"].precision == 32  # it keeps its fast form
    assert rl.mean(result, "eta").forecaster.tolist() == ["mine"]
    ax = rl.plot.regret(rl.open(tmp_path), "eta", ax=new_figure()[1])
    (line,) = (line for line in ax.lines if line.get_gid() == "series")
    assert line.get_ydata()[-1] == pytest.approx(rl.mean(result, "eta")["mean"].item())
    kept = observed(rules, "eta", keep=["eta"], summary=summary, **options)
    assert rl.mean(kept, "eta").equals(rl.mean(result, "eta"))


def test_bandits_and_convex_learners_observe_too():
    class Arms(rl.UCB1):
        def observe(self, state):
            return {"one": 1}

    class Descent(rl.OGD):
        def observe(self, state):
            return {"x": state, "position": state}

    assert (observed(Arms(), "one").one == 1).all()
    result = observed(Descent(), "position", "point", regime=rl.RandomLinear(rl.Ball(2)), rounds=9)
    np.testing.assert_allclose(result.position, result.point)
    assert result.position.dims == result.point.dims
    with pytest.raises(rl.InputError, match="observe gives 'x'"):
        observed(Descent(), "x", regime=rl.RandomLinear(rl.Ball(2)), rounds=9)


def test_a_subclass_of_thompson_observes_the_counts_before_each_round():
    class Counts(rl.Thompson):
        def observe(self, state):
            return {"plays": state.ones + state.zeros}

    result = observed(Counts(), "plays", "pulls")
    np.testing.assert_array_equal(result.plays[0, 1:], result.pulls[0, :-1])


def test_the_rate_of_a_self_tuning_rule_is_the_one_that_gives_its_weights():
    rules = {"ada": rl.AdaHedge(), "flip": rl.FlipFlop(), "select": rl.Select(rl.Hedge([0.5, 9.0]))}
    result = observed(rules | {"doubling": rl.DoublingHedge()}, "rate", "weights")
    lag = BEFORE - BEFORE.min(1, keepdims=True)
    for label in rules:
        rate, weights = (result[label][name][0, 2:].values for name in ("rate", "weights"))
        scores = np.exp(-np.minimum(rate, 1e300)[:, None] * lag[2:])
        np.testing.assert_allclose(weights, scores / scores.sum(1, keepdims=True), atol=1e-12)
    assert result["ada"].rate[0, 0] == np.inf
    epochs = 2 ** np.floor(np.log2(np.arange(1, 13)))
    np.testing.assert_allclose(result["doubling"].rate[0], np.sqrt(8 * np.log(3) / epochs))


def test_rules_on_regrets_show_a_rate_for_each_expert():
    rules = {"poly": rl.MLPoly(2.0), "prod": rl.MLProd(2.0), "boa": rl.BOA(0.1)}
    formulas = {
        "poly": lambda squares: 1 / (4 + squares),
        "prod": lambda squares: np.minimum(0.5, np.sqrt(np.log(3) / (1 + squares / 4))) / 2,
        "boa": lambda squares: np.minimum(5, np.sqrt(np.log(3) / squares)),
    }
    for label, result in observed(rules, "rate", "weights").items():
        regrets = (result.weights[0].values * LOSSES).sum(1, keepdims=True) - LOSSES
        np.testing.assert_allclose(result.rate[0, 1:], formulas[label]((regrets**2).cumsum(0))[:-1])


@pytest.mark.parametrize(
    ("shown", "name", "message"),
    [
        ({"eta": 1.0}, "etta", "unknown variable to record 'etta'. Did you mean 'eta'"),
        ({"eta": np.ones(2)}, "eta", r"one number or shape \(3,\) as 'eta', not shape \(2,\)"),
        ({"eta": "high"}, "eta", "observe failed"),
        ({"regret": 1.0}, "regret", "rename it"),
        ({"beta": 1.0}, "beta", "a swept parameter or dimension has that name"),
        (1.0, "eta", r"observe must return \{name: value\}, not float"),
    ],
)
def test_mistakes_are_named(shown, name, message):
    class Wrong(Totals):
        def observe(self, state):
            return shown

    with pytest.raises(rl.InputError, match=message):
        observed(Wrong([1.0, 2.0]), name)
