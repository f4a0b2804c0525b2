"""Checks `tune`'s arguments, and splits the data into a training part and a held-out part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple, Unpack

import numpy as np

from regretlab._engine import memory
from regretlab._engine.batches import seed_array
from regretlab._optimise.free import (
    Free,
    free_parameters,
    numbers,
    with_placeholders,
    with_values,
)
from regretlab._optimise.trials import Trials
from regretlab._protocol.convex import ConvexLearner
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.learner import Learner
from regretlab._protocol.parameters import Path, list_values
from regretlab._protocol.rates import Tuned
from regretlab._protocol.regime import Regime
from regretlab._protocol.setting import Setting
from regretlab._regimes.forecasts import Forecasts
from regretlab._regimes.loss_table import LossTable
from regretlab._sweep.arguments import MOST_SEED, checked_seeds, whole_numbers
from regretlab._sweep.axes import on_grid
from regretlab._sweep.options import OptionalCounts, Options
from regretlab._sweep.sweep import Sweep, plan_sweep
from regretlab._util.errors import InputError, unknown

OBJECTIVES = ("regret", "tracking_regret", "pseudo_regret", "dynamic_regret", "loss")
_SEEDS = 32  # by default; `simulate`'s single seed would overfit
_MOST_STARTS = 10_000
_BYTES_PER_RUN = 256
# The parts of a `Setting` that a table's values decide.
_READ_FROM_DATA = (
    *("loss_range", "bounded", "outcome_range", "gradient_width"),
    *("exp_concavity", "gradient_norm", "curvature"),
)


class Evaluation(NamedTuple):
    """The objective at some points. It is NaN wherever it or its gradient is not finite."""

    value: np.ndarray  # [points]
    gradient: np.ndarray  # [parameters, points], in the unconstrained coordinates
    size: float  # of the total loss, which rounding errors are in proportion to


@dataclass(frozen=True)
class Problem:
    """Everything that a descent needs: the free parameters, and the runs to train and score on."""

    forecaster: Learner  # as given, with a number for everything but its static parameters
    regime: Regime
    training_regime: Regime  # without a table's held-out runs
    foreseen: Setting  # of the whole run, as far as the training data tell
    free: Sequence[Free]
    training: Trials
    holdout: Trials
    first_scored: int  # the first held-out round; 1 if whole seeds are held out
    tail: float
    starts: int

    def values(self, points: np.ndarray) -> np.ndarray:
        """Convert coordinates [parameters, …] to the parameters' values."""
        return np.array([p.coordinate.value(z) for p, z in zip(self.free, points, strict=True)])

    def forecaster_at(self, values: Sequence[np.ndarray | float]) -> Learner:
        paths = (p.slot.path for p in self.free)
        return with_values(self.forecaster, dict(zip(paths, values, strict=True)))

    def evaluate(self, points: np.ndarray) -> Evaluation:
        scores, losses, slopes = self.training.with_slopes(self.values(points))
        weights = tail_weights(scores, self.tail)
        chain = [p.coordinate.slope(z) for p, z in zip(self.free, points, strict=True)]
        with np.errstate(invalid="ignore"):
            value = (weights * scores).sum(axis=1)
            gradient = (weights[..., None] * slopes).sum(axis=1).T * chain
        finite = np.isfinite(value) & np.isfinite(gradient).all(axis=0)
        size = np.abs(losses[finite]).max(initial=0)
        return Evaluation(np.where(finite, value, np.nan), np.where(finite, gradient, 0), size)


def tail_weights(scores: np.ndarray, tail: float) -> np.ndarray:
    """Return weights along the last axis that average the worst `tail` share of the scores."""
    count = tail * scores.shape[-1]
    places = np.argsort(np.argsort(-scores, axis=-1), axis=-1)
    return np.clip(count - places, 0, 1) / count


def tail_shares(scores: np.ndarray, tail: float) -> np.ndarray:
    """Return numbers whose mean along the last axis is the tail's, and whose spread is its error.

    A tail mean is the tail's edge plus the mean excess over it, divided by the tail's share.
    """
    if tail == 1:
        return scores
    edge = scores.min(-1, where=tail_weights(scores, tail) > 0, initial=np.inf, keepdims=True)
    return edge + np.maximum(scores - edge, 0) / tail


