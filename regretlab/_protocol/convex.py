"""The base classes of learners and regimes for online convex optimisation."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._maths.value import Memory, PyTree, State
from regretlab._protocol.domain import Domain
from regretlab._protocol.learner import Feedback, Learner, View
from regretlab._protocol.overrides import refuse
from regretlab._protocol.parameters import list_values
from regretlab._protocol.regime import _EXTENT, Extent, Regime
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import Stream, key_of, paired_key
from regretlab._util.context import temporarily_set
from regretlab._util.errors import InputError, blame


class ConvexLearner(Learner):
    """The base class of rules that choose a point of a convex set and see the gradient there.

    Declare parameters as annotated fields, and write `learn` with JAX, for one round of one run. By
    default the state is the point to play, and starts at the domain's centre. If the state holds
    more than that, write `init` and `play` too.

    Example:
        >>> import regretlab as rl
        >>> class Descent(rl.ConvexLearner):
        ...     rate: float
        ...
        ...     def learn(self, point, feedback):
        ...         return feedback.view.domain.project(point - self.rate * feedback.gradient)
        >>> result = rl.simulate(Descent([0.1, 1.0]), rl.RandomLinear(rl.Ball(2)), rounds=100)
        >>> result.regret.dims
        ('rate', 'seed', 't')
    """

    feedback_kind: ClassVar[str] = "gradient"
    bound_needs_range: ClassVar[bool] = False
    on_simplex: ClassVar[bool] = False

    def init(self, domain: Any) -> State:
        """Return the state before round 1, given the `Ball`, `Box` or `Simplex` to play in."""
        return domain.centre

    def play(self, state: State, view: View) -> jax.Array:
        """Return the point [dimension] to play, which must lie in `view.domain`."""
        return state

    def learn(self, state: State, feedback: Feedback) -> State:
        """Return the state after seeing `feedback.gradient`, taken at `feedback.point`."""
        raise NotImplementedError("a convex learner must define learn(self, state, feedback)")

    # Games call the methods below.

    @classmethod
    def _learn_method(cls) -> str:
        return "learn"

    def _play(self, state: State, view: View) -> jax.Array:
        with blame(self, "play"):
            return jnp.asarray(self.play(state, view))


class ConvexRegime(Regime):
    """The base class of sources of convex losses.

    Give it a `domain`, as a field or a property. Then write `loss` and either `sample` or `draw`
    with JAX, for one round of one run. Those two return the round's row of data, which is any
    pytree of arrays that `loss` reads. The other methods are optional.

    Tuning and bounds read three optional attributes, which must hold for every row and throughout
    the domain: `gradient_norm`, a length that no gradient exceeds; `strong_convexity`; and
    `exp_concavity`. A subclass with another `loss` inherits neither of the last two, nor its
    parent's `risk`.
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("gradient",)
    _adaptive: ClassVar[bool] = True  # a gradient depends on the point

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        remedy = "a convex game has no experts: write risk(self, x, row) and target(self, row)"
        for name in ("risks", "excess_risk"):
            refuse(cls, name, remedy)

    def loss(self, x: jax.Array, row: PyTree) -> jax.Array:
        """Return the loss of the point x [dimension] on a row, as one number convex in x."""
        raise NotImplementedError("a convex regime must define loss(self, x, row)")

    def sample(self, key: jax.Array, t: jax.Array) -> PyTree:
        """Return the row of round t = 1, 2, …, given a JAX key for this round alone."""
        raise NotImplementedError("a convex regime must define sample(self, key, t) or draw")

    def draw(self, memory: Memory, key: jax.Array, t: jax.Array) -> tuple[Memory, PyTree]:
        """Return the next memory and the row of round t. Write this if the regime has memory."""
        return memory, self.sample(key, t)

    def target(self, row: PyTree) -> jax.Array | None:
        """Return the point that `dynamic_regret` compares this round with, or None."""
        return None

    def risk(self, x: jax.Array, row: PyTree) -> jax.Array | None:
        """Return the expected loss of x given the past, or None if it is not known.

        Excess risk is this less the risk of the round's `target`.
        """
        return None

    def checked_loss(self, x: jax.Array, row: PyTree) -> jax.Array:
        """Return `loss` in the dtype of x, and report any fault in it as an `InputError`."""
        with blame(self, "loss"):
            value = jnp.asarray(self.loss(x, row))
        if value.shape or jnp.iscomplexobj(value):
            raise InputError(
                f"{type(self).__name__}.loss must return a scalar, one real number, not "
                f"{value.dtype} of shape {value.shape}: sum it, or take its entry"
            )
        return value.astype(x.dtype)

    # The methods below run on the host, where numeric fields are arrays over a sweep's cells.

    def rows(self) -> PyTree:
        """Return all the rows, with the rounds first, or None unless every run has the same."""
        return None

    def setting_for(self, rounds: int) -> Setting:
        """Check the domain, and return the `Setting` of a run of this many rounds."""
        domain, name = getattr(self, "domain", None), type(self).__name__
        if not isinstance(domain, Domain):
            raise InputError(f"{name}.domain must be a Ball, Box or Simplex, not {domain!r:.80}")
        domain._check()
        norm = self._checked_attribute("gradient_norm", math.inf) or math.inf
        strong_convexity, concavity = (
            self._checked_attribute(name, 0.0) if self._describes_loss(name) else 0.0
            for name in ("strong_convexity", "exp_concavity")
        )
        concavity, is_bounded = max(concavity, strong_convexity / norm**2), math.isfinite(norm)
        return Setting(
            rounds=rounds,
            experts=domain.dimension,  # type: ignore[attr-defined]
            loss_range=(-norm, norm) if is_bounded else None,
            adaptive=True,
            bounded=is_bounded,
            domain=domain,
            gradient_norm=norm,
            strong_convexity=strong_convexity,
            # Hazan, Introduction to Online Convex Optimization, 2nd edition, lemma 4.3
            curvature=float(min(1 / (norm * domain.diameter), concavity) / 2),  # type: ignore[attr-defined]
        )

    @classmethod
    def _describes_loss(cls, name: str) -> bool:
        """Return whether an attribute was stated for this class's `loss`, and not a parent's."""
        if name in cls._specs or not hasattr(cls, name) or "loss" in cls._specs:
            return True
        return getattr(cls._stated_by(name), "loss", cls.loss) in (cls.loss, ConvexRegime.loss)

    def _checked_attribute(self, name: str, default: float) -> float:
        """Return an optional attribute, which must be one finite number of at least 0."""
        value = getattr(self, name, None)
        if value is None:
            return default
        if np.size(value) != 1 or not 0 <= (number := np.ravel(value)[0]) < math.inf:
            raise InputError(
                f"{type(self).__name__}.{name} must be one number, at least 0, not {value!r:.80}. "
                "To sweep it, or what it depends on, declare that with rl.field(static=True)"
            )
        return float(number)

    # Games call the methods below.

    def _setting(self, rounds: int) -> Setting:
        with blame(self, "setting_for"), temporarily_set(_EXTENT, Extent(rounds, 0)):
            for slot, value in list_values(self) if self.rows() is not None else ():
                if not slot.spec.vector and np.size(value) > 1:
                    raise InputError(
                        f"{slot.label} may move the best fixed point: to sweep it, declare it "
                        "with rl.field(static=True)"
                    )
            return self.setting_for(rounds)

    def _start(self, stream: Stream, extent: Extent) -> Memory:
        with blame(self, "start"), temporarily_set(_EXTENT, extent):
            return jax.tree.map(jnp.asarray, self.start(key_of(stream)))

    def _draw(
        self, memory: Memory, stream: Stream, t: jax.Array, extent: Extent
    ) -> tuple[Memory, PyTree]:
        with (
            blame(self, self._draw_method()),
            temporarily_set(_EXTENT, extent),
            paired_key(stream) as key,
        ):
            next_memory, row = self.draw(memory, key, t)
            return self.carried(memory, next_memory, "draw"), jax.tree.map(jnp.asarray, row)
