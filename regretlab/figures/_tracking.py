"""Lecture figures: fixed share follows a changing leader, at a price that its share sets."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

import regretlab as rl
from regretlab import theory
from regretlab.figures._checks import (
    ROUNDING,
    Check,
    at_least,
    at_most,
    between,
    close,
    under_bound,
)
from regretlab.figures._framework import (
    DOTTED,
    THEORY,
    Evidence,
    Panel,
    Seeds,
    even_rounds,
    log_slope,
    reproduces,
)
from regretlab.plot._scales import label_short_log

_SHARE, _SEQUENCES, _HEDGE = "fixed share", "Hedge over sequences", "Hedge"
_LISTED_ROUNDS, _LISTED_EXPERTS, _LISTED_BETA, _LISTED_ALPHA = 12, 3, 2.0, 0.125


@reproduces(
    "Fixed share tracks; Hedge does not",
    "Against the best sequence with at most k switches, tuned fixed share has regret at most "
    "√(nC/2), with C of order k ln(qn), while Hedge's regret grows linearly. Fixed share is "
    "exactly Hedge over all sequences under a Markov prior, and does about as well as Hedge over "
    "the sequences with at most k switches.",
)
def tracking(
    *,
    experts: int = 8,
    switches: int = 4,
    horizons: Sequence[int] = (500, 1000, 2000, 4000, 8000),
    seeds: Seeds = 32,
) -> Evidence:
    """Plot tracking regret against n, the weight on the current leader, and a check by enumeration.

    Every learner is tuned for each horizon.

    Args:
        experts: The number of experts.
        switches: How many times the leader changes.
        horizons: The horizons to compare. The middle panel shows the middle one.
        seeds: The number of seeds, or a list of them.
    """
    horizons, regime = sorted(horizons), rl.Switching(experts, switches)
    learners = {_SHARE: rl.FixedShare(), _SEQUENCES: rl.SequenceHedge(), _HEDGE: rl.Hedge()}
    finals = rl.simulate(learners, regime, rounds=horizons, seeds=seeds)
    middle = horizons[len(horizons) // 2]
    runs = rl.simulate(
        {name: learners[name] for name in (_SHARE, _HEDGE)},
        regime,
        rounds=middle,
        seeds=seeds,
        checkpoints=even_rounds(middle, 400),
        record=["weights", "expert_risk"],
    )
    listed = _enumerated(int(finals[_SHARE].seed[0]))

    panels = [
        Panel(_draw_horizons, finals, f"{experts} experts, {switches} switches"),
        Panel(_draw_leader, runs),
        Panel(_draw_enumerated, listed),
    ]
    data = {name: finals[name].to_dataset() for name in learners}
    data |= {f"{name}, weights": run.to_dataset() for name, run in runs.children.items()}
    return Evidence(panels, data | {"enumerated": listed}, _tracking_checks(finals, middle, listed))


def _enumerated(seed: int) -> xr.Dataset:
    """Return fixed share's weights, beside those of Hedge on a list of every sequence."""
    rounds, experts, beta, alpha = _LISTED_ROUNDS, _LISTED_EXPERTS, _LISTED_BETA, _LISTED_ALPHA
    losses = np.random.default_rng(seed).random((rounds, experts))
    result = rl.simulate(
        rl.FixedShare(beta, alpha),
        rl.LossTable(losses),
        checkpoints="all",
        record=["weights"],
        dtype="float64",
    ).isel(seed=0)
    followed = np.indices((experts,) * rounds, np.int8).reshape(rounds, -1)  # [rounds, sequences]
    moves = np.count_nonzero(np.diff(followed, axis=0), axis=0)
    mass = (alpha / experts) ** moves * (1 - alpha + alpha / experts) ** (rounds - 1 - moves)
    played = []
    for expert, row in zip(followed, losses, strict=True):
        played.append(np.bincount(expert, mass) / mass.sum())
        mass = mass * np.exp(-beta * row)[expert]
    return result.assign(enumerated=(("t", "expert"), played))


