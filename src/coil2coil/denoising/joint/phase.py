"""Estimating the phase of a complex volume, and splitting the volume into its parts along and across that phase.

Arrays are (n_slices, rows, columns). z is the whitened complex volume, x an estimate of its noise-free magnitude, and
φ its local phase, which is passed around as the unit phasor e^(iφ).
"""

import numpy as np
from scipy import fft, ndimage

from coil2coil.denoising.joint import overlapping_windows, rician_floor
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.residual import linear_ramp

WINDOW_SIDE = 16
"""The side in pixels of the half-overlapping windows whose spectra give the local frequency."""
FILTER_ORDER = 4
"""The exponent k of the windowed Fourier filter, which sets how sharply it cuts off."""
MAX_POWER_RATIO = 1e3
"""A power this many times the filter's threshold passes whole. Capping it there prevents an overflow."""
MAX_LEVELLED_SNR = 2.0
"""Brighter voxels are scaled down to this SNR, so that anatomy does not widen the spectrum of the phase."""
COHERENCE_WIDTH = 2.5
"""The standard deviation in pixels of the Gaussian over which the phase is checked against the magnitude."""
MIN_SIGNAL = 1e-3
"""The least signal, in σ, that is divided by."""
MIN_PHASE_SNR, RELIABLE_PHASE_SNR = 2.0, 4.0
"""A voxel's phase is not worth denoising below the first SNR, and is denoised in full above the second."""
SMALL_PHASE_OFFSET, MAX_PHASE_OFFSET = 0.7, 1.0
"""Between these angles from the local phase, in radians, a voxel comes to keep its own phase, as it must at a vein."""


def linear_phase(volume: np.ndarray) -> np.ndarray:
    """Estimate the linear phase in plane that an echo off the centre of k-space gives a volume of any scale.

    The slope along each axis is the angle of the autocorrelation at a lag of one pixel, arg Σ z*(i)·z(i + 1).

    Returns:
        The phasor e^(i(a·row + b·column)), (rows, columns).

    Reference: Ahn and Cho, IEEE Trans Med Imaging 6:32, 1987.
    """
    _, rows, columns = volume.shape
    scaled = volume / (np.abs(volume).max() or 1)
    transposed = scaled.swapaxes(1, 2)
    slope_down = np.angle(np.vdot(scaled[:, :-1], scaled[:, 1:]))
    slope_across = np.angle(np.vdot(transposed[:, :-1], transposed[:, 1:]))
    return np.exp(1j * np.add.outer(slope_down * np.arange(rows), slope_across * np.arange(columns)), dtype="c8")


def local_phase(volume: np.ndarray, signal: np.ndarray, parameters: JointParameters) -> np.ndarray:
    """Estimate e^(iφ) for each voxel from its neighbours alone, with a windowed Fourier filter.

    In each window's spectrum, the frequencies that stand out of the noise pass, however high they are. The gain is
    H = Pᵏ/(Pᵏ + Tᵏ) for a power P and a threshold T. A voxel's own noise must not pull the phase towards itself, or
    the noise floor would return. So its share in the filtered value, which is the mean over the spectrum of
    H + P·dH/dP = H·(1 + k − kH), is subtracted.

    Args:
        volume: z.
        signal: x.

    Reference: Kemao, Appl Opt 43:2695, 2004.
    """
    window = overlapping_windows.taper(WINDOW_SIDE)
    complex_noise_power = 2 * np.sum(window**2)
    threshold = parameters.spectral_threshold * complex_noise_power
    filtered = np.empty_like(volume)
    for index, plane in enumerate(volume):
        levelled = plane * (MAX_LEVELLED_SNR / np.maximum(signal[index], MAX_LEVELLED_SNR))
        spectra = fft.fft2(overlapping_windows.split(levelled, WINDOW_SIDE) * window)
        odds = np.minimum(np.abs(spectra) ** 2 / threshold, MAX_POWER_RATIO) ** FILTER_ORDER
        gain = odds / (1 + odds)
        own_share = np.mean(gain * (1 + FILTER_ORDER - FILTER_ORDER * gain), (2, 3), keepdims=True)
        windows = fft.ifft2(spectra * (gain - own_share)) * window
        filtered[index] = overlapping_windows.overlap_add(windows, plane.shape)
    return np.exp(1j * np.angle(filtered))


def part_along(volume: np.ndarray, signal: np.ndarray, phasor: np.ndarray, parameters: JointParameters) -> np.ndarray:
    """Return a real image whose mean is the signal x, with no noise floor.

        u = w·Re(z·e^(−iφ)) + (1 − w)·(|z| − E|x + n| + x)

    The weight w is 1 where the signal is faint and the estimated phase follows the true one. That shows in the
    coherence Σ v·Re(z·e^(−iφ)) / Σ v·x over a Gaussian neighbourhood, with v = min(x, 1/x), so that neither air nor
    bright voxels dominate it. Elsewhere w falls smoothly to 0, which leaves the magnitude less its expected floor.
    """
    in_phase = np.real(volume * phasor.conj())
    positive_signal = np.maximum(signal, MIN_SIGNAL)
    voxel_weight = np.minimum(positive_signal, 1) ** 2 / positive_signal
    found = ndimage.gaussian_filter(voxel_weight * in_phase, COHERENCE_WIDTH, axes=(1, 2))
    expected = ndimage.gaussian_filter(voxel_weight * positive_signal, COHERENCE_WIDTH, axes=(1, 2))
    is_followed = linear_ramp(found / expected, parameters.coherence_ramp)
    is_faint = 1 - linear_ramp(signal, parameters.faint_ramp)
    weight = is_followed * is_faint
    magnitude_less_floor = np.abs(volume) - rician_floor.expected_magnitude(signal) + signal
    return weight * in_phase + (1 - weight) * magnitude_less_floor


def part_across(volume: np.ndarray, phasor: np.ndarray) -> np.ndarray:
    """Return the arc length |z|·(arg z − φ) from the local phase to each voxel's own. Its noise has σ = 1 too."""
    offset = np.angle(volume * phasor.conj())
    return np.abs(volume) * offset.clip(-MAX_PHASE_OFFSET, MAX_PHASE_OFFSET)


def phase_correction(volume: np.ndarray, phasor: np.ndarray, denoised_arc: np.ndarray) -> np.ndarray:
    """Return the angle to add to each voxel's phase so that its `part_across` becomes `denoised_arc`.

    That is arc/|z| − (arg z − φ). It fades to zero where the voxel is faint, or its phase is far from the local one.
    """
    offset = np.angle(volume * phasor.conj())
    magnitude = np.abs(volume)
    is_near = 1 - linear_ramp(np.abs(offset), (SMALL_PHASE_OFFSET, MAX_PHASE_OFFSET))
    is_bright = linear_ramp(magnitude, (MIN_PHASE_SNR, RELIABLE_PHASE_SNR))
    return is_near * is_bright * (denoised_arc / np.maximum(magnitude, 1) - offset)


def step_coherence(volumes: np.ndarray) -> float:
    """Measure how evenly the phase advances over three consecutive volumes, (3, n_slices, rows, columns).

    This is |mean e^(i(φ₁ − 2φ₂ + φ₃))| over the bright voxels, or NaN if there are none. It is near 1 for evenly spaced
    echoes, and near 0 where each volume has a phase of its own, as in diffusion imaging.
    """
    bright = np.abs(volumes).min(0) > RELIABLE_PHASE_SNR
    if not bright.any():
        return np.nan
    first, second, third = np.sign(volumes[:, bright])
    return float(np.abs(np.mean(first * third * second.conj() ** 2)))
