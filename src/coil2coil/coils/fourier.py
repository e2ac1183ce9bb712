"""Centred, unitary Fourier transforms: index n // 2 is the origin on both sides, and noise keeps its variance."""

import numpy as np
from scipy import fft


def to_images(kspace: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def to_kspace(images: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.fftn(fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes)


def centred(size: int, width: int) -> slice:
    """The `width` indices around the origin of an axis of `size`."""
    start = size // 2 - width // 2
    return slice(start, start + width)


def power(values: np.ndarray) -> np.ndarray:
    """|values|², without the square root."""
    return values.real**2 + values.imag**2


def total_power(values: np.ndarray) -> np.ndarray:
    """|values|² summed over the first axis, which holds the coils. It makes no array of their size on the way."""
    if not (np.iscomplexobj(values) and values.ndim > 1 and values.flags.c_contiguous):
        return power(values).sum(0)
    parts = values.view(values.real.dtype)
    squares = np.einsum("c...,c...->...", parts, parts)
    return squares[..., ::2] + squares[..., 1::2]
