"""Caches work on the host that must compile a user's function, so that later calls skip it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal


def cached_on_host(function: Callable[..., Any], arguments: Any, work: Callable[[Any], Any]) -> Any:
    """Return `work(compiled)`, where `compiled` is the function compiled in 64-bit mode.

    The result is cached by the traced program and the values of its arguments, so an edit to a
    helper or a constant is noticed. `work` must depend only on the compiled function and on
    `arguments`.
    """
    with jax.enable_x64(True):
        traced = jax.jit(lambda *given: function(*given)).trace(*arguments)  # traced afresh
        lowered, arrays = traced.lower(), [*jax.tree.leaves(arguments), *constants_of(traced.jaxpr)]
        values = (hash(np.asarray(array).tobytes()) for array in arrays)
        if not (slot := _cache_slot(hash(lowered.as_text()), *values)):
            slot.append(work(lowered.compile()))
        return slot[0]


def constants_of(trace: Any) -> Iterator[Any]:
    """Yield a trace's constant arrays. From JAX 0.12, its lowered text omits the large ones."""
    jaxpr = getattr(trace, "jaxpr", trace)
    operands = [*jaxpr.outvars, *(var for eqn in jaxpr.eqns for var in eqn.invars)]
    literals = (var.val for var in operands if isinstance(var, Literal) and np.ndim(var.val))
    for value in (*getattr(trace, "consts", ()), *literals):
        is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
            value.dtype, jax.dtypes.prng_key
        )
        yield jax.random.key_data(value) if is_key else value
    for eqn in jaxpr.eqns:
        for part in jax.tree.leaves(eqn.params):
            if hasattr(getattr(part, "jaxpr", part), "eqns"):
                yield from constants_of(part)


@lru_cache(maxsize=64)
def _cache_slot(*key: int) -> list[Any]:
    """Return the list that holds the result for this key, which is empty until one is stored."""
    return []
