"""The joint denoiser's stages in order, for real-valued volumes: magnitudes, signed images, or a part of complex ones.

1. Choose the volumes that are denoised together (`volume_selection`).
2. Measure their noise level, and divide by it (`noise_level`).
3. Take the principal components over the volumes, and denoise those with the network (`pca`).
4. Recover local signal and lone events from the residual (`residual`).
5. Remove the Rician floor (`rician_floor`), and return a small share of the residual.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from coil2coil.denoising.joint import noise_level, pca, residual, rician_floor, volume_selection
from coil2coil.denoising.joint.loading import InputVolume, LoadedSeries, load_series
from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.slice_threads import MapSlices, slice_threads
from coil2coil.denoising.joint.volume_store import VolumeStore, new_store
from coil2coil.denoising.signed_data import Signs
from coil2coil.denoising.stack import kept_positive
from coil2coil.resources import single_threaded_blas
from coil2coil.series.series import Result


class Content(Enum):
    """What the volumes hold."""

    IMAGE = auto()
    """Magnitudes or signed images, in their own units."""
    ALONG_PHASE = auto()
    """The part of whitened complex data along its phase: a non-negative signal under Gaussian noise."""
    ACROSS_PHASE = auto()
    """The part across its phase: a signal of either sign under Gaussian noise."""


class Floor(Enum):
    """What becomes of the Rician noise floor."""

    NONE = auto()
    """Signed data have none."""
    AVOIDED = auto()
    """Taking the part along the phase has avoided it."""
    REMOVE = auto()
    KEEP = auto()

    @property
    def is_rician(self) -> bool:
        return self in (Floor.REMOVE, Floor.KEEP)


@dataclass(frozen=True)
class _WhitenedGroup:
    """The volumes that are denoised together, with their noise level."""

    series: LoadedSeries
    group: volume_selection.VolumeGroup
    noise: noise_level.NoiseMaps

    def unit(self, index: int) -> np.ndarray:
        """Return the standard deviation of one slice of each independent volume, (n_independent, rows, columns)."""
        return self.group.scales[:, None, None] * self.noise.voxel_std[index]

    def slice(self, index: int) -> np.ndarray:
        """Return that slice of the independent volumes, divided by their standard deviation."""
        return self.series.volumes[:, index][self.group.independent] / self.unit(index)


@dataclass(frozen=True)
class _DenoisedGroup:
    """The outcome of joint denoising.

    Attributes:
        images: The denoised volumes, in the order of `group.members`.
        returned: The share of the residual that was put back, as a mean over all the principal directions.
    """

    group: volume_selection.VolumeGroup
    images: VolumeStore
    sigma: np.ndarray
    returned: float

    def result(self, number: int, source: np.ndarray) -> Result:
        """Return the result for the member that is volume `number` of the series."""
        position = self.group.members.tolist().index(number)
        valid = source != 0
        sigma = self.sigma * self.group.scale_of(position) * valid
        return Result(source, self.images[position] * valid, sigma, is_joint=True, returned_fraction=self.returned)


def denoise_real(
    inputs: Iterable[InputVolume],
    shape: tuple[int, ...],
    network: Network,
    parameters: JointParameters,
    *,
    content: Content = Content.IMAGE,
    keep_floor: bool = False,
) -> Iterator[Result]:
    """Denoise real-valued volumes together where that is better, and else one by one.

    Args:
        shape: (n_volumes, n_slices, rows, columns).
        keep_floor: Whether magnitudes keep their Rician floor.

    Yields:
        A result for each volume in order, which is zero outside that volume's image.
    """
    with ExitStack() as cleanup:
        series = load_series(inputs, new_store(shape, np.float32, cleanup))
        floor = _choose_floor(content, series.signs, keep_floor)
        # One thread is quicker on small matrices, and gives the same result on any number of cores.
        with single_threaded_blas:
            joint = _denoise_jointly(series, network, content, floor, parameters, cleanup)
        for number in range(len(series.volumes)):
            if joint and number in joint.group.members:
                yield joint.result(number, series.volumes[number])
            else:
                yield _denoise_alone(series, number, network, content, floor)


def _choose_floor(content: Content, signs: Signs, keep_floor: bool) -> Floor:
    if content is Content.ALONG_PHASE:
        return Floor.AVOIDED
    if content is Content.IMAGE and signs is Signs.MAGNITUDE:
        return Floor.KEEP if keep_floor else Floor.REMOVE
    return Floor.NONE


def _denoise_alone(series: LoadedSeries, number: int, network: Network, content: Content, floor: Floor) -> Result:
    """Denoise one volume with the network alone."""
    source = series.volumes[number]
    if content is Content.ALONG_PHASE:
        return Result(source, network.denoise_faint(source, source != 0))
    if content is Content.ACROSS_PHASE:
        return Result(source, network.denoise_signed(source, source != 0))
    sigma = None if series.sigma is None else series.sigma * series.sigma_ratios[number]
    if series.volume_signs[number] is Signs.SIGNED_TISSUE:
        return network.denoise_signed_volume(source, sigma)
    result = network.denoise(source, sigma)
    return _restore_floor(result) if floor is Floor.KEEP else result


def _restore_floor(result: Result) -> Result:
    """Put back the floor that the network removes from a single volume: x becomes E|x + n| for the result's σ."""
    assert result.noise is not None
    has_floor = (result.noise > 0) & (result.image > 0)
    sigma = result.noise[has_floor]
    image = result.image.copy()
    image[has_floor] = sigma * rician_floor.expected_magnitude(image[has_floor] / sigma)
    return replace(result, image=image)


