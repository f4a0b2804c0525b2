"""The search for hard loss tables: structured ones first, then projected gradient ascent."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from regretlab._optimise.arena import Arena
from regretlab._util.errors import InputError, warn

_RATES = (0.03, 0.1, 0.3)  # Adam's step sizes, which the starts take in turn
_RANDOM_SHARE = 4  # one start in this many is a random table
_ADAM = optax.scale_by_adam(b1=0.8, b2=0.95)
_RUN_LENGTHS = 14


class Table(NamedTuple):
    """A loss table, and a description of how it was made.

    A row of −h stands for the greedy adversary's answer: loss 1 to the h heaviest experts.
    """

    origin: str
    losses: np.ndarray  # [rounds, experts]


class Attempt(NamedTuple):
    """A table that was played, and the forecaster's regret on it."""

    table: Table
    regrets: np.ndarray  # [rounds, budgets]


class Search(NamedTuple):
    arena: Arena
    goal: int  # the position of the budget whose final regret is raised
    steps: int
    starts: int
    seed: int

    def attempts(self) -> Iterator[Attempt]:
        """Yield every table that is tried, unless its regret is not finite."""
        setting, switches = self.arena.panel.setting, self.arena.panel.budgets[self.goal]
        shape, random = (setting.rounds, setting.experts), self.starts // _RANDOM_SHARE
        hardest: dict[float, Table] = {}  # by regret, so that equivalent tables count once
        broken = 0
        for attempt in self._play_tables(_structured_tables(*shape, switches)):
            if not np.isfinite(attempt.regrets).all():
                broken += 1
                continue
            yield attempt
            hardest.setdefault(round(attempt.regrets[-1, self.goal], 9), attempt.table)
            if len(hardest) > self.starts - random:
                del hardest[min(hardest)]
        if not hardest:
            raise InputError(f"{self._name}'s regret is not finite on any table: are weights NaN?")
        if broken:
            warn(f"{self._name}'s regret is not finite on {broken} of the structured tables")
        starts = [hardest[regret] for regret in sorted(hardest, reverse=True)]
        starts += _random_tables(*shape, self.starts - len(starts), self.seed)
        yield from (
            attempt for attempt in self._ascend(starts) if np.isfinite(attempt.regrets).all()
        )

    def _play_tables(self, tables: Iterable[Table]) -> Iterator[Attempt]:
        """Play the tables in batches of one size, so that only one compilation is needed."""
        tables = iter(tables)
        while batch := list(itertools.islice(tables, self.starts)):
            plans = np.stack([table.losses for table in batch])
            played = self.arena.play(plans.take(range(self.starts), 0, mode="clip"), self.goal)
            for table, losses, regrets in zip(batch, played.losses, played.regrets, strict=False):
                yield Attempt(Table(table.origin, losses), regrets)

    def _ascend(self, starts: list[Table]) -> Iterator[Attempt]:
        """Yield the tables at each step of projected gradient ascent, then the last, rounded."""
        if not self.steps:
            return
        losses, state = np.stack([table.losses for table in starts]), None
        origins = [f"gradient ascent from {table.origin}" for table in starts]
        rates = np.resize(_RATES, len(starts))[:, None, None]
        for step in range(self.steps + 1):
            played = self.arena.play(losses, self.goal)
            yield from map(Attempt, map(Table, origins, played.losses), played.regrets)
            if step == 0 and (reason := self._why_no_ascent(played.gradient)):
                warn(f"{reason}, so the search tried only its starting tables")
                return
            if step < self.steps:
                with jax.enable_x64(True):
                    rate = rates * min(1, 2 * (1 - step / self.steps))
                    state = _ADAM.init(losses) if state is None else state
                    moved, state = _ascent_step(losses, played.gradient, state, rate)
                losses = np.asarray(moved)
        pairs = zip(origins, losses.round(), strict=True)
        yield from self._play_tables(Table(f"{origin}, rounded", table) for origin, table in pairs)

    def _why_no_ascent(self, gradient: np.ndarray | None) -> str:
        if gradient is None:
            return f"a round of {self._name} cannot be differentiated ({self.arena.obstacle})"
        if not np.isfinite(gradient).all(axis=(1, 2)).any():
            return f"the gradient of {self._name}'s regret is not finite at any start"
        return "" if gradient.any() else f"{self._name}'s regret is flat in the losses"

    @property
    def _name(self) -> str:
        return type(self.arena.panel.learner).__name__


