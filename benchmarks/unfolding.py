"""Our unfolding beside BART's `ecalib -m1` and `pics -S`, each on one thread.

    python -m benchmarks.unfolding [--full-size]

The error is the root mean square in tissue, over the tissue's own. --full-size runs the command, with denoising, on
Colin27 at 256 × 256 × 176 under 32 simulated coils, with 2 × 2 CAIPIRINHA. It needs 3 GB in the temporary folder.
BART is given a few of the same planes across the readout, and its time is scaled to all of them.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np

from benchmarks.data_folder import DATA
from benchmarks.scoring import argument_parser
from benchmarks.simulated_kspace import brain_slices, reconstruction_of, simulate_kspace, undersample
from coil2coil.coils.fourier import to_images, to_kspace
from coil2coil.coils.white_noise import complex_noise
from coil2coil.simulation.coil_data import bright_voxels

SHAPE, N_COILS, SNR = (176, 256, 256), 32, 40
PLANES = (80, 112, 144, 176)
"""The readout positions of the full-size scan at which the two reconstructions are compared."""


def nrmse(image: np.ndarray, truth: np.ndarray) -> float:
    """Return the root mean square error in tissue, over the tissue's own root mean square."""
    tissue = bright_voxels(truth)
    return float(np.linalg.norm((image - truth)[tissue]) / np.linalg.norm(truth[tissue]))


def cpu_seconds(*command: object, folder: Path) -> float:
    """Run a command on one thread, and return the processor time that it took."""
    before, one_thread = sum(os.times()[2:4]), os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), cwd=folder, check=True, capture_output=True, env=one_thread)
    return sum(os.times()[2:4]) - before


def bart(kspace: np.ndarray, folder: Path, *options: str) -> tuple[np.ndarray, float]:
    """Reconstruct k-space (coils, rows, columns) with BART, and return the magnitude and the processor time."""
    (folder / "k.hdr").write_text("# Dimensions\n{2} {1} 1 {0}\n".format(*kspace.shape))
    kspace.astype(np.complex64).tofile(folder / "k.cfl")
    seconds = cpu_seconds("bart", "ecalib", "-m1", "k", "maps", folder=folder)
    seconds += cpu_seconds("bart", "pics", "-S", *options, "k", "maps", "x", folder=folder)
    return np.abs(np.fromfile(folder / "x.cfl", np.complex64)).reshape(kspace.shape[1:]), seconds


def compare_slices(folder: Path) -> None:
    stack = brain_slices()[:1]
    cases = {
        f"8 simulated coils, {acceleration}-fold, SNR {snr}": (
            simulate_kspace(stack, 8, snr, acceleration)[0],
            stack[0],
        )
        for acceleration, snr in ((2, 20), (4, 20), (4, 60), (4, 300))
    }
    with np.load(DATA / "raw/brain_7ch_images.npz") as file:
        images = file[file.files[0]].T
    for acceleration in 2, 4:
        cases[f"7 real coils, {acceleration}-fold"] = (
            undersample(to_kspace(images), acceleration),
            np.linalg.norm(images, axis=0),
        )
    print("| scan | ours | BART | BART, best of four weights |\n|---|---|---|---|")
    for name, (kspace, truth) in cases.items():
        ours = reconstruction_of(kspace[None].astype(np.complex64)).series().read(0)[0]
        tuned = min(nrmse(bart(kspace, folder, "-l2", f"-r{r}")[0], truth) for r in (3e-4, 1e-3, 3e-3, 1e-2))
        print(f"| {name} | {nrmse(ours, truth):.3f} | {nrmse(bart(kspace, folder)[0], truth):.3f} | {tuned:.3f} |")


def write_head(data: Path, folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write the full-size scan as head.cfl.

    Returns:
        The truth, and the k-space of `PLANES` as (coils, partitions, rows, planes).
    """
    head = nibabel.load(data / "anatomy/test/colin27_t1.nii.gz").get_fdata(dtype=np.float32).T[: SHAPE[0]]
    truth = np.pad(head, [((n - m) // 2, (n - m + 1) // 2) for n, m in zip(SHAPE, head.shape, strict=True)])
    rng, coordinates = (
        np.random.default_rng(0),
        np.ix_(*((np.arange(n, dtype=np.float32) - n // 2) / 128 for n in SHAPE)),
    )

    def coil(number: int) -> np.ndarray:
        """Return the sensitivity of one loop, of four rings of eight."""
        z, y, x = coordinates
        offset = x + 1j * y - np.complex64(1.2 * np.exp(2j * np.pi * (number + number // 8 / 2) / 8))
        distance = np.hypot(np.abs(offset), z - (number // 8 - 1.5) * 0.45)
        return offset / distance * (1 + (distance / 0.6) ** 2) ** -1.5

    image = truth / np.sqrt(sum(np.abs(coil(number)) ** 2 for number in range(N_COILS)))
    z, y = (np.arange(n) - n // 2 for n in SHAPE[:2])
    pattern = (y % 2 == 0) & ((z[:, None] - y // 2) % 2 == 0) | (np.abs(y + 0.5) < 12) & (np.abs(z[:, None] + 0.5) < 12)
    sigma, planes = np.float32(truth[bright_voxels(truth)].mean() / SNR), []
    (folder / "head.hdr").write_text("# Dimensions\n{2} {1} {0} {3}\n".format(*SHAPE, N_COILS))
    with (folder / "head.cfl").open("wb") as stream:
        for number in range(N_COILS):
            kspace = to_kspace(coil(number) * image, (0, 1, 2)) + sigma * complex_noise(SHAPE, rng)
            kspace = (kspace * pattern[:, :, None]).astype(np.complex64)
            kspace.tofile(stream)
            planes.append(to_images(kspace, (2,))[:, :, PLANES])
    return truth, np.stack(planes)


def compare_full_size(folder: Path) -> None:
    truth, planes = write_head(DATA, folder)
    command = Path(sys.executable).with_name("coil2coil"), "denoise", "head.cfl", "-o", "x.nii", "--residual"
    seconds = cpu_seconds(*command, folder=folder)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    denoised, removed = (
        nibabel.load(folder / name).get_fdata().T[:, :, PLANES] for name in ("x.nii", "x_residual.nii")
    )
    images, times = zip(*(bart(planes[..., n], folder) for n in range(len(PLANES))), strict=True)
    plain, after, theirs = (nrmse(x, truth[:, :, PLANES]) for x in (denoised + removed, denoised, np.stack(images, 2)))
    print(f"ours: {seconds:.0f} s, {peak:.1f} GB; error {plain:.3f}, and {after:.3f} after denoising")
    print(f"BART: {np.mean(times) * SHAPE[2]:.0f} s; error {theirs:.3f}")


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--full-size", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        (compare_full_size if options.full_size else compare_slices)(Path(folder))


if __name__ == "__main__":
    main()
