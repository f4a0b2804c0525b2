"""Loss functions of (action, outcome)."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from regretlab._maths.value import Field, Numbers, Numeric
from regretlab._protocol.parameters import Parameters, field
from regretlab._util.errors import InputError, blame, unknown


class Loss(Parameters):
    """The base class of loss functions of (action, outcome).

    Write `__call__` with JAX. The other methods state what is known about the loss, for tuning and
    bounds. Declare any parameter with `field(static=True)`, since it sets the range of the losses.
    A subclass that changes the function does not inherit its parent's slope or curvature.

    Attributes:
        name: the name by which a regime's `loss` takes a built-in loss, or "pinball" or "function".
        convex: whether the loss is convex in the action; True by default.

    Example:
        >>> import regretlab as rl
        >>> float(rl.Loss.of("square")(0.5, 2.0))
        2.25
    """

    name: ClassVar[str] = ""
    convex: ClassVar[bool] = True
    _claims: ClassVar[tuple[str, ...]] = ("name", "slope", "exp_concavity", "gradient_width")

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        for name in cls._traced_names:
            raise InputError(
                f"{cls.__name__}.{name} sets the losses' range, so declare it with "
                "rl.field(static=True). It can still be swept"
            )

    @staticmethod
    def of(loss: object) -> "Loss":
        """Return the `Loss` for a name, a `Loss`, or a JAX function of one action and outcome.

        The names are "square", "absolute", "log" and "percentage".
        """
        if isinstance(loss, Loss):
            return loss
        if isinstance(loss, str):
            if loss not in NAMED_LOSSES:
                raise unknown("loss", loss, NAMED_LOSSES)
            return NAMED_LOSSES[loss]()
        if callable(loss):
            return FunctionLoss(loss)
        raise InputError(f"loss must be a name, a Pinball or a function, not {loss!r}")

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        """Return the loss of each action, elementwise."""
        raise NotImplementedError

    def slope(self, action: Numeric, outcome: Numeric) -> jax.Array:
        """Return the derivative of the loss with respect to a scalar action."""
        return jax.grad(self)(action, outcome)

    def exp_concavity(self, distance: float) -> float:
        """Return the largest β at which exp(−β·loss) is concave, or 0 if there is none.

        It need hold only where |action − outcome| ≤ `distance`.
        """
        return 0.0

    def gradient_width(self, span: float) -> float | None:
        """Return the most that slope·advice can differ between experts, or None if unknown.

        Advice and outcomes lie in one interval of length `span`.
        """
        return None


class Square(Loss):
    name = "square"

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.square(action - outcome)

    def exp_concavity(self, distance: float) -> float:
        return 1 / (2 * distance**2) if distance else 0.0

    def gradient_width(self, span: float) -> float:
        return 2 * span**2


class Absolute(Loss):
    name = "absolute"

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.abs(action - outcome)

    def slope(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.sign(action - outcome)

    def gradient_width(self, span: float) -> float:
        return span


class Percentage(Loss):
    name = "percentage"

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.abs((action - outcome) / outcome)

    def slope(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.sign(action - outcome) / jnp.abs(outcome)


class Log(Loss):
    """The log loss, for which the action is the probability that the outcome is 1."""

    name = "log"

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        if_one = jnp.log(jnp.where(outcome == 0, 1, action))
        if_zero = jnp.log1p(-jnp.where(outcome == 1, 0, jnp.minimum(action, 1)))
        return -outcome * if_one - (1 - outcome) * if_zero

    def exp_concavity(self, distance: float) -> float:
        return 1.0


class Pinball(Loss):
    """The pinball loss (1[y < a] − τ)(a − y), for predicting a quantile of y with an action a.

    Attributes:
        tau: the level τ, in [0, 1]. The action with least expected loss is the outcome's
            τ-quantile.
    """

    name = "pinball"

    # Static, as it sets the losses' range.
    tau: Field[Numbers, float] = field(low=0, high=1, static=True)

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return Pinball.slope(self, action, outcome) * (action - outcome)

    def slope(self, action: Numeric, outcome: Numeric) -> jax.Array:
        return jnp.where(outcome < action, 1.0 - self.tau, -1.0 * self.tau)

    def gradient_width(self, span: float) -> float:
        return max(self.tau, 1 - self.tau) * span


class FunctionLoss(Loss):
    """A user's function of one action and one outcome, which is not assumed to be convex."""

    function: Callable[[Any, Any], Any]
    name = "function"
    convex = False

    def __call__(self, action: Numeric, outcome: Numeric) -> jax.Array:
        with blame(self, getattr(self.function, "__name__", "function")):
            return jnp.vectorize(self.function)(action, outcome).astype(jnp.result_type(action))


NAMED_LOSSES = {kind.name: kind for kind in (Square, Absolute, Log, Percentage)}
