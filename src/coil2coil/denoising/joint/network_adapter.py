"""The network as the joint denoiser calls it: on magnitudes, or on signed images with Gaussian noise."""

from dataclasses import dataclass, replace

import numpy as np

from coil2coil.denoising import stack
from coil2coil.denoising.model import Model
from coil2coil.series.series import Result

LIFT = 30.0
"""The network expects magnitudes. It sees no noise floor in an image that is raised by this many σ."""
FAINT_LIFT = 2.5
"""The lift in σ for an image that is signed only by its noise. The network then still knows where it is faint."""


@dataclass(frozen=True)
class Network:
    """A model and the voxel size of the series that it works on. Images are (n_slices, rows, columns)."""

    model: Model
    voxel_size: tuple[float, ...] | None
    share_passes: bool | None = None
    """As `stack.estimate_stack` takes it, for images with σ = 1."""

    @property
    def gives_noise(self) -> bool:
        return "noise" in self.model.outputs

    def for_component(self, *, is_strong: bool) -> "Network":
        """The network for one principal component.

        A strong one, in which users measure responses, gets a pass for each slice. A weak one costs about half as much,
        with several slices in a pass and no line finder.
        """
        return replace(self, model=replace(self.model, find_lines=is_strong), share_passes=not is_strong)

    def denoise(self, image: np.ndarray, sigma: np.ndarray | None) -> Result:
        """One volume as it is, with its noise map if σ is given or the model estimates it."""
        noise_map = self.gives_noise or sigma is not None
        return stack.estimate_stack(
            image, self.model, voxel_size=self.voxel_size, noise_level=sigma, noise_map=noise_map
        )

    def noise_of_slice(self, image: np.ndarray, index: int) -> np.ndarray:
        """The network's estimate of σ in one slice of a volume, (rows, columns). It takes one core."""
        return stack.noise_of_slices(image, [index], replace(self.model, threads=1), voxel_size=self.voxel_size)[0]

    def denoise_signed(self, image: np.ndarray, present: np.ndarray) -> np.ndarray:
        """An image of either sign with σ = 1."""
        lift = np.float32(LIFT + max(0, -image.min() - LIFT / 2))
        return (self._denoise_unit_noise(image + lift, present) - lift) * present

    def denoise_signed_volume(self, image: np.ndarray, sigma: np.ndarray | None) -> Result:
        """One volume of either sign in its own units, which is zero outside its image.

        Its mean is taken off first, so that the result does not depend on an offset, as z-scoring adds.
        """
        present = image != 0
        mean = image[present].mean() * present
        sigma = self.estimate_noise_of_signed(image - mean, present) if sigma is None else sigma
        return Result(image, mean + sigma * self.denoise_signed((image - mean) / sigma, present), sigma * present)

    def denoise_faint(self, image: np.ndarray, present: np.ndarray) -> np.ndarray:
        """A non-negative signal under Gaussian noise with σ = 1, made to look like a Rician magnitude."""
        lifted = np.hypot(np.maximum(image + FAINT_LIFT, 0), 1)
        return (self._denoise_unit_noise(lifted, present) - FAINT_LIFT) * present

    def estimate_noise_of_signed(self, image: np.ndarray, present: np.ndarray) -> np.ndarray:
        """A smooth map of σ for an image of either sign, which is lifted far above any noise floor for the network."""
        lifted = image - image.min() + LIFT * np.median(np.abs(image[present]))
        return stack.estimate_noise(lifted * present, self.model, voxel_size=self.voxel_size)

    def _denoise_unit_noise(self, image: np.ndarray, present: np.ndarray) -> np.ndarray:
        return stack.denoise_stack(
            image,
            self.model,
            voxel_size=self.voxel_size,
            noise_level=1.0,
            present=present,
            share_passes=self.share_passes,
        )
