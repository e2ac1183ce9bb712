"""For callers that have yet to move to `classify.sidecars`."""

from pathlib import Path

from coil2coil.formats.classify.sidecars import Sidecars, asl_findings, finding_from_words, reason_from_vendor

__all__ = ["reason_from_vendor"]


def reason_from_words(path: Path, sidecars: Sidecars) -> str | None:
    finding = finding_from_words(path, sidecars)
    return str(finding) if finding else None


def asl_maps(table: Path, n_volumes: int) -> dict[int, str]:
    return {index: str(finding) for index, finding in asl_findings(table, n_volumes).items()}
