"""Estimating the channel noise covariance Ψ of one slice: from a noise scan, from the air, or from the null space.

The usual estimate, from the corners of the image, is too low: the receiver's filter damps the noise towards both ends
of the readout (the columns). In two real scans the variance there was 3 to 6 times lower than in the tissue.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import centred, squared_magnitude, sum_of_squares, to_images
from coil2coil.coils.sampling import Sampling, echo_centre, nonzero
from coil2coil.coils.sense import Unfolding, orthonormalise, project_out
from coil2coil.coils.whitening import covariance_power, is_singular, mix_channels, rms_noise_std, sample_covariance


@dataclass(frozen=True)
class NoiseParameters:
    """The numbers of the noise estimate. They are empirical, unless a reason is given. Windows are in voxels."""

    # A noise scan, and the edge of k-space
    min_scan_samples_per_coil: int = 4
    """With fewer samples, the sample covariance is close to singular."""
    edge_one_in: int = 10
    """The rough estimate takes the outermost tenth of the measured samples, within the next two limits."""
    min_edge_samples_per_coil: int = 20
    max_edge_samples: int = 8000
    """This only bounds the cost."""

    # Telling the object from the air
    n_segmentation_passes: int = 2
    """The first pass whitens with the rough covariance, and the second with that of the air found by the first."""
    energy_window: int = 9
    """Energies are averaged over this window. With 81 samples, the mean along one direction scatters by 11%."""
    min_signal_to_null_energy: float = 1.7
    """The object has this many times the null space's energy along the maps. In air, the ratio is 1."""
    object_erosion_window: int = 5
    air_erosion_window: int = 3
    min_object_share: float = 0.005
    """A slice in which the object takes a smaller share of the voxels is taken to hold no anatomy."""
    min_column_fill: float = 0.15
    """Air is "beside" the object in the columns that hold this share of the object's fullest column."""
    max_air_energy_ratio: float = 1.6
    """Air that is this many times louder than a reference quantile of the air holds ghosts."""
    quantile_of_air_beside: float = 0.2
    """The reference beside the object is low, since ghosts run along the phase-encoding axis and gather there."""
    quantile_of_all_air: float = 0.5

    # Choosing the source
    air_voxels_per_coil: int = 100
    """Fewer voxels of air give a worse estimate than the null space does."""
    min_air_voxels_per_coil: int = 10
    """Fewer do not even improve on the rough covariance."""
    min_null_to_air_energy: float = 0.85
    """If the object's null space is quieter than this share of the air, the air holds ghosts or ringing."""
    quiet_quantile: float = 0.25
    max_quiet_ratio: float = 1.4
    """The object's null space counts as free of leaks up to this multiple of its `quiet_quantile`."""

    # Fitting the null space
    detail_window: int = 5
    flat_quantile: float = 0.2
    max_flat_ratio: float = 1.5
    """Anatomy is flat where the energy of its second differences is within this multiple of their `flat_quantile`."""
    min_flat_voxels_per_coil: int = 20
    n_em_iterations: int = 15
    max_em_voxels: int = 12000
    """This only bounds the cost."""
    em_block_voxels: int = 1024
    """So many voxels of every coil stay in the processor's cache from one step to the next."""
    null_space_error: float = 0.05
    """The relative error assumed for the fit. The variance along the maps is not seen, but extrapolated."""

    # Checking a noise scan against the data
    min_scan_ratio: float = 0.75
    max_scan_ratio: float = 1.4
    """The median over the channels of the data's variance over the noise scan's must lie between these two."""
    max_scan_ratio_range: float = 2.5
    """The largest of the channels' ratios may be this many times the smallest."""
    precise_scan_error: float = 0.01
    """A noise scan with a smaller relative error, which takes 10,000 samples, needs no refinement."""

    # Trusting the result
    min_clean_share: float = 0.1
    """This share of the tissue must be free of leaks, or the covariance does not describe the data."""
    min_clean_share_of_fit: float = 0.5
    """The same, for an estimate that is no more precise than a fit to the null space."""


PARAMETERS = NoiseParameters()
_SMALLEST_SCALE = 1e-12  # keeps the covariance of noise-free data from becoming zero


