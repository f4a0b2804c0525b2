"""What the page opens on: who won in each regime, by how much, and whether the bounds held."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from regretlab._analysis.choice import last_index
from regretlab._analysis.results import leaf_at, nested
from regretlab._analysis.scores import Datasets, Score
from regretlab._analysis.selection import cell_text, final, is_summary
from regretlab._analysis.sides import Side, common_seeds, sides_of, unpaired_sides
from regretlab._report.axes import is_quantity
from regretlab._report.digest import Summary
from regretlab._report.remarks import edge_remarks, name_of
from regretlab._util.text import counted, number, with_interval

_LEVEL = 0.95
_SEEDS_TO_PAIR = 4  # half of them may go to choosing the cells


class Finding(NamedTuple):
    regime: str
    winner: str  # "" if there is none
    headline: str
    detail: str


def findings(datasets: Datasets, summary: Summary) -> list[Finding]:
    judged = judged_scores(summary)
    found = []
    for regime, own in nested(datasets).items():
        scores = {
            leaf_at(path).forecaster: score
            for path, score in judged.items()
            if leaf_at(path).regime == regime
        }
        if "headline" in (stated := next(iter(own.values())).attrs):  # as `regretlab tune` writes
            found.append(Finding(regime, stated["winner"], stated["headline"], stated["detail"]))
        elif is_replay(own):
            found.append(Finding(regime, *_of_replay(own)))
        elif scores:
            found.append(Finding(regime, *_of_study(scores)))
    return found


def is_replay(datasets: Datasets) -> bool:
    return all({"gain", "loss", "average_loss"} <= {*data} for data in datasets.values())


def judged_scores(summary: Summary) -> dict[str, Score]:
    """Of the variable that picks the best cells, by path."""
    judge = summary.variables[:1]
    return {
        path: own[name] for path, own in summary.scores.items() for name in judge if name in own
    }


def opening_problem(scores: Mapping[str, Score]) -> dict[str, Any]:
    """The largest value of each setting that the learner does not choose, or its first name."""
    found: dict[str, Any] = {}
    for score in scores.values():
        for dim in score.problem_dims:
            values = score.data[dim]
            index = last_index(values) if is_quantity(values) else 0
            found.setdefault(dim, values.values[index])
    return found


def _of_study(scores: Mapping[str, Score]) -> tuple[str, str, str]:
    variable, problem = next(iter(scores.values())).variable, opening_problem(scores)
    datasets = {
        label: score.data.sel({dim: [problem[dim]] for dim in score.problem_dims})
        for label, score in scores.items()
        if all(problem[dim] in score.data[dim].values for dim in score.problem_dims)
    }
    sides = _ranked(datasets, variable)
    what = name_of(variable)
    ranked = [side for side in sides if not math.isnan(side.statistics["mean"])]
    lacking = [label for label in scores if label not in [side.choice.label for side in ranked]]
    caveats = [f"There is no number for {', '.join(lacking)}."] * bool(lacking)
    if not ranked:
        return "", f"No forecaster has a {what} to compare.", " ".join(caveats)
    first, *others = ranked
    if others and not first.sign:
        return "", f"Nothing is ranked, as {what} does not say which way is better.", ""
    label, data = first.choice.label, scores[first.choice.label].data
    swept = [dim for dim in first.swept if data.sizes[dim] > 1]
    where = f" at {cell_text(first.choice.data, swept)}" if swept else ""
    reach = with_interval(*(first.statistics[part] for part in ("mean", "low", "high")))
    cell = f", with {cell_text(first.choice.data, first.choice.best)}" * bool(first.choice.best)
    best = f"the {'least' if first.sign > 0 else 'greatest'} {what}"
    sentences: list[str]
    if not others:
        headline, sentences = f"{label} ends with {what} {reach}{where}{cell}.", []
    elif first.statistics["mean"] == others[0].statistics["mean"]:
        tied = [
            side.choice.label
            for side in ranked
            if side.statistics["mean"] == first.statistics["mean"]
        ]
        headline, sentences = f"{' and '.join(tied)} tie for {best}{where}: {reach}.", []
    else:
        headline = f"{label} has {best}{where}: {reach}{cell}."
        sentences = [*_lead(first, others)]
    if first.choice.held_out:
        sentences.append(
            f"Cells were chosen on half of the seeds, and these figures are from the other "
            f"{first.statistics['seeds']:,}."
        )
    elif any(side.choice.best for side in ranked):
        sentences.append("Cells were chosen in hindsight.")
    at = {d: int(np.argmax(data[d].values == problem[d])) for d in scores[label].problem_dims}
    if edge := edge_remarks(scores[label]).isel(at, missing_dims="ignore").item():
        sentences.append(edge[0].upper() + edge[1:])
    if first.statistics["fragile"]:
        sentences.append("A few seeds carry this mean, so its interval is wide.")
    return label, headline, " ".join([*sentences, *_tally(scores, first.sign), *caveats])


def _ranked(datasets: Datasets, variable: str) -> list[Side]:
    """Paired where there are enough common seeds; otherwise each on all its own."""
    can_pair = not any(map(is_summary, datasets.values()))
    if can_pair and len(common_seeds(datasets)) >= _SEEDS_TO_PAIR:
        alike = {label: data.assign_attrs(regime="") for label, data in datasets.items()}
        sides = sides_of(alike, variable, (), _LEVEL)
    else:
        sides = unpaired_sides(datasets, variable, (), _LEVEL)
    return sorted(sides, key=lambda side: side.cost)


def _lead(first: Side, others: list[Side]) -> Iterator[str]:
    second, better = others[0], "less" if first.sign > 0 else "more"
    pairs = [(side, first) if first.sign > 0 else (first, side) for side in others]
    if first.values is None:
        gap = number(abs(second.statistics["mean"] - first.statistics["mean"]))
        yield f"That is {gap} {better} than {second.choice.label}, which comes next."
        leads = [higher.statistics["low"] - lower.statistics["high"] for higher, lower in pairs]
        sure, unsure = "Its 95% interval overlaps no other.", "Its 95% interval overlaps that of"
    else:
        gaps = [higher.less(lower, _LEVEL) for higher, lower in pairs]
        gap = with_interval(*(gaps[0][part] for part in ("mean", "low", "high")))
        yield (
            f"That is {gap} {better} than {second.choice.label}, which comes next, and it is ahead "
            f"on {first.less(second, _LEVEL)['wins']:.0%} of the seeds."
        )
        leads = [gap["low"] for gap in gaps]
        sure = "Each of its leads is beyond the paired 95% interval."
        unsure = "Chance could explain, at the 95% level, its lead over"
    close = [side.choice.label for side, lead in zip(others, leads, strict=True) if not lead > 0]
    if min(side.statistics["seeds"] for side in (first, *others)) < 2:
        yield "One run gives no interval, so this may be chance."
    else:
        yield f"{unsure} {', '.join(close)}." if close else sure


def _tally(scores: Mapping[str, Score], sign: int) -> Iterator[str]:
    """Count the settings in which each forecaster is the best."""
    finals = (sign * score.scored["mean"].reset_coords(drop=True) for score in scores.values())
    costs = xr.broadcast(*xr.align(*finals))
    means = np.stack([one.transpose(*costs[0].dims).values.ravel() for one in costs])
    means = np.nan_to_num(means[:, ~np.isnan(means).all(0)], nan=np.inf)
    if min(means.shape) > 1:
        alone = (means == means.min(0)).sum(0) == 1
        wins = Counter(np.array([*scores])[means.argmin(0)[alone]].tolist())
        word = "least" if sign > 0 else "greatest"
        parts = [f"{label} is {word} in {count:,}" for label, count in wins.most_common()]
        parts += [f"there is a tie in {(~alone).sum():,}"] * (not alone.all())
        yield f"Of all {means.shape[1]:,} settings, {', '.join(parts)}."


def _of_replay(datasets: Datasets) -> tuple[str, str, str]:
    """Return the finding on a replay's results alone, without its table of scores."""

    def total(data: xr.Dataset, name: str) -> float:
        return float(final(data)[name].sum(skipna=False))

    # Quantiles are scored once they are put in order, which `gain` knows and `loss` does not.
    first = next(iter(datasets.values()))
    average = total(first, "average_loss")
    totals = {
        label: average - total(data, "gain") if math.isfinite(average) else total(data, "loss")
        for label, data in datasets.items()
    }
    ranked = sorted(totals, key=lambda label: np.nan_to_num(totals[label], nan=np.inf))
    least = totals[ranked[0]]
    against = f"against {number(average)} for the plain average"
    if 0 < average < np.inf and least != average:
        side = "less" if least < average else "more"
        against = f"{abs(least / average - 1):.1%} {side} than the plain average"
    sentences = [f"Next comes {label}, with {number(totals[label])}." for label in ranked[1:2]]
    sentences.append("This is one history, and another period may rank them otherwise.")
    headline = f"{ranked[0]} has the least total loss of the forecasters ({number(least)})"
    return ranked[0], f"{headline}, {against}.", " ".join(sentences)


