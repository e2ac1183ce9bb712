"""What happened in a run, as plain data. Its paths and UIDs are the true ones, so it is as identifiable as they are."""

from collections import Counter
from typing import Any

from coil2coil.privacy import scrubber
from coil2coil.series.series import Provenance
from coil2coil.study import measures
from coil2coil.study.outcome import FileOutcome, Outcome, SeriesOutcome, Status
from coil2coil.study.plan import Plan

MADE = (Status.DENOISED, Status.ALREADY_DONE, Status.WOULD_DENOISE)
SUCCESS, FAILURE, NOTHING_TO_DO = 0, 1, 3


def summarise(plan: Plan, outcome: Outcome, provenance: Provenance) -> dict[str, Any]:
    """The content of the JSON summary."""
    scrub = scrubber(plan.identifiers)
    counts = Counter(file.status for file in outcome.files)
    with_output = {file.entry.series for file in outcome.files if file.status in MADE}
    found = [(info, outcome.series.get(info.id, SeriesOutcome())) for info in plan.series]
    return {
        "version": provenance.version,
        "model": provenance.model,
        "strength": provenance.strength,
        "exit_code": FAILURE if counts[Status.FAILED] else SUCCESS if with_output else NOTHING_TO_DO,
        "counts": {str(status): counts[status] for status in Status},
        "series": [
            {
                "id": info.id,
                "number": info.number,
                "description": scrub(info.description),
                "notes": list(series.notes) if info.id in with_output else [],
                "not_finite_voxels": series.n_not_finite,
                **measures.as_json(series.measures, provenance.strength),
                "source_uid": info.source_uid,
                "output_uid": series.output_uid,
            }
            for info, series in found
        ],
        "files": [
            {
                "input": file.entry.name,
                "output": _output(file, plan),
                "series": file.entry.series,
                "status": str(file.status),
                "reason": file.reason,
                "source_uid": file.entry.source_uid,
                "output_uid": file.output_uid,
            }
            for file in outcome.files
        ],
        "warnings": [{"input": entry.name, "warning": str(caution)} for entry, caution in outcome.cautions],
    }


def _output(file: FileOutcome, plan: Plan) -> str | None:
    path = file.entry.target if file.status in MADE else file.entry.copy if file.is_copied else None
    return path.relative_to(plan.output).as_posix() if path else None
