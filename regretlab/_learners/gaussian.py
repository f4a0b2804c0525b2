"""Helpers that tune rules made for bounded losses when the noise is Gaussian."""

import numpy as np
from scipy.special import ndtri

from regretlab import Setting
from regretlab._maths.value import Numeric

_FARTHEST_DRAW = 8.3  # in standard deviations, for a normal number made from 52 random bits


def has_gaussian_noise(setting: Setting) -> bool:
    return setting.noise is not None and not setting.bounded


def largest_loss(setting: Setting) -> Numeric:
    """Return the largest absolute value that a drawn loss can have, for estimates of rounding."""
    if not setting.gaussian or setting.mean_range is None:
        return setting.peak
    largest = np.maximum(*map(np.abs, setting.mean_range)) + _FARTHEST_DRAW * np.asarray(
        setting.noise
    )
    return np.where(setting.noisy, largest, np.inf)  # a tilt shifts draws, and unsets `noisy`


def arm_deviation(setting: Setting) -> Numeric:
    """Return how far an arm's loss strays from its long-run mean, including any drift."""
    moves = setting.mean_range is not None and not setting.fixed_means
    return setting.width if moves or setting.noise is None else setting.noise


def clipping_margin(setting: Setting) -> Numeric:
    """Return the distance that the noise exceeds with probability 1/√n, or else σ if that is more.

    Clipping a loss there changes the gap between two means by at most 1/√n of itself, so it adds
    no more to regret than the order of √n.
    """
    return max(1.0, -ndtri(min(0.5, setting.rounds**-0.5))) * np.asarray(setting.noise)
