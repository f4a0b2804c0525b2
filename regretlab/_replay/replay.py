"""Defines `replay`, which reads a user's table, plays the forecasters and writes the results."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.losses import Loss
from regretlab._replay import baselines, comparison, scores
from regretlab._replay.baselines import AVERAGE, ONLINE, Entry
from regretlab._replay.comparison import Replay
from regretlab._replay.history import History, detection_notes
from regretlab._replay.knowledge import knowledge_of, rows_or_span
from regretlab._replay.opening import page_of
from regretlab._replay.plan import default_forecasters, look_ahead_notes, plan_forecasters
from regretlab._replay.play import Play, play_all
from regretlab._replay.request import Request, request_for
from regretlab._replay.results import beside_average
from regretlab._replay.sections import sections
from regretlab._report.kept import store_and_report
from regretlab._report.outputs import TABLE, check_outputs, check_owner, write_csv
from regretlab._report.terminal import print_notes, print_table
from regretlab._store.files import check_folder
from regretlab._sweep.arguments import whole_numbers
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings

_TAKEN_LABELS = {"status", "outcome", AVERAGE}
_TAKEN_LABELS |= {baselines.BEST_EXPERT, baselines.BEST_MIXTURE, baselines.BEST_PATH}
_TAKEN_COLUMNS = {"forecaster", "method", "detail"}
_MOST_ROWS = 10
_NAMES = ("scores", "series_scores", "quantile_scores", "predictions", "weights", "next_weights")
_TABLES = {name: f"{name}.csv" for name in _NAMES}
_MARK = ".made-by-replay"


def replay(
    source: str | os.PathLike[str] | pd.DataFrame,
    outcome: str | None = None,
    *,
    losses: bool = False,
    loss: str | Loss | None = None,
    forecasters: Forecaster | Mapping[str, Forecaster] | None = None,
    switches: int | None = None,
    experts: str | Sequence[str] | None = None,
    series: str | Sequence[str] | None = None,
    model: str | None = None,
    level: str | None = None,
    issued: str | None = None,
    pooled: bool = False,
    delay: int | str | timedelta | None = None,
    update_every: int | str | timedelta | None = None,
    quantiles: bool = False,
    coverage: float | None = None,
    out: str | os.PathLike[str] | None = None,
    **reading: Any,
) -> Replay:
    """Combine the forecasts in a table row by row, and compare with the best choices in hindsight.

    Each column of forecasts is an expert. Every row's weights come from earlier outcomes alone. An
    empty forecast means that the expert sleeps. A row without an outcome is predicted but not
    scored, and a row without any forecast is neither. The columns' roles are detected from their
    values: print the result to see them, and state any that are wrong.

    Args:
        source: A CSV, workbook or Parquet file, a pandas, polars or Arrow table, or a TOML config
            that names a file. The other arguments override a config's.
        outcome: The column that is being forecast. Give either this or `losses`.
        losses: Whether the cells are the experts' losses, so that there is no outcome.
        loss: "square" (the default), "absolute", "percentage", "log", or a `Loss` such as
            `Pinball(0.9)`.
        forecasters: One forecaster, or {label: forecaster}. The default is ML-Poly, BOA and
            AdaHedge, with the gradient trick if there is an outcome. Under log loss it is Bayes'
            rule and BOA. None of them depends on the table's units or on its later rows.
        switches: How many switches the best path in hindsight may make. The default is 5.
        experts: The columns that hold forecasts. By default they are detected.
        series: The column, or columns, that tell many series apart. Each has its own weights.
        model: The column that names each row's model, in a table with a row for each model.
        level: The column that holds each row's quantile level.
        issued: The column that says when each forecast was made, or in which fold. No row learns
            from an outcome later than that.
        pooled: Whether the series share weights. Rows of one date do not see each other's outcomes.
        delay: How late outcomes arrive, as a number of rows or a span of time such as "2D". The
            default is 0.
        update_every: For how many rows, or for how long, the weights stay fixed. The default is 1.
        quantiles: Whether to combine each level of columns such as "ets-lo-90" or "ets_q0.1" under
            its pinball loss. A table with no other forecasts is treated so by default.
        coverage: The coverage, in per cent, of intervals whose names state none, like "ets_lower".
        out: A folder for the tables as CSV, results.nc, figures/ and report.html. By default
            nothing is written.
        **reading: For a file that can be read in several ways: `sheet`, `delimiter`, `header_row`,
            `decimal`, `date_column`, `date_order`, `row_order`, `ignore`, `keep` or `missing`.

    Returns:
        A `Replay`. Its `scores` have a row for each method, its `predictions` and `weights` cover
        every row of the table, and its `next_weights` are those to use next. All are DataFrames.

    Raises:
        InputError: The table is wrong or ambiguous, or `out` holds files that are not a replay's.

    Example:
        >>> import pandas as pd
        >>> import regretlab as rl
        >>> table = pd.DataFrame({
        ...     "sales": [10.0, 12.0, 11.0, 14.0, None],
        ...     "ets": [10.5, 11.5, 11.5, 13.0, 14.0],
        ...     "naive": [8.0, 10.0, 12.0, 11.0, 14.0],
        ... })
        >>> result = rl.replay(table, "sales", forecasters=rl.FollowTheLeader(), switches=0)
        >>> result.scores.loc["best expert", "detail"]
        'ets'
        >>> result.predictions["followtheleader"].tolist()
        [9.25, 11.5, 11.5, 13.0, 14.0]
    """
    given: dict[str, object]
    given = {"outcome": outcome, "loss": loss, "forecasters": forecasters, "switches": switches}
    given |= {"series": series, "delay": delay, "update_every": update_every, "coverage": coverage}
    given |= {"experts": experts, "model": model, "level": level, "issued": issued}
    flags = {"losses": losses or None, "pooled": pooled or None, "quantiles": quantiles or None}
    request = request_for(source, **flags, **given, **reading)
    folder = None if out is None else Path(out).expanduser()
    if folder is not None:
        _check_folder(folder, request)
    history = request.read()
    result, entries = _compute(history, request)
    if folder is not None:
        _write(folder, request, history, result, entries)
    return result


def replay_and_print(source: Path, folder: Path, overrides: Sequence[str], **given: Any) -> None:
    """Do what `replay` does for the command line, printing each part as soon as it is known."""
    request = request_for(source, overrides, **given)
    _check_folder(folder, request)
    history = request.read()
    first_notes, left_out = [*detection_notes(history)], history.table.left_out_notes
    print_notes(note for note in first_notes if note not in left_out)
    title, table, _ = comparison.shown_roles(history)
    print_table(table, title)
    result, entries = _compute(history, request)
    parts = comparison.shown_parts(history, result, _MOST_ROWS, with_roles=False)
    for title, table, _ in comparison.shown_scores(history, result), *parts:
        print_table(table, title)
    if later := result.notes[len(first_notes) :]:
        print_notes(["", *later], "yellow")
    page = _write(folder, request, history, result, entries)
    files = [name for table, name in _TABLES.items() if getattr(result, table) is not None]
    print_notes(["", f"In {folder}: {', '.join(files)}", f"Report: {page}"])


@usual_settings()
def _compute(history: History, request: Request) -> tuple[Replay, dict[str, Entry]]:
    """Return the result, and each method's losses for the figures."""
    budget = whole_numbers("switches", request.switches, 0)
    if budget.ndim:
        raise InputError(f"switches must be one whole number, not {request.switches!r:.80}")
    delay = rows_or_span("delay", request.delay, 0)
    knowledge = knowledge_of(history, delay, rows_or_span("update_every", request.update_every, 1))
    forecasters = _labelled(request.forecasters, history)
    notes = [*detection_notes(history), knowledge.sentence]
    with ThreadPoolExecutor() as threads:  # one loop keeps only one core busy
        others = threads.submit(baselines.baselines, history, int(budget), notes)
        plans = plan_forecasters(history, knowledge, forecasters, int(budget))
        plays = play_all(history, knowledge, plans, threads)
    entries = {label: _entry(history, play) for label, play in plays.items()} | others.result()
    overall, by_series, by_level = scores.score_tables(history, knowledge, entries)
    results = {
        label: beside_average(history, play.result, entries[label].losses, entries[AVERAGE].losses)
        for label, play in plays.items()
    }
    result = Replay(
        scores=overall,
        predictions=_predictions(history, plays),
        weights=_weights(history, plays),
        next_weights=_next_weights(history, plays),
        results=xr.DataTree.from_dict(results),
        notes=(*notes, *look_ahead_notes(history, plans), *scores.cautions(overall)),
        roles=comparison.roles_of(history),
        _page=partial(page_of, history, entries),
        series_scores=by_series,
        quantile_scores=by_level,
    )
    return result, entries


