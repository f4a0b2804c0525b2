"""Frozen dataclasses that are JAX pytrees, and whose fields say how they may be swept."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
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
from regretlab._maths.value import PyTree
from regretlab._protocol.annotations import static_kind
from regretlab._util.errors import InputError, blame, unknown

Path = tuple[str, ...]
Role = Literal["rate", "step", "share", "setting"]

# If a class declares no field with a role, the field of this name is taken to have it.
_USUAL_NAMES = {"rate": "beta", "step": "eta", "share": "alpha"}
_BOOKKEEPING = ("_specs", "_traced_names", "_static_names", "_abc_impl")  # set anew for every class


class FieldSpec(NamedTuple):
    """What `field` and the type annotation say about one field."""

    static: bool = False
    vector: bool = False
    low: float = -math.inf
    high: float = math.inf
    schedule: bool = False  # whether a `Decay` may stand for the number
    role: Role | None = None
    integer: bool = False
    choices: tuple[Any, ...] = ()  # the allowed values, if the annotation is a `Literal`
    ndim: int | None = None  # the most dimensions that one value of a vector has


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
    """Declare a parameter of a learner, regime or metric, with its range and how it is swept.

    Args:
        default: its value when left out. Without one, the parameter is required. A default of None
            lets a learner's `tuned` method supply the value.
        low: the least value that `simulate` accepts.
        high: the greatest value that `simulate` accepts.
        vector: whether one value is an array, so that a sequence is that value and not a sweep.
        ndim: the most dimensions that one value has, which implies `vector`. A DataArray with more
            is swept along its first ones.
        static: whether it sets shapes or control flow, so that each value needs its own
            compilation. Fields annotated `int`, `str`, `bool`, `Literal`, `Callable` or an enum are
            static already.
        schedule: whether it may be a `Decay`, which the class evaluates by calling it with the
            round.
        role: what it means, for `Select`, `Aggregating` and `tune`. A "rate" multiplies losses in
            an exponent, a "step" is the step size of gradient descent, and a "share" is the part of
            the weight that is shared out each round. A "setting" only describes the run, as the
            range of the losses does.

    Returns:
        A dataclass field, to assign to an annotated name in the body of a class.

    Example:
        >>> import regretlab as rl
        >>> class Mine(rl.Forecaster):
        ...     eta: float = rl.field(default=0.1, low=0, role="rate")
        >>> Mine().eta, Mine().field_for("rate")
        (0.1, 'eta')
    """
    if role not in (None, *get_args(Role)):
        raise unknown("role", role, get_args(Role))
    spec = FieldSpec(static, vector or ndim is not None, low, high, schedule, role, ndim=ndim)
    return dataclasses.field(default=default, metadata={"spec": spec})


# This omits `frozen_default`. With it, mypy would give an inherited `Field` the type that the
# constructor takes, and not the type that methods read.
@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Parameters:
    """The base class of learners, regimes, metrics and anything else with sweepable fields.

    Each subclass becomes a frozen dataclass and a JAX pytree. Its numeric fields are the leaves,
    and its static fields are not traced: see `field`. An instance keeps a copy of each array that
    it is given, with NaN for any masked entries.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _specs: ClassVar[dict[str, FieldSpec]]
    _traced_names: ClassVar[tuple[str, ...]]
    _static_names: ClassVar[tuple[str, ...]]
    # Attributes that state facts about a class's rule, such as its bound. A subclass that changes
    # the rule does not inherit them.
    _claims: ClassVar[tuple[str, ...]] = ()
    # Other attributes that a subclass may override without changing the rule.
    _outside_rule: ClassVar[tuple[str, ...]] = ()
    # Parts of the rule that the protocol does not define, but reads if a class has them.
    _optional: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        _refuse_bare_overrides(cls)
        _hide_methods_named_as_fields(cls)
        defines_init = "__init__" in vars(cls)
        dataclasses.dataclass(frozen=True, eq=False, kw_only=kw_only)(cls)
        if not defines_init:
            cls.__init__ = _with_spelling_hints(cls.__init__)  # type: ignore[method-assign]
        # Inherit these, so that a subclass may still be decorated with @dataclass(frozen=True).
        del cls.__setattr__, cls.__delattr__
        # Kept on the class, as cloudpickle makes a notebook's class first and fills it in later.
        cls._specs = specs = {item.name: _field_spec(cls, item) for item in dataclasses.fields(cls)}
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
        if not issubclass(cls, base) or any(
            cls._adds_attribute(name, base) for name in cls._optional
        ):
            return False
        return cls.overrides_of(base) <= {*cls._claims, *cls._outside_rule}

    @classmethod
    def overrides_of(cls, base: type) -> set[str]:
        """Return the names of a parent's methods and constants that differ in this class.

        A new default for a field does not count. A bound or fast form that this class no longer
        inherits, because it changes the rule, does count.
        """
        ignored, attributes = {*_BOOKKEEPING, *field_specs(base)}, _attributes(cls)
        return {
            name
            for name, value in _attributes(base).items()
            if name not in ignored and (name == "__call__" or not name.startswith("__"))
            if attributes[name] is not value or name in cls._specs
        }

    @classmethod
    def _adds_attribute(cls, name: str, base: type) -> bool:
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
            _store_field(self, name, getattr(self, name), spec.vector and not spec.static)

    def __setattr__(self, name: str, value: object) -> None:
        raise dataclasses.FrozenInstanceError(
            f"cannot assign to {name!r}, as {type(self).__name__} is frozen. Declare a parameter "
            f"in the class, as in `{name}: float`, and keep whatever changes in the state"
        )

    def _replace(self, **changes: object) -> Self:
        """Return a copy with some values changed, without running `__post_init__` again."""
        copy = _assemble(type(self), vars(self))
        for name, value in changes.items():
            spec = self._specs.get(name, FieldSpec())
            _store_field(copy, name, value, spec.vector and not spec.static and is_array(value))
        return copy

    def field_for(self, role: Role) -> str | None:
        """Return the name of the field with this role (see `field`), or None."""
        declared = [name for name, spec in self._specs.items() if spec.role == role]
        usual = _USUAL_NAMES.get(role, "")
        if not declared and hasattr(self, usual) and not self._specs.get(usual, FieldSpec()).role:
            return usual
        return next(iter(declared), None)

    def map_fields(self, change: Callable[["Slot", Any], Any]) -> Self:
        """Return a copy with each value, nested ones included, set to `change(slot, value)`.

        The slot has the value's `owner`, its `path` of field names, and its field's `spec`.
        """
        return _map_fields(self, change, None)

    def first_cell(self) -> Self:
        """Return a copy with each swept field cut to its first value, for tracing on the host."""

        def first(slot: Slot, value: Any) -> Any:
            is_unswept = slot.spec.static or slot.spec.vector or value is None
            return value if is_unswept else np.ravel(value)[0]

        return self.map_fields(first)

    def blaming(self, method: str) -> AbstractContextManager[None]:
        """Return a context that turns an exception into an `InputError` naming this method."""
        return blame(self, method)

    def carried(self, before: PyTree, after: PyTree, method: str) -> PyTree:
        """Return the state `after` as JAX arrays, having checked that a loop can carry it.

        Raises:
            InputError: its structure or shapes differ from those of `before`. The message names
                `method` as the cause.
        """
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


