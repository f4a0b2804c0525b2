"""Defines everyday jobs, each as a `simulate` call and as the JAX that a user would write for it.

A textbook version is `jit` of `vmap` over `lax.scan`, in float32. It draws each seed's data inside
the `jit`, once for all cells, and returns only each run's total loss.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import regretlab as rl

ROUNDS, EXPERTS = 2_000, 12
BETAS, ALPHAS = np.geomspace(0.05, 2, 8), np.geomspace(1e-4, 0.1, 8)
MEANS = np.linspace(0.3, 0.6, EXPERTS)
STATE_MEANS = np.where(np.eye(4, EXPERTS), 0.2, 0.7)
TRANSITIONS = np.where(np.eye(4), 0.997, 0.001)
SLOPES = np.array([1.0, -0.5, 0.25, 0.1, 0.0])
THETA, ARMS = np.array([0.5, -0.5, 0.3, 0.1, -0.2]), 20

Draw = Callable[[jax.Array], Any]  # from a seed's key to its data, with the rounds first


class Job(NamedTuple):
    learner: Any
    regime: rl.Regime
    seeds: int
    total_loss: Callable[[jax.Array], jax.Array]  # the textbook version, for one seed's key
    rounds: int = ROUNDS

    def simulate(self, **options: Any) -> Any:
        options = {"rounds": self.rounds, "seeds": self.seeds} | options
        return rl.simulate(self.learner, self.regime, **options)

    def textbook(self) -> Callable[[], jax.Array]:
        keys = jax.random.split(jax.random.key(0), self.seeds)
        return partial(jax.jit(jax.vmap(self.total_loss)), keys)


class Seasons(rl.Regime):
    """A user's regime: each mean follows a sine wave, under Gaussian noise."""

    experts: int
    loss_range = None

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        means = 0.5 + 0.3 * jnp.sin(t / 100 + jnp.arange(self.experts))
        return means + 0.1 * jax.random.normal(key, (self.experts,))


class BetaThompson(rl.Bandit):
    """A user's Thompson sampling, written with `jax.random.beta`."""

    def init(self, arms: int) -> jax.Array:
        return jnp.ones((2, arms))

    def choose(self, counts: jax.Array, key: jax.Array) -> jax.Array:
        return jax.random.beta(key, counts[0], counts[1]).argmin()

    def update(self, counts: jax.Array, arm: jax.Array, loss: jax.Array) -> jax.Array:
        return counts.at[:, arm].add(jnp.stack([loss, 1 - loss]))


def _gaussian_iid(key: jax.Array) -> jax.Array:
    return jnp.asarray(MEANS) + jax.random.normal(key, (ROUNDS, EXPERTS))


def _gaussian_switching(key: jax.Array) -> jax.Array:
    leaders = jnp.arange(ROUNDS) * 5 // ROUNDS
    means = jnp.where(jnp.arange(EXPERTS) == leaders[:, None], 0.2, 0.7)
    return means + jax.random.normal(key, means.shape)


def _drifting(key: jax.Array) -> jax.Array:
    for_start, for_steps, for_coins = jax.random.split(key, 3)
    walk = jnp.cumsum(0.01 * jax.random.normal(for_steps, (ROUNDS, EXPERTS)), axis=0)
    walk += jax.random.uniform(for_start, (EXPERTS,))
    return jax.random.bernoulli(for_coins, abs(walk - 2 * jnp.round(walk / 2))).astype(float)


def _markov(key: jax.Array) -> jax.Array:
    for_start, for_states, for_coins = jax.random.split(key, 3)
    edges = jnp.cumsum(jnp.asarray(TRANSITIONS), axis=1)[:, :-1]

    def step(state: jax.Array, uniform: jax.Array) -> tuple[jax.Array, jax.Array]:
        return (edges[state] <= uniform).sum(), state

    first = jax.random.randint(for_start, (), 0, len(edges))
    states = lax.scan(step, first, jax.random.uniform(for_states, (ROUNDS,)))[1]
    return jax.random.bernoulli(for_coins, jnp.asarray(STATE_MEANS)[states]).astype(float)


def _seasons(key: jax.Array) -> jax.Array:
    means = 0.5 + 0.3 * jnp.sin(jnp.arange(1, ROUNDS + 1)[:, None] / 100 + jnp.arange(EXPERTS))
    return means + 0.1 * jax.random.normal(key, means.shape)


