"""Recovers the best sequence of experts, of which the oracle gives only the loss.

One pass keeps the oracle's table at the start of each block of about √n rounds, along with the
round in which each entry last switched. Tracing back replays only the blocks that hold a switch.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from regretlab._maths.arrays import as_numbers
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import host_device, usual_settings

MOST_BYTES = 2e9
_ENTRY_BYTES = 12
_FEW_ENTRIES = 10**7  # below this, keeping every table costs less than compiling a second loop


class BestPath(NamedTuple):
    """The best sequence of experts in hindsight."""

    path: np.ndarray  # [rounds], the expert followed in each round, counted from 0
    loss: float

    @property
    def switch_times(self) -> np.ndarray:
        """The first round of each later segment, counted from 1."""
        return np.flatnonzero(np.diff(self.path)) + 2


class _Table(NamedTuple):
    loss: Any  # [switches + 1, experts], as in the switching oracle
    entered: Any  # the row of losses in which each entry's last segment began


def best_path(losses: ArrayLike, switches: int) -> BestPath:
    """Return the sequence of experts that loses least with at most `switches` switches.

    Among equally good sequences it is one with the fewest switches. For n rounds, q experts and k
    switches, time is O(nqk), and memory beyond the table and the path is O(√n·qk).

    Args:
        losses: the table of losses [rounds, experts]. +∞ bars an expert from that round.
        switches: the budget k.

    Returns:
        A named tuple of `path`, the expert [rounds] followed in each round, counted from 0, and
        `loss`, its total. Its `switch_times` are the rounds, counted from 1, in which a new expert
        takes over.

    Raises:
        InputError: a loss is NaN or −∞, every sequence within the budget is barred, or the search
            would need more than 2 GB.

    Example:
        >>> import regretlab as rl
        >>> best = rl.best_path([[0, 1], [0, 1], [1, 0]], switches=1)
        >>> best.path.tolist(), best.loss
        ([0, 0, 1], 0.0)
    """
    table = _checked_losses(losses)
    rounds, experts = table.shape
    length = 2 ** math.ceil(math.log2(rounds) / 2)  # few distinct lengths, so few compilations
    shape = (_usable_switches(table, switches, length) + 1, experts)
    _check_bytes(_ENTRY_BYTES * math.prod(shape) * (length + rounds / length))
    is_small = rounds * math.prod(shape) < _FEW_ENTRIES
    # A loop of tiny steps is far faster on a CPU than on an accelerator.
    with usual_settings(host_device()), jax.enable_x64(True):
        starts = [_Table(np.zeros(shape), np.zeros(shape, np.int32))]
        for first in range(0, rounds, length):
            starts.append(
                _advance(starts[-1], _padded_block(table, first, length), first, keep=is_small)[0]
            )

        @lru_cache(maxsize=1)
        def history(block: int) -> _Table:
            first = block * length
            replayed = _advance(
                starts[block], _padded_block(table, first, length), first, keep=True
            )
            return _Table(*map(np.asarray, replayed[1]))

        def table_after(row: int) -> _Table:
            return _Table(*(part[row % length] for part in history(row // length)))

        return _trace_back(table_after, rounds, switches)


def best_paths(losses: np.ndarray, starts: np.ndarray, switches: int) -> np.ndarray:
    """Return the best path's experts [rows] for several stacked tables that begin at `starts`."""
    ends = np.append(starts[1:], len(losses))
    levels = min(switches + 1, int((ends - starts).max()))
    _check_bytes(_ENTRY_BYTES * levels * len(losses))
    firsts = np.repeat(starts, ends - starts).astype(np.int32)
    with usual_settings(host_device()), jax.enable_x64(True):
        best, experts, entered = map(np.asarray, _last_segments(losses, firsts, levels))
    begun, level = np.full(len(losses), -1), best[ends - 1]
    while len(ends):
        begins = entered[ends - 1, level]
        begun[begins], unfinished = experts[ends - 1, level], begins > starts
        starts, ends, level = starts[unfinished], begins[unfinished], level[unfinished] - 1
    return begun[begun >= 0][np.cumsum(begun >= 0) - 1]


def _check_bytes(needed: float) -> None:
    if needed > MOST_BYTES:
        raise InputError(
            f"best_path would need {needed / 1e9:,.1f} GB, and its limit is {MOST_BYTES / 1e9:g} "
            "GB: allow fewer switches"
        )


