"""The stages in order, for real-valued volumes: magnitudes, signed images, or one part of complex ones."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from coil2coil.cores import single_threaded_blas
from coil2coil.denoising.joint import noise_level, pca, residual, rician_floor, volumes
from coil2coil.denoising.joint.loading import Input, Loaded, load
from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.store import Store, new_store
from coil2coil.denoising.stack import kept_positive
from coil2coil.series.series import Result
from coil2coil.series.values import negative_energy

VALUES_IN_FLIGHT = 12e6
"""Slices are finished side by side while they hold no more values than this, over all their volumes."""


class Values(Enum):
    """What the volumes hold."""

    MAGNITUDE = auto()  # or signed images, which their negative voxels tell apart
    ALONG_PHASE = auto()  # a non-negative signal under Gaussian noise with σ = 1
    ACROSS_PHASE = auto()  # a signal of either sign under such noise


class Floor(Enum):
    """What becomes of the noise floor."""

    NONE = auto()  # signed data have none
    AVOIDED = auto()  # by taking the part along the phase
    REMOVE = auto()
    KEEP = auto()

    @property
    def is_rician(self) -> bool:
        return self in (Floor.REMOVE, Floor.KEEP)


@dataclass(frozen=True)
class _Decomposition:
    """A group of volumes, with its noise level and its principal directions."""

    loaded: Loaded
    group: volumes.Group
    noise: noise_level.Noise
    basis: np.ndarray


def denoise_real(
    inputs: Iterable[Input],
    shape: tuple[int, ...],
    network: Network,
    parameters: Parameters,
    *,
    values: Values = Values.MAGNITUDE,
    keep_floor: bool = False,
) -> Iterator[Result]:
    """Denoise the volumes together where that is better, and else one by one.

    Args:
        shape: (n_volumes, n_slices, rows, columns).

    Returns:
        A result for each volume in order, which is zero outside that volume's image.
    """
    with ExitStack() as cleanup:
        loaded = load(inputs, new_store(shape, np.float32, cleanup))
        floor = Floor.AVOIDED if values is Values.ALONG_PHASE else Floor.NONE
        if values is Values.MAGNITUDE and loaded.negative_share < parameters.signed_share:
            floor = Floor.KEEP if keep_floor else Floor.REMOVE
        places: dict[int, int] = {}
        with single_threaded_blas:  # which is quicker on small matrices, and gives one result on any number of cores
            if found := _decompose(loaded, network, values, floor, parameters):
                places = {number: place for place, number in enumerate(found.group.members)}
                images = new_store((len(places), *shape[1:]), np.float32, cleanup)
                dropped = 1 - _denoise_group(found, images, network, floor, parameters) / len(found.basis)

        for number, factor in enumerate(loaded.factors):
            source = loaded.series[number]
            present = source != 0
            if found and number in places:
                sigma = found.noise.sigma * found.group.scale_of(places[number]) * present
                returned = parameters.returned + dropped * parameters.returned_of_dropped
                yield Result(source, images[places[number]] * present, sigma, is_joint=True, returned=returned)
            elif values is Values.MAGNITUDE:
                known = None if loaded.sigma is None else loaded.sigma * factor
                if negative_energy(source) > parameters.signed_energy:
                    yield network.denoise_signed_volume(source, known)
                else:
                    result = network.denoise(source, known)
                    yield _with_floor(result) if floor is Floor.KEEP else result
            else:
                denoise = network.denoise_faint if values is Values.ALONG_PHASE else network.denoise_signed
                yield Result(source, denoise(source, present))


def _with_floor(result: Result) -> Result:
    """The network removes the floor from a single volume. This puts it back, as E|x + n| for the result's σ."""
    assert result.noise is not None
    image, has_floor = result.image.copy(), (result.noise > 0) & (result.image > 0)
    sigma = result.noise[has_floor]
    image[has_floor] = sigma * rician_floor.expected_magnitude(image[has_floor] / sigma)
    return replace(result, image=image)


