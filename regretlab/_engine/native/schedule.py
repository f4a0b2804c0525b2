"""Decides what is kept in memory, and puts the work in order.

A stage is all the work that varies with the same axes of a tile. So data is drawn once for all
cells, and exp(−βℓ) once for all α. Within a stage, tables over the same indices share a loop.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from regretlab._engine.native.functions import FUNCTIONS
from regretlab._engine.native.graph import (
    LANES,
    TRUE,
    Node,
    Place,
    in_order,
    load,
    node,
    table,
    walk,
)
from regretlab._engine.native.instructions import C_LIBRARY

Update = tuple[Node, Node]  # a state, an output or a table, and its formula

_COSTLY = {*FUNCTIONS, *C_LIBRARY, "div", "rem", "sqrt"}
_MOST_REPEATED = 3  # operations that a later loop does again rather than read their result


class Nest(NamedTuple):
    """Loops within each other, outermost first."""

    loops: tuple[Node, ...]
    guard: Node
    fills: list[Update]
    reread: dict[Node, Node]  # for a formula that an earlier nest has stored, its load
    first: list[Node]  # single entries of the states that it changes, to be read before it does


class Loop(NamedTuple):
    """A `while` within a round. Its last state says whether it goes on."""

    start: "Body"
    step: "Body"
    going: Node


class Body(NamedTuple):
    tables: list[Nest | Loop]
    updates: list[Nest]  # in place


def operations(x: Node) -> int:
    """Roughly how many instructions it is written as."""
    return 20 if x.kind in FUNCTIONS or x.kind in C_LIBRARY else 1


def carried_totals(play: Sequence[Update]) -> dict[Node, Node]:
    """A state for each sum or extreme of a state. It is found as that is written, in one pass."""
    states = {load(state) for state, _ in play}
    return {
        x: node("state", x.dtype, (), Place(x, ()), x.mask)
        for x in walk(formula for _, formula in play)
        if x.kind == "table" and x.args[0] in states and x.args[1] is TRUE and not x.detail.kept
    }


def with_totals(updates: Sequence[Update], carried: Mapping[Node, Node]) -> list[Update]:
    written = {load(state): formula for state, formula in updates}
    totals = ((own, table(written[x.args[0]], how=x.detail)) for x, own in carried.items())
    return [*updates, *((own, load(total)) for own, total in totals)]


def with_tables(updates: Sequence[Update], carried: Mapping[Node, Node]) -> list[Update]:
    """Every operand that varies with less than its user is now read from a table."""
    new = dict[Node, Node]()

    def operand(x: Node, mask: int, free: frozenset[Node] = frozenset()) -> Node:
        in_place = x.mask == mask and not (x.free and x.free < free and x.kind != "load")
        return new[x] if in_place or _is_direct(new[x]) else load(table(new[x]))

    def position(x: Node, mask: int) -> Node:
        """A sum stays in sight, so that a slice is still known to be contiguous."""
        if x.kind == "add":
            return node("add", x.dtype, [position(arg, mask) for arg in x.args])
        return operand(x, mask)

    for x in walk(formula for _, formula in updates):
        if x in carried:
            new[x] = carried[x]
        elif x.kind == "load":
            source = new[x.args[0]]
            if source.kind in ("state", "final") and source.mask != x.mask:
                source = table(load(source))
            new[x] = load(source, [position(index, x.mask) for index in x.args[1:]])
        elif x.kind == "patch":
            new[x] = node("patch", x.dtype, [new[arg] for arg in x.args], mask=x.mask)
        elif x.kind == "loop":
            masks = [mask for mask in (x.mask, x.detail[0].mask) for _ in x.detail]
            new[x] = node("loop", x.dtype, list(map(operand, x.args, masks)), x.detail, x.mask)
        elif x.args:
            args = [operand(arg, x.mask, x.free) for arg in x.args]
            new[x] = node(x.kind, x.dtype, args, x.detail)
        else:
            new[x] = x
    return [(target, operand(formula, target.mask)) for target, formula in updates]


def _is_direct(x: Node) -> bool:
    """Whether any stage can have it for no more than a load."""
    if x.kind == "load":
        return x.args[0].kind in ("input", "table") and not any(at.args for at in x.args[1:])
    return not x.args


def passed_on(updates: Sequence[Update]) -> set[Node]:
    """The tables that a stage with other lanes reads, if only to find a position."""

    def is_staged(x: Node) -> bool:
        return x.kind in ("table", "loop")

    staged = filter(is_staged, walk(formula for _, formula in updates))
    formulas = defaultdict(list)
    for target, formula in [*updates, *((x, arg) for x in staged for arg in x.args)]:
        formulas[target.mask & LANES].append(formula)
    return {
        x
        for lanes, own in formulas.items()
        for x in walk(own, lambda each: not is_staged(each))
        if x.kind == "table" and x.mask & LANES != lanes
    }


def body(
    mask: int, updates: Sequence[Update], most_totals: int, roots: Iterable[Node] = ()
) -> Body:
    """The stage's updates, and its tables among those that `roots` or the updates lead to."""
    patches = [update for update in updates if update[1].kind == "patch"]
    groups = _in_place([(to, x) for to, x in updates if x is not load(to) and x.kind != "patch"])
    formulas = [*roots, *(x for fills in (*groups.values(), patches) for _, x in fills)]
    level, tables = dict[Node, int](), defaultdict(list)
    for x in walk(formulas, lambda each: each.mask & mask == mask):
        own = x.kind in ("table", "loop") and x.mask == mask
        level[x] = own + max((level.get(arg, 0) for arg in x.args), default=0)
        if own:
            guarded = x.kind == "table" and x.args[1] is not TRUE  # nothing can rely on its work
            tables[level[x], guarded, x if x.kind == "loop" else _loops_of(x)].append(x)
    steps: list[Nest | Loop] = []
    for key, members in _in_turn(tables, most_totals):
        if isinstance(key, Node):
            steps.append(_loop(key, most_totals))
            continue
        totals = [x for x in members if x.detail.combine]
        parts = -(-len(totals) // most_totals)
        for part in range(max(1, parts)):
            chosen = totals[part :: parts or 1] + [
                x for x in members if not (part or x.detail.combine)
            ]
            steps.append(Nest(key[0], key[1], [(x, x.args[0]) for x in chosen], {}, []))
    last = [Nest(loops, TRUE, fills, {}, []) for loops, fills in groups.items()]
    _update_in_passing(steps, last)
    last = [nest for nest in last if nest.fills]
    _share_costly_formulas([step for step in (*steps, *last) if isinstance(step, Nest)])
    last += [Nest(in_order(x.free), TRUE, [(state, x)], {}, []) for state, x in patches]
    return Body(steps, last)


def _in_turn(tables: Mapping[Any, list[Node]], most_totals: int) -> list[tuple[Any, list[Node]]]:
    """By level. Tables that no other reads wait for the last loop, if it is theirs and has room."""
    turns = [(key[2], tables[key]) for key in sorted(tables, key=lambda key: key[:2])]
    read = set(walk(arg for members in tables.values() for x in members for arg in x.args))
    for key, members in turns[:-1]:
        last_key, last = turns[-1]
        free = key == last_key and read.isdisjoint(members)
        if free and sum(bool(x.detail.combine) for x in (*last, *members)) <= most_totals:
            last += members
            members.clear()
    return [turn for turn in turns if turn[1]]


def _loops_of(x: Node) -> tuple[tuple[Node, ...], Node, bool]:
    kept, _, over = x.detail
    return (*(i for i in kept if i not in over), *over), x.args[1], is_running(x)


def is_running(target: Node) -> bool:
    return target.kind == "table" and not set(target.detail.over).isdisjoint(target.detail.kept)


def _loop(x: Node, most_totals: int) -> Loop:
    states, count = x.detail, len(x.detail)
    firsts = zip(states, x.args, strict=False)
    start = Body([], [Nest(s.detail.kept, TRUE, [(s, v)], {}, []) for s, v in firsts])
    step = body(states[0].mask, list(zip(states, x.args[count:], strict=True)), most_totals)
    return Loop(start, step, load(states[-1]))


def varying(formulas: Iterable[Node], known: Container[Node]) -> list[Node]:
    """What a nest works out or reads, down to the scalars, which are found ahead of it."""
    return list(walk(formulas, lambda x: x.free and x not in known))


def read_outside(nest: Nest, depth: int) -> list[Node]:
    """The loads that this loop can make for those within it. A function needs all the registers."""
    index, outer = nest.loops[depth], {*nest.loops[: depth + 1]} - {nest.loops[-1]}
    work = varying((formula for _, formula in nest.fills), nest.reread) if index in outer else []
    if any(x.kind in FUNCTIONS and x.free for x in work):
        return []
    return [x for x in work if x.kind == "load" and index in x.free and x.free <= outer]


def branch_taken(nest: Nest) -> Node | None:
    """A condition without which the nest has no use for a `cond`'s results, if there is one."""
    for x in varying((formula for _, formula in nest.fills), nest.reread):
        if x.kind == "select" and x.free and not x.args[0].free:
            guarded = [
                arg.kind == "load"
                and arg.args[0].kind == "table"
                and arg.args[0].args[1] is not TRUE
                for arg in x.args[1:]
            ]
            if guarded == [True, False]:
                return x.args[0]
    return None


def worth_branching(nest: Nest) -> set[Node]:
    """Choices that every run makes alike, and whose "yes" alone needs a function."""
    formulas = [formula for _, formula in nest.fills]
    work = [x for x in varying(formulas, nest.reread) if x.free and x not in nest.reread]
    choices = {x for x in work if x.kind == "select" and not x.args[0].mask & LANES}
    formulas += [arg for x in choices for arg in x.args[::2]]
    always, costly = set(varying(formulas, {*choices, *nest.reread})), set[Node]()
    for x in work:
        if (x.kind in FUNCTIONS and x not in always) or not costly.isdisjoint(x.args):
            costly.add(x)
    return {x for x in choices if x.args[1] in costly}


def _in_place(updates: list[Update]) -> dict[tuple[Node, ...], list[Update]]:
    """By their loops. One that would read a state after its update is made ahead, in a table."""
    groups: dict[tuple[Node, ...], list[Update]] = {}
    written = set[Node]()
    for target, formula in sorted(updates, key=lambda update: -len(update[0].detail.kept)):
        groups.setdefault(target.detail.kept, []).append((target, formula))
    for fills in groups.values():
        written.update(target for target, _ in fills)
        safe = {load(target) for target, _ in fills}
        for number, (target, formula) in enumerate(fills):
            loads = (x for x in varying([formula], {}) if x.kind == "load" and x.free)
            if any(x.args[0] in written and x not in safe for x in loads):
                fills[number] = target, load(table(formula))
    return groups


def _update_in_passing(steps: list[Nest | Loop], updates: list[Nest]) -> None:
    """Moves updates into the last loop of tables, if they need none of its results. That saves a
    pass over their states, and fills the time that a sum waits for each addition."""
    host = steps[-1] if steps else None
    if not isinstance(host, Nest) or host.guard is not TRUE or is_running(host.fills[0][0]):
        return
    tables = {table for table, _ in host.fills}

    def read(formulas: Iterable[Node]) -> list[Node]:
        inside = walk(formulas, lambda x: x.kind not in ("table", "final"))
        return [x for x in inside if x.kind == "load"]

    def is_ready(formula: Node) -> bool:
        return tables.isdisjoint(x.args[0] for x in read([formula]))

    for nest in (nest for nest in updates if nest.loops and nest.loops == host.loops):
        moved = [fill for fill in nest.fills if is_ready(fill[1])]
        states = {state for state, _ in moved}
        left = [x for each in updates for state, x in each.fills if state not in states]
        later = [x for x in read(left) if x.args[0] in states]
        beside = [x for x in read(x for _, x in host.fills) if x.args[0] in states and x.free]
        if all(not x.free and is_ready(x) for x in later) and set(beside) <= {*map(load, states)}:
            host.fills.extend(moved)
            host.first.extend(later)
            nest.fills[:] = [fill for fill in nest.fills if fill[0] not in states]


def _share_costly_formulas(nests: Sequence[Nest]) -> None:
    found_in, cost = dict[Node, Nest](), dict[Node, int]()

    def is_worth_storing(x: Node, nest: Nest) -> bool:
        earlier = found_in.get(x)
        if earlier is None or earlier.guard not in (TRUE, nest.guard):
            return False
        stored = table(x)
        if (stored, x) not in earlier.fills:
            if cost[x] <= _MOST_REPEATED:
                return False
            stored = table(x, earlier.guard)
            earlier.fills.extend({(stored, x)} - set(earlier.fills))
        nest.reread[x] = load(stored)
        return True

    for nest in nests:
        formulas = [formula for _, formula in nest.fills]
        for x in list(walk(formulas, lambda x, n=nest: x.free and not is_worth_storing(x, n))):  # type: ignore[misc]
            if x.free and x.args and x not in nest.reread:
                own = 0 if x.kind == "load" else 10 if x.kind in _COSTLY else 1
                cost[x] = own + sum(cost.get(arg, 0) for arg in x.args if arg not in nest.reread)
                if own and (x not in found_in or found_in[x].guard is not TRUE):
                    found_in[x] = nest
