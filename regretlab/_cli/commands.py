"""Declares the subcommands of `regretlab`, with their options and help texts.

Each imports what it needs when it runs, so that `--help` answers without loading JAX.
"""

import enum
import functools
import io
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from regretlab import __version__
from regretlab._report.drawing import workers_for_drawing
from regretlab._sweep.options import OPTIONS, declare_keywords
from regretlab._util.errors import InputError
from regretlab._util.garbage import collect_rarely

BAD_INPUT = 2  # as for a usage error; 1 is left to a command whose check fails
INTERRUPTED = 130
_REPORTING = ("replay", "report", "run")
RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set a key of the config, as in regime.experts=32. Repeatable.",
        show_default=False,
    ),
]

_program = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,  # importing rich takes longer than all the rest
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected stream's encoding may have no β
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    collect_rarely()
    try:
        typer.main.get_command(_program)(arguments, prog_name="regretlab")
    except (KeyboardInterrupt, SystemExit) as stop:  # typer turns Ctrl-C into a silent exit
        if getattr(stop, "code", INTERRUPTED) != INTERRUPTED:
            raise
        print(" ".join(["Interrupted.", *getattr(stop, "__notes__", ())]).strip(), file=sys.stderr)
        sys.exit(INTERRUPTED)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"regretlab {__version__}")
        raise typer.Exit


