"""Turns a user's table into rounds, and finds which experts are awake and which rows are scored."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from regretlab._protocol.losses import Log, Loss, Percentage, Pinball
from regretlab._protocol.regime import Regime
from regretlab._regimes.forecasts import Forecasts
from regretlab._regimes.loss_table import LossTable
from regretlab._tables.layout.read import Layout, read_layout
from regretlab._tables.table import Table, TableSource, flag
from regretlab._util.errors import InputError
from regretlab._util.text import counted, listing, quote, rows_named

SCORED, NOBODY_AWAKE, NO_OUTCOME, TO_COME = "scored", "nobody awake", "no outcome", "no outcome yet"
QUANTILE = "quantile"
_LARGEST = 1e60  # the rules square their regrets, which are squares already


@dataclass(frozen=True, eq=False)
class History:
    """Every row of the table at every quantile level, run after run, and oldest first in each.

    A run is the rows that share weights: one series at one level, or all series if they are pooled.
    A table of losses has no outcomes and no loss.
    """

    layout: Layout
    loss: Loss | None
    pooled: bool
    at: np.ndarray  # [rows], positions in the table
    level: np.ndarray  # [rows], positions in the layout's levels
    when: np.ndarray  # [rows]: the rank of the date, or else the row's place in its series
    run: np.ndarray  # [rows], positions in `runs`
    runs: pd.DataFrame  # a row for each run, with its series and level
    values: np.ndarray  # [rows, experts], advice or losses; NaN where asleep

    @property
    def table(self) -> Table:
        return self.layout.table

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def is_batch(self) -> bool:
        """Whether the runs are labelled by series or level, even if there is just one."""
        return len(self.runs.columns) > 0

    @cached_property
    def starts(self) -> np.ndarray:
        return np.searchsorted(self.run, np.arange(len(self.runs)))

    @cached_property
    def ends(self) -> np.ndarray:
        return np.append(self.starts[1:], len(self.run))

    @cached_property
    def outcomes(self) -> np.ndarray | None:
        """The outcomes [rows], with NaN where missing, or None for a table of losses."""
        name = self.layout.outcome
        return None if name is None else self.table.column(name)[self.at]

    @cached_property
    def taus(self) -> np.ndarray | None:
        """The quantile level of each run, or None without quantiles."""
        return None if self.layout.levels is None else self.runs[QUANTILE].to_numpy()

    @cached_property
    def awake(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @cached_property
    def present(self) -> np.ndarray:
        """Whether each expert takes part in each run, [runs, experts]: it has some value there."""
        present = np.logical_or.reduceat(self.awake, self.starts)
        return present | ~present.any(axis=1, keepdims=True) | (not self.is_batch)

    @cached_property
    def status(self) -> np.ndarray:
        """Whether each row is scored, or else the reason why not."""
        status = np.full(len(self.values), SCORED, object)
        if self.outcomes is not None:
            missing, series = np.isnan(self.outcomes), self.layout.series[self.at]
            last = np.full(len(self.layout.keys), -1)
            np.maximum.at(last, series[~missing], self.at[~missing])
            status[missing] = NO_OUTCOME
            status[self.at > last[series]] = TO_COME
        status[~self.awake.any(axis=1)] = NOBODY_AWAKE
        return status

    @cached_property
    def scored(self) -> np.ndarray:
        return self.status == SCORED

    @cached_property
    def rounds(self) -> np.ndarray:
        """The number of scored rows in each run."""
        return np.add.reduceat(self.scored, self.starts, dtype=int)

    @cached_property
    def index(self) -> pd.Index:
        """The dates, or else each row's number in the file."""
        dates = self.table.dates
        return (pd.Index(self.table.rows, name="row") if dates is None else dates)[self.at]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The series and the quantile level of each row."""
        labels = self.layout.keys.take(self.layout.series[self.at]).reset_index(drop=True)
        levels = self.layout.levels
        return labels if levels is None else labels.assign(**{QUANTILE: levels[self.level]})

    @cached_property
    def average(self) -> np.ndarray:
        """Each row's mean over the awake experts, or NaN if there are none."""
        with np.errstate(invalid="ignore"):
            return self.uncrossed(
                self.values.sum(axis=1, where=self.awake) / self.awake.sum(axis=1)
            )

    def by_level(self, values: np.ndarray) -> np.ndarray:
        """Reshape an array from [rows] to [the table's rows, levels]."""
        wide = np.empty(self.layout.values.shape[1::-1], values.dtype)
        wide[self.at, self.level] = values
        return wide

    def uncrossed(self, predictions: np.ndarray) -> np.ndarray:
        """Sort each row's quantiles, which never raises the sum of their pinball losses."""
        if self.layout.levels is None:
            return predictions
        wide = self.by_level(predictions)
        ordered = np.sort(wide, axis=1)
        wide[~np.isnan(wide)] = ordered[~np.isnan(ordered)]
        return wide[self.at, self.level]

    def loss_of(self, run: int) -> Loss | None:
        return self.loss if self.taus is None else Pinball(float(self.taus[run]))

    def scored_rows(self, run: int) -> np.ndarray:
        return self.starts[run] + np.flatnonzero(self.scored[self.starts[run] : self.ends[run]])

    def regime(
        self, run: int, rows: np.ndarray, experts: np.ndarray | slice = slice(None)
    ) -> Regime:
        """Return the regime that plays these rows of a run with these experts."""
        values, names = self.values[rows][:, experts], np.array(self.names)[experts].tolist()
        if self.outcomes is not None:
            return Forecasts(values, self.outcomes[rows], self.loss_of(run), names=tuple(names))
        awake = ~np.isnan(values)
        return LossTable(values, awake=None if awake.all() else awake, names=tuple(names))

    def rows(self, which: np.ndarray) -> str:
        """Return a phrase that names the selected rows by their numbers in the file."""
        return rows_named(pd.unique(self.table.rows[self.at[which]]).tolist())

    def run_name(self, run: int) -> str:
        return ", ".join(f"{name} {self.runs[name].iloc[run]}" for name in self.runs)


