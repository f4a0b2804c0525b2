"""Lecture figures: bandits, games and decision processes, where play decides what is seen."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.optimize import linprog

import regretlab as rl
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
    Data,
    Evidence,
    Panel,
    Seeds,
    even_rounds,
    fitted_slope,
    log_rounds,
    log_slope,
    reproduces,
)


@reproduces(
    "Seeing one loss a round is enough",
    "On K arms, EXP3's mean regret is at most √(2nK ln K) on any losses fixed in advance. On IID "
    "losses UCB1's mean pseudo-regret grows as ln n, and Thompson sampling's is lower still. These "
    "bounds hold for the mean, and not for every run.",
)
def bandits(
    *,
    means: Sequence[float] = (0.3, 0.5, 0.5, 0.5, 0.5),
    rounds: int = 4000,
    seeds: Seeds = 200,
) -> Evidence:
    """Plot the pseudo-regret of EXP3, UCB1 and Thompson sampling beside their bounds.

    At the default horizon UCB1's bound exceeds what the worst arm loses, so nothing could break it.
    A further check therefore asks that UCB1 has learnt: it must end at half the rate of guessing.
    Growth as ln n shows only later, so a tenth of the seeds play up to a hundred times as long.
    What UCB1 then adds for each unit of ln n must lie between Lai and Robbins's constant and
    that of its bound.

    Args:
        means: The mean loss of each Bernoulli arm.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    learners = {"EXP3": rl.Exp3(), "UCB1": rl.UCB1(), "Thompson": rl.Thompson()}
    t = even_rounds(rounds, 100)
    tree = rl.simulate(learners, rl.IID(means), rounds=rounds, seeds=seeds, checkpoints=t)
    results = {name: tree[name].to_dataset() for name in learners}
    mean = {name: result.pseudo_regret.mean("seed") for name, result in results.items()}
    guessing = np.mean(means) - np.min(means)

    few, horizons = results["UCB1"].seed.values[::10], log_rounds(rounds, 100 * rounds, 5)
    long = rl.simulate(rl.UCB1(), rl.IID(means), rounds=horizons, seeds=few)

    long_mean, slopes = long.pseudo_regret.mean("seed"), _slope_limits(np.asarray(means))
    last = long_mean.where(long_mean.rounds >= long_mean.rounds[-1] / 10, drop=True)
    panels = [
        Panel(_draw_spread, results),
        Panel(_draw_bounds, results, guessing),
        Panel(_draw_growth, long_mean, last, slopes),
    ]
    late = mean["UCB1"].sel(t=slice(rounds // 2, None))
    checks = [
        *(
            at_most(f"{name}'s mean pseudo-regret", mean[name][-1], results[name].bound[-1])
            for name in ("EXP3", "UCB1")
        ),
        at_most(
            "UCB1's pseudo-regret a round in the second half, against half that of guessing",
            (late[-1] - late[0]) / (late.t[-1] - late.t[0]),
            guessing / 2,
        ),
        at_most(
            "Thompson's mean pseudo-regret, against half of either other's",
            mean["Thompson"][-1],
            min(mean["EXP3"][-1], mean["UCB1"][-1]) / 2,
        ),
        between(
            "slope of UCB1's mean pseudo-regret against ln n",
            fitted_slope(np.log(last.rounds), last),
            *slopes,
        ),
    ]
    return Evidence(panels, results | {"UCB1, long": long}, checks)


def _slope_limits(means: np.ndarray) -> tuple[float, float]:
    """Return the slopes against ln n of Lai and Robbins's asymptote, and of UCB1's bound."""
    gaps = means - means.min()
    return float(rl.theory.lai_robbins(means, 2) / np.log(2)), (8 / gaps[gaps > 0]).sum()


def _draw_spread(ax: Axes, results: Data) -> None:
    for index, (name, result) in enumerate(results.items()):
        low, high = result.pseudo_regret.quantile([0.1, 0.9], "seed")
        ax.fill_between(result.t, low, high, color=f"C{index}", alpha=0.15, linewidth=0)
        ax.plot(result.t, result.pseudo_regret.mean("seed"), color=f"C{index}", label=name)
    ax.set(title="Mean, and the middle 80% of runs", xlabel="round t", ylabel="pseudo-regret")
    ax.set(xlim=(0, int(result.t[-1])), ylim=(0, None))
    ax.legend(loc="upper left")


def _draw_bounds(ax: Axes, results: Data, guessing: float) -> None:
    for index, (name, result) in enumerate(results.items()):
        shown = result.isel(t=result.t > 1)
        ax.loglog(shown.t, shown.pseudo_regret.mean("seed"), color=f"C{index}", label=name)
        if shown.bound.notnull().any():
            ax.loglog(shown.t, shown.bound, **THEORY | {"color": f"C{index}"})
    ax.plot([], [], **THEORY, label="their bounds")
    ax.loglog(shown.t, guessing * shown.t, ":", color="0.5", label="guessing")
    ax.set(title="The means beside their bounds", xlabel="round t", ylabel="pseudo-regret")
    ax.set_ylim(top=3 * ax.get_ylim()[1])
    ax.legend(loc="upper left", ncols=2)


def _draw_growth(
    ax: Axes, mean: xr.DataArray, late: xr.DataArray, slopes: tuple[float, float]
) -> None:
    """Draw UCB1's mean against ln n, with the least and greatest slope over its `late` part."""
    logs, (least, most) = np.log(late.rounds / late.rounds[0]), slopes
    ax.semilogx(mean.rounds, mean, "o-", color="C1", label="UCB1")
    ax.plot(late.rounds, late[0] + most * logs, **THEORY, label="its bound's slope")
    ax.plot(late.rounds, late[0] + least * logs, **DOTTED, label="Lai and Robbins's slope")
    ax.set(title="UCB1 grows as ln n", xlabel="horizon n", ylabel="pseudo-regret", ylim=(0, None))
    ax.legend(loc="upper left")


_MATRIX = ((0.5, 1, 0.25), (0, 0.5, 1), (0.75, 0, 0.5))
_ROUNDING = 1e-9


@reproduces(
    "Low regret on both sides solves a zero-sum game",
    "The duality gap of two learners' average strategies is the sum of their regrets divided by t. "
    "It falls as 1/√t for Hedge, whose own weights need not settle, and as 1/t if both players are "
    "optimistic.",
)
def self_play(*, matrix: ArrayLike = _MATRIX, beta: float = 0.5, rounds: int = 10_000) -> Evidence:
    """Plot the duality gap and the weights of Hedge and of optimistic Hedge in self-play.

    Args:
        matrix: The row player's losses in [0, 1], [rows, columns].
        beta: The learning rate of optimistic Hedge. That of plain Hedge shrinks as 1/√t.
        rounds: The horizon.
    """
    entries = np.asarray(matrix, float)
    anytime = [rl.Hedge(rl.Decay(2 * np.sqrt(np.log(count)))) for count in entries.shape]
    pairs: dict[str, Sequence[rl.Forecaster]] = {
        "Hedge": anytime,
        "optimistic Hedge": [rl.OptimisticHedge(beta)] * 2,
    }
    results = {
        name: rl.self_play(row, column, entries, rounds=rounds, checkpoints="all")
        for name, (row, column) in pairs.items()
    }
    value, fitted = _game_value(entries), log_rounds(100, rounds, 40)

    checks = []
    for name, result in results.items():
        regrets = (result.row_regret + result.column_regret) / result.t
        ends = result.lower_value - _ROUNDING, result.upper_value + _ROUNDING
        checks += [
            close(f"{name}: gap less regrets ÷ t", result.gap - regrets, 0, absolute=_ROUNDING),
            under_bound(f"{name}: t·gap", result.t * result.gap, result.bound),
            between(f"{name}: the linear programme's value", value, *(end[-1] for end in ends)),
        ]
    hedge, optimistic = (log_slope(fitted, result.gap.sel(t=fitted)) for result in results.values())
    checks += [
        between("Hedge: log-log slope of the gap", hedge, -0.7, -0.4),
        at_most("optimistic Hedge: log-log slope of the gap", optimistic, -0.9),
    ]
    panels = [Panel(_draw_gaps, results), Panel(_draw_row_weights, results)]
    return Evidence(panels, {name.replace(" ", "_"): r for name, r in results.items()}, checks)


def _draw_gaps(ax: Axes, results: Data) -> None:
    for index, (name, result) in enumerate(results.items()):
        ax.loglog(result.t, result.gap, color=f"C{index}", linewidth=1, label=name)
        ax.loglog(
            result.t, result.gap_bound, **THEORY | {"color": f"C{index}", "label": "its bound"}
        )
    ax.set(title="The averages approach an equilibrium", xlabel="round t", ylabel="duality gap")
    ax.legend(loc="lower left")


def _draw_row_weights(ax: Axes, results: Data) -> None:
    for index, (name, result) in enumerate(results.items()):
        ax.semilogx(result.t, result.row_weights[:, 0], color=f"C{index}", linewidth=1, label=name)
    ax.set(title="The row player's own weights", xlabel="round t", ylabel="weight of the first row")
    ax.legend(loc="upper right")


def _game_value(matrix: np.ndarray) -> float:
    """Return the game's value: the least v such that some mixture of rows has no column above v."""
    rows, columns = matrix.shape
    return linprog(
        c=[0] * rows + [1],
        A_ub=np.c_[matrix.T, -np.ones(columns)],
        b_ub=np.zeros(columns),
        A_eq=[[1] * rows + [0]],
        b_eq=[1],
    ).fun


_MEANS = np.array([[0.2, 0.6, 0.6], [0.6, 0.2, 0.6], [0.6, 0.6, 0.2]])
_THETA = (0.8, -0.4, 0.4)
_NOISE = 0.2
_WINDOWS = 25


@reproduces(
    "Low regret survives a context, and consequences",
    "EXP4's mean regret against the best of N policies is at most √(2nK ln N). With probability "
    "1 − δ, LinUCB's pseudo-regret stays under a curve of order d√n, and UCBVI's plans are never "
    "pessimistic, so that its regret in each episode falls.",
)
def context_and_consequences(
    *, delta: float = 0.05, rounds: int = 5000, seeds: Seeds = 40
) -> Evidence:
    """Plot the regret of EXP4 on 27 policies, LinUCB on ten arms, and UCBVI on three states.

    A learner's own bound follows its parameters, and so rises with a bad tuning. EXP4 and LinUCB
    are therefore held to the curves of the claim, which are worked out here. LinUCB's is so loose
    that its mean must also stay under d√n itself.

    UCBVI's guarantee has no useful constant. It is checked for optimism, and for a regret in its
    last episodes of at most a quarter of that in its first.

    Args:
        delta: The probability with which the guarantees of LinUCB and UCBVI may fail.
        rounds: The horizon, which for UCBVI counts episodes.
        seeds: The number of seeds, or a list of them.
    """
    t, linear = even_rounds(rounds, 100), rl.LinearBandit(_THETA, arms=10, noise=_NOISE)
    exp4 = rl.simulate(rl.Exp4(), rl.Contextual(_MEANS), rounds=rounds, seeds=seeds, checkpoints=t)
    linucb = rl.simulate(rl.LinUCB(delta=delta), linear, rounds=rounds, seeds=seeds)
    ucbvi = rl.simulate(
        rl.UCBVI(exploration=[0.1, 0.3, 1], delta=delta),
        rl.Episodic(steps=4, states=3),
        rounds=rounds,
        seeds=seeds,
        checkpoints="all",
    )[["excess_risk", "optimism"]]

    window = max(1, rounds // _WINDOWS)
    episodes = ucbvi.excess_risk.mean("seed").coarsen(t=window, boundary="trim").mean()
    optimistic = (ucbvi.optimism.sel(exploration=1) >= 0).all("t").mean()

    panels = [
        Panel(_draw_exp4, exp4),
        Panel(_draw_linucb, linucb, delta),
        Panel(_draw_ucbvi, episodes),
    ]
    checks = [
        *_exp4_checks(exp4),
        *_linucb_checks(linucb, delta),
        at_least("share of UCBVI's runs that are always optimistic", optimistic, 1 - delta),
        at_most("UCBVI's regret, last episodes ÷ first", episodes[:, -1] / episodes[:, 0], 0.25),
    ]
    return Evidence(panels, {"exp4": exp4, "linucb": linucb, "ucbvi": ucbvi}, checks)


def _draw_exp4(ax: Axes, result: xr.Dataset) -> None:
    mean, blind = result.regret.mean("seed"), _MEANS.mean(0).min() - _MEANS.min(1).mean()
    ax.plot(result.t, mean, color="C0", label="EXP4")
    ax.plot(result.t, result.bound, label="its bound", **THEORY)
    ax.plot(result.t, blind * result.t, ":", color="0.4", label="the best single arm")
    ax.set(title="Three contexts, three arms", xlabel="round t", ylabel="mean regret")
    ax.set(xlim=(0, int(result.t[-1])), ylim=(0, 1.6 * float(result.bound[-1])))
    ax.legend(loc="lower right")


def _exp4_checks(result: xr.Dataset) -> list[Check]:
    (contexts, arms), rounds = _MEANS.shape, result.t[-1]
    claimed = np.sqrt(2 * rounds * arms * np.log(arms**contexts))
    return [
        at_most("EXP4's mean regret", result.regret.mean("seed")[-1], claimed),
        close(
            "EXP4's own bound, against √(2nK ln N)", result.bound[-1], claimed, relative=ROUNDING
        ),
    ]


def _draw_linucb(ax: Axes, result: xr.Dataset, delta: float) -> None:
    runs = result.pseudo_regret.where(result.pseudo_regret > 0)
    ax.loglog(result.t, runs.T, color="C0", linewidth=0.5, alpha=0.25)
    ax.loglog(result.t, result.pseudo_regret.mean("seed"), color="C0", label="LinUCB")
    ax.loglog(result.t, result.bound, label=f"its bound at δ = {delta:g}", **THEORY)
    ax.set(title="Losses linear in three features", xlabel="round t", ylabel="pseudo-regret")
    ax.set_ylim(bottom=0.3)
    ax.legend(loc="upper left")


def _linucb_checks(result: xr.Dataset, delta: float) -> list[Check]:
    t, dimension, norm = result.t, len(_THETA), np.linalg.norm(_THETA)
    volume = dimension * np.log1p(t / dimension)
    radius = _NOISE * np.sqrt(volume - 2 * np.log(delta)) + norm
    claimed = np.minimum(radius * np.sqrt(8 * t * volume), 2 * norm * t)
    under = (result.pseudo_regret <= claimed).all("t").mean()
    final = result.pseudo_regret.isel(t=-1).mean()
    return [
        at_least("share of LinUCB's runs that stay under its bound", under, 1 - delta),
        close(
            "LinUCB's own bound ÷ that of the claim", result.bound / claimed, 1, relative=ROUNDING
        ),
        at_most("LinUCB's mean pseudo-regret, against d√n", final, dimension * np.sqrt(t[-1])),
    ]


def _draw_ucbvi(ax: Axes, regret: xr.DataArray) -> None:
    for curve in regret:
        ax.plot(curve.t, curve, marker=".", label=f"UCBVI, bonus × {float(curve.exploration):g}")
    ax.set(title="A chain of three states", xlabel="episode", ylabel="mean regret in an episode")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(loc="upper right")
