"""A volume as text in the page. data.js reads it back."""

from base64 import b64encode

import numpy as np
from isal import isal_zlib

FLOAT32_BITS = 24
"""The significant bits of a float32, of which the last eight are never stored."""


def pack(volume: np.ndarray, significant_bits: int) -> str:
    """Round to floating-point numbers of at most 16 significant bits, and compress their three leading bytes.

    Each value keeps its own exponent, so an outlier, a fill value or a NaN costs no other voxel its precision, and 16
    bits hold whole numbers up to 65,536 exactly. Like bytes of all voxels stand together, which compresses best.
    """
    dropped = FLOAT32_BITS - significant_bits
    planes = np.empty((3, *volume.shape), np.uint8)
    for index, plane in enumerate(volume):
        bits = np.where(np.isnan(plane), np.nan, plane).astype(np.float32).view(np.uint32)
        rounded = (bits + (1 << dropped - 1)) >> dropped << dropped
        overflowed = np.isinf(rounded.view(np.float32))
        rounded[overflowed] = bits[overflowed]
        planes[:, index] = rounded >> 24, rounded >> 16 & 255, rounded >> 8 & 255
    return b64encode(isal_zlib.compress(planes.data, 1)).decode()
