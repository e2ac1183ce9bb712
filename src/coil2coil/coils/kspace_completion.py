"""Filling in the k-space samples that acceleration skipped, by regularised SENSE.

In each folded voxel, the unknowns x are the R aliases, and R more along a second set of maps where anatomy wraps
around. With the whitened data y, the whitened maps S and a Gaussian prior of the standard deviation τ,

    x̂ = (SᴴS + I / τ²)⁻¹ Sᴴ y

The maps are weighted by the calibration image, so the prior keeps signal out of the air. It also bounds the noise where
the coils can hardly tell two voxels apart. Coarse structure is stronger than fine detail, so the system is solved for
two values of τ, and the predictions are blended by spatial frequency. Every measured sample stays as it is.

References: Pruessmann et al., Magn Reson Med 42:952, 1999; Uecker et al., Magn Reson Med 71:990, 2014, for the second
set of maps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from coil2coil.coils.aliasing import AliasingGrid
from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.espirit import Espirit
from coil2coil.coils.fourier import sum_of_squares
from coil2coil.coils.whitening import covariance_power, mix_channels, rms_noise_std


@dataclass(frozen=True)
class CompletionParameters:
    """The numbers of the regularisation, all empirical.

    The priors are loose on purpose. A tight one would trade noise for aliasing, which no denoiser can remove.
    """

    coarse_prior: float = 1.5
    """τ for coarse structure, as a multiple of the root mean square of all the lattice's samples."""
    fine_prior: float = 5.0
    """τ for fine detail, as a multiple of the signal's root mean square around the frequency `blend_end`."""
    min_prior: float = 6.0
    """In standard deviations of the noise. However faint the detail, only voxels with a high g-factor are shrunk."""
    blend_start: float = 0.15
    blend_end: float = 0.5
    """Between these shares of the highest frequency, the coarse prior gives way to the fine one."""
    ring_half_width: float = 0.15
    """The fine detail is measured within this distance of `blend_end`."""

    air_intensity: float = 0.3
    """Below this share of its root mean square, the calibration image is mostly the blur of tissue nearby."""
    air_exponent: int = 3
    air_weight: float = 0.003
    """There, the prior falls with that power of the intensity, down to this share."""
    second_prior: float = 0.5
    """The prior along the second maps, as a multiple of the intensity that the calibration image shows along them."""
    min_second_prior: float = 0.2
    """In standard deviations of the noise. If that prior is smaller everywhere, the second maps are left out."""

    strong_quantile: float = 0.95
    """The misfit is measured in the samples above this quantile of the predicted energy."""
    tolerated_null_energy: float = 2.0
    """Up to this multiple of the noise variance in each null direction is no misfit."""


PARAMETERS = CompletionParameters()


class _Priors(NamedTuple):
    """The prior standard deviation τ of the image at low and at high spatial frequencies, in units of the noise."""

    coarse: float
    fine: float


