"""Hedge's excess risk: its exact mean, a Chernoff bound, and its path without noise.

Round t is played on the total losses of `seen` rounds, which is t − 1 unless feedback is late.
Follow the leader is Hedge at an infinite rate.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from regretlab.theory._arithmetic import Floats, times
from regretlab.theory._risk.experts import Experts, Integers, NoCurve, Schedule, Totals, blocks
from regretlab.theory._risk.lattice import LEAST_LATTICE_RATE, lattice_excess
from regretlab.theory._risk.smooth import smooth_excess

_UNDERFLOW = 1e-300
_NEGLIGIBLE = 1e-12  # a share of the answer
_GOLDEN = (5**0.5 - 1) / 2
_MOST_SUMMED = 10**6  # blocks × groups


def noise_free(experts: Experts, beta: Schedule, t: Integers, seen: Integers) -> Floats:
    """Return the excess risk of Hedge when it is played on the risks themselves."""
    weights = _weights_at_means(experts.totals(seen), beta(seen + 1)[:, None], experts.sizes)
    return (experts.sizes * weights * experts.gaps(t)).sum(-1)


def _weights_at_means(totals: Totals, beta: Floats | float, counts: Floats) -> Floats:
    means = np.where(totals.log_prior > -np.inf, totals.mean, np.inf)
    logs = totals.log_prior - times(beta, means - means.min(-1, keepdims=True))
    scores = np.exp(logs - logs.max(-1, keepdims=True))
    return scores / (counts * scores).sum(-1, keepdims=True)


def bound(experts: Experts, beta: Schedule, t: Integers, seen: Integers) -> Floats:
    """Bound the mean excess risk, by bounding each weight's ratio to that of the best expert."""
    ends = [(experts.totals(seen), beta(seen + 1))]
    return excess_of(experts, t, _weight_bounds(experts, ends, experts.best(t)))


def summed_bound(experts: Experts, beta: Schedule, t: Integers) -> Floats:
    """Bound the mean pseudo-regret, by a bound on the excess risk in each block of rounds."""
    first, last = blocks(experts, t)
    if len(first) * len(experts.sizes) > _MOST_SUMMED:
        raise NoCurve("there are too many switches and distinct experts to sum the bound")
    ends = [(experts.totals(end - 1), beta(end)) for end in (first, last)]
    each = excess_of(experts, first, _weight_bounds(experts, ends, experts.best(first)))
    return np.cumsum(each * (last - first + 1))[np.searchsorted(last, t)]


def excess_of(experts: Experts, t: Integers, weights: Floats) -> Floats:
    """Bound the excess risk in rounds t, given a bound [t, groups] on each expert's weight."""
    gaps = experts.gaps(t)
    return np.minimum((experts.sizes * gaps * np.fmin(weights, 1)).sum(-1), gaps.max(-1))


def _weight_bounds(
    experts: Experts, ends: list[tuple[Totals, Floats]], reference: Integers
) -> Floats:
    """Bound each mean weight [t, groups], in all rounds from the first of `ends` to the last.

    A weight is at most its ratio to the `reference` expert's, raised to any power θ in [0, 1]. The
    log of that mean is convex in λ = θβ. Within a segment its term from the losses is linear in
    the round, and its term from the prior is monotone, so each is largest at an end.
    """
    of_reference = (np.arange(len(reference))[:, None], reference[:, None])
    pairs = [(totals, totals.pick(of_reference)) for totals, _ in ends]
    lags = [expert.mean - other.mean for expert, other in pairs]
    with np.errstate(all="ignore"):
        log_odds = pairs[0][0].log_prior - pairs[0][1].log_prior
        prior_slope = np.max([log_odds / rates[:, None] for _, rates in ends], axis=0)

        def log_bound(tilt: Floats) -> Floats:
            terms = [
                expert.cumulant(-tilt) + other.cumulant(tilt) - tilt * lag
                for (expert, other), lag in zip(pairs, lags, strict=True)
            ]
            return np.max(terms, axis=0) + tilt * prior_slope

        steepest = np.minimum(ends[-1][1], experts.noise.steepest_tilt(experts.widest_gap))
        logs = _minimise(log_bound, np.broadcast_to(steepest[:, None], log_odds.shape))
        logs = np.where(ends[0][1][:, None] == 0, log_odds, logs)
        return np.where(experts.prior > 0, np.exp(np.fmin(logs, 0)), 0)


def _minimise(convex: Callable[[Floats], Floats], most: Floats) -> Floats:
    """Minimise each entry of a convex function on (0, most], by golden sections of ln x."""
    width, low = 30.0, np.log(most) - 30.0
    left, right = (convex(np.exp(low + share * width)) for share in (1 - _GOLDEN, _GOLDEN))
    for _ in range(22):
        rises = left < right
        low, width = np.where(rises, low, low + (1 - _GOLDEN) * width), _GOLDEN * width
        new = convex(np.exp(low + np.where(rises, 1 - _GOLDEN, _GOLDEN) * width))
        left, right = np.where(rises, new, right), np.where(rises, left, new)
    return np.fmin(np.fmin(left, right), convex(most))


