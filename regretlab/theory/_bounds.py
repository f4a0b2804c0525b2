"""Worst-case bounds for exponential weights, their tunings, and regret that cannot be avoided.

The complexity C of a comparator is −ln of its prior probability: ln q for Hedge.
"""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from regretlab.theory._arguments import checked, positive, require, sequence_class, vector, whole
from regretlab.theory._arithmetic import Floats, each, log, over, times

MAX_TERMS = 10_000_000


def tuned_beta(complexity: ArrayLike, rounds: ArrayLike, width: ArrayLike = 1.0) -> Floats:
    """Return √(8C/n)/width, the learning rate that minimises `hoeffding_bound`.

    At this rate the bound is width·√(nC/2).

    Args:
        complexity: C, which is −ln of the comparator's prior probability: ln q for Hedge.
        rounds: the number of rounds n.
        width: the length of the interval that holds the losses; 1 by default.
    """
    c, n, width = checked(complexity=complexity, rounds=rounds, width=positive("width", width))
    return np.sqrt(8 * c / n) / width


def tuned_alpha(rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike) -> Floats:
    """Return min(1, kq/((n−1)(q−1))), the share that minimises `share_complexity`.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
    """
    n, q, k = sequence_class(rounds, experts, switches)
    return np.minimum(1.0, over(k * q, (n - 1) * (q - 1)))


def share_complexity(
    rounds: ArrayLike,
    experts: ArrayLike,
    switches: ArrayLike,
    alpha: ArrayLike,
    first: ArrayLike | None = None,
) -> Floats:
    """Return fixed share's complexity C against sequences with at most k switches.

    C = ln c + k ln(q/α) − (n−1−k) ln(1 − α + α/q). It is infinite if α = 0 and a switch is needed.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q. In a growing ensemble, the number alive in round n.
        switches: the number of switches k.
        alpha: the share α, in [0, 1].
        first: the number c of experts alive in round 1; q by default.
    """
    n, q, k = sequence_class(rounds, experts, switches)
    first = q if first is None else whole("first", first)
    q, alpha, first = checked(experts=q, alpha=alpha, first=first)
    require("first", first, first <= q, "at most experts")
    switch_cost = np.log(q) - log(alpha)
    stay_cost = -np.log1p(-alpha * (q - 1) / q)
    return np.log(first) + times(k, switch_cost) + (n - 1 - k) * stay_cost


def hoeffding_bound(
    complexity: ArrayLike, beta: ArrayLike, rounds: ArrayLike, width: ArrayLike = 1.0
) -> Floats:
    """Return C/β + nβ·width²/8, which bounds the regret of exponential weights.

    The value is not capped at the trivial bound n·width, and is infinite where the theorem gives no
    guarantee.

    Args:
        complexity: C, which is −ln of the comparator's prior probability: ln q for Hedge.
        beta: the learning rate β.
        rounds: the number of rounds n.
        width: the most by which the losses of one round differ; 1 by default.

    Example:
        >>> import regretlab as rl
        >>> rl.theory.hoeffding_bound(complexity=2, beta=[0.1, 0.4], rounds=100).round(2).tolist()
        [21.25, 10.0]
    """
    c, beta, n, width = checked(complexity=complexity, beta=beta, rounds=rounds, width=width)
    return over(c, beta) + times(beta, n * width**2 / 8)


def tuned_bound(complexity: ArrayLike, rounds: ArrayLike, width: ArrayLike = 1.0) -> Floats:
    """Return width·√(nC/2), the bound on final regret at the rate `tuned_beta`.

    Args:
        complexity: C, which is −ln of the comparator's prior probability: ln q for Hedge.
        rounds: the number of rounds n.
        width: the length of the interval that holds the losses; 1 by default.
    """
    return hoeffding_bound(complexity, tuned_beta(complexity, rounds, width), rounds, width)


def small_loss_bound(
    complexity: ArrayLike, beta: ArrayLike, best_loss: ArrayLike, width: ArrayLike = 1.0
) -> Floats:
    """Return width·(βL + C)/(1 − exp(−β·width)) − L, which bounds exponential weights' regret.

    Unlike `hoeffding_bound`, it grows with the comparator's loss and not with the number of rounds.

    Args:
        complexity: C, which is −ln of the comparator's prior probability: ln q for Hedge.
        beta: the learning rate β.
        best_loss: the comparator's total loss L, measured from the bottom of the loss range.
        width: the length of the interval that holds the losses; 1 by default.
    """
    c, beta, best, width = checked(
        complexity=complexity, beta=beta, best_loss=best_loss, width=width
    )
    rate = times(beta, width)
    shrinkage = -np.expm1(-rate)
    return times(best, over(rate - shrinkage, shrinkage)) + over(times(width, c), shrinkage)


