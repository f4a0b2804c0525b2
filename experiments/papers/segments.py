"""Defines the data that the two papers on tracking use."""

from typing import Any

import jax
import jax.numpy as jnp

import regretlab as rl

LENGTH = 200  # of a segment


class Segments(rl.Regime):
    """The outcome is 0. Advice is uniform on [0, ½], or on [0, `reach`] for a segment's leader."""

    experts: int
    reach: float
    leaders: Any = rl.field(vector=True)

    def setting_for(self, rounds: int) -> rl.Setting:
        return rl.Setting(
            rounds=rounds,
            experts=self.experts,
            switches=len(self.leaders) - 1,
            outcome_range=(0.0, 1.0),
            switch_times=tuple(range(LENGTH + 1, rounds, LENGTH)),
            leaders=tuple(map(int, self.leaders)),
        )

    def draw(self, memory: None, key: jax.Array, t: jax.Array) -> tuple[None, rl.Round]:
        leads = jnp.arange(self.experts) == self.leaders[(t - 1) // LENGTH]
        reach = jnp.where(leads, self.reach, 0.5)
        advice = reach * rl.Stream.of(key).uniform((self.experts,))
        return None, rl.Round(advice**2, reach**2 / 3, advice=advice, outcome=0.0)
