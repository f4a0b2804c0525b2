"""Normal outcomes."""

import jax

from regretlab import Loss, Stream, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.processes.laws import NormalLaw
from regretlab._regimes.processes.process import LARGEST, Observation
from regretlab._regimes.processes.segments import Segmented


class Gaussian(Segmented):
    """Independent normal outcomes, as a process for `Prediction`.

    Attributes:
        mean: the mean; 0 by default. A sequence is swept.
        sigma: the standard deviation; 1 by default. A sequence is swept.
        means: in place of `mean`, a value [segments] for each segment of the run.
        sigmas: in place of `sigma`, a value [segments] for each segment.
        times: the first round of each segment after the first; by default the segments are equal.
    """

    mean: Number = field(default=None, low=-LARGEST, high=LARGEST)
    sigma: Number = field(default=None, low=0, high=LARGEST)
    means: Vector = field(default=None, low=-LARGEST, high=LARGEST, ndim=1)
    sigmas: Vector = field(default=None, low=0, high=LARGEST, ndim=1)

    _keeps_range = True

    def _schedules(self) -> dict[str, Array | None]:
        return {"means": self.means, "sigmas": self.sigmas}

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        self._check_one_or_many("mean", "means")
        self._check_one_or_many("sigma", "sigmas")
        super()._check(rounds, burn_in, loss)

    def _observe(
        self, state: None, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[None, Observation]:
        mean = self._value_in_round(self.means, t, rounds, 0 if self.mean is None else self.mean)
        sigma = self._value_in_round(
            self.sigmas, t, rounds, 1 if self.sigma is None else self.sigma
        )
        return None, Observation(mean + sigma * stream.normal(), NormalLaw(mean, sigma**2))
