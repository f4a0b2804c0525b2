"""Converts a result to the plain data that the page's script reads."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from regretlab._analysis.colours import LINE_COLOURS
from regretlab._analysis.intervals import LOG_RATIO
from regretlab._analysis.results import leaf_at
from regretlab._analysis.scores import Datasets, Score, scores_of
from regretlab._analysis.selection import (
    bound_name,
    dims_of,
    for_variable,
    halves_of,
    sign_of,
    variable_names,
)
from regretlab._report.axes import (
    SERIES,
    axis_of,
    keyword_of,
    picked_dims,
    scattered_parameters,
    texts_of,
)
from regretlab._report.blocks import BEST_SHARE, Block, fit_blocks, is_dated, spread, vector_dim
from regretlab._report.digest import Summary, seed_count
from regretlab._report.findings import Finding, is_replay, judged_scores, opening_problem
from regretlab._report.remarks import edge_remarks, name_of
from regretlab._report.theory_blocks import theory_of

ROOM = 5_700_000  # bytes of numbers. With the library and the figures, a page stays under 15 MB
_BYTES_FOR_A_CELL = 100  # its final values
_BYTES_FOR_A_VALUE = 50  # of an axis: its number, text and keyword
_MOST_IN_FULL = 8  # best cells of a forecaster that keep their checkpoints
_MOST_SCATTERED = 5_000  # points. A browser is slow to draw more
_MAIN_SHARE = 4
_THEORY_PART = 4  # the curves of theory take at most a quarter of the room
_WITH_THEORY = ("excess_risk", "pseudo_regret")
_ONLY_IN_ROWS = ("prediction", "weights")  # a replay's checkpoints would alias them

Scores = Mapping[str, Score]  # one forecaster's, by variable, with the main variable first
Problem = dict[str, Any]  # a value of each dimension that the learner does not choose


def view_of(
    datasets: Datasets,
    summary: Summary,
    findings: Sequence[Finding],
    rows: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the script's data. `rows` are a replay's, and take their part of the room."""
    regimes: dict[str, dict[str, Score]] = {leaf_at(path).regime: {} for path in datasets}
    for path, score in judged_scores(summary).items():
        regimes[leaf_at(path).regime][path] = score
    problems = {regime: opening_problem(scores) for regime, scores in regimes.items()}
    if rows and SERIES in problems[""]:  # the first series with rows, at the middle level
        run = rows["firstRuns"][np.argmax(np.greater(rows["counts"], 0))] + len(rows["levels"]) // 2
        problems[""][SERIES] = next(iter(datasets.values()))[SERIES].values[run]
    room = ROOM - (rows["bytes"] if rows else 0)
    shown = _narrowed(datasets, summary.scores, problems, room)
    is_whole = all(shown[path] is datasets[path] for path in datasets)
    scores = {
        path: dict(sorted(named.items(), key=lambda item: item[0] not in summary.variables[:1]))
        for path, named in (summary.scores if is_whole else scores_of(shown)).items()
    }
    main = ["gain", "prediction"] if is_replay(shown) else summary.variables[:1]
    labels = [*dict.fromkeys(leaf_at(path).forecaster for path in shown)]
    leaves: dict[str, dict[str, Any]] = {}
    blocks: list[Block] = []
    with_theory = {}
    for path, data in shown.items():
        names = [name for name in variable_names(data) if name != LOG_RATIO]
        names.sort(key=lambda name: (name not in main, name not in summary.variables))
        leaf_scores, problem = scores[path], problems[leaf_at(path).regime]
        leaves[path] = _leaf(path, data, datasets[path], leaf_scores, names) | {
            "look": labels.index(leaf_at(path).forecaster),
            "code": [*_picks(path, len(regimes) > 1, len(labels) > 1)],
        }
        shares = {name: _MAIN_SHARE if name in main else 1 for name in names}
        shares = {name: n for name, n in shares.items() if not (rows and name in _ONLY_IN_ROWS)}
        blocks += _blocks(path, data, leaf_scores, problem, shares)
        with_theory[path] = _favoured_cells(leaf_scores, problem, _WITH_THEORY)
    theory, theory_bytes = theory_of(shown, with_theory, ROOM // _THEORY_PART)
    axes = [axis for leaf in leaves.values() for axis in leaf["axes"]]
    values = sum(len(axis["texts"]) * (1 + len(axis["parameters"])) for axis in axes)
    for block, arrays in fit_blocks(blocks, room - values * _BYTES_FOR_A_VALUE - theory_bytes):
        leaves[block.path]["measures"][block.variable]["blocks"].append(arrays)
    winners = {finding.regime: finding.winner for finding in findings}
    return {
        "replay": is_replay(shown),
        "rows": rows,
        "colours": LINE_COLOURS,
        "leaves": [
            leaf | {"measures": [*leaf["measures"].values()], "theory": theory[path]}
            for path, leaf in leaves.items()
        ],
        "regimes": [
            {"name": name, "winner": winners.get(name), "problem": _as_text(problem, judged, shown)}
            for (name, problem), judged in zip(problems.items(), regimes.values(), strict=True)
        ],
    }


def _narrowed(
    datasets: Datasets, scores: Mapping[str, Scores], problems: dict[str, Problem], room: int
) -> dict[str, xr.Dataset]:
    """Put each axis in order, and thin the longest if even their final values would not fit."""
    dims = {path: picked_dims(data) for path, data in datasets.items()}

    def cells(most: int) -> int:
        return sum(
            math.prod(min(data.sizes[dim], _most_values(data, dim, most)) for dim in dims[path])
            for path, data in datasets.items()
        )

    most = max([1, *(datasets[path].sizes[dim] for path in dims for dim in dims[path])])
    while most > 1 and cells(most) * _BYTES_FOR_A_CELL > room:
        most = most * 9 // 10
    narrowed = {}
    for path, data in datasets.items():
        problem, kept = problems[leaf_at(path).regime], {}
        for dim in [*dims[path], "t"] if "t" in data.dims else dims[path]:
            values = data[dim].values
            order = np.argsort(values) if values.dtype.kind in "iuf" else np.arange(len(values))
            if dim == SERIES:  # a replay's rows refer to its runs by their places
                order = np.arange(min(len(values), most))
            elif dim != "t" and len(values) > (count := _most_values(data, dim, most)):
                needed = [cell.get(dim, -1) for cell in _extreme_cells(scores[path], problem)]
                sample = order[spread(len(order), count)]
                if scattered_parameters(data, dim):  # every second Sobol point leaves out a region
                    sample = np.random.default_rng(0).choice(order, count, replace=False)
                order = order[np.isin(order, [*sample, *needed])]
            if not np.array_equal(order, np.arange(len(values))):
                kept[dim] = order
        narrowed[path] = data.isel(kept) if kept else data
    return narrowed


def _most_values(data: xr.Dataset, dim: str, most: int) -> int:
    return min(most, _MOST_SCATTERED) if scattered_parameters(data, dim) else most


def _extreme_cells(scores: Scores, problem: Problem) -> Iterator[dict[str, int]]:
    """Yield each variable's best cell in a few problems, and its worst cell."""
    for variable, score in scores.items():
        yield from _best_cells(score, problem)
        costs = (sign_of(score.data, variable) * score.estimate["mean"]).fillna(-np.inf)
        worst = np.unravel_index(costs.values.argmax(), costs.shape)
        yield {str(dim): int(index) for dim, index in zip(costs.dims, worst, strict=True)}


def _choices(scores: Scores) -> dict[str, str]:
    """Name each variable's choice of best cells, by the first variable that makes the same one."""

    def is_same(one: Score, other: Score) -> bool:
        return one.best.keys() == other.best.keys() and all(
            index.equals(other.best[dim]) for dim, index in one.best.items()
        )

    return {
        variable: next(name for name, other in scores.items() if is_same(score, other))
        for variable, score in scores.items()
    }


def _blocks(
    path: str, data: xr.Dataset, scores: Scores, problem: Problem, shares: dict[str, int]
) -> Iterator[Block]:
    """Yield each variable's best cells on the held-out seeds, and then all its cells on all seeds.

    A variable with no best cell of its own, such as the weights, is shown for every other's.
    """
    choices, (_, second_half) = _choices(scores), halves_of(data) or (data, data)
    held_out = [name for name in dict.fromkeys(choices.values()) if scores[name].chosen.held_out]
    for variable, share in shares.items():
        names = [name for name in held_out if choices.get(variable, name) == name]
        favoured = _favoured_cells(scores, problem, [variable])
        block = Block(path, variable, for_variable(data, variable), share, {}, favoured)
        # A curve against the horizon follows one cell, which may be the best at any of them.
        groups = [tuple(names)] if "rounds" in data.dims else [(name,) for name in names]
        for group in groups if names else ():
            runs = second_half if "rounds" in data.dims else second_half.isel(scores[group[0]].best)
            yield block._replace(
                data=for_variable(runs, variable), share=share * BEST_SHARE, held_out=group
            )
        yield block


def _favoured_cells(
    scores: Scores, problem: Problem, variables: Sequence[str]
) -> list[dict[str, int]]:
    """Return the best cells for the main variable and for those given, in a few problems."""
    wanted = [name for place, name in enumerate(scores) if place == 0 or name in variables]
    return [cell for name in wanted for cell in _best_cells(scores[name], problem)]


def _best_cells(score: Score, opening: Problem) -> Iterator[dict[str, int]]:
    """Yield the best cell of the problem that the page opens on, and then of a few others."""
    dims = score.problem_dims
    sizes = [score.data.sizes[dim] for dim in dims]
    first = [int(np.argmax(score.data[dim].values == opening.get(dim))) for dim in dims]
    others = spread(math.prod(sizes), _MOST_IN_FULL) if dims else ()
    for place in [first, *([*map(int, np.unravel_index(flat, sizes))] for flat in others)]:
        yield score.best_cell(dict(zip(dims, place, strict=True)))


def _leaf(
    path: str, data: xr.Dataset, whole: xr.Dataset, scores: Scores, variables: Sequence[str]
) -> dict[str, Any]:
    """Return one forecaster's result in one regime as the script reads it, without the arrays."""
    switches, choices = np.ravel(data.attrs.get("switch_times", [])), _choices(scores)
    held_out = [score.chosen.data for score in scores.values() if score.chosen.held_out]
    return {
        "path": path,
        "regime": leaf_at(path).regime,
        "description": str(data.attrs.get("regime", "")),
        "label": leaf_at(path).forecaster,
        "seeds": seed_count(data),
        "heldOutSeeds": seed_count(held_out[0]) if held_out else 0,
        "dated": is_dated(data),
        "rounds": int(data["t"].max() if "t" in data.coords else _horizon(data)),
        "switches": [] if is_dated(data) else switches.tolist(),
        "axes": [axis_of(data, dim) | {"of": whole.sizes[dim]} for dim in picked_dims(data)],
        "choices": [_choice(scores[name]) for name in dict.fromkeys(choices.values())],
        "measures": {
            name: _measure(data, name, scores) | {"choice": choices.get(name)} for name in variables
        },
    }


def _choice(score: Score) -> dict[str, Any]:
    """Return the index of a variable's best cell in each problem, and the remark on its edges."""

    def listed(array: xr.DataArray) -> dict[str, Any]:
        return {"sizes": [*array.sizes.items()], "values": array.values.ravel().tolist()}

    return {
        "name": score.variable,
        "isHeldOut": score.chosen.held_out,
        "best": [{"dim": dim} | listed(index) for dim, index in score.best.items()],
        "edges": listed(edge_remarks(score)),
    }


def _horizon(data: xr.Dataset) -> int:
    return int(data["rounds"].max()) if "rounds" in data.coords else data.attrs.get("rounds", 0)


def _as_text(problem: Problem, scores: dict[str, Score], shown: Datasets) -> list[tuple[str, str]]:
    """Return a problem as (dimension, value) pairs, with values as the page's URL spells them."""
    texts = {}
    for data in (shown[path] for path in reversed(scores)):
        for dim in problem.keys() & data.dims:
            for index in np.flatnonzero(data[dim].values == problem[dim]):
                texts[dim] = texts_of(data[dim])[index]
    return sorted(texts.items())


def _picks(path: str, regime: bool, forecaster: bool) -> Iterator[str]:
    """Yield the keywords that select a path's regime and forecaster, where there are several."""
    for name, label, needed in zip(
        leaf_at(path)._fields, leaf_at(path), (regime, forecaster), strict=True
    ):
        if needed:
            yield keyword_of(name, label)


def _measure(result: xr.Dataset, variable: str, scores: Scores) -> dict[str, Any]:
    """Describe one variable for the script. Its blocks of numbers are added later."""
    data = for_variable(result, variable)
    vector = vector_dim(data, variable)
    is_gain = variable == "gain" and is_replay({"": data})
    score = scores.get(variable) or next(iter(scores.values()), None)
    return {
        "variable": variable,
        "name": "gain over the plain average" if is_gain else name_of(variable),
        "sign": sign_of(data, variable),
        "judge": name_of(score.chosen.judge) if score else "",
        "dims": dims_of(data, variable),
        "vector": vector,
        "entries": data.sizes.get(vector),
        "entriesAreNumbers": bool(vector) and data[vector].dtype.kind in "iu",
        "holds": data.attrs.get("bound_holds", "on every run"),
        "reason": data.attrs.get(f"{bound_name(data, variable)}_reason", ""),
        "blocks": [],
    }
