"""Denoising related volumes through their principal components. docs/series.md explains each step.

Arrays are (n_volumes or n_components, n_slices, rows, columns), with the same noise in every volume.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from coil2coil.series.series import Result

LIFT = 30
"""Components have either sign. This many deviations above zero, the network sees no noise floor in them."""
EMPTY = 0.06
"""A denoised component with less power than this, in noise variances, holds nothing. Pure noise leaves about 0.01."""
RETURNED = 0.08
"""This much of what a component lost is given back. A best guess shrinks all contrast, and so biases fitted maps."""
REPEATS, RETURNED_TO_REPEATS = 0.06, 0.21
"""Volumes that differ by less than this share are repeats, and keep this much of their noise, so that t-tests hold."""
GUIDE_SIDE, GUIDE_EVIDENCE = 11, 4
"""The square over which a component is fitted to the first, and the t² below which that fit is chance."""
SURE = 1.5
"""From this power over 5 × 5 pixels, in noise variances, a detail counts as plain."""
SHAKY, SPARSE, PLAIN = 0.1, 0.005, 1.5
"""How far off a component's direction may be; the share of voxels that makes it sparse; and deviations."""
SAME_LEVEL = 1.15
"""The weakest components are noise alone up to this many times the network's estimate, which can be a tenth low."""
EVENT_SIDES, EVENT_ODDS = (1, 2, 3, 5), 5e-6
"""Squares that the removed part is searched with, and how often noise alone may pass for an event in one of them."""

Network = Callable[..., Result]
"""`stack.estimate` with a model and a voxel size, giving a noise map."""


class Cleaned(NamedTuple):
    best: np.ndarray  # (n_volumes, rows, columns): the best guess at one slice, before anything is given back
    spread: np.ndarray  # (n_slices, rows, columns): the deviation of the noise
    is_redundant: bool  # whether some components held nothing


def clean(volumes: np.ndarray, present: np.ndarray, network: Network, probe: int, damping: np.ndarray) -> Cleaned:
    """Denoise `volumes` in place. Their noise is taken as Gaussian: a smooth deviation near 1, times `damping`."""
    power, basis = _basis(volumes)
    noisy = _turn(basis.T, volumes)
    shares = (power - power[-1]) * basis.astype(float) ** 2  # of each volume's signal, in each component
    are_repeats = np.median(shares[:, 1:].sum(1) - REPEATS**2 * shares[:, 0]) < 0
    if are_repeats:
        _centre_on_the_usual_course(noisy, basis)
    noisy[1:] /= damping
    weakest = _denoise(noisy[-1], present, network)
    spread = _spread(noisy, weakest, present)
    kept: list[np.ndarray] = []
    n_empty = 0
    while len(kept) < len(noisy) and n_empty < 2:
        component = noisy[len(kept)]
        guided = _guided(component, kept[0], spread) * present if kept else 0
        kept.append(guided + _denoise(component - guided, present, network).image)
        n_empty = n_empty + 1 if np.mean((kept[-1] / spread)[present] ** 2) < EMPTY else 0
    returned = np.zeros((len(noisy), 1, 1), np.float32)
    returned[1 : None if are_repeats else len(kept) - n_empty] = RETURNED_TO_REPEATS if are_repeats else RETURNED
    shaky = [number for number in range(1, len(kept)) if _is_shaky((kept[number] / spread)[present], len(noisy))]

    for index, unit in enumerate(spread):
        given, found = noisy[:, index] / unit, np.zeros_like(noisy[:, index])
        found[: len(kept)] = [one[index] / unit for one in kept]
        scale = np.where(np.arange(len(noisy))[:, None, None], damping[index], 1) * unit
        if index == probe:
            best = np.tensordot(basis, found * scale, 1)
        if are_repeats:
            found[1 : len(kept)] *= _significance(found[1 : len(kept)])
        details = _detail(found[1 : len(kept)])
        found[1 : len(kept)] += details * np.maximum(_fit(details, (given - found)[1 : len(kept)]), 0)
        for detail in details[:3]:  # what is in one volume alone lies in the first component too, and must be as whole
            found[0] += detail * _fit(detail, given[0] - found[0])
        removed = (given - found) * scale
        events = _events(removed / unit, basis, len(kept), present[index])
        events |= ndimage.maximum_filter((np.abs(found[shaky]) > PLAIN).any(0), 2)
        source, image = (np.tensordot(basis, x, 1) for x in (given * scale, found * scale + returned * removed))
        volumes[:, index] = np.where(events, source, image)
    return Cleaned(best, spread * damping, n_empty > 0)


