"""The examples in docstrings run, and print what they say."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot

import regretlab as rl

PACKAGE = Path(rl.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # A class in an example must belong to a user's script, and not to the module that shows it.
    script = {"__name__": "__main__"}
    module = import_module(name)
    failed, attempted = doctest.testmod(module, extraglobs=script, optionflags=doctest.ELLIPSIS)
    pyplot.close("all")
    assert attempted
    assert not failed
