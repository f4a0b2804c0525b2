"""Work on the host that compiles a user's function, kept for the next call."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal


def cached_on_host(function: Callable[..., Any], arguments: Any, work: Callable[[Any], Any]) -> Any:
    """work(the compiled function), in 64-bit mode. It may depend only on the `arguments` besides.

    The key is the program and its arguments' values, so an edited helper or constant is seen.
    """
    with jax.enable_x64(True):
        traced = jax.jit(lambda *given: function(*given)).trace(*arguments)  # traced afresh
        lowered, arrays = traced.lower(), [*jax.tree.leaves(arguments), *constants_of(traced.jaxpr)]
        values = (hash(np.asarray(array).tobytes()) for array in arrays)
        if not (kept := _place(hash(lowered.as_text()), *values)):
            kept.append(work(lowered.compile()))
        return kept[0]


def constants_of(trace: Any) -> Iterator[Any]:
    """Yield the arrays that a trace holds. From JAX 0.12, its lowered text lacks the large ones."""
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
def _place(*key: int) -> list[Any]:
    return []