@dataclass(frozen=True)
class NoiseEstimate:
    """A channel noise covariance, and how it was found.

    Attributes:
        covariance: Ψ = E[n nᴴ], (n_coils, n_coils).
        error: The relative standard error of the variance along one direction. N independent samples give 1 / √N.
        source: Where it comes from, in words for the user.
        is_fallback: Whether a noise scan had to be set aside, because the data contradict it.
    """

    covariance: np.ndarray
    error: float
    source: str
    is_fallback: bool = False

    @classmethod
    def from_samples(cls, samples: np.ndarray, source: str) -> "NoiseEstimate":
        """Take the sample covariance of independent noise samples, (n_coils, n_samples)."""
        return cls(sample_covariance(samples), samples.shape[1] ** -0.5, source)

    def scaled(self, factor: float) -> "NoiseEstimate":
        """Multiply the covariance by `factor`."""
        return replace(self, covariance=self.covariance * factor)

    def is_trustworthy(self, clean_share: float) -> bool:
        """Tell whether the estimate describes a slice in which `clean_share` of the tissue shows no leak.

        A covariance that was fitted to the null space takes a widespread leak for noise, so more is asked of it.
        """
        is_imprecise = self.error >= PARAMETERS.null_space_error
        required = PARAMETERS.min_clean_share_of_fit if is_imprecise else PARAMETERS.min_clean_share
        return clean_share > required and not is_singular(self.covariance)


@dataclass(frozen=True)
class _Regions:
    """Masks of a folded slice, (folded rows, cols). The air is without its ghosts."""

    object: np.ndarray
    air_beside: np.ndarray  # at the object's readout positions, where the receiver's filter is as in the object
    all_air: np.ndarray


