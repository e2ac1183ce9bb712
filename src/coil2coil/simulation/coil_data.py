"""Noisy multi-coil data made from a known image."""

from dataclasses import dataclass, replace

import numpy as np

from coil2coil.coils.sense import Unfolding
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import covariance_power, mix_channels
from coil2coil.simulation.coil_arrays import loop_array, smooth_phase


@dataclass(frozen=True)
class Truth:
    """What a scan would be without noise."""

    images: np.ndarray  # (slices, rows, cols) complex64
    maps: np.ndarray  # (slices, n_coils, rows, cols), of unit length
    tissue: np.ndarray  # (slices, rows, cols) bool

    def noisy(self, index: int, covariance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Coil images (n_coils, rows, cols) of one slice, with new noise."""
        white = complex_noise(self.maps[index].shape, rng)
        return self.maps[index] * self.images[index] + mix_channels(covariance_power(covariance / 2, 0.5), white)

    def snr(self, covariance: np.ndarray) -> float:
        """Mean signal in tissue over the standard deviation of one real component of the combined image's noise."""
        variances = [
            Unfolding(maps, maps, covariance).variance[tissue]
            for maps, tissue in zip(self.maps, self.tissue, strict=True)
        ]
        return float(np.abs(self.images[self.tissue]).mean() / np.sqrt(np.concatenate(variances).mean() / 2))

    def aligned(self, phase_spread: float, rng: np.random.Generator) -> "Truth":
        """With the coils' mean phases within ±`phase_spread` of each other's, so that correlated noise adds up."""
        flat = self.maps[len(self.maps) // 2].reshape(self.maps.shape[1], -1)
        common = np.linalg.eigh(flat @ flat.conj().T)[1][:, -1]
        turn = rng.permutation(np.linspace(-phase_spread, phase_spread, len(flat))) - np.angle(common)
        return replace(self, maps=self.maps * np.exp(1j * turn).astype(np.complex64)[:, None, None])

    def covariance_for_snr(self, correlation: np.ndarray, snr: float) -> np.ndarray:
        return correlation * (self.snr(correlation) / snr) ** 2

    def paper_covariance(self, correlation: np.ndarray, sigma: float) -> np.ndarray:
        """The paper's section II-E: each channel's complex noise has σ times its own mean signal in the mask."""
        sums = [np.abs(m * i)[:, t].sum(1, float) for m, i, t in zip(self.maps, self.images, self.tissue, strict=True)]
        noise_std = sigma * np.sum(sums, axis=0) / self.tissue.sum()
        return correlation * np.outer(noise_std, noise_std)


def bright_voxels(magnitudes: np.ndarray) -> np.ndarray:
    """The tissue of an image that is taken as free of noise."""
    return magnitudes > 0.1 * np.quantile(magnitudes[magnitudes > 0], 0.99) if magnitudes.any() else magnitudes > 0


def lay_coils(magnitudes: np.ndarray, n_coils: int, rng: np.random.Generator) -> Truth:
    """A loop array and a smooth phase over (slices, rows, cols). The coils' sum of squares is the magnitude itself."""
    maps = loop_array(magnitudes.shape[1:], n_coils, rng)
    maps /= np.linalg.norm(maps, axis=0)
    images = (magnitudes * smooth_phase(magnitudes.shape[1:], rng)).astype(np.complex64)
    return Truth(images, np.broadcast_to(maps, (len(images), *maps.shape)), bright_voxels(magnitudes))
