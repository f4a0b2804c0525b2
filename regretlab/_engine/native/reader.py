"""Translates a jaxpr into the graph's formulas.

Calls, branches, loops and random keys are handled here. Every other primitive has a rule in
`entries`, `indexing`, `combining` or `lowerings`.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, islice
from operator import or_
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import Literal
from numpy.typing import DTypeLike

from regretlab._engine.native import graph
from regretlab._engine.native.combining import COMBINATIONS, combined
from regretlab._engine.native.entries import ENTRYWISE, fused
from regretlab._engine.native.graph import INDEX, TRUE, Array, Node, Place, Unsupported
from regretlab._engine.native.indexing import MOVES, flat, stack, unstack
from regretlab._engine.native.lowerings import LOWERINGS, random_bits
from regretlab._engine.traces import CALLS, HIGH_LEVEL, expansion, needed

Equation: TypeAlias = Any  # a JaxprEqn, whose declared types hide its variables' shapes
Words = list[Array]  # a jaxpr's value: one array, or one for each word of a random key

_MOST_STEPS, _MOST_TICKS = 20_000, 100_000  # equations read, and nodes built
_MOST_ENTRIES = 2**31 - 2**10  # indices are 32 bits wide
_LONGEST_UNROLLED_SCAN = 4
_TYPES = {
    np.dtype(code) for code in ("?", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
}


def word_types(aval: Any) -> list[np.dtype]:
    """Return the type of each array that makes up a value, or raise `Unsupported`."""
    if jnp.issubdtype(aval.dtype, jax.dtypes.prng_key):
        return [np.dtype(np.uint32)] * (aval.dtype.itemsize // 4)
    if aval.dtype not in _TYPES:
        raise Unsupported(f"numbers of type {aval.dtype}")
    if math.prod(aval.shape) > _MOST_ENTRIES:
        raise Unsupported(f"an array of shape {aval.shape}")
    return [np.dtype(aval.dtype)]


def place(kind: str, name: Any, shape: Sequence[int], dtype: DTypeLike, mask: int) -> Node:
    """Return the node for an input, a state or an output.

    An input's axes keep their order, so the host need not transpose a table.
    """
    axes = graph.indices(shape)
    kept = tuple(i for i in axes if i.free) if kind == "input" else graph.in_order(axes)
    return graph.node(kind, dtype, (), Place(name, kept), mask)


class Reader:
    """Reads the traces of one game, and collects what they have in common.

    Attributes:
        constants: the arrays that the traces hold, which become inputs.
        waste: for the formula of each sort, scatter or product of matrices, how many more entries
            it visits than a library would.
    """

    def __init__(self) -> None:
        self.constants: dict[Node, np.ndarray] = {}
        self.waste = Counter[Node]()
        self.steps = self.loops = 0
        self.guard, self.enclosing = TRUE, 0  # the present branch's condition, and loops' mask
        self.deadline = next(graph.clock) + _MOST_TICKS
        self.known: dict[int, tuple[Any, Words]] = {}  # constants, by their id

    def read(self, closed: Any, args: Sequence[Words]) -> list[Words]:
        """Return the formulas for a jaxpr's results, given those for its arguments."""
        jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
        constants = dict(zip(jaxpr.constvars, consts, strict=True))
        values = dict(zip(jaxpr.invars, args, strict=True))

        def value(var: Any) -> Words:
            if isinstance(var, Literal):
                return self._constant(var.val, var.aval)
            return self._constant(constants[var], var.aval) if var in constants else values[var]

        fusable = _single_use_products(jaxpr)
        for eqn in needed(jaxpr):
            self.steps += 1
            if self.steps > _MOST_STEPS or next(graph.clock) > self.deadline:
                raise Unsupported("a round of so many operations")
            try:
                results = self._step(eqn, *map(value, eqn.invars))
            except Unsupported as reason:  # the outermost step is the last to name its line
                reason.line = source_info_util.summarize(eqn.source_info) or reason.line
                raise
            values.update(zip(eqn.outvars, results, strict=True))
            if eqn.primitive.name == "add" and any(terms := [id(v) in fusable for v in eqn.invars]):
                (total,) = values[eqn.outvars[0]]
                values[eqn.outvars[0]] = [total._replace(entry=fused(total.entry, terms))]
        return list(map(value, jaxpr.outvars))

    def _constant(self, value: Any, aval: Any) -> Words:
        """Return a single number as a literal, and a larger array as an input of the kernel."""
        if len(types := word_types(aval)) > 1:
            data = jax.random.key_data(value)
            return _wrap_key(*self._constant(data, data))
        if math.prod(aval.shape) <= 1:
            number = np.asarray(value, types[0]).ravel()
            return [Array(aval.shape, graph.constant(number[0] if number.size else 0, types[0]))]
        if id(value) not in self.known:
            source = place("input", ("constant", len(self.constants)), aval.shape, types[0], 0)
            self.constants[source] = np.asarray(value, types[0])
            self.known[id(value)] = value, [Array(aval.shape, graph.load(source))]
        return self.known[id(value)][1]

    def _step(self, eqn: Equation, *args: Words) -> Sequence[Words]:
        """Return the formulas for the results of one equation."""
        name, params = eqn.primitive.name, eqn.params
        if name in CALLS:
            return self.read(params[CALLS[name]], args)
        if name == HIGH_LEVEL:
            return self.read(expansion(eqn), args)
        _check_supported(eqn)
        if name == "optimization_barrier":
            return args
        if name in ("cond", "while", "scan"):
            return getattr(self, f"_{name}")(eqn, *args)
        if name in ("random_wrap", "random_unwrap"):
            return [_wrap_key(*args[0]) if name == "random_wrap" else [_unwrap_key(args[0])]]
        if name in LOWERINGS:
            self.waste[graph.ZERO] += _waste(eqn)
            return self._read_function(partial(LOWERINGS[name], **params), eqn, args)
        if name in _KEY_RULES:
            return self._random(eqn, *args)
        if not (rule := MOVES.get(name) or COMBINATIONS.get(name) or _OTHERS.get(name)):
            rule = partial(_entrywise, ENTRYWISE[name], [var.aval for var in eqn.outvars])
        out = eqn.outvars[0].aval
        types = word_types(out)
        if all(0 in var.aval.shape for var in eqn.outvars):
            return [self._constant((), var.aval) for var in eqn.outvars]
        if len(types) == 1 and any(len(arg) > 1 for arg in args):
            raise Unsupported(f"the primitive {name!r} on random keys")
        given = params | {"out": out.shape, "dtype": types[0], "guard": self.guard}
        results = [rule(*(x[word % len(x)] for x in args), **given) for word in range(len(types))]
        several = isinstance(results[0], list)
        outputs = [list(words) for words in zip(*results, strict=True)] if several else [results]
        self.waste[outputs[0][0].entry] += _waste(eqn)
        return outputs

    def _read_function(
        self, function: Callable[..., Any], eqn: Equation, args: Sequence[Words]
    ) -> list[Words]:
        """Read the trace of a JAX function in place of the equation that it implements."""
        return self.read(jax.make_jaxpr(function)(*(_type(var.aval) for var in eqn.invars)), args)

    def _random(self, eqn: Equation, *args: Words) -> list[Words]:
        """Read a primitive on random keys, by tracing the generator's code on the keys' words."""
        keyed = eqn.primitive.name != "random_seed"
        kind = (eqn.invars if keyed else eqn.outvars)[0].aval.dtype
        if (generator := getattr(kind, "_impl", None)) is None:
            raise Unsupported(f"the primitive {eqn.primitive.name!r}")

        def raw(first: jax.Array, *rest: jax.Array) -> jax.Array:
            function = partial(_KEY_RULES[eqn.primitive.name], generator, **eqn.params)
            shape = jnp.broadcast_shapes(first.shape, *(x.shape for x in rest))
            for _ in shape:
                function = jax.vmap(function)
            first, *others = (jnp.broadcast_to(x, shape) for x in (first, *rest))
            return function(jax.random.key_data(first) if keyed else first, *others)

        results = self._read_function(raw, eqn, args)
        return results if eqn.primitive.name == "random_bits" else [_wrap_key(*results[0])]

    def _cond(self, eqn: Equation, which: Words, *args: Words) -> list[Words]:
        """Read every branch and select among them. A branch runs only when some lane takes it."""
        if which[0].entry.kind == "constant":
            return self.read(eqn.params["branches"][int(which[0].entry.detail)], args)
        outer, given, outcomes = self.guard, {x.entry for x in chain(*args)}, []
        for number, branch in enumerate(eqn.params["branches"]):
            self.guard = outer & which[0].entry.eq(number)
            entries = (x.entry for x in chain(*self.read(branch, args)))
            outcomes.append(
                [
                    x if x in given or not x.args else graph.load(graph.table(x, self.guard))
                    for x in entries
                ]
            )
        self.guard = outer
        chosen = map(partial(ENTRYWISE["select_n"], which[0].entry), *outcomes)
        return _shaped(chosen, eqn.outvars)

    def _while(self, eqn: Equation, *args: Words) -> list[Words]:
        tested, used = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]

        def going(state: Sequence[Words]) -> Array:
            return self.read(eqn.params["cond_jaxpr"], [*args[:tested], *state])[0][0]

        def test(state: Sequence[Words]) -> Node:
            each = going(state)
            return combined("or", each.entry, graph.indices(each.shape), self.guard)

        def body(state: Sequence[Words]) -> list[Words]:
            later = self.read(eqn.params["body_jaxpr"], [*args[tested:][:used], *state])
            if not eqn.params["cond_jaxpr"].out_avals[0].shape:
                return later
            each = going(state).entry  # under `vmap`, it runs along the state's first axes
            pairs = zip(chain(*later), chain(*state), strict=True)
            return like(later, (graph.where(each, new.entry, old.entry) for new, old in pairs))

        if 0 in eqn.params["cond_jaxpr"].out_avals[0].shape:
            return list(args[tested + used :])
        return self._loop(test, body, args[tested + used :], args)

    def _scan(self, eqn: Equation, *args: Words) -> list[Words]:
        """Read a scan as a `while` loop with a counter, or unroll it if it is short."""
        if "ft_in" in eqn.params:  # from JAX 0.12
            fixed, carried, _ = map(len, eqn.params["ft_in"].unpack())
        else:
            fixed, carried = eqn.params["num_consts"], eqn.params["num_carry"]
        length = eqn.params["length"]

        def body(state: Sequence[Words]) -> list[Words]:
            count = state[0][0].entry
            row = length - 1 - count if eqn.params["reverse"] else count
            rows = [
                [Array.of(x.shape[1:], lambda at, x=x: x.at([row, *at])) for x in words]  # type: ignore[misc]
                for words in args[fixed + carried :]
            ]
            later = self.read(eqn.params["jaxpr"], [*args[:fixed], *state[1:][:carried], *rows])
            stacks = zip(state[1 + carried :], later[carried:], strict=True)
            filled = [list(map(partial(_with_row, row), *pair)) for pair in stacks]
            return [[Array((), count + 1)], *later[:carried], *filled]

        stacks = [var.aval for var in eqn.outvars[carried:]]
        blank = [[Array(a.shape, graph.constant(0, t)) for t in word_types(a)] for a in stacks]
        state = [[Array((), graph.ZERO)], *args[fixed:][:carried], *blank]
        self.waste[graph.ZERO] += length * sum(math.prod(aval.shape) for aval in stacks)
        if length > _LONGEST_UNROLLED_SCAN:
            return self._loop(lambda now: now[0][0].entry < length, body, state, args)[1:]
        return reduce(lambda now, _: body(now), range(length), state)[1:]

    def _loop(
        self,
        test: Callable[..., Node],
        body: Callable[[Sequence[Words]], list[Words]],
        first: Sequence[Words],
        used: Sequence[Words],
    ) -> list[Words]:
        """Return the final state of a loop that starts from `first`, and reads the values `used`.

        It goes on while `test` holds in any lane. A lane that has finished keeps its state.
        """
        outer, enclosing, before = self.guard, self.enclosing, list(chain(*first))
        first_test = outer & test(first)
        constants = [x.entry.mask for x in chain(*used)]
        mask = reduce(or_, constants, first_test.mask | enclosing)
        self.enclosing = mask | max(graph.INNER_LOOP, 1 << mask.bit_length())
        self.loops += 1
        states = [
            place("state", ("loop", self.loops, i), x.shape, x.entry.dtype, self.enclosing)
            for i, x in enumerate([*before, Array((), first_test)])
        ]

        *now, going = map(graph.load, states)
        self.guard = going
        later = [x.entry for x in chain(*body(like(first, now)))]
        later = [graph.where(going, new, old) for new, old in zip(later, now, strict=True)]
        steps = [*(x.entry for x in before), first_test, *later, going & test(like(first, later))]
        self.guard, self.enclosing = outer, enclosing
        loop = graph.node("loop", graph.BOOL, steps, tuple(states), mask)
        ends = (graph.node("final", s.dtype, [loop], Place(s, s.detail.kept)) for s in states)
        return like(first, map(graph.load, ends))


