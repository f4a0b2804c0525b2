"""Losses whose means follow the hidden state of a Markov chain."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.noise import (
    MOST_SCALE,
    Noise,
    check_noise,
    is_noisy,
    noisy_round,
    with_noise,
)
from regretlab._regimes.tabular import check_distributions


class Markov(Regime):
    """Losses whose means depend on the state of a hidden Markov chain.

    Risks are the means of the round's state. The default budget is the expected number of times
    that the best expert changes, rounded up.

    Attributes:
        means: the mean losses [states, experts].
        transitions: the probabilities [states, states] of going from a row's state to a column's.
        first: the probabilities [states] of the state in round 1; equal by default.
        noise: "bernoulli" (the default), "uniform", "gaussian" or "none", as for `IID`.
        scale: the standard deviation of Gaussian noise; 1 by default.
    """

    means: Vector = field(ndim=2)
    transitions: Vector = field(low=0, high=1, ndim=2)
    first: Vector = field(default=None, low=0, high=1, ndim=1)
    noise: Noise = "bernoulli"
    scale: Number = field(default=None, low=0, high=MOST_SCALE)

    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        check_noise(self, "means")
        if np.ndim(self.means) != 2 or not self.means.size:
            raise InputError(
                f"Markov.means must have shape [states, experts], not {np.shape(self.means)}"
            )
        states, experts = self.means.shape
        self._check_probabilities("transitions", self.transitions, (states, states))
        self._check_probabilities("first", self._first_probabilities(), (states,))
        setting = Setting(
            rounds=rounds,
            experts=experts,
            switches=int(np.ceil(round(self._expected_switches(rounds), 6))),
        )
        extremes = float(self.means.min()), float(self.means.max())
        return with_noise(setting, self, extremes, is_noisy(self.means).all())

    def start(self, key: jax.Array) -> jax.Array:
        return _draw_state(Stream.of(key), self._first_probabilities())

    def draw(self, memory: jax.Array, key: jax.Array, t: jax.Array) -> tuple[jax.Array, Round]:
        stream = Stream.of(key)
        means, probabilities = (
            jnp.asarray(x, float)[memory] for x in (self.means, self.transitions)
        )
        return _draw_state(stream.branch(0), probabilities), noisy_round(self, stream, means)

    def _first_probabilities(self) -> Any:
        states = len(self.means)
        return np.full(states, 1 / states) if self.first is None else self.first

    def _check_probabilities(self, name: str, probabilities: Array, shape: tuple[int, ...]) -> None:
        if np.shape(probabilities) != shape:
            raise InputError(
                f"Markov.{name} must have shape {shape}, as means has {shape[0]} states, "
                f"not {np.shape(probabilities)}"
            )
        check_distributions(f"Markov.{name}", probabilities, ("state",))

    def _expected_switches(self, rounds: int) -> float:
        """Return how many times the best expert is expected to change.

        An extra state accumulates the probability of a change, so one matrix power gives the sum.
        """
        probabilities, best = np.asarray(self.transitions, float), np.argmin(self.means, axis=1)
        probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        step = np.eye(len(best) + 1)
        step[:-1, :-1], step[:-1, -1] = (
            probabilities,
            (probabilities * (best[:, None] != best)).sum(axis=1),
        )
        return min(
            self._first_probabilities() @ np.linalg.matrix_power(step, rounds - 1)[:-1, -1],
            rounds - 1,
        )


def _draw_state(stream: Stream, probabilities: Array) -> jax.Array:
    edges = jnp.cumsum(jnp.asarray(probabilities, float))
    return (edges <= stream.uniform() * edges[-1]).sum()
