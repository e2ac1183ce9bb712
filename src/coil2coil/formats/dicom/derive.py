"""Making a derived DICOM image from its source, so that a PACS files it as a new series beside the original.

The output keeps the patient, the study, the geometry, the acquisition parameters and every private attribute. It gets
new UIDs, and records its derivation as DICOM PS3.3 prescribes in C.12.4 (classic) and C.7.6.16.2.6 (multi-frame).
"""

from copy import deepcopy
from functools import cache, lru_cache
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.charset import convert_encodings, default_encoding, encode_string
from pydicom.dataset import Dataset

from coil2coil.formats.dicom.classification import ENHANCED, FRAME_TYPE
from coil2coil.formats.dicom.encoding import encode, explicit_little, pre_encoded
from coil2coil.formats.dicom.pixels import n_frames
from coil2coil.formats.dicom.reading import FrameAttributes, first_number, reporting_damage, values
from coil2coil.formats.dicom.series_numbers import derived_number
from coil2coil.formats.dicom.uids import Uids
from coil2coil.series.series import Product, Provenance

STALE_KEYWORDS = (
    *("SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries", "LargestPixelValueInSeries"),
    *("IconImageSequence", "DigitalSignaturesSequence", "MACParametersSequence", "DataSetTrailingPadding"),
    *("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength"),
    *("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"),
)
"""Attributes that describe the source's pixels, encoding or creation, and would be false of the output."""
DERIVATION_CODES = {
    Product.DENOISED: ("113087", "Smoothing"),
    Product.RESIDUAL: ("113062", "Pixel by pixel subtraction"),
    Product.NOISE: ("113061", "Standard Deviation"),
}
"""The code value and meaning for each product, from context group 7203, "Image Derivation" (DICOM PS3.16)."""
MAX_LONG_STRING, MAX_SHORT_TEXT = 64, 1024
"""The most characters in a value of the types LO and ST (DICOM PS3.5, table 6.2-1)."""
NOISE_WINDOW_HEADROOM = 1.2
"""A noise map's display window runs from zero to this many times its largest value."""
RESIDUAL_WINDOW_HALF_WIDTH = 4
"""A residual's window reaches this many mean absolute values to either side of zero: 3.2 σ of Gaussian noise."""
NOISE_STEPS = 8
"""A noise map has this many stored values to each of the image's, since the noise may be only a few of those."""


