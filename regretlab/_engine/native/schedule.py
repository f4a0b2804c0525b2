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
_MOST_REPEATED = 3  # a formula of up to this many operations is recomputed, and not stored


class Nest(NamedTuple):
    """A nest of loops over array indices, and what its innermost body computes."""

    loops: tuple[Node, ...]  # their indices, outermost first
    guard: Node  # the nest is skipped unless this holds in some lane
    fills: list[Update]
    reread: dict[Node, Node]  # for a formula that an earlier nest has stored, its load
    first: list[Node]  # single entries of the states that it changes, to be read before it does


class Loop(NamedTuple):
    """A `while` loop within a round. `going` reads the state that says whether it goes on."""

    start: "Body"
    step: "Body"
    going: Node


class Body(NamedTuple):
    """The work of a stage, or of a step of a loop: it fills its tables, and then updates states."""

    tables: list[Nest | Loop]
    updates: list[Nest]  # in place


def operations(x: Node) -> int:
    """Estimate how many instructions a node becomes."""
    return 20 if x.kind in FUNCTIONS or x.kind in C_LIBRARY else 1


def carried_totals(play: Sequence[Update]) -> dict[Node, Node]:
    """Map each sum or extreme of a whole state to a new state that carries it between rounds.

    It can then be computed while the state is written, which saves a pass.
    """
    states = {load(state) for state, _ in play}
    return {
        x: node("state", x.dtype, (), Place(x, ()), x.mask)
        for x in walk(formula for _, formula in play)
        if x.kind == "table" and x.args[0] in states and x.args[1] is TRUE and not x.detail.kept
    }


def with_totals(updates: Sequence[Update], carried: Mapping[Node, Node]) -> list[Update]:
    """Add the updates that keep the carried totals in step with their states."""
    written = {load(state): formula for state, formula in updates}
    totals = ((carrier, table(written[x.args[0]], how=x.detail)) for x, carrier in carried.items())
    return [*updates, *((carrier, load(total)) for carrier, total in totals)]


def with_tables(updates: Sequence[Update], carried: Mapping[Node, Node]) -> list[Update]:
    """Rewrite the updates so that an operand that varies with less than its user is a table.

    That moves its work out to an earlier stage or loop. Carried totals are read from their states.
    """
    new = dict[Node, Node]()

    def operand(x: Node, mask: int, free: frozenset[Node] = frozenset()) -> Node:
        in_place = x.mask == mask and not (x.free and x.free < free and x.kind != "load")
        return new[x] if in_place or _is_direct(new[x]) else load(table(new[x]))

    def position(x: Node, mask: int) -> Node:
        """Rewrite an index, but keep a sum as a sum, so a slice is still seen to be contiguous."""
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
    """Say whether any stage can get this value for no more than one load."""
    if x.kind == "load":
        return x.args[0].kind in ("input", "table") and not any(at.args for at in x.args[1:])
    return not x.args


def passed_on(updates: Sequence[Update]) -> set[Node]:
    """Return the tables that are read by a stage with other lanes, even if only as an index."""

    def is_staged(x: Node) -> bool:
        return x.kind in ("table", "loop")

    staged = filter(is_staged, walk(formula for _, formula in updates))
    formulas = defaultdict(list)
    for target, formula in [*updates, *((x, arg) for x in staged for arg in x.args)]:
        formulas[target.mask & LANES].append(formula)
    return {
        x
        for lanes, of_stage in formulas.items()
        for x in walk(of_stage, lambda each: not is_staged(each))
        if x.kind == "table" and x.mask & LANES != lanes
    }


