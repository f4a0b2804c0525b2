"""Helpers that measure time and peak memory, and print each section's table."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import jax

# ru_maxrss would carry the parent's peak across exec.
_PRINT_PEAK = """
from pathlib import Path
print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


class Row(NamedTuple):
    """One measurement, with the target that it should meet if it has one."""

    what: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.at_least:g}: {'met' if self.value >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            return f"≤ {self.at_most:g}: {'met' if self.value <= self.at_most else 'MISSED'}"
        return ""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def warm_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Return the least time of several calls, after a first one that compiles."""
    seconds(work)
    return min(seconds(work) for _ in range(repeats))


def in_new_process(code: str) -> list[str]:
    """Run `code` in a new Python process, and return the words that it prints."""
    run = subprocess.run(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True
    )
    return run.stdout.split()


def peak_megabytes(code: str) -> float:
    """Return the peak resident memory of a new process that runs `code`. Linux only."""
    return int(in_new_process(code + _PRINT_PEAK)[-1]) * 1024 / 1e6


def machine() -> str:
    devices = jax.local_devices()
    return (
        f"{len(devices)} × {devices[0].device_kind}, {os.cpu_count()} {platform.machine()} cores, "
        f"Python {platform.python_version()}, jax {jax.__version__}"
    )


def print_table(title: str, rows: Iterable[Row]) -> None:
    print(f"\n### {title}\n\n| what | measured | target | detail |\n|---|---|---|---|")
    for row in rows:
        value = f"{row.value:,.0f}" if row.value >= 1000 else f"{row.value:.3g}"
        print(f"| {row.what} | {value} {row.unit} | {row.verdict} | {row.detail} |", flush=True)
