"""Principal component analysis over the volumes of a whole series, and denoising the components with the network."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coil2coil.denoising.joint.network_adapter import Network
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.joint.volume_store import VolumeStore

EMPTY_IN_A_ROW = 2
"""After this many consecutive empty components, the weaker ones are taken to be empty too."""


@dataclass(frozen=True)
class ComponentCounts:
    """How many of the strongest components hold signal.

    Attributes:
        n_kept: The number that were denoised. The others are dropped.
        n_dense: The same without the empty ones at the end, which hold at most a few small spots.
    """

    n_kept: int
    n_dense: int


def second_moment(planes: np.ndarray, parameters: JointParameters) -> np.ndarray:
    """Return YYᵀ + w·PPᵀ, (n_volumes, n_volumes), for one slice of all the volumes, (n_volumes, rows, columns).

    Y has a row for each volume and a column for each voxel, P is its mean over 2 × 2 pixels, and w is
    `JointParameters.pooled_weight`. Faint signal is seldom finer than 2 × 2 pixels, so P lifts it out of the noise.
    """
    planes = planes.astype(float)
    row_pairs = planes[:, 1:] + planes[:, :-1]
    pooled_sums = (row_pairs[:, :, 1:] + row_pairs[:, :, :-1]).reshape(len(planes), -1)
    matrix = planes.reshape(len(planes), -1)
    return matrix @ matrix.T + parameters.pooled_weight / 4**2 * (pooled_sums @ pooled_sums.T)


def principal_directions(moments: Iterable[np.ndarray]) -> np.ndarray:
    """Compute an orthonormal basis for the voxels' courses over the volumes, from each slice's `second_moment`.

    Returns:
        (n_volumes, n_volumes), with the directions as columns and the strongest first.
    """
    basis = np.linalg.eigh(sum(moments)).eigenvectors[:, ::-1]
    # An eigenvector's sign is arbitrary, and the network is not symmetric in sign, so the data must decide it.
    largest_entries = basis[np.abs(basis).argmax(0), range(len(basis))]
    return (basis * np.sign(largest_entries)).astype(np.float32)


def denoise_components(
    components: VolumeStore, n_components: int, valid: np.ndarray, network: Network, parameters: JointParameters
) -> ComponentCounts:
    """Denoise whitened component images in place, the strongest first, until two in a row come out empty.

    Args:
        components: A store whose first `n_components` volumes are the component images.
        valid: The voxels that belong to the image, (n_slices, rows, columns).
    """
    n_kept = n_empty = 0
    while n_kept < n_components and n_empty < EMPTY_IN_A_ROW:
        own_network = network.for_component(is_strong=n_kept < parameters.n_strong)
        denoised = own_network.denoise_signed(components[n_kept], valid)
        components[n_kept] = denoised
        is_empty = np.mean(denoised[valid] ** 2) < parameters.empty_power
        n_empty = n_empty + 1 if is_empty else 0
        n_kept += 1
    return ComponentCounts(n_kept, n_dense=n_kept - n_empty)