def verdict_on_bounds(summary: Summary) -> tuple[bool, str]:
    """Whether none was broken, and a sentence on that."""
    broken, checked, without = [], 0, []
    on_means = False
    for path, own in summary.scores.items():
        stated = [score for score in own.values() if score.bound_name in score.data]
        bounded = [score for score in stated if _is_checked(score).any()]
        without += [path] * (not bounded)
        runs = 0
        for score in bounded:
            if score.bound_holds == "on every run":
                runs = max(runs, _runs_checked(score))
                is_broken = bool(score.violations.sum())
            else:
                on_means, is_broken = True, bool(score.mean_is_over.any())
            broken += [f"{path} on {name_of(score.variable)}"] * is_broken
        checked += runs
    verdicts = [(path, check.verdict) for path, own in summary.risk_checks.items() for check in own]
    faults = [f"A bound was broken by {', '.join(broken)}."] if broken else []
    if wrong := dict.fromkeys(path for path, verdict in verdicts if not verdict.holds):
        faults.append(f"The excess risk of {', '.join(wrong)} contradicts its theory.")
    if faults:
        return False, " ".join([*faults, "The summary has the details."])
    if len(without) == len(summary.scores):
        return True, "No bound applies to these runs."
    labels = dict.fromkeys(leaf_at(path).forecaster for path in without)
    somewhere = {leaf_at(path).forecaster for path in summary.scores if path not in without}
    lacking = [label + " in some regimes" * (label in somewhere) for label in labels]
    where = f", at every checkpoint of {counted(checked, 'run')}" * bool(checked)
    sentences = [f"Every bound held{where}."]
    sentences += ["Where single runs may pass one, no final mean is clearly above it."] * on_means
    sentences += [f"There is none for {', '.join(lacking)}."] * bool(lacking)
    return True, " ".join(sentences)


def _is_checked(score: Score) -> xr.Variable:
    """A cell whose mean is NaN has runs that no comparison can fail."""
    broken, mean = score.violations.variable, score.estimate["mean"].variable
    return ((score.bound.variable.notnull() | broken.notnull()) & mean.notnull()) | (broken > 0)


def _runs_checked(score: Score) -> int:
    runs = _is_checked(score) * score.estimate["seeds"].variable
    return int((runs.max("budget") if "budget" in runs.dims else runs).sum())
