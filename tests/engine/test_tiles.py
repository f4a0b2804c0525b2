"""Every layout gives the same answers: a CPU's, a GPU's, a halved one, and several devices."""

import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regretlab as rl
from regretlab._engine import tiles
from regretlab._engine.traces import TracedGame
from regretlab._engine.xla import layout as layouts
from regretlab._engine.xla import player
from regretlab._engine.xla.loop import Compiled, compiled
from regretlab._sweep.sweep import plan_sweep

pytestmark = pytest.mark.slow

FORECASTER = rl.FixedShare(np.geomspace(0.1, 2, 12), np.geomspace(1e-3, 0.1, 6))
REGIME = rl.Switching(5, 2)
OPTIONS = {"rounds": 700, "checkpoints": [1, 33, 700], "record": ["weights"], "backend": "xla"}
SEEDS = 7


@pytest.fixture(scope="module")
def expected():
    return rl.simulate(FORECASTER, REGIME, seeds=SEEDS, **OPTIONS)


@pytest.fixture(scope="module")
def batch():
    sweep = plan_sweep(FORECASTER, REGIME, **OPTIONS)
    (panel,) = sweep.panels
    return panel.batch(*next(panel.forms(None)), np.arange(SEEDS), sweep.checkpoints)


def gpu_layout(batch, memory=2**21):
    needs = batch.steps.survey
    return layouts.accelerator_layout(batch.grid, needs, batch.checkpoints, 1, memory)


def assert_same(expected):
    found = rl.simulate(FORECASTER, REGIME, seeds=SEEDS, **OPTIONS)
    for name in ("tracking_regret", "pseudo_regret", "weights"):
        np.testing.assert_allclose(found[name], expected[name], atol=2e-4, rtol=1e-5)


def test_the_gpu_plan_gives_the_cpu_plans_answers(batch, expected, monkeypatch):
    layout = gpu_layout(batch)
    assert layout.loop.unroll > 1
    assert np.prod(layout.tile) < np.prod(batch.grid)
    monkeypatch.setattr(tiles, "choose_layout", lambda *_: layout)
    assert_same(expected)


class Keyed(rl.IID):
    """Its data hold a random key, which cannot be converted to any type."""

    def draw(self, memory, key, t):
        return None, super().draw(memory, key, t)[1]._replace(extra=key)


@pytest.mark.parametrize(("learner", "delay"), [(rl.Hedge(0.5), 0), (rl.Exp3(), 3)])
def test_the_gpu_plan_blends_branches_and_packs_coins_without_harm(learner, delay, monkeypatch):
    options = {"rounds": 300, "seeds": 5, "checkpoints": 1, "delay": delay}
    expected = rl.simulate(learner, rl.IID([0.3, 0.5]), **options)
    monkeypatch.setattr(tiles, "choose_layout", lambda batch, _: gpu_layout(batch))
    regime = (Keyed if delay else rl.IID)([0.3, 0.5])
    found = rl.simulate(learner, regime, backend="xla", **options)
    np.testing.assert_allclose(found.regret, expected.regret, atol=1e-4)


def lowered_for_cuda(batch):
    layout, (start, advance) = gpu_layout(batch), compiled("gpu", False)
    with jax.enable_x64(True):
        corner = (0,) * len(batch.grid)
        leaves = [player.cut_tile(leaf, corner, layout) for leaf in jax.tree.leaves(batch.game)]
        game = TracedGame(batch.steps, leaves)
        progress = start.eval_shape(layout.loop, game)
        traced = advance.trace(layout.loop, game, progress, batch.checkpoints, 3)
        return traced.lower(lowering_platforms=("cuda",)).as_text()


def test_the_gpu_plan_lowers_for_cuda(batch):
    text = lowered_for_cuda(batch)
    assert "stablehlo.while" in text
    assert "xla_cpu" not in text


@pytest.mark.parametrize(
    "product",
    [
        lambda matrix: (matrix @ matrix)[0],
        lambda matrix: jax.lax.fori_loop(0, 9, lambda _, row: row @ matrix, matrix[0]),
        lambda matrix: jnp.convolve(matrix[0], matrix[1], "same"),
    ],
    ids=["matrices", "in a loop", "convolution"],
)
def test_a_gpu_multiplies_float32_at_full_precision(product):
    class Multiplying(rl.Forecaster):
        def init(self, experts):
            return jnp.eye(experts)

        def weights(self, state):
            return jax.nn.softmax(-product(state))

        def update(self, state, losses):
            return state + losses

    sweep = plan_sweep(Multiplying(), REGIME, dtype="float32", **OPTIONS)
    text = lowered_for_cuda(sweep.batches[0][0])
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*xf32>", text)
    assert products
    assert all(line.count("HIGHEST") == 2 for line in products)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces this limit")
