"""Packs a replay's rows for its page: all of them if they fit, and otherwise their envelope.

The results keep only evenly spaced rows, which would turn a daily cycle into a false slow wave. So
a long series is cut into stretches of rows, each with its least and greatest value.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._replay.baselines import AVERAGE, Entry
from regretlab._replay.comparison import Replay
from regretlab._replay.history import History
from regretlab._report.blocks import (
    MOST_ENTRIES,
    encoded,
    fits_32_bits,
    is_dated,
    milliseconds,
)

ROOM_FOR_PREDICTIONS, ROOM_FOR_WEIGHTS = 2_400_000, 1_600_000  # bytes, of the page's view.ROOM
_BYTES_FOR_A_SERIES = 30  # its name, and where its rows are
_MOST_SERIES = 20_000
_FEWEST_STRETCHES = 32  # of a long series. With less room, the later series are left out


class Column(NamedTuple):
    """One variable. `values(n)` yields its first n rows for each forecaster in turn."""

    dims: tuple[str, ...]  # of each array that it yields, after the rows
    width: int  # numbers in a row, for all forecasters
    values: Callable[[int], Iterator[np.ndarray]]
    is_total: bool = False


def rows_of(history: History, result: Replay, entries: Mapping[str, Entry]) -> dict[str, Any]:
    """Return the scored rows of each series, as web/replay.js reads them."""
    layout, labels = history.layout, [*map(str, result.results)]
    keys, levels = layout.keys.head(_MOST_SERIES), layout.levels
    is_shown = history.by_level(history.scored).any(axis=1) & (layout.series < len(keys))
    every_place = history.by_level(np.arange(len(history.at)))
    places = every_place[is_shown]  # [rows, levels], in the history
    counts = np.bincount(layout.series[is_shown], minlength=len(keys))
    first = result.results[labels[0]].to_dataset()
    if is_dated(first):
        times = milliseconds(xr.Variable("row", history.index[places[:, 0]].to_numpy())).values
    else:
        times = 1 + np.arange(len(places)) - np.repeat(np.cumsum(counts) - counts, counts)

    experts, weight_column = _weights(history, result, places)
    width = len(labels) * places.shape[1]
    losses = (entries[label].losses for label in labels)
    gains = [_row_gains(history, entries[AVERAGE].losses, loss)[places] for loss in losses]
    columns = {"gain": Column(("level",), width, lambda n: _totals(gains, counts, n), True)}
    coverage = None
    if history.outcomes is not None:
        outcomes = history.outcomes[places[:, 0]]
        predictions = [result.predictions[label].to_numpy()[places] for label in labels]
        columns["outcome"] = Column((), 1, lambda count: iter([outcomes[:count]]))
        columns["prediction"] = Column(("level",), width, lambda n: (p[:n] for p in predictions))
    tables = [
        _table(columns, times, counts, ROOM_FOR_PREDICTIONS),
        _table({"weights": weight_column}, times, counts, ROOM_FOR_WEIGHTS),
    ]
    if levels is not None:
        kept_counts = counts[: len(tables[0]["starts"]) - 1]
        shares = [_coverage(quantiles, outcomes, kept_counts) for quantiles in predictions]
        coverage = encoded(xr.Variable(("forecaster", "series", "band"), shares), exact=False)
    first_places = every_place[layout.series.searchsorted(range(len(keys))), 0]
    names = keys.astype(str).to_numpy().tolist()
    return {
        "outcome": layout.outcome,
        "seriesName": ", ".join(map(str, keys.columns)),
        "series": [", ".join(parts) for parts in names],
        "firstRuns": history.run[first_places].tolist(),
        "counts": counts.tolist(),
        "levels": [] if levels is None else [f"{level:g}" for level in levels],
        "forecasters": labels,
        "experts": experts,
        "isPooled": history.pooled,
        "areInResults": not history.pooled and first.sizes["t"] == int(history.rounds.max()),
        "coverage": coverage,
        "tables": tables,
        "bytes": sum(table["bytes"] for table in tables) + _BYTES_FOR_A_SERIES * len(keys),
    }


def _weights(history: History, result: Replay, places: np.ndarray) -> tuple[list[str], Column]:
    """Return the names of the experts whose weights grow largest, and their weights."""
    weights = result.weights.iloc[:, -len(history.names) :].to_numpy()
    peaks = np.nan_to_num(np.fmax(np.fmax.reduce(weights), -np.fmin.reduce(weights)))
    experts = np.sort(np.argsort(-peaks, kind="stable")[:MOST_ENTRIES])
    by_forecaster = np.split(weights, len(result.results))
    return [history.names[expert] for expert in experts], Column(
        ("level", "expert"),
        len(by_forecaster) * places.shape[1] * len(experts),
        lambda count: (played[places[:count, :, None], experts] for played in by_forecaster),
    )


def _row_gains(history: History, average: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Return the plain average's loss less a forecaster's in every row, and 0 where unscored."""
    gains = np.zeros(len(history.at))
    with np.errstate(invalid="ignore"):  # both may be infinite
        gains[history.scored] = average - losses
    return gains


