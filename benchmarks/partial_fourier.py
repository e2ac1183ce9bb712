"""The recovery of partial Fourier against zero-filling, on real scans with a part of k-space removed.

    python -m benchmarks.partial_fourier

Each scan is cut along both axes, from both sides, to three fractions. The error is the root mean square in tissue,
against the reconstruction of the whole scan, before any denoising.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from benchmarks.data_folder import DATA
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import RawSlice, Scan

SCANS = (
    "brain_7ch_images.npz",
    "brain_16ch.dat",
    "brain_body_coil_2ch.dat",
    "bottle_4ch_rep2.dat",
    "structured_phantom_2ch_2rep.dat",
    "phantom_32ch.dat",
)
FRACTIONS = (0.6, 0.72, 0.84)


def reconstruct(scan: Scan, kspace: np.ndarray) -> dict[str, np.ndarray]:
    """Reconstruct one slice's k-space: its "image", the "zero-filled" magnitude, and the "tissue" mask."""
    one_slice = replace(scan, shape=(1, 1, *kspace.shape), load=lambda *_: RawSlice(kspace))
    return Reconstruction(one_slice).volume(0, lambda one, _: {"zero-filled": np.abs(one.image), "tissue": one.tissue})


def error_ratios(scan: Scan) -> list[float]:
    """Return the recovery's error over that of zero-filling, for each way to cut the scan's first slice."""
    kspace = scan.read(0, 0).kspace
    whole = reconstruct(scan, kspace)
    ratios = []
    for axis, side, fraction in product((1, 2), (1, -1), FRACTIONS):
        kept = (np.arange(kspace.shape[axis]) < fraction * kspace.shape[axis])[::side]
        cut = reconstruct(scan, kspace * (kept[:, None] if axis == 1 else kept))
        recovered, zero_filled = (
            np.linalg.norm((np.abs(cut[name]) - np.abs(whole["image"]))[whole["tissue"]])
            for name in ("image", "zero-filled")
        )
        ratios.append(float(recovered / zero_filled))
    return ratios


def main() -> None:
    print("| scan | best | mean | worst |\n|---|---|---|---|")
    for name in SCANS:
        ratios = error_ratios(read_scan(DATA / "raw" / name))
        print(f"| {name} | {min(ratios):.2f} | {np.mean(ratios):.2f} | {max(ratios):.3f} |", flush=True)


if __name__ == "__main__":
    main()
