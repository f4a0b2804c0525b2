"""Hands a study to the store, as a plan whose panels are keyed by all that decides their chunks."""

import math
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from regretlab._engine import memory
from regretlab._engine.batches import Arrays, Seeds, code_digests
from regretlab._engine.execute import blank_arrays
from regretlab._engine.traces import digest
from regretlab._store.chunks import tidy
from regretlab._store.estimates import Estimate, estimate_plan
from regretlab._store.plan import Plan, Program, StoredPanel
from regretlab._store.runs import run_plan, run_unstored
from regretlab._store.summary import MIDDLE, bin_count, per_seed
from regretlab._sweep.faults import check_faults
from regretlab._sweep.keys import cell_keys
from regretlab._sweep.labels import labelled, run_variables
from regretlab._sweep.panel import Panel
from regretlab._sweep.sweep import Study, Sweep
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings
from regretlab._util.trees import by_label

_LOADED_SHARE = 0.25  # of the machine's memory


def run_study(
    study: Study, out: str | PathLike[str], *, config_text: str = "", **options: Any
) -> xr.DataTree | None:
    """Run a study into the folder `out`. The options and the result are those of `run_plan`."""
    return run_plan(make_plan(study, config_text), out, **options)


def estimate(
    study: Study, out: str | PathLike[str] | None = None, *, device: str | None = None
) -> Estimate:
    return estimate_plan(make_plan(study, reused=out is not None), out, device)


def results_of(
    study: Study, out: str | PathLike[str] | None, **options: Any
) -> dict[str, xr.Dataset]:
    """Run a study through the store, and return its results by label.

    They are loaded into memory, unless they are stored in `out` and large.
    """
    tree: Any
    if out is None:
        tree = run_unstored(make_plan(study, reused=False), **options)
    else:
        most = _LOADED_SHARE * memory.host_bytes()
        tree = run_study(study, out, loaded_bytes=most, **options)
    return by_label(tree)


@usual_settings()
def make_plan(study: Study, config: str = "", reused: bool = True) -> Plan:
    """Return the store's plan for a study. `reused` says whether its chunks outlive the call."""
    frames = {label: _frame(study, sweep) for label, sweep in study.sweeps.items()}
    panels: dict[str, list[StoredPanel]] = {label: [] for label in frames}
    programs = {}
    for label, sweep in study.sweeps.items():
        for index, code in enumerate(code_digests(sweep.batches)):
            if code is None and reused:
                raise InputError(
                    f"{label} calls back into Python, where an edit could not be noticed, so its "
                    "results cannot be stored for reuse: write it with JAX alone"
                )
            stack = sweep.stacks[index]
            untraced = label if code is None else ""
            cells = cell_keys(sweep, stack, frames[label], study.summary, untraced)
            rounds = int(sweep.checkpoints_of(stack.first)[-1])
            panels[label].append(StoredPanel(digest(cells), stack.cells, stack.shape, rounds))
            programs[label, index] = _program(study, sweep, index, rounds, cells)
    seeds = tidy(study.seeds)
    keys = {label: [panel.key for panel in each] for label, each in panels.items()}
    name = digest(keys, seeds, study.single, config, [_contents(f) for f in frames.values()])
    return Plan(name, frames, panels, seeds, study.summary, study.single, config, programs=programs)


def _program(study: Study, sweep: Sweep, index: int, rounds: int, keys: np.ndarray) -> Program:
    measured, needs = study.measured(sweep), sweep.surveys[index]
    per_round = max(needs.longest_axis, needs.state_bytes / 32) + 4
    return Program(
        batches=sweep.batches[index],
        cell_keys=keys,
        needs=needs,
        variables=measured,
        run_bytes=sweep.run_bytes(measured),
        run_cost=rounds * per_round + sweep.run_bytes(sweep.variables),
        bins=bin_count(math.prod(sweep.shape)),
        check=partial(_checked_runs, sweep, sweep.stacks[index].first),
    )


def _checked_runs(
    sweep: Sweep, panel: Panel, frame: xr.Dataset, seeds: np.ndarray, arrays: Arrays
) -> tuple[Arrays, np.ndarray]:
    runs = run_variables(sweep, arrays)
    void_reasons = check_faults(sweep, runs, {**frame.coords.variables, "seed": seeds}, panel)
    return {name: runs[name].values for name in per_seed(frame)}, void_reasons


def _frame(study: Study, sweep: Sweep) -> xr.Dataset:
    """Return the sweep's result for no seeds at all."""
    kept = {name: sweep.variables[name] for name in study.kept(sweep)}
    arrays = blank_arrays(kept, (*sweep.shape, 0), sweep.checkpoint_count)
    frame = labelled(sweep, np.zeros(0, np.int64), arrays)
    return frame.assign_attrs({MIDDLE: _middle_seed(study.seeds)} if _is_halved(study) else {})


def _is_halved(study: Study) -> bool:
    """Return whether a summary must keep two halves of the seeds apart, to choose a best cell."""
    swept = (one for sweep in study.sweeps.values() for one in sweep.swept)
    has_choice = any(one.path[0] == "forecaster" and one.values.size > 1 for one in swept)
    return study.summary and len(study.seeds) > 1 and has_choice


def _middle_seed(seeds: Seeds) -> int:
    if isinstance(seeds, range):
        return seeds[:: 1 if seeds.step > 0 else -1][len(seeds) // 2]
    return int(np.sort(seeds)[len(seeds) // 2])


def _contents(frame: xr.Dataset) -> list[object]:
    variables = {name: (v.dims, v.values, v.attrs) for name, v in frame.variables.items()}
    return [variables, frame.attrs]