class KspaceCompletion:
    """A linear map from the measured k-space of one slice to all of it.

    Args:
        aliased: The lattice's coil images and their maps, in the alias order of `grid`.
        grid: How the voxels alias.
        espirit: The slice's sensitivities.
        kspace: The measured data, (n_coils, rows, cols), which set the priors.
    """

    def __init__(self, aliased: CoilSlice, grid: AliasingGrid, espirit: Espirit, kspace: np.ndarray) -> None:
        self.grid = grid
        self.sampling = grid.sampling
        self.acceleration = aliased.acceleration
        n_coils, rows, self._cols = aliased.maps.shape
        self._folded_rows = rows // self.acceleration
        noise_std = rms_noise_std(aliased.covariance)
        self._whiten = covariance_power(aliased.covariance / noise_std**2, -0.5)

        radius = _distance_from_echo(grid)
        blend = PARAMETERS.blend_start, PARAMETERS.blend_end
        self._fine_share = np.interp(radius, blend, (0, 1)).astype(np.float32)
        self._priors = _choose_priors(kspace * (1 / noise_std), radius, grid)

        weighted = _weighted_maps(aliased.maps, espirit, grid, self._priors.coarse)
        by_alias = [maps.reshape(n_coils, self.acceleration, -1) for maps in weighted]
        self._maps = np.concatenate(by_alias, 1, dtype=np.complex64)  # (n_coils, n_unknowns, n_folded_voxels)
        self._adjoint = np.conjugate(mix_channels(self._whiten, self._maps).T, dtype=np.complex128, order="C")  # Sᴴ
        self._gram = self._adjoint @ self._adjoint.conj().swapaxes(1, 2)  # SᴴS
        identity = np.eye(self._gram.shape[1])
        self._inverses = [np.linalg.inv(self._gram + identity / prior**2) for prior in self._priors]

    def predict(self, kspace: np.ndarray) -> np.ndarray:
        """Predict all of k-space, (n_coils, rows, cols), from the samples of `kspace` that lie on the lattice."""
        folded = self.grid.aliased(kspace)[:, : self._folded_rows]
        whitened = mix_channels(self._whiten, folded).reshape(len(kspace), -1)
        matched = self._adjoint @ whitened.T[:, :, None]  # Sᴴy
        coarse, fine = [self._coil_kspace(inverse @ matched) for inverse in self._inverses]
        return coarse + self._fine_share * (fine - coarse)

    def __call__(self, kspace: np.ndarray, predicted: np.ndarray | None = None) -> np.ndarray:
        """Return `kspace` with its skipped samples filled in. What partial Fourier cut off stays zero.

        Args:
            kspace: (n_coils, rows, cols).
            predicted: The result of `predict(kspace)`, if it is at hand.
        """
        if predicted is None:
            predicted = self.predict(kspace)
        return np.where(self.sampling.measured, kspace, predicted * self.sampling.covered)

    def noise_amplification(self) -> np.ndarray:
        """Return the combined image's noise variance over that of a fully sampled scan: (rows, cols), R g² for SENSE.

        For one prior, the combined voxels are W Sᴴy with a matrix W, so their covariance is W SᴴS Wᴴ. The two priors'
        terms, and their cross terms, are weighted by their mean shares of the filled samples. Calibration lines are
        measured and add no such noise, so the excess over 1 is scaled by the share of the gaps that had to be filled.
        """
        n_aliases, n_unknowns = self.acceleration, self._gram.shape[1]
        same_voxel = np.eye(n_aliases)[:, np.arange(n_unknowns) % n_aliases]
        combination = self._gram[:, :n_aliases] * same_voxel
        # A voxel holds its estimate, and 1 / R of what the estimate leaves unexplained of the measured samples.
        weights = [
            (combination + np.eye(n_aliases, n_unknowns) / (n_aliases * prior**2)) @ inverse
            for prior, inverse in zip(self._priors, self._inverses, strict=True)
        ]
        filled = self.sampling.covered & ~self.sampling.measured
        shares = 1 - self._fine_share[filled], self._fine_share[filled]
        variance = 0.0
        for one, other in np.ndindex(2, 2):
            covariance = ((weights[one] @ self._gram) * weights[other].conj()).sum(2).real
            variance = variance + np.mean(shares[one] * shares[other]) * covariance
        diagonal = self._gram[:, range(n_aliases), range(n_aliases)].real
        on_lattice = (n_aliases * variance / diagonal).T.reshape(-1, self._cols)
        filled_share = filled.sum() / (1 - 1 / n_aliases) / self.sampling.covered.sum()
        return 1 + min(filled_share, 1) * (self.grid.on_scan_grid(on_lattice) - 1)

    def misfit(self, kspace: np.ndarray, predicted: np.ndarray, covariance: np.ndarray) -> float:
        """Measure how much of the signal the maps fail to explain, which warns of residual aliasing.

        This is √(Σ (|measured − predicted|² − noise) / Σ |predicted|²), after whitening. The upper sum runs over the
        strongest samples outside the calibration lines, which need no unfolding, and the lower over the whole lattice.

        Args:
            kspace: The measured data, (n_coils, rows, cols).
            predicted: The result of `predict(kspace)`.
            covariance: Ψ of one k-space sample.
        """
        lattice, measured = self.sampling.lattice, self.sampling.measured
        calibration = ndimage.maximum_filter(measured & ~lattice, 2 * max(self.sampling.steps) - 1)
        outer = lattice & measured & ~calibration
        if not outer.any():
            return 0.0
        whiten = covariance_power(covariance, -0.5)
        energy = sum_of_squares(mix_channels(whiten, predicted))
        strong = outer & (energy >= np.quantile(energy[outer], PARAMETERS.strong_quantile))
        residual = sum_of_squares(mix_channels(whiten, (kspace - predicted)[:, strong]))
        excess = residual - PARAMETERS.tolerated_null_energy * (len(kspace) - self.acceleration)
        return float(np.sqrt(max(excess.sum(), 0) / energy[lattice].sum()))

    def _coil_kspace(self, solution: np.ndarray) -> np.ndarray:
        """Turn the SENSE solution, (n_folded_voxels, n_unknowns, 1), into k-space, (n_coils, rows, cols)."""
        unknowns = solution[:, :, 0].T.astype(np.complex64)
        unfolded_shape = self.acceleration * self._folded_rows, self._cols
        by_set_of_maps = (self._maps * unknowns).reshape(len(self._maps), -1, *unfolded_shape)
        return self.grid.kspace(by_set_of_maps.sum(1))


