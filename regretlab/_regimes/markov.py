"""Losses whose means follow the hidden state of a Markov chain."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.value import Number, Vector
from regretlab._regimes.noise import (
    MOST_SCALE,
    Noise,
    checked_noise,
    is_noisy,
    noisy_round,
    with_noise,
)
from regretlab._regimes.tabular import check_distributions


class Markov(Regime):
    """A hidden Markov chain moves between states, each with its own mean losses.

    Risks are the means of the round's state. The default budget is the expected number of times
    that the best expert changes, rounded up.

    Attributes:
        means: [states, experts].
        transitions: [states, states], the probability of going from a row's state to a column's.
        first: [states], the probabilities of the state of round 1; equal by default.
        noise: "bernoulli", "uniform", "gaussian" or "none", as for `IID`.
        scale: the standard deviation of Gaussian noise; 1 by default.
    """

    means: Vector = field(ndim=2)
    transitions: Vector = field(low=0, high=1, ndim=2)
    first: Vector = field(default=None, low=0, high=1, ndim=1)
    noise: Noise = "bernoulli"
    scale: Number = field(default=None, low=0, high=MOST_SCALE)

    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        checked_noise(self, "means")
        if np.ndim(self.means) != 2 or not self.means.size:
            raise InputError(
                f"Markov.means must have shape [states, experts], not {np.shape(self.means)}"
            )
        states, experts = self.means.shape
        self._check_chances("transitions", self.transitions, (states, states))
        self._check_chances("first", self._first(), (states,))
        setting = Setting(
            rounds=rounds,
            experts=experts,
            switches=int(np.ceil(round(self._expected_switches(rounds), 6))),
        )
        extremes = float(self.means.min()), float(self.means.max())
        return with_noise(setting, self, extremes, is_noisy(self.means).all())

    def start(self, key: jax.Array) -> Any:
        return _drawn(Stream.of(key), self._first())

    def draw(self, memory: Any, key: jax.Array, t: jax.Array) -> tuple[Any, Round]:
        stream = Stream.of(key)
        means, chances = (jnp.asarray(x, float)[memory] for x in (self.means, self.transitions))
        return _drawn(stream.branch(0), chances), noisy_round(self, stream, means)

    def _first(self) -> Any:
        states = len(self.means)
        return np.full(states, 1 / states) if self.first is None else self.first

    def _check_chances(self, name: str, chances: Any, shape: tuple[int, ...]) -> None:
        if np.shape(chances) != shape:
            raise InputError(
                f"Markov.{name} must have shape {shape}, as means has {shape[0]} states, "
                f"not {np.shape(chances)}"
            )
        check_distributions(f"Markov.{name}", chances, ("state",))

    def _expected_switches(self, rounds: int) -> float:
        """One more state gathers the chance of a change, so that a matrix power sums it."""
        chances, best = np.asarray(self.transitions, float), np.argmin(self.means, axis=1)
        chances = chances / chances.sum(axis=1, keepdims=True)
        step = np.eye(len(best) + 1)
        step[:-1, :-1], step[:-1, -1] = chances, (chances * (best[:, None] != best)).sum(axis=1)
        return min(self._first() @ np.linalg.matrix_power(step, rounds - 1)[:-1, -1], rounds - 1)


def _drawn(stream: Stream, chances: Any) -> jax.Array:
    edges = jnp.cumsum(jnp.asarray(chances, float))
    return (edges <= stream.uniform() * edges[-1]).sum()
