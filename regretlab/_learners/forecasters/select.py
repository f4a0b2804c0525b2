"""Choosing a forecaster's parameters online."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import (
    Decay,
    Feedback,
    Forecaster,
    InputError,
    NoBound,
    Setting,
    Tuned,
    View,
    Wrapper,
    field,
)
from regretlab._learners.forecasters.guards import cap_infinite, without_rounding
from regretlab._maths.value import Number, Numeric, State
from regretlab._maths.weights import above_least, normalised

MOST_MEMBERS = 100_000
_MULTIPLES = 2.0 ** np.arange(-10, 11)
_SHARES = np.array([0, 1e-4, 1e-3, 1e-2, 1e-1])


class SelectState(NamedTuple):
    members: State  # each leaf has a first axis over the grid
    lag: jax.Array  # [members], each total loss less the leader's


class Select(Forecaster):
    """Runs a forecaster at every point of a grid, and plays the one that has lost least so far.

    Each member of the grid learns as it would alone. Where there is advice, it is judged by the
    loss of its own prediction. Under late feedback that is the loss of what it played at the time.
    Members that tie are averaged. The R package opera calibrates its rules in this way.

    Attributes:
        forecaster: the rule to run. Every combination of the sequences among its parameters is a
            member of the grid. DataArrays that share their dimension move together, as `sobol`'s
            do. A rate that is left out gets 2⁻¹⁰, 2⁻⁹, …, 2¹⁰ times its tuned value, which follows
            the regime's loss range and horizon. A share that is left out gets 0, 10⁻⁴, 10⁻³, 10⁻²
            and 10⁻¹.
    """

    forecaster: Any = field(vector=True)

    knows_sleepers = True  # `play` passes on any weight that a member leaves on a sleeper
    reads_played_state = True

    def __post_init__(self) -> None:
        if not isinstance(self.forecaster, Forecaster):
            raise InputError(
                "Select needs a full-information forecaster such as Hedge(), "
                f"not {self.forecaster!r:.80}"
            )
        object.__setattr__(self, "forecaster", self.forecaster.map_fields(_check_value))
        super().__post_init__()

    @property
    def on_simplex(self) -> bool:  # type: ignore[override]
        return self.forecaster.on_simplex

    @property
    def learns_from(self) -> str:  # type: ignore[override]
        return self.forecaster.learns_from

    @property
    def predicts_mean(self) -> bool:
        return self.forecaster.predicts_mean and type(self).mix_advice is Select.mix_advice

    def init(self, experts: int) -> SelectState:
        members, lag = self._map_members(lambda member: (member.init(experts), jnp.zeros(())))
        return SelectState(members, lag)

    def play(self, state: SelectState, view: View) -> jax.Array:
        plays = self._map_members(lambda f, member_state: f.play(member_state, view), state.members)
        if view.awake is None:
            return _mean_of_leaders(state, plays)
        # Any member's weight on a sleeper is passed on for the game to refuse, leader or not.
        return jnp.where(view.awake, _mean_of_leaders(state, plays), jnp.abs(plays).max(axis=0))

    def mix_advice(self, state: SelectState, view: View, weights: jax.Array) -> jax.Array:
        def departure(member: Forecaster, member_state: State) -> jax.Array:
            played = member.play(member_state, view)
            return member.mix_advice(member_state, view, played) - (played * view.advice).sum()

        mean = super().mix_advice(state, view, weights)
        if self.forecaster.predicts_mean:
            return mean
        return mean + _mean_of_leaders(state, self._map_members(departure, state.members))

    def learn(self, state: SelectState, feedback: Feedback) -> SelectState:
        def learn(
            member: Forecaster, member_state: State, played_state: State = None
        ) -> tuple[State, jax.Array]:
            played_state = member_state if played_state is None else played_state
            member_feedback = member.feedback_for(
                played_state, feedback.view, feedback.losses, feedback.outcome
            )
            return member.learn(
                member_state,
                member_feedback._replace(losses=member_feedback.losses.astype(state.lag.dtype)),
            ), member_feedback.paid

        played = self.played_state(state, feedback)
        late = () if played is state else (played.members,)
        return _next_state(state, *self._map_members(learn, state.members, *late))

    def log_weights(self, state: SelectState) -> jax.Array:
        if not self.on_simplex:
            return jnp.log(self.weights(state))
        return _log_mean_of_leaders(
            state,
            self._map_members(lambda f, member_state: f.log_weights(member_state), state.members),
        )

    def observe(self, state: SelectState) -> dict[str, Numeric]:
        """Return the leading member's quantities, with its rate if that is a number.

        Members that tie are averaged.
        """

        def observe_member(member: Wrapper, member_state: State) -> dict[str, jax.Array]:
            inner = member.forecaster
            rate = getattr(inner, inner.field_for("rate") or inner.field_for("step") or "", None)
            quantities = {} if rate is None or isinstance(rate, Decay) else {"rate": rate}
            return {
                k: jnp.asarray(x, float)
                for k, x in (quantities | inner.observe(member_state)).items()
            }

        return {
            k: _mean_of_leaders(state, x)
            for k, x in self._map_members(observe_member, state.members).items()
        }

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        raise NoBound("Select follows the best member so far, which carries no guarantee")

    def for_setting(self, setting: Setting) -> Self:
        grid = _arrange_grid(self.forecaster.map_fields(_default_grid))
        members = math.prod(_grid_shape(grid))
        if members == 1:
            raise InputError(
                "Select has nothing to choose between: give a parameter several values or leave "
                "it out, as in Select(Hedge([0.1, 1, 10])) or Select(Hedge())"
            )
        if members > MOST_MEMBERS:
            raise InputError(f"Select's grid has {members:,} points; the limit is {MOST_MEMBERS:,}")
        if setting.mean_range is None or setting.noise is None:
            return self.with_tuning(setting, forecaster=grid.for_setting(setting))
        return self._for_gaussian_cells(grid, setting, setting.noise, *setting.mean_range)

    def _for_gaussian_cells(self, grid: Forecaster, setting: Setting, *numbers: Numeric) -> Any:
        """Tune the grid once for each noise and range of means that the cells of a sweep have."""
        by_cell = np.stack(np.broadcast_arrays(*numbers), axis=-1)
        distinct, index = np.unique(by_cell.reshape(-1, len(numbers)), axis=0, return_inverse=True)
        grids = [
            grid.for_setting(replace(setting, noise=noise, mean_range=(least, greatest)))
            for noise, least, greatest in distinct
        ]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *grids)
        if all((leaves == leaves[:1]).all() for leaves in jax.tree.leaves(stacked)):
            return self.with_tuning(setting, forecaster=grids[0])
        if type(self) is not Select:
            raise InputError(
                f"{type(self).__name__}'s grid would differ between the cells of this sweep: "
                "give its rates as numbers, or run each scale of the losses by itself"
            )
        grid_index = index.reshape(by_cell.shape[:-1]).astype(float)
        return _SelectByCell(self.forecaster, grid_index)._replace(forecaster=stacked)

    def _grid(self) -> Forecaster:
        return _arrange_grid(self.forecaster)

    def _map_members(self, function: Callable[..., Any], *states: State) -> Any:
        """Return `function(member, *its states)` for every member, stacked along a first axis."""
        grid = self._grid()
        shape = _grid_shape(grid)

        def at_point(index: jax.Array, *member_states: State) -> Any:
            def pick(slot: Any, value: Any) -> Any:
                if not _is_number(slot, value):
                    return value
                if np.size(value) == 1:
                    return jnp.reshape(value, ())
                return jnp.broadcast_to(value, shape).ravel()[index]

            return function(Wrapper(grid.map_fields(pick)), *member_states)

        return jax.vmap(at_point)(jnp.arange(math.prod(shape)), *states)


class _SelectByCell(Select):
    """A `Select` whose grid differs between the cells of a sweep.

    Each of the forecaster's values has a first axis over the grids, and `grid_index` picks a
    cell's.
    """

    grid_index: Number = field(default=None, role="setting")

    def _grid(self) -> Forecaster:
        index = self.grid_index.astype(int)
        return jax.tree.map(lambda grids: jnp.asarray(grids)[index], self.forecaster)

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return Select.bound(self, setting, t)


def _next_state(state: SelectState, members: State, paid: jax.Array) -> SelectState:
    """Add each member's loss to its lag, ignoring differences that are only rounding error.

    Otherwise rounding could break a tie, and a change of units could change the leader.
    """
    behind = without_rounding(above_least(paid), cap_infinite(paid))
    return SelectState(members, above_least(state.lag + behind))


def _mean_of_leaders(state: SelectState, values: jax.Array) -> jax.Array:
    shares = normalised((state.lag == 0).astype(values.dtype))
    shares = shares.reshape(-1, *(1,) * (values.ndim - 1))
    return jnp.where(shares > 0, shares * values, 0).sum(axis=0)


def _log_mean_of_leaders(state: SelectState, logs: jax.Array) -> jax.Array:
    leads = state.lag == 0
    total = jax.nn.logsumexp(jnp.where(leads[:, None], logs, -jnp.inf), axis=0)
    return total - jnp.log(leads.astype(logs.dtype).sum())


def _is_number(slot: Any, value: Any) -> bool:
    return not (slot.spec.static or slot.spec.vector or value is None)


def _numeric_values(forecaster: Forecaster) -> dict[tuple[str, ...], Any]:
    """Return a forecaster's numeric values by their paths."""
    values: list[Any] = []
    forecaster.map_fields(lambda slot, value: values.append((slot, value)))
    return {slot.path: value for slot, value in values if _is_number(slot, value)}


