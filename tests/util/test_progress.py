import io
import re
import subprocess
import sys
import threading
from types import SimpleNamespace

import nbclient
import nbformat
import pytest
import rich.progress

import regretlab as rl
from regretlab._sweep import simulate
from regretlab._util import progress

ERASE_LINE = "\x1b[2K"
LEARNERS = {"one": rl.Hedge([0.5, 1.0]), "other": rl.Hedge([2.0, 3.0])}


class Terminal(io.StringIO):
    def isatty(self):
        return True


def run(**options):
    return rl.simulate(LEARNERS, rl.IID([0.3, 0.5]), **{"rounds": 50, "seeds": 4} | options)


@pytest.fixture
def shown(monkeypatch):
    """What a call writes to a stream, were it a long one."""
    for name in ("QUIET_SECONDS", "SECONDS_BETWEEN_FRAMES"):
        monkeypatch.setattr(progress, name, 0.002)
    monkeypatch.setattr(progress, "FRAMES_BETWEEN_LINES", 2)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    drawn, draw = threading.Semaphore(0), rich.progress.Progress.update

    def counted(*arguments, **options):
        draw(*arguments, **options)
        drawn.release()

    def then_wait_for_frames(report):
        def slowed(*arguments):
            report(*arguments)
            while drawn.acquire(blocking=False):
                pass
            for _ in range(5 * progress._ONE_BAR.locked()):
                assert drawn.acquire(timeout=60)

        return slowed

    monkeypatch.setattr(rich.progress.Progress, "update", counted)
    for name in ("advance", "update"):
        report = getattr(progress.Progress, name)
        monkeypatch.setattr(progress.Progress, name, then_wait_for_frames(report))

    def written(stream, **options):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", stream)
            run(**options)
        return stream.getvalue()

    return written


@pytest.mark.parametrize("way", ["memory", "summary", "out", "horizons"])
def test_a_terminal_gets_a_bar_that_fills_and_is_wiped(shown, way, tmp_path):
    ways = {"summary": {"summary": True}, "out": {"out": tmp_path}, "horizons": {"rounds": [9, 50]}}
    written = shown(Terminal(), **ways.get(way, {}))
    frames = re.findall(r"(?:16|32) runs: (\S*) *(\d+)%", re.sub(r"\x1b\[[\d;]*m", "", written))
    shares = [int(share) for _, share in frames]
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 100
    assert set(frames[-1][0]) == {"━"}
    assert written.endswith(ERASE_LINE)


def test_a_pipe_is_silent_unless_asked_and_a_terminal_if_asked(shown):
    assert shown(io.StringIO()) == shown(Terminal(), progress=False) == ""
    assert shown(io.StringIO(), progress=True).splitlines()[-1].startswith("16 runs: 100% in ")


def test_a_short_call_shows_nothing_and_leaves_no_thread(monkeypatch):
    run()
    before = threading.active_count()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 600)
    monkeypatch.setattr(sys, "stderr", Terminal())
    run()
    monkeypatch.setattr(simulate, "run_box", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run()
    assert (sys.stderr.getvalue(), threading.active_count()) == ("", before)


def test_the_time_left_counts_neither_compiling_nor_what_was_stored(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(progress, "FRAMES_BETWEEN_LINES", 2)
    work = progress.Progress("Tuning [b]", 0)
    steps = iter([(2, 50), (100, 60), (110, 70)])

    def wait(_):
        now[0], done = next(steps, (0, None))
        work.update(done, 100)
        return done is None

    progress._show_until(SimpleNamespace(wait=wait), work)
    assert capsys.readouterr().err == "Tuning [b]:  70% in 0:01:50 with 0:00:30 left\n"


def test_progress_must_be_true_false_or_none():
    with pytest.raises(rl.InputError, match="progress must be"):
        run(progress="yes")


def test_a_notebook_gets_one_output_that_is_updated_and_then_emptied():
    code = """
import time, rich.progress
from regretlab._util import progress
progress.QUIET_SECONDS = 0
with progress.progress_bar("Running", 2, None) as work:
    work.advance(1)
    time.sleep(1)
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    client, seen = nbclient.NotebookClient(notebook), []
    process = client.process_message
    client.process_message = lambda message, *a: seen.append(message) or process(message, *a)
    client.execute()
    assert any("50%" in str(message["content"].get("data")) for message in seen)
    assert [output.data for output in notebook.cells[0].outputs] == [{"text/plain": ""}]


def test_without_rich_the_work_is_done_in_silence():
    code = """
import sys
sys.modules.update(dict.fromkeys(["rich", "pydantic", "h5netcdf", "dask"]))
import regretlab as rl
from regretlab._util import progress
progress.QUIET_SECONDS = 0
rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=10, progress=True)
rl.simulate(rl.Hedge(), rl.IID([0.3, 0.5]), rounds=10, summary=True)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stderr == ""
