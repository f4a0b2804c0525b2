"""The online Newton step."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import ConvexLearner, Feedback, InputError, NoBound, Setting, Tuned, View, field
from regretlab._learners.convex.sizes import norm_for_bound, refuse_switches
from regretlab._learners.schedules import Tunable, left_to_theory
from regretlab._maths.value import Numeric


class NewtonState(NamedTuple):
    point: jax.Array
    squares: jax.Array  # [dimension, dimension], A = εI + Σggᵀ


class OnlineNewton(ConvexLearner):
    """The online Newton step, which has logarithmic regret on exp-concave losses.

    It steps by A⁻¹g/γ against the gradient g, and projects in the norm of A = εI + Σggᵀ (Hazan,
    Agarwal and Kale, 2007). A round takes O(d³) time in dimension d.

    Take α-exp-concave losses with gradients no longer than G, on a domain of radius R and diameter
    D. If γ ≤ min(1/(GD), α)/2, regret is at most d·ln(1 + nG²/(dε))/(2γ) + γεR²/2. That limit on γ,
    and so the default, is from Hazan's *Introduction to Online Convex Optimization* (2nd edition).
    The 2007 paper has min(1/(4GD), α)/2, which is up to four times smaller.

    Attributes:
        gamma: γ, the inverse of the step size; by default the largest that the bound allows.
        epsilon: ε, the regulariser; by default 1/(γD)².
    """

    gamma: Tunable = field(default=None, low=1e-100, high=1e100)
    epsilon: Tunable = field(default=None, low=0, high=1e200)

    def init(self, domain: Any) -> NewtonState:
        return NewtonState(domain.centre, jnp.eye(domain.dimension) * self.epsilon)

    def play(self, state: NewtonState, view: View) -> jax.Array:
        return state.point

    def learn(self, state: NewtonState, feedback: Feedback) -> NewtonState:
        gradient, domain = feedback.gradient, feedback.view.domain
        squares = state.squares + gradient[:, None] * gradient
        point = domain.least_quadratic(state.point, gradient, self.gamma * squares)
        return NewtonState(point, squares)

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        gamma, tuned = self.gamma, {}
        if left_to_theory(gamma):
            if not setting.curvature:
                raise InputError(
                    "OnlineNewton is tuned for curved losses with bounded gradients: give gamma, "
                    "or give the regime an exp_concavity and a gradient_norm"
                )
            tuned["gamma"] = setting.curvature
            gamma = setting.curvature * (gamma.multiple if isinstance(gamma, Tuned) else 1)
        return tuned | {"epsilon": 1 / (gamma * setting.domain.diameter) ** 2}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        refuse_switches(self, setting)
        norm, domain = norm_for_bound(setting), setting.domain
        if not setting.curvature:
            raise NoBound("the losses are not known to be exp-concave")
        volume = domain.dimension * np.log1p(t * norm**2 / (domain.dimension * self.epsilon))
        bound = (volume / self.gamma + self.gamma * self.epsilon * domain.radius**2) / 2
        return np.where(self.gamma <= setting.curvature, bound, np.nan)
