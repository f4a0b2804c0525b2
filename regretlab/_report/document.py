"""Assembles report.html from its text, data and scripts, under a content security policy."""

import hashlib
import json
import re
import tomllib
from base64 import b64encode
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from importlib import resources
from typing import Any, NamedTuple

import jinja2

from regretlab import __version__
from regretlab._analysis.results import Result, leaves
from regretlab._analysis.scores import Datasets
from regretlab._report.contents import Section
from regretlab._report.digest import Summary
from regretlab._report.findings import Finding, findings, verdict_on_bounds
from regretlab._report.view import view_of
from regretlab._util.text import text_columns

_MOST_ROWS = 200
_ROOM_FOR_IMAGES = 1_600_000  # bytes. Further figures get only a link
_SCRIPTS = ("state", "text", "traces", "curves", "map", "replay", "python", "saving", "controls")
_NUMBER = re.compile(r"[(<]?([-+]?(?:inf|[\d.]+(?:e[-+]?\d+)?))(?:.*\)e([-+]?\d+))?")


class Image(NamedTuple):
    name: str  # of its files in figures/; "" if it has none
    caption: str
    png: bytes


class Replayed(NamedTuple):
    """What a replay's page shows that its results lack, as data that JSON can hold."""

    subtitle: str
    facts: dict[str, str]
    finding: tuple[str, str, str]  # the winner, the headline and the detail
    rows: dict[str, Any]  # for web/replay.js


Shown = tuple[Section, list[Image]]


def overview(
    datasets: Datasets, summary: Summary, result: Result, replayed: Replayed | None = None
) -> dict[str, Any]:
    """Return the part of a page that needs no figure, so it can be made while they are drawn.

    `datasets` are the leaves of `result`, by their paths on the page.
    """
    headlines = [Finding("", *replayed.finding)] if replayed else findings(datasets, summary)
    for_script = view_of(datasets, summary, headlines, replayed.rows if replayed else None)
    for leaf, labels in zip(for_script["leaves"], leaves(result), strict=True):
        leaf["lookup"] = "".join(f"[{label!r}]" for label in labels if label)
    view = json.dumps(for_script, separators=(",", ":"), allow_nan=False)
    partial = (data.attrs.get("partial") for data in datasets.values())
    scripts = [
        resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        "\n".join(_source(f"{name}.js") for name in _SCRIPTS),
    ]
    return {
        "summary": summary,
        "subtitle": replayed.subtitle if replayed else summary.regime,
        "facts": replayed.facts if replayed else summary.facts,
        "findings": headlines,
        "bounds": verdict_on_bounds(summary),
        "partial": [*dict.fromkeys(filter(None, partial))],
        "forecasters": {path: data.attrs.get("forecaster", "") for path, data in datasets.items()},
        "view": view.replace("<", "\\u003c"),  # so that no text can end the element
        "scripts": scripts,
        "hashes": [b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    }


def document(
    top: dict[str, Any],
    attributes: Mapping[Hashable, object],
    *,
    title: str | None,
    untitled: str,
    custom: Sequence[Shown],
    standard: Sequence[Shown],
    notes: Sequence[str] = (),
    in_folder: bool,
) -> str:
    """Return the page's HTML. `top` comes from `overview`.

    The `custom` sections are a command's, and come before the `standard` ones. A page `in_folder`
    links to the files beside it.
    """
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    config, room = str(attributes.get("config", "")), _ROOM_FOR_IMAGES

    def embedded(image: Image) -> str:
        nonlocal room
        room -= len(image.png)
        return b64encode(image.png).decode() if room >= 0 else ""

    return environment.from_string(_source("report.html.j2")).render(
        top,
        title=title or _stored_title(config) or untitled,
        custom=custom,
        tables=[part for part in standard if not part[0].figures],
        gallery=[part for part in standard if part[0].figures],
        notes=list(notes),
        in_folder=in_folder,
        config=config,
        versions=attributes.get("versions"),
        version=__version__,
        style=_source("page.css"),
        text_columns=text_columns,
        sort_key=sort_key,
        embedded=embedded,
        most_rows=_MOST_ROWS,
    )


def sort_key(cell: str) -> str:
    """Return the number that starts a cell such as "(3.1 ± 0.2)e-40", for JavaScript to read."""
    match = _NUMBER.match(cell.replace(",", "").replace("−", "-").replace("∞", "inf"))
    if not match:
        return "NaN"
    return match[1].replace("inf", "Infinity") + (f"e{match[2]}" if match[2] else "")


def _source(name: str) -> str:
    return resources.files("regretlab._report").joinpath(f"web/{name}").read_text("utf-8")


def _stored_title(config: str) -> str:
    with suppress(tomllib.TOMLDecodeError):
        return str(tomllib.loads(config).get("title", ""))
    return ""