def plan_problem(
    forecaster: Learner,
    regime: Any,
    *,
    objective: str | None = None,
    tail: float | None = None,
    starts: int = 4,
    holdout: float | None = None,
    **options: Unpack[Options],
) -> Problem:
    """Build the problem from `tune`'s arguments, refusing bad ones before anything is compiled."""
    if isinstance(forecaster, Learner) and not isinstance(forecaster, Forecaster | ConvexLearner):
        raise InputError(
            f"{type(forecaster).__name__} picks its actions in a step that cannot be "
            "differentiated, so sweep its parameters with simulate instead"
        )
    marked = with_placeholders(forecaster) if isinstance(forecaster, Learner) else forecaster

    def plan(learner: Learner, horizon: OptionalCounts, source: Regime = regime) -> Sweep:
        final: Options = {"rounds": horizon, "checkpoints": 1, "dtype": "float64"}
        return plan_sweep(learner, source, **options | final)

    full_sweep = _require_one_panel(plan(marked, options.get("rounds")))
    horizon, starts = full_sweep.panels[0].setting.rounds, count("starts", starts, 1, _MOST_STARTS)
    training_regime = regime
    if (runs := regime.most_runs()) is not None and runs > 1:
        prefix = horizon
        seen, unseen = np.split(np.arange(runs), [_training_size(runs, holdout, "runs", 1)])
        training_regime = _first_runs(regime, len(seen))
    elif regime.most_rounds() is None:
        prefix, (seen, unseen) = (
            horizon,
            _split_seeds(options.get("seeds", _SEEDS), holdout, starts),
        )
    else:
        prefix = _training_size(horizon, holdout, "rounds", 2)
        seen = unseen = np.zeros(1, int)
    is_cut = prefix < horizon or training_regime is not regime
    training_sweep = plan(marked, prefix, training_regime) if is_cut else full_sweep
    known = {name: getattr(training_sweep.panels[0].setting, name) for name in _READ_FROM_DATA}
    foreseen = replace(full_sweep.panels[0].setting, **known)
    free = free_parameters(training_sweep)
    centres = {p.slot.path: p.coordinate.value(np.array(p.centre)).item() for p in free}
    pinned = with_values(forecaster, _tuned_multiples(training_sweep) | centres)
    variable = _checked_objective(objective, full_sweep)
    pinned = with_values(pinned, _defaults_lost(pinned, training_sweep))
    pinned_sweep = plan(pinned, horizon)
    (held_out,) = pinned_sweep.panels
    if is_cut:  # no default, such as a scale, may follow the held-out data
        learner = on_grid(pinned_sweep.pair).forecaster.for_setting(foreseen)
        pinned = with_values(pinned, _changed_numbers(held_out.learner, learner))
        held_out = replace(held_out, learner=learner)
    return Problem(
        forecaster=pinned,
        regime=regime,
        training_regime=training_regime,
        foreseen=foreseen,
        free=free,
        training=Trials(plan(pinned, prefix, training_regime).panels[0], free, seen, variable),
        holdout=Trials(held_out, free, unseen, variable),
        first_scored=1 if prefix == horizon else prefix + 1,
        tail=_checked_tail(tail, min(len(seen), len(unseen))),
        starts=starts,
    )


def count(name: str, value: object, low: int, high: float = 10**9) -> int:
    """Return `value` as an int, or raise an InputError unless it is one whole number in range."""
    number = whole_numbers(name, value, low, high)
    if number.ndim:
        raise InputError(f"{name} must be one whole number, not a sequence")
    return int(number)


def _require_one_panel(sweep: Sweep) -> Sweep:
    swept = [one.name for one in sweep.swept if one.is_per_panel or one.path[0] != "forecaster"]
    if sweep.sweeps_budget:
        swept.append("budget")
    if swept:
        raise InputError(
            f"tune needs one value of {swept[0]}, not a sequence: only the forecaster's "
            "continuous parameters can be tuned, so call it once for each"
        )
    return sweep