def _hedge(draw: Draw, key: jax.Array) -> jax.Array:
    table = draw(key)

    def run(beta: jax.Array) -> jax.Array:
        def step(carry: tuple, losses: jax.Array) -> tuple:
            log_weights, total = carry
            return (log_weights - beta * losses, total + jax.nn.softmax(log_weights) @ losses), None

        return lax.scan(step, (jnp.zeros(EXPERTS), 0.0), table)[0][1]

    return jax.vmap(run)(jnp.asarray(BETAS))


def _fixed_share(draw: Draw, key: jax.Array, betas: np.ndarray = BETAS) -> jax.Array:
    table = draw(key)

    def run(beta: jax.Array, alpha: jax.Array) -> jax.Array:
        def step(carry: tuple, losses: jax.Array) -> tuple:
            log_weights, total = carry
            total += jax.nn.softmax(log_weights) @ losses
            kept = jnp.log1p(-alpha) + jax.nn.log_softmax(log_weights - beta * losses)
            return (jnp.logaddexp(kept, jnp.log(alpha / EXPERTS)), total), None

        return lax.scan(step, (jnp.zeros(EXPERTS), 0.0), table)[0][1]

    return jax.vmap(jax.vmap(run, (None, 0)), (0, None))(jnp.asarray(betas), jnp.asarray(ALPHAS))


def _hedge_on_advice(advice: jax.Array, outcomes: jax.Array) -> jax.Array:
    """Return Hedge's square losses. `advice` is [rounds, experts], or [experts] if constant."""
    fixed = advice.ndim == 1

    def run(beta: jax.Array) -> jax.Array:
        def step(carry: tuple, row: tuple) -> tuple:
            (log_weights, total), forecasts, outcome = carry, advice if fixed else row[0], row[1]
            total += (jax.nn.softmax(log_weights) @ forecasts - outcome) ** 2
            return (log_weights - beta * (forecasts - outcome) ** 2, total), None

        rows = (None if fixed else advice, outcomes)
        return lax.scan(step, (jnp.zeros(advice.shape[-1]), 0.0), rows)[0][1]

    return jax.vmap(run)(jnp.asarray(BETAS))


def _hedge_on_constants(key: jax.Array) -> jax.Array:
    return _hedge_on_advice(jnp.linspace(0, 1, 101), 0.4 + 0.2 * jax.random.normal(key, (ROUNDS,)))


def _hedge_on_least_squares(key: jax.Array) -> jax.Array:
    """Play Hedge over nested models, each fitted by recursive least squares with a slight ridge."""
    for_covariates, for_noise = jax.random.split(key)
    size = len(SLOPES)
    covariates = jax.random.normal(for_covariates, (ROUNDS, size))
    outcomes = covariates @ jnp.asarray(SLOPES) + jax.random.normal(for_noise, (ROUNDS,))

    def advice(used: jax.Array) -> jax.Array:
        def step(carry: tuple, row: tuple) -> tuple:
            (inverse, slopes), x = carry, row[0] * used
            direction = inverse @ x
            gain = direction / (1 + x @ direction)
            later = inverse - jnp.outer(gain, direction), slopes + gain * (row[1] - x @ slopes)
            return later, x @ slopes

        return lax.scan(step, (10 * jnp.eye(size), jnp.zeros(size)), (covariates, outcomes))[1]

    return _hedge_on_advice(jax.vmap(advice, out_axes=1)(jnp.tri(size)), outcomes)


def _bandit(index: Callable[..., jax.Array], key: jax.Array) -> jax.Array:
    """Play the arm with the least `index(mean losses, pulls, t, key)`, on Gaussian arms."""

    def step(carry: tuple, row: tuple) -> tuple:
        (totals, pulls), (t, key) = carry, row
        for_arm, for_loss = jax.random.split(key)
        arm = jnp.where(pulls > 0, index(totals / pulls, pulls, t, for_arm), -jnp.inf).argmin()
        loss, played = jnp.asarray(MEANS)[arm] + jax.random.normal(for_loss), arms == arm
        return (totals + played * loss, pulls + played), None

    arms, rows = jnp.arange(EXPERTS), (jnp.arange(1.0, ROUNDS + 1), jax.random.split(key, ROUNDS))
    return lax.scan(step, (jnp.zeros(EXPERTS), jnp.zeros(EXPERTS)), rows)[0][0].sum()


def _ucb_index(means: jax.Array, pulls: jax.Array, t: jax.Array, key: jax.Array) -> jax.Array:
    return means - jnp.sqrt(2 * jnp.log(t) / pulls)


