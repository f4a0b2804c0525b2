"""Posterior sampling."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import Bandit, FastForm, Feedback, Metric, NoBound, Setting, Stream, View
from regretlab._learners.bandits.ranged import Averaging
from regretlab._learners.bandits.ties import tie_breakers
from regretlab._learners.bandits.ucb1 import UCB1State
from regretlab._maths.arms import first_least, is_arm, random_least
from regretlab._maths.value import Numeric, State, forwarded


class ThompsonState(NamedTuple):
    ones: jax.Array  # [arms], how often each has lost 1
    zeros: jax.Array  # [arms]


class Thompson(Averaging):
    """Thompson sampling: draws a mean loss for each arm from its posterior, and plays the least.

    The posterior is Beta(1 + ones, 1 + zeros), which counts the arm's losses of 1 and of 0.
    `simulate` scales a loss to [0, 1], and counts it as a one with that probability and otherwise
    as a zero (Agrawal and Goyal, 2012). On Bernoulli losses, pseudo-regret ÷ ln n tends to Lai and
    Robbins's constant. That is only a limit, so results have no bound.

    Attributes:
        sigma: σ, which makes the rule Gaussian. Each arm is then played once, and afterwards its
            mean is drawn from N(mean loss, σ²/N), the posterior of a flat prior after N plays. That
            needs no range. By default σ is the regime's, if its noise is Gaussian. Elsewhere
            `Tuned()` is half the losses' range.
        loss_range: (low, high); by default the regime's.
    """

    bound_on = "pseudo_regret"

    def init(self, arms: int) -> State:
        if self.sigma is not None:
            return UCB1State.empty(arms)
        return ThompsonState(jnp.zeros(arms), jnp.zeros(arms))

    def choose(self, state: State, key: jax.Array) -> jax.Array:
        if self.sigma is not None:
            for_means, for_ties = jax.random.split(key)
            normals = jax.random.normal(for_means, state.pulls.shape)
            return self._gaussian_choice(state, normals, for_ties)
        return first_least(jax.random.beta(key, 1 + state.ones, 1 + state.zeros))

    def update(self, state: State, arm: jax.Array, loss: jax.Array) -> State:
        if self.sigma is not None:
            return state.added(arm, loss)
        played, one = is_arm(arm, len(state.ones)), self._unit(loss)
        return ThompsonState(state.ones + played * one, state.zeros + played * (1 - one))

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("Thompson sampling's guarantee is asymptotic")

    def for_setting(self, setting: Setting) -> Any:
        return _Simulated(super().for_setting(setting))

    def _gaussian_choice(self, state: UCB1State, normals: jax.Array, key: jax.Array) -> jax.Array:
        pulls = jnp.maximum(state.pulls, 1)
        means = state.totals / pulls + self._scale * normals / jnp.sqrt(pulls)
        means = jnp.where(state.pulls > 0, means, -jnp.inf)
        return random_least(means, tie_breakers(key), self._scale)


class _Simulated(Bandit):
    """Thompson sampling as `simulate` runs it.

    It draws from the round's `Stream`, which is faster, and rounds each loss at random to an end of
    its range.
    """

    learner: Thompson

    bound_on = forwarded("learner", "bound_on")
    bound_holds = forwarded("learner", "bound_holds")
    bound_needs_range = forwarded("learner", "bound_needs_range")
    feedback_kind = forwarded("learner", "feedback_kind")

    @property
    def knows_delay(self) -> bool:  # type: ignore[override]
        hooks = ("bound", "metric_bound", "fast_forms")
        return self.learner.knows_delay and self._is_stated_last("knows_delay", *hooks)

    def init(self, arms: int) -> State:
        return self.learner.init(arms)

    def play(self, state: State, view: View) -> Any:
        kind = type(self.learner)
        if (kind.play, kind.choose, kind.weights) != (
            Thompson.play,
            Thompson.choose,
            Thompson.weights,
        ):
            return self.learner.play(state, view)
        stream = Stream.of(view.key).branch(0)
        if self.learner.sigma is not None:
            return self.learner._gaussian_choice(state, stream.normal(state.pulls.shape), view.key)
        return first_least(beta_draws(stream, 1 + state.ones, 1 + state.zeros))

    def learn(self, state: State, feedback: Feedback) -> State:
        learner = self.learner
        if learner.sigma is not None:
            return learner.learn(state, feedback)
        one = Stream.of(feedback.view.key).branch(1).bernoulli(learner._unit(feedback.paid))
        return learner.learn(state, feedback._replace(paid=learner._low + learner._width * one))

    def observe(self, state: State) -> Mapping[str, Numeric]:
        return self.learner.observe(state)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self.learner.bound(setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        if self._is_stated_last("metric_bound", "bound"):
            return self.learner.metric_bound(metric, setting, t)
        return super().metric_bound(metric, setting, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        for form in self.learner.fast_forms(setting):
            if isinstance(form, FastForm) and isinstance(form.learner, Thompson):
                yield form._replace(learner=_Simulated(form.learner))
            else:
                yield form

    def _is_stated_last(self, name: str, *others: str) -> bool:
        """Return whether the learner's class has redefined none of the others since `name`."""
        bases = map(vars, type(self.learner).__mro__)
        return name in next(members for members in bases if members.keys() & {name, *others})


def beta_draws(stream: Stream, first: jax.Array, second: jax.Array) -> jax.Array:
    """Return exact draws from Beta(first, second), for parameters of at least 1.

    This is faster than `jax.random.beta`, which on a CPU loops over a batch one entry at a time.
    """
    one, other = _gamma_draws(stream, jnp.stack([first, second]).astype(float))
    return one / (one + other)


def _gamma_draws(stream: Stream, shapes: jax.Array) -> jax.Array:
    """Draw from gamma distributions by the rejection method of Marsaglia and Tsang (2000).

    It accepts at least 95% of proposals.
    """
    centre = shapes - 1 / 3
    spread = lax.rsqrt(9 * centre)

    def attempt(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        index, draws = state
        normal = stream.branch(2 * index).normal(shapes.shape)
        uniform = stream.branch(2 * index + 1).uniform(shapes.shape)
        cube = (1 + spread * normal) ** 3
        log_chance = normal**2 / 2 + centre * (1 - cube + jnp.log(cube))
        accepted = (cube > 0) & (uniform < jnp.exp(log_chance))
        return index + 1, jnp.where((draws < 0) & accepted, centre * cube, draws)

    pending = (jnp.zeros((), int), jnp.full_like(centre, -1))
    return lax.while_loop(lambda state: state[1].min() < 0, attempt, pending)[1]
