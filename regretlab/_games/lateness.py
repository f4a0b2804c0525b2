"""Feedback that comes `delay` rounds late, and is acted on only every `period` rounds.

The play of round t knows rounds 1 to period·⌊(t − 1)/period⌋ − delay. One state learns each round
as it arrives, and the one that plays is a copy of that from the end of the last period.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from regretlab._maths.value import PyTree, State
from regretlab._protocol.learner import Feedback, View


class Late(NamedTuple):
    """A learner's state under delayed feedback, with the rounds that it has yet to be shown."""

    learning: State  # has learned every round that has arrived
    copy: State  # `learning` as of the end of the last period; None if the period is 1
    queue: PyTree  # the last `delay` rounds, with round t in row t mod delay; None without delay

    @classmethod
    def before_play(cls, state: State, shapes: Feedback, delay: int, period: int) -> "Late":
        """Wrap a learner's first state, with an empty queue for feedback of these shapes."""
        queue = jax.tree.map(lambda x: jnp.zeros((delay, *x.shape), x.dtype), _queue_entry(shapes))
        return cls(state, state if period > 1 else None, queue if delay else None)

    @property
    def playing(self) -> State:
        return self.learning if self.copy is None else self.copy

    def after(
        self,
        feedback: Feedback,
        delay: int,
        period: int,
        learn: Callable[[State, Feedback], State],
        view_at: Callable[[jax.Array], View],
    ) -> "Late":
        """Queue this round's feedback, and learn from the round that now arrives."""
        t, queue = feedback.view.t, self.queue
        if delay:
            row = lax.rem(t, jnp.asarray(delay, t.dtype))
            due = jax.tree.map(lambda rows: lax.dynamic_index_in_dim(rows, row, 0, False), queue)
            past_view = view_at(t - delay)
            view = feedback.view._replace(
                t=past_view.t, key=past_view.key, **_data_fields(due.view)
            )
            due = due._replace(view=view)
            state = _update_if(t > delay, lambda state: learn(state, due), self.learning)
            queue = jax.tree.map(
                lambda rows, new: _set_row(rows, new, row),
                queue,
                _queue_entry(feedback),
            )
        else:
            state = learn(self.learning, feedback)
        if self.copy is None:
            return Late(state, None, queue)
        period_ends = lax.rem(t, jnp.asarray(period, t.dtype)) == 0
        return Late(
            state, jax.tree.map(lambda a, b: jnp.where(period_ends, a, b), state, self.copy), queue
        )


def _set_row(rows: jax.Array, new: jax.Array, row: jax.Array) -> jax.Array:
    """Replace a row of the queue, promoting its dtype if an integer state has become a float."""
    promoted = jnp.result_type(rows, new)
    return lax.dynamic_update_index_in_dim(
        rows.astype(promoted), jnp.asarray(new, promoted), row, 0
    )


def _update_if(condition: jax.Array, change: Callable[[State], State], state: State) -> State:
    """Return `change(state)` if the condition holds, and else the state in the same dtypes.

    A `cond`, unlike a `where`, keeps the zeros that first fill the queue out of gradients.
    """
    types = jax.eval_shape(change, state)
    state = jax.tree.map(lambda x, promoted: x.astype(jnp.result_type(x, promoted)), state, types)
    return lax.cond(condition, change, lambda state: state, state)


def _data_fields(view: View) -> dict[str, Any]:
    """Return the fields of a view that cannot be rebuilt from the round number."""
    return {"awake": view.awake, "advice": view.advice, "context": view.context}


def _queue_entry(feedback: Feedback) -> Feedback:
    return feedback._replace(view=View(**_data_fields(feedback.view)))
