"""Functions that between them use every primitive that the kernel knows, with their arguments."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from engine.native.harness import odd_values
from jax import lax

FLOATS, WHOLE = ("f4", "f8"), ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
TYPES = ("?", *FLOATS, *WHOLE)

# Those of one or two arguments that each compiler rounds in its own way.
ROUNDED = [
    *("exp", "exp2", "expm1", "log", "log1p", "tanh", "logistic", "rsqrt", "cbrt", "erf", "erfc"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh"),
    *("lgamma", "erf_inv"),
]
ROUNDED_OF_TWO = ["pow", "atan2"]


def pairs(dtype):
    return [x.ravel() for x in np.meshgrid(odd_values(dtype), odd_values(dtype))]


def entrywise(x, y):
    """All that is exact, for the type of x and y."""
    kind, size = x.dtype.kind, x.dtype.itemsize
    of_one, of_two = ["stop_gradient"], ["eq", "ne", "lt", "le", "gt", "ge", "min", "max"]
    if kind != "f":
        of_one += ["bitwise_not"]
        of_two += ["bitwise_and", "bitwise_or", "bitwise_xor"]
    if kind != "b":
        of_one += ["neg", "sign", "square", *["abs"] * (kind != "u")]
        of_two += ["add", "sub", "mul", "div", "rem"]
    if kind in "iu":
        of_one += ["population_count"]
        of_two += ["shift_left", "shift_right_logical", "shift_right_arithmetic"]
    if kind == "f":
        of_one += ["floor", "ceil", "round", "sqrt", "is_finite"]
        of_two += ["nextafter"]
    found = {name: getattr(lax, name)(x) for name in of_one}
    found |= {name: getattr(lax, name)(x, y) for name in of_two}
    found |= {f"to {dtype}": lax.convert_element_type(x, dtype) for dtype in TYPES}
    found |= {"select": lax.select(x < y, x, y), "copy": jnp.copy(x)}
    if kind != "b":
        found |= {f"power {n}": x**n for n in (0, 2, 3, *[-1, -2] * (kind == "f"))}
        found["clamp"] = lax.clamp(y, x, jnp.full_like(x, 2))
        found["bits"] = lax.bitcast_convert_type(x, f"i{size}")
    if kind == "f":
        found |= {"even": jnp.round(x), "copysign": jnp.copysign(x, y)}
    return found


def rounded(x, y):
    found = {name: getattr(lax, name)(x) for name in ROUNDED}
    found |= {name: getattr(lax, name)(x, y) for name in ROUNDED_OF_TWO}
    return found | {"cumlogsumexp": lax.cumlogsumexp(jnp.stack([x, y]))[1]}


def orders(x, *_):
    """x is [rows, columns], with ties."""
    found = {f.__name__: f(x, 1) for f in (jnp.argmin, jnp.argmax, jnp.argsort)}
    unsigned = jnp.where(x == 0, jnp.zeros_like(x), x)  # XLA's choice between −0 and 0 varies
    found |= {f.__name__: f(unsigned, 1) for f in (jnp.min, jnp.max)}
    found["sorted by two keys"] = lax.sort((x, x[::-1]), 1, num_keys=2)
    found["places"] = [jnp.searchsorted(jnp.sort(x[0]), x, side) for side in ("left", "right")]
    if x.dtype != bool:
        found |= {"top": lax.top_k(x, 3), "least": lax.cummin(x, 1), "most": lax.cummax(x, 1)}
    return found


def totals(x, i):
    found = {f.__name__: f(x, 1) for f in (jnp.sum, jnp.prod, jnp.cumsum, jnp.cumprod)}
    bitwise = (lax.reduce_and, lax.reduce_or, lax.reduce_xor)
    return found | {
        "bits": [f(i, (0,)) for f in bitwise],
        "backwards": lax.cumsum(x, 0, reverse=True),
        "products": [x @ x.T, x[0] @ x[1], jnp.einsum("ab,ab->a", x, x), jnp.outer(x[0], i)],
        "of Booleans": (x > 0) @ (x.T > 1),
        "widened": jnp.dot(i.astype("i1"), i.astype("i1"), preferred_element_type="i4"),
        "gradient": jax.grad(lambda x: (x * x).sum() + jax.nn.relu(x).sum())(x),
    }


def moves(x, i):
    return {
        "reshaped": [x.reshape(5, 3), lax.reshape(x, (15,), (1, 0)), x[None].squeeze(0), x.T],
        "sliced": [x[::2, 1:], x[::-1], *jnp.split(x, [1, 1, 4], 1), *jnp.unstack(x)],
        "joined": [jnp.concatenate([x, x[:0], -x]), jnp.stack([x, -x], 1), jnp.tile(x, (2, 1, 2))],
        "padded": [lax.pad(x, x[0, 0], [(1, -1, 2), (-2, 3, 0)]), jnp.pad(x, 2, "reflect")],
        "counted": [jnp.eye(3, 5) + x, jnp.tril(x), jnp.diag(x[:, :3])],
        "chosen": lax.select_n(i[:5] % 3, *x),
        "behind a barrier": lax.optimization_barrier((x, i)),
    }


def indexed(x, i):
    """Most of the indices i are out of range."""
    found = {"slice": lax.dynamic_slice(x, i[:2], (2, 3))}
    found["update"] = lax.dynamic_update_slice(x, -x[:2, :2], i[2:4])
    for mode in ("clip", "fill", "promise_in_bounds"):
        at, updates = x.at[:, i], jnp.resize(x[::-1], (3, len(i)))
        found[mode] = [
            at.get(mode=mode),
            x.at[i, i[::-1]].get(mode=mode),
            jax.vmap(lambda row, i, mode=mode: row.at[i].get(mode=mode))(x, i[:3]),
            jax.vmap(lambda row, i, mode=mode: row.at[i].set(9, mode=mode))(x, i[:3]),
            *(f(updates, mode=mode) for f in (at.set, at.add, at.multiply, at.min, at.max)),
        ]
    return found


def empty(x, i):
    none = x[:0]
    return [
        *(none.sum(0), none.prod(), jnp.all(none > 0), none.max(0, initial=-1), none.T @ none),
        *(x[i[:0]], x.at[i[:0]].set(1), jnp.pad(none, 1), jnp.sort(none), jnp.cumsum(none, 0)),
        *(lax.dynamic_update_slice(x, none, i[:2]), *jnp.split(x, [0]), none.argmax(1)),
        lax.scan(lambda total, row: (total + row, row), x[0], none),
        lax.scan(lambda total, row: (total + 1, row), x[0], none.T),
        lax.fori_loop(0, i[0] % 3, lambda _, both: (both[0] + 1, -both[1]), (x, none)),
    ]


def control(x, i):
    def collatz(n):
        def step(now):
            return lax.cond(now[0] % 2, lambda n: 3 * n + 1, lambda n: n // 2, now[0]), now[1] + 1

        return lax.while_loop(lambda now: now[0] > 1, step, (n, 0))[1]

    def nested(count, y):
        return lax.fori_loop(0, count + i[1] % 2, lambda _, y: jnp.roll(y, 1) + y.max(), y)

    @jax.custom_vjp
    def double(x):
        return 2 * x

    double.defvjp(lambda x: (2 * x, None), lambda _, slope: (2 * slope,))
    return [
        collatz(i[0] % 30),
        jax.vmap(collatz)(i % 30),
        lax.switch(i[0], [jnp.negative, jnp.flip, lambda x: x - x.sum()], x),
        # It would never end for an odd number.
        lax.cond(
            i[0] % 2, i.max, lambda: lax.while_loop(lambda n: n % 8 > 0, lambda n: n + 2, i[0])
        ),
        lax.fori_loop(0, i[2] % 4, nested, x),
        lax.scan(lambda a, row: (a + row * x[0, 0], (a, row)), x[:, 0], x.T, reverse=True),
        lax.scan(lambda a, row: (a[::-1] - row, a.max()), x[0], x),
        lax.associative_scan(jnp.add, x.ravel()),
        double(jax.nn.relu(x + 0.5)),
    ]


def random(kind, _, i):
    key = jax.random.fold_in(jax.random.key(i[0], impl=kind), i[1])
    keys = jax.random.split(key, 3)
    again = jax.random.wrap_key_data(jax.random.key_data(keys)[::-1], impl=kind)
    return [
        jax.random.key_data(jnp.where(i[0] % 2 == 0, keys, again)[i[2]]),
        jax.random.bits(jax.random.clone(keys[0]), (2, 3), "u8"),
        jax.random.bits(keys[1], (5,), "u1"),
        jax.vmap(jax.random.uniform)(keys),
    ]


def matrices(x, i):
    square = x[:, :3].astype(float) + jnp.array([[0.1, 7, 0], [0.2, 0.3, -8], [9, 0, 0.4]])
    positive = square @ square.T
    wide = jnp.concatenate([square, x], axis=1)
    sides = product([True, False], repeat=4)
    names = ("left_side", "lower", "transpose_a", "unit_diagonal")
    return [
        *(jnp.linalg.solve(square, x), jnp.linalg.inv(jnp.stack([square, positive]))),
        *(
            lax.linalg.lu(wide),
            lax.linalg.lu(wide.T),
            jnp.linalg.slogdet(jnp.pad(square, 1) + jnp.eye(5)),
        ),
        *(jnp.linalg.cholesky(positive), jnp.linalg.cholesky(positive - 60 * jnp.eye(3))),
        jnp.interp(x, jnp.arange(3.0), square[0]),
        [
            lax.linalg.triangular_solve(positive, square, **dict(zip(names, how, strict=True)))
            for how in sides
        ],
    ]


def distributions(x, i):
    key, sizes = jax.random.key(i[0]), abs(x[0].astype(float)) + 0.3
    return [
        jax.random.gamma(key, sizes),
        jax.random.loggamma(key, sizes[0]),
        jax.random.poisson(key, 8 * sizes),
        jax.random.choice(key, 5, (7,), p=sizes),
    ]


def small_numbers(rng, grid):
    """x [3, 5, *grid] and i [7, *grid], for the functions that take those."""
    x = rng.choice([-2.0, -1, -0.0, 0, 1, 2, 3], (3, 5, *grid)).astype(np.float32)
    return x, rng.choice([*range(-6, 7), 2**31 - 1, -(2**31)], (7, *grid)).astype(np.int32)


OF_SMALL_NUMBERS = {f.__name__: f for f in (totals, moves, indexed, empty, control)}
TO_ROUNDING = {f.__name__: f for f in (matrices, distributions)}
OF_KEYS = {kind: partial(random, kind) for kind in ("threefry2x32", "threefry4x32")}
