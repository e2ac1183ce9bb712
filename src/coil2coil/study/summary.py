"""What happened in a run, as plain data. Its paths and UIDs are the true ones, so it is as identifiable as they are."""

from collections import Counter
from statistics import median
from typing import Any

from coil2coil.privacy import scrubber
from coil2coil.series.series import Provenance
from coil2coil.study.job import Entry, Status
from coil2coil.study.plan import Plan

MADE = (Status.DENOISED, Status.ALREADY_DONE, Status.WOULD_DENOISE)
SUCCESS, FAILURE, NOTHING_TO_DO = 0, 1, 3


def summarise(plan: Plan, made: Provenance) -> dict[str, Any]:
    """The content of the JSON summary. A series' id is its place in `plan.jobs`, from 1."""
    scrub = scrubber(plan.identifiers)
    counts = Counter(entry.status for entry in plan.entries)
    ids = {entry.source: index for index, job in enumerate(plan.jobs, 1) for entry in job.entries}
    return {
        "version": made.version,
        "model": made.model,
        "strength": made.strength,
        "exit_code": FAILURE if counts[Status.FAILED] else SUCCESS if any(map(counts.get, MADE)) else NOTHING_TO_DO,
        "counts": {str(status): counts[status] for status in Status if status is not Status.PENDING},
        "series": [
            {
                "id": index,
                "number": job.number,
                "description": scrub(job.description),
                "notes": sorted(job.notes) if any(entry.status in MADE for entry in job.entries) else [],
                "not_finite_voxels": job.n_not_finite,
                "snr": round(median(job.snrs), 1) if job.snrs else None,
                "source_uid": job.source_uid,
                "output_uid": job.output_uid,
            }
            for index, job in enumerate(plan.jobs, 1)
        ],
        "files": [
            {
                "input": entry.name,
                "output": _output(entry, plan),
                "series": ids.get(entry.source),
                "status": str(entry.status),
                "reason": entry.reason,
                "source_uid": entry.source_uid,
                "output_uid": entry.output_uid if entry.status in MADE else None,
            }
            for entry in plan.entries
        ],
    }


def _output(entry: Entry, plan: Plan) -> str | None:
    path = entry.target if entry.status in MADE else entry.copy if entry.is_copied else None
    return path.relative_to(plan.output).as_posix() if path else None