def test_a_repeated_call_that_meets_a_real_limit_on_memory_takes_smaller_tiles():
    """A run's state takes 4 MB, and a tile starts with all 64 runs."""
    script = """
import gc, resource, jax, jax.numpy as jnp, numpy as np, regretlab as rl
from regretlab._engine.xla.layout import Layout
class Wide(rl.Forecaster):
    def init(self, experts): return jnp.zeros((experts, 100, 100, 25))
    def weights(self, state): return jax.nn.softmax(-state.mean((1, 2, 3)))
    def update(self, state, losses): return state + losses[:, None, None, None]
def losses():
    return rl.simulate(Wide(), rl.IID([0.3, 0.5]), rounds=3, seeds=64, backend="xla").loss
tried, halved = [], Layout.halved
Layout.halved = lambda layout: tried.append(layout) or halved(layout)
expected = losses()
gc.collect()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 100 * 2**20, resource.RLIM_INFINITY))
np.testing.assert_allclose(losses(), expected)
assert tried
"""
    one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    # Otherwise each new thread may reserve an arena, which counts towards the limit.
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "MALLOC_ARENA_MAX": "1"}
    subprocess.run([sys.executable, "-c", one_core + script], env=environment, check=True)


def test_running_out_of_device_memory_retries_with_smaller_tiles(expected, monkeypatch):
    real, tried = compiled("cpu", True), []

    def cramped(loop, game):
        tried.append(runs := sum(leaf.size for leaf in game.leaves))
        if runs == tried[0]:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: out of memory")
        return real.start(loop, game)

    monkeypatch.setattr(player, "compiled", lambda *_: Compiled(cramped, real.advance))
    assert_same(expected)
    assert tried[-1] < tried[0]


def test_a_run_that_never_fits_is_refused(monkeypatch):
    def full(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: out of memory")

    monkeypatch.setattr(player, "compiled", lambda *_: Compiled(full, full))
    with pytest.raises(rl.InputError, match="single run does not fit"):
        rl.simulate(FORECASTER, REGIME, seeds=SEEDS, **OPTIONS)


def test_a_long_run_is_split_into_calls_that_report_progress(batch, expected, monkeypatch):
    monkeypatch.setattr(tiles, "_MOST_ROUNDS_PER_CALL", 50)
    assert_same(expected)
    reports = []
    tiles.run_batch(batch, lambda *_: None, reports.append)
    assert len(reports) >= 14
    assert sum(reports) == np.prod(batch.grid) * 700


def test_new_values_seeds_and_horizons_compile_nothing(expected):
    advance = compiled("cpu", True).advance
    before = len(advance.loaded)
    other = rl.FixedShare(FORECASTER.beta * 1.5, FORECASTER.alpha / 2)
    options = OPTIONS | {"rounds": 720, "checkpoints": [5, 6, 720]}
    rl.simulate(other, rl.Switching(5, 2, best=0.1), seeds=range(50, 50 + SEEDS), **options)
    assert len(advance.loaded) == before > 0


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    grid=st.lists(st.integers(1, 70), min_size=1, max_size=3),
    experts=st.sampled_from([1, 2, 16, 300, 50_000]),
    workers=st.integers(1, 16),
)
def test_any_tile_survives_the_trip_to_the_device_and_back(batch, grid, experts, workers):
    needs = batch.steps.survey._replace(longest_axis=experts)
    layout = layouts.cpu_layout(tuple(grid), needs, batch.checkpoints, workers)
    runs = np.arange(np.prod(grid)).reshape(grid)
    box = tuple(slice(0, min(n, step)) for n, step in zip(grid, layout.tile, strict=True))
    back = layout.on_grid(player.cut_tile(runs, [0] * len(grid), layout)[None])[box]
    np.testing.assert_array_equal(back[..., 0], runs[box])


def test_several_devices_and_no_optional_library(expected, tmp_path):
    script = f"""
import sys
from importlib.machinery import PathFinder
class Without(PathFinder):
    @staticmethod
    def find_spec(name, *rest):
        absent = name in ("pydantic", "h5netcdf", "dask", "matplotlib", "typer", "rich")
        return None if absent else PathFinder.find_spec(name, *rest)
sys.meta_path[sys.meta_path.index(PathFinder)] = Without
import jax, numpy as np, regretlab as rl
from regretlab._engine.xla.player import XlaPlayer
used, place = set(), XlaPlayer._place
def spy(*arguments):
    used.update((leaf := place(*arguments)).devices())
    return leaf
XlaPlayer._place = spy
forecaster = rl.FixedShare(np.geomspace(0.1, 2, 12), np.geomspace(1e-3, 0.1, 6))
result = rl.simulate(forecaster, rl.Switching(5, 2), seeds={SEEDS}, **{OPTIONS})
assert len(used) == 3, used
assert not jax.config.jax_enable_x64
np.save(sys.argv[1], result.regret)
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", script, tmp_path / "r.npy"], env=environment, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "r.npy"), expected.regret, atol=2e-4, rtol=1e-5)
