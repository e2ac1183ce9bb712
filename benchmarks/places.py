"""How often the report's ten places to look at include a lesion that was weakened by half.

    python -m benchmarks.places

Single spots are planted in slabs of the test volumes at SNR 8. "The network" counts those of which it kept 35 to 65%.
"Halved" takes half of a plain lesion out of the output, as a fault elsewhere might.
"""

import argparse
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import estimate
from coil2coil.report.places import places

TRIALS, SLICES = 8, 7


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared" / "data")
    model, rng = load_model(), np.random.default_rng(0)
    found: dict[str, list[bool]] = {}
    for path in sorted(parser.parse_args().data.glob("anatomy/test/*")):
        source = nibabel.load(path)
        clean = source.get_fdata(dtype=np.float32).T[source.shape[2] // 2 - SLICES // 2 :][:SLICES]
        sigma = np.average(clean, weights=clean) / 8
        noisy = np.hypot(clean + rng.normal(0, sigma, clean.shape), rng.normal(0, sigma, clean.shape)).astype("f4")
        options = {"voxel_size": source.header.get_zooms()[::-1], "noise_map": True}
        plain = estimate(noisy, model, **options)
        sites = np.argwhere(ndimage.minimum_filter(clean[SLICES // 2], 9) > 5 * sigma)

        def is_listed(before: np.ndarray, after: np.ndarray, site: np.ndarray, noise: np.ndarray = plain.noise) -> bool:
            listed = (np.abs(np.subtract(one.voxel, (SLICES // 2, *site))) for one in places(before, after, noise, 10))
            return any(gap[0] == 0 and gap.max() <= 4 for gap in listed)

        for side, height in (2, 3), (3, 2), (3, 6), (5, 4):
            for site in rng.choice(sites, TRIALS):
                spot = np.zeros_like(noisy)
                spot[SLICES // 2, site[0] :, site[1] :][:side, :side] = height * sigma
                name = f"{side} × {side}, {height} deviations"
                if height > 3:
                    found.setdefault(f"halved | {name}", []).append(
                        is_listed(noisy + spot, plain.image + spot / 2, site)
                    )
                    continue
                after = plain.image.copy()
                after[SLICES // 2] = estimate(noisy + spot, model, only=[SLICES // 2], **options).image[SLICES // 2]
                if 0.35 < np.sum((after - plain.image) * spot) / np.sum(spot**2) < 0.65:
                    found.setdefault(f"the network | {name}", []).append(is_listed(noisy + spot, after, site))
    print("| weakened by | lesion | in the first ten |\n|---|---|---|")
    for name, hits in sorted(found.items()):
        print(f"| {name} | {sum(hits)} of {len(hits)} |")


if __name__ == "__main__":
    main()
