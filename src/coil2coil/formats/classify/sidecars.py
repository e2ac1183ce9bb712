"""What a volume file holds, going by its sidecars and its name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.formats.classify import file_names, vendors
from coil2coil.formats.names import split_ending
from coil2coil.series.kinds import Finding, Kind, denoised_by_vendor

MAP_UNITS = ("rad/s", "Hz", "T", "s", "ms", "1/s", "ppm", "mm^2/s")
ASL_VOLUME_TYPES = {"deltam": Kind.COMPUTED, "cbf": Kind.MAP, "norf": Kind.NOISE_SCAN}
TYPE_FIELDS = ("ImageType", "ImageTypeText")

Sidecars = Sequence[tuple[Path, dict[str, Any]]]
"""Each JSON file that describes an image, with its fields, the most general first."""


def finding_from_words(path: Path, sidecars: Sidecars) -> Finding | None:
    """What the image at `path` is, if its sidecars or its name say that it is no magnitude image."""
    fields = list(_fields(path, sidecars))
    image_type = [term for key, value, _ in fields if key in TYPE_FIELDS for term in _terms(value)]
    for key, value, evidence in fields:
        if kind := _kind_from_field(key, value, is_derived="DERIVED" in image_type):
            return Finding(kind, evidence)
    kind = file_names.kind_from_file_name(path.name, has_image_type=bool(image_type))
    return Finding(kind, "its name") if kind else None


def reason_from_vendor(path: Path, sidecars: Sidecars) -> str | None:
    """Why the image is skipped, if a sidecar says that the scanner's network has denoised it."""
    for key, value, evidence in _fields(path, sidecars):
        is_siemens = key in TYPE_FIELDS and vendors.DEEP_RESOLVE_TERMS.intersection(_terms(value))
        is_philips = key == "ParallelAcquisitionTechnique" and vendors.SMART_SPEED.search(str(value))
        if is_siemens or is_philips or (key == "DeepLearning" and value):
            return denoised_by_vendor(evidence)
    return None


def asl_findings(table: Path, n_volumes: int) -> dict[int, Finding]:
    """The volumes that an aslcontext.tsv calls differences, flow maps or noise scans, by their index."""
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


def _fields(path: Path, sidecars: Sidecars) -> Iterator[tuple[str, Any, str]]:
    """The key and value of each field in force, and a phrase that says where it stands."""
    own = split_ending(path.name)[0]
    found = {key: (value, file) for file, fields in sidecars for key, value in fields.items()}
    for key, (value, file) in found.items():
        where = "its sidecar" if file.stem == own else f"the inherited “{file.name}”"
        yield key, value, f"{key} in {where}"


def _terms(value: Any) -> list[str]:
    """An image type's values. dcm2niix writes a list, and other converters DICOM's own string."""
    values = value if isinstance(value, list) else str(value).split("\\")
    return [str(term).upper() for term in values]
