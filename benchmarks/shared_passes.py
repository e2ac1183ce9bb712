"""What it costs to denoise three thin slices in one pass: the middle slice beside the outer two, and a pass for each.

    python -m benchmarks.shared_passes [--model MODEL.onnx]

Rician noise is added to a slab of Colin27. Lesions and vessels are planted in featureless tissue at SNR 10, where
nothing else hides them, and each is scored by the difference that it makes to the result.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.data_folder import DATA
from benchmarks.scoring import gain_db, mse, percent_kept, with_rician_noise
from coil2coil.denoising.model import Model, load_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.series.tissue import bright_tissue

N_SLICES, SIDE = 24, 192
SCORED = np.arange(3, N_SLICES - 3)
"""These slices have all their neighbours."""
LESIONS = {(1, 2, 2): 3.5, (2, 4, 4): 4, (3, 3, 3): 2, (5, 5, 5): 1.5}
"""The height in σ for each size, (slices, rows, columns)."""
VESSEL_HEIGHT = 2
SPACING = 32
"""In pixels, between planted structures."""


def by_position(model: Model, noisy: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a result and the slices to score it in: for a pass each, for the middle slices, and for the outer ones."""
    yield denoise_stack(noisy, model, voxel_size=(1, 1, 1), share_passes=False), SCORED
    shared = denoise_stack(noisy, model, voxel_size=(1, 1, 1))
    yield shared, SCORED[SCORED % 3 == 1]
    yield shared, SCORED[SCORED % 3 != 1]


def planted() -> Iterator[tuple[str, np.ndarray]]:
    """Yield each kind of structure with its name, in σ. They lie in every slice, and apart from each other."""
    seeds = np.zeros((N_SLICES, SIDE, SIDE), np.float32)
    for index in SCORED:
        first_row, first_column = 8 + 11 * (index % 3), 8 + 11 * (index // 3 % 3)
        seeds[index, first_row:-8:SPACING, first_column:-8:SPACING] = (-1) ** index
    for size, height in LESIONS.items():
        lesions = ndimage.maximum_filter(seeds, size) + ndimage.minimum_filter(seeds, size)
        yield f"lesions of {' × '.join(map(str, size[::-1]))} voxels and {height} σ", height * lesions
    along, across = np.zeros_like(seeds), np.zeros_like(seeds)
    for index in SCORED:
        along[index, 8 + 5 * (index % 6) :: 2 * SPACING, 8:-8] = VESSEL_HEIGHT
    across[:, 8::SPACING, 8::SPACING] = VESSEL_HEIGHT
    yield f"lines of {VESSEL_HEIGHT} σ within a slice", along
    yield f"lines of {VESSEL_HEIGHT} σ across the slices", across


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path)
    model = load_model(parser.parse_args().model)
    print("| | a pass each | middle slice | outer slices |\n" + "|---" * 4 + "|")

    head = nibabel.load(DATA / "anatomy/test/colin27_t1.nii.gz").get_fdata(dtype=np.float32).T[70 : 70 + N_SLICES]
    tissue = bright_tissue(head)
    for snr in 8, 25:
        noisy = with_rician_noise(head, head[tissue].mean() / snr)
        gains = []
        for result, slices in by_position(model, noisy):
            before, after = (mse(image[slices], head[slices], tissue[slices]) for image in (noisy, result))
            gains.append(f"{gain_db(before, after):.2f}")
        print(f"| gain on Colin27 at SNR {snr}, dB | {' | '.join(gains)} |")

    featureless = with_rician_noise(np.full((N_SLICES, SIDE, SIDE), 10, np.float32), 1)
    plain = list(by_position(model, featureless))
    print(
        f"| noise left in featureless tissue, σ | {' | '.join(f'{one[slices].std():.3f}' for one, slices in plain)} |"
    )
    for name, added in planted():
        shares = []
        for (result, slices), (without, _) in zip(by_position(model, featureless + added), plain, strict=True):
            shares.append(f"{percent_kept((result - without)[slices], added[slices]):.0f}")
        print(f"| contrast kept in {name}, % | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
