"""Decoding a DICOM object's stored pixels, and converting them to real values and back."""

import hashlib
from dataclasses import dataclass

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels import pixel_array

from coil2coil.errors import InputError
from coil2coil.formats.dicom import jpeg
from coil2coil.formats.dicom.reading import DAMAGED, first_integer, numbers, reporting_damage
from coil2coil.formats.dicom.slices import Rescale

UNCOMPRESSED = {uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian}
UNCOMPRESSED |= {uid.DeflatedExplicitVRLittleEndian}  # once it has been read
JPEG = {uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless}
JPEG |= {uid.JPEG2000Lossless, uid.JPEG2000}
READABLE = UNCOMPRESSED | JPEG | {uid.RLELossless}
MAX_PADDING_BYTES = 128
"""So many zeros may follow the pixels. Anything more means that the header does not describe them."""
MIN_COMPRESSED_FRAME_BYTES = 16
"""A lower bound on an encapsulated frame, whose item header alone takes 8 bytes (DICOM PS3.5, A.4)."""
MAX_FRAMES = 2**18
MAX_BYTES = 2**32 - 2
"""The longest even length that the 32-bit length field of uncompressed pixel data can state."""


def check_encoding(syntax: uid.UID) -> None:
    """Refuse a transfer syntax that cannot be decoded."""
    if syntax not in READABLE:
        raise InputError(f"its encoding, {syntax.name}, is not supported; export it uncompressed")


def n_frames(dataset: Dataset) -> int:
    """Return NumberOfFrames, or 1 if it is missing or zero."""
    return first_integer(dataset.get("NumberOfFrames")) or 1


def n_pixel_bytes(dataset: Dataset) -> int:
    """Return the size of the pixel data that a header describes, uncompressed."""
    return dataset.Rows * dataset.Columns * n_frames(dataset) * dataset.BitsAllocated // 8


def check_frame_count(dataset: Dataset, room: float) -> None:
    """Refuse a number of frames that is past the limits, needs over `room` bytes, or contradicts the header."""
    count, n_bytes = n_frames(dataset), n_pixel_bytes(dataset)
    if n_bytes > MAX_BYTES or count > MAX_FRAMES:
        raise InputError(f"it is over the limit of {MAX_FRAMES} frames or 4 GiB in a file; export it as several files")
    is_uncompressed = dataset.file_meta.TransferSyntaxUID in UNCOMPRESSED
    min_bytes = n_bytes if is_uncompressed else MIN_COMPRESSED_FRAME_BYTES * count
    n_frame_groups = len(dataset.get("PerFrameFunctionalGroupsSequence") or [])
    if min_bytes > room or n_frame_groups not in (0, count):
        raise InputError(DAMAGED)


def _check_packing(dataset: Dataset) -> None:
    """Refuse pixels that are not whole bytes aligned at bit 0, or uncompressed data that outrun their header."""
    if dataset.BitsAllocated not in (8, 16, 32) or dataset.get("HighBit") not in (None, dataset.BitsStored - 1):
        raise InputError("its pixels are packed in a way that DICOM does not allow for MR; export it again")
    if dataset.file_meta.TransferSyntaxUID in UNCOMPRESSED:
        extra = dataset.PixelData[n_pixel_bytes(dataset) :]
        if len(extra) > MAX_PADDING_BYTES or any(extra[1:]):  # the byte that makes the length even may be anything
            raise InputError("it holds more pixels than its header describes, so it is damaged; export it again")


@dataclass
class Pixels:
    """A file's attributes, and its stored values as (n_frames, rows, columns)."""

    dataset: Dataset
    stored: np.ndarray

    @classmethod
    def decode(cls, dataset: Dataset) -> "Pixels":
        """Decode the pixels, and remove the encoded ones from `dataset` to free their memory."""
        with reporting_damage():
            _check_packing(dataset)
            stored = jpeg.decode(dataset) if dataset.file_meta.TransferSyntaxUID in JPEG else pixel_array(dataset)
            del dataset.PixelData
            dtype = f"<{'i' if dataset.PixelRepresentation else 'u'}{dataset.BitsAllocated // 8}"
            shape = (n_frames(dataset), dataset.Rows, dataset.Columns)
            return cls(dataset, stored.astype(dtype, copy=False).reshape(shape))

    def hashed_values(self) -> list[object]:
        """Return a hash of the pixels with their type, bit depth and padding, the same in any transfer syntax."""
        with reporting_damage():
            content = hashlib.sha256(np.ascontiguousarray(self.stored).data).hexdigest()
            return [content, self.stored.dtype.str, int(self.dataset.BitsStored), self._padding_range()]

    def to_real(self, stored: np.ndarray, rescale: Rescale) -> np.ndarray:
        """Convert some of the stored pixels to real values, as float32, with NaN where they are padding."""
        values = (stored * rescale.slope + rescale.intercept).astype(np.float32)
        values[self._is_padding(stored)] = np.nan
        return values

    def add_real_change(self, stored: np.ndarray, change: np.ndarray, rescale: Rescale) -> np.ndarray:
        """Return stored pixels after a change of their real values: round(stored + change / slope).

        The result is clipped to the bit depth. A real pixel that would take a padding value stops just short of it.

        Args:
            stored: Some of the stored pixels, (rows, columns).
            change: Denoised minus noisy real values, of the same shape. NaN counts as no change.
        """
        bits = self.dataset.BitsStored
        lowest = -(2 ** (bits - 1)) if self.dataset.PixelRepresentation else 0
        result = np.rint(stored + np.nan_to_num(change).astype(np.float64) / rescale.slope)
        result = result.clip(lowest, lowest + 2**bits - 1)
        if padding := self._padding_range():
            became_padding = self._is_padding(result) & ~self._is_padding(stored)
            was_below = stored[became_padding] < padding[0]
            result[became_padding] = np.where(was_below, padding[0] - 1, padding[-1] + 1)
        return result.astype(stored.dtype)

    def _padding_range(self) -> list[int]:
        """Return the padding value, or the two ends of its range, or nothing (DICOM PS3.3, C.7.5.1.1.2).

        Writers mix up the types US and SS for these attributes, so the sign of the pixels decides how they are read.
        """
        ends = numbers(self.dataset.get("PixelPaddingValue"))
        if ends:
            ends += numbers(self.dataset.get("PixelPaddingRangeLimit"))
        dtype = np.int16 if self.dataset.PixelRepresentation else np.uint16
        return sorted(np.array(ends, int).astype(dtype).tolist())

    def _is_padding(self, stored: np.ndarray) -> np.ndarray:
        padding = self._padding_range()
        return (stored >= padding[0]) & (stored <= padding[-1]) if padding else np.zeros(stored.shape, bool)
