"""Computes the baselines of a replay: the plain average, and the best choices in hindsight."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from regretlab._games.comparators.best_mixture import best_mixtures, with_sleepers_filled
from regretlab._games.comparators.best_path import best_path, best_paths
from regretlab._protocol.losses import Pinball
from regretlab._replay.history import History
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import host_device, usual_settings
from regretlab._util.text import counted, number

AVERAGE = "plain average"
BEST_EXPERT = "best expert"
BEST_MIXTURE = "best fixed mixture"
BEST_PATH = "best switching path"
ONLINE, HINDSIGHT = "online", "in hindsight"
_MOST_LISTED = 4


class Entry(NamedTuple):
    """One method's losses and predictions over the scored rows."""

    losses: np.ndarray
    predictions: np.ndarray  # or the losses again, in a table of losses
    chosen: str = HINDSIGHT  # or ONLINE
    detail: str = ""
    by_run: Sequence[str] | None = None  # a detail for each run, for the table of series


def entry_of(history: History, predictions: np.ndarray, chosen: str, detail: str = "") -> Entry:
    """Return the entry of a method that made these predictions on the scored rows."""
    return Entry(_losses(history, predictions[:, None])[:, 0], predictions, chosen, detail)


def baselines(history: History, switches: int, notes: list[str]) -> dict[str, Entry]:
    """Return each baseline by name. One that cannot be computed adds to `notes` instead."""
    filled, run = with_sleepers_filled(history.values[history.scored]), history.run[history.scored]
    losses, starts = _losses(history, filled), np.flatnonzero(np.diff(run, prepend=-1))
    if not history.present.all():
        losses = np.where(history.present[run], losses, np.inf)
    best = np.zeros(len(history.runs), int)
    best[run[starts]] = np.add.reduceat(losses, starts).argmin(axis=1)
    names = np.where(history.rounds > 0, np.array(history.names, object)[best], "")
    commonest = history.names[np.bincount(best[run[starts]]).argmax()]

    def following(path: np.ndarray, detail: str) -> Entry:
        cells = np.arange(len(path)), path
        return Entry(losses[cells], filled[cells], detail=detail)

    def path() -> Entry:
        most = f"at most {counted(switches, 'switch', 'es')}"
        if len(starts) > 1:
            return following(best_paths(losses, starts, switches), f"{most} in each")
        best_sequence = best_path(losses, switches)
        return following(best_sequence.path, f"{len(best_sequence.switch_times):,} of {most}")

    detail = f"each its own; most often {commonest}" if len(starts) > 1 else commonest
    expert = following(best[run], detail)
    entries = {
        AVERAGE: entry_of(history, history.average[history.scored], ONLINE),
        BEST_EXPERT: expert._replace(by_run=names.tolist()),
    }
    oracles = {BEST_PATH: path} if switches else {}
    if history.loss is not None:  # on a table of losses, the best mixture is the best expert
        oracles = {BEST_MIXTURE: lambda: _mixture(history, filled, starts)} | oracles
    for name, oracle in oracles.items():
        try:
            entries[name] = oracle()
        except InputError as error:
            notes.append(f"The {name} is left out, as {error}.")
    return entries


def _losses(history: History, values: np.ndarray) -> np.ndarray:
    """Return the losses of forecasts [scored rows, columns]. A table of losses is unchanged."""
    loss = history.loss
    if loss is None or history.outcomes is None:
        return values
    if history.taus is not None:
        loss = Pinball(0.5)._replace(tau=history.taus[history.run[history.scored], None])
    with usual_settings(host_device()), jax.enable_x64(True):
        return np.asarray(loss(values, history.outcomes[history.scored, None]))


def _mixture(history: History, advice: np.ndarray, starts: np.ndarray) -> Entry:
    """Return the best fixed mixture of each run.

    In `advice`, an absent expert is the mean of the others, so it adds no new mixture.
    """
    outcomes, runs = np.asarray(history.outcomes)[history.scored], np.flatnonzero(history.rounds)
    mixtures = best_mixtures(advice, outcomes, starts, [*map(history.loss_of, runs.tolist())])
    weights = np.repeat([each.weights for each in mixtures], history.rounds[runs], axis=0)
    terms, first = ["each its own"], mixtures[0].weights
    if len(mixtures) == 1:
        order = np.argsort(-first, kind="stable")[: np.count_nonzero(first > 5e-4)]
        terms = [f"{first[at]:.3f} {history.names[at]}" for at in order[:_MOST_LISTED]]
        if len(order) > _MOST_LISTED:
            terms.append(f"{len(order) - _MOST_LISTED:,} more")
    detail = f"{' + '.join(terms)}; gap {number(sum(each.gap for each in mixtures), 1)}"
    return entry_of(history, np.einsum("ij,ij->i", advice, weights), HINDSIGHT, detail)
