"""What a user sees of the choice between the kernel and XLA."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from engine.native.harness import applied, assert_same, batch_of, played
from learners.twins import all_cases

import regretlab as rl
from regretlab._cli.commands import main
from regretlab._engine.batches import Batch
from regretlab._protocol.game import Game
from regretlab._protocol.stream import key_of, seed_stream
from regretlab._sweep.sweep import plan_sweep

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
IID, ADVICE = rl.IID([0.3, 0.4, 0.55, 0.6]), rl.Forecasts(RNG.random((30, 3)), RNG.random(30))
HEDGE = rl.Hedge(0.5)
CONTEXTUAL = rl.Contextual([[0.2, 0.6], [0.7, 0.3]], [[0, 0], [0, 1], [1, 0]])
FITTED = rl.Prediction(rl.Autoregression([0.3, 0.6]), rl.AR([1, 2]))
GROWING = rl.Prediction(rl.Bernoulli(means=[0.2, 0.8]), rl.Growing(rl.RunningMean()))
LINEAR = rl.LinearBandit([0.3, -0.2], arms=3)
STUDY = {"forecaster": rl.Hedge([0.1, 1.0]), "regime": IID, "rounds": 20, "checkpoints": 2}


def on_both(*given, **options):
    found = [rl.simulate(*given, **options, backend=name) for name in ("native", "xla")]
    assert [result.attrs["backend"] for result in found] == ["native", "xla"]
    return found


class Drawing(Game):
    """Reports the data that the last round was played with."""

    seed: jax.Array
    a: jax.Array
    b: jax.Array
    formula: Callable
    length: int

    def start(self):
        return None, jnp.zeros(self.length, self.a.dtype)

    def draw(self, memory, t):
        stream = seed_stream(self.seed, 0).branch(t)
        u, v = (stream.branch(n).uniform((self.length,)).astype(self.a.dtype) for n in (1, 2))
        return None, self.formula(u, v, self.a, self.b, key_of(stream)).astype(self.a.dtype)

    def play(self, carry, data, t):
        return data

    def measure(self, carry, data, t):
        return {"data": carry}


FORMULAS = {
    "scaled": lambda u, v, a, b, key: u * a + b,
    "negated": lambda u, v, a, b, key: -(u * a) + v,
    "doubled": lambda u, v, a, b, key: 2 * (u * a) + v,
    "two products": lambda u, v, a, b, key: u * a + v * b,
    "a product of a coin": lambda u, v, a, b, key: jnp.where(u < 0.5, a, b) * 0.9 + v,
    "constant sides": lambda u, v, a, b, key: (
        jnp.where(u < 0.5, 0.3, 0.7).astype(a.dtype) * 0.9 + v
    ),
    "a ramp": lambda u, v, a, b, key: (jnp.arange(len(u), dtype=a.dtype) * 0.1 + 0.3) * u,
    "a reciprocal": lambda u, v, a, b, key: u * (1 / (v + a)) + b,
    "an inverse root": lambda u, v, a, b, key: 1 / jnp.sqrt(u + a),
    "over a number": lambda u, v, a, b, key: u / (v[0] + a),
    "uniform": lambda u, v, a, b, key: jax.random.uniform(key, u.shape, a.dtype, -0.2, 0.7),
    "normal": lambda u, v, a, b, key: jax.random.normal(key, u.shape, a.dtype),
    "bernoulli": lambda u, v, a, b, key: jax.random.bernoulli(key, a, u.shape),
}


def assert_agree(found, expected, tolerance=1e-13):
    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance), found, expected
    )


def drawn(formula, backend, seeds, length=13, dtype="f8"):
    numbers = (np.array([x], dtype) for x in (0.37, 0.11))
    game = Drawing(np.arange(seeds, dtype=np.uint64), *numbers, formula, length)
    return played(Batch(game, (seeds,), np.arange(2, 40), backend=backend))[1]


@pytest.mark.parametrize("name", FORMULAS)
def test_a_users_data_agrees_to_rounding(name):
    assert_agree(drawn(FORMULAS[name], "native", 19), drawn(FORMULAS[name], "xla", 19))


def test_random_bits_are_the_same():
    def formula(u, v, a, b, key):
        return jnp.concatenate([u[:7], jax.random.uniform(key, (6,), float)])

    assert_same(drawn(formula, "native", 19), drawn(formula, "xla", 19))


class DataOf(Game):
    """Reports what another game's last round was played with."""

    game: Game

    def start(self):
        memory = self.game.start()[0]
        data = jax.eval_shape(self.game.draw, memory, jnp.int64(1))[1]
        return memory, jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), data)

    def draw(self, memory, t):
        return self.game.draw(memory, t)

    def play(self, carry, data, t):
        return data

    def measure(self, carry, data, t):
        return {str(number): x.astype(float) for number, x in enumerate(jax.tree.leaves(carry))}