@_program.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Simulate regret experiments in online learning. To start: regretlab init study.toml"""


def _command(command: Callable[..., None]) -> Callable[..., None]:
    """Register NAME_command as NAME, and print errors that the user can fix as one line."""
    name = command.__name__.removesuffix("_command")

    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        try:
            draws = name in _REPORTING and not (options.get("dry_run") or options.get("shard"))
            with warnings.catch_warnings(), workers_for_drawing() if draws else nullcontext():
                warnings.showwarning = _show_warning
                command(**options)
        except InputError as error:
            _stop(f"error: {error}", BAD_INPUT)
        except BrokenPipeError:  # as in `regretlab list | head`, which typer ends quietly
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            _stop(f"error: {place}{error.strerror or error}", BAD_INPUT)
        except MemoryError:
            _stop("error: out of memory: use fewer seeds, checkpoints or variables", BAD_INPUT)
        except KeyboardInterrupt as interrupt:
            (stop := SystemExit(INTERRUPTED)).add_note(str(interrupt))
            raise stop from None

    return _program.command(name)(guarded)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _stop(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(status)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


@_command
def init_command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write it.")] = Path(
        "study.toml"
    ),
) -> None:
    """Write a small config to start from."""
    starter = resources.files("regretlab._config").joinpath("starter.toml").read_bytes()
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("xb") as stream:
            stream.write(starter)
    except FileExistsError:
        raise InputError(f"{file} exists, and is left as it is: give a new file's name") from None
    print(f"Wrote {file}. To run it: regretlab run {shlex.quote(str(file))}")


@_command
def list_command(
    kind: Annotated[
        str | None, typer.Argument(metavar="KIND", help="Explain this kind in full.")
    ] = None,
) -> None:
    """List the forecasters, regimes and other kinds, with their keys."""
    from regretlab._config import kinds

    print(kinds.overview() if kind is None else kinds.explanation(kind))


@_command
def replay_command(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A CSV, workbook or Parquet file, or a config.")],
    outcome: Annotated[str | None, _option("COLUMN", "The column that is being forecast.")] = None,
    losses: Annotated[
        bool, typer.Option("--losses", help="The cells are losses, and there is no outcome.")
    ] = False,
    out: Annotated[
        Path | None, _option("DIR", "The output folder; results/NAME-replay by default.")
    ] = None,
    loss: Annotated[
        str | None, _option("NAME", "square (the default), absolute, percentage, log or pinball.")
    ] = None,
    tau: Annotated[
        float | None, _option("LEVEL", "The quantile level of pinball loss, such as 0.9.")
    ] = None,
    switches: Annotated[
        int | None, _option("K", "Switches allowed to the best path in hindsight; 5 by default.")
    ] = None,
    experts: Annotated[
        list[str] | None, _option("COLUMN", "Use only these columns as forecasts. Repeatable.")
    ] = None,
    series: Annotated[
        list[str] | None, _option("COLUMN", "A column that names each row's series. Repeatable.")
    ] = None,
    model: Annotated[
        str | None, _option("COLUMN", "The column that names each row's model.")
    ] = None,
    level: Annotated[
        str | None, _option("COLUMN", "The column that holds each row's quantile level.")
    ] = None,
    issued: Annotated[
        str | None, _option("COLUMN", "The column of each forecast's cutoff date or fold.")
    ] = None,
    pooled: Annotated[bool, typer.Option("--pooled", help="Share weights across series.")] = False,
    delay: Annotated[
        str | None, _option("ROWS|SPAN", "How late outcomes arrive, such as 2 or 36h.")
    ] = None,
    update_every: Annotated[
        str | None, _option("ROWS|SPAN", "How often the weights are updated, such as 24 or 1D.")
    ] = None,
    quantiles: Annotated[
        bool, typer.Option("--quantiles", help="Combine columns such as ets-lo-90 or ets_q0.1.")
    ] = False,
    coverage: Annotated[
        float | None, _option("PERCENT", "The coverage of intervals named like ets_lower.")
    ] = None,
    sheet: Annotated[str | None, _option("NAME", "The sheet of a workbook to read.")] = None,
    delimiter: Annotated[str | None, _option("NAME", "comma, semicolon, tab, pipe, space.")] = None,
    header_row: Annotated[
        int | None, _option("NUMBER", "The row of column names; 0 for none.")
    ] = None,
    decimal: Annotated[str | None, _option("point|comma", "The decimal mark.")] = None,
    date_column: Annotated[str | None, _option("COLUMN", "The column that dates the rows.")] = None,
    date_order: Annotated[
        str | None, _option("ORDER", "day-first or month-first, for 01/02/2024.")
    ] = None,
    row_order: Annotated[
        str | None, _option("date|file|reverse", "Sort the rows, keep their order, or reverse it.")
    ] = None,
    ignore: Annotated[
        list[str] | None, _option("COLUMN", "Leave a column out. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, _option("COLUMN", "Use a column that would be left out. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None, _option("TEXT", "Text that marks a missing value. Repeatable.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Combine the forecasts in your own table, row by row.

    Compares with the plain average and the best choices in hindsight. Writes every row's weights
    and predictions, next round's weights, and a report. Leave the outcome empty in the last rows
    to have them predicted.
    """
    is_pinball = loss is not None and loss.lower() == "pinball"
    if (tau is None and is_pinball) or (tau is not None and loss is not None and not is_pinball):
        raise InputError("--loss pinball and --tau go together, as in --loss pinball --tau 0.9")

    from regretlab._protocol.losses import Pinball
    from regretlab._replay.replay import replay_and_print
    from regretlab._tables.table import READ_OPTIONS

    replay_and_print(
        file,
        (out or Path("results", f"{file.stem}-replay")).expanduser(),
        overrides or (),
        outcome=outcome,
        losses=losses or None,
        loss=(loss and loss.lower()) if tau is None else Pinball(tau),
        switches=switches,
        experts=experts or None,
        series=series or None,
        model=model,
        level=level,
        issued=issued,
        pooled=pooled or None,
        delay=delay,
        update_every=update_every,
        quantiles=quantiles or None,
        coverage=coverage,
        **{name: context.params[name] for name in READ_OPTIONS if context.params[name] != ()},
    )


