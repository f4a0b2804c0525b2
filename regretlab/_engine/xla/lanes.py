"""Vectorises a function over several axes at once, as `vmap` would, but without moving them.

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
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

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
    """Says how many lane axes come before an array's own axes, and how many after."""

    before: int
    after: int
    # Whether to compute every cheap branch and select, as a GPU must ask its host to take one.
    blends: bool = False

    @property
    def rank(self) -> int:
        return self.before + self.after

    def split(self, shape: Shape) -> tuple[Shape, Shape]:
        """Split a shape into the array's own shape and that of its lanes."""
        end = len(shape) - self.after
        return shape[self.before : end], (*shape[: self.before], *shape[end:])

    def join(self, own_shape: Shape, lanes: Shape) -> Shape:
        return (*lanes[: self.before], *own_shape, *lanes[self.before :])

    def axis(self, own_axis: int) -> int:
        return self.before + own_axis

    def shared(self, value: Any) -> jax.Array:
        """Give a value lanes of length 1, which makes it the same in every lane."""
        return lax.reshape(value, self.join(np.shape(value), (1,) * self.rank))

    def one_run(self, tree: Any) -> Any:
        """Return the types that a tree's arrays have in a single run."""
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(self.split(x.shape)[0], x.dtype), tree)

    def map(self, function: Callable[..., Any], *args: Any) -> Any:
        """Apply a function written for one run to every lane of its arguments."""
        closed, result = jax.make_jaxpr(function, return_shape=True)(*self.one_run(args))
        return jax.tree.unflatten(
            jax.tree.structure(result), self._replay(closed, jax.tree.leaves(args))
        )

    def shapes(self, function: Callable[..., Any], *args: Any) -> Any:
        """Return the types that `map` would give, perhaps over more lanes, without batching.

        A result is taken to vary with every lane of the arguments that it depends on.
        """
        closed, result = jax.make_jaxpr(function, return_shape=True)(*self.one_run(args))
        lane_shapes = self._propagate_lanes(
            closed.jaxpr, [self.split(x.shape)[1] for x in jax.tree.leaves(args)]
        )
        return jax.tree.map(
            lambda x, lanes: jax.ShapeDtypeStruct(self.join(x.shape, lanes), x.dtype),
            result,
            jax.tree.unflatten(jax.tree.structure(result), lane_shapes),
        )

    def _propagate_lanes(self, jaxpr: Jaxpr, args: Sequence[Shape]) -> list[Shape]:
        """Return the shape of each result's lanes, given those of the arguments."""
        none, lanes = (1,) * self.rank, dict(zip(jaxpr.invars, args, strict=True))

        def read(variables: Sequence[Any]) -> list[Shape]:
            return [none if isinstance(v, Literal) else lanes.get(v, none) for v in variables]

        for eqn in jaxpr.eqns:
            if eqn.primitive.name in CALLS:
                results = self._propagate_lanes(
                    eqn.params[CALLS[eqn.primitive.name]].jaxpr, read(eqn.invars)
                )
            else:
                results = [np.broadcast_shapes(none, *read(eqn.invars))] * len(eqn.outvars)
            lanes.update(zip(eqn.outvars, results, strict=True))
        return read(jaxpr.outvars)

    def _replay(self, closed: ClosedJaxpr, args: Sequence[jax.Array]) -> list[jax.Array]:
        """Evaluate one run's jaxpr on arrays that have lanes."""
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
        """Apply one equation to every lane, by a rule of its own if it has one, or else `vmap`."""
        name, params = eqn.primitive.name, eqn.params
        if name in CALLS:
            return self._replay(params[CALLS[name]], args)
        if not args or not eqn.outvars:
            return self._vmap(eqn, args)
        own_shape = getattr(eqn.outvars[0].aval, "shape", ())
        lanes = np.broadcast_shapes(*(self.split(x.shape)[1] for x in args))
        if name in ELEMENTWISE or (
            name == "bitcast_convert_type" and own_shape == eqn.invars[0].aval.shape
        ):
            return [
                eqn.primitive.bind(*(self._spread(x, own_shape, lanes) for x in args), **params)
            ]
        if name == "broadcast_in_dim":
            return [self._spread(args[0], own_shape, lanes, params["broadcast_dimensions"])]
        if name == "squeeze" or (name == "reshape" and params["dimensions"] is None):
            return [lax.reshape(args[0], self.join(own_shape, lanes))]
        if name == "concatenate":
            parts = [self._spread(x, self.split(x.shape)[0], lanes) for x in args]
            return [lax.concatenate(parts, self.axis(params["dimension"]))]
        if name == "cond" and args[0].size == 1:
            return self._switch(args[0].reshape(()), params["branches"], args[1:], lanes)
        if name in _REDUCTIONS:
            return [self._reduce(name, args[0], params["axes"])]
        if name == "cumsum" and own_shape[params["axis"]] <= 2 * _ROWS and not params["reverse"]:
            rows = jnp.split(args[0], own_shape[params["axis"]], self.axis(params["axis"]))
            return [lax.concatenate(list(accumulate(rows)), self.axis(params["axis"]))]
        if name == "dot_general":
            product = partial(_dot_as_sum, params["dimension_numbers"], eqn.outvars[0].aval.dtype)
            if min(len(var.aval.shape) for var in eqn.invars) == 1:
                return [self.map(product, *args)]
        return self._vmap(eqn, args)

    def _spread(
        self, x: jax.Array, own_shape: Shape, lanes: Shape, own_axes: Sequence[int] | None = None
    ) -> jax.Array:
        """Broadcast an array to this own shape and these lanes."""
        shape = self.join(own_shape, lanes)
        if own_axes is None:
            own_axes = range(x.ndim - self.rank)
        _, lane_axes = self.split(tuple(range(len(shape))))
        return lax.broadcast_in_dim(x, shape, self.join(tuple(map(self.axis, own_axes)), lane_axes))

    def _switch(
        self, index: jax.Array, branches: Sequence[ClosedJaxpr], args: list[jax.Array], lanes: Shape
    ) -> list[jax.Array]:
        """Run a `cond` in which all lanes take the same branch, so that the rest can be skipped."""

        def run(branch: ClosedJaxpr) -> list[jax.Array]:
            results = self._replay(branch, args)
            return [self._spread(x, self.split(x.shape)[0], lanes) for x in results]

        if self.blends and primitives(*branches) <= _CHEAP:
            return [lax.select_n(index, *cases) for cases in zip(*map(run, branches), strict=True)]
        return lax.switch(index, [partial(run, branch) for branch in branches])

    def _reduce(self, name: str, x: jax.Array, own_axes: Sequence[int]) -> jax.Array:
        """Reduce over own axes. A long axis is reduced in stages, which XLA can vectorise."""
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
        """Apply an equation under one `vmap` for each lane axis that an argument varies with."""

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


def _dot_as_sum(
    dimension_numbers: Any, dtype: np.dtype, left: jax.Array, right: jax.Array
) -> jax.Array:
    """Write a product with a vector as a sum, which XLA can fuse with its neighbours."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers
    left = jnp.moveaxis(left, (*left_batch, *left_summed), range(len(left_batch + left_summed)))
    right = jnp.moveaxis(right, (*right_batch, *right_summed), range(len(left_batch + left_summed)))
    common = len(left_batch + left_summed)
    left_free, right_free = left.ndim - common, right.ndim - common
    left = jnp.expand_dims(left, range(left.ndim, left.ndim + right_free))
    right = jnp.expand_dims(right, range(common, common + left_free))
    return (left.astype(dtype) * right.astype(dtype)).sum(range(len(left_batch), common), dtype)
