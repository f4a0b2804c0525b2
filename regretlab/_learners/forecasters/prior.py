"""Checks, tunings and bounds that the exponential-weights rules share.

In them C is the complexity of a comparator, which is −ln of its prior mass.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Decay, InputError, NoBound, Setting, theory
from regretlab._learners.schedules import (
    cost_in_use,
    delay_factor,
    rate_at,
    require_constant_if_late,
    running_sum,
)
from regretlab._maths.value import Array, Numeric
from regretlab._maths.weights import normalised, uniform


def check_prior(owner: object, prior: Array | None, setting: Setting) -> None:
    if prior is None:
        return
    label = f"{type(owner).__name__}.prior"
    if prior.shape != (setting.experts,):
        raise InputError(
            f"{label} must have shape ({setting.experts},), a weight for each expert, "
            f"not {prior.shape}"
        )
    if not 0 < prior.sum() < np.inf:
        raise InputError(f"{label} must have a finite, positive sum")


def check_grid(label: str, grid: Array | None) -> None:
    if grid is not None and (np.ndim(grid) != 1 or not np.size(grid)):
        raise InputError(f"{label} must be a flat, non-empty list of numbers")


def prior_weights(prior: Array | None, experts: int) -> jax.Array:
    return uniform(experts) if prior is None else normalised(jnp.asarray(prior))


def effective_experts(prior: Array | None, setting: Setting, supported: bool = False) -> Numeric:
    """Return 1 ÷ the least prior weight, which takes the place of q in bounds.

    With `supported`, experts with no prior weight are left out. Otherwise they raise `NoBound`.
    """
    if prior is None:
        return setting.experts
    if not supported and prior.min() == 0:
        raise NoBound("the prior gives an expert no weight")
    return prior.sum() / prior[prior > 0].min()


def tuned_rate(complexity: Numeric, setting: Setting) -> Numeric:
    """Return the β with the least Hoeffding bound at the horizon.

    For unbounded exp-concave losses, return the largest β at which they are exp-concave.
    """
    if not setting.bounded and setting.exp_concavity:
        return setting.exp_concavity
    return theory.tuned_beta(complexity, setting.rounds * delay_factor(setting), setting.width)


def share_cost(
    alpha: Any, experts: Numeric, switches: int, t: np.ndarray, first: int | None = None
) -> np.ndarray:
    """Return fixed share's complexity C after t rounds, for a constant share or a `Decay`.

    `experts` is 1 ÷ the least part of the share that an expert gets, and `first` the same for the
    first weights.
    """
    k = np.minimum(switches, t - 1)
    with np.errstate(all="ignore"):
        if isinstance(alpha, Decay):
            stays = running_sum(lambda s: -np.log1p(-np.minimum(alpha(s), 1)), t, first=2)
            alpha = np.minimum(alpha(t), 1)
        else:
            stays = -(t - 1 - k) * np.log1p(-alpha * (1 - 1 / experts))
        moves = np.where((k > 0) & (experts > 1), k * np.log(experts / alpha), 0)
    return np.log(experts if first is None else first) + moves + stays


def share_tuning(
    given: Numeric | Decay, best: Numeric, cost: Callable[[Any], Numeric], setting: Setting
) -> dict[str, Numeric]:
    """Return the tuned values: `best` for alpha, and a beta that suits the share in use."""
    return {"alpha": best, "beta": tuned_rate(cost_in_use(given, best, cost), setting)}


def prior_bound(
    complexity: Numeric, beta: Numeric | Decay, setting: Setting, t: np.ndarray
) -> np.ndarray:
    """Return the regret bound of exponential weights against a comparator of prior mass exp(−C).

    It is C/β_t + width²·Σβ_s/8 by Hoeffding's lemma, and C/β_t alone while the loss is exp-concave
    at rate β. Under late feedback, each round that has not yet arrived would move a play's loss by
    at most width²·β/4, the most that β times a covariance of losses can be. So Σβ_s is multiplied
    by `delay_factor`.

    For Gaussian noise σ about means within D of each other, the mean of dot loss less mix loss is
    at most β(D² + 4σ²)/8. So the bound holds in expectation, with D² + 4σ² for width².
    """
    require_constant_if_late(setting, beta)
    rate = rate_at(beta, t)
    cost = np.where(complexity == 0, 0, complexity / rate)
    rates = running_sum(beta, t) if isinstance(beta, Decay) else beta * t
    general = cost + _squared_width(setting) * rates * delay_factor(setting) / 8
    exp_concave = (rate_at(beta, 1) <= setting.exp_concavity) & (setting.exp_concavity > 0)
    return np.where(exp_concave & (not setting.staleness), cost, general)


def _squared_width(setting: Setting) -> Numeric:
    """Return width² in Hoeffding's lemma, or NaN if the lemma does not apply."""
    if setting.bounded:
        return setting.width**2
    if not setting.gaussian or setting.staleness or setting.mean_range is None:
        return np.nan
    least, greatest = setting.mean_range
    return (greatest - least) ** 2 + 4 * np.asarray(setting.noise) ** 2


def late_share_cost(alpha: Numeric | Decay, setting: Setting, t: np.ndarray) -> Numeric:
    """Return what late feedback adds to the bound of a rule that shares weight.

    Each round's share that has not yet been applied would move a play's loss by at most α·width.
    """
    require_constant_if_late(setting, alpha)
    late = setting.staleness and setting.bounded
    return rate_at(alpha, 1) * t * setting.staleness * setting.width if late else 0.0


def require_no_switches(owner: object, setting: Setting) -> None:
    if setting.switches:
        name = type(owner).__name__
        raise NoBound(f"{name} has no guarantee against a comparator that switches")


def where_covered(covered: bool | Array, curve: Numeric, reason: str) -> np.ndarray:
    """Return `curve` in the cells that meet a bound's assumption, and NaN in the others.

    If no cell meets it, raise `NoBound` with the reason.
    """
    if not np.any(covered):
        raise NoBound(reason)
    return np.where(covered, curve, np.nan)
