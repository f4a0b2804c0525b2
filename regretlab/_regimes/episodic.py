"""A finite Markov decision process, of which each round is one episode."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Regime, Setting, field
from regretlab._maths.value import Array, Number, Vector
from regretlab._regimes.tabular import check_distributions

MOST_TRANSITIONS = 10**7  # steps × states × actions × states
_DEFAULT_SLIP, _NEAR_COST = 0.1, 0.9


class Episodic(Regime):
    """A Markov decision process in which each round is an episode of `steps` moves.

    The learner knows the costs, but not the transitions. Regret is the exact expected cost of each
    episode's policy, less that of the best policy. Give either `transitions` and `costs`, or
    `states` for a built-in chain.

    Attributes:
        steps: the number of moves in an episode.
        transitions: the probabilities [states, actions, next states], or [steps, states, actions,
            next states].
        costs: numbers in [0, 1], as [states, actions] or [steps, states, actions].
        start: the probabilities [states] of the first state; by default it is state 0.
        states: the length of a chain. Action 0 goes left, and action 1 goes right unless it slips
            and stays. A move costs 1, except that going left in the first state costs 0.9, and
            going right in the last costs 0.
        slip: the chain's probability of slipping; 0.1 by default.
    """

    steps: int = field(low=1)
    transitions: Vector = field(default=None, low=0, high=1, vector=True)
    costs: Vector = field(default=None, low=0, high=1, vector=True)
    start: Vector = field(default=None, low=0, high=1, ndim=1)  # type: ignore[assignment]
    states: int | None = field(default=None, low=1)
    slip: Number = field(default=None, low=0, high=1)

    feedback_kinds = ("episodic",)
    keeps_range = True

    def setting_for(self, rounds: int) -> Setting:
        tables = [self.transitions is not None, self.costs is not None]
        if self.states is not None and not any(tables):
            states, actions = self.states, 2
        elif all(tables) and self.states is None and self.slip is None:
            states, actions = self._checked_tables()
        else:
            raise InputError("Episodic needs transitions and costs, or else states for a chain")
        if (size := self.steps * states**2 * actions) > MOST_TRANSITIONS:
            raise InputError(
                f"Episodic has {size:,} transitions (steps × states × actions × states); "
                f"the limit is {MOST_TRANSITIONS:,}"
            )
        if self.start is not None:
            if self.start.shape != (states,):
                raise InputError(
                    f"Episodic.start must have shape ({states},), a probability for each state, "
                    f"not {self.start.shape}"
                )
            check_distributions("Episodic.start", self.start)
        return Setting(rounds=rounds, experts=1, loss_range=(0.0, float(self.steps)))

    def _checked_tables(self) -> tuple[int, int]:
        """Check the transitions and costs, and return the numbers of states and actions."""
        shape = self.transitions.shape
        states, actions, targets = shape[-3:] if len(shape) >= 3 else (0, 0, 0)
        if not (actions and 0 < states == targets and shape[:-3] in ((), (self.steps,))):
            raise InputError(
                "Episodic.transitions must have shape [states, actions, states] or "
                f"[{self.steps}, states, actions, states], not {shape}"
            )
        if self.costs.shape not in ((states, actions), (self.steps, states, actions)):
            raise InputError(
                f"Episodic.costs must have shape {(states, actions)} or "
                f"{(self.steps, states, actions)}, not {self.costs.shape}"
            )
        check_distributions("Episodic.transitions", self.transitions, ("step", "state", "action"))
        return states, actions

    def decision_process(self) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return the transitions, the costs and the probabilities of the first state.

        Their shapes are [steps, states, actions, states], [steps, states, actions] and [states].
        """
        transitions, costs = (self.transitions, self.costs) if not self.states else self._chain()
        states, actions = costs.shape[-2:]
        start = np.eye(1, states)[0] if self.start is None else self.start
        return (
            jnp.broadcast_to(_normalise_rows(transitions), (self.steps, states, actions, states)),
            jnp.broadcast_to(jnp.asarray(costs, float), (self.steps, states, actions)),
            _normalise_rows(start),
        )

    def _chain(self) -> tuple[Array, Array]:
        """Return the transitions and the costs of the built-in chain."""
        stay = np.eye(self.states or 0)
        left, right = np.vstack([stay[:1], stay[:-1]]), np.vstack([stay[1:], stay[-1:]])
        slip = _DEFAULT_SLIP if self.slip is None else self.slip
        costs = np.ones((len(stay), 2))
        costs[0, 0], costs[-1, 1] = _NEAR_COST, 0
        return jnp.stack([left, slip * stay + (1 - slip) * right], axis=1), costs


def _normalise_rows(probabilities: Array) -> jax.Array:
    """Rescale each row to sum to 1 in float64, however the user's numbers were rounded."""
    probabilities = jnp.asarray(probabilities, float)
    return probabilities / probabilities.sum(-1, keepdims=True)