def _denoise_jointly(
    series: LoadedSeries,
    network: Network,
    content: Content,
    floor: Floor,
    parameters: JointParameters,
    cleanup: ExitStack,
) -> _DenoisedGroup | None:
    """Denoise the volumes that belong together. Return None if all of them are better denoised one by one."""
    if len(series.volumes) < 2 or np.count_nonzero(series.valid) < parameters.min_voxels or not network.gives_noise:
        return None
    map_slices = slice_threads(series.volumes.shape, network.model.threads, cleanup)
    probe = volume_selection.place_probe(series)
    group = volume_selection.select_volumes(series, probe, network, parameters, map_slices)
    if group is None:
        return None
    noise = noise_level.group_noise(series, group, network, parameters, map_slices, is_rician=floor.is_rician)
    whitened = _WhitenedGroup(series, group, noise)
    moments = map_slices(lambda index: pca.second_moment(whitened.slice(index), parameters), range(len(series.valid)))
    basis = pca.principal_directions(moments)
    # For the parts of complex data, the pass over their magnitudes has decided this already.
    if content is Content.IMAGE and not _components_help(whitened, basis, probe, parameters):
        return None
    images = new_store((len(group.members), *series.valid.shape), np.float32, cleanup)
    n_kept = _denoise_group(whitened, basis, images, network, floor, parameters, map_slices)
    dropped_share = 1 - n_kept / len(basis)
    returned = parameters.returned + dropped_share * parameters.returned_of_dropped
    return _DenoisedGroup(group, images, noise.sigma, returned)


def _components_help(
    whitened: _WhitenedGroup, basis: np.ndarray, probe: volume_selection.Probe, parameters: JointParameters
) -> bool:
    """Say whether the coding gain at the probe reaches the least that a series of this length needs."""
    lengths = (parameters.short_series, parameters.medium_series, parameters.long_series)
    needed = np.interp(len(basis), lengths, parameters.min_coding_gain)
    planes = whitened.slice(probe.index)[:, *probe.area]
    return bool(volume_selection.coding_gain(planes, basis, probe.tissue) >= needed)


