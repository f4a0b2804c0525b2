"""Frozen dataclass pytrees whose fields know how they may be swept."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial, partialmethod, wraps
from itertools import combinations
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeVar, dataclass_transform, get_args

import jax
import numpy as np

from regretlab._maths.arrays import (
    AxisLabels,
    as_numbers,
    axis_labels,
    is_array,
    mismatch,
    snapshot,
)
from regretlab._protocol.annotations import static_kind
from regretlab._util.errors import InputError, blame, unknown

Path = tuple[str, ...]
Role = Literal["rate", "step", "share", "setting"]

# What a class that declares no such role is taken to mean by these names.
_USUAL_NAMES = {"rate": "beta", "step": "eta", "share": "alpha"}
_BOOKKEEPING = ("_specs", "_traced_names", "_static_names", "_abc_impl")  # each class has its own


class FieldSpec(NamedTuple):
    static: bool = False
    vector: bool = False
    low: float = -math.inf
    high: float = math.inf
    schedule: bool = False  # whether a `Decay` may stand for the number
    role: Role | None = None
    integer: bool = False
    choices: tuple[Any, ...] = ()  # those of a `Literal`
    ndim: int | None = None  # of one value of a vector


def field(
    *,
    default: Any = dataclasses.MISSING,
    low: float = -math.inf,
    high: float = math.inf,
    vector: bool = False,
    ndim: int | None = None,
    static: bool = False,
    schedule: bool = False,
    role: Role | None = None,
) -> Any:
    """Declare a parameter of a forecaster or regime.

    Args:
        default: its value when left out. None asks the `tuned` hook for one.
        low: the least value that `simulate` accepts.
        high: the greatest.
        vector: it is an array by nature, so a sequence is one value and not a sweep.
        ndim: the most dimensions that one value of a vector has. A DataArray with more is swept
            along its first ones.
        static: it sets shapes or control flow, so each value is compiled for. Fields annotated
            `int`, `str`, `bool`, `Literal`, `Callable` or an enum are static already.
        schedule: it may be a `Decay`, which the class evaluates by calling it with the round.
        role: what it is, for `Select`, `Aggregating` and `tune`. A "rate" multiplies losses in an
            exponent, a "step" is that of gradient descent, and a "share" of the weight is given
            out each round. A "setting" only restates the run, as the losses' range does.
    """
    if role not in (None, *get_args(Role)):
        raise unknown("role", role, get_args(Role))
    spec = FieldSpec(static, vector or ndim is not None, low, high, schedule, role, ndim=ndim)
    return dataclasses.field(default=default, metadata={"spec": spec})


# Were mypy told that these are frozen, a subclass would read an inherited `Field` as it is given.
@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Parameters:
    """A subclass is a frozen dataclass and a pytree, with its static fields kept out of `jit`.

    It keeps its own copy of each array that it is given, with NaN for the masked entries.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _specs: ClassVar[dict[str, FieldSpec]]
    _traced_names: ClassVar[tuple[str, ...]]
    _static_names: ClassVar[tuple[str, ...]]
    # What a class states about its rule, and a subclass that changes the rule does not inherit.
    _claims: ClassVar[tuple[str, ...]] = ()
    # What else a subclass may override without changing the rule.
    _outside_rule: ClassVar[tuple[str, ...]] = ()
    # Parts of the rule that the protocol does not define, but reads if a class has them.
    _optional: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        _refuse_bare_overrides(cls)
        _hide_methods_named_as_fields(cls)
        writes_init = "__init__" in vars(cls)
        dataclasses.dataclass(frozen=True, eq=False, kw_only=kw_only)(cls)
        if not writes_init:
            cls.__init__ = _suggesting(cls.__init__)  # type: ignore[method-assign]
        # Inherit these, so that a subclass may still be decorated with @dataclass(frozen=True).
        del cls.__setattr__, cls.__delattr__
        # Kept on the class, as cloudpickle makes a notebook's class first and fills it in later.
        cls._specs = specs = {item.name: _spec(cls, item) for item in dataclasses.fields(cls)}
        cls._traced_names = tuple(name for name, spec in specs.items() if not spec.static)
        cls._static_names = tuple(name for name, spec in specs.items() if spec.static)
        jax.tree_util.register_pytree_node(cls, _flatten, partial(_unflatten, cls))
        _withdraw_claims(cls)

    @classmethod
    def _same_rule_as(cls, base: type) -> bool:
        """Return whether this class is `base`, or a subclass that computes just what it does.

        Such a subclass may change defaults, add names that `base` never reads, and override those
        in `_claims` and `_outside_rule`. Any other override, even of a helper or a constant, and
        even through a mixin, changes the rule.
        """
        if cls is base:
            return True
        if not issubclass(cls, base) or any(cls._adds(name, base) for name in cls._optional):
            return False
        return cls.overrides_of(base) <= {*cls._claims, *cls._outside_rule}

    @classmethod
    def overrides_of(cls, base: type) -> set[str]:
        """Return the names of a parent's methods and constants that differ in this class.

        Another default for a field does not count. A bound or fast form that it has lost does.
        """
        free, ours = {*_BOOKKEEPING, *field_specs(base)}, _attributes(cls)
        return {
            name
            for name, value in _attributes(base).items()
            if name not in free and (name == "__call__" or not name.startswith("__"))
            if ours[name] is not value or name in cls._specs
        }

    @classmethod
    def _adds(cls, name: str, base: type) -> bool:
        """Return whether this class has an attribute or a field that `base` lacks."""
        ours, theirs = (hasattr(kind, name) or name in field_specs(kind) for kind in (cls, base))
        return ours and not theirs

    @classmethod
    def _stated_by(cls, name: str) -> Any:
        """Return the class that defines an attribute, or that brings in the mixin that does."""
        owner = next(base for base in cls.__mro__ if name in vars(base))
        return next(b for b in cls.__mro__[::-1] if issubclass(b, Parameters) and owner in b.mro())

    def __post_init__(self) -> None:
        for name, spec in field_specs(type(self)).items():
            _take_in(self, name, getattr(self, name), spec.vector and not spec.static)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(
            f"cannot assign to {name!r}, as {type(self).__name__} is frozen. Declare a parameter "
            f"in the class, as in `{name}: float`, and keep whatever changes in the state"
        )

    def _replace(self, **changes: object) -> Self:
        """A copy with other values, as for a named tuple. It skips `__post_init__`."""
        copy = _assemble(type(self), vars(self))
        for name, value in changes.items():
            spec = self._specs.get(name, FieldSpec())
            _take_in(copy, name, value, spec.vector and not spec.static and is_array(value))
        return copy

    def field_for(self, role: Role) -> str | None:
        """The name of the field that has this role, if there is one."""
        declared = [name for name, spec in self._specs.items() if spec.role == role]
        usual = _USUAL_NAMES.get(role, "")
        if not declared and hasattr(self, usual) and not self._specs.get(usual, FieldSpec()).role:
            return usual
        return next(iter(declared), None)

    def map_fields(self, change: Callable[["Slot", Any], Any]) -> Self:
        """A copy with each value replaced by `change(slot, value)`, in nested parameters too."""
        return _mapped(self, change, None)

    def first_cell(self) -> Self:
        """A copy with one number for each swept value, for a host's hook to trace."""

        def first(slot: Slot, value: Any) -> Any:
            whole = slot.spec.static or slot.spec.vector or value is None
            return value if whole else np.ravel(value)[0]

        return self.map_fields(first)

    def blaming(self, method: str) -> AbstractContextManager[None]:
        """A context that reports any exception as an `InputError` that names this method."""
        return blame(self, method)

    def carried(self, before: Any, after: Any, method: str) -> Any:
        """What `method` returned, as arrays, if a loop can carry it in place of `before`."""
        shapes = [jax.tree.map(lambda x: list(np.shape(x)), state) for state in (before, after)]
        if jax.tree.flatten(shapes[0]) != jax.tree.flatten(shapes[1]):
            raise InputError(
                f"{type(self).__name__}.{method} must return a state shaped like that of "
                f"{'start' if method == 'draw' else 'init'}, {shapes[0]}, not {shapes[1]}"
            )
        return jax.tree.map(jax.numpy.asarray, after)


