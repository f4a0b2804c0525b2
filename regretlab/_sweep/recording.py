"""Checks `simulate`'s argument `record`, which lists variables, metrics and observed quantities."""

from collections.abc import Collection
from typing import Any, NamedTuple

import jax

from regretlab._engine.batches import Batch
from regretlab._engine.traces import kind_of
from regretlab._metrics.sequences import DynamicRegret, IntervalRegret, PathRegret
from regretlab._metrics.swaps import InternalRegret, SwapRegret
from regretlab._protocol.metric import Metric
from regretlab._sweep.arguments import RECORDABLE, is_per_cell, is_sequence
from regretlab._sweep.names import TAKEN_NAMES
from regretlab._util.errors import InputError, unknown

_NAMES = (*RECORDABLE, "losses")
_BY_NAME = {
    cls._variable(): cls
    for cls in (DynamicRegret, IntervalRegret, InternalRegret, SwapRegret, PathRegret)
}


class Record(NamedTuple):
    names: tuple[str, ...]
    metrics: tuple[Metric, ...]
    observed: tuple[str, ...] = ()  # any other names, which a learner's `observe` may give


def checked_record(record: Any, keep: Collection[str] = ()) -> Record:
    """Sort the items of `record` by kind. A recordable variable in `keep` is recorded too."""
    items = [_checked_item(item) for item in (record if is_sequence(record) else [record])]
    metrics = [item for item in items if isinstance(item, Metric)]
    variables = [metric._variable() for metric in metrics]
    for metric in metrics:
        if variables.count(metric._variable()) > 1:
            raise InputError(
                f"record lists {type(metric).__name__} more than once: to compare several values "
                "of a field, give one metric a sequence of them"
            )
    names = [item for item in (*items, *keep) if isinstance(item, str) and item in _NAMES]
    others = [item for item in items if isinstance(item, str) and item not in _NAMES]
    return Record(tuple(dict.fromkeys(names)), tuple(metrics), tuple(dict.fromkeys(others)))


def observable_names(batch: Batch) -> list[str]:
    """Return the names of the quantities that the `observe` of a batch's learner gives."""
    names: list[str] = []

    def collect(game: Any) -> None:
        names.extend(game.observable(game.start()[1].state))

    with jax.enable_x64(True):
        jax.eval_shape(collect, jax.tree.unflatten(*kind_of(batch.game, len(batch.grid))))
    return names


def check_observed(asked: Collection[str], observable: Collection[str]) -> None:
    """Refuse a name that is no variable to record, and that no learner of the study observes."""
    for name in asked:
        if name not in observable:
            raise unknown("variable to record", name, {*_NAMES, *_BY_NAME, *observable})


def check_names(record: Record, variables: Collection[str], dimensions: Collection[str]) -> None:
    """Refuse recorded names that clash with a dimension, or with the game's `variables`."""
    metrics = [metric._variable() for metric in record.metrics]
    for name in record.observed:
        is_taken = name in {*TAKEN_NAMES, *variables, *metrics, "coordinate"} or is_per_cell(name)
        if is_taken or not name.isidentifier() or name.startswith("_"):
            raise InputError(
                f"observe gives {name!r}, but a result cannot have a variable of its own by that "
                "name: rename it"
            )
    for name in (*record.names, *record.observed):
        if name in dimensions:
            raise InputError(
                f"{name} cannot be recorded, as a swept parameter or dimension has that name. "
                f'Rename a dimension as in points.rename({name}="trial")'
            )
    for metric in record.metrics:
        name = metric._variable()
        reserved = is_per_cell(name) or name in ("", "t", "seed")
        if name in variables and type(metric) in _BY_NAME.values():
            raise InputError(f"record: this game gives {name} unasked, if its regime has targets")
        if reserved or name in {*variables, *dimensions, "budget", "expert"}:
            raise InputError(
                f"the metric {type(metric).__name__} would give a variable {name!r}, but results "
                "use that name for something else: rename the class"
            )


def _checked_item(item: object) -> str | Metric:
    if isinstance(item, type) and issubclass(item, Metric):
        raise InputError(f"record has the class {item.__name__}: call it, as in {item.__name__}()")
    if isinstance(item, Metric):
        return item
    if isinstance(item, str) and item in _BY_NAME:
        return _BY_NAME[item]()
    if isinstance(item, str) and item == "quantile_regret":
        raise InputError("quantile_regret needs a share: record QuantileRegret(share=0.1)")
    if not isinstance(item, str):
        raise unknown("variable to record", item, (*_NAMES, *_BY_NAME))
    return item
