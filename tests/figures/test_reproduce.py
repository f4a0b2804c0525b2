import base64
import html
import inspect
import pickle
import re
import warnings
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import regretlab as rl
from regretlab._cli.commands import main
from regretlab.figures import _checks as checks
from regretlab.figures._framework import Evidence, Panel, reproduces

pytestmark = pytest.mark.slow


def reproduce(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["reproduce", *map(str, arguments)])
    return stopped.value.code


def stand_in(measured, seen):
    @reproduces("A <b>title</b>", "A claim & its conditions.")
    def figure(*, seeds=5, other_seeds=3):
        seen.append((list(seeds), list(other_seeds)))
        warnings.warn("few seeds", rl.ResultWarning, stacklevel=1)
        return Evidence([Panel(lambda ax: None)], {}, [checks.at_most("the height", measured, 2)])

    return figure


def test_two_workers_write_pictures_and_a_page_that_holds_them(tmp_path, capsys):
    assert reproduce("18", "uniform-convergence", "--out", tmp_path, "--workers", 2) == 0
    assert "2 of 2 reproduced" in capsys.readouterr().out
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    pictures = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    for name, picture in zip(["uniform_convergence", "near_duplicates"], pictures, strict=True):
        assert (tmp_path / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (tmp_path / f"{name}.png").read_bytes() == base64.b64decode(picture)
    assert "Counting experts is crude" in page
    linked = re.findall(r'(?:src|href)="(?!data:|#)([^"]+)', page)
    assert sorted([*linked, "index.html"]) == sorted(path.name for path in tmp_path.iterdir())
    first, second = (re.findall("<dfn>(.*?)</dfn>", part) for part in page.split("<section")[1:])
    assert {"IID", "Risk", "δ"} <= {*first}
    assert {"Regret", "The learning rate β", "The minimax regret"} <= {*second} - {*first}


def test_each_panel_is_written_alone_and_the_page_gives_the_call(tmp_path, monkeypatch):
    options = ["--panels", "--slides", "--format", "SVG", "--seed-set", 1]
    assert reproduce("weight_decay", "--out", tmp_path, *options) == 0
    names = [f"weight_decay{ending}.svg" for ending in ("-1-slide", "-1", "")]
    assert sorted(path.name for path in tmp_path.glob("*.svg")) == names
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert all(f'href="{name}"' in page for name in names)
    code = html.unescape(re.search("<pre.*?>(.*)</pre>", page, re.DOTALL)[1])
    assert "betas=(0.1, 0.25, 0.5, 1), rounds=2000, seeds=range(1000, 2000))" in code
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert (tmp_path / "weight_decay-1-slide.pdf").read_bytes().startswith(b"%PDF")
    assert all(f"<td>{checks.number(c.measured)}</td>" in page for c in names["made"].checks)


@pytest.fixture(scope="module")
def made():
    return rl.figures.counting_sequences(free_rounds=50, seeds=2)


def type_sizes(figure):
    figure.draw_without_rendering()
    return [text.get_size() for text in figure.findobj(Text) if text.get_text()]


def test_a_panel_alone_has_its_lines_and_a_slide_has_large_type(made):
    for number, whole in enumerate(made.figure.axes, start=1):
        (alone,) = pickle.loads(pickle.dumps(made)).draw(number).axes
        np.testing.assert_equal(*([line.get_data() for line in ax.lines] for ax in (alone, whole)))
    slide = made.draw(1, slide=True)
    assert min(type_sizes(slide)) >= 17
    widths = [[line.get_linewidth() for line in one.axes[0].lines] for one in (slide, made.figure)]
    np.testing.assert_allclose(np.divide(*widths), 2)
    for wrong in ({"panel": 0}, {"panel": 3}, {"panel": "left"}, {"slide": True}):
        with pytest.raises(rl.InputError, match="from 1 to 2"):
            made.draw(**wrong)


def test_the_users_settings_are_honoured(made):
    mine = {"font.size": 14, "font.family": "serif", "figure.figsize": (4, 3), "text.color": "w"}
    with mpl.rc_context(mine | {"lines.linewidth": 5, "axes.titlelocation": "right"}):
        panel, slide = made.draw(1), made.draw(1, slide=True)
        plot = rl.plot.regret(
            rl.simulate(rl.Hedge(), rl.IID([0.4, 0.5]), rounds=9), ax=Figure().subplots()
        )
    assert (max(type_sizes(panel)), max(type_sizes(slide))) == (14, 20)
    assert plot.get_legend().get_texts()[0].get_size() > 10
    assert panel.get_size_inches().tolist() == [4, 3]
    for ax in (*panel.axes, *slide.axes):
        assert ax.xaxis.label.get_family() == ["serif"]
        assert ax.get_title("right")
        assert (ax.lines[0].get_linewidth(), ax.lines[2].get_color()) == (5, "w")


def test_a_failed_check_or_figure_exits_with_1_and_spares_the_rest(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(vars(rl.figures), "hedge_bound", lambda: 1 / 0)
    monkeypatch.setitem(vars(rl.figures), "weight_decay", stand_in(3, []))
    monkeypatch.setitem(vars(rl.figures), "tracking", stand_in(1, []))
    assert reproduce(1, 2, 9, "--out", tmp_path, "--workers", 1) == 1
    printed, page = capsys.readouterr().out, (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "FAIL  the height: measured 3, predicted at most 2" in printed
    assert all(text in printed and text in page for text in ("ZeroDivisionError", "few seeds"))
    assert (page.count("Not reproduced"), page.count("✓ Reproduced")) == (2, 1)
    assert "A &lt;b&gt;title" in page
    assert reproduce(2, "--out", tmp_path) == 1


def test_seed_sets_do_not_overlap(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setitem(vars(rl.figures), "tracking", stand_in(1, seen))
    for seed_set in (0, 2):
        assert reproduce("tracking", "--out", tmp_path, "--seed-set", seed_set) == 0
    assert seen == [([0, 1, 2, 3, 4], [0, 1, 2]), ([10, 11, 12, 13, 14], [6, 7, 8])]


def test_an_unknown_name_lists_the_known_ones(tmp_path, capsys):
    assert reproduce("trackin", "--out", tmp_path / "new") == 2
    message = capsys.readouterr().err
    assert "Did you mean 'tracking'" in message
    assert all(name in message for name in rl.figures.NAMES)
    assert not (tmp_path / "new").exists()
    with pytest.raises(AttributeError, match="Known: hedge_bound"):
        rl.figures.trackin  # noqa: B018


def test_every_figure_is_listed_documented_and_has_defaults(capsys):
    assert reproduce("--list") == 0
    assert capsys.readouterr().out.split()[1::2] == list(rl.figures.NAMES)
    manual = (Path(__file__).parents[2] / "docs" / "lecture.md").read_text(encoding="utf-8")
    for number, name in enumerate(rl.figures.NAMES, start=1):
        assert f"| {number} | `{name}` |" in manual
        for parameter in inspect.signature(getattr(rl.figures, name)).parameters.values():
            assert parameter.kind is parameter.KEYWORD_ONLY
            assert parameter.default is not parameter.empty
            assert isinstance(parameter.default, int) or not parameter.name.endswith("seeds")


@pytest.mark.parametrize(
    ("check", "measured", "passed"),
    [
        (checks.close("", [1.05, 20.1], [1, 20], relative=0.1), 1.05, True),
        (checks.close("", [1.05, 23], [1, 20], relative=0.1), 23, False),
        (checks.between("", [0.5, 1], 0, 1), 1, True),
        (checks.at_least("", [3, -1e-9], 0), -1e-9, False),
        (checks.at_most("", [5, 1], [np.inf, 2]), 1, True),
        (checks.under_bound("", [100.005, 1], [100, 2]), 100.005, True),
        (checks.under_bound("", [100.02, 1], [100, 2]), 100.02, False),
        (checks.under_bound("", [1, 1], [2, np.nan]), 1, False),
        (checks.mean_matches("", [0, 2], 4.9), 1, True),
        (checks.mean_matches("", [0, 2], 5.1), 1, False),
        (checks.mean_matches("", [1], 1), 1, False),
        (checks.at_most("", [0, np.nan], 1), np.nan, False),
        (checks.at_most("", [], 1), np.nan, False),
    ],
)
def test_a_check_reports_the_entry_closest_to_failing(check, measured, passed):
    np.testing.assert_equal((check.measured, check.passed), (measured, passed))
