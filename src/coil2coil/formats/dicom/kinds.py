"""Which DICOM objects and frames are magnitude MR images. Each check gives None for one that is."""

import re
from collections.abc import Sequence

from pydicom import uid
from pydicom.dataset import Dataset

from coil2coil.formats.classify import file_names, vendors
from coil2coil.formats.dicom.reading import FrameAttributes, numbers, private, terms
from coil2coil.series.kinds import OURS, Finding, Kind, denoised_by_vendor

ENHANCED = {uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage}
GE_COMPONENTS = {1: Kind.PHASE, 2: Kind.REAL, 3: Kind.IMAGINARY}
FRAME_TYPE = "MRImageFrameTypeSequence"


def reason_from_class(sop_class: uid.UID) -> str | None:
    if sop_class == uid.MRImageStorage or sop_class in ENHANCED:
        return None
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "a DICOMDIR index, not an image"
    if sop_class == uid.EnhancedMRColorImageStorage:
        return Kind.COLOUR
    return f"{Kind.NOT_MR} ({sop_class.name if sop_class.keyword else 'a private DICOM object'})"


def reason_from_header(dataset: Dataset, *, force: bool) -> str | None:
    if dataset.get("Modality") not in ("MR", "", None):
        return Kind.NOT_MR
    if dataset.get("SamplesPerPixel", 1) != 1 or "PALETTE" in str(dataset.get("PhotometricInterpretation")):
        return Kind.COLOUR
    if "ModalityLUTSequence" in dataset:
        return "its values pass through a look-up table, so they are not linear"
    if force:
        return None
    if is_ours(dataset):
        return OURS
    ge_network = terms(private(dataset, 0x0043, "GEMS_PARM_01", 0xCA))  # its strength, such as 0.75\High
    is_ge = ge_network and numbers(ge_network[0]) != (0,) and "OFF" not in ge_network
    groups = [*(dataset.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("Shared", "PerFrame"))]
    if is_ge:
        return denoised_by_vendor("GE's (0043,10CA)")
    is_philips = any(map(_is_smart_speed, [dataset, *groups[0], *groups[1][:1]]))
    return denoised_by_vendor("Philips' SENSE_AI") if is_philips else None


def _is_smart_speed(dataset: Dataset) -> bool:
    """Philips says so in (2005,xx10), in a block whose number varies, at the top or in a private sequence."""
    for tag in (
        tag for tag in list(dataset.keys()) if tag.group == 0x2005 and tag.element & 0xFF in (0x0E, 0x0F, 0x10)
    ):
        value = dataset.get_item(tag).value
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            if any(_is_smart_speed(item) for item in value if isinstance(item, Dataset)):
                return True
        elif vendors.SMART_SPEED.search(str(value)):
            return True
    return False


def is_ours(dataset: Dataset) -> bool:
    makers = [item.get("Manufacturer") for item in dataset.get("ContributingEquipmentSequence") or []]
    return "coil2coil" in makers or "coil2coil" in str(dataset.get("DerivationDescription"))


def frame_terms(frame: FrameAttributes) -> list[str]:
    """Everything that the standard's attributes and Siemens's say about the kind of a frame."""
    found = terms(frame.get(FRAME_TYPE, "FrameType") or frame.dataset.get("ImageType"))
    found += terms(frame.get(FRAME_TYPE, "ComplexImageComponent"))
    found += vendors.DEEP_RESOLVE_TERMS.intersection(terms(frame.dataset.get("ImageType")))
    for place in [frame.dataset, *frame.groups]:
        nested = private(place, 0x0021, "SIEMENS MR SDI 02", 0xFE) or []
        if isinstance(nested, bytes):  # a private sequence that crossed a PACS as implicit VR
            found += [term.decode() for term in re.findall(rb"\\(DR[BGS])\b", nested)]
            nested = []
        for item in [place, *nested]:
            found += terms(private(item, 0x0021, "SIEMENS MR SDI 02", 0x75))
    return found


def finding_from_frame(frame: FrameAttributes, found: list[str]) -> Finding | None:
    """What a frame is, if an attribute says that it is no magnitude image. `found` is the frame's `frame_terms`."""
    component = private(frame.dataset, 0x0043, "GEMS_PARM_01", 0x2F)
    component = max(component, default=0) if isinstance(component, bytes) else component
    description = str(frame.dataset.get("SeriesDescription") or "")
    kinds = {
        "its image type": vendors.kind_from_type(found),
        "GE's (0043,102F)": GE_COMPONENTS.get(component) if isinstance(component, int) else None,
        "RescaleType": vendors.kind_from_units(terms(frame.get("PixelValueTransformationSequence", "RescaleType"))),
        "SeriesDescription": file_names.kind_from_description(description, is_derived="DERIVED" in found),
        "ImageComments": vendors.kind_from_comment(str(frame.get("FrameContentSequence", "ImageComments") or "")),
    }
    return next((Finding(kind, evidence) for evidence, kind in kinds.items() if kind), None)
