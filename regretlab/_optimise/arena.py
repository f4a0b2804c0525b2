"""Plays one forecaster on many loss tables at once, and differentiates regret in the losses."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab._engine import memory
from regretlab._engine.xla.loop import cpu_options
from regretlab._engine.xla.stored import WatchedJit
from regretlab._games.comparators.oracle import least_losses
from regretlab._games.full_information import Carry, FullInformation
from regretlab._optimise.problem import count
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.learner import FastForm, Learner
from regretlab._protocol.regime import Round
from regretlab._regimes.greedy import Greedy, ranks
from regretlab._regimes.loss_table import LossTable
from regretlab._sweep.sweep import Sweep, plan_sweep
from regretlab._util.errors import InputError

_SAVED_COPIES = 12  # an allowance for what the backward pass keeps of each round's state
_MOST_UNOPTIMISED = 4096  # losses in a batch so small that optimising its code would never pay
_UNOPTIMISED = {"xla_backend_optimization_level": 0}

_Rows = tuple[jax.Array, jax.Array]  # the losses and the regrets, of one round or stacked over all


class Played(NamedTuple):
    losses: np.ndarray  # [tables, rounds, experts], with the greedy rows filled in
    regrets: np.ndarray  # [tables, rounds, budgets]
    gradient: np.ndarray | None  # of one budget's final regret, shaped like `losses`


def plan_arena(
    forecaster: Forecaster,
    experts: int,
    rounds: int,
    budget: int | list[int],
    width: int,
    **delays: Any,
) -> Sweep:
    """Check the arguments and the memory for a search of `width` tables at a time, and plan it."""
    if isinstance(forecaster, Learner) and not isinstance(forecaster, Forecaster):
        fault = "does not see every loss, and its regret is random"
        raise InputError(
            f"{type(forecaster).__name__} "
            f"{'weights no experts' if forecaster.feedback_kind == 'gradient' else fault}: "
            "the search is for full-information forecasters"
        )
    shape = count("rounds", rounds, 1), count("experts", experts, 1)
    remedy = "use fewer rounds, experts or starts"
    memory.require(8 * _SAVED_COPIES * width * shape[0] * shape[1], "the search", remedy)
    placeholder = LossTable(np.broadcast_to(0.5, shape))
    sweep = plan_sweep(
        forecaster, placeholder, budget=budget, checkpoints=1, dtype="float64", **delays
    )
    state = max(needs.state_bytes for needs in sweep.surveys)
    memory.require(_SAVED_COPIES * width * shape[0] * state, "the search", remedy)
    return sweep


class _Planned(Greedy):
    """An adversary that plays given rows. A row of −m gives loss 1 to the m heaviest experts."""

    def _respond_to(
        self, play_memory: Any, data: Round, weights: jax.Array, t: jax.Array
    ) -> tuple[Any, Round]:
        row = data.losses
        return None, Round(jnp.where(row < 0, ranks(lax.stop_gradient(weights)) < -row, row))


class Arena:
    """A forecaster's game, ready to be played on batches of loss tables.

    Reverse-mode differentiation needs a plain scan, so the game is played without the engine.
    """

    def __init__(self, sweep: Sweep) -> None:
        (self.panel,) = sweep.panels
        form = FastForm(self.panel.learner, "float64", True)
        game = self.panel.batch((), form, np.zeros(1), np.ones(1, int)).game
        # Keeps the table out of the jit.
        game = game._replace(regime=_Planned(self.panel.setting.experts))
        self.game = jax.tree.map(lambda leaf: leaf[..., 0], game)
        self.obstacle = ""  # why there is no gradient

    def play(self, plans: np.ndarray, goal: int) -> Played:
        """Play each of `plans` [tables, rounds, experts], with a gradient if there is one.

        `goal` is the position of the budget whose final regret is differentiated.
        """
        with_gradient, without = _compiled(jax.default_backend(), plans.size <= _MOST_UNOPTIMISED)
        with jax.enable_x64(True):
            if not self.obstacle:
                try:
                    gradient, (losses, regrets) = with_gradient(self.game, plans, goal)
                    return Played(*map(np.asarray, (losses, regrets, gradient)))
                except (TypeError, ValueError, NotImplementedError) as error:
                    self.obstacle = str(error).strip().partition("\n")[0] or repr(error)
            losses, regrets = without(self.game, plans, goal)[1]
            return Played(np.asarray(losses), np.asarray(regrets), None)


@cache
def _compiled(platform: str, small: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return the jitted, batched `_final_regret`, with its gradient and without."""
    options = cpu_options() | (_UNOPTIMISED if small else {}) if platform == "cpu" else {}

    def batched(function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(WatchedJit(_on_each_plan, compiler_options=options), function)

    return batched(jax.grad(_final_regret, argnums=1, has_aux=True)), batched(_final_regret)


def _on_each_plan(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.vmap(function, (None, 0, None))(*arguments)


def _final_regret(
    game: FullInformation, plan: jax.Array, goal: jax.Array
) -> tuple[jax.Array, _Rows]:
    """Return the final regret at budget `goal`, and every round's losses and regrets."""

    def one_round(carry: Carry, row_and_t: tuple[jax.Array, jax.Array]) -> tuple[Carry, _Rows]:
        carry, feedback = game.round(carry, Round(row_and_t[0]), row_and_t[1])
        return carry, (feedback.losses, lax.stop_gradient(regrets(carry)))

    def regrets(carry: Carry) -> jax.Array:
        best = least_losses(carry.score.oracle)
        return carry.score.loss - jnp.stack([best[k] for k in game.budgets])

    last, played = lax.scan(one_round, game.start()[1], (plan, jnp.arange(1, len(plan) + 1)))
    return regrets(last)[goal], played
