"""Compares excess risk with its theory, for the report's table and for summary.csv."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.intervals import mean_over_seeds
from regretlab._analysis.risk_curves import curves_of, drawn_checkpoints, is_quick
from regretlab._analysis.scores import Score
from regretlab._analysis.selection import dims_of, final, for_variable
from regretlab._analysis.verdict import Verdict, verdicts_on
from regretlab._util.text import NOTHING, number, with_interval


class RiskCheck(NamedTuple):
    """One cell's final excess risk beside its theory, and the verdict on its whole curve."""

    mean: str  # with its interval
    exact: float
    bound: float
    verdict: Verdict
    reason: str  # why there is no curve, if there is none

    @property
    def row(self) -> dict[str, str]:
        theory = {"exact": number(self.exact), "bound": number(self.bound)}
        return {"mean": self.mean} | theory | {"verdict": self.verdict.text or NOTHING}


def risk_checks(judged: Score) -> list[RiskCheck]:
    """Check the best cell of each problem that is shown."""
    return [_check(judged, cell) for cell in _best_cells(judged)]


def _check(judged: Score, cell: dict[str, int]) -> RiskCheck:
    """Score the cell as the tables do, and test it on all the seeds that did not choose it."""
    data, whole = (
        for_variable(d.isel(cell), "excess_risk") for d in (judged.chosen.data, judged.data)
    )
    curves = _final_curves(data)
    exact, bound = (float(curve) for curve in curves.values())
    estimate = mean_over_seeds(final(data), "excess_risk")
    mean = with_interval(*(float(estimate[part]) for part in ("mean", "low", "high")))
    if np.isnan([exact, bound]).all():
        return RiskCheck(mean, exact, bound, Verdict(True, ""), curves["exact"].attrs["reason"])
    return RiskCheck(
        mean, exact, bound, verdicts_on(data if judged.chosen.best else whole).item(), ""
    )


def risk_columns(judged: Score, checks: list[RiskCheck]) -> dict[str, xr.DataArray]:
    """Return the columns for every cell, or for the best ones if all would take long.

    A best cell keeps the verdict of its check, so that it agrees with the printed table.
    """
    data = for_variable(judged.data, "excess_risk")
    if all(check.reason for check in checks):
        return {}
    sizes = {dim: data.sizes[dim] for dim in dims_of(data, "excess_risk") if dim != "t"}
    shape = [*sizes.values()]
    exact, bound, verdicts = (
        np.full(shape, np.nan),
        np.full(shape, np.nan),
        np.full(shape, "", object),
    )
    if sizes and is_quick(data):
        exact[...], bound[...] = (c.variable.set_dims(sizes) for c in _final_curves(data).values())
        verdicts.flat[:] = [verdict.text for verdict in verdicts_on(data).values.flat]
    for cell, check in zip(_best_cells(judged), checks, strict=True):
        at = tuple(cell[dim] for dim in sizes)
        exact[at], bound[at], verdicts[at] = check.exact, check.bound, check.verdict.text
    columns = {"exact": exact, "bound": bound, "verdict": verdicts}
    return {f"excess_risk_{name}": xr.DataArray(a, dims=[*sizes]) for name, a in columns.items()}


def _final_curves(data: xr.Dataset) -> xr.Dataset:
    """Return the final values, by way of the whole curves that the verdict needs too."""
    return final(curves_of(data.isel(drawn_checkpoints(data)), ["exact", "bound"]))


def _best_cells(judged: Score) -> Iterator[dict[str, int]]:
    return map(judged.best_cell, judged.shown_problems())
