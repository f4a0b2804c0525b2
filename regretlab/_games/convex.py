"""The learner plays a point of a convex set, pays a convex loss, and sees the gradient there.

A forecaster plays the simplex, and takes the gradient for its experts' losses. Quadratic losses add
up to one quadratic, which is minimised at each checkpoint. All of a seed's cells share that work.
"""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._games.comparators.best_point import Best, Quadratic, best_point
from regretlab._games.comparators.degree import degree
from regretlab._games.scored import ILLEGAL_MOVE, AssumedRange, ScoredGame, cast_floats
from regretlab._maths.value import State, Vector
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.game import Labels
from regretlab._protocol.learner import Feedback, Learner, View
from regretlab._protocol.parameters import field
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import DATA, seed_stream
from regretlab._util.errors import InputError, blame

MOST_QUADRATIC = 128  # dimensions: a round costs d², and a checkpoint d³ or more
_ROUNDINGS = 64


class Score(NamedTuple):
    """Running totals in float64. None marks one not kept."""

    loss: jax.Array
    tangents: jax.Array  # Σ gradient·x
    gradients: jax.Array  # [dimension], their sum
    extremes: Any  # the greatest ‖gradient‖²; for a forecaster, of −gradient and of gradient
    quadratic: Quadratic | None
    targets_loss: jax.Array
    target: jax.Array  # the last one
    path_length: jax.Array
    pseudo_regret: jax.Array
    metrics: tuple[State, ...]


class Carry(NamedTuple):
    state: State
    score: Score


