"""The cells of a sweep that share all their static values and vectors, and so one `Setting`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from regretlab._engine.batches import Batch, Cells, peeled
from regretlab._games.pairing import game_for
from regretlab._games.scored import AssumedRange
from regretlab._protocol.learner import FastForm, Learner
from regretlab._protocol.parameters import Slot
from regretlab._protocol.regime import Regime
from regretlab._protocol.setting import Setting
from regretlab._sweep.recording import Record
from regretlab._util.errors import InputError


@dataclass(frozen=True)
class Panel:
    """The cells of a sweep that share one `Setting`.

    The numeric parameters of its learner and regime are float64 arrays [*axes, 1] over those cells.
    """

    cells: Cells  # its indices along each axis of the sweep
    name: str  # of the learner as it was given
    learner: Learner  # with every parameter resolved
    regime: Regime
    setting: Setting
    budgets: tuple[int, ...]
    record: Record
    retuned: bool  # whether a budget of very many switches has changed the learner's defaults

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.cells))

    def forms(self, dtype: str | None) -> Iterator[tuple[Cells, FastForm]]:
        """Yield boxes that cover the cells, each with the fastest form that is safe in it."""
        left: list[Cells] = [tuple(np.arange(length) for length in self.shape)]
        allowed = {dtype} if dtype else self._usable_dtypes()
        for form in self.learner._fast_forms(self.setting):
            if form.dtype in allowed:
                safe, boxes, left = self._safe_cells(form), left, []
                for cells in boxes:
                    rest = [cells]
                    if (mask := safe[np.ix_(*cells)]).any():
                        taken, rest = peeled(cells, mask)
                        yield taken, form
                    left += rest
        for cells in left:
            yield cells, FastForm(self.learner, dtype or "float64", True)

    def _usable_dtypes(self) -> set[str]:
        # Under an adversary one rounding can flip a near tie, and with it the whole run.
        # And the accuracy of float32 is known only for regret, not for a metric.
        if self.regime._adaptive or self.record.metrics:
            return {"float64"}
        # The loss of a prediction is a difference of numbers that may be large.
        return {"mixed", "float64"} if self.setting.advice else {"float32", "mixed", "float64"}

    def _safe_cells(self, form: FastForm) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(form.safe, bool), (*self.shape, 1))[..., 0]
        except ValueError:
            raise InputError(
                f"{self.name}.fast_forms must give a `safe` that is elementwise in the parameters, "
                f"and so broadcasts to {(*self.shape, 1)}, not {form.safe!r:.80}"
            ) from None

    def batch(
        self, cells: Cells, form: FastForm, seeds: np.ndarray, checkpoints: np.ndarray
    ) -> Batch:
        """Return the game of `form` on a box of the panel's cells, as the engine takes it."""
        rank = len(self.shape) + 1
        game = game_for(self.learner, self.regime).of(
            self.setting,
            self.budgets,
            learner=form.learner,
            name=self.name,
            regime=self.regime,
            seed=seeds.astype(np.uint64),
            record=self.record.names,
            metrics=self.record.metrics,
            dtype="float64" if form.dtype == "mixed" else form.dtype,
            mixed=form.dtype == "mixed",
            checked=form.checked,
        )

        def with_lanes(slot: Slot, value: Any) -> Any:
            if slot.spec.static or value is None:
                return value
            if slot.spec.vector:
                return np.reshape(value, np.shape(value) + (1,) * rank)
            value = np.array(value, ndmin=rank, copy=None)
            for axis, kept in enumerate(cells):
                value = value.take(kept, axis) if value.shape[axis] > 1 else value
            return value

        return Batch(game.map_fields(with_lanes), (*map(len, cells), len(seeds)), checkpoints)

    @property
    def watch(self) -> AssumedRange:
        """The range that its runs must stay in for its bounds to hold."""
        return game_for(self.learner, self.regime).watch(self.learner, self.setting)

    def against(self, switches: int) -> Setting:
        """Return the panel's setting for a comparator with this many switches."""
        return replace(self.setting, switches=switches)