def _tracking_checks(finals: xr.DataTree, middle: int, listed: xr.Dataset) -> list[Check]:
    means = {name: run.tracking_regret.mean("seed") for name, run in finals.children.items()}
    slopes = {name: log_slope(m.rounds, m) for name, m in means.items()}
    ratio = (means[_SEQUENCES] / means[_SHARE]).sel(rounds=middle)
    difference = abs(listed.weights - listed.enumerated)
    return [
        between("log-log slope of fixed share's regret", slopes[_SHARE], 0.42, 0.58),
        at_least("log-log slope of Hedge's regret", slopes[_HEDGE], 0.95),
        *(
            under_bound(
                f"regret of {name}, in every run", run.tracking_regret.T, run.tracking_bound
            )
            for name, run in finals.children.items()
            if name != _HEDGE
        ),
        close(f"{_SEQUENCES} ÷ {_SHARE} at n = {middle:,}", ratio, 1, relative=0.1),
        at_most("fixed share's distance from the enumerated weights", difference, 1e-10),
    ]


def _draw_horizons(ax: Axes, finals: xr.DataTree, title: str) -> None:
    n = finals[_SHARE].rounds.values
    looks = {_HEDGE: ("C1", "s-", 5), _SHARE: ("C0", "o-", 7), _SEQUENCES: ("C4", "^", 4)}
    for name, (colour, marks, size) in looks.items():
        mean = finals[name].tracking_regret.mean("seed")
        label = f"{name}, slope {log_slope(n, mean):.2f}"
        ax.plot(n, mean, marks, color=colour, markersize=size, label=label)
    ax.plot(n, finals[_SHARE].tracking_bound, **THEORY, label="fixed share's bound")
    ax.set(xscale="log", yscale="log", xlabel="horizon n", ylabel="mean tracking regret")
    ax.set_xticks(n, [f"{value:,}" for value in n])
    ax.set_xticks([], minor=True)
    ax.set_ylim(top=3 * ax.get_ylim()[1])
    ax.set_title(title)
    ax.legend(loc="upper left")


def _draw_leader(ax: Axes, runs: xr.DataTree) -> None:
    for name, colour in {_SHARE: "C0", _HEDGE: "C1"}.items():
        run = runs[name].to_dataset()
        on_leader = run.weights.isel(expert=run.expert_risk.argmin("expert"))
        ax.plot(run.t, on_leader.mean("seed"), color=colour, label=name)
    for time in run.attrs.get("switch_times", ()):
        ax.axvline(time, color="0.85", linewidth=0.8, zorder=0)
    ax.set(xlabel="round t", ylabel="mean weight on the current leader", ylim=(-0.02, 1.14))
    ax.locator_params("x", nbins=5)
    ax.set_title("After a switch, Hedge is slow to forget")
    ax.legend(loc="upper center", ncols=2, framealpha=1)


def _draw_enumerated(ax: Axes, listed: xr.Dataset) -> None:
    count = _LISTED_EXPERTS**_LISTED_ROUNDS
    ax.plot(listed.t, listed.enumerated, **THEORY)[0].set_label(
        f"Hedge over all {count:,} sequences"
    )
    ax.plot(listed.t, listed.weights, "o", color="C0", markersize=5)[0].set_label(_SHARE)
    ax.set(xlabel="round t", ylabel="weight of each expert")
    ax.set_ylim(0, 1.3 * float(listed.weights.max()))
    ax.set_title("Fixed share is Hedge under a Markov prior")
    ax.legend(loc="upper center")


