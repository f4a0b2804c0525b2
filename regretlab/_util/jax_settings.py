"""The JAX settings under which regretlab works, whatever its caller has chosen.

JAX's settings are local to a thread, so each public function and each worker thread applies them.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import jax

from regretlab._util.context import temporarily_set
from regretlab._util.errors import METHOD_CONTEXT
from regretlab._util.reach import Reach

_SETTINGS: list[tuple[Any, Any]] = [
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
def usual_settings(device: object = None) -> Iterator[None]:
    """Apply regretlab's JAX settings, as a context or a decorator, with `device` as the default."""
    with ExitStack() as stack:
        stack.enter_context(temporarily_set(_JIT_WAS_OFF, caller_disabled_jit()))
        if _REACH.get() is None:
            stack.enter_context(temporarily_set(_REACH, Reach()))
            stack.enter_context(temporarily_set(METHOD_CONTEXT, _method_context))
        for setting, value in _SETTINGS:
            stack.enter_context(setting(value))
        if device is not None:
            stack.enter_context(jax.default_device(device))
        yield


def edition_of(owner: object) -> int:
    """Return the edition (see `reach`) of an object's code, as of the current public call."""
    return (_REACH.get() or Reach()).edition(owner)


def _method_context(owner: object, method: str) -> AbstractContextManager[None]:
    """Return the context that runs a method in its object's edition.

    A method that is called by another stays in its caller's edition, which covers both.
    """
    return in_edition(edition_of(owner)) if in_edition.value is None else nullcontext()


def caller_disabled_jit() -> bool:
    """Return whether the user had turned `jit` off before `usual_settings` turned it on."""
    return _JIT_WAS_OFF.get() or jax.config.jax_disable_jit  # type: ignore[attr-defined]


def host_device() -> Any:
    """Return the CPU device, or the default device if JAX_PLATFORMS leaves the CPU out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return jax.local_devices()[0]


def planning_device(device: str | None, client: object) -> str | None:
    """Return the platform on which to plan a study, or None for the default device.

    Planning avoids a GPU that will not do the runs, because JAX's first array there would claim
    most of its memory.
    """
    return host_device().platform if device == "cpu" or client is not None else None
