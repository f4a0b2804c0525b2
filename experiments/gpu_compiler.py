"""Compiles the XLA back end for an H100, with no card, and counts what a round would do there.

    pip install jax-cuda13-pjrt==<your jax's version>    # about 200 MB; it also needs CUDA's ptxas
    JAX_PLATFORMS=cpu python -m experiments.gpu_compiler

The counts are read from the compiler's optimised program. They are not speeds.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

import regretlab as rl
from experiments.benchmark.measure import Row, print_table
from regretlab._engine import summariser
from regretlab._engine.batches import Batch, whole
from regretlab._engine.statistics import Request
from regretlab._engine.traces import TracedGame
from regretlab._engine.xla import loop
from regretlab._engine.xla.layout import Layout, accelerator_layout
from regretlab._engine.xla.player import cut_tile
from regretlab._sweep.sweep import plan_sweep

EXPERTS, RUNS, ROUNDS, CARD_BYTES = 16, 2**20, 100_000, 6 * 10**10
IID = rl.IID(np.linspace(0.3, 0.6, EXPERTS))
JOBS = {
    "fixed share, 35 cells": (
        rl.FixedShare(np.geomspace(0.05, 2, 5), np.geomspace(1e-4, 0.1, 7)),
        rl.Switching(EXPERTS, 4),
    ),
    "Hedge": (rl.Hedge(), IID),
    "AdaHedge": (rl.AdaHedge(), IID),
    "Exp3": (rl.Exp3(), IID),
    "UCB1": (rl.UCB1(), IID),
    "OGD": (rl.OGD(), rl.RandomLinear(rl.Ball(EXPERTS))),
}
# The H100 SXM's datasheet, in the form of XLA's GpuTargetConfigProto.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  device_memory_size: 84942979072 l2_cache_size: 52428800 memory_bandwidth: 3352320000000
}
"""
_COMPUTATION = re.compile(r"^(?:ENTRY )?%(\S+) \(.*\{\n((?:  .*\n)+)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"%(\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)")
_NAME = re.compile(r"%([\w.-]+)")


class Instruction(NamedTuple):
    name: str
    size: float  # of its result, in bytes
    kind: str
    operands: list[str]
    attributes: str

    def called(self, attribute: str) -> list[str]:
        """Return the computations that an attribute such as `body` names."""
        value = re.search(rf"\b{attribute}=(\{{.*?\}}|\S+)", self.attributes)
        return _NAME.findall(value[1]) if value else []

    @property
    def trips(self) -> int | None:
        """The number of times that a loop runs, or None if the compiler does not know it."""
        count = re.search(r'"known_trip_count":\{"n":"(\d+)', self.attributes)
        return int(count[1]) if count else None


class Program:
    """The text of an optimised HLO module, by computation."""

    def __init__(self, text: str) -> None:
        self.computations = {
            name: [
                Instruction(result, _bytes(shape), kind, _NAME.findall(operands), attributes)
                for result, shape, kind, operands, attributes in _INSTRUCTION.findall(body)
            ]
            for name, body in _COMPUTATION.findall(text)
        }
        self.entry = re.findall(r"^ENTRY %(\S+)", text, re.MULTILINE)[0]

    def block_of_rounds(self) -> str:
        """Return the body of the loop over whole blocks, whose inner loops have known lengths."""
        loops = [x for body in self.computations.values() for x in body if x.kind == "while"]
        for (body,) in (each.called("body") for each in loops):
            inner = [x.trips for x in self.computations[body] if x.kind == "while"]
            if inner and all(inner):
                return body
        raise LookupError("the program has no loop over whole blocks")

    def cost(self, computation: str) -> np.ndarray:
        """Return how many kernels a computation launches, and the bytes that they move."""
        total = np.zeros(2)
        for x in self.computations[computation]:
            if x.kind == "fusion":
                total += 1, self._traffic(*x.called("calls"))
            elif x.kind == "copy":
                total += 1, 2 * x.size
            elif x.kind == "while":
                total += (x.trips or 1) * self.cost(*x.called("body"))
            elif x.kind == "conditional":  # the cheapest branch is the usual one
                total += min(map(self.cost, x.called("branch_computations")), key=lambda c: c[1])
            elif x.kind in ("call", "async-start"):
                total += self.cost(*x.called("to_apply"), *x.called("calls"))
        return total

    def _traffic(self, kernel: str) -> float:
        """Return the bytes that a kernel moves. Of a sliced operand, only the slice counts."""
        body = self.computations[kernel]
        sizes = {x.name: x.size for x in body}

        def read(name: str) -> float:
            return min(sizes[name], sum(read_by(x, name) for x in body if name in x.operands))

        def read_by(user: Instruction, name: str) -> float:
            if user.kind == "bitcast":
                return read(user.name)
            if user.kind == "dynamic-update-slice" and user.operands[0] == name:
                return 0
            return user.size if user.kind in ("slice", "dynamic-slice") else math.inf

        updates = (x for x in body if x.kind == "dynamic-update-slice" and x.size <= body[-1].size)
        untouched = sum(x.size - sizes[x.operands[1]] for x in updates)
        return body[-1].size - untouched + sum(read(x.name) for x in body if x.kind == "parameter")


def _bytes(shape: str) -> float:
    arrays = re.findall(r"[a-z]+(\d*)\[([\d,]*)\]", shape)
    return sum(
        int(bits or 8) / 8 * math.prod(map(int, re.findall(r"\d+", dims))) for bits, dims in arrays
    )


def compiled_for_h100(function: Any, *arguments: Any, **options: Any) -> Program:
    """Compile a function whose first arguments are static, as `static_argnums` says."""
    (card,) = topologies.get_topology_desc(
        "h100", "cuda", target_config=H100, topology="1x1x1"
    ).devices
    sharding, static = jax.sharding.SingleDeviceSharding(card), len(options["static_argnums"])
    types = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), arguments[static:]
    )
    lowered = jax.jit(function, **options).lower(*arguments[:static], *types)
    return Program(lowered.compile().as_text())


