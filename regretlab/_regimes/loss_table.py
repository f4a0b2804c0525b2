"""A given table of losses."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Regime, Round, Setting, field
from regretlab._maths.value import Vector
from regretlab._regimes import tabular


class LossTable(Regime):
    """A given table of losses, with one row for each round.

    Attributes:
        losses: a table [rounds, experts] that every seed meets; or [runs, rounds, experts], of
            which seed s plays run s. +∞ is allowed, but leaves no bounds. NaN is allowed only where
            an expert sleeps.
        loss_range: the interval that tuning and bounds assume. By default it is the range of the
            table, or [0, 1] if the losses lie in that and span nine tenths of it.
        awake: booleans shaped like `losses`, false where an expert sleeps.
        names: the experts' names; by default a DataFrame's columns.

    Example:
        >>> import regretlab as rl
        >>> table = rl.LossTable([[0, 1], [1, 0]])
        >>> rl.simulate(rl.FollowTheLeader(), table, seeds=1).loss.sel(t=2).item()
        1.5
    """

    losses: Vector = field(vector=True)
    loss_range: Any = field(default=None, static=True, vector=True)
    awake: Vector = field(default=None, vector=True)
    names: Any = field(default=None, static=True, vector=True)

    keeps_range = True

    def __post_init__(self) -> None:
        if self.names is None:
            object.__setattr__(self, "names", tabular.column_names(self.losses))
        tabular.check_paired({"LossTable.losses": self.losses, "awake": self.awake})
        super().__post_init__()

    def most_rounds(self) -> int:
        tabular.check_table("LossTable.losses", self.losses, self.names)
        return self.losses.shape[-2]

    def most_runs(self) -> int | None:
        return len(self.losses) if self.losses.ndim == 3 else None

    def setting_for(self, rounds: int) -> Setting:
        losses, awake = self.losses[..., :rounds, :], None
        unusable = ~(losses > -np.inf)
        if self.awake is not None:
            awake = tabular.checked_awake("LossTable", self.awake, self.losses.shape)
            awake = awake[..., :rounds, :]
            unusable &= awake
        tabular.refuse_any(unusable, "LossTable.losses is NaN or −∞ in {}", self.names)
        return Setting(
            rounds=rounds,
            experts=losses.shape[-1],
            names=self.names,
            sleepers=awake is not None,
            binary=awake is None and bool(((losses == 0) | (losses == 1)).all()),
            **tabular.table_range(losses, awake, self.loss_range, self.names),
        )

    def draw(self, memory: None, key: jax.Array, t: jax.Array) -> tuple[None, Round]:
        by_run = self.losses.ndim == 3
        losses = tabular.row_at(self.losses, t, by_run).astype(float)
        if self.awake is None:
            return None, Round(losses)
        awake = tabular.row_at(self.awake, t, by_run).astype(bool)
        return None, Round(jnp.where(awake, losses, 0), awake=awake)
