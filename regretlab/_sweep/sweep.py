"""Checks a caller's arguments, and plans the sweeps that they ask for without running them."""

import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, Unpack

import jax
import numpy as np

from regretlab._engine import memory
from regretlab._engine.batches import BACKENDS, Batch, Cells, Seeds
from regretlab._engine.statistics import LOG_RATIO
from regretlab._engine.traces import Survey
from regretlab._games.pairing import game_for
from regretlab._protocol.bandit import Bandit
from regretlab._protocol.game import Labels
from regretlab._protocol.learner import FastForm, Learner
from regretlab._protocol.metric import Metric
from regretlab._protocol.parameters import Parameters, check_label_order, list_values
from regretlab._protocol.rates import Tuned
from regretlab._protocol.regime import Regime
from regretlab._protocol.setting import Setting
from regretlab._sweep import arguments
from regretlab._sweep.axes import Axis, Layout, Swept, find_layout, groups_along, on_grid
from regretlab._sweep.options import Options, with_defaults
from regretlab._sweep.panel import Panel
from regretlab._sweep.recording import (
    Record,
    check_names,
    check_observed,
    checked_record,
    observable_names,
)
from regretlab._sweep.stacks import Stack, stacked
from regretlab._sweep.values import checked
from regretlab._util.errors import InputError, unknown, warn
from regretlab._util.jax_settings import caller_disabled_jit, usual_settings

_T = TypeVar("_T")

MOST_CELLS = 10**8
MOST_PANELS = 10**5
_DENSE_SWITCHES = 10  # users rarely mean to tune for a switch in every this many rounds


class Pair(Parameters):
    """A forecaster and a regime, with the options that can be swept as their parameters can."""

    forecaster: Any
    regime: Any
    delay: int = 0
    update_every: int = 1
    metrics: tuple[Metric, ...] = ()
    rounds: int | None = None


