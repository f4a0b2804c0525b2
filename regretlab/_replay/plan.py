"""Chooses the forecasters of a replay, and their parameters in each run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from regretlab._engine import memory
from regretlab._games.full_information import FullInformation
from regretlab._learners.forecasters.adahedge import AdaHedge
from regretlab._learners.forecasters.boa import BOA
from regretlab._learners.forecasters.hedge import Hedge
from regretlab._learners.forecasters.linearized import Linearized
from regretlab._learners.forecasters.ml_poly import MLPoly
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.losses import Log
from regretlab._protocol.setting import Setting
from regretlab._replay.history import History
from regretlab._replay.knowledge import Knowledge
from regretlab._sweep.axes import on_grid
from regretlab._sweep.sweep import Sweep, plan_study
from regretlab._util.errors import InputError

# Checkpoints in results.nc and the figures, per run and in all. The CSV tables have every row.
MOST_CHECKPOINTS, _MOST_IN_ALL, _FEWEST_CHECKPOINTS = 1_000, 200_000, 10
_COPIES_OF_WEIGHTS = 3  # on the device, on the host, and in the table of all forecasters


class Group(NamedTuple):
    """Runs that one compiled loop can play."""

    runs: np.ndarray
    game: FullInformation
    learners: Forecaster | None  # stacked over the runs, or None if all have the game's


class Plan(NamedTuple):
    """How one forecaster plays the table."""

    sweep: Sweep  # over the longest run
    groups: list[Group]


def default_forecasters(history: History) -> dict[str, Forecaster]:
    """Return rules that need no range or horizon, so weights ignore units and later rows."""
    rules: dict[str, Forecaster] = {"ml_poly": MLPoly(), "boa": BOA(), "adahedge": AdaHedge()}
    if history.loss is None:
        return rules
    if isinstance(history.loss, Log):  # ML-Poly's zero weights could rule an outcome out
        return {"bayes": Hedge(1.0), "boa": Linearized(BOA())}
    return {label: Linearized(rule) for label, rule in rules.items()}


def plan_forecasters(
    history: History, knowledge: Knowledge, forecasters: Mapping[str, Forecaster], switches: int
) -> dict[str, Plan]:
    """Check the forecasters, and fill in their parameters for each run."""
    for label, forecaster in forecasters.items():
        if not isinstance(forecaster, Forecaster):
            raise InputError(
                f"{label}: a replay needs a full-information forecaster such as Hedge(), "
                f"not {forecaster!r:.80}"
            )
    needed = _COPIES_OF_WEIGHTS * history.values.nbytes * len(forecasters)
    memory.require(needed, "every row's weights", "use fewer forecasters or rows")
    longest, rounds = int(history.rounds.argmax()), int(history.rounds.max())
    count = min(
        rounds, MOST_CHECKPOINTS, max(_MOST_IN_ALL // len(history.runs), _FEWEST_CHECKPOINTS)
    )
    study = plan_study(
        forecasters,
        history.regime(longest, history.scored_rows(longest)),
        budget=switches,
        checkpoints=np.linspace(rounds, 1, count).round().astype(int)[::-1],
        record=["weights"] if history.loss is None else ["weights", "prediction"],
        delay=int(knowledge.delays[longest]),
        update_every=int(knowledge.periods[longest]),
        dtype="float64",
    )
    for label, sweep in study.sweeps.items():
        if sweep.axes:
            raise InputError(
                f"{label} has several values of {sweep.axes[0].name}, but a replay plays one. "
                "Wrap it in Select to choose among them online, or give each a label of its own."
            )
    setting = cache(partial(_setting, history, knowledge, switches))
    return {
        label: Plan(sweep, [*_groups(history, label, sweep, setting)])
        for label, sweep in study.sweeps.items()
    }


def look_ahead_notes(history: History, plans: Mapping[str, Plan]) -> Iterator[str]:
    """Yield a warning for each forecaster whose tuning depends on later rows."""
    whole = "each whole series" if len(history.runs) > 1 else "the whole table"
    for label, plan in plans.items():
        if _is_tuned(plan.sweep):
            yield (
                f"{label} is tuned for the range or length of {whole}, so its weights "
                "depend on later rows. Give all its parameters to avoid that."
            )


def _is_tuned(sweep: Sweep) -> bool:
    """Return whether planning filled in or changed any of the forecaster's parameters."""
    (given, form), (used, used_form) = map(
        jax.tree.flatten, (sweep.pair.forecaster, sweep.panels[0].learner)
    )
    same = map(np.array_equal, map(np.ravel, given), map(np.ravel, used))
    return form != used_form or not all(same)  # type: ignore[operator]


def _groups(
    history: History, label: str, sweep: Sweep, setting_of: Callable[[int], Setting]
) -> Iterator[Group]:
    """Split the runs into groups whose learners have the same structure and number of experts."""
    (panel,) = sweep.panels
    if not history.is_batch:
        yield Group(np.arange(1), _game(sweep, panel.setting, panel.learner.first_cell()), None)
        return
    given, widths = on_grid(sweep.pair).forecaster, history.present.sum(axis=1)
    # The longest run says nothing of the others' losses.
    general = replace(panel.setting, bounded=False, binary=False)

    def learner_in(run: int) -> Forecaster:
        try:
            setting = setting_of(run)
            with given.blaming("for_setting"):
                return given.for_setting(setting).first_cell()
        except InputError as error:
            raise InputError(f"{label}, in {history.run_name(run)}: {error}") from error.__cause__

    for width in np.unique(widths).tolist():
        runs, setting = np.flatnonzero(widths == width), replace(general, experts=width)
        if not _is_tuned(sweep):
            learner = learner_in(runs[0]) if width < len(history.names) else panel.learner
            yield Group(runs, _game(sweep, setting, learner.first_cell()), None)
            continue
        alike = defaultdict[Any, dict[int, Forecaster]](dict)
        for run in runs.tolist():
            leaves, form = jax.tree.flatten(learner := learner_in(run))
            alike[form, *map(np.shape, leaves)][run] = learner
        for learners in alike.values():
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *learners.values())
            game = _game(sweep, setting, next(iter(learners.values())))
            yield Group(np.array([*learners]), game, stacked)


def _setting(history: History, knowledge: Knowledge, switches: int, run: int) -> Setting:
    """Return a run's setting as if it were alone. One with no scored row takes the longest's."""
    experts = history.present[run]
    if not history.rounds[run]:
        other = _setting(history, knowledge, switches, int(history.rounds.argmax()))
        return replace(other, experts=int(experts.sum()), names=None)
    rows = history.scored_rows(run)
    padded = np.resize(rows, 1 << (len(rows) - 1).bit_length())  # few lengths, so few compilations
    return replace(
        history.regime(run, padded, experts)._setting(len(padded)),
        rounds=len(rows),
        switches=switches,
        delay=int(knowledge.delays[run]),
        update_every=int(knowledge.periods[run]),
    )


def _game(sweep: Sweep, setting: Setting, learner: Any) -> FullInformation:
    """Return the game without delay, as the replay's loop handles late feedback itself."""
    (panel,) = sweep.panels
    return FullInformation.of(
        replace(setting, delay=0, update_every=1),
        panel.budgets,
        learner=learner,
        name=panel.name,
        regime=panel.regime,
        seed=np.uint64(0),
        record=panel.record.names,
    )