def planned(learner: Any, regime: Any) -> tuple[Batch, Layout, TracedGame]:
    sweep = plan_sweep(learner, regime, rounds=2_000, checkpoints=64)
    batch = sweep.batches[0][0]
    cells = batch.grid[:-1]
    batch = batch.within(whole(cells), np.arange(RUNS // math.prod(cells)))
    checkpoints = np.linspace(1, ROUNDS, 64, dtype=np.int64)
    layout = accelerator_layout(batch.grid, batch.steps.survey, checkpoints, 1, CARD_BYTES, True)
    leaves = [cut_tile(x, [0] * len(batch.grid), layout) for x in jax.tree.leaves(batch.game)]
    return batch, layout, TracedGame(batch.steps, leaves)


def rounds() -> Iterator[Row]:
    for name, pair in JOBS.items():
        _, layout, game = planned(*pair)
        progress = jax.eval_shape(lambda game, how=layout.loop: loop.start(how, game), game)
        given = layout.loop, game, progress, np.zeros(1, np.int64), np.int64(1)
        program = compiled_for_h100(loop.advance, *given, static_argnums=(0,), donate_argnums=2)
        kernels, moved = program.cost(program.block_of_rounds()) / layout.loop.block
        per_update = moved / (math.prod(layout.tile) * EXPERTS)
        yield Row(name, per_update, "bytes an update", detail=f"{kernels:.1f} kernels a round")


def summary() -> Row:
    """Count the work of the moments of Hedge's five variables, at 64 checkpoints."""
    batch, layout, _ = planned(*JOBS["Hedge"])
    shapes = {name: x.shape for name, x in batch.steps.variables.items()}
    request = Request(tuple(shapes.items()), frozenset(shapes), (), 4096)
    measured = {
        name: jax.ShapeDtypeStruct((layout.checkpoints_per_call, *shape, *layout.tile), float)
        for name, shape in shapes.items()
    }
    given = request, layout, measured, {}, {}, np.int64(RUNS)
    program = compiled_for_h100(summariser.device_moments, *given, static_argnums=(0, 1))
    kernels, moved = program.cost(program.entry)
    values = sum(x.size for x in measured.values())
    return Row(
        "a summary's moments", moved / values, "bytes a value", detail=f"{kernels:.0f} kernels"
    )


if __name__ == "__main__":
    with jax.enable_x64(True):
        print_table(f"compiled for an H100 by jax {jax.__version__}", [*rounds(), summary()])
