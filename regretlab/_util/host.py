"""The cores and memory that this process may use, within its cgroups' limits."""

import math
import os
from functools import cache


def cores() -> int:
    """Return how many cores this process may use."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(allowed or 1, _limits()[0]))


def host_bytes() -> float:
    """Return how many bytes of memory this process may use."""
    return _limits()[1]


@cache
def _limits() -> tuple[float, float]:
    """Return the limits on cores and on bytes of memory, each of which may be infinite."""
    try:
        import proclimits
    except ImportError:  # `simulate` must also run from a clone that lacks this dependency
        return math.inf, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    budget = proclimits.get_memory_budget()
    memory = budget.limit if budget else proclimits.get_machine_memory_bytes()
    return proclimits.get_cpu_limit() or math.inf, memory or math.inf
