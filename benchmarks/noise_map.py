"""The noise map against the noise that was added to the test volumes: python -m benchmarks.noise_map"""

import argparse
from pathlib import Path

import numpy as np

import coil2coil
from benchmarks.quality import DATA, load_reference, resample, tissue


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    volumes = [load_reference(path) for path in sorted(parser.parse_args().data.glob("anatomy/test/*"))]
    rng, model = np.random.default_rng(0), coil2coil.load_model()
    print("| noise | median error in tissue, % | the worst volume's, % | bias, % |\n|---|---|---|---|")
    for name, snr, bulge, zoom in [
        ("even, SNR 4", 4, 0, 1),
        ("even, SNR 8", 8, 0, 1),
        ("even, SNR 16", 16, 0, 1),
        ("twice as strong in the middle", 12, 1, 1),
        ("zero-filled, SNR 8", 8, 0, 2),
    ]:
        errors = []
        for clean, (dx, dy, dz) in volumes:
            x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in clean.shape[:2]), indexing="ij")
            truth = (400 / snr * (1 + bulge * np.exp(-(x**2 + y**2) / 0.3)))[..., None]
            noisy, shape = clean + truth * (rng.normal(size=(*clean.shape, 2)) @ [1, 1j]), np.multiply(x.shape, zoom)
            noisy, clean, truth = (np.abs(resample(one, tuple(shape))) for one in (noisy, clean, truth))
            _, found = coil2coil.denoise(noisy, voxel_size=(dx / zoom, dy / zoom, dz), noise_map=True, model=model)
            errors.append(100 * (found / truth - 1)[tissue(clean)])
        sizes, bias = [np.median(np.abs(error)) for error in errors], np.mean([error.mean() for error in errors])
        print(f"| {name} | {np.mean(sizes):.1f} | {max(sizes):.1f} | {bias:+.1f} |")


if __name__ == "__main__":
    main()
