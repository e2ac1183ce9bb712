"""Classifying a volume file by its JSON sidecars, its name and its ASL context table."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from coil2coil.errors import InputError
from coil2coil.formats.classify import file_names, vendors
from coil2coil.formats.file_types import split_ending
from coil2coil.series.kinds import Finding, Kind, VendorDenoising

MAP_UNITS = ("rad/s", "Hz", "T", "s", "ms", "1/s", "ppm", "mm^2/s")
"""The values of BIDS's `Units` that mark a field or parameter map."""
ASL_VOLUME_TYPES = {"deltam": Kind.COMPUTED, "cbf": Kind.MAP, "norf": Kind.NOISE_SCAN}
TYPE_FIELDS = ("ImageType", "ImageTypeText")

Sidecars = Sequence[tuple[Path, dict[str, Any]]]
"""Each JSON file that describes an image, with its fields, the most general first."""


class _Field(NamedTuple):
    """A sidecar field that is in force for an image."""

    key: str
    value: Any
    evidence: str  # says where it stands, as in "Units in its sidecar"


def finding_from_metadata(path: Path, sidecars: Sidecars) -> Finding | None:
    """Return what the image at `path` is, if its sidecars or else its name say that it is no magnitude image."""
    fields = list(_fields(path, sidecars))
    image_type = [term for field in fields if field.key in TYPE_FIELDS for term in _terms(field.value)]
    for key, value, evidence in fields:
        if kind := _kind_from_field(key, value, is_derived="DERIVED" in image_type):
            return Finding(kind, evidence)
    kind = file_names.kind_from_file_name(path.name, has_image_type=bool(image_type))
    return Finding(kind, "its name") if kind else None


def reason_from_vendor(path: Path, sidecars: Sidecars) -> str | None:
    """Return the reason to skip an image if `vendor_denoising` finds one, and otherwise None."""
    found = vendor_denoising(path, sidecars)
    return str(found) if found else None


def vendor_denoising(path: Path, sidecars: Sidecars) -> VendorDenoising | None:
    """Look in an image's sidecars for a marker that the scanner's own network has denoised it."""
    for key, value, evidence in _fields(path, sidecars):
        is_siemens = key in TYPE_FIELDS and vendors.DEEP_RESOLVE_TERMS.intersection(_terms(value))
        is_philips = key == "ParallelAcquisitionTechnique" and vendors.SMART_SPEED.search(str(value))
        if is_siemens or is_philips or (key == "DeepLearning" and value):
            return VendorDenoising(evidence)
    return None


def asl_findings(table: Path, n_volumes: int) -> dict[int, Finding]:
    """Find the volumes that a BIDS aslcontext.tsv calls differences, flow maps or noise scans, by their index."""
    lines = table.read_text("utf-8-sig", "replace").lower().splitlines()
    rows = [[cell.strip(' "') for cell in line.split("\t")] for line in lines if line.strip()]
    if not rows or "volume_type" not in rows[0]:
        raise InputError("its aslcontext.tsv has no column named volume_type; save it as UTF-8 text with tabs")
    column = rows[0].index("volume_type")
    types = [row[column] for row in rows[1:] if column < len(row) and row[column]]
    if len(types) != n_volumes:
        raise InputError(f"its aslcontext.tsv gives {len(types)} volume types for {n_volumes} volumes; mend that file")
    kinds = map(ASL_VOLUME_TYPES.get, types)
    return {index: Finding(kind, "its aslcontext.tsv") for index, kind in enumerate(kinds) if kind}


def _kind_from_field(key: str, value: Any, is_derived: bool) -> Kind | None:
    """Return the kind of image that one sidecar field states, if it states one other than a magnitude image."""
    if key in TYPE_FIELDS:
        return vendors.kind_from_type(_terms(value))
    match key:
        case "Modality" if value != "MR":
            return Kind.NOT_MR
        case "ImageComments":
            return vendors.kind_from_comment(str(value))
        case "SeriesDescription":
            return file_names.kind_from_description(str(value), is_derived=is_derived)
        case "Units" if value == "rad":
            return Kind.PHASE
        case "Units" if value in MAP_UNITS:
            return Kind.MAP
    return None


def _fields(path: Path, sidecars: Sidecars) -> Iterator[_Field]:
    """Yield the fields that are in force. By BIDS's inheritance principle, a more specific sidecar overrides others."""
    own_stem = split_ending(path.name)[0]
    in_force = {key: (value, file) for file, fields in sidecars for key, value in fields.items()}
    for key, (value, file) in in_force.items():
        where = "its sidecar" if file.stem == own_stem else f"the inherited “{file.name}”"
        yield _Field(key, value, f"{key} in {where}")


def _terms(value: Any) -> list[str]:
    """Return an image type's values in upper case. dcm2niix writes a list, and other converters DICOM's own string."""
    values = value if isinstance(value, list) else str(value).split("\\")
    return [str(term).upper() for term in values]
