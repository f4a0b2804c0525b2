"""De Rooij, van Erven, Grünwald and Koolen (2014): follow the leader if you can."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

import regretlab as rl

VARIABLE, ROUNDS = "regret", 1000
SEQUENCES = {
    "worst for the leader": (0.5, lambda t: 0),
    "best for the leader": (1, lambda t: 1.5),
    "a gap of t^0.4": (1, lambda t: t**0.4),
    "a gap of t^0.6": (1, lambda t: t**0.6),
}
FORECASTERS = {
    "leader": rl.FollowTheLeader(),
    "Hedge at 1": rl.Hedge(1.0),
    "safe Hedge": rl.Hedge(),
    "AdaHedge": rl.AdaHedge(),
    "FlipFlop": rl.FlipFlop(),
    "NormalHedge": rl.NormalHedge(),
}


def sequence(first: float, target: Callable[[int], float]) -> rl.LossTable:
    """Return losses for two experts that keep the gap between their totals near `target(t)`.

    The first expert loses `first` in round 1. After that, just one of the two loses 1 in a round.
    """
    rows, gap = [(first, 0)], first
    for t in range(2, ROUNDS + 1):
        widens = gap < target(t)
        rows.append((1, 0) if widens else (0, 1))
        gap += 1 if widens else -1
    return rl.LossTable(np.array(rows, float))


def run() -> xr.DataTree:
    regimes = {name: sequence(*shape) for name, shape in SEQUENCES.items()}
    return rl.simulate(FORECASTERS, regimes, checkpoints=range(10, ROUNDS + 1, 10))


def findings(result: xr.DataTree) -> dict[str, bool]:
    final = rl.mean(result).set_index(["regime", "forecaster"])["mean"].unstack()
    growth = rl.slope(result).set_index(["regime", "forecaster"])["slope"].unstack()
    worst, best, slow, fast = SEQUENCES
    safe = final.loc[worst, ["safe Hedge", "AdaHedge", "FlipFlop", "NormalHedge"]]
    easy = final.loc[[best, slow, fast], ["leader", "FlipFlop", "NormalHedge"]]
    return {
        "the leader's regret can be n/2": abs(final["leader"][worst] - ROUNDS / 2) < 1,
        "Hedge at 1 is linear on the first two": growth["Hedge at 1"][[worst, best]].min() > 0.95,
        "the other four stay below 2√(n ln q) there": safe.max() < 2 * np.sqrt(ROUNDS * np.log(2)),
        "FlipFlop and NormalHedge match the leader's ½ on the rest": np.allclose(easy, 0.5),
        "AdaHedge's regret grows at a gap of t^0.4": growth["AdaHedge"][slow] > 0.4,
        "and stops at t^0.6": growth["AdaHedge"][fast] < 0.01,
    }


def draw(result: xr.DataTree) -> Figure:
    axes = rl.plot.regret(result, bound=False, comparator=False, log=False)
    for ax, top in zip(axes, (35, 16, 16, 16), strict=True):  # linear regret leaves its panel
        ax.set_ylim(0, top)
    return axes[0].figure
