"""Online gradient descent, and its optimistic form."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import ConvexLearner, Decay, FastForm, Feedback, Setting, View, field
from regretlab._learners.convex.sizes import norm_for_bound, norm_for_tuning, path_cost
from regretlab._learners.schedules import Rate, rate_at, running_sum
from regretlab._maths.value import Numeric

MOST_RATE = 1e100  # a step's length is squared


class OGD(ConvexLearner):
    """Online gradient descent, which steps against the gradient and projects onto the domain.

    The update is x ← project(x − η_t·gradient) (Zinkevich, 2003). With gradients no longer than G
    and a domain of radius R, regret after n rounds is at most R²/(2η) + ηG²n/2. On μ-strongly
    convex losses, `Decay(1/μ, 1)` has regret at most G²(1 + ln n)/(2μ) (Hazan, Agarwal and Kale,
    2007).

    Attributes:
        rate: the step size η, or a `Decay`. By default it is R/(G√n), which makes the bound RG√n.
            With a budget of switches or late feedback, the default is the best rate for that case.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.OGD(), rl.RandomLinear(rl.Ball(2)), rounds=100, seeds=20)
        >>> last = result.sel(t=100)
        >>> round(last.bound.item(), 1), bool(last.regret.max() <= last.bound)
        (10.0, True)
    """

    rate: Rate = field(default=None, low=0, high=MOST_RATE, schedule=True, role="step")

    knows_delay = True

    def learn(self, state: jax.Array, feedback: Feedback) -> jax.Array:
        view = feedback.view
        return view.domain.project(state - _step(self.rate, view.t, feedback.gradient))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"rate": _tuned_rate(setting, 1 + 2 * setting.staleness)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the regret bound, which allows for late feedback and for a `Decay`.

        Each round that has not yet arrived moves the point at most ηG from where it would have
        been.
        """
        if not isinstance(self.rate, Decay):
            return _regret_bound(self.rate, setting, t, 1 + 2 * setting.staleness)
        missing_rounds, rate = setting.delay + setting.update_every - 1, self.rate
        if setting.switches or missing_rounds or not setting.strong_convexity:
            return _regret_bound(rate, setting, t, 1 + 2 * missing_rounds)

        def cost(s: np.ndarray) -> Numeric:
            growth = 1 / rate(s) - np.where(s > 1, 1 / rate(s - 1), 0) - setting.strong_convexity
            steps = rate(s) * norm_for_bound(setting) ** 2
            return (np.maximum(growth, 0) * setting.domain.diameter**2 + steps) / 2

        return running_sum(cost, t)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        yield FastForm(self, "float64", checked=False)  # a projection is in the domain


class OptimisticState(NamedTuple):
    anchor: jax.Array  # where plain descent would be
    hint: jax.Array  # the last gradient


class OptimisticOGD(ConvexLearner):
    """Optimistic gradient descent, which expects the last gradient to repeat.

    It plays one step beyond `OGD`'s point, along the last gradient (Rakhlin and Sridharan, 2013).
    On a domain of radius R, regret is at most R²/(2η) + (η/2)·Σ‖g_t − g_{t−1}‖², so slowly changing
    gradients cost little. The reported bound takes each change at its worst, which is 2G for
    gradients no longer than G.

    Attributes:
        rate: the step size η, or a `Decay`. By default it is R/(2G√n), which is best for that worst
            case.
    """

    rate: Rate = field(default=None, low=0, high=MOST_RATE, schedule=True, role="step")

    def init(self, domain: Any) -> OptimisticState:
        return OptimisticState(domain.centre, jnp.zeros(domain.dimension))

    def play(self, state: OptimisticState, view: View) -> jax.Array:
        return view.domain.project(state.anchor - _step(self.rate, view.t, state.hint))

    def learn(self, state: OptimisticState, feedback: Feedback) -> OptimisticState:
        view, gradient = feedback.view, feedback.gradient
        anchor = view.domain.project(state.anchor - _step(self.rate, view.t, gradient))
        return OptimisticState(anchor, gradient)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"rate": _tuned_rate(setting, 4 + 2 * setting.staleness)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return _regret_bound(self.rate, setting, t, 4)


def _step(rate: Numeric | Decay, t: jax.Array, gradient: jax.Array) -> jax.Array:
    return jnp.asarray(rate_at(rate, t), gradient.dtype) * gradient


def _tuned_rate(setting: Setting, cost: float) -> Numeric:
    """Return the constant rate with the least `_regret_bound` at the horizon."""
    distance = setting.domain.radius**2 + path_cost(setting, setting.rounds)
    return np.sqrt(distance / (cost * setting.rounds)) / norm_for_tuning(setting)


def _regret_bound(rate: Numeric | Decay, setting: Setting, t: np.ndarray, cost: float) -> Numeric:
    """Return the bound of gradient descent when each round costs `cost` times ηG²/2."""
    each, domain = cost * norm_for_bound(setting) ** 2 / 2, setting.domain
    if isinstance(rate, Decay):
        return (domain.diameter**2 + path_cost(setting, t)) / (2 * rate(t)) + each * running_sum(
            rate, t
        )
    return (domain.radius**2 + path_cost(setting, t)) / (2 * rate) + each * rate * t