def _totals(gains: list[np.ndarray], counts: np.ndarray, rows: int) -> Iterator[np.ndarray]:
    """Yield each forecaster's running totals, which start again with each series."""
    ends = np.cumsum(counts)
    for gain in gains:
        with np.errstate(invalid="ignore"):
            totals = [part.cumsum(axis=0) for part in np.split(gain[:rows], ends[ends < rows])]
        yield np.concatenate(totals)


def _coverage(quantiles: np.ndarray, outcomes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return [series, bands]: the share of outcomes between each pair of levels, outermost first.

    A single level is taken as a band with no lower end.
    """
    series = np.repeat(np.arange(len(counts)), counts)
    errors = (quantiles - outcomes[:, None])[: len(series)].T
    pairs = [*zip(errors[: len(errors) // 2], errors[::-1], strict=False)] or [(0, errors[0])]
    with np.errstate(invalid="ignore"):
        return np.column_stack(
            [
                np.bincount(series, (low <= 0) & (high >= 0), len(counts))
                / np.bincount(series, ~np.isnan(low + high), len(counts))
                for low, high in pairs
            ]
        )


def _table(
    columns: Mapping[str, Column], times: np.ndarray, counts: np.ndarray, room: int
) -> dict[str, Any]:
    """Return the columns in at most `room` bytes, with the stretches of each series end to end."""
    width = sum(column.width for column in columns.values())
    is_exact = 8 * (width + 1) * len(times) <= room
    row_bytes = 8 + (8 if is_exact else 4) * width
    stretches = counts
    if is_thinned := row_bytes * len(times) > room:
        row_bytes += 4 * sum(column.width for column in columns.values() if not column.is_total)
        stretches = _stretch_counts(counts, room // row_bytes)
    counts = counts[: len(stretches)]
    firsts = np.cumsum(counts) - counts
    starts = np.concatenate(
        [
            first + np.arange(parts) * count // max(parts, 1)
            for first, count, parts in zip(firsts, counts, stretches, strict=True)
        ]
    )
    lasts = np.append(starts[1:], counts.sum())[: len(starts)] - 1

    def as_arrays(column: Column) -> dict[str, Any]:
        ends: dict[str, list[np.ndarray]] = {}
        for values in column.values(int(counts.sum())):
            parts = {"low": values[lasts]}
            if is_thinned and not column.is_total:
                parts = {
                    "low": np.fmin.reduceat(values, starts),
                    "high": np.fmax.reduceat(values, starts),
                }
            for end, part in parts.items():
                ends.setdefault(end, []).append(part)
        dims = ("forecaster", "row", *column.dims)
        arrays = {end: xr.Variable(dims, np.array(parts)) for end, parts in ends.items()}
        if not column.dims:  # the outcomes are the same for every forecaster
            arrays = {end: array[0] for end, array in arrays.items()}
        # A weight of 1e-60 may as well be 0, but an outcome of that size is in the user's units.
        is_weights = "expert" in dims
        return {
            end: encoded(array, is_exact or not (is_weights or fits_32_bits(array.values)))
            for end, array in arrays.items()
        }

    return {
        "starts": [0, *np.cumsum(stretches).tolist()],
        "x": encoded(xr.Variable("row", times[lasts]), exact=True),
        "columns": {name: as_arrays(column) for name, column in columns.items()},
        "bytes": row_bytes * len(starts),
    }


def _stretch_counts(counts: np.ndarray, room: int) -> np.ndarray:
    """Divide `room` stretches among the first series that fit. Short ones keep every row."""
    fitting = np.cumsum(np.minimum(counts, _FEWEST_STRETCHES)) <= room
    counts = counts[: max(1, int(fitting.sum()))]
    most = bisect_right(range(counts.max() + 1), room, key=lambda n: np.minimum(counts, n).sum())
    return np.minimum(counts, max(most - 1, 1))
