"""`table`, which ranks the forecasters' final means in each regime."""

from typing import Any

import pandas as pd
import xarray as xr

from regretlab._analysis.intervals import warn_if_fragile
from regretlab._analysis.results import Leaf, Result, by_regime, kind_of
from regretlab._analysis.selection import cell_text, in_regime, selected, variable_text
from regretlab._analysis.sides import Side, by_problem, sides_of

_ROUNDING = 1e-5  # of a mean: two rules that play alike in float32 differ by less


def table(
    result: Result, variable: str | None = None, *, level: float = 0.95, **cell: Any
) -> pd.DataFrame:
    """Return the forecasters' final means in each regime, and mark those as good as the best.

    As in `compare`, a learner's parameters that the keywords leave open take their best values on
    the first half of the seeds, and only the second half is scored.

    Args:
        result: what `simulate` or `open` returns.
        variable: the variable to average. By default tracking regret if a comparator may switch,
            and otherwise the variable that `bound` applies to.
        level: the confidence level of each interval and test by itself; 0.95 by default.
        **cell: a value, list or slice of any dimension, or of `forecaster` or `regime`.

    Returns:
        A DataFrame with a row for each forecaster and named cell. Each regime, at each value of its
        swept parameters, has the columns `mean`, `low`, `high` and `best`, and `cell` if one was
        chosen. `best` is true for the best mean, and for those that a paired t test does not find
        worse. It is false throughout for a metric that does not say which way is `better`.
        `attrs["caption"]` is a caption that states the seeds and the test that were used.

    Warns:
        ResultWarning: a few seeds dominate a mean.

    Example:
        >>> import regretlab as rl
        >>> rules = {"slow": rl.Hedge(0.1), "fast": rl.Hedge(1.0)}
        >>> result = rl.simulate(rules, {"easy": rl.IID([0.3, 0.5])}, rounds=100, seeds=64)
        >>> rl.table(result)["easy", "best"].to_dict()
        {'slow': False, 'fast': True}
    """
    chosen, variable = selected(result, variable, cell)
    columns, all_sides = {}, []
    for regime, datasets in by_regime(chosen).items():
        with in_regime(regime):
            sides = sides_of(datasets, variable, cell, level)
        for rivals in by_problem(sides).values():
            name = _column_name(regime, rivals[0])
            if name in columns:  # as for close values of a parameter, or results of two horizons
                name += f" ({', '.join(f'{k} = {v}' for k, v in rivals[0].problem.items())})"
            columns[name] = _column(rivals, level)
        for side in (side for side in sides if side.statistics["fragile"]):
            what = variable_text(side.choice.data, variable, str(Leaf(regime, side.choice.label)))
            warn_if_fragile(xr.Dataset(side.statistics), what)
        all_sides += sides
    frame = pd.concat(columns, axis=1, names=["regime", variable]).rename_axis("forecaster")
    flags = [name for name in frame if name[1] == "best"]
    frame[flags] = frame[flags].eq(True)  # a forecaster that a regime lacks is not its best
    frame.attrs["caption"] = _caption(all_sides, variable, level)
    return frame


def _column_name(regime: str, side: Side) -> str:
    data = side.choice.data
    return ", ".join(filter(None, [regime, cell_text(data, side.swept)])) or kind_of(data, "regime")


def _column(rivals: list[Side], level: float) -> pd.DataFrame:
    winner = min(rivals, key=lambda side: side.cost)
    rows = {}
    for side in rivals:
        label, data, given, best = side.choice[:4]
        name = ": ".join(filter(None, [label, cell_text(data, given)]))
        row = {part: side.statistics[part] for part in ("mean", "low", "high")}
        row["best"] = _is_as_good(side, winner, level)
        if any(rival.choice.best for rival in rivals):
            row["cell"] = cell_text(data, best)
        if name in rows:  # cells that agree to three digits
            name += f" ({', '.join(str(data[dim].item()) for dim in given)})"
        rows[name or kind_of(data, "forecaster")] = row
    return pd.DataFrame.from_dict(rows, orient="index")


def _is_as_good(side: Side, winner: Side, level: float) -> bool:
    if not side.sign:
        return False
    higher, lower = (side, winner) if side.sign > 0 else (winner, side)
    if side.statistics["seeds"] == 1 or side is winner:
        surely_worse = higher.statistics["mean"] - lower.statistics["mean"]
    elif side.values is None or winner.values is None:  # this holds however runs are correlated
        surely_worse = higher.statistics["low"] - lower.statistics["high"]
    else:
        surely_worse = higher.less(lower, level)["low"]
    return bool(surely_worse <= _ROUNDING * abs(winner.statistics["mean"]))


def _caption(sides: list[Side], variable: str, level: float) -> str:
    what, percent = variable_text(sides[0].choice.data, variable), f"{100 * level:g}%"
    counts = sorted({side.statistics["seeds"] for side in sides})
    ends = {side.problem.get("t") for side in sides}
    what = f"Final {what}" if len(ends) > 1 or None in ends else f"{what} at round {ends.pop():,}"
    text, best = what[0].upper() + what[1:], "the least" if sides[0].sign > 0 else "the greatest"
    if counts != [1]:
        seeds = " or ".join(f"{count:,}" for count in counts)
        text += f": the mean of {seeds} seeds, with its {percent} interval"
        if any(side.values is None for side in sides):
            best += ", and those whose intervals overlap it"
        else:
            best += (
                f", and those not worse by a paired t test at the {100 - 100 * level:.3g}% level"
            )
    if sides[0].sign:
        text += f". Best in each column: {best}."
    else:
        text += ". Nothing is ranked, as this variable does not say which way is better."
    if chosen := [side.choice for side in sides if side.choice.best]:
        judge = f" by {chosen[0].judge.replace('_', ' ')}" if chosen[0].judge else ""
        how = "on other seeds" if all(choice.held_out for choice in chosen) else "in hindsight"
        text += f" Swept parameters were chosen{judge} {how}."
    if not all(side.statistics["is_student"] for side in sides):
        text += " Where a few seeds carry a mean, the interval allows for runs that were not seen."
    if partial := {side.choice.data.attrs.get("partial", "") for side in sides} - {""}:
        text += f" These results are partial: {' '.join(sorted(partial))}"
    return text
