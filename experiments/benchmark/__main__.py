"""python -m experiments.benchmark [SECTION ...] prints a Markdown table for each section."""

import argparse
from importlib import import_module

from experiments.benchmark.measure import machine, print_table

SECTIONS = [
    "engine",
    "regimes",
    "own",
    "peers",
    "scaling",
    "waiting",
    "growing",
    "summaries",
    "studies",
    "search",
    "cluster",
    "forecasters",
    "replay",
    "series",
    "tuning",
    "bandits",
    "convex",
    "lecture",
    "risk",
    "page",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    sections = parser.parse_args().sections or SECTIONS
    if unknown := set(sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    print(machine())
    for section in sections:
        print_table(section, import_module(f"experiments.benchmark.{section}").rows())


if __name__ == "__main__":
    main()
