"""How regret grows with the horizon n and the number of experts q, with fitted rates.

    python -m experiments.rates --out results/rates

Among equally good experts, theory gives regret of order √(n ln q). Where one expert is better by
a fixed gap, Hedge tuned for the horizon still pays √n, but follow the leader pays a constant.
The column `exact` is the same fit to the exact means, where they are known.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import pyplot as plt
from scipy.stats import binom

import regretlab as rl

HORIZONS = (250, 500, 1000, 2000, 4000, 8000)
EXPERTS = (2, 4, 16, 64, 256)
FIXED_HORIZON, FIXED_EXPERTS = 1000, 16
FORECASTERS = {"Hedge": rl.Hedge(), "follow the leader": rl.FollowTheLeader()}
TIED = {"best": 0.5, "rest": 0.5}
GAP = {"best": 0.3, "rest": 0.5}


def exact_tied_regret(rounds: int, experts: int) -> float:
    """Return the expected regret on fair coins: n/2 less the expected least of q binomials."""
    return rounds / 2 - (binom.sf(np.arange(rounds), rounds, 0.5) ** experts).sum()


def exponent(x: Sequence[float], y: Sequence[float]) -> float:
    return np.polyfit(np.log(x), np.log(y), 1)[0]


def against_horizon(means: dict[str, float], horizons: Sequence[int], seeds: int) -> xr.DataTree:
    regime = rl.IID(experts=FIXED_EXPERTS, **means)
    return rl.simulate(FORECASTERS, regime, rounds=horizons, seeds=seeds)


def against_experts(experts: Sequence[int], seeds: int) -> dict[str, xr.Dataset]:
    regime = rl.IID(experts=experts, **TIED)
    tree = rl.simulate(FORECASTERS, regime, rounds=FIXED_HORIZON, seeds=seeds, checkpoints=1)
    return {
        label: node.to_dataset().assign_coords(log_experts=("experts", np.log(experts)))
        for label, node in tree.children.items()
    }


def study(
    out: Path, seeds: int, horizons: Sequence[int] = HORIZONS, experts: Sequence[int] = EXPERTS
) -> pd.DataFrame:
    """Write rates.csv, rates.png and rates.pdf, and return the fitted exponents."""
    tied, gap = against_horizon(TIED, horizons, seeds), against_horizon(GAP, horizons, seeds)
    wide = against_experts(experts, seeds)
    in_n = exponent(horizons, [exact_tied_regret(n, FIXED_EXPERTS) for n in horizons])
    in_q = exponent(np.log(experts), [exact_tied_regret(FIXED_HORIZON, q) for q in experts])
    fits = {
        "n, tied experts": rl.slope(tied).assign(exact=in_n),
        "n, a gap": rl.slope(gap),
        "ln q, tied experts": rl.slope(wide, against="log_experts").assign(exact=in_q),
    }
    table = pd.concat(fits, names=["against"]).reset_index("against")
    table = table[["against", "forecaster", "slope", "low", "high", "exact", "constant", "misfit"]]

    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    rl.plot.regret(tied, ax=axes[0]).set_title(f"{FIXED_EXPERTS} tied experts")
    rl.plot.regret(gap, ax=axes[1]).set_title(f"{FIXED_EXPERTS} experts, one better by 0.2")
    rl.plot.sweep(wide, "experts", ax=axes[2]).set_title(f"tied experts, n = {FIXED_HORIZON:,}")
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / "rates.csv", index=False)
    for suffix in ("png", "pdf"):
        figure.savefig(out / f"rates.{suffix}")
    plt.close(figure)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results/rates"))
    parser.add_argument("--seeds", type=int, default=512)
    arguments = parser.parse_args()
    print(study(arguments.out, arguments.seeds).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
