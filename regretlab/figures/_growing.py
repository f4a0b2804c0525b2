"""Lecture figures: ensembles that gain experts as time passes."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

import regretlab as rl
from regretlab.figures._checks import at_most, between, under_bound
from regretlab.figures._framework import THEORY, Data, Evidence, Panel, Seeds, reproduces

_ALL_DATA, _TUNED, _FRESH = "mean of all data", "growing, tuned α", "fresh growing, α = 0"
_COLOURS = {_ALL_DATA: "C1", _TUNED: "C0", _FRESH: "C2"}
_SHARE_COLOURS = ("C0", "C2", "C4", "C3", "C1")  # the last is for the mean of all data


@reproduces(
    "A growing ensemble follows change",
    "Add a new expert every τ rounds, fitted only to the data since its birth. After a change, "
    "weight moves to the experts born since, while the mean of all data lags far behind. Regret "
    "against every sequence of living experts with k switches is at most C/β.",
)
def growing_change(
    *,
    means: Sequence[float] = (0.2, 0.8, 0.3, 0.7),
    period: int = 20,
    beta: float = 0.5,
    rounds: int = 1000,
    seeds: Seeds = 200,
) -> Evidence:
    """Plot a growing ensemble's predictions and errors on Bernoulli outcomes whose mean changes.

    Args:
        means: The outcomes' mean in each of several equal segments.
        period: The number of rounds between new experts, each of which is a running mean.
        beta: The learning rate.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    process, pool = rl.Bernoulli(means=means), rl.Growing(rl.RunningMean(), period)
    players = {
        _ALL_DATA: (rl.Hedge(beta), rl.RunningMean()),
        _TUNED: (rl.GrowingShare(beta), pool),
        _FRESH: (rl.GrowingShare(beta, 0.0, fresh=True), pool),
    }
    data = {
        name: _predictions(forecaster, rl.Prediction(process, experts), rounds, seeds)
        for name, (forecaster, experts) in players.items()
    }
    tuned = data[_TUNED]
    t = tuned.t.values
    truth = np.asarray(means)[np.searchsorted(tuned.attrs.get("switch_times", []), t, "right")]

    errors = {
        name: ((runs.prediction - truth) ** 2).mean("seed").cumsum("t")
        for name, runs in data.items()
    }
    panels = [Panel(_draw_predictions, data, truth, period), Panel(_draw_errors, errors)]
    totals = {name: summed[-1] for name, summed in errors.items()}
    checks = [
        at_most(f"summed error, {name} ÷ {_ALL_DATA}", totals[name] / totals[_ALL_DATA], most)
        for name, most in ((_TUNED, 0.6), (_FRESH, 0.4))
    ]
    final = tuned.isel(t=-1)
    what = f"{_TUNED}: tracking regret, on every run"
    checks.append(under_bound(what, final.tracking_regret, final.tracking_bound))
    return Evidence(panels, data, checks)


def _draw_predictions(ax: Axes, data: Data, truth: np.ndarray, period: int) -> None:
    for name, runs in data.items():
        ax.plot(runs.t, runs.prediction.mean("seed"), color=_COLOURS[name], label=name)
    ax.plot(runs.t, truth, **THEORY, label="true mean μ")
    ax.set(xlabel="round t", ylabel="mean prediction", ylim=(0, 1.1), yticks=np.linspace(0, 1, 6))
    ax.set_title(f"A new running mean every {period} rounds")
    ax.legend(loc="upper center", ncols=2)


def _draw_errors(ax: Axes, errors: dict[str, xr.DataArray]) -> None:
    for name, summed in errors.items():
        ax.plot(summed.t, summed, color=_COLOURS[name], label=name)
    ax.set(xlabel="round t", ylabel="sum of (prediction − μ)²", title="What the lag costs")
    ax.legend(loc="upper left")


def _predictions(
    forecaster: rl.Forecaster, regime: rl.Prediction, rounds: int, seeds: Seeds
) -> xr.Dataset:
    return rl.simulate(
        forecaster, regime, rounds=rounds, seeds=seeds, checkpoints="all", record=["prediction"]
    )


