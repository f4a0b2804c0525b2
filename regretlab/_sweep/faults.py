"""Looks in the runs for faults in a user's forecaster or regime."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from regretlab._games.scored import ILLEGAL_MOVE
from regretlab._protocol.bandit import Bandit
from regretlab._protocol.convex import ConvexRegime
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.held import inner_forecasters
from regretlab._protocol.learner import Learner
from regretlab._protocol.regime import Regime
from regretlab._sweep.panel import Panel
from regretlab._sweep.sweep import Sweep
from regretlab._util.errors import InputError, warn

_RANGE_SLACK = 1e-9


def check_faults(
    sweep: Sweep,
    runs: Mapping[Any, xr.Variable],
    coordinates: Mapping[Any, Any],
    panel: Panel | None = None,
) -> np.ndarray:
    """Raise an InputError for faulty runs, and return why each cell's bounds are void, or "".

    NaN is refused because xarray's means would skip it silently. The runs are those of the whole
    sweep, or else some of `panel`'s.
    """
    locate, loss = partial(_locate_fault, coordinates), runs["loss"]
    cells = {dim: length for dim, length in loss.sizes.items() if dim not in ("seed", "t")}
    void_reasons = xr.Variable((), "")
    if "_loss_span" in runs:
        void_reasons = _check_losses(sweep, runs["_loss_span"], panel, locate)
    if not np.min(loss.values) > ILLEGAL_MOVE:
        learner = sweep.pair.forecaster
        players = {"loss": learner}
        if learner.feedback_kind == "self-play":
            players = {"row_regret": learner.row, "column_regret": learner.column}
        for total, player in players.items():
            if (wrong := runs[total] == ILLEGAL_MOVE).any():
                raise InputError(f"{broken_rule(player, sweep.pair.regime)} {locate(wrong)}")
        names = " or ".join({type(player).__name__: None for player in players.values()})
        raise InputError(f"{names} gave NaN weights {locate(loss.isnull())}")
    for metric in sweep.pair.metrics:
        if metric._variable() in runs and (missing := runs[metric._variable()].isnull()).any():
            padded = len({each.setting.experts for each in sweep.panels}) > 1
            if "expert" in missing.dims:  # a narrower panel is padded with NaN
                missing = missing.all("expert") if padded else missing.any("expert")
            if missing.any():
                raise InputError(f"{type(metric).__name__}.value gave NaN {locate(missing)}")
    if "_unsolved" in runs and (unsolved := runs["_unsolved"] > 0).any():
        warn(
            f"the search for the best fixed point did not converge {locate(unsolved)}. There "
            "regret is NaN, and regret_gap says how near the search came"
        )
    return void_reasons.set_dims(cells).values


def broken_rule(learner: Learner, regime: Regime | None = None) -> str:
    """Return the message for a learner that made an illegal move."""
    if isinstance(regime, ConvexRegime):
        return f"{type(learner).__name__} played a point that is NaN or outside the domain"
    form = learner._play_method() if isinstance(learner, Bandit | Forecaster) else "weights"
    method = f"{type(learner).__name__}.{form}"
    if form == "choose":
        return f"{method} played an arm that does not exist"
    if form == "play" and isinstance(learner, Bandit):
        return f"{method} must give an arm that exists, or weights that sum to 1, but did not"
    weights = f"{method}'s weights" if form == "play" else method
    rule = "be non-negative and sum to 1"
    if getattr(learner, "knows_sleepers", False):
        simplex = "be non-negative, sum to 1 and " if getattr(learner, "on_simplex", True) else ""
        rule = f"{simplex}be 0 for sleepers, as knows_sleepers says"
    if isinstance(learner, Forecaster) and inner_forecasters(learner):
        rule += (
            " (if experts sleep, those awake need some weight: in play(self, state, view), pass "
            "the view on to the inner forecaster's play)"
        )
    return f"{weights} must {rule}, but did not"


def _check_losses(
    sweep: Sweep, span: xr.Variable, panel: Panel | None, locate: Callable[[xr.Variable], str]
) -> xr.Variable:
    """Refuse NaN losses, and return a reason for each cell whose losses left their range."""
    regime = type(sweep.pair.regime).__name__
    if (asleep := span.isnull().sum("_end") == 1).any():
        raise InputError(f"{regime} gave a round with nobody awake {locate(asleep)}")
    low, high, reasons, words = _assumed_ranges(sweep, panel)
    if (missing := span.isnull().any("_end")).any():
        raise InputError(f"{regime} gave {max(words.values.flat)} {locate(missing)}")
    slack = _RANGE_SLACK * (high - low)
    outside = (span < low - slack) | (span > high + slack)
    void = outside.any([dim for dim in ("seed", "t", "_end") if dim in span.dims])
    return reasons.where(void, "")


def _assumed_ranges(sweep: Sweep, panel: Panel | None) -> list[xr.Variable]:
    """Return the fields of the `AssumedRange` of `panel`, or else of each cell's panel."""
    ranges = [each.watch for each in ([panel] if panel else sweep.panels)]
    if len(set(ranges)) == 1:
        return [xr.Variable((), np.array(field)) for field in ranges[0]]
    number = np.zeros(sweep.shape, int)
    for index, each in enumerate(sweep.panels):
        number[np.ix_(*each.cells)] = index
    return [xr.Variable(sweep.dims, np.array(field)[number]) for field in zip(*ranges, strict=True)]


def _locate_fault(coordinates: Mapping[Any, Any], wrong: xr.Variable) -> str:
    """Return words that say how many runs are wrong, and where the first one is."""
    runs = wrong.any("t") if "t" in wrong.dims else wrong
    indices = np.unravel_index(wrong.values.argmax(), wrong.shape)
    place = {
        str(dim): np.asarray(coordinates[dim])[index]
        for dim, index in zip(wrong.dims, indices, strict=True)
    }
    when = f", by round {place.pop('t')}" if "t" in place else ""
    where = ", ".join(f"{name} = {value}" for name, value in place.items())
    return f"in {runs.values.sum():,} of {runs.size:,} runs; first at {where}{when}"
