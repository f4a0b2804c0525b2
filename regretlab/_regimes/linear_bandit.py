"""Arms whose mean losses are linear in their features."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.value import Number, Vector

_LENGTH_TOLERANCE = 1e-6
_DEFAULT_ARMS = 10


class LinearBandit(Regime):
    """A linear bandit problem, in which an arm with features x loses θ·x plus Gaussian noise.

    Of the built-in learners, only `LinUCB` sees the features.

    Attributes:
        theta: the coefficients θ [d].
        arms: the number of arms; 10 by default. Every round gives each arm new features, uniform on
            the unit sphere. So measure `pseudo_regret`, and not `regret` against one arm.
        features: in place of `arms`, features [arms, d] that are the same in every round. Each
            arm's must have length at most 1.
        noise: the standard deviation of the noise; 0.1 by default.
    """

    theta: Vector = field(low=-1e100, high=1e100, ndim=1)
    arms: int | None = field(default=None, low=1)
    features: Vector = field(default=None, ndim=2)
    noise: Number = field(default=0.1, low=0, high=1e100)

    feedback_kinds = ("full", "bandit", "linear")
    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        if self.theta is None or self.theta.ndim != 1 or not self.theta.size:
            raise InputError(f"LinearBandit.theta must have shape [d], not {np.shape(self.theta)}")
        if self.arms is not None and self.features is not None:
            raise InputError("LinearBandit takes arms or features, and not both")
        if self.features is not None:
            self._check_features()
        norm = float(np.linalg.norm(self.theta))
        setting = Setting(
            rounds=rounds,
            experts=(self.arms or _DEFAULT_ARMS) if self.features is None else len(self.features),
            dimension=len(self.theta),
            norm=norm,
        )
        return setting.with_gaussian_noise(self.noise, -norm, norm, self.features is not None)

    def _check_features(self) -> None:
        if self.features.shape[1:] != self.theta.shape or not self.features.size:
            raise InputError(
                f"LinearBandit.features must have shape [arms, {len(self.theta)}], to match theta, "
                f"not {self.features.shape}"
            )
        lengths = np.linalg.norm(self.features, axis=1)
        if (wrong := ~(lengths <= 1 + _LENGTH_TOLERANCE)).any():
            raise InputError(
                f"LinearBandit.features must be no longer than 1, but arm {wrong.argmax()}'s have "
                f"length {lengths[wrong.argmax()]:g}: scale them down, and theta up"
            )

    def draw(self, memory: None, key: jax.Array, t: jax.Array) -> tuple[None, Round]:
        stream = Stream.of(key)
        if self.features is not None:
            features = jnp.asarray(self.features, float)
        else:
            features = stream.branch(0).normal((self.arms or _DEFAULT_ARMS, len(self.theta)))
            features *= jax.lax.rsqrt((features**2).sum(1, keepdims=True))
        risks = features @ jnp.asarray(self.theta, float)
        losses = risks + self.noise * stream.normal(risks.shape)
        return None, Round(losses, risks, context=features)
