"""The kernel leaves the process as it found it, and refuses what it cannot do well."""

import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from engine.native import cases
from engine.native.harness import (
    ARRANGEMENTS,
    applied,
    assert_same,
    batch_of,
    in_jax,
    in_kernel,
    played,
    stateless,
)
from jax import lax

import regretlab as rl
from regretlab._engine.batches import whole
from regretlab._engine.native import emit, machine, player
from regretlab._engine.native.emit import Function
from regretlab._engine.native.machine import Processor
from regretlab._sweep.sweep import plan_sweep

X = np.arange(1.0, 6, dtype=np.float32)
PROCESSORS = {
    "SSE2": (Processor("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), "xmm"),
    "AVX2": (Processor("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"), "ymm"),
    "AVX-512": (Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+avx512f"), "zmm"),
    "NEON": (Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), ".4s"),
}


def batch_for(function, x=X, backend="native"):
    return batch_of(*stateless(function), [x[..., None]], (1,), [1], backend)


@pytest.mark.parametrize("name", ["seeds", "cells", "all merged"])
def test_lanes_that_pad_a_vector_do_no_harm(name):
    """With zeros in them, the loop would never end."""

    def function(n):
        return lax.while_loop(lambda k: k < 100, lambda k: k + n, n), 100 // n

    arrangement, functions = ARRANGEMENTS[name], stateless(function)
    given = [1 + np.arange(np.prod(arrangement.grid)).reshape(arrangement.grid)]
    expected = in_jax(*functions, given, arrangement.grid, [1])
    assert_same(in_kernel(*functions, given, arrangement, [1]), expected)


@pytest.mark.parametrize("length", [3, 33])
def test_entries_beyond_an_array_reach_no_total(length):
    def function(x):
        x = x[:length]
        return x.sum(), x.prod(), (-x).max(), x.min(), jnp.argmin(x), (x > 0).all(), x @ x

    x = np.where(np.arange(70) < length, 1.0, np.nan)
    assert list(applied(function, x)) == [length, 1, -1, 1, 0, True, length]


def test_lanes_beyond_a_column_read_nothing_beyond_the_array():
    """Their rows would lie many megabytes past its end."""
    x = np.broadcast_to(np.arange(17.0, dtype=np.float32)[:, None], (17, 1_000_000))
    assert applied(lambda x: x[:, 5].sum(), x) == 136


def test_floating_point_modes_are_restored():
    """The player is called from this thread, as each thread has its own modes."""
    tiny = np.finfo(np.float32).tiny
    plan = player.native_plan(batch_for(lambda x: x * tiny / 8), (1,), 1)
    (found,) = player.NativePlayer(plan).play(whole((1,)), [np.array([1])])
    assert not found["0 0"].any()
    assert (X * tiny / 8 * 8 == X * tiny).all()


def test_buffers_are_checked_at_the_boundary():
    batch = batch_of(*stateless(jnp.negative), [np.ones((5, 3), np.float32)], (3,), [1])
    plan = player.native_plan(batch, (3,), 1)

    def play(plan, box=(3,), stops=(1,)):
        return list(player.NativePlayer(plan).play(whole(box), [np.array(stops)]))

    with pytest.raises(TypeError, match="got float64"):
        play(replace(plan, leaves=[np.ones((5, 3))]))
    with pytest.raises(ValueError, match="shape"):
        play(replace(plan, leaves=[np.ones((6, 3), np.float32)]))
    with pytest.raises(ValueError, match="cannot hold"):
        play(plan, box=(4,))
    with pytest.raises(ValueError, match="cannot measure"):
        play(plan, stops=(1, 2))


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: lax.digamma(x), "digamma"),
        (lambda x: lax.cond(x[0] > 0, lax.digamma, jnp.negative, x), "digamma"),
        (lambda x: x.at[1].apply(jnp.negative), "scatter.*update_jaxpr"),
        (lambda x: lax.dot(x, x, precision="F32_F32_F32"), "dot_general.*precision"),
        (lambda x: lax.exp(x, accuracy=lax.AccuracyMode.DEFAULT), "exp.*accuracy"),
        (lambda x: x.astype(jnp.float16).astype(x.dtype), "float16"),
        (lambda x: abs(x + 1j), "complex"),
        (lambda x: x.view(np.uint8), "bitcast_convert_type"),
        (lambda x: jax.random.bits(jax.random.key(x.argmax(), impl="rbg")), "rng_bit_generator"),
        (lambda x: jax.pure_callback(np.negative, x, x, vmap_method="expand_dims"), "callback"),
    ],
)
def test_what_cannot_be_compiled_is_named_or_left_to_xla(function, named):
    with pytest.raises(rl.InputError, match=named):
        played(batch_for(function))
    assert played(batch_for(function, backend="auto"))[0] == "xla"


