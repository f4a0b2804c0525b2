"""Low swap regret, from any forecaster with low regret."""

import math
from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import (
    Feedback,
    Forecaster,
    InputError,
    InternalRegret,
    Metric,
    NoBound,
    Setting,
    SwapRegret,
    View,
    Wrapper,
)
from regretlab._learners.forecasters.guards import cap_infinite, safe_log
from regretlab._learners.forecasters.hedge import Hedge
from regretlab._learners.forecasters.linearized import Linearized
from regretlab._learners.forecasters.tsallis_ftrl import TsallisFTRL
from regretlab._maths.arms import at_arm, is_arm
from regretlab._maths.value import Numeric, State
from regretlab._maths.weights import normalised

MOST_EXPERTS = 1000  # a round takes q³ steps


class BlumMansour(Wrapper):
    """The Blum–Mansour reduction, which gives any low-regret forecaster low swap regret.

    It runs a copy of the forecaster for each of the q experts. Row i of a matrix Q holds the
    weights of copy i. The rule plays the p with p = pQ, and copy i learns from the losses p_i·ℓ.

    Swap regret, and with it regret, is at most the sum of the copies' regrets (Blum and Mansour,
    2007). That is q times the forecaster's bound. As Σ p_i² ≤ 1, Hedge on [0, 1] has the smaller
    bound q ln q/β + nβ/8 and is tuned for that, which gives √(nq ln q/2). The same goes for
    `TsallisFTRL`.

    A late round comes with the p and the rows that were played. So each copy is its forecaster
    under late feedback, and the bound is q times that forecaster's late bound.

    Attributes:
        forecaster: a forecaster that needs no advice; `Hedge()` by default. Its parameters are
            swept as usual.
    """

    forecaster: Any = None

    learns_from = "gaps"
    bound_needs_range = True
    knows_delay = True
    reads_played_state = True

    def __post_init__(self) -> None:
        if self.forecaster is None:
            object.__setattr__(self, "forecaster", Hedge())
        super().__post_init__()
        if not self.on_simplex:
            name = type(self.forecaster).__name__
            raise InputError(f"BlumMansour needs weights that are probabilities, unlike {name}'s")
        if _needs_advice(self.forecaster):
            raise InputError(
                f"BlumMansour shows its copies no advice, which {self.forecaster!r:.80} needs. "
                "For the gradient trick, write Linearized(BlumMansour(f))"
            )

    def init(self, experts: int) -> State:
        return jax.vmap(lambda: self.forecaster.init(experts), axis_size=experts)()

    def play(self, state: State, view: View) -> jax.Array:
        rows = jax.vmap(self.forecaster.play, (0, None))(state, _without_advice(view))
        if view.awake is not None:  # a false `knows_sleepers` must not be renormalised away
            rows = jnp.where(view.awake[None] | (rows == 0), rows, jnp.nan)
        return stationary(rows)

    def learn(self, state: State, feedback: Feedback) -> State:
        def learn_copy(copy_state: State, losses: jax.Array, played_state: State = None) -> State:
            played_state = copy_state if played_state is None else played_state
            copy_feedback = self.forecaster.feedback_for(
                played_state, _without_advice(feedback.view), losses
            )
            return self.forecaster.learn(copy_state, copy_feedback)

        gaps = cap_infinite(feedback.losses)
        awake = True if feedback.view.awake is None else feedback.view.awake
        gaps -= jnp.where(awake, gaps, jnp.inf).min()
        played = self.played_state(state, feedback)
        late_states = () if played is state else (played,)
        return jax.vmap(learn_copy)(state, jnp.outer(feedback.weights, gaps), *late_states)

    def log_weights(self, state: State) -> jax.Array:
        return safe_log(self.weights(state))

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if setting.staleness and setting.sleepers:
            raise NoBound("BlumMansour's late bound is for experts that never sleep")
        return setting.experts * self.forecaster.bound(self._inner_setting(setting), t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        if type(metric) not in (SwapRegret, InternalRegret) or self.bound_on != "regret":
            return Forecaster.metric_bound(self, metric, setting, t)
        if setting.sleepers:
            raise NoBound("a copy charges a sleeper its own loss, and swap regret the learner's")
        return self.bound(replace(setting, switches=0), t)

    def for_setting(self, setting: Setting) -> Self:
        if setting.experts > MOST_EXPERTS:
            raise InputError(
                f"BlumMansour takes at most {MOST_EXPERTS:,} experts, not {setting.experts:,}"
            )
        inner = self.forecaster.for_setting(self._inner_setting(setting))
        return self.with_tuning(setting, forecaster=inner)

    @property
    def _bound_uses_squared_width(self) -> bool:
        """Whether the inner bound adds up each round's squared width.

        The copies' squared widths sum to at most the full one, so each is tuned for a narrower
        range.
        """
        return type(self.forecaster).bound in (Hedge.bound, TsallisFTRL.bound)

    def _inner_setting(self, setting: Setting) -> Setting:
        narrowing = math.sqrt(setting.experts) if self._bound_uses_squared_width else 1
        if setting.mean_range is not None and setting.noise is not None:
            setting = setting.with_gaussian_noise(
                setting.noise / narrowing, 0.0, setting.width / narrowing
            )
        elif setting.loss_range is not None:
            setting = replace(setting, loss_range=(0.0, setting.width / narrowing))
        return replace(
            setting,
            gaussian=False,
            binary=False,
            advice=False,
            exp_concavity=0.0,
            adaptive=True,
        )


def stationary(rows: jax.Array) -> jax.Array:
    """Return the p with p = p·rows, by the elimination of Grassmann, Taksar and Heyman (1985).

    It never subtracts, so it is accurate even if the chain is nearly reducible. A tiny probability
    is added to every move, which makes p unique: it is then the limit from equal weights.
    """
    states = len(rows)
    index = jnp.arange(states)

    def eliminate(chain: jax.Array, last: jax.Array) -> tuple[jax.Array, jax.Array]:
        exits = jnp.where(index < last, chain[last], 0)
        visits = jnp.where(index < last, at_arm(chain, last), 0) / exits.sum()
        return chain + jnp.outer(visits, exits), visits

    def restore(weights: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, None]:
        last, visits = step
        return normalised(jnp.where(is_arm(last, states), (weights * visits).sum(), weights)), None

    chain = rows + math.sqrt(jnp.finfo(rows.dtype).tiny)
    visits = lax.scan(eliminate, chain, index[1:], reverse=True)[1]
    return lax.scan(restore, (index == 0).astype(rows.dtype), (index[1:], visits))[0]


def _without_advice(view: View) -> View:
    return view._replace(advice=None, loss=None)


def _needs_advice(forecaster: Forecaster) -> bool:
    inner = (value for value in vars(forecaster).values() if isinstance(value, Forecaster))
    reads_advice = isinstance(forecaster, Linearized) or forecaster.learns_from == "advice"
    return reads_advice or not forecaster.predicts_mean or any(map(_needs_advice, inner))
