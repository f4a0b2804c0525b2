"""Arms whose mean losses depend on a context, and policies that map contexts to arms."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from regretlab import InputError, Regime, Round, Setting, Stream, field
from regretlab._maths.arms import draw_arm
from regretlab._maths.value import Array, Vector
from regretlab._maths.weights import normalised, uniform
from regretlab._regimes.noise import noisy_round
from regretlab._regimes.tabular import check_distributions

MOST_DEFAULT_POLICIES = 2**16


class Contextual(Regime):
    """A contextual bandit problem, in which the experts are policies that map contexts to arms.

    Each round draws a context, and then a loss in [0, 1] for each arm. `Exp4` sees what each policy
    advises in this context. Other bandits see no context. A forecaster sees every policy's loss.

    Attributes:
        means: the mean losses [contexts, arms].
        policies: the arm [policies, contexts] that each policy plays, or its probabilities
            [policies, contexts, arms]. By default they are all the maps from contexts to arms, in
            lexicographic order.
        frequencies: the probabilities [contexts] of the contexts; equal by default.
        noise: "bernoulli" (the default), or "uniform" on the widest interval about the mean that
            fits in [0, 1].
    """

    means: Vector = field(low=0, high=1, ndim=2)
    policies: Vector = field(default=None, low=0, vector=True)
    frequencies: Vector = field(default=None, low=0, high=1, ndim=1)
    noise: Literal["bernoulli", "uniform"] = "bernoulli"

    feedback_kinds = ("full", "bandit", "contextual")
    keeps_range = True

    def risks(self, t: jax.Array) -> jax.Array:
        by_context = (self._advice() * self.means[None]).sum(-1)
        return by_context @ self._frequencies()

    def setting_for(self, rounds: int) -> Setting:
        if self.means is None or self.means.ndim != 2 or not self.means.size:
            shape = np.shape(self.means)
            raise InputError(f"Contextual.means must have shape [contexts, arms], not {shape}")
        contexts, arms = self.means.shape
        if self.frequencies is not None:
            if self.frequencies.shape != (contexts,):
                raise InputError(
                    f"Contextual.frequencies must have shape ({contexts},), one for each context, "
                    f"not {self.frequencies.shape}"
                )
            check_distributions("Contextual.frequencies", self.frequencies)
        return Setting(rounds=rounds, experts=self._checked_policies(contexts, arms), arms=arms)

    def _checked_policies(self, contexts: int, arms: int) -> int:
        """Check the policies, and return how many there are."""
        policies = self.policies
        if policies is None:
            if arms**contexts > MOST_DEFAULT_POLICIES:
                raise InputError(
                    f"Contextual has {arms}^{contexts} maps from contexts to arms, and lists at "
                    f"most {MOST_DEFAULT_POLICIES:,}: give it policies"
                )
            return arms**contexts
        if policies.shape[1:] not in ((contexts,), (contexts, arms)) or not policies.size:
            raise InputError(
                f"Contextual.policies must have shape [policies, {contexts}] or "
                f"[policies, {contexts}, {arms}], not {policies.shape}"
            )
        if policies.ndim == 3:
            check_distributions("Contextual.policies", policies, ("policy", "context"))
        elif not np.isin(policies, np.arange(arms)).all():
            raise InputError(f"Contextual.policies must be arms from 0 to {arms - 1}")
        return len(policies)

    def draw(self, memory: None, key: jax.Array, t: jax.Array) -> tuple[None, Round]:
        stream = Stream.of(key)
        frequencies, risks = self._frequencies(), self.risks(t)
        context = draw_arm(frequencies, stream.branch(0).uniform())
        means = jnp.take(jnp.asarray(self.means, float), context, axis=0, mode="clip")
        advice = jnp.take(self._advice(), context, axis=1, mode="clip")
        losses = noisy_round(self, stream, means).losses
        arms = Round(losses, frequencies @ self.means)
        return None, Round(advice @ losses, risks, context=advice, arms=arms)

    def _frequencies(self) -> jax.Array:
        if self.frequencies is None:
            return uniform(len(self.means))
        return normalised(jnp.asarray(self.frequencies, float))

    def _advice(self) -> Array:
        """Return each policy's probability of each arm, as [policies, contexts, arms]."""
        contexts, arms = self.means.shape
        policies = self.policies
        if policies is None:
            places = arms ** np.arange(contexts)[::-1]
            policies = np.arange(arms**contexts)[:, None] // places % arms
        if policies.ndim == 3:
            return policies / policies.sum(-1, float, keepdims=True)
        indices = lax.broadcasted_iota(int, (*policies.shape, arms), 2)
        return (indices == policies[..., None]).astype(float)
