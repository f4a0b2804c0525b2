"""Exponential weights that share a little weight out after every round."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import (
    Decay,
    FastForm,
    Forecaster,
    IntervalRegret,
    Metric,
    NoBound,
    Setting,
    Tuned,
    field,
    theory,
)
from regretlab._learners.forecasters.fixed_share_fast import fixed_share_forms
from regretlab._learners.forecasters.prior import (
    check_prior,
    effective_experts,
    late_share_cost,
    prior_bound,
    prior_weights,
    share_cost,
    tuned_rate,
)
from regretlab._learners.schedules import Rate, rate_at
from regretlab._maths.value import Numeric, Vector
from regretlab._maths.weights import log_posterior, log_shared


class FixedShareState(NamedTuple):
    log_weights: jax.Array  # [experts]
    t: jax.Array  # the round about to be played


class FixedShare(Forecaster):
    """Fixed share: exponential weights that can track a best expert that changes.

    After each round it takes the Hedge step v ∝ p_t·exp(−β ℓ_t). Then it shares a part α of the
    weight among all q experts, p_{t+1} = (1 − α) v + α/q, so that no expert falls too far behind to
    recover. The rule is Herbster and Warmuth's (1998), whose parameter is the probability of a real
    switch, α(q−1)/q.

    For losses in [0, 1], regret after n rounds against sequences with at most k switches is at most
    C/β + nβ/8, with C = ln q + k ln(q/α) − (n−1−k) ln(1 − α + α/q).

    Attributes:
        beta: the learning rate; by default √(8C/n) divided by the width of the losses' range. It
            may be a sequence to sweep, a `Tuned` or a `Decay`. Under a `Decay`, v is raised to the
            power β_{t+1}/β_t, and there is no bound.
        alpha: the share; by default kq/((n−1)(q−1)). It takes the same forms as `beta`. A `Decay`
            is read on entering each round.
        prior: the first weights [experts], which also say where the share goes; equal by default.

    Example:
        >>> import regretlab as rl
        >>> rule = rl.FixedShare(beta=[0.5, 1.0, 2.0], alpha=[0.01, 0.1])
        >>> result = rl.simulate(rule, rl.Switching(experts=4, switches=3), rounds=200, seeds=5)
        >>> dict(result.tracking_regret.sel(t=200).sizes)
        {'beta': 3, 'alpha': 2, 'seed': 5}
    """

    beta: Rate = field(default=None, low=0, schedule=True, role="rate")
    alpha: Rate = field(default=None, low=0, high=1, schedule=True, role="share")
    prior: Vector = field(default=None, low=0, ndim=1)

    bound_needs_range = False
    knows_delay = True

    def init(self, experts: int) -> FixedShareState:
        return FixedShareState(jnp.log(prior_weights(self.prior, experts)), jnp.ones((), int))

    def weights(self, state: FixedShareState) -> jax.Array:
        return jnp.exp(state.log_weights)

    def update(self, state: FixedShareState, losses: jax.Array) -> FixedShareState:
        t, log_prior = state.t, jnp.log(prior_weights(self.prior, len(losses)))
        posterior = log_posterior(state.log_weights, rate_at(self.beta, t), losses)
        if isinstance(self.beta, Decay):
            cooling = (t / (t + 1)) ** self.beta.power
            posterior = jax.nn.log_softmax(
                jnp.where(
                    log_prior > -jnp.inf, log_prior + cooling * (posterior - log_prior), -jnp.inf
                )
            )
        alpha = jnp.minimum(rate_at(self.alpha, t + 1), 1)
        return FixedShareState(log_shared(posterior, alpha, log_prior), t + 1)

    def log_weights(self, state: FixedShareState) -> jax.Array:
        return state.log_weights

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        n, k = setting.rounds, setting.switches
        experts = effective_experts(self.prior, setting, supported=True)
        alpha = theory.tuned_alpha(n, setting.experts, k)
        complexity = share_cost(alpha, experts, k, np.array([n]))
        if not (self.alpha is None or isinstance(self.alpha, Tuned)):
            given_cost = share_cost(self.alpha, experts, k, np.array([n]))
            complexity = np.where(np.isfinite(given_cost), given_cost, complexity)
        needs_beta = self.beta is None or isinstance(self.beta, Tuned)
        return {"alpha": alpha} | ({"beta": tuned_rate(complexity, setting)} if needs_beta else {})

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        if isinstance(self.beta, Decay):
            raise NoBound("fixed share's bound is for a constant beta")
        experts = effective_experts(self.prior, setting)
        complexity = share_cost(self.alpha, experts, setting.switches, t)
        return prior_bound(complexity, self.beta, setting, t) + late_share_cost(
            self.alpha, setting, t
        )

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound on `IntervalRegret`, for a constant rate and share.

        It holds as every interval starts with at least α/q on each expert (Adamskiy et al., 2016).
        """
        constant = not isinstance(self.beta, Decay) and not isinstance(self.alpha, Decay)
        if type(metric) is not IntervalRegret or not constant:
            return super().metric_bound(metric, setting, t)
        experts = effective_experts(self.prior, setting)
        complexity = share_cost(self.alpha, experts, 0, t) - np.log(np.where(t > 1, self.alpha, 1))
        return prior_bound(complexity, self.beta, setting, t) + late_share_cost(
            self.alpha, setting, t
        )

    def for_setting(self, setting: Setting) -> Self:
        check_prior(self, self.prior, setting)
        return super().for_setting(setting)

    def fast_forms(self, setting: Setting) -> Iterator[FastForm]:
        return fixed_share_forms(self, setting)