def _labelled(
    forecasters: Forecaster | Mapping[str, Forecaster] | None, history: History
) -> Mapping[str, Forecaster]:
    """Return the forecasters by label, and refuse names that would clash in the result's tables."""
    if forecasters is None:
        forecasters = default_forecasters(history)
    elif not isinstance(forecasters, Mapping):
        forecasters = {type(forecasters).__name__.lower(): forecasters}
    for label in forecasters.keys() & {*_TAKEN_LABELS, *history.labels}:
        raise InputError(
            f"The label {label!r} is taken by the replay's own tables: choose another."
        )
    for name in {*history.labels} & {*_TAKEN_LABELS, *_TAKEN_COLUMNS, *history.names}:
        raise InputError(f"The name {name!r} is taken in the replay's tables: rename that column.")
    return forecasters


def _entry(history: History, play: Play) -> Entry:
    values = play.losses if play.predictions is None else play.predictions
    if history.taus is not None:  # the quantiles were sorted after play, so score them again
        return baselines.entry_of(history, values[history.scored], ONLINE, _described(play))
    return Entry(play.losses[history.scored], values[history.scored], ONLINE, _described(play))


def _described(play: Play) -> str:
    return play.result.attrs["forecaster"].replace("(forecaster=", "(")


def _predictions(history: History, plays: Mapping[str, Play]) -> pd.DataFrame:
    columns: dict[str, Any] = {name: labels.array for name, labels in history.labels.items()}
    columns["status"] = history.status
    if history.outcomes is not None:
        columns["outcome"] = history.outcomes
    for label, play in plays.items():
        columns[label] = play.losses if play.predictions is None else play.predictions
    return pd.DataFrame(columns | {AVERAGE: history.average}, history.index)


