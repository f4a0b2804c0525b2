"""Finds and describes what a `kind` may name: a public class, or the user's own `module:Name`."""

import inspect
import math
import re
import sys
import textwrap
import traceback
from collections.abc import Callable
from dataclasses import fields
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import regretlab
from regretlab import Decay, Expert, Forecaster, Growing, Metric, Process, Regime, Tuned
from regretlab._config.data_files import FILLED_FROM_FILE, READER_KEYS
from regretlab._protocol.convex import ConvexLearner
from regretlab._protocol.domain import Domain
from regretlab._protocol.learner import Learner
from regretlab._protocol.losses import NAMED_LOSSES, Loss
from regretlab._protocol.parameters import FieldSpec, field_specs, snake_case
from regretlab._util.errors import InputError, unknown

FORECASTERS, BANDITS, REGIMES = "forecasters", "bandit learners", "regimes"
CONVEX, METRICS = "convex learners", "metrics"
_GROUP_OF_BASE = {  # the first that fits
    Forecaster: FORECASTERS,
    ConvexLearner: CONVEX,
    Learner: BANDITS,
    Regime: REGIMES,
    Metric: METRICS,
    Domain: "domains",
    Process: "processes",
    Expert: "experts",
    Loss: "values",
}
_GROUP_WITHOUT_BASE = {Growing: "experts", Decay: "values", Tuned: "values"}
_BASES = {"Wrapper", "Bandit", "Adversary", "FastForm"}  # each method may have a default
GROUPS = tuple(_GROUP_OF_BASE.values())
_IMPORT_PATH = re.compile(r"[^\W\d][\w.-]*:[^\W\d][\w.]*")
_WIDTH = 100


def catalogue(*groups: str) -> dict[str, type]:
    """Return the class of each kind in these groups, or in all. This imports every public class."""
    classes = {snake_case(name): _find_class(name, groups) for name in dir(regretlab)}
    return {kind: cls for kind, cls in classes.items() if cls}


def _find_class(kind: str, groups: tuple[str, ...]) -> type | None:
    """Return the public class of this kind in `groups`, or None. No other class is imported."""
    for name in dir(regretlab):
        if name[0].isupper() and _normalised(name) == _normalised(kind):
            cls = getattr(regretlab, name)
            return cls if _group_of(cls) in (groups or GROUPS) else None
    return None


def _group_of(cls: object) -> str | None:
    if not isinstance(cls, type) or _is_only_to_subclass(cls):
        return None
    groups = (group for base, group in _GROUP_OF_BASE.items() if issubclass(cls, base))
    return next(groups, _GROUP_WITHOUT_BASE.get(cls))


def _is_only_to_subclass(cls: type) -> bool:
    """Return whether a class is a base: it has an abstract method, or is listed as one."""
    methods = filter(inspect.isfunction, vars(cls).values())
    return any(map(_is_abstract, methods)) or cls in _GROUP_OF_BASE or cls.__name__ in _BASES


def _is_abstract(method: Callable[..., object]) -> bool:
    raises = "NotImplementedError" in method.__code__.co_names
    return raises or getattr(method, "__isabstractmethod__", False)


def is_kind(kind: str, *groups: str) -> bool:
    return _find_class(kind, groups) is not None


def is_import_path(text: str) -> bool:
    return bool(_IMPORT_PATH.fullmatch(text))


def public_class(kind: str, *groups: str) -> type:
    """Return the public class that a kind names, ignoring case, underscores, hyphens and spaces."""
    if cls := _find_class(kind, groups):
        return cls
    if "." in kind:
        path = ":".join(kind.rsplit(".", 1))
        raise InputError(f"unknown kind {kind!r}. A class of your own takes a colon: {path!r}")
    raise unknown("kind", kind, catalogue(*groups))


