"""A given table of forecasts, with the outcomes that they tried to predict."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import InputError, Loss, Regime, Round, Setting, field
from regretlab._maths.value import Vector
from regretlab._regimes import tabular


class Forecasts(Regime):
    """A given table of experts' forecasts, with the outcomes that they tried to predict.

    The learner predicts the weighted mean of the forecasts, and pays the loss of that prediction.

    Attributes:
        advice: the forecasts [rounds, experts]; or [runs, rounds, experts], of which seed s plays
            run s. NaN or a mask means that the expert sleeps in that round.
        outcomes: the true values [rounds], or [runs, rounds].
        loss: "square" (the default), "absolute", "log", "percentage", a `Pinball`, or a JAX
            function of (action, outcome). A function is not known to be convex, so it has no
            bounds.
        loss_range: the interval of the experts' losses that tuning and bounds assume. By default it
            is their range in the table, or [0, 1] if they lie in that and span nine tenths of it.
        awake: booleans shaped like `advice`, false where an expert sleeps although it has advice.
        names: the experts' names; by default a DataFrame's columns.

    Example:
        The mean of two forecasts that err on opposite sides beats both, so regret is negative.

        >>> import regretlab as rl
        >>> table = rl.Forecasts(advice=[[0, 2], [1, 3]], outcomes=[1, 2])
        >>> rl.simulate(rl.FollowTheLeader(), table, seeds=1).regret.sel(t=2).item()
        -2.0
    """

    advice: Vector = field(vector=True)
    outcomes: Vector = field(vector=True)
    loss: Any = "square"
    loss_range: Any = field(default=None, static=True, vector=True)
    awake: Vector = field(default=None, vector=True)
    names: Any = field(default=None, static=True, vector=True)

    keeps_range = True

    def __post_init__(self) -> None:
        if self.names is None:
            object.__setattr__(self, "names", tabular.column_names(self.advice))
        object.__setattr__(self, "loss", Loss.of(self.loss))
        tables = {"Forecasts.advice": self.advice, "outcomes": self.outcomes, "awake": self.awake}
        tabular.check_paired(tables)
        super().__post_init__()
        if self.awake is None and isinstance(self.advice, np.ndarray):
            missing = np.isnan(self.advice)
            object.__setattr__(self, "awake", ~missing if missing.any() else None)

    def most_rounds(self) -> int:
        tabular.check_table("Forecasts.advice", self.advice, self.names)
        if np.shape(self.outcomes) != self.advice.shape[:-1]:
            raise InputError(
                f"Forecasts.outcomes must have shape {self.advice.shape[:-1]}, one for each row "
                f"of advice, not {np.shape(self.outcomes)}"
            )
        return self.advice.shape[-2]

    def most_runs(self) -> int | None:
        return len(self.advice) if self.advice.ndim == 3 else None

    def setting_for(self, rounds: int) -> Setting:
        advice = np.asarray(self.advice[..., :rounds, :], float)
        outcomes = np.asarray(self.outcomes[..., :rounds], float)
        awake = np.ones(advice.shape, bool)
        if self.awake is not None:
            awake = tabular.checked_awake("Forecasts", self.awake, self.advice.shape)
            awake = awake[..., :rounds, :]
        self._check_values(advice, outcomes, awake)
        with jax.enable_x64(True):
            losses = np.asarray(_all_losses(self.loss, advice, outcomes))
        tabular.refuse_any(awake & ~(losses > -np.inf), "the loss is NaN or −∞ in {}", self.names)
        range_fields = tabular.table_range(losses, awake, self.loss_range, self.names)
        if self.awake is not None:  # a sleeper is charged the mixture's loss, which may be lower
            range_fields["loss_range"] = (
                min(0.0, range_fields["loss_range"][0]),
                range_fields["loss_range"][1],
            )
        distance = np.abs(advice - outcomes[..., None]).max(where=awake, initial=0)
        losses_in_unit = min(advice[awake].min(), outcomes.min()) >= 0 and range_fields[
            "loss_range"
        ] == (0, 1)
        low, high = float(outcomes.min()), float(outcomes.max())
        all_in_unit = losses_in_unit and max(advice[awake].max(), high) <= 1
        unit_width = self.loss.gradient_width(1.0) if all_in_unit else None
        return Setting(
            rounds=rounds,
            experts=advice.shape[-1],
            advice=True,
            sleepers=self.awake is not None,
            names=self.names,
            outcome_range=(0.0, 1.0) if low >= 0 and high <= 1 else (low, high),
            convex=self.loss.convex,
            exp_concavity=self.loss.exp_concavity(1.0 if losses_in_unit else float(distance)),
            gradient_width=unit_width or self._widest_gradients(advice, outcomes, awake),
            **range_fields,
        )

    def _check_values(self, advice: np.ndarray, outcomes: np.ndarray, awake: np.ndarray) -> None:
        refuse, refuse_rounds, names = tabular.refuse_any, tabular.refuse_rounds, self.names
        refuse_rounds(~np.isfinite(outcomes), "Forecasts.outcomes is NaN or infinite in {}")
        refuse(awake & ~np.isfinite(advice), "Forecasts.advice is NaN or infinite in {}", names)
        if self.loss.name == "percentage":
            refuse_rounds(outcomes == 0, "percentage loss divides by the outcome, which is 0 in {}")
        if self.loss.name == "log":
            refuse_rounds(abs(outcomes - 0.5) > 0.5, "log loss needs outcomes in [0, 1]: see {}")
            outside = awake & (abs(advice - 0.5) > 0.5)
            refuse(outside, "log loss needs advice in [0, 1]: see {}", names)

    def _widest_gradients(
        self, advice: np.ndarray, outcomes: np.ndarray, awake: np.ndarray
    ) -> float | None:
        """Return the most that gradients differ between experts in any round, or None.

        A convex loss is steepest at one end of a round's advice, so only the ends are tried.
        """
        low = advice.min(axis=-1, where=awake, initial=np.inf)
        high = advice.max(axis=-1, where=awake, initial=-np.inf)
        try:
            with jax.enable_x64(True):
                slopes = np.asarray(_all_slopes(self.loss, np.stack([low, high]), outcomes))
        except InputError:  # a user's function that has no derivative
            return None
        steepest = np.abs(slopes).max(axis=0)
        if not np.isfinite(steepest).all():
            return None
        return float((steepest * (high - low)).max())

    def draw(self, memory: None, key: jax.Array, t: jax.Array) -> tuple[None, Round]:
        by_run = self.advice.ndim == 3
        advice = tabular.row_at(self.advice, t, by_run).astype(float)
        outcome = tabular.row_at(self.outcomes, t, by_run).astype(float)
        losses, awake = self.loss(advice, outcome), None
        if self.awake is not None:
            awake = tabular.row_at(self.awake, t, by_run).astype(bool)
            advice, losses = jnp.where(awake, advice, 0), jnp.where(awake, losses, 0)
        return None, Round(losses, awake=awake, advice=advice, outcome=outcome)


@jax.jit
def _all_losses(loss: Loss, advice: jax.Array, outcomes: jax.Array) -> jax.Array:
    return loss(advice, outcomes[..., None])


@jax.jit
def _all_slopes(loss: Loss, actions: jax.Array, outcomes: jax.Array) -> jax.Array:
    return jnp.vectorize(loss.slope)(actions, outcomes)
