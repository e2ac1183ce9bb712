"""Recovering the side of k-space that a partial Fourier scan left out, by the symmetry that a smooth phase gives."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

Band = tuple[float, float]
"""The lowest and the highest frequency measured along an axis, in cycles per voxel."""

FEWEST = 5
"""Samples on the echo's short side. With fewer, the phase is unknown."""
SURE = 0.8
"""The trial has a coarser phase than the recovery, so this much agreement counts as whole."""
MARGIN = 1.5
"""Samples. Combining the coils blurs the band's edge by about this much."""


def band_of(measured: np.ndarray) -> Band | None:
    """From one flag for each sample of a centred axis. None where nothing is cut off."""
    ends = (np.flatnonzero(measured)[[0, -1]] - len(measured) // 2) / len(measured)
    return None if measured[0] and measured[-1] else (float(ends[0]), float(ends[1]))


@dataclass(frozen=True)
class Recovery:
    """A map, linear over the reals, that fills one axis's missing band with the mirror image of what was measured."""

    axis: int
    phase: np.ndarray
    fill: np.ndarray  # each frequency's weight
    noise_gain: float  # of the variance along the phase

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return image + _filtered(self.phase**2 * image.conj() - image, self.fill, self.axis)


def find_recovery(image: np.ndarray, axis: int, band: Band) -> Recovery | None:
    """For a zero-filled (slices, rows, cols). None where there is nothing to recover, or the phase is too rough."""
    n = image.shape[axis]
    frequency = fft.fftshift(fft.fftfreq(n))
    others = tuple(other for other in range(3) if other != axis)
    profile = fft.fftshift(np.abs(fft.fft(image, axis=axis)).sum(others, float))
    centre = frequency[ndimage.gaussian_filter1d(profile, 1).argmax()]
    short, long = sorted([centre - band[0], band[1] - centre])
    outward = (frequency - centre) * np.sign(band[0] + band[1] - 2 * centre) * -n
    short, long = n * short, n * long
    missing = (outward > short + 0.5) & (outward < long + 0.5)
    if short < FEWEST or missing.sum() < 3 or short > 0.85 * long:
        return None

    def phase(reach: float) -> np.ndarray:
        low = _filtered(image, np.cos(np.pi / 2 * np.minimum(np.abs(outward) / reach, 1)) ** 2, axis)
        return np.sign(ndimage.gaussian_filter(low, 1, axes=[other for other in others if other]))

    # The measured band's outer part is first predicted from its inner part. That tells how far to trust the mirror.
    trial = (outward > 0.7 * short) & (outward <= short - MARGIN + 1)
    mirror = phase(0.7 * short + 1) ** 2 * _filtered(image, outward <= 0.7 * short, axis).conj()
    known, guess = (_filtered(part / np.abs(image).max(), trial, axis) for part in (image, mirror))
    trust = float(np.clip(np.vdot(guess, known).real / (np.vdot(guess, guess).real or 1) / SURE, 0, 1))
    if trust < 0.3:
        return None
    fill = trust * np.clip((outward - short + MARGIN + 0.5) / MARGIN, 0, 1) * (outward < long + 0.5)
    gain = 1 + ((1 + trust) ** 2 - 1) * missing.sum() / (short + long + 1)
    return Recovery(axis, phase(short + 1), fill, float(gain))


def _filtered(image: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """`weights` has the zero frequency in its middle."""
    shaped = fft.ifftshift(weights).astype(np.float32).reshape([-1 if each == axis else 1 for each in range(3)])
    return fft.ifft(fft.fft(image, axis=axis) * shaped, axis=axis)
