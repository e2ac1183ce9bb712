"""What happened in a run, as plain data with patient identifiers blanked."""

from collections import Counter
from typing import Any

from coil2coil import __version__
from coil2coil.study.job import Status
from coil2coil.study.plan import Plan
from coil2coil.study.privacy import scrubber
from coil2coil.study.settings import Settings

MADE = (Status.DENOISED, Status.ALREADY_DONE, Status.WOULD_DENOISE)
SUCCESS, FAILURE, NOTHING_TO_DO = 0, 1, 3


def summarise(plan: Plan, settings: Settings) -> dict[str, Any]:
    """The content of --json. A series' id is its place in `plan.jobs`, from 1."""
    scrub = scrubber(plan.identifiers)
    counts = Counter(entry.status for entry in plan.entries)
    ids = {entry.source: index for index, job in enumerate(plan.jobs, 1) for entry in job.entries}
    return {
        "version": __version__,
        "model": settings.model.sha256,
        "strength": settings.strength,
        "exit_code": FAILURE if counts[Status.FAILED] else SUCCESS if any(map(counts.get, MADE)) else NOTHING_TO_DO,
        "counts": {str(status): counts[status] for status in Status if status is not Status.PENDING},
        "series": [
            {
                "id": index,
                "number": job.number,
                "description": scrub(job.description),
                "notes": sorted(job.notes) if any(entry.status in MADE for entry in job.entries) else [],
                "not_finite_voxels": job.n_not_finite,
            }
            for index, job in enumerate(plan.jobs, 1)
        ],
        "files": [
            {
                "input": scrub(entry.source.relative_to(plan.source).as_posix()),
                "output": scrub(entry.target.relative_to(plan.output).as_posix()) if entry.status in MADE else None,
                "series": ids.get(entry.source),
                "status": str(entry.status),
                "reason": entry.reason,
            }
            for entry in plan.entries
        ],
    }