@_command
def report_command(
    folder: RunFolder,
    partial: Annotated[
        bool, typer.Option("--partial", help="Use what is stored of an unfinished study.")
    ] = False,
) -> None:
    """Write the report again from stored results.

    Nothing is simulated, and no code that the results name is imported.
    """
    from regretlab._cli.run import report_on
    from regretlab._store.reading import open_tree

    with open_tree(folder, partial=partial) as tree:
        folder = folder.expanduser()
        folder = folder if folder.is_dir() else folder.parent
        report_on(tree, folder)


class _Format(enum.StrEnum):
    PDF, SVG, PNG = "pdf", "svg", "png"


@_command
def reproduce_command(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...",
            help="Figures, by name or number; all of them by default.",
            show_default=False,
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("lecture"),
    seed_set: Annotated[
        int,
        typer.Option(min=0, max=10**9, help="Which set of seeds to use. No two sets overlap."),
    ] = 0,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Figures made at once; by default one for each core, up to four."),
    ] = None,
    formats: Annotated[
        list[_Format] | None,
        typer.Option(
            "--format",
            case_sensitive=False,
            help="The figures' file format; PNG and PDF by default. Repeatable.",
        ),
    ] = None,
    panels: Annotated[bool, typer.Option("--panels", help="Also write each panel alone.")] = False,
    slides: Annotated[
        bool, typer.Option("--slides", help="Also write each panel as a slide, in large type.")
    ] = False,
    show_names: Annotated[bool, typer.Option("--list", help="List the figures, and stop.")] = False,
) -> None:
    """Draw the lecture's figures, and check each claim.

    Writes NAME.png and NAME.pdf for each figure, and index.html, which holds them all. Exits with
    status 1 if a check fails.
    """
    from regretlab.figures import _catalogue

    chosen = _catalogue.chosen(names or ())
    if show_names:
        for name in chosen:
            print(f"{_catalogue.number(name):>2}  {name}")
        return
    out.mkdir(parents=True, exist_ok=True)

    from regretlab.figures._batch import Files, reproduce_all, write_page

    suffixes = [*dict.fromkeys(map(str, formats or (_Format.PNG, _Format.PDF)))]
    outcomes = []
    for outcome in reproduce_all(chosen, Files(out, suffixes, panels, slides), seed_set, workers):
        print(outcome, flush=True)
        outcomes.append(outcome)
    page, passed = write_page(outcomes, out, seed_set), sum(o.passed for o in outcomes)
    print(f"{passed} of {len(outcomes)} reproduced. See {page}")
    if passed < len(outcomes):
        raise typer.Exit(1)


