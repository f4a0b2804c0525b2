"""Runs published experiments, checks their findings, and draws them.

python -m experiments.papers --out results/papers
"""

import argparse
import importlib
import sys
from pathlib import Path

import regretlab as rl

NAMES = ("de_rooij", "herbster_warmuth", "bousquet_warmuth", "zimmert_seldin", "delay")


def reproduce(name: str, out: Path, **sizes: object) -> dict[str, bool]:
    """Write NAME.png and NAME.csv, and return whether each finding holds."""
    paper = importlib.import_module(f"experiments.papers.{name}")
    result = paper.run(**sizes)
    table = rl.table(result, paper.VARIABLE)
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / f"{name}.csv")
    paper.draw(result).savefig(out / f"{name}.png", dpi=90)
    means = table.xs("mean", axis=1, level=1).T
    print(f"\n{name}: mean {paper.VARIABLE}\n{means.round(2).to_string()}")
    return paper.findings(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--out", type=Path, default=Path("results/papers"))
    options = parser.parse_args()
    failures = 0
    for name in options.only:
        for finding, holds in reproduce(name, options.out).items():
            print("holds:" if holds else "FAILS:", finding)
            failures += not holds
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
