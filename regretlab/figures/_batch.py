"""Makes many figures, in turn or in several processes, and writes their pictures and their page."""

import base64
import inspect
import time
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jinja2
from matplotlib.text import Text

from regretlab import __version__, figures
from regretlab._util.errors import ResultWarning
from regretlab._util.pool import default_workers, process_pool
from regretlab.figures import _catalogue
from regretlab.figures._checks import Check, number
from regretlab.figures._framework import Reproduction, resolution
from regretlab.figures._terms import terms_by_first_use
from regretlab.plot._style import rendered

# The slow figures start first, so that no worker is left with one at the end.
_SLOW = ("growing_autoregression", "context_and_consequences", "growing_stationary")


class Files(NamedTuple):
    """Which files to write for each figure."""

    folder: Path
    formats: Sequence[str]
    panels: bool  # whether each panel is written alone too
    slides: bool  # whether each panel is written as a slide too


@dataclass(frozen=True)
class Outcome:
    """The verdict, text and files of one figure, or the error that it raised."""

    name: str
    title: str
    claim: str = ""
    checks: tuple[Check, ...] = ()
    cautions: tuple[str, ...] = ()
    call: str = ""  # the Python that makes it
    png: bytes = b""
    labels: str = ""  # all the text in the picture
    files: tuple[tuple[str, tuple[str, ...]], ...] = ()  # what each picture shows, and its files
    error: str = ""  # why there is no figure
    seconds: float = 0.0

    @property
    def number(self) -> int:
        return _catalogue.number(self.name)

    @property
    def wording(self) -> str:
        """All the text that a reader meets in this figure, in which to look for defined terms."""
        return "\n".join([self.title, self.claim, self.labels, *(c.what for c in self.checks)])

    @property
    def passed(self) -> bool:
        return not self.error and all(check.passed for check in self.checks)

    def __str__(self) -> str:
        verdict = "pass" if self.passed else "FAIL"
        details = [
            *(str(check) for check in self.checks if not check.passed),
            *(f"warning: {caution}" for caution in self.cautions),
            *self.error.splitlines(),
        ]
        heading = f"{verdict}  {self.number:>2}  {self.name}  ({self.seconds:.1f} s)"
        return "\n      ".join([heading, *details])


def reproduce_all(
    names: Sequence[str], files: Files, seed_set: int, workers: int | None = None
) -> Iterator[Outcome]:
    """Make the figures, and yield each one's outcome as soon as it is known."""
    if workers is None:  # on an accelerator, one process takes most of the memory
        workers = default_workers() if jax.default_backend() == "cpu" else 1
    workers = min(workers, len(names))
    if workers == 1:
        yield from (reproduce(name, files, seed_set) for name in names)
        return
    in_turn = sorted(names, key=lambda name: name not in _SLOW)
    with process_pool(workers) as pool:
        tasks = [pool.submit(reproduce, name, files, seed_set) for name in in_turn]
        yield from (task.result() for task in as_completed(tasks))


def reproduce(name: str, files: Files, seed_set: int) -> Outcome:
    """Make and write one figure. If it raises, it counts as failed and the others go on."""
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResultWarning)
        try:
            function = getattr(figures, name)
            seeds = seed_arguments(function, seed_set)
            made = function(**seeds)
        except Exception:
            outcome = Outcome(name, name, error=traceback.format_exc())
        else:
            call = _call_text(name, function, seeds if seed_set else {})
            outcome = replace(_write_files(name, made, files), call=call)
    cautions = tuple(dict.fromkeys(str(warning.message) for warning in caught))
    return replace(outcome, cautions=cautions, seconds=time.perf_counter() - start)


def _write_files(name: str, made: Reproduction, files: Files) -> Outcome:
    """Write a figure's files. The page gets a PNG of the whole, whatever their formats."""
    whole = rendered(made.figure, [*dict.fromkeys(["png", *files.formats])], resolution())
    pictures = [("The figure", name, whole)]
    kinds = [("Panel", "", False), ("Slide", "-slide", True)]
    for kind, ending, slide in compress(kinds, [files.panels, files.slides]):
        for panel in range(1, len(made.panels) + 1):
            alone = rendered(made.draw(panel, slide=slide), files.formats, resolution())
            pictures.append((f"{kind} {panel}", f"{name}-{panel}{ending}", alone))
    listed = []
    for what, stem, contents in pictures:
        paths = {suffix: files.folder / f"{stem}.{suffix}" for suffix in files.formats}
        for suffix, path in paths.items():
            path.write_bytes(contents[suffix])
        listed.append((what, tuple(path.name for path in paths.values())))
    labels = "\n".join(text.get_text() for text in made.figure.findobj(Text))
    return Outcome(
        name, made.title, made.claim, made.checks, png=whole["png"], labels=labels, files=(*listed,)
    )


def _call_text(name: str, function: Callable[..., Any], given: Mapping[str, range]) -> str:
    """Return the call of a figure with every parameter, at its default unless it is `given`."""
    parameters = inspect.signature(function).parameters
    values = (f"{key}={given.get(key, one.default)!r}" for key, one in parameters.items())
    return f"rl.figures.{name}({', '.join(values)})"


def seed_arguments(function: Callable[..., Any], seed_set: int) -> dict[str, range]:
    """Return a figure's seed arguments for a seed set. Set s takes seeds sN to (s + 1)N − 1."""
    return {
        name: range(seed_set * parameter.default, (seed_set + 1) * parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name.endswith("seeds")
    }


def write_page(outcomes: Sequence[Outcome], folder: Path, seed_set: int) -> Path:
    """Write index.html, which holds each claim with its picture and its verdict."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("regretlab.figures", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = number
    outcomes = sorted(outcomes, key=lambda outcome: outcome.number)
    text = environment.get_template("page.html.j2").render(
        outcomes=outcomes,
        terms=terms_by_first_use([outcome.wording for outcome in outcomes]),
        checks=[check for outcome in outcomes for check in outcome.checks],
        encoded=lambda png: base64.b64encode(png).decode(),
        seed_set=seed_set,
        version=__version__,
    )
    page = folder / "index.html"
    page.write_text(text, encoding="utf-8")
    return page
