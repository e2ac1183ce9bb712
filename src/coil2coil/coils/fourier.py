"""Centred, unitary Fourier transforms, and the squared magnitude of complex arrays.

Index n // 2 is the origin in both k-space and the image. The transforms are unitary, so white noise keeps its variance.
"""

import numpy as np
from scipy import fft


def to_images(kspace: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    """Apply the inverse discrete Fourier transform along `axes`."""
    return fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def to_kspace(images: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    """Apply the forward discrete Fourier transform along `axes`."""
    return fft.fftshift(fft.fftn(fft.ifftshift(images, axes), axes=axes, norm="ortho"), axes)


def centred(size: int, width: int) -> slice:
    """Select the `width` indices around the origin of an axis of length `size`."""
    start = size // 2 - width // 2
    return slice(start, start + width)


def normalised_radius(shape: tuple[int, ...]) -> np.ndarray:
    """Return each sample's distance from the middle of a (rows, cols) grid whose axes both run from −1 to 1."""
    rows, cols = shape
    return np.hypot(np.linspace(-1, 1, rows)[:, None], np.linspace(-1, 1, cols))


def squared_magnitude(values: np.ndarray) -> np.ndarray:
    """Return |values|², without taking a square root on the way."""
    return values.real**2 + values.imag**2


def sum_of_squares(values: np.ndarray) -> np.ndarray:
    """Return the sum of squares over the coils, Σ|values|²: (n_coils, ...) -> (...).

    For contiguous complex input, no temporary array of the input's size is made.
    """
    if not (np.iscomplexobj(values) and values.ndim > 1 and values.flags.c_contiguous):
        return squared_magnitude(values).sum(0)
    parts = values.view(values.real.dtype)  # real and imaginary parts alternate along the last axis
    squares = np.einsum("c...,c...->...", parts, parts)
    return squares[..., ::2] + squares[..., 1::2]
