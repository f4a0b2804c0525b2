"""The README's and the manual's examples run, and their links lead somewhere."""

import re
import shutil
import textwrap
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# What a page supposes its reader to have already.
GIVEN_FILES = {"storage.md": [ROOT / "tests" / "studies" / "format_1" / "runs" / "results.nc"]}


def blocks(page):
    """Each Python block, compiled so that a traceback names its line of the page."""
    text = page.read_text(encoding="utf-8")
    for block in re.finditer(r"^ *```(?:python|py)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        source = "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])
        yield compile(source, page, "exec", dont_inherit=True)


def run(page):
    """A page is one program: a block may use what the blocks above it define, and nothing else."""
    names = {"__name__": "example"}
    for block in blocks(page):
        exec(block, names)
    return names


def means(row):
    return row.xs("mean", level=-1).items()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::regretlab.ResultWarning")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.own_choice] * (page.name == "backends.md"))
        for page in PAGES
        if any(blocks(page))
    ],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in GIVEN_FILES.get(page.name, []):
        shutil.copy(path, tmp_path)
    names = run(page)
    pyplot.close("all")
    if page.name in ("README.md", "concepts.md", "extending.md"):
        assert "tracking_regret" in str(names["result"])
    if page.name == "recipes.md":
        # Without a projection, the misses less their target are the radius's net move ÷ the rate.
        rate = names["coverage"].rate
        assert (abs(names["coverage"] - 0.9) <= 10 / (rate * len(names["errors"]))).all()
        paid = names["rewards"]["ucb"]
        assert abs(paid.reward + paid.loss - paid.t).max() < 1e-9
    if page.name == "tutorial.md":
        for label, row in names["table"].iterrows():
            cells = (f"**{m:.0f}**" if row[r, "best"] else f"{m:.0f}" for r, m in means(row))
            assert f"| {label} | {' | '.join(cells)} |" in page.read_text(encoding="utf-8")
    assert (tmp_path / "regret.png").exists() == (page.name == "README.md")


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
