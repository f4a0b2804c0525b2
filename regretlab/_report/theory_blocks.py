"""Packs theory's curves for the page: for every cell if that is fast, or else for the best."""

from collections.abc import Mapping, Sequence
from typing import Any

import xarray as xr

from regretlab._analysis.risk_curves import (
    CURVES,
    PSEUDO_REGRET_BOUND,
    curves_of,
    drawn_checkpoints,
    is_quick,
)
from regretlab._analysis.scores import Datasets
from regretlab._analysis.selection import variable_names
from regretlab._report.blocks import bytes_of, encoded

Blocks = dict[str, list[dict[str, Any]]]  # by forecaster


def theory_of(
    datasets: Datasets, best: Mapping[str, Sequence[dict[str, int]]], room: int
) -> tuple[Blocks, int]:
    """Return each forecaster's curves, and the bytes that they take."""
    blocks: Blocks = {path: [] for path in datasets}
    used = 0
    for path, data in datasets.items():
        if not {"excess_risk", "pseudo_regret"} & {*variable_names(data)}:
            continue
        data = data.isel(drawn_checkpoints(data))
        packed = [_block(data, {})] if is_quick(data) else []
        if not packed or bytes_of(packed) > room - used:
            # A curve against the horizon needs all of them.
            cells = [{d: i for d, i in cell.items() if d != "rounds"} for cell in best[path]]
            packed = [_block(data, cell) for at, cell in enumerate(cells) if cell not in cells[:at]]
        blocks[path] = packed
        used += bytes_of(packed)
    return blocks, used


def _block(data: xr.Dataset, only: dict[str, int]) -> dict[str, Any]:
    curves = curves_of(data.isel(only), [*CURVES, PSEUDO_REGRET_BOUND])
    arrays = {name: c.variable for name, c in curves.items() if c.notnull().any()}
    if arrays and "t" in curves.dims:
        arrays["x"] = curves["t"].variable
    return {
        "only": only,
        "arrays": {name: encoded(values, exact=True) for name, values in arrays.items()},
        "reasons": {name: curve.attrs.get("reason", "") for name, curve in curves.items()},
    }
