"""One slice's image, and what the physics says about its noise."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from coil2coil.coils.combine import combine
from coil2coil.coils.fourier import to_images
from coil2coil.coils.masks import leaking, object_mask
from coil2coil.coils.noise import rough_covariance
from coil2coil.coils.pairs import draw_noise
from coil2coil.coils.sampling import nonzero
from coil2coil.coils.slices import CoilSlice
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import covariance_power, mix
from coil2coil.raw.calibration import Fitted


class SliceImage:
    """Arrays are (rows, cols), on the scan's own grid. Partial Fourier is still zero-filled."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.sampling = fitted, fitted.folding.sampling
        self.covariance = fitted.noise.covariance / fitted.folding.noise_gain  # of one k-space sample
        kspace, self.completion = fitted.kspace, None
        if self.sampling.acceleration > 1:
            self.completion = fitted.completion()
            self.predicted = self.completion.predict(kspace)
            kspace = self.completion(kspace, self.predicted)
        shape, covariance = kspace.shape[1:], self.covariance * self.sampling.measured.mean()
        self.coils = CoilSlice(to_images(kspace), fitted.coils.maps(shape), covariance, np.ones(shape, bool))

    @cached_property
    def image(self) -> np.ndarray:
        images = self.coils.images
        return images[0] * nonzero(images) if len(images) == 1 else combine(self.coils)

    @property
    def acceleration(self) -> float:
        """With the calibration lines counted."""
        return float(self.sampling.covered.sum() / self.sampling.measured.sum())

    @cached_property
    def g_factor(self) -> np.ndarray:
        if self.completion is None:
            return np.ones(self.coils.mask.shape, np.float32)
        return np.sqrt(self.completion.amplification() / self.acceleration).astype(np.float32)

    @cached_property
    def variance(self) -> np.ndarray:
        """Of the complex noise."""
        return self.coils.unfolding().variance * (self.acceleration * self.g_factor) ** 2

    @cached_property
    def tissue(self) -> np.ndarray:
        return object_mask(self.image, self.variance)

    def misfit(self) -> float:
        """The share of the signal that the unfolding does not explain. Several times as much may be aliased."""
        if self.completion is None:
            return 0.0
        # Noise that was estimated from the null space may have taken the misfit in. The edge of k-space has not.
        kspace = self.fitted.kspace
        covariance = min(self.covariance, rough_covariance(kspace, self.sampling), key=lambda each: np.trace(each).real)
        return self.completion.misfit(kspace, self.predicted, covariance)

    def null_space(self) -> tuple[np.ndarray, np.ndarray]:
        """Its energy over the noise, and where that is too high to be noise."""
        unfolding, folding = self.fitted.aliased.unfolding(), self.fitted.folding
        return folding.on_scan_grid(unfolding.tile(unfolding.null_energy)), folding.on_scan_grid(leaking(unfolding))

    def noise(self, shared: np.random.Generator, own: np.random.Generator) -> np.ndarray:
        """Noise like the image's, and independent of it: measured in the null space, or else generated and unfolded."""
        if self.completion is None:
            return draw_noise(self.coils.unfolding(), shared)
        samples = mix(covariance_power(self.covariance / 2, 0.5), complex_noise(self.coils.images.shape, own))
        return replace(self.coils, images=to_images(self.completion(samples))).combined()
