"""Two forecasters play a zero-sum matrix game, each fed its losses against the other's weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from regretlab._games.full_information import Carry, FullInformation
from regretlab._games.scored import ILLEGAL_MOVE, ScoredGame
from regretlab._protocol.regime import Round


class Side(NamedTuple):
    """One player's part of the carry."""

    carry: Carry  # of the player's full-information game
    played: jax.Array  # [strategies], the sum of its weights so far


Sides = tuple[Side, Side]  # the row player's, then the column player's


class ZeroSum(ScoredGame):
    """Self-play, run as one full-information game for each player.

    `learner` has the forecasters `row` and `column`, and `regime` has a `matrix` and its
    `loss_range`.
    """

    regime: Any

    labels = ScoredGame.labels | {
        "gap": ((), "duality gap"),
        "lower_value": ((), "lower bound on the game's value"),
        "upper_value": ((), "upper bound on the game's value"),
        "row_regret": ((), "row player's regret"),
        "column_regret": ((), "column player's regret"),
        "row_weights": (("row",), "row player's weight"),
        "column_weights": (("column",), "column player's weight"),
        "row_average": (("row",), "row player's average weight"),
        "column_average": (("column",), "column player's average weight"),
    }

    def start(self) -> tuple[None, Sides]:
        row, column = (Side(game.start()[1], jnp.zeros(game.experts)) for game in self._games())
        return None, (row, column)

    def draw(self, memory: None, t: jax.Array) -> tuple[None, Any]:
        return None, None

    def play(self, carry: Sides, data: None, t: jax.Array) -> Sides:
        weights = self._weights(carry, t)
        turns = zip(self._games(), carry, weights, self._rounds(*weights), strict=True)
        row, column = (
            Side(game.play(side.carry, losses, t), side.played + played)
            for game, side, played, losses in turns
        )
        return row, column

    def measure(self, carry: Sides, data: None, t: jax.Array) -> dict[str, jax.Array]:
        x, y = self._weights(carry, t)
        turns = zip(self._games(), carry, self._rounds(x, y), strict=True)
        row, column = (game.measure(side.carry, losses, t) for game, side, losses in turns)
        mean_x, mean_y = (carry[0].played + x) / t, (carry[1].played + y) / t
        lower, upper = (self.regime.matrix @ mean_y).min(), (mean_x @ self.regime.matrix).max()
        return {
            "loss": jnp.where(column["loss"] == ILLEGAL_MOVE, ILLEGAL_MOVE, row["loss"]),
            "regret": row["regret"] + column["regret"],
            "tracking_regret": row["tracking_regret"] + column["tracking_regret"],
            "gap": upper - lower,
            "lower_value": lower,
            "upper_value": upper,
            "row_regret": row["regret"],
            "column_regret": column["regret"],
            "row_weights": x,
            "column_weights": y,
            "row_average": mean_x,
            "column_average": mean_y,
        }

    def _games(self) -> list[FullInformation]:
        players: list[Any] = [self.learner.row, self.learner.column]
        return [
            FullInformation(**vars(self))._replace(
                learner=player, name=type(player).__name__, experts=count
            )
            for player, count in zip(players, self.regime.matrix.shape, strict=True)
        ]

    def _weights(self, carry: Sides, t: jax.Array) -> list[jax.Array]:
        return [
            game.move(side.carry.state, Round(jnp.zeros(game.experts)), t).weights
            for game, side in zip(self._games(), carry, strict=True)
        ]

    def _rounds(self, x: jax.Array, y: jax.Array) -> tuple[Round, Round]:
        """Return both players' losses. The column's are the row's, reflected within the range."""
        matrix = self.regime.matrix
        return Round(matrix @ y), Round(sum(self.regime.loss_range) - x @ matrix)
