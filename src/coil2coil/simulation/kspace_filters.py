"""What a reconstruction does in k-space: filters, partial Fourier and zero-filling. All of it correlates the noise."""

import numpy as np
from scipy import fft

from coil2coil.simulation.probabilities import PROBABILITIES


def _frequencies(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """k along the rows and along the columns, from −1 to 1 at the Nyquist frequency, in the order of the FFT."""
    return np.ix_(*(2 * fft.fftfreq(n) for n in shape))


def kspace_window(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random product of an apodisation, a Fermi filter and partial Fourier, (rows, columns) in FFT order."""
    y, x = _frequencies(shape)
    window = np.ones(shape)
    if rng.random() < PROBABILITIES.apodisation:
        squared_radius = y**2 + rng.choice([1, 1, rng.random()]) * x**2
        flatness = rng.choice([1, rng.uniform(1, 3)])  # 1 is a Gaussian; more is like a Tukey window
        window *= np.exp(-rng.uniform(0.15, 1.4) * squared_radius**flatness)
    if rng.random() < PROBABILITIES.fermi_filter:
        radius = np.hypot(y, x) if rng.random() < 0.7 else np.maximum(abs(y), abs(x))
        window /= 1 + np.exp((radius - rng.uniform(0.85, 1.05)) / rng.uniform(0.02, 0.1))
    if rng.random() < PROBABILITIES.partial_fourier:
        window *= y > -rng.uniform(0.25, 0.8)
        if rng.random() < 0.2:
            window *= x > -rng.uniform(0.4, 0.8)
    return window.astype(np.float32)


def noise_colour(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """An amplitude spectrum of unit power for the noise alone, (rows, columns) in the order of the FFT.

    Ramp sampling tilts it. GRAPPA amplifies the noise of the lines that it fills in, and so leaves a quieter band
    where the calibration lines were kept.
    """
    y, x = _frequencies(shape)
    colour = np.exp(rng.normal(0, 0.3) * y**2 + rng.normal(0, 0.3) * x**2)
    if rng.random() < 0.5:
        colour *= np.where(np.abs(y) < rng.uniform(0.06, 0.4), rng.uniform(0.45, 0.9), 1)
    return (colour / np.mean(colour**2) ** 0.5).astype(np.float32)


def draw_zero_filling(rng: np.random.Generator) -> np.ndarray:
    """The factors by which the export has more rows and more columns than were acquired."""
    if rng.random() >= PROBABILITIES.zero_filling:
        return np.ones(2)
    kind = rng.random()
    if kind < 0.25:
        return np.full(2, 2.0)
    if kind < 0.55:  # a reduced phase resolution
        return np.array([rng.uniform(1.1, 1.9), 1])
    return np.maximum(rng.uniform(1.05, 2.1) * np.array([rng.choice([1, rng.uniform(0.6, 1.3)]), 1]), 1)


def reconstruct(images: np.ndarray, window: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Filter the k-space of complex images (..., rows, columns) with `window`, and zero-fill it to `shape`."""
    if shape == window.shape and window.min() == 1:
        return images
    kspace = fft.fftshift(fft.fft2(images, norm="forward") * window, (-2, -1))
    # The centre of k-space lands off the origin, which only adds a phase ramp that the magnitude drops.
    return fft.ifft2(kspace, shape, norm="forward")
