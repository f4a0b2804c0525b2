"""Plays the rows of any number of runs, laid end to end, in one compiled loop.

The engine plays the same game, but cannot skip a round, or learn at times that a table dictates.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab._games.full_information import Carry, FullInformation
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.learner import Feedback
from regretlab._protocol.losses import Pinball
from regretlab._protocol.regime import Round


class Rows(NamedTuple):
    """The loop's inputs, with a leading axis over the rows. A field that is not needed is None."""

    values: Any  # [rows, experts], advice or losses
    outcomes: Any
    awake: Any  # [rows, experts]
    scored: Any
    t: Any  # the round, which is 1 in the first row of a run
    run: Any
    opens: Any  # whether the row is its run's first
    known: Any  # the position of the first row that this one may not learn from


class RunParameters(NamedTuple):
    """What differs between the runs, with a leading axis over them."""

    rounds: np.ndarray
    learner: Forecaster | None  # None if every run has the game's
    tau: np.ndarray | None  # the quantile level


class _Waiting(NamedTuple):
    """A ring buffer of the rounds that were played but are not yet learned."""

    first: jax.Array  # the position of the oldest such row
    rounds: tuple[jax.Array, Feedback]  # whether scored, and the feedback; row r at r mod length


def loop(
    buffer_size: int, game: FullInformation, rows: Rows, parameters: RunParameters
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Return each row's loss and recorded variables.

    At most `buffer_size` rows wait to be learned. With 0, each row is learned as it is played.
    """

    def step(before: tuple[Carry, Any], place: tuple[jax.Array, Rows]) -> Any:
        (carry, waiting), (position, row) = before, place
        run_game = _for_run(game, parameters, row.run)
        if row.opens is not None:
            carry = _where(row.opens, run_game.start()[1], carry)
        if buffer_size:
            carry = carry._replace(
                state=_catch_up(run_game, carry.state, waiting, row.known, buffer_size)
            )
        data = _round_data(run_game, row)
        after, feedback = (run_game.act if buffer_size else run_game.round)(carry, data, row.t)
        if buffer_size:
            new, at = (row.scored, _for_buffer(feedback)), lax.rem(position, buffer_size)
            kept = jax.tree.map(
                lambda old, one: lax.dynamic_update_index_in_dim(old, one, at, 0),
                waiting.rounds,
                new,
            )
            waiting = _Waiting(row.known, kept)
        outputs = feedback.paid, run_game.measure(carry, data, row.t)
        return (_where(row.scored, after, carry), waiting), outputs

    row = jax.tree.map(lambda column: column[0], rows)
    first, waiting = _for_run(game, parameters, row.run), None
    carry = first.start()[1]
    if buffer_size:
        shapes = jax.eval_shape(
            lambda: (row.scored, _for_buffer(first.act(carry, _round_data(first, row), row.t)[1]))
        )
        empty = jax.tree.map(lambda one: jnp.zeros((buffer_size, *one.shape), one.dtype), shapes)
        waiting = _Waiting(jnp.zeros((), int), empty)
    return lax.scan(step, (carry, waiting), (jnp.arange(len(rows.t)), rows))[1]


def _for_run(
    game: FullInformation, parameters: RunParameters, run: jax.Array | None
) -> FullInformation:
    """Return the game with one run's horizon, learner and quantile level."""
    if run is None:
        return game
    rounds, learner, tau = jax.tree.map(lambda values: values[run], parameters)
    game = game._replace(rounds=rounds, learner=game.learner if learner is None else learner)
    if tau is None:
        return game
    # The level is traced here, so that all levels share one compiled loop.
    return game._replace(regime=game.regime._replace(loss=Pinball(0.5)._replace(tau=tau)))


def _round_data(game: FullInformation, row: Rows) -> Round:
    if row.outcomes is None:
        return Round(row.values, awake=row.awake)
    losses = game.regime._loss()(row.values, row.outcomes)
    losses = losses if row.awake is None else jnp.where(row.awake, losses, 0)
    return Round(losses, awake=row.awake, advice=row.values, outcome=row.outcomes)


def _for_buffer(feedback: Feedback) -> Feedback:
    """Drop the parts of the feedback that need no buffering, which `_catch_up` restores."""
    return feedback._replace(view=feedback.view._replace(loss=None, key=None, rounds=None))


def _catch_up(
    game: FullInformation, state: Any, waiting: _Waiting, known: jax.Array, buffer_size: int
) -> Any:
    """Learn the waiting rounds before `known` in order, each with the weights played in it."""

    def learn(position: jax.Array, state: Any) -> Any:
        scored, feedback = jax.tree.map(
            lambda kept: lax.dynamic_index_in_dim(kept, lax.rem(position, buffer_size), 0, False),
            waiting.rounds,
        )
        seen = feedback.view
        loss = None if seen.advice is None else game.regime._loss()
        view = game.view(seen.t, awake=seen.awake, advice=seen.advice, loss=loss)
        return _where(scored, game.next_state(state, feedback._replace(view=view)), state)

    return lax.fori_loop(waiting.first, known, learn, state)


def _where(condition: jax.Array, chosen: Any, other: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, other)
