"""The gradient norms and path lengths that appear in convex learners' tuning and bounds."""

import numpy as np

from regretlab import InputError, NoBound, Setting
from regretlab._maths.value import Numeric


def norm_for_tuning(setting: Setting) -> float:
    if np.isinf(setting.gradient_norm):
        raise InputError(
            "these gradients have no known size to tune for: "
            "give the learner's parameters, or give the regime a gradient_norm"
        )
    return setting.gradient_norm


def norm_for_bound(setting: Setting) -> float:
    if np.isinf(setting.gradient_norm):
        raise NoBound("the gradients are not known to be bounded: give the regime a gradient_norm")
    return setting.gradient_norm


def path_cost(setting: Setting, t: Numeric) -> Numeric:
    """Return 2DP, the cost in squared distance of a comparator whose path has length P = kD.

    D is the domain's diameter, and k is the budget of switches.
    """
    return 2 * np.minimum(setting.switches, t - 1) * setting.domain.diameter**2


def refuse_switches(learner: object, setting: Setting) -> None:
    if setting.switches:
        raise NoBound(f"{type(learner).__name__} has no guarantee against a comparator that moves")
