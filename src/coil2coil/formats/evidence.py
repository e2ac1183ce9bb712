"""What a volume file holds, going by its name and its sidecars. Each reason names its evidence."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.formats import bids
from coil2coil.formats.names import split_ending
from coil2coil.series import kinds

BIDS_PARTS = {"phase": kinds.PHASE, "real": kinds.REAL, "imag": kinds.IMAGINARY}
MAP_UNITS = ("rad", "rad/s", "Hz", "s", "1/s", "ppm")
ASL_MAPS = ("deltam", "cbf")


def reason_from_words(path: Path, sidecars: list[tuple[Path, dict[str, Any]]]) -> str | None:
    """Why it is no magnitude image."""
    reason: str | None
    for key, value, where in _fields(path, sidecars):
        if key == "Modality" and value != "MR":
            reason = kinds.NOT_MR
        elif key in ("ImageType", "ImageTypeText"):
            reason = kinds.reason_from_type(_terms(value))
        elif key == "ImageComments":
            reason = kinds.reason_from_comment(str(value))
        else:
            reason = kinds.MAP if key == "Units" and value in MAP_UNITS else None
        if reason:
            return kinds.with_evidence(reason, f"{key} in {where}")
    entities = bids.entities(path.name)
    reason = BIDS_PARTS.get(entities.get("part", "")) or kinds.reason_from_name(split_ending(path.name)[0])
    if entities["suffix"] in ("TB1TFL", "TB1RFM") and not entities.get("acq", "").startswith("anat"):
        reason = kinds.MAP
    return reason and kinds.with_evidence(reason, "its name")


def reason_from_vendor(path: Path, sidecars: list[tuple[Path, dict[str, Any]]]) -> str | None:
    for key, value, where in _fields(path, sidecars):
        is_type = key in ("ImageType", "ImageTypeText") and kinds.VENDOR_TERMS.intersection(_terms(value))
        is_philips = key == "ParallelAcquisitionTechnique" and re.search(kinds.PHILIPS_NETWORK, str(value))
        if is_type or is_philips or (key == "DeepLearning" and value):
            return kinds.VENDOR.replace(";", f", going by {key} in {where};")
    return None


def asl_maps(table: Path, n_volumes: int) -> dict[int, str]:
    """The volumes that an aslcontext.tsv calls differences or flow."""
    rows = csv.DictReader(table.read_text("utf-8-sig", "replace").splitlines(), delimiter="\t")
    types = [kind for row in rows if (kind := (row.get("volume_type") or "").strip().lower())]
    if len(types) != n_volumes:
        raise InputError(f"its aslcontext.tsv gives {len(types)} volume types for {n_volumes} volumes; mend that file")
    reason = kinds.with_evidence(kinds.COMPUTED, "its aslcontext.tsv")
    return {index: reason for index, kind in enumerate(types) if kind in ASL_MAPS}


def _fields(path: Path, sidecars: list[tuple[Path, dict[str, Any]]]) -> Iterator[tuple[str, Any, str]]:
    """The fields in force, each with the file that it comes from."""
    own = split_ending(path.name)[0]
    found = {key: (value, file) for file, fields in sidecars for key, value in fields.items()}
    for key, (value, file) in found.items():
        yield key, value, "its sidecar" if file.stem == own else f"the inherited “{file.name}”"


def _terms(value: Any) -> list[str]:
    return [str(term).upper() for term in value] if isinstance(value, list) else []