def _single_use_products(jaxpr: Any) -> set[int]:
    """Return the ids of the products and quotients that are used once, and so may be fused."""
    uses = Counter(map(id, chain(jaxpr.outvars, *(eqn.invars for eqn in jaxpr.eqns))))
    made = (id(eqn.outvars[0]) for eqn in jaxpr.eqns if eqn.primitive.name in ("mul", "div"))
    return {var for var in made if uses[var] == 1}


def _check_supported(eqn: Equation) -> None:
    """Raise `Unsupported` for an unknown primitive, type or parameter.

    A parameter that no rule was written for might change the answer.
    """
    name, params = eqn.primitive.name, eqn.params
    if name not in PRIMITIVES:
        raise Unsupported(f"the primitive {name!r}")
    understood = {*_HINTS, *_PARAMETERS.get(name, "").split()}
    if name in COMBINATIONS:
        understood |= {"axes", "axis", "reverse", "dimension_numbers", "mode"}
    if name.startswith("scatter-"):  # its name says what the update is
        understood |= {"update_jaxpr"}
    if isinstance(params.get("precision"), tuple):  # not an algorithm; a CPU ignores it
        understood |= {"precision"}
    for key, value in params.items():
        if key not in understood and value is not None and value != ():
            raise Unsupported(f"the primitive {name!r} with the parameter {key!r}")
    for var in (*eqn.invars, *eqn.outvars):
        if getattr(var.aval, "dtype", None) not in _TYPES:
            word_types(var.aval)


