"""Finds figures by name or number, without importing any."""

from collections.abc import Sequence

from regretlab._util.errors import unknown

# Each figure's module, in the lecture's order.
CHAPTER_OF = {
    "hedge_bound": "_static_regret",
    "weight_decay": "_iid_rates",
    "excess_risk_decay": "_iid_rates",
    "mixture_beats_best": "_risk",
    "shrinking_rate": "_iid_rates",
    "fitted_models": "_risk",
    "continuum": "_risk",
    "counting_sequences": "_sequences",
    "tracking": "_tracking",
    "choosing_alpha": "_tracking",
    "growing_change": "_growing",
    "growing_stationary": "_growing",
    "bandits": "_interaction",
    "self_play": "_interaction",
    "uniform_convergence": "_risk",
    "prior_switches": "_sequences",
    "growing_autoregression": "_growing",
    "near_duplicates": "_static_regret",
    "log_loss": "_static_regret",
    "context_and_consequences": "_interaction",
}
NAMES = tuple(CHAPTER_OF)


def number(name: str) -> int:
    return NAMES.index(name) + 1


def chosen(wanted: Sequence[str]) -> list[str]:
    """Return the figures asked for, once each and in the lecture's order, or all if none is."""
    spellings = {str(number(name)): name for name in NAMES} | {name: name for name in NAMES}
    names = set()
    for text in wanted or NAMES:
        if (name := spellings.get(text.lower().replace("-", "_"))) is None:
            raise unknown("figure", text, NAMES)
        names.add(name)
    return sorted(names, key=number)