@reproduces(
    "A growing ensemble loses little when nothing changes",
    "On stationary data the oldest expert is the best. If the share α shrinks with the horizon, "
    "the ensemble's excess risk stays close to that expert's. Even equal weights, α = 1, only "
    "double it, because running means converge.",
)
def growing_stationary(
    *,
    mean: float = 0.3,
    period: int = 20,
    beta: float = 0.5,
    rounds: int = 1000,
    seeds: Seeds = 400,
) -> Evidence:
    """Plot a growing ensemble's excess risk on IID Bernoulli outcomes, for several shares α.

    The bars compare sums over the second half of the rounds, on the same runs.

    Args:
        mean: The outcomes' mean.
        period: The number of rounds between new experts, each of which is a running mean.
        beta: The learning rate.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    single = rl.Prediction(rl.Bernoulli(mean), rl.RunningMean())
    pool = rl.Prediction(rl.Bernoulli(mean), rl.Growing(rl.RunningMean(), period))
    shares: dict[str, float | rl.Decay]
    shares = {"α = 1/n": 1 / rounds, "α = 1/t": rl.Decay(1, 1), "α = 0.01": 0.01, "α = 1": 1.0}
    data = {
        name: _predictions(rl.GrowingShare(beta, alpha), pool, rounds, seeds)
        for name, alpha in shares.items()
    }
    data[_ALL_DATA] = _predictions(rl.Hedge(beta), single, rounds, seeds)
    excess = {name: ((runs.prediction - mean) ** 2).mean("seed") for name, runs in data.items()}
    late = {name: float(curve[rounds // 2 :].sum()) for name, curve in excess.items()}
    ratios = {name: late[name] / late[_ALL_DATA] for name in shares}

    shown = {name: curve[period:] for name, curve in excess.items()}
    panels = [Panel(_draw_excess, shown, mean * (1 - mean)), Panel(_draw_prices, ratios, rounds)]
    what = "late excess risk ÷ that of the mean of all data, at"
    checks = [
        at_most(f"{what} α = 1/n", ratios["α = 1/n"], 1.15),
        at_most(f"{what} α = 1/t", ratios["α = 1/t"], 1.35),
        between(f"{what} α = 1", ratios["α = 1"], 1.7, 2.3),
    ]
    return Evidence(panels, data, checks)


def _draw_excess(ax: Axes, excess: dict[str, xr.DataArray], variance: float) -> None:
    for index, (name, curve) in enumerate(excess.items()):
        width, alpha = (1.3, 1) if index else (5, 0.5)  # the last would hide the first
        ax.plot(
            curve.t, curve, color=_SHARE_COLOURS[index], linewidth=width, alpha=alpha, label=name
        )
    ax.plot(curve.t, variance / (curve.t - 1), **THEORY, label="σ²/t")
    ax.set(xscale="log", yscale="log", xlabel="round t", ylabel="risk − Bayes risk")
    ax.set_title("Every share converges")
    ax.legend(loc="lower left")


def _draw_prices(ax: Axes, ratios: dict[str, float], rounds: int) -> None:
    ax.bar_label(ax.bar(list(ratios), list(ratios.values()), color=_SHARE_COLOURS), fmt="%.2f")
    ax.axhline(1, **THEORY)
    ax.set(xlabel="share", ylabel="excess risk ÷ that of\nthe mean of all data")
    ax.set_title(f"The price in rounds {rounds // 2 + 1:,} to {rounds:,}")
    ax.grid(False, axis="x")


_EXP_CONCAVE = 0.5  # the largest rate at which square loss on [0, 1] is exp-concave


class _BinaryAutoregression(rl.Process):
    """y is 0 or 1, with E[y_t − ½ | past] = φ_1 (y_{t−1} − ½) + … + φ_p (y_{t−p} − ½)."""

    coefficients: np.ndarray = rl.field(vector=True)  # [segments, p]
    times: np.ndarray = rl.field(vector=True)

    outcome_range = (0, 1)

    def init(self, key: jax.Array) -> jax.Array:
        return jnp.zeros(self.coefficients.shape[1])

    def moments(self, state: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
        mean = 0.5 + (self.coefficients[(self.times <= t).sum() - 1] * state).sum()
        return mean, mean * (1 - mean)

    def sample(self, state: jax.Array, key: jax.Array, t: jax.Array) -> tuple[jax.Array, jax.Array]:
        outcome = jax.random.uniform(key) < self.moments(state, t)[0]
        return jnp.append(outcome - 0.5, state[:-1]), outcome


@reproduces(
    "A growing ensemble of autoregressions tracks dependent data",
    "With a cohort of c models born every round, α = 1/t and β = ½, square-loss regret against "
    "sequences with k switches is at most 2[ln(cn) + k ln(cn²)] at every n, on any data in [0, 1]. "
    "One model fitted to all the data pays for a change for as long as it lasts.",
)
def growing_autoregression(
    *,
    coefficients: Sequence[Sequence[float]] = ((0.3, 0.6), (-0.3, -0.6), (-0.3, 0.6)),
    orders: Sequence[int] = (1, 2, 3),
    rounds: int = 1200,
    seeds: Seeds = 8,
) -> Evidence:
    """Plot a growing ensemble of AR models on a stationary series, and on one that changes.

    The series is of zeros and ones, since no bound holds for square loss on normal noise.

    Args:
        coefficients: The AR coefficients, [segments, p]. The absolute values in a row sum to at
            most 1. The stationary series keeps the first row throughout.
        orders: The orders of the AR experts that are born in every round.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    changing = np.asarray(coefficients, float)
    if changing.ndim != 2 or not np.all(np.abs(changing).sum(1) <= 1):
        raise rl.InputError("coefficients must be [segments, p], with sizes that sum to at most 1")
    segments, order = changing.shape
    times = 1 + np.arange(segments) * rounds // segments
    players = {
        "growing ensemble": (
            rl.GrowingShare(_EXP_CONCAVE, rl.Decay(1, 1)),
            rl.Growing(rl.AR(orders)),
        ),
        f"one AR({order}) on all data": (rl.Hedge(_EXP_CONCAVE), rl.AR(order)),
    }
    data, checks, panels, regrets = {}, [], [], {}
    series = {"stationary": (changing[[0] * segments], 0), "changing": (changing, segments - 1)}
    for kind, (phi, k) in series.items():
        totals = {}
        for name, (forecaster, experts) in players.items():
            runs = data[f"{kind}, {name}"] = rl.simulate(
                forecaster,
                rl.Prediction(_BinaryAutoregression(phi, times), experts),
                rounds=rounds,
                seeds=seeds,
                budget=[0, segments - 1] if segments > 1 else [0],
                checkpoints="all",
                record=["risk", "bayes_risk"],
            )
            totals[name] = (runs.risk - runs.bayes_risk).mean("seed").cumsum("t")
        panels.append(Panel(_draw_summed_excess, totals, kind, times[1 : k + 1]))
        runs = data[f"{kind}, growing ensemble"].sel(budget=k)
        bound = _claimed_bound(runs.t, len(orders), k)
        regrets[f"{kind}, k = {k}"] = runs.tracking_regret, bound
        what = f"{kind}: regret against {k} switches ÷ its bound, at every n on every run"
        checks.append(under_bound(what, runs.tracking_regret / bound, 1))
    ensemble, single = (summed[-1] for summed in totals.values())
    checks.append(
        at_most("changing: summed excess risk, ensemble ÷ one model", ensemble / single, 1)
    )
    return Evidence([*panels, Panel(_draw_regrets, regrets)], data, checks)


