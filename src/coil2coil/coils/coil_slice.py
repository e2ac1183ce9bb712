"""One calibrated multi-coil slice: all that the training pairs and the score need."""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.sense import Unfolding, coil_inner_product


@dataclass(frozen=True)
class CoilSlice:
    """Coil images with their sensitivities and their noise.

    Attributes:
        images: (n_coils, rows, cols) complex64, not whitened. They are aliased along the rows if accelerated.
        maps: The sensitivities, (n_coils, rows, cols) complex64, of unit length in every voxel and smooth in phase.
        covariance: Ψ = E[n nᴴ] of one voxel of `images`, (n_coils, n_coils).
        mask: (rows, cols) bool: the tissue whose null space holds only noise.
        acceleration: The number of voxels that alias together. It divides the number of rows.
        covariance_error: The relative standard error of the noise variance along one direction in channel space.
    """

    images: np.ndarray
    maps: np.ndarray
    covariance: np.ndarray
    mask: np.ndarray
    acceleration: int = 1
    covariance_error: float = 0.0

    def unfolding(self) -> Unfolding:
        """Split the images into their SENSE solution and their null space."""
        return Unfolding(self.images, self.maps, self.covariance, self.acceleration)

    def combined(self, *, optimal: bool = True) -> np.ndarray:
        """Combine the coils into one (rows, cols) complex64 image, on the scale of the root sum of squares.

        Args:
            optimal: Give x̂, which weighs the coils by their noise. Otherwise give sᴴy, as the Coil2Coil paper does.
        """
        return self.unfolding().image if optimal else coil_inner_product(self.maps, self.images)
