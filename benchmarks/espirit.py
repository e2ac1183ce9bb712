"""Our ESPIRiT beside `bart ecalib`, each on one thread, and the cost of preparing a fastMRI-sized set.

    python -m benchmarks.espirit [RAW...]

Without arguments it runs on simulated slices alone. Times are the least of three. BART's include starting the
program and its files, which is timed on its own and taken off.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from coil2coil.coils.espirit import Espirit, virtual_coil
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.noise_covariance import kspace_edge_covariance
from coil2coil.coils.sampling import find_sampling
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.readers import read_scan
from coil2coil.simulation.coil_arrays import channel_covariance
from coil2coil.simulation.coil_data import Truth, lay_coils
from coil2coil.training.data.cache import prepare_scans

FASTMRI_SLICES = 34_341


def simulate_ellipse(n_coils: int, shape: tuple[int, int], n_slices: int = 1) -> tuple[np.ndarray, Truth]:
    """Return the k-space (slices, coils, rows, columns) of a striped ellipse at SNR 20, and its truth."""
    y, x = np.ix_(np.linspace(-1, 1, shape[0]), (np.arange(shape[1]) - shape[1] / 2) / (shape[0] / 2))
    image = ((y / 0.7) ** 2 + (x / 0.85) ** 2 < 1) * (1 + 0.3 * np.sin(25 * x) * np.cos(19 * y))
    rng = np.random.default_rng(0)
    truth = lay_coils(np.stack([image] * n_slices), n_coils, rng)
    covariance = truth.covariance_for_snr(channel_covariance(n_coils, 0.2, rng), 20)
    return np.stack([to_kspace(truth.noisy(index, covariance, rng)) for index in range(n_slices)]), truth


def our_maps(kspace: np.ndarray) -> np.ndarray:
    """Estimate the sensitivities (coils, rows, columns) of one slice."""
    covariance = kspace_edge_covariance(kspace, find_sampling(kspace))
    return Espirit(kspace, covariance, kspace.shape[1:], virtual_coil([kspace])).maps(kspace.shape[1:])


def least_seconds(work) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


def compare(name: str, kspace: np.ndarray, tissue: np.ndarray, true_maps: np.ndarray | None, folder: Path) -> None:
    """Print one row of the table, for one slice's k-space (coils, rows, columns)."""

    def bart(*words: str) -> None:
        subprocess.run(["bart", *words], cwd=folder, check=True, capture_output=True)

    def agreement(a: np.ndarray, b: np.ndarray) -> str:
        overlap = np.abs(np.sum(a.conj() * b, 0))[tissue]
        return f"{overlap.mean():.5f} ({np.quantile(overlap, 0.01):.4f})"

    (folder / "k.hdr").write_text("# Dimensions\n{2} {1} 1 {0}\n".format(*kspace.shape))
    kspace.astype(np.complex64).tofile(folder / "k.cfl")
    theirs = least_seconds(partial(bart, "ecalib", "-m1", "-c0", "k", "maps")) - least_seconds(
        partial(bart, "copy", "k", "copy")
    )
    ours = least_seconds(partial(our_maps, kspace))
    maps = our_maps(kspace), np.fromfile(folder / "maps.cfl", np.complex64).reshape(kspace.shape)
    with_truth = [agreement(each, true_maps) if true_maps is not None else "" for each in maps]
    size = "{} × {} × {}".format(*kspace.shape)
    print(
        f"| {name} | {size} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f} | {agreement(*maps)} |",
        *(f"{a} |" for a in with_truth),
    )


def project_to_fastmri(folder: Path, n_slices: int = 8) -> None:
    """Time the preparation of a file like fastMRI's: 16 coils, 320 × 320, and an oversampled readout."""
    with h5py.File(folder / "scan.h5", "w") as file:
        file["kspace"] = simulate_ellipse(16, (320, 640), n_slices)[0].swapaxes(2, 3)
        file["reconstruction_rss"] = np.zeros((n_slices, 320, 320), np.float32)
    each = timeit.timeit(partial(prepare_scans, [folder / "scan.h5"], folder / "cache"), number=1) / n_slices
    size = sum(path.stat().st_size for path in (folder / "cache").rglob("*") if path.is_file()) / n_slices
    print(f"\nPreparing a 16 × 320 × 320 slice takes {each:.2f} s and {size / 1e6:.0f} MB.")
    hours, gigabytes = each * FASTMRI_SLICES / 3600, size * FASTMRI_SLICES / 1e9
    print(f"{FASTMRI_SLICES:,} of them: {hours:.1f} core-hours and {gigabytes:.0f} GB.")


def main() -> None:
    print("Agreement is the normalised inner product in tissue: its mean, and its first percentile.\n")
    print("| data | coils × matrix | ours, s | BART, s | ratio | ours with BART | ours with truth | BART with truth |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        for n_coils, size in (8, 256), (16, 320), (32, 256):
            kspace, truth = simulate_ellipse(n_coils, (size, size))
            compare("simulated", kspace[0], truth.tissue[0], truth.maps[0], Path(name))
        for path in map(Path, sys.argv[1:]):
            calibrator = Calibrator(read_scan(path))
            compare(path.name, calibrator.read(0, 0).kspace, calibrator.calibrate(0, 0).tissue, None, Path(name))
        project_to_fastmri(Path(name))


if __name__ == "__main__":
    main()
