"""Times `replay` of many short series, against one series with as many rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from experiments.benchmark.measure import Row, seconds
from experiments.benchmark.replay import forecasts
from regretlab import replay

EXPERTS = 8


def long_table(one: pd.DataFrame, lengths: np.ndarray) -> pd.DataFrame:
    """Cut one table into series of these lengths, which all start on the same day."""
    series = np.repeat(np.arange(len(lengths)), lengths)
    days = np.arange(len(one)) - (np.cumsum(lengths) - lengths)[series]
    names = pd.Index([f"item {number}" for number in range(len(lengths))])
    dates = pd.date_range("2000", periods=lengths.max())
    return one.reset_index(drop=True).assign(unique_id=names[series], ds=dates[days])


def rows(count: int = 10_000, length: int = 100) -> Iterator[Row]:
    one = forecasts(count * length, EXPERTS)
    shift = np.random.default_rng(0).integers(length - 5, size=count // 2)
    even, uneven = np.full(count, length), length + np.concatenate([shift, -shift])
    for name, lengths, loss in (
        (f"{length} rows", even, "square"),
        (f"6 to {2 * length - 6} rows", uneven, "square"),
        (f"{length} rows", even, "absolute"),
    ):
        calls = [
            partial(replay, long_table(one, lengths), "y", loss=loss, series="unique_id"),
            partial(replay, one, "y", loss=loss),
        ]
        many, single = np.min([[seconds(call) for call in calls] for _ in range(2)], axis=0)
        yield Row(
            f"`replay`, {count:,} series × {name} × {EXPERTS} experts, {loss} loss, ÷ one series",
            many / single,
            "×",
            at_most=2,
            detail=f"{many:.1f} s against {single:.1f} s",
        )
