"""The base classes of bandits that need the losses' range, or else their Gaussian noise."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Bandit, InputError, NoBound, Setting, Tuned, field
from regretlab._learners.gaussian import arm_deviation, clipping_margin, has_gaussian_noise
from regretlab._learners.schedules import Tunable, left_to_theory, rate_at
from regretlab._maths.value import Number, Numeric


class Ranged(Bandit, kw_only=True):
    """A bandit with a `loss_range`. It is the regime's in `simulate`, and [0, 1] outside it."""

    loss_range: Any = field(default=None, static=True, vector=True)

    @property
    def _low(self) -> Numeric:
        return 0.0 if self.loss_range is None else self.loss_range[0]

    @property
    def _width(self) -> Numeric:
        return 1.0 if self.loss_range is None else self.loss_range[1] - self.loss_range[0] or 1.0

    def _unit(self, loss: jax.Array) -> jax.Array:
        """Return the loss scaled so that its range is [0, 1]."""
        return (loss - self._low) / self._width

    def _with_range(self, setting: Setting) -> Self:
        """Return a copy with the range that was given, or else with the regime's."""
        loss_range = Setting.checked_range(self.loss_range) or setting.loss_range
        if loss_range is None:
            name = type(self).__name__
            raise InputError(
                f"{name} needs the range of the losses, which this regime does not state: "
                f"give one, as in {name}(loss_range=(0, 1))"
            )
        return self._replace(loss_range=loss_range)

    def _covers_losses(self, setting: Setting) -> bool:
        """Return whether every loss is sure to be in this learner's range."""
        if not setting.bounded or setting.loss_range is None:
            return False
        low, high = setting.loss_range
        assumed_low, assumed_high = self.loss_range or (0, 1)
        return assumed_low <= low and high <= assumed_high

    def _check_guarantee(self, setting: Setting) -> None:
        """Raise `NoBound` if losses may leave the range, or if the comparator is a policy."""
        name = type(self).__name__
        if not self._covers_losses(setting):
            raise NoBound(f"the losses may leave {name}'s loss_range")
        if self.feedback_kind == "bandit" and setting.arms:
            raise NoBound(f"{name} ignores the context, so it cannot compete with policies")


class Averaging(Ranged, kw_only=True):
    """A bandit that tracks each arm's mean loss. With `sigma` it is Gaussian, and needs no range.

    `simulate` fills in `sigma` where the regime has Gaussian noise, unless `loss_range` is given.
    """

    sigma: Tunable = field(default=None, low=0, high=1e100, role="setting")

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        if not isinstance(self.sigma, Tuned):
            return {}
        return {"sigma": self._width / 2 if setting.noise is None else arm_deviation(setting)}

    def for_setting(self, setting: Setting) -> Self:
        learner = self._replace(loss_range=Setting.checked_range(self.loss_range))
        if learner.sigma is None and learner.loss_range is None and has_gaussian_noise(setting):
            learner = learner._replace(sigma=Tuned())
        if learner.sigma is None or (isinstance(learner.sigma, Tuned) and setting.noise is None):
            learner = learner._with_range(setting)
        return super(Averaging, learner).for_setting(setting)

    @property
    def _scale(self) -> Numeric:
        """The unit of a confidence width, on the scale of `_observed`."""
        return 1.0 if self.sigma is None else rate_at(self.sigma, 1)

    def _observed(self, loss: jax.Array) -> jax.Array:
        """Return the loss scaled to [0, 1], or as it is in the Gaussian form."""
        return self._unit(loss) if self.sigma is None else loss


class Estimating(Ranged, kw_only=True):
    """A bandit that divides a loss by its arm's probability, and so needs non-negative losses.

    One negative loss on an unlikely arm would give that arm all the weight. So for Gaussian noise
    `simulate` fills in `floor` and `scale`, unless `loss_range` is given. The floor lies far below
    every mean, and the scale is the root mean square of the worst arm's loss above the floor.
    """

    floor: Number = field(default=None, low=-1e150, high=1e150, role="setting")
    scale: Number = field(default=None, low=1e-150, high=1e150, role="setting")

    @property
    def _low(self) -> Numeric:
        return super()._low if self.floor is None else self.floor

    @property
    def _width(self) -> Numeric:
        return super()._width if self.scale is None else self.scale

    def _above_low(self, loss: jax.Array) -> jax.Array:
        """Return the loss measured from the lower end of its range, or from the floor."""
        return loss - self._low if self.floor is None else jnp.maximum(loss - self.floor, 0)

    def _unit(self, loss: jax.Array) -> jax.Array:
        return self._above_low(loss) / self._width

    def for_setting(self, setting: Setting) -> Self:
        learner, pair = self, (self.floor, self.scale)
        given = any(value is not None for value in pair)
        if given and (any(map(left_to_theory, pair)) or self.loss_range is not None):
            raise InputError(
                f"{type(self).__name__} takes numbers for both floor and scale, or a loss_range"
            )
        if not given and self.loss_range is None and setting.mean_range is not None:
            least, greatest = setting.mean_range
            floor = least - clipping_margin(setting)
            scale = np.hypot(greatest - floor, np.asarray(setting.noise))
            learner = self._replace(floor=floor, scale=np.where(scale > 0, scale, 1.0))
        elif not given:
            learner = self._with_range(setting)
        return super(Estimating, learner).for_setting(setting)

    def _covers_losses(self, setting: Setting) -> bool:
        return self.floor is None and super()._covers_losses(setting)
