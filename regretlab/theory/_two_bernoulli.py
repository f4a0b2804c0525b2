"""Two independent Bernoulli experts: how fast the worse loses its weight, and Hedge's exact means.

The better expert's lead D steps up with probability u = μ₂(1−μ₁) and down with d = μ₁(1−μ₂),
where μ₁ ≤ μ₂. M(λ) is the mean of exp(−λ·step). `means` is [..., 2], in either order.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from regretlab._util.errors import InputError
from regretlab.theory._arguments import checked, finite, probability, vector, whole
from regretlab.theory._arithmetic import Floats, log, over, times

MAX_ROUNDS = 30_000
NEGLIGIBLE = 50.0  # terms this many nats below the largest cannot change a float64 sum
INFINITE_RATE = 1e300  # stands for an infinite rate, so that a tie gives 0 and not NaN


class Tilt(NamedTuple):
    """Draw losses with `means`, and weight a path of t rounds by exp(strength·D)·normaliser^t."""

    strength: Floats
    normaliser: Floats
    means: Floats


def _ordered_means(means: ArrayLike) -> tuple[Floats, Floats]:
    """Return the smaller and the larger mean."""
    means = probability("means", means)
    if means.shape[-1:] != (2,):
        raise InputError(f"means must be those of two experts, got shape {means.shape}")
    return means.min(axis=-1), means.max(axis=-1)


def _with_means(means: ArrayLike, **others: ArrayLike) -> tuple[Floats, ...]:
    better, worse = _ordered_means(means)
    better, *rest = checked(means=better, **others)
    return better, np.broadcast_to(worse, better.shape), *rest


def _contraction(better: Floats, worse: Floats, strength: Floats) -> Floats:
    """Return 1 − M(λ), computed without cancellation at small λ."""
    with np.errstate(over="ignore"):
        growth = np.expm1(strength)
    return -worse * (1 - better) * np.expm1(-strength) - times(better * (1 - worse), growth)


def path_decay_rate(means: ArrayLike, beta: ArrayLike) -> Floats:
    """Return βΔ, the rate at which Hedge drops the worse of two experts on almost every path.

    That expert's weight falls like exp(−βΔt), where Δ is the gap between the means.

    Args:
        means: [..., 2], the two Bernoulli experts' mean losses, in either order.
        beta: the learning rate β.
    """
    better, worse, beta = _with_means(means, beta=beta)
    return times(beta, worse - better)


def mean_decay_rate(means: ArrayLike, beta: ArrayLike) -> Floats:
    """Return the rate I at which Hedge's mean excess risk on two experts falls, like exp(−It).

    I = −ln M(λ), at the strength λ that `tilt` gives. M(λ) is the mean of exp(−λ·step), where step
    is one round's change in the better expert's lead.

    Args:
        means: [..., 2], the two Bernoulli experts' mean losses, in either order.
        beta: the learning rate β.
    """
    better, worse, beta = _with_means(means, beta=beta)
    strength = _strength(better, worse, beta)
    contraction = _contraction(better, worse, strength)
    near_one = -np.log1p(-np.minimum(contraction, 0.5))
    return np.where(contraction < 0.5, near_one, -log(_normaliser(better, worse, strength)))[()]


def _strength(better: Floats, worse: Floats, beta: Floats) -> Floats:
    return np.minimum(beta, np.log1p(over(worse - better, better * (1 - worse))) / 2)


def _normaliser(better: Floats, worse: Floats, strength: Floats) -> Floats:
    level = better * worse + (1 - better) * (1 - worse)
    up, down = worse * (1 - better), better * (1 - worse)
    return level + up * np.exp(-strength) + over(down, np.exp(-strength))


def tilt(means: ArrayLike, beta: ArrayLike) -> Tilt:
    """Return the change of measure under which the paths that are costly for Hedge are typical.

    Its strength is λ = min(β, ½ ln(u/d)), where u and d are the probabilities that the better
    expert's lead D steps up and down.

    Args:
        means: [..., 2], the two Bernoulli experts' mean losses, in either order.
        beta: the learning rate β.

    Returns:
        The `.strength` λ, a `.normaliser`, and the tilted `.means` [..., 2]. To estimate a mean,
        draw losses with the tilted means and weight a path of t rounds by exp(λD)·normaliser^t.
    """
    better, worse, beta = _with_means(means, beta=beta)
    strength = _strength(better, worse, beta)
    means = probability("means", means)
    factor = np.exp(-strength)[..., None]
    is_better = means == better[..., None]
    one = np.where(is_better, means, means * factor)
    zero = np.where(is_better, (1 - means) * factor, 1 - means)
    tilted = np.where(means == 1, 1.0, over(one, one + zero))
    return Tilt(strength, _normaliser(better, worse, strength), tilted)


def shrinking_rate_excess(means: ArrayLike, scale: ArrayLike, rounds: ArrayLike) -> Floats:
    """Approximate Hedge's mean excess risk on two experts at a large round t, for β_t = c/√t.

    The value is Δ exp(−cΔ√t + c²v/2), where Δ is the gap between the means and v is the variance of
    the difference between the two losses.

    Args:
        means: [..., 2], the two Bernoulli experts' mean losses, in either order.
        scale: the constant c.
        rounds: the round t.
    """
    better, worse, c, t = _with_means(means, scale=scale, rounds=rounds)
    gap, variance = worse - better, better * (1 - better) + worse * (1 - worse)
    with np.errstate(over="ignore"):
        return times(gap, np.exp(-c * gap * np.sqrt(t) + c**2 * variance / 2))


def share_floor(means: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return (α/q) Σ Δ_i, below which fixed share's excess risk under dot loss never falls.

    Args:
        means: [experts], the mean losses. Δ_i is the gap from each to the least.
        alpha: the share α, in [0, 1].
    """
    means = vector("means", finite("means", means))
    return probability("alpha", alpha) * np.mean(means - means.min())


