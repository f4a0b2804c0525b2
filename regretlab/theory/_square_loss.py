"""Exact risks under square loss. `seen` counts outcomes so far: round t has seen t − 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regretlab.theory._arguments import checked, finite, probability, require, vector, whole
from regretlab.theory._arithmetic import Floats, over, times
from regretlab.theory._risk.noise import binomial_law

MAX_SEEN = 10_000_000
BLOCK_SIZE = 2**16  # weights held at once
_NEGLIGIBLE = 2.0**-60  # so small a part cannot change a float64 sum


class ExcessRisk(NamedTuple):
    """A learner's expected risk minus that of the best expert."""

    action: Floats  # of predicting the weighted mean; it can be negative
    dot: Floats  # of drawing one expert from the weights


def constant_experts_excess(
    advice: ArrayLike, mean: ArrayLike, beta: ArrayLike, seen: ArrayLike
) -> ExcessRisk:
    """Return Hedge's exact mean excess risk under square loss, over constant predictions.

    The outcomes are Bernoulli. The weights depend only on the number of ones, so each mean is a
    binomial sum.

    Args:
        advice: [experts], the constant that each expert predicts.
        mean: the probability that an outcome is 1.
        beta: the learning rate. For a schedule give the current rate, which multiplies the whole
            past.
        seen: the number of outcomes seen so far, which is t − 1 in round t.

    Returns:
        The excess risk of predicting the weighted mean, `.action`, and of drawing one expert from
        the weights, `.dot`.
    """
    advice = vector("advice", finite("advice", advice))
    mean, beta, seen = checked(
        mean=probability("mean", mean), beta=beta, seen=whole("seen", seen, least=0, most=MAX_SEEN)
    )
    action, dot = np.empty(mean.shape), np.empty(mean.shape)
    for i in np.ndindex(mean.shape):
        action[i], dot[i] = _binomial_sum(advice, mean.item(i), beta.item(i), int(seen[i]))
    return ExcessRisk(action[()], dot[()])


def _binomial_sum(advice: Floats, mean: float, beta: float, seen: int) -> tuple[float, float]:
    best = advice[np.argmin(np.abs(advice - mean))]
    offset = advice - best  # working from the best expert keeps tiny excesses accurate
    gaps = offset * (offset + 2 * (best - mean))
    fewest, chance = binomial_law(seen, mean, np.finfo(np.float64).smallest_subnormal)
    possible = np.argsort(-chance)  # the likeliest first
    widest = np.abs(offset).max()
    largest_excess = widest * (widest + 2 * abs(best - mean))  # for either kind, on any outcomes
    action = dot = 0.0
    for ones in np.array_split(possible, 1 + possible.size * advice.size // BLOCK_SIZE):
        if possible.size * chance[ones].sum() * largest_excess < _NEGLIGIBLE * min(
            abs(action), dot
        ):
            break
        weights = _weights(advice, beta, seen, fewest + ones)
        shift = weights @ offset
        action += chance[ones] @ (shift * (shift + 2 * (best - mean)))
        dot += chance[ones] @ (weights @ gaps)
    return action, dot


def _weights(advice: Floats, beta: float, seen: int, ones: NDArray[np.intp]) -> Floats:
    """Return Hedge's weights [ones, experts] after each of these numbers of ones.

    Totals within rounding of the least count as tied, which matters at β = ∞.
    """
    totals = advice * (seen * advice - 2 * ones[:, None])
    behind = totals - totals.min(axis=1, keepdims=True)
    rounding = 8 * np.finfo(np.float64).eps * seen * max(1.0, np.max(advice**2))
    weights = np.exp(-times(beta, np.where(behind > rounding, behind, 0.0)))
    return weights / weights.sum(axis=1, keepdims=True)


def continuum_excess(
    mean: ArrayLike,
    variance: ArrayLike,
    beta: ArrayLike,
    seen: ArrayLike,
    prior_variance: ArrayLike = 1.0,
) -> ExcessRisk:
    """Return Hedge's exact mean excess risk under square loss, over all real predictions.

    The outcomes are IID and the prior is N(0, s²). After t outcomes the weights are Gaussian with
    precision P = 1/s² + 2βt. The action excess is (4β²tσ² + μ²/s⁴)/P², about σ²/t, and the dot
    excess is 1/P more.

    Args:
        mean: the mean μ of an outcome.
        variance: the variance σ² of an outcome.
        beta: the learning rate β.
        seen: the number t of outcomes seen so far.
        prior_variance: the variance s² of the prior; 1 by default.

    Returns:
        The excess risk of predicting the weighted mean, `.action`, and of drawing one expert from
        the weights, `.dot`.
    """
    mean, variance, beta, seen, prior_variance = checked(
        mean=mean, variance=variance, beta=beta, seen=seen, prior_variance=prior_variance
    )
    evidence = times(beta, 2 * seen * prior_variance)
    on_prior, on_data = 1 / (1 + evidence), 1 / (1 + over(1.0, evidence))
    action = over(on_data**2 * variance, seen) + (on_prior * mean) ** 2
    return ExcessRisk(action, action + on_prior * prior_variance)


def running_mean_risk(variance: ArrayLike, seen: ArrayLike) -> Floats:
    """Return σ²(1 + 1/m), the risk under square loss of predicting the mean of m IID outcomes.

    Args:
        variance: the variance σ² of an outcome.
        seen: the number m of outcomes seen so far, at least 1.
    """
    variance, m = checked(variance=variance, seen=whole("seen", seen))
    return variance * (1 + 1 / m)


def least_squares_risk(
    coefficients: ArrayLike, variance: ArrayLike, features: ArrayLike, seen: ArrayLike
) -> Floats:
    """Return the risk of least squares, fitted to m points on the first j features.

    Here x ~ N(0, I), y = θ·x + N(0, σ²), and there is no intercept. The risk is (σ² + Σ_{l>j}
    θ_l²)(1 + j/(m−j−1)). For m ≤ j + 1 the fit is not determined or its risk has no mean, so the
    result is infinite, unless j = 0 or m ≥ j points are fitted exactly.

    Args:
        coefficients: [features], the true coefficients θ.
        variance: the variance σ² of the noise.
        features: the number j of features that the fit uses.
        seen: the number m of points.
    """
    theta = vector("coefficients", finite("coefficients", coefficients))
    variance, j, m = checked(variance=variance, features=features, seen=seen)
    require("features", j, j <= theta.size, f"at most the {theta.size} coefficients")
    left_out = np.append(np.cumsum(theta[::-1] ** 2)[::-1], 0.0)[j.astype(int)]
    risk = times(variance + left_out, 1 + over(j, np.maximum(m - j - 1, 0)))
    return np.where(m < j, np.inf, risk)[()]