def exact(experts: Experts, beta: Schedule, t: Integers, seen: Integers) -> Floats:
    """Return the mean excess risk, or NaN in a round where nine digits are out of reach."""
    totals, rates, gaps = experts.totals(seen), beta(seen + 1), experts.gaps(t)
    means = noise_free(experts, beta, t, seen)
    with np.errstate(all="ignore"):
        scores = np.where(
            experts.prior > 0, totals.mean - totals.log_prior / rates[:, None], np.inf
        )
    weights = _weight_bounds(experts, [(totals, rates)], scores.argmin(-1))
    for at in np.flatnonzero(rates > 0):
        means[at] = _mean_in_round(totals.pick(at), rates[at], experts.sizes, gaps[at], weights[at])
    return means


def _mean_in_round(
    totals: Totals, beta: float, sizes: Floats, gaps: Floats, weights: Floats
) -> float:
    """Return the mean excess risk in one round, leaving out experts of negligible weight.

    What is negligible depends on the answer. The bounds in `weights` give a first guess at it, and
    the guess is lowered until the answer is at least as large.
    """
    if beta == np.inf and totals.noise.kind == "uniform":
        weights = np.where(_can_lead(totals), weights, 0)
    guess = 1e-4 * min(sizes * weights @ gaps, gaps.max())
    while guess > _UNDERFLOW * gaps.max():
        cutoff = max(_NEGLIGIBLE * guess / gaps.max() / sizes.sum(), 1e-8 * _UNDERFLOW)
        kept = np.flatnonzero(weights > cutoff)
        traits = np.stack([*totals.pick(kept)[:4], gaps[kept]], axis=1)
        _, first, alike = np.unique(traits, axis=0, return_index=True, return_inverse=True)
        distinct, counts = kept[first], np.bincount(alike.ravel(), sizes[kept]).astype(float)
        mean = least = gaps[distinct].min()
        if (stakes := counts * (gaps[distinct] - least)).any():
            mean += _integral(totals.pick(distinct), beta, counts, stakes, cutoff)
        if not mean < guess:
            return float(mean)
        guess = max(mean / 2, 1e-30 * guess)
    return 0.0


def _integral(totals: Totals, beta: float, counts: Floats, stakes: Floats, cutoff: float) -> float:
    """Return Σ stakes·E weight over the kinds of expert, by the method that suits the noise.

    There are `counts` experts of each kind. A kind's stake is its count times its gap in risk.
    """
    kind, variance = totals.noise.kind, totals.variance
    if not variance.any():
        return float(stakes @ _weights_at_means(totals, beta, counts))
    if kind == "bernoulli" and beta > LEAST_LATTICE_RATE:
        return lattice_excess(totals, beta, counts, stakes, cutoff)
    if kind == "uniform" and beta == np.inf and np.allclose(totals.reach**2, 3 * variance, atol=0):
        return _uniform_leader_excess(totals, counts, stakes)
    return smooth_excess(totals, beta, counts, stakes, cutoff)


def _can_lead(totals: Totals) -> np.ndarray:
    """Say which totals of uniform losses can be the least, beyond rounding."""
    lowest = totals.mean - totals.reach + _NEGLIGIBLE * totals.reach.max()
    highest = np.where(totals.log_prior > -np.inf, totals.mean + totals.reach, np.inf)
    fixed = totals.reach == 0
    ties = fixed & (totals.mean == highest.min())
    return (lowest < highest.min()) | (ties & (lowest < highest.min(where=~fixed, initial=np.inf)))


def _uniform_leader_excess(totals: Totals, counts: Floats, stakes: Floats) -> float:
    """Return Σ stakes·E weight for follow the leader, when each total is one uniform draw.

    A Fourier series would blur the corners of these densities. Between the ends of their ranges the
    integrand is a polynomial, so Gaussian quadrature is exact.
    """
    lows, highs = totals.mean - totals.reach, totals.mean + totals.reach
    knots = np.unique(np.minimum(np.append(lows, highs), highs.min()))
    nodes, weights = special.roots_legendre(int(4 * np.sqrt(counts.sum())) + 8)
    total = 0.0
    for start, width in zip(knots, np.diff(knots), strict=False):
        above = highs[:, None] - start - width * (nodes + 1) / 2
        product = np.exp(counts @ np.log(np.minimum(above / (highs - lows)[:, None], 1)))
        total += (stakes * (lows <= start)) @ (1 / above) @ (product * weights) * width / 2
    return total
