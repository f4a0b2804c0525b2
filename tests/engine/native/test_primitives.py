"""Each primitive gives JAX's answer, on the values that are easiest to get wrong."""

from functools import partial
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from engine.native import cases
from engine.native.harness import (
    ARRANGEMENTS,
    applied,
    assert_same,
    in_jax,
    in_kernel,
    odd_values,
    stateless,
)
from jax import lax
from scipy.special import gammaln

from regretlab._engine.native import reader

pytestmark = pytest.mark.slow


def by_jax(function, *arrays):
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(function)(*arrays))


def flushed(tree):
    """Whether an operation that only passes a subnormal number on flushes it is not settled."""

    def flush(x):
        return np.where(abs(x) < np.finfo(x.dtype).tiny, 0 * x, x) if x.dtype.kind == "f" else x

    with np.errstate(invalid="ignore"):
        return jax.tree.map(flush, tree)


@pytest.mark.parametrize("dtype", cases.TYPES)
def test_exact_operations_on_every_pair_of_odd_values(dtype):
    given = cases.pairs(dtype)
    found, expected = applied(cases.entrywise, *given), by_jax(cases.entrywise, *given)
    assert_same(flushed(found), flushed(expected))


@pytest.mark.parametrize("dtype", cases.FLOATS)
def test_rounded_functions_on_odd_values(dtype):
    given = flushed(cases.pairs(dtype))
    found, expected = applied(cases.rounded, *given), by_jax(cases.rounded, *given)
    with np.errstate(all="ignore"):  # XLA has these less accurately than the C library
        x = given[0].astype(float)
        expected |= {"asin": np.arcsin(x), "lgamma": np.where(np.isinf(x), np.inf, gammaln(x))}
        expected = {name: y.astype(dtype) for name, y in expected.items()}
    for name, y in flushed(found).items():
        np.testing.assert_allclose(y, expected[name], 16 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u1", "?"])
def test_ties_and_nans_are_ordered_as_jax_orders_them(dtype):
    rng, odd = np.random.default_rng(0), flushed(odd_values(dtype))
    x = np.array([rng.choice(rng.choice(odd, 4), 11) for _ in range(60)])
    assert_same(applied(cases.orders, x), by_jax(cases.orders, x))


@pytest.mark.parametrize("name", cases.OF_SMALL_NUMBERS)
def test_arrays_and_loops(name):
    functions = stateless(cases.OF_SMALL_NUMBERS[name])
    for arrangement in (ARRANGEMENTS["seeds"], ARRANGEMENTS["each run alone"]):
        given = cases.small_numbers(np.random.default_rng(0), arrangement.grid)
        expected = in_jax(*functions, given, arrangement.grid, [1])
        found = in_kernel(*functions, given, arrangement, [1])
        assert_same(found, expected)


@pytest.mark.parametrize("name", cases.TO_ROUNDING)
def test_matrices_and_distributions(name):
    functions, arrangement = stateless(cases.TO_ROUNDING[name]), ARRANGEMENTS["seeds"]
    given = cases.small_numbers(np.random.default_rng(0), arrangement.grid)
    expected = in_jax(*functions, given, arrangement.grid, [1])
    found = in_kernel(*functions, given, arrangement, [1])
    jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-13), found, expected)


@pytest.mark.parametrize("arrangement", ["seeds", "cells and seeds", "each run alone"])
def test_indexed_updates_of_a_large_state(arrangement):
    def first(operands):
        return jnp.zeros((40, 3), np.float32), jnp.arange(50), jnp.zeros(40, bool), jnp.zeros(6)

    def step(state, operands, t):
        (rows, counts, seen, ring), (x, i) = state, operands
        own = i[t % 7] + counts[3] % 2  # often out of range
        rows = lax.dynamic_update_index_in_dim(rows, rows[(t + 39) % 40] + x[:, 0], t % 40, 0)
        counts = counts.at[own].add(counts[own + 1]).at[3].add(t).at[own + 1].set(counts[own])
        later = rows.at[own, 1].add(1), counts, seen.at[own].set(~seen[own]), ring.at[t % 6].set(t)
        return later, (later, ring.sum())

    arrangement = ARRANGEMENTS[arrangement]
    given = cases.small_numbers(np.random.default_rng(0), arrangement.grid)
    expected = in_jax(step, first, given, arrangement.grid, [1, 45])
    assert_same(in_kernel(step, first, given, arrangement, [1, 45]), expected, signed_zeros=False)


@pytest.mark.parametrize("kind", cases.OF_KEYS)
def test_random_keys(kind):
    """XLA takes minutes over a chain of four-word hashes, so here it is given one at a time."""
    functions, arrangement = stateless(cases.OF_KEYS[kind]), ARRANGEMENTS["seeds"]
    given = cases.small_numbers(np.random.default_rng(0), (1, 1, 11))
    expected = in_jax(*functions, given, arrangement.grid, [1], jit=False)
    assert_same(in_kernel(*functions, given, arrangement, [1]), expected)


def test_a_key_in_the_state_is_split_round_after_round():
    def step(key, operands, t):
        key, used = jax.random.split(key)
        return key, jax.random.randint(used, (3,), 0, 1000)

    def first(operands):
        return jax.random.key(operands[0])

    arrangement, given = ARRANGEMENTS["seeds"], [np.arange(11).reshape(1, 1, 11)]
    expected = in_jax(step, first, given, arrangement.grid, [1, 9])
    assert_same(in_kernel(step, first, given, arrangement, [1, 9]), expected)


def test_every_primitive_that_the_kernel_knows_is_met_here():
    met, step = set(), reader.Reader._step

    def noting(self, eqn, *args):
        met.add(eqn.primitive.name)
        return step(self, eqn, *args)

    x, i = (each[..., 0] for each in cases.small_numbers(np.random.default_rng(0), (1,)))
    calls = [
        (f, x, i) for f in (cases.OF_SMALL_NUMBERS | cases.TO_ROUNDING | cases.OF_KEYS).values()
    ]
    calls += [(f, x, x) for f in (cases.entrywise, cases.rounded, cases.orders)]
    with mock.patch.object(reader.Reader, "_step", noting), jax.enable_x64(True):
        for function, *arrays in [*calls, (cases.entrywise, i, i)]:
            closed = jax.make_jaxpr(lambda f=function, a=arrays: f(*map(jnp.asarray, a)))()
            reader.Reader().read(closed, [])
    assert reader.PRIMITIVES - met <= {"random_poisson"}  # which only newer releases of JAX have
