"""Computes final scores and their derivatives, for several parameter settings at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from regretlab._engine.batches import Batch, Box
from regretlab._engine.tiles import run_batch
from regretlab._games.scored import ILLEGAL_MOVE
from regretlab._maths.arrays import snapshot
from regretlab._optimise.free import Free, with_values
from regretlab._optimise.games import Differentiated, ScoredFrom
from regretlab._protocol.learner import FastForm
from regretlab._sweep.faults import broken_rule
from regretlab._sweep.panel import Panel
from regretlab._util.errors import InputError


@dataclass(frozen=True)
class Trials:
    """The runs of one panel on some seeds, in float64.

    Its methods take `values` [parameters, points].
    """

    panel: Panel  # of a single cell
    free: Sequence[Free]
    seeds: np.ndarray
    variable: str

    def scores(self, values: np.ndarray, first: int) -> np.ndarray:
        """Return the final score [points, seeds], counted over the rounds from `first`."""
        last = np.array([self.panel.setting.rounds])
        return self.curves(values, first, last)[self.variable][..., -1, 0]

    def curves(self, values: np.ndarray, first: int, stops: np.ndarray) -> dict[str, np.ndarray]:
        """Return each variable [points, seeds, stops, numbers], over the rounds from `first`."""
        batch = replace(self._batch(values)[0], checkpoints=stops)
        if first > 1:
            game: Any = batch.game
            batch = replace(batch, game=ScoredFrom(game.from_round(first), np.full((1, 1), first)))
        return self._run(batch)

    def with_slopes(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return scores and losses [points, seeds], and slopes [points, seeds, parameters]."""
        final = {name: x[:, :, -1] for name, x in self._run(self.differentiated(values)).items()}
        return final[self.variable][..., 0], final["loss"][..., 0], final["slopes"]

    def differentiated(self, values: np.ndarray) -> Batch:
        """Return a batch that also computes the slopes, or raise an InputError if JAX cannot."""
        batch, positions = self._batch(values)
        batch = replace(batch, game=Differentiated(batch.game, positions, self.variable))
        try:
            _ = batch.steps
        except (InputError, TypeError, ValueError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            name = type(self.panel.learner).__name__
            raise InputError(
                f"a round of {name} cannot be differentiated, so sweep its parameters with "
                f"simulate instead. {cause}"
            ) from error
        return batch

    def _batch(self, values: np.ndarray) -> tuple[Batch, tuple[int, ...]]:
        """Return the runs, and the positions of the free parameters among the learner's leaves."""
        # A fast form shares a snapshot and copies any other array, so only these can be traced.
        columns = [snapshot(row[:, None]) for row in values]
        paths = (p.slot.path for p in self.free)
        learner = jax.tree.map(snapshot, self.panel.learner)
        learner = with_values(learner, dict(zip(paths, columns, strict=True)))
        panel = replace(self.panel, learner=learner, cells=(np.arange(values.shape[1]),))
        form = _fastest_form(panel, columns)
        stops = np.array([panel.setting.rounds])
        leaves = [id(leaf) for leaf in jax.tree.leaves(form.learner)]
        positions = tuple(leaves.index(id(column)) for column in columns)
        return panel.batch(panel.cells, form, self.seeds, stops), positions

    def _run(self, batch: Batch) -> dict[str, np.ndarray]:
        """Return each variable [points, seeds, checkpoints, numbers]."""
        shape = (*batch.grid, len(batch.checkpoints))
        outputs = {
            name: np.empty((*shape, variable.size))
            for name, variable in batch.steps.variables.items()
        }

        def store(box: Box, stops: slice, values: dict[str, np.ndarray]) -> None:
            for name, value in values.items():
                outputs[name][*box, stops] = value.reshape(*value.shape[:3], -1)

        run_batch(batch, store)
        if (outputs["loss"] == ILLEGAL_MOVE).any():
            raise InputError(broken_rule(self.panel.learner, self.panel.regime))
        return outputs


def _fastest_form(panel: Panel, columns: Sequence[np.ndarray]) -> FastForm:
    """Return the first safe float64 fast form that takes the parameters unchanged, or the learner.

    Anything that a form computed from them on the host would be missing from the derivative.
    """

    def ids(tree: object) -> list[int]:
        return [id(leaf) for leaf in jax.tree.leaves(tree)]

    for form in panel.learner._fast_forms(panel.setting):
        taken = ids(form.learner)
        as_given = set(taken) <= set(ids(panel.learner))
        once_each = all(taken.count(id(column)) == 1 for column in columns)
        if form.dtype == "float64" and as_given and once_each and np.all(form.safe):
            return form
    return FastForm(panel.learner, "float64", True)
