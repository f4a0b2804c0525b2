"""Implements `regretlab tune`, which tunes a config's forecasters and reports on them."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import optax
import pandas as pd
import xarray as xr
from pydantic import Field

from regretlab._analysis.selection import symbol
from regretlab._config.config import Config, Keys, in_file, validated
from regretlab._config.objects import at
from regretlab._learners.hyperparameters import optimizer_factory
from regretlab._optimise.descent import checked_optimizer
from regretlab._optimise.free import NothingToTune
from regretlab._optimise.problem import Problem, plan_problem
from regretlab._optimise.tune import STEPS, Tuning, solve, tune
from regretlab._report.blocks import spread
from regretlab._report.contents import Section
from regretlab._report.kept import store_and_report
from regretlab._report.outputs import check_outputs, check_owner, is_own_table, write_csv
from regretlab._report.pictures import Picture
from regretlab._report.terminal import print_notes, print_table
from regretlab._store.files import Folder
from regretlab._store.finishing import without_bounds
from regretlab._sweep.simulate import simulate
from regretlab._util.errors import InputError
from regretlab._util.progress import progress_bar
from regretlab._util.text import number

_SCORES, _PATHS = "tuned.csv", "paths.csv"
_DEFAULT_RATE = 0.3
_CHECKPOINTS = 100


class Options(Keys):
    """The [tune] table of a config. `tune` itself checks the fields that are typed `Any`."""

    objective: str | None = None
    tail: Any = None
    optimizer: str | None = None
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    steps: Annotated[int, Field(ge=1)] = STEPS
    starts: Any = None
    holdout: Any = None


def tune_config(config: Config, out: Path | None) -> None:
    print_notes(config.notes)
    if isinstance(config.regime, dict):
        raise InputError(f"{config.path}: tune takes one [regime], not [regimes.NAME]")
    with in_file(config.path), at("tune"):
        options = validated(Options, config.tune)
        optimizer = checked_optimizer(_optimizer(options), options.steps)
    problems, notes = _problems(config, options)
    if out:
        _check_folder(out)
    results = {}
    for label, problem in problems.items():
        bar = progress_bar(f"Tuning {label}", options.steps + 1)
        with in_file(config.path, label), bar as progress:
            results[label] = solve(problem, optimizer, options.steps, progress.advance)
        print_table(_comparison(results[label]), f"{label}: {results[label]._heading}")
        print_notes([results[label]._verdict])
    print_notes(notes)
    if out:
        print_notes([f"Report: {_write(config, results, notes, out)}"])


def _optimizer(options: Options) -> optax.GradientTransformation | None:
    name, rate = options.optimizer, options.learning_rate
    if name is None and rate is None:
        return None
    if rate is None and name != "lbfgs":  # which has a line search instead
        rate = _DEFAULT_RATE
    return optimizer_factory(name or "adam")(rate)


def _problems(config: Config, options: Options) -> tuple[dict[str, Problem], list[str]]:
    """Check every forecaster before any is tuned. One with nothing to tune gets a note."""
    given = options.model_dump(
        include={"objective", "tail", "starts", "holdout"}, exclude_none=True
    )
    taken = inspect.signature(tune).parameters
    given |= {name: value for name, value in config.options.items() if name in taken}
    problems, notes = {}, []
    for label, forecaster in config.forecasters.items():
        with in_file(config.path, label):
            try:
                problems[label] = plan_problem(forecaster, config.regime, **given)
            except NothingToTune as reason:
                notes.append(f"{label}: {reason}.")
    if not problems:
        raise InputError(f"{config.path}: {' '.join(notes)}")
    return problems, notes


def _comparison(result: Tuning) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {"choice": "tuned", "score": result.score, **result.parameters},
            {"choice": result._baseline, "score": result.theory_score, **result.theory_parameters},
        ]
    )


def _check_folder(out: Path) -> None:
    check_outputs(out)
    for path in (out / _SCORES, out / _PATHS):
        check_owner(path, is_own_table(path), "regretlab tune")
    place = Folder.at(out)
    place.check()
    is_tuning = place.attributes(place.results).get("command") == "tune"
    if place.plan.exists() or (place.results.exists() and not is_tuning):
        raise InputError(f"{out} holds another command's results and report: give another folder")
    out.mkdir(parents=True, exist_ok=True)


def _write(config: Config, results: dict[str, Tuning], notes: list[str], out: Path) -> Path:
    tables = {
        _SCORES: {label: _comparison(result) for label, result in results.items()},
        _PATHS: {label: r.path.to_dataframe().reset_index() for label, r in results.items()},
    }
    for name, parts in tables.items():
        write_csv(pd.concat(parts, names=["forecaster"]).reset_index("forecaster"), out / name)
    finding = _finding(results)
    runs = dict(run for item in results.items() for run in _runs(*item))
    tree = xr.DataTree.from_dict({label: run.assign_attrs(finding) for label, run in runs.items()})
    tree.attrs["command"] = "tune"
    sections = [_section(label, result) for label, result in results.items()]
    return store_and_report(
        tree,
        out,
        config_text=config.text,
        title=config.title,
        sections=sections,
        notes=notes,
        figures=False,
    )


def _finding(results: dict[str, Tuning]) -> dict[str, str]:
    """Return the report's opening: the values found and their held-out gain, least score first."""
    scores = {label: np.nan_to_num(result.score, nan=np.inf) for label, result in results.items()}
    ranked = sorted(results, key=scores.__getitem__)
    headline, *detail = (text for label in ranked for text in _outcome(label, results[label]))
    best = results[ranked[0]]
    choice = "tuned" if best.score <= best.theory_score else best._baseline
    return {"winner": f"{ranked[0]}, {choice}", "headline": headline, "detail": " ".join(detail)}


