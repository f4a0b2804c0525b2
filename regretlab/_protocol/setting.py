"""What is known about a run before it starts."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from regretlab._maths.value import Array, Numeric
from regretlab._util.errors import InputError


class NoBound(Exception):
    """The exception that a learner's `bound` raises to say why no theorem applies."""


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The facts about a run that are known before it starts.

    A regime's `setting_for` returns one, and a learner reads it in `tuned`, `bound` and
    `for_setting`. Arrays in it broadcast over the cells of the sweep. Only `rounds` and `experts`
    are required. The defaults describe losses in [0, 1], of which nothing else is known.

    Attributes:
        rounds: the horizon n.
        experts: the number of experts q; for a growing pool, the number at the horizon.
        switches: the budget k, which is how often the comparator may switch experts.
        loss_range: the interval that the losses lie in, or their usual one if not `bounded`. It is
            None if they have no known scale, or if that differs between cells: see `usual_range`.
        bounded: whether every loss is sure to be in `loss_range`.
        binary: whether every loss is 0 or 1.
        noisy: whether every expert's loss is random in every round, so that rounding errors cannot
            add up systematically.
        adaptive: whether a round's losses may depend on the weights played in it.
        sleepers: whether a round may have experts that are not awake.
        advice: whether experts give advice, so that the learner pays the loss of its prediction.
        outcome_range: an interval that every outcome lies in, if one is known.
        gradient_width: with advice s, the most that ℓ′(a)·s_i can differ between experts in one
            round, or its usual value if not `bounded`. It is None if it has no known scale.
        convex: whether the loss of the mixed advice is at most the weighted mean of the losses.
        exp_concavity: the largest β at which exp(−β·loss) is concave in the action; 0 if none.
        cohort: for a growing pool, how many experts are born together.
        period: for a growing pool, the number of rounds between births.
        arms: the number of arms, if the experts are policies and not the arms themselves.
        gaps: each arm's mean loss less the least, as [..., arms], if the losses are IID.
        dimension: the number of features, if mean losses are linear in them.
        norm: the length of the vector of coefficients, in that case.
        noise: σ, the standard deviation of a loss about its mean, where the noise is Gaussian.
        mean_range: under Gaussian noise, the least and the greatest that a mean loss can be.
        fixed_means: under Gaussian noise, whether each expert's mean is the same in every round.
        gaussian: whether the losses are sure to be as `noise` and `mean_range` say.
        names: the experts' names.
        switch_times: the first round of each segment after the first, where all runs share them.
        leaders: the expert with the least risk in each segment, if that is known.
        delay: how many rounds late the feedback comes.
        update_every: for how many rounds the learner plays from the same state.
        domain: the set in which a convex game is played. `experts` is then its dimension, and
            `loss_range` contains the gradients' coordinates.
        gradient_norm: G, a length that no gradient exceeds; ∞ if none is known.
        strong_convexity: μ, where each loss less μ‖x‖²/2 is convex.
        curvature: γ, where each loss lies above its tangent by γ(gradient·step)²/2.
    """

    rounds: int
    experts: int
    switches: int = 0
    loss_range: tuple[float, float] | None = (0.0, 1.0)
    bounded: bool = True
    binary: bool = False
    noisy: bool | np.bool_ | Array = False
    adaptive: bool = False
    sleepers: bool = False
    advice: bool = False
    outcome_range: tuple[float, float] | None = None
    gradient_width: float | None = None
    convex: bool = True
    exp_concavity: float = 0.0
    cohort: int | None = None
    period: int | None = None
    arms: int | None = None
    gaps: np.ndarray | None = None
    dimension: int | None = None
    norm: Numeric | None = None
    noise: Numeric | None = None
    mean_range: tuple[Numeric, Numeric] | None = None
    fixed_means: bool = False
    gaussian: bool = False
    names: tuple[str, ...] | None = None
    switch_times: tuple[int, ...] = ()
    leaders: tuple[int, ...] | None = None
    delay: int = 0
    update_every: int = 1
    domain: Any = None
    gradient_norm: float = math.inf
    strong_convexity: float = 0.0
    curvature: float = 0.0

    @staticmethod
    def checked_range(loss_range: Any) -> tuple[float, float] | None:
        """Return a user's `loss_range` as two finite floats with low < high, or pass on None."""
        if loss_range is None:
            return None
        try:
            low, high = (float(end) for end in loss_range)
        except (TypeError, ValueError):
            low = high = math.nan
        if not -math.inf < low < high < math.inf:
            raise InputError(
                f"loss_range must be two finite numbers, low < high, not {loss_range!r}"
            )
        return low, high

    @property
    def staleness(self) -> float:
        """An upper bound on the mean number of past rounds whose feedback a play lacks."""
        return self.delay + (self.update_every - 1) / 2

    @property
    def peak(self) -> float:
        """The largest absolute value that a loss can have, or infinity if it is not bounded."""
        if self.loss_range is None or not self.bounded:
            return math.inf
        return max(map(abs, self.loss_range))

    @property
    def usual_range(self) -> tuple[Numeric, Numeric]:
        """The interval that defaults are tuned for, which is `loss_range` if there is one.

        Gaussian losses have none. Their interval holds every mean and is at least σ long, and of
        all the shortest such intervals it is the one that starts nearest to 0. Multiplying the
        losses by a number therefore multiplies the interval by that number.
        """
        if self.loss_range is not None:
            return self.loss_range
        if self.mean_range is None or self.noise is None:
            raise InputError(
                "these losses have no known range to tune for: "
                "give the forecaster's parameters, or give the regime a "
                + ("loss_range" if self.domain is None else "gradient_norm")
            )
        least, greatest = self.mean_range
        low = np.minimum(np.maximum(0.0, greatest - self.noise), least)
        return low, np.maximum(low + self.noise, greatest)

    @property
    def width(self) -> Any:
        """The length of `usual_range`: a float, or an array if it differs between cells."""
        low, high = self.usual_range
        return high - low or 1.0 if self.loss_range else np.where(high > low, high - low, 1.0)

    def with_gaussian_noise(
        self, sigma: Numeric, least: Numeric, greatest: Numeric, fixed_means: bool = False
    ) -> Self:
        """Return this setting for losses that are Gaussian about means from `least` to `greatest`.

        Each number may be an array over the cells.
        """
        setting = replace(self, loss_range=None, bounded=False, gaussian=True, noise=sigma)
        setting = replace(setting, mean_range=(least, greatest), fixed_means=fixed_means)
        low, high = map(np.unique, setting.usual_range)
        if low.size > 1 or high.size > 1:
            return setting
        return replace(setting, loss_range=(float(low[0]), float(high[0])))
