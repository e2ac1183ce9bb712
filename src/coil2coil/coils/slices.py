"""One calibrated slice: all that the training pairs and the score need."""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.sense import Unfolding, inner


@dataclass(frozen=True)
class CoilSlice:
    images: np.ndarray  # (n_coils, rows, cols) complex64, not whitened; aliased along the rows if accelerated
    maps: np.ndarray  # (n_coils, rows, cols) complex64, of unit length in every voxel, with a smooth phase
    covariance: np.ndarray  # (n_coils, n_coils), E[n nᴴ] of one voxel of `images`
    mask: np.ndarray  # (rows, cols) bool: tissue whose null space holds only noise
    acceleration: int = 1  # divides the number of rows
    covariance_error: float = 0.0  # relative standard error of the noise variance along one direction

    def unfolding(self) -> Unfolding:
        return Unfolding(self.images, self.maps, self.covariance, self.acceleration)

    def combined(self, *, optimal: bool = True) -> np.ndarray:
        """The best image x̂, or the paper's Σ sᴴy: (rows, cols) complex64, on the scale of the sum of squares."""
        return self.unfolding().image if optimal else inner(self.maps, self.images)