P = TypeVar("P", bound=Parameters)


def field_specs(cls: Any) -> dict[str, FieldSpec]:
    return cls._specs


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _spec(cls: type, item: "dataclasses.Field[Any]") -> FieldSpec:
    """A field that is annotated again, for another default, keeps what `field` said of it."""
    declared = (vars(base).get("__dataclass_fields__", {}).get(item.name) for base in cls.__mro__)
    spec = next((f.metadata["spec"] for f in declared if f and "spec" in f.metadata), FieldSpec())
    kind = static_kind(cls, item.name, item.type)
    if kind is None:
        return spec
    return spec._replace(static=True, integer=kind.integer, choices=kind.choices)


class Slot(NamedTuple):
    """Where a value sits in nested `Parameters`."""

    owner: Parameters
    path: Path
    spec: FieldSpec
    parent: Any = None  # the slot of the owner, if that is nested

    @property
    def label(self) -> str:
        return f"{type(self.owner).__name__}.{self.path[-1]}"


def _mapped(root: P, change: Callable[[Slot, Any], Any], parent: Slot | None) -> P:
    path = parent.path if parent else ()

    def visit(value: Any, slot: Slot) -> Any:
        holders = Parameters if slot.spec.static else Parameters | tuple | dict
        if slot.spec.vector and isinstance(value, holders):  # all below a vector is a vector
            return jax.tree.map(lambda leaf: change(slot, leaf), value)
        if isinstance(value, Parameters):
            return _mapped(value, change, slot)
        if isinstance(value, list | tuple) and value and isinstance(value[0], Parameters):
            return tuple(
                visit(item, slot._replace(path=(*slot.path, str(i))))
                for i, item in enumerate(value)
            )
        return value if isinstance(value, tuple) and not value else change(slot, value)

    changed = {
        name: visit(getattr(root, name), Slot(root, (*path, name), spec, parent))
        for name, spec in field_specs(type(root)).items()
    }
    return _assemble(type(root), vars(root) | changed)


