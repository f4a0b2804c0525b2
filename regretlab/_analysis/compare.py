"""`compare`, which tests the paired differences between forecasters."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from regretlab._analysis.intervals import warn_if_fragile
from regretlab._analysis.results import Datasets, Leaf, Result, by_regime
from regretlab._analysis.selection import in_regime, is_summary, selected, variable_text
from regretlab._analysis.sides import Side, by_problem, sides_of
from regretlab._util.errors import InputError, unknown

_COLUMNS = ["mean", "baseline_mean", "difference", "low", "high", "wins", "seeds"]
_Pairs = Iterable[tuple[Side, Side]]  # each with its baseline


def compare(
    result: Result,
    variable: str | None = None,
    *,
    baseline: str | None = None,
    level: float = 0.95,
    **cell: Any,
) -> pd.DataFrame:
    """Return each forecaster's final value minus a baseline's, paired on their common seeds.

    A learner's parameters that the keywords leave open take their best values on the first half of
    the seeds. Only the second half is scored, so that the choice does not bias the comparison.

    Args:
        result: a DataTree or {label: Dataset}; or one Dataset, to compare the cells that are named.
        variable: the variable to compare. By default tracking regret if the comparator may switch,
            and otherwise the variable that `bound` applies to.
        baseline: a forecaster's label; by default the first. If several of its cells are named, the
            first of them is the baseline.
        level: the confidence level of each interval by itself; 0.95 by default.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        A DataFrame with a row for each regime, forecaster, named cell and value of the regime's
        parameters. `difference` is mean − baseline_mean, with its interval from `low` to `high`.
        `wins` is the share of runs that are better than the baseline's, which for a regret means
        lower. It is NaN for a metric that does not say which way is `better`.

    Warns:
        ResultWarning: a few seeds dominate a difference, or the results are of different regimes.

    Example:
        >>> import regretlab as rl
        >>> rules = {"slow": rl.Hedge(0.1), "fast": rl.Hedge(1.0)}
        >>> result = rl.simulate(rules, rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> row = rl.compare(result, baseline="slow").iloc[0]
        >>> row.forecaster, bool(row.high < 0)
        ('fast', True)
    """
    return _compare_pairs(result, variable, level, cell, partial(_with_baseline, baseline))


def can_pair(datasets: Datasets) -> bool:
    """Return whether one regime has several forecasters, each with its individual runs."""
    return len(datasets) > 1 and not any(map(is_summary, datasets.values()))


def every_pair(result: Result, variable: str) -> pd.DataFrame:
    """Return `compare`'s table with each forecaster in turn as the baseline of those after it."""

    def pairs(sides: list[Side]) -> _Pairs:
        for rivals in by_problem(sides).values():
            yield from ((later, first) for first, later in itertools.combinations(rivals, 2))

    return _compare_pairs(result, variable, 0.95, {}, pairs)


def _compare_pairs(
    result: Result,
    variable: str | None,
    level: float,
    cell: dict[str, Any],
    pairs: Callable[[list[Side]], _Pairs],
) -> pd.DataFrame:
    chosen, variable = selected(result, variable, cell)
    if any(map(is_summary, chosen.values())):
        raise InputError("compare needs each seed's run, which a summarised study does not keep")
    rows = []
    for regime, datasets in by_regime(chosen).items():
        with in_regime(regime):
            sides = sides_of(datasets, variable, cell, level)
            rows += [_row(regime, *pair, variable, level) for pair in pairs(sides)]
    if not rows:
        raise InputError("compare needs two forecasters, or two cells such as beta=[0.1, 1]")
    frame = pd.DataFrame(rows).rename_axis(columns=variable)
    described = [name for name in frame if name not in _COLUMNS and (frame[name] != "").any()]
    return frame[described + _COLUMNS]


def _with_baseline(baseline: str | None, sides: list[Side]) -> Iterator[tuple[Side, Side]]:
    baseline = sides[0].choice.label if baseline is None else baseline
    candidates = by_problem([side for side in sides if side.choice.label == baseline])
    if not candidates:
        raise unknown("baseline", baseline, {side.choice.label for side in sides} - {""})
    for side in sides:
        if not (same := candidates.get(frozenset(side.problem.items()))):
            where = ", ".join(f"{name} = {value}" for name, value in side.problem.items())
            label = side.choice.label
            raise InputError(f"{label!r} has a result at {where}, but the baseline has none")
        if same[0] is not side:
            yield side, same[0]


def _row(regime: str, side: Side, against: Side, variable: str, level: float) -> dict[str, Any]:
    gap = side.less(against, level)
    if gap["fragile"]:
        what = variable_text(side.choice.data, variable, str(Leaf(regime, side.choice.label)))
        warn_if_fragile(xr.Dataset(gap), f"the difference in {what}")
    numbers = [side.statistics["mean"], against.statistics["mean"]]
    numbers += [gap[name] for name in ("mean", "low", "high", "wins", "seeds")]
    return {
        "regime": regime,
        "forecaster": side.choice.label,
        "cell": side.choice.cell,
        "baseline": against.choice.label,
        "baseline_cell": against.choice.cell,
        **side.problem,
        **dict(zip(_COLUMNS, numbers, strict=True)),
    }
