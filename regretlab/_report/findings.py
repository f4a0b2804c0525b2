"""Writes the top of the page: who won in each regime, by how much, and whether the bounds held."""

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
    """Return the headline of each regime."""
    judged = judged_scores(summary)
    headlines = []
    for regime, results in nested(datasets).items():
        scores = {
            leaf_at(path).forecaster: score
            for path, score in judged.items()
            if leaf_at(path).regime == regime
        }
        if "headline" in (
            stated := next(iter(results.values())).attrs
        ):  # as `regretlab tune` writes
            headlines.append(
                Finding(regime, stated["winner"], stated["headline"], stated["detail"])
            )
        elif is_replay(results):
            headlines.append(Finding(regime, *_of_replay(results)))
        elif scores:
            headlines.append(Finding(regime, *_of_study(scores)))
    return headlines


def is_replay(datasets: Datasets) -> bool:
    return all({"gain", "loss", "average_loss"} <= {*data} for data in datasets.values())


def judged_scores(summary: Summary) -> dict[str, Score]:
    """Return each forecaster's score on the variable that picks the best cells, by path."""
    main = summary.variables[:1]
    return {
        path: named[name]
        for path, named in summary.scores.items()
        for name in main
        if name in named
    }


def opening_problem(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Return the setting that the page opens on, of all that the learner does not choose.

    It has the largest value along each numeric dimension, and the first along any other.
    """
    problem: dict[str, Any] = {}
    for score in scores.values():
        for dim in score.problem_dims:
            values = score.data[dim]
            index = last_index(values) if is_quantity(values) else 0
            problem.setdefault(dim, values.values[index])
    return problem


def _of_study(scores: Mapping[str, Score]) -> tuple[str, str, str]:
    """Return the winner, the headline and the detail for one regime of a study."""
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
    caveats = [f"There is no number for {', '.join(lacking)}."] if lacking else []
    if not ranked:
        return "", f"No forecaster has a {what} to compare.", " ".join(caveats)
    first, *others = ranked
    if others and not first.sign:
        return "", f"Nothing is ranked, as {what} does not say which way is better.", ""
    label, data = first.choice.label, scores[first.choice.label].data
    swept = [dim for dim in first.swept if data.sizes[dim] > 1]
    where = f" at {cell_text(first.choice.data, swept)}" if swept else ""
    estimate = with_interval(*(first.statistics[part] for part in ("mean", "low", "high")))
    cell = f", with {cell_text(first.choice.data, first.choice.best)}" if first.choice.best else ""
    best = f"the {'least' if first.sign > 0 else 'greatest'} {what}"
    sentences: list[str]
    if not others:
        headline, sentences = f"{label} ends with {what} {estimate}{where}{cell}.", []
    elif first.statistics["mean"] == others[0].statistics["mean"]:
        tied = [
            side.choice.label
            for side in ranked
            if side.statistics["mean"] == first.statistics["mean"]
        ]
        headline, sentences = f"{' and '.join(tied)} tie for {best}{where}: {estimate}.", []
    else:
        headline = f"{label} has {best}{where}: {estimate}{cell}."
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
    """Rank the forecasters, on their common seeds if there are enough, and otherwise unpaired."""
    can_pair = not any(map(is_summary, datasets.values()))
    if can_pair and len(common_seeds(datasets)) >= _SEEDS_TO_PAIR:
        alike = {label: data.assign_attrs(regime="") for label, data in datasets.items()}
        sides = sides_of(alike, variable, (), _LEVEL)
    else:
        sides = unpaired_sides(datasets, variable, (), _LEVEL)
    return sorted(sides, key=lambda side: side.cost)


def _lead(first: Side, others: list[Side]) -> Iterator[str]:
    """Yield sentences on the winner's lead, and on whether chance could explain it."""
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
        if not alone.all():
            parts.append(f"there is a tie in {(~alone).sum():,}")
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
    """Return whether every bound held, and a few sentences that say so or name the exceptions."""
    broken, checked, without = [], 0, []
    on_means = False
    for path, scores in summary.scores.items():
        stated = [score for score in scores.values() if score.bound_name in score.data]
        bounded = [score for score in stated if _is_checked(score).any()]
        if not bounded:
            without.append(path)
        runs = 0
        for score in bounded:
            if score.bound_holds == "on every run":
                runs = max(runs, _runs_checked(score))
                is_broken = bool(score.violations.sum())
            else:
                on_means, is_broken = True, bool(score.mean_is_over.any())
            if is_broken:
                broken.append(f"{path} on {name_of(score.variable)}")
        checked += runs
    verdicts = [(path, c.verdict) for path, checks in summary.risk_checks.items() for c in checks]
    faults = [f"A bound was broken by {', '.join(broken)}."] if broken else []
    if wrong := dict.fromkeys(path for path, verdict in verdicts if not verdict.holds):
        faults.append(f"The excess risk of {', '.join(wrong)} contradicts its theory.")
    if faults:
        return False, " ".join([*faults, "The summary has the details."])
    if len(without) == len(summary.scores):
        return True, "No bound applies to these runs."
    labels = dict.fromkeys(leaf_at(path).forecaster for path in without)
    somewhere = {leaf_at(path).forecaster for path in summary.scores if path not in without}
    lacking = [f"{label} in some regimes" if label in somewhere else label for label in labels]
    where = f", at every checkpoint of {counted(checked, 'run')}" if checked else ""
    sentences = [f"Every bound held{where}."]
    if on_means:
        sentences.append("Where single runs may pass one, no final mean is clearly above it.")
    if lacking:
        sentences.append(f"There is none for {', '.join(lacking)}.")
    return True, " ".join(sentences)


def _is_checked(score: Score) -> xr.Variable:
    """Return which cells were compared with a bound. One whose mean is NaN cannot fail."""
    broken, mean = score.violations.variable, score.estimate["mean"].variable
    return ((score.bound.variable.notnull() | broken.notnull()) & mean.notnull()) | (broken > 0)


def _runs_checked(score: Score) -> int:
    runs = _is_checked(score) * score.estimate["seeds"].variable
    return int((runs.max("budget") if "budget" in runs.dims else runs).sum())
