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
_PAIRED_KEY: ContextVar[tuple[jax.Array, "Stream"] | None] = ContextVar("paired_key", default=None)
_traced_once = partial(jax.jit, inline=True)  # so that a function is not traced again at each use


class Stream(NamedTuple):
    """A source of random numbers that is faster than `jax.random`, and the same in every release.

    Make one from a round's key with `Stream.of`. Like a key, a stream gives the same numbers each
    time that it is used, so `branch` it for fresh ones. It needs JAX's 64-bit mode, which
    `simulate` turns on.

    Example:
        >>> import jax
        >>> import regretlab as rl
        >>> with jax.enable_x64(True):
        ...     stream = rl.Stream.of(jax.random.key(0))
        ...     first, again, fresh = stream.uniform(), stream.uniform(), stream.branch(1).uniform()
        >>> float(first) == float(again), float(first) == float(fresh)
        (True, False)
    """

    state: jax.Array  # a uint64 scalar

    @classmethod
    def of(cls, key: jax.Array) -> "Stream":
        """Return the stream that corresponds to a JAX key."""
        if (pair := _PAIRED_KEY.get()) and pair[0] is key:
            return pair[1]
        if jax.dtypes.canonicalize_dtype(np.uint64) != np.uint64:
            raise InputError(
                "rl.Stream needs 64-bit integers: outside simulate, call this within "
                "`with jax.enable_x64(True):`"
            )
        words = jax.random.key_data(key).astype(jnp.uint64)
        return cls(reduce(xor, (words[i] << 32 | words[i + 1] for i in range(0, len(words), 2))))

    def branch(self, index: int | Array) -> "Stream":
        """Return an independent stream for each whole number, such as the round.

        This hashes the parent's state and not the child's, so a loop over rounds hashes only once
        for each draw.
        """
        return Stream(_branch_state(self.state, jnp.asarray(index, jnp.uint64)))

    def bits(self, shape: tuple[int, ...] = ()) -> jax.Array:
        """Return random uint64 values of this shape."""
        positions = lax.iota(jnp.uint64, math.prod(shape)).reshape(shape)
        return _mix(self.state + (positions + 1) * _DRAW_STEP)

    def uniform(self, shape: tuple[int, ...] = ()) -> jax.Array:
        """Return uniform float64 values of this shape, which are multiples of 2^−52 in [0, 1)."""
        return lax.bitcast_convert_type(self.bits(shape) >> 12 | _BITS_OF_ONE, jnp.float64) - 1

    def bernoulli(self, means: Numeric) -> jax.Array:
        """Return booleans shaped like `means`, each true with that probability."""
        return self.uniform(jnp.shape(means)) < means

    def normal(self, shape: tuple[int, ...] = ()) -> jax.Array:
        """Return standard normal float64 values of this shape."""
        return _normal(self, tuple(shape))

    def key(self) -> jax.Array:
        """Return a fresh key for `jax.random`."""
        # Each word combines two draws. Do not change this: it decides the numbers that users'
        # classes draw from the key, and from `Stream.of` it.
        return _key_from_words(lax.bitwise_xor(*self.bits((2, 2))) >> 32)


@partial(_traced_once, static_argnums=1)
def _normal(stream: Stream, shape: tuple[int, ...]) -> jax.Array:
    """Return the normal quantiles of `stream.uniform(shape)` + 2^−53. Every sum here is exact."""
    from_one_to_two = lax.bitcast_convert_type(stream.bits(shape) >> 12 | _BITS_OF_ONE, jnp.float64)
    return math.sqrt(2) * lax.erf_inv(2 * (from_one_to_two - 1.5) + 2.0**-52)


def seed_stream(seed: int | Array, purpose: int) -> Stream:
    """Return a seed's stream for one purpose, which is `DATA` or `LEARNER`."""
    return Stream(jnp.zeros((), jnp.uint64)).branch(seed).branch(purpose)


@_traced_once
def key_of(stream: Stream) -> jax.Array:
    """Return the key from which `Stream.of` gives this stream back."""
    return _key_from_words(jnp.stack([stream.state >> 32, stream.state]))


@contextmanager
def paired_key(stream: Stream) -> Iterator[jax.Array]:
    """Yield a stream's key. Inside the block, `Stream.of` that key returns the stream itself.

    This skips packing the state into a key and unpacking it, which makes XLA's draws far slower.
    """
    key = key_of(stream)
    with temporarily_set(_PAIRED_KEY, (key, stream)):
        yield key


def _key_from_words(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words.astype(jnp.uint32), impl="threefry2x32")


@_traced_once
def _branch_state(state: jax.Array, index: jax.Array) -> jax.Array:
    return _mix(state) + (index + 1) * _BRANCH_STEP


@_traced_once
def _mix(word: jax.Array) -> jax.Array:
    word = (word ^ word >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> 27) * np.uint64(0x94D049BB133111EB)
    return word ^ word >> 31
