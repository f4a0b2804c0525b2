"""Rounds a product with its sum, as XLA does. Data must come to its very bits, or XLA draws it."""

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
    uses = Counter([*data, *(arg for x in nodes for arg in x.args)])
    new, exact = dict[Node, Node](), set(walk(exact))
    unknown, veiled = set[Node](), set[Node]()
    for x in nodes:
        args = [new[arg] for arg in x.args]
        new[x] = node(x.kind, x.dtype, args, x.detail, x.mask * (x.kind == "loop")) if args else x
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


def fused(total: Node, passing: Sequence[bool]) -> Node:
    """A sum, rounded together with its one term that is a product which nothing else uses."""
    terms = zip(total.args, passing, strict=False)
    products = [x for x, unused in terms if total.kind == "add" and unused and _fuses(x, total)]
    if len(products) != 1:
        return total
    return node("fma", total.dtype, (*products[0].args, total.args[products[0] is total.args[0]]))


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
