"""Hedge's mean weights on losses of 0 or 1, by sums over the experts' totals.

With a_i = prior_i·exp(−β·total_i), the identity 1/x = ∫ exp(−ux) du gives

    E weight_i = ∫ E[u a_i exp(−u a_i)] · Π_{j≠i} E[exp(−u a_j)] d ln u.

The trapezoid rule takes this integral on a grid that repeats with each whole total, so that every
expectation is a convolution. All terms are positive, which keeps tiny means accurate.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from regretlab.theory._arithmetic import Floats
from regretlab.theory._risk.experts import Totals
from regretlab.theory._risk.noise import binomial_law

LEAST_LATTICE_RATE = 0.25  # at lower rates, whole totals act as a smooth law does
_STEP = 0.3  # in ln u. The error of the trapezoid rule is about exp(−π²/step)
_LAST_EXPONENT = 6.7  # exp(−exp(x)) underflows from here on
_MOST_NUMBERS = 2**26


def lattice_excess(
    totals: Totals, beta: float, counts: Floats, stakes: Floats, cutoff: float
) -> float:
    """Return Σ stakes·E weight, over kinds of expert of which there are `counts`.

    Probabilities below `cutoff` are left out. The answer is NaN if it needs too much memory.
    """
    log_prior = totals.log_prior - totals.log_prior.max()
    beta = min(beta, _decisive_rate(totals, counts, cutoff) - log_prior.min())
    laws = [_law(totals.pick(kind), cutoff) for kind in range(len(counts))]
    nearest = np.floor((log_prior - _LAST_EXPONENT) / beta).astype(int)
    farthest = int(np.ceil(-np.log(cutoff) / beta)) + 1
    first = min(least for (least, _), stake in zip(laws, stakes, strict=True) if stake) - farthest
    end = min(least + len(law) - near for (least, law), near in zip(laws, nearest, strict=True))
    phases = int(np.ceil(beta / _STEP))
    if end <= first:
        return 0.0
    if (end - first) * max(farthest - nearest.min(), 2 * phases) > _MOST_NUMBERS:
        return np.nan
    product, hazards = np.ones((end - first, phases)), np.zeros((end - first, phases))
    for kind, (least, law) in enumerate(laws):
        ahead = np.arange(nearest[kind], farthest + 1)
        exponents = beta * (np.arange(phases) / phases - ahead[:, None]) + log_prior[kind]
        scores = np.exp(np.minimum(exponents, _LAST_EXPONENT))
        places = np.arange(first + ahead[0], end + farthest + 1) - least
        chances = np.pad(law, 1).take(places[:-1] + 1, mode="clip")
        nearby = np.ascontiguousarray(sliding_window_view(chances, len(ahead)))
        beyond = np.append(np.cumsum(law[::-1])[::-1], 0).take(places[len(ahead) :], mode="clip")
        survival = nearby @ np.exp(-scores) + beyond[:, None]
        product *= survival if counts[kind] == 1 else survival ** counts[kind]
        if stakes[kind]:
            density = nearby @ (stakes[kind] * scores * np.exp(-scores))
            hazards += density / np.maximum(survival, np.finfo(float).tiny)
    return float(np.vdot(product, hazards) * beta / phases)


def _decisive_rate(totals: Totals, counts: Floats, cutoff: float) -> float:
    """Return a learning rate above which an expert who is behind has negligible weight.

    Being one behind is at most rounds × odds times as likely as a tie, which has its full weight.
    """
    rounds = totals.rounds_usual[0] + totals.rounds_leading[0]
    log_odds = abs(special.logit(np.append(totals.usual, totals.leading))).max()
    return min(-np.log(cutoff), 26 + np.log(rounds * counts.sum()) + log_odds)


def _law(total: Totals, cutoff: float) -> tuple[int, Floats]:
    """Return the least total that an expert is likely to have, and the probabilities from it on."""
    least, usual = binomial_law(int(total.rounds_usual), float(total.usual), cutoff)
    more, leading = binomial_law(int(total.rounds_leading), total.leading, cutoff)
    return least + more, np.convolve(usual, leading)
