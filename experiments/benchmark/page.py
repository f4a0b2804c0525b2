"""Times the report of a sweep of 10,000 cells against that of 81 cells, in Debian's chromium."""

import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import Browser, sync_playwright

import regretlab as rl
from experiments.benchmark.measure import Row, seconds
from regretlab._report.page import write_report

_CLICKS = 15
# From the release of the button until the frame that shows the new cell has been painted.
_TIMER = """() => {
  window.waited = new Promise((done) => addEventListener("mouseup", ({ timeStamp }) => {
    requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp)));
  }, { once: true, capture: true }));
}"""


def report(side: int, folder: Path) -> tuple[Path, float]:
    """Write the report of a side × side grid, and return its path and the seconds that it took."""
    share = rl.FixedShare(np.geomspace(0.04, 10, side), np.geomspace(1e-9, 0.1, side))
    result = rl.simulate(
        {"hedge": rl.Hedge(), "fixed share": share},
        rl.Switching(experts=8, switches=4),
        rounds=2000,
        seeds=8,
        checkpoints=range(20, 2001, 20),
        record=["weights"],
    )
    return folder / "report.html", seconds(lambda: write_report(result, folder).page)


def waits(browser: Browser, path: Path) -> tuple[float, float]:
    """Return the seconds to open the page, and the median to answer a click on its heat map."""
    page = browser.new_page(viewport={"width": 1280, "height": 1400})
    page.set_default_timeout(120_000)
    opening = seconds(lambda: page.goto(path.as_uri()) and None)
    box, clicks = page.locator("#map .nsewdrag").bounding_box(), []
    for share in np.linspace(0.05, 0.95, _CLICKS):
        before = page.inner_text("#key")
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 7 * share % 1 * box["height"])
        page.wait_for_timeout(400)  # or two clicks would make a double one
        page.evaluate(_TIMER)
        page.mouse.down()
        page.mouse.up()
        waited = page.evaluate("waited") / 1000
        if page.inner_text("#key") != before:
            clicks.append(waited)
    page.close()
    return opening, statistics.median(clicks)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (small, _), (large, writing) = (report(n, Path(folder, str(n))) for n in (9, 100))
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        (few_open, few_click), (opening, click) = waits(browser, small), waits(browser, large)
        size, few = (path.stat().st_size / 1e6 for path in (large, small))
        yield Row(
            "10,000 cells: the page", size, "MB", at_most=15, detail=f"81 cells: {few:.1f} MB"
        )
        yield Row("writing it, with its figures", writing, "s")
        yield Row("opening it", opening, "s", detail=f"{opening / few_open:.1f}× that of 81 cells")
        detail = f"{click / few_click:.1f}× that of 81 cells"
        yield Row("a click, until it is painted", click, "s", at_most=0.2, detail=detail)
