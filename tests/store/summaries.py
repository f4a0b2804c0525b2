"""Summarises runs in one piece with plain NumPy, to compare the engine's summaries with."""

import numpy as np

from regretlab._analysis.intervals import LOG_RATIO, weighted
from regretlab._engine.histograms import histogram_of
from regretlab._store import summary
from regretlab._store.summary import MIDDLE, bin_count, labelled_summary, with_halves


@np.errstate(all="ignore")
def statistics(result, bins):
    seeds = result.seed.values
    found = {"runs": np.full(result.precision.shape, len(seeds))}
    for name in summary.per_seed(result):
        terms = weighted(result[name], result.get(LOG_RATIO)).transpose(..., "seed").values
        own = {"mean": terms.mean(-1), "squares": terms.var(-1) * len(seeds)}
        own |= {"min": terms.min(-1), "max": terms.max(-1)}
        if "expert" not in result[name].dims:
            last = result.isel(t=-1, missing_dims="ignore")
            final, logs = last[name].transpose(..., "seed"), last.get(LOG_RATIO)
            logs = (
                None if logs is None else logs.broadcast_like(final).transpose(*final.dims).values
            )
            ranked = final.fillna(np.inf).sortby("seed")
            own |= {"worst": ranked.max("seed"), "worst_seed": ranked.idxmax("seed").astype(int)}
            own |= histogram_of(final.values, bins, log_weights=logs)
        found |= {f"{name}.{statistic}": np.asarray(x) for statistic, x in own.items()}
    for bound, name in summary.bounded(result).items():
        found[f"{bound}_violations"] = summary.violations(result, name, bound)
    return found


def summarised(result, halved=False):
    """Return what `simulate(summary=True)` gives, from a result that has every seed."""
    bins, seeds = bin_count(result.precision.size), np.sort(result.seed.values)
    if not halved:
        return labelled_summary(result, statistics(result, bins))
    middle = len(seeds) // 2
    halves = [statistics(result.sel(seed=half), bins) for half in np.split(seeds, [middle])]
    return with_halves(result.assign_attrs({MIDDLE: int(seeds[middle])}), *halves)
