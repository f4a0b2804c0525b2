"""Writes the tables for a paper: table.tex and comparisons.csv."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import xarray as xr

from regretlab._analysis.choice import open_dims
from regretlab._analysis.compare import can_pair, every_pair
from regretlab._analysis.results import Datasets, by_regime, leaves
from regretlab._analysis.selection import for_variable, variable_names
from regretlab._analysis.table import table
from regretlab._report.latex import as_latex
from regretlab._report.outputs import starts_with, write_csv
from regretlab._store.files import write_atomically
from regretlab._util.errors import InputError, ResultWarning

LATEX, PAIRS = "table.tex", "comparisons.csv"
MOST_COLUMNS = 48
_LATEX_MARK = "% Made by regretlab, which writes it again with each report."
_PREAMBLE = f"{_LATEX_MARK}\n% It needs \\usepackage{{booktabs}}.\n"
_MARKS = {
    LATEX: (_LATEX_MARK.encode(),),
    PAIRS: tuple(f"variable,{name},".encode("utf-8-sig") for name in ("regime", "forecaster")),
}
_Regimes = dict[str, Datasets]


def write_tables(tree: xr.DataTree, folder: Path, variables: Sequence[str]) -> list[str]:
    """Write both files or remove outdated ones, and return a note on each thing left out."""
    tables, pairs, notes = [], {}, []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResultWarning)  # the summary and the captions have these
        for variable in variables:
            regimes = _having(tree, variable)
            try:
                _check_size(regimes, variable)
                tables.append(as_latex(table(regimes, variable)))
                if paired := {
                    name: datasets for name, datasets in regimes.items() if can_pair(datasets)
                }:
                    pairs[variable] = every_pair(paired, variable)
            except InputError as error:
                notes.append(f"{LATEX} and {PAIRS} leave out {variable}: {error}.")
    for name, contents in {LATEX: tables, PAIRS: pairs}.items():
        path = folder / name
        if path.exists() and not starts_with(path, _MARKS[name]):
            notes.append(f"{path} is not from regretlab, so it is left as it is.")
        elif not contents:
            path.unlink(missing_ok=True)
        elif name == PAIRS:
            write_csv(_joined(pairs), path)
        else:
            with write_atomically(path) as temporary:
                temporary.write_text("\n".join([_PREAMBLE, *tables]), "utf-8")
    return notes


def _having(tree: xr.DataTree, variable: str) -> _Regimes:
    results = leaves(tree).items()
    return by_regime({leaf: data for leaf, data in results if variable in variable_names(data)})


def _check_size(regimes: _Regimes, variable: str) -> None:
    firsts = (
        for_variable(next(iter(datasets.values())), variable) for datasets in regimes.values()
    )
    count = sum(math.prod(d.sizes[dim] for dim in open_dims(d, variable, ())[0]) for d in firsts)
    if count > MOST_COLUMNS:
        raise InputError(
            f"it would take {count:,} columns, and the most is {MOST_COLUMNS}. "
            "Pick some with rl.table and rl.compare"
        )


def _joined(pairs: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the variables' tables, with every descriptive column before the numbers."""
    joined = pd.concat(pairs, names=["variable"]).reset_index("variable")
    numbers = joined.columns[joined.columns.get_loc("mean") : joined.columns.get_loc("seeds") + 1]
    joined = joined[[*joined.columns.drop(numbers), *numbers]]
    return joined.astype({name: "Int64" for name in ("budget", "t") if name in joined})
