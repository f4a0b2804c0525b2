"""Lists the functions that have no instruction, each with the formula that computes it."""

from collections.abc import Callable
from functools import partial

from regretlab._engine.native import exponentials, special
from regretlab._engine.native.graph import Node, where


def _sign(x: Node) -> Node:
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x))


FUNCTIONS: dict[str, Callable[..., Node]] = {
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "log": exponentials.log,
    "log1p": exponentials.log1p,
    "tanh": exponentials.tanh,
    "logaddexp": exponentials.logaddexp,
    "sin": special.sine,
    "cos": partial(special.sine, quarter_turns=1),
    "pow": special.power,
    "erf": special.erf,
    "erf_inv": special.erf_inv,
    "reciprocal": lambda x: 1 / x,
    "sign": _sign,
}
