"""The protocol for a running statistic of play."""

from typing import ClassVar, Literal, Self

import jax
import jax.numpy as jnp

from regretlab._maths.value import State
from regretlab._protocol.learner import Feedback
from regretlab._protocol.parameters import Parameters, snake_case
from regretlab._protocol.setting import Setting
from regretlab._util.errors import InputError, blame


class Metric(Parameters):
    """A running statistic, written for one round of one run. Pass it in `record`.

    Declare parameters as annotated fields, and write `init`, `update` and `value` with JAX. The
    result gains a variable named after the class, in snake case. A metric sees each whole round at
    once and in float64, even where the learner is a bandit or its feedback is late.

    Attributes:
        better: "lower" or "higher", for tables and plots to rank by. None ranks nothing.
    """

    better: ClassVar[Literal["lower", "higher"] | None] = None

    _claims = ("comparator_switches",)
    _outside_rule = ("better", "for_setting")

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only)
        if getattr(cls, "better", None) not in ("lower", "higher", None):
            raise InputError(
                f'{cls.__name__}.better must be "lower", "higher" or None, not {cls.better!r:.80}'
            )

    def init(self, experts: int) -> State:
        """The state before round 1."""
        raise NotImplementedError("a metric must define init(self, experts)")

    def update(self, state: State, feedback: Feedback) -> State:
        """The state after this round. A sleeper is charged the learner's own loss."""
        raise NotImplementedError("a metric must define update(self, state, feedback)")

    def value(self, state: State) -> jax.Array:
        """One number, or one for each expert, after a checkpoint's round."""
        raise NotImplementedError("a metric must define value(self, state)")

    # On the host, where numeric fields are arrays over the cells of the sweep.

    def for_setting(self, setting: Setting) -> Self:
        """The metric that will run. Override it to refuse a setting, or to take more from it."""
        return self

    def comparator_switches(self, setting: Setting) -> int | None:
        """k, if it never exceeds the regret against sequences with at most k switches.

        It then has every learner's bound for that budget.
        """
        return None

    # Games call the methods below.

    @classmethod
    def _variable(cls) -> str:
        return snake_case(cls.__name__).lstrip("_")

    def _for_setting(self, setting: Setting) -> Self:
        with blame(self, "for_setting"):
            return self.for_setting(setting)

    def _init(self, experts: int) -> State:
        with blame(self, "init"):
            return jax.tree.map(jnp.asarray, self.init(experts))

    def _update(self, state: State, feedback: Feedback) -> State:
        with blame(self, "update"):
            return self.carried(state, self.update(state, feedback), "update")

    def _value(self, state: State, experts: int) -> jax.Array:
        with blame(self, "value"):
            value = jnp.asarray(self.value(state), float)
        if value.shape not in ((), (experts,)):
            raise InputError(
                f"{type(self).__name__}.value must return one number, or one for each of the "
                f"{experts} experts, not shape {value.shape}"
            )
        return value
