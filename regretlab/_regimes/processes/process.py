"""The base class of processes, which are the sources of outcomes for `Prediction`."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from regretlab import InputError, Loss, Parameters, Regime, Stream
from regretlab._maths.value import Array, Numeric, State
from regretlab._regimes.processes.laws import Law

Interval = tuple[float, float]

LARGEST = 1e100  # of an outcome or a parameter, so that sums of squares stay finite


class Observation(NamedTuple):
    """One round's outcome, with what is known about how it was drawn."""

    outcome: Array
    law: Law | None = None  # of the outcome, given the past and the covariates
    covariates: jax.Array | None = None  # [features]
    marginal: Law | None = None  # of the outcome given the past alone, for experts that are lines


class Process(Parameters):
    """The base class of sources of outcomes for `Prediction`.

    Declare parameters as annotated fields, and write `sample` with JAX, for one round of one run.
    The other methods are optional. If the class sets `outcome_range = (low, high)`, forecasters get
    tuned defaults and bounds.
    """

    _keeps_range = False  # whether outcomes are sure to stay in range, so runs need not check
    _claims = ("_keeps_range",)
    _optional = ("outcome_range",)

    def init(self, key: jax.Array) -> State:
        """Return the state before the first round, which may be any pytree of arrays."""
        return self._initial(Stream.of(key))

    def covariates(self, state: State) -> jax.Array | None:
        """Return what the experts see [features] before they predict the outcome, or None."""
        return None

    def sample(self, state: State, key: jax.Array, t: jax.Array) -> tuple[State, Numeric]:
        """Return the next state and the outcome of round t = 1, 2, …. In a burn-in, t ≤ 0."""
        state, observation = self._observe(state, Stream.of(key), t, Regime.extent()[0])
        return state, observation.outcome

    def moments(self, state: State, t: jax.Array) -> tuple[Numeric, Numeric] | None:
        """Return the mean and variance of round t's outcome given the state, or None.

        They give results their risks under square loss and log loss.
        """
        return None

    # The methods below run on the host, where numeric fields are arrays over a sweep's cells.

    def _length(self) -> int | None:
        """Return how many outcomes there are, or None if there is no limit."""
        return None

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        """Raise `InputError` if these rounds cannot be drawn, or scored with this loss."""
        low, high = self._hindsight_range(rounds + burn_in) or (-jnp.inf, jnp.inf)
        if loss.name == "log" and (low < 0 or high > 1):
            raise InputError(
                f"log loss needs outcomes in [0, 1], and those of {type(self).__name__} "
                "are not known to be"
            )

    def _stated_range(self) -> Interval | None:
        """Return the range of the outcomes that experts are told in advance, or None."""
        stated = getattr(self, "outcome_range", None)
        try:
            limits = None if stated is None else tuple(map(float, stated))
        except (TypeError, ValueError):
            limits = ()
        if limits is None:
            return None
        if len(limits) != 2 or not -LARGEST <= limits[0] < limits[1] <= LARGEST:
            raise InputError(
                f"{type(self).__name__}.outcome_range must be two finite numbers, low < high, "
                f"not {stated!r}"
            )
        return limits[0], limits[1]

    def _hindsight_range(self, count: int) -> Interval | None:
        """Return an interval that contains the first `count` outcomes, or None."""
        return self._stated_range()

    def _change_times(self, rounds: int) -> list[int]:
        return []

    # The methods below are traced by JAX.

    def _first(self, stream: Stream) -> State:
        if type(self).init is Process.init:
            return self._initial(stream)
        with self.blaming("init"):
            return jax.tree.map(jnp.asarray, self.init(stream.key()))

    def _next(
        self, state: State, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[State, Observation]:
        """Return the next state and observation. Public methods override parts of `_observe`."""
        with self.blaming("sample"):
            if type(self).sample is Process.sample:
                next_state, observation = self._observe(state, stream, t, rounds)
            else:
                sampled = self.sample(state, stream.key(), t)
                if not isinstance(sampled, tuple) or len(sampled) != 2:
                    raise InputError(f"{type(self).__name__}.sample must return (state, outcome)")
                next_state, observation = (
                    self.carried(state, sampled[0], "sample"),
                    Observation(_scalar(sampled[1])),
                )
        with self.blaming("covariates"):
            if (covariates := self.covariates(state)) is not None:
                observation = observation._replace(
                    covariates=jnp.ravel(jnp.asarray(covariates, float)), marginal=None
                )
        with self.blaming("moments"):
            if (moments := self.moments(state, t)) is not None:
                observation = observation._replace(law=Law(*map(_scalar, moments)), marginal=None)
        return next_state, observation

    # A process whose whole law is known writes these two, in place of `init` and `sample`.

    def _initial(self, stream: Stream) -> State:
        return None

    def _observe(
        self, state: State, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[State, Observation]:
        raise NotImplementedError("a process must define sample(self, state, key, t)")


def _scalar(value: Numeric) -> jax.Array:
    return jnp.asarray(value, float).reshape(())
