"""What a NIfTI file holds, going by its header, its name and its sidecar."""

from pathlib import Path
from typing import Any

from nibabel.nifti1 import Nifti1Header

from coil2coil.formats import bids, nifti
from coil2coil.formats.names import split_ending
from coil2coil.series import kinds

IMAGE_INTENTS = {0, 2001}  # none, time series
BIDS_PARTS = {"phase": kinds.PHASE, "real": kinds.REAL, "imag": kinds.IMAGINARY}


def reason_to_skip(path: Path, header: Nifti1Header, sidecar: dict[str, Any], *, force: bool) -> str | None:
    terms = image_type(sidecar)
    if header.get_data_dtype().names:
        return kinds.COLOUR
    if int(header["intent_code"]) not in IMAGE_INTENTS:
        return f"a map, label or vector image (NIfTI intent code {int(header['intent_code'])})"
    if sidecar.get("Modality", "MR") != "MR":
        return kinds.NOT_MR
    if header.get_data_dtype().kind != "c":
        if reason := BIDS_PARTS.get(bids.entities(path.name).get("part", "")) or kinds.reason_from_type(terms):
            return reason
        if sidecar.get("Units") in ("rad", "rad/s", "Hz", "s", "1/s", "ppm"):
            return kinds.MAP
        if reason := kinds.reason_from_name(split_ending(path.name)[0]):
            return f"{reason}, going by its name; rename the file if it is a magnitude image"
    if force:
        return None
    if nifti.is_ours(header):
        return kinds.OURS
    return kinds.VENDOR if sidecar.get("DeepLearning") or kinds.VENDOR_TERMS.intersection(terms) else None


def image_type(sidecar: dict[str, Any]) -> list[str]:
    """DICOM's image type, as dcm2niix copies it to a sidecar."""
    values = (sidecar.get(key) for key in ("ImageType", "ImageTypeText"))
    return [str(term).upper() for terms in values if isinstance(terms, list) for term in terms]
