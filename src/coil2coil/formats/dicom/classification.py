"""Deciding from the header which DICOM objects and frames are magnitude MR images that still need denoising."""

import re
from collections.abc import Sequence

from pydicom import uid
from pydicom.dataset import Dataset

from coil2coil.formats.classify import file_names, vendors
from coil2coil.formats.dicom import private_tags
from coil2coil.formats.dicom.reading import FrameAttributes, numbers, private, terms
from coil2coil.series.kinds import ALREADY_DENOISED, Finding, Kind, VendorDenoising

ENHANCED = {uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage}
GE_COMPONENTS = {1: Kind.PHASE, 2: Kind.REAL, 3: Kind.IMAGINARY}  # 0 is the magnitude
FRAME_TYPE = "MRImageFrameTypeSequence"


def reason_from_class(sop_class: uid.UID) -> str | None:
    """Return the reason to skip objects of a SOP class, or None for the classes of greyscale MR images."""
    if sop_class == uid.MRImageStorage or sop_class in ENHANCED:
        return None
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "a DICOMDIR index, not an image"
    if sop_class == uid.EnhancedMRColorImageStorage:
        return Kind.COLOUR
    return f"{Kind.NOT_MR} ({sop_class.name if sop_class.keyword else 'a private DICOM object'})"


def reason_from_header(dataset: Dataset, *, force: bool) -> str | None:
    """Return the reason to skip a whole object, or None. With `force`, one that was already denoised is accepted."""
    if dataset.get("Modality") not in ("MR", "", None):
        return Kind.NOT_MR
    if dataset.get("SamplesPerPixel", 1) != 1 or "PALETTE" in str(dataset.get("PhotometricInterpretation")):
        return Kind.COLOUR
    if "ModalityLUTSequence" in dataset:
        return "its values pass through a look-up table, so they are not linear"
    if force:
        return None
    if is_ours(dataset):
        return ALREADY_DENOISED
    if _has_ge_network(dataset):
        return str(VendorDenoising("GE's (0043,10CA)"))
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    if any(map(_has_philips_network, [dataset, *shared, *per_frame[:1]])):
        return str(VendorDenoising("Philips' SENSE_AI"))
    return None


def _has_ge_network(dataset: Dataset) -> bool:
    """Whether GE's reconstruction network was applied, at a strength other than zero."""
    strength = terms(private(dataset, private_tags.GE_NETWORK_STRENGTH))
    return bool(strength) and numbers(strength[0]) != (0,) and "OFF" not in strength


def _has_philips_network(dataset: Dataset) -> bool:
    """Whether Philips' SmartSpeed was applied. It says so in (2005,xx10), in any block or in a private sequence."""
    for tag in list(dataset.keys()):
        if tag >> 16 != private_tags.PHILIPS_GROUP or tag & 0xFF not in private_tags.PHILIPS_ACCELERATION_ELEMENTS:
            continue
        value = dataset.get_item(tag).value
        if isinstance(value, Sequence) and not isinstance(value, str | bytes):
            if any(_has_philips_network(item) for item in value if isinstance(item, Dataset)):
                return True
        elif vendors.SMART_SPEED.search(str(value)):
            return True
    return False


def is_ours(dataset: Dataset) -> bool:
    """Whether coil2coil wrote this object, going by its contributing equipment or its derivation description."""
    makers = [item.get("Manufacturer") for item in dataset.get("ContributingEquipmentSequence") or []]
    return "coil2coil" in makers or "coil2coil" in str(dataset.get("DerivationDescription"))


def frame_terms(frame: FrameAttributes) -> list[str]:
    """Collect the terms that state a frame's type, in upper case, from the standard's attributes and Siemens'."""
    found = terms(frame.get(FRAME_TYPE, "FrameType") or frame.dataset.get("ImageType"))
    found += terms(frame.get(FRAME_TYPE, "ComplexImageComponent"))
    found += vendors.DEEP_RESOLVE_TERMS.intersection(terms(frame.dataset.get("ImageType")))
    for place in [frame.dataset, *frame.groups]:
        nested = private(place, private_tags.SIEMENS_XA_FRAME_SEQUENCE) or []
        if isinstance(nested, bytes):  # a private sequence that crossed a PACS as implicit VR
            found += [term.decode() for term in re.findall(rb"\\(DR[BGS])\b", nested)]
            nested = []
        for item in [place, *nested]:
            found += terms(private(item, private_tags.SIEMENS_XA_IMAGE_TYPE))
    return found


def finding_from_frame(frame: FrameAttributes, frame_type: list[str]) -> Finding | None:
    """Return what a frame is, if an attribute says that it is no magnitude image.

    Args:
        frame_type: The frame's `frame_terms`.
    """
    component = private(frame.dataset, private_tags.GE_COMPLEX_COMPONENT)
    if isinstance(component, bytes):  # a small integer of unknown type and byte order
        component = max(component, default=0)
    description = str(frame.dataset.get("SeriesDescription") or "")
    kind_by_evidence = {
        "its image type": vendors.kind_from_type(frame_type),
        "GE's (0043,102F)": GE_COMPONENTS.get(component) if isinstance(component, int) else None,
        "RescaleType": vendors.kind_from_units(terms(frame.get("PixelValueTransformationSequence", "RescaleType"))),
        "SeriesDescription": file_names.kind_from_description(description, is_derived="DERIVED" in frame_type),
        "ImageComments": vendors.kind_from_comment(str(frame.get("FrameContentSequence", "ImageComments") or "")),
    }
    return next((Finding(kind, evidence) for evidence, kind in kind_by_evidence.items() if kind), None)