def derive(
    source: Dataset, stored: np.ndarray, frames: set[int], product: Product, provenance: Provenance, uids: Uids
) -> bytes:
    """Encode a derived image as the bytes of a DICOM file.

    Args:
        source: The source's attributes, without its pixel data. They are not changed.
        stored: The output's stored values, (n_frames, rows, columns).
        frames: The indices of the frames that were denoised. The others pass through, and keep their frame type.
        product: What the pixels show.
    """
    with reporting_damage():
        dataset = explicit_little(source)
        for keyword in STALE_KEYWORDS:
            dataset.pop(keyword, None)
        text = f"{product.capitalize()}: {provenance}"
        suffix = product if provenance.strength == 1 else f"{product} {provenance.strength:.3g}"
        derivations = "; ".join([*values(source.get("DerivationDescription")), text])
        _set(
            dataset,
            SOPInstanceUID=uids.instance,
            SeriesInstanceUID=uids.series,
            SeriesNumber=derived_number(source, product),
            SeriesDescription=series_description(source, suffix),
            DerivationDescription=derivations[-MAX_SHORT_TEXT:],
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
            codes = [*dataset.get("DerivationCodeSequence", []), _code(*DERIVATION_CODES[product])]
            _set(dataset, DerivationCodeSequence=codes, SourceImageSequence=[_source_image(source)])
        if dataset.SOPClassUID in ENHANCED:
            _derive_enhanced(dataset, source, "DERIVED" if len(frames) == n_frames(source) else "MIXED")
        else:
            dataset.ImageType = ["DERIVED", "SECONDARY", *_type_values(source.get("ImageType"))[2:]]
        if product is not Product.DENOISED:
            _fit_residual(dataset, stored)
        if product is Product.NOISE:
            _describe_noise_map(dataset, stored)
    return encode(dataset, stored)


def stored_residual(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return before − after for two arrays of stored values, as signed integers of at least 16 bits."""
    bits = max(16, 8 * before.itemsize)
    largest = 2 ** (bits - 1) - 1
    result = np.empty(before.shape, f"<i{bits // 8}")
    for plane, old, new in zip(result, before, after, strict=True):
        plane[:] = (old.astype(np.int64) - new).clip(-largest, largest)
    return result


def stored_noise(noise: np.ndarray, slope: float) -> np.ndarray:
    """Convert σ in real units to a noise map's stored values, round(NOISE_STEPS · σ / |slope|)."""
    return np.rint(noise * (NOISE_STEPS / abs(slope))).clip(0, np.iinfo(np.int16).max)


def _describe_noise_map(dataset: Dataset, stored: np.ndarray) -> None:
    """Give a noise map the rescale slope of its finer steps, and a display window that starts at zero."""
    for place in _macro_items(dataset, "PixelValueTransformationSequence") or [dataset]:
        slope = abs(first_number(place.get("RescaleSlope")) or 1) / NOISE_STEPS
        _set(place, RescaleSlope=f"{slope:.8g}", RescaleIntercept=0, RescaleType=place.get("RescaleType") or "US")
    top = max(1, NOISE_WINDOW_HEADROOM * slope * float(stored.max()))
    for place in _macro_items(dataset, "FrameVOILUTSequence") or [dataset]:
        _set(place, WindowCenter=f"{top / 2:.6g}", WindowWidth=f"{top:.6g}")


def _fit_residual(dataset: Dataset, stored: np.ndarray) -> None:
    """Make the attributes describe a signed difference, with no intercept or padding and a window around zero."""
    bits = 8 * stored.itemsize
    slope = FrameAttributes(dataset, 0).numbers("PixelValueTransformationSequence", "RescaleSlope") or (1,)
    half_width = RESIDUAL_WINDOW_HALF_WIDTH * float(np.abs(stored).mean()) * abs(slope[0])
    _set(dataset, PixelRepresentation=1, BitsAllocated=bits, BitsStored=bits, HighBit=bits - 1)
    rescales = _macro_items(dataset, "PixelValueTransformationSequence")
    windows = _macro_items(dataset, "FrameVOILUTSequence")
    for place in [dataset, *_functional_groups(dataset), *rescales, *windows]:
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit", "RealWorldValueMappingSequence"):
            place.pop(keyword, None)
        if "RescaleIntercept" in place:
            place.RescaleIntercept = 0
        if "WindowCenter" in place or "VOILUTSequence" in place:
            _set(place, WindowCenter=0, WindowWidth=f"{max(2 * half_width, 2):.6g}")
            place.pop("WindowCenterWidthExplanation", None)
            place.pop("VOILUTSequence", None)


def _functional_groups(dataset: Dataset) -> list[Dataset]:
    """Return the shared and the per-frame functional groups. A classic image has none."""
    return [*dataset.get("SharedFunctionalGroupsSequence", []), *dataset.get("PerFrameFunctionalGroupsSequence", [])]


def _macro_items(dataset: Dataset, macro: str) -> list[Dataset]:
    """Return the items of one functional group macro, from all the groups that have it."""
    return [item for group in _functional_groups(dataset) for item in group.get(macro, [])]


def _derive_frames(dataset: Dataset, source: Dataset, product: Product, frames: set[int], text: str) -> None:
    """Record the derivation of each frame in `frames` in its functional groups, and set its type to DERIVED."""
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
        image = _source_image(source)
        if count > 1:
            image.ReferencedFrameNumber = index + 1
        code = _code(*DERIVATION_CODES[product])
        derivation = _item(DerivationDescription=text, DerivationCodeSequence=[code], SourceImageSequence=[image])
        _set(group, DerivationImageSequence=[derivation])
        type_item = FrameAttributes(dataset, index).item(FRAME_TYPE)
        if type_item and type_item.get("FrameType"):
            type_item.FrameType = ["DERIVED", *_type_values(type_item.FrameType)[1:]]
    series = _item(SeriesInstanceUID=source.get("SeriesInstanceUID"), ReferencedSOPSequence=[_reference(source)])
    evidence = _item(StudyInstanceUID=source.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    _set(dataset, SourceImageEvidenceSequence=[*dataset.get("SourceImageEvidenceSequence", []), evidence])


def _derive_enhanced(dataset: Dataset, source: Dataset, origin: str) -> None:
    """Set the ImageType of an Enhanced MR image, which has exactly four values (DICOM PS3.3, C.8.16.1).

    Args:
        origin: The first value, which is DERIVED, or MIXED if some frames passed through.
    """
    padded_type = _type_values(source.get("ImageType")) + ["NONE"] * 4
    _, _, flavour, pixel_contrast = padded_type[:4]
    dataset.ImageType = [origin, "PRIMARY", flavour, pixel_contrast]
    dataset.ContentQualification = "RESEARCH"


def _type_values(value: Any) -> list[str]:
    """Return the values of an ImageType or FrameType as a list, with any empty ones in their places."""
    return [value] if isinstance(value, str) else list(value or [])


def series_description(source: Dataset, suffix: str) -> str:
    """Append a suffix to the source's SeriesDescription, which is cut to keep the whole within 64 characters.

    The whole is also kept within 64 bytes, since some readers count those.
    """
    encodings = convert_encodings(source.get("SpecificCharacterSet"))
    text = " ".join(map(str, values(source.get("SeriesDescription"))))[:MAX_LONG_STRING]
    while len(encode_string(f"{text} {suffix}", encodings)) > MAX_LONG_STRING:
        text = text[:-1]
    return f"{text} {suffix}".strip()


@lru_cache(len(Product))
def _equipment(text: str) -> Dataset:
    """Make the ContributingEquipmentSequence item that names coil2coil.

    The version stands in its description, because dcm2niix would take a model or version attribute for the scanner's.
    """
    item = _item(
        Manufacturer="coil2coil",
        ContributionDescription=text,
        PurposeOfReferenceCodeSequence=[_code("109102", "Processing Equipment")],
    )
    return pre_encoded(item)


def _reference(source: Dataset) -> Dataset:
    """Make a sequence item that refers to the source by its SOP class and instance."""
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)


def _source_image(source: Dataset) -> Dataset:
    """Make the SourceImageSequence item, which says that the output lies on the same grid as its source."""
    purpose = _code("121322", "Source image for image processing operation")
    reference = _reference(source)
    return _set(reference, PurposeOfReferenceCodeSequence=[purpose], SpatialLocationsPreserved="YES")


@cache
def _code(value: str, meaning: str) -> Dataset:
    """Make a code sequence item in DICOM's own coding scheme."""
    return pre_encoded(_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning))


def _item(**attributes: Any) -> Dataset:
    """Make a sequence item from attributes by keyword, ready to be written as Explicit VR Little Endian."""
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
