"""Generated scans with a known truth, and a way to draw them, for the three worked examples.

With scans of your own you need nothing from this file.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from coil2coil.simulation.head_phantom import head_phantom


def head(n_slices: int, size: int, seed: int = 0) -> np.ndarray:
    """Return a T1-like head (x, y, z) with three small lesions. White matter is 1."""
    return head_phantom(n_slices, size, seed).T


def complex_noise(shape: tuple[int, ...], sigma: float, seed: int = 0) -> np.ndarray:
    """Return Gaussian noise whose real and imaginary parts each have the standard deviation `sigma`."""
    real, imaginary = np.random.default_rng(seed).normal(0, sigma, (2, *shape))
    return real + 1j * imaginary


def diffusion_scan(n_directions: int = 24, b_value: float = 1000) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a noiseless scan (x, y, z, volume), its b-values, and its directions (3, volume).

    The white matter's fibres circle the middle of the head, but for two bundles that run from slice to slice.
    """
    t1 = head(3, 96)
    x, y, _ = np.meshgrid(*(np.linspace(-1, 1, n) for n in t1.shape), indexing="ij")
    brain = np.hypot(x / (0.74 + 0.06 * y), y / 0.93) < 0.85
    white, fluid = np.clip((t1 - 0.7) / 0.25, 0, 1), np.clip((0.5 - t1) / 0.3, 0, 1)
    fibres = np.stack([-y, x, 2 * np.exp(-((np.abs(x) - 0.25) ** 2 + y**2) / 0.02)], -1)
    fibres /= np.linalg.norm(fibres, axis=-1, keepdims=True)

    # A Fibonacci spiral spreads the directions evenly over a hemisphere.
    height, angle = (np.arange(n_directions) + 0.5) / n_directions, np.pi * (3 - 5**0.5) * np.arange(n_directions)
    radius = np.sqrt(1 - height**2)
    directions = np.pad([radius * np.cos(angle), radius * np.sin(angle), height], ((0, 0), (1, 0)))
    b = np.r_[0, np.full(n_directions, b_value)]

    radial, excess = 0.8e-3 - 0.4e-3 * white + 2.2e-3 * fluid, 0.1e-3 + 1.1e-3 * white  # mm²/s
    diffusivity = radial[..., None] + excess[..., None] * (fibres @ directions) ** 2
    unweighted = brain * (1.3 - 0.3 * white + 0.9 * fluid)
    return unweighted[..., None] * np.exp(-b * diffusivity), b, directions


def streaky_kspace(anatomy: np.ndarray, sigma: float, seed: int, n_coils: int = 4) -> np.ndarray:
    """Return k-space (coil, x, y, z) from a ring of coils. Its middle lines are the noisiest, which draws streaks."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in anatomy.shape[:2]), indexing="ij")
    offsets = x + 1j * y - 1.3 * np.exp(2j * np.pi * np.arange(n_coils) / n_coils)[:, None, None]
    sensitivities = offsets / (1 + np.abs(offsets) ** 2) ** 1.5
    sensitivities /= np.linalg.norm(sensitivities, axis=0)
    images = np.fft.ifftshift(sensitivities[..., None] * anatomy, (1, 2))
    kspace = np.fft.fftshift(np.fft.fft2(images, axes=(1, 2), norm="ortho"), (1, 2))
    spectrum = 1 + 4 * np.exp(-((y / 0.12) ** 2))
    noise = complex_noise(kspace.shape, sigma, seed) * (spectrum / np.sqrt(np.mean(spectrum**2)))[..., None]
    return (kspace + noise).astype(np.complex64)


def gain_db(noisy: np.ndarray, denoised: np.ndarray, truth: np.ndarray) -> float:
    """Return how far the mean squared error in the head has fallen, in dB."""
    inside = ndimage.binary_erosion(truth > 0.1)
    return 10 * np.log10(np.mean((noisy - truth)[inside] ** 2) / np.mean((denoised - truth)[inside] ** 2))


def draw(path: Path, *rows: dict[str, np.ndarray]) -> None:
    """Write rows of titled slices as a PNG. A slice is (x, y), or (x, y, 3) in colour, with values from 0 to 1."""
    figure = Figure(figsize=(2.4 * len(rows[0]), 2.65 * len(rows)), layout="constrained")
    for row, panels in zip(rows, figure.subplots(len(rows), len(rows[0]), squeeze=False), strict=True):
        for (title, image), panel in zip(row.items(), panels, strict=True):
            panel.imshow(image.swapaxes(0, 1).clip(0, 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            panel.set_title(title, fontsize=10)
            panel.axis("off")
    figure.savefig(path, dpi=100)