def test_a_parameter_of_an_unknown_type_is_refused():
    with pytest.raises(rl.InputError, match="float16"):
        played(batch_for(lambda x: x.astype(np.float32), X.astype(np.float16)))


def repeated(link, count):
    def chain(x):
        for number in range(count):
            x = link(x, number)
        return x

    return chain


@pytest.mark.parametrize(
    ("function", "length"),
    [
        (repeated(lambda x, n: x + x[(jnp.arange(37) + n + 1) % 37], 12), 37),
        (repeated(lambda x, n: lax.slice(x, [1], x.shape), 600), 603),
        (repeated(lambda x, n: lax.neg(x + 1), 700), 5),
        (lambda x: lax.associative_scan(jnp.add, x), 100),
    ],
    ids=["rolls", "slices", "sums", "associative scan"],
)
def test_long_chains_compile(function, length):
    x = np.arange(length, dtype=np.int32)
    assert_same(applied(function, x), np.asarray(jax.jit(function)(x)))


@pytest.mark.parametrize(
    "function",
    [
        repeated(lambda x, n: lax.neg(lax.add(x, x)), 4100),
        lambda x: repeated(lambda x, n: lax.add(x, x).T, 1000)(x[:, None] - x),
        repeated(lambda x, n: lax.log(lax.exp(x)), 1000),
        repeated(lambda x, n: lax.sin(x), 2000),
    ],
    ids=["operations", "copies of formulas", "functions", "calls"],
)
def test_too_large_a_round_is_refused_before_llvm_sees_it(function, monkeypatch):
    monkeypatch.setattr(player, "loaded", None)
    with pytest.raises(rl.InputError, match=r"a round of .* operations"):
        played(batch_for(function, np.ones(64, np.float32)))


