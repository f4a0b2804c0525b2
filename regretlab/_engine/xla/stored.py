"""Provides a `jax.jit` that keeps its CPU code in our cache on disk.

JAX's own cache is not turned on for this, because that setting belongs to the user.
"""

import copyreg
import os
import sys
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jaxlib
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from regretlab._engine import cache
from regretlab._engine.batches import Device
from regretlab._engine.native.graph import Unsupported
from regretlab._engine.native.machine import this_processor
from regretlab._engine.traces import Fingerprint, digest, fingerprint
from regretlab._maths.host_cache import constants_of
from regretlab._util.jax_settings import edition_of, in_edition

_fingerprints = WeakKeyDictionary[Any, Fingerprint]()  # by trace


def _pickle_layout_by_name() -> None:
    """Make JAX's default layout of arrays survive pickling as the same object.

    JAX 0.12.2 compares it by identity, but pickles a copy. The results of code that was loaded from
    disk could then not enter a loop.
    """
    layout = getattr(jax.core.ShapedArray((), bool), "layout", None)
    if layout and getattr(sys.modules[type(layout).__module__], repr(layout), None) is layout:
        copyreg.pickle(type(layout), repr)


_pickle_layout_by_name()


def _jax_keeps_code() -> bool:
    """Say whether the user has turned on JAX's own cache.

    What JAX loads from there cannot be stored again, as it would lack its machine code.
    """
    settings = jax.config.values
    return bool(settings["jax_compilation_cache_dir"] and settings["jax_enable_compilation_cache"])


class StoredJit:
    """A jitted function whose first argument is static, and whose code is cached on disk."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        # Were unused arguments dropped, two programs with one text might read different ones.
        self.jitted = jax.jit(function, static_argnums=0, keep_unused=True, **options)
        self.options = options
        self.loaded = WeakKeyDictionary[Any, dict[Any, Any]]()  # it empties with JAX's caches
        self.lock = threading.Lock()

    def __call__(self, static: Any, *args: Any) -> Any:
        traced, device = self.jitted.trace(static, *args), jax.default_device.value
        if device is None or isinstance(device, str):
            device = jax.local_devices(backend=device)[0]
        with self.lock:
            executables, key = self.loaded.setdefault(traced.jaxpr, {}), (traced.in_tree, device)
            if key not in executables:
                executables[key] = self._compiled(traced, device)
        return executables[key](*args)

    def _compiled(self, traced: jax.stages.Traced, device: Device) -> Any:
        lowered, fresh = traced.lower(), []

        def compile_it() -> bytes:
            fresh.append(lowered.compile())
            return serialize(fresh[0])[0]

        if _jax_keeps_code():
            return lowered.compile()
        text = lowered.as_text()
        if (
            device.platform == "cpu" and "callback" not in text
        ):  # a callback is an address in this process
            with suppress(Unsupported, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
                flags, versions = os.environ.get("XLA_FLAGS"), (jax.__version__, jaxlib.__version__)
                program = text, digest(*constants_of(traced.jaxpr))
                source = repr((versions, flags, self.options, this_processor(), device, program))
                code, trees = (
                    cache.remembered(source, compile_it),
                    (lowered.in_tree, lowered.out_tree),
                )
                if not fresh:
                    return deserialize_and_load(code, *trees, device.client, [device])
        return fresh[0] if fresh else lowered.compile()


class WatchedJit(StoredJit):
    """A `StoredJit` whose second argument is a game, which is traced as its code now stands."""

    def __call__(self, static: Any, *args: Any) -> Any:
        with in_edition(edition_of(args[0])):
            return super().__call__(static, *args)

    def _compiled(self, traced: jax.stages.Traced, device: Device) -> Any:
        trees = traced.in_tree, jax.tree.structure(traced.out_info)
        if traced.jaxpr not in _fingerprints:
            _fingerprints[traced.jaxpr] = fingerprint((traced.jaxpr,))
        mark = _fingerprints[traced.jaxpr]
        kept = _kept_for(mark, *trees, device, repr(self.options))
        # The earlier code may share the memory of an array that has been changed since.
        if not kept or (kept[0] is not traced.jaxpr and fingerprint((kept[0],)) != mark):
            kept[:] = traced.jaxpr, super()._compiled(traced, device)
        return kept[1]


@lru_cache(maxsize=256)
def _kept_for(*program: Hashable) -> list[Any]:
    """Return the list that holds a program's jaxpr and compiled code. It is empty at first."""
    return []
