"""AdaNormalHedge."""

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Metric, QuantileRegret, Setting, field
from regretlab._learners.forecasters.guards import LEAST_SCALE, MOST_SCALE, safe_log
from regretlab._learners.forecasters.regret_based import RegretBased, Sums, largest_regret
from regretlab._learners.schedules import Tunable, rate_at
from regretlab._maths.value import Numeric


class AdaNormalHedge(RegretBased):
    """AdaNormalHedge: a rule with no learning rate, whose bound adapts to each expert's regrets.

    The weights are p_i ∝ Φ(R_i + 1, A_i + 1) − Φ(R_i − 1, A_i + 1), with Φ(R, A) = exp(max(R,
    0)²/(3A)), or equal if all those differences are 0. Here R_i = Σ r_i and A_i = Σ |r_i|, where
    r_i is the learner's loss less expert i's, divided by the scale. While every |r_i| ≤ 1, R_i ≤
    √(3 A_i ln(q [5/2 + (3/2) ln(1+n)])) (Luo and Schapire, 2015).

    Attributes:
        scale: the unit of the regrets; by default the width of the losses' range.
    """

    scale: Tunable = field(default=None, low=LEAST_SCALE, high=MOST_SCALE, role="setting")

    def init(self, experts: int) -> Sums:
        return Sums(jnp.zeros(experts), jnp.zeros(experts))

    def weights(self, state: Sums) -> jax.Array:
        return jnp.exp(self.log_weights(state))

    def log_weights(self, state: Sums) -> jax.Array:
        above, below = jnp.maximum(state.regret + 1, 0), jnp.maximum(state.regret - 1, 0)
        spread = 3 * (state.size + 1)
        fall = jnp.minimum(above, 2) * (above + below) / spread  # above² − below², factored
        scores = above**2 / spread + safe_log(-jnp.expm1(-fall))
        return jax.nn.log_softmax(jnp.where(scores.max() == -jnp.inf, 0, scores))

    def tuned(self, setting: Setting) -> dict[str, Numeric]:
        return {"scale": largest_regret(setting)}

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        return self._scaled_bound(self.scale, setting, t)

    def metric_bound(self, metric: Metric, setting: Setting, t: np.ndarray) -> Numeric:
        """Return the bound on `QuantileRegret`, which for the best m experts has q/m for q.

        That holds because they make up m/q of the mean of Φ.
        """
        if type(metric) is not QuantileRegret:
            return super().metric_bound(metric, setting, t)
        experts = setting.experts / metric.rank(setting.experts)
        return self._bound_among(experts, self.scale, setting, t)

    def _add(self, state: Sums, regrets: jax.Array) -> Sums:
        regrets = regrets / rate_at(self.scale, 1)
        return Sums(state.regret + regrets, state.size + jnp.abs(regrets))

    def _unit_bound(self, experts: Numeric, t: np.ndarray, largest_r: Numeric) -> Numeric:
        return np.sqrt(3 * t * largest_r * np.log(experts * (2.5 + 1.5 * np.log1p(t))))
