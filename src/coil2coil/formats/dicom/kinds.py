"""Which DICOM objects and frames are magnitude MR images. Each check gives a reason to skip, or None."""

import re
from collections.abc import Sequence

from pydicom import uid
from pydicom.dataset import Dataset

from coil2coil.formats.dicom.reading import FrameAttributes, numbers, private, terms
from coil2coil.series import kinds

ENHANCED = {uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage}
GE_COMPONENTS = {1: kinds.PHASE, 2: kinds.REAL, 3: kinds.IMAGINARY}
MAP_UNITS = r"MS|S|HZ|PPM|%|(MILLI|M)?RAD\w*|DEG\w*|.*/S(EC)?"
FRAME_TYPE = "MRImageFrameTypeSequence"


def reason_from_class(sop_class: uid.UID) -> str | None:
    if sop_class == uid.MRImageStorage or sop_class in ENHANCED:
        return None
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "a DICOMDIR index, not an image"
    if sop_class == uid.EnhancedMRColorImageStorage:
        return kinds.COLOUR
    return f"{kinds.NOT_MR} ({sop_class.name if sop_class.keyword else 'a private DICOM object'})"


def reason_from_header(dataset: Dataset, *, force: bool) -> str | None:
    if dataset.get("Modality") not in ("MR", "", None):
        return kinds.NOT_MR
    if dataset.get("SamplesPerPixel", 1) != 1 or "PALETTE" in str(dataset.get("PhotometricInterpretation")):
        return kinds.COLOUR
    if "ModalityLUTSequence" in dataset:
        return "its values pass through a look-up table, so they are not linear"
    if force:
        return None
    if is_ours(dataset):
        return kinds.OURS
    ge_network = terms(private(dataset, 0x0043, "GEMS_PARM_01", 0xCA))  # its strength, such as 0.75\High
    is_ge = ge_network and numbers(ge_network[0]) != (0,) and "OFF" not in ge_network
    groups = [*(dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))]
    return kinds.VENDOR if is_ge or any(map(_is_smart_speed, [dataset, *groups[0], *groups[1][:1]])) else None


def _is_smart_speed(dataset: Dataset) -> bool:
    """Philips says so in (2005,xx10), in a block whose number varies, at the top or in a private sequence."""
    for tag in (
        tag for tag in list(dataset.keys()) if tag.group == 0x2005 and tag.element & 0xFF in (0x0E, 0x0F, 0x10)
    ):
        value = dataset.get_item(tag).value
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            if any(_is_smart_speed(item) for item in value if isinstance(item, Dataset)):
                return True
        elif re.search(kinds.PHILIPS_NETWORK, str(value)):
            return True
    return False


def is_ours(dataset: Dataset) -> bool:
    makers = [item.get("Manufacturer") for item in dataset.get("ContributingEquipmentSequence") or []]
    return "coil2coil" in makers or "coil2coil" in str(dataset.get("DerivationDescription"))


def frame_terms(frame: FrameAttributes) -> list[str]:
    """Everything that the standard's attributes and Siemens's say about the kind of a frame."""
    found = terms(frame.get(FRAME_TYPE, "FrameType") or frame.dataset.get("ImageType"))
    found += terms(frame.get(FRAME_TYPE, "ComplexImageComponent"))
    found += kinds.VENDOR_TERMS.intersection(terms(frame.dataset.get("ImageType")))
    for place in [frame.dataset, *frame.groups]:
        nested = private(place, 0x0021, "SIEMENS MR SDI 02", 0xFE) or []
        if isinstance(nested, bytes):  # a private sequence that crossed a PACS as implicit VR
            found += [term.decode() for term in re.findall(rb"\\(DR[BGS])\b", nested)]
            nested = []
        for item in [place, *nested]:
            found += terms(private(item, 0x0021, "SIEMENS MR SDI 02", 0x75))
    return found


def reason_from_frame(frame: FrameAttributes, found: list[str]) -> str | None:
    """Why it is no magnitude image, with the attribute that says so. `found` is the frame's `frame_terms`."""
    dataset = frame.dataset
    component = private(dataset, 0x0043, "GEMS_PARM_01", 0x2F)
    component = max(component, default=0) if isinstance(component, bytes) else component
    units = terms(frame.get("PixelValueTransformationSequence", "RescaleType"))
    # Workstations often say what they computed only in the description.
    description = str(dataset.get("SeriesDescription") or "") * ("DERIVED" in found)
    is_named = re.search(r"(?i)(?<![a-z])(e?adc|diffusion coef\w*|fractional aniso\w*)(?![a-z])", description)
    reasons = {
        "its image type": kinds.reason_from_type(found),
        "GE's (0043,102F)": GE_COMPONENTS.get(component) if isinstance(component, int) else None,
        "RescaleType": any(re.fullmatch(MAP_UNITS, unit) for unit in units) and kinds.MAP,
        "SeriesDescription": (is_named or kinds.reason_from_name(description) == kinds.MAP) and kinds.MAP,
        "ImageComments": kinds.reason_from_comment(str(frame.get("FrameContentSequence", "ImageComments") or "")),
    }
    return next((kinds.with_evidence(reason, evidence) for evidence, reason in reasons.items() if reason), None)