@jax.jit
def _ascent_step(
    losses: jax.Array, gradient: jax.Array, state: optax.OptState, rates: jax.Array
) -> tuple[jax.Array, optax.OptState]:
    direction, state = _ADAM.update(jnp.where(jnp.isfinite(gradient), gradient, 0), state)
    return jnp.clip(losses + rates * jnp.nan_to_num(direction), 0, 1), state


def _structured_tables(rounds: int, experts: int, switches: int) -> Iterator[Table]:
    """Yield tables that are known to be hard.

    Most have an opening that costs the forecaster a little in every round, then runs in which one
    expert wins. At the best length of run, a seesaw and then a run nearly meets Hedge's bound.
    """
    yield Table("the follow-the-leader trap", _leader_trap(rounds, experts))
    yield Table("a reversal of fortune", _reversal(rounds, experts))
    for name, opening in _openings(rounds, experts):
        yield Table(name, opening)
        for runs in sorted({1, min(switches + 1, rounds)}):
            for length in _run_lengths(rounds // runs):
                for ends in _run_ends(rounds, runs, length):
                    count = "a run" if runs == 1 else f"{runs} runs"
                    origin = f"{name}, with {count} of {length} rounds"
                    yield Table(origin, _with_runs(opening, ends, length))


def _random_tables(rounds: int, experts: int, count: int, seed: int) -> Iterator[Table]:
    generator = np.random.default_rng(seed)
    for index in range(count):
        losses = generator.random((rounds, experts))
        yield Table("uniform noise", losses) if index % 2 else Table("fair coins", losses.round())


def _openings(rounds: int, experts: int) -> Iterator[tuple[str, np.ndarray]]:
    t, expert = np.ogrid[:rounds, :experts]
    yield "seesaw", (t + expert) % 2.0
    for hit in sorted({1, experts // 2, experts - 1} - {0}):
        yield f"greedy against the heaviest {hit}", np.full((rounds, experts), -float(hit))


def _run_lengths(most: int) -> list[int]:
    return sorted(set(np.geomspace(1, most, _RUN_LENGTHS).round().astype(int).tolist()))


def _run_ends(rounds: int, runs: int, length: int) -> set[tuple[int, ...]]:
    """Return two sets of last rounds for the runs: evenly spread, and back to back at the end."""
    spread = tuple(rounds * (j + 1) // runs for j in range(runs))
    return {spread, tuple(rounds - length * j for j in reversed(range(runs)))}


def _with_runs(opening: np.ndarray, ends: tuple[int, ...], length: int) -> np.ndarray:
    losses, experts = opening.copy(), opening.shape[1]
    for j, end in enumerate(ends):
        losses[end - length : end] = np.arange(experts) != (-1 - j) % experts
    return losses


def _leader_trap(rounds: int, experts: int) -> np.ndarray:
    """Return a table whose first round orders the experts, after which the leader always loses."""
    t, expert = np.ogrid[:rounds, :experts]
    return np.where(t == 0, expert / experts, expert == (t - 1) % experts)


def _reversal(rounds: int, experts: int) -> np.ndarray:
    """Return a table on which one expert wins the first third, and another all the rest."""
    t, expert = np.ogrid[:rounds, :experts]
    return 1.0 * (expert != np.where(3 * t < rounds, 0, experts - 1))
