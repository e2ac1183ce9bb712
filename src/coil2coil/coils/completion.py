"""Filling in the k-space that acceleration skipped.

It is SENSE on the lattice, with a second map where anatomy wraps around (Uecker et al., 2014). A prior keeps signal out
of the air, and bounds the noise where the coils can hardly tell two voxels apart. Every measured sample stays as it is.
"""

import numpy as np
from scipy import ndimage

from coil2coil.coils.espirit import Espirit
from coil2coil.coils.folding import Folding
from coil2coil.coils.fourier import total_power
from coil2coil.coils.slices import CoilSlice
from coil2coil.coils.whitening import covariance_power, mix

COARSE_PRIOR, FINE_PRIOR, SECOND_PRIOR = 1.5, 5.0, 0.5
"""How many times the size that the data show is allowed for: to coarse structure, fine detail, and wrapped anatomy.
A tight prior would trade noise for aliasing, which no denoiser can remove."""
FINE = (0.15, 0.5)
"""Between these shares of the highest frequency, the one prior gives way to the other."""
LEAST_PRIOR = 6.0
"""In noise deviations. However faint the detail, only voxels with a high g-factor are shrunk."""
TOLERATED = 2.0
"""Times the noise, in the null space."""
AIR = 0.3
"""Below this share of the root mean square, the blurred calibration image is mostly the blur of tissue nearby."""


class Completion:
    """A linear map from the measured k-space of one slice to all of it."""

    def __init__(self, aliased: CoilSlice, folding: Folding, coils: Espirit, kspace: np.ndarray) -> None:
        self.folding, self.sampling, self.step = folding, folding.sampling, aliased.acceleration
        n_coils, rows, cols = aliased.maps.shape
        self.plane = rows // self.step, cols
        unit = float(np.trace(aliased.covariance).real / n_coils) ** 0.5
        self.whiten = covariance_power(aliased.covariance / unit**2, -0.5)

        places = np.ogrid[: kspace.shape[1], : kspace.shape[2]]
        reaches = (
            max(echo - ends.start, ends.stop - echo)
            for echo, ends in zip(folding.echo, self.sampling.extent, strict=True)
        )
        radius = np.hypot(
            *((place - echo) / reach for place, echo, reach in zip(places, folding.echo, reaches, strict=True))
        )
        self.fine = np.interp(radius, FINE, (0, 1)).astype(np.float32)
        # Each prior is the deviation of a white image with as much power as the data have at its frequencies.
        energy, lattice = total_power(kspace * (1 / unit)), self.sampling.lattice & self.sampling.measured
        coarse = max(COARSE_PRIOR * float(energy[lattice].mean()) ** 0.5, LEAST_PRIOR)
        around = lattice & (np.abs(radius - FINE[1]) < 0.15)
        detail = max(float(energy[around].mean()) - n_coils / folding.noise_gain, 0)
        self.priors = coarse, min(coarse, max(FINE_PRIOR * detail**0.5, LEAST_PRIOR))

        first, second = (folding.mosaic(size) for size in coils.sizes(folding.shape))
        columns = [aliased.maps * (np.minimum(first / AIR, 1) ** 3 + 0.003)]
        if SECOND_PRIOR * coarse * second.max() > 0.2:
            columns.append(folding.mosaic(coils.second_maps(folding.shape)) * (SECOND_PRIOR * second))
        # (n_coils, n_unknowns, n_folded_voxels)
        self.maps = np.concatenate([part.reshape(n_coils, self.step, -1) for part in columns], 1, dtype=np.complex64)
        self.adjoint = np.conjugate(mix(self.whiten, self.maps).T, dtype=np.complex128, order="C")
        self.gram = self.adjoint @ self.adjoint.conj().swapaxes(1, 2)
        self.inverses = [np.linalg.inv(self.gram + np.eye(self.gram.shape[1]) / prior**2) for prior in self.priors]

    def predict(self, kspace: np.ndarray) -> np.ndarray:
        """All of k-space, from the lattice alone."""
        folded = mix(self.whiten, self.folding.aliased(kspace)[:, : self.plane[0]]).reshape(len(kspace), -1)
        matched = self.adjoint @ folded.T[:, :, None]
        coarse, fine = (self._kspace((inverse @ matched)[:, :, 0].T.astype(np.complex64)) for inverse in self.inverses)
        return coarse + self.fine * (fine - coarse)

    def __call__(self, kspace: np.ndarray, predicted: np.ndarray | None = None) -> np.ndarray:
        predicted = self.predict(kspace) if predicted is None else predicted
        return np.where(self.sampling.measured, kspace, predicted * self.sampling.covered)

    def amplification(self) -> np.ndarray:
        """The combined image's noise variance over that of a fully sampled scan, on the scan's grid."""
        step, n_unknowns = self.step, self.gram.shape[1]
        overlap = self.gram[:, :step] * np.eye(step)[:, np.arange(n_unknowns) % step]
        # A voxel holds its estimate, and its share of what the estimate leaves of the measured samples.
        weights = [
            (overlap + np.eye(step, n_unknowns) / (step * prior**2)) @ inverse
            for prior, inverse in zip(self.priors, self.inverses, strict=True)
        ]
        filled = self.sampling.covered & ~self.sampling.measured
        shares = 1 - self.fine[filled], self.fine[filled]
        variance = sum(
            np.mean(shares[one] * shares[other]) * ((weights[one] @ self.gram) * weights[other].conj()).sum(2).real
            for one, other in np.ndindex(2, 2)
        )
        lattice = step * variance / self.gram[:, range(step), range(step)].real
        skipped = filled.sum() / (1 - 1 / step) / self.sampling.covered.sum()
        return 1 + min(skipped, 1) * (self.folding.on_scan_grid(lattice.T.reshape(-1, self.plane[1])) - 1)

    def misfit(self, kspace: np.ndarray, predicted: np.ndarray, covariance: np.ndarray) -> float:
        """What the maps leave of the lattice beyond noise of this `covariance`, over the amplitude of the signal.

        It is taken where the signal is strongest, apart from the calibration lines, which need no unfolding.
        """
        lattice, measured = self.sampling.lattice, self.sampling.measured
        outer = lattice & measured & ~ndimage.maximum_filter(measured & ~lattice, 2 * max(self.sampling.steps) - 1)
        if not outer.any():
            return 0.0
        whiten = covariance_power(covariance, -0.5)
        energy = total_power(mix(whiten, predicted))
        strong = outer & (energy >= np.quantile(energy[outer], 0.95))
        left = total_power(mix(whiten, (kspace - predicted)[:, strong])) - TOLERATED * (len(kspace) - self.step)
        return float(np.sqrt(max(left.sum(), 0) / energy[lattice].sum()))

    def _kspace(self, unknowns: np.ndarray) -> np.ndarray:
        images = (self.maps * unknowns).reshape(len(self.maps), -1, self.step * self.plane[0], self.plane[1])
        return self.folding.kspace(images.sum(1))
