"""`worst_case`, which searches for the loss table on which a forecaster does worst."""

import math
from dataclasses import dataclass

import numpy as np
import xarray as xr

from regretlab._optimise.arena import Arena, plan_arena
from regretlab._optimise.problem import count
from regretlab._optimise.search import Search
from regretlab._protocol.forecaster import Forecaster
from regretlab._regimes.loss_table import LossTable
from regretlab._sweep.labels import describe
from regretlab._sweep.simulate import simulate
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings


@dataclass(frozen=True, repr=False, eq=False)
class WorstCase:
    """The hardest table that a search found. Its regret is a lower bound on the worst case.

    Attributes:
        forecaster: the forecaster that was played.
        losses: the table [rounds, experts], in [0, 1].
        budget: the comparator's number of switches.
        t: the round that `regret` and `bound` are for.
        regret: the regret in `result`; tracking regret if the budget is above 0.
        bound: the forecaster's bound, or NaN if it has none.
        origin: a description of how the search made the table.
        result: what `simulate` returns for the table, at every round.
    """

    forecaster: Forecaster
    losses: np.ndarray
    budget: int
    t: int
    regret: float
    bound: float
    origin: str
    result: xr.Dataset

    @property
    def ratio(self) -> float:
        """The regret divided by the bound. A ratio above 1 shows that the bound is false."""
        if self.bound <= 0:
            return math.inf if self.regret > self.bound else math.nan
        return self.regret / self.bound

    def __repr__(self) -> str:
        rounds, experts = self.losses.shape
        regret = f"regret against {self.budget} switches" if self.budget else "regret"
        bound = f"{self.ratio:.3f} of its bound, {self.bound:.6g}"
        return (
            f"{describe(self.forecaster)} on {experts} experts and {rounds:,} rounds\n"
            f"  {regret} is {self.regret:.6g} at round {self.t:,}: "
            f"{'it has no bound' if math.isnan(self.bound) else bound}\n"
            f"  found by {self.origin}\n"
            "  This is a lower bound on the worst case: a harder table may exist."
        )


@usual_settings()
def worst_case(
    forecaster: Forecaster,
    *,
    experts: int,
    rounds: int,
    budget: int = 0,
    steps: int = 150,
    starts: int = 16,
    seed: int = 0,
) -> WorstCase:
    """Search loss tables in [0, 1] for the one that gives a forecaster the largest final regret.

    It tries structured tables, then runs projected Adam from the hardest of them and from random
    tables. If regret has no gradient, it warns and returns the hardest table that it tried.

    Args:
        forecaster: a forecaster with one value for each parameter. Those that are left out are
            tuned by theory.
        experts: the number of columns of the table.
        rounds: the number of rows of the table.
        budget: the comparator's number of switches; 0 by default.
        steps: the number of steps of gradient ascent; 150 by default. With 0, only the structured
            tables are tried.
        starts: the number of tables that are optimised in parallel; 16 by default.
        seed: the seed of the random starting tables; 0 by default.

    Returns:
        An object with the table `.losses` [rounds, experts], its `.regret`, and the `.ratio` of
        that to the forecaster's `.bound`. The regret is a lower bound on the worst case.

    Example:
        >>> import regretlab as rl
        >>> worst = rl.worst_case(rl.Hedge(), experts=2, rounds=20, steps=0)
        >>> worst.losses.shape, 0.5 < worst.ratio <= 1
        ((20, 2), True)
    """
    budget, effort = count("budget", budget, 0), checked_effort(steps, starts, seed)
    sweep = plan_arena(forecaster, experts, rounds, budget, width=effort[1])
    if sweep.swept:
        raise InputError(f"worst_case needs one value of {sweep.swept[0].name}, not a sequence")
    attempts = Search(Arena(sweep), 0, *effort).attempts()
    # The first of equals wins, so that a structured table is not credited to the ascent.
    origin, losses = max(attempts, key=lambda attempt: round(attempt.regrets[-1, 0], 9)).table
    result = simulate(forecaster, LossTable(losses, (0, 1)), budget=budget, checkpoints="all")
    last = result.isel(seed=0, t=-1)
    regret, bound = last.tracking_regret.item(), last.tracking_bound.item()
    return WorstCase(forecaster, losses.copy(), budget, len(losses), regret, bound, origin, result)


def checked_effort(steps: int, starts: int, seed: int) -> tuple[int, int, int]:
    return count("steps", steps, 0), count("starts", starts, 1), count("seed", seed, 0, 2**63 - 1)