def _basis(volumes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Powers and directions, the strongest first. Means of 2 × 2 count too, since faint signal is seldom so fine."""
    gram = np.zeros((len(volumes),) * 2)
    for planes in volumes.swapaxes(0, 1):
        pooled = planes[:, 1::2, 1::2] + planes[:, :-1:2, 1::2] + planes[:, 1::2, :-1:2] + planes[:, :-1:2, :-1:2]
        for rows in (part.reshape(len(part), -1).astype(np.float64) for part in (planes, pooled)):
            gram += rows @ rows.T
    power, basis = (part[..., ::-1] for part in np.linalg.eigh(gram))
    # The network is not symmetric in sign, so the sign must follow from the data.
    return power, (basis * np.sign(basis[np.abs(basis).argmax(0), range(len(basis))])).astype(np.float32)


def _turn(matrix: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    for index in range(volumes.shape[1]):
        volumes[:, index] = np.tensordot(matrix, volumes[:, index], 1)
    return volumes


def _centre_on_the_usual_course(noisy: np.ndarray, basis: np.ndarray) -> None:
    """The first direction leans towards any effect that some voxels have. Make it that of a voxel without one."""
    first = noisy[0, :, ::2, ::2]
    bright = first > np.average(np.abs(first), weights=np.abs(first)) / 2
    for number, component in enumerate(noisy[1:], 1):
        lean = np.median(component[:, ::2, ::2][bright] / first[bright])
        component -= lean * noisy[0]
        basis[:, 0] += lean * basis[:, number]


def _denoise(component: np.ndarray, present: np.ndarray, network: Network) -> Result:
    lift = np.float32(LIFT + max(0, -component.min() - LIFT / 2))
    result = network((component + lift) * present)
    return Result(component, (result.image - lift) * present, result.noise)


def _guided(component: np.ndarray, first: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """What a weaker component shares, place by place, with the fine anatomy of the first, which is known best."""
    window = (1, GUIDE_SIDE, GUIDE_SIDE)
    guide, detail = ((image - ndimage.uniform_filter(image, (1, 5, 5))) / spread for image in (first, component))
    shared, power = (ndimage.uniform_filter(guide * x, window) for x in (detail, guide))
    evidence = GUIDE_SIDE**2 * shared**2 / np.maximum(power, 1e-6)
    slope = shared / np.maximum(power, 1e-6) * np.maximum(1 - GUIDE_EVIDENCE / np.maximum(evidence, 1e-6), 0)
    return ndimage.uniform_filter(slope, (1, 3, 3)) * guide * spread


def _spread(noisy: np.ndarray, weakest: Result, present: np.ndarray) -> np.ndarray:
    """The network's estimate, or the power of the weakest components where that is the same: it is more exact."""
    assert weakest.noise is not None
    tail = noisy[-max(1, len(noisy) // 3) :]
    width = max(1.5, 6 / len(tail) ** 0.5)
    power, weight = (
        ndimage.gaussian_filter(values, width, axes=(1, 2))
        for values in (np.einsum("k...,k...", tail, tail) / len(tail), present.astype(np.float32))
    )
    measured = np.sqrt(power / np.maximum(weight, 1e-3))
    is_noise = np.median(measured[present]) < SAME_LEVEL * np.median(weakest.noise[present])
    return np.maximum(measured if is_noise else weakest.noise, 1e-3)


def _is_shaky(found: np.ndarray, n_volumes: int) -> bool:
    """Whether a component is so weak that its course over the volumes is noisy, or is only a few lone spots.

    Where such a component is plain, the data stay as they are.
    """
    power, plain = np.mean(found**2, dtype=float), found[np.abs(found) > PLAIN]
    is_spots = plain.size < SPARSE * found.size and np.sum(plain**2) > found.size * power / 2  # not faint anatomy
    return bool(is_spots or n_volumes * (1 + power) > SHAKY * found.size * power**2)


def _significance(found: np.ndarray) -> np.ndarray:
    """From 0 to 1. What the network leaves of pure noise would pass for an effect beside the little that stays."""
    power = ndimage.uniform_filter(found**2, (1, 3, 3)) ** 2
    return power / (power + 0.15**2)


def _detail(planes: np.ndarray) -> np.ndarray:
    return planes - ndimage.uniform_filter(planes, 7, axes=(-2, -1))


def _fit(detail: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """How much more of each plain detail the data hold. A best guess shrinks what it is not quite sure of."""
    lost, power = (ndimage.uniform_filter(detail * x, 5, axes=(-2, -1)) for x in (removed, detail))
    return lost * power / (power**2 + SURE**2)


def _events(removed: np.ndarray, basis: np.ndarray, n_kept: int, present: np.ndarray) -> np.ndarray:
    """Where each volume's slice lost more than noise, and so must stay as it was."""
    by_volume = np.tensordot(basis, removed, 1)
    own, shared = np.zeros(by_volume.shape, bool), np.zeros(present.shape, bool)
    one = -special.ndtri(EVENT_ODDS / 2 / len(basis))
    several, every = special.chdtri([n_kept, len(basis)], EVENT_ODDS) * [1, 1.1]  # the noise map errs a little too
    for side in EVENT_SIDES if present.any() else ():
        means, along = (ndimage.uniform_filter(part, (1, side, side)) for part in (by_volume, removed[:n_kept]))
        unit = max(1 / side, np.median(np.abs(means[:: len(means) // 8 + 1, present])) / 0.6745)  # any noise colour
        for target, found in zip(own, np.abs(means) > one * unit, strict=True):
            if found.any():
                target |= ndimage.maximum_filter(found, side, origin=side % 2 - 1)
        # A small effect in many volumes may be too rare to make a component of its own.
        found = (np.square(along).sum(0) > several * unit**2) | (np.square(means).sum(0) > every * unit**2)
        shared |= ndimage.maximum_filter(found, side, origin=side % 2 - 1)
    # An event's core stays in every volume, since a little of it has crossed into the components.
    return own | shared | (own & (np.abs(by_volume) > 3)).any(0)
