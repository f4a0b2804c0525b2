"""The accuracy contract, against which a learner's fast forms are judged.

Regret must agree with float64 on the same losses within 1e-3·B·√n + 1e-6·|regret|, where B is the
widest spread of one round's losses and at least 1. Safety checks assume B = 1.
"""

import math

FLOAT32_EPSILON, FLOAT64_EPSILON = 2.0**-24, 2.0**-53  # the largest relative error of a rounding
FLOAT32_INTEGERS = 2**24  # float32 holds every whole number below this exactly


def tolerance(rounds: int) -> float:
    """Return the error in regret that a fast form may make over this many rounds."""
    return 1e-3 * math.sqrt(rounds)
