"""Training pairs: two images with the same signal and independent noise, from one multi-coil slice.

Reference: Park et al., "Coil2Coil", arXiv:2208.07552, for `paper_pair`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.fourier import squared_magnitude
from coil2coil.coils.null_space import null_noise, real_label, recorrupt
from coil2coil.coils.sense import Unfolding, coil_inner_product, orthonormalise
from coil2coil.coils.white_noise import complex_noise
from coil2coil.coils.whitening import mix_channels
from coil2coil.errors import InputError

MIN_UNSHARED_VARIANCE = 1e-6
"""Where 1 − ρ² of the two halves' noise is smaller, it is rounding error, and the label cannot be decorrelated."""


@dataclass(frozen=True)
class Pair:
    """An input and its label. All arrays are (rows, cols).

    The loss for a network f is |label_sensitivity · f(input) − input_sensitivity · label|², within `mask`.
    `input_variance` is the variance of the complex noise in the input, before its magnitude is taken.
    """

    input: np.ndarray
    label: np.ndarray
    input_sensitivity: np.ndarray
    label_sensitivity: np.ndarray
    mask: np.ndarray
    input_variance: np.ndarray


class NoiseMoments(NamedTuple):
    """The second moments of the noise in the combinations of two groups of coils J and K, each (rows, cols)."""

    variance_j: np.ndarray
    variance_k: np.ndarray
    covariance: np.ndarray


def split_coils(n_coils: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Split the coils' indices into two random halves. Of an odd number, either half may get the extra one."""
    return np.split(rng.permutation(n_coils), [(n_coils + rng.integers(2)) // 2])


def noise_moments(maps: np.ndarray, covariance: np.ndarray, j: np.ndarray, k: np.ndarray) -> NoiseMoments:
    """Compute σ²_J = s_Jᴴ Ψ_JJ s_J, σ²_K likewise, and σ²_JK = Re(s_Jᴴ Ψ_JK s_K).

    Args:
        maps: The sensitivities s, (n_coils, rows, cols).
        covariance: Ψ, (n_coils, n_coils).
        j: The indices of the coils in J.
        k: The indices of the coils in K.
    """

    def moment(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return coil_inner_product(maps[left], mix_channels(covariance[np.ix_(left, right)], maps[right])).real

    return NoiseMoments(moment(j, j), moment(k, k), moment(j, k))


def paper_pair(slice: CoilSlice, rng: np.random.Generator, *, decorrelate: bool = True) -> Pair:
    """Make the Coil2Coil paper's pair from two random halves J and K of the coils (its Eq. 1 to 4).

    The input is I_J = |s_Jᴴ y_J|, with the sensitivity S_J = Σ|s_j|², and likewise for K. The label is

        α I_J + β I_K,   with α = −σ²_JK / D,   β = σ²_J / D,   D = √(σ²_J σ²_K − σ⁴_JK)

    Its noise is uncorrelated with the input's, and its sensitivity is α S_J + β S_K. The paper misprints both
    sensitivities, and these are the corrected forms. Without `decorrelate`, the label is I_K.
    """
    if slice.acceleration > 1:
        raise InputError("the paper's pair needs a fully sampled scan; use the method c2c-null for an accelerated one")
    j, k = split_coils(len(slice.images), rng)
    image_j = np.abs(coil_inner_product(slice.maps[j], slice.images[j]))
    image_k = np.abs(coil_inner_product(slice.maps[k], slice.images[k]))
    sensitivity_j = squared_magnitude(slice.maps[j]).sum(0)
    sensitivity_k = squared_magnitude(slice.maps[k]).sum(0)
    total_variance = np.trace(slice.covariance).real  # α and β do not depend on this scale
    moments = noise_moments(slice.maps, slice.covariance / total_variance, j, k)
    input_variance = moments.variance_j.astype(float) * total_variance
    if not decorrelate:
        return Pair(image_j, image_k, sensitivity_j, sensitivity_k, np.array(slice.mask), input_variance)

    determinant = moments.variance_j * moments.variance_k - moments.covariance**2
    is_defined = determinant > MIN_UNSHARED_VARIANCE * moments.variance_j * moments.variance_k
    root = np.sqrt(np.where(is_defined, determinant, np.inf))
    alpha = -moments.covariance / root
    beta = moments.variance_j / root
    label = alpha * image_j + beta * image_k
    label_sensitivity = alpha * sensitivity_j + beta * sensitivity_k
    return Pair(image_j, label, sensitivity_j, label_sensitivity, slice.mask & is_defined, input_variance)


def null_pair(slice: CoilSlice, rng: np.random.Generator, *, a: float = 0.5, complex: bool = False) -> Pair:
    """Make the pair x̂ + a·z and x̂ − z/a, from the combination x̂ of all coils and noise z from their null space.

    Args:
        slice: The coil images, which may be accelerated.
        rng: Draws the directions in the null space.
        a: The input has 1 + a² times the noise variance of x̂, and the label 1 + 1/a² times.
        complex: Keep both complex. Otherwise the input is a magnitude, and the label is real, without Rician bias.
    """
    unfolding = slice.unfolding()
    pair = recorrupt(unfolding.image, draw_noise(unfolding, rng), a)
    ones = np.ones(pair.input.shape, np.float32)
    input_variance = (1 + a**2) * unfolding.variance
    if complex:
        return Pair(pair.input, pair.label, ones, ones, np.array(slice.mask), input_variance)
    label = real_label(pair.input, pair.label, input_variance)
    return Pair(np.abs(pair.input), label.values, ones, ones, slice.mask & label.valid, input_variance)


def draw_noise(unfolding: Unfolding, rng: np.random.Generator) -> np.ndarray:
    """Measure noise z, (rows, cols), that has the covariance of x̂'s noise, g-factor included, and is independent of it.

    As x̂ = T⁻¹Bᴴy, so z = T⁻¹Qᴴy, where Q holds R random orthonormal directions outside B. That takes 2R coils.
    """
    if unfolding.acceleration == 1:
        return unfolding.unfold([null_noise(unfolding.whitened, unfolding.basis[0], rng)])
    directions: list[np.ndarray] = []
    for _ in range(unfolding.acceleration):
        vector = complex_noise((len(unfolding.whitened), 1, 1), rng)
        directions.append(orthonormalise(vector, [*unfolding.basis, *directions]).direction)
    return unfolding.unfold([coil_inner_product(direction, unfolding.residual) for direction in directions])