def _grid_shape(grid: Forecaster) -> tuple[int, ...]:
    return np.broadcast_shapes(*map(np.shape, _numeric_values(grid).values()))


def _arrange_grid(forecaster: Forecaster) -> Forecaster:
    """Put each flat sequence along an axis, as the host's hooks expect the cells to be.

    DataArrays with one dimension share an axis, and any other sequence has its own.
    """
    flat = {
        path: value for path, value in _numeric_values(forecaster).items() if np.ndim(value) == 1
    }
    axis_of = {path: getattr(value, "dims", [path])[0] for path, value in flat.items()}
    first_along: dict[Any, Any] = {}
    for path, axis in axis_of.items():
        first, value = first_along.setdefault(axis, path), flat[path]
        if first != path and not flat[first][axis].variable.equals(value[axis].variable):
            raise InputError(
                f"Select: {first[-1]} and {path[-1]} move together along {axis!r}, but their "
                "lengths or coordinates differ"
            )

    def place(slot: Any, value: Any) -> Any:
        if slot.path not in axis_of:
            return value
        shape = [-1 if axis == axis_of[slot.path] else 1 for axis in (*first_along, None)]
        return getattr(value, "values", value).reshape(shape)

    return forecaster.map_fields(place)


def _default_grid(slot: Any, value: Any) -> Any:
    """Return the grid for a parameter that was left out, or else the value that was given."""
    name, spec = slot.path[-1], slot.spec
    if value is not None or spec.static or spec.vector:
        return value
    if name == slot.owner.field_for("share") and spec.high == 1:
        return _SHARES
    # Beside a rate, other parameters describe the losses and keep their tuned values.
    rates = {slot.owner.field_for("rate"), slot.owner.field_for("step")} - {None}
    is_rate = name in rates or not rates
    return Tuned(_MULTIPLES) if is_rate and spec.low >= 0 else None