def uniform_radius(
    rounds: ArrayLike, experts: ArrayLike, delta: ArrayLike, width: ArrayLike = 1.0
) -> Floats:
    """Return width·√(ln(2q/δ)/(2n)), a confidence radius that holds for all experts at once.

    After n IID rounds, with probability at least 1 − δ, every expert's mean loss is within this
    distance of its risk. This follows from Hoeffding's inequality and a union bound.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        delta: the probability δ of failure.
        width: the length of the interval that holds the losses; 1 by default.
    """
    n, q, delta, width = checked(rounds=rounds, experts=experts, delta=delta, width=width)
    return times(width, np.sqrt((np.log(2 * q) - log(delta)) / (2 * n)))


def fair_coin_regret(rounds: ArrayLike, experts: ArrayLike) -> Floats:
    """Return n/2 − E min_i L_i, every learner's expected regret on independent fair 0/1 losses.

    Args:
        rounds: the number of rounds n, at most 10⁹.
        experts: the number of experts q.
    """
    n, q = checked(rounds=whole("rounds", rounds, most=10**9), experts=experts)
    return each(_fair_coin_regret, n, q)


def _fair_coin_regret(n: float, q: float) -> float:
    # E L − E min L = Σ_j P(L ≥ j) − P(L ≥ j)^q, whose terms underflow beyond 20√n of the middle.
    reach = 20 * np.sqrt(n)
    j = np.arange(max(1, np.floor(n / 2 - reach)), min(n, n / 2 + reach) + 1)
    below = scipy.special.betainc(n - j + 1, j, 0.5)
    return np.sum((1 - below) * -np.expm1(scipy.special.xlog1py(q - 1, -below)))


def seesaw_regret(rounds: ArrayLike, experts: ArrayLike, beta: ArrayLike, run: ArrayLike) -> Floats:
    """Return Hedge's exact regret on a loss table that can nearly meet `hoeffding_bound`.

    The two halves of the experts take turns to lose 1. Then, for the last m rounds, all but one
    lose 1. The regret is (n−m)/4·tanh(β/2) + Σ_{j<m} (q−1)/(exp(βj) + q − 1), which comes close to
    the bound at the best m.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q, which must be even unless q = 1 or m = n.
        beta: the learning rate β.
        run: the length m of the final run. n − m must be even.
    """
    n, q, beta, m = checked(
        rounds=rounds, experts=experts, beta=beta, run=whole("run", run, least=0, most=MAX_TERMS)
    )
    require("run", m, m <= n, "at most rounds")
    require("rounds − run", n - m, (n - m) % 2 == 0, "even, so that the seesaw ends level")
    require("experts", q, (q % 2 == 0) | (q == 1) | (m == n), "even, to make two halves")
    return (q > 1) * (n - m) / 4 * np.tanh(beta / 2) + each(_run_regret, q, beta, m)


def _run_regret(q: float, beta: float, m: float) -> float:
    return np.sum(scipy.special.expit(log(q - 1) - times(beta, np.arange(m))))


def cover_minimax(rounds: ArrayLike) -> Floats:
    """Return the minimax regret with two experts (Cover, 1965).

    It is ½ E|S_n| ≈ √(n/2π), where S is a random walk with fair steps of ±1.

    Args:
        rounds: the number of rounds n.
    """
    pairs = np.ceil(whole("rounds", rounds) / 2)
    return scipy.special.poch(pairs, 0.5) / np.sqrt(np.pi)  # Γ(m + ½)/(Γ(m) √π)


def unrestricted_minimax(rounds: ArrayLike, experts: ArrayLike) -> Floats:
    """Return n(1 − 1/q), the minimax regret against sequences that may switch in every round.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
    """
    n, q = checked(rounds=rounds, experts=experts)
    return n * (q - 1) / q


def lai_robbins(means: ArrayLike, rounds: ArrayLike) -> Floats:
    """Return ln n · Σ Δ_i/KL(μ_i, μ*), the asymptote of the best pseudo-regret of a bandit.

    This is the lower bound of Lai and Robbins (1985). It holds as n grows, so a learner may be
    below it at any finite n.

    Args:
        means: [arms], the mean losses μ_i of Bernoulli arms.
        rounds: the number of rounds n.
    """
    means = vector("means", *checked(means=means))
    best, worse = means.min(), means[means > means.min()]
    gaps = worse - best
    divergence = scipy.special.xlog1py(worse, over(gaps, best))
    divergence += scipy.special.xlog1py(1 - worse, -gaps / (1 - best))
    return times(np.log(whole("rounds", rounds)), np.sum(over(gaps, np.maximum(divergence, 0))))