@pytest.mark.parametrize(
    ("learner", "regime"),
    [
        (HEDGE, IID),
        (HEDGE, rl.IID([0.3, 0.4, 0.55], noise="uniform")),
        (HEDGE, rl.Switching(5, 2, noise="uniform")),
        (HEDGE, rl.Switching(5, rate=0.1)),
        (HEDGE, ADVICE),
        (HEDGE, rl.Prediction(rl.Gaussian(0.1, 0.7), rl.Constants([0.1, 0.4]))),
        (rl.Exp4(), CONTEXTUAL),
        (rl.LinUCB(), LINEAR),
        (HEDGE, FITTED),
        (HEDGE, rl.Prediction(rl.Bernoulli(0.3), rl.RunningMean())),
        (rl.UCBVI(), rl.Episodic(3, states=3)),
        (HEDGE, rl.Prediction(rl.Bernoulli(0.3), rl.RunningMean(pseudocount=1))),
        (HEDGE, GROWING),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_built_in_regimes_data_agrees_to_rounding(learner, regime):
    def data(seeds, backend):
        sweep = plan_sweep(learner, regime, rounds=30, checkpoints="all")
        (panel,) = sweep.panels
        batch = panel.batch(*next(panel.forms(None)), seeds, sweep.checkpoints)
        return played(replace(batch, game=DataOf(batch.game), backend=backend))[1]

    expected = data(np.arange(19), "xla")
    assert_agree(data(np.arange(19), "native"), expected, 1e-11)
    alone = {name: x[18:] for name, x in expected.items()}
    assert_agree(data(np.array([18]), "native"), alone, 1e-11)


@pytest.mark.own_choice
def test_a_growing_pool_and_its_risks_run_in_the_kernel():
    given = {"rounds": 70, "seeds": 3, "record": ["risk", "expert_risk"]}
    auto, xla = (
        rl.simulate(rl.GrowingShare(), GROWING, **given, backend=b) for b in ("auto", "xla")
    )
    assert auto.attrs["backend"] == "native"
    xr.testing.assert_allclose(auto, xla, rtol=1e-12, atol=1e-12)


@pytest.mark.own_choice
@pytest.mark.parametrize(
    ("learner", "regime", "delay"),
    [
        (HEDGE, rl.IID([0.3, 0.4], noise="gaussian"), 0),
        (HEDGE, FITTED, 0),
        (rl.LinUCB(), LINEAR, 0),
        (rl.Exp3(), IID, 5_000),
    ],
)
def test_everyday_jobs_are_left_to_the_kernel(learner, regime, delay):
    result = rl.simulate(learner, regime, rounds=6_000, checkpoints=2, delay=delay)
    assert result.attrs["backend"] == "native"


class Counts(rl.Regime):
    experts: int
    loss_range = None

    def sample(self, key, t):
        return jax.random.poisson(key, 3.0, (self.experts,))


def test_a_user_is_given_jaxs_usual_keys():
    native, xla = on_both(HEDGE, Counts(50), rounds=40, record="losses", checkpoints="all")
    xr.testing.assert_equal(native.losses, xla.losses)
    assert abs(native.losses.mean() - 3) < 4 * np.sqrt(3 / native.losses.size)


def test_a_refusal_names_the_users_function_and_line():
    class Spectral(Counts):
        def sample(self, key, t):
            return jnp.linalg.eigvalsh(jax.random.normal(key, (3, 3)))

    line = Spectral.sample.__code__.co_firstlineno + 1
    with pytest.raises(
        rl.InputError, match=rf"'eigh'.*test_back_ends.py:{line}\b.*Spectral.sample"
    ):
        rl.simulate(HEDGE, Spectral(3), rounds=3, backend="native")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_entry_has_one_value_however_it_is_reached(dtype):
    def entries(x, k):
        whole = [x / x.sum(), x * 0.3 + x.sum(), x[0] * x[1] + x]
        return [(jnp.stack([y[i + k] for i in range(len(x))]), y) for y in whole]

    for picked, y in applied(entries, RNG.random(13).astype(dtype), 0):
        assert_same(picked, y)


PAIRINGS = [
    *(
        (learner, IID)
        for learner in {type(c.forecaster): c.forecaster for c in all_cases()}.values()
    ),
    *((kind(), IID) for kind in (rl.Exp3, rl.Exp3S, rl.UCB1, rl.Thompson)),
    *((kind(), IID) for kind in (rl.PerturbedLeader, rl.TsallisINF, rl.KLUCB)),
    (rl.UCB1(window=7), IID),
    *(
        (learner, ADVICE)
        for learner in (rl.Aggregating(), rl.Linearized(rl.Hedge(0.5)), rl.Ridge(0.5))
    ),
    (rl.Exp4(), CONTEXTUAL),
    (rl.LinUCB(), LINEAR),
    (rl.UCBVI(), rl.Episodic(3, states=3)),
    (rl.Hedge(0.5), rl.Greedy(3)),
]


@pytest.mark.parametrize(("learner", "regime"), PAIRINGS, ids=lambda x: type(x).__name__)
def test_every_learner_gives_the_same_results(learner, regime):
    native, xla = on_both(learner, regime, rounds=30, seeds=5, checkpoints=3, dtype="float64")
    xr.testing.assert_allclose(native, xla, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("given", "ran"), [pytest.param("auto", "native", marks=pytest.mark.own_choice), ("xla", "xla")]
)
def test_the_result_says_what_ran(given, ran, tmp_path):
    simulate = partial(rl.simulate, **STUDY, seeds=4, backend=given, device="cpu")
    results = [simulate(), simulate(summary=True), simulate(out=tmp_path), rl.open(tmp_path)]
    assert [result.attrs["backend"] for result in results] == [ran] * 4


def test_a_study_is_resumed_on_the_other_back_end(tmp_path):
    rl.simulate(**STUDY, seeds=4, out=tmp_path, backend="xla")
    resumed = rl.simulate(**STUDY, seeds=8, out=tmp_path, backend="native")
    assert resumed.attrs["backend"] == rl.open(tmp_path).attrs["backend"] == "native+xla"


@pytest.mark.parametrize(("flags", "ran"), [([], "xla"), (["--backend", "native"], "native")])
def test_the_command_line_overrules_the_config(flags, ran, tmp_path, monkeypatch):
    monkeypatch.setattr("regretlab._report.page.standard_sections", lambda *_: ())
    (config := tmp_path / "study.toml").write_text(
        'rounds = 20\nseeds = 4\ncheckpoints = 2\nbackend = "xla"\n'
        '[regime]\nkind = "iid"\nmeans = [0.3, 0.4, 0.55]\n[forecasters.hedge]\nbeta = [0.1, 1]\n'
    )
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(config), "--out", str(tmp_path / "out"), *flags])
    assert rl.open(tmp_path / "out")["hedge"].attrs["backend"] == ran


def counting(rounds):
    def step(total, operands, t):
        return total * 3 + operands[0] + t, total

    return batch_of(step, lambda _: jnp.int64(0), [np.arange(37)], (37,), [1, rounds])


def test_progress_adds_up():
    reports = []
    played(counting(100_000), on_progress=reports.append)
    assert sum(reports) == 37 * 100_000
    assert len(reports) > 1


def test_an_interrupt_while_threads_are_started_ends_those_that_have(monkeypatch):
    submit = ThreadPoolExecutor.submit

    def interrupted(pool, function, *arguments):
        future = submit(pool, function, *arguments)
        if function.__name__ == "work":
            raise KeyboardInterrupt
        return future

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        played(replace(counting(10**17), backend="xla"))
    assert set(threading.enumerate()) <= threads


def test_an_interrupt_ends_a_run_that_would_take_years():
    once = threading.Lock()

    def press(work):
        if once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            played(counting(10**17), on_progress=press)
    finally:
        signal.signal(signal.SIGINT, previous)
