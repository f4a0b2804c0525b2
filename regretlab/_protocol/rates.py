"""Values that can take the place of a number: a multiple of the tuned value, or a schedule."""

from regretlab._maths.value import Number, Numeric
from regretlab._protocol.parameters import Parameters, field


class Tuned(Parameters):
    """A parameter value that is a multiple of the one that theory recommends.

    The product is clipped to the parameter's range, so a share never exceeds 1.

    Attributes:
        multiple: the factor; 1 by default. A sequence is swept, so `Hedge(beta=Tuned([0.5, 1, 2]))`
            tries half, once and twice the tuned rate.
    """

    multiple: Number = field(default=1.0, low=0)


class Decay(Parameters):
    """A parameter that decreases with the round t = 1, 2, … as scale·t^−power.

    Attributes:
        scale: the value in round 1. A sequence is swept.
        power: how fast it falls; 0.5 by default. A sequence is swept.

    Example:
        >>> import regretlab as rl
        >>> rate = rl.Decay(2.0)
        >>> rate(1), rate(16)
        (2.0, 0.5)
    """

    scale: Number = field(low=0)
    power: Number = field(default=0.5, low=0)

    def __call__(self, t: Numeric) -> Numeric:
        """Return the value in round t."""
        return self.scale * t ** (-1.0 * self.power)
