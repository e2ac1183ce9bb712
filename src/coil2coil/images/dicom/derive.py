"""Turning a source's attributes into those of an image in a derived series."""

import hashlib
import uuid
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.charset import convert_encodings, encode_string
from pydicom.dataset import Dataset

from coil2coil import __version__
from coil2coil.errors import InputError
from coil2coil.images.dicom.encoding import explicit_little
from coil2coil.images.dicom.header import series_key
from coil2coil.images.dicom.kinds import ENHANCED, FRAME_TYPE
from coil2coil.images.dicom.pixels import n_frames
from coil2coil.images.dicom.reading import FrameAttributes, numbers, tolerant, values

SERIES_NUMBERS = 100_000  # from here on, dcm2niix splits a Philips diffusion series by b-value
STALE = (
    *("SmallestImagePixelValue", "LargestImagePixelValue", "SmallestPixelValueInSeries", "LargestPixelValueInSeries"),
    *("IconImageSequence", "DigitalSignaturesSequence", "MACParametersSequence", "DataSetTrailingPadding"),
    *("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "EncapsulatedPixelDataValueTotalLength"),
    *("InstanceCreationDate", "InstanceCreationTime", "InstanceCreatorUID"),
)


@dataclass(frozen=True)
class Product:
    """A kind of derived series."""

    suffix: str
    number_offset: int  # beyond the series numbers that scanners use
    code: tuple[str, str]


DENOISED = Product("denoised", 50_000, ("113087", "Smoothing"))
RESIDUAL = Product("residual", 60_000, ("113062", "Pixel by pixel subtraction"))


def derive(source: Dataset, product: Product, frames: set[int], settings: str, fingerprint: str) -> Dataset:
    """The attributes of the image made from `source`, of whose frames those in `frames` were changed.

    UIDs follow from the source and the settings, so a second run continues the series that the first began.
    """
    with tolerant():
        dataset = explicit_little(source)
        for keyword in STALE:
            dataset.pop(keyword, None)
        text = f"{product.suffix.capitalize()}: {settings}"
        _set(
            dataset,
            SOPInstanceUID=_uid(product, fingerprint),
            SeriesInstanceUID=_uid(product, settings, *series_key(source)),
            SeriesNumber=(int((*numbers(source.get("SeriesNumber")), 0)[0]) + product.number_offset) % SERIES_NUMBERS,
            SeriesDescription=_description(source, product.suffix),
            DerivationDescription="; ".join([*values(source.get("DerivationDescription")), text])[-1024:],
            ContributingEquipmentSequence=[*dataset.get("ContributingEquipmentSequence", []), _equipment(text)],
        )
        for keyword in ("ConcatenationUID", "SOPInstanceUIDOfConcatenationSource"):
            if source.get(keyword):
                setattr(dataset, keyword, _uid(product, settings, source.get(keyword)))
        if source.file_meta.TransferSyntaxUID in (uid.JPEGLSNearLossless, uid.JPEG2000):
            dataset.LossyImageCompression = source.get("LossyImageCompression") or "01"
        if dataset.get("PerFrameFunctionalGroupsSequence"):
            _derive_frames(dataset, source, product, frames, text)
        else:  # classic, or an Enhanced MR image that has lost its functional groups
            dataset.DerivationCodeSequence = [*dataset.get("DerivationCodeSequence", []), _code(*product.code)]
            dataset.SourceImageSequence = [_source_image(source)]
        if dataset.SOPClassUID in ENHANCED:
            _derive_enhanced(dataset, source, "DERIVED" if len(frames) == n_frames(source) else "MIXED")
        else:
            dataset.ImageType = ["DERIVED", "SECONDARY", *_type_values(source.get("ImageType"))[2:]]
    return dataset


def as_residual(dataset: Dataset, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The signed difference of two stored arrays; the derived `dataset` is made to fit it, windowed around zero."""
    bits = max(16, dataset.BitsAllocated)
    difference = np.empty(before.shape, f"<i{bits // 8}")
    for plane, old, new in zip(difference, before, after, strict=True):
        plane[:] = (old.astype(np.int64) - new).clip(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1)
    slope = FrameAttributes(dataset, 0).numbers("PixelValueTransformationSequence", "RescaleSlope") or (1,)
    half_width = 4 * float(np.abs(difference).mean()) * abs(slope[0])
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
    return difference


def is_done(path: Path, product: Product, fingerprint: str) -> bool:
    """Whether `path` is the whole of what `derive` makes with this fingerprint."""
    try:
        with tolerant():
            dataset = pydicom.dcmread(path, specific_tags=["SOPInstanceUID", "PixelData"])
            pixels: Any = dataset.get_item("PixelData")
            return bool(dataset.SOPInstanceUID == _uid(product, fingerprint) and len(pixels.value) == pixels.length)
    except (InputError, OSError):
        return False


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
            group.setdefault("DerivationImageSequence", [])
            continue
        image = _source_image(source, **({"ReferencedFrameNumber": index + 1} if count > 1 else {}))
        code = _code(*product.code)
        derivation = _item(DerivationDescription=text, DerivationCodeSequence=[code], SourceImageSequence=[image])
        group.DerivationImageSequence = [derivation]
        if (kind := FrameAttributes(dataset, index).item(FRAME_TYPE)) and kind.get("FrameType"):
            kind.FrameType = ["DERIVED", *_type_values(kind.FrameType)[1:]]
    series = _item(SeriesInstanceUID=source.get("SeriesInstanceUID"), ReferencedSOPSequence=[_reference(source)])
    evidence = _item(StudyInstanceUID=source.get("StudyInstanceUID"), ReferencedSeriesSequence=[series])
    dataset.SourceImageEvidenceSequence = [*dataset.get("SourceImageEvidenceSequence", []), evidence]


def _derive_enhanced(dataset: Dataset, source: Dataset, origin: str) -> None:
    flavour, contrast = [*_type_values(source.get("ImageType")), *["NONE"] * 4][2:4]
    dataset.ImageType = [origin, "PRIMARY", flavour, contrast]
    dataset.ContentQualification = "RESEARCH"


def _type_values(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or [])


def _description(source: Dataset, suffix: str) -> str:
    """The source's description and the suffix, within 64 characters and, for readers that count those, 64 bytes."""
    encodings = convert_encodings(source.get("SpecificCharacterSet"))
    text = " ".join(map(str, values(source.get("SeriesDescription"))))[:64]
    while len(encode_string(f"{text} {suffix}", encodings)) > 64:
        text = text[:-1]
    return f"{text} {suffix}".strip()


def _equipment(text: str) -> Dataset:
    return _item(
        Manufacturer="coil2coil",
        ManufacturerModelName="coil2coil",
        SoftwareVersions=__version__,
        ContributionDescription=text,
        PurposeOfReferenceCodeSequence=[_code("109102", "Processing Equipment")],
    )


def _reference(source: Dataset) -> Dataset:
    return _item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)


def _source_image(source: Dataset, **more: Any) -> Dataset:
    purpose = _code("121322", "Source image for image processing operation")
    reference = _reference(source)
    return _set(reference, PurposeOfReferenceCodeSequence=[purpose], SpatialLocationsPreserved="YES", **more)


def _code(value: str, meaning: str) -> Dataset:
    return _item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _uid(product: Product, *parts: str) -> str:
    digest = hashlib.sha256("\0".join([product.suffix, *parts]).encode()).digest()
    return f"2.25.{uuid.UUID(bytes=digest[:16], version=5).int}"


def _item(**attributes: Any) -> Dataset:
    return _set(Dataset(), **attributes)


def _set(dataset: Dataset, **attributes: Any) -> Dataset:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset
