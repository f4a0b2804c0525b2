"""The learners that see no context. Runs share shapes, so that each form compiles once."""

import jax
import numpy as np
import pytest
from learners.bandits import twins
from scipy import stats

import regretlab as rl
from regretlab._learners.bandits.kl_ucb import log_lowest_mean
from regretlab._learners.bandits.thompson import beta_draws
from regretlab._maths.arms import draw_arm
from regretlab._protocol.stream import LEARNER, seed_stream

ROUNDS, SEED, LOW, WIDTH = 300, 5, -1, 4
TABLE = LOW + WIDTH * np.random.default_rng(0).integers(0, 9, (ROUNDS, 4)) / 8 * [1, 0.5, 1, 0.75]
UNIT = (TABLE - LOW) / WIDTH
MEANS = np.array([0.3, 0.5, 0.45, 0.3, 0.7])


def on_table(learner, table=TABLE):
    regime = rl.LossTable(table, loss_range=(LOW, LOW + WIDTH))
    options = {"checkpoints": "all", "budget": [0, 2], "record": ["arm", "weights", "pulls"]}
    return rl.simulate(learner, regime, seeds=[SEED], **options).isel(seed=0)


def on_iid(learner):
    regime, record = rl.IID(MEANS, noise="uniform"), ["pulls", "expert_loss"]
    return rl.simulate(learner, regime, rounds=500, seeds=400, checkpoints=4, record=record)


@pytest.fixture(scope="module")
def uniforms():
    return twins.raw_draws(SEED, LEARNER, ROUNDS, lambda stream: stream.uniform())


def assert_played(result, arms, weights):
    np.testing.assert_array_equal(result.arm, arms)
    np.testing.assert_allclose(result.weights, weights, atol=1e-9)
    np.testing.assert_array_equal(result.pulls, np.eye(4)[arms].cumsum(0))
    paid = TABLE[np.arange(ROUNDS), arms].cumsum()
    np.testing.assert_allclose(result.regret, paid - TABLE.cumsum(0).min(1), atol=1e-9)


@pytest.mark.parametrize("beta", [0, 0.01, rl.Decay(0.1)], ids=str)
def test_exp3_equals_its_twin_on_the_same_draws(beta, uniforms):
    rate = beta if callable(beta) else lambda t: beta
    assert_played(on_table(rl.Exp3(beta)), *twins.exp3(TABLE - LOW, uniforms, rate))


def test_exp3_takes_the_right_step_in_every_round_at_a_large_rate(uniforms):
    """Here whole runs cannot be compared: the twin leaves its own path if β moves by one bit."""
    result = on_table(rl.Exp3(0.3))
    weights, arms = result.weights.values, result.arm.values.astype(int)
    for t, (p, arm) in enumerate(zip(weights[:-1], arms, strict=False)):
        assert arm == twins.pick(p, uniforms[t])
        scores = p * np.exp(-0.3 * np.eye(4)[arm] * (TABLE[t, arm] - LOW) / p[arm])
        np.testing.assert_allclose(weights[t + 1], scores / scores.sum(), rtol=1e-9)


@pytest.mark.parametrize("alpha", [0, 0.02, 1])
def test_exp3s_equals_its_twin_on_the_same_draws(alpha, uniforms):
    result = on_table(rl.Exp3S(0.02, alpha))
    assert_played(result, *twins.exp3s(TABLE - LOW, uniforms, 0.02, alpha))


@pytest.mark.parametrize("exploration", [0, 0.5, 4])
def test_ucb1_equals_its_twin(exploration, uniforms):
    arms = twins.ucb1(UNIT, uniforms, exploration)
    assert_played(on_table(rl.UCB1(exploration)), arms, np.eye(4)[arms])


def test_exp3ix_equals_its_twin_and_states_neus_bound(uniforms):
    result = on_table(rl.Exp3IX(rl.Tuned([1, 4])))
    beta = np.sqrt(2 * np.log(4) / (4 * ROUNDS))
    for cell, rate in enumerate([beta, 4 * beta]):
        twin = twins.exp3(UNIT, uniforms, lambda t, rate=rate: rate, gamma=rate / 2)
        assert_played(result.isel(beta=cell), *twin)
    stated = 2 * np.sqrt(2 * 4 * ROUNDS * np.log(4)) + (1 / beta + 1) * np.log(2 / 0.05)
    assert result.bound[0, -1] == pytest.approx(WIDTH * stated)
    assert result.bound_holds == "with high probability"


@pytest.mark.parametrize(
    ("reduced", "rate", "bound"),
    [(False, 2, 4 * np.sqrt(4e4)), (True, 4, 2 * np.sqrt(4e4) + 40 * np.log(1e4) + 16)],
)
def test_tsallis_inf_equals_its_twin_on_the_same_draws(reduced, rate, bound, uniforms):
    learner, setting = rl.TsallisINF(reduced_variance=reduced), rl.Setting(rounds=1, experts=4)
    assert_played(on_table(learner), *twins.tsallis_inf(UNIT, uniforms, rate, reduced))
    assert learner.for_setting(setting).bound(setting, 1e4) == pytest.approx(bound)


