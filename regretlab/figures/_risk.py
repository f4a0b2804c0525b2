"""Lecture figures: from low regret to low risk."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from scipy.stats import binom

import regretlab as rl
from regretlab import theory
from regretlab._util.text import counted
from regretlab.figures._checks import Check, at_least, at_most, between, close, mean_matches
from regretlab.figures._framework import (
    THEORY,
    Evidence,
    Panel,
    Seeds,
    even_rounds,
    fitted_slope,
    log_rounds,
    log_slope,
    reproduces,
)
from regretlab.plot._scales import label_short_log

_VANISHED = 1e-5
_PLAYS = {"action": "predict the weighted mean", "dot": "draw one expert"}


@reproduces(
    "The mixture can beat the best expert",
    "Under square loss, predicting the weighted mean has less risk than drawing an expert. If the "
    "runner-up lies across the truth from the best expert, it has less risk than the best expert "
    "too, so its excess risk tends to 0 from below.",
)
def mixture_beats_best(
    *,
    mean: float = 0.5,
    pools: Sequence[tuple[float, float]] = ((0.4, 0.8), (0.4, 0.1)),
    beta: float = 0.5,
    outcomes: int = 400,
    seeds: Seeds = 4000,
) -> Evidence:
    """Plot the signed excess risk of Hedge over pairs of constant experts, on Bernoulli outcomes.

    The simulation is checked after an eighth of the outcomes. Later, rare runs carry its mean.

    Args:
        mean: The outcomes' mean.
        pools: The two experts' predictions, one pair for each panel.
        beta: The learning rate.
        outcomes: The number of outcomes that Hedge sees.
        seeds: The number of seeds, or a list of them.
    """
    seen = np.append(0, even_rounds(outcomes, 40)[1:])
    checked = seen[len(seen) // 8]
    panels = []
    data: dict[str, xr.Dataset] = {}
    checks: list[Check] = []
    for pool in pools:
        runs = _hedge_on_constants(beta, mean, pool, seen, seeds)
        sums = theory.constant_experts_excess(pool, mean, beta, seen)
        exact = xr.Dataset({"action": ("t", sums.action), "dot": ("t", sums.dot)}, {"t": seen})
        measured = _excesses(runs.assign_coords(t=seen))
        name = f"experts {pool[0]:g} and {pool[1]:g}"
        for kind, excess in measured.items():
            what = f"{name}: {kind} excess after {checked} outcomes"
            checks.append(mean_matches(what, excess.sel(t=checked), exact[kind].sel(t=checked)))
        across = (pool[0] - mean) * (pool[1] - mean) < 0
        what = f"{name}: sign of that action excess"
        signed = measured["action"].sel(t=checked).mean()
        checks.append((at_most if across else at_least)(what, signed, 0))
        what = f"{name}: size of the exact action excess after {outcomes}"
        checks.append(at_most(what, abs(exact["action"][-1]), _VANISHED))
        title = f"{name.capitalize()}: {'either side' if across else 'one side'} of {mean:g}"
        panels.append(Panel(_draw_signed_excess, measured, exact, title))
        data |= {f"runs, {name}": runs, f"exact, {name}": exact}
    return Evidence(panels, data, checks)


def _draw_signed_excess(
    ax: Axes, measured: dict[str, xr.DataArray], exact: xr.Dataset, title: str
) -> None:
    for index, (kind, excess) in enumerate(measured.items()):
        ax.plot(exact.t, excess.mean("seed"), "o", color=f"C{index}", label=_PLAYS[kind])
        ax.plot(exact.t, exact[kind], **THEORY, label="exact" if index else None)
    ax.axhline(0, color="0.5", linewidth=0.8)
    ax.set(xlabel="outcomes seen", ylabel="risk − the best expert's risk", title=title)
    ax.legend(loc="upper right")


def _hedge_on_constants(
    rate: float | rl.Decay,
    mean: float,
    experts: rl.Constants | Sequence[float],
    seen: np.ndarray,
    seeds: Seeds,
) -> xr.Dataset:
    """Return Hedge's risks after each count of outcomes in `seen`, so one round later."""
    return rl.simulate(
        rl.Hedge(rate),
        rl.Prediction(rl.Bernoulli(mean), experts),
        rounds=seen[-1] + 1,
        seeds=seeds,
        checkpoints=seen + 1,
        record=["risk", "dot_risk"],
    )


