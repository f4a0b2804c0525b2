"""Builds the sections and figures that a replay adds to the report."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from regretlab._replay.baselines import AVERAGE, BEST_EXPERT, ONLINE, Entry
from regretlab._replay.comparison import Replay, shown_parts, shown_scores
from regretlab._replay.history import History
from regretlab._replay.scores import RELATIVE
from regretlab._report.contents import Section
from regretlab._report.pictures import Picture, deferred
from regretlab._util.text import quote

_MOST_ROWS = 30
_MOST_POINTS = 1_000
_LATEST_ROWS = 120


def sections(history: History, result: Replay, entries: Mapping[str, Entry]) -> Iterator[Section]:
    title, table, text = shown_scores(history, result)
    pictures = [_savings(history, entries)]
    if history.outcomes is not None:
        pictures.append(_latest(history, result))
    if result.series_scores is not None and len(history.layout.keys) > 1:
        pictures.append(_ratios(history, result.series_scores, entries))
    yield Section(title, [text, result.results[table.index[0]].attrs["knowledge"]], table, pictures)
    for title, table, text in shown_parts(history, result, _MOST_ROWS):
        yield Section(title, [text], table)
    if history.rounds.max() > 1:
        yield Section("Weights", figures=[*_weights(history, result)])
    yield Section("What was detected", result.notes)


def _savings(history: History, entries: Mapping[str, Entry]) -> Picture:
    """Return a picture of each method's running saving on the plain average."""
    rows = np.flatnonzero(history.scored)
    order = np.argsort(history.when[rows] * history.is_batch, kind="stable")
    when = _times(history, rows[order])
    ends = np.flatnonzero(np.append(when.values[1:] != when.values[:-1], True))
    shown = ends[np.linspace(0, len(ends) - 1, min(len(ends), _MOST_POINTS)).round().astype(int)]
    with np.errstate(invalid="ignore"):  # both may be infinite
        saved = {
            name: np.cumsum((entries[AVERAGE].losses - entry.losses)[order])[shown]
            for name, entry in entries.items()
            if name != AVERAGE
        }
    online = {name for name, entry in entries.items() if entry.chosen == ONLINE}
    caption = "The plain average's total loss less each method's. Higher is better."
    draw = deferred("_replay.plots.savings", when[shown], saved, online)
    return Picture("against-average", caption, draw)


def _latest(history: History, result: Replay) -> Picture:
    """Return a picture of the first forecaster's latest predictions in the first series."""
    layout, label = history.layout, result.scores.index[0]
    series_rows = np.flatnonzero((layout.series[history.at] == 0) & (history.level == 0))
    rows, predicted = series_rows[-_LATEST_ROWS:], result.predictions[label].to_numpy()
    when, outcomes = _times(history, rows), (layout.outcome, np.asarray(history.outcomes)[rows])
    place = f"the last {_LATEST_ROWS} rows" if len(series_rows) > _LATEST_ROWS else "every row"
    if len(layout.keys) > 1:
        place += " of " + ", ".join(f"{name} {key.iloc[0]}" for name, key in layout.keys.items())
    if layout.levels is not None:
        quantiles = history.by_level(predicted)[history.at[rows]]
        draw = deferred("_replay.plots.fan", when, layout.levels, quantiles, outcomes)
        return Picture("fan", f"The combined quantiles of {quote(label)}, in {place}.", draw)
    draw = deferred(
        "_replay.plots.predictions",
        *(when, history.values[rows], (label, predicted[rows]), outcomes),
    )
    caption = f"The predictions of {quote(label)} and the range of the experts, in {place}."
    return Picture("predictions", caption, draw)


def _ratios(history: History, scores: pd.DataFrame, entries: Mapping[str, Entry]) -> Picture:
    online = [name for name, entry in entries.items() if entry.chosen == ONLINE and name != AVERAGE]
    column = scores.iloc[:, len(history.layout.keys.columns) :][RELATIVE]
    ratios = {name: column[name].to_numpy() for name in [*online, BEST_EXPERT]}
    caption = "How many series have at most each ratio. Left of 1, the plain average is beaten."
    return Picture("by-series", caption, deferred("_replay.plots.ratios", ratios, set(online)))


def _weights(history: History, result: Replay) -> Iterator[Picture]:
    """Yield each forecaster's weights in the longest run.

    A checkpoint shows the mean since the one before, as a single row would alias a daily cycle.
    """
    run = int(history.rounds.argmax())
    rows = history.scored_rows(run)
    where = f", in {history.run_name(run)}" if history.is_batch else ""
    for label, tree in result.results.items():
        data = tree.to_dataset().isel(series=run, drop=True, missing_dims="ignore")[["weights"]]
        played = result.weights.loc[label].iloc[rows, -len(history.names) :].to_numpy()
        lengths = np.diff(data["t"], prepend=0)
        means = np.add.reduceat(played, data["t"].values - lengths) / lengths[:, None]
        data["weights"] = data["weights"].copy(data=means[None])
        caption = f"The weight that {label} puts on each expert{where}."
        if lengths.max() > 1:
            caption += f" Each point is the mean of up to {lengths.max():,} rows."
        yield Picture(f"{label}-weights", caption, deferred("plot.weights", {label: data}))


def _times(history: History, rows: np.ndarray) -> xr.DataArray:
    if history.index.dtype.kind == "M":
        return xr.DataArray(history.index[rows].to_numpy(), dims="t", name="date")
    places = history.when[rows] if history.is_batch or history.pooled else rows
    return xr.DataArray(places + 1, dims="t", name="t")
