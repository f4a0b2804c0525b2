"""Counts of the sequences of experts that have few switches, and bounds on those counts."""

import math
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from regretlab._util.errors import InputError
from regretlab.theory._arguments import checked, probability, require, sequence_class
from regretlab.theory._arithmetic import Floats, each, log, times

MAX_DIGITS = 30_000
MAX_SWITCHES = 10_000_000


def sequence_count(
    rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike, *, exactly: bool = False
) -> Any:
    """Count the sequences of experts with at most k switches: Σ_j q (q−1)^j binom(n−1, j).

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
        exactly: count only the sequences with exactly k switches; False by default.

    Returns:
        An exact Python int, or an object array of them. A count that may have over 30,000 digits is
        refused.

    Example:
        >>> import regretlab as rl
        >>> rl.theory.sequence_count(rounds=4, experts=2, switches=1)
        8
    """
    n, q, k = sequence_class(rounds, experts, switches)
    if np.any(binomial_bound(n, q, k) > MAX_DIGITS * math.log(10)):
        raise InputError(
            f"this sequence count may have over {MAX_DIGITS:,} digits: use log_sequence_count"
        )
    asked = np.asarray(switches, dtype=np.float64)
    return np.frompyfunc(_count, 4, 1)(n, q, asked, exactly)


def _count(rounds: float, experts: float, switches: float, exactly: bool) -> int:
    n, q, k = int(rounds), int(experts), int(switches)
    term = total = q
    for j in range(1, k + 1):
        term = term * (q - 1) * (n - j) // j
        if term == 0:
            break
        total += term
    return term if exactly else total


def log_sequence_count(
    rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike, *, exactly: bool = False
) -> Floats:
    """Return ln `sequence_count`, which is the complexity of Hedge over those sequences.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
        exactly: count only the sequences with exactly k switches; False by default.
    """
    n, q, k = sequence_class(rounds, experts, switches)
    if exactly:
        possible = np.asarray(switches, dtype=np.float64) == k
        return np.where(possible, _log_exactly(n, q, k), -np.inf)[()]
    summed = (k <= MAX_SWITCHES) | (k == n - 1)
    require("switches", k, summed, f"at most {MAX_SWITCHES:,} (entropy_bound has no limit)")
    return each(_log_at_most, n, q, k)


def _log_at_most(n: Floats, q: Floats, k: Floats) -> float:
    if k == n - 1:
        return float(n * np.log(q))
    return np.logaddexp.reduce(_log_exactly(n, q, np.arange(float(k) + 1, dtype=np.float64)))


def _log_exactly(n: Floats, q: Floats, k: Floats) -> Floats:
    return np.log(q) + times(k, log(q - 1)) + _log_binomial(n - 1, k)


def _log_binomial(n: Floats, k: Floats) -> Floats:
    return np.where((k == 0) | (k == n), 0.0, -np.log1p(n) - scipy.special.betaln(n - k + 1, k + 1))


def binomial_bound(rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike) -> Floats:
    """Return ln(q^(k+1) binom(n−1, k)), an upper bound on `log_sequence_count`.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
    """
    n, q, k = sequence_class(rounds, experts, switches)
    return (k + 1) * np.log(q) + _log_binomial(n - 1, k)


def entropy_bound(rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike) -> Floats:
    """Return (k+1) ln q + n H(k/n), an upper bound on `binomial_bound`.

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
    """
    n, q, k = sequence_class(rounds, experts, switches)
    return (k + 1) * np.log(q) + n * binary_entropy(k / n)


def binary_entropy(p: ArrayLike) -> Floats:
    """Return the entropy H(p) = −p ln p − (1−p) ln(1−p) of each probability `p`, in nats."""
    p = probability("p", p)
    return scipy.special.entr(p) - scipy.special.xlog1py(1 - p, -p)


def prior_switch_probability(
    rounds: ArrayLike, experts: ArrayLike, switches: ArrayLike, alpha: ArrayLike
) -> Floats:
    """Return the probability of exactly k switches under fixed share's prior over sequences.

    The number of switches is Binomial(n−1, α(q−1)/q).

    Args:
        rounds: the number of rounds n.
        experts: the number of experts q.
        switches: the number of switches k.
        alpha: the share α, in [0, 1].
    """
    n, q, k, alpha = checked(rounds=rounds, experts=experts, switches=switches, alpha=alpha)
    return scipy.stats.binom.pmf(k, n - 1, alpha * (q - 1) / q)
