"""Any convex loss, on given data."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from regretlab import ConvexRegime, InputError, Setting, field
from regretlab._maths.arrays import as_numbers, snapshot
from regretlab._maths.value import Field, Numbers, PyTree
from regretlab._regimes import tabular
from regretlab._regimes.convex.probes import probe_gradients


class Convex(ConvexRegime):
    """Any convex loss on given data, where the loss of round t is `loss(x, row t)`.

    Every seed meets the same rows. To draw random rows, derive a class that writes `sample(key,
    t)`, and leave `data` out.

    Attributes:
        loss: a JAX function of a point [dimension] and a row, which returns one number.
        data: an array, or a tuple or dict of arrays, with the rounds along the first axis.
        domain: a `Ball`, `Box` or `Simplex`.
        gradient_norm: a length that no gradient exceeds. By default it is the longest gradient at a
            few extreme points for each row. A run that meets a longer one has no bound.
        strong_convexity: μ, if each loss less μ‖x‖²/2 is still convex; 0 by default.
        exp_concavity: α, if each exp(−α·loss) is concave; 0 by default.
    """

    loss: Callable[[Any, Any], Any] = field()  # type: ignore[assignment]
    data: Any = field(default=None, vector=True)
    domain: Any = None
    gradient_norm: Field[Numbers, float] = field(default=None, low=0, high=1e100, static=True)
    strong_convexity: Field[Numbers, float] = field(default=0.0, low=0, static=True)
    exp_concavity: Field[Numbers, float] = field(default=0.0, low=0, static=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", _as_arrays(self.data))

    def sample(self, key: jax.Array, t: jax.Array) -> PyTree:
        return jax.tree.map(lambda table: tabular.row_at(table, t), self.data)

    def rows(self) -> PyTree:
        if type(self).sample is not Convex.sample or type(self).draw is not Convex.draw:
            return None
        shapes = [np.shape(table) for table in jax.tree.leaves(self.data)]
        if not shapes or not all(shape and shape[0] for shape in shapes):
            raise InputError(
                f"Convex.data must hold arrays with a row for each round, not {shapes or 'nothing'}"
            )
        if len({shape[0] for shape in shapes}) > 1:
            lengths = " and ".join(f"{shape[0]:,}" for shape in shapes)
            raise InputError(f"Convex.data's arrays must have one length, not {lengths} rounds")
        return self.data

    def most_rounds(self) -> int | None:
        return None if (rows := self.rows()) is None else len(jax.tree.leaves(rows)[0])

    def setting_for(self, rounds: int) -> Setting:
        if not callable(self.loss):
            raise InputError(f"Convex.loss must be a function of (x, row), not {self.loss!r:.80}")
        setting = super().setting_for(rounds)
        if (rows := self.rows()) is None:
            return setting
        gradients = probe_gradients(
            self.first_cell(), jax.tree.map(lambda table: table[:rounds], rows)
        )
        if self.gradient_norm is None and np.isfinite(gradients.norm):
            setting = ConvexRegime.setting_for(
                self._replace(gradient_norm=gradients.norm or 1), rounds
            )
        if self.domain.is_simplex and np.isfinite(gradients.norm):
            setting = replace(
                setting, loss_range=tabular.usual_range(gradients.low, gradients.high)
            )
        return setting


def _as_tree(data: Any) -> Any:
    """Make each list of arrays a tuple. A list of numbers stays, as it is one array."""
    if isinstance(data, list) and any(getattr(part, "ndim", 0) for part in data):
        data = tuple(data)
    if isinstance(data, dict):
        return {name: _as_tree(part) for name, part in data.items()}
    if isinstance(data, tuple):
        return getattr(type(data), "_make", tuple)(map(_as_tree, data))
    return data


def _as_arrays(data: Any) -> Any:
    """Return the data as a pytree of read-only arrays, having checked that their labels agree."""
    parts, tree = jax.tree.flatten_with_path(_as_tree(data), lambda part: isinstance(part, list))
    tabular.check_paired({f"Convex.data{jax.tree_util.keystr(at)}": x for at, x in parts}, axes=1)
    try:
        tables = [as_numbers(part) for _, part in parts]
    except (TypeError, ValueError) as error:
        raise InputError(f"Convex.data must hold rectangular arrays of numbers: {error}") from None
    kept = (snapshot(x if x.dtype.kind in "biu" else x.astype(float, copy=False)) for x in tables)
    return jax.tree.unflatten(tree, kept)