def list_values(root: Parameters) -> list[tuple[Slot, Any]]:
    found: list[tuple[Slot, Any]] = []
    root.map_fields(lambda slot, value: found.append((slot, value)))
    return found


def _attributes(cls: type) -> dict[str, Any]:
    """Return every attribute of a class as it was written, inherited ones included."""
    return {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}


def _withdraw_claims(cls: type[Parameters]) -> None:
    """Put the protocol's default in place of each inherited claim that was about another rule."""
    for name in cls._claims:
        protocol = next(b for b in cls.__mro__[::-1] if name in vars(b).get("_claims", ()))
        default = vars(protocol)[name]
        stater = cls._stated_by(name)
        if name not in cls._specs and stater is not protocol and not cls._same_rule_as(stater):
            setattr(cls, name, partialmethod(default) if inspect.isfunction(default) else default)


def _suggesting(init: Callable[..., None]) -> Callable[..., None]:
    """Return a dataclass's `__init__`, but with a suggestion for a misspelt keyword."""
    known = tuple(inspect.signature(init).parameters)[1:]

    @wraps(init)
    def suggesting_init(self: Parameters, /, *arguments: Any, **keywords: Any) -> None:
        for name in keywords:
            if name not in known:
                raise TypeError(f"{type(self).__name__} got an {unknown('parameter', name, known)}")
        init(self, *arguments, **keywords)

    return suggesting_init


