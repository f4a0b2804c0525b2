"""Reads from a function's trace whether it is a polynomial, and of what degree."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, Literal

# These primitives are jointly linear in their float arguments. An index or a condition that depends
# on x already has infinite degree, so the result has too.
_LINEAR = frozenset(
    {"add", "add_any", "broadcast_in_dim", "concatenate", "convert_element_type", "copy", "cumsum"}
    | {"dynamic_slice", "dynamic_update_slice", "gather", "neg", "pad", "reduce_sum", "reshape"}
    | {"rev", "scatter", "scatter-add", "select_n", "slice", "split", "squeeze", "stack", "sub"}
    | {"tile", "transpose", "unstack"}
)


def degree(function: Callable[..., Any], x: Any, *others: Any) -> float:
    """Return an upper bound on a function's degree in x, or ∞ if its trace shows no polynomial."""
    jaxpr = jax.make_jaxpr(lambda *given: function(*given))(x, *others).jaxpr  # traced afresh
    return max(_output_degrees(jaxpr, [1] + [0] * (len(jaxpr.invars) - 1)))


def _output_degrees(jaxpr: Jaxpr, given: Sequence[float]) -> list[float]:
    known = dict(zip(jaxpr.invars, given, strict=True))

    def read(variables: Sequence[Any]) -> list[float]:
        return [0 if isinstance(var, Literal) else known.get(var, 0) for var in variables]

    for eqn in jaxpr.eqns:
        degrees = read(eqn.invars)
        if eqn.primitive.name == "jit":
            results = _output_degrees(eqn.params["jaxpr"].jaxpr, degrees)
        else:
            results = [_equation_degree(eqn, degrees) if any(degrees) else 0] * len(eqn.outvars)
        known.update(zip(eqn.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _equation_degree(eqn: Any, degrees: Sequence[float]) -> float:
    name, last = eqn.primitive.name, eqn.invars[-1]
    if not all(jnp.issubdtype(var.aval.dtype, jnp.floating) for var in eqn.outvars):
        return math.inf
    if name in _LINEAR or (name == "div" and not degrees[1]):
        return max(degrees)
    if name in ("mul", "dot_general"):
        return sum(degrees)
    if name == "pow" and isinstance(last, Literal):
        power = float(last.val)
    else:
        power = {"square": 2, "integer_pow": eqn.params.get("y")}.get(name) or 0
    return power * degrees[0] if power in (1, 2) else math.inf
