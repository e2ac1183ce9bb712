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
