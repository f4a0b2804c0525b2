"""Three results of online convex optimisation, each drawn and checked against its theory.

    python -m experiments.convex --out results/convex

1. Adam has linear regret on periodic linear losses, and AMSGrad does not (Reddi, Kale and Kumar,
   2018). The map of where Adam fails is checked against the sign of its drift over a period.
2. Regret grows as √n for gradient descent, and as ln n where the losses are curved.
3. Under switching targets, Ader beats gradient descent that is tuned for a fixed point.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import regretlab as rl

PERIOD = np.array([4.0, -1, -1])  # the gradients: −1 is the best point, and +1 the worst
HORIZONS = 1000 * 2 ** np.arange(7)
CLEAR_DRIFT = 0.05  # any less may not cross the interval within the horizon


class Check(NamedTuple):
    claim: str
    measured: float
    low: float = -np.inf
    high: float = np.inf

    @property
    def holds(self) -> bool:
        return bool(self.low <= self.measured <= self.high)


def adam_drift(b1: np.ndarray, b2: np.ndarray) -> np.ndarray:
    """Return how far Adam moves in a period at rate 1, once its averages repeat, as [b1, b2]."""
    ago = np.arange(len(PERIOD))

    def averages(decay: np.ndarray, values: np.ndarray) -> np.ndarray:
        weights = decay[:, None] ** ago
        return weights @ values[ago - ago[:, None]] / weights.sum(axis=1, keepdims=True)

    return -averages(b1, PERIOD) @ (averages(b2, PERIOD**2) ** -0.5).T


def adam(axes: Sequence[Any], rounds: int = 60_000, grid: int = 40) -> Iterator[Check]:
    gradients = np.resize(PERIOD, (rounds, 1))
    regime, worst = rl.Convex(jnp.dot, gradients, rl.Box(-1, 1)), 2 * PERIOD.mean()
    papers = {"learning_rate": rl.Decay(0.5), "b1": 0, "b2": 1 / (1 + PERIOD[0] ** 2)}
    both = {name: rl.Optax(name.lower(), **papers) for name in ("Adam", "AMSGrad")}
    result = rl.simulate(both, regime, checkpoints=np.arange(1, 101) * (rounds // 100))
    rl.plot.regret(result, comparator=False, ax=axes[0]).set_title("β₁ = 0, β₂ = 1/17")
    slopes = rl.slope(result).set_index("forecaster").slope
    yield Check("Adam: exponent of regret", slopes["Adam"], 0.97, 1.03)
    yield Check("AMSGrad: exponent of regret", slopes["AMSGrad"], high=0.55)

    decays = np.arange(grid) / grid
    for name in both:
        rule = rl.Optax(name.lower(), rl.Decay(0.5), b1=decays, b2=decays)
        regret = rl.simulate(rule, regime, checkpoints=[rounds // 2, rounds]).regret
        late = regret.diff("t").squeeze(("seed", "t"), drop=True) / (rounds / 2 * worst)
        if name == "AMSGrad":
            yield Check("AMSGrad: cells that fail", (late > 0.5).sum().item(), 0, 0)
            continue
        drift = adam_drift(decays, decays)
        wrong = ((late.values > 0.5) != (drift > 0)) & (abs(drift) > CLEAR_DRIFT)
        yield Check("Adam: cells that fail", (late > 0.5).sum().item(), low=1)
        yield Check("Adam: cells that a clear drift mispredicts", wrong.sum(), 0, 0)
        label = {"label": "late regret, as a share of the worst point's"}
        late.plot(x="b1", vmin=0, vmax=1, ax=axes[1], cbar_kwargs=label)
        axes[1].contour(decays, decays, drift.T, [0], colors="white", linestyles="dashed")
        axes[1].set(xlabel="β₁", ylabel="β₂", title="where Adam fails; dashed: no drift")


class RandomCorners(rl.ConvexRegime):
    """Half the squared distance to a random corner of a cube, which lies on the unit sphere."""

    domain = rl.Ball(4)
    gradient_norm, strong_convexity = 2.0, 1.0

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return rl.Stream.of(key).bernoulli(jnp.full(4, 0.5)) - 0.5

    def loss(self, x: jax.Array, row: jax.Array) -> jax.Array:
        return ((x - row) ** 2).sum() / 2


class Market(rl.ConvexRegime):
    """Three assets whose log returns are uniform on ±1/2, so equal shares expect to grow most."""

    domain = rl.Simplex(3)
    gradient_norm, exp_concavity = (1 + 2 * np.e**2) ** 0.5, 1.0

    def sample(self, key: jax.Array, t: jax.Array) -> jax.Array:
        return rl.Stream.of(key).uniform((3,))

    def loss(self, x: jax.Array, row: jax.Array) -> jax.Array:
        return -jnp.log(x @ jnp.exp(row - 0.5))

    def target(self, row: jax.Array) -> jax.Array:
        return self.domain.centre


def square_root(ax: Any, seeds: int, horizons: np.ndarray = HORIZONS) -> Iterator[Check]:
    result = rl.simulate(rl.OGD(), rl.RandomLinear(rl.Ball(4)), rounds=horizons, seeds=seeds)
    rl.plot.regret(result, comparator=False, ax=ax).set_title("OGD, linear losses")
    floor = result.regret.mean("seed") / np.sqrt(horizons / 2)
    yield Check("OGD, linear: exponent of regret", rl.slope(result).slope.item(), 0.45, 0.55)
    yield Check("OGD, linear: least mean regret ÷ √(n/2)", floor.min().item(), low=1)


def strongly_convex(ax: Any, seeds: int, horizons: np.ndarray = HORIZONS) -> Iterator[Check]:
    """Check gradient descent at the rate 1/t against its exact mean regret.

    It plays the mean of the past corners, so it expects a regret of (1 + Σ_{t<n} 1/t)/2.
    """
    options = {"rounds": horizons[-1], "checkpoints": horizons, "seeds": seeds}
    result = rl.simulate(rl.OGD(rl.Decay(1, 1)), RandomCorners(), **options)
    rl.plot.regret(result, comparator=False, ax=ax).set(title="OGD, strongly convex", xscale="log")
    exact = (1 + np.cumsum(1 / np.arange(1, horizons[-1]))[horizons - 2]) / 2
    means = rl.mean(result, t=slice(None))
    errors = abs(means["mean"] - exact) / means.stderr
    yield Check("1/t rate: standard errors from the exact mean", errors.max(), high=4)
    most = (result.regret / result.bound).max(skipna=False).item()
    yield Check("1/t rate: greatest regret ÷ bound", most, high=1)


def portfolios(ax: Any, seeds: int, horizons: np.ndarray = HORIZONS) -> Iterator[Check]:
    """Check the growth of the online Newton step's regret on portfolios against its limit.

    The log loss's Hessian is ggᵀ, so the step is stochastic approximation with gain 1/γ. Its
    limiting variance makes regret grow by (d − 1)/(2γ(2 − γ)) for each unit of ln n.
    """
    options = {"rounds": horizons[-1], "checkpoints": horizons, "seeds": seeds}
    result = rl.simulate(rl.OnlineNewton(), Market(), **options)
    rl.plot.regret(result, "dynamic_regret", ax=ax)
    ax.set(title="Newton step, portfolios", xscale="log", ylabel="regret against equal shares")
    gamma, late = result.gamma_used.item(), result.dynamic_regret.mean("seed")[-3:]
    growth = np.polyfit(np.log(late.t), late, 1)[0] * gamma * (2 - gamma)
    yield Check("Newton: growth in ln n ÷ its limit", growth, 0.85, 1.15)

    given = np.random.default_rng(0).random((horizons[-1], 3))
    one = rl.Convex(Market().loss, given, Market.domain, exp_concavity=1)
    last = rl.simulate(rl.OnlineNewton(), one, checkpoints=1)
    yield Check("Newton, one market: regret ÷ bound", (last.regret / last.bound).item(), high=1)


def tracking(ax: Any, seeds: int, rounds: int = 20_000, switches: int = 19) -> Iterator[Check]:
    regime = rl.MovingTarget(rl.Ball(4), switches)
    options = {"rounds": rounds, "seeds": seeds, "checkpoints": np.arange(1, 201) * (rounds // 200)}
    result = rl.simulate({"OGD, for a fixed point": rl.OGD(), "Ader": rl.Ader()}, regime, **options)
    rl.plot.regret(result, "dynamic_regret", ax=ax).set_title(f"{switches} switches of the target")
    ader = rl.compare(result, "dynamic_regret").set_index("forecaster").loc["Ader"]
    yield Check("Ader less OGD: top of the 95% interval", ader["high"], high=0)
    yield Check("Ader ÷ OGD: mean dynamic regret", ader["mean"] / ader["baseline_mean"], high=1)


def study(out: Path, seeds: int) -> pd.DataFrame:
    """Write convex.csv, convex.png and convex.pdf, and return the checks."""
    figure, (top, bottom) = plt.subplots(2, 3, figsize=(14, 8), layout="constrained")
    checks = list(adam(top[:2]))
    parts = square_root, strongly_convex, portfolios, tracking
    for part, ax in zip(parts, (*bottom, top[2]), strict=True):
        checks += part(ax, seeds)
    table = pd.DataFrame(checks).assign(holds=[check.holds for check in checks])
    out.mkdir(parents=True, exist_ok=True)
    table.to_csv(out / "convex.csv", index=False)
    for suffix in ("png", "pdf"):
        figure.savefig(out / f"convex.{suffix}")
    plt.close(figure)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("results/convex"))
    parser.add_argument("--seeds", type=int, default=256)
    arguments = parser.parse_args()
    table = study(arguments.out, arguments.seeds)
    print(table.round(3).to_string(index=False))
    raise SystemExit(not table.holds.all())


if __name__ == "__main__":
    main()