def from_noise_scan(readouts: np.ndarray, source: str) -> NoiseEstimate | None:
    """Estimate the covariance of one k-space sample from readouts that were acquired without excitation.

    Only the central half of each readout's spectrum is used, where the receiver's filter is flat.

    Args:
        readouts: (n_coils, n_readouts, n_samples).
        source: Names the noise scan for the user.

    Returns:
        None if the samples are too few, not finite, or all zero.
    """
    n_coils, _, n_samples = readouts.shape
    pass_band = to_images(readouts, (-1,))[..., centred(n_samples, max(1, n_samples // 2))]
    samples = pass_band.reshape(n_coils, -1)
    is_enough = samples.shape[1] >= PARAMETERS.min_scan_samples_per_coil * n_coils
    if not (is_enough and np.isfinite(samples).all() and samples.any()):
        return None
    return NoiseEstimate.from_samples(samples, source)


def kspace_edge_covariance(kspace: np.ndarray, sampling: Sampling) -> np.ndarray:
    """Take the covariance of the outermost samples of `kspace`, (n_coils, rows, cols): noise, plus a little signal.

    The distance from the echo is √|k_row| + √|k_col|, with each k from −1 to 1. It favours the corners, since the
    signal reaches furthest along the two axes.
    """
    rows, cols = np.nonzero(sampling.measured)
    echo = echo_centre(kspace)
    row_offset = np.abs(rows - echo.row)
    col_offset = np.abs(cols - echo.col)
    distance = (row_offset / row_offset.max()) ** 0.5 + (col_offset / col_offset.max()) ** 0.5
    count = max(len(rows) // PARAMETERS.edge_one_in, PARAMETERS.min_edge_samples_per_coil * len(kspace))
    outer = np.argsort(distance)[-min(count, PARAMETERS.max_edge_samples) :]
    return sample_covariance(kspace[:, rows[outer], cols[outer]])


def estimate_noise(
    images: np.ndarray,
    maps: np.ndarray,
    rough: np.ndarray,
    acceleration: int = 1,
    scanned: NoiseEstimate | None = None,
) -> NoiseEstimate:
    """Estimate the noise covariance of one voxel of the coil images, from the best source that the slice offers.

    In order of preference, the sources are:

    1. a noise scan, if the estimate from the data agrees with it;
    2. the air beside the object;
    3. any air for the channels' correlation, scaled so that the object's null space has an energy of 1;
    4. a fit to the object's null space, where air is scarce or holds ghosts.

    Args:
        images: Coil images, (n_coils, rows, cols), aliased along the rows if accelerated.
        maps: Their sensitivities, of the same shape.
        rough: A first guess at the covariance, (n_coils, n_coils).
        acceleration: The number of voxels that alias together.
        scanned: The estimate from a noise scan, on the scale of `images`.
    """
    has_null_space = len(images) > acceleration
    if not has_null_space:
        return scanned or NoiseEstimate(rough, 1.0, "the edge of k-space")
    found = _estimate_from_data(images, maps, rough, acceleration)
    return found if scanned is None else _reconcile(scanned, found)


def _estimate_from_data(images: np.ndarray, maps: np.ndarray, rough: np.ndarray, acceleration: int) -> NoiseEstimate:
    """Estimate Ψ without a noise scan: from the air, or from the null space if the air is scarce or holds ghosts.

    Air that does not lie beside the object gives only the channels' correlation, and the null space gives the level.
    """
    n_coils = len(images)
    folded = images[:, : images.shape[1] // acceleration]
    valid = ndimage.minimum_filter(nonzero(images)[: folded.shape[1]], 3)  # clear of regions that were set to zero
    if not valid.any():
        valid = np.ones_like(valid)
    enough_air = PARAMETERS.air_voxels_per_coil * n_coils

    covariance = rough
    for _ in range(PARAMETERS.n_segmentation_passes):
        regions = _segment(Unfolding(images, maps, covariance, acceleration), valid)
        is_beside = regions.air_beside.sum() >= enough_air
        air = regions.air_beside if is_beside else regions.all_air
        if air.sum() < PARAMETERS.min_air_voxels_per_coil * n_coils:
            break
        covariance = sample_covariance(folded[:, air])

    null_energy = Unfolding(images, maps, covariance, acceleration).null_energy
    level = _local_mean(null_energy)
    quiet_level = np.quantile(level[regions.object], PARAMETERS.quiet_quantile)
    quiet = regions.object & (level <= PARAMETERS.max_quiet_ratio * quiet_level)
    air_has_ghosts = np.median(level[regions.object]) < PARAMETERS.min_null_to_air_energy

    if air.sum() < enough_air or air_has_ghosts:
        start = _covariance_of_flat_anatomy(folded, regions.object, covariance)
        fitted = _fit_null_space(images, maps, start, quiet)
        return NoiseEstimate(fitted, PARAMETERS.null_space_error * acceleration**0.5, "the coils' null space")
    error = air.sum() ** -0.5
    if is_beside:
        return NoiseEstimate(covariance, error, "air beside the object")
    # The receiver damps all channels alike, so any air tells their correlation.
    return NoiseEstimate(covariance * float(null_energy[quiet].mean()), error, "air, scaled to the null space")


def _local_mean(energy: np.ndarray) -> np.ndarray:
    return ndimage.uniform_filter(energy.astype(float), PARAMETERS.energy_window)


def _segment(unfolding: Unfolding, valid: np.ndarray) -> _Regions:
    """Tell the object from the air among the `valid` voxels, without knowing the noise level.

    In air, whitened data hold as much energy along the maps as along a null direction, whatever that level is.
    """
    signal = _local_mean(np.mean([squared_magnitude(coefficient) for coefficient in unfolding.coefficients], 0))
    null = _local_mean(unfolding.null_energy)
    bright = (signal > PARAMETERS.min_signal_to_null_energy * null) & valid
    inside = ndimage.minimum_filter(bright, PARAMETERS.object_erosion_window)
    if inside.mean() < PARAMETERS.min_object_share:  # take the middle half of the readout in the object's place
        inside[:, centred(inside.shape[1], inside.shape[1] // 2)] = True
        inside = inside & valid if (inside & valid).any() else valid
    total = signal * unfolding.acceleration + null * unfolding.n_null

    def without_ghosts(air: np.ndarray, quantile: float) -> np.ndarray:
        if not air.any():
            return air
        return air & (total < PARAMETERS.max_air_energy_ratio * np.quantile(total[air], quantile))

    air = ~ndimage.maximum_filter(bright, PARAMETERS.air_erosion_window) & valid
    column_fill = inside.sum(0)
    object_columns = column_fill > PARAMETERS.min_column_fill * column_fill.max()
    return _Regions(
        object=inside,
        air_beside=without_ghosts(air & object_columns, PARAMETERS.quantile_of_air_beside),
        all_air=without_ghosts(air, PARAMETERS.quantile_of_all_air),
    )


def _covariance_of_flat_anatomy(images: np.ndarray, where: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Estimate Ψ up to a factor, from the images' second differences in the flattest parts of the mask `where`.

    Second differences along both axes remove smooth anatomy and keep the channels' correlation. Unlike the null space,
    they see every direction in channel space, so they make a good start for `_fit_null_space`. The result has the
    trace of `rough`, and is `rough` itself if too little of the anatomy is flat.
    """
    trace = np.trace(rough).real
    padded = np.pad(images, ((0, 0), (1, 1), (1, 1)), "wrap")
    detail = np.diff(np.diff(padded, n=2, axis=1), n=2, axis=2)
    detail *= float(trace) ** -0.5
    whitened = mix_channels(covariance_power(rough / trace, -0.5), detail)
    level = ndimage.uniform_filter(sum_of_squares(whitened), PARAMETERS.detail_window)
    flat = where & (level <= PARAMETERS.max_flat_ratio * np.quantile(level[where], PARAMETERS.flat_quantile))
    found = sample_covariance(detail[:, flat])
    if flat.sum() < PARAMETERS.min_flat_voxels_per_coil * len(images) or is_singular(found):
        return rough
    return found * trace / np.trace(found).real


def _fit_null_space(images: np.ndarray, maps: np.ndarray, covariance: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Fit Ψ to the null space by expectation–maximisation, with the noise along the maps as the missing data.

    Each voxel hides the noise along its own maps, but the maps turn from voxel to voxel, so together they show nearly
    all directions. With the residual r and the basis B of `Unfolding`, both whitened by the current Ψ, one step is

        Ψ ← Ψ^(1/2) · mean(r rᴴ + B Bᴴ) · Ψ^(1/2)

    Args:
        images: Coil images, (n_coils, rows, cols).
        maps: Their sensitivities, of the same shape.
        covariance: The start, which need only be right up to a factor.
        where: The voxels to fit, (rows / R, cols) bool for the acceleration R.

    Reference: Dempster, Laird and Rubin, J R Stat Soc B 39:1, 1977, for the algorithm in general.
    """
    n_coils = len(images)
    acceleration = maps.shape[1] // len(where)
    voxels = np.flatnonzero(where)
    voxels = voxels[:: 1 + len(voxels) // PARAMETERS.max_em_voxels]
    samples = images.reshape(n_coils, 1, -1).take(voxels, 2)
    aliases = maps.reshape(n_coils, acceleration, -1).take(voxels, 2)
    level = float(Unfolding(samples, aliases, covariance, acceleration).null_energy.mean())
    covariance = covariance * max(level, _SMALLEST_SCALE)

    columns = np.concatenate([aliases, samples], 1).swapaxes(0, 1)
    size = PARAMETERS.em_block_voxels
    blocks = [np.ascontiguousarray(columns[..., start : start + size]) for start in range(0, len(voxels), size)]
    for _ in range(PARAMETERS.n_em_iterations):
        noise_std = rms_noise_std(covariance)
        whiten = covariance_power(covariance / noise_std**2, -0.5)
        scatters = [_expected_scatter(block[:-1], block[-1], whiten, noise_std) for block in blocks]
        mean_scatter = np.sum(scatters, 0, complex) / len(voxels)
        colour = covariance_power(covariance, 0.5)
        covariance = colour @ mean_scatter @ colour
    return covariance


def _expected_scatter(aliases: np.ndarray, samples: np.ndarray, whiten: np.ndarray, noise_std: float) -> np.ndarray:
    """Take the expectation step: the sum over voxels of E[n nᴴ | data] = r rᴴ + B Bᴴ, for the whitened noise n.

    Args:
        aliases: The maps of each alias, (acceleration, n_coils, n_voxels).
        samples: The data, (n_coils, n_voxels).
        whiten: (Ψ / noise_std²)^(−1/2).
        noise_std: The root mean square of the channels' noise.
    """
    basis: list[np.ndarray] = []
    for alias in aliases:
        basis.append(orthonormalise(mix_channels(whiten, alias), basis).direction)
    residual = project_out(mix_channels(whiten / noise_std, samples), basis).remainder
    return np.sum([part @ part.conj().T for part in (residual, *basis)], 0)


def _reconcile(scanned: NoiseEstimate, found: NoiseEstimate) -> NoiseEstimate:
    """Check a noise scan against the estimate that was `found` in the data, and take the best of both.

    A noise scan that disagrees is set aside, and a precise one is taken as it is. A short one is brought to the data's
    level, and the two are averaged with the weights 1 / error².
    """
    scanned_variances = np.maximum(np.diag(scanned.covariance).real, np.finfo(float).tiny)
    ratios = np.diag(found.covariance).real / scanned_variances
    ratio = float(np.median(ratios))
    levels_agree = PARAMETERS.min_scan_ratio < ratio < PARAMETERS.max_scan_ratio
    if not levels_agree or ratios.max() > PARAMETERS.max_scan_ratio_range * ratios.min():
        return replace(found, source=f"{found.source}, since the data do not match {scanned.source}", is_fallback=True)
    if scanned.error < max(found.error, PARAMETERS.precise_scan_error):
        return scanned
    weight = found.error**2 / (found.error**2 + scanned.error**2)
    covariance = weight * scanned.covariance * ratio + (1 - weight) * found.covariance
    return NoiseEstimate(covariance, found.error, f"{scanned.source}, refined with {found.source}")
