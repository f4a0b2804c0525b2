"""The distribution of the next outcome, and the risks that follow from it in closed form."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from regretlab import Loss, Parameters, Pinball, Round
from regretlab._maths.value import Array, MaybeArray

_ROOT_TWO, _ROOT_TWO_PI = 2**0.5, (2 * jnp.pi) ** 0.5
_ROUNDINGS = 64  # how far a weighted mean may stray through rounding alone


class Law(Parameters):
    """A distribution known only by its mean and variance.

    Its methods return None where those are not enough.
    """

    mean: Array
    variance: Array

    def risk(self, loss: Loss, action: Array) -> Array | None:
        """Return the expected loss of each action."""
        if loss.name == "square":
            return self.variance + loss(action, self.mean)
        return loss(action, self.mean) if loss.name == "log" else None

    def bayes_risk(self, loss: Loss) -> Array | None:
        """Return the least risk of any action."""
        return self.risk(loss, self.mean)

    def excess(self, loss: Loss, action: jax.Array, shift: jax.Array) -> Array:
        """Return risk(action + shift) − risk(action).

        For square and log loss this is accurate however small the shift.
        """
        if loss.name == "square":
            return jnp.sum(shift * (shift + 2 * (action - self.mean)))
        if loss.name == "log":
            slope = (action - self.mean) / (action * (1 - action))
            if_one, if_zero = _log_remainder(shift / action), _log_remainder(shift / (action - 1))
            return slope * shift + self.mean * if_one + (1 - self.mean) * if_zero
        return jnp.asarray(self.risk(loss, action + shift)) - jnp.asarray(self.risk(loss, action))


class BernoulliLaw(Law):
    def risk(self, loss: Loss, action: Array) -> Array | None:
        if loss.name in ("square", "log"):
            return super().risk(loss, action)
        return self.mean * loss(action, 1.0) + (1 - self.mean) * loss(action, 0.0)

    def bayes_risk(self, loss: Loss) -> Array | None:
        if loss.name in ("absolute", "pinball"):
            return jnp.asarray(self.risk(loss, jnp.arange(2.0))).min()
        return None if loss.name == "function" else super().bayes_risk(loss)


class NormalLaw(Law):
    def risk(self, loss: Loss, action: Array) -> Array | None:
        if loss.name not in ("absolute", "pinball"):
            return super().risk(loss, action)
        error, sigma = action - self.mean, jnp.sqrt(self.variance)
        z = error / jnp.where(sigma > 0, sigma, 1)
        spread = error * lax.erf(z / _ROOT_TWO) + 2 * sigma * _normal_density(z)
        absolute = jnp.where(sigma > 0, spread, jnp.abs(error))
        return absolute / 2 + (0.5 - loss.tau) * error if isinstance(loss, Pinball) else absolute

    def bayes_risk(self, loss: Loss) -> Array | None:
        if not isinstance(loss, Pinball):
            return super().bayes_risk(loss)
        quantile = _ROOT_TWO * lax.erf_inv(jnp.asarray(2.0 * loss.tau - 1, float))
        return jnp.sqrt(self.variance) * _normal_density(quantile)


class LinearLaw(Law):
    """The distribution of θ·x + noise, before x ~ N(0, I) is drawn.

    The mean and each action are lines [1 + features]: an intercept, then slopes. The error of a
    line is normal, with the squared distance between the slopes added to its variance.
    """

    def risk(self, loss: Loss, action: Array) -> Array | None:
        misfit = jnp.square(action[..., 1:] - self.mean[1:]).sum(-1)
        return NormalLaw(self.mean[0], self.variance + misfit).risk(loss, action[..., 0])

    def bayes_risk(self, loss: Loss) -> Array | None:
        return NormalLaw(self.mean[0], self.variance).bayes_risk(loss)


def _normal_density(z: Array) -> jax.Array:
    return jnp.exp(-jnp.square(z) / 2) / _ROOT_TWO_PI


def _log_remainder(x: Array) -> jax.Array:
    """Return x − ln(1 + x), accurately near 0."""
    return jnp.where(jnp.abs(x) < 1e-5, jnp.square(x) * (1 / 2 - x / 3), x - jnp.log1p(x))


class Risks(NamedTuple):
    """What a `Round` carries in `extra`, from which any prediction's excess risk is computed."""

    law: Law
    lines: jax.Array | None  # [experts, 1 + features], if the law is of lines and not of numbers
    least: MaybeArray  # the lowest risk; kept for a growing pool
    best: jax.Array | None  # the action that has it; kept for a fixed pool

    @classmethod
    def attach_to(cls, data: Round, loss: Loss, law: Law | None, lines: jax.Array | None) -> Round:
        """Return the round with its risks, if they are known."""
        actions: Any = data.advice if lines is None else lines
        risks = None if law is None else law.risk(loss, actions)
        if law is None or risks is None:
            return data
        if data.awake is None:
            chosen = jnp.arange(len(risks)) == risks.argmin()
            extra = cls(law, lines, None, _weighted_sum(chosen, actions))
        else:
            extra = cls(law, lines, jnp.where(data.awake, risks, jnp.inf).min(), None)
        return data._replace(risks=risks, bayes_risk=law.bayes_risk(loss), extra=extra)

    def excess(self, loss: Loss, data: Round, weights: jax.Array, prediction: jax.Array) -> Array:
        """Return the risk of the learner's prediction less that of the best expert."""
        actions: Any = data.advice if self.lines is None else self.lines
        action = prediction if self.lines is None else _weighted_sum(weights, actions)
        if self.best is None:  # in a growing pool, new experts keep the excess far above rounding
            return jnp.asarray(self.law.risk(loss, action)) - self.least
        # A weight of 1e-30 on another expert is lost in the mean, but not in the mean offset.
        # The offset can replace the shift only where the learner predicts the weighted mean.
        shift, offset = action - self.best, _weighted_sum(weights, actions - self.best)
        rounding = _ROUNDINGS * jnp.finfo(weights.dtype).eps * jnp.abs(self.best)
        shift = jnp.where(jnp.abs(shift - offset) <= rounding, offset, shift)
        return self.law.excess(loss, self.best, shift)


def _weighted_sum(weights: jax.Array, actions: jax.Array) -> jax.Array:
    return (weights.reshape(-1, *(1,) * (actions.ndim - 1)) * actions).sum(0)