def like(values: Sequence[Words], entries: Iterable[Node]) -> list[Words]:
    """Return values with the same shapes as `values`, and these formulas as their entries."""
    remaining = iter(entries)
    return [[Array(x.shape, next(remaining)) for x in words] for words in values]


def _type(aval: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype)


def _shaped(entries: Iterator[Node], variables: Sequence[Any]) -> list[Words]:
    """Group a flat sequence of formulas into values with the shapes of a jaxpr's variables."""
    avals = [var.aval for var in variables]
    return [[Array(a.shape, x) for x in islice(entries, len(word_types(a)))] for a in avals]


def _wrap_key(data: Array) -> Words:
    """Split the last axis of raw key data into the words of a key."""
    return unstack(data, axis=len(data.shape) - 1, out=data.shape[:-1])


def _unwrap_key(words: Words) -> Array:
    """Stack the words of a key along a last axis."""
    return stack(*words, out=(*words[0].shape, len(words)), axis=len(words[0].shape))


def _with_row(row: Node, rows: Array, new: Array) -> Array:
    return Array.of(rows.shape, lambda at: graph.where(at[0].eq(row), new.at(at[1:]), rows.entry))


def _entrywise(
    rule: Callable[..., Any], avals: Sequence[Any], *arrays: Array, **params: Any
) -> Any:
    """Broadcast the operands, and apply a rule for single entries to them."""

    def spread(x: Array) -> Node:
        stretched = len(x.shape) == len(params["out"]) and x.shape != params["out"]
        return x.at(graph.indices(params["out"])) if stretched else x.entry

    result = rule(*map(spread, arrays), **params)
    if isinstance(result, list):
        return [Array(aval.shape, entry) for aval, entry in zip(avals, result, strict=True)]
    return Array(params["out"], result)


