"""A file's stored pixels, and their conversion to real values and back."""

import hashlib
from dataclasses import dataclass
from math import prod

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.pixels import pixel_array

from coil2coil.errors import InputError
from coil2coil.formats.dicom import jpeg
from coil2coil.formats.dicom.reading import DAMAGED, numbers, tolerant

UNCOMPRESSED = {uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian}
UNCOMPRESSED |= {uid.DeflatedExplicitVRLittleEndian}  # once it has been read
JPEG = {uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEGLSNearLossless}
JPEG |= {uid.JPEG2000Lossless, uid.JPEG2000}
READABLE = UNCOMPRESSED | JPEG | {uid.RLELossless}
MAX_PADDING = 128  # zeros after the pixels
MAX_FRAMES = 2**18
MAX_BYTES = 2**32 - 2  # of uncompressed pixel data in one file


def check_encoding(syntax: uid.UID) -> None:
    if syntax not in READABLE:
        raise InputError(f"its encoding, {syntax.name}, is not supported; export it uncompressed")


def n_frames(dataset: Dataset) -> int:
    return int((*numbers(dataset.get("NumberOfFrames")), 1)[0]) or 1


def check_frame_count(dataset: Dataset, room: float) -> None:
    """Refuse a number of frames that `room` bytes cannot hold."""
    n_bytes = dataset.Rows * dataset.Columns * n_frames(dataset) * dataset.BitsAllocated // 8
    if n_bytes > MAX_BYTES or n_frames(dataset) > MAX_FRAMES:
        raise InputError(f"it is over the limit of {MAX_FRAMES} frames or 4 GiB in a file; export it as several files")
    least = n_bytes if dataset.file_meta.TransferSyntaxUID in UNCOMPRESSED else 16 * n_frames(dataset)
    if least > room or len(dataset.get("PerFrameFunctionalGroupsSequence") or []) not in (0, n_frames(dataset)):
        raise InputError(DAMAGED)


@dataclass
class Pixels:
    """A file's attributes, and its stored values as (n_frames, rows, columns)."""

    dataset: Dataset
    stored: np.ndarray

    @classmethod
    def take(cls, dataset: Dataset) -> "Pixels":
        """Decode the pixels, and remove them from `dataset`."""
        with tolerant():
            if dataset.BitsAllocated not in (8, 16, 32) or dataset.get("HighBit") not in (None, dataset.BitsStored - 1):
                raise InputError("its pixels are packed in a way that DICOM does not allow for MR; export it again")
            shape = (n_frames(dataset), dataset.Rows, dataset.Columns)
            if dataset.file_meta.TransferSyntaxUID in UNCOMPRESSED:
                extra = dataset.PixelData[prod(shape) * dataset.BitsAllocated // 8 :]
                if len(extra) > MAX_PADDING or any(extra[1:]):
                    raise InputError(
                        "it holds more pixels than its header describes, so it is damaged; export it again"
                    )
            stored = jpeg.decode(dataset) if dataset.file_meta.TransferSyntaxUID in JPEG else pixel_array(dataset)
            del dataset.PixelData
            return cls(dataset, stored.astype(jpeg.stored_type(dataset), copy=False).reshape(shape))

    def facts(self) -> list[object]:
        """The values and all that limits them, the same in any encoding."""
        with tolerant():
            content = hashlib.sha256(np.ascontiguousarray(self.stored).data).hexdigest()
            return [content, self.stored.dtype.str, int(self.dataset.BitsStored), self._padding()]

    def real(self, stored: np.ndarray, rescale: tuple[float, float]) -> np.ndarray:
        """The real values of some stored pixels, as float32, with NaN for padding."""
        values = (stored * rescale[0] + rescale[1]).astype(np.float32)
        values[self._is_padding(stored)] = np.nan
        return values

    def moved(self, stored: np.ndarray, change: np.ndarray, rescale: tuple[float, float]) -> np.ndarray:
        """Stored pixels after a change of their real values: rounded, within the bit depth, clear of the padding."""
        bits = self.dataset.BitsStored
        lowest = -(2 ** (bits - 1)) if self.dataset.PixelRepresentation else 0
        result = np.rint(stored + np.nan_to_num(change).astype(np.float64) / rescale[0])
        result = result.clip(lowest, lowest + 2**bits - 1)
        if padding := self._padding():
            fell_in = self._is_padding(result) & ~self._is_padding(stored)
            result[fell_in] = np.where(stored[fell_in] < padding[0], padding[0] - 1, padding[-1] + 1)
        return result.astype(stored.dtype)

    def _padding(self) -> list[int]:
        """The padding value, or the two ends of its range. Writers mix up US and SS, so the pixels' sign decides."""
        ends = numbers(self.dataset.get("PixelPaddingValue"))
        ends += numbers(self.dataset.get("PixelPaddingRangeLimit")) if ends else ()
        return sorted(np.array(ends, int).astype(np.int16 if self.dataset.PixelRepresentation else np.uint16).tolist())

    def _is_padding(self, stored: np.ndarray) -> np.ndarray:
        padding = self._padding()
        return (stored >= padding[0]) & (stored <= padding[-1]) if padding else np.zeros(stored.shape, bool)