def _field_spec(cls: type, item: "dataclasses.Field[Any]") -> FieldSpec:
    """Return a field's spec. One that a subclass annotates again keeps its parent's `field`."""
    declared = (vars(base).get("__dataclass_fields__", {}).get(item.name) for base in cls.__mro__)
    spec = next((f.metadata["spec"] for f in declared if f and "spec" in f.metadata), FieldSpec())
    kind = static_kind(cls, item.name, item.type)
    if kind is None:
        return spec
    return spec._replace(static=True, integer=kind.integer, choices=kind.choices)


class Slot(NamedTuple):
    """The place of a value within nested `Parameters`."""

    owner: Parameters
    path: Path
    spec: FieldSpec
    parent: "Slot | None" = None  # the slot of the owner, if that is nested

    @property
    def label(self) -> str:
        return f"{type(self.owner).__name__}.{self.path[-1]}"


def _map_fields(root: P, change: Callable[[Slot, Any], Any], parent: Slot | None) -> P:
    path = parent.path if parent else ()

    def visit(value: Any, slot: Slot) -> Any:
        holders = Parameters if slot.spec.static else Parameters | tuple | dict
        if slot.spec.vector and isinstance(value, holders):  # all below a vector is a vector
            return jax.tree.map(lambda leaf: change(slot, leaf), value)
        if isinstance(value, Parameters):
            return _map_fields(value, change, slot)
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
    """Return every value in nested parameters, each with its slot."""
    values: list[tuple[Slot, Any]] = []
    root.map_fields(lambda slot, value: values.append((slot, value)))
    return values


def _attributes(cls: type) -> dict[str, Any]:
    """Return every attribute of a class as it was written, inherited ones included."""
    return {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}


def _withdraw_claims(cls: type[Parameters]) -> None:
    """Reset each inherited attribute in `_claims` to its default, if the class changes the rule."""
    for name in cls._claims:
        protocol = next(b for b in cls.__mro__[::-1] if name in vars(b).get("_claims", ()))
        default = vars(protocol)[name]
        origin = cls._stated_by(name)
        if name not in cls._specs and origin is not protocol and not cls._same_rule_as(origin):
            setattr(cls, name, partialmethod(default) if inspect.isfunction(default) else default)


def _with_spelling_hints(init: Callable[..., None]) -> Callable[..., None]:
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
    """Refuse a subclass that gives a field a new default without an annotation.

    A dataclass would ignore `beta = 2.0` there, and run with the parent's default.
    """
    inherited = getattr(cls, "_traced_names", ()) + getattr(cls, "_static_names", ())
    for name in inherited:
        if name in vars(cls) and name not in inspect.get_annotations(cls):
            raise InputError(
                f"{cls.__name__}.{name} needs an annotation to replace the inherited default, "
                f"as in `{name}: float = …`"
            )


def _hide_methods_named_as_fields(cls: type) -> None:
    """Stop a dataclass from taking an inherited method, such as `start`, as a field's default."""
    for name in inspect.get_annotations(cls).keys() - vars(cls).keys():
        if name not in getattr(cls, "_specs", ()) and _is_method(getattr(cls, name, None)):
            setattr(cls, name, dataclasses.MISSING)


def _is_method(value: object) -> bool:
    return inspect.isfunction(value) or isinstance(value, property)


def _flatten(node: Parameters) -> tuple[list[Any], tuple[Any, ...]]:
    values = vars(node)
    return [values[n] for n in node._traced_names], tuple(values[n] for n in node._static_names)


def _unflatten(cls: type[P], static: tuple[Any, ...], leaves: Iterable[object]) -> P:
    names = cls._static_names + cls._traced_names
    return _assemble(cls, dict(zip(names, (*static, *leaves), strict=True)))


def _assemble(cls: type[P], values: dict[str, object]) -> P:
    """Create an instance from its attributes, without running `__init__`."""
    instance = object.__new__(cls)
    vars(instance).update(values)
    return instance


def _store_field(owner: Parameters, name: str, value: Any, as_vector: bool) -> None:
    """Store a copy of a field's value, and any pandas or xarray labels that a vector has."""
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
    """Refuse two vectors, such as a prior and a table, that order the same labels differently."""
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
