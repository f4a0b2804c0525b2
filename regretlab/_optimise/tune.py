"""`tune`, which finds the parameters with least regret by differentiating the simulator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import optax
import xarray as xr

from regretlab._optimise.descent import Descent, Visit, checked_optimizer
from regretlab._optimise.free import theory_values
from regretlab._optimise.problem import Problem, count, plan_problem, tail_shares
from regretlab._protocol.convex import ConvexLearner
from regretlab._protocol.forecaster import Forecaster
from regretlab._protocol.regime import Regime
from regretlab._sweep.labels import describe
from regretlab._util.errors import warn
from regretlab._util.jax_settings import usual_settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEPS = 30


@dataclass(frozen=True, repr=False, eq=False)
class Tuning:
    """The result of `tune`: the best parameters, and their score on held-out data.

    Attributes:
        forecaster: the one given, with the tuned values filled in.
        parameters: those values, by name.
        theory_parameters: the values that they are compared with: theory's, for the whole horizon
            and the training data's range; or where it has none, those of the first start.
        path: each parameter and the `objective` on the training data, over (start, step).
        holdout: each held-out run's final value, over (choice, seed), for the choices "tuned" and
            "theory".
        evaluations: how often the training runs were played, each time from every start.
    """

    forecaster: Any
    parameters: dict[str, float]
    theory_parameters: dict[str, float]
    path: xr.Dataset
    holdout: xr.DataArray
    evaluations: int
    _problem: Problem
    _baseline: str  # what to call `theory_parameters`

    @property
    def score(self) -> float:
        """The objective on the held-out data."""
        return float(self._shares()[0].mean())

    @property
    def theory_score(self) -> float:
        """The objective on the held-out data at `theory_parameters`."""
        return float(self._shares()[1].mean())

    @property
    def gain_stderr(self) -> float:
        """The standard error of `theory_score` − `score`, paired by seed. NaN for a single run."""
        tuned, theory = self._shares()
        return (
            float(np.std(theory - tuned, ddof=1) / len(tuned) ** 0.5) if tuned[1:].size else np.nan
        )

    @property
    def training_score(self) -> float:
        """The objective on the training data, which is optimistic as it was minimised there."""
        return float(self.path.objective.min())

    def plot(self, *names: str, grid: int = 24, ax: "Axes | None" = None) -> "Axes":
        """Draw the paths over a heat map of the training objective, and return the Axes.

        Args:
            names: the one or two parameters to show; by default the first two. One gives a curve.
                The others are held at their tuned values.
            grid: how many values of each to simulate; 24 by default.
            ax: the Axes to draw on; a new figure by default.
        """
        from regretlab._optimise.picture import draw_paths  # matplotlib is slow to import

        theory = self.theory_parameters if self._baseline == "theory" else {}
        return draw_paths(self._problem, self.path, theory, names, grid, ax)

    def __repr__(self) -> str:
        def line(label: str, score: float, values: dict[str, float]) -> str:
            listed = ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
            return f"  {label:<7} {score:<10.5g} at {listed}"

        return "\n".join(
            [
                f"{describe(self.forecaster)}: {self._heading}",
                line("tuned", self.score, self.parameters),
                line(self._baseline, self.theory_score, self.theory_parameters),
                f"  {self._verdict}",
            ]
        )

    @property
    def _heading(self) -> str:
        return f"{self._objective_name} on {self._held_out}"

    @property
    def _verdict(self) -> str:
        return self._gain_in("it")

    def _gain_in(self, objective: str) -> str:
        gain, error = self.theory_score - self.score, self.gain_stderr
        spread = "" if np.isnan(error) else f", with a standard error of {error:.2g}"
        return (
            f"Tuning {'lowers' if gain >= 0 else 'raises'} {objective} by {abs(gain):.4g}{spread}."
        )

    @property
    def _objective_name(self) -> str:
        problem = self._problem
        name = problem.training.variable.replace("pseudo_", "pseudo-").replace("_", " ")
        if problem.tail < 1:
            return f"mean {name} of the worst {100 * problem.tail:g}%"
        return f"mean {name}" if problem.first_scored == 1 else name

    @property
    def _held_out(self) -> str:
        first, trials = self._problem.first_scored, self._problem.holdout
        if first == 1:
            given = self._problem.regime.most_runs() is not None
            return f"{len(trials.seeds):,} {'held-out runs' if given else 'fresh seeds'}"
        return f"rounds {first:,} to {trials.panel.setting.rounds:,}"

    def _shares(self) -> np.ndarray:
        """Return numbers [choice, seed] whose mean is the objective, with its error."""
        return tail_shares(self.holdout.values, self._problem.tail)


@usual_settings()
def tune(
    forecaster: Forecaster | ConvexLearner,
    regime: Regime,
    *,
    rounds: int | None = None,
    seeds: int | Sequence[int] = 32,
    budget: int | None = None,
    delay: int = 0,
    update_every: int = 1,
    objective: str | None = None,
    tail: float | None = None,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = STEPS,
    starts: int = 4,
    holdout: float | None = None,
) -> Tuning:
    """Minimise final regret over a forecaster's continuous parameters, by gradient descent.

    A parameter is tuned if it is left out, None, or given a list of values to start among. One that
    is given a number, or a `Tuned` multiple, stays fixed. The search is local, and runs in
    unconstrained coordinates such as log β and logit α.

    Args:
        forecaster: a forecaster or convex learner whose round JAX can differentiate.
        regime: the source of the losses. A table is split into training and held-out parts.
        rounds: the horizon; by default a table's length.
        seeds: the seeds to tune on, or their number; 32 by default. Every step uses the same ones.
            A table needs none.
        budget: the tracking comparator's number of switches; by default that of the regime.
        delay: the number of rounds by which feedback is late, as in `simulate`; 0 by default.
        update_every: the number of rounds played from one state; 1 by default.
        objective: "regret", "tracking_regret", "pseudo_regret", "loss", or in a convex game
            "dynamic_regret". By default tracking regret if the budget is above 0, and otherwise
            regret; or loss, where the best fixed point is not known.
        tail: the share of the runs, in (0, 1], to average over, taking the worst; all by default.
        optimizer: any optax optimiser; by default Adam with a step size that falls to 0.
        steps: the number of optimiser steps; 30 by default.
        starts: the number of searches that run in parallel; 4 by default. The first starts at
            theory's values.
        holdout: the data that the result is scored on. For a random regime, the number of fresh
            seeds: by default four times as many as `seeds`. For a table, its last rounds, as a
            count or a share: by default half. For a table with an axis of runs, its last runs, in
            the same way.

    Returns:
        An object with the tuned `.forecaster` and `.parameters`, the `.path` taken, and the
        held-out `.score` beside `.theory_score`. Its `.plot()` draws the path.

    Raises:
        InputError: an argument is wrong, there is nothing to tune, the objective is flat or not
            finite, or a round cannot be differentiated.

    Example:
        >>> import regretlab as rl
        >>> tuning = rl.tune(rl.Hedge(), rl.IID([0.3, 0.7]), rounds=50, steps=3)
        >>> list(tuning.parameters), tuning.score < tuning.theory_score
        (['beta'], True)
    """
    steps = count("steps", steps, 1)
    optimizer = checked_optimizer(optimizer, steps)
    problem = plan_problem(
        forecaster,
        regime,
        rounds=rounds,
        seeds=seeds,
        budget=budget,
        delay=delay,
        update_every=update_every,
        objective=objective,
        tail=tail,
        starts=starts,
        holdout=holdout,
    )
    return solve(problem, optimizer, steps)


@usual_settings()
def solve(
    problem: Problem,
    optimizer: optax.GradientTransformationExtraArgs,
    steps: int,
    on_visit: Callable[[int], None] | None = None,
) -> Tuning:
    """Run the descent, and score its best point and theory's on the held-out data."""
    descent, visits = Descent(problem, optimizer), []
    for visit in descent.visits(steps):
        visits.append(visit)
        if on_visit:
            on_visit(1)
    path = _path(problem, visits)
    names = [p.name for p in problem.free]
    best = path.isel(path.objective.argmin(...))
    tuned = [best[name].item() for name in names]
    known = theory_values(problem.holdout.panel.learner, problem.free, problem.foreseen)
    theory = [known.get(p.slot.path, path[p.name][0, 0].item()) for p in problem.free]
    holdout = xr.DataArray(
        problem.holdout.scores(np.array([tuned, theory]).T, problem.first_scored),
        {"choice": ["tuned", "theory"], "seed": problem.holdout.seeds},
        name=problem.holdout.variable,
    )
    _warn_if_not_finite(path, holdout)
    return Tuning(
        forecaster=problem.forecaster_at(tuned),
        parameters=dict(zip(names, tuned, strict=True)),
        theory_parameters=dict(zip(names, theory, strict=True)),
        path=path,
        holdout=holdout,
        evaluations=len(descent.evaluated),
        _problem=problem,
        _baseline="theory" if known else "start",
    )


def _path(problem: Problem, visits: Sequence[Visit]) -> xr.Dataset:
    values = problem.values(np.stack([visit.points for visit in visits], axis=-1))
    arrays = {p.name: value for p, value in zip(problem.free, values, strict=True)}
    arrays["objective"] = np.stack([visit.value for visit in visits], axis=-1)
    return xr.Dataset(
        {name: (("start", "step"), array) for name, array in arrays.items()},
        {"start": range(problem.starts), "step": range(len(visits))},
    )


def _warn_if_not_finite(path: xr.Dataset, holdout: xr.DataArray) -> None:
    if lost := int(path.objective.isnull().sum()):
        warn(
            f"the objective or its gradient was not finite at {lost} of {path.objective.size} "
            "points, which were passed over: declare each parameter's range with rl.field"
        )
    if not np.isfinite(holdout).all():
        warn("a held-out score is not finite")
