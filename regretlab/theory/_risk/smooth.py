"""Hedge's mean weights where the experts' totals have smooth laws, by Fourier inversion.

Give each expert the score total + (G − ln prior)/β, where exp(G) is a standard exponential draw.
An expert's weight is then the chance that its score is the least, so

    E weight_i = ∫ density_i(v) · Π_{j≠i} survival_j(v) dv.

Each score has a moment generating function in closed form, whatever the number of rounds. A Fourier
transform is accurate only beside its largest value, so each law is first tilted by exp(z·v), to
move its bulk to where the integrand peaks.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from regretlab.theory._arithmetic import Floats, log
from regretlab.theory._risk.experts import Totals

_TILTS = np.geomspace(0.02, 2e5, 200)  # over the spread of the widest score
_TAIL = 36.0  # nats: what lies beyond is below the rounding of a float64
_ROUNDING = 1e-14
_AGREEMENT = 1e-10
_FEWEST_POINTS, _MOST_POINTS, _MOST_NUMBERS = 128, 2**19, 2**23


class _Scores:
    """The laws of the experts' scores, in units of the widest spread."""

    def __init__(self, totals: Totals, beta: float) -> None:
        self.unit = max(np.sqrt(totals.variance.max()), 1 / beta)
        self.rate = beta * self.unit
        self.totals = totals.pick(np.s_[:, None])
        log_prior = self.totals.log_prior - totals.log_prior.max()
        self.centres = (self.totals.mean - totals.mean.min()) / self.unit - log_prior / self.rate

    def cumulant(self, z: Any) -> Any:
        """Return ln E exp(z·score) [kinds, ...], continued past its pole at z = −rate."""
        smoothing = special.loggamma(1 + z / self.rate) if self.rate < np.inf else 0
        return z * self.centres + self.totals.cumulant(z / self.unit) + smoothing

    def tilts(self) -> Floats:
        """Return a rising table of tilts, which crowd towards the pole at −rate."""
        falling = _TILTS[16 * self.rate > _TILTS]
        if self.rate < np.inf:
            falling = -self.rate * np.expm1(-falling / self.rate)
        return np.concatenate([-falling[::-1], [0], _TILTS[500 * self.rate > _TILTS]])

    def log_residue(self) -> Floats:
        """Return c [kinds, 1] such that, far to the left, the distribution is exp(c + rate·v)."""
        return self.totals.cumulant(np.array(-self.rate / self.unit)) - self.rate * self.centres


class _Contour(NamedTuple):
    """The tilts and the interval on which the Fourier transforms are taken."""

    tilts: Floats  # [kinds, 1]
    low: float  # the start of an interval that holds every tilted law
    period: float  # its length
    peak: float  # about where the integrand is largest
    log_height: float  # about how large it is there


