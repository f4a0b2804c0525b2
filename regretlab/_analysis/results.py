"""Takes a result apart into its regimes and forecasters."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import xarray as xr

from regretlab._util.errors import InputError
from regretlab._util.trees import REGIMES_MARK

Result = (
    xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset | xr.DataTree | Mapping[str, xr.Dataset]]
)
Datasets = dict[str, xr.Dataset]  # one regime's, by forecaster


class Leaf(NamedTuple):
    """The labels of one Dataset in a result.

    A regime or forecaster given alone has the label "".
    """

    regime: str
    forecaster: str

    def __str__(self) -> str:
        return "/".join(filter(None, self))


def leaves(result: Result) -> dict[Leaf, xr.Dataset]:
    """Return each Dataset in a result, by its regime and forecaster."""
    if isinstance(result, xr.Dataset):
        return {Leaf("", ""): result}
    if isinstance(result, xr.DataTree) and result.is_leaf:
        if result.parent is not None and _holds_regimes(result.parent):
            return {Leaf(result.name or "", ""): result.to_dataset()}
        return {Leaf("", result.name or ""): result.to_dataset()}
    parts: Any = result.children if isinstance(result, xr.DataTree) else result
    if not isinstance(parts, Mapping) or not parts:
        raise _not_a_result(type(result).__name__)
    datasets = {}
    for label, part in parts.items():
        if isinstance(part, xr.DataTree):
            part = part.to_dataset() if part.is_leaf else part.children
        if isinstance(part, xr.Dataset):
            names = (str(label), "") if _holds_regimes(result) else ("", str(label))
            datasets[Leaf(*names)] = part
        elif isinstance(part, Mapping) and not any(leaf.regime for leaf in leaves(part)):
            datasets |= {Leaf(str(label), leaf.forecaster): v for leaf, v in leaves(part).items()}
        else:
            raise _not_a_result(f"{type(result).__name__} of {type(part).__name__}")
    if len({bool(leaf.regime) for leaf in datasets}) > 1:
        raise _not_a_result("a mixture of the two")
    return datasets


def by_regime(datasets: Mapping[Leaf, xr.Dataset]) -> dict[str, Datasets]:
    regimes: dict[str, Datasets] = {}
    for leaf, data in datasets.items():
        regimes.setdefault(leaf.regime, {})[leaf.forecaster] = data
    return regimes


def by_path(result: Result) -> Datasets:
    """Return each Dataset by "regime/forecaster", or by forecaster if the regime has no label."""
    return {
        str(Leaf(leaf.regime, leaf.forecaster or "result")): data
        for leaf, data in leaves(result).items()
    }


def leaf_at(path: str) -> Leaf:
    regime, _, forecaster = path.rpartition("/")
    return Leaf(regime, forecaster)


def nested(datasets: Mapping[str, xr.Dataset]) -> dict[str, Datasets]:
    """Undo `by_path`, and return the Datasets by regime and then by forecaster."""
    return by_regime({leaf_at(path): data for path, data in datasets.items()})


def kind_of(data: xr.Dataset, part: str) -> str:
    """Return the class name of the "forecaster" or the "regime", for one that has no label."""
    return str(data.attrs.get(part, part)).partition("(")[0]


def _holds_regimes(result: object) -> bool:
    attributes = getattr(result, "attrs", {})
    return all(attributes.get(name) == value for name, value in REGIMES_MARK.items())


def _not_a_result(what: str) -> InputError:
    return InputError(
        "result must be the Dataset or DataTree that simulate returns, {forecaster: Dataset} or "
        f"{{regime: DataTree}}, not {what}"
    )