@dataclass(frozen=True)
class Sweep:
    """One forecaster on one regime: everything that decides a result but the seeds."""

    pair: Pair
    layout: Layout
    horizon: int | None  # None if `rounds` is swept
    budget: np.ndarray | None  # a number or a sequence; None for the regime's default
    given_checkpoints: np.ndarray | None  # None if `rounds` is swept, for final values only
    shows_switches: bool  # whether the rounds around known switches are checkpoints too
    record: tuple[str, ...]
    to_observe: tuple[str, ...]  # as asked for; this learner may lack some
    dtype: str | None
    backend: str

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.layout.axes

    @property
    def swept(self) -> tuple[Swept, ...]:
        return self.layout.swept

    @property
    def dims(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def sweeps_budget(self) -> bool:
        return self.budget is not None and self.budget.ndim > 0

    @cached_property
    def panels(self) -> list[Panel]:
        groups = [groups_along(self.layout, axis) for axis in range(len(self.axes))]
        if (count := math.prod(map(len, groups))) > MOST_PANELS:
            raise InputError(
                f"the sweep has {count:,} combinations of vectors and static values, such as "
                f"experts or rounds, and the limit is {MOST_PANELS:,}"
            )
        return [self._panel(cells) for cells in itertools.product(*groups)]

    @cached_property
    def checkpoints(self) -> np.ndarray | None:
        if self.given_checkpoints is None or not self.shows_switches:
            return self.given_checkpoints
        around = arguments.around_switches(panel.setting for panel in self.panels)
        return np.union1d(self.given_checkpoints, around)

    @cached_property
    def observable(self) -> list[str]:
        """The names of all that the learner's `observe` gives."""
        panel = self.panels[0]
        return observable_names(panel.batch(*self._general_form(panel), np.zeros(1), np.ones(1)))

    @cached_property
    def observed(self) -> tuple[str, ...]:
        return tuple(name for name in self.to_observe if name in self.observable)

    @cached_property
    def stacks(self) -> list[Stack]:
        """The panels as the engine takes them, with a placeholder for the seeds."""
        singles = [Stack(panel, panel.cells, list(self._batches(panel))) for panel in self.panels]
        return stacked(self.layout, singles)

    @property
    def batches(self) -> list[list[Batch]]:
        return [stack.batches for stack in self.stacks]

    @cached_property
    def surveys(self) -> list[Survey]:
        """The sizes that tracing finds for each stack.

        Tracing also exposes errors in users' methods.
        """
        traced = [[batch.steps for batch in panel] for panel in self.batches]
        return [first.survey for first, *_ in traced]

    @cached_property
    def variables(self) -> dict[str, jax.ShapeDtypeStruct]:
        """Each variable's shape in one run at one checkpoint, at its largest over the panels."""
        shapes = [item for needs in self.surveys for item in needs.variables.items()]
        return dict(sorted(shapes, key=lambda item: item[1].size))

    @property
    def labels(self) -> Labels:
        names = (metric._variable() for metric in self.pair.metrics)
        entry = dict.fromkeys(names, "expert")
        entry |= dict.fromkeys(
            self.observed, "coordinate" if self.panels[0].setting.domain else "expert"
        )
        return game_for(self.pair.forecaster, self.pair.regime).labels | {
            name: ((dim,) * self.variables[name].ndim, name.replace("_", " "))
            for name, dim in entry.items()
        }

    def checkpoints_of(self, panel: Panel) -> np.ndarray:
        return np.array([panel.setting.rounds]) if self.checkpoints is None else self.checkpoints

    @property
    def checkpoint_count(self) -> int:
        return 1 if self.checkpoints is None else len(self.checkpoints)

    def run_bytes(self, names: Iterable[str]) -> int:
        """Return the memory that these variables of one run take."""
        return 8 * self.checkpoint_count * sum(self.variables[name].size for name in names)

    def _panel(self, cells: Cells) -> Panel:
        pair = on_grid(self.pair, self.swept, cells)
        rounds = arguments.checked_horizon(pair.rounds, pair.regime)
        setting = pair.regime._setting(rounds)
        budgets = tuple(np.ravel(setting.switches if self.budget is None else self.budget).tolist())
        oracle_bytes = 8 * setting.experts * (min(max(budgets), rounds - 1) + 1)
        memory.require(8 * oracle_bytes, "one run", "use fewer experts or a smaller budget")
        regime_switches, setting = setting.switches, replace(setting, switches=max(budgets))
        setting = replace(setting, delay=pair.delay, update_every=pair.update_every)
        with pair.forecaster.blaming("for_setting"):
            learner = pair.forecaster.for_setting(replace(setting, gaps=None))
        retuned = setting.switches > max(
            regime_switches, rounds / _DENSE_SWITCHES
        ) and _tuned_differently(
            learner, pair.forecaster, replace(setting, switches=regime_switches, gaps=None)
        )
        name = type(pair.forecaster).__name__
        record = Record(self.record, tuple(metric._for_setting(setting) for metric in pair.metrics))
        return Panel(cells, name, learner, pair.regime, setting, budgets, record, retuned)

    def _batches(self, panel: Panel) -> Iterator[Batch]:
        # A fast form has another state, and its accuracy is known only for regret.
        forms = [self._general_form(panel)] if self.observed else panel.forms(self.dtype)
        for cells, form in forms:
            batch = panel.batch(cells, form, np.zeros(1), self.checkpoints_of(panel))
            batch = replace(batch, game=batch.game._replace(observed=self.observed))
            yield replace(batch, cells=cells, backend=self.backend, dtype=form.dtype)

    def _general_form(self, panel: Panel) -> tuple[Cells, FastForm]:
        """Return all of a panel's cells, and its learner as it was written."""
        return tuple(map(np.arange, panel.shape)), FastForm(panel.learner, self.dtype or "float64")


@dataclass(frozen=True)
class Study:
    """Labelled sweeps on one set of seeds."""

    sweeps: dict[str, Sweep]  # by "forecaster", or with several regimes by "regime/forecaster"
    seeds: Seeds
    keep: tuple[str, ...] | None = None  # of the variables that each seed has; None for all
    summary: bool = False
    single: bool = False  # whether the caller gave one forecaster, without a label

    @property
    def runs(self) -> int:
        return len(self.seeds) * sum(math.prod(sweep.shape) for sweep in self.sweeps.values())

    def kept(self, sweep: Sweep) -> list[str]:
        """Return the names of the variables that the result keeps."""
        public = [name for name in sweep.variables if not name.startswith("_")]
        return [name for name in public if self.keep is None or name in (*self.keep, LOG_RATIO)]

    def measured(self, sweep: Sweep) -> dict[str, jax.ShapeDtypeStruct]:
        """Return the variables to measure: those kept, and those needed to detect faults."""
        kept = {*self.kept(sweep), "loss"}
        return {
            name: shape
            for name, shape in sweep.variables.items()
            if name in kept or name.startswith("_")
        }


@usual_settings()
def plan_study(
    forecasters: Learner | Mapping[str, Learner],
    regimes: Regime | Mapping[str, Regime],
    **options: Unpack[Options],
) -> Study:
    """Plan a study from `simulate`'s arguments. Every forecaster is checked before any is run."""
    options = with_defaults(options)
    if not isinstance(summary := options["summary"], bool):
        raise InputError(f"summary must be true or false, not {summary!r:.80}")
    keep = arguments.checked_keep(options["keep"])
    recorded = checked_record(options["record"], keep or ())
    options["record"] = (*recorded.names, *recorded.metrics, *recorded.observed)

    def plan(forecaster: Learner, regime: Regime) -> Sweep:
        sweep = plan_sweep(forecaster, regime, **options)
        _check_kept(sweep, keep)
        _warn_if_retuned(sweep)
        _warn_if_reweighting_late(sweep)
        return sweep

    sweeps = {}
    for (place, regime), (name, forecaster) in itertools.product(
        _by_label(regimes, "regime"), _by_label(forecasters, "forecaster")
    ):
        label = "/".join(filter(None, [place, name or type(forecaster).__name__]))
        try:
            sweeps[label] = plan(forecaster, regime)
        except InputError as error:
            if not (place or name):
                raise
            raise InputError(f"{label}: {error}") from error.__cause__
    if recorded.observed:
        check_observed(recorded.observed, {n for s in sweeps.values() for n in s.observable})
    chosen = arguments.seeds_for(options["seeds"], [s.panels[0].regime for s in sweeps.values()])
    return Study(sweeps, chosen, keep, summary, single=not isinstance(forecasters, Mapping))


def _by_label(given: _T | Mapping[str, _T], kind: str) -> list[tuple[str, _T]]:
    """Return (label, object) pairs. An object that was given alone has the label ""."""
    if not isinstance(given, Mapping):
        return [("", given)]
    if not given:
        raise InputError(f"there are no {kind}s to run")
    for label in given:
        arguments.check_label(label, kind)
    return list(given.items())


@usual_settings()
def plan_sweep(forecaster: Learner, regime: Regime, **options: Unpack[Options]) -> Sweep:
    """Plan a sweep from `simulate`'s arguments, refusing bad ones before anything is compiled."""
    options = with_defaults(options)
    budget, checkpoints, backend = options["budget"], options["checkpoints"], options["backend"]
    arguments.check_kind("forecaster", forecaster, Learner, "Hedge()")
    arguments.check_kind("regime", regime, Regime, "IID(means=[0.3, 0.5])")
    game, recorded = game_for(forecaster, regime), checked_record(options["record"])
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise unknown("backend", backend, BACKENDS)
    for kind, part in [("regime", regime), *(("metric", metric) for metric in recorded.metrics)]:
        for slot, _ in list_values(part):
            if isinstance(slot.owner, Tuned):
                raise InputError(f"a {kind}'s {slot.path[-2]} cannot be Tuned")
    rounds = options["rounds"]
    pair = Pair(
        checked(forecaster),
        checked(regime),
        arguments.one_or_swept("delay", options["delay"], 0),
        arguments.one_or_swept("update_every", options["update_every"], 1),
        tuple(map(checked, recorded.metrics)),
        None if rounds is None else arguments.one_or_swept("rounds", rounds, 1),
    )
    layout = find_layout(pair, {"budget": budget, "seeds": options["seeds"]})
    check_label_order(forecaster, regime, *recorded.metrics)
    if (cells := math.prod(len(axis.values) for axis in layout.axes)) > MOST_CELLS:
        raise InputError(
            f"the sweep has {cells:,} cells; the limit is {MOST_CELLS:,}. Plain sequences are "
            "tried in every combination: for fewer points, see rl.sobol"
        )
    first = on_grid(pair, layout.swept, (np.zeros(1, int),) * len(layout.axes))
    sweeps_rounds = arguments.is_sequence(pair.rounds)
    longest = arguments.checked_horizon(
        None if rounds is None else int(np.asarray(pair.rounds).max()), first.regime
    )
    asked = arguments.LOG_SPACED if checkpoints is None else checkpoints
    count = arguments.checkpoint_count(asked, longest)
    if not sweeps_rounds:
        memory.require(32 * count * cells, "one seed's result", "ask for fewer checkpoints")
    sweep = Sweep(
        pair=pair,
        layout=layout,
        horizon=None if sweeps_rounds else longest,
        budget=None if budget is None else arguments.whole_numbers("budget", budget, 0),
        given_checkpoints=None if sweeps_rounds else arguments.checkpoint_rounds(asked, longest),
        shows_switches=checkpoints is None,
        record=recorded.names,
        to_observe=recorded.observed,
        dtype=arguments.checked_dtype(options["dtype"]),
        backend="eager" if caller_disabled_jit() and backend != "native" else backend,
    )
    names = [*sweep.dims, *(one.name for one in layout.swept), *layout.coordinates]
    check_names(recorded._replace(observed=sweep.observed), game.labels, names)
    state_bytes = max(needs.state_bytes for needs in sweep.surveys)
    shorter = "a shorter delay, " if np.any(pair.delay) else ""
    memory.require(4 * state_bytes, "one run", f"use {shorter}fewer experts or a smaller budget")
    return sweep


def _tuned_differently(used: Learner, given: Learner, other: Setting) -> bool:
    """Return whether tuning `given` for another setting gives parameters other than `used`."""
    try:
        with warnings.catch_warnings(action="ignore"), given.blaming("for_setting"):
            (values, shape), (others, other_shape) = map(
                jax.tree.flatten, (used, given.for_setting(other))
            )
    except InputError:
        return True
    return shape != other_shape or not all(map(np.array_equal, values, others))  # type: ignore[operator]


def _warn_if_retuned(sweep: Sweep) -> None:
    for panel in [panel for panel in sweep.panels if panel.retuned][:1]:
        warn(
            f"budget={panel.setting.switches} also tunes {panel.name} for that many switches in "
            f"{panel.setting.rounds} rounds, which can raise its regret. To measure against this "
            "comparator without retuning, give the forecaster its parameters"
        )


def _warn_if_reweighting_late(sweep: Sweep) -> None:
    learner = sweep.pair.forecaster
    for panel in [panel for panel in sweep.panels if panel.setting.staleness][:1]:
        arms = panel.setting.arms or panel.setting.experts
        if isinstance(panel.learner, Bandit) and panel.learner._update_reads_weights(arms):
            warn(
                f"{type(learner).__name__}.update reads weights(state), but under late feedback "
                "the arm was drawn from older ones: write learn, and use feedback.weights"
            )


def _check_kept(sweep: Sweep, keep: tuple[str, ...] | None) -> None:
    known = [name for name in sweep.variables if not name.startswith("_")]
    for name in keep or ():
        if name not in (*known, *sweep.to_observe):
            raise unknown("variable to keep", name, known)
