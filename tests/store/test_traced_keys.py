"""No edit may be given a stale chunk, and nothing else may cost a chunk."""

import pickle
import shutil

import jax
import numpy as np
import pytest
from store.common import BETAS, REGIME, assert_same, module_from, simulate, study

import regretlab as rl
from regretlab._games.scored import ScoredGame
from regretlab._learners.forecasters import hedge_fast
from regretlab._protocol import stream
from regretlab._store import workers
from regretlab._store.sources import PACKAGE, UNTRACED, source_digest
from regretlab._sweep.storing import make_plan

SOURCE = """
import jax, jax.numpy as jnp, numpy as np, regretlab as rl
SCALE = 1.0
OFFSETS = np.zeros(5000)

def scores(state):
    return -SCALE * state + jnp.asarray(OFFSETS)[2500:2503]

def charging(power):
    return jax.jit(lambda losses: jax.lax.fori_loop(0, 2, lambda _, x: x * power, losses))

charged = charging(1.0)

class Mine(rl.Forecaster):
    beta: float
    def init(self, experts): return jnp.zeros(experts)
    def weights(self, state): return jax.nn.softmax(self.beta * scores(state))
    def update(self, state, losses): return state + jax.nn.relu(charged(losses))
    def bound(self, setting, t): return 2 * t**0.5
"""


def key(forecaster=None, regime=REGIME, **changes):
    planned = study({"label": forecaster or rl.Hedge(BETAS)}, regime, **changes)
    return make_plan(planned).panels["label"][0].key


def key_of(source, **changes):
    return key(module_from(source)["Mine"](BETAS), **changes)


@pytest.fixture(scope="module")
def original():
    return key_of(SOURCE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("state + jax", "state - jax"),
        ("-SCALE * state", "-SCALE * state**2"),
        ("SCALE = 1.0", "SCALE = 1.0000000001"),
        ("np.zeros(5000)", "np.eye(1, 5000, 2501)[0]"),
        ("charging(1.0)", "charging(2.0)"),
        ("fori_loop(0, 2", "fori_loop(0, 3"),
        ("jnp.zeros(experts)", "jnp.arange(experts) * 1.0"),
    ],
    ids=["method", "helper", "constant", "large array", "closure", "inner loop", "init"],
)
def test_an_edit_changes_the_key(original, old, new):
    assert old in SOURCE
    assert key_of(SOURCE.replace(old, new)) != original


def test_comments_and_names_leave_the_key_alone(original):
    assert key_of("# a comment\n" + SOURCE.replace("scores", "logits")) == original


def test_an_edited_bound_costs_only_a_summary_its_chunks(original):
    edited = SOURCE.replace("2 * t**0.5", "3 * t**0.5")
    assert key_of(edited) == original
    assert key_of(edited, summary=True) != key_of(SOURCE, summary=True)


def test_every_setting_is_in_the_key():
    table = np.random.default_rng(0).random((50, 3))
    edited = table.copy()
    edited[31, 1] = 0.5
    keys = [
        key(),
        key(rl.Hedge([0.1, 0.3, 1.0, 3.0000001])),
        key(rl.Hedge(BETAS[::-1])),
        key(regime=rl.IID(means=[0.3, 0.4, 0.6])),
        key(rounds=51, checkpoints=[1, 4, 14, 50]),
        key(checkpoints=[1, 4, 15, 50]),
        key(dtype="float64"),
        key(budget=1),
        key(keep=["regret"]),
        key(summary=True),
        key(regime=rl.LossTable(table)),
        key(regime=rl.LossTable(edited)),
    ]
    assert len(set(keys)) == len(keys)
    assert key(seeds=1000) == keys[0]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (hedge_fast, "_REFRESH", 8),
        (stream, "_DRAW_STEP", np.uint64(12345)),
        (ScoredGame, "watch", classmethod(lambda *_: (0, 0.5, "too large", "NaN"))),
    ],
    ids=["a rule's constant", "the random streams", "the range that bounds assume"],
)
def test_a_change_to_a_built_in_changes_the_key(monkeypatch, owner, name, value):
    before = key()
    monkeypatch.setattr(owner, name, value)
    assert key() != before


def test_the_source_that_no_trace_shows_is_in_the_key(tmp_path, monkeypatch):
    assert all(any(PACKAGE.glob(pattern)) for pattern in UNTRACED)
    copy = shutil.copytree(PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("*.pyc"))
    keys = [key()]

    def key_after(name, edit=lambda text: text + b"EDITED = 1\n"):
        (copy / name).write_bytes(edit((copy / name).read_bytes()))
        monkeypatch.setattr("regretlab._sweep.keys.SOURCE_DIGEST", source_digest(copy))
        return key()

    assert key_after("plot/__init__.py") == keys[0]
    assert key_after("_engine/tiles.py", lambda text: text.replace(b"\n", b"\r\n")) == keys[0]
    engine = ["_engine/batches.py", "_engine/native/functions.py", "_engine/xla/loop.py"]
    host = ["_store/workers.py", "_store/summary.py", "_maths/accuracy.py", "_sweep/faults.py"]
    keys += map(key_after, engine + host)
    assert len(set(keys)) == len(keys)


def test_a_worker_with_another_engine_refuses_to_compute_under_the_key(monkeypatch):
    programs = make_plan(study({"hedge": rl.Hedge(BETAS)})).programs
    payload = pickle.dumps((workers._code_of(programs), programs))
    assert workers._unpickle_programs.__wrapped__(payload).keys() == programs.keys()
    monkeypatch.setattr(workers, "SOURCE_DIGEST", "other")
    with pytest.raises(rl.InputError, match="would run other code"):
        workers._unpickle_programs.__wrapped__(payload)


def test_a_release_that_changes_no_code_keeps_the_key(monkeypatch):
    before = key()
    monkeypatch.setattr(rl, "__version__", "99")
    assert key() == before


def test_a_constant_edited_in_a_notebook_is_never_served_stale(tmp_path):
    """The class stays the same object, so JAX's own caches would keep the old constant."""
    notebook = module_from(SOURCE)
    mine, options = notebook["Mine"], {"seeds": 2, "keep": ["regret"]}
    expected = simulate(mine([2.0, 4.0]), **options, out=tmp_path).regret.values
    notebook["SCALE"] = 2.0
    edited = simulate(mine([1.0, 2.0]), **options)
    np.testing.assert_allclose(edited.regret, expected)
    assert_same(simulate(mine([1.0, 2.0]), **options, out=tmp_path), edited)
    again = simulate(mine([2.0, 4.0]), **options, out=tmp_path)
    assert not np.allclose(again.regret, expected)


def test_code_that_a_trace_cannot_see_is_not_stored(tmp_path):
    class Calling(module_from(SOURCE)["Mine"]):
        def update(self, state, losses):
            return state + jax.pure_callback(np.sqrt, losses, losses, vmap_method="expand_dims")

    with pytest.raises(rl.InputError, match="Calling calls back into Python"):
        simulate(Calling(1.0), out=tmp_path)


def test_draws_from_jax_random_are_not_mixed_across_releases(monkeypatch):
    class Noise(rl.Regime):
        experts: int = 3

        def sample(self, key, t):
            return jax.random.uniform(key, (self.experts,))

    own, built_in = key(regime=Noise()), key()
    monkeypatch.setattr(jax, "__version__", "99.0.0")
    assert key(regime=Noise()) != own
    assert key() == built_in
