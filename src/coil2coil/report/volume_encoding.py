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
    kept_bits = ~np.uint32(2 * half_step - 1)
    byte_planes = np.empty((len(BYTE_SHIFTS), *volume.shape), np.uint8)
    for index, image in enumerate(volume):
        values = np.ascontiguousarray(image, np.float32)
        rounded = ((values.view(np.uint32) + half_step) & kept_bits).view(np.float32)
        np.copyto(rounded, values, where=np.isinf(rounded))  # The largest numbers must not round up to infinity.
        rounded[np.isnan(values)] = np.nan  # Some NaNs differ from infinity only in the bits that are dropped.
        for byte_plane, shift in zip(byte_planes, BYTE_SHIFTS, strict=True):
            byte_plane[index] = rounded.view(np.uint32) >> shift
    return b64encode(isal_zlib.compress(byte_planes.data, COMPRESSION_LEVEL)).decode()