class ConvexGame(ScoredGame):
    """Attributes:
    shape: of the losses: "linear", "quadratic" or "curved".
    best: for curved losses on given rows, the `Best` at the horizon.
    """

    regime: Any
    shape: str = "curved"
    best: Vector = field(default=None, vector=True)

    labels: ClassVar[Labels] = {
        "loss": ((), "total loss"),
        "regret": ((), "regret"),
        "regret_gap": ((), "most that regret can be too low by"),
        "linearized_regret": ((), "linearized regret"),
        "dynamic_regret": ((), "dynamic regret"),
        "path_length": ((), "length of the targets' path"),
        "excess_risk": ((), "excess risk"),
        "pseudo_regret": ((), "pseudo-regret"),
        "risk": ((), "risk"),
        "point": (("coordinate",), "point"),
        "_loss_span": (("_end",), ""),
        "_unsolved": ((), ""),
    }

    @classmethod
    def of(cls, setting: Setting, budgets: tuple[int, ...], **fields: Any) -> Self:
        if isinstance(fields["learner"], Forecaster) and not setting.domain.is_simplex:
            raise InputError(
                f"{fields['name']} weights experts, so it can play a Simplex but not a "
                f"{type(setting.domain).__name__}: use a learner such as OGD"
            )
        game = super().of(setting, budgets, **fields)
        one_run = game._replace(regime=game.regime.first_cell(), seed=np.uint64(0))
        with jax.enable_x64(True):
            power = one_run._degree()
        if power <= 1 or (power == 2 and setting.experts <= MOST_QUADRATIC):
            return game._replace(shape="quadratic" if power == 2 else "linear")
        return game._replace(best=one_run._best(1))

    @classmethod
    def watch(cls, learner: Learner, setting: Setting) -> AssumedRange:
        missing = "a loss or gradient that is NaN or infinite"
        if isinstance(learner, Forecaster):
            low, high = setting.loss_range or (-math.inf, math.inf)
            words = f"a gradient's coordinate left the range that was assumed, [{low:g}, {high:g}]"
            return AssumedRange(low, high, words, missing)
        norm = setting.gradient_norm
        words = f"a gradient was longer than was assumed, {norm:g}: give a larger gradient_norm"
        return AssumedRange(-norm, norm, words, missing)

    @property
    def solves(self) -> bool:
        """Whether the best fixed point at the horizon is sought."""
        return self.shape != "curved" or self.best is not None

    def from_round(self, first: int) -> Self:
        if self.best is None:
            return self
        best = jax.tree.map(lambda leaf: leaf[..., 0, 0], self)._best(first)
        return self._replace(best=best[:, None, None])

    def _degree(self) -> float:
        row = jax.eval_shape(lambda: self.draw(self.start_data(), jnp.ones((), int))[1])
        return degree(self.regime.checked_loss, np.zeros(self.experts), row)

    def _best(self, first: int) -> Any:
        with blame(self.regime, "rows"):
            rows = jax.tree.map(lambda x: x[first - 1 : self.rounds], self.regime.rows())
        return None if rows is None else np.array(best_point(self.regime, rows), float)

    def start(self) -> tuple[Any, Carry]:
        argument = self.experts if isinstance(self.learner, Forecaster) else self._domain()
        return self.start_data(), Carry(self.first_state(argument), self.initial_score())

    def draw(self, memory: Any, t: jax.Array) -> tuple[Any, Any]:
        stream = seed_stream(self.seed, DATA).branch(t)
        return self.regime._draw(memory, stream, t, self.extent)

    def initial_score(self) -> Any:
        zero, zeros = jnp.zeros(()), jnp.zeros(self.experts)
        return Score(
            loss=zero,
            tangents=zero,
            gradients=zeros,
            extremes=(zero - jnp.inf,) * (2 if isinstance(self.learner, Forecaster) else 1),
            quadratic=Quadratic.zero(self.experts) if self.shape == "quadratic" else None,
            targets_loss=zero,
            target=zeros,
            path_length=zero,
            pseudo_regret=zero,
            metrics=tuple(metric._init(self.experts) for metric in self.metrics),
        )

    def act(self, carry: Carry, data: Any, t: jax.Array) -> tuple[Carry, Feedback]:
        view = self.view(t, domain=self._domain())
        point = self.rounded_learner._play(self.current(carry.state), view)
        if point.shape != (self.experts,):
            raise InputError(
                f"{self.name} must play a point of shape ({self.experts},), not {point.shape}"
            )
        point, regime = point.astype(self.dtype), cast_floats(self.regime, self.dtype)
        with blame(regime, "loss"):
            paid, gradient = jax.value_and_grad(regime.checked_loss)(
                point, cast_floats(data, self.dtype)
            )
        feedback = Feedback(None, None, paid, view=view, point=point, gradient=gradient)
        score = self._against_targets(self._scored(carry.score, feedback, data), point, data, t)
        score = score._replace(metrics=self._metered(score.metrics, feedback))
        if isinstance(self.learner, Forecaster):
            feedback = feedback._replace(losses=gradient, weights=point, paid=point @ gradient)
        kept = self.learner._kept_for_feedback(self.current(carry.state))
        return carry._replace(score=score), feedback._replace(state=kept)

    def measure(self, carry: Carry, data: Any, t: jax.Array) -> dict[str, jax.Array]:
        (_, score), feedback = self._replace(checked=True).act(carry, data, t)
        lowest = score.gradients @ self.regime.domain.least_linear(score.gradients)
        found = {"loss": score.loss, "linearized_regret": score.tangents - lowest}
        found |= {"_loss_span": self._span(score), **self._regret(score, found, t)}
        optional = {"point": feedback.point.astype(float)}
        if self._target(data) is not None:
            found["dynamic_regret"] = score.loss - score.targets_loss
            found["path_length"] = score.path_length
            if (risks := self._risks(optional["point"], data)) is not None:
                found |= {"excess_risk": risks[0] - risks[1], "pseudo_regret": score.pseudo_regret}
                optional["risk"] = risks[0]
        return found | self.recorded(optional, score.metrics) | self.observations(carry.state)

    def _domain(self) -> Any:
        return cast_floats(self.regime.domain, self.dtype)

    def _metered(self, states: tuple[State, ...], feedback: Feedback) -> tuple[State, ...]:
        """No metric is shown `losses`, so one that is about experts fails and does not mislead."""
        wide = cast_floats(feedback._replace(view=View()), float)._replace(view=feedback.view)
        try:
            return tuple(own._update(x, wide) for own, x in zip(self.metrics, states, strict=True))
        except InputError as error:
            raise InputError(
                f"{error}. A convex game has no experts: its metrics read feedback.point, "
                ".gradient and .paid"
            ) from error.__cause__

    def _scored(self, score: Score, feedback: Feedback, row: Any) -> Score:
        point, gradient, paid = feedback.point, feedback.gradient, feedback.paid
        sizes = [gradient @ gradient]
        if isinstance(self.learner, Forecaster):
            sizes = [-gradient.min(), gradient.max()]
        finite = abs(paid) + sum(map(abs, sizes)) < jnp.inf
        legal = jnp.array(True)
        if self.checked:
            legal = feedback.view.domain.contains(point) & (score.loss != ILLEGAL_MOVE)
        # Only the first fault is marked, as a bad point spoils the loss and a bad loss the point.
        seen = (jnp.where(legal, jnp.where(finite, size, jnp.nan), 0) for size in sizes)
        return score._replace(
            loss=jnp.where(legal, score.loss + paid, ILLEGAL_MOVE),
            tangents=score.tangents + point @ gradient,
            gradients=score.gradients + gradient,
            extremes=tuple(map(jnp.maximum, score.extremes, seen)),
            quadratic=score.quadratic and score.quadratic.plus(self.regime, row),
        )

    def _against_targets(self, score: Score, point: jax.Array, row: Any, t: jax.Array) -> Score:
        if (target := self._target(row)) is None:
            return score
        if (risks := self._risks(point.astype(float), row)) is not None:
            score = score._replace(pseudo_regret=score.pseudo_regret + (risks[0] - risks[1]))
        step = jnp.where(t > 1, jnp.linalg.norm(target - score.target), 0)
        return score._replace(
            targets_loss=score.targets_loss + self.regime.checked_loss(target, row),
            target=target,
            path_length=score.path_length + step,
        )

    def _target(self, row: Any) -> jax.Array | None:
        with blame(self.regime, "target"):
            target = self.regime.target(row)
            return None if target is None else jnp.asarray(target, float).reshape(self.experts)

    def _risks(self, point: jax.Array, row: Any) -> list[jax.Array] | None:
        """Of the point and of the target."""
        if not self.regime._describes_loss("risk"):
            return None
        with blame(self.regime, "risk"):
            risks = [self.regime.risk(x, row) for x in (point, self._target(row))]
            return None if risks[0] is None else [jnp.asarray(x, float).reshape(()) for x in risks]

    def _regret(self, score: Score, found: dict[str, jax.Array], t: jax.Array) -> dict[str, Any]:
        best, tried = Best(jnp.nan, jnp.nan, False), jnp.array(self.shape != "curved")
        if self.shape == "linear":
            best = Best(score.loss - found["linearized_regret"], 0.0, True)
        elif score.quadratic is not None:
            best = score.quadratic.least(self.regime.domain)
        elif self.best is not None:
            best, tried = Best(self.best[0], self.best[1], self.best[2] > 0), t == self.rounds
        return {
            "regret": jnp.where(tried & best.solved, score.loss - best.loss, jnp.nan),
            "regret_gap": jnp.where(tried, best.gap, jnp.nan),
            "_unsolved": (tried & jnp.logical_not(best.solved)).astype(float),
        }

    def _span(self, score: Score) -> jax.Array:
        """What `watch` gives the range of, less what rounding may have added."""
        ends = jnp.stack(score.extremes * 2)[:2]
        ends = ends if isinstance(self.learner, Forecaster) else jnp.sqrt(ends)
        ends -= _ROUNDINGS * jnp.finfo(self.dtype).eps * abs(ends).max()
        return ends * jnp.array([-1, 1])
