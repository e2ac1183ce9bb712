"""Noise from the coil null space, and the two images with independent noise that it makes."""

import numpy as np
from scipy import ndimage

PHASE_SMOOTHING = 3.0
"""Width in pixels of the Gaussian that gives the phase. Narrower ones bias the label at low SNR."""


def null_noise(whitened: np.ndarray, maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """z = uᴴy for a random unit u orthogonal to the maps: noise like the combined image's, and independent of it.

    `whitened` is (n_coils, ...). `maps` broadcasts against it and has unit length along the coils.
    """
    draw = rng.standard_normal((len(maps), 2), np.float32).view(np.complex64)
    vector = draw.reshape(-1, *[1] * (maps.ndim - 1))
    direction = vector - maps * np.sum(maps.conj() * vector, axis=0)
    direction /= np.linalg.norm(direction, axis=0)
    return np.sum(direction.conj() * whitened, axis=0)


def recorrupt(image: np.ndarray, noise: np.ndarray, a: float) -> tuple[np.ndarray, np.ndarray]:
    """Input x̂ + a·z and label x̂ − z/a. They share their signal, and their noise is independent."""
    return image + a * noise, image - noise / a


def real_label(input: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label's part along the smoothed input's phase, which has no Rician bias, and where that loses no signal.

    Both are complex, (..., rows, columns).
    """

    def smooth(image: np.ndarray, width: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, width, axes=(-2, -1))

    phase = np.exp(-1j * np.angle(smooth(input, PHASE_SMOOTHING)))
    # Where the phase turns quickly, the signal leaves the real axis. Noise alone does so too, but less once smoothed.
    across = (input * phase).imag
    noise_power = smooth((across - smooth(across, 1.0)) ** 2, PHASE_SMOOTHING)
    lost = smooth(smooth(across, 1.0) ** 2, 1.0)
    return (label * phase).real, lost <= 0.01 * smooth(np.abs(input) ** 2, 1.0) + 0.4 * noise_power
