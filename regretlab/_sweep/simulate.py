"""`simulate`, the main entry point, and its path for results that stay in memory."""

import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Unpack, get_type_hints, overload

import jax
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

# With this many seeds or more, tiles are copied faster into arrays that have the seeds last.
_FEWEST_FOR_SEEDS_LAST = 128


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
    """Run a forecaster on a regime, for every combination of their parameters and every seed.

    A scalar parameter that is given a sequence becomes a dimension of its name. One that is given
    an `xarray.DataArray` brings that array's dimensions, and parameters that share a dimension move
    together. A forecaster's parameter that is left out is tuned by theory. Each combination of
    parameter values is called a cell.

    Args:
        forecaster: a learner such as `Hedge()`, or {label: learner} to run several on the same
            data.
        regime: the source of the losses, such as `IID([0.3, 0.5])`, or {label: regime} to run every
            forecaster on each.
        **options: keywords such as `rounds` and `seeds`, which `help(simulate)` lists.

    Returns:
        An `xarray.Dataset`. Its `regret`, `tracking_regret` and `loss` are totals up to round `t`,
        over (parameters…, seed, t), and its `bound` is the learner's guarantee. If labels were
        given, a `DataTree` of such Datasets: `result[forecaster]`, `result[regime]` or
        `result[regime][forecaster]`.

    Raises:
        InputError: an argument is wrong, the result cannot fit in memory, or a run gave NaN.

    Example:
        >>> import regretlab as rl
        >>> result = rl.simulate(rl.Hedge(beta=[0.1, 1]), rl.IID([0.3, 0.5]), rounds=100, seeds=64)
        >>> dict(result.regret.sizes)
        {'beta': 2, 'seed': 64, 't': 64}
        >>> bool((result.regret <= result.bound).all())
        True
    """
    options = with_defaults(options)
    out, client, device = options["out"], options["client"], options["device"]
    if not isinstance(progress := options["progress"], bool | None):
        raise InputError(f"progress must be True, False or None, not {progress!r:.80}")
    with usual_settings(planning_device(device, client)):
        study = plan_study(forecaster, regime, **options)
        plural = "" if study.runs == 1 else "s"
        with progress_bar(f"{study.runs:,} run{plural}", shown=progress) as bar:
            if out is None and client is None and not study.summary:
                results = _run_in_memory(study, device, bar)
            else:
                from regretlab._sweep.storing import results_of  # which is slow to import

                results = results_of(
                    study, out, client=client, device=device, on_progress=bar.update
                )
    return as_returned(results, study.single)


def _list_options(function: Callable[..., object]) -> None:
    """Put each option in place of `**options`, in the signature and in the docstring."""
    hints = get_type_hints(Options, localns={"np": np, "Metric": Metric})
    declare_keywords(
        function, {name: (hints[name], option.default) for name, option in OPTIONS.items()}
    )
    entries = (
        textwrap.fill(f"{name}: {option.help}", 92, subsequent_indent="    ")
        for name, option in OPTIONS.items()
    )
    function.__doc__ = re.sub(
        r"( *)\*\*options: .*",
        lambda line: textwrap.indent("\n".join(entries), line[1]),
        function.__doc__ or "",
    )


_list_options(simulate)


def _run_in_memory(study: Study, device: str | None, bar: Progress) -> dict[str, xr.Dataset]:
    devices = devices_of(device)
    per_seed = sum(
        math.prod(s.shape) * s.run_bytes(study.measured(s)) for s in study.sweeps.values()
    )
    remedy = "use fewer seeds, checkpoints or variables, or else summary=True or out="
    memory.require(per_seed * len(study.seeds), "the result", remedy)
    batches = [
        replace(batch, measured=frozenset(study.measured(sweep)))
        for sweep in study.sweeps.values()
        for batch in chain(*sweep.batches)
    ]
    bar.update(
        0, len(study.seeds) * sum(math.prod(b.grid) * int(b.checkpoints[-1]) for b in batches)
    )
    if len(batches) > 1:  # one can then be compiled while another is written or played
        compile_ahead(batches, len(study.seeds), devices)
    return {label: _run_sweep(study, sweep, devices, bar) for label, sweep in study.sweeps.items()}


def _run_sweep(
    study: Study, sweep: Sweep, devices: Sequence[jax.Device], bar: Progress
) -> xr.Dataset:
    """Play a whole sweep in one piece. It is labelled, checked and finished as a stored one is."""
    seeds = seed_array(study.seeds)
    grid, seeds_last = (*sweep.shape, len(seeds)), len(seeds) >= _FEWEST_FOR_SEEDS_LAST
    arrays = blank_arrays(study.measured(sweep), grid, sweep.checkpoint_count, seeds_last)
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
