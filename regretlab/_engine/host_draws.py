"""Notices random numbers that traced code draws on the host, as from `np.random` or `random`.

A method is traced once, so such a draw would be the same in every round and for every seed.
"""

import os
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType, ModuleType
from typing import Any, TypeVar

import numpy as np

from regretlab._util.context import temporarily_set
from regretlab._util.errors import METHOD_CONTEXT, InputError
from regretlab._util.jax_settings import in_edition
from regretlab._util.reach import new_edition, unwatchable_objects

T = TypeVar("T")

_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_ADVICE = (
    "A method is traced once, so every round and seed would get the same value. Draw with "
    "jax.random or rl.Stream from the key that you are given: `key` in a regime, and `view.key` in "
    "a learner's `play`. For a constant, make the generator in the method, from a fixed seed"
)


def unrepeatable_error(part: str) -> InputError:
    return InputError(
        f"{part} gives other code each time that it is traced, as it does if it draws random "
        f"numbers outside JAX, or reads a clock or a counter. {_ADVICE}"
    )


class HostDraws:
    """Watches the generators that `owner` leads to, and the system's source of entropy.

    Comparing two traces is not enough, as two tosses of a coin often agree.
    """

    def __init__(self, owner: object) -> None:
        reachable = (each for value in unwatchable_objects(owner) for each in _generators_in(value))
        self.generators = list({id(generator): generator for generator in reachable}.values())
        self.entropy_reads = 0
        self.culprit = ""  # the first method to have drawn

    def refusing(self, trace: Callable[..., T], *args: Any) -> T:
        """Return `trace(*args)`, unless each call of it would draw other numbers."""
        before, result = self._state(), self._watched(trace, args)
        if (after := self._state()) != before:
            self._watched(trace, args)
            if self._state() != after:  # a generator that is seeded first ends as it did before
                raise InputError(
                    f"{self.culprit or 'a method'} draws random numbers outside JAX, as np.random "
                    f"and random do. {_ADVICE}"
                )
        return result

    def _watched(self, trace: Callable[..., T], args: tuple[Any, ...]) -> T:
        self.culprit = ""
        with (
            in_edition(new_edition()),
            temporarily_set(METHOD_CONTEXT, self._in_method),
            self._profiled(),
        ):
            return trace(*args)

    def _state(self) -> tuple[int, list[bytes]]:
        return self.entropy_reads, [pickle.dumps(_state_of(each)) for each in self.generators]

    @contextmanager
    def _in_method(self, owner: object, method: str) -> Iterator[None]:
        before = self._state()
        yield
        if not self.culprit and self._state() != before:
            self.culprit = f"{type(owner).__name__}.{method}"

    @contextmanager
    def _profiled(self) -> Iterator[None]:
        """Count the generators that this thread makes without a seed, unless a profiler is on."""
        if sys.getprofile() is not None:
            yield
            return
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _on_call(self, frame: FrameType, event: str, function: Any) -> None:
        seeding = event == "call" and frame.f_code is random.Random.seed.__code__
        if function is os.urandom or (seeding and frame.f_locals["a"] is None):
            self.entropy_reads += not _may_seed_afterwards(frame)


def _may_seed_afterwards(frame: FrameType) -> bool:
    """Say whether the code that reads entropy may go on to seed its generator.

    `RandomState(0)` reads entropy before it takes its seed, as does `Random().seed(0)`.
    """
    while frame.f_back and frame.f_globals is vars(random):
        frame = frame.f_back
    return not {"RandomState", "seed"}.isdisjoint(frame.f_code.co_names)


def _generators_in(value: object) -> list[Any]:
    """Return the generators that a value is, has as attributes, or is a bound method of.

    `np.random.rand` is such a method.
    """
    candidates = [value]
    with suppress(Exception):  # an object may refuse to be looked into
        candidates.append(getattr(value, "__self__", None))
        attributes = getattr(value, "__dict__", {}).values()
        candidates += attributes
        if isinstance(value, ModuleType):
            candidates += [getattr(attribute, "__self__", None) for attribute in attributes]
    return [
        x for x in candidates if isinstance(x, _GENERATORS) and type(x) is not random.SystemRandom
    ]


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state
