"""How far theory's β and α for fixed share are from the best, as the gap and the switches vary.

    python -m experiments.tuning_gap --out results/tuning_gap

Theory tunes for the hardest losses, so its β does not depend on the gap between the leader and the
rest. Every score here is on seeds that tuning never saw.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

import regretlab as rl

EXPERTS = 8
GAPS = (0.05, 0.1, 0.2, 0.4, 0.8)
SWITCHES = (1, 4, 16)
PANELS = {
    "beta_ratio": "tuned β ÷ theory's",
    "alpha_ratio": "tuned α ÷ theory's",
    "regret_ratio": "tuned tracking regret ÷ theory's",
}


def one_cell(gap: float, switches: int, rounds: int, seeds: int) -> dict[str, float]:
    regime = rl.Switching(EXPERTS, switches, best=0.5 - gap / 2, rest=0.5 + gap / 2)
    result = rl.tune(rl.FixedShare(), regime, rounds=rounds, seeds=seeds)
    row = {"switches": switches, "gap": gap}
    pairs = {
        name: (result.parameters[name], result.theory_parameters[name])
        for name in result.parameters
    }
    for name, (tuned, theory) in (pairs | {"regret": (result.score, result.theory_score)}).items():
        row |= {name: tuned, f"{name}_theory": theory, f"{name}_ratio": tuned / theory}
    return row | {"gain_stderr": result.gain_stderr}


def drawn(table: pd.DataFrame, rounds: int) -> Figure:
    figure, axes = plt.subplots(1, len(PANELS), figsize=(12, 3.8), layout="constrained")
    for ax, (column, label) in zip(axes, PANELS.items(), strict=True):
        for switches, rows in table.groupby("switches"):
            ax.plot(rows.gap, rows[column], marker="o", label=f"k = {switches}")
        ax.axhline(1, color="0.2", linestyle="--", linewidth=0.8, label="theory")
        ax.set(xscale="log", xlabel="gap in mean loss", ylabel=label)
        ax.set_yscale("linear" if column == "regret_ratio" else "log")
        ax.set_xticks(table.gap.unique(), [f"{gap:g}" for gap in table.gap.unique()])
        ax.set_xticks([], minor=True)
    axes[-1].set_ylim(bottom=0)
    axes[-1].legend(title="switches", frameon=False)
    figure.suptitle(f"Fixed share on {EXPERTS} switching experts, n = {rounds:,}")
    return figure


def study(
    out: Path,
    rounds: int,
    seeds: int,
    gaps: Sequence[float] = GAPS,
    switches: Sequence[int] = SWITCHES,
) -> pd.DataFrame:
    """Write tuning_gap.csv, tuning_gap.png and tuning_gap.pdf, and return the table."""
    out.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame([one_cell(gap, k, rounds, seeds) for k in switches for gap in gaps])
    table.to_csv(out / "tuning_gap.csv", index=False)
    figure = drawn(table, rounds)
    for suffix in ("png", "pdf"):
        figure.savefig(out / f"tuning_gap.{suffix}")
    plt.close(figure)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results/tuning_gap"))
    parser.add_argument("--rounds", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=32)
    arguments = parser.parse_args()
    table = study(arguments.out, arguments.rounds, arguments.seeds)
    print(table.to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
