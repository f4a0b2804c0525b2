"""The names that parameters have in a result."""

from collections import Counter
from collections.abc import Collection, Sequence

from regretlab._protocol.metric import Metric
from regretlab._protocol.parameters import Path, Slot
from regretlab._protocol.rates import Decay, Tuned
from regretlab._sweep.arguments import RECORDABLE
from regretlab._util.errors import InputError

# Names that results, tables and plots already use for dimensions, variables, columns or keywords. A
# parameter with such a name gets its owner's name in front.
TAKEN_NAMES = (
    {"t", "seed", "rounds", "budget", "expert", "loss", "regret", "bound", "precision", *RECORDABLE}
    | {"mean", "low", "high", "stderr", "seeds", "runs", "bin", "slope", "constant", "first"}
    | {"last", "at", "estimate", "level", "log", "kind", "x", "y", "forecaster", "variable"}
)


def parameter_names(slots: Sequence[Slot], taken: Collection[str] = ()) -> list[str]:
    """Return each parameter's field name, with its owner's in front if two would clash."""
    paths = list(map(_naming_path, slots))
    depths = [2 if isinstance(slot.owner, Decay) else 1 for slot in slots]
    while True:
        names = ["_".join(path[-depth:]) for path, depth in zip(paths, depths, strict=True)]
        counts = Counter([*names, *TAKEN_NAMES, *taken])
        if all(counts[name] == 1 for name in names):
            return names
        depths = [depth + (counts[name] > 1) for name, depth in zip(names, depths, strict=True)]
        if any(
            depth > len(path) + max(map(len, paths))
            for depth, path in zip(depths, paths, strict=True)
        ):
            raise InputError(f"two swept parameters share a name: {', '.join(names)}")


def _naming_path(slot: Slot) -> Path:
    if isinstance(slot.owner, Metric):
        return slot.owner._variable(), slot.path[-1]
    return slot.path[:-1] if isinstance(slot.owner, Tuned) else slot.path
