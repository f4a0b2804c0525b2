"""The protocols of the convex game: a point, a convex loss, and its gradient there."""

import math
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._maths.value import State
from regretlab._protocol.domain import Domain
from regretlab._protocol.learner import Feedback, Learner, View
from regretlab._protocol.overrides import refuse
from regretlab._protocol.parameters import list_values
from regretlab._protocol.regime import _EXTENT, Extent, Regime
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import Stream, key_of, lent_key
from regretlab._util.context import temporarily_set
from regretlab._util.errors import InputError, blame


class ConvexLearner(Learner):
    """A rule for choosing points of a convex set, written for one round of one run.

    Declare parameters as annotated fields, and write `learn` with JAX. If the state is more than
    the point to play, write `init` and `play` too.
    """

    feedback_kind: ClassVar[str] = "gradient"
    bound_needs_range: ClassVar[bool] = False
    on_simplex: ClassVar[bool] = False

    def init(self, domain: Any) -> State:
        """The state before round 1."""
        return domain.centre

    def play(self, state: State, view: View) -> jax.Array:
        """A point of `view.domain`."""
        return state

    def learn(self, state: State, feedback: Feedback) -> State:
        """The state after seeing `feedback.gradient`, which was taken at `feedback.point`."""
        raise NotImplementedError("a convex learner must define learn(self, state, feedback)")

    # Games call the methods below.

    @classmethod
    def _learn_method(cls) -> str:
        return "learn"

    def _play(self, state: State, view: View) -> jax.Array:
        with blame(self, "play"):
            return jnp.asarray(self.play(state, view))


class ConvexRegime(Regime):
    """A source of convex losses, written for one round of one run.

    Give it a `domain`, as a field or a property, and write `loss` and either `sample` or `draw`
    with JAX. These draw a row: any pytree of arrays that `loss` reads. The rest is optional.

    Tuning and bounds read three more attributes, which hold for every row and all of the domain:
    `gradient_norm`, a length that no gradient exceeds; `strong_convexity`; and `exp_concavity`.
    A subclass with another `loss` inherits neither of the last two, nor its parent's `risk`.
    """

    feedback_kinds: ClassVar[tuple[str, ...]] = ("gradient",)
    _adaptive: ClassVar[bool] = True  # a gradient depends on the point

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        remedy = "a convex game has no experts: write risk(self, x, row) and target(self, row)"
        for name in ("risks", "excess_risk"):
            refuse(cls, name, remedy)

    def loss(self, x: jax.Array, row: Any) -> jax.Array:
        """One number, convex in the point x [dimension]."""
        raise NotImplementedError("a convex regime must define loss(self, x, row)")

    def sample(self, key: jax.Array, t: jax.Array) -> Any:
        """The row of round t = 1, 2, …, drawn with a key that is this round's own."""
        raise NotImplementedError("a convex regime must define sample(self, key, t) or draw")

    def draw(self, memory: Any, key: jax.Array, t: jax.Array) -> tuple[Any, Any]:
        """`sample`, for a regime with memory: (next memory, row)."""
        return memory, self.sample(key, t)

    def target(self, row: Any) -> jax.Array | None:
        """The point that this round's loss is compared with, for `dynamic_regret`."""
        return None

    def risk(self, x: jax.Array, row: Any) -> jax.Array | None:
        """The expected loss of x given the past. Its excess is over that of the target."""
        return None

    def checked_loss(self, x: jax.Array, row: Any) -> jax.Array:
        """`loss`, in the type of x. Any fault in it is an `InputError` that names the cause."""
        with blame(self, "loss"):
            value = jnp.asarray(self.loss(x, row))
        if value.shape or jnp.iscomplexobj(value):
            raise InputError(
                f"{type(self).__name__}.loss must return a scalar, one real number, not "
                f"{value.dtype} of shape {value.shape}: sum it, or take its entry"
            )
        return value.astype(x.dtype)

    # On the host, where numeric fields are arrays over the cells of the sweep.

    def rows(self) -> Any:
        """All the rows, with the rounds first, if every run meets the same ones."""
        return None

    def setting_for(self, rounds: int) -> Setting:
        domain, name = getattr(self, "domain", None), type(self).__name__
        if not isinstance(domain, Domain):
            raise InputError(f"{name}.domain must be a Ball, Box or Simplex, not {domain!r:.80}")
        domain._check()
        norm = self._stated("gradient_norm", math.inf) or math.inf
        strong, concavity = (
            self._stated(name, 0.0) if self._describes_loss(name) else 0.0
            for name in ("strong_convexity", "exp_concavity")
        )
        concavity, known = max(concavity, strong / norm**2), math.isfinite(norm)
        return Setting(
            rounds=rounds,
            experts=domain.dimension,  # type: ignore[attr-defined]
            loss_range=(-norm, norm) if known else None,
            adaptive=True,
            bounded=known,
            domain=domain,
            gradient_norm=norm,
            strong_convexity=strong,
            # Hazan, Introduction to Online Convex Optimization, 2nd edition, lemma 4.3
            curvature=float(min(1 / (norm * domain.diameter), concavity) / 2),  # type: ignore[attr-defined]
        )

    @classmethod
    def _describes_loss(cls, name: str) -> bool:
        """Return whether an attribute was stated for this class's `loss`, and not a parent's."""
        if name in cls._specs or not hasattr(cls, name) or "loss" in cls._specs:
            return True
        return getattr(cls._stated_by(name), "loss", cls.loss) in (cls.loss, ConvexRegime.loss)

    def _stated(self, name: str, otherwise: float) -> float:
        value = getattr(self, name, None)
        if value is None:
            return otherwise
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

    def _start(self, stream: Stream, extent: Extent) -> Any:
        with blame(self, "start"), temporarily_set(_EXTENT, extent):
            return jax.tree.map(jnp.asarray, self.start(key_of(stream)))

    def _draw(self, memory: Any, stream: Stream, t: jax.Array, extent: Extent) -> tuple[Any, Any]:
        with (
            blame(self, self._draw_method()),
            temporarily_set(_EXTENT, extent),
            lent_key(stream) as key,
        ):
            later, row = self.draw(memory, key, t)
            return self.carried(memory, later, "draw"), jax.tree.map(jnp.asarray, row)
