"""Labels a forecaster's runs as the Dataset that `simulate` would give."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from regretlab._engine.batches import seed_array
from regretlab._replay.history import History
from regretlab._replay.knowledge import Knowledge
from regretlab._store.finishing import without_bounds
from regretlab._sweep.faults import check_faults
from regretlab._sweep.labels import labelled
from regretlab._sweep.sweep import Sweep
from regretlab._util.text import counted

_OF_ONE_ROUND = ("weights", "prediction")


def as_result(
    history: History, knowledge: Knowledge, sweep: Sweep, variables: Mapping[str, np.ndarray]
) -> xr.Dataset:
    """Return a Dataset of `variables`, which have every row, at the sweep's checkpoints.

    Past the end of a shorter run, its totals stay as they are and the rest is NaN.
    """
    places, reached = _places(history, sweep.checkpoints_of(sweep.panels[0]))
    kept = np.flatnonzero(history.scored)[places]
    arrays = {name: values[kept].astype(float) for name, values in variables.items()}
    for name, values in arrays.items():
        values[~reached] = np.nan if name in _OF_ONE_ROUND else values[~reached]
        values[history.rounds == 0] = np.nan if name in _OF_ONE_ROUND else 0
    result = labelled(sweep, seed_array(range(len(kept))), arrays)
    if history.is_batch or not knowledge.as_simulated:
        why = "it differs by series" if history.is_batch else "outcomes arrive at uneven times"
        result = without_bounds(result, np.array(why))
        for name in "delay", "update_every":
            result.attrs.pop(name, None)
    dates = history.index[kept.ravel()].to_numpy().reshape(kept.shape)
    if history.is_batch:
        result = _over_series(history, result, list(arrays))
        if dates.dtype.kind == "M":
            dates = np.where(reached, dates, np.array("NaT", dates.dtype))
            result = result.assign_coords(date=(("series", "t"), dates))
    elif history.table.dates is not None:
        result = result.assign_coords(date=("t", dates[0]))
    result.attrs["knowledge"] = knowledge.sentence
    result = without_bounds(result, check_faults(sweep, result.variables, result.coords))
    return result.drop_vars(name for name in arrays if name.startswith("_"))


def _places(history: History, checkpoints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each checkpoint's position among the scored rows, and whether its run reaches it.

    Both are [runs, checkpoints].
    """
    rounds = history.rounds[:, None]
    last = np.cumsum(rounds)[:, None] - np.maximum(rounds - checkpoints, 0)
    return last - 1, checkpoints <= rounds


def beside_average(
    history: History, result: xr.Dataset, losses: np.ndarray, average: np.ndarray
) -> xr.Dataset:
    """Add the outcomes, the plain average's loss and the gain over it, for the report.

    `losses` and `average` are the losses of the forecaster and of the average on the scored rows.
    """
    places, reached = _places(history, result["t"].values)

    def total(values: np.ndarray) -> np.ndarray:
        runs = np.split(values, np.cumsum(history.rounds)[:-1])
        totals = np.concatenate([*map(np.cumsum, runs)])[places]
        return np.where(history.rounds[:, None] > 0, totals, 0)

    def named(values: np.ndarray, name: str) -> xr.Variable:
        variable = xr.Variable(("series", "t"), values, {"long_name": name})
        return variable if history.is_batch else variable[0]

    with np.errstate(invalid="ignore"):  # both may be infinite
        gain = named(total(average - losses), "gain over the plain average")
    added = {
        "gain": gain.set_dims(result["loss"].sizes).copy(),
        "average_loss": named(total(average), "total loss of the plain average"),
    }
    if history.outcomes is not None:
        outcomes = history.outcomes[history.scored][places]
        added["outcome"] = named(np.where(reached, outcomes, np.nan), "outcome")
    return result.assign(added)


def _over_series(history: History, result: xr.Dataset, measured: list[str]) -> xr.Dataset:
    """Relabel the runs from seeds to series, and drop what holds only for the longest one."""
    labels = history.runs.iloc[:, 0]
    for _, other in history.runs.iloc[:, 1:].items():
        labels = labels.astype(str) + ", " + other.astype(str)
    about = {"of": "regime", "long_name": ", ".join(history.runs.columns)}
    values = labels.to_numpy(None if labels.dtype.kind in "iuf" else object)
    result = result.drop_vars([name for name in map(str, result) if name.endswith("_used")])
    result = result.rename(seed="series").assign_coords(
        series=("series", values, about), scored_rows=("series", history.rounds)
    )
    result = result.assign(
        {n: result[n].expand_dims(seed=seed_array(range(1)), axis=1) for n in measured}
    )
    result["precision"] = result["precision"].broadcast_like(result["series"])
    per_run = ("loss_range", "_tuned")
    result.attrs = {key: value for key, value in result.attrs.items() if not key.endswith(per_run)}
    kind = "LossTable" if history.loss is None else "Forecasts"
    levels = history.layout.levels
    at_levels = "" if levels is None else f", at {counted(len(levels), 'quantile level')}"
    return result.assign_attrs(regime=f"{kind} of {len(history.layout.keys):,} series{at_levels}")