def _trace_back(table_after: Callable[[int], _Table], rounds: int, switches: int) -> BestPath:
    least = table_after(rounds - 1).loss.min(axis=1)
    if least[-1] == np.inf:
        raise InputError(
            f"best_path: every sequence with at most {switches} switches meets an infinite loss"
        )
    path, end, level = np.empty(rounds, np.int64), rounds, int(least.argmin())
    while end:
        table = table_after(end - 1)
        expert = table.loss[level].argmin()
        start = int(table.entered[level, expert])
        path[start:end] = expert
        end, level = start, level - 1
    return BestPath(path, float(least[-1]))


@partial(jax.jit, static_argnames="keep")
def _advance(table: _Table, block: jax.Array, first: int, keep: bool = False) -> tuple[_Table, Any]:
    """Return the table after a block of rounds and, with `keep`, the table after each round."""

    def play(table: _Table, data: tuple[jax.Array, jax.Array]) -> tuple[_Table, _Table | None]:
        table = _extend_table(table, *data)
        return table, table if keep else None

    return jax.lax.scan(play, table, (block, (first + jnp.arange(len(block))).astype(jnp.int32)))


def _extend_table(table: _Table, losses: jax.Array, row: jax.Array) -> _Table:
    best = table.loss.min(axis=1)
    after_switch = jnp.concatenate([jnp.full(1, jnp.inf), best[:-1]])[:, None]
    moves = after_switch < table.loss
    return _Table(
        jnp.where(moves, after_switch, table.loss) + losses[None],
        jnp.where(moves, row, table.entered),
    )


@partial(jax.jit, static_argnames="levels")
def _last_segments(losses: jax.Array, firsts: jax.Array, levels: int) -> tuple[jax.Array, ...]:
    """Return after each row the best budget, and each budget's last expert and its first row."""

    def play(table: _Table, data: tuple[jax.Array, ...]) -> tuple[_Table, tuple[jax.Array, ...]]:
        row_losses, row, first = data
        fresh = _Table(*map(partial(jnp.where, row == first), (0.0, first), table))
        table = _extend_table(fresh, row_losses, row)
        experts = table.loss.argmin(axis=1)
        entered = jnp.take_along_axis(table.entered, experts[:, None], axis=1)[:, 0]
        return table, (table.loss.min(axis=1).argmin(), experts.astype(jnp.int32), entered)

    shape, rows = (levels, losses.shape[1]), jnp.arange(len(losses), dtype=jnp.int32)
    empty = _Table(jnp.zeros(shape), jnp.zeros(shape, jnp.int32))
    return jax.lax.scan(play, empty, (losses, rows, firsts))[1]


def _padded_block(table: np.ndarray, first: int, length: int) -> np.ndarray:
    """Return a block of rows in float64, padded with zeros so that all blocks have one shape."""
    block, rows = np.zeros((length, table.shape[1])), table[first : first + length]
    block[: len(rows)] = rows
    return block


def _usable_switches(table: np.ndarray, switches: Any, length: int) -> int:
    """Return the budget, capped at the switches that following each round's best expert takes."""
    if isinstance(switches, bool) or not isinstance(switches, Real) or switches < 0 or switches % 1:
        raise InputError(f"switches must be one whole number, at least 0, not {switches!r:.80}")
    spent = 0
    for first in range(0, len(table), length):
        leaders = table[first : first + length + 1].argmin(axis=1)
        spent += int(np.count_nonzero(np.diff(leaders)))
        if spent >= switches:
            return int(switches)  # type: ignore[call-overload]
    return spent


def _checked_losses(losses: ArrayLike) -> np.ndarray:
    try:
        table = as_numbers(losses)
    except (TypeError, ValueError) as error:
        raise InputError(f"losses must be a rectangular array of numbers: {error}") from None
    if table.ndim != 2 or not table.size:
        raise InputError(f"losses must have shape [rounds, experts], not {table.shape}")
    if not table.min() > -np.inf:
        row, expert = np.unravel_index(np.argmin(table > -np.inf), table.shape)
        raise InputError(
            f"the loss in round {row + 1}, expert {expert} is {table[row, expert]}: "
            "use +∞ to bar an expert from a round"
        )
    return table
