"""`coil2coil denoise`: turns the options into a plan, runs it, and prints the summary."""

import io
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from enum import StrEnum
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coil2coil.cli.denoiser_options import (
    KEEP_FLOOR_HELP,
    NOISE_SCAN_HELP,
    STRENGTH_HELP,
    ModelOption,
    NoiseLevelOption,
)
from coil2coil.cli.flag_names import with_flags
from coil2coil.cli.progress import Update, progress_bar, track
from coil2coil.cli.raw_options import with_layout_options
from coil2coil.errors import InputError
from coil2coil.privacy import scrubber
from coil2coil.raw.layout import Layout

if TYPE_CHECKING:
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.report.page import Report
    from coil2coil.study.job_task import ModelFile
    from coil2coil.study.plan import Plan
    from coil2coil.study.summary import Summary
    from coil2coil.study.workers import Workers

SIGNAL_EXIT_BASE = 128
"""By the shell's convention, a process that a signal has ended exits with this plus the signal's number."""


class Device(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"


@with_layout_options
def denoise(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Image or raw files, folders, a zipped study or a BIDS data set.")
    ],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="The file or folder to write.")],
    model: ModelOption = None,
    strength: Annotated[float, Option(help=STRENGTH_HELP)] = 1.0,
    separately: Annotated[bool, Option("--separately", help="Denoise a series' volumes one by one.")] = False,
    together: Annotated[bool, Option("--together", help="Denoise the inputs that share a grid as one series.")] = False,
    noise_level: NoiseLevelOption = None,
    noise_scan: Annotated[Path | None, Option(metavar="FILE", help=NOISE_SCAN_HELP)] = None,
    keep_floor: Annotated[bool, Option("--keep-floor", help=KEEP_FLOOR_HELP)] = False,
    thorough: Annotated[bool, Option("--thorough", help="Average over three planes of an isotropic volume.")] = False,
    mask: Annotated[Path | None, Option(metavar="FILE", help="Change nothing outside this mask.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Write every output anew, replacing any existing file.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Also denoise images that were denoised before.")] = False,
    assume_magnitude: Annotated[
        bool, Option("--assume-magnitude", help="Do not skip an image for its name, sidecar or values.")
    ] = False,
    include: Annotated[
        list[str] | None, Option(metavar="SERIES", help="Only series with this number or description. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="SERIES", help="No series with this number or description. Repeatable.")
    ] = None,
    participant_label: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Only these BIDS participants, as in 01 02.")
    ] = None,
    residual: Annotated[bool, Option("--residual", help="Also write what was removed: input minus output.")] = False,
    noise_map: Annotated[bool, Option("--noise-map", help="Also write the noise's local standard deviation.")] = False,
    g_factor: Annotated[bool, Option("--g-factor", help="Raw data: also write the g-factor map.")] = False,
    complex: Annotated[bool, Option("--complex", help="Raw data: write complex images, with their phase.")] = False,
    complete: Annotated[bool, Option("--complete", help="Write a whole copy, under the original names.")] = False,
    keep_dtype: Annotated[bool, Option("--keep-dtype", help="Round to the input's data type, not float32.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows what was removed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List what would happen, and write nothing.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print the summary as JSON.")] = False,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only failures and warnings.")] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="List every series, file and note.")] = False,
    threads: Annotated[
        int | None, Option(min=1, help="Processor cores to use in all; on a cluster, for each series.")
    ] = None,
    jobs: Annotated[int | None, Option(min=1, help="Series to denoise at once, each in its own process.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Denoise the series on this Dask cluster's workers.")
    ] = None,
    device: Annotated[Device, Option(help="Where the network runs.")] = Device.CPU,
    *,
    layout: Layout,
) -> None:
    """Denoise MR images: a file, a whole study or a BIDS data set.

    Exit codes: 0 done, 1 something failed, 2 wrong usage, 3 nothing to denoise.
    """
    # These take long to import, and `--help` and the other commands do not need them.
    import msgspec

    from coil2coil.cli.denoise_summary import print_summary
    from coil2coil.denoising.denoiser import Denoiser
    from coil2coil.denoising.model import BUNDLED_MODEL, load_model, model_path
    from coil2coil.files import remove_abandoned_folders
    from coil2coil.formats.volumes.mask_file import read_mask
    from coil2coil.series.series import Product
    from coil2coil.study import paths, stated_noise_level
    from coil2coil.study.archives import unpacked
    from coil2coil.study.finished_run_index import Reread
    from coil2coil.study.job_task import ModelFile
    from coil2coil.study.options import Options
    from coil2coil.study.plan import make_plan
    from coil2coil.study.workers import Workers

    remove_abandoned_folders()
    inputs, participants = _inputs_and_participants(inputs, participant_label or [])
    if scheduler:
        _check_for_cluster(inputs, jobs)
        inputs = [path.absolute() for path in inputs]  # A cluster's workers start in other folders.
        layout = layout.absolute()
    is_wanted = {
        Product.DENOISED: True,
        Product.RESIDUAL: residual,
        Product.NOISE: noise_map,
        Product.G_FACTOR: g_factor,
    }
    options = Options(
        products=tuple(product for product in Product if is_wanted[product]),
        complex=complex,
        overwrite=overwrite,
        force=force,
        assume_magnitude=assume_magnitude,
        keep_dtype=keep_dtype,
        complete=complete,
        dry_run=dry_run,
        together=together,
        combine_coils=True,
        include=include or [],
        exclude=exclude or [],
        participants=participants,
        layout=layout,
    )
    denoiser = Denoiser(
        load_model(model, threads=threads, device=device.value),
        strength=strength,
        separately=separately,
        mask=read_mask(mask) if mask else None,
        noise_level=stated_noise_level.read_noise_level(noise_level, noise_scan),
        keep_floor=keep_floor,
        thorough=thorough,
    )
    model_file = ModelFile(None if model_path(model) == BUNDLED_MODEL else model_path(model).absolute(), device.value)
    if scheduler:
        workers = Workers(threads or 1, scheduler=scheduler)
    else:
        workers = Workers(denoiser.model.threads, jobs or (1 if device is Device.CUDA else None))
    reread_for_summary = Reread.UID if as_json else Reread.NOTHING
    arguments = [
        model and Path(model),
        mask,
        noise_scan,
        noise_level and stated_noise_level.number_or_path(noise_level),
    ]
    denoiser_inputs = [argument for argument in arguments if isinstance(argument, Path)]

    with _exit_cleanly_on_signals(), ExitStack() as stack:
        sources = [stack.enter_context(unpacked(path)) for path in dict.fromkeys(map(paths.resolved, inputs))]
        target = Path(output).absolute() if scheduler else Path(output)
        if paths.is_one_file(sources) and (target.is_dir() or output.endswith(("/", os.sep))):
            target /= paths.output_name(sources[0].path)
        with progress_bar(log=False, show=not quiet) as update:
            plan = make_plan(
                sources,
                target,
                denoiser,
                options,
                report=report,
                denoiser_inputs=denoiser_inputs,
                track=partial(track, update, "Reading"),
                workers=workers,
                reread=Reread.HEADER if report else reread_for_summary,
            )
            summary = _run(plan, denoiser, workers, model_file, report, update)
    if as_json:
        print(json.dumps(msgspec.to_builtins(summary), indent=2))
    else:
        with redirect_stdout(io.StringIO() if quiet else sys.stdout):
            print_summary(summary, scrubber(plan.identifiers), one_file=plan.one_file, verbose=verbose)
    raise typer.Exit(int(summary.exit_code))