def _with_option_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags of a run's options. It gets their values by the options' names."""
    declared = {
        name: typer.Option(flag.name, metavar=flag.metavar, help=flag.help, show_default=False)
        for name, option in OPTIONS.items()
        if (flag := option.flag)
    }
    keywords = {name: (Annotated[str | None, flag], None) for name, flag in declared.items()}
    declare_keywords(command, keywords)
    return command


@_command
@_with_option_flags
def run_command(
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A TOML file; `regretlab init` writes one.")
    ],
    out: Annotated[
        Path | None, _option("DIR", "The output folder; results/NAME for NAME.toml by default.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only print the runs, memory, disk and time needed.")
    ] = False,
    shard: Annotated[
        str | None, _option("K/N", "Compute part K of N, from 1. A plain run merges them.")
    ] = None,
    overrides: Overrides = None,
    **flags: str | None,
) -> None:
    """Run a config, and report on it.

    Writes results.nc, summary.csv, figures/ and report.html. What the folder already holds is not
    computed again, so the same command resumes a run that was stopped.
    """
    part = None if shard is None else _parsed_shard(shard)
    if dry_run and (shard or flags["client"]):
        raise InputError("--dry-run is for the whole study here: drop --shard and --scheduler")

    from regretlab._cli.run import leave_gpus_alone, print_needs, run
    from regretlab._config.config import load_config

    if flags["device"] == "cpu" or flags["client"]:
        leave_gpus_alone()
    loaded = load_config(config, overrides or ())
    folder = (out or Path("results", config.stem)).expanduser()
    loaded.options.update({name: value for name, value in flags.items() if value is not None})
    if dry_run:
        print_needs(loaded, folder)
    else:
        run(loaded, folder, part)


def _parsed_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes K/N with K from 1 to N, such as 2/8, not {text!r}")
    return int(match[1]), int(match[2])


@_command
def submit_command(
    config: Annotated[
        Path, typer.Argument(metavar="CONFIG", help="A TOML file, as for `regretlab run`.")
    ],
    shards: Annotated[
        int,
        typer.Option(min=1, max=10_000, metavar="N", help="The number of tasks in the job array."),
    ],
    out: Annotated[
        Path | None,
        _option("DIR", "An output folder that all nodes share; results/NAME by default."),
    ] = None,
    partition: Annotated[str | None, _option("NAME", "The Slurm partition to use.")] = None,
    time: Annotated[str | None, _option("LIMIT", "Time per shard, such as 2:00:00.")] = None,
    memory: Annotated[str | None, _option("SIZE", "Memory per job, such as 8G.")] = None,
    cores: Annotated[int, typer.Option(min=1, metavar="N", help="CPU cores per shard.")] = 1,
    gpus: Annotated[str | None, _option("[TYPE:]N", "GPUs per shard.")] = None,
    sbatch: Annotated[
        list[str] | None, _option("FLAG", "A flag for sbatch, such as --qos=high. Repeatable.")
    ] = None,
    merge_sbatch: Annotated[
        list[str] | None, _option("FLAG", "A flag for the merge job's sbatch alone. Repeatable.")
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", help="Show the scripts, and send nothing.")
    ] = False,
    overrides: Overrides = None,
) -> None:
    """Run a config on Slurm, as a job array and a merge.

    Time and memory are sized from a dry run unless they are given. The same command later sends
    only what is neither stored nor queued.
    """
    from regretlab._cli.run import leave_gpus_alone
    from regretlab._cli.submit import Request, submit
    from regretlab._config.config import load_config

    leave_gpus_alone()
    gpus = None if gpus == "0" else gpus
    asked = Request(shards, partition, time, memory, cores, gpus, sbatch or [], merge_sbatch or [])
    folder = (out or Path("results", config.stem)).expanduser()
    submit(load_config(config, overrides or ()), folder, asked, only_print)


@_command
def status_command(folder: RunFolder) -> None:
    """Show how much of a study is stored, and its Slurm jobs."""
    from regretlab._cli.run import print_status

    print_status(folder)


@_command
def cache_command(
    clear: Annotated[bool, typer.Option("--clear", help="Delete the compiled code.")] = False,
) -> None:
    """Show the compiled code that is kept on disk.

    REGRETLAB_CACHE names another folder for it. An empty value turns it off.
    """
    from regretlab._engine import cache
    from regretlab._util.sizes import size_text

    if (place := cache.folder()) is None:
        print("The cache is off, as REGRETLAB_CACHE is empty.")
        return
    try:
        if clear:
            cache.shrink(place, 0)
    except OSError as error:
        raise InputError(f"cannot clear {place}: {error.strerror}") from error
    sizes = [status.st_size for status in cache.entries(place).values()]
    used, most = size_text(sum(sizes)), size_text(cache.MOST_BYTES)
    print(f"{place}\n{len(sizes):,} compiled programs, {used} of at most {most}")


@_command
def tune_command(
    config: Annotated[Path, typer.Argument(help="A TOML file, as for `regretlab run`.")],
    out: Annotated[
        Path | None, _option("DIR", "Also write the paths, their plots and a report here.")
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Tune each forecaster of a config by gradient descent, and score it on held-out data.

    Parameters that are left out, or given a list, are tuned. An optional [tune] table takes
    objective, tail, optimizer, learning_rate, steps, starts and holdout.
    """
    from regretlab._cli.tune import tune_config
    from regretlab._config.config import load_config

    tune_config(load_config(config, overrides or ()), out and out.expanduser())
