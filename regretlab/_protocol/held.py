"""Checks that a forecaster passes on all that the forecasters in its fields need."""

from typing import Any

import jax

from regretlab._protocol.learner import Learner
from regretlab._protocol.overrides import depth, writer, writes
from regretlab._util.errors import InputError

_ARGUMENTS = {"play": "state, view", "learn": "state, feedback"}


def inner_forecasters(holder: Learner) -> list[Any]:
    """Return the forecasters in a learner's fields, each followed by those that it holds."""
    values = jax.tree.leaves(vars(holder), lambda value: isinstance(value, Learner))
    held = [own for own in values if isinstance(own, Learner) and own.feedback_kind == "full"]
    return [each for own in held for each in (own, *inner_forecasters(own))]


def check_predictions(holder: Any) -> None:
    """Refuse a forecaster that would put the mean in place of the prediction of one it holds."""
    if not holder.predicts_mean:
        return
    for outer in reversed([holder, *inner_forecasters(holder)]):  # the innermost is the one to mend
        for inner in inner_forecasters(outer):
            if outer.predicts_mean and not inner.predicts_mean:
                name = type(outer).__name__
                raise InputError(
                    f"{name} runs {type(inner).__name__}, but not its way to predict: define "
                    f"mix_advice, or derive {name} from rl.Wrapper, which forwards all that it "
                    "does not define"
                )


def check_simple_holder(holder: Learner, simple: str, general: str, lost: str | None) -> None:
    """Refuse a simple method that cannot run the general method of a forecaster that it holds.

    `lost` names the part of this round, if any, that the simple method is not given.
    """
    for kind in map(type, inner_forecasters(holder)):
        if (base := writer(kind, general)) is None:
            continue
        if lost:
            problem = f"cannot pass the round's {lost} on to {kind.__name__}.{general}"
        elif _hides_general(kind, base, simple, general):
            problem = f"would pass over {base.__name__}.{general}"
        else:
            continue
        arguments = _ARGUMENTS[general]
        raise InputError(
            f"{type(holder).__name__}.{simple} {problem}: write {general}(self, {arguments}) in "
            f"its place and call the inner forecaster's {general}({arguments}), as rl.Wrapper does"
        )


def _hides_general(kind: type, base: type, simple: str, general: str) -> bool:
    """Return whether the simple method is a parent's, which `base` replaced by its general one."""
    vouched = general == "learn" and vars(base).get("learn_calls_update")
    return writes(kind, simple) and depth(kind, general) < depth(kind, simple) and not vouched
