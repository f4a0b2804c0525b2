"""Figures for a lecture on low regret and low risk, each of which tests a claim by simulation.

Each figure is a function of keyword parameters that returns a `Reproduction`: the picture, its
data, and the checks of its numbers against theory. The checks' tolerances suit the default
parameters. `seeds` is always a number of seeds or a list of them. `NAMES` lists the figures in the
lecture's order. Each is imported on first use, so that listing them loads no JAX.

Example:
    >>> import regretlab as rl
    >>> made = rl.figures.weight_decay(betas=[0.5], seeds=100)
    >>> made.passed
    True
    >>> made.save("weight_decay.png")
"""

from typing import Any as _Any

import lazy_loader as _lazy

from regretlab.figures._catalogue import CHAPTER_OF as _CHAPTER_OF
from regretlab.figures._catalogue import NAMES

_CONTENTS = {"_catalogue": ["NAMES"], "_checks": ["Check"], "_framework": ["Reproduction"]}
for _name, _chapter in _CHAPTER_OF.items():
    _CONTENTS.setdefault(_chapter, []).append(_name)
_load, __dir__, __all__ = _lazy.attach(__name__, submod_attrs=_CONTENTS)


def __getattr__(name: str) -> _Any:
    if name not in __all__:
        raise AttributeError(f"regretlab.figures has no figure {name!r}. Known: {', '.join(NAMES)}")
    return _load(name)
