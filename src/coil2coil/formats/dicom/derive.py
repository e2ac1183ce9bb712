"""Turning a source's attributes into those of an image in a derived series."""

from copy import deepcopy
from functools import cache, lru_cache
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.charset import convert_encodings, default_encoding, encode_string
from pydicom.dataset import Dataset

from coil2coil.formats.dicom.encoding import encode, explicit_little, pre_encoded
from coil2coil.formats.dicom.kinds import ENHANCED, FRAME_TYPE
from coil2coil.formats.dicom.pixels import n_frames
from coil2coil.formats.dicom.reading import FrameAttributes, numbers, tolerant, values
from coil2coil.formats.dicom.series_numbers import derived_number
from coil2coil.formats.dicom.uids import Uids
from coil2coil.series.series import Product, Provenance

STALE = (
    *("SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries", "LargestPixelValueInSeries"),
    *("IconImageSequence", "DigitalSignaturesSequence", "MACParametersSequence", "DataSetTrailingPadding"),
    *("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength"),
    *("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"),
)
CODES = {
    Product.DENOISED: ("113087", "Smoothing"),
    Product.RESIDUAL: ("113062", "Pixel by pixel subtraction"),
    Product.NOISE: ("113061", "Standard Deviation"),
}
NOISE_STEPS = 8
"""A noise map has this many stored values to each of the image's, since the noise may be only a few of those."""


def derive(
    source: Dataset, stored: np.ndarray, frames: set[int], product: Product, made: Provenance, uids: Uids
) -> bytes:
    """The file made from `source` with the pixels `stored`, of whose frames those in `frames` were changed."""
    with tolerant():
        dataset = explicit_little(source)
        for keyword in STALE:
            dataset.pop(keyword, None)
        text = f"{product.capitalize()}: {made}"
        _set(
            dataset,
            SOPInstanceUID=uids.instance,
            SeriesInstanceUID=uids.series,
            SeriesNumber=derived_number(source, product),
            SeriesDescription=series_description(source, product + f" {made.strength:.3g}" * (made.strength != 1)),
            DerivationDescription="; ".join([*values(source.get("DerivationDescription")), text])[-1024:],
            ContributingEquipmentSequence=[*dataset.get("ContributingEquipmentSequence", []), _equipment(text)],
        )
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            if source.get(keyword):
                setattr(dataset, keyword, uids.other(str(source.get(keyword))))
        if source.file_meta.TransferSyntaxUID in (uid.JPEGLSNearLossless, uid.JPEG2000):
            dataset.LossyImageCompression = source.get("LossyImageCompression") or "01"
        if dataset.get("PerFrameFunctionalGroupsSequence"):
            _derive_frames(dataset, source, product, frames, text)
        else:  # classic, or an Enhanced MR image that has lost its functional groups
            codes = [*dataset.get("DerivationCodeSequence", []), _code(*CODES[product])]
            _set(dataset, DerivationCodeSequence=codes, SourceImageSequence=[_source_image(source)])
        if dataset.SOPClassUID in ENHANCED:
            _derive_enhanced(dataset, source, "DERIVED" if len(frames) == n_frames(source) else "MIXED")
        else:
            dataset.ImageType = ["DERIVED", "SECONDARY", *_type_values(source.get("ImageType"))[2:]]
        if product is not Product.DENOISED:
            _fit_residual(dataset, stored)
        if product is Product.NOISE:
            _fit_noise(dataset, stored)
    return encode(dataset, stored)