def _outcome(label: str, result: Tuning) -> tuple[str, str]:
    """Return a sentence on what tuning found and gained, and one on what it is compared with."""
    tuned, baseline = (
        ", ".join(f"{symbol(name)} = {number(value)}" for name, value in values.items())
        for values in (result.parameters, result.theory_parameters)
    )
    whose = "theory's" if result._baseline == "theory" else "the first start's"
    return (
        f"{label} is tuned to {tuned}. {result._gain_in(result._heading)}",
        f"It scores {number(result.score)}, against {number(result.theory_score)} with {whose} "
        f"{baseline}.",
    )


def _runs(label: str, result: Tuning) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the runs of both choices on the held-out data, for the report."""
    problem = result._problem
    setting, seeds = problem.holdout.panel.setting, problem.holdout.seeds.tolist()
    options: dict[str, Any] = {"rounds": setting.rounds, "budget": setting.switches, "seeds": seeds}
    options |= {"delay": setting.delay, "update_every": setting.update_every}
    first = problem.first_scored
    options["checkpoints"] = first + spread(setting.rounds - first + 1, _CHECKPOINTS)
    choices = {"tuned": result.parameters, result._baseline: result.theory_parameters}
    for choice, values in choices.items():
        forecaster = problem.forecaster_at(list(values.values()))
        run = simulate(forecaster, problem.regime, **options)
        yield f"{label}, {choice}", run if first == 1 else _later_rounds(run, problem, values)


def _later_rounds(run: xr.Dataset, problem: Problem, values: dict[str, float]) -> xr.Dataset:
    """Return a run of the whole table with its totals taken over the held-out rounds alone."""
    point, first = np.array([*values.values()])[:, None], problem.first_scored
    curves = problem.holdout.curves(point, first, run.t.values)
    for name in map(str, run):
        if name in curves:
            run[name] = run[name].copy(data=curves[name].reshape(run[name].shape))
    reason = f"the totals start in round {first:,}, and the bounds in round 1"
    return without_bounds(run, np.full(run.precision.shape, reason))


def _section(label: str, result: Tuning) -> Section:
    caption = "The path from each start, over the objective on the data that it was tuned on."
    return Section(
        label,
        text=(f"The score is the {result._heading}. {result._verdict}",),
        table=_comparison(result),
        figures=(Picture(f"path_{label}", caption, result.plot, size=(7, 5.2)),),
    )