def _claimed_bound(n: xr.DataArray, cohort: int, switches: int) -> xr.DataArray:
    """Return the claim's bound C/β with cn experts, but at least 1, as checks divide by it."""
    return ((np.log(cohort * n) + switches * np.log(cohort * n**2)) / _EXP_CONCAVE).clip(min=1)


def _draw_summed_excess(
    ax: Axes, totals: dict[str, xr.DataArray], kind: str, changes: np.ndarray
) -> None:
    for name, summed in totals.items():
        ax.plot(summed.t, summed, label=name)
    for time in changes:
        ax.axvline(time, color="0.6", linewidth=0.8)
    ax.set(xlabel="round t", ylabel="sum of risk − Bayes risk", title=f"{kind.title()} series")
    ax.legend(loc="upper left" if len(changes) else "lower right")


def _draw_regrets(ax: Axes, regrets: dict[str, tuple[xr.DataArray, xr.DataArray]]) -> None:
    """Draw each series' runs, and their bound."""
    for (label, (regret, bound)), colour in zip(regrets.items(), ("C2", "C3"), strict=True):
        ax.plot(regret.t, regret.T, color=colour, linewidth=0.7)[0].set_label(label)
        ax.plot(bound.t, bound, "--", color=colour, linewidth=THEORY["linewidth"])
    ax.plot([], [], **THEORY, label="their bounds")
    ax.set(xlabel="rounds n", ylabel="tracking regret", title="Every run, under its bound")
    ax.legend(loc="center right", bbox_to_anchor=(1, 0.64))
