"""The gradient trick."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from regretlab import Feedback, Forecaster, InputError, NoBound, Setting, Wrapper
from regretlab._maths.value import Numeric, State


class Linearized(Wrapper):
    """The gradient trick, which lets a forecaster compete with every fixed mixture of experts.

    It feeds the forecaster the gradients ℓ′(a)·s_i in place of the losses ℓ(s_i), where s is the
    advice and a is the prediction. Under a convex loss, the forecaster's bound on the gradients
    then holds against mixtures, and not only against each expert alone. Around `Hedge` this is
    exponentiated gradient (Kivinen and Warmuth, 1997).

    A round's least gradient is subtracted, so that they lie in [0, B] for the widest spread B, and
    defaults are tuned for that range. Without advice the losses are their own gradient, and nothing
    changes; nor does it for `Ridge`, which reads no losses.

    Attributes:
        forecaster: any full-information forecaster. Its parameters sweep as usual.
    """

    bound_needs_range = True
    knows_delay = True

    def bound(self, setting: Setting, t: np.ndarray) -> Numeric:
        inner = self._inner_setting(setting)
        if not inner.bounded:
            raise NoBound("the gradients are not known to be bounded")
        if setting.advice and self.learns_from == "losses":
            raise NoBound("the step follows the gradients' size, and only their spread is known")
        return self.forecaster.bound(inner, t)

    def _inner_setting(self, setting: Setting) -> Setting:
        if not setting.advice or self.learns_from == "advice":
            return setting
        width = setting.gradient_width
        return replace(
            setting,
            loss_range=None if width is None else (0.0, width),
            bounded=setting.bounded and width is not None,
            binary=False,
            advice=False,
            adaptive=True,  # the slope is taken at the learner's own prediction
            exp_concavity=0.0,
        )

    def for_setting(self, setting: Setting) -> Self:
        return self.with_tuning(setting, forecaster=self._tuned_forecaster(setting))

    def _tuned_forecaster(self, setting: Setting) -> Forecaster:
        inner = self._inner_setting(setting)
        try:
            return self.forecaster.for_setting(inner)
        except InputError:
            if inner is setting or inner.loss_range is not None:
                raise
        self.forecaster.for_setting(replace(inner, loss_range=(0.0, 1.0)))  # raise any other error
        raise InputError(
            "Linearized: this loss's gradients have no known range to tune for: give "
            f"{type(self.forecaster).__name__}'s parameters, or use AdaHedge, MLPoly or BOA"
        )

    def learn(self, state: State, feedback: Feedback) -> State:
        if feedback.view.loss is not None and self.learns_from != "advice":
            slope = feedback.view.loss.slope(feedback.prediction, feedback.outcome)
            feedback = self._gradient_feedback(feedback, slope)
        return self.forecaster.learn(state, feedback)

    def _gradient_feedback(self, feedback: Feedback, slope: jax.Array) -> Feedback:
        """Return the round's feedback with the gradients as losses, and with no advice."""
        view = feedback.view
        awake = True if view.awake is None else view.awake
        gradients = slope * view.advice
        if self.learns_from == "gaps":
            gradients = slope * (view.advice - feedback.prediction)
            gradients -= jnp.where(awake, gradients, jnp.inf).min()
        paid = jnp.where(awake, feedback.weights * gradients, 0).sum()
        gradients = jnp.where(awake, gradients, paid).astype(feedback.losses.dtype)
        view = view._replace(advice=None, loss=None)
        return Feedback(gradients, feedback.weights, paid, view=view, state=feedback.state)