def _excesses(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return the excess risk of the weighted mean ("action") and of a drawn expert ("dot")."""
    return {"action": runs.excess_risk, "dot": runs.dot_risk - runs.risk + runs.excess_risk}


@reproduces(
    "Averaging fitted models is risk-consistent",
    "When each model is scored on the next unseen point, models that are too small lose weight "
    "exponentially and those that are too large lose it like a power of t. The mixture's risk "
    "tends to the Bayes risk like 1/t, close to that of the true model.",
)
def fitted_models(
    *,
    coefficients: Sequence[float] = (1, 0.7, 0.5, 0, 0, 0),
    sigma: float = 1.0,
    beta: float = 0.1,
    burn_in: int = 20,
    rounds: int = 1000,
    seeds: Seeds = 400,
) -> Evidence:
    """Plot the risks and log odds of Hedge over least squares on the first 1, 2, … covariates.

    Square loss is unbounded here, so no regret bound applies.

    Args:
        coefficients: The true coefficient of each normal covariate. Trailing zeros make the models
            that are too large.
        sigma: The standard deviation of the noise.
        beta: The learning rate.
        burn_in: The number of points that the models are fitted to before round 1.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    even = even_rounds(rounds, 100)
    runs = rl.simulate(
        rl.Hedge(beta),
        rl.Prediction(rl.Regression(coefficients, sigma), rl.LeastSquares(), burn_in=burn_in),
        rounds=rounds,
        seeds=seeds,
        checkpoints=np.union1d(even, log_rounds(1, rounds, 30)),
        record=["risk", "expert_risk", "log_weights"],
    )
    sizes, seen = runs.expert + 1, runs.t + burn_in - 1
    true, largest = int(max(np.flatnonzero(coefficients), default=0)), len(coefficients) - 1
    mixture, models = (runs[name].mean("seed") - sigma**2 for name in ("risk", "expert_risk"))
    risks = theory.least_squares_risk(coefficients, sigma**2, sizes.values, seen.values[:, None])
    formula = models.copy(data=risks - sigma**2)
    odds = (runs.log_weights - runs.log_weights.isel(expert=true)).mean("seed")

    # A model's mean log odds fall by β times its extra risk, which tends to what it leaves out.
    rates = beta * np.cumsum(np.square(coefficients)[::-1])[::-1][1 : true + 1]

    panels = [
        Panel(_draw_risks, mixture, models, formula, true),
        Panel(_draw_small_models, odds, rates),
        Panel(_draw_large_models, odds, true, seen, beta * sigma**2),
    ]
    late, later = even[even >= rounds / 5], even[even >= rounds / 2]
    ratio = mixture.sel(t=later).mean() / models.sel(t=later).mean("t")
    slope = log_slope(late, mixture.sel(t=late))
    fading = fitted_slope(np.log(late), odds.sel(t=late)[:, largest])
    agreement = (models / formula).sel(t=even).mean("t")
    checks = [
        close("each model's excess ÷ its formula, mean over time", agreement, 1, relative=0.1),
        between("log-log slope of the mixture's excess", slope, -1.15, -0.85),
        at_most("late excess, mixture ÷ true model", ratio[true], 1.3),
        at_most("late excess, mixture ÷ largest model", ratio[largest], 0.7),
        close(
            "slope against ln t of the log odds of the largest to the true model",
            fading,
            -beta * sigma**2 * (largest - true),
            relative=0.2,
        ),
    ]
    if true:
        slopes = [fitted_slope(late, odds.sel(t=late)[:, j]) for j in range(true)]
        what = "slope against t of the log odds of each model that is too small"
        checks.append(close(what, slopes, -rates, relative=0.05))
    return Evidence(panels, {"runs": runs, "exact": formula.to_dataset(name="excess")}, checks)


def _draw_small_models(ax: Axes, odds: xr.DataArray, rates: np.ndarray) -> None:
    for j, rate in enumerate(rates):
        ax.plot(odds.t, odds[:, j], color=f"C{j % 6}", label=counted(j + 1, "covariate"))
        label = "slope −β‖θ left out‖²" if j == len(rates) - 1 else None
        ax.plot(odds.t, odds[-1, j] + rate * (odds.t[-1] - odds.t), **THEORY, label=label)
    ax.set(xlabel="round t", ylabel=f"mean log odds against {len(rates) + 1} covariates")
    ax.set_title("Too small: exponential decay")
    if len(rates):
        ax.legend(loc="lower left")


def _draw_large_models(
    ax: Axes, odds: xr.DataArray, true: int, seen: xr.DataArray, rate: float
) -> None:
    """Draw their log odds, which fall against ln t at `rate` for each needless covariate."""
    larger = range(true + 1, odds.sizes["expert"])
    for j in larger:
        ax.plot(odds.t, odds[:, j], color=f"C{j % 6}", label=f"{j + 1} covariates")
        line = -rate * (j - true) * np.log(seen / seen[-1]) + odds[-1, j]
        ax.plot(odds.t, line, **THEORY, label="slope −βσ²(j − j*)" if j == larger[-1] else None)
    ax.set(xscale="log", xlabel="round t", ylabel=f"mean log odds against {true + 1} covariates")
    ax.set_title("Too large: a power of t")
    if larger:
        ax.legend(loc="lower left")


def _draw_risks(
    ax: Axes, mixture: xr.DataArray, models: xr.DataArray, formula: xr.DataArray, true: int
) -> None:
    for j in models.expert.values:
        label = counted(j + 1, "covariate") + (" (true)" if j == true else "")
        ax.plot(models.t, models[:, j], color=f"C{j % 6}", linewidth=1.6, label=label)
    ax.plot(formula.t, formula, "--", color=THEORY["color"], linewidth=0.7)[0].set_label("exact")
    ax.plot(mixture.t, mixture, color=THEORY["color"], linewidth=2.4, label="mixture")
    ax.set(xscale="log", yscale="log", xlabel="round t", ylabel="risk − σ²")
    ax.set_title("The mixture keeps up")
    ax.legend(loc="lower left")


_MEAN, _VARIANCE = 0.5, 0.25
_FIRST_SHOWN = 10


@reproduces(
    "A continuum of experts gives a power law",
    "With no gap between the best expert and the next, excess risk falls like a power of t. For "
    "the weighted mean it is σ²/t at any rate; drawing an expert adds 1/(2βt), which is of order "
    "1/√t when β shrinks like 1/√t. On a coarse grid the gap, and exponential decay, return.",
)
def continuum(
    *,
    fine: int = 1001,
    coarse: int = 11,
    beta: float = 2.0,
    scale: float = 4.0,
    outcomes: int = 30_000,
    simulated_outcomes: int = 300,
    seeds: Seeds = 256,
) -> Evidence:
    """Plot the excess risk of Hedge over grids of constants in [0, 1], on fair coins.

    The loss is square loss. The lines are exact binomial sums, whose slopes are checked from a
    thirtieth of the outcomes on. The points are simulated.

    Args:
        fine: The number of experts in the grid that stands for a continuum.
        coarse: The number of experts in the grid that has a gap.
        beta: The constant learning rate.
        scale: The c of the shrinking rate c/√t.
        outcomes: The number of outcomes that the exact lines reach.
        simulated_outcomes: The number that the simulated points reach.
        seeds: The number of seeds, or a list of them.
    """
    window = log_rounds(outcomes // 30, outcomes, 8)
    seen = np.union1d(log_rounds(_FIRST_SHOWN, outcomes, 24), [*window, outcomes // 10])
    early = log_rounds(_FIRST_SHOWN, simulated_outcomes, 8)
    cases: list[tuple[str, int, float | rl.Decay]] = [
        (f"{fine:,} experts, β = {beta:g}", fine, beta),
        (f"{fine:,} experts, β = {scale:g}/√t", fine, rl.Decay(scale)),
        (f"{coarse:,} experts, β = {beta:g}", coarse, beta),
    ]
    lines = []
    data: dict[str, xr.Dataset] = {}
    checks: list[Check] = []
    for index, (name, grid, rate) in enumerate(cases):
        exact = _exact_on_grid(grid, rate, np.union1d(seen, early))
        runs = _hedge_on_constants(rate, _MEAN, rl.Constants(grid=grid), early, seeds)
        runs = runs.assign(_excesses(runs))
        # Once the gap returns, rare runs carry the mean, so the coarse grid is checked before that.
        at = len(early) // 2 if index == 2 else -1
        for kind in _PLAYS:
            what = f"{name}: simulated {kind} excess after {early[at]:,} outcomes"
            checks.append(mean_matches(what, runs[kind][:, at], exact[kind].sel(seen=early[at])))
        if index < 2:
            checks += _power_laws(name, exact.sel(seen=window), shrinking=index == 1)
        else:
            what = f"{name}: exact action excess after {outcomes // 10:,} outcomes"
            checks.append(at_most(what, exact["action"].sel(seen=outcomes // 10), 1e-8))
        data |= {f"exact, {name}": exact, f"runs, {name}": runs}
        lines.append((name, exact, runs))
    return Evidence([Panel(_draw_grids, lines, kind) for kind in _PLAYS], data, checks)


def _draw_grids(ax: Axes, lines: list[tuple[str, xr.Dataset, xr.Dataset]], kind: str) -> None:
    """Draw each case's exact curve and its runs. They coincide in places, so each is thinner."""
    looks = [(7, 0.4, "o", 9), (3, 1, "s", 6), (1.4, 1, "^", 3.5)]
    for index, (name, exact, runs) in enumerate(lines):
        colour, (width, alpha, marker, size) = f"C{index}", looks[index]
        ax.plot(exact.seen, exact[kind], color=colour, linewidth=width, alpha=alpha, label=name)
        means = runs[kind].mean("seed")
        ax.plot(
            runs.t - 1, means, marker, color=colour, markersize=size, fillstyle="none", zorder=3
        )
    for _, exact, _ in lines[: 2 if kind == "dot" else 1]:
        spread = 1 / (2 * exact.beta) if kind == "dot" else 0
        (limit,) = ax.plot(exact.seen, (_VARIANCE + spread) / exact.seen, **THEORY)
        limit.set_linewidth(0.9)
    limit.set_label("σ²/t + 1/(2βt)" if kind == "dot" else "σ²/t")
    ax.set(xscale="log", yscale="log", xlabel="outcomes seen, t", ylabel="excess risk")
    ax.set(ylim=(_VARIANCE / float(exact.seen[-1]) / 10, 0.1), title=_PLAYS[kind].capitalize())
    title = "lines exact, points simulated"
    ax.legend(loc="lower left", title=title, title_fontsize="small", alignment="left")


def _exact_on_grid(grid: int, rate: float | rl.Decay, seen: np.ndarray) -> xr.Dataset:
    beta = rate(seen + 1) if isinstance(rate, rl.Decay) else np.full(len(seen), rate)
    sums = theory.constant_experts_excess(np.linspace(0, 1, grid), _MEAN, beta, seen)
    columns = {"action": sums.action, "dot": sums.dot, "beta": beta}
    return xr.Dataset({name: ("seen", values) for name, values in columns.items()}, {"seen": seen})


def _power_laws(name: str, exact: xr.Dataset, shrinking: bool) -> list[Check]:
    t, last = exact.seen, exact.isel(seen=-1)
    slopes = {"action": (-1, 0.02), "dot": (-0.5, 0.03) if shrinking else (-1, 0.02)}
    limits = {"action": _VARIANCE / t[-1], "dot": (_VARIANCE + 1 / (2 * last.beta)) / t[-1]}
    checks = []
    for kind, (slope, slack) in slopes.items():
        fitted = log_slope(t, exact[kind])
        checks.append(close(f"{name}: slope of the {kind} excess", fitted, slope, absolute=slack))
        checks.append(close(f"{name}: last {kind} excess", last[kind], limits[kind], relative=0.01))
    return checks


_RISK = 0.5  # fair coins vary most, so they test the bound hardest
_FIRST_ROUND = 16


@reproduces(
    "Empirical risks converge uniformly",
    "On IID losses in [0, 1], with probability at least 1 − δ, all q mean losses after t rounds "
    "are within √(ln(2q/δ)/(2t)) of their risks. The number of experts enters only through its "
    "logarithm. The guarantee is for each t separately.",
)
def uniform_convergence(
    *,
    experts: Sequence[int] = (2, 32, 1024),
    rounds: int = 1000,
    delta: float = 0.05,
    seeds: Seeds = 400,
) -> Evidence:
    """Plot the largest gap between mean loss and risk against t, and its final distribution.

    Args:
        experts: The numbers of experts to compare. Their losses are fair coins.
        rounds: The horizon.
        delta: The probability with which the guarantee may fail.
        seeds: The number of seeds, or a list of them.
    """
    t = log_rounds(_FIRST_ROUND, rounds, 10)
    gaps = xr.concat([_largest_gap(q, t, seeds) for q in experts], "experts")
    data = gaps.assign_coords(experts=list(experts)).to_dataset(name="gap")
    data["radius"] = ("experts", "t"), theory.uniform_radius(t, np.c_[list(experts)], delta)
    data["exact_mean"] = "experts", [_exact_mean_gap(q, rounds) for q in experts]

    panels = [Panel(_draw_radii, data, delta), Panel(_draw_final_gaps, data.isel(t=-1))]
    outside = (data.gap > data.radius).mean("seed")
    slopes = [log_slope(t, mean) for mean in data.gap.mean("seed")]
    checks = [
        at_most("share of runs outside the radius, at each q and t", outside, delta),
        mean_matches(f"mean largest gap at t = {rounds:,}", data.gap.isel(t=-1), data.exact_mean),
        close("log-log slope of the mean largest gap", slopes, -0.5, relative=0.1),
    ]
    return Evidence(panels, {"gaps": data}, checks)


def _largest_gap(experts: int, t: np.ndarray, seeds: Seeds) -> xr.DataArray:
    regime = rl.IID(experts=experts, best=_RISK, rest=_RISK)
    result = rl.simulate(
        rl.Hedge(), regime, rounds=t[-1], seeds=seeds, checkpoints=t, record=["expert_loss"]
    )
    return abs(result.expert_loss / result.t - _RISK).max("expert")


def _exact_mean_gap(experts: int, rounds: int) -> float:
    """Return the mean largest of q independent gaps, whose CDF is one gap's to the power q."""
    totals = np.arange(rounds + 1)
    gaps, index = np.unique(np.abs(totals - _RISK * rounds), return_inverse=True)
    within = np.cumsum(np.bincount(index, binom.pmf(totals, rounds, _RISK)))
    return float(np.diff(within**experts, prepend=0) @ gaps / rounds)


def _draw_radii(ax: Axes, data: xr.Dataset, delta: float) -> None:
    for index, gap in enumerate(data.gap):
        label = f"q = {int(gap.experts):,}"
        ax.plot(data.t, gap.quantile(1 - delta, "seed"), "o-", color=f"C{index}", label=label)
        ax.plot(data.t, data.radius[index], "--", color=f"C{index}", linewidth=1.2)
    ax.plot([], [], **THEORY, label=r"$\sqrt{\ln(2q/\delta)\,/\,2t}$")
    ax.set(xscale="log", yscale="log", xlabel="round t", ylabel="largest |mean loss − risk|")
    label_short_log(ax.yaxis, *ax.get_ylim())
    ax.set_title(f"The gap that {100 * (1 - delta):g}% of runs stay within")
    ax.legend()


def _draw_final_gaps(ax: Axes, final: xr.Dataset) -> None:
    rounds = int(final.t)
    step = max(1, round(np.sqrt(rounds) / 16))  # whole losses, so that no bin holds more values
    edges = np.arange(-0.25, rounds * float(final.gap.max()) + step, step) / rounds
    for index, gap in enumerate(final.gap):
        label = f"q = {int(gap.experts):,}"
        ax.hist(gap, edges.tolist(), color=f"C{index}", alpha=0.55, label=label)
        ax.axvline(float(final.radius[index]), linestyle="--", color=f"C{index}", linewidth=1.2)
    ax.plot([], [], **THEORY, label="radius")
    ax.set(xlabel="largest |mean loss − risk|", ylabel="runs")
    ax.set_title(f"All runs at t = {rounds:,}")
    ax.legend(loc="upper left")
