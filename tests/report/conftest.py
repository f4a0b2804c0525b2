import io
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import regretlab as rl


class Tab:
    """A page in the browser, read as its reader sees it."""

    def __init__(self, page):
        self.page, self.complaints = page, []
        page.on("console", lambda m: m.type in ("error", "warning") and self.complain(m.text))
        page.on("pageerror", self.complain)
        page.set_default_timeout(120_000)  # on a busy machine
        page.on("request", lambda r: r.is_navigation_request() or self.complain(r.url))

    def complain(self, what):
        self.complaints.append(str(what))

    def traces(self, panel, kind="mean"):
        """What Plotly was given to draw."""
        found = self.page.evaluate(f"document.querySelector('#{panel} .chart').data")
        return [trace for trace in found if trace.get("meta") == kind]

    def curve(self, panel, name, kind="mean"):
        (found,) = (t for t in self.traces(panel, kind) if t["name"] == name)
        return np.array(found["y"], float)

    def layout(self, panel):
        return self.page.evaluate(f"document.querySelector('#{panel} .chart').layout")

    def place(self, panel, x, y):
        """On the screen, of a point in a chart's own coordinates."""
        chart = self.page.locator(f"#{panel} .nsewdrag")
        chart.scroll_into_view_if_needed()
        box, layout = chart.bounding_box(), self.layout(panel)
        (left, right), (low, high) = (layout[axis]["range"] for axis in ("xaxis", "yaxis"))
        across, down = (x - left) / (right - left), (high - y) / (high - low)
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hover(self, panel, x, y):
        self.page.mouse.move(*self.place(panel, x, y))
        labels = self.page.locator(f"#{panel} .hoverlayer text")
        labels.first.wait_for()
        return " ".join(labels.all_text_contents())

    def click(self, panel, x, y):
        self.page.mouse.click(*self.place(panel, x, y))

    def drag(self, panel, start, end):
        """Across a chart, between two shares of its width."""
        chart = self.page.locator(f"#{panel} .nsewdrag")
        chart.scroll_into_view_if_needed()
        box, before = chart.bounding_box(), self.page.url
        self.page.mouse.move(box["x"] + start * box["width"], box["y"] + 50)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + end * box["width"], box["y"] + 50, steps=2)
        self.page.mouse.up()
        self.page.wait_for_url(lambda url: url != before)

    def go(self, view):
        self.page.evaluate("view => { address = new URLSearchParams(view); render(); }", view)

    def choose(self, label, option):
        self.page.get_by_label(label, exact=True).select_option(label=option)

    def press(self, label, *keys):
        self.page.get_by_label(label, exact=True).focus()
        for key in keys:
            self.page.keyboard.press(key)

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def saved(self, panel, kind):
        with self.page.expect_download() as download:
            self.page.click(f"#{panel} .{kind}")
        return download.value.path().read_text("utf-8-sig")

    def table(self, panel):
        return pd.read_csv(io.StringIO(self.saved(panel, "csv")))

    def words(self, panel):
        """All the text of the saved SVG."""
        return " ".join(ElementTree.fromstring(self.saved(panel, "svg")).itertext())

    def run_code(self, monkeypatch, **names):
        """Run the Python on the page, and return the Axes that it saves, by their file's name."""
        saved = {}
        monkeypatch.setattr(
            pyplot.Figure, "savefig", lambda figure, name: saved.update({name: figure.axes[0]})
        )
        exec(self.text("#code"), names)
        names["result"].close()
        pyplot.close("all")
        return saved


@pytest.fixture(scope="session")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("the page's tests need chromium on PATH, as from `apt install chromium`")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a file. Any message on its console, and any request that it makes, fails the test."""
    tabs = []

    def visit(path, view="", width=1280, **options):
        size = {"width": width, "height": 900}
        tabs.append(Tab(browser.new_page(viewport=size, timezone_id="Asia/Tokyo", **options)))
        tabs[-1].page.goto(f"{path.as_uri()}#{view}")
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.page.close()
    assert [complaint for tab in tabs for complaint in tab.complaints] == []


@pytest.fixture(scope="session")
def study():
    forecasters = {"hedge": rl.Hedge(), "share": rl.FixedShare([3, 0.1, 1], [1e-3, 0.1])}
    regimes = {"calm": rl.Switching(3, 1, best=[0.1, 0.3]), "busy": rl.Switching(3, 2)}
    options = {"rounds": 60, "seeds": 8, "checkpoints": range(5, 61, 5), "record": ["weights"]}
    return rl.simulate(forecasters, regimes, **options)
