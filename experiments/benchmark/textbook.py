"""The JAX that a user would write: `jit` of nested `vmap` over `lax.scan`, on log weights."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from experiments.benchmark.workloads import BEST, REST, SWITCHES, Workload


def textbook(workload: Workload) -> Callable[[], jax.Array]:
    """Return a function for the final losses, which draws each seed's table inside the `jit`."""
    n, q, shares = workload.rounds, workload.experts, workload.alphas is not None

    def run(beta: jax.Array, alpha: jax.Array, key: jax.Array) -> jax.Array:
        if shares:
            leader = jnp.arange(n) * (SWITCHES + 1) // n % q
            means = jnp.where(jnp.arange(q) == leader[:, None], BEST, REST)
        else:
            means = jnp.asarray(workload.iid_means)
        table = jax.random.bernoulli(key, means, (n, q)).astype(jnp.float32)

        def step(carry: tuple, losses: jax.Array) -> tuple:
            log_weights, total = carry
            total += jax.nn.softmax(log_weights) @ losses
            log_weights -= beta * losses
            if shares:
                kept = jnp.log1p(-alpha) + jax.nn.log_softmax(log_weights)
                log_weights = jnp.logaddexp(kept, jnp.log(alpha / q))
            return (log_weights, total), None

        return jax.lax.scan(step, (jnp.zeros(q), jnp.zeros(())), table)[0][1]

    over_seeds = jax.vmap(run, (None, None, 0))
    sweep = jax.jit(jax.vmap(jax.vmap(over_seeds, (None, 0, None)), (0, None, None)))
    alphas = jnp.asarray(workload.alphas if shares else [0.0])
    keys = jax.random.split(jax.random.key(0), workload.seeds)
    return lambda: sweep(jnp.asarray(workload.betas), alphas, keys)