def body(
    mask: int, updates: Sequence[Update], most_totals: int, roots: Iterable[Node] = ()
) -> Body:
    """Schedule the stage with this mask: its updates, and the tables that they or `roots` need.

    A table's level is the longest chain of tables that it depends on. Tables of one level over the
    same indices share a nest, with at most `most_totals` reductions in each.
    """
    patches = [update for update in updates if update[1].kind == "patch"]
    groups = _group_updates(
        [(to, x) for to, x in updates if x is not load(to) and x.kind != "patch"]
    )
    formulas = [*roots, *(x for fills in (*groups.values(), patches) for _, x in fills)]
    level, tables = dict[Node, int](), defaultdict(list)
    for x in walk(formulas, lambda each: each.mask & mask == mask):
        is_local = x.kind in ("table", "loop") and x.mask == mask
        level[x] = is_local + max((level.get(arg, 0) for arg in x.args), default=0)
        if is_local:
            # A guarded nest may be skipped, so it follows those whose results it can reuse.
            guarded = x.kind == "table" and x.args[1] is not TRUE
            tables[level[x], guarded, x if x.kind == "loop" else _loops_of(x)].append(x)
    steps: list[Nest | Loop] = []
    for key, members in _order_groups(tables, most_totals):
        if isinstance(key, Node):
            steps.append(_schedule_loop(key, most_totals))
            continue
        totals = [x for x in members if x.detail.combine]
        parts = -(-len(totals) // most_totals)
        for part in range(max(1, parts)):
            chosen = totals[part :: parts or 1] + [
                x for x in members if not (part or x.detail.combine)
            ]
            steps.append(Nest(key[0], key[1], [(x, x.args[0]) for x in chosen], {}, []))
    last = [Nest(loops, TRUE, fills, {}, []) for loops, fills in groups.items()]
    _fuse_updates(steps, last)
    last = [nest for nest in last if nest.fills]
    _share_costly_formulas([step for step in (*steps, *last) if isinstance(step, Nest)])
    last += [Nest(in_order(x.free), TRUE, [(state, x)], {}, []) for state, x in patches]
    return Body(steps, last)


def _order_groups(
    tables: Mapping[tuple[int, bool, Any], list[Node]], most_totals: int
) -> list[tuple[Any, list[Node]]]:
    """Return the groups of tables in order of level, each with the key of its loops.

    A group that no other table reads joins the last group, if that has the same loops and room.
    """
    turns = [(key[2], tables[key]) for key in sorted(tables, key=lambda key: key[:2])]
    read = set(walk(arg for members in tables.values() for x in members for arg in x.args))
    for key, members in turns[:-1]:
        last_key, last = turns[-1]
        can_wait = key == last_key and read.isdisjoint(members)
        if can_wait and sum(bool(x.detail.combine) for x in (*last, *members)) <= most_totals:
            last += members
            members.clear()
    return [turn for turn in turns if turn[1]]


def _loops_of(x: Node) -> tuple[tuple[Node, ...], Node, bool]:
    """Return what tables must share to share a nest: loops, guard, and being cumulative or not."""
    kept, _, over = x.detail
    return (*(i for i in kept if i not in over), *over), x.args[1], is_running(x)


def is_running(target: Node) -> bool:
    """Say whether a table holds running totals, such as a cumulative sum."""
    return target.kind == "table" and not set(target.detail.over).isdisjoint(target.detail.kept)


def _schedule_loop(x: Node, most_totals: int) -> Loop:
    states, count = x.detail, len(x.detail)
    firsts = zip(states, x.args, strict=False)
    start = Body([], [Nest(s.detail.kept, TRUE, [(s, v)], {}, []) for s, v in firsts])
    step = body(states[0].mask, list(zip(states, x.args[count:], strict=True)), most_totals)
    return Loop(start, step, load(states[-1]))


def varying(formulas: Iterable[Node], known: Container[Node]) -> list[Node]:
    """List the nodes that a nest computes or reads, down to the scalars computed ahead of it."""
    return list(walk(formulas, lambda x: x.free and x not in known))


def read_outside(nest: Nest, depth: int) -> list[Node]:
    """Return the loads that can be hoisted to the loop at this depth from those within it.

    There are none if the nest computes a function such as exp, which needs all the registers.
    """
    index, outer = nest.loops[depth], {*nest.loops[: depth + 1]} - {nest.loops[-1]}
    work = varying((formula for _, formula in nest.fills), nest.reread) if index in outer else []
    if any(x.kind in FUNCTIONS and x.free for x in work):
        return []
    return [x for x in work if x.kind == "load" and index in x.free and x.free <= outer]


def branch_taken(nest: Nest) -> Node | None:
    """Return a condition without which the nest has no use for a `cond`'s results, or None."""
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
    """Return the selects that should be real branches, in order to skip a function such as exp.

    Their condition is the same in every run, and only their true side needs the function.
    """
    formulas = [formula for _, formula in nest.fills]
    work = [x for x in varying(formulas, nest.reread) if x.free and x not in nest.reread]
    choices = {x for x in work if x.kind == "select" and not x.args[0].mask & LANES}
    formulas += [arg for x in choices for arg in x.args[::2]]
    always, costly = set(varying(formulas, {*choices, *nest.reread})), set[Node]()
    for x in work:
        if (x.kind in FUNCTIONS and x not in always) or not costly.isdisjoint(x.args):
            costly.add(x)
    return {x for x in choices if x.args[1] in costly}


def _group_updates(updates: list[Update]) -> dict[tuple[Node, ...], list[Update]]:
    """Group the state updates by their loops.

    An update that would read a state after it has changed is computed first, into a table.
    """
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


def _fuse_updates(steps: list[Nest | Loop], updates: list[Nest]) -> None:
    """Move updates into the last loop of tables, if they need none of its results.

    That saves a pass over their states, and fills the time that a sum waits for each addition.
    """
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
    """Make a nest store each costly formula that a later nest needs, and the later one load it."""
    computed_in, cost = dict[Node, Nest](), dict[Node, int]()

    def is_worth_storing(x: Node, nest: Nest) -> bool:
        earlier = computed_in.get(x)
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
                step_cost = 0 if x.kind == "load" else 10 if x.kind in _COSTLY else 1
                cost[x] = step_cost + sum(
                    cost.get(arg, 0) for arg in x.args if arg not in nest.reread
                )
                if step_cost and (x not in computed_in or computed_in[x].guard is not TRUE):
                    computed_in[x] = nest