def _waste(eqn: Equation) -> int:
    """Estimate how many more entries an equation's formula visits than a library would."""
    name, sizes = eqn.primitive.name, [math.prod(var.aval.shape) for var in eqn.invars]
    if name == "sort":
        return sizes[0] * eqn.invars[0].aval.shape[eqn.params["dimension"]] // 16
    if name == "dot_general" and min(len(var.aval.shape) for var in eqn.invars) > 1:
        return math.isqrt(sizes[0] * sizes[1] * math.prod(eqn.outvars[0].aval.shape)) // 4
    if name in ("cholesky", "lu"):
        return sizes[0] * eqn.invars[0].aval.shape[-1] // 8
    if name.startswith("scatter"):
        return sizes[0] * math.prod(eqn.invars[1].aval.shape[:-1]) - sizes[2]
    return sizes[0] - sizes[1] if name == "dynamic_update_slice" else 0


def _tile(x: Array, *, out: Sequence[int], **_: object) -> Array:
    return Array.of(out, lambda at: x.at([i % n for i, n in zip(at, x.shape, strict=True)]))


def _iota(*, out: Sequence[int], dtype: DTypeLike, dimension: int, **_: object) -> Array:
    return Array.of(out, lambda at: at[dimension].to(dtype))


def _counters(*, out: tuple[int, ...], dtype: DTypeLike, **_: object) -> list[Array]:
    """Return the high and low words of each entry's flat position, which Threefry encrypts."""
    low = Array.of(out, lambda at: flat(at, out).to(INDEX).to(dtype))
    return [Array(out, graph.constant(0, dtype)), low]


