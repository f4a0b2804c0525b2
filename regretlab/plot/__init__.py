"""Plots of results.

Each function takes what `simulate` or `open` returns, draws on `ax` or on a new figure, and returns
the Axes. Several regimes get a panel each, and give an array of Axes. Further keywords pick cells:
a value, list or slice of any dimension, or of `forecaster` or `regime`. A learner's parameter that
is left open takes its best value, and the plot says so.
"""

from regretlab.plot._curves import excess_risk, regret
from regretlab.plot._distribution import distribution
from regretlab.plot._heatmap import heatmap
from regretlab.plot._sweep import sweep
from regretlab.plot._weights import weights

__all__ = ["distribution", "excess_risk", "heatmap", "regret", "sweep", "weights"]