def _refuse_bare_overrides(cls: type) -> None:
    """A dataclass would pass over `beta = 2.0` in a subclass, and run with the parent's default."""
    inherited = getattr(cls, "_traced_names", ()) + getattr(cls, "_static_names", ())
    for name in inherited:
        if name in vars(cls) and name not in inspect.get_annotations(cls):
            raise InputError(
                f"{cls.__name__}.{name} needs an annotation to replace the inherited default, "
                f"as in `{name}: float = …`"
            )


def _hide_methods_named_as_fields(cls: type) -> None:
    """A dataclass would take an inherited method, such as `start`, for such a field's default."""
    for name in inspect.get_annotations(cls).keys() - vars(cls).keys():
        if name not in getattr(cls, "_specs", ()) and _is_method(getattr(cls, name, None)):
            setattr(cls, name, dataclasses.MISSING)


def _is_method(value: object) -> bool:
    return inspect.isfunction(value) or isinstance(value, property)


def _flatten(node: Parameters) -> tuple[list[Any], tuple[Any, ...]]:
    values = vars(node)
    return [values[n] for n in node._traced_names], tuple(values[n] for n in node._static_names)


def _unflatten(cls: type[P], static: tuple[Any, ...], leaves: Any) -> P:
    names = cls._static_names + cls._traced_names
    return _assemble(cls, dict(zip(names, (*static, *leaves), strict=True)))


def _assemble(cls: type[P], values: dict[str, object]) -> P:
    instance = object.__new__(cls)
    vars(instance).update(values)
    return instance


def _take_in(owner: Parameters, name: str, value: Any, as_vector: bool) -> None:
    """Keep a copy of a field's value, and the labels of a vector that came with any."""
    labels = {n: axes for n, axes in vars(owner).pop("_labels", {}).items() if n != name}
    if as_vector and not (value is None or isinstance(value, Parameters | jax.core.Tracer)):
        labels |= {name: axes} if (axes := axis_labels(value)) else {}
        try:
            value = as_numbers(value)
        except (TypeError, ValueError) as error:
            label = f"{type(owner).__name__}.{name}"
            raise InputError(f"{label} must be a rectangular array of numbers: {error}") from None
    vars(owner).update({name: snapshot(value)}, **({"_labels": labels} if labels else {}))


def labelled_vector(slot: Slot) -> Any:
    """Return the vector in a slot as the DataArray that it was given as, or else None."""
    name = slot.path[-1]
    axes, values = vars(slot.owner).get("_labels", {}).get(name), getattr(slot.owner, name, None)
    if not axes or axes[0].dimension is None or getattr(values, "ndim", 0) != len(axes):
        return None
    import xarray as xr  # it is slow to import, and defining a learner does not need it

    return xr.DataArray(values, axes[0].coordinates, [axis.dimension for axis in axes])


def check_label_order(*owners: Parameters) -> None:
    """Refuse vectors that list the same things in different orders, as a prior and a table may."""
    axes = [item for owner in owners for item in _labelled_axes(owner)]
    for (name, first), (other, second) in combinations(axes, 2):
        if name != other and (problem := mismatch(name, first, other, second)):
            raise InputError(problem)


def _labelled_axes(value: Any) -> Iterator[tuple[str, AxisLabels]]:
    import pandas as pd  # it is slow to import, and defining a learner does not need it

    if isinstance(value, Parameters):
        for name, axes in vars(value).get("_labels", {}).items():
            yield from ((f"{type(value).__name__}.{name}", axis) for axis in axes)
        if "names" in value._static_names and (names := vars(value)["names"]) is not None:
            yield f"{type(value).__name__}.names", AxisLabels(pd.Index(np.ravel(names)))
        value = [getattr(value, name) for name in value._specs]
    for part in value if isinstance(value, list | tuple) else ():
        yield from _labelled_axes(part)
