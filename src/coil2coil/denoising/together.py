"""Denoising the volumes of a series together, where the data show that this is better than one by one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

from coil2coil.denoising import phase, rician
from coil2coil.denoising.components import Cleaned, Network, clean
from coil2coil.denoising.stack import TISSUE
from coil2coil.series.inside import inside
from coil2coil.series.series import Result

PROBE_SIDE, PROBE_REACH = 112, 3
"""Each volume's middle is also denoised on its own: a square of one slice, amid this many neighbours on each side."""
RELATED = 0.55
"""Two volumes show one anatomy if their edges correlate this well."""
EDGE_NOISE = 0.033
"""The power that noise of unit variance leaves in those edges."""
ALIKE, MANY = (0.15, 0.35), 10
"""Noise levels within such a share of the usual one differ only by the error of their estimate. From this many volumes
on, their scatter shows where in that range the limit lies."""
LEAST_LEAD, WORST_LAG = 0.09, 0.1
"""In noise variances: how much more a group must remove together, and how much less any one of its volumes may.
A group with an empty component needs no lead; without one, the network may be erasing mixtures of anatomy."""
SMALLEST = 2000
"""Voxels. Fewer cannot tell signal from noise across volumes."""


@dataclass(frozen=True)
class _Probe:
    """One volume's middle, denoised on its own."""

    noisy: np.ndarray
    image: np.ndarray
    noise: np.ndarray


def together(read: Callable[[int], np.ndarray], indices: Sequence[int], network: Network) -> Iterator[Result | None]:
    """A result for each volume in turn, or None where it is better denoised on its own.

    The volumes are read twice, and held in memory once.
    """
    first = read(indices[0])
    volumes, present = np.empty((len(indices), *first.shape), first.dtype), np.zeros(first.shape, bool)
    for target, index in zip(volumes, indices, strict=True):
        for plane, union, source in zip(target, present, first if index == indices[0] else read(index), strict=True):
            plane[:] = np.where(mask := inside(source), source, 0)
            union |= mask
    del first
    done = _denoise_groups(volumes, present, network) if np.count_nonzero(present) >= SMALLEST else {}
    del volumes
    for number, index in enumerate(indices):
        if number not in done:
            yield None
            continue
        source, (image, noise, scale, ratio) = read(index), done.pop(number)
        mask = np.stack([inside(plane) for plane in source])
        yield Result(source, np.where(mask, image * scale, source), noise * scale * mask, ratio, len(indices) > 1)


def _denoise_groups(
    volumes: np.ndarray, present: np.ndarray, network: Network
) -> dict[int, tuple[np.ndarray, np.ndarray, np.float32, float]]:
    """For each volume that gains: its image and noise map, the scale that both lack, and its SNR."""
    middle, area = _middle(volumes)
    near = slice(max(0, middle - PROBE_REACH), middle + PROBE_REACH + 1)
    probes = []
    for volume in volumes:
        found = network(np.abs(volume[near, *area]), only=[middle - near.start])
        assert found.noise is not None
        probes.append(
            _Probe(*(stack[middle - near.start].copy() for stack in (found.source, found.image, found.noise)))
        )
    mean = np.mean([one.image / (one.image.mean() or 1) for one in probes], 0)
    tissue = mean > TISSUE * np.average(mean, weights=mean + 1e-9)
    levels = np.array([_typical(one.noise[tissue]) for one in probes], np.float32)
    done = {}
    for group in _groups(volumes, levels):
        scales = _scales(levels[group])
        chosen = volumes if len(group) == len(volumes) else volumes[group]
        chosen /= scales[:, None, None, None]
        best, noise, is_redundant = (_complex if np.iscomplexobj(chosen) else _magnitude)(
            chosen, present, network, middle
        )
        # A best guess is orthogonal to its error, so of two such guesses the one that removes more errs less.
        lead = [
            np.mean(((one.noisy - guess * scale) ** 2 - (one.noisy - one.image) ** 2)[tissue]) / scale**2
            for one, guess, scale in zip((probes[number] for number in group), best[:, *area], scales, strict=True)
        ]
        for number, scale, image, own in zip(group, scales, chosen, lead, strict=True):
            if ((is_redundant or np.mean(lead) > LEAST_LEAD) and own > -WORST_LAG) or np.iscomplexobj(image):
                done[int(number)] = image, noise, scale, snr(image, noise)
    return done