def _weights(history: History, plays: Mapping[str, Play]) -> pd.DataFrame:
    names = ["forecaster", history.index.name]
    count = len(history.index)
    codes, dates = history.index.factorize()
    index = pd.MultiIndex(
        [list(plays), dates],
        [np.repeat(np.arange(len(plays)), count), np.tile(codes, len(plays))],
        names=names,
    )
    stacked = np.concatenate([play.weights for play in plays.values()])
    return _after_labels(history.labels, pd.DataFrame(stacked, index, history.names, copy=False))


def _next_weights(history: History, plays: Mapping[str, Play]) -> pd.DataFrame:
    index = pd.Index(list(plays), name="forecaster").repeat(len(history.runs))
    stacked = np.concatenate([play.next_weights for play in plays.values()])
    return _after_labels(history.runs, pd.DataFrame(stacked, index, history.names))


def _after_labels(labels: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Put `labels` before the columns of a table that has their rows once per forecaster."""
    for at, (name, column) in enumerate(labels.items()):
        table.insert(at, name, pd.concat([column] * (len(table) // len(column))).array)
    return table


def _check_folder(folder: Path, request: Request) -> None:
    """Refuse a folder in which writing would overwrite the source or the user's other files."""
    check_folder(folder)
    check_outputs(folder)
    for name in (*_TABLES.values(), TABLE):
        path = folder / name
        if isinstance(request.source, Path) and path.resolve() == request.source.resolve():
            raise InputError(f"{path} is being read, and would be overwritten: give another folder")
        check_owner(path, name == TABLE or (folder / _MARK).exists(), "a replay")


def _write(
    folder: Path, request: Request, history: History, result: Replay, entries: Mapping[str, Entry]
) -> Path:
    """Write the tables, results and report, and return the report's path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    for table, name in _TABLES.items():
        if (frame := getattr(result, table)) is None:  # remove an earlier replay's table
            (folder / name).unlink(missing_ok=True)
        else:
            write_csv(frame, folder / name)
    return store_and_report(
        result.results,
        folder,
        config_text=request.config_text,
        title=request.title,
        sections=sections(history, result, entries),
        replayed=result._page(result),
        figures=not history.is_batch,  # they would draw series as if they were a sweep
    )
