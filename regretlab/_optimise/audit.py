"""`audit`: the search for a worst case, as a check of a claimed bound."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from regretlab._optimise.arena import Arena, plan_arena
from regretlab._optimise.free import with_values
from regretlab._optimise.problem import count
from regretlab._optimise.search import Find, Search
from regretlab._optimise.worst_case import WorstCase, checked_effort
from regretlab._protocol.forecaster import Forecaster
from regretlab._regimes.loss_table import LossTable
from regretlab._sweep.arguments import whole_numbers
from regretlab._sweep.curves import bound_curve
from regretlab._sweep.simulate import simulate
from regretlab._sweep.sweep import Sweep
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings

_ROUNDING = 1e-9  # regret may pass a bound by this much for each round played


@usual_settings()
def audit(
    forecaster: Forecaster,
    *,
    experts: int | Sequence[int] = (2, 8),
    rounds: int | Sequence[int] = (20, 300),
    budget: int | Sequence[int] = (0, 2),
    delay: int = 0,
    update_every: int = 1,
    steps: int = 50,
    starts: int = 16,
    seed: int = 0,
) -> WorstCase | None:
    """Search for a table in [0, 1] on which a forecaster's regret passes its own `bound`.

    This is the search of `worst_case`, for each size of table and each budget that the bound
    covers. Every round of every table that it tries is compared with the bound.

    Args:
        forecaster: any with a `bound`. A parameter that is given a sequence is audited at each
            value.
        experts: the numbers of experts to try.
        rounds: the horizons to try.
        budget: the comparator's switches. Defaults are tuned for the largest.
        delay: the rounds by which feedback is late, as in `simulate`.
        update_every: the rounds for which the forecaster plays from one state.
        steps: of gradient ascent, in each search.
        starts: how many tables climb side by side.
        seed: of the random tables.

    Returns:
        A counterexample, confirmed by `simulate` in float64, whose `.regret` exceeds its `.bound`
        at round `.t`. None if there was none among the tables tried, which is no proof.

    Raises:
        InputError: an argument is wrong, or the forecaster claims no bound at any of these sizes.
    """
    if isinstance(forecaster, Forecaster) and forecaster.bound_holds != "on every run":
        raise InputError(f"the bound holds {forecaster.bound_holds}, so no one run can break it")
    effort, budgets = checked_effort(steps, starts, seed), _listed("budget", budget, 0)
    sizes = itertools.product(_listed("rounds", rounds, 1), _listed("experts", experts, 1))
    late = {"delay": count("delay", delay, 0)}
    late["update_every"] = count("update_every", update_every, 1)

    def plan(rule: Any, q: int, n: int) -> Sweep:
        return plan_arena(rule, q, n, budgets, effort[1], **late)

    arenas = [
        (cell, Arena(plan(cell, q, n)))
        for n, q in sizes
        for cell in _cells(forecaster, plan(forecaster, q, n))
    ]
    reasons: dict[str, None] = {}
    claims = 0
    for cell, arena in arenas:
        t = np.arange(1, arena.panel.setting.rounds + 1)
        curves, why = zip(*(bound_curve(arena.panel, k, t) for k in budgets), strict=True)
        bounds = np.stack(curves, axis=1)
        reasons[why[0]] = None
        for goal in np.flatnonzero(~np.isnan(bounds).all(axis=0)).tolist():
            claims += 1
            finds = Search(arena, goal, *effort).finds()
            if counterexample := _counterexample(cell, finds, bounds, budgets, late):
                return counterexample
    if not claims:
        raise InputError(f"there is no bound to audit: {'; '.join(reasons)}")
    return None


def _listed(name: str, values: Any, low: int) -> list[int]:
    return sorted(np.ravel(whole_numbers(name, values, low)).tolist())


def _cells(forecaster: Any, sweep: Sweep) -> Iterator[Any]:
    for cell in np.ndindex(sweep.shape):
        yield with_values(forecaster, {one.path[1:]: one.at(cell) for one in sweep.swept})


def _counterexample(
    forecaster: Any,
    finds: Iterator[Find],
    bounds: np.ndarray,
    budgets: list[int],
    late: dict[str, Any],
) -> WorstCase | None:
    """The find that passes its bound by most, if `simulate` agrees that it does."""
    worst = max(finds, key=lambda find: round(_excess(find.regrets, bounds).max(), 9))
    if _excess(worst.regrets, bounds).max() <= 0:
        return None
    origin, losses = worst.table
    options: dict[str, Any] = {"budget": budgets, "checkpoints": "all", "dtype": "float64"}
    result = simulate(forecaster, LossTable(losses, (0, 1)), **options, **late)
    regrets = result.tracking_regret.isel(seed=0).transpose("t", "budget").values
    excess = _excess(regrets, bounds)
    if excess.max() <= 0:
        return None
    row, column = map(int, np.unravel_index(excess.argmax(), excess.shape))
    regret, bound = regrets[row, column].item(), bounds[row, column].item()
    budget = budgets[column]
    return WorstCase(forecaster, losses.copy(), budget, row + 1, regret, bound, origin, result)


def _excess(regrets: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """[rounds, budgets]: how far regret passes the bound, beyond rounding; −∞ without a bound."""
    slack = _ROUNDING * np.arange(1, len(bounds) + 1)[:, None]
    return np.where(np.isnan(bounds), -np.inf, regrets - bounds - slack)
