"""Pools, which run all the experts of one run together. A pool is either fixed or growing."""

from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Parameters, field
from regretlab._maths.births import count_born
from regretlab._maths.value import State
from regretlab._regimes.experts.constants import Constants
from regretlab._regimes.experts.expert import Expert, ExpertInputs

Models = Expert | tuple[Expert, ...]


class Pool:
    """A pool whose experts all exist from the first round."""

    def __init__(self, models: Models) -> None:
        self.models = models if isinstance(models, tuple) else (models,)

    def cohort(self, features: int) -> int:
        """Return how many experts there are in round 1."""
        pool = Pool(self.models)
        inputs = ExpertInputs(jnp.zeros(features) if features else None, 0.0, None)
        return jax.eval_shape(lambda: pool.advise(pool.start(features, 0), inputs)).size

    @property
    def affine(self) -> bool:
        """Whether all advice is sure to be finite, and affine in the covariates unless clipped."""
        return all(model._affine for model in self.models)

    def start(self, features: int, experts: int) -> State:
        return tuple(model._initial(features) for model in self.models)

    def advise(self, state: State, inputs: ExpertInputs) -> jax.Array:
        """Return every expert's prediction [experts]."""
        pairs = zip(self.models, state, strict=True)
        return jnp.concatenate([model._advise(model_state, inputs) for model, model_state in pairs])

    def learn(
        self, state: State, covariates: jax.Array | None, outcome: jax.Array, t: jax.Array
    ) -> State:
        pairs = zip(self.models, state, strict=True)
        return tuple(
            model._checked_update(model_state, covariates, outcome) for model, model_state in pairs
        )

    def born(self, state: State, experts: int, t: jax.Array) -> jax.Array | None:
        """Return which experts [experts] exist in round t, or None if all always do."""
        return None


def as_models(label: str, given: Any) -> Models:
    """Return the user's experts as `Expert` objects, with plain numbers as `Constants`."""
    if isinstance(given, Expert):
        return given
    items = list(given) if isinstance(given, list | tuple | np.ndarray) else [given]
    if items and all(isinstance(item, Expert) for item in items):
        return tuple(items)
    if not isinstance(given, Real) and items and all(isinstance(item, Real) for item in items):
        return Constants(given)
    for item in items:
        if isinstance(item, type) and issubclass(item, Expert):
            raise InputError(f"{label} has the class {item.__name__}: call it, as in RunningMean()")
    raise InputError(
        f"{label} must be an expert such as RunningMean(), a list of experts, or a list of "
        f"constant predictions; a Growing pool cannot be part of another. Got {given!r:.80}"
    )


class Growing(Parameters):
    """A pool for `Prediction` in which a new cohort of experts is born every `period` rounds.

    With period τ, cohorts are born in rounds 1, τ + 1, 2τ + 1, …, and each is fitted only to the
    rounds since its birth. With c models to a cohort, expert i is model i mod c of cohort ⌊i/c⌋. No
    comparator may use an expert before its birth. The idea is that of Shalizi, Jacobs, Klinkner and
    Clauset (2011).

    Attributes:
        expert: the models of a cohort, as one `Expert` or a list of them.
        period: τ; 1 by default. If it is at least the horizon, there is only the first cohort.
    """

    expert: Any
    period: int = field(default=1, low=1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "expert", as_models("Growing.expert", self.expert))


class GrowingPool(Pool):
    """A pool with room for every cohort. Its state is (birth rounds, the cohorts' states)."""

    def __init__(self, models: Models, period: int) -> None:
        super().__init__(models)
        self.period = period

    def start(self, features: int, experts: int) -> State:
        cohort = self.cohort(features)
        births = 1 + self.period * jnp.arange(experts // cohort)
        return births, jax.vmap(lambda _: Pool.start(self, features, cohort))(births)

    def advise(self, state: State, inputs: ExpertInputs) -> jax.Array:
        return jax.vmap(lambda _, cohort_state: Pool.advise(self, cohort_state, inputs))(
            *state
        ).ravel()

    def learn(
        self, state: State, covariates: jax.Array | None, outcome: jax.Array, t: jax.Array
    ) -> State:
        def one_cohort(birth: jax.Array, cohort_state: State) -> State:
            fitted = Pool.learn(self, cohort_state, covariates, outcome, t)
            waiting = tuple(
                m._before_birth(s, outcome) for m, s in zip(self.models, cohort_state, strict=True)
            )
            born = birth <= jnp.maximum(t, 1)  # the first cohort gets the burn-in
            return jax.tree.map(lambda a, b: jnp.where(born, a, b), fitted, waiting)

        return state[0], jax.vmap(one_cohort)(*state)

    def born(self, state: State, experts: int, t: jax.Array) -> jax.Array:
        cohort = experts // len(state[0])
        return jnp.arange(experts) < count_born(t, cohort, self.period)
