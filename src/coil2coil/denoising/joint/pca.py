"""Principal components over a whole series, and denoising them with the network."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from coil2coil.denoising.joint.network import Network
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.joint.store import Store


def principal_directions(slices: Iterable[np.ndarray], parameters: Parameters) -> np.ndarray:
    """The eigenvectors of YYᵀ + w·PPᵀ as columns, the strongest first.

    Y has a row for each volume, and P is its mean over 2 × 2 pixels. Faint signal is seldom finer than that, so P
    lifts it out of the noise.

    Args:
        slices: For each slice, all its volumes, (n_volumes, rows, columns).
    """
    gram: np.ndarray = np.zeros(())
    for planes in slices:
        pairs = planes[:, 1:] + planes[:, :-1]
        pooled = (pairs[:, :, 1:] + pairs[:, :, :-1]) / 4
        for part, weight in ((planes, 1), (pooled, parameters.pooled_weight)):
            rows = part.reshape(len(part), -1).astype(float)
            gram = gram + weight * (rows @ rows.T)
    basis = np.linalg.eigh(gram)[1][:, ::-1]
    # The network is not symmetric in sign, so the sign must follow from the data.
    largest = basis[np.abs(basis).argmax(0), range(len(basis))]
    return (basis * np.sign(largest)).astype(np.float32)


class Denoised(NamedTuple):
    n_kept: int  # the others are dropped
    n_dense: int  # those before the empty ones at the end, which may still hold a few small places


def denoise_components(
    components: Store, count: int, present: np.ndarray, network: Network, parameters: Parameters
) -> Denoised:
    """Denoise up to `count` components with σ = 1 in place, the strongest first, until two in a row are empty."""
    n_empty = 0
    for number in range(count):
        components[number] = denoised = network.denoise_signed(components[number], present)
        n_empty = n_empty + 1 if np.mean(denoised[present] ** 2) < parameters.empty_power else 0
        if n_empty == 2:
            break
    return Denoised(number + 1, number + 1 - n_empty)
