"""Checks that a forecaster passes on all that its inner forecasters, those in its fields, need."""

from typing import Any

import jax

from regretlab._protocol.learner import Learner
from regretlab._protocol.overrides import defines, defining_class, definition_depth
from regretlab._util.errors import InputError

_ARGUMENTS = {"play": "state, view", "learn": "state, feedback"}


def inner_forecasters(holder: Learner) -> list[Any]:
    """Return the forecasters in a learner's fields, each followed by those that it holds."""
    values = jax.tree.leaves(vars(holder), lambda value: isinstance(value, Learner))
    learners = (value for value in values if isinstance(value, Learner))
    children = [learner for learner in learners if learner.feedback_kind == "full"]
    return [each for child in children for each in (child, *inner_forecasters(child))]


def check_predictions(holder: Any) -> None:
    """Refuse a forecaster that predicts the weighted mean although an inner one does not."""
    if not holder.predicts_mean:
        return
    for outer in reversed([holder, *inner_forecasters(holder)]):  # report the innermost one
        for inner in inner_forecasters(outer):
            if outer.predicts_mean and not inner.predicts_mean:
                name = type(outer).__name__
                raise InputError(
                    f"{name} runs {type(inner).__name__}, but not its way to predict: define "
                    f"mix_advice, or derive {name} from rl.Wrapper, which forwards all that it "
                    "does not define"
                )


def check_simple_holder(holder: Learner, simple: str, general: str, unpassed: str | None) -> None:
    """Refuse a forecaster whose simple method cannot drive an inner forecaster's general method.

    Args:
        holder: the outer forecaster.
        simple: "weights" or "update".
        general: "play" or "learn", to match.
        unpassed: the part of this round, if any, that the simple method is not given.
    """
    for kind in map(type, inner_forecasters(holder)):
        if (base := defining_class(kind, general)) is None:
            continue
        if unpassed:
            problem = f"cannot pass the round's {unpassed} on to {kind.__name__}.{general}"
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
    calls_simple = general == "learn" and vars(base).get("learn_calls_update")
    return (
        defines(kind, simple)
        and definition_depth(kind, general) < definition_depth(kind, simple)
        and not calls_simple
    )