def read_history(
    source: TableSource,
    outcome: str | None,
    losses: bool,
    loss: Any,
    pooled: bool,
    quantiles: bool | None,
    **reading: Any,
) -> History:
    """Check the arguments of `replay` that describe the table, and read it."""
    for name, value in {"pooled": pooled, "quantiles": quantiles}.items():
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{name} must be true or false, not {value!r:.80}")
    if losses and (outcome is not None or loss is not None or quantiles):
        raise InputError("A table of losses needs no --outcome, --loss or --quantiles: drop them.")
    if quantiles and loss is not None:
        raise InputError(
            "--quantiles gives each level its own pinball loss: drop --loss and --tau."
        )
    tau, quantiles = None, quantiles or (None if loss is None else False)
    if outcome is not None:
        loss = Loss.of("square" if loss is None else loss)
        if isinstance(loss, Pinball) and np.ndim(tau := loss.tau):
            raise InputError("A replay has one loss, so Pinball takes one tau. See --quantiles.")
        outcome = str(outcome)
    layout = read_layout(source, outcome, pooled=pooled, tau=tau, quantiles=quantiles, **reading)
    if outcome is None and not losses:
        raise InputError(
            "Give --outcome COLUMN (outcome= in Python) to name what is being forecast, or "
            f"--losses (losses=True) if the cells are losses. Found: {listing(layout.names)}."
        )
    if layout.levels is not None:
        loss = Pinball(0.5)
    elif reading.get("coverage") is not None:
        raise InputError("--coverage goes with --quantiles (quantiles=True).")
    return _checked(_in_runs(layout, loss, bool(pooled)))


