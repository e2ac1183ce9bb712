"""Drawing noise from the coils' null space, and making two images with independent noise from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from coil2coil.coils.white_noise import complex_noise

MEDIAN_OF_HALF_NORMAL = 0.6745
"""The median of |n| for Gaussian n with a standard deviation of 1."""


@dataclass(frozen=True)
class PhaseParameters:
    """The numbers of `real_label`, which are empirical. Values are in units of σ, the noise of one real component."""

    phase_smoothing: float = 3.0
    """The Gaussian's standard deviation in pixels. At an SNR of 1, 1, 2 and 4 biased the label by 5.8, 1.3 and 0.4%."""
    energy_smoothing: float = 1.5
    """The same for the local energy along and across the smooth phase."""
    noise_energy: float = 1.5
    """Up to this local energy across the phase is taken for noise, whose expected energy is 1."""
    outlier: float = 4
    """A voxel that lies this far across or against the smooth phase keeps its own phase."""
    rough_energy: float = 2.5
    faint_energy: float = 11
    """The phase is unknown where the energy across it exceeds the first, and the total is below the second."""
    ringing_depth: float = 0.5
    edge_energy: float = 25
    """The sign is unknown where a voxel is that far below zero, beside an edge with this local energy."""
    min_relative_noise: float = 1e-6
    """The least σ, as a share of the brightest voxel, so that a noise-free image is not divided by zero."""


PARAMETERS = PhaseParameters()


class Recorrupted(NamedTuple):
    """Two complex images with the same signal and independent noise."""

    input: np.ndarray
    label: np.ndarray


class RealLabel(NamedTuple):
    """A label without Rician bias, and the mask of the voxels in which its phase was known."""

    values: np.ndarray
    valid: np.ndarray


def null_noise(whitened: np.ndarray, maps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Measure z = uᴴy along a random unit vector u that is orthogonal to the maps.

    z holds no signal. It is as strong and as spatially correlated as the noise of the combined image, and independent
    of it. One vector is drawn for the whole image and projected in each voxel, so that u varies smoothly.

    Args:
        whitened: The whitened coil images y, (n_coils, ...).
        maps: The whitened sensitivities, of unit length along the coils. They broadcast against `whitened`.
        rng: Draws the vector.
    """
    vector = complex_noise((len(maps),), rng).reshape(-1, *[1] * (maps.ndim - 1))
    direction = vector - maps * np.sum(maps.conj() * vector, axis=0)
    direction /= np.linalg.norm(direction, axis=0)
    return np.sum(direction.conj() * whitened, axis=0)


def recorrupt(image: np.ndarray, noise: np.ndarray, a: float) -> Recorrupted:
    """Make the input x̂ + a·z and the label x̂ − z/a, from an image x̂ and independent noise z of the same variance σ².

    The covariance of their noise is σ² − a · σ² / a = 0 for any a > 0, so for Gaussian noise they are independent.

    Reference: Pang et al., "Recorrupted-to-Recorrupted", Proc CVPR, 2021, where z is generated and not measured.
    """
    return Recorrupted(image + a * noise, image - noise / a)


def real_label(input: np.ndarray, label: np.ndarray, variance: np.ndarray | None = None) -> RealLabel:
    """Take the label's component along the input's phase φ, Re(label · e^(−iφ)), which has no Rician bias.

    φ comes from the input, whose noise is independent of the label's. It is smoothed, since a noisy phase shrinks the
    label. But real scans have fine phase too (veins, fat, ringing). So the input is split into its parts along the
    smooth phase and across it, which means in quadrature. Where the local energy of the part across stands out of the
    noise, φ moves towards the input's own phase, with a Wiener weight.

    Args:
        input: Complex, (..., rows, columns).
        label: Complex, of the same shape.
        variance: The variance of the input's complex noise. By default, one level is estimated for the whole image.

    Returns:
        The real label, and the mask of the voxels in which φ is known. That leaves out faint voxels with a rough phase,
        and ringing beside a bright edge, whose sign is uncertain.
    """

    def smooth(image: np.ndarray, width: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, width, axes=(-2, -1))

    rotation = np.exp(-1j * np.angle(smooth(input, PARAMETERS.phase_smoothing)))
    rotated = input * rotation
    sigma = np.median(np.abs(rotated.imag)) / MEDIAN_OF_HALF_NORMAL if variance is None else np.sqrt(variance / 2)
    rotated /= np.maximum(sigma, PARAMETERS.min_relative_noise * np.abs(input).max() or 1)

    energy_across = smooth(rotated.imag**2, PARAMETERS.energy_smoothing)
    is_outlier = (np.abs(rotated.imag) > PARAMETERS.outlier) | (rotated.real < -PARAMETERS.outlier)
    wiener = 1 - PARAMETERS.noise_energy / np.maximum(energy_across, PARAMETERS.noise_energy)
    own_share = np.where(is_outlier, 1, wiener)
    rotation *= np.exp(-1j * np.angle(own_share * rotated + (1 - own_share) * np.abs(rotated)))

    energy = smooth(rotated.real**2, PARAMETERS.energy_smoothing) + energy_across
    is_rough_and_faint = (energy_across > PARAMETERS.rough_energy) & (energy < PARAMETERS.faint_energy)
    is_faint_ringing = (rotated.real < -PARAMETERS.ringing_depth) & (energy > PARAMETERS.edge_energy) & ~is_outlier
    return RealLabel((label * rotation).real, ~(is_rough_and_faint | is_faint_ringing))
