"""The options of a run, each declared once.

`simulate`'s signature and docstring, a config's keys and the flags of `regretlab run` all follow
from `Options`. This module imports no numerical library, since `regretlab --help` reads it.
"""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeAlias, TypedDict, cast

if TYPE_CHECKING:
    import numpy as np

    from regretlab._protocol.metric import Metric

Counts: TypeAlias = "int | Sequence[int] | np.ndarray"
OptionalCounts: TypeAlias = "int | Sequence[int] | np.ndarray | None"


class Flag(NamedTuple):
    """A command-line flag of `regretlab run`."""

    name: str
    metavar: str
    help: str


@dataclass(frozen=True)
class Option:
    """The default of an option, its help text, and where else it can be given."""

    default: object
    help: str
    in_config: bool = True
    takes_grid: bool = False  # whether a config may give it as a grid, such as {range = [1, 9]}
    flag: Flag | None = None  # of `regretlab run`


class Options(TypedDict, total=False):
    rounds: Annotated[
        OptionalCounts,
        Option(
            None,
            "the horizon; by default each table's length. A sequence gives the dimension "
            "`rounds`, retunes for each, and reports final values only.",
            takes_grid=True,
        ),
    ]
    seeds: Annotated[
        OptionalCounts,
        Option(
            None,
            "a count, for seeds 0 to N − 1, or a sequence. By default one, or one for each run "
            "of a table that has an axis of runs.",
            takes_grid=True,
        ),
    ]
    budget: Annotated[
        OptionalCounts,
        Option(
            None,
            "how many switches the tracking comparator may make; by default the regime's. "
            "A sequence gives the dimension `budget`, and defaults are tuned for the largest.",
            takes_grid=True,
        ),
    ]
    checkpoints: Annotated[
        "int | Sequence[int] | np.ndarray | str | None",
        Option(
            None,
            "the rounds `t` to report, counted from 1: a count (log-spaced, ending at the "
            'horizon), a list, or "all". By default 64, and up to 192 more around known switches.',
            takes_grid=True,
        ),
    ]
    record: Annotated[
        "Sequence[str | Metric]",
        Option(
            (),
            "further variables: weights, log_weights, prediction, risk, dot_risk, bayes_risk, "
            "losses, expert_loss, expert_risk, max_regret; for bandits, arm and pulls; any "
            "`Metric`, such as `SwapRegret()`; and any name that a learner's `observe` gives.",
        ),
    ]
    delay: Annotated[
        Counts,
        Option(
            0,
            "the number d of rounds by which feedback is late; 0 by default. A sequence gives a "
            "dimension.",
            takes_grid=True,
        ),
    ]
    update_every: Annotated[
        Counts,
        Option(
            1,
            "the number b of rounds that the learner plays from one state; 1 by default. A "
            "sequence gives a dimension. The play of round t knows rounds 1 to "
            "b·⌊(t − 1)/b⌋ − d. Parameters that are left out are tuned for both b and d.",
            takes_grid=True,
        ),
    ]
    dtype: Annotated[
        str | None,
        Option(
            None,
            '"float32" or "float64", for the learner\'s arithmetic; by default the fastest that is '
            "accurate in each cell. The caller's JAX settings are never changed.",
        ),
    ]
    out: Annotated[
        str | PathLike[str] | None,
        Option(
            None,
            "a folder in which finished chunks are kept and reused, and which `open` reads. "
            "A result that is too large for memory comes back lazily from there.",
            in_config=False,
        ),
    ]
    keep: Annotated[
        Sequence[str] | None,
        Option(None, "which of the variables over `seed` to keep; by default all."),
    ]
    summary: Annotated[
        bool,
        Option(
            False,
            "if True, keep statistics over the seeds (`regret_mean`, `regret_histogram`, …) in "
            "place of each run, in memory that does not grow with their number.",
        ),
    ]
    client: Annotated[
        Any,
        Option(
            None,
            "a `dask.distributed.Client`, or a scheduler's address, whose workers do the runs.",
            in_config=False,
            flag=Flag("--scheduler", "ADDRESS", "Compute on this Dask cluster."),
        ),
    ]
    device: Annotated[
        str | None,
        Option(
            None,
            '"cpu" or "gpu", which fails if there is none; by default a GPU if JAX finds one.',
            in_config=False,
            flag=Flag("--device", "cpu|gpu", "Use this kind of device, or fail."),
        ),
    ]
    backend: Annotated[
        str,
        Option(
            "auto",
            '"native" for a kernel compiled for this processor, which fails if it cannot be; '
            '"xla" for JAX\'s own compiler; "auto", the default, for the faster. The attribute '
            "`backend` of the result says which ran.",
            flag=Flag(
                "--backend", "auto|native|xla", "Use this back end, whatever the config says."
            ),
        ),
    ]
    progress: Annotated[
        bool | None,
        Option(
            None,
            "whether a call that lasts more than two seconds shows its progress; by "
            "default only in a terminal or notebook. With True, a log gets a line now and then.",
            in_config=False,
        ),
    ]


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in Options.__annotations__.items()
}


def with_defaults(given: Mapping[str, Any]) -> Options:
    """Return every option. An unknown one is a TypeError, as for any function's keyword."""
    for name in given:
        if name not in OPTIONS:
            nearest = get_close_matches(name, OPTIONS, n=1)
            hint = f". Did you mean {nearest[0]!r}?" if nearest else ""
            raise TypeError(f"simulate() got an unexpected keyword argument {name!r}{hint}")
    return cast(
        Options, {name: given.get(name, option.default) for name, option in OPTIONS.items()}
    )


def declare_keywords(function: Any, keywords: Mapping[str, tuple[Any, Any]]) -> None:
    """Show these keywords, each with a type and a default, in place of a function's `**` one."""
    signature = inspect.signature(function)
    *parameters, catch_all = signature.parameters.values()
    del function.__annotations__[catch_all.name]
    for name, (hint, default) in keywords.items():
        function.__annotations__[name] = hint
        parameters.append(
            inspect.Parameter(name, catch_all.KEYWORD_ONLY, default=default, annotation=hint)
        )
    function.__signature__ = signature.replace(parameters=parameters)
