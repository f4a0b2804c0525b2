"""The league table: each forecaster, with its defaults, on four kinds of data and common seeds.

    python -m experiments.league --out results/league

An entry is the mean final regret against the best sequence of experts within the data's budget of
switches. Ridge, Aggregating and Linearized need advice, which these regimes do not give, and
GrowingShare on a pool that does not grow is FixedShare.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

import jax
import jax.numpy as jnp
import pandas as pd
from matplotlib import pyplot as plt

import regretlab as rl

EXPERTS, SWITCHES = 8, 4
NAMES = [
    *("Hedge", "DoublingHedge", "OptimisticHedge", "FollowTheLeader", "AdaHedge", "FlipFlop"),
    *("Squint", "AdaNormalHedge", "MLPoly", "BOA", "OnlineGradient", "Optax"),
    *("NormalHedge", "MLProd", "PerturbedLeader", "TsallisFTRL", "BlumMansour"),
    *("FixedShare", "VariableShare", "PastPosteriors", "LearnAlpha", "SequenceHedge"),
]
FIELD = {name: getattr(rl, name)() for name in NAMES} | {"Select(Hedge)": rl.Select(rl.Hedge())}


class Drifting(rl.Regime):
    """Bernoulli losses whose means follow one sine wave, each expert at its own phase."""

    experts: int
    period: float

    def risks(self, t: jax.Array) -> jax.Array:
        phase = t / self.period - jnp.arange(self.experts) / self.experts
        return 0.5 - 0.3 * jnp.cos(2 * jnp.pi * phase)

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return jax.random.bernoulli(key, self.risks(t))


def fixtures(rounds: int) -> dict[str, tuple[rl.Regime, int]]:
    """Return each kind of data with its budget, which is how often its best expert changes."""
    return {
        "IID": (rl.IID(experts=EXPERTS), 0),
        "switching": (rl.Switching(EXPERTS, SWITCHES), SWITCHES),
        "drifting": (Drifting(EXPERTS, period=rounds * EXPERTS / SWITCHES), SWITCHES),
        "adversarial": (rl.Greedy(EXPERTS), 0),
    }


def league(field: Mapping[str, rl.Forecaster], rounds: int, seeds: int) -> pd.DataFrame:
    """Return a row of results for each kind of data and each forecaster.

    `behind` is the mean paired difference from the best forecaster on that data.
    """
    tables = {}
    for kind, (regime, budget) in fixtures(rounds).items():
        tree = rl.simulate(field, regime, rounds=rounds, seeds=seeds, budget=budget, checkpoints=1)
        final = {name: tree[name].to_dataset().isel(t=-1) for name in field}
        runs = pd.DataFrame({name: end.tracking_regret.values for name, end in final.items()})
        behind = runs.sub(runs[runs.mean().idxmin()], axis=0)
        columns = {
            "budget": budget,
            "regret": runs.mean(),
            "stderr": runs.sem(),
            "behind": behind.mean(),
            "behind_stderr": behind.sem(),
            "worst": runs.max(),
            "bound": pd.Series({name: end.tracking_bound.item() for name, end in final.items()}),
            "rank": runs.mean().round(6).rank(method="min").astype(int),
        }
        tables[kind] = pd.DataFrame(columns)
    return pd.concat(tables, names=["data", "forecaster"])


def standings(table: pd.DataFrame) -> pd.DataFrame:
    """Return the mean regret by forecaster and kind of data, with the best mean rank first."""
    wide = table["regret"].unstack("data")[table.index.unique("data")]
    wide["mean rank"] = table["rank"].groupby("forecaster").mean()
    return wide.sort_values("mean rank", kind="stable")


def draw(table: pd.DataFrame) -> plt.Figure:
    order, kinds = standings(table).index[::-1], table.index.unique("data")
    size = (11, 1.2 + 0.25 * len(order))
    figure, axes = plt.subplots(1, len(kinds), sharey=True, figsize=size, layout="constrained")
    for ax, kind in zip(axes, kinds, strict=True):
        rows = table.loc[kind].loc[order]
        bars = ax.barh(order, rows["regret"], xerr=2 * rows["stderr"], color="#56B4E9")
        ax.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
        ax.set_title(f"{kind}, k = {rows['budget'].iloc[0]}")
        ax.margins(x=0.2, y=0.02)
        ax.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("mean regret against the best sequence with k switches, ± 2 standard errors")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results/league"))
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=64)
    options = parser.parse_args()
    table = league(FIELD, options.rounds, options.seeds)
    options.out.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.out / "league.csv")
    draw(table).savefig(options.out / "league.png", dpi=150)
    print(standings(table).round(1).to_string())


if __name__ == "__main__":
    main()
