"""Converts between a study's results by label and the `DataTree` that users are given.

With several regimes, each label is the path "regime/forecaster".
"""

from collections.abc import Mapping
from typing import Any

import xarray as xr

# The attributes of a root whose leaves are regimes, which would otherwise be taken for forecasters.
REGIMES_MARK = {"groups": "regimes"}


def by_label(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    """Return the dataset at each leaf of a tree, by its path."""
    leaves = (node for node in tree.descendants if node.is_leaf)
    return {node.relative_to(tree): node.to_dataset() for node in leaves}


def as_returned(
    results: Mapping[str, xr.Dataset], single: bool, attrs: Mapping[Any, Any] | None = None
) -> Any:
    """Arrange results as `simulate` returns them: one `Dataset`, or a `DataTree` with `attrs`.

    `single` says that the forecaster was given without a label, so the tree has no level for it.
    """
    if single:
        results = {label.rpartition("/")[0]: result for label, result in results.items()}
        if "" in results:
            return results[""]
        attrs = {**(attrs or {}), **REGIMES_MARK}
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **results})