def _scales(levels: np.ndarray) -> np.ndarray:
    """What to divide each volume by. One that is scaled by a chance error would make a component of its own."""
    usual = np.median(levels)
    # The closest quarter of the pairs gives the scatter even where the volumes are of two or three kinds.
    scatter = np.quantile(pdist(np.log(levels)[:, None]), 0.25) / 0.45 if len(levels) >= MANY else 0
    return np.where(np.abs(levels / usual - 1) < np.clip(5 * scatter, *ALIKE), usual, levels)


def _middle(volumes: np.ndarray) -> tuple[int, tuple[slice, ...]]:
    """The slice that the weakest volume fills best, and a square around the signal in it."""
    sums = np.array([[np.abs(plane[::4, ::4]).sum(dtype=float) for plane in volume] for volume in volumes])
    shares = sums / np.maximum(sums.max(1, keepdims=True), 1e-300)
    index = int((shares[shares.any(1)].min(0) + 0.1 * np.hanning(sums.shape[1] + 2)[1:-1]).argmax())
    picture = np.abs(volumes[:, index]).sum(0, dtype=float) + 1e-300
    centres = zip(ndimage.center_of_mass(picture), picture.shape, strict=True)
    starts = [int(np.clip(centre - PROBE_SIDE / 2, 0, max(0, n - PROBE_SIDE))) for centre, n in centres]
    return index, tuple(slice(start, start + PROBE_SIDE) for start in starts)


def _typical(noise: np.ndarray) -> float:
    return float(np.median(noise[noise > 0])) if noise.any() else 0.0


def snr(image: np.ndarray, noise: np.ndarray) -> float:
    size = np.abs(image[:, ::3, ::3])
    tissue = size > TISSUE * np.average(size, weights=size + 1e-9)
    return float(size[tissue].sum() / max(noise[:, ::3, ::3][tissue].sum(), 1e-9))


def _groups(volumes: np.ndarray, levels: np.ndarray) -> list[np.ndarray]:
    """The volumes that are linked by showing one anatomy in one place. A complex volume gains even alone."""
    sample = np.abs(volumes[:, volumes.shape[1] // 8 :: max(1, volumes.shape[1] // 4)])
    sample /= np.where(levels > 0, levels, np.inf)[:, None, None, None]
    fine, coarse = (ndimage.gaussian_filter(sample, width, axes=(2, 3)) for width in (1.2, 3))
    edges = (fine - coarse).reshape(len(volumes), -1).astype(np.float64)
    power = np.square(edges).sum(1, keepdims=True)
    signal = np.maximum(power - EDGE_NOISE * np.count_nonzero(sample, (1, 2, 3))[:, None], 0.2 * power)
    edges /= np.maximum(np.sqrt(signal), 1e-300)
    count, labels = connected_components(np.abs(edges @ edges.T) > RELATED)
    groups = (np.flatnonzero((labels == label) & (levels > 0)) for label in range(count))
    return [group for group in groups if len(group) > (0 if np.iscomplexobj(volumes) else 1)]


def _magnitude(volumes: np.ndarray, present: np.ndarray, network: Network, middle: int) -> Cleaned:
    """In place, with the noise floor removed."""
    some = np.s_[:: len(volumes) // 12 + 1]
    means = (ndimage.uniform_filter(volume, (1, 3, 3)) for volume in volumes[some])
    cleaned = clean(volumes, present, network, middle, rician.damping(mean / 0.8 for mean in means))
    noise = cleaned.spread / rician.damping(volume / cleaned.spread for volume in volumes[some])
    noise = ndimage.gaussian_filter(noise * present, 2, axes=(1, 2))
    noise = np.maximum(
        noise / np.maximum(ndimage.gaussian_filter(present.astype(np.float32), 2, axes=(1, 2)), 1e-3), 1e-3
    )
    for volume in volumes:
        volume[:] = rician.without_floor(volume / noise) * noise
    return cleaned._replace(best=rician.without_floor(cleaned.best / noise[middle]) * noise[middle], spread=noise)


def _complex(volumes: np.ndarray, present: np.ndarray, network: Network, middle: int) -> Cleaned:
    """Along its own phase a voxel's noise is Gaussian, with no floor."""
    along = np.stack([phase.along(volume) for volume in volumes])
    cleaned = clean(along, present, network, middle, even := np.ones(present.shape, np.float32))
    if phase.evolves_smoothly(volumes, along > 4):
        across = np.stack([phase.across(volume) for volume in volumes])
        clean(across, present, network, middle, even)
        for volume, new in zip(volumes, across, strict=True):
            phase.turn(volume, new)
    for volume, size in zip(volumes, along, strict=True):
        volume[:] = np.maximum(size, 1e-6) * np.sign(volume)
    return cleaned
