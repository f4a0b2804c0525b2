"""Lecture figures: how tight the bounds against one best expert are."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy
import xarray as xr
from matplotlib.axes import Axes
from scipy.stats import binom

import regretlab as rl
from regretlab import theory
from regretlab.figures._checks import (
    Check,
    at_least,
    at_most,
    between,
    close,
    mean_matches,
    under_bound,
)
from regretlab.figures._framework import (
    DOTTED,
    THEORY,
    Evidence,
    Panel,
    Seeds,
    log_rounds,
    reproduces,
)


@reproduces(
    "The √(n ln q / 2) bound holds, and is nearly reached",
    "For losses in [0, 1], Hedge's regret is at most ln q/β + nβ/8 on any data, which is "
    "√(n ln q/2) at the best β. A seesaw followed by one expert's winning run comes within 3% of "
    "it, for β within a factor of 4 of the best. On fair coins, every learner has the same "
    "expected regret.",
)
def hedge_bound(
    *,
    experts: int = 8,
    rounds: int = 1000,
    multiples: Sequence[float] = (0.25, 0.5, 1, 2, 4),
    seeds: Seeds = 1000,
) -> Evidence:
    """Plot Hedge's regret and its bound against β, and one worst case round by round.

    Args:
        experts: The number of experts. It must be even, to make the seesaw's two halves.
        rounds: The horizon.
        multiples: The learning rates, as multiples of the tuned one.
        seeds: The number of seeds for the fair coins, or a list of them.
    """
    coins = rl.simulate(
        rl.Hedge(rl.Tuned(list(multiples))),
        rl.IID(experts=experts, best=0.5, rest=0.5),
        rounds=rounds,
        seeds=seeds,
        checkpoints=1,
    ).isel(t=-1)
    seesaws = xr.concat([_seesaw(rounds, experts, b) for b in coins.beta_used.values], coins.beta)
    final = seesaws.isel(t=-1)
    exact = theory.seesaw_regret(rounds, experts, final.beta_used, final.run)
    coin_regret = float(theory.fair_coin_regret(rounds, experts))

    panels = [
        Panel(_draw_rates, final, coins, coin_regret),
        Panel(_draw_seesaw, seesaws.isel(beta=np.abs(np.log(multiples)).argmin())),
    ]
    checks = [
        close("seesaw regret, against its closed form", final.regret, exact, relative=1e-4),
        between("seesaw regret ÷ bound", final.regret / final.bound, 0.97, 1),
        under_bound("regret on fair coins, in every run", coins.regret.max("seed"), coins.bound),
        mean_matches("mean regret on fair coins", coins.regret, coin_regret),
    ]
    return Evidence(panels, {"seesaw": seesaws, "fair_coins": coins}, checks)


def _seesaw(rounds: int, experts: int, beta: float) -> xr.Dataset:
    """Run Hedge on the seesaw whose closing run has the length that is worst for this β."""
    runs = np.arange(2 - rounds % 2, rounds + 1, 2)
    run = runs[theory.seesaw_regret(rounds, experts, beta, runs).argmax()]
    t, expert = np.ogrid[:rounds, :experts]
    losses = np.where(t < rounds - run, (t + expert) % 2, expert > 0).astype(float)
    result = rl.simulate(rl.Hedge(beta), rl.LossTable(losses), checkpoints="all")
    return result.isel(seed=0).assign(run=run)


def _draw_rates(ax: Axes, seesaw: xr.Dataset, coins: xr.Dataset, coin_regret: float) -> None:
    rounds, experts, betas = coins.attrs["rounds"], coins.attrs["experts"], coins.beta_used.values
    rates = np.geomspace(betas.min() / 1.3, betas.max() * 1.3, 200)
    bound = theory.hoeffding_bound(np.log(experts), rates, rounds)
    ax.plot(rates, bound, **THEORY, label=r"bound, $\ln q/\beta + n\beta/8$")
    ax.plot(betas, seesaw.regret, "o", color="C1", markersize=6, label="seesaw, then a run")
    ax.plot(betas, coins.regret.mean("seed"), "s", color="C0", markersize=6, label="fair coins")
    ax.axhline(coin_regret, **DOTTED, label="exact mean on fair coins")
    ax.set(xscale="log", xlabel="learning rate β", ylabel="regret at the horizon", ylim=(0, None))
    ax.set_xticks(betas, [f"{beta:.2g}" for beta in betas])
    ax.minorticks_off()
    ax.set_title(f"{experts} experts, {rounds:,} rounds")
    ax.legend(loc="upper center")


def _draw_seesaw(ax: Axes, seesaw: xr.Dataset) -> None:
    rounds, run = seesaw.sizes["t"], int(seesaw.run)
    ax.plot(seesaw.t, seesaw.bound, **THEORY, label="bound")
    ax.plot(seesaw.t, seesaw.regret, color="C1", linewidth=0.8, label="Hedge")
    ax.axvspan(rounds - run, rounds, color="#80808026", lw=0, label="one expert wins every round")
    ax.set(xlabel="round t", ylabel="regret", xlim=(0, rounds), ylim=(0, None))
    ax.set_title(f"The seesaw at β = {float(seesaw.beta_used):.2g}")
    ax.legend(loc="upper left")


_CORNERS = np.array([[0.0, 0, 1, 1], [0, 1, 0, 1]])  # [points, kinds]
_KINDS = _CORNERS.shape[1]
_FAIR, _BIASED = 0.5, 0.9


class _Labels(rl.Regime):
    """The points come in turn with random 0/1 labels, and an expert pays its absolute error."""

    experts: int
    table: np.ndarray = rl.field(vector=True)  # [points, experts]
    chance: float | np.ndarray = _FAIR

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        label = jax.random.bernoulli(key, self.chance)
        return jnp.abs(self.table[t % len(self.table)] - label)


@reproduces(
    "Counting experts is crude",
    "Near-copies of four experts raise the bound √(n ln q/2) without limit, but the sequential "
    "Rademacher complexity, which is the minimax regret here, never exceeds that of the four. "
    "Hedge tuned for four experts stays under their bound, plus the copies' distance times n.",
)
def near_duplicates(
    *,
    experts: Sequence[int] = (4, 64, 1024),
    rounds: int = 64,
    distance: float = 0.02,
    seeds: Seeds = 400,
) -> Evidence:
    """Plot a class of near-copies of four experts, with its complexity and Hedge's regret on it.

    An expert is a prediction at each of two points.

    Args:
        experts: The sizes of the class, which are multiples of 4.
        rounds: The horizon. The exact complexity limits it to 143.
        distance: How far a prediction may lie from 0 or 1. It is at most 0.5.
        seeds: The number of seeds, or a list of them.
    """
    if any(q % _KINDS or q < _KINDS for q in experts) or not 0 <= distance <= 0.5:
        raise rl.InputError(
            f"near_duplicates needs experts in multiples of {_KINDS}, and a distance in [0, 0.5]"
        )
    corners = theory.sequential_rademacher(_CORNERS, rounds)
    table = _copies(max(experts), distance)
    data = xr.concat(
        [_complexity_of(table[:, :q], rounds, seeds) for q in sorted(experts)], "experts"
    )
    data["corners"] = corners

    panels = [Panel(_draw_class, table), Panel(_draw_complexity, data, rounds)]
    return Evidence(panels, {"complexity": data}, _complexity_checks(data, rounds, distance))


def _copies(experts: int, distance: float) -> np.ndarray:
    """Return predictions [points, experts]. The kinds take turns, so the classes are nested."""
    offsets = distance * np.random.default_rng(0).random((len(_CORNERS), experts))
    return np.abs(np.tile(_CORNERS, experts // _KINDS) - offsets)


def _complexity_of(table: np.ndarray, rounds: int, seeds: Seeds) -> xr.Dataset:
    experts = table.shape[1]
    result = rl.simulate(
        rl.Hedge(theory.tuned_beta(np.log(_KINDS), rounds)),
        _Labels(experts, table, np.array([_FAIR, _BIASED])),
        rounds=rounds,
        seeds=seeds,
        checkpoints=1,
    )
    return xr.Dataset(
        {
            "regret": result.regret.isel(t=-1, drop=True),
            "rademacher": theory.sequential_rademacher(table, rounds),
            "fair_label_regret": _fair_label_regret(table, rounds),
            "counting_bound": theory.tuned_bound(np.log(experts), rounds),
            "unrelated": theory.fair_coin_regret(rounds, experts),
        },
        {"experts": experts},
    )


def _fair_label_regret(table: np.ndarray, rounds: int) -> float:
    """Return any learner's mean regret, E max_f Σ ε f(x), as a sum over each point's net sign."""
    visits = rounds // 2, rounds - rounds // 2
    first, second = (2 * np.arange(n + 1) - n for n in visits)
    best = [(sign * table[0] + np.outer(second, table[1])).max(axis=1) for sign in first]
    chances = [binom.pmf(np.arange(n + 1), n, _FAIR) for n in visits]
    return float(chances[0] @ np.array(best) @ chances[1])


def _complexity_checks(data: xr.Dataset, rounds: int, distance: float) -> list[Check]:
    # The copies' convex hull lies inside the unit square, and contains a square this much smaller.
    shrunk = 1 - 2 * distance
    bound = theory.tuned_bound(np.log(_KINDS), rounds) + distance * rounds
    fair = data.regret.sel(chance=_FAIR)
    return [
        between("complexity ÷ that of four experts", data.rademacher / data.corners, shrunk, 1),
        at_least("counting bound − complexity", data.counting_bound - data.rademacher, 0),
        at_least(
            "complexity − exact mean regret on fair labels",
            data.rademacher - data.fair_label_regret,
            0,
        ),
        mean_matches("Hedge's mean regret on fair labels", fair, data.fair_label_regret),
        under_bound("Hedge's regret on fair and biased labels, in every run", data.regret, bound),
    ]


def _draw_class(ax: Axes, table: np.ndarray) -> None:
    ax.plot(*table, ".", color="C0", markersize=3)
    zoom = ax.inset_axes((0.3, 0.3, 0.45, 0.45), xticks=[], yticks=[])
    zoom.plot(*table[:, ::_KINDS], ".", color="C0", markersize=2)
    zoom.spines[:].set(visible=True, color="0.6")
    ax.indicate_inset_zoom(zoom, edgecolor="0.4")
    ax.set(xlabel="prediction at the first point", ylabel="prediction at the second", aspect=1)
    ax.set_title(f"{table.shape[1]:,} experts, of four kinds")


def _draw_complexity(ax: Axes, data: xr.Dataset, rounds: int) -> None:
    q, mean = data.experts.values, data.regret.sel(chance=_FAIR).mean("seed")
    ax.plot(q, data.counting_bound, **THEORY, label=r"counting bound, $\sqrt{n \ln q\,/\,2}$")
    ax.plot(q, data.unrelated, "s-", color="C1", label="unrelated experts: a lower bound")
    ax.plot(q, data.rademacher, "o-", color="C0", label="near-copies: the exact complexity")
    ax.plot(q, mean, "^", color="C2", label="near-copies: Hedge's mean regret on fair labels")
    ax.set(xscale="log", xlabel="experts q", ylabel=f"regret after {rounds} rounds")
    ax.set_ylim(0, 1.4 * float(data.counting_bound.max()))
    ax.set_xticks(q, [f"{value:,}" for value in q])
    ax.minorticks_off()
    ax.set_title("The count grows, and the complexity does not")
    ax.legend(loc="upper left")


_RUNS_SHOWN, _POSTERIORS_SHOWN = 30, 4


@reproduces(
    "Under log loss, regret never exceeds ln q",
    "At β = 1 the weights are the Bayesian posterior under a uniform prior, and the mixture is the "
    "posterior predictive. Its regret is ln q plus the log of the best expert's posterior, so it "
    "is at most ln q at every n, and tends to ln q as the posterior settles.",
)
def log_loss(
    *,
    mean: float = 0.3,
    experts: int = 9,
    rounds: int = 2000,
    seeds: Seeds = 500,
) -> Evidence:
    """Plot Hedge's regret under log loss, and one run's weights beside the Bayesian posterior.

    Bayes's rule is computed apart from the learner, from each run's count of ones.

    Args:
        mean: The mean of the Bernoulli outcomes.
        experts: The number of experts, whose probabilities are evenly spaced.
        rounds: The horizon.
        seeds: The number of seeds, or a list of them.
    """
    advice = np.arange(1, experts + 1) / (experts + 1)
    shown = log_rounds(1, rounds - 1, 80)
    runs = rl.simulate(
        rl.Hedge(1.0),
        rl.Prediction(rl.Bernoulli(mean), advice, "log"),
        rounds=rounds,
        seeds=seeds,
        checkpoints=np.union1d(shown, shown + 1),
        record=["expert_loss", "weights", "prediction"],
    )
    after, following = runs.sel(t=shown), runs.sel(t=shown + 1)
    if_one, if_zero = np.log(advice), np.log1p(-advice)
    lead = after.expert_loss.values[..., 0] + shown * if_zero[0]
    ones = np.round(lead / (if_zero[0] - if_one[0]))[..., None]
    posterior = scipy.special.softmax(ones * if_one + (shown[:, None] - ones) * if_zero, axis=-1)

    panels = [
        Panel(_draw_log_regret, runs.regret, experts),
        Panel(_draw_posteriors, advice, following.weights[0], posterior[0], mean),
    ]
    best = np.log(experts * posterior.max(-1))
    differences = {
        "weights and the posterior": following.weights - posterior,
        "prediction and the posterior mean": following.prediction - posterior @ advice,
        "regret and ln q + ln(the best expert's posterior)": after.regret - best,
    }
    checks = [under_bound("regret at every n, on every run", runs.regret, np.log(experts))]
    checks += [at_most(f"gap between {what}", abs(d), 1e-9) for what, d in differences.items()]
    return Evidence(panels, {"runs": runs}, checks)


def _draw_log_regret(ax: Axes, regret: xr.DataArray, experts: int) -> None:
    ax.plot(regret.t, regret[:_RUNS_SHOWN].T, color="C0", linewidth=0.5, alpha=0.3)
    ax.plot(regret.t, regret.mean("seed"), color="C0", linewidth=2.4, label="mean")
    label = f"greatest of {regret.sizes['seed']:,} runs"
    ax.plot(regret.t, regret.max("seed"), color="C1", label=label)
    ax.axhline(np.log(experts), **THEORY, label="ln q")
    ax.set(xscale="log", xlabel="rounds n", ylabel="regret", title=f"{experts} constant experts")
    ax.legend(loc="lower right")


def _draw_posteriors(
    ax: Axes, advice: np.ndarray, weights: xr.DataArray, posterior: np.ndarray, mean: float
) -> None:
    """Draw one run's weights and posterior, which are both [rounds, experts]."""
    shown = np.linspace(0, len(weights) * 0.7, _POSTERIORS_SHOWN).astype(int)
    for order, index in enumerate(shown):
        label = f"weights after {int(weights.t[index]) - 1:,}"
        ax.plot(advice, weights[index], "o", color=f"C{order}", label=label)
        (line,) = ax.plot(advice, posterior[index], **THEORY, zorder=1)
    line.set_label("Bayes's rule")
    ax.set(xlabel="the expert's probability of 1", ylabel="weight")
    ax.set_title(f"One run, with true probability {mean:g}")
    ax.legend(loc="upper right")
