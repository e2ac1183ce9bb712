"""Encoding a volume as compressed text that can stand in the page. data.js decodes it."""

from base64 import b64encode

import numpy as np
from isal import isal_zlib

FLOAT32_BITS = 24
"""The significant bits of a float32."""
BYTE_SHIFTS = (24, 16, 8)
"""The positions of a float32's three leading bytes, which are stored. They hold up to 16 significant bits."""
COMPRESSION_LEVEL = 1


def pack(volume: np.ndarray, significant_bits: int) -> str:
    """Round a volume to fewer significant bits, and encode it as base64 of a zlib stream.

    Each value keeps its own exponent, so an outlier, a fill value or a NaN costs no other voxel its precision, and 16
    bits hold whole numbers up to 65,536 exactly. Each voxel keeps three bytes of its float32. The stream has the first
    byte of all voxels, then the second of all, and then the third, since similar bytes compress best side by side.

    Args:
        volume: Real values, (n_slices, rows, columns).
        significant_bits: How many to keep, at most 16.
    """
    n_dropped = FLOAT32_BITS - significant_bits
    half_step = 1 << (n_dropped - 1)
    byte_planes = np.empty((len(BYTE_SHIFTS), *volume.shape), np.uint8)
    for index, image in enumerate(volume):
        # Some NaNs differ from infinity only in the bits that are dropped, so each becomes the standard NaN.
        bits = np.where(np.isnan(image), np.nan, image).astype(np.float32).view(np.uint32)
        rounded = ((bits + half_step) >> n_dropped) << n_dropped
        overflowed = np.isinf(rounded.view(np.float32))
        rounded[overflowed] = bits[overflowed]
        for byte_plane, shift in zip(byte_planes, BYTE_SHIFTS, strict=True):
            byte_plane[index] = (rounded >> shift).astype(np.uint8)
    return b64encode(isal_zlib.compress(byte_planes.data, COMPRESSION_LEVEL)).decode()
