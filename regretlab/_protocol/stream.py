"""Random numbers as a pure function of (seed, purpose, round, position).

The generator is SplitMix64 (Steele, Lea and Flood, 2014) used as a counter hash. It is written
out here for two reasons: it is several times as fast as JAX's generators on a CPU, and a
seed's data stays the same in every JAX release. It needs 64-bit mode, which the engine turns on.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, reduce
from operator import xor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab._maths.value import Array, Numeric
from regretlab._util.context import temporarily_set
from regretlab._util.errors import InputError

GENERATOR = "splitmix64-v2"  # stored with results; any change to the draws needs a new name

DATA, LEARNER = 0, 1  # the branches of a seed's stream

_DRAW_STEP = np.uint64(0x9E3779B97F4A7C15)
_BRANCH_STEP = np.uint64(0xD1B54A32D192ED03)
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)
_LENT: ContextVar[tuple[jax.Array, "Stream"] | None] = ContextVar("lent", default=None)
_traced_once = partial(jax.jit, inline=True)  # and not at each of its many uses


class Stream(NamedTuple):
    """Quick random numbers for a round, which stay the same in every release of JAX.

    Like a key, a stream gives the same numbers each time: `branch` it for fresh ones.
    """

    state: jax.Array  # a uint64 scalar

    @classmethod
    def of(cls, key: jax.Array) -> "Stream":
        """The stream that a JAX key stands for."""
        if (lent := _LENT.get()) and lent[0] is key:
            return lent[1]
        if jax.dtypes.canonicalize_dtype(np.uint64) != np.uint64:
            raise InputError(
                "rl.Stream needs 64-bit integers: outside simulate, call this within "
                "`with jax.enable_x64(True):`"
            )
        words = jax.random.key_data(key).astype(jnp.uint64)
        return cls(reduce(xor, (words[i] << 32 | words[i + 1] for i in range(0, len(words), 2))))

    def branch(self, index: int | Array) -> "Stream":
        """An independent stream for each whole number, such as the round.

        The parent is mixed and not the child, so a loop over rounds hashes once for each draw.
        """
        return Stream(_branched(self.state, jnp.asarray(index, jnp.uint64)))

    def bits(self, shape: tuple[int, ...] = ()) -> jax.Array:
        positions = lax.iota(jnp.uint64, math.prod(shape)).reshape(shape)
        return _mix(self.state + (positions + 1) * _DRAW_STEP)

    def uniform(self, shape: tuple[int, ...] = ()) -> jax.Array:
        """float64 multiples of 2^−52 in [0, 1)."""
        return lax.bitcast_convert_type(self.bits(shape) >> 12 | _BITS_OF_ONE, jnp.float64) - 1

    def bernoulli(self, means: Numeric) -> jax.Array:
        return self.uniform(jnp.shape(means)) < means

    def normal(self, shape: tuple[int, ...] = ()) -> jax.Array:
        return math.sqrt(2) * lax.erf_inv(2 * self.uniform(shape) - 1 + 2.0**-52)

    def key(self) -> jax.Array:
        """A fresh key for `jax.random`."""
        # Each word mixes two draws. That fixes `Stream.of` this key, which must never change.
        return _wrapped(lax.bitwise_xor(*self.bits((2, 2))) >> 32)


def seed_stream(seed: int | Array, purpose: int) -> Stream:
    return Stream(jnp.zeros((), jnp.uint64)).branch(seed).branch(purpose)


@_traced_once
def key_of(stream: Stream) -> jax.Array:
    """The key from which `Stream.of` gives this stream back."""
    return _wrapped(jnp.stack([stream.state >> 32, stream.state]))


@contextmanager
def lent_key(stream: Stream) -> Iterator[jax.Array]:
    """`key_of`, which `Stream.of` undoes at no cost. XLA draws far slower through a key's words."""
    key = key_of(stream)
    with temporarily_set(_LENT, (key, stream)):
        yield key


def _wrapped(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words.astype(jnp.uint32), impl="threefry2x32")


@_traced_once
def _branched(state: jax.Array, index: jax.Array) -> jax.Array:
    return _mix(state) + (index + 1) * _BRANCH_STEP


@_traced_once
def _mix(word: jax.Array) -> jax.Array:
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> 31
