"""Lecture figures: how fast Hedge finds the better of two IID experts."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

import regretlab as rl
from regretlab import theory
from regretlab._analysis.intervals import mean_over_seeds
from regretlab.figures._checks import Check, at_least, between, close, mean_matches
from regretlab.figures._framework import (
    DOTTED,
    THEORY,
    Evidence,
    Panel,
    Seeds,
    even_rounds,
    fitted_slope,
    reproduces,
)

_RUNS_SHOWN = 12


@reproduces(
    "On IID data a worse expert's weight falls at rate βΔ",
    "With a fixed β, an expert whose mean loss exceeds the best by Δ has weight close to "
    "exp(−βΔt) on almost every run, in the sense that its log weight falls with slope −βΔ.",
)
def weight_decay(
    *,
    means: tuple[float, float] = (0.3, 0.5),
    betas: Sequence[float] = (0.1, 0.25, 0.5, 1),
    rounds: int = 2000,
    seeds: Seeds = 1000,
) -> Evidence:
    """Plot the log weight of the worse of two Bernoulli experts: its mean, and a few single runs.

    Args:
        means: The two experts' mean losses.
        betas: Hedge's learning rates, one for each curve.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    rates = theory.path_decay_rate(means, betas)
    result = rl.simulate(
        rl.Hedge(list(betas)),
        rl.IID(means),
        rounds=rounds,
        seeds=seeds,
        checkpoints=even_rounds(rounds, 100),
        record=["log_weights"],
    )
    logs = result.log_weights.isel(expert=np.argmax(means))

    late = logs.mean("seed", skipna=False).sel(t=slice(rounds // 2, None))
    checks = [
        close(
            f"slope of the mean log weight at β = {beta:g}",
            fitted_slope(late.t, mean),
            -rate,
            relative=0.03,
        )
        for beta, rate, mean in zip(betas, rates, late, strict=True)
    ]
    return Evidence([Panel(_draw_log_weights, logs, rates, means)], {"runs": result}, checks)


def _draw_log_weights(
    ax: Axes, logs: xr.DataArray, rates: np.ndarray, means: tuple[float, float]
) -> None:
    for index, runs in enumerate(logs):
        colour, label = f"C{index}", f"β = {float(runs.beta):g}"
        ax.plot(runs.t, runs[:_RUNS_SHOWN].T, color=colour, linewidth=0.5, alpha=0.35)
        ax.plot(runs.t, runs.mean("seed", skipna=False), color=colour, linewidth=2.6, label=label)
    ax.plot(logs.t, -np.outer(logs.t, rates), **THEORY)[0].set_label("−βΔt")
    ax.set(xlabel="round t", ylabel="ln weight of the worse expert", xlim=(0, int(logs.t[-1])))
    ax.set_title(f"Mean losses {means[0]:g} and {means[1]:g}")
    title = f"thick: mean of {logs.sizes['seed']:,} runs\nthin: single runs"
    ax.legend(loc="lower left", title=title, title_fontsize="small", alignment="left")


_EARLY = 20  # a round at which a plain average can still be trusted


@reproduces(
    "Expected excess risk is exponentially small, at a slower rate",
    "With a fixed β and a unique best expert, the expected excess risk falls like exp(−It), where "
    "I is below the rate βΔ of a typical run. Rare runs carry the mean, so a plain average soon "
    "misses it by many orders of magnitude. Importance sampling finds it with as many runs.",
)
def excess_risk_decay(
    *,
    means: tuple[float, float] = (0.3, 0.5),
    betas: Sequence[float] = (0.1, 0.25, 1),
    rounds: int = 2000,
    seeds: Seeds = 1000,
) -> Evidence:
    """Plot Hedge's exact mean excess risk beside a plain and an importance-sampled average.

    Args:
        means: The mean losses of the two Bernoulli experts.
        betas: Hedge's learning rates, one for each panel.
        rounds: The horizon.
        seeds: The number of seeds for each average, or a list of them.
    """
    t = np.union1d(even_rounds(rounds, 20), min(_EARLY, rounds))
    strengths = theory.tilt(means, betas).strength
    curves = xr.concat(
        [_averages(means, *pair, t, seeds) for pair in zip(betas, strengths, strict=True)], "beta"
    )
    exact = theory.two_bernoulli(means, curves.beta.values[:, None], t)
    curves["exact"] = ("beta", "t"), exact.excess_risk
    curves["log_exact"] = ("beta", "t"), exact.log_excess_risk
    curves["path_rate"] = "beta", theory.path_decay_rate(means, betas)
    curves["mean_rate"] = "beta", theory.mean_decay_rate(means, betas)

    panels = [Panel(_draw_averages, curves.sel(beta=beta)) for beta in betas]
    return Evidence(panels, {"curves": curves}, _decay_checks(curves))


def _averages(
    means: tuple[float, float], beta: float, tilt: float, t: np.ndarray, seeds: Seeds
) -> xr.Dataset:
    variables: dict[str, xr.DataArray] = {}
    for name, regime in {"plain": rl.IID(means), "tilted": rl.IID(means, tilt=tilt)}.items():
        result = rl.simulate(rl.Hedge(beta), regime, rounds=t[-1], seeds=seeds, checkpoints=t)
        average = mean_over_seeds(result, "excess_risk")
        variables |= {name: average["mean"], f"{name}_effective_seeds": average["effective_seeds"]}
    return xr.Dataset(variables | {"tilt": tilt}, {"beta": beta})


def _decay_checks(curves: xr.Dataset) -> list[Check]:
    rounds = int(curves.t[-1])
    early, final = curves.sel(t=min(_EARLY, rounds)), curves.isel(t=-1)
    late, fastest = curves.sel(t=slice(rounds // 2, None)), final.sortby("beta").isel(beta=-1)
    slopes = [
        close(
            f"slope of the exact log mean at β = {b:g}",
            fitted_slope(late.t, logs),
            -rate,
            relative=0.02,
        )
        for b, logs, rate in zip(late.beta.values, late.log_exact, late.mean_rate, strict=True)
    ]
    with np.errstate(divide="ignore"):
        shortfall = (fastest.log_exact - np.log(fastest.plain)) / np.log(10)
    where = f"β = {float(fastest.beta):g}, t = {rounds:,}"
    return [
        *slopes,
        close(f"plain ÷ exact at t = {int(early.t)}", early.plain / early.exact, 1, relative=0.2),
        at_least(f"powers of ten by which the plain average falls short at {where}", shortfall, 50),
        between(
            f"importance-sampled ÷ exact at t = {rounds:,}",
            final.tilted / final.exact,
            1 / 1.5,
            1.5,
        ),
    ]


def _draw_averages(ax: Axes, curve: xr.Dataset) -> None:
    t, final = curve.t.values, curve.isel(t=-1)
    typical = np.exp(-float(curve.path_rate) * t)
    ax.plot(t, curve.exact, **THEORY, label="exact mean")
    ax.plot(t, curve.tilted, "o", color="C0", markersize=6, label="importance-sampled average")
    ax.plot(t, curve.plain, "s", color="C1", markersize=3, label="plain average")
    ax.plot(t, typical, **DOTTED, label="exp(−βΔt), as in a typical run")
    ax.set(yscale="log", xlabel="round t", ylabel="excess risk in round t")
    decades = MaxNLocator(6, steps=[1, 2, 5, 10], integer=True).tick_values(
        np.log10(max(ax.get_ylim()[0], 1e-300)), 0
    )
    ax.set_yticks(np.power(10.0, decades[1:]))
    ax.minorticks_off()
    ax.locator_params("x", nbins=5)
    ax.set_title(
        f"β = {float(curve.beta):g}:  I = {float(curve.mean_rate):.3g},  "
        f"βΔ = {float(curve.path_rate):.3g}"
    )
    carried = (
        f"effective seeds at the end\nimportance-sampled: {float(final.tilted_effective_seeds):.0f}"
        f"\nplain: {float(final.plain_effective_seeds):.0f}"
    )
    ax.text(1, 1, carried, transform=ax.transAxes, ha="right", va="top", fontsize="small")
    ax.legend(loc="lower left")


_ANYTIME, _TUNED, _LEADER = "shrinking rate", "rate tuned for n", "follow the leader"
_COLOURS = {_ANYTIME: "C0", _TUNED: "C1", _LEADER: "C2"}
_SCALE = 2 * np.sqrt(np.log(2))  # c, at which the bound is √(n ln 2) at every n


@reproduces(
    "A shrinking rate gives exp(−c√t)",
    "With β = c/√t in round t, the excess risk on IID data falls like exp(−cΔ√t), so pseudo-regret "
    "stays bounded, while a constant rate tuned for the horizon pays about √n. Following the "
    "leader does better still on such data, but can be driven to regret n/2.",
)
def shrinking_rate(
    *,
    means: tuple[float, float] = (0.3, 0.5),
    horizons: Sequence[int] = (100, 300, 1000, 4000),
    trap_rounds: int = 1000,
    seeds: Seeds = 1000,
) -> Evidence:
    """Plot excess risk against √t, three learners' pseudo-regret, and a trap for follow the leader.

    Args:
        means: The mean losses of the two Bernoulli experts.
        horizons: The horizons at which pseudo-regret is compared.
        trap_rounds: The length of the sequence on which the leader always loses.
        seeds: The number of seeds, or a list of them.
    """
    horizons, rounds, schedule = sorted(horizons), max(horizons), rl.Decay(_SCALE)
    t = np.union1d(even_rounds(rounds, 40), horizons)
    exact = theory.two_bernoulli(means, schedule, t)
    runs = rl.simulate(rl.Hedge(schedule), rl.IID(means), rounds=rounds, seeds=seeds, checkpoints=t)
    runs["exact_excess_risk"] = "t", exact.excess_risk
    runs["exact_pseudo_regret"] = "t", exact.pseudo_regret
    totals = _pseudo_regrets(runs, means, horizons, seeds)
    trap = _trap(trap_rounds)

    rate = float(theory.path_decay_rate(means, _SCALE))
    panels = [Panel(_draw_excess, runs, rate), Panel(_draw_totals, totals), Panel(_draw_trap, trap)]
    late = runs.excess_risk.mean("seed").sel(t=slice(rounds // 4, None))
    slope = fitted_slope(np.sqrt(late.t), np.log(late))
    checks = [close("slope of ln(mean excess risk) against √t", slope, -rate, relative=0.05)]
    for name, total in totals.groupby("learner"):
        checks.append(mean_matches(f"pseudo-regret, {name}", total.pseudo_regret, total.exact))
    for name, run in trap.isel(t=-1).groupby("learner"):
        checks.append(close(f"regret in the trap, {name}", run.regret, run.exact, relative=1e-4))
    return Evidence(panels, {"runs": runs, "pseudo_regret": totals, "trap": trap}, checks)


def _pseudo_regrets(
    runs: xr.Dataset, means: tuple[float, float], horizons: list[int], seeds: Seeds
) -> xr.Dataset:
    anytime = runs.sel(t=horizons).transpose("t", "seed")
    regrets = {_ANYTIME: (anytime.pseudo_regret.values, anytime.exact_pseudo_regret.values)}
    others: list[tuple[str, rl.Forecaster, ArrayLike]] = [
        (_TUNED, rl.Hedge(), theory.tuned_beta(np.log(2), horizons)),
        (_LEADER, rl.FollowTheLeader(), np.inf),
    ]
    for name, learner, beta in others:
        result = rl.simulate(learner, rl.IID(means), rounds=horizons, seeds=seeds)
        exact = theory.two_bernoulli(means, beta, horizons).pseudo_regret
        regrets[name] = result.pseudo_regret.values, exact
    simulated, exacts = zip(*regrets.values(), strict=True)
    return xr.Dataset(
        {
            "pseudo_regret": (("learner", "rounds", "seed"), np.stack(simulated)),
            "exact": (("learner", "rounds"), np.stack(exacts)),
        },
        {"learner": list(regrets), "rounds": horizons, "seed": runs.seed},
    )


def _trap(rounds: int) -> xr.Dataset:
    """Play losses on which, after round 1, the leader is ahead by ½ and always loses next."""
    t, expert = np.ogrid[:rounds, :2]
    losses = np.where(t == 0, 0.5 * (expert == 0), (t + expert + 1) % 2)
    learners = {_LEADER: rl.FollowTheLeader(), _TUNED: rl.Hedge()}
    results = rl.simulate(learners, rl.LossTable(losses), checkpoints="all")
    on_leader = np.array([1, 1 / (1 + np.exp(-theory.tuned_beta(np.log(2), rounds) / 2))])
    return xr.Dataset(
        {
            "regret": (("learner", "t"), [results[name].regret.values[0] for name in learners]),
            "exact": ("learner", 0.25 + (rounds - 1) * on_leader - losses.sum(axis=0).min()),
        },
        {"learner": list(learners), "t": np.arange(1, rounds + 1)},
    )


def _draw_excess(ax: Axes, runs: xr.Dataset, rate: float) -> None:
    root = np.sqrt(runs.t)
    ax.plot(root, runs.excess_risk.mean("seed"), "o", color=_COLOURS[_ANYTIME], label="simulated")
    ax.plot(root, runs.exact_excess_risk, **THEORY, label="exact")
    ax.set(yscale="log", xlabel=r"$\sqrt{t}$", ylabel="mean excess risk in round t")
    ax.set_title(f"A straight line, of slope −cΔ = −{rate:.3f}")
    ax.legend()


def _draw_totals(ax: Axes, totals: xr.Dataset) -> None:
    for name, colour in _COLOURS.items():
        mean = totals.pseudo_regret.sel(learner=name).mean("seed")
        ax.plot(totals.rounds, mean, "o", color=colour, markersize=6, label=name)
    ax.plot(totals.rounds, totals.exact.T, **THEORY, zorder=1)[0].set_label("exact")
    ax.set(xscale="log", xlabel="horizon n", ylabel="pseudo-regret", ylim=(0, None))
    ax.set_title("On IID data, following the leader wins")
    ax.legend()


def _draw_trap(ax: Axes, trap: xr.Dataset) -> None:
    for name in trap.learner.values:
        regret = trap.regret.sel(learner=name)
        ax.plot(trap.t, regret, color=_COLOURS[name], label=f"{name}: {float(regret[-1]):.5g}")
    ax.set(xlabel="round t", ylabel="regret")
    ax.set_title("A trap, in which the leader always loses")
    ax.legend()