def _decompose(
    loaded: Loaded, network: Network, values: Values, floor: Floor, parameters: Parameters
) -> _Decomposition | None:
    """None if the volumes are better denoised one by one. For the parts of complex data, `may_join` has said that."""
    if len(loaded.series) < 2 or np.count_nonzero(loaded.present) < parameters.min_voxels or not network.gives_noise:
        return None
    probe = volumes.place_probe(loaded)
    if not (group := volumes.make_group(loaded, probe, network, parameters)):
        return None
    noise = noise_level.group_noise(loaded, group, network, parameters, is_rician=floor.is_rician)
    slices = (_whitened(loaded, group, noise, index) for index in range(len(loaded.present)))
    basis = pca.principal_directions(slices, parameters)
    if values is Values.MAGNITUDE:
        planes = _whitened(loaded, group, noise, probe.index)[:, *probe.area]
        least = np.interp(len(basis), (3, 8, parameters.long_series), parameters.min_coding_gain)
        if volumes.coding_gain(planes, basis, probe.tissue) < least:
            return None
    return _Decomposition(loaded, group, noise, basis)


def _whitened(loaded: Loaded, group: volumes.Group, noise: noise_level.Noise, index: int) -> np.ndarray:
    """One slice of the independent volumes, divided so that its noise has a standard deviation of 1."""
    return loaded.series[:, index][group.independent] / (group.scales[:, None, None] * noise.scatter[index])


def _denoise_group(found: _Decomposition, images: Store, network: Network, floor: Floor, parameters: Parameters) -> int:
    """Fill `images` with the group's members, and give the number of components that were kept.

    Until the last stage, `images` holds the components.
    """
    loaded, group, noise, n = found.loaded, found.group, found.noise, len(found.basis)
    for index in range(len(loaded.present)):
        images[:n, index] = np.tensordot(found.basis.T, _whitened(loaded, group, noise, index), 1)
    n_kept, n_dense = pca.denoise_components(images, n, loaded.present, network, parameters)
    basis = found.basis[:, :n_kept]

    def finish(index: int) -> None:
        noisy, sigma = _whitened(loaded, group, noise, index), noise.sigma[index] / noise.scatter[index]
        components, present = images[:n_kept, index], loaded.present[index]
        image = _after_network(noisy, components, basis, n_dense, present, sigma, floor, parameters)
        unit = group.scales[:, None, None] * noise.scatter[index]
        images[:n, index] = image * unit
        if len(group.dependent):  # such a volume changes as those do that it was computed from
            source = loaded.series[:, index][group.dependent]
            image = source + np.tensordot(group.weights, (image - noisy) * unit, 1)
            images[n:, index] = kept_positive(image, source) if floor.is_rician else image

    workers = int(np.clip(VALUES_IN_FLIGHT // (n * loaded.present[0].size), 1, network.model.threads))
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(finish, np.flatnonzero(loaded.present.any((1, 2)))))
    return n_kept


def _after_network(
    noisy: np.ndarray,
    components: np.ndarray,
    basis: np.ndarray,
    n_dense: int,
    present: np.ndarray,
    sigma: np.ndarray,
    floor: Floor,
    parameters: Parameters,
) -> np.ndarray:
    """The stages that follow the network, for one whitened slice, (n_volumes, rows, columns).

    Args:
        components: The denoised ones, which lie along the columns of `basis`.
        n_dense: Events are sought without the components after these, which could hide a part of one.
        sigma: The σ of one real component of the noise, in these units.
    """
    best = np.tensordot(basis, components, 1)
    std = sigma * np.sqrt(rician_floor.magnitude_variance(best / sigma)) if floor.is_rician else 1
    without_sparse = np.tensordot(basis[:, :n_dense], components[:n_dense], 1)
    events = residual.outlier_share((noisy - without_sparse) / std, present, parameters)
    local, is_found = residual.local_signal((noisy - without_sparse) / std, present, parameters)
    best += std * local - is_found * (best - without_sparse)
    best += residual.event_signal(noisy - best, events, basis)
    returned = residual.returned_part(noisy - best, basis, parameters)
    if floor is Floor.AVOIDED:  # no more noise is returned than the magnitude's would be
        returned *= np.sqrt(rician_floor.magnitude_variance(np.hypot(best, 1)))
    if not floor.is_rician:
        return best + returned
    best = kept_positive(best, noisy)
    if floor is Floor.REMOVE:
        best = sigma * rician_floor.remove_floor(best / sigma, parameters.mean_uncertainty)
    return residual.add_keeping_positive(best, returned)
