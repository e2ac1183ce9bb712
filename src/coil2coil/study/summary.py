"""The summary of a run, which the command can print as JSON, and from which the table and the report are made.

The field names and their order are the documented keys of the JSON. Paths and UIDs are the true ones, so the summary
is as identifiable as they are.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from coil2coil.privacy import scrub_quotes, scrubber
from coil2coil.series.series import Provenance
from coil2coil.study.outcome import FileOutcome, Outcome, SeriesOutcome, Status
from coil2coil.study.plan import Plan

STATUSES_WITH_OUTPUT = (Status.DENOISED, Status.ALREADY_DONE, Status.WOULD_DENOISE)


class ExitCode(IntEnum):
    """The command's exit codes, apart from 2, which its parser gives for wrong usage."""

    SUCCESS = 0
    FAILURE = 1
    NOTHING_TO_DO = 3


class SeriesSummary(Struct, frozen=True, omit_defaults=True):
    """One DICOM series, volume file or raw scan. The last two fields are present only if a report was written."""

    id: int  # its position in the run, from 1
    number: int | None  # DICOM's Series Number
    description: str  # with the patient's identifiers masked
    notes: list[str]
    not_finite_voxels: int
    snr: float | None  # of the input, in tissue
    noise_removed: float | None  # the estimated fraction of the noise variance that is gone
    almost_unchanged: bool | None
    source_uid: str | None
    output_uid: str | None
    removed_percent: float | None = None  # the RMS of the residual, as a percentage of the mean tissue signal
    shows_anatomy: bool | None = None  # whether the residual traces the image's edges


class FileSummary(Struct, frozen=True):
    """What became of one input file."""

    input: str
    output: str | None  # relative to the output folder
    series: int | None  # the `SeriesSummary.id`, if the file is an image
    status: Status
    reason: str | None  # why it was skipped or has failed
    source_uid: str | None
    output_uid: str | None


class WarningSummary(Struct, frozen=True):
    """A warning about one input file."""

    input: str
    warning: str


class StatusAndReason(NamedTuple):
    """What became of a file, as a key by which files are grouped."""

    status: Status
    reason: str  # empty unless the files were skipped or have failed


class Summary(Struct, frozen=True):
    """What a whole run did."""

    version: str
    model: str  # the SHA-256 of the model file
    strength: float
    exit_code: ExitCode
    counts: dict[Status, int]  # of files
    series: list[SeriesSummary]
    files: list[FileSummary]
    warnings: list[WarningSummary]

    def files_by_outcome(self, scrub: Callable[[str], str]) -> dict[int | None, dict[StatusAndReason, list[str]]]:
        """Group the inputs' names by their series' id, and then by what became of them.

        Files that belong to no series are under None. `scrub` masks identifiers in the reasons, but not in the names.
        """
        groups: dict[int | None, dict[StatusAndReason, list[str]]] = defaultdict(lambda: defaultdict(list))
        for file in self.files:
            outcome = StatusAndReason(file.status, scrub_quotes(file.reason or "", scrub))
            groups[file.series][outcome].append(file.input)
        return groups


def summarise(plan: Plan, outcome: Outcome, provenance: Provenance, reword: Callable[[str], str]) -> Summary:
    """Gather what a run did.

    Args:
        reword: Applied to every reason, note and warning. The command uses it to spell options as flags.
    """
    counts = Counter(file.status for file in outcome.files)
    series_with_output = {file.entry.series for file in outcome.files if file.status in STATUSES_WITH_OUTPUT}
    if counts[Status.FAILED]:
        exit_code = ExitCode.FAILURE
    else:
        exit_code = ExitCode.SUCCESS if series_with_output else ExitCode.NOTHING_TO_DO

    scrub = scrubber(plan.identifiers)
    all_series = []
    for info in plan.series:
        series = outcome.series.get(info.id, SeriesOutcome())
        measures = series.measures
        all_series.append(
            SeriesSummary(
                id=info.id,
                number=info.number,
                description=scrub(info.description),
                notes=list(map(reword, series.notes)) if info.id in series_with_output else [],
                not_finite_voxels=series.n_not_finite,
                snr=round(measures.snr, 1) if measures else None,
                noise_removed=round(measures.noise_removed(provenance.strength), 3) if measures else None,
                almost_unchanged=measures.is_almost_unchanged(provenance.strength) if measures else None,
                source_uid=info.source_uid,
                output_uid=series.output_uid,
            )
        )
    files = [
        FileSummary(
            input=file.entry.name,
            output=_output_name(file, plan),
            series=file.entry.series,
            status=file.status,
            reason=file.reason and reword(file.reason),
            source_uid=file.entry.source_uid,
            output_uid=file.output_uid,
        )
        for file in outcome.files
    ]
    return Summary(
        version=provenance.version,
        model=provenance.model,
        strength=provenance.strength,
        exit_code=exit_code,
        counts={status: counts[status] for status in Status},
        series=all_series,
        files=files,
        warnings=[WarningSummary(one.entry.name, reword(str(one.caution))) for one in outcome.cautions],
    )


def _output_name(file: FileOutcome, plan: Plan) -> str | None:
    """Return the path of the file's denoised image or of its copy, relative to the output folder."""
    if file.status in STATUSES_WITH_OUTPUT:
        return file.entry.target.relative_to(plan.output).as_posix()
    return file.entry.copy.relative_to(plan.output).as_posix() if file.is_copied else None
