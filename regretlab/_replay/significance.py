"""Computes the Diebold–Mariano test for many series at once."""

import numpy as np
from scipy.special import stdtr

_FEWEST_TIMES = 5
_ROUNDING = 1e-12


class DieboldMariano:
    """A two-sided test of whether two methods have the same expected loss.

    It uses the Newey–West variance, and the correction of Harvey, Leybourne and Newbold.

    Args:
        lengths: [series], each at least 1. Their losses lie end to end.
        unknown: [series], how many of the latest outcomes a prediction may not have known.
    """

    def __init__(self, lengths: np.ndarray, unknown: np.ndarray) -> None:
        self.lengths, self.starts, n = lengths, np.cumsum(lengths) - lengths, lengths.astype(float)
        # Errors share `unknown` lags. The variance's weights taper off, so it takes twice as many.
        self.lags = np.maximum(np.ceil(n ** (1 / 3)).astype(int), 2 * unknown)
        self.testable = lengths >= np.maximum(_FEWEST_TIMES, self.lags + 2)
        self.correction = (n - unknown) * (n - unknown - 1) / n**2
        rows = np.arange(lengths.sum())
        back = rows - self._per_row(self.lags + 1)
        self.back = np.where(back >= self._per_row(self.starts), back, len(rows))
        self.is_late = rows >= self._per_row(self.starts + lengths - self.lags - 1)

    def _per_row(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.lengths)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def p_values(self, losses: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return each series' p-value: NaN for equal or infinite losses, or a short series."""
        with np.errstate(all="ignore"):
            differences = losses - others
            means = self._sums(differences) / self.lengths
            differences -= self._per_row(means)
            sizes = np.maximum.reduceat(np.abs(differences), self.starts)
            varies = sizes > _ROUNDING * np.maximum.reduceat(np.abs(others), self.starts)
            differences /= self._per_row(sizes)
            # Newey–West is the sum of the squared moving sums, with the partial ones at the ends.
            totals = np.cumsum(np.where(self._per_row(varies), differences, 0))
            windows = totals - np.append(totals, 0)[self.back]
            variances = self._sums(windows**2 + self.is_late * totals**2) / (self.lags + 1)
            statistics = self.lengths * means / sizes * np.sqrt(self.correction / variances)
        p = 2 * stdtr(self.lengths - 1, -np.abs(statistics))
        return np.where(self.testable & varies, p, np.nan)
