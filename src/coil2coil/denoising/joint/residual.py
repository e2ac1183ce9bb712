"""Recovering from the residual the signal that the denoised principal components missed.

The residual r is the noisy data less the estimate so far. Unless a docstring says otherwise, an array is one whitened
slice of a series, (n_volumes, rows, columns), and `valid` marks the pixels of the image, (rows, columns). The basis B,
(n_volumes, n_kept), holds the principal directions that were kept.
"""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.null_space import MEDIAN_OF_HALF_NORMAL
from coil2coil.denoising.joint import overlapping_windows
from coil2coil.denoising.joint.parameters import JointParameters

EVENT_SIDES = (1, 2, 3)
"""The sides in pixels of the squares in which lone events are sought."""
EVENT_SCALE_VOLUMES = 8
"""The noise of those squares' means is measured in at most this many volumes."""
MIN_PATCH_WEIGHT = 0.12
"""The squared taper in the middle of a patch's side. Where the patches weigh less in all, their signal fades out."""
N_SQUARINGS = 4
"""`largest_eigenvalues` squares each matrix this often."""
MIN_EXPONENT = -3
"""Adding a negative change leaves at least e⁻³, or 5%, of a positive value."""


@dataclass(frozen=True)
class LocalSignal:
    """The signal of low rank in small patches.

    Attributes:
        signal: (n_volumes, rows, columns).
        confidence: How surely each pixel has such signal, from 0 to 1, (rows, columns).
    """

    signal: np.ndarray
    confidence: np.ndarray


