"""The convex game, in which the learner plays a point, pays a convex loss and sees its gradient.

A forecaster plays on the simplex, and takes the gradient for its experts' losses. Quadratic losses
add up to one quadratic, which is minimised at each checkpoint. All of a seed's cells share that
work.
"""

import math
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab._games.comparators.best_point import Best, Quadratic, best_point
from regretlab._games.comparators.degree import degree
from regretlab._games.scored import ILLEGAL_MOVE, AssumedRange, ScoredGame, cast_floats
from regretlab._maths.value import Memory, PyTree, State, Vector
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.game import Labels
from regretlab._protocol.learner import Feedback, Learner, View
from regretlab._protocol.parameters import field
from regretlab._protocol.setting import Setting
from regretlab._protocol.stream import DATA, seed_stream
from regretlab._util.errors import InputError, blame

# The most dimensions in which quadratics are summed: a round costs d², and a checkpoint d³ or more.
MOST_QUADRATIC = 128
_ROUNDINGS = 64  # how many rounding errors the size of a gradient may contain


class Score(NamedTuple):
    """A run's totals so far, in float64. A field is None if it is not being kept."""

    loss: jax.Array
    tangents: jax.Array  # Σ gradient·x
    gradients: jax.Array  # [dimension], their sum
    # The greatest ‖gradient‖²; or for a forecaster, the greatest of −gradient and of gradient.
    extremes: tuple[jax.Array, ...]
    quadratic: Quadratic | None
    targets_loss: jax.Array
    target: jax.Array  # of the last round
    path_length: jax.Array
    pseudo_regret: jax.Array
    metrics: tuple[State, ...]


class Carry(NamedTuple):
    state: State
    score: Score