def _inputs_and_participants(inputs: list[Path], labels: list[str]) -> tuple[list[Path], list[str]]:
    """Separate the data set from the participants' labels.

    In `--participant-label 01 02`, the parser takes 02 for an input. So if any label is given, the input that looks
    most like a BIDS data set is kept, and all the others are labels too.
    """
    from coil2coil.formats.bids import is_data_set

    if not labels:
        return inputs, []
    data_set = max(inputs, key=lambda path: (is_data_set(path), path.exists()))
    words = [*labels, *(str(path) for path in inputs if path is not data_set)]
    return [data_set], " ".join(words).replace(",", " ").split()


def _check_for_cluster(inputs: list[Path], jobs: int | None) -> None:
    """Refuse what cannot be combined with `--scheduler`."""
    if jobs:
        raise InputError("the cluster decides how many series run at once; leave out `jobs` or `scheduler`")
    if any(path.suffix.lower() == ".zip" and not path.is_dir() for path in inputs):
        raise InputError("workers cannot see a zip archive's files; unpack it on the shared file system")


@contextmanager
def _exit_cleanly_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit within the block, so that temporary files are removed.

    A cluster ends a job with SIGTERM, and a closed terminal sends SIGHUP. By default Python would stop at once, and
    leave an archive's files unpacked. A signal that is being ignored, as under nohup, stays ignored.
    """
    previous_handlers = {}
    for ending in signal.Signals:  # Windows has no SIGHUP.
        if ending.name in ("SIGTERM", "SIGHUP") and signal.getsignal(ending) is not signal.SIG_IGN:
            previous_handlers[ending] = signal.signal(ending, lambda number, _: sys.exit(SIGNAL_EXIT_BASE + number))
    try:
        yield
    finally:
        for ending, handler in previous_handlers.items():
            signal.signal(ending, handler)


def _run(
    plan: "Plan",
    denoiser: "Denoiser",
    workers: "Workers",
    model_file: "ModelFile",
    report_path: Path | None,
    update: Update,
) -> "Summary":
    """Carry out the plan while showing its progress, write the report if one is wanted, and return the summary."""
    from coil2coil.study.jobs.base import Observer
    from coil2coil.study.run import run
    from coil2coil.study.summary import summarise

    steps = track(update, "Denoising", repeat(None), total=sum(len(job.entries) for job in plan.jobs))
    next(steps)  # This shows the empty bar, and each later step counts one file.
    observer = Observer(on_file=lambda _: next(steps))
    report = _start_report(report_path, plan, denoiser) if report_path else None
    if report:
        from coil2coil.report.series_section import SeriesSection, make_section

        may_be_shown = {info.id: info.may_be_shown for info in plan.series}

        def add_to_report(series_id: int, section: SeriesSection) -> None:
            report.add(series_id, section, may_be_shown=may_be_shown[series_id])

        observer = Observer(observer.on_file, make_section, on_section=add_to_report)
    outcome = run(plan, denoiser, observer, workers, model_file)
    summary = summarise(plan, outcome, denoiser.provenance, reword=with_flags)
    if report:
        summary = report.with_findings(summary)
        labels = {info.id: outcome.label(info) for info in plan.series}
        report.write(summary, labels, scrubber(plan.identifiers))
    return summary


def _start_report(path: Path, plan: "Plan", denoiser: "Denoiser") -> "Report | None":
    """Check that the report can be written, and return it. A dry run makes the check, but gets no report."""
    from coil2coil.report.page import Report

    report = Report(path, command=plan.command, provenance=denoiser.provenance, overwrite=plan.options.overwrite)
    return None if plan.options.dry_run else report
