"""`audit`, which checks a claimed bound by searching for a worst case that breaks it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from regretlab._optimise.arena import Arena, plan_arena
from regretlab._optimise.free import with_values
from regretlab._optimise.problem import count
from regretlab._optimise.search import Attempt, Search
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
    """Search for a loss table in [0, 1] on which a forecaster's regret exceeds its `bound`.

    This runs the search of `worst_case` for each size of table and each budget that the bound
    covers. Every round of every table tried is compared with the bound.

    Args:
        forecaster: a forecaster with a `bound`. A parameter that is given a sequence is audited at
            each value.
        experts: the numbers of experts to try; 2 and 8 by default.
        rounds: the horizons to try; 20 and 300 by default.
        budget: the comparator's numbers of switches; 0 and 2 by default. Parameters that are left
            out are tuned for the largest.
        delay: the number of rounds by which feedback is late, as in `simulate`; 0 by default.
        update_every: the number of rounds played from one state; 1 by default.
        steps: the number of steps of gradient ascent in each search; 50 by default.
        starts: the number of tables that are optimised in parallel; 16 by default.
        seed: the seed of the random starting tables; 0 by default.

    Returns:
        A counterexample, confirmed by `simulate` in float64, whose `.regret` exceeds its `.bound`
        at round `.t`. None if there was none among the tables tried, which is no proof.

    Raises:
        InputError: an argument is wrong, or the forecaster claims no bound at any of these sizes.
    """
    if isinstance(forecaster, Forecaster) and forecaster.bound_holds != "on every run":
        raise InputError(f"the bound holds {forecaster.bound_holds}, so no one run can break it")
    effort, budgets = checked_effort(steps, starts, seed), _sorted_counts("budget", budget, 0)
    sizes = itertools.product(
        _sorted_counts("rounds", rounds, 1), _sorted_counts("experts", experts, 1)
    )
    delays = {"delay": count("delay", delay, 0)}
    delays["update_every"] = count("update_every", update_every, 1)

    def plan(rule: Forecaster, q: int, n: int) -> Sweep:
        return plan_arena(rule, q, n, budgets, effort[1], **delays)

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
            attempts = Search(arena, goal, *effort).attempts()
            if counterexample := _counterexample(cell, attempts, bounds, budgets, delays):
                return counterexample
    if not claims:
        raise InputError(f"there is no bound to audit: {'; '.join(reasons)}")
    return None


def _sorted_counts(name: str, values: int | Sequence[int], low: int) -> list[int]:
    return sorted(np.ravel(whole_numbers(name, values, low)).tolist())


def _cells(forecaster: Forecaster, sweep: Sweep) -> Iterator[Forecaster]:
    """Yield a copy of the forecaster for each combination of its swept values."""
    for cell in np.ndindex(sweep.shape):
        yield with_values(forecaster, {one.path[1:]: one.at(cell) for one in sweep.swept})


def _counterexample(
    forecaster: Forecaster,
    attempts: Iterator[Attempt],
    bounds: np.ndarray,
    budgets: list[int],
    delays: dict[str, Any],
) -> WorstCase | None:
    """Return the attempt that exceeds its bound by most, if `simulate` agrees that it does."""
    worst = max(attempts, key=lambda attempt: round(_excess(attempt.regrets, bounds).max(), 9))
    if _excess(worst.regrets, bounds).max() <= 0:
        return None
    origin, losses = worst.table
    options: dict[str, Any] = {"budget": budgets, "checkpoints": "all", "dtype": "float64"}
    result = simulate(forecaster, LossTable(losses, (0, 1)), **options, **delays)
    regrets = result.tracking_regret.isel(seed=0).transpose("t", "budget").values
    excess = _excess(regrets, bounds)
    if excess.max() <= 0:
        return None
    row, column = map(int, np.unravel_index(excess.argmax(), excess.shape))
    regret, bound = regrets[row, column].item(), bounds[row, column].item()
    budget = budgets[column]
    return WorstCase(forecaster, losses.copy(), budget, row + 1, regret, bound, origin, result)


def _excess(regrets: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Return regret minus bound [rounds, budgets], less a rounding margin; −∞ without a bound."""
    slack = _ROUNDING * np.arange(1, len(bounds) + 1)[:, None]
    return np.where(np.isnan(bounds), -np.inf, regrets - bounds - slack)
