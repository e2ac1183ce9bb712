"""Multi-coil k-space of a real brain under simulated coils, for the benchmarks of raw data."""

import nibabel
import numpy as np

from benchmarks.data_folder import DATA
from coil2coil.coils.fourier import to_kspace
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import Geometry, RawSlice, Scan
from coil2coil.simulation.coil_arrays import channel_covariance
from coil2coil.simulation.coil_data import lay_coils

N_CALIBRATION_LINES = 24
MAX_CHANNEL_CORRELATION = 0.2


def brain_slices() -> np.ndarray:
    """Return twelve slices of Colin27, (slices, rows, columns), padded to 224 × 192."""
    head = nibabel.load(DATA / "anatomy/test/colin27_t1.nii.gz").get_fdata(dtype=np.float32)
    return np.pad(head.T[80:92], ((0, 0), (3, 4), (5, 6)))


def simulate_kspace(slices: np.ndarray, n_coils: int, snr: float, acceleration: int) -> np.ndarray:
    """Return k-space (slices, coils, rows, columns). The SNR is that of the fully sampled scan."""
    rng = np.random.default_rng(n_coils)
    truth = lay_coils(slices, n_coils, rng)
    covariance = truth.covariance_for_snr(channel_covariance(n_coils, MAX_CHANNEL_CORRELATION, rng), snr)
    kspace = np.stack([to_kspace(truth.noisy(index, covariance, rng)) for index in range(len(slices))])
    return undersample(kspace, acceleration)


def undersample(kspace: np.ndarray, acceleration: int) -> np.ndarray:
    """Keep evenly spaced rows and the central calibration lines, and set the others to zero."""
    rows = np.arange(kspace.shape[-2])[:, None] - kspace.shape[-2] // 2
    return kspace * ((rows % acceleration == 0) | (np.abs(rows + 0.5) < N_CALIBRATION_LINES / 2))


def reconstruction_of(kspace: np.ndarray) -> Reconstruction:
    """Prepare the reconstruction of k-space (slices, coils, rows, columns) with 1 mm voxels."""
    scan = Scan("simulated", (1, *kspace.shape), lambda _, index: RawSlice(kspace[index]), Geometry((1, 1, 1)))
    return Reconstruction(scan)