def share_stray_weight(means: ArrayLike, beta: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return fixed share's long-run mean weight on the worse of two experts, for a small α.

    To first order in α it is (α/2)/(1 − M(β)). M(λ) is the mean of exp(−λ·step), where step is one
    round's change in the better expert's lead. The result is infinite where M(β) ≥ 1, as the weight
    is then not of order α.

    Args:
        means: [..., 2], the two Bernoulli experts' mean losses, in either order.
        beta: the learning rate β.
        alpha: the share α, in [0, 1].
    """
    better, worse, beta, alpha = _with_means(means, beta=beta, alpha=alpha)
    contraction = _contraction(better, worse, beta)
    return np.where(contraction > 0, over(alpha / 2, contraction), np.inf)[()]


class ExactMeans(NamedTuple):
    """Hedge's exact expectations under dot loss."""

    excess_risk: Floats  # in that round alone
    log_excess_risk: Floats  # its log, which stays accurate after it underflows
    pseudo_regret: Floats  # the excess risks, summed up to that round
    regret: Floats  # against the expert that is best in hindsight


def two_bernoulli(
    means: ArrayLike, beta: ArrayLike | Callable[[Floats], ArrayLike], rounds: ArrayLike
) -> ExactMeans:
    """Return Hedge's exact expected excess risk and regret on two independent Bernoulli experts.

    Args:
        means: [2], the two mean losses, in either order.
        beta: a fixed rate that broadcasts with `rounds`, infinite for follow the leader; or a
            function from the array of rounds 1..n to their rates.
        rounds: the rounds to report, at most 30,000. Time grows as the square of the largest.

    Returns:
        The `.excess_risk` in each of those rounds and its logarithm `.log_excess_risk`, and the
        `.pseudo_regret` and `.regret` up to each.

    Example:
        >>> import regretlab as rl
        >>> exact = rl.theory.two_bernoulli([0.4, 0.6], beta=1.0, rounds=[1, 100])
        >>> exact.pseudo_regret.round(2).tolist()
        [0.1, 1.6]
    """
    better, worse = _ordered_means(means)
    if better.ndim:
        raise InputError(f"means must be one pair, got shape {(*better.shape, 2)}")
    n = whole("rounds", rounds, most=MAX_ROUNDS)
    every_round = np.arange(1, int(n.max(initial=1)) + 1, dtype=np.float64)
    if callable(beta):
        rates, _ = checked(beta=beta(every_round), rounds=every_round)
        if rates.ndim > 1:
            raise InputError(f"a beta schedule must give one rate a round, got shape {rates.shape}")
        schedules, row = rates[None], np.zeros(n.shape, dtype=int)
    else:
        fixed, n = checked(beta=beta, rounds=n)
        distinct, row = np.unique(fixed, return_inverse=True)
        schedules = np.broadcast_to(distinct[:, None], (distinct.size, every_round.size))
    row, column = row.reshape(n.shape), n.astype(int) - 1

    log_weight, deficit = _walk(float(better), float(worse), schedules)
    log_excess = log(worse - better) + log_weight
    pseudo_regret = np.cumsum(np.exp(log_excess), axis=1)[row, column]
    log_excess = log_excess[row, column]
    return ExactMeans(
        np.exp(log_excess), log_excess, pseudo_regret, pseudo_regret + deficit[column]
    )


def _walk(better: float, worse: float, schedules: Floats) -> tuple[Floats, Floats]:
    """Follow the law of the lead D round by round, and return two means for each round.

    They are ln of the worse expert's mean weight [schedules, rounds], and E max(−D_t, 0) [rounds].
    """
    horizon = schedules.shape[1]
    down, up = better * (1 - worse), worse * (1 - better)
    log_steps = log([down, better * worse + (1 - better) * (1 - worse), up])
    leads = np.arange(-horizon, horizon + 1, dtype=np.float64)
    # P(D = −j) = (down/up)^j P(D = j), so only the leads from 0 up need convolving.
    log_mirror = leads[horizon + 1 :] * log(over(down, up))
    log_weight, deficit = np.empty(schedules.shape), np.empty(horizon)
    log_law = np.zeros(1)  # over the leads −t..t
    for t in range(horizon):
        lead = leads[horizon - t : horizon + t + 1]
        log_weight[:, t] = [_log_mean_weight(log_law, lead, beta) for beta in schedules[:, t]]
        ahead = _step(log_law[max(t - 1, 0) :], log_steps)[-(t + 2) :]
        behind = ahead[1:] + log_mirror[: t + 1]
        log_law = np.concatenate([behind[::-1], ahead])
        kept = np.flatnonzero(behind > behind.max() - NEGLIGIBLE)
        deficit[t] = np.exp(behind[kept]) @ (kept + 1)
    return log_weight, deficit


def _step(log_law: Floats, log_steps: Floats) -> Floats:
    """Convolve the lead's law with one step.

    It works in logs, as the paths that dominate the mean underflow float64.
    """
    moved = np.full((3, log_law.size + 2), -np.inf)
    for shift, log_step in enumerate(log_steps):
        moved[shift, shift : shift + log_law.size] = log_law + log_step
    top = moved.max(axis=0, initial=np.finfo(np.float64).min)
    return top + log(np.exp(moved - top).sum(axis=0))


def _log_mean_weight(log_law: Floats, lead: Floats, beta: float) -> float:
    """Return ln E 1/(1 + exp(βD)), the log of the worse expert's mean weight."""
    odds = min(beta, INFINITE_RATE) * lead
    rough = log_law - np.maximum(odds, 0)  # each term's log, to within ln 2
    top = rough.max()
    if top <= -INFINITE_RATE:
        return -np.inf
    kept = rough >= top - NEGLIGIBLE
    return top + np.log(np.sum(np.exp(rough[kept] - top) / (1 + np.exp(-np.abs(odds[kept])))))
