"""The base class of metrics, which are running statistics of play."""

from typing import ClassVar, Literal, Self

import jax
import jax.numpy as jnp

from regretlab._maths.value import State
from regretlab._protocol.learner import Feedback
from regretlab._protocol.parameters import Parameters, snake_case
from regretlab._protocol.setting import Setting
from regretlab._util.errors import InputError, blame


class Metric(Parameters):
    """The base class of running statistics that `simulate` records when given them in `record`.

    Declare parameters as annotated fields, and write `init`, `update` and `value` with JAX, for one
    round of one run. The result gains a variable named after the class, in snake case. A metric
    sees all of each round, without delay and in float64, even if the learner is a bandit or its
    feedback is late.

    Attributes:
        better: "lower" or "higher", for tables and plots to rank by. With the default, None, they
            do not rank by this metric.

    Example:
        >>> import jax.numpy as jnp
        >>> import regretlab as rl
        >>> class WorstRound(rl.Metric):
        ...     def init(self, experts):
        ...         return jnp.zeros(())
        ...
        ...     def update(self, worst, feedback):
        ...         return jnp.maximum(worst, feedback.paid)
        ...
        ...     def value(self, worst):
        ...         return worst
        >>> rule, regime = rl.FollowTheLeader(), rl.IID([0.0, 1.0])
        >>> result = rl.simulate(rule, regime, rounds=100, seeds=1, record=[WorstRound()])
        >>> result.worst_round.sel(t=100).item()
        0.5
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
        """Return the state before round 1, any pytree of arrays, given the number of experts."""
        raise NotImplementedError("a metric must define init(self, experts)")

    def update(self, state: State, feedback: Feedback) -> State:
        """Return the state after a round. A sleeping expert is charged the learner's loss."""
        raise NotImplementedError("a metric must define update(self, state, feedback)")

    def value(self, state: State) -> jax.Array:
        """Return the statistic after a checkpoint's round: one number, or shape [experts]."""
        raise NotImplementedError("a metric must define value(self, state)")

    # The methods below run on the host, where numeric fields are arrays over a sweep's cells.

    def for_setting(self, setting: Setting) -> Self:
        """Return the metric that will run. Override this to refuse or to read a `Setting`."""
        return self

    def comparator_switches(self, setting: Setting) -> int | None:
        """Return a k such that the metric never exceeds the regret against k switches, or None.

        Every learner's bound for a budget of k switches then applies to this metric too.
        """
        return None

    # Games call the methods below.

    @classmethod
    def _variable(cls) -> str:
        """Return the name of the metric's variable in a result."""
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
