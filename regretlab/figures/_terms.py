"""Finds the terms that the lecture's page defines, each under the first figure that uses it."""

import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    pattern: str  # a regular expression that finds its use
    meaning: str  # the rest of a sentence that starts with the name


_GLOSSARY = resources.files("regretlab.figures").joinpath("terms.toml").read_text("utf-8")
TERMS = tuple(Term(name, **parts) for name, parts in tomllib.loads(_GLOSSARY).items())


def terms_by_first_use(texts: Sequence[str]) -> list[list[Term]]:
    """Return, for each text, the terms that no earlier one used.

    A term that one of their definitions uses is among them too.
    """
    undefined, defined = list(TERMS), []
    for text in texts:
        used: list[Term] = []
        while new := [term for term in undefined if re.search(term.pattern, text)]:
            undefined = [term for term in undefined if term not in new]
            used += new
            text = " ".join(f"{term.name} {term.meaning}" for term in new)
        defined.append(sorted(used, key=TERMS.index))
    return defined
