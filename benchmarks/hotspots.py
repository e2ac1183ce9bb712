"""How often the report's ten places to look at include a lesion that was weakened by half.

    python -m benchmarks.hotspots

Single square spots are planted in slabs of the test volumes, with Rician noise at SNR 8. Faint spots go through the
network, and count if it kept about half of them. The network keeps plain spots, so half of each is taken out of its
output here, as a fault elsewhere might.
"""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from benchmarks.data_folder import DATA
from benchmarks.scoring import percent_kept
from coil2coil.denoising.model import Model, load_model
from coil2coil.denoising.stack import estimate_stack
from coil2coil.report.hotspots import find_hotspots

SNR, N_TRIALS, N_SLICES, N_LISTED = 8, 8, 7, 10
MIDDLE = N_SLICES // 2
FAINT_SPOTS, PLAIN_SPOTS = ((2, 3), (3, 2)), ((3, 6), (5, 4))
"""Each spot's side in pixels, and its height in σ."""
MAX_DISTANCE = 4
"""A listed place counts if it is in the spot's slice, and within this many pixels of it."""


def trials(path: Path, model: Model, rng: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Yield the table's row for each weakened spot in one volume, and whether the report lists that spot."""
    source = nibabel.load(path)
    clean = source.get_fdata(dtype=np.float32).T[source.shape[2] // 2 - MIDDLE :][:N_SLICES]
    sigma = np.average(clean, weights=clean) / SNR
    noisy = np.hypot(clean + rng.normal(0, sigma, clean.shape), rng.normal(0, sigma, clean.shape)).astype("f4")
    options = {"voxel_size": source.header.get_zooms()[::-1], "noise_map": True}
    spotless = estimate_stack(noisy, model, **options)
    bright_sites = np.argwhere(ndimage.minimum_filter(clean[MIDDLE], 9) > 5 * sigma)

    def is_listed(before: np.ndarray, after: np.ndarray, site: np.ndarray) -> bool:
        listed = find_hotspots(before, after, spotless.noise, N_LISTED)
        offsets = (np.abs(np.subtract(place.voxel, (MIDDLE, *site))) for place in listed)
        return any(offset[0] == 0 and offset.max() <= MAX_DISTANCE for offset in offsets)

    for side, height in FAINT_SPOTS + PLAIN_SPOTS:
        name = f"{side} × {side}, {height} σ"
        for site in rng.choice(bright_sites, N_TRIALS):
            spot = np.zeros_like(noisy)
            spot[MIDDLE, site[0] :, site[1] :][:side, :side] = height * sigma
            if (side, height) in PLAIN_SPOTS:
                yield f"the benchmark | {name}", is_listed(noisy + spot, spotless.image + spot / 2, site)
                continue
            after = spotless.image.copy()
            after[MIDDLE] = estimate_stack(noisy + spot, model, only=[MIDDLE], **options).image[MIDDLE]
            if 35 < percent_kept(after - spotless.image, spot) < 65:
                yield f"the network | {name}", is_listed(noisy + spot, after, site)


def main() -> None:
    model, rng, rows = load_model(), np.random.default_rng(0), defaultdict(list)
    for path in sorted(DATA.glob("anatomy/test/*")):
        for row, is_listed in trials(path, model, rng):
            rows[row].append(is_listed)
    print("| weakened by | lesion | in the first ten |\n|---|---|---|")
    for row, hits in sorted(rows.items()):
        print(f"| {row} | {sum(hits)} of {len(hits)} |")


if __name__ == "__main__":
    main()
