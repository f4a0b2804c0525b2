"""Says which theory covers one cell of a result, and works out its curves of excess risk."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from regretlab._analysis.description import Description, filled_in, in_cell
from regretlab.theory._arithmetic import Floats
from regretlab.theory._risk import hedge, share
from regretlab.theory._risk.experts import Experts, Integers, NoCurve, Schedule
from regretlab.theory._risk.noise import Noise
from regretlab.theory._square_loss import MAX_SEEN, constant_experts_excess

_RULES = "Hedge, fixed share and follow the leader"


@dataclass(frozen=True)
class CellTheory:
    """The theory for one forecaster on one regime. A method raises `NoCurve` where none applies."""

    described: Description
    values: dict[str, Any]  # of the variables that the description refers to

    def exact(self, t: Integers) -> Floats:
        beta, alpha = self._rates
        if self._regime.get("class") == "Prediction":
            return self._exact_for_constants(t)
        experts = self.experts
        if alpha.scale >= 1 and not alpha.power:  # the weights never leave the prior
            return self.floor(t)
        if alpha.scale and experts.noise != Noise("gaussian", 0):
            raise NoCurve("fixed share's mean has no known formula")
        return self.noise_free(t) if alpha.scale else hedge.exact(experts, beta, t, self._seen(t))

    def bound(self, t: Integers) -> Floats:
        beta, alpha = self._rates
        if alpha.scale:
            return share.bound(self.experts, beta, alpha, t, self._seen(t))
        return hedge.bound(self.experts, beta, t, self._seen(t))

    def noise_free(self, t: Integers) -> Floats:
        beta, alpha = self._rates
        if alpha.scale:
            return share.noise_free(self.experts, beta, alpha, t, self._seen(t))
        return hedge.noise_free(self.experts, beta, t, self._seen(t))

    def floor(self, t: Integers) -> Floats:
        if not (alpha := self._rates[1]).scale:
            raise NoCurve("only a rule that shares out weight has a floor")
        return share.floor(self.experts, alpha, t, self._seen(t))

    def summed_bound(self, t: Integers) -> Floats:
        """Bound the mean pseudo-regret by the sum of the bounds on excess risk."""
        (beta, alpha), experts = self._rates, self.experts
        if (self._get("delay"), self._get("update_every")) != (0, 1):
            raise NoCurve("the bound on excess risk is not summed under late feedback")
        if alpha.scale:
            return share.summed_bound(experts, beta, alpha, t)
        return hedge.summed_bound(experts, beta, t)

    def switches_of_best(self, t: Integers) -> Integers:
        """Return how many switches are enough to follow the best expert up to each round."""
        times = self.described["best_changes"]
        if times is None and self._regime.get("class") == "Prediction":
            self._constants()  # their risks change only when the process does
            process = self._regime["process"]
            if "class" not in process:
                raise NoCurve(f"the best expert on {process['other']} is not known in advance")
            segments = len(process["means"] or process.get("sigmas") or [0])
            times = self._starts(process["times"], segments)[1:]
        return np.searchsorted(self._risks[2][1:] if times is None else times, t, "right")

    def seconds(self, t: Integers) -> float:
        """Estimate the seconds that all its curves take, to choose how many cells to show."""
        try:
            beta, alpha = self._rates
            groups = 1 if self._regime.get("class") == "Prediction" else len(self.experts.sizes)
        except NoCurve:
            return 0.0
        if not alpha.scale:
            return 0.01 + len(t) * (1e-3 + 1e-4 * groups)
        is_stepped = beta.power or alpha.power
        return 0.02 + 1e-5 * groups**2 + is_stepped * 4e-5 * min(t.max(), share.MOST_STEPS)

    @cached_property
    def experts(self) -> Experts:
        usual = self._risks[0]
        prior = self._rule.get("prior")
        return Experts.grouped(
            *self._risks, np.ones(len(usual)) if prior is None else np.array(prior)
        )

    def _get(self, name: str) -> Any:
        return in_cell(self.described[name], self.values)

    @cached_property
    def _regime(self) -> Description:
        return self._get("regime")

    @cached_property
    def _rule(self) -> Description:
        return self._get("forecaster")

    @cached_property
    def _rates(self) -> tuple[Schedule, Schedule]:
        """The schedules β and α. Follow the leader has β = ∞, and Hedge has α = 0."""
        if "class" not in self._rule:
            raise NoCurve(f"the theory is for {_RULES}, not for {self._rule['other']}")
        beta, alpha = (
            Schedule(value["scale"], value["power"]) if isinstance(value, dict) else Schedule(value)
            for value in (self._rule.get("beta", np.inf), self._rule.get("alpha", 0.0))
        )
        return beta, alpha

    def _seen(self, t: Integers) -> Integers:
        """Return how many rounds' losses the play of each round knows."""
        period = self._get("update_every")
        return np.maximum((t - 1) // period * period - self._get("delay"), 0)

    @cached_property
    def _risks(self) -> tuple[Floats, float, Integers, Integers, Noise]:
        """The arguments of `Experts.grouped`, except the prior."""
        regime = self._regime
        if (kind := regime.get("class")) not in ("IID", "Switching"):
            name = kind or regime["other"]
            raise NoCurve(f"the theory is for IID and Switching losses, not for {name}")
        regime, noise = filled_in(regime), Noise(regime["noise"])
        if regime["noise"] in ("gaussian", "none"):
            noise = Noise("gaussian", regime["scale"] if regime["noise"] == "gaussian" else 0)
        if kind == "IID":
            means = regime["means"]
            if means is None:
                means = np.full(regime["experts"], regime["rest"], float)
                means[0] = regime["best"]
            means = np.array(means, float)
            return means, means.min(), np.ones(1, int), means.argmin(0, keepdims=True), noise
        if regime["rate"] is not None:
            raise NoCurve("the theory needs the times of the switches, which a rate makes random")
        leaders = regime["leaders"]
        starts = self._starts(regime["times"], len(leaders or ()) or 1 + (regime["switches"] or 0))
        leaders = np.arange(len(starts)) % regime["experts"] if leaders is None else leaders
        usual = np.full(regime["experts"], regime["rest"], float)
        return usual, regime["best"], starts, np.array(leaders, int), noise

    def _starts(self, times: list[int] | None, segments: int) -> Integers:
        """Return the first round of each segment. Without `times`, segments are of equal length."""
        if times is None:
            times = [-(-j * self._get("rounds") // segments) + 1 for j in range(1, segments)]
        return np.array([1, *times], np.int64)

    def _constants(self) -> Floats:
        """Return what the experts of a `Prediction` regime always predict."""
        models = self._regime["experts"]
        models = models if isinstance(models, list) else [models]
        if any("class" not in model for model in models):
            raise NoCurve("the theory of prediction is for constant experts")
        return np.hstack(
            [m["values"] or np.linspace(m["low"], m["high"], m["grid"]) for m in models]
        )

    def _exact_for_constants(self, t: Integers) -> Floats:
        (beta, alpha), advice, process = self._rates, self._constants(), self._regime["process"]
        if alpha.scale or self._rule.get("prior") is not None:
            raise NoCurve("the theory of prediction is for Hedge with equal prior weights")
        means = process.get("means") or [0.5 if process.get("mean") is None else process["mean"]]
        if (
            process.get("class") != "Bernoulli"
            or len(means) > 1
            or self._regime["loss"] != "square"
        ):
            raise NoCurve("the theory of prediction is for IID Bernoulli outcomes and square loss")
        if (seen := self._seen(t)).max() > MAX_SEEN:
            raise NoCurve(f"the theory of prediction goes up to {MAX_SEEN:,} rounds")
        return constant_experts_excess(advice, means[0], beta(seen + 1), seen).action