def keys_of(cls: type) -> dict[str, inspect.Parameter]:
    """Return the parameters of a class's constructor, in the order of its fields."""
    parameters = inspect.signature(cls).parameters
    return {item.name: parameters[item.name] for item in fields(cls) if item.name in parameters}


def imported(path: str, folder: Path) -> Any:
    """Import the object that `module:Name` names. A module in `folder` hides an installed one."""
    module_name, _, name = path.partition(":")
    module = _import_beside(module_name.removesuffix(".py"), folder.resolve())
    try:
        return attrgetter(name)(module)
    except AttributeError:
        public = (known for known in vars(module) if not known.startswith("_"))
        defined = [known for known in public if not inspect.ismodule(vars(module)[known])]
        origin = getattr(module, "__file__", None) or module_name
        raise InputError(f"{origin}: {unknown('name', name, defined)}") from None


def _import_beside(name: str, folder: Path) -> ModuleType:
    sys.path.insert(0, str(folder))
    try:
        return import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module {name!r} in {folder}, or installed") from None
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if Path(frame.filename).parent == folder]
        place = (
            f" at {Path(user_frames[-1].filename).name}, line {user_frames[-1].lineno}"
            if user_frames
            else ""
        )
        raise InputError(
            f"importing {name} failed{place}: {type(error).__name__}: {error}"
        ) from error
    finally:
        # At the end of the path, the folder serves the module's later imports but hides no library.
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _normalised(kind: str) -> str:
    return re.sub(r"[\s_-]", "", kind).lower()


def overview() -> str:
    """Return the text that lists every kind, with its purpose and its keys."""
    indent = max(map(len, catalogue())) + 4
    lines = []
    for group in GROUPS:
        lines.append(f"{group.capitalize()}:")
        for kind, cls in sorted(catalogue(group).items()):
            purpose = (inspect.getdoc(cls) or "").partition("\n")[0]
            lines.append(_wrapped(f"  {kind}".ljust(indent), purpose))
            if keys := [*_file_keys(cls)[:2], *keys_of(cls)]:
                lines.append(_wrapped(" " * indent, f"keys: {', '.join(keys)}"))
        lines.append("")
    lines.append(f"Losses by name: {', '.join(NAMED_LOSSES)}")
    lines.append('Your own class: kind = "mymodule:Mine"')
    lines.append("For one kind in full: regretlab list KIND")
    return "\n".join(lines)


def explanation(kind: str) -> str:
    """Return the text that describes one kind: its docstring, and the rules for its keys."""
    cls = public_class(kind)
    lines = [f'kind = "{snake_case(cls.__name__)}"    (rl.{cls.__name__} in Python)', ""]
    lines += [inspect.getdoc(cls) or "", ""]
    specs, parameters = field_specs(cls), keys_of(cls)
    lines.append("Keys:" if parameters else "It has no keys.")
    indent = max(map(len, parameters), default=0) + 4
    for name, parameter in parameters.items():
        lines.append(f"  {name}".ljust(indent) + _rules_text(specs[name], parameter.default))
    if keys := _file_keys(cls):
        lines += ["", _wrapped("To read a file: ", ", ".join(keys))]
    return "\n".join(lines)


def _rules_text(spec: FieldSpec, default: object) -> str:
    if default is inspect.Parameter.empty:
        rules = ["required"]
    else:
        rules = ["optional" if default is None else f"{default!r} by default"]
    if spec.high < math.inf:
        rules.append(f"from {spec.low:g} to {spec.high:g}")
    elif spec.low > -math.inf:
        rules.append(f"at least {spec.low:g}")
    if spec.vector:
        rules.append("a list is one value, not a sweep")
    if spec.schedule:
        rules.append("may be a decay")
    return "; ".join(rules)


def _file_keys(cls: type) -> list[str]:
    if cls not in FILLED_FROM_FILE:
        return []
    return [READER_KEYS[0], *FILLED_FROM_FILE[cls][1], *READER_KEYS[1:]]


def _wrapped(lead: str, text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead))