@pytest.mark.parametrize(
    ("learner", "twin"),
    [
        (rl.KLUCB(), [twins.kl_index(1, 0)]),
        (rl.KLUCB(0.5, 3), [twins.kl_index(0.5, 3)]),
        (rl.UCB1(0.5, window=20), [twins.forgetful_index, lambda ages: 1.0 * (ages <= 20)]),
        (rl.UCB1(0.5, discount=0.9), [twins.forgetful_index, lambda ages: 0.9 ** (ages - 1)]),
    ],
    ids=["kl", "kl with ln ln", "window", "discount"],
)
def test_an_index_rule_equals_its_twin(learner, twin, uniforms):
    result, arms = on_table(learner), twins.by_index(UNIT, uniforms, *twin)
    assert_played(result, arms, np.eye(4)[arms])
    assert result.bound.isnull().all()
    assert "asymptotic" in result.bound_reason or "forgets" in result.bound_reason


def test_gaussian_thompson_equals_its_twin_on_the_same_draws(uniforms):
    normals = twins.raw_draws(SEED, LEARNER, ROUNDS, lambda stream: stream.branch(0).normal((4,)))
    arms = twins.by_index(
        TABLE, uniforms, lambda t, means, n: means + WIDTH / 2 * normals[t - 1] / n**0.5
    )
    assert_played(on_table(rl.Thompson(sigma=rl.Tuned())), arms, np.eye(4)[arms])


def test_gaussian_thompson_needs_no_range():
    setting = rl.Setting(rounds=9, experts=2, loss_range=None, bounded=False, noise=3.0)
    assert rl.Thompson(sigma=rl.Tuned(2)).for_setting(setting).learner.sigma == 6


def test_the_lowest_mean_is_found_at_any_distance():
    ends = np.geomspace(1e-9, 0.5, 12)
    means, radii = map(np.ravel, np.meshgrid([0, 1, *ends, *1 - ends], np.geomspace(1e-8, 1e3, 23)))
    with jax.enable_x64(True):
        found = np.exp(jax.jit(log_lowest_mean)(means, radii))
        np.testing.assert_allclose(np.exp(jax.jit(log_lowest_mean)(means, 0 * radii)), means)
    np.testing.assert_allclose(found, list(map(twins.lowest_mean, means, radii)), 0, 1e-11)


def test_ucb1_forgets_in_one_way_only():
    with pytest.raises(rl.InputError, match="window or a discount"):
        on_table(rl.UCB1(window=5, discount=0.5))


def test_thompson_is_within_four_standard_errors_of_its_twin():
    """Its coin flips turn the uniform noise into the twin's Bernoulli losses."""
    ours = on_iid(rl.Thompson()).pulls.isel(t=-1).values
    theirs = twins.thompson_pulls(MEANS, 500, 1000, np.random.default_rng(0))
    for moment in (1, 2):
        error = np.hypot(stats.sem(ours**moment), stats.sem(theirs**moment))
        assert (abs((ours**moment).mean(0) - (theirs**moment).mean(0)) < 4 * error).all()


def test_beta_draws_have_the_right_distribution():
    first, second = np.array([[1, 1, 2, 3.5, 400, 1e6], [1, 50, 2, 1, 900, 2e6]])
    with jax.enable_x64(True):
        shapes = (np.tile(x, (20_000, 1)) for x in (first, second))
        draws = np.asarray(jax.jit(beta_draws)(seed_stream(0, LEARNER), *shapes))
    for sample, a, b in zip(draws.T, first, second, strict=True):
        assert stats.kstest(sample, stats.beta(a, b).cdf).pvalue > 1e-4