_OTHERS: dict[str, Callable[..., Any]] = {
    "iota": _iota,
    "iota_2x32_shape": _counters,
    "tile": _tile,
}
_KEY_RULES: dict[str, Callable[..., Any]] = {
    "random_seed": lambda generator, seed, **_: generator.seed(seed),
    "random_split": lambda generator, key, *, shape, **_: generator.split(key, shape),
    "random_fold_in": lambda generator, key, data, **_: generator.fold_in(key, data),
    "random_bits": random_bits,
}
PRIMITIVES = {*ENTRYWISE, *MOVES, *COMBINATIONS, *_OTHERS, *LOWERINGS, *_KEY_RULES, *CALLS}
PRIMITIVES |= {"optimization_barrier", "cond", "while", "scan", "random_wrap", "random_unwrap"}

# Parameters that never change a value, and those that a rule heeds or the result's type shows.
_HINTS = ("sharding", "out_sharding", "weak_type", "unique_indices", "indices_are_sorted")
_PARAMETERS = {
    **dict.fromkeys(["argmin", "argmax"], "index_dtype"),
    **dict.fromkeys(["bitcast_convert_type", "convert_element_type"], "new_dtype"),
    **dict.fromkeys(["iota_2x32_shape", "random_split"], "shape"),
    **dict.fromkeys(["random_seed", "random_wrap"], "impl"),
    **dict.fromkeys(["rev", "squeeze"], "dimensions"),
    **dict.fromkeys(["stack", "unstack"], "axis"),
    "broadcast_in_dim": "shape broadcast_dimensions",
    "concatenate": "dimension",
    "cond": "branches branches_platforms",
    "custom_linear_solve": "const_lengths jaxprs",
    "dot_general": "preferred_element_type",
    "dynamic_slice": "slice_sizes",
    "gather": "dimension_numbers slice_sizes mode fill_value",
    "integer_pow": "y",
    "iota": "dtype shape dimension",
    "pad": "padding_config",
    "platform_index": "platforms",
    "random_bits": "bit_width shape num_streams",
    "random_gamma": "log_space",
    "random_poisson": "dtype",
    "reshape": "new_sizes dimensions",
    "round": "rounding_method",
    "scan": "jaxpr length reverse unroll num_consts num_carry ft_in ft_out",
    "slice": "start_indices limit_indices strides",
    "sort": "dimension num_keys is_stable",
    "split": "sizes axis",
    "tile": "reps",
    "top_k": "k axis is_stable",
    "transpose": "permutation",
    "triangular_solve": "left_side lower transpose_a conjugate_a unit_diagonal",
    "while": "cond_jaxpr cond_nconsts body_jaxpr body_nconsts",
}
