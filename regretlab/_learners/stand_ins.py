"""Checks subclasses of a built-in that, in some settings, runs as another class."""

from regretlab import InputError, Parameters

_LOST_WITH_THE_RULE = {"bound", "metric_bound", "fast_forms"}


def refuse_overrides(rule: Parameters, base: type, honoured: set[str], where: str) -> None:
    """Refuse a subclass of `base` whose overrides the class that runs in its place would ignore."""
    if ignored := rule.overrides_of(base) - honoured:
        names = ", ".join(sorted(ignored - _LOST_WITH_THE_RULE or ignored))
        hooks = " or ".join(sorted(honoured))
        raise InputError(
            f"{type(rule).__name__} overrides {names}, which would not run {where}. There a "
            f"subclass of {base.__name__} may change only defaults and {hooks}"
        )
