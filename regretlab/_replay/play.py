"""Runs the forecasters over every row, including the rows that cannot be scored."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import jax
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from regretlab._engine.xla.loop import quick_cpu_options
from regretlab._engine.xla.stored import WatchedJit
from regretlab._replay.history import NOBODY_AWAKE, History
from regretlab._replay.knowledge import Knowledge
from regretlab._replay.loop import Rows, RunParameters, loop
from regretlab._replay.plan import Group, Plan
from regretlab._replay.results import as_result
from regretlab._util.jax_settings import host_device, usual_settings

# Optimising the loop takes longer than it saves on a table of so few cells.
_FEW_CELLS, _UNOPTIMISED = 200_000, {"xla_backend_optimization_level": 0}


class Play(NamedTuple):
    """One forecaster's runs. NaN marks a row that has no such value."""

    weights: np.ndarray  # [rows, experts]
    predictions: np.ndarray | None  # [rows]
    losses: np.ndarray  # [rows]
    next_weights: np.ndarray  # [runs, experts], if all are awake
    result: xr.Dataset  # as from `simulate`, over the scored rows


def play_all(
    history: History, knowledge: Knowledge, plans: Mapping[str, Plan], threads: Executor
) -> dict[str, Play]:
    """Play every forecaster over the whole table, each in a thread of its own."""
    rows = _rows(history, knowledge)
    options = quick_cpu_options() | (_UNOPTIMISED if history.values.size <= _FEW_CELLS else {})
    plays = threads.map(lambda plan: _play(history, knowledge, plan, rows, options), plans.values())
    return dict(zip(plans, plays, strict=True))


def _rows(history: History, knowledge: Knowledge) -> Rows:
    """Return the loop's inputs, with a row after each run that gives the next round's weights.

    In that row every expert is awake and every outcome is known.
    """

    def extended(values: np.ndarray, last: ArrayLike) -> np.ndarray:
        return np.insert(values, history.ends, last, axis=0)

    # Rows with nobody awake are played on filler, and blanked afterwards.
    awake = extended(history.awake | ~history.awake.any(axis=1, keepdims=True), True)
    scored, run = extended(history.scored, False), extended(history.run, range(len(history.runs)))
    earlier = np.cumsum(scored) - scored - (np.cumsum(history.rounds) - history.rounds)[run]
    return Rows(
        values=extended(np.where(history.awake, history.values, 0), 0),
        outcomes=None if history.outcomes is None else extended(history.outcomes, np.nan),
        awake=awake,
        scored=scored,
        t=1 + earlier,
        run=run,
        opens=np.diff(run, prepend=-1) != 0,
        known=extended(knowledge.known - np.arange(len(history.run)), 0),  # relative to the row
    )


def _play(
    history: History, knowledge: Knowledge, plan: Plan, rows: Rows, options: dict[str, Any]
) -> Play:
    variables: dict[str, np.ndarray] = {}
    for group in plan.groups:
        chosen, group_variables = _play_group(history, group, rows, options)
        for name, values in group_variables.items():
            if len(plan.groups) > 1:
                variables.setdefault(name, np.empty((len(rows.t), *values.shape[1:])))[chosen] = (
                    values
                )
            else:
                variables[name] = values
    extra = history.ends + np.arange(len(history.runs))
    next_weights = variables["weights"][extra]
    variables = {
        name: values[:-1] if len(extra) == 1 else np.delete(values, extra, axis=0)
        for name, values in variables.items()
    }
    played, losses, predictions = history.status != NOBODY_AWAKE, variables.pop("paid"), None
    if "prediction" in variables:
        predictions = history.uncrossed(np.where(played, variables["prediction"], np.nan))
        variables["prediction"] = predictions
    return Play(
        weights=np.where(played[:, None], variables["weights"], np.nan),
        predictions=predictions,
        losses=np.where(history.scored, losses, np.nan),
        next_weights=next_weights,
        result=as_result(history, knowledge, plan.sweep, variables),
    )


def _play_group(
    history: History, group: Group, rows: Rows, options: dict[str, Any]
) -> tuple[np.ndarray | slice, dict[str, np.ndarray]]:
    """Play one group of runs. Return which rows are the group's, and their variables."""
    chosen: np.ndarray | slice = slice(None)
    if len(group.runs) < len(history.runs):
        chosen = np.isin(rows.run, group.runs)
        rows = jax.tree.map(lambda column: column[chosen], rows)
    present = None if group.game.experts == len(history.names) else history.present[rows.run]
    if present is not None:
        shape = len(present), group.game.experts
        values, awake = (cells[present].reshape(shape) for cells in (rows.values, rows.awake))
        rows = rows._replace(values=values, awake=awake)
    buffer_size = 1 << int(-rows.known.min()).bit_length() if rows.known.any() else 0
    rows = rows._replace(
        awake=None if rows.awake.all() else rows.awake,
        run=np.cumsum(rows.opens) - 1 if history.is_batch else None,
        opens=rows.opens if history.is_batch else None,
        known=rows.known + np.arange(len(rows.t)) if buffer_size else None,
    )
    taus = None if history.taus is None else history.taus[group.runs]
    parameters = RunParameters(np.maximum(history.rounds[group.runs], 1), group.learners, taus)
    # A loop of tiny steps is far faster on a CPU than on an accelerator.
    with usual_settings(host_device()), jax.enable_x64(True):
        played = WatchedJit(loop, compiler_options=options)(
            buffer_size, group.game, rows, parameters
        )
        paid, variables = jax.tree.map(np.asarray, played)
    if present is not None:
        weights = np.zeros(present.shape)
        weights[present] = variables["weights"].ravel()
        variables["weights"] = weights
    return chosen, variables | {"paid": paid}