def linear_ramp(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    """Return a weight that rises linearly from 0 at the lower limit to 1 at the upper, and is constant beyond them."""
    low, high = limits
    return np.clip((values - low) / (high - low), 0, 1)


def local_signal(residual: np.ndarray, valid: np.ndarray, parameters: JointParameters) -> LocalSignal:
    """Find the part of the residual that is of low rank within small, overlapping patches.

    A small region with a time course of its own is too rare to make a principal component of the whole series. Each
    patch, over all the volumes, is a p × q matrix X = U·S·Vᵀ. Under noise alone its singular values end near the
    Marchenko–Pastur edge, √p + √q. The patch's signal is U·g(S)·Uᵀ·X, where the gain g rises from 0 to 1 over
    `JointParameters.patch_ramp` beyond that edge. Clear components are thus kept whole, since shrinking them would
    weaken a response that the user measures.

    Reference: Veraart et al., NeuroImage 142:394, 2016.
    """
    side = parameters.patch_side
    n_volumes = len(residual)
    positions = np.argwhere(overlapping_windows.split(valid, side).any((2, 3)))
    patches = np.moveaxis(overlapping_windows.split(residual, side), 0, 2)[*positions.T]
    matrices = patches.reshape(len(positions), n_volumes, side**2)
    is_transposed = n_volumes > side**2  # The Gram matrix of the shorter side is the cheaper one.
    if is_transposed:
        matrices = matrices.swapaxes(1, 2)
    grams = matrices @ matrices.swapaxes(1, 2)

    noise_edge = np.sqrt(matrices.shape[1:]).sum(dtype=np.float32)
    largest_singular_values = np.sqrt(largest_eigenvalues(grams))
    # Noise that is correlated in space reaches further than white noise, in every patch alike.
    scale = noise_edge / max(noise_edge, np.median(largest_singular_values))
    has_signal = largest_singular_values * scale - noise_edge > min(parameters.patch_ramp)

    eigenvalues, vectors = np.linalg.eigh(grams[has_signal])
    gains = linear_ramp(np.sqrt(np.abs(eigenvalues)) * scale - noise_edge, parameters.patch_ramp)
    kept = (vectors * gains[:, None]) @ (vectors.swapaxes(1, 2) @ matrices[has_signal])
    if is_transposed:
        kept = kept.swapaxes(1, 2)
    kept = kept.reshape(-1, n_volumes, side, side)

    # Only patches with signal are averaged. One that holds just a corner of the region must not dilute the others.
    window = overlapping_windows.taper(side) ** 2
    largest_gains = gains[:, -1, None, None, None]
    signal = overlapping_windows.add_at(positions[has_signal], kept * window, valid.shape)
    (weight,) = overlapping_windows.add_at(positions[has_signal], largest_gains * window, valid.shape)
    divisor = np.maximum(weight, MIN_PATCH_WEIGHT)
    return LocalSignal(signal / divisor, confidence=weight / divisor)


def largest_eigenvalues(grams: np.ndarray) -> np.ndarray:
    """Bound the largest eigenvalue of each Gram matrix G, (n_matrices, n, n), from above by (trace G³²)^(1/32).

    For a patch of noise that is within 1% of it, and is quicker than an eigendecomposition.
    """
    size = np.sqrt(np.einsum("nij,nij->n", grams, grams))
    power = grams / np.where(size > 0, size, 1)[:, None, None]
    for _ in range(N_SQUARINGS):
        power = power @ power
    return size * np.einsum("nij,nij->n", power, power) ** 0.5 ** (N_SQUARINGS + 1)


def outlier_share(residual: np.ndarray, valid: np.ndarray, parameters: JointParameters) -> np.ndarray:
    """Return, for each value of the residual, the share from 0 to 1 that belongs to a lone event.

    A lone event, such as a spike or a moving vessel, is in one volume and so in no principal component. It shows as
    a high z-score of the residual's mean over a square of 1, 2 × 2 or 3 × 3 pixels. Each value takes the highest
    z-score of any square that covers it, mapped through `JointParameters.outlier_ramp`.
    """
    scores = np.zeros(residual.shape, np.float32)
    volume_stride = len(residual) // EVENT_SCALE_VOLUMES + 1
    for side in EVENT_SIDES:
        of_squares = np.abs(_combine_over_square(residual, side, np.add))
        # The sums of white noise would have a standard deviation of `side`, but correlated noise gives more.
        of_squares /= max(side, np.median(of_squares[::volume_stride, valid]) / MEDIAN_OF_HALF_NORMAL)
        # A square's score stands at its last pixel. In the flipped image it spreads back over the square.
        of_pixels = _combine_over_square(of_squares[:, ::-1, ::-1], side, np.maximum)[:, ::-1, ::-1]
        np.maximum(scores, of_pixels, out=scores)
    return linear_ramp(scores, parameters.outlier_ramp)


def event_signal(residual: np.ndarray, share: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return what must be added to restore lone events: s·r + (1 − s)·max(s)·BBᵀr, for their `share` s.

    The first term restores the event in its own volume. An event also enters every component, and the network shrinks
    each differently, which would leave a faint copy of it in the other volumes. The second term, whose maximum is over
    the volumes, undoes that shrinkage at the event's pixels.
    """
    return share * residual + (1 - share) * share.max(0) * _project(residual, basis)


def returned_part(residual: np.ndarray, basis: np.ndarray, parameters: JointParameters) -> np.ndarray:
    """Return the part of the residual that is put back to keep fits and tests unbiased: a·r + b·(I − BBᵀ)r.

    a is `JointParameters.returned`, and b is `JointParameters.returned_of_dropped`.
    """
    in_dropped_components = residual - _project(residual, basis)
    return parameters.returned * residual + parameters.returned_of_dropped * in_dropped_components


def add_keeping_positive(image: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return x + d, but x·exp(d/x) where d < 0 < x, which is the same to first order and never reaches zero."""
    fall = np.minimum(change, 0) * (image > 0)
    exponent = fall / np.where(image > 0, image, 1)
    return image * np.exp(np.maximum(exponent, MIN_EXPONENT)) + (change - fall)


def _project(planes: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Project each pixel's course over the volumes onto the span of the basis: BBᵀy."""
    return np.tensordot(basis, np.tensordot(basis.T, planes, 1), 1)


def _combine_over_square(planes: np.ndarray, side: int, combine: np.ufunc) -> np.ndarray:
    """Return the sum or the maximum over the square whose last row and column hold each pixel."""
    for axis in (1, 2):
        source = planes.swapaxes(0, axis)
        planes = planes.copy()
        target = planes.swapaxes(0, axis)
        for shift in range(1, side):
            combine(target[shift:], source[:-shift], out=target[shift:])
    return planes
