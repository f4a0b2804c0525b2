"""Chooses a forecaster's free parameters, their unconstrained coordinates and starting points."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from regretlab._protocol.learner import Learner
from regretlab._protocol.parameters import FieldSpec, P, Path, Slot, list_values
from regretlab._protocol.setting import Setting
from regretlab._sweep.names import parameter_names
from regretlab._sweep.sweep import Sweep
from regretlab._util.errors import InputError

_MOST_LOGIT, _MOST_LOG = 30, 200  # so that a value never rounds to an end of its range
_NO_LIMIT = 1e100  # a limit this large only guards against overflow
_REACH = 3.0  # starts lie this far from a single value, in its coordinate: a factor of 20


class Coordinate(NamedTuple):
    """A map from a real z onto (low, high), where z is a logit, a logarithm or a multiple."""

    low: float
    high: float
    unit: float = 1.0  # the value at z = 1, when the interval is the whole line

    @classmethod
    def of(cls, spec: FieldSpec, values: np.ndarray) -> "Coordinate":
        """Return the coordinate for a field.

        If it declares no range, it keeps the sign that all of `values` share.
        """
        low = spec.low if spec.low > -_NO_LIMIT else -math.inf
        high = spec.high if spec.high < _NO_LIMIT else math.inf
        if math.isfinite(low) or math.isfinite(high):
            return cls(low, high)
        if (values > 0).all():
            return cls(0.0, math.inf)
        if (values < 0).all():
            return cls(-math.inf, 0.0)
        return cls(-math.inf, math.inf, np.abs(values[np.isfinite(values)]).max(initial=0) or 1.0)

    def value(self, z: np.ndarray) -> np.ndarray:
        if self._finite_ends == 2:
            return self.low + (self.high - self.low) * expit(self.clipped(z))
        if self._finite_ends == 1:
            return self._end + self._side * np.exp(self.clipped(z))
        return self.unit * z

    def slope(self, z: np.ndarray) -> np.ndarray:
        """Return the derivative of `value` at z."""
        if self._finite_ends == 2:
            return (self.high - self.low) * expit(self.clipped(z)) * expit(-self.clipped(z))
        if self._finite_ends == 1:
            return self._side * np.exp(self.clipped(z))
        return np.full(np.shape(z), self.unit)

    def position(self, value: np.ndarray) -> np.ndarray:
        """Return the z that maps to `value`, which is infinite at an end of the range."""
        if self._finite_ends == 2:
            return logit((value - self.low) / (self.high - self.low))
        if self._finite_ends == 1:
            with np.errstate(divide="ignore"):
                return np.log(self._side * (value - self._end))
        return value / self.unit

    def clipped(self, z: np.ndarray) -> np.ndarray:
        most = (math.inf, _MOST_LOG, _MOST_LOGIT)[self._finite_ends]
        return np.clip(z, -most, most)

    @property
    def _finite_ends(self) -> int:
        return math.isfinite(self.low) + math.isfinite(self.high)

    @property
    def _end(self) -> float:
        return self.low if math.isfinite(self.low) else self.high

    @property
    def _side(self) -> int:
        return 1 if math.isfinite(self.low) else -1


class NothingToTune(InputError):
    pass


class Free(NamedTuple):
    """A parameter that is being tuned."""

    name: str
    slot: Slot
    coordinate: Coordinate
    centre: float  # the starts lie within `reach` of this, in the coordinate
    reach: float


def with_placeholders(forecaster: P) -> P:
    """Mark as free each None that theory cannot fill, by making it a list of one value."""

    def fill(slot: Slot, value: Any) -> Any:
        if value is not None or slot.spec.static or slot.spec.vector:
            return value
        owner = type(slot.owner)
        has_theory = getattr(owner, "tuned", Learner.tuned) is not Learner.tuned
        optional = owner.__dataclass_fields__[slot.path[-1]].default is None
        if optional and has_theory:
            return None
        return [float(Coordinate.of(slot.spec, np.ones(1)).value(np.zeros(())))]

    return forecaster.map_fields(fill)


def free_parameters(sweep: Sweep) -> list[Free]:
    """Return the parameters to tune: those left out for theory to fill, or given a sequence."""
    given, panel = sweep.pair.forecaster, sweep.panels[0]
    left_out = _filled_by_theory(given, panel.learner, panel.setting)
    listed = {one.path[1 : -1 if one.multiple else None] for one in sweep.swept}
    tunable = [item for item in numbers(panel.learner) if item[0].path in left_out | listed]
    if not tunable:
        raise NothingToTune(_nothing_to_tune_message(given))
    free = []
    names = parameter_names([slot for slot, _ in tunable])
    for name, (slot, values) in zip(names, tunable, strict=True):
        coordinate = Coordinate.of(slot.spec, values)
        positions = _finite_positions(coordinate.position(values), panel.setting.rounds)
        low, high = positions.min(), positions.max()
        reach = (high - low) / 2 if slot.path in listed and high > low else _REACH
        free.append(Free(name, slot, coordinate, (low + high) / 2, reach))
    return free


def starting_points(free: Sequence[Free], starts: int) -> np.ndarray:
    """Return the starts [parameters, starts]: the centre, then an even Kronecker sequence."""
    ratio = 2.0
    for _ in range(50):  # the root of x^(d+1) = x + 1, which for d = 1 is the golden ratio
        ratio = (1 + ratio) ** (1 / (len(free) + 1))
    steps = -np.outer(ratio ** -np.arange(1.0, len(free) + 1), np.arange(starts))
    offsets = 2 * ((0.5 + steps) % 1) - 1
    return np.array([p.centre + p.reach * row for p, row in zip(free, offsets, strict=True)])


def theory_values(learner: Learner, free: Sequence[Free], setting: Setting) -> dict[Path, float]:
    """Return the value that theory would give each free parameter, for those that it covers."""
    paths = [p.slot.path for p in free if isinstance(p.slot.owner, Learner)]
    try:
        with learner.blaming("for_setting"):
            tuned = with_values(learner, dict.fromkeys(paths)).for_setting(setting)
    except InputError:  # the user listed values, so a setting without a theory is no fault
        return {}
    return {slot.path: value.item() for slot, value in numbers(tuned) if slot.path in paths}


def numbers(learner: Learner) -> list[tuple[Slot, np.ndarray]]:
    """Return the slot and value of each continuous parameter that has a value."""
    return [
        (slot, np.asarray(value))
        for slot, value in list_values(learner)
        if not (slot.spec.static or slot.spec.vector or value is None)
    ]


def with_values(root: P, values: Mapping[Path, object]) -> P:
    """Return a copy of nested parameters, with the value at each path replaced."""
    for path, value in values.items():
        root = _with_value(root, path, value)
    return root


def _with_value(node: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(node, list | tuple):
        return tuple(
            _with_value(x, rest, value) if i == int(step) else x for i, x in enumerate(node)
        )
    return node._replace(**{step: _with_value(getattr(node, step), rest, value)})


def _filled_by_theory(given: Learner, resolved: Learner, setting: Setting) -> set[Path]:
    """Return the paths of the parameters that were left out and that theory tuned.

    A default that is not a choice is excluded. A horizon, for example, is just that of the run.
    """
    paths = {slot.path for slot, value in list_values(given) if value is None}
    paths &= {slot.path for slot, _ in numbers(resolved)}
    for slot, _ in list_values(with_values(resolved, dict.fromkeys(paths))):
        if slot.spec.role == "setting":
            paths.discard(slot.path)
        elif slot.path in paths and isinstance(slot.owner, Learner):
            with suppress(InputError):  # a wrapper may have tuned it for another setting
                if slot.path[-1] not in slot.owner.tuned(setting):
                    paths.remove(slot.path)
    return paths


def _finite_positions(positions: np.ndarray, rounds: int) -> np.ndarray:
    """Replace the infinite coordinate of a value such as α = 0 by that of about 1/rounds."""
    far = math.log(rounds + 1)
    return np.nan_to_num(positions, neginf=-far, posinf=far)


def _nothing_to_tune_message(learner: Learner) -> str:
    name = type(learner).__name__
    if fixed := parameter_names([slot for slot, _ in numbers(learner)]):
        return (
            f"{name} has nothing to tune, as you fixed {', '.join(fixed)}: leave a parameter out, "
            "or give it a list of values to start among, such as [0.1, 1]"
        )
    return f"{name} has nothing to tune: no continuous parameter is left to theory or given a list"
