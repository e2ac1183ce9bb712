"""Two images with the same signal and independent noise, from one multi-coil slice. See docs/method.md."""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.fourier import power
from coil2coil.coils.null import null_noise, real_label, recorrupt
from coil2coil.coils.sense import Unfolding, inner, orthonormalise
from coil2coil.coils.slices import CoilSlice
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import mix
from coil2coil.errors import InputError


@dataclass(frozen=True)
class Pair:
    """All (rows, cols). The loss is |label_sensitivity · f(input) − input_sensitivity · label|² within `mask`."""

    input: np.ndarray
    label: np.ndarray
    input_sensitivity: np.ndarray
    label_sensitivity: np.ndarray
    mask: np.ndarray


def split_coils(n_coils: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Two random halves."""
    return np.split(rng.permutation(n_coils), [(n_coils + rng.integers(2)) // 2])


def noise_moments(maps: np.ndarray, covariance: np.ndarray, j: np.ndarray, k: np.ndarray) -> list[np.ndarray]:
    """σ²_J, σ²_K and σ²_JK of the complex noise in the combinations of the coils `j` and `k`."""
    return [inner(maps[a], mix(covariance[np.ix_(a, b)], maps[b])).real for a, b in ((j, j), (k, k), (j, k))]


def paper_pair(slice: CoilSlice, rng: np.random.Generator, *, decorrelate: bool = True) -> Pair:
    """Magnitudes of two random halves of the coils (Park et al., Eq. 1 to 4, with its two misprints put right)."""
    if slice.acceleration > 1:
        raise InputError("the paper's pair needs a fully sampled scan; use the method c2c-null for an accelerated one")
    j, k = split_coils(len(slice.images), rng)
    maps_j, maps_k = slice.maps[j], slice.maps[k]
    input, label = np.abs(inner(maps_j, slice.images[j])), np.abs(inner(maps_k, slice.images[k]))
    sensitivity_j, sensitivity_k = power(maps_j).sum(0), power(maps_k).sum(0)
    if not decorrelate:
        return Pair(input, label, sensitivity_j, sensitivity_k, np.array(slice.mask))

    covariance = slice.covariance / np.trace(slice.covariance).real  # α and β do not depend on its scale
    variance_j, variance_k, shared = noise_moments(slice.maps, covariance, j, k)
    determinant = variance_j * variance_k - shared**2
    defined = determinant > 1e-6 * variance_j * variance_k
    root = np.sqrt(np.where(defined, determinant, np.inf))
    alpha, beta = -shared / root, variance_j / root
    sensitivity = alpha * sensitivity_j + beta * sensitivity_k
    return Pair(input, alpha * input + beta * label, sensitivity_j, sensitivity, slice.mask & defined)


def null_pair(slice: CoilSlice, rng: np.random.Generator, *, a: float = 0.5, complex: bool = False) -> Pair:
    """x̂ + a·z and x̂ − z/a. Unless `complex`, the input is a magnitude and the label is real, without Rician bias."""
    unfolding = slice.unfolding()
    input, label = recorrupt(unfolding.image, draw_noise(unfolding, rng), a)
    ones = np.ones(input.shape, np.float32)
    if complex:
        return Pair(input, label, ones, ones, np.array(slice.mask))
    label, valid = real_label(input, label, (1 + a**2) * unfolding.variance)
    return Pair(np.abs(input), label, ones, ones, slice.mask & valid)


def draw_noise(unfolding: Unfolding, rng: np.random.Generator) -> np.ndarray:
    """z (rows, cols): measured noise with the covariance of x̂'s, g-factor included, and independent of it."""
    if unfolding.acceleration == 1:
        return unfolding.unfold([null_noise(unfolding.whitened, unfolding.basis[0], rng)])
    directions = list(unfolding.basis)
    for _ in range(unfolding.acceleration):
        vector = complex_noise((len(unfolding.whitened), 1, 1), rng)
        directions.append(orthonormalise(vector, directions)[0])
    return unfolding.unfold([inner(d, unfolding.residual) for d in directions[unfolding.acceleration :]])
