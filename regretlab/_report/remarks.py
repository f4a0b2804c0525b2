"""Writes the cautions and notes that follow the tables of a summary."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import xarray as xr

from regretlab._analysis.intervals import is_weighted
from regretlab._analysis.points import edges_at
from regretlab._analysis.results import Leaf, leaf_at
from regretlab._analysis.scores import MOST_PROBLEMS, Datasets, Score
from regretlab._analysis.selection import (
    cell_text,
    edge_text,
    sign_of,
)
from regretlab._report.risk import RiskCheck
from regretlab._util.text import counted

Labelled = Sequence[tuple[str, Score]]
Checks = dict[str, list[RiskCheck]]  # by forecaster, for each problem that is shown


def name_of(variable: str) -> str:
    return "pseudo-regret" if variable == "pseudo_regret" else variable.replace("_", " ")


def cautions(datasets: Datasets, scores: Labelled, checks: Checks) -> Iterator[str]:
    """Yield what a reader must know before quoting the summary, such as a broken bound."""
    for partial in dict.fromkeys(data.attrs.get("partial") for data in datasets.values()):
        if partial:
            yield f"These results are partial: {partial}"
    for label, score in scores:
        yield from _broken_bounds(label, score)
    yield from _by_labels((label, _fragility(score)) for label, score in scores)
    yield from _by_labels((label, _chosen_in_hindsight(score)) for label, score in scores)
    yield from _contradictions(checks)


def notes(datasets: Datasets, scores: Labelled, checks: Checks) -> Iterator[str]:
    """Yield the lesser remarks, such as why a bound is missing."""
    if not scores:
        yield "No variable that was kept gives one number for a run, so there is no table."
    if any(score.problem_count > MOST_PROBLEMS for _, score in scores):
        yield "Only some settings are shown here: summary.csv has them all."
    for name in dict.fromkeys(
        s.variable for _, s in scores if s.chosen.best and not sign_of(s.data, s.variable)
    ):
        yield f"{name} does not say which way is better, so the regret chooses its cells."
    if any(is_weighted(data) for data in datasets.values()):
        yield (
            "The runs are importance-sampled, so means are weighted by the likelihood ratio. "
            "Worst runs and counts of runs are as sampled."
        )
    yield from _by_labels((label, _missing_bound(label, score, scores)) for label, score in scores)
    yield from _by_labels((label, _bound_on_mean(score)) for label, score in scores)
    judged = [(label, score) for label, score in scores if score.variable == scores[0][1].variable]
    yield from _by_labels((label, _at_edge(score)) for label, score in judged)
    yield from _missing_theory(checks)


def _by_labels(sentences: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield each distinct sentence once, after the labels that it is about."""
    about: dict[str, dict[Leaf, None]] = defaultdict(dict)
    for label, sentence in sentences:
        about[sentence][leaf_at(label)] = None
    regimes = {leaf.regime for leaves in about.values() for leaf in leaves}
    for sentence, leaves in about.items():
        names = dict.fromkeys(
            leaf.forecaster  # alone, where it holds in every regime
            if all(Leaf(regime, leaf.forecaster) in leaves for regime in regimes)
            else str(leaf)
            for leaf in leaves
        )
        if sentence:
            yield f"{', '.join(names)}: {sentence}"


def _broken_bounds(label: str, score: Score) -> Iterator[str]:
    what = name_of(score.variable)
    if total := int(score.violations.sum()):
        where = _place(score, score.violations.fillna(0), "most often")
        yield f"{label}: {what} broke its bound in {counted(total, 'run')}{where}."
    elif score.bound_holds != "on every run" and score.mean_is_over.any():
        where = _place(score, score.mean_is_over, "first")
        yield f"{label}: mean {what} is above its bound by more than its interval{where}."


def _place(score: Score, weight: xr.DataArray, how: str) -> str:
    if weight.size == 1:
        return ""
    indices = np.unravel_index(weight.values.argmax(), weight.shape)
    cell = score.data.isel(dict(zip(weight.dims, indices, strict=True)))
    return f", {how} at {cell_text(cell, score.dims)}"


def _fragility(score: Score) -> str:
    if not score.scored["fragile"].any():
        return ""
    return f"a few seeds carry the mean {name_of(score.variable)}, so its interval is wide."


def _chosen_in_hindsight(score: Score) -> str:
    if score.chosen.held_out or not score.chosen.best:
        return ""
    if int(score.estimate["seeds"].max()) == 1:
        return "the best cell is chosen in hindsight, as there is only one run."
    return "the best cell is chosen in hindsight, as this summary keeps no held-out seeds."


def _contradictions(checks: Checks) -> Iterator[str]:
    for label, label_checks in checks.items():
        for verdict in [check.verdict for check in label_checks if not check.verdict.holds][:1]:
            yield f"{label}: mean excess risk {verdict.text}."


def _missing_theory(checks: Checks) -> Iterator[str]:
    return _by_labels(
        (label, check.reason and f"no curve of excess risk, as {check.reason}.")
        for label, label_checks in checks.items()
        for check in label_checks
    )


def _missing_bound(label: str, score: Score, scores: Labelled) -> str:
    missing = score.bound.isnull()
    reason = score.bound_reason
    if not reason or not missing.any():
        return ""
    where = "" if missing.all() else f" in {int(missing.sum()):,} of {missing.size:,} cells"
    bounded = [other for name, other in scores if name == label and other.bound_name]
    if all(other.bound.isnull().all() and other.bound_reason == reason for other in bounded):
        return f"no bound, as {reason}."
    return f"no bound on {name_of(score.variable)}{where}, as {reason}."


def _bound_on_mean(score: Score) -> str:
    if score.bound_holds == "on every run" or score.bound.isnull().all():
        return ""
    return f"the bound holds {score.bound_holds}, so it is compared with the mean, not with runs."


def _at_edge(score: Score) -> str:
    return _edge_remark(score, score.best)


def edge_remarks(score: Score) -> xr.DataArray:
    """Return, for each problem, the remark that its best cell lies at an edge, or else ""."""
    if not score.best:
        return xr.DataArray("")
    cells = [*zip(*(index.values.ravel().tolist() for index in score.best.values()), strict=True)]
    remarks = {
        cell: _edge_remark(score, dict(zip(score.best, cell, strict=True))) for cell in {*cells}
    }
    first = next(iter(score.best.values()))
    return first.copy(data=np.reshape([remarks[cell] for cell in cells], first.shape))


def _edge_remark(score: Score, best: Mapping[str, int | xr.DataArray]) -> str:
    edges = edge_text(edges_at(score.data, best)) if score.chosen.exists.any() else ""
    return edges and f"the best cell is {edges}, so a better one may lie beyond."