@pytest.mark.parametrize("arms", [1, 4, 40])
def test_an_arm_without_weight_is_never_drawn(arms):
    scores = np.eye(arms, dtype=np.float32)[arms // 2] * 3
    points = np.array([0, 0.5, 1 - 2.0**-23], np.float32)
    assert (jax.jit(jax.vmap(draw_arm, (None, 0)))(scores, points) == arms // 2).all()


@pytest.mark.parametrize("learner", [rl.Exp3(0.01), rl.Exp3S(0.02, 0.02), rl.UCB1()], ids=repr)
def test_only_the_played_loss_is_seen(learner):
    arms = on_table(learner).arm.values
    played = np.arange(4) == arms[:, None]
    flipped = 2 * LOW + WIDTH - TABLE
    assert (on_table(learner, np.where(played, TABLE, flipped)).arm == arms).all()
    assert (on_table(learner, np.where(played, flipped, TABLE)).arm != arms).any()


def test_a_bandit_meets_the_same_data_as_a_forecaster():
    result = on_iid(rl.Thompson())
    hedge = rl.simulate(
        rl.Hedge(), rl.IID(MEANS, noise="uniform"), rounds=500, seeds=[7], record=["expert_loss"]
    )
    np.testing.assert_allclose(result.expert_loss[7, -1], hedge.expert_loss[0, -1], rtol=1e-12)
    np.testing.assert_allclose(result.pseudo_regret, result.pulls.values @ (MEANS - 0.3))


def test_tuned_bounds_are_the_stated_ones():
    exp3, exp3s = on_table(rl.Exp3()), on_table(rl.Exp3S())
    assert exp3.bound[-1] == pytest.approx(WIDTH * np.sqrt(2 * ROUNDS * 4 * np.log(4)))
    assert (exp3.bound_on, exp3.bound_holds) == ("regret", "in expectation")
    assert exp3.tracking_bound.sel(budget=2).isnull().all()
    alpha = 2 * 4 / (299 * 3)
    cost = np.log(4) + 2 * np.log(4 / alpha) - 297 * np.log(1 - alpha + alpha / 4)
    assert exp3s.alpha_used == pytest.approx(alpha)
    assert exp3s.tracking_bound[1, -1] == pytest.approx(WIDTH * np.sqrt(2 * ROUNDS * 4 * cost))
    anytime = on_table(rl.Exp3(rl.Decay(0.02))).bound[-1]
    rates = 0.02 / np.sqrt(np.arange(1, ROUNDS + 1))
    assert anytime == pytest.approx(min(np.log(4) / rates[-1] + 32 * rates.sum(), 1200))


def test_ucb1s_bound_is_on_pseudo_regret_and_follows_the_gaps():
    regime = rl.IID(experts=3, best=0.1, rest=[0.1, 0.6, 0.9])
    result = rl.simulate(rl.UCB1([2, 3, 4]), regime, rounds=5000, seeds=8, checkpoints=1)
    final, gaps = result.isel(t=-1), np.array([0.5, 0.8])
    assert result.bound_on == "pseudo_regret"
    assert final.tracking_bound.isnull().all()
    assert final.bound[0].isnull().all()
    np.testing.assert_array_equal(final.bound[1:, 0], 0)
    np.testing.assert_allclose(final.bound[1, 1:], 2 * (6 * np.log(5000) / gaps + 3))
    classic = 2 * (8 * np.log(5000) / gaps + (1 + np.pi**2 / 3) * gaps)
    np.testing.assert_allclose(final.bound[2, 1:], classic)
    assert (final.pseudo_regret.mean("seed")[1:] <= final.bound[1:]).all()


def test_no_curve_without_its_assumptions():
    result = on_table(rl.UCB1())
    assert result.bound.isnull().all()
    assert "IID" in result.bound_reason
    narrow = on_table(rl.Exp3(0.01, loss_range=(0, 1)))
    assert narrow.bound.isnull().all()
    assert "loss_range" in narrow.bound_reason


def test_exp3s_tracks_a_switching_arm():
    result = rl.simulate(rl.Exp3S(), rl.Switching(3, 2, 0.1, 0.9), rounds=30_000, seeds=8)
    staying_put = 0.8 * 20_000
    assert result.tracking_regret[:, -1].mean() < result.tracking_bound[-1] < staying_put / 4


def test_exp3_stays_finite_for_a_million_rounds():
    learner, regime = rl.Exp3([6e-4, 1e-3, 50, np.inf]), rl.IID(np.linspace(0.5, 1, 4))
    result = rl.simulate(learner, regime, rounds=10**6, record=["weights"])
    assert np.isfinite(result.regret).all()
    np.testing.assert_allclose(result.weights.sum("expert"), 1)
    assert (result.weights[:2, 0, -1, 0] > 0.99).all()


def test_a_bandit_pays_the_chosen_experts_own_loss_on_advice():
    rng = np.random.default_rng(1)
    advice, outcomes = rng.random((40, 3)), rng.random(40)
    regime = rl.Forecasts(advice, outcomes, loss=lambda a, y: abs(a - y) ** 0.5)
    result = rl.simulate(rl.Exp3(), regime, checkpoints="all", record=["arm"]).isel(seed=0)
    chosen = advice[np.arange(40), result.arm.values.astype(int)]
    np.testing.assert_allclose(result.loss, (abs(chosen - outcomes) ** 0.5).cumsum())
    assert np.isfinite(result.bound).all()  # no convexity is needed


@pytest.mark.parametrize(
    "learner",
    [
        *(rl.Exp3(0.2), rl.Exp3S(0.2, 0.01), rl.UCB1(), rl.Thompson()),
        *(rl.TsallisINF(2.0), rl.UCB1(1, window=50), rl.Thompson(sigma=0.5)),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_can_be_stepped_by_hand(learner):
    def step(state, key):
        arm = learner.choose(state, key)
        return learner.update(state, arm, 1.0 * (arm != 1)), arm

    arms = jax.lax.scan(step, learner.init(3), jax.random.split(jax.random.key(0), 200))[1]
    assert (arms[100:] == 1).mean() > 0.8
