"""Noise from the coil null space, and the two images with independent noise that it makes."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.white_noise import complex_noise

PHASE_SMOOTHING = 3.0
"""Width in pixels of the Gaussian that gives the phase. Narrower ones bias the label at low SNR."""


def null_noise(whitened: np.ndarray, maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """z = uᴴy for a random unit u orthogonal to the maps: noise like the combined image's, and independent of it.

    `whitened` is (n_coils, ...). `maps` broadcasts against it and has unit length along the coils.
    """
    draw = complex_noise((len(maps),), rng)
    vector = draw.reshape(-1, *[1] * (maps.ndim - 1))
    direction = vector - maps * np.sum(maps.conj() * vector, axis=0)
    direction /= np.linalg.norm(direction, axis=0)
    return np.sum(direction.conj() * whitened, axis=0)


def recorrupt(image: np.ndarray, noise: np.ndarray, a: float) -> tuple[np.ndarray, np.ndarray]:
    """Input x̂ + a·z and label x̂ − z/a. They share their signal, and their noise is independent."""
    return image + a * noise, image - noise / a


def real_label(
    input: np.ndarray, label: np.ndarray, variance: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The label's part along the input's phase, which has no Rician bias, and where that loses no signal.

    Both are complex, (..., rows, columns). `variance` is that of the input's complex noise; if it is not given, one
    level is estimated for the whole image.

    The phase is smoothed, since a noisy one shrinks the label. But real scans have fine phase too (veins, fat,
    ringing), so it follows the input's own as far as that stands out of the noise.
    """

    def smooth(image: np.ndarray, width: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, width, axes=(-2, -1))

    turn = np.exp(-1j * np.angle(smooth(input, PHASE_SMOOTHING)))
    turned = input * turn
    deviation = np.median(np.abs(turned.imag)) / 0.6745 if variance is None else np.sqrt(variance / 2)
    turned /= np.maximum(deviation, 1e-6 * np.abs(input).max() or 1)
    across = smooth(turned.imag**2, 1.5)
    outlier = (np.abs(turned.imag) > 4) | (turned.real < -4)
    trust = np.where(outlier, 1, 1 - 1.5 / np.maximum(across, 1.5))
    turn *= np.exp(-1j * np.angle(trust * turned + (1 - trust) * np.abs(turned)))
    # Nothing tells a phase that is both rough and faint, nor the sign of faint ringing beside an edge.
    energy = smooth(turned.real**2, 1.5) + across
    unknown = ((across > 2.5) & (energy < 11)) | ((turned.real < -0.5) & (energy > 25) & ~outlier)
    return (label * turn).real, ~unknown
