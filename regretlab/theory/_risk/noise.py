"""The noise of a loss about its mean, described by its cumulant generating function."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from regretlab.theory._arithmetic import Floats, log

_SERIES = 1 / special.factorial(np.arange(17, 2, -2))  # of sinh(w)/w − 1, in powers of w²


class Noise(NamedTuple):
    """The noise of `IID` and `Switching`. Losses without noise are Gaussian with scale 0."""

    kind: str  # "bernoulli", "uniform" or "gaussian"
    scale: float = 0.0

    def variance(self, means: Floats) -> Floats:
        if self.kind == "bernoulli":
            return means * (1 - means)
        if self.kind == "uniform":
            return half_width(means) ** 2 / 3
        return np.full(np.shape(means), self.scale**2)

    def cumulant(self, means: Any, z: Any) -> Any:
        """Return ln E exp(z·(loss − mean)), for real or complex z."""
        with np.errstate(all="ignore"):
            if self.kind == "gaussian":
                return (self.scale * z) ** 2 / 2 + 0 * means
            if self.kind == "uniform":
                return _log_sinh_ratio(half_width(means) * z)
            near = special.log1p(means * special.expm1(z)) - means * z
            if np.iscomplexobj(z) or np.max(abs(z)) <= 1:
                return near
            far = np.logaddexp(log(1 - means) - means * z, log(means) + (1 - means) * z)
            return np.where(abs(z) <= 1, near, far)

    def steepest_tilt(self, widest_gap: float) -> float:
        """Return a rate beyond which a Chernoff bound gains nothing that matters."""
        if self.kind != "gaussian":
            return 1e3 if self.kind == "bernoulli" else 1e6
        return widest_gap / max(self.scale**2, 1e-12 * widest_gap**2, 1e-300)


def half_width(means: Floats) -> Floats:
    """Return how far uniform noise reaches on each side of a mean."""
    return np.minimum(means, 1 - means)


def _log_sinh_ratio(w: Any) -> Any:
    """Return ln(sinh(w)/w), without cancellation near 0 or overflow far from it."""
    w = np.where(w.real < 0, -w, w)
    near = special.log1p(w**2 * np.polyval(_SERIES, w**2))
    return np.where(abs(w) < 1, near, w + np.log((1 - np.exp(-2 * w)) / (2 * w)))


def binomial_law(trials: int, mean: float, cutoff: float) -> tuple[int, Floats]:
    """Return the least count whose probability is above `cutoff`, and those from there on."""
    if mean in (0, 1):
        return int(mean) * trials, np.ones(1)
    nats = -np.log(cutoff)
    reach = int(np.sqrt(2 * nats * trials * mean * (1 - mean)) + nats) + 1  # by Bernstein
    mode, odds = min(int((trials + 1) * mean), trials), mean / (1 - mean)
    above = np.arange(mode, min(mode + reach, trials))
    below = np.arange(mode, max(mode - reach, 0), -1)
    rises = np.cumprod((trials - above) / (above + 1) * odds)
    falls = np.cumprod(below / (trials - below + 1) / odds)
    chances = np.concatenate([falls[::-1], [1.0], rises])
    chances /= chances.sum()
    first, last = np.flatnonzero(chances > cutoff)[[0, -1]]
    return mode - len(below) + int(first), chances[first : last + 1]
