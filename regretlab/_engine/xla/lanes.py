"""`vmap` over several axes at once, which leaves them where they are.

Every array has the same number of *lane* axes beside its own. A lane of length 1 means "does not
depend on this axis", so work is shared wherever the mathematics allows: exp(−β·loss) across α, the
data and the oracle across all cells. Nested `vmap` would compute the same, but it moves mismatched
batch axes to the front, and on a CPU those transposes cost more than the arithmetic. So the
function is traced for one run, and its jaxpr is replayed on the batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import JaxprEqn, Literal

from regretlab._engine.batches import Shape
from regretlab._engine.traces import CALLS, needed, primitives

ELEMENTWISE = frozenset(
    {"abs", "add", "add_any", "and", "atan2", "ceil", "clamp", "convert_element_type", "copy"}
    | {"cos", "div", "eq", "erf", "erf_inv", "exp", "exp2", "expm1", "floor", "ge", "gt"}
    | {"integer_pow", "is_finite", "le", "lgamma", "log", "log1p", "logistic", "lt", "max", "min"}
    | {"mul", "ne", "neg", "not", "or", "pow", "rem", "round", "rsqrt", "select_n", "shift_left"}
    | {"shift_right_logical", "sign", "sin", "sqrt", "square", "stop_gradient", "sub", "tanh"}
    | {"xor"}
)
_REDUCTIONS: dict[str, tuple[Callable[..., jax.Array], float]] = {
    "reduce_sum": (lax.reduce_sum, 0),
    "reduce_min": (lax.reduce_min, np.inf),
    "reduce_max": (lax.reduce_max, -np.inf),
}
_CHEAP = {*ELEMENTWISE, *_REDUCTIONS, *CALLS, "broadcast_in_dim", "reshape", "squeeze"}
_ROWS = 16  # a long axis is reduced this many rows at a time, which vectorises


@dataclass(frozen=True)
class Lanes:
    """How many lane axes come before an array's own axes, and how many after."""

    before: int
    after: int
    blends: bool = False  # whether to compute every short branch; a GPU must ask its host which

    @property
    def rank(self) -> int:
        return self.before + self.after

    def split(self, shape: Shape) -> tuple[Shape, Shape]:
        """(own shape, lane shape)."""
        end = len(shape) - self.after
        return shape[self.before : end], (*shape[: self.before], *shape[end:])

    def join(self, own: Shape, lanes: Shape) -> Shape:
        return (*lanes[: self.before], *own, *lanes[self.before :])

    def axis(self, own_axis: int) -> int:
        return self.before + own_axis

    def shared(self, value: Any) -> jax.Array:
        """A value that is the same in every lane."""
        return lax.reshape(value, self.join(np.shape(value), (1,) * self.rank))

    def one_run(self, tree: Any) -> Any:
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(self.split(x.shape)[0], x.dtype), tree)

    def map(self, function: Callable[..., Any], *args: Any) -> Any:
        """Apply a function written for one run to every lane of its arguments."""
        closed, result = jax.make_jaxpr(function, return_shape=True)(*self.one_run(args))
        return jax.tree.unflatten(
            jax.tree.structure(result), self._replay(closed, jax.tree.leaves(args))
        )

    def shapes(self, function: Callable[..., Any], *args: Any) -> Any:
        """The types that `map` gives, or ones over more lanes, from the flow of data alone."""
        closed, result = jax.make_jaxpr(function, return_shape=True)(*self.one_run(args))
        found = self._flow(closed.jaxpr, [self.split(x.shape)[1] for x in jax.tree.leaves(args)])
        return jax.tree.map(
            lambda x, lanes: jax.ShapeDtypeStruct(self.join(x.shape, lanes), x.dtype),
            result,
            jax.tree.unflatten(jax.tree.structure(result), found),
        )

    def _flow(self, jaxpr: Any, args: Sequence[Shape]) -> list[Shape]:
        none, lanes = (1,) * self.rank, dict(zip(jaxpr.invars, args, strict=True))

        def read(variables: Sequence[Any]) -> list[Shape]:
            return [none if isinstance(v, Literal) else lanes.get(v, none) for v in variables]

        for eqn in jaxpr.eqns:
            if eqn.primitive.name in CALLS:
                results = self._flow(eqn.params[CALLS[eqn.primitive.name]].jaxpr, read(eqn.invars))
            else:
                results = [np.broadcast_shapes(none, *read(eqn.invars))] * len(eqn.outvars)
            lanes.update(zip(eqn.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _replay(self, closed: Any, args: Sequence[jax.Array]) -> list[jax.Array]:
        jaxpr = closed.jaxpr
        values = dict(zip(jaxpr.constvars, map(self.shared, closed.consts), strict=True))
        values.update(zip(jaxpr.invars, args, strict=True))

        def read(var: Any) -> jax.Array:
            if isinstance(var, Literal):
                return self.shared(np.asarray(var.val, var.aval.dtype))  # type: ignore[attr-defined]
            return values[var]

        for eqn in needed(jaxpr):
            results = self._apply(eqn, [read(var) for var in eqn.invars])
            values.update(zip(eqn.outvars, results, strict=True))
        return [read(var) for var in jaxpr.outvars]

    def _apply(self, eqn: Any, args: list[jax.Array]) -> Sequence[jax.Array]:
        name, params = eqn.primitive.name, eqn.params
        if name in CALLS:
            return self._replay(params[CALLS[name]], args)
        if not args or not eqn.outvars:
            return self._vmap(eqn, args)
        own = getattr(eqn.outvars[0].aval, "shape", ())
        lanes = np.broadcast_shapes(*(self.split(x.shape)[1] for x in args))
        if name in ELEMENTWISE or (
            name == "bitcast_convert_type" and own == eqn.invars[0].aval.shape
        ):
            return [eqn.primitive.bind(*(self._spread(x, own, lanes) for x in args), **params)]
        if name == "broadcast_in_dim":
            return [self._spread(args[0], own, lanes, params["broadcast_dimensions"])]
        if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
            return [lax.reshape(args[0], self.join(own, lanes))]
        if name == "concatenate":
            parts = [self._spread(x, self.split(x.shape)[0], lanes) for x in args]
            return [lax.concatenate(parts, self.axis(params["dimension"]))]
        if name == "cond" and args[0].size == 1:
            return self._switch(args[0].reshape(()), params["branches"], args[1:], lanes)
        if name in _REDUCTIONS:
            return [self._reduce(name, args[0], params["axes"])]
        if name == "cumsum" and own[params["axis"]] <= 2 * _ROWS and not params["reverse"]:
            rows = jnp.split(args[0], own[params["axis"]], self.axis(params["axis"]))
            return [lax.concatenate(list(accumulate(rows)), self.axis(params["axis"]))]
        if name == "dot_general":
            product = partial(_dot_as_sum, params["dimension_numbers"], eqn.outvars[0].aval.dtype)
            if min(len(var.aval.shape) for var in eqn.invars) == 1:
                return [self.map(product, *args)]
        return self._vmap(eqn, args)

    def _spread(
        self, x: jax.Array, own: Shape, lanes: Shape, own_axes: Sequence[int] | None = None
    ) -> jax.Array:
        shape = self.join(own, lanes)
        if own_axes is None:
            own_axes = range(x.ndim - self.rank)
        _, lane_axes = self.split(tuple(range(len(shape))))
        return lax.broadcast_in_dim(x, shape, self.join(tuple(map(self.axis, own_axes)), lane_axes))

    def _switch(
        self, index: jax.Array, branches: Sequence[Any], args: list[jax.Array], lanes: Shape
    ) -> list[jax.Array]:
        """All lanes take the same branch, so only that one is run."""

        def run(branch: Any) -> list[jax.Array]:
            results = self._replay(branch, args)
            return [self._spread(x, self.split(x.shape)[0], lanes) for x in results]

        if self.blends and primitives(*branches) <= _CHEAP:
            return [lax.select_n(index, *cases) for cases in zip(*map(run, branches), strict=True)]
        return lax.switch(index, [partial(run, branch) for branch in branches])

    def _reduce(self, name: str, x: jax.Array, own_axes: Sequence[int]) -> jax.Array:
        reduce, identity = _REDUCTIONS[name]
        is_long = any(x.shape[self.axis(axis)] > 2 * _ROWS for axis in own_axes)
        if is_long and x.dtype == jnp.int16 and name != "reduce_sum":  # exact, and twice as fast
            return self._reduce(name, x.astype(jnp.float32), own_axes).astype(x.dtype)
        for axis in sorted(map(self.axis, own_axes), reverse=True):
            while (length := x.shape[axis]) > 2 * _ROWS and jnp.issubdtype(x.dtype, jnp.floating):
                rows = -(-length // _ROWS)
                padding = [(0, rows * _ROWS - length if a == axis else 0) for a in range(x.ndim)]
                x = jnp.pad(x, padding, constant_values=identity)
                x = reduce(x.reshape(*x.shape[:axis], _ROWS, rows, *x.shape[axis + 1 :]), (axis,))
                x = jnp.where(jnp.isnan(x), jnp.nan, x)  # or XLA would merge the stages again
            x = reduce(x, (axis,))
        return x

    def _vmap(self, eqn: JaxprEqn, args: list[jax.Array]) -> Sequence[jax.Array]:
        def bind(*inputs: jax.Array) -> list[jax.Array]:
            results = eqn.primitive.bind(*inputs, **eqn.params)
            return results if eqn.primitive.multiple_results else [results]

        def peel(depth: int, *inputs: jax.Array) -> list[jax.Array]:
            if depth == 0:
                return bind(*inputs)
            edge = 0 if depth > self.after else -1
            axes = [edge if x.shape[edge] > 1 else None for x in inputs]
            inputs = tuple(x if x.shape[edge] > 1 else x.squeeze(edge) for x in inputs)
            if edge not in axes:
                return [jnp.expand_dims(x, edge) for x in peel(depth - 1, *inputs)]
            return jax.vmap(partial(peel, depth - 1), tuple(axes), edge)(*inputs)

        return peel(self.rank, *args)


def _dot_as_sum(dimension_numbers: Any, dtype: Any, left: jax.Array, right: jax.Array) -> jax.Array:
    """A product with a vector, as arithmetic that XLA can fuse with its neighbours."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left = jnp.moveaxis(left, (*left_batch, *left_summed), range(len(left_batch + left_summed)))
    right = jnp.moveaxis(right, (*right_batch, *right_summed), range(len(left_batch + left_summed)))
    common = len(left_batch + left_summed)
    left_free, right_free = left.ndim - common, right.ndim - common
    left = jnp.expand_dims(left, range(left.ndim, left.ndim + right_free))
    right = jnp.expand_dims(right, range(common, common + left_free))
    return (left.astype(dtype) * right.astype(dtype)).sum(range(len(left_batch), common), dtype)
