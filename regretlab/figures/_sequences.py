"""Lecture figures: how many sequences of experts there are, and which of them a prior favours."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.stats import binom

import regretlab as rl
from regretlab import theory
from regretlab.figures._checks import Check, at_least, at_most, close, mean_matches
from regretlab.figures._framework import THEORY, Evidence, Panel, Seeds, log_rounds, reproduces

_EQUAL = "equal weights (α = 1)"
_SHARES = {"Hedge (α = 0)": 0.0, "fixed share, α = 0.05": 0.05, _EQUAL: 1.0}


class _OneWinner(rl.Regime):
    """In each round one random expert loses nothing, and all the others lose 1."""

    experts: int

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return jnp.arange(self.experts) != jax.random.randint(key, (), 0, self.experts)


@reproduces(
    "Few switches cost only ln n; free switching is hopeless",
    "The log of the number of sequences with at most k switches grows like k ln n, and lies under "
    "(k+1) ln q + nH(k/n). The usual shortcut, with k ln(n/k), is below the truth and so is no "
    "bound. Against a comparator that may switch freely, no learner avoids regret n(1 − 1/q).",
)
def counting_sequences(
    *,
    experts: int = 8,
    switches: int = 4,
    longest: int = 10_000,
    free_experts: int = 4,
    free_rounds: int = 1000,
    seeds: Seeds = 16,
) -> Evidence:
    """Plot the log count of expert sequences against n, and regret against the switches allowed.

    On the right, one random expert wins each round. The 3% tolerance applies to the mean over
    seeds, since a single run of Hedge has a standard deviation of 1.8%.

    Args:
        experts: The number of experts in the count.
        switches: The most switches that a counted sequence makes.
        longest: The longest horizon of the count.
        free_experts: The number of experts in the simulation.
        free_rounds: The simulation's horizon.
        seeds: The number of seeds, or a list of them.
    """
    counts = _counts(experts, switches, log_rounds(5 * (switches + 1), longest, 40))
    result = rl.simulate(
        rl.FixedShare(1.0, list(_SHARES.values())),
        _OneWinner(free_experts),
        rounds=free_rounds,
        seeds=seeds,
        budget=np.unique(np.linspace(0, free_rounds - 1, 21).round()).tolist(),
        checkpoints=1,
        dtype="float64",
    )
    regret = result.tracking_regret.isel(t=-1).assign_coords(learner=("alpha", list(_SHARES)))
    regret = regret.swap_dims(alpha="learner")
    minimax = float(theory.unrestricted_minimax(free_rounds, free_experts))

    winners = f"One random winner a round, of {free_experts} experts; n = {free_rounds:,}"
    panels = [
        Panel(_draw_counts, counts, f"{experts} experts, at most {switches} switches"),
        Panel(_draw_regret, regret, minimax, winners),
    ]
    free = regret.isel(budget=-1)
    others = free.drop_sel(learner=_EQUAL)
    checks = [
        at_least("binomial bound − log count, at every n", counts.binomial - counts.exact, 0),
        at_least("entropy bound − binomial bound", counts.entropy - counts.binomial, 0),
        at_least("log count − shortcut", counts.exact - counts.shortcut, 0),
        close(
            "regret of equal weights, in every run",
            free.sel(learner=_EQUAL),
            minimax,
            relative=1e-6,
        ),
        close("mean regret of the other learners", others.mean("seed"), minimax, relative=0.03),
        mean_matches("the same, to four standard errors", others, minimax),
    ]
    return Evidence(panels, {"counts": counts, "regret": regret.to_dataset()}, checks)


def _counts(experts: int, switches: int, n: np.ndarray) -> xr.Dataset:
    columns = {
        "exact": theory.log_sequence_count(n, experts, switches),
        "binomial": theory.binomial_bound(n, experts, switches),
        "entropy": theory.entropy_bound(n, experts, switches),
        "shortcut": (switches + 1) * np.log(experts) + switches * np.log(n / max(switches, 1)),
    }
    return xr.Dataset({name: ("rounds", values) for name, values in columns.items()}, {"rounds": n})


def _draw_counts(ax: Axes, counts: xr.Dataset, title: str) -> None:
    n = counts.rounds
    ax.plot(n, counts.entropy, color="C2", label=r"$(k+1)\ln q + nH(k/n)$")
    ax.plot(n, counts.binomial, color="C0", label=r"$\ln\,[q^{k+1}\,\binom{n-1}{k}]$")
    ax.plot(n, counts.exact, **THEORY, label="the exact count")
    ax.plot(n, counts.shortcut, color="C1", label=r"$(k+1)\ln q + k\ln(n/k)$: too low")
    ax.set(xscale="log", xlabel="horizon n", ylabel="ln(number of sequences)", title=title)
    ax.legend()


def _draw_regret(ax: Axes, regret: xr.DataArray, minimax: float, title: str) -> None:
    for name, marker, size in zip(regret.learner.values, "osx", (9, 5, 4), strict=True):
        mean = regret.sel(learner=name).mean("seed")
        ax.plot(mean.budget, mean, marker, markersize=size, fillstyle="none", label=name)
    ax.axhline(minimax, **THEORY, label="n(1 − 1/q)")
    ax.set(xlabel="switches that the comparator may make", ylabel="mean tracking regret")
    ax.set(ylim=(0, 1.08 * minimax), title=title)
    ax.legend(loc="lower right")


_FALSE_ALARM = 1e-4  # the chance that a correct sample fails the test of its distribution
_UNSEEN = 1e-9  # counts this unlikely are not told apart


@reproduces(
    "What fixed share's prior believes",
    "The share α is spread over all q experts, the current one included. So the prior switches "
    "with probability α(q−1)/q in each round, and its number of switches is "
    "Binomial(n−1, α(q−1)/q), with a mean below the nα that is often quoted.",
)
def prior_switches(
    *,
    experts: Sequence[int] = (2, 8),
    rounds: int = 200,
    alpha: float = 0.05,
    seeds: Seeds = 4000,
) -> Evidence:
    """Plot the number of switches in sequences that are drawn from fixed share's prior.

    The chance of a switch is read off the learner, and the oracle counts each sequence's switches.

    Args:
        experts: The numbers of experts, one for each panel.
        rounds: The length of a sequence.
        alpha: The share.
        seeds: The number of sequences to draw, or a list of their seeds.
    """
    draws = xr.concat([_draws(q, rounds, alpha, seeds) for q in experts], "experts")
    each = [draws.sel(experts=q) for q in experts]
    panels = [Panel(_draw_prior, one, rounds, alpha) for one in each]
    checks = [check for one in each for check in _prior_checks(one, rounds, alpha)]
    return Evidence(panels, {"draws": draws}, checks)


def _switch_chance(experts: int, alpha: float) -> float:
    """Return the weight that fixed share gives to the others once it is sure of expert 0."""
    losses = np.tile(np.where(np.arange(experts) == 0, 0, np.inf), (2, 1))
    result = rl.simulate(rl.FixedShare(1.0, alpha), rl.LossTable(losses), record=["weights"])
    return max(0.0, 1 - result.weights.sel(t=2, expert=0).item())


def _draws(experts: int, rounds: int, alpha: float, seeds: Seeds) -> xr.Dataset:
    chance, k = _switch_chance(experts, alpha), np.arange(binom.isf(_UNSEEN, rounds - 1, alpha) + 1)
    regime = rl.Switching(experts, rate=chance, best=0, rest=1)
    result = rl.simulate(
        rl.Hedge(), regime, rounds=rounds, seeds=seeds, budget=range(len(k)), checkpoints=1
    )
    # Only the leader loses nothing, so a budget is too small if the oracle's loss is positive.
    switches = (result.loss - result.tracking_regret > 0.5).isel(t=-1, drop=True).sum("budget")
    return xr.Dataset(
        {
            "chance": chance,
            "switches": switches,
            "frequency": ("k", (switches.values[:, None] == k).mean(axis=0)),
            "exact": ("k", theory.prior_switch_probability(rounds, experts, k, alpha)),
        },
        {"experts": experts, "k": k.astype(int)},
    )


def _prior_checks(draws: xr.Dataset, rounds: int, alpha: float) -> list[Check]:
    q = int(draws.experts)
    chance, distance = alpha * (q - 1) / q, abs((draws.frequency - draws.exact).cumsum("k"))
    # The Dvoretzky–Kiefer–Wolfowitz inequality.
    limit = np.sqrt(np.log(2 / _FALSE_ALARM) / (2 * draws.sizes["seed"]))
    return [
        close(f"chance of a switch, q = {q}", draws.chance, chance, relative=1e-9),
        mean_matches(f"mean number of switches, q = {q}", draws.switches, (rounds - 1) * chance),
        at_most(f"distance from the binomial distribution function, q = {q}", distance, limit),
    ]


def _draw_prior(ax: Axes, draws: xr.Dataset, rounds: int, alpha: float) -> None:
    k, quoted = draws.k, binom.pmf(draws.k, rounds - 1, alpha)
    ax.bar(k, draws.frequency, color="C5", label="drawn from the prior")
    ax.plot(k, draws.exact, **THEORY, marker="o", label="Binomial(n−1, α(q−1)/q)")
    ax.plot(k, quoted, color="C1", linewidth=1.2, label="Binomial(n−1, α): too many")
    ax.set(xlabel="switches", xlim=(-0.7, binom.isf(1e-4, rounds - 1, alpha) + 0.7))
    ax.set(ylabel="probability", ylim=(0, 1.45 * float(draws.frequency.max())))
    ax.legend(loc="upper right")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_title(
        f"q = {int(draws.experts)}, n = {rounds:,}, α = {alpha:g}: "
        f"mean {float(draws.switches.mean()):.2f}, against nα = {rounds * alpha:g}"
    )