def smooth_excess(
    totals: Totals, beta: float, counts: Floats, stakes: Floats, cutoff: float
) -> float:
    """Return Σ stakes·E weight, over kinds of expert of which there are `counts`.

    The grid is refined until two answers agree to ten digits. If none do, the answer is NaN.
    Probabilities below `cutoff` count as 0.
    """
    scores = _Scores(totals, beta)
    contour = _contour(scores, counts, stakes)
    if contour.log_height < np.log(cutoff * stakes.sum()):
        return 0.0
    heights = scores.cumulant(contour.tilts + 0j).real
    spectrum = np.zeros((len(counts), 0), complex)
    points, earlier = _FEWEST_POINTS, np.nan
    while points <= min(_MOST_POINTS, _MOST_NUMBERS // len(counts)):
        known = spectrum.shape[1]
        if not known or abs(spectrum[:, -known // 8 :]).max() > _ROUNDING**1.25:
            waves = 2j * np.pi / contour.period * np.arange(known, points // 2)
            more = scores.cumulant(contour.tilts + waves) - heights - waves * contour.low
            spectrum = np.hstack([spectrum, np.exp(more)])
        with np.errstate(all="ignore"):
            density, survival = _inverted(scores, contour, spectrum, heights, points)
            product = np.exp(counts @ np.log(survival))
            hazards = stakes[stakes > 0] @ (density / survival)[stakes > 0]
            answer = np.sum(product * hazards, where=product > 0) * contour.period / points
        if abs(answer - earlier) <= max(_AGREEMENT * answer, cutoff * stakes.sum()) and answer > 0:
            return float(answer)
        points, earlier = 2 * points, answer
    return np.nan


def _contour(scores: _Scores, counts: Floats, stakes: Floats) -> _Contour:
    """Choose the tilts that make the rounding errors least.

    The kinds with a stake share one tilt, as only the largest of their terms must be accurate. It
    is the mildest that is nearly the best, which keeps it away from the pole.
    """
    table, staked = scores.tilts(), stakes > 0
    cumulants, untilted = scores.cumulant(table), abs(table).argmin()
    v, log_survival, log_integrand = _saddle_points(table, cumulants, counts, stakes)
    peak = v[log_integrand.argmax()]

    def shared_errors(tilts: Floats, cumulants: Floats) -> Floats:
        largest = (np.log(stakes[staked, None]) + cumulants[staked]).max(0)
        return largest + (log_survival - tilts[:, None] * v).max(-1)

    errors = np.where(table >= 0, cumulants - table * peak, np.inf)
    errors[staked] = np.where(table <= 0, shared_errors(table, cumulants), np.inf)
    errors[:, [0, -1]] = np.inf
    tolerated = errors.min(-1, keepdims=True) + 2 * staked[:, None]
    chosen = np.where(errors <= tolerated, abs(table), np.inf).argmin(-1)
    tilts, ends = table[chosen], _reach(table, cumulants, chosen)
    # Near the pole a tilted law has a long tail. Beyond it, what the residue leaves has none.
    if (room := scores.rate + tilts[staked][0]) < scores.rate / 4:
        beyond = -scores.rate * (1 + special.expit(np.linspace(5, -12, 52)))
        further = scores.cumulant(beyond + 0j).real
        good = shared_errors(beyond, further) <= tolerated[staked][0]
        good &= (beyond >= -1.5 * scores.rate) & (beyond < -scores.rate - 2 * room)
        if good[:-1].any():
            tilts[staked] = beyond[good.argmax()]
            ends[staked] = _reach(beyond, further, np.full(len(counts), good.argmax()))[staked]
    ends = np.append(ends, _reach(table, cumulants, np.full(len(counts), untilted)))
    # At a tilt of 0, the transform of a survival function has a pole.
    tilts = np.where(staked, -1, 1) * np.maximum(abs(tilts), 1 / np.ptp(ends))
    return _Contour(tilts[:, None], ends.min(), np.ptp(ends), peak, log_integrand.max())


def _saddle_points(
    table: Floats, cumulants: Floats, counts: Floats, stakes: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return a grid v, and rough logs there of the least score's survival and of the integrand."""
    slopes = np.diff(cumulants) / np.diff(table)
    heights = cumulants[:, 1:] - table[1:] * slopes
    means = slopes[:, abs(table).argmin(), None]

    def logs_at(v: Floats) -> tuple[Floats, Floats]:
        inside = [np.interp(v, *pair) for pair in zip(slopes, heights, strict=True)]
        tangents = np.minimum(cumulants[:, :1] - table[0] * v, cumulants[:, -1:] - table[-1] * v)
        densities = np.minimum(inside, tangents)
        survival = counts @ special.log_ndtr(np.sign(means - v) * np.sqrt(2 * abs(densities)))
        return survival, survival + (log(stakes[:, None]) + densities).max(0)

    v, step = np.linspace(means.min() - 4 - np.log(counts.sum()), means.max(), 200, retstep=True)
    v = np.append(v, v[logs_at(v)[1].argmax()] + step * np.linspace(-1, 1, 100))
    return v, *logs_at(v)


def _reach(table: Floats, cumulants: Floats, chosen: np.ndarray) -> Floats:
    """Return an interval [kinds, 2] that holds each tilted law, by Chernoff's bound."""
    steps = table - table[chosen, None]
    rises = cumulants - cumulants[np.arange(len(chosen)), chosen, None]
    ends = (rises + _TAIL) / np.where(steps == 0, np.nan, steps)
    lows = ends.max(-1, where=steps < 0, initial=-np.inf)
    return np.stack([lows, ends.min(-1, where=steps > 0, initial=np.inf)], axis=1)


def _inverted(
    scores: _Scores, contour: _Contour, spectrum: np.ndarray, heights: Floats, points: int
) -> tuple[Floats, Floats]:
    """Return the densities and survival functions [kinds, points], from the tilted spectra."""
    tilts, low, period, peak, _ = contour
    v = low + period * np.arange(points) / points
    z = tilts + 2j * np.pi / period * np.arange(spectrum.shape[1])
    untilt = np.exp(np.minimum(heights - tilts * v, 600))
    density, survival = (
        np.fft.irfft(each.conj(), points) * (points / period) * untilt
        for each in (spectrum, spectrum / z)
    )
    survival -= 1 / np.expm1(tilts * period)  # from the earlier periods, in which survival is 1
    if np.any(past_pole := tilts < -scores.rate):
        residue = past_pole * np.exp(np.minimum(scores.log_residue() + scores.rate * v, 600))
        density, survival = density + scores.rate * residue, survival - residue
    # Past the peak, survival that has sunk into the rounding stays at 0.
    lost = np.logical_or.accumulate((survival <= _ROUNDING * untilt) & (v > peak), axis=-1)
    return density, np.where(lost, 0, np.clip(survival, 0, 1))
