"""Fixed share that learns its share."""

import math
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, Setting, field
from regretlab._learners.forecasters.own_play import LearnsFromOwnPlay
from regretlab._learners.forecasters.prior import check_grid, prior_bound, share_cost, tuned_rate
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Array, Numeric, Vector
from regretlab._maths.weights import above_least, log_posterior, log_shared, penalty


class LearnAlpha(LearnsFromOwnPlay):
    """Learn-α: averages fixed-share learners over a grid of shares, so none need be chosen.

    Each of the G learners has weight ∝ exp(−β·its total mix loss). That is exponential weights on
    pairs (α, expert), whose logarithms [G, experts] are the state. The bound is that of the best of
    the G, with ln G added to the C of `FixedShare` (Monteleoni and Jaakkola, 2003). Under late
    feedback, each learner's mix loss is that of the weights that it had at the time.

    Attributes:
        beta: the learning rate; by default √(8C/n) divided by the width of the losses' range.
        alphas: the grid [G] of shares; by default 0 and ½, ¼, … down to 1/n or just below.
    """

    beta: Tunable = field(default=None, low=0, role="rate")
    alphas: Vector = field(default=None, low=0, high=1, ndim=1)

    bound_needs_range = False
    reads_played_state = True

    def init(self, experts: int) -> jax.Array:
        shares = np.size(rate_at(self.alphas, 1))
        return jnp.full((shares, experts), -math.log(shares * experts), float)

    def weights(self, state: jax.Array) -> jax.Array:
        return jnp.exp(state).sum(axis=0)

    def _learn_round(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        beta, losses = rate_at(self.beta, 1), jnp.broadcast_to(feedback.losses, state.shape)
        joint = log_posterior(state.ravel(), beta, losses.ravel()).reshape(state.shape)
        if (played := self.played_state(state, feedback)) is not state:
            penalties = penalty(beta, above_least(losses))
            change = _log_evidence(played, penalties) - _log_evidence(state, penalties)
            joint += jnp.where(jnp.isfinite(change), change, 0)
            joint -= jax.nn.logsumexp(joint)
        target = jax.nn.logsumexp(joint, axis=1, keepdims=True) - math.log(state.shape[1])
        return log_shared(joint, jnp.asarray(self.alphas, state.dtype)[:, None], target)

    def log_weights(self, state: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(state, axis=0)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        complexity = self._cost(setting, np.array([setting.rounds]))
        # A grid with no positive share cannot track, and is then tuned like Hedge.
        complexity = np.where(np.isfinite(complexity), complexity, np.log(setting.experts))
        return {"beta": tuned_rate(complexity, setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return prior_bound(self._cost(setting, t), self.beta, setting, t)

    def for_setting(self, setting: Setting) -> Self:
        check_grid("LearnAlpha.alphas", self.alphas)
        return super().for_setting(setting)._replace(alphas=self._grid(setting))

    def _grid(self, setting: Setting) -> Array:
        if self.alphas is not None:
            return self.alphas
        halvings = max(1, math.ceil(math.log2(setting.rounds)))
        return np.append(0, 0.5 ** np.arange(halvings, 0, -1))

    def _cost(self, setting: Setting, t: np.ndarray) -> np.ndarray:
        grid = self._grid(setting)
        costs = share_cost(grid[:, None], setting.experts, setting.switches, t)
        return np.log(len(grid)) + costs.min(axis=0)


def _log_evidence(logs: jax.Array, penalties: jax.Array) -> jax.Array:
    """Return −β times each fixed-share learner's mix loss, as [G, 1], up to a shared constant."""
    after, before = (jax.nn.logsumexp(x, axis=1, keepdims=True) for x in (logs - penalties, logs))
    return after - before
