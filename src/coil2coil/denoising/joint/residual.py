"""Giving back what the components missed. Arrays are one slice of a series, (n_volumes, rows, columns), with σ = 1."""

import numpy as np

from coil2coil.denoising.joint import windows
from coil2coil.denoising.joint.parameters import Parameters

EVENT_SIDES = (1, 2, 3)
LEAST_WEIGHT = 0.12
"""The window's value in the middle of a patch's side. Under less weight than that, what was found fades out."""
MEDIAN_OF_HALF_NORMAL = 0.6745


def fade_in(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """From 0 at the lower limit to 1 at the upper, linearly."""
    return np.clip((values - limits[0]) / (limits[1] - limits[0]), 0, 1)


def local_signal(residual: np.ndarray, present: np.ndarray, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The part of the residual that is of low rank within small patches, and for each pixel how surely, from 0 to 1.

    A small place with a time course of its own is too rare to make a principal component of the whole series. Each
    patch is an r × q matrix X. Under noise alone, its singular values end near √q + √r. The singular vectors well
    beyond that are kept whole, since shrinking them would weaken a response that the user measures.

    Reference: Veraart et al., NeuroImage 142:394, 2016.
    """
    side = parameters.patch_side
    places = np.argwhere(windows.split(present, side).any((2, 3)))
    squares = np.moveaxis(windows.split(residual, side), 0, 2)[*places.T]
    matrices = squares.reshape(len(places), len(residual), side**2)
    is_tall = len(residual) > side**2
    matrices = matrices.swapaxes(1, 2) if is_tall else matrices
    grams, edge = matrices @ matrices.swapaxes(1, 2), np.sqrt(matrices.shape[1:]).sum(dtype=np.float32)
    largest = np.sqrt(np.abs(np.linalg.eigvalsh(grams)[:, -1]))
    # Noise that is correlated in space reaches further than white noise, in every patch alike.
    scale = edge / max(edge, np.median(largest))
    found = largest * scale - edge > parameters.patch_ramp[0]
    powers, vectors = np.linalg.eigh(grams[found])
    gains = fade_in(np.sqrt(np.abs(powers)) * scale - edge, parameters.patch_ramp)
    kept = (vectors * gains[:, None]) @ (vectors.swapaxes(1, 2) @ matrices[found])
    kept = (kept.swapaxes(1, 2) if is_tall else kept).reshape(-1, *squares.shape[1:])

    # A patch that holds only a corner of the place finds nothing, and must not dilute those that do.
    window = windows.taper(side) ** 2
    signal = windows.add_at(places[found], kept * window, present.shape)
    weight = windows.add_at(places[found], gains[:, -1, None, None, None] * window, present.shape)[0]
    divisor = np.maximum(weight, LEAST_WEIGHT)
    return signal / divisor, weight / divisor


def outlier_share(residual: np.ndarray, present: np.ndarray, parameters: Parameters) -> np.ndarray:
    """How much of each residual value is signal, from 0 to 1.

    A lone event, such as a spike or a moving vessel, is in one volume and so in no component. It shows as a z-score
    of the residual's mean over 1, 2 × 2 or 3 × 3 pixels that noise does not reach.
    """
    share = np.zeros(residual.shape, np.float32)
    for side in EVENT_SIDES:
        means = np.abs(_box(residual, side, np.add)) / np.float32(side**2)
        typical = np.median(means[:: len(means) // 8 + 1, present]) / MEDIAN_OF_HALF_NORMAL
        means /= max(1 / side, typical)  # correlated noise averages out more slowly than white
        found = fade_in(means, parameters.outlier_ramp)
        np.maximum(share, _box(found[:, ::-1, ::-1], side, np.maximum)[:, ::-1, ::-1], out=share)
    return share


def event_signal(residual: np.ndarray, share: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The residual where an event is, and at the same place in all volumes its part along the kept directions B.

    An event enters every component, and the network shrinks each differently. That would leave a faint copy of the
    event in the other volumes.
    """
    return share * residual + (1 - share) * share.max(0) * _project(residual, basis)


def returned_part(residual: np.ndarray, basis: np.ndarray, parameters: Parameters) -> np.ndarray:
    """a·r + b·(I − BBᵀ)r, for the residual r and the directions B that were kept."""
    dropped = residual - _project(residual, basis)
    return parameters.returned * residual + parameters.returned_of_dropped * dropped


def add_keeping_positive(image: np.ndarray, change: np.ndarray) -> np.ndarray:
    """x + d, but x·exp(d/x) where d < 0 < x, which is the same to first order and never reaches zero."""
    falls = (change < 0) & (image > 0)
    exponent = np.divide(change, image, out=np.zeros_like(image), where=falls)
    return np.where(falls, image * np.exp(np.maximum(exponent, -3)), image + change)


def _project(planes: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return np.tensordot(basis, np.tensordot(basis.T, planes, 1), 1)


def _box(planes: np.ndarray, side: int, combine: np.ufunc) -> np.ndarray:
    """The sum or maximum over the square that ends at each pixel."""
    for axis in (1, 2):
        source, planes = planes.swapaxes(0, axis), planes.copy()
        target = planes.swapaxes(0, axis)
        for shift in range(1, side):
            combine(target[shift:], source[:-shift], out=target[shift:])
    return planes
