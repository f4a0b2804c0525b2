"""The kernel's own functions, in units of the last place, over the whole range of each."""

import os

import jax
import numpy as np
import pytest
from engine.native.harness import applied
from jax import lax
from scipy import special

POINTS = int(os.environ.get("REGRETLAB_POINTS", 20_000))  # of each sort


def erf_series(y):
    """erf(y)·exp(y²)·√π/2, whose terms all have one sign."""
    term = total = y
    for n in range(1, 150):
        term = term * 2 * y * y / (2 * n + 1)
        total = total + term
    return total


def exact_erf(x):
    x = x.clip(-6.5, 6.5)
    return erf_series(x) * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def exact_erf_inv(x):
    """SciPy's, and then a step of Newton's method on a series in long doubles."""
    y = special.erfinv(x.astype(float)).astype(np.longdouble)
    step = np.sqrt(np.arctan(np.longdouble(1))) * x * np.exp(y * y) - erf_series(y)
    return np.where(abs(y) < 1.5, y + step, y)


# The reference, where most of the work is, and the greatest error.
FUNCTIONS = {
    "exp": (np.exp, [(-750, 750), (-104, 104), (-1, 1)], 1.1),
    "log": (np.log, [(0, 4), (0.7, 1.5), (0.999, 1.001)], 0.9),
    "expm1": (np.expm1, [(-750, 750), (-45, 45), (-1, 1)], 2),
    "log1p": (np.log1p, [(-1, 4), (-0.4, 0.5), (-1e-6, 1e-6)], 0.9),
    "tanh": (np.tanh, [(-25, 25), (-1, 1), (-0.3, 0.3)], 3),
    "erf_inv": (exact_erf_inv, [(-1, 1), (-0.2, 0.2), (0.998, 1), (1 - 1e-6, 1)], 10),
    "sin": (np.sin, [(-4, 4), (-1e6, 1e6), (3.14159, 3.1416)], 2.5),
    "cos": (np.cos, [(-4, 4), (-1e6, 1e6), (1.57079, 1.5708)], 2.5),
    "erf": (exact_erf, [(-7, 7), (-1.1, 1.1), (0.9, 2)], 2.5),
}


def points(dtype, ranges):
    """Every exponent, the given ranges, and both sides of each place where a formula changes."""
    rng, word, limits = np.random.default_rng(0), f"u{dtype.itemsize}", np.finfo(dtype)
    anywhere = rng.integers(np.iinfo(word).max, size=POINTS, dtype=word).view(dtype)
    edges = [np.log(limits.max), np.log(limits.tiny), limits.max, limits.tiny, limits.eps]
    edges = np.array([*edges, 1, 40, 0.125, 0.5**0.5, 2**0.5, np.log(2) / 2, 6, 1e6], dtype).view(
        word
    )
    near = (edges[:, None] - 50 + np.arange(100, dtype=word)).view(dtype).ravel()
    x = np.concatenate(
        [anywhere, near, -near, *(rng.uniform(*r, POINTS) for r in ranges)], dtype=dtype
    )
    return x[np.isfinite(x) & (abs(x) >= limits.tiny)]


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_error_is_as_stated(name, dtype):
    if np.finfo(np.longdouble).eps >= np.finfo(dtype).eps:
        pytest.skip("this platform has no wider float to compare with")
    reference, ranges, most = FUNCTIONS[name]
    with np.errstate(all="ignore"):
        x = points(dtype, ranges)
        assert_within(applied(getattr(lax, name), x), reference(x.astype(np.longdouble)), most)


def assert_within(found, exact, most):
    limits = np.finfo(found.dtype)
    rounded = np.where(abs(exact) < limits.tiny, 0, exact).astype(found.dtype)
    usual = np.isfinite(rounded) & (rounded != 0)
    unit = np.ldexp(np.longdouble(limits.eps), np.frexp(exact)[1] - 1)
    worst = (abs(found - exact) / unit)[usual].max()
    print(f"{worst:.3f} ulps")
    assert worst <= most
    np.testing.assert_array_equal(
        np.where(abs(found) < limits.tiny, 0, found)[~usual], rounded[~usual]
    )


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_the_error_of_powers_is_as_stated(dtype):
    if np.finfo(np.longdouble).eps >= np.finfo(dtype).eps:
        pytest.skip("this platform has no wider float to compare with")
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        x = np.append(points(dtype, [(0, 4), (0.69, 0.72), (1.39, 1.43), (1, 1e6)]), dtype.type(0))
        y = (rng.uniform(-1, 1, len(x)) * rng.choice([1, 4, 32, 100], len(x))).astype(dtype)
        y[::7] = y[::7].round()
        assert_within(applied(lax.pow, x, y), x.astype(np.longdouble) ** y, 4)


def test_a_power_that_is_a_short_number_is_exact():
    """A doubling trick compares the round with 2.0**k, so the last bit matters."""
    k, n = np.arange(-32, 33), np.arange(1, 300)
    cases = [
        (2, k, np.ldexp(1.0, k)),
        (0.5, k, np.ldexp(1.0, -k)),
        (10, n[:15], 10 ** n[:15]),
        (n, 1, n),
        (n, 3, n**3),
        (n**2, 0.5, n),
    ]
    x, y, exact = np.hstack([np.broadcast_arrays(*case) for case in cases])
    for dtype in (np.float32, np.float64):
        fits = exact.astype(dtype) == exact
        powers = applied(lax.pow, x[fits].astype(dtype), y[fits].astype(dtype))
        np.testing.assert_array_equal(powers, exact[fits])


def test_normal_draws_are_right_out_to_the_last_quantile():
    """These are the extreme uniforms of `Stream.normal`, which reach 8.2 deviations."""
    odd = 2 * np.unique(np.geomspace(1, 2**50, 2000).astype(np.int64) - 1) + 1
    x = np.concatenate([odd * 2.0**-52 - 1, 1 - odd * 2.0**-52])
    exact = special.ndtri(odd * 2.0**-53)
    assert exact.min() < -8.2
    found = np.sqrt(2) * applied(lax.erf_inv, x)
    np.testing.assert_allclose(found, np.concatenate([exact, -exact]), rtol=3e-15)
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            found, np.sqrt(2) * np.asarray(jax.jit(lax.erf_inv)(x)), rtol=1e-9
        )
