"""Losses whose best expert changes from time to time."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.value import Field, Memory, Number, Numbers, Vector
from regretlab._regimes.noise import (
    MOST_SCALE,
    Noise,
    check_noise,
    is_noisy,
    noisy_round,
    with_noise,
)


class Switching(Regime):
    """Losses whose best expert changes from time to time.

    One expert at a time leads with mean loss `best`, while the others have mean `rest`. Give
    `switches`, `times`, `leaders` or `rate` to say when the lead changes.

    Attributes:
        experts: the number of experts q.
        switches: how many times the lead changes, by default in segments of equal length. It is
            also the default budget of the comparator.
        best: the leader's mean loss; 0.2 by default. A sequence is swept.
        rest: the others' mean loss; 0.7 by default. A sequence is swept.
        times: the first round [switches] of each segment after the first, counted from 1.
        leaders: the leader [switches + 1] of each segment, counted from 0. By default expert j mod
            q leads segment j.
        rate: a probability that makes the times random. Expert 0 starts, and on entering each round
            the lead passes with this probability to one of the others. `switches` then only sets
            the default budget, which is otherwise the expected number, rounded up.
        noise: "bernoulli" (the default), "uniform", "gaussian" or "none", as for `IID`.
        scale: the standard deviation of Gaussian noise; 1 by default.

    Example:
        >>> import regretlab as rl
        >>> setting = rl.Switching(experts=2, switches=3).setting_for(rounds=100)
        >>> setting.switch_times, setting.leaders
        ((26, 51, 76), (0, 1, 0, 1))
    """

    experts: int = field(low=1)
    switches: int | None = field(default=None, low=0)
    best: Number = field(default=0.2)
    rest: Number = field(default=0.7)
    times: Vector = field(default=None, low=2, ndim=1)
    leaders: Vector = field(default=None, low=0, ndim=1)
    # Static, as it sets the budget.
    rate: Field[Numbers, float] = field(default=None, low=0, high=1, static=True)
    noise: Noise = "bernoulli"
    scale: Number = field(default=None, low=0, high=MOST_SCALE)

    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        check_noise(self, "best", "rest")
        if self.rate is None:
            switches = self._checked_switches(rounds)
        elif self.times is not None or self.leaders is not None:
            raise InputError("Switching.rate makes times and leaders random: leave those out")
        else:
            expected = int(np.ceil(round(self.rate * (rounds - 1), 9)))
            switches = expected if self.switches is None else self.switches
        setting = Setting(
            rounds=rounds,
            experts=self.experts,
            switches=switches,
            switch_times=tuple(self._switch_times(rounds)),
            leaders=self._known_leaders(switches),
        )
        return with_noise(setting, self, (self.best, self.rest), is_noisy(self.best, self.rest))

    def _known_leaders(self, switches: int) -> tuple[int, ...] | None:
        if self.rate is not None or np.any(self.best >= self.rest):
            return None
        cycle = np.arange(switches + 1) % self.experts
        return tuple(map(int, cycle if self.leaders is None else self.leaders))

    def _checked_switches(self, rounds: int) -> int:
        for name, values in {"times": self.times, "leaders": self.leaders}.items():
            if values is not None and (values.ndim != 1 or np.any(values % 1 != 0)):
                raise InputError(f"Switching.{name} must be a list of whole numbers")
        counts = self._switch_counts()
        if not counts:
            raise InputError("Switching needs switches, times, leaders or rate")
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{count} by {name}" for name, count in counts.items())
            raise InputError(f"Switching disagrees on the number of switches: {listed}")
        switches = max(counts.values())
        if not 0 <= switches < rounds:
            raise InputError(f"Switching: {switches} switches do not fit in {rounds} rounds")
        if self.times is not None and np.any(np.diff(self.times, append=rounds + 1) <= 0):
            raise InputError(f"Switching.times must increase, and stay within the {rounds} rounds")
        if self.leaders is not None and self.leaders.max() >= self.experts:
            raise InputError(f"Switching.leaders must be experts from 0 to {self.experts - 1}")
        return switches

    def _switch_counts(self) -> dict[str, int]:
        counts = {
            "switches": self.switches,
            "times": None if self.times is None else len(self.times),
            "leaders": None if self.leaders is None else len(self.leaders) - 1,
        }
        return {name: count for name, count in counts.items() if count is not None}

    def _switch_times(self, rounds: int) -> list[int]:
        if self.rate is not None:
            return []
        if self.times is not None:
            return [int(t) for t in self.times]
        segments = max(self._switch_counts().values()) + 1
        return [-(-j * rounds // segments) + 1 for j in range(1, segments)]

    def start(self, key: jax.Array) -> Memory:
        return None if self.rate is None else jnp.zeros((), int)

    def draw(self, memory: Memory, key: jax.Array, t: jax.Array) -> tuple[Memory, Round]:
        stream = Stream.of(key)
        if self.rate is None:
            leader = self._scheduled_leader(t)
        else:
            chance, choice = stream.branch(0).uniform((2,))
            step = 1 + (choice * (self.experts - 1)).astype(int)
            moves = (chance < self.rate) & (t > 1)
            leader = memory = jnp.where(moves, (memory + step) % self.experts, memory)
        means = jnp.where(jnp.arange(self.experts) == leader, self.best, self.rest)
        return memory, noisy_round(self, stream, means)._replace(extra=leader)

    def excess_risk(
        self, data: Round, weights: jax.Array, prediction: jax.Array | None
    ) -> jax.Array | None:
        if self.rate is not None or weights.dtype == jnp.float64:
            return super().excess_risk(data, weights, prediction)
        # In float32, 1 − w is accurate enough for the total, and saves a pass over the experts.
        on_leader = jax.lax.dynamic_index_in_dim(weights, data.extra, keepdims=False)
        lead = (self.rest - self.best).astype(weights.dtype) if self.experts > 1 else 0
        return jnp.maximum(lead, 0) - lead * on_leader

    def _scheduled_leader(self, t: jax.Array) -> jax.Array:
        if self.times is None:
            rounds = self.extent()[0]
            segment = jax.lax.div((t - 1) * (max(self._switch_counts().values()) + 1), rounds)
        else:
            segment = (self.times <= t).sum()
        if self.leaders is None:
            return jax.lax.rem(segment, self.experts)
        return jnp.take(self.leaders, segment, mode="clip")
