"""`simulate`, the way in."""

import math
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack, get_type_hints, overload

import numpy as np
import xarray as xr

from regretlab._engine import memory
from regretlab._engine.batches import seed_array, whole
from regretlab._engine.execute import blank_arrays, compile_ahead, devices_of, run_box
from regretlab._protocol.learner import Learner
from regretlab._protocol.metric import Metric
from regretlab._protocol.regime import Regime
from regretlab._store.finishing import finish
from regretlab._sweep.faults import check_faults
from regretlab._sweep.labels import labelled, run_variables
from regretlab._sweep.options import OPTIONS, Options, declare_keywords, with_defaults
from regretlab._sweep.sweep import Study, Sweep, plan_study
from regretlab._util.errors import InputError
from regretlab._util.jax_settings import planning_device, usual_settings
from regretlab._util.progress import Progress, progress_bar
from regretlab._util.trees import as_returned

_SEEDS_WORTH_A_ROW = 128  # from here on, tiles are copied faster into arrays with the seeds last


@overload
def simulate(forecaster: Learner, regime: Regime, **options: Unpack[Options]) -> xr.Dataset: ...
@overload
def simulate(
    forecaster: Mapping[str, Learner], regime: Regime, **options: Unpack[Options]
) -> xr.DataTree: ...
@overload
def simulate(
    forecaster: Learner | Mapping[str, Learner],
    regime: Mapping[str, Regime],
    **options: Unpack[Options],
) -> xr.DataTree: ...
def simulate(
    forecaster: Learner | Mapping[str, Learner],
    regime: Regime | Mapping[str, Regime],
    **options: Unpack[Options],
) -> xr.Dataset | xr.DataTree:
    """Run a forecaster on a regime, for every cell of their parameters and every seed.

    A scalar parameter that is given a sequence becomes a dimension of its name. One that is given
    an `xarray.DataArray` brings that array's dimensions, and parameters that share a dimension
    move together. A forecaster's parameter that is left out is tuned by theory.

    Args:
        forecaster: one, or {label: forecaster} to run several on the same data.
        regime: where the losses come from; or {label: regime} to run every forecaster on each.
        **options: keywords such as `rounds` and `seeds`, which `help(simulate)` lists.

    Returns:
        An `xarray.Dataset` over (parameters…, seed, t), or a `DataTree` of them by label:
        `result[forecaster]`, `result[regime]` or `result[regime][forecaster]`.

    Raises:
        InputError: an argument is wrong, the result cannot fit, or a run gave NaN.
    """
    options = with_defaults(options)
    out, client, device = options["out"], options["client"], options["device"]
    if not isinstance(progress := options["progress"], bool | None):
        raise InputError(f"progress must be True, False or None, not {progress!r:.80}")
    with usual_settings(planning_device(device, client)):
        study = plan_study(forecaster, regime, **options)
        with progress_bar(f"{study.runs:,} run{'s' * (study.runs != 1)}", shown=progress) as bar:
            if out is None and client is None and not study.summary:
                results = _in_memory(study, device, bar)
            else:
                from regretlab._sweep.storing import results_of  # which is slow to import

                results = results_of(
                    study, out, client=client, device=device, on_progress=bar.update
                )
    return as_returned(results, study.single)


def _list_options(function: Any) -> None:
    """Put each option in place of `**options`, in the signature and in the docstring."""
    hints = get_type_hints(Options, localns={"np": np, "Metric": Metric})
    declare_keywords(function, {name: (hints[name], own.default) for name, own in OPTIONS.items()})
    entries = (
        textwrap.fill(f"{name}: {own.help}", 92, subsequent_indent="    ")
        for name, own in OPTIONS.items()
    )
    function.__doc__ = re.sub(
        r"( *)\*\*options: .*",
        lambda line: textwrap.indent("\n".join(entries), line[1]),
        function.__doc__ or "",
    )


_list_options(simulate)


def _in_memory(study: Study, device: str | None, bar: Progress) -> dict[str, xr.Dataset]:
    devices = devices_of(device)
    per_seed = sum(math.prod(s.shape) * s.run_bytes(study.held(s)) for s in study.sweeps.values())
    remedy = "use fewer seeds, checkpoints or variables, or else summary=True or out="
    memory.require(per_seed * len(study.seeds), "the result", remedy)
    batches = [
        replace(batch, measured=frozenset(study.held(sweep)))
        for sweep in study.sweeps.values()
        for batch in chain(*sweep.batches)
    ]
    bar.update(
        0, len(study.seeds) * sum(math.prod(b.grid) * int(b.checkpoints[-1]) for b in batches)
    )
    if len(batches) > 1:  # one can then be compiled while another is written or played
        compile_ahead(batches, len(study.seeds), devices)
    return {label: _result(study, sweep, devices, bar) for label, sweep in study.sweeps.items()}


def _result(study: Study, sweep: Sweep, devices: Sequence[Any], bar: Progress) -> xr.Dataset:
    """Play a whole sweep in one piece. It is labelled, checked and finished as a stored one is."""
    seeds = seed_array(study.seeds)
    grid, seeds_last = (*sweep.shape, len(seeds)), len(seeds) >= _SEEDS_WORTH_A_ROW
    arrays = blank_arrays(study.held(sweep), grid, sweep.checkpoint_count, seeds_last)
    batches = [
        replace(batch, cells=stack.cells_of(batch))
        for stack in sweep.stacks
        for batch in stack.batches
    ]
    backends = run_box(batches, whole(sweep.shape), seeds, arrays, devices, bar.advance)
    result = labelled(sweep, seeds, {name: arrays[name] for name in study.kept(sweep)})
    return finish(
        result, check_faults(sweep, run_variables(sweep, arrays), result.coords), backends
    )