def _in_runs(layout: Layout, loss: Loss | None, pooled: bool) -> History:
    """Repeat the table's rows for each quantile level, and sort them into runs."""
    (levels, count, _), run, runs = layout.values.shape, layout.series, layout.keys
    if layout.dates:
        when = pd.factorize(layout.dates.readings[0], sort=True)[0]
    else:
        when = np.arange(count) - np.searchsorted(run, run)
    if pooled:
        if not layout.dates:
            raise InputError(f"--pooled needs the rows' dates. Give {flag('date_column', 'NAME')}.")
        layout.dates.unambiguous("--pooled")
        run, runs = np.zeros(count, int), pd.DataFrame(index=range(1))
        if layout.overlaps:  # a longer horizon knows less than a shorter one
            codes, horizons = layout.keys.iloc[:, -1].factorize(sort=True)
            run, runs = codes[layout.series], pd.DataFrame({layout.keys.columns[-1]: horizons})
    level, at = np.divmod(np.arange(levels * count), count)
    run, values = run[at] * levels + level, layout.values.reshape(levels * count, -1)
    if layout.levels is not None:
        if QUANTILE in layout.keys:
            raise InputError(f"The name {QUANTILE!r} is needed for the levels: rename that column.")
        runs = runs.merge(pd.DataFrame({QUANTILE: layout.levels}), how="cross")
    if pooled or levels > 1:
        order = np.lexsort((when[at] * pooled, run))
        at, level, run, values = at[order], level[order], run[order], values[order]
    return History(layout, loss, pooled, at, level, when[at], run, runs, values)


def detection_notes(history: History) -> Iterator[str]:
    """Yield the sentences that tell the user how the table was understood."""
    yield from history.table.notes
    yield from history.table.left_out_notes
    experts = f"{counted(len(history.names), 'expert')}: {listing(history.names)}"
    if history.outcomes is None:
        yield f"The cells are the losses of {experts}."
    else:
        yield f"The outcome is {quote(history.layout.outcome)}, forecast by {experts}."
    if not (present := history.present).all():
        run, expert = np.argwhere(~present)[0]
        yield (
            f"An expert that is empty throughout a series or level takes no part in it, as with "
            f"{quote(history.names[expert])} in {history.run_name(run)}."
        )
    if (gaps := (~history.awake & present[history.run])[history.scored]).any():
        sleepers = np.array(history.names)[gaps.any(axis=0)].tolist()
        yield (
            f"An empty cell means that the expert sleeps and gets no weight: {listing(sleepers)}, "
            f"in {counted(int(gaps.sum()), 'cell')}. The choices made in hindsight use the "
            "mean of the awake experts in its place."
        )
    for status, sentence in {
        NOBODY_AWAKE: "No expert has a value in {}: nothing is predicted or learned there.",
        NO_OUTCOME: "The outcome is missing in {}: predicted, but not scored or learned from.",
        TO_COME: "There is no outcome yet in {}: predicted with the latest weights.",
    }.items():
        if (has_status := history.status == status).any():
            yield sentence.format(history.rows(has_status))


def _checked(history: History) -> History:
    """Refuse values that the loss cannot score.

    The regimes check the same, but their messages count rounds, and a user needs row numbers.
    """
    if not history.scored.any():
        raise InputError("The table has no row with both an outcome and a forecast.")
    table, outcomes, scored = history.table, history.outcomes, history.scored
    unused = ~pd.Index(table.names).isin([*history.names, history.layout.outcome])
    unused &= history.layout.levels is None

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if (wrong := wrong & ~unused).any():
            row, column = np.argwhere(wrong)[0]
            place = f"Row {table.rows[row]}, column {quote(table.names[column])}"
            raise InputError(f"{place} holds {table.values[row, column]:g}, {problem}.")

    too_large = (np.abs(table.values) > _LARGEST) & (table.values != np.inf)
    refuse(too_large, f"and the limit on a number's size is {_LARGEST:g}")
    if isinstance(history.loss, Percentage):
        is_outcome = np.array(table.names) == history.layout.outcome
        refuse(
            (table.values == 0) & is_outcome & history.by_level(scored),
            "which percentage loss divides by",
        )
    if isinstance(history.loss, Log) and outcomes is not None:
        refuse(np.abs(table.values - 0.5) > 0.5, "but log loss needs probabilities, from 0 to 1")
        sure = np.isin(history.average, (0, 1))
        if (hopeless := scored & sure & (history.average != outcomes)).any():
            raise InputError(
                f"Every forecast rules out the outcome in {history.rows(hopeless)}, so every "
                "mixture has infinite log loss. Correct the forecasts, or use square loss."
            )
    return history
