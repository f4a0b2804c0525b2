"""Reads back the forecaster and the regime that a result describes, one cell at a time."""

import ast
import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import xarray as xr

from regretlab.theory._risk.experts import NoCurve

Description = dict[str, Any]

# What formats 1 and 2 left out of their text, as it was the default. Vectors were never swept.
_EARLIER_DEFAULTS: dict[str, Description] = {
    "Hedge": {"beta": None, "prior": None},
    "FixedShare": {"beta": None, "alpha": None, "prior": None},
    "FollowTheLeader": {},
    "Decay": {"power": 0.5},
    "IID": dict.fromkeys(["means", "experts", "best", "rest", "scale"]) | {"noise": "bernoulli"},
    "Switching": dict.fromkeys(["switches", "times", "leaders", "rate", "scale"])
    | {"best": 0.2, "rest": 0.7, "noise": "bernoulli"},
    "Prediction": {"loss": "square"},
    "Bernoulli": dict.fromkeys(["mean", "means", "times"]),
    "Gaussian": dict.fromkeys(["means", "sigmas", "times"]),
    "Constants": {"values": None, "grid": None, "low": 0.0, "high": 1.0},
}
_EARLIER_VECTORS = {"prior", "means", "sigmas", "times", "leaders", "values"}
_NOT_RECORDED = "<not recorded>"
_REGIME_DEFAULTS = {"best": 0.3, "rest": 0.5, "scale": 1.0}  # what None stands for in a regime


def description_of(data: xr.Dataset) -> Description:
    """Return the attribute `parameters`, or what an earlier release recorded in its place.

    A value that differs between cells is {"variable": name}, which `in_cell` fills in.
    """
    if "parameters" in data.attrs:
        return _parsed(data.attrs["parameters"])
    described: Description = {"best_changes": None, "loss_range": None}
    for name, default in {"rounds": None, "delay": 0, "update_every": 1}.items():
        swept = name in data.coords
        described[name] = {"variable": name} if swept else data.attrs.get(name, default)
    for part in ("forecaster", "regime"):
        described[part] = _from_text(str(data.attrs.get(part, "")), part, data)
    rule, regime = described["forecaster"], described["regime"]
    for name in rule.keys() & {"beta", "alpha"}:
        if not (isinstance(rule[name], dict) and rule[name].get("class") == "Decay"):
            rule[name] = {"variable": f"{name}_used"}
    if regime.get("times") is not None:
        regime["times"] = data.attrs.get("switch_times", regime["times"])
    is_plain = regime.get("class") in ("IID", "Switching")
    described["on_simplex"] = described["best_of_all"] = is_plain
    if is_plain and regime["noise"] in ("bernoulli", "uniform"):
        described["loss_range"] = [0, 1]
    return described


def variables_in(described: Any) -> Iterator[str]:
    """Yield the names of the coordinates and variables that a description refers to."""
    if isinstance(described, dict) and "variable" in described:
        yield described["variable"]
    elif isinstance(described, dict | list):
        for part in described.values() if isinstance(described, dict) else described:
            yield from variables_in(part)


def in_cell(described: Any, values: dict[str, Any]) -> Any:
    """Return a description with the given value in place of each variable."""
    if described == _NOT_RECORDED:
        raise NoCurve("the release that stored this study did not record long lists: run it again")
    if isinstance(described, list):
        return [in_cell(item, values) for item in described]
    if not isinstance(described, dict):
        return described
    if "variable" not in described:
        return {name: in_cell(item, values) for name, item in described.items()}
    if described["variable"] not in values:
        raise NoCurve(f"the result no longer has {described['variable']}")
    return values[described["variable"]]


def filled_in(regime: Description) -> Description:
    """Return a described `IID` or `Switching`, with a default for each number left out."""
    return regime | {name: x for name, x in _REGIME_DEFAULTS.items() if regime[name] is None}


def cell_values(data: xr.Dataset, described: Any) -> tuple[list[str], list[dict[str, Any]]]:
    """Return the dimensions that a description varies along, and its variables in each cell."""
    variables = {n: data[n].variable for n in variables_in(described) if n in data.variables}
    varying = {dim for name, x in variables.items() for dim in x.dims if dim != entry_of(name)}
    order = dict.fromkeys([*getattr(data.get("precision"), "dims", ()), *data.dims])
    sizes = {str(dim): data.sizes[dim] for dim in order if dim in varying}
    columns = {}
    for name, variable in variables.items():
        entry_sizes = {dim: length for dim, length in variable.sizes.items() if dim not in sizes}
        columns[name] = (
            variable.set_dims(sizes | entry_sizes)
            .values.reshape(-1, *entry_sizes.values())
            .tolist()
        )
    cells = range(math.prod(sizes.values()))
    return [*sizes], [{name: column[at] for name, column in columns.items()} for at in cells]


def entry_of(vector: str) -> str:
    """Return the dimension along which a swept vector's coordinate lists its entries."""
    return f"{vector}_entry"


@lru_cache(maxsize=256)
def _parsed(text: str) -> Description:
    return json.loads(text)


def _from_text(text: str, part: str, data: xr.Dataset) -> Description:
    """Parse a text such as "Hedge(beta=[0.25, 1])", in which numbers have six figures."""
    source = text.replace("…", "...").replace("<", "'<").replace(">", ">'")
    try:
        described = _from_syntax(ast.parse(source, mode="eval").body, (part,), data)
    except SyntaxError:
        described = None
    return described if isinstance(described, dict) else {"other": text.partition("(")[0] or part}


def _from_syntax(node: ast.expr, path: tuple[str, ...], data: xr.Dataset) -> Any:
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func)
        if name not in _EARLIER_DEFAULTS:
            return "square" if name == "Square" else {"other": name}
        given = {k.arg: _from_syntax(k.value, (*path, str(k.arg)), data) for k in node.keywords}
        return {"class": name} | _EARLIER_DEFAULTS[name] | given
    if isinstance(node, ast.List) and node.elts and isinstance(node.elts[0], ast.Call):
        return [_from_syntax(item, (*path, str(at)), data) for at, item in enumerate(node.elts)]
    try:
        value = ast.literal_eval(node)
    except ValueError:  # such as inf, or a function's name
        value = _NOT_RECORDED
    is_cut = ... in value if isinstance(value, list) else str(value).startswith("<")
    if path[-1] not in _EARLIER_VECTORS and (is_cut or isinstance(value, list)):
        names = ("_".join(path[depth:]) for depth in range(len(path)))
        return {"variable": next((name for name in names if name in data.coords), path[-1])}
    return _NOT_RECORDED if is_cut else value
