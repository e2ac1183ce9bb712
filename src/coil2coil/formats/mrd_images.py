"""Converting the images of an MRD (ISMRMRD) stream to `Series`, and results back to such images.

An image here is an `ismrmrd.Image`, whose `data` is (n_channels, n_slices, rows, columns).
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import ismrmrd
import numpy as np

from coil2coil.formats.classify.values import finding_from_values
from coil2coil.formats.classify.vendors import DEEP_RESOLVE_TERMS, kind_from_type
from coil2coil.formats.mrd_protocol import Message
from coil2coil.formats.volumes.volume_file import to_stored
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.series import Provenance, Result, Series, Volume
from coil2coil.series.stacking import SAME_POSITION, find_gaps, split_at

IMAGE_TYPES = (0, ismrmrd.IMTYPE_MAGNITUDE, ismrmrd.IMTYPE_COMPLEX)  # 0 is a header that does not say
COUNTERS = ("repetition", "set", "phase", "average", "contrast")
"""The header fields that tell the volumes of a series apart."""
HISTORY = "ImageProcessingHistory"
DEFAULT_BITS_STORED = 12
"""Siemens' scanners expect integer images within this many bits, unless the XML header states BitsStored."""
POSITION_DECIMALS, GEOMETRY_DECIMALS = 1, 2
"""Stacks on one grid agree to so many decimals in their positions, and in their directions and fields of view."""

Denoise = Callable[[Series], Iterable[Result]]


def decode_image(message: Message[bytes]) -> Any:
    """Make an image from an IMAGE message."""
    header = ismrmrd.ImageHeader.from_buffer_copy(message.header)
    header.attribute_string_len = len(message.text)
    image = ismrmrd.Image(header, message.text.decode())
    image.data[:] = np.frombuffer(message.samples, image.data.dtype).reshape(image.data.shape)
    return image


def denoise_images(images: Sequence[Any], denoise: Denoise, provenance: Provenance, bits: int | None) -> None:
    """Denoise images in place, each channel on its own. Any that is no magnitude or complex image keeps its pixels.

    Args:
        bits: The BitsStored of the stream's XML header, if it states one.
    """
    metas = {id(image): _read_meta(image) for image in images}
    groups = defaultdict(list)
    for stack in _stacks([image for image in images if _needs_denoising(image, metas[id(image)])]):
        ends = np.round([stack[0].position[:], stack[-1].position[:]], POSITION_DECIMALS)
        groups[_layout_key(stack[0]), len(stack), tuple(ends.flat)].append(stack)
    for group in groups.values():
        for channel in range(group[0][0].channels):
            series = _series(group, channel)
            for stack, volume, result in zip(group, series.volumes, list(denoise(series)), strict=True):
                for image, values in zip(stack, np.split(result.image, len(stack)), strict=True):
                    if not volume.skip_reason:
                        image.data[channel] = _stored(values, image.data[channel], bits)
                        _record_denoising(metas[id(image)], provenance)
    for image in images:
        _write_meta(image, metas[id(image)])


def to_images(
    series: Series, results: Iterable[Result], first_readouts: Sequence[bytes], provenance: Provenance, bits: int | None
) -> Iterator[Any]:
    """Yield one MRD image for each slice of a reconstruction from raw data.

    Args:
        first_readouts: The header of each volume's first readout. Its images take their counters (contrast, cardiac
            phase, repetition and set) and their time stamps from it.
        bits: If given, the images are integers, and all share the one scale that fills so many bits.
    """
    acquisitions = [ismrmrd.Acquisition(ismrmrd.AcquisitionHeader.from_buffer_copy(one)) for one in first_readouts]
    volumes = [result.image for result in results]
    scale = 1.0
    if bits:
        largest = max(np.abs(volume).max() for volume in volumes)
        scale = (2**bits - 1) / (largest or 1)
    for number, (volume, index) in enumerate(np.ndindex(len(volumes), series.shape[0]), 1):
        plane = volumes[volume][index]
        values = to_stored(scale * np.abs(plane), np.dtype("i2" if bits < 16 else "u2")) if bits else plane
        image = ismrmrd.Image.from_array(values[None, None], acquisition=acquisitions[volume], transpose=False)
        image.image_type = ismrmrd.IMTYPE_COMPLEX if np.iscomplexobj(values) else ismrmrd.IMTYPE_MAGNITUDE
        image.image_index, image.slice = number, index
        _set_geometry(image, series, index)
        meta = ismrmrd.Meta({"DataRole": "Image", "Coil2CoilScale": f"{scale:.9g}"})
        _record_denoising(meta, provenance)
        _write_meta(image, meta)
        yield image


