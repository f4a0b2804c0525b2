"""The birth schedule of a growing pool of experts, which its regime and forecaster share."""

from typing import TypeVar

import jax
import numpy as np

Count = TypeVar("Count", int, np.ndarray, jax.Array)


def count_born(t: Count, cohort: int, period: int) -> Count:
    """Return how many experts have been born by round t, which is cohort·⌈t/period⌉."""
    return cohort * ((t - 1) // period + 1)
