"""Turns the update of a few entries of a large state into stores of just those entries.

`x.at[row].set(new)` is read as `where(i == row, new, x[i])`, which would rewrite every entry i. Its
patch is that formula at i = row, together with the position at which to store it.
"""

import math
from collections.abc import Iterator, Sequence

from regretlab._engine.native.graph import (
    LANES,
    Node,
    clamp,
    extent,
    load,
    node,
    substituted,
    table,
)
from regretlab._engine.native.schedule import Update

# Fewer rows than this are quicker to rewrite. Runs that each choose their own row need a scatter.
_FEWEST_SHARED_ROWS, _FEWEST_SCATTERED_ROWS = 4, 32


def sparse_updates(state: Node, formula: Node) -> list[Node] | None:
    """Return the chain of indexed updates that takes a state to this formula, if there is one."""
    chain = []
    while formula is not load(state):
        if formula.kind != "select" or not _is_worth_a_patch(_pinned_indices(formula.args[0])):
            return None
        chain.append(formula)
        formula = formula.args[2]
    return chain


def with_patches(updates: Sequence[Update]) -> list[Update]:
    """Replace each update that is sparse by its patches.

    A patch's values and position go through tables, so they are computed before a state changes.
    """
    patched = []
    for state, formula in updates:
        if not (chain := sparse_updates(state, formula)):
            patched.append((state, formula))
        for update in chain or ():
            pinned = {
                i: clamp(to, 0, extent(i) - 1) for i, to in _pinned_indices(update.args[0]).items()
            }
            values = load(table(substituted(formula, pinned)))
            position = [load(table(pinned[i])) if i in pinned else i for i in state.detail.kept]
            patch = node("patch", state.dtype, (values, *position), mask=state.mask)
            patched.append((state, patch))
    return patched


def _pinned_indices(condition: Node) -> dict[Node, Node]:
    """Return each index that the condition allows only one value, with that value."""
    return {
        term.args[0]: term.args[1]
        for term in _conjuncts(condition)
        if term.kind == "eq" and term.args[0].kind == "index" and not term.args[1].free
    }


def _conjuncts(condition: Node) -> Iterator[Node]:
    if condition.kind == "and":
        for term in condition.args:
            yield from _conjuncts(term)
    else:
        yield condition


def _is_worth_a_patch(pinned: dict[Node, Node]) -> bool:
    """Say whether the pinned indices span so many rows that storing one beats rewriting all."""
    scattered = any(position.mask & LANES for position in pinned.values())
    rows = math.prod(map(extent, pinned))
    return rows >= (_FEWEST_SCATTERED_ROWS if scattered else _FEWEST_SHARED_ROWS)