def _distance_from_echo(grid: AliasingGrid) -> np.ndarray:
    """Return each sample's distance from the echo, (rows, cols), with 1 at the far end of each measured axis."""
    row_extent, col_extent = grid.sampling.extent
    rows, cols = grid.sampling.measured.shape

    def along(size: int, echo: int, extent: slice) -> np.ndarray:
        return (np.arange(size) - echo) / max(echo - extent.start, extent.stop - echo)

    return np.hypot(along(rows, grid.echo.row, row_extent)[:, None], along(cols, grid.echo.col, col_extent))


def _choose_priors(kspace: np.ndarray, radius: np.ndarray, grid: AliasingGrid) -> _Priors:
    """Choose the image's prior standard deviations τ, which regularise SENSE at low and at high frequencies.

    Each follows the standard deviation of a white image that has the data's power at those frequencies.
    `kspace` is in units of the noise of an aliased voxel, and `radius` is from `_distance_from_echo`.
    """
    energy = sum_of_squares(kspace)
    lattice = grid.sampling.lattice & grid.sampling.measured
    coarse = max(PARAMETERS.coarse_prior * float(energy[lattice].mean()) ** 0.5, PARAMETERS.min_prior)
    ring = lattice & (np.abs(radius - PARAMETERS.blend_end) < PARAMETERS.ring_half_width)
    noise_energy = len(kspace) / grid.noise_gain
    detail_energy = max(float(energy[ring].mean()) - noise_energy, 0)
    fine = max(PARAMETERS.fine_prior * detail_energy**0.5, PARAMETERS.min_prior)
    return _Priors(coarse, min(coarse, fine))


def _weighted_maps(maps: np.ndarray, espirit: Espirit, grid: AliasingGrid, coarse_prior: float) -> list[np.ndarray]:
    """Return one or two sets of maps in alias order, each multiplied by a weight in every voxel.

    Multiplying a map by w is the same as multiplying the prior standard deviation of its image by w. So a low weight
    suppresses the image, as it should in air, and for the second set where no tissues overlap.
    """
    intensities = espirit.intensities(grid.shape)
    total = grid.in_alias_order(intensities.total)
    second = grid.in_alias_order(intensities.second)
    support = np.minimum(total / PARAMETERS.air_intensity, 1) ** PARAMETERS.air_exponent + PARAMETERS.air_weight
    weighted = [maps * support]
    if PARAMETERS.second_prior * coarse_prior * second.max() > PARAMETERS.min_second_prior:
        weighted.append(grid.in_alias_order(espirit.second_maps(grid.shape)) * (PARAMETERS.second_prior * second))
    return weighted