class ConvexGame(ScoredGame):
    """Online convex optimisation, with regret against the best fixed point of the domain.

    Attributes:
        shape: what the losses are in x: "linear", "quadratic", or "curved" for anything else.
        best: for curved losses on given rows, the fields of the `Best` at the horizon.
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
            power = one_run._loss_degree()
        if power <= 1 or (power == 2 and setting.experts <= MOST_QUADRATIC):
            return game._replace(shape="quadratic" if power == 2 else "linear")
        return game._replace(best=one_run._solve_best_point(1))

    @classmethod
    def watch(cls, learner: Learner, setting: Setting) -> AssumedRange:
        missing = "a loss or gradient that is NaN or infinite"
        if isinstance(learner, Forecaster):
            low, high = setting.loss_range or (-math.inf, math.inf)
            message = (
                f"a gradient's coordinate left the range that was assumed, [{low:g}, {high:g}]"
            )
            return AssumedRange(low, high, message, missing)
        norm = setting.gradient_norm
        message = f"a gradient was longer than was assumed, {norm:g}: give a larger gradient_norm"
        return AssumedRange(-norm, norm, message, missing)

    @property
    def solves(self) -> bool:
        """Whether the best fixed point at the horizon can be computed."""
        return self.shape != "curved" or self.best is not None

    def from_round(self, first: int) -> Self:
        if self.best is None:
            return self
        best = jax.tree.map(lambda leaf: leaf[..., 0, 0], self)._solve_best_point(first)
        return self._replace(best=best[:, None, None])

    def _loss_degree(self) -> float:
        row = jax.eval_shape(lambda: self.draw(self.start_data(), jnp.ones((), int))[1])
        return degree(self.regime.checked_loss, np.zeros(self.experts), row)

    def _solve_best_point(self, first: int) -> np.ndarray | None:
        """Return the `Best` for the given rows from round `first` as an array, or None."""
        with blame(self.regime, "rows"):
            rows = jax.tree.map(lambda x: x[first - 1 : self.rounds], self.regime.rows())
        return None if rows is None else np.array(best_point(self.regime, rows), float)

    def start(self) -> tuple[Memory, Carry]:
        argument = self.experts if isinstance(self.learner, Forecaster) else self._domain()
        return self.start_data(), Carry(self.first_state(argument), self.initial_score())

    def draw(self, memory: Memory, t: jax.Array) -> tuple[Memory, PyTree]:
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

    def act(self, carry: Carry, data: PyTree, t: jax.Array) -> tuple[Carry, Feedback]:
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
        score = self._add_target(self._add_point(carry.score, feedback, data), point, data, t)
        score = score._replace(metrics=self._update_metric_states(score.metrics, feedback))
        if isinstance(self.learner, Forecaster):
            feedback = feedback._replace(losses=gradient, weights=point, paid=point @ gradient)
        played_state = self.learner._state_for_feedback(self.current(carry.state))
        return carry._replace(score=score), feedback._replace(state=played_state)

    def measure(self, carry: Carry, data: PyTree, t: jax.Array) -> dict[str, jax.Array]:
        (_, score), feedback = self._replace(checked=True).act(carry, data, t)
        lowest = score.gradients @ self.regime.domain.least_linear(score.gradients)
        variables = {"loss": score.loss, "linearized_regret": score.tangents - lowest}
        variables |= {
            "_loss_span": self._gradient_span(score),
            **self._regret_variables(score, variables, t),
        }
        optional = {"point": feedback.point.astype(float)}
        if self._target(data) is not None:
            variables["dynamic_regret"] = score.loss - score.targets_loss
            variables["path_length"] = score.path_length
            if (risks := self._risks(optional["point"], data)) is not None:
                variables |= {
                    "excess_risk": risks[0] - risks[1],
                    "pseudo_regret": score.pseudo_regret,
                }
                optional["risk"] = risks[0]
        return variables | self.recorded(optional, score.metrics) | self.observations(carry.state)

    def _domain(self) -> Any:
        return cast_floats(self.regime.domain, self.dtype)

    def _update_metric_states(
        self, states: tuple[State, ...], feedback: Feedback
    ) -> tuple[State, ...]:
        """Update each metric. `losses` is None, so a metric about experts fails with an error."""
        in_float64 = cast_floats(feedback._replace(view=View()), float)._replace(view=feedback.view)
        try:
            return tuple(
                metric._update(state, in_float64)
                for metric, state in zip(self.metrics, states, strict=True)
            )
        except InputError as error:
            raise InputError(
                f"{error}. A convex game has no experts: its metrics read feedback.point, "
                ".gradient and .paid"
            ) from error.__cause__

    def _add_point(self, score: Score, feedback: Feedback, row: PyTree) -> Score:
        point, gradient, paid = feedback.point, feedback.gradient, feedback.paid
        sizes = [gradient @ gradient]
        if isinstance(self.learner, Forecaster):
            sizes = [-gradient.min(), gradient.max()]
        finite = abs(paid) + sum(map(abs, sizes)) < jnp.inf
        legal = jnp.array(True)
        if self.checked:
            legal = feedback.view.domain.contains(point) & (score.loss != ILLEGAL_MOVE)
        # Mark only the first fault: a bad point leads to a bad loss, and a bad loss to a bad point.
        marked_sizes = (jnp.where(legal, jnp.where(finite, size, jnp.nan), 0) for size in sizes)
        return score._replace(
            loss=jnp.where(legal, score.loss + paid, ILLEGAL_MOVE),
            tangents=score.tangents + point @ gradient,
            gradients=score.gradients + gradient,
            extremes=tuple(map(jnp.maximum, score.extremes, marked_sizes)),
            quadratic=score.quadratic and score.quadratic.plus(self.regime, row),
        )

    def _add_target(self, score: Score, point: jax.Array, row: PyTree, t: jax.Array) -> Score:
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

    def _target(self, row: PyTree) -> jax.Array | None:
        with blame(self.regime, "target"):
            target = self.regime.target(row)
            return None if target is None else jnp.asarray(target, float).reshape(self.experts)

    def _risks(self, point: jax.Array, row: PyTree) -> list[jax.Array] | None:
        """Return the risks of the point and of the target, or None if they are not known."""
        if not self.regime._describes_loss("risk"):
            return None
        with blame(self.regime, "risk"):
            risks = [self.regime.risk(x, row) for x in (point, self._target(row))]
            return None if risks[0] is None else [jnp.asarray(x, float).reshape(()) for x in risks]

    def _regret_variables(
        self, score: Score, variables: dict[str, jax.Array], t: jax.Array
    ) -> dict[str, jax.Array]:
        best, attempted = Best(jnp.nan, jnp.nan, False), jnp.array(self.shape != "curved")
        if self.shape == "linear":
            best = Best(score.loss - variables["linearized_regret"], 0.0, True)
        elif score.quadratic is not None:
            best = score.quadratic.least(self.regime.domain)
        elif self.best is not None:
            best, attempted = Best(self.best[0], self.best[1], self.best[2] > 0), t == self.rounds
        return {
            "regret": jnp.where(attempted & best.solved, score.loss - best.loss, jnp.nan),
            "regret_gap": jnp.where(attempted, best.gap, jnp.nan),
            "_unsolved": (attempted & jnp.logical_not(best.solved)).astype(float),
        }

    def _gradient_span(self, score: Score) -> jax.Array:
        """Return the gradients' range so far, narrowed by what rounding may have added."""
        ends = jnp.stack(score.extremes * 2)[:2]
        ends = ends if isinstance(self.learner, Forecaster) else jnp.sqrt(ends)
        ends -= _ROUNDINGS * jnp.finfo(self.dtype).eps * abs(ends).max()
        return ends * jnp.array([-1, 1])
