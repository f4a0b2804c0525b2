"""Outcomes of 0 or 1."""

import jax

from regretlab import InputError, Loss, Stream, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.processes.laws import BernoulliLaw
from regretlab._regimes.processes.process import Observation
from regretlab._regimes.processes.segments import Segmented


class Bernoulli(Segmented):
    """Independent outcomes of 0 or 1, as a process for `Prediction`.

    Attributes:
        mean: the probability of 1; 0.5 by default. A sequence is swept.
        means: in place of `mean`, a probability [segments] for each segment of the run.
        times: the first round of each segment after the first; by default the segments are equal.
    """

    mean: Number = field(default=None, low=0, high=1)
    means: Vector = field(default=None, low=0, high=1, ndim=1)

    outcome_range = (0.0, 1.0)

    _keeps_range = True

    def _schedules(self) -> dict[str, Array | None]:
        return {"means": self.means}

    def _check(self, rounds: int, burn_in: int, loss: Loss) -> None:
        self._check_one_or_many("mean", "means")
        if loss.name == "percentage":
            raise InputError("percentage loss divides by the outcome, which Bernoulli makes 0")
        super()._check(rounds, burn_in, loss)

    def _observe(
        self, state: None, stream: Stream, t: jax.Array, rounds: jax.Array
    ) -> tuple[None, Observation]:
        mean = self._value_in_round(self.means, t, rounds, 0.5 if self.mean is None else self.mean)
        law = BernoulliLaw(mean, mean * (1 - mean))
        return None, Observation(stream.bernoulli(mean).astype(float), law)