def _check_value(slot: Any, value: Any) -> Any:
    """Check one value of the grid, which `simulate` takes for data and so does not check."""
    spec, label = slot.spec, f"Select: {slot.label}"
    if isinstance(slot.owner, Decay) and not slot.parent.spec.schedule:
        raise InputError(f"Select: {slot.path[-2]} must be a number, and cannot be a Decay")
    if spec.static and not spec.vector and np.ndim(value):
        raise InputError(f"{label} sets the shape of a run, so it takes one value")
    if spec.choices and value is not None and value not in spec.choices:
        raise InputError.unknown(slot.path[-1], value, spec.choices)
    if spec.static:
        return tuple(np.asarray(value).tolist()) if np.ndim(value) else value
    if value is None or isinstance(value, jax.core.Tracer):
        return value
    try:
        numbers = np.asarray(value, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if not numbers.size or (numbers.ndim > 1 and not spec.vector):
        raise InputError(f"{label} must be a number or a flat list of numbers, not {value!r:.80}")
    if (outside := numbers[~((numbers >= spec.low) & (numbers <= spec.high))]).size:
        raise InputError(f"{label} must be in [{spec.low:g}, {spec.high:g}], not {outside[0]:g}")
    is_labelled = getattr(value, "dims", ()) and not spec.vector
    return value.astype(float) if is_labelled else numbers
