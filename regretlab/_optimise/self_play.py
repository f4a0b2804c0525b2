"""`self_play`, which runs as a sweep whose learner is two players and whose regime is a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from regretlab._learners.forecasters.optimistic_hedge import OptimisticHedge
from regretlab._maths.value import Numeric, Vector
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.learner import Learner
from regretlab._protocol.parameters import field
from regretlab._protocol.rates import Decay
from regretlab._protocol.regime import Regime
from regretlab._protocol.setting import Setting
from regretlab._sweep.simulate import simulate
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import usual_settings

_MOST_RATE_PRODUCT = 2 / 3  # the largest β_row·β_column·width² for which the optimistic bound holds


@dataclass(frozen=True, kw_only=True)
class _GameSetting(Setting):
    columns: int


class MatrixGame(Regime):
    matrix: Vector = field(vector=True)
    loss_range: Any = field(static=True, vector=True)

    feedback_kinds: ClassVar[tuple[str, ...]] = ("self-play",)
    keeps_range: ClassVar[bool] = True

    def setting_for(self, rounds: int) -> Setting:
        rows, columns = self.matrix.shape
        return _GameSetting(
            rounds=rounds, experts=rows, columns=columns, loss_range=self.loss_range
        )


class Players(Learner):
    """Two forecasters as one learner. Its regret is the sum of theirs: t times the duality gap."""

    row: Forecaster
    column: Forecaster

    feedback_kind: ClassVar[str] = "self-play"

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        rows, columns = _player_settings(setting)
        alone = self.row.bound(rows, t) + self.column.bound(columns, t)
        return np.fmin(alone, self._optimistic_bound(rows, columns))

    def _optimistic_bound(self, rows: Setting, columns: Setting) -> Numeric:
        """Return two optimistic players' constant bound (Rakhlin and Sridharan, 2013), or NaN."""
        rates = [
            player.beta
            for player in (self.row, self.column)
            if isinstance(player, OptimisticHedge) and player._same_rule_as(OptimisticHedge)
            if not isinstance(player.beta, Decay)
        ]
        if len(rates) < 2:
            return np.nan
        cost = np.log(rows.experts) / rates[0] + np.log(columns.experts) / rates[1]
        steady = rates[0] * rates[1] * rows.width**2 <= _MOST_RATE_PRODUCT
        return np.where(steady, cost + sum(rates) * rows.width**2 / 4, np.nan)

    def for_setting(self, setting: Setting) -> Self:
        rows, columns = _player_settings(setting)
        return self._replace(
            row=self.row.for_setting(rows), column=self.column.for_setting(columns)
        )


@usual_settings()
def self_play(
    row: Forecaster,
    column: Forecaster,
    matrix: ArrayLike,
    *,
    rounds: int | Sequence[int],
    checkpoints: int | Sequence[int] | str = 64,
    loss_range: tuple[float, float] = (0, 1),
) -> xr.Dataset:
    """Let two forecasters play a zero-sum game. Their average weights approach an equilibrium.

    Each sees the loss of every strategy against the other's weights, so nothing is random.
    Parameters are swept and tuned as in `simulate`.

    Args:
        row: the forecaster that picks a row, and wants the entry to be small.
        column: the forecaster that picks a column, and wants the entry to be large.
        matrix: [rows, columns], the row player's loss. A DataFrame names the strategies.
        rounds: the horizon. A sequence retunes for each, and reports final values only.
        checkpoints: the rounds `t` to report, as in `simulate`; up to 64 of them by default.
        loss_range: the interval that the entries lie in; (0, 1) by default.

    Returns:
        A Dataset over (parameters…, t). The game's value lies between `lower_value` and
        `upper_value`, and `gap` is their difference, at most `gap_bound`. `regret` is
        `row_regret` + `column_regret`, at most `bound`. `row_average` and `column_average` are the
        strategies that earn those values; `row_weights` and `column_weights` those of round t.

    Raises:
        InputError: a player is not a forecaster, or an entry is outside `loss_range`.

    Example:
        >>> import regretlab as rl
        >>> game = rl.self_play(rl.Hedge(), rl.Hedge(), [[1, 0], [0, 0.5]], rounds=1000).isel(t=-1)
        >>> bool(game.lower_value <= 1 / 3 <= game.upper_value)
        True
    """
    for name, player in {"row": row, "column": column}.items():
        _check_player(name, player)
    game = _checked_game(matrix, loss_range)
    result = simulate(Players(row, column), game, rounds=rounds, checkpoints=checkpoints)
    result = result.squeeze("seed", drop=True)
    result = result.drop_vars(["tracking_regret", "tracking_bound", "budget"])
    played = result["t" if "t" in result.dims else "rounds"]
    result["gap_bound"] = (result.bound / played).assign_attrs(
        result.bound.attrs, long_name="bound"
    )
    for name in ("tracking_bound_reason", "generator", "experts"):
        result.attrs.pop(name, None)
    rows, columns = game.matrix.shape
    return result.assign_coords(
        row=_strategy_names(matrix, "index", rows),
        column=_strategy_names(matrix, "columns", columns),
    )


def _player_settings(setting: Setting) -> tuple[Setting, Setting]:
    return setting, replace(setting, experts=cast(_GameSetting, setting).columns)


def _check_player(name: str, player: object) -> None:
    if isinstance(player, type):
        raise InputError(f"{name} is the class {player.__name__}: call it, as in Hedge()")
    if not isinstance(player, Forecaster):
        raise InputError(
            f"{name} must be a forecaster that sees every loss, such as Hedge(), "
            f"not {type(player).__name__}"
        )


def _checked_game(matrix: Any, loss_range: tuple[float, float]) -> MatrixGame:
    if (ends := Setting.checked_range(loss_range)) is None:
        raise InputError("self_play needs a loss_range")
    entries = np.asarray(MatrixGame(matrix, ends).matrix, float)
    if entries.ndim != 2 or not entries.size:
        raise InputError(f"matrix must have shape [rows, columns], not {entries.shape}")
    if (outside := np.argwhere(~((entries >= ends[0]) & (entries <= ends[1])))).size:
        i, j = outside[0]
        raise InputError(
            f"matrix[{i}, {j}] is {entries[i, j]:.15g}, outside loss_range "
            f"[{ends[0]:g}, {ends[1]:g}]"
        )
    return MatrixGame(entries, ends)


def _strategy_names(matrix: ArrayLike, axis: str, count: int) -> np.ndarray:
    return np.asarray(getattr(matrix, axis)) if hasattr(matrix, "columns") else np.arange(count)
