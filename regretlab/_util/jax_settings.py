"""The JAX settings under which regretlab works, whatever its caller has chosen.

They hold in one thread, so each public function and each worker thread enters them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import jax

from regretlab._util.context import temporarily_set
from regretlab._util.errors import METHOD_CONTEXT
from regretlab._util.reach import Reach

_USUAL: list[tuple[Any, Any]] = [
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.transfer_guard, "allow"),
    (jax.debug_nans, False),  # NaN marks what does not apply, and faulty runs are named anyway
    (jax.debug_infs, False),  # a weight of 0 has the logarithm −∞
    (jax.debug_key_reuse, False),
    (jax.check_tracer_leaks, False),
    (jax.disable_jit, False),
    (jax.default_matmul_precision, "highest"),  # or a GPU may multiply float32 as TF32
]
_JIT_WAS_OFF = ContextVar("jit_was_off", default=False)
_REACH: ContextVar[Reach | None] = ContextVar("reach", default=None)

# JAX keeps the trace of a function that was given to `jit` or a loop, with the globals that it read
# then. Within `in_edition(n)` it reuses only the traces that were made with the same n.
in_edition = jax.make_user_context()


@contextmanager
def usual_settings(device: Any = None) -> Iterator[None]:
    """Also a decorator. A `device` becomes the default one."""
    with ExitStack() as entered:
        entered.enter_context(temporarily_set(_JIT_WAS_OFF, caller_disabled_jit()))
        if _REACH.get() is None:
            entered.enter_context(temporarily_set(_REACH, Reach()))
            entered.enter_context(temporarily_set(METHOD_CONTEXT, _method_context))
        for setting, value in _USUAL + [(jax.default_device, device)] * (device is not None):
            entered.enter_context(setting(value))
        yield


def edition_of(owner: object) -> int:
    """Return the edition of the code that `owner` holds, as the present call found it."""
    return (_REACH.get() or Reach()).edition(owner)


def _method_context(owner: object, method: str) -> AbstractContextManager[None]:
    """A method that another calls stays in its caller's edition, which covers both."""
    return in_edition(edition_of(owner)) if in_edition.value is None else nullcontext()


def caller_disabled_jit() -> bool:
    return _JIT_WAS_OFF.get() or jax.config.jax_disable_jit  # type: ignore[attr-defined]


def host_device() -> Any:
    """The CPU, unless JAX_PLATFORMS leaves it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def planning_device(device: Any, client: Any) -> Any:
    """A GPU that will not do the runs is left alone: JAX's first array would claim most of it."""
    return host_device().platform if device == "cpu" or client is not None else None