def _set_geometry(image: Any, series: Series, slice_index: int) -> None:
    """Give an image the field of view and, if that is known, the position of one slice of a series.

    MRD states directions in LPS, and the position as that of the slice's centre.
    """
    if series.steps is None:
        return
    _, n_rows, n_columns = series.shape
    voxel_size = np.linalg.norm(series.steps, axis=0)
    image.field_of_view = tuple(voxel_size * (n_columns, n_rows, 1))
    if series.origin is not None:
        steps = LPS_TO_RAS @ series.steps
        image.read_dir, image.phase_dir, image.slice_dir = map(tuple, (steps / voxel_size).T)
        centre = (n_columns // 2, n_rows // 2, slice_index)
        image.position = tuple(LPS_TO_RAS @ series.origin + steps @ centre)


def _read_meta(image: Any) -> Any:
    """Parse an image's meta attributes."""
    text = image.attribute_string.strip("\0")
    return ismrmrd.Meta.deserialize(text) if text else ismrmrd.Meta()


def _meta_values(meta: Any, key: str) -> list[str]:
    """Return the values of a meta attribute as a list of strings, however many it has."""
    value = meta.get(key) or []
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


def _meta_terms(meta: Any, key: str) -> list[str]:
    """Return an attribute's values in upper case, also where a client has joined them into one string.

    Clients join them with DICOM's backslashes, with commas, or as Python prints a list. A term may hold a space, as
    "PHASE MAP" does, so spaces divide a string only if one follows an image type's first value.
    """
    terms: list[str] = []
    for value in map(str.upper, _meta_values(meta, key)):
        is_spaced = re.match(r"\s*(ORIGINAL|DERIVED|MIXED) +\w", value)
        terms += value.split() if is_spaced else re.split(r"[\\,;|'\"\[\]]", value)
    return [term.strip() for term in terms if term.strip()]


def _needs_denoising(image: Any, meta: Any) -> bool:
    """Whether this is a magnitude or complex image that neither coil2coil nor the scanner has denoised."""
    is_ours = any(step.startswith("COIL2COIL") for step in _meta_terms(meta, HISTORY))
    terms = [term for key in ("ImageType", "ImageTypeValue3", "ImageTypeValue4") for term in _meta_terms(meta, key)]
    is_other = kind_from_type(terms) or DEEP_RESOLVE_TERMS.intersection(terms)
    return image.image_type in IMAGE_TYPES and bool(image.data.size) and not (is_ours or is_other)


def _layout_key(image: Any) -> tuple[Any, ...]:
    """Return a key that is equal for the images of one series that have one shape, type and orientation."""
    geometry = np.round([image.read_dir[:], image.phase_dir[:], image.field_of_view[:]], GEOMETRY_DECIMALS)
    return image.image_series_index, image.data.shape, image.data.dtype, tuple(geometry.flat)


def _stacks(images: Sequence[Any]) -> Iterator[list[Any]]:
    """Sort images into runs of evenly spaced slices of one volume.

    A 3D image is a stack in itself. So is each image of a volume in which two lie at one position.
    """
    volumes = defaultdict(list)
    for image in images:
        counters = tuple(getattr(image, counter) for counter in COUNTERS)
        volumes[_layout_key(image), counters].append(image)
    for members in volumes.values():
        normal = np.cross(members[0].read_dir[:], members[0].phase_dir[:])
        members.sort(key=lambda image: normal @ image.position[:])
        steps = np.diff([normal @ image.position[:] for image in members])
        _, n_slices, _, _ = members[0].data.shape
        if n_slices > 1 or not (steps > SAME_POSITION).all():
            yield from ([image] for image in members)
        else:
            yield from split_at(members, find_gaps(steps))


def _series(group: list[list[Any]], channel: int) -> Series:
    """Make a series of one channel from stacks on one grid. Volumes of no stated type are judged by their values."""
    first, last = group[0][0], group[0][-1]
    dtype = np.complex64 if np.iscomplexobj(first.data) else np.float32
    volumes = [np.concatenate([image.data[channel] for image in stack], dtype=dtype) for stack in group]
    _, n_slices, n_rows, n_columns = first.data.shape
    sizes = np.divide(first.field_of_view[:], (n_columns, n_rows, n_slices))
    steps = np.column_stack([first.read_dir[:], first.phase_dir[:], first.slice_dir[:]]) * sizes
    if last is not first:
        steps[:, 2] = np.subtract(last.position[:], first.position[:]) / (len(group[0]) - 1)
    findings = [None if first.image_type else finding_from_values(volume) for volume in volumes]
    descriptions = [Volume(skip_reason=str(finding) if finding else None) for finding in findings]
    return Series(volumes[0].shape, descriptions, volumes.__getitem__, LPS_TO_RAS @ steps, dtype is np.complex64)


def _stored(values: np.ndarray, source: np.ndarray, bits: int | None) -> np.ndarray:
    """Convert denoised values to the source's type. Integers stay within `bits`, unless the source exceeds that."""
    if source.dtype.kind in "iu":
        values = np.minimum(values, max(2 ** (bits or DEFAULT_BITS_STORED) - 1, source.max()))
    return to_stored(values, source.dtype)


def _record_denoising(meta: Any, provenance: Provenance) -> None:
    """Note in an image's meta attributes that coil2coil has denoised it, and how."""
    meta[HISTORY] = list(dict.fromkeys([*_meta_values(meta, HISTORY), "COIL2COIL"]))
    meta["SequenceDescriptionAdditional"] = meta.get("SequenceDescriptionAdditional") or "denoised"
    meta["Coil2Coil"] = str(provenance)


def _write_meta(image: Any, meta: Any) -> None:
    """Store the meta attributes in an image, and tell the scanner to keep the image's geometry as it is."""
    meta["Keep_image_geometry"] = 1
    image.attribute_string = meta.serialize()
