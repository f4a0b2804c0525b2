"""The experts' risks over time, with experts that are alike counted once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from regretlab.theory._arithmetic import Floats, log
from regretlab.theory._risk.noise import Noise, half_width

Integers = NDArray[np.int64]


class NoCurve(Exception):
    """Raised when a theoretical curve cannot be computed. The message says why."""


class Schedule(NamedTuple):
    """The value scale·t^−power in round t. A constant has power 0."""

    scale: float
    power: float = 0.0

    def __call__(self, t: ArrayLike) -> Floats:
        return self.scale * np.asarray(t, float) ** -self.power


@dataclass(frozen=True)
class Experts:
    """Groups of experts that have the same risks and prior weight.

    Time is cut into segments. In each, one expert leads with the risk `leading`, and the others
    have their `usual` risks. An expert that ever leads is a group by itself.
    """

    sizes: Floats  # [groups], how many experts each has
    prior: Floats  # [groups], the weight of each one of them
    usual: Floats  # [groups]
    leading: float
    starts: Integers  # [segments], the first round of each, from 1
    leaders: Integers  # [segments], a group
    noise: Noise

    @classmethod
    def grouped(
        cls,
        usual: Floats,
        leading: float,
        starts: Integers,
        leaders: Integers,
        noise: Noise,
        prior: Floats,
    ) -> Self:
        """Group the experts, given `usual` and `prior` for each, and the expert that leads."""
        identity = np.zeros(len(usual))
        identity[leaders] = 1 + leaders
        traits = np.stack([identity, usual, prior / prior.sum()], axis=1)
        groups, group_of, sizes = np.unique(traits, axis=0, return_inverse=True, return_counts=True)
        changes = np.diff(leaders, prepend=-1) != 0
        leaders = group_of.ravel()[leaders[changes]]
        _, usual, prior = groups.T
        return cls(sizes.astype(float), prior, usual, leading, starts[changes], leaders, noise)

    def segment(self, t: Integers | int) -> Integers:
        """Return the index of the segment that holds each of the rounds t."""
        return np.searchsorted(self.starts, t, "right") - 1

    def risks(self, t: Integers | int) -> Floats:
        """Return the risks [..., groups] in rounds t."""
        leads = self.leaders[self.segment(t)][..., None] == np.arange(len(self.sizes))
        return np.where(leads, self.leading, self.usual)

    def gaps(self, t: Integers | int) -> Floats:
        """Return each risk less the least [..., groups] in rounds t."""
        risks = self.risks(t)
        return risks - risks.min(-1, keepdims=True)

    def best(self, t: Integers | int) -> Integers:
        """Return the group with the least risk in rounds t, and of ties the largest prior."""
        return np.where(self.gaps(t) == 0, self.prior, -1).argmax(-1)

    @cached_property
    def widest_gap(self) -> float:
        return float(np.ptp(self.risks(1)))

    def totals(self, seen: Integers) -> "Totals":
        """Return the laws [..., groups] of the experts' total losses over `seen` rounds."""
        ends = np.append(self.starts[1:], np.iinfo(np.int64).max) - 1
        led = np.zeros((len(seen), len(self.sizes)))
        for group in np.unique(self.leaders[self.usual[self.leaders] != self.leading]):
            is_leader = self.leaders == group
            lengths = np.minimum(ends[is_leader], seen.max()) - self.starts[is_leader] + 1
            done = np.searchsorted(self.starts[is_leader], seen, "right")
            unplayed = np.maximum(np.minimum(ends[is_leader], seen.max())[done - 1] - seen, 0)
            led[:, group] = np.where(done > 0, np.cumsum(lengths)[done - 1] - unplayed, 0)
        usual, log_prior = (np.broadcast_to(x, led.shape) for x in (self.usual, log(self.prior)))
        return Totals(usual, seen[:, None] - led, led, log_prior, self.leading, self.noise)


class Totals(NamedTuple):
    """The laws of total losses, each with some rounds at a usual risk and some at the leading."""

    usual: Floats
    rounds_usual: Floats
    rounds_leading: Floats
    log_prior: Floats
    leading: float
    noise: Noise

    def pick(self, index: Any) -> "Totals":
        """Return these totals with `index` applied to each array."""
        usual, rounds_usual, rounds_leading, log_prior = (array[index] for array in self[:4])
        return Totals(usual, rounds_usual, rounds_leading, log_prior, self.leading, self.noise)

    @property
    def mean(self) -> Floats:
        """The mean total, minus that of an expert who leads throughout."""
        return self.rounds_usual * (self.usual - self.leading)

    @property
    def variance(self) -> Floats:
        usual, leading = map(self.noise.variance, (self.usual, np.array(self.leading)))
        return self.rounds_usual * usual + self.rounds_leading * leading

    @property
    def reach(self) -> Floats:
        """The largest distance of a total of uniform losses from its mean."""
        usual, leading = map(half_width, (self.usual, np.array(self.leading)))
        return self.rounds_usual * usual + self.rounds_leading * leading

    def cumulant(self, z: Any) -> Any:
        """Return ln E exp(z·(total − its mean))."""
        cumulant = self.rounds_usual * self.noise.cumulant(self.usual, z)
        if self.rounds_leading.any():
            return cumulant + self.rounds_leading * self.noise.cumulant(self.leading, z)
        return cumulant


def blocks(experts: Experts, t: Integers, most: int = 4096) -> tuple[Integers, Integers]:
    """Cut the rounds up to the last of t into blocks, and return their first and last rounds.

    A block lies within one segment, and each of t ends one. Blocks are single rounds at the start
    of a segment, where a curve is steep, and then grow geometrically.
    """
    starts = experts.starts[experts.starts <= t.max()]
    longest = np.diff(starts, append=t.max() + 1).max()
    count = min(int(50 * np.log(longest)), most // len(starts)) + 1
    offsets = np.unique(np.geomspace(1, longest, count).astype(np.int64)) - 1
    lengths = np.diff(starts, append=t.max() + 1)[:, None]
    first = np.union1d((starts[:, None] + offsets)[offsets < lengths], t[t < t.max()] + 1)
    return first, np.append(first[1:] - 1, t.max())
