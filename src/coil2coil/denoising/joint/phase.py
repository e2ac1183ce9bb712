"""Splitting a complex volume along and across its local phase. Arrays are (n_slices, rows, columns), with σ = 1."""

import numpy as np
from scipy import fft, ndimage

from coil2coil.denoising.joint import rician_floor, windows
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.residual import fade_in

WINDOW = 16
"""The side in pixels of the half-overlapping windows whose spectra give the local frequency."""
LEVELLED_SNR = 2.0
"""Brighter voxels are scaled down to this SNR, so that anatomy does not widen the spectrum of the phase."""
COHERENCE_WIDTH = 2.5
"""The width in pixels of the Gaussian over which the phase is checked against the magnitude."""
MIN_PHASE_SNR = (2.0, 4.0)
"""Between these SNRs a voxel comes to have a phase that is worth denoising."""
LARGEST_TURN = (0.7, 1.0)
"""Radians. Between these distances from the local phase, a voxel comes to keep its own, as at a vein."""


def local_phase(volume: np.ndarray, signal: np.ndarray, parameters: Parameters) -> np.ndarray:
    """e^(iφ) for each voxel, from its neighbours alone, however fast φ winds.

    In each window's spectrum the frequencies that stand out of the noise pass, with the gain H = P⁴/(P⁴ + T⁴) for a
    power P. A voxel's own noise must not pull the phase towards itself, or the floor would return. So its share in the
    filtered value, which is the mean of H + P·dH/dP, is subtracted.

    Args:
        signal: An estimate of the magnitude without noise.

    Reference: Kemao, Appl Opt 43:2695, 2004.
    """
    window = windows.taper(WINDOW)
    threshold = parameters.spectral_threshold * 2 * np.sum(window**2)
    result = np.empty_like(volume)
    for target, plane, size in zip(result, volume, signal, strict=True):
        levelled = plane * (LEVELLED_SNR / np.maximum(size, LEVELLED_SNR))
        spectra = fft.fft2(windows.split(levelled, WINDOW) * window)
        excess = np.minimum(np.abs(spectra) ** 2 / threshold, 1e3) ** 4
        gain = excess / (1 + excess)
        own_share = np.mean(gain * (5 - 4 * gain), (2, 3), keepdims=True)
        target[:] = windows.overlap_add(fft.ifft2(spectra * (gain - own_share)) * window, plane.shape)
    return np.exp(1j * np.angle(result))


def along(volume: np.ndarray, signal: np.ndarray, phase: np.ndarray, parameters: Parameters) -> np.ndarray:
    """A real image whose mean is the signal x, with no floor: w·Re(z·e^(−iφ)) + (1 − w)·(|z| − E|x + n| + x).

    The weight w is 1 where the signal is faint and the phase is followed, which shows in the local coherence
    Σ x·Re(z·e^(−iφ)) / Σ x². Elsewhere it falls smoothly to 0, leaving the magnitude less its expected floor.
    """
    projected = np.real(volume * phase.conj())
    size = np.maximum(signal, 1e-3)
    weight = np.minimum(size, 1) ** 2 / size
    kept, whole = (ndimage.gaussian_filter(weight * x, COHERENCE_WIDTH, axes=(1, 2)) for x in (projected, size))
    share = fade_in(kept / whole, parameters.coherence_ramp) * (1 - fade_in(signal, parameters.faint_ramp))
    unbiased = np.abs(volume) - rician_floor.expected_magnitude(signal) + signal
    return share * projected + (1 - share) * unbiased


def across(volume: np.ndarray, phase: np.ndarray) -> np.ndarray:
    """The arc |z|·(arg z − φ) from the local phase to the voxel's own, whose noise is that of the image."""
    return np.abs(volume) * np.angle(volume * phase.conj()).clip(-LARGEST_TURN[1], LARGEST_TURN[1])


def turn(volume: np.ndarray, phase: np.ndarray, arc: np.ndarray) -> np.ndarray:
    """The angle to add to each voxel's phase so that `across` becomes `arc`. It fades where there is little signal."""
    angle, size = np.angle(volume * phase.conj()), np.abs(volume)
    trust = (1 - fade_in(np.abs(angle), LARGEST_TURN)) * fade_in(size, MIN_PHASE_SNR)
    return trust * (arc / np.maximum(size, 1) - angle)


def step_coherence(volumes: np.ndarray) -> float:
    """|mean e^(i(φ₁ − 2φ₂ + φ₃))| over the bright voxels of three volumes. It is near 1 for evenly spaced echoes."""
    bright = np.abs(volumes).min(0) > MIN_PHASE_SNR[1]
    if not bright.any():
        return np.nan
    first, second, third = np.sign(volumes[:, bright])
    return float(np.abs(np.mean(first * third * second.conj() ** 2)))