def difference(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The signed difference of two stored arrays."""
    bits = max(16, 8 * before.itemsize)
    result = np.empty(before.shape, f"<i{bits // 8}")
    for plane, old, new in zip(result, before, after, strict=True):
        plane[:] = (old.astype(np.int64) - new).clip(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1)
    return result


def noise_steps(noise: np.ndarray, slope: float) -> np.ndarray:
    return np.rint(noise * (NOISE_STEPS / abs(slope))).clip(0, 2**15 - 1)


def _fit_noise(dataset: Dataset, stored: np.ndarray) -> None:
    """Give the finer steps their slope, and a window from zero."""
    groups = [*dataset.get("SharedFunctionalGroupsSequence", []), *dataset.get("PerFrameFunctionalGroupsSequence", [])]
    scalings = [item for group in groups for item in group.get("PixelValueTransformationSequence", [])] or [dataset]
    for place in scalings:
        slope = abs((*numbers(place.get("RescaleSlope")), 0)[0] or 1) / NOISE_STEPS
        _set(place, RescaleSlope=f"{slope:.8g}", RescaleIntercept=0, RescaleType=place.get("RescaleType") or "US")
    top = max(1, 1.2 * slope * float(stored.max()))
    for place in [item for group in groups for item in group.get("FrameVOILUTSequence", [])] or [dataset]:
        _set(place, WindowCenter=f"{top / 2:.6g}", WindowWidth=f"{top:.6g}")


def _fit_residual(dataset: Dataset, stored: np.ndarray) -> None:
    """Make the attributes fit a signed difference, windowed around zero."""
    bits = 8 * stored.itemsize
    slope = FrameAttributes(dataset, 0).numbers("PixelValueTransformationSequence", "RescaleSlope") or (1,)
    half_width = 4 * float(np.abs(stored).mean()) * abs(slope[0])
    _set(dataset, PixelRepresentation=1, BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1)
    groups = [*dataset.get("SharedFunctionalGroupsSequence", []), *dataset.get("PerFrameFunctionalGroupsSequence", [])]
    macros = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
    for place in [dataset, *groups, *(item for group in groups for macro in macros for item in group.get(macro, []))]:
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit", "RealWorldValueMappingSequence"):
            place.pop(keyword, None)
        if "RescaleIntercept" in place:
            place.RescaleIntercept = 0
        if "WindowCenter" in place or "VOILUTSequence" in place:
            _set(place, WindowCenter=0, WindowWidth=f"{max(2 * half_width, 2):.6g}")
            place.pop("WindowCenterWidthExplanation", None)
            place.pop("VOILUTSequence", None)


def _derive_frames(dataset: Dataset, source: Dataset, product: Product, frames: set[int], text: str) -> None:
    count = n_frames(source)
    for shared in dataset.get("SharedFunctionalGroupsSequence", []):
        shared.pop("DerivationImageSequence", None)
        if len(frames) < count and FRAME_TYPE in shared:  # frames now differ in type
            for group in dataset.PerFrameFunctionalGroupsSequence:
                group.setdefault(FRAME_TYPE, deepcopy(shared[FRAME_TYPE].value))
            del shared[FRAME_TYPE]
    for index, group in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        if index not in frames:
            _set(group, DerivationImageSequence=group.get("DerivationImageSequence", []))
            continue
        image = _source_image(source, **({"ReferencedFrameNumber": index + 1} if count > 1 else {}))
        code = _code(*CODES[product])
        derivation = _item(DerivationDescription=text, DerivationCodeSequence=[code], SourceImageSequence=[image])
        _set(group, DerivationImageSequence=[derivation])
        if (kind := FrameAttributes(dataset, index).item(FRAME_TYPE)) and kind.get("FrameType"):
            kind.FrameType = ["DERIVED", *_type_values(kind.FrameType)[1:]]
    series = _item(SeriesInstanceUID=source.get("SeriesInstanceUID"), ReferencedSOPSequence=[_reference(source)])
    evidence = _item(StudyInstanceUID=source.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    _set(dataset, SourceImageEvidenceSequence=[*dataset.get("SourceImageEvidenceSequence", []), evidence])


def _derive_enhanced(dataset: Dataset, source: Dataset, origin: str) -> None:
    flavour, contrast = [*_type_values(source.get("ImageType")), *["NONE"] * 4][2:4]
    dataset.ImageType = [origin, "PRIMARY", flavour, contrast]
    dataset.ContentQualification = "RESEARCH"


def _type_values(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def series_description(source: Dataset, suffix: str) -> str:
    """The source's description and the suffix, within 64 characters and, for readers that count those, 64 bytes."""
    encodings = convert_encodings(source.get("SpecificCharacterSet"))
    text = " ".join(map(str, values(source.get("SeriesDescription"))))[:64]
    while len(encode_string(f"{text} {suffix}", encodings)) > 64:
        text = text[:-1]
    return f"{text} {suffix}".strip()


@lru_cache(len(Product))
def _equipment(text: str) -> Dataset:
    """The version stands in the description, since dcm2niix takes a model or a version here for the scanner's."""
    item = _item(
        Manufacturer="coil2coil",
        ContributionDescription=text,
        PurposeOfReferenceCodeSequence=[_code("109102", "Processing Equipment")],
    )
    return pre_encoded(item)


def _reference(source: Dataset) -> Dataset:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)


def _source_image(source: Dataset, **more: Any) -> Dataset:
    purpose = _code("121322", "Source image for image processing operation")
    reference = _reference(source)
    return _set(reference, PurposeOfReferenceCodeSequence=[purpose], SpatialLocationsPreserved="YES", **more)


@cache
def _code(value: str, meaning: str) -> Dataset:
    return pre_encoded(_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning))


def _item(**attributes: Any) -> Dataset:
    item = _set(Dataset(), **attributes)
    item.set_original_encoding(False, True, default_encoding)  # or pydicom would look for values to convert
    item.is_undefined_length_sequence_item = True
    return item


def _set(dataset: Dataset, **attributes: Any) -> Dataset:
    """Set attributes by keyword.

    Sequences and their items end in a delimiter. MRtrix3 loses its place among the frames where several nested
    sequences of stated length end at one byte, as those of a derivation would.
    """
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
        if dataset[keyword].VR == "SQ":
            dataset[keyword].is_undefined_length = True
    return dataset
