"""Regret bounds, tunings and exact expectations, as plain NumPy functions.

Unless its docstring gives a shape, each argument is a number or an array. The arguments broadcast
against each other, and the result is float64 in their common shape. An argument outside its range
raises `InputError`.
"""

from regretlab.theory._bounds import (
    cover_minimax,
    fair_coin_regret,
    hoeffding_bound,
    lai_robbins,
    seesaw_regret,
    share_complexity,
    small_loss_bound,
    tuned_alpha,
    tuned_beta,
    tuned_bound,
    uniform_radius,
    unrestricted_minimax,
)
from regretlab.theory._counts import (
    binary_entropy,
    binomial_bound,
    entropy_bound,
    log_sequence_count,
    prior_switch_probability,
    sequence_count,
)
from regretlab.theory._rademacher import (
    sequential_rademacher,
    sequential_rademacher_lower,
    sequential_rademacher_upper,
)
from regretlab.theory._square_loss import (
    constant_experts_excess,
    continuum_excess,
    least_squares_risk,
    running_mean_risk,
)
from regretlab.theory._two_bernoulli import (
    mean_decay_rate,
    path_decay_rate,
    share_floor,
    share_stray_weight,
    shrinking_rate_excess,
    tilt,
    two_bernoulli,
)

__all__ = [
    "binary_entropy",
    "binomial_bound",
    "constant_experts_excess",
    "continuum_excess",
    "cover_minimax",
    "entropy_bound",
    "fair_coin_regret",
    "hoeffding_bound",
    "lai_robbins",
    "least_squares_risk",
    "log_sequence_count",
    "mean_decay_rate",
    "path_decay_rate",
    "prior_switch_probability",
    "running_mean_risk",
    "seesaw_regret",
    "sequence_count",
    "sequential_rademacher",
    "sequential_rademacher_lower",
    "sequential_rademacher_upper",
    "share_complexity",
    "share_floor",
    "share_stray_weight",
    "shrinking_rate_excess",
    "small_loss_bound",
    "tilt",
    "tuned_alpha",
    "tuned_beta",
    "tuned_bound",
    "two_bernoulli",
    "uniform_radius",
    "unrestricted_minimax",
]
