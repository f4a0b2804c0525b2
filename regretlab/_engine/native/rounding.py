"""Whether a kernel can draw a regime's data to the same bits as XLA. If not, XLA draws it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from regretlab._engine.native.functions import FUNCTIONS
from regretlab._engine.native.graph import Node, is_rounded, node, op, walk
from regretlab._engine.native.instructions import C_LIBRARY

# Each compiler has its own functions, and XLA may divide by way of a reciprocal.
_UNSETTLED = {*FUNCTIONS, *C_LIBRARY, "div"} - {"sign", "nextafter"}
# XLA may or may not see a product through these. A product here is an exact one.
_VEILS = {"neg", "mul", "select", "table", "load"}


def as_xla_rounds(data: Sequence[Node], exact: Iterable[Node]) -> list[Node] | None:
    """XLA rounds a product and the one sum that uses it together. None if it might do more.

    Only the `exact` part of the data has to agree.
    """
    nodes = list(walk(data))
    uses, new, exact = _uses(data, nodes), dict[Node, Node](), set(walk(exact))
    unknown, veiled = set[Node](), set[Node]()
    for x in nodes:
        args = [new[arg] for arg in x.args]
        new[x] = _with_args(x, args)
        if x not in exact:
            continue
        if _is_given(x) or not unknown.isdisjoint(x.args):
            unknown.add(x)  # what is known in advance may be worked out then, with no fusing
        if x.kind in _VEILS and any(a in veiled or _is_rounded_product(a) for a in x.args):
            veiled.add(x)
        if x.kind in ("add", "sub") and not veiled.isdisjoint(x.args):
            return None
        if x.dtype.kind == "f" and (_is_unsettled(x) or _may_be_regrouped(x)):
            return None
        products = [arg for arg in x.args if x.kind in ("add", "sub") and _is_rounded_product(arg)]
        if not products:
            continue
        product = products[0]
        if len(products) > 1 or product not in unknown or uses[product] > 1:
            return None
        if not _fuses(product, x):
            return None
        (a, b), other = new[product].args, args[product is x.args[0]]
        if x.kind == "sub":
            a, other = (a, -other) if product is x.args[0] else (-a, other)
        new[x] = op("fma", a, b, other)
    return [new[x] for x in data]


def quicker(formulas: Sequence[Node], new: dict[Node, Node]) -> list[Node]:
    """With two liberties that XLA takes too. A formula has one value, wherever it is worked out.

    An array is divided by a number through its reciprocal, and a product that only a sum uses is
    rounded with it. `new` holds the formulas that are rewritten already, and gains these.
    """
    nodes = [x for x in walk(formulas, lambda each: each not in new) if x not in new]
    uses = _uses(formulas, nodes)
    for x in nodes:
        args = [new[arg] for arg in x.args]
        products = [a for a in x.args if x.kind == "add" and _fuses(new[a], x) and uses[a] == 1]
        if (x.kind, x.dtype.kind) == ("div", "f") and x.args[1].free < x.free:
            new[x] = node("mul", x.dtype, (args[0], 1 / args[1]))
        elif len(products) == 1:
            new[x] = node("fma", x.dtype, (*new[products[0]].args, args[products[0] is x.args[0]]))
        else:
            new[x] = _with_args(x, args)
    return [new[x] for x in formulas]


def _uses(roots: Sequence[Node], nodes: Sequence[Node]) -> Counter[Node]:
    return Counter([*roots, *(arg for x in nodes for arg in x.args)])


def _with_args(x: Node, args: Sequence[Node]) -> Node:
    same = tuple(args) == x.args
    return x if same else node(x.kind, x.dtype, args, x.detail, x.mask * (x.kind == "loop"))


def _fuses(term: Node, total: Node) -> bool:
    return _is_rounded_product(term) and (term.mask, term.free) == (total.mask, total.free)


def _is_rounded_product(x: Node) -> bool:
    return x.kind == "mul" and is_rounded(x.args)


def _is_unsettled(x: Node) -> bool:
    if x.kind == "div" and x.args[0].is_constant(1):  # but for 1/√, it has only one form
        return any(each.kind in ("sqrt", "div") for each in walk(x.args) if each.dtype == x.dtype)
    return x.kind in _UNSETTLED


def _is_given(x: Node) -> bool:
    return bool(x.mask) or (x.kind == "input" and x.detail.name[0] == "leaf")


def _may_be_regrouped(x: Node) -> bool:
    if x.kind == "table":
        return x.detail.combine in ("add", "mul", "logaddexp")
    if x.kind == "mul":
        return _is_rounded_product(x) and any(map(_is_rounded_product, x.args))
    return _adds_a_constant(x) and any(map(_adds_a_constant, x.args))


def _adds_a_constant(x: Node) -> bool:
    constants = (arg for arg in x.args if arg.kind == "constant" and arg.detail)
    return x.kind in ("add", "sub") and any(constants)
