"""Any optax optimiser, as a rule for weighting experts or for choosing points."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regretlab import (
    ConvexLearner,
    Feedback,
    Forecaster,
    InputError,
    NoBound,
    Parameters,
    Setting,
    View,
    field,
    theory,
)
from regretlab._learners.convex.ogd import OGD
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE
from regretlab._learners.hyperparameters import group_hyperparameters, optimizer_factory
from regretlab._learners.schedules import Rate, Tunable, delay_factor, left_to_theory, rate_at
from regretlab._learners.stand_ins import refuse_overrides
from regretlab._maths.value import Numeric, PyTree
from regretlab._maths.weights import above_least, uniform

_NEARLY_ZERO = 1e-15  # its square is still a float32
_NO_BOUND = "no regret bound is known for an arbitrary optimiser"


_Factory = Callable[..., optax.GradientTransformation]


class OptaxState(NamedTuple):
    point: jax.Array  # [experts]: the weights under "projection", and otherwise their logits
    optimizer: optax.OptState
    t: jax.Array  # the round about to be played


class Optax(Forecaster):
    """Any optax optimiser as a learner, which takes one step of the optimiser in each round.

    For weights p on experts with losses ℓ, it steps on the gradient g = ℓ − ⟨p, ℓ⟩. On a `Ball` or
    a `Box` it steps the point on the loss's gradient, and projects it back. It has no bound.

    Attributes:
        optimizer: a function from a learning rate to an optimiser, such as `optax.adam`, or the
            name of one in optax; "adam" by default. An optimiser that is already built has its
            steps multiplied by `learning_rate`.
        learning_rate: by default the value that theory gives plain `sgd`, or 1 for an optimiser
            that is already built.
        gradient_scale: a number by which the gradient is divided before the optimiser sees it. If
            the learning rate is tuned, the default is the width of the losses' range, or the
            gradients' greatest length, so that the units of the losses do not matter.
        geometry: how the weights stay on the simplex. "mirror" (the default) steps the logits along
            g, so that `sgd` is Hedge. "projection" steps the weights and projects them back, so
            that `sgd` is online gradient descent. "softmax" steps the logits along their own
            gradient, p·g.
        hyperparameters: the optimiser's other arguments, which may also be given by name, as in
            `Optax("adam", b1=[0, 0.9])`. Each is swept like a field of that name.
    """

    optimizer: Callable[[Any], Any] | str = "adam"
    learning_rate: Rate = field(default=None, low=0, schedule=True, role="step")
    geometry: Literal["mirror", "projection", "softmax"] = "mirror"
    _: dataclasses.KW_ONLY
    hyperparameters: Any = None
    gradient_scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def __init__(
        self,
        optimizer: Any = "adam",
        learning_rate: Any = None,
        geometry: Any = "mirror",
        *,
        hyperparameters: Any = None,
        gradient_scale: Any = None,
        **named: Any,
    ) -> None:
        vars(self).update(optimizer=optimizer, learning_rate=learning_rate, geometry=geometry)
        vars(self)["gradient_scale"] = gradient_scale
        vars(self)["hyperparameters"] = group_hyperparameters(hyperparameters, named)
        self.__post_init__()

    def __post_init__(self) -> None:
        vars(self)["hyperparameters"] = group_hyperparameters(self.hyperparameters, {})
        if isinstance(self.optimizer, optax.GradientTransformation):
            object.__setattr__(self, "optimizer", _BuiltOptimizer(self.optimizer))
        super().__post_init__()

    def init(self, experts: int) -> OptaxState:
        point = uniform(experts) if self.geometry == "projection" else jnp.zeros(experts)
        return _first_state(self, point)

    def weights(self, state: OptaxState) -> jax.Array:
        return state.point if self.geometry == "projection" else jax.nn.softmax(state.point)

    def update(self, state: OptaxState, losses: jax.Array) -> OptaxState:
        weights, gaps = self.play(state, View(state.t)), above_least(losses)
        gradient = gaps - (weights * gaps).sum()
        if self.geometry == "softmax":
            gradient = weights * gradient
        state = _next_state(self, state, gradient)
        if self.geometry != "projection":
            return state
        return state._replace(
            point=optax.projections.projection_simplex(-above_least(-state.point))
        )

    def log_weights(self, state: OptaxState) -> jax.Array:
        if self.geometry == "projection":
            return jnp.log(state.point)
        return jax.nn.log_softmax(state.point)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if not _has_tuned_steps(self):
            return {"learning_rate": 1.0}
        n, q = setting.rounds * delay_factor(setting), setting.experts
        if self.geometry == "projection":
            distance = 1 - 1 / q + 2 * setting.switches
            return _scaled_defaults(self, 2 * math.sqrt(distance / (n * q)), setting.width)
        return _scaled_defaults(self, theory.tuned_beta(math.log(q), n), setting.width)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound(_NO_BOUND)

    def for_setting(self, setting: Setting) -> Any:
        optimizer_factory(self.optimizer, self.hyperparameters)
        if setting.domain is None or setting.domain.is_simplex:
            return super().for_setting(setting)
        refuse_overrides(self, Optax, {"for_setting"}, "on any domain but a Simplex")
        if self.geometry == "softmax":
            raise InputError('Optax\'s geometry "softmax" is for a Simplex')
        projected = ProjectedOptax(
            self.optimizer, self.learning_rate, self.hyperparameters, self.gradient_scale
        )
        return projected.for_setting(setting)


class ProjectedOptax(ConvexLearner):
    """The learner that runs in place of `Optax` on any domain other than a simplex."""

    optimizer: Callable[[Any], Any] | str
    learning_rate: Rate = field(default=None, low=0, schedule=True, role="step")
    hyperparameters: Any = None
    gradient_scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, domain: Any) -> OptaxState:
        return _first_state(self, domain.centre)

    def play(self, state: OptaxState, view: View) -> jax.Array:
        return state.point

    def learn(self, state: OptaxState, feedback: Feedback) -> OptaxState:
        state = _next_state(self, state, feedback.gradient)
        return state._replace(point=feedback.view.domain.project(state.point))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if not _has_tuned_steps(self):
            return {"learning_rate": 1.0}
        rate = OGD().tuned(setting)["rate"]
        return _scaled_defaults(self, rate * setting.gradient_norm, setting.gradient_norm)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound(_NO_BOUND)


def _has_tuned_steps(rule: Optax | ProjectedOptax) -> bool:
    """Return whether the steps are left to theory, and not set by the user."""
    return left_to_theory(rule.learning_rate) and not isinstance(rule.optimizer, _BuiltOptimizer)


def _scaled_defaults(
    rule: Optax | ProjectedOptax, rate: Numeric, size: Numeric
) -> dict[str, Numeric]:
    """Return the defaults for gradients of this size, given the rate for gradients of size 1.

    An optimiser's step may grow with the gradient or not, and it may add constants to the squares
    of gradients. Only dividing the gradient frees every optimiser from the units. `sgd` is linear,
    so its rate is divided instead, and is then comparable with that of `Hedge` or `OGD`.
    """
    if optimizer_factory(rule.optimizer) is optax.sgd:
        divisor = 1.0 if left_to_theory(rule.gradient_scale) else rule.gradient_scale
        return {"learning_rate": rate * divisor / size, "gradient_scale": 1.0}
    return {"learning_rate": rate, "gradient_scale": size}


def _first_state(rule: Optax | ProjectedOptax, point: jax.Array) -> OptaxState:
    t, factory = jnp.ones((), int), optimizer_factory(rule.optimizer, rule.hyperparameters)
    optimizer = _build_optimizer(factory, rate_at(rule.learning_rate, t), rule.hyperparameters)
    return OptaxState(point, optimizer.init(point), t)


def _next_state(rule: Optax | ProjectedOptax, state: OptaxState, gradient: jax.Array) -> OptaxState:
    rate = jnp.asarray(rate_at(rule.learning_rate, state.t), state.point.dtype)
    factory, others = optimizer_factory(rule.optimizer, None), rule.hyperparameters
    if rule.gradient_scale is not None:
        gradient = gradient / rate_at(rule.gradient_scale, 1)
    point, optimizer = _safe_step(factory, gradient, (rate, others), state.point, state.optimizer)
    return OptaxState(point, optimizer, state.t + 1)


def _build_optimizer(
    factory: _Factory, rate: Numeric, others: Parameters | None
) -> optax.GradientTransformation:
    return factory(rate, **({} if others is None else vars(others)))


@dataclasses.dataclass(frozen=True)
class _BuiltOptimizer:
    """Wraps an optimiser that is already built, which is a tuple and would be taken for a sweep."""

    optimizer: optax.GradientTransformation

    def __call__(self, rate: Numeric) -> optax.GradientTransformation:
        return optax.chain(self.optimizer, optax.scale(rate))

    def __repr__(self) -> str:
        return "<optimiser>"


def _step(
    factory: _Factory, gradient: jax.Array, values: PyTree, point: jax.Array, state: PyTree
) -> PyTree:
    updates, state = _build_optimizer(factory, *values).update(gradient, state, point)
    return optax.apply_updates(point, updates), state


_safe_step = jax.custom_jvp(_step, nondiff_argnums=(0,))


@_safe_step.defjvp
def _safe_step_jvp(factory: _Factory, primals: PyTree, tangents: PyTree) -> PyTree:
    """Differentiate a step at a gradient that is moved slightly away from 0.

    Optimisers such as Adam take √(Σg²), whose derivative is NaN while every g has been 0.
    """
    gradient, *others = primals
    nudged = (jnp.where(gradient == 0, _NEARLY_ZERO, gradient), *others)
    return _safe_step(factory, *primals), jax.jvp(partial(_step, factory), nudged, tangents)[1]
