"""The processes, and their risks: each must be the mean of the losses that are then drawn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import regretlab as rl
from regretlab import theory

pytestmark = pytest.mark.slow

RISKS = ["risk", "dot_risk", "bayes_risk", "expert_risk", "expert_loss", "prediction"]


def run(process, experts, loss="square", rounds=12, seeds=20_000, **keywords):
    regime = rl.Prediction(process, experts, loss, **keywords)
    options = {"rounds": rounds, "seeds": seeds, "checkpoints": "all", "record": RISKS}
    return rl.simulate(rl.Hedge(0.5), regime, **options, dtype="float64")


def assert_mean(samples, expected):
    error = samples.std("seed") / np.sqrt(samples.sizes["seed"])
    assert (abs(samples.mean("seed") - expected) <= 4.5 * error + 1e-12).all()


class Chain(rl.Process):
    """A two-state chain, whose state is also shown as a covariate."""

    stay: float
    outcome_range = (0, 1)

    def init(self, key):
        return 0

    def covariates(self, state):
        return state

    def moments(self, state, t):
        return jnp.where(state == 1, self.stay, 1 - self.stay), self.stay * (1 - self.stay)

    def sample(self, state, key, t):
        state = jax.random.bernoulli(key, self.moments(state, t)[0]).astype(int)
        return state, state


@pytest.mark.parametrize(
    ("process", "experts", "loss", "bayes"),
    [
        (rl.Bernoulli(means=[0.2, 0.8]), rl.RunningMean(pseudocount=1), "log", 0.5004024235),
        (rl.Bernoulli(0.3), [0.1, 0.6], "absolute", 0.3),
        (rl.Gaussian(means=[1, -1], sigma=2), [0.0, 1.5], rl.Pinball(0.9), 0.3509966639),
        (rl.Regression([[1, 0.5], [0, -1]], times=[4]), rl.LeastSquares(), "absolute", 0.79788456),
        (rl.Autoregression([0.5, -0.3], 2, 3), rl.Growing(rl.AR(ridge=9), 4), "square", 4),
        (Chain(0.9), rl.LeastSquares([0, 1], intercept=True), "square", 0.09),
    ],
    ids=["log", "absolute", "pinball", "regression", "autoregression", "own"],
)
def test_risks_are_expected_losses(process, experts, loss, bayes):
    result = run(process, experts, loss, burn_in=10)
    later, first = result.isel(t=slice(1, None)), result.isel(expert=0)
    assert_mean(result.loss.diff("t") - later.risk, 0)
    assert_mean(first.expert_loss.diff("t") - first.expert_risk, 0)
    np.testing.assert_allclose(result.bayes_risk, bayes, rtol=1e-8)
    np.testing.assert_allclose(result.pseudo_regret, result.excess_risk.cumsum("t"), atol=1e-9)
    assert (result.bayes_risk <= result.risk + 1e-12).all()
    assert (result.risk <= result.dot_risk + 1e-12).all()


def test_changes_come_at_the_stated_times_and_set_the_budget():
    process = rl.Gaussian(means=[0, 1, 2], sigmas=[0, 0, 3], times=[2, 6])
    result = run(process, [0.0], rounds=7, seeds=1)
    np.testing.assert_allclose(result.risk[0], [0, 1, 1, 1, 1, 13, 13])
    assert (result.budget, result.attrs["switch_times"]) == (2, [2, 6])


def test_an_autoregression_starts_stationary():
    a, b = 1.2, -0.5
    result = run(rl.Autoregression([a, b]), [0.0], rounds=4)
    assert_mean(result.risk, (1 - b) / ((1 + b) * ((1 - b) ** 2 - a**2)))


@pytest.mark.parametrize("loss", ["square", "log"])
def test_excess_risk_is_resolved_far_below_rounding(loss):
    """With the truth among the experts, it is a constant times the stray weight squared."""
    regime = rl.Prediction(rl.Bernoulli(0.5), [0.5, 0.9], loss)
    result = rl.simulate(rl.Hedge(1.0), regime, rounds=500, checkpoints=1, record=["weights"])
    shift = 0.4 * result.weights.isel(expert=1).item()
    assert 0 < shift < 1e-20
    assert result.excess_risk.item() / shift**2 == pytest.approx(1 if loss == "square" else 2)


def test_mean_excess_matches_the_binomial_sums_in_every_cell():
    result = run(rl.Bernoulli([0.5, 0.7]), [0.4, 0.8])
    seen = result.t.values - 1
    exact = theory.constant_experts_excess([0.4, 0.8], [[0.5], [0.7]], 0.5, seen)
    assert_mean(result.excess_risk, exact.action)


def test_data_depend_only_on_the_process_and_the_seed():
    process, options = rl.Bernoulli(0.4), {"rounds": 50, "record": ["expert_loss"]}
    alone = rl.simulate(rl.Hedge(), rl.Prediction(process, [0.0]), seeds=[3], **options)
    fitted = rl.Prediction(process, [rl.Constants([0.0]), rl.RunningMean()], burn_in=5)
    crowd = rl.simulate(rl.Hedge([0.1, 1.0]), fitted, seeds=5, **options)
    np.testing.assert_array_equal(alone.expert_loss[0, :, 0], crowd.expert_loss[1, 3, :, 0])


def test_a_stated_loss_range_gives_bounds_until_a_loss_leaves_it():
    regime = rl.Prediction(rl.Gaussian(sigma=[0.1, 5]), [0.0, 1.0], loss_range=(0, 4))
    result = rl.simulate(rl.Hedge(1 / 8), regime, rounds=100, checkpoints=1)
    assert result.bound.sel(sigma=0.1).item() == pytest.approx(8 * np.log(2))
    assert result.bound.sel(sigma=5).isnull()
