"""Scores each method overall, in each series, and at each quantile level."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from regretlab._protocol.losses import Absolute, Log, Percentage, Pinball, Square
from regretlab._replay.baselines import AVERAGE, BEST_EXPERT, ONLINE, Entry
from regretlab._replay.history import QUANTILE, History
from regretlab._replay.knowledge import Knowledge
from regretlab._replay.significance import DieboldMariano
from regretlab._util.text import quote

RELATIVE, SCALE_FREE, TOTAL = "÷ average", "scale-free", "total loss"
TESTS = {AVERAGE: "p vs average", BEST_EXPERT: "p vs best expert"}
COVERAGE, BELOW = "coverage", "outcomes at or below"
_MEASURES: dict[type, str] = {
    Square: "RMSE",
    Absolute: "MAE",
    Percentage: "MAPE (%)",
    Log: "mean log loss",
    Pinball: "mean pinball loss",
}
Columns = dict[str, np.ndarray]  # each [groups, methods]


def score_tables(
    history: History, knowledge: Knowledge, entries: Mapping[str, Entry]
) -> tuple[pd.DataFrame, pd.DataFrame | None, pd.DataFrame | None]:
    """Return the scores overall, by series and by level. The last two may be None."""
    layout, methods = history.layout, pd.Index(list(entries), name="method")
    series, levels = layout.series[history.at], layout.levels
    intervals = dict(_intervals(history, entries))
    overall = _columns(history, knowledge, entries, np.zeros_like(series), intervals)
    by_series = by_level = None
    if len(layout.keys.columns):
        columns = _columns(history, knowledge, entries, series, intervals)
        ratios = columns[RELATIVE][~np.isnan(columns[RELATIVE]).any(axis=1)]
        overall[SCALE_FREE] = ratios.mean(axis=0)[None] if len(ratios) else overall[TOTAL] * np.nan
        by_series = _frame(columns, layout.keys, methods)
        if levels is None and not history.pooled:
            details = [entry.by_run or [""] * len(layout.keys) for entry in entries.values()]
            by_series["detail"] = np.array(details, object).T.ravel()
    if levels is not None:
        outcomes = np.asarray(history.outcomes)[history.scored]
        below = {BELOW: [outcomes <= entry.predictions for entry in entries.values()]}
        columns = _columns(history, knowledge, entries, history.level, below)
        del columns["CRPS"]
        by_level = _frame(columns, pd.DataFrame({QUANTILE: levels}), methods)
    scores = _frame(overall, pd.DataFrame(index=range(1)), methods)
    scores.insert(3, "chosen", [entry.chosen for entry in entries.values()])
    scores.insert(4, "detail", [entry.detail for entry in entries.values()])
    return scores, by_series, by_level


def _frame(columns: Columns, keys: pd.DataFrame, methods: pd.Index) -> pd.DataFrame:
    labels = keys.take(np.repeat(np.arange(len(keys)), len(methods)))
    labels.index = methods[np.tile(np.arange(len(methods)), len(keys))]
    scores = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, labels.index)
    return pd.concat([labels, scores], axis=1)


def _columns(
    history: History,
    knowledge: Knowledge,
    entries: Mapping[str, Entry],
    groups: np.ndarray,
    shares: Mapping[str, Iterable[np.ndarray]],
) -> Columns:
    """Return each score for each group of rows. `groups` gives every row's group.

    Each of `shares` is [methods, scored rows], and is averaged where it is not NaN.
    """
    count, groups = groups.max() + 1, groups[history.scored]

    def sums(rows: Iterable[np.ndarray]) -> np.ndarray:
        return np.column_stack([np.bincount(groups, row, count) for row in rows])

    totals = sums(entry.losses for entry in entries.values())
    with np.errstate(all="ignore"):
        means = totals / np.bincount(groups, minlength=count)[:, None]
        if isinstance(history.loss, Square):
            means = means**0.5
        elif isinstance(history.loss, Percentage):
            means = 100 * means
        average = means[:, [list(entries).index(AVERAGE)]]
        columns = {
            _MEASURES.get(type(history.loss), "mean loss"): means,
            RELATIVE: np.where((average > 0) & (average < np.inf), means / average, np.nan),
            TOTAL: totals,
        }
        if history.taus is not None:
            columns["CRPS"] = 2 * means
        for name, rows in shares.items():
            columns[name] = sums(map(np.nan_to_num, rows)) / sums(~np.isnan(row) for row in rows)
    return columns | _tests(history, knowledge, entries, groups, count)


def _tests(
    history: History,
    knowledge: Knowledge,
    entries: Mapping[str, Entry],
    groups: np.ndarray,
    count: int,
) -> Columns:
    """Return the p-values of each method against the plain average and the best expert.

    Rows of one date are not independent, so in a group of several series or levels their losses are
    summed.
    """
    run, losses = history.run[history.scored], {name: e.losses for name, e in entries.items()}
    unknown = np.zeros(count, int)
    np.maximum.at(unknown, groups, knowledge.lags[run])
    if history.pooled or not np.array_equal(groups, run):
        width = history.when.max() + 1
        cells, times = pd.factorize(groups * width + history.when[history.scored], sort=True)
        groups, losses = times // width, {n: np.bincount(cells, loss) for n, loss in losses.items()}
    lengths = np.bincount(groups, minlength=count)
    test = DieboldMariano(lengths[lengths > 0], unknown[lengths > 0])
    columns = {name: np.full((count, len(entries)), np.nan) for name in TESTS.values()}
    for other, name in TESTS.items():
        for at, method in enumerate(entries):
            if method != other:
                columns[name][lengths > 0, at] = test.p_values(losses[method], losses[other])
    return columns


def _intervals(history: History, entries: Mapping[str, Entry]) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each central interval's name, and whether it holds the outcome.

    That is [methods, scored rows], and NaN except in the rows of the interval's lower level.
    """
    if (levels := history.layout.levels) is None:
        return
    outcomes, scored = np.asarray(history.outcomes)[history.scored], history.scored
    wide = np.full((len(entries), *history.layout.values.shape[1::-1]), np.nan)
    at, level = history.at[scored], history.level[scored]
    wide[:, at, level] = [entry.predictions - outcomes for entry in entries.values()]
    for low, high in np.argwhere(np.triu(np.abs(levels[:, None] + levels - 1) < 1e-8, 1)):
        rows, inside = level == low, np.full((len(entries), len(at)), np.nan, np.float32)
        below, above = wide[:, at[rows], low], wide[:, at[rows], high]
        inside[:, rows] = np.where(np.isnan(above), np.nan, (below <= 0) & (above >= 0))
        yield f"{COVERAGE} {100 * (levels[high] - levels[low]):.6g}%", inside


def cautions(scores: pd.DataFrame) -> list[str]:
    """Return a note that names the forecasters which lost to the plain average, if any did."""
    totals = scores[TOTAL][scores["chosen"] == ONLINE]
    worse = totals.index[totals > totals[AVERAGE] + 1e-9 * abs(totals[AVERAGE])]
    names = ", ".join(map(quote, worse))
    return [f"On this table the plain average did better than {names}."] if len(worse) else []