def _thompson_index(means: jax.Array, pulls: jax.Array, t: jax.Array, key: jax.Array) -> jax.Array:
    return means + jax.random.normal(key, means.shape) * lax.rsqrt(pulls)


def _linucb(key: jax.Array) -> jax.Array:
    size, theta = len(THETA), jnp.asarray(THETA)

    def step(carry: tuple, row: tuple) -> tuple:
        (inverse, moment, total), (t, key) = carry, row
        for_features, for_noise = jax.random.split(key)
        features = jax.random.normal(for_features, (ARMS, size))
        features /= jnp.linalg.norm(features, axis=1, keepdims=True)
        radius = 0.1 * jnp.sqrt(size * jnp.log1p(t / size) + 2 * jnp.log(20))
        widths = jnp.sqrt(((features @ inverse) * features).sum(1))
        lowest = features @ (inverse @ moment) - (radius + jnp.linalg.norm(theta)) * widths
        x = features[lowest.argmin()]
        loss, direction = x @ theta + 0.1 * jax.random.normal(for_noise), inverse @ x
        inverse -= jnp.outer(direction, direction) / (1 + x @ direction)
        return (inverse, moment + loss * x, total + loss), None

    rows = (jnp.arange(float(ROUNDS)), jax.random.split(key, ROUNDS))
    return lax.scan(step, (jnp.eye(size), jnp.zeros(size), 0.0), rows)[0][2]


def _beta_thompson(key: jax.Array) -> jax.Array:
    def step(counts: jax.Array, key: jax.Array) -> tuple:
        for_arm, for_loss = jax.random.split(key)
        arm = jax.random.beta(for_arm, counts[0], counts[1]).argmin()
        loss = jax.random.bernoulli(for_loss, jnp.asarray(MEANS)[arm]).astype(float)
        return counts.at[:, arm].add(jnp.stack([loss, 1 - loss])), None

    return (lax.scan(step, jnp.ones((2, EXPERTS)), jax.random.split(key, ROUNDS))[0][0] - 1).sum()


_HEDGE, _GRID = rl.Hedge(BETAS), rl.FixedShare(BETAS, ALPHAS)
_GAUSSIAN_IID = rl.IID(MEANS, noise="gaussian")
JOBS = {
    "fixed share, Gaussian switching": Job(
        _GRID,
        rl.Switching(EXPERTS, 4, noise="gaussian"),
        256,
        partial(_fixed_share, _gaussian_switching),
    ),
    "Hedge, Gaussian IID": Job(_HEDGE, _GAUSSIAN_IID, 2048, partial(_hedge, _gaussian_iid)),
    "fixed share, Drifting": Job(
        _GRID, rl.Drifting(EXPERTS), 256, partial(_fixed_share, _drifting)
    ),
    "fixed share, Markov": Job(
        _GRID, rl.Markov(STATE_MEANS, TRANSITIONS), 256, partial(_fixed_share, _markov)
    ),
    "Hedge, a user's regime": Job(_HEDGE, Seasons(EXPERTS), 1024, partial(_hedge, _seasons)),
    "Hedge, 101 constant experts": Job(
        _HEDGE,
        rl.Prediction(rl.Gaussian(0.4, 0.2), rl.Constants(grid=101)),
        256,
        _hedge_on_constants,
    ),
    "Hedge, five least-squares experts": Job(
        _HEDGE,
        rl.Prediction(rl.Regression(SLOPES), rl.LeastSquares()),
        1024,
        _hedge_on_least_squares,
    ),
    "UCB1, Gaussian arms": Job(rl.UCB1(), _GAUSSIAN_IID, 2048, partial(_bandit, _ucb_index)),
    "Thompson, Gaussian arms": Job(
        rl.Thompson(), _GAUSSIAN_IID, 2048, partial(_bandit, _thompson_index)
    ),
    "LinUCB": Job(rl.LinUCB(), rl.LinearBandit(THETA, ARMS), 256, _linucb),
}
USERS_THOMPSON = Job(BetaThompson(), rl.IID(MEANS), 128, _beta_thompson)
_TABLE, _MANY_BETAS = np.random.default_rng(0).random((20_000, EXPERTS)), np.geomspace(0.05, 2, 64)
TABLE_GRID = Job(
    rl.FixedShare(_MANY_BETAS, ALPHAS),
    rl.LossTable(_TABLE),
    1,
    partial(_fixed_share, lambda key: jnp.asarray(_TABLE), betas=_MANY_BETAS),
    len(_TABLE),
)