def _denoise_group(
    whitened: _WhitenedGroup,
    basis: np.ndarray,
    images: VolumeStore,
    network: Network,
    floor: Floor,
    parameters: JointParameters,
    map_slices: MapSlices,
) -> int:
    """Fill `images` with the group's denoised members, and return the number of components that were kept.

    To save memory, `images` holds the component images until each slice is finished.
    """
    series, group, noise = whitened.series, whitened.group, whitened.noise
    n_independent = len(basis)

    def project_slice(index: int) -> None:
        images[:n_independent, index] = np.tensordot(basis.T, whitened.slice(index), 1)

    list(map_slices(project_slice, range(len(series.valid))))
    counts = pca.denoise_components(images, n_independent, series.valid, network, parameters)
    kept_basis = basis[:, : counts.n_kept]

    def finish_slice(index: int) -> None:
        noisy = whitened.slice(index)
        sigma = noise.sigma[index] / noise.voxel_std[index]
        components = images[: counts.n_kept, index]
        rician_sigma = sigma if floor.is_rician else None
        estimate = _estimate_slice(
            noisy, components, kept_basis, counts.n_dense, series.valid[index], rician_sigma, parameters
        )
        denoised = _remove_bias(estimate, noisy, kept_basis, sigma, floor, parameters)
        unit = whitened.unit(index)
        images[:n_independent, index] = denoised * unit
        if len(group.dependent):  # A computed volume changes as those do that it was computed from.
            source = series.volumes[:, index][group.dependent]
            changed = source + np.tensordot(group.weights, (denoised - noisy) * unit, 1)
            images[n_independent:, index] = kept_positive(changed, source) if floor.is_rician else changed

    list(map_slices(finish_slice, np.flatnonzero(series.valid.any((1, 2)))))
    return counts.n_kept


def _estimate_slice(
    noisy: np.ndarray,
    components: np.ndarray,
    basis: np.ndarray,
    n_dense: int,
    valid: np.ndarray,
    rician_sigma: np.ndarray | None,
    parameters: JointParameters,
) -> np.ndarray:
    """Estimate the expected value of one whitened slice: the denoised components, plus local signal and lone events.

    Args:
        noisy: The slice, (n_volumes, rows, columns). The result has the same shape.
        components: Its denoised component images, (n_kept, rows, columns).
        basis: Their directions, (n_volumes, n_kept).
        n_dense: The residual is taken against this many components only. The nearly empty ones after them could hide
            a part of an event or of a local signal.
        valid: The pixels of the image, (rows, columns).
        rician_sigma: For magnitudes, σ in the slice's units, (rows, columns). None for Gaussian noise.
    """
    estimate = np.tensordot(basis, components, 1)
    std: np.ndarray | int = 1
    if rician_sigma is not None:
        std = rician_sigma * np.sqrt(rician_floor.magnitude_variance(estimate / rician_sigma))
    dense_estimate = np.tensordot(basis[:, :n_dense], components[:n_dense], 1)
    standardised_residual = (noisy - dense_estimate) / std
    event_share = residual.outlier_share(standardised_residual, valid, parameters)
    local = residual.local_signal(standardised_residual, valid, parameters)
    # Where local signal is found, it replaces what the nearly empty components held of it.
    estimate += std * local.signal - local.confidence * (estimate - dense_estimate)
    estimate += residual.event_signal(noisy - estimate, event_share, basis)
    return estimate


def _remove_bias(
    estimate: np.ndarray,
    noisy: np.ndarray,
    basis: np.ndarray,
    sigma: np.ndarray,
    floor: Floor,
    parameters: JointParameters,
) -> np.ndarray:
    """Remove the Rician floor from one whitened slice if that is wanted, and return a share of its residual.

    Args:
        estimate: The result of `_estimate_slice` for `noisy` and `basis`.
        sigma: σ in the slice's units, (rows, columns).
    """
    returned = residual.returned_part(noisy - estimate, basis, parameters)
    if floor is Floor.AVOIDED:  # No more noise is returned than would be for the magnitude.
        returned *= np.sqrt(rician_floor.magnitude_variance(np.hypot(estimate, 1)))
    if not floor.is_rician:
        return estimate + returned
    estimate = kept_positive(estimate, noisy)
    if floor is Floor.REMOVE:
        estimate = sigma * rician_floor.remove_floor(estimate / sigma, parameters.mean_uncertainty)
    return residual.add_keeping_positive(estimate, returned)
