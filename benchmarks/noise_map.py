"""The error of the noise map, against the noise that was added to the five test volumes.

python -m benchmarks.noise_map
"""

from dataclasses import dataclass

import numpy as np

import coil2coil
from benchmarks.data_folder import DATA
from benchmarks.scoring import TISSUE_MEAN, fourier_resample, load_reference, tissue_mask
from coil2coil.denoising.model import Model


@dataclass(frozen=True)
class Noise:
    snr: float
    central_excess: float = 0
    """How much stronger the noise is in the middle of a slice, as a share of its level at the edge."""
    zero_filling: int = 1


NOISES = {
    "even, SNR 4": Noise(4),
    "even, SNR 8": Noise(8),
    "even, SNR 16": Noise(16),
    "twice as strong in the middle": Noise(12, central_excess=1),
    "zero-filled, SNR 8": Noise(8, zero_filling=2),
}


def percent_errors(
    clean: np.ndarray, voxel_size: tuple[float, ...], noise: Noise, model: Model, rng: np.random.Generator
) -> np.ndarray:
    """Add the noise to a volume, and return the noise map's relative error in each voxel of tissue."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, n) for n in clean.shape[:2]), indexing="ij")
    sigma = (TISSUE_MEAN / noise.snr * (1 + noise.central_excess * np.exp(-(x**2 + y**2) / 0.3)))[..., None]
    noisy = clean + sigma * (rng.normal(size=(*clean.shape, 2)) @ [1, 1j])
    shape = tuple(noise.zero_filling * n for n in x.shape)
    noisy, clean, sigma = (np.abs(fourier_resample(image, shape)) for image in (noisy, clean, sigma))
    dx, dy, dz = voxel_size
    exported_size = (dx / noise.zero_filling, dy / noise.zero_filling, dz)
    _, estimate = coil2coil.denoise(noisy, voxel_size=exported_size, noise_map=True, model=model)
    return 100 * (estimate / sigma - 1)[tissue_mask(clean)]


def main() -> None:
    volumes = [load_reference(path) for path in sorted(DATA.glob("anatomy/test/*"))]
    rng, model = np.random.default_rng(0), coil2coil.load_model()
    print("| noise | median error in tissue, % | the worst volume's, % | bias, % |\n|---|---|---|---|")
    for name, noise in NOISES.items():
        errors = [percent_errors(clean, voxel_size, noise, model, rng) for clean, voxel_size in volumes]
        medians = [np.median(np.abs(error)) for error in errors]
        bias = np.mean([error.mean() for error in errors])
        print(f"| {name} | {np.mean(medians):.1f} | {max(medians):.1f} | {bias:+.1f} |")


if __name__ == "__main__":
    main()
