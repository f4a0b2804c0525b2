"""Runs an optax optimiser on a tuning problem, from all its starts at once."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regretlab._optimise.free import starting_points
from regretlab._optimise.problem import Evaluation, Problem
from regretlab._util.errors import InputError, warn

_FLAT = 1e-12  # a change below this share of the total loss is rounding
_FIRST_RATE = 1.5  # in the coordinates: theory's values are often a factor of 10 from the best

Position = dict[str, jax.Array]  # for each parameter, its coordinate at every start


class Visit(NamedTuple):
    """The points that the descent reached in one step, and the objective at each."""

    points: np.ndarray  # [parameters, starts]
    value: np.ndarray  # [starts]; NaN where the objective or its gradient was not finite


def default_optimizer(steps: int) -> optax.GradientTransformation:
    """Return Adam with fast-decaying moments, as gradients shrink by orders of magnitude."""
    return optax.adam(optax.cosine_decay_schedule(_FIRST_RATE, steps), b1=0.7, b2=0.5)


def checked_optimizer(optimizer: object, steps: int) -> optax.GradientTransformationExtraArgs:
    if optimizer is None:
        optimizer = default_optimizer(steps)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise InputError(
            f"optimizer must be an optax optimiser such as optax.adam(0.3), not {optimizer!r:.80}"
        )
    return optax.with_extra_args_support(optimizer)


class Descent:
    """Gradient descent from several starts at once.

    The optimiser minimises the sum of the starts' objectives, scaled so that no entry of the first
    gradient exceeds 1.
    """

    def __init__(self, problem: Problem, optimizer: optax.GradientTransformationExtraArgs) -> None:
        self.problem, self.optimizer = problem, optimizer
        self.names = [p.name for p in problem.free]
        self.evaluated: dict[bytes, Evaluation] = {}  # a line search returns to its points
        self.origin = starting_points(problem.free, problem.starts)
        first = self._evaluate(self.origin)
        self._check(first)
        self.scale, self.finite_starts = np.abs(first.gradient).max(), ~np.isnan(first.value)

    def visits(self, steps: int) -> Iterator[Visit]:
        """Yield the starting points, and then the points after each step."""
        points, state = self.origin, None
        yield Visit(points, self._evaluate(points).value)
        for _ in range(steps):
            proposed, state = self._step(points, state)
            value = self._evaluate(proposed).value
            yield Visit(proposed, value)
            points = np.where(np.isnan(value), points, proposed)  # take back a step into NaN

    def _step(self, points: np.ndarray, state: optax.OptState) -> tuple[np.ndarray, optax.OptState]:
        objective = jax.custom_vjp(lambda position: self._value_and_gradient(position)[0])
        objective.defvjp(self._value_and_gradient, _chain_rule)
        # Without jit, a line search loops in Python, so it can call the engine.
        with jax.enable_x64(True), jax.disable_jit():
            position = self._position(points)
            value, gradient = self._value_and_gradient(position)
            state = self.optimizer.init(position) if state is None else state
            updates, state = self.optimizer.update(
                gradient, state, position, value=value, grad=gradient, value_fn=objective
            )
        moved = points + np.nan_to_num(self._points(updates), posinf=0, neginf=0)
        pairs = zip(self.problem.free, moved, strict=True)
        return np.array([p.coordinate.clipped(z) for p, z in pairs]), state

    def _value_and_gradient(self, position: Position) -> tuple[jax.Array, Position]:
        evaluation = self._evaluate(self._points(position))
        total = np.nan_to_num(evaluation.value[self.finite_starts].sum() / self.scale, nan=np.inf)
        return jnp.asarray(total), self._position(evaluation.gradient / self.scale)

    def _evaluate(self, points: np.ndarray) -> Evaluation:
        if (key := points.tobytes()) not in self.evaluated:
            with jax.disable_jit(False):
                self.evaluated[key] = self.problem.evaluate(points)
        return self.evaluated[key]

    def _position(self, points: np.ndarray) -> Position:
        return dict(zip(self.names, map(jnp.asarray, points), strict=True))

    def _points(self, position: Position) -> np.ndarray:
        return np.array([position[name] for name in self.names])

    def _check(self, first: Evaluation) -> None:
        """Refuse an objective that is not finite or has no gradient at the starting points."""
        subject = f"{type(self.problem.forecaster).__name__}'s {self.problem.training.variable}"
        if np.isnan(first.value).all():
            raise InputError(
                f"{subject} or its gradient is not finite at any start. Look for NaN weights, an "
                "infinite loss, or a square root or logarithm of 0"
            )
        flat = np.abs(first.gradient).max(axis=1) <= _FLAT * first.size
        names = ", ".join(np.array(self.names)[flat])
        if flat.all() and np.nanmax(first.value) - np.nanmin(first.value) > _FLAT * first.size:
            raise InputError(
                f"{subject} changes with {names} only in jumps: a step such as an argmax or a "
                "comparison cannot be differentiated, so sweep with simulate instead"
            )
        if flat.all():
            raise InputError(f"{subject} is flat: it does not depend on {names} at any start")
        if flat.any():
            warn(f"{subject} is flat in {names}, which tuning therefore could not move")


def _chain_rule(gradient: Position, weight: jax.Array) -> tuple[Position]:
    return ({name: weight * slopes for name, slopes in gradient.items()},)
