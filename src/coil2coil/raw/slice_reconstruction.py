"""Reconstructing one slice: its combined image, noise variance and g-factor."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.combination import combine_coils
from coil2coil.coils.fourier import to_images
from coil2coil.coils.leakage import leak_mask
from coil2coil.coils.noise_covariance import kspace_edge_covariance
from coil2coil.coils.sampling import nonzero
from coil2coil.coils.sense import Unfolding
from coil2coil.coils.tissue_mask import tissue_mask
from coil2coil.coils.training_pairs import draw_noise
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import covariance_power, mix_channels
from coil2coil.raw.calibration import FittedSlice


class SliceReconstruction:
    """One slice's image. Arrays are (rows, cols) on the scan's own grid, and partial Fourier is still zero-filled.

    Attributes:
        fitted: The k-space with its maps and noise.
        sampling: Its lattice.
        sample_covariance: Ψ of one k-space sample.
        completion: Fills in the skipped samples of an accelerated scan, and is None for a fully sampled one.
        coils: The coil images of the completed k-space.
    """

    def __init__(self, fitted: FittedSlice) -> None:
        self.fitted = fitted
        self.sampling = fitted.grid.sampling
        self.sample_covariance = fitted.noise.covariance / fitted.grid.noise_gain
        self.completion = fitted.completion() if self.sampling.acceleration > 1 else None
        kspace = fitted.kspace
        self._predicted = self.completion.predict(kspace) if self.completion else kspace
        if self.completion:
            kspace = self.completion(kspace, self._predicted)
        shape = kspace.shape[1:]
        voxel_covariance = self.sample_covariance * self.sampling.measured.mean()
        self.coils = CoilSlice(to_images(kspace), fitted.espirit.maps(shape), voxel_covariance, np.ones(shape, bool))

    @cached_property
    def image(self) -> np.ndarray:
        """The combined complex image."""
        images = self.coils.images
        return images[0] * nonzero(images) if len(images) == 1 else combine_coils(self.coils)

    @property
    def net_acceleration(self) -> float:
        """R, with the calibration lines counted."""
        return float(self.sampling.covered.sum() / self.sampling.measured.sum())

    @cached_property
    def g_factor(self) -> np.ndarray:
        """g = σ / (σ_full √R), where σ_full is the noise level of a fully sampled scan, and R is `net_acceleration`.

        Reference: Pruessmann et al., Magn Reson Med 42:952, 1999.
        """
        if self.completion is None:
            return np.ones(self.coils.mask.shape, np.float32)
        return np.sqrt(self.completion.noise_amplification() / self.net_acceleration).astype(np.float32)

    @cached_property
    def variance(self) -> np.ndarray:
        """The variance of the image's complex noise, σ_full² R g².

        The covariance in `coils` counts the measured samples alone, so it gives σ_full² / R. Hence the factor (R g)².
        """
        return self.coils.unfolding().variance * (self.net_acceleration * self.g_factor) ** 2

    @cached_property
    def tissue(self) -> np.ndarray:
        """The mask of all tissue."""
        return tissue_mask(self.image, self.variance)

    @property
    def null_energy(self) -> np.ndarray:
        """The energy in each null direction over the noise variance, which is 1 on average where nothing leaks."""
        return self.fitted.grid.on_scan_grid(self._aliased_unfolding.tile(self._aliased_unfolding.null_energy))

    @property
    def leaks(self) -> np.ndarray:
        """The mask of the voxels whose null space holds too much to be noise."""
        return self.fitted.grid.on_scan_grid(leak_mask(self._aliased_unfolding))

    def misfit(self) -> float:
        """Return the share of the signal that SENSE does not explain, as `KspaceCompletion.misfit` defines it.

        The aliasing that remains in the image may be several times as large.
        """
        if self.completion is None:
            return 0.0
        # A covariance that was fitted to the null space may have absorbed the misfit. The edge of k-space has not.
        kspace = self.fitted.kspace
        candidates = self.sample_covariance, kspace_edge_covariance(kspace, self.sampling)
        covariance = min(candidates, key=lambda candidate: np.trace(candidate).real)
        return self.completion.misfit(kspace, self._predicted, covariance)

    def independent_noise(self, shared: np.random.Generator, own: np.random.Generator) -> np.ndarray:
        """Draw complex noise that is distributed like the image's, and independent of it.

        A fully sampled scan's is measured in the null space. An accelerated scan's image also holds the calibration
        lines, so generated noise is sent through the same reconstruction instead.

        Args:
            shared: Draws the direction in the null space. Give every slice the same stream.
            own: Draws the generated noise. Give every slice a stream of its own.
        """
        if self.completion is None:
            return draw_noise(self.coils.unfolding(), shared)
        colour = covariance_power(self.sample_covariance / 2, 0.5)  # `complex_noise` has a variance of 2
        samples = mix_channels(colour, complex_noise(self.coils.images.shape, own))
        return replace(self.coils, images=to_images(self.completion(samples))).combined()

    @cached_property
    def _aliased_unfolding(self) -> Unfolding:
        return self.fitted.aliased.unfolding()