def _defaults_lost(pinned: Learner, sweep: Sweep) -> dict[Path, float]:
    """Return the defaults that apply only while a rate is left out, such as `gradient_scale`."""
    panel = sweep.panels[0]
    kept = {slot.path for slot, _ in numbers(pinned.for_setting(panel.setting))}
    lost = {slot.path for slot, value in list_values(pinned) if value is None} - kept
    return {
        s.path: float(np.median(value)) for s, value in numbers(panel.learner) if s.path in lost
    }


def _tuned_multiples(sweep: Sweep) -> dict[Path, float]:
    """Return the value of each `Tuned` multiple.

    It is the user's choice, so it must not move with the free parameters.
    """
    given = list_values(sweep.pair.forecaster)
    paths = {slot.path[:-1] for slot, _ in given if isinstance(slot.owner, Tuned)}
    resolved = numbers(sweep.panels[0].learner)
    return {slot.path: float(np.median(value)) for slot, value in resolved if slot.path in paths}


def _first_runs(regime: Regime, runs: int) -> Regime:
    """Return a table with only its first `runs` runs.

    Any other regime is returned whole, as its loss range does not depend on its data.
    """
    if not isinstance(regime, LossTable | Forecasts):
        return regime
    tables = {
        name: getattr(regime, name, None) for name in ("losses", "advice", "outcomes", "awake")
    }
    return regime._replace(**{name: x[:runs] for name, x in tables.items() if x is not None})


def _changed_numbers(before: Learner, after: Learner) -> dict[Path, float]:
    earlier = {slot.path: value for slot, value in numbers(before)}
    return {
        slot.path: value.item()
        for slot, value in numbers(after)
        if not np.array_equal(value, earlier.get(slot.path, value))
    }


def _split_seeds(
    seeds: OptionalCounts, holdout: float | None, starts: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the seeds to train on, and the fresh seeds above them that are held out."""
    chosen = checked_seeds(seeds)
    fresh = 4 * len(chosen) if holdout is None else count("holdout (fresh seeds)", holdout, 1)
    needed = _BYTES_PER_RUN * (starts * len(chosen) + 2 * fresh)
    memory.require(needed, "tuning", "use fewer seeds or starts")
    seen = seed_array(chosen)
    if seen.max() > MOST_SEED - fresh:
        raise InputError(
            f"seeds must stay below {MOST_SEED - fresh + 1}, to leave fresh ones above"
        )
    return seen, seen.max() + 1 + np.arange(fresh)


def _training_size(total: int, holdout: float | None, unit: str, least: int) -> int:
    """Return how many of a table's first rounds or runs are tuned on."""
    if holdout is None:
        holdout = 0.5
    if _is_number(holdout) and 0 < holdout < 1:
        held = max(1, round(holdout * total))
    else:
        held = count(f"holdout (a share of the table, or its last {unit})", holdout, 1)
    if total - held < least:
        raise InputError(
            f"holding out {held} of the table's {total} {unit} leaves fewer than {least} to tune on"
        )
    return total - held


def _checked_objective(objective: str | None, sweep: Sweep) -> str:
    regime = type(sweep.pair.regime).__name__
    if "log_likelihood_ratio" in sweep.variables:
        raise InputError(f"tune needs plain runs, but this {regime} is importance-sampled")
    solved = getattr(sweep.batches[0][0].game, "solves", True)
    if objective is None:
        tracks = sweep.panels[0].setting.switches and "tracking_regret" in sweep.variables
        return "tracking_regret" if tracks else "regret" if solved else "loss"
    if objective == "regret" and not solved:
        raise InputError(f'the best fixed point of {regime} is not known: use objective="loss"')
    if objective not in OBJECTIVES:
        raise unknown("objective", objective, OBJECTIVES)
    if objective not in sweep.variables:
        lacks = "no known risks, so there is no" if objective == "pseudo_regret" else "no"
        raise InputError(f"{regime} has {lacks} {objective} to minimise")
    return objective


def _checked_tail(tail: float | None, seeds: int) -> float:
    if tail is None:
        return 1.0
    if not _is_number(tail) or not 0 < tail <= 1:
        raise InputError(f"tail must be the share of runs to average, in (0, 1], not {tail!r:.80}")
    if tail * seeds < 1:
        raise InputError(
            f"a tail of {tail:g} needs a random regime and at least {np.ceil(1 / tail):.0f} seeds, "
            f"both to tune on and to hold out, not {seeds}"
        )
    return float(tail)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