_IID_MEANS, _IID_BETA, _IID_ROUNDS = (0.3, 0.5), 0.25, 3000
_IID_ALPHAS = np.array([1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
_SMALL_ALPHA = 1e-3  # up to here, the first order in α is enough


@reproduces(
    "Choosing α, and its price",
    "Too small a share is slow to notice a switch, and too large a one wastes weight in every "
    "round; the α that minimises the bound is close to the best in practice. No weight falls below "
    "α/q, so on IID data a worse expert keeps a weight of order α for ever.",
)
def choosing_alpha(
    *,
    experts: int = 8,
    switches: int = 4,
    rounds: int = 2000,
    exponents: Sequence[float] = (-4, -3, -2, -1, -0.5, 0, 0.5, 1, 2),
    seeds: Seeds = 32,
    iid_seeds: Seeds = 200,
) -> Evidence:
    """Plot tracking regret against α, and the weight that a worse expert keeps on IID data.

    Args:
        experts: The number of experts.
        switches: How many times the leader changes.
        rounds: The horizon.
        exponents: The shares are the tuned one times 10 to each of these, all at the tuned β.
        seeds: The number of seeds for the switching data, or a list of them.
        iid_seeds: The same for the IID data.
    """
    tuned = float(theory.tuned_alpha(rounds, experts, switches))
    if tuned == 0:
        raise rl.InputError("choosing_alpha needs at least one switch and two experts, to tune for")
    beta = theory.tuned_beta(theory.share_complexity(rounds, experts, switches, tuned), rounds)
    runs = rl.simulate(
        rl.FixedShare(beta, np.unique(np.minimum(tuned * 10.0 ** np.array(exponents), 1))),
        rl.Switching(experts, switches),
        rounds=rounds,
        seeds=seeds,
        checkpoints="all",
        record=["weights"],
    )
    final = runs.drop_dims("expert").isel(t=-1)
    final["least_weight"] = runs.weights.min(["seed", "t", "expert"])
    stray = _stray_weight(iid_seeds)

    title = f"{experts} experts, {switches} switches, {rounds:,} rounds"
    panels = [Panel(_draw_shares, final, tuned, title), Panel(_draw_stray, stray)]
    small = stray.sel(alpha=slice(None, _SMALL_ALPHA))
    what = f"worse expert's mean weight ÷ α, for α up to {_SMALL_ALPHA:g}"
    price = close(what, small.weight / small.alpha, small.predicted / small.alpha, relative=0.08)
    return Evidence(
        panels, {"switching": final, "iid": stray}, [*_share_checks(final, tuned), price]
    )


def _stray_weight(seeds: Seeds) -> xr.Dataset:
    """Return the worse expert's mean weight over the last two thirds of the rounds."""
    result = rl.simulate(
        rl.FixedShare(_IID_BETA, _IID_ALPHAS),
        rl.IID(_IID_MEANS),
        rounds=_IID_ROUNDS,
        seeds=seeds,
        checkpoints=range(_IID_ROUNDS // 3 + 10, _IID_ROUNDS + 1, 10),
        record=["weights"],
    )
    return xr.Dataset(
        {
            "weight": result.weights.sel(expert=1).mean(["seed", "t"]),
            "predicted": ("alpha", theory.share_stray_weight(_IID_MEANS, _IID_BETA, _IID_ALPHAS)),
        }
    )


def _share_checks(final: xr.Dataset, tuned: float) -> list[Check]:
    mean, experts = final.tracking_regret.mean("seed"), final.attrs["experts"]
    least = (final.least_weight * experts / final.alpha).sel(alpha=slice(None, tuned))
    return [
        under_bound(
            "regret, in every run", final.tracking_regret.max("seed"), final.tracking_bound
        ),
        between("best α ÷ tuned α", mean.idxmin("alpha") / tuned, 1 / 4, 4),
        at_least("regret at either end ÷ the least", mean[[0, -1]] / mean.min(), 1.8),
        between("least weight ÷ (α/q), for α up to the tuned one", least, 1 - ROUNDING, experts),
    ]


def _draw_shares(ax: Axes, final: xr.Dataset, tuned: float, title: str) -> None:
    regret, attrs, beta = final.tracking_regret, final.attrs, float(final.beta_used)
    alphas = np.geomspace(float(final.alpha[0]), float(final.alpha[-1]), 200)
    cost = theory.share_complexity(attrs["rounds"], attrs["experts"], int(final.budget), alphas)
    ax.plot(alphas, theory.hoeffding_bound(cost, beta, attrs["rounds"]), **THEORY, label="bound")
    ax.plot(final.alpha, regret.mean("seed"), "o-", color="C0", label="fixed share, mean")
    span = regret.min("seed"), regret.max("seed")
    ax.fill_between(final.alpha, *span, color="C0", alpha=0.2, linewidth=0, label="all runs")
    ax.axvline(tuned, color="0.6", linewidth=1, zorder=0, label=f"tuned α = {tuned:.2g}")
    ax.set(xscale="log", yscale="log", xlabel="share α", ylabel="tracking regret", title=title)
    label_short_log(ax.yaxis, *ax.get_ylim())
    ax.legend(loc="upper left")


def _draw_stray(ax: Axes, stray: xr.Dataset) -> None:
    factor = float(stray.predicted[0] / stray.alpha[0])
    ax.plot(stray.alpha, stray.predicted, **THEORY, label=f"first order in α: {factor:.4g} α")
    ax.plot(stray.alpha, stray.weight, "o", color="C0", markersize=6, label="simulated")
    ax.plot(stray.alpha, stray.alpha / 2, **DOTTED, label="the floor, α/q")
    ax.set(xscale="log", yscale="log", xlabel="share α", ylabel="worse expert's long-run weight")
    ax.set_title(f"IID mean losses {_IID_MEANS[0]} and {_IID_MEANS[1]}, β = {_IID_BETA}")
    ax.legend()