def test_without_llvmlite_everything_runs_on_xla():
    code = """
import sys
sys.modules["llvmlite"] = None
import regretlab as rl
given = rl.Hedge(0.5), rl.IID([0.3, 0.5])
print(rl.simulate(*given, rounds=5).attrs["backend"])
rl.simulate(*given, rounds=5, backend="native")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.stdout == "xla\n"
    assert "InputError: the native back end cannot compile anything without llvmlite" in done.stderr


def sample(x, i):
    weights = jax.nn.softmax(x, 1)
    return jnp.log(weights), weights.argmax(1), x.min(), x[:, i], lax.div(i, i[0]), x.astype(int)


def sample_batch(grid):
    given = cases.small_numbers(np.random.default_rng(0), grid)
    return batch_of(*stateless(lambda x, i: sample(x, i)), given, grid, [1])


@pytest.mark.parametrize("name", PROCESSORS)
def test_code_is_assembled_for_each_processor(name, monkeypatch):
    processor, register = PROCESSORS[name]
    monkeypatch.setattr(player, "this_processor", lambda: processor)
    monkeypatch.setattr(player, "loaded", lambda text: None)
    for grid in ((64,), (1,)):
        text = player.native_plan(sample_batch(grid), grid, 1).kernel.text
        module, target = machine.optimised(text, processor)
        assert target.emit_object(module)
        if grid != (1,):
            assert register in target.emit_assembly(machine.optimised(text, processor)[0])


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_blend_of_short_words_at_the_start_does_not_abort_llvm(name):
    processor, words = PROCESSORS[name][0], "<8 x i16>"
    picks = ", ".join(f"i32 {lane + 8 * (lane % 2)}" for lane in range(8))
    functions = [Function(part, None, processor.x86, 32) for part in ("start", "play", "measure")]
    functions[0].lines += [
        *(f"%{x} = load volatile {words}, ptr %words" for x in "ab"),
        f"%blend = shufflevector {words} %a, {words} %b, <8 x i32> <{picks}>",
        f"store {words} %blend, ptr %words",
    ]
    module, target = machine.optimised(machine.module_text(functions, processor), processor)
    assert target.emit_object(module)


@pytest.mark.parametrize("seeds", [17, 33, 4096])
def test_tiles_keep_two_cores_busy_without_emptying_their_vectors(seeds):
    share = rl.FixedShare(np.geomspace(0.05, 2, 32), 0.01)
    ((batch,),) = plan_sweep(share, rl.Switching(16, 4), rounds=30_000).batches
    batch = batch.within(whole((32,)), np.arange(seeds))
    cells, own = player.native_plan(batch, batch.grid, workers=2).tile
    assert cells == 32
    assert 8 <= own <= -(-seeds // 2)


@pytest.mark.parametrize("size", [16, 64])
@pytest.mark.parametrize("grid", [(37,), (1,)], ids=["seeds", "one run"])
def test_vectors_of_other_sizes_give_the_same_bits(size, grid, monkeypatch):
    def function(x, i):
        return cases.totals(x, i), jnp.exp(x), x[:, i], jnp.resize(x, 150).argmax()

    def run():
        given = cases.small_numbers(np.random.default_rng(0), grid)
        return played(batch_of(*stateless(function), given, grid, [1]))[1]

    expected = run()
    monkeypatch.setattr(Processor, "vector_bytes", size)
    assert_same(run(), expected)


@pytest.mark.parametrize("forecaster", [rl.Hedge([0.1, 1, 2]), rl.OnlineGradient(), rl.Exp3()])
@pytest.mark.parametrize("seeds", [1, 19])
def test_what_an_earlier_call_left_in_memory_changes_nothing(forecaster, seeds):
    def run():
        return rl.simulate(forecaster, rl.Switching(5, 2), rounds=70, seeds=seeds, backend="native")

    player._spare.clear()
    first = run()
    kept, (left,) = first.copy(deep=True), player._spare
    for memory in left.memory.values():
        memory[...] = np.random.default_rng(0).integers(256, size=memory.shape)
    assert run().identical(kept)
    assert first.identical(kept)
    assert player._spare[0] is left


def test_the_start_runs_no_loop_of_a_round(monkeypatch):
    """Its state is not set by then, and with a stride of 0 this loop would never end."""

    def step(stride, operands, t):
        reached = lax.while_loop(lambda k: k < 100, lambda k: k + stride, stride)
        return stride + 1, (reached + jnp.arange(3)).sum()

    looping, write_loop = set(), emit._Stage._while

    def noted(stage, *arguments):
        looping.add(stage.code.name)
        write_loop(stage, *arguments)

    monkeypatch.setattr(emit._Stage, "_while", noted)
    functions, given = (step, lambda operands: operands[0]), [np.full((1, 1, 1), 7)]
    player.start_compiling(batch_of(*functions, given, (1, 1, 1), [2]), (1, 1, 1))
    assert looping == {"measure"}
    found = in_kernel(*functions, given, ARRANGEMENTS["one run"], [1, 2])
    assert np.ravel(found).tolist() == [3 * 105 + 3, 3 * 104 + 3]
