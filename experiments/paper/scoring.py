"""pSNR and SSIM inside the brain, slice by slice."""

import numpy as np
from skimage.metrics import structural_similarity
from volumes import Volume

from coil2coil.coils.pairs import paper_pair
from coil2coil.inference.model import Model
from coil2coil.inference.volume import denoise_stack

FEWEST_PIXELS = 200
"""Slices with less brain are not scored."""


def psnr(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    return float(10 * np.log10(peak**2 / np.mean((image - clean)[mask].astype(float) ** 2)))


def ssim(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """With the Gaussian window of Wang et al. (2004)."""
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    return float(structural_similarity(image / peak, clean / peak, **options)[1][mask].mean())


def clean_stack(volume: Volume) -> np.ndarray:
    return np.stack([volume.scan.clean(index) for index in range(volume.n_slices)])


def denoised(volume: Volume, model: Model | None, *, halves: bool = False) -> np.ndarray:
    """(n_slices, rows, cols). Without a model, the noisy image."""
    slices = [volume.scan.slice(index) for index in range(volume.n_slices)]
    if halves:  # their sensitivities add up to 1, so their sum is their average weighted by sensitivity
        pairs = [paper_pair(coils, np.random.default_rng(0), decorrelate=False) for coils in slices]
        stacks = [np.stack([pair.input for pair in pairs]), np.stack([pair.label for pair in pairs])]
    else:
        stacks = [np.stack([np.abs(coils.combined()) for coils in slices])]
    return sum(denoise_stack(stack, model) if model else stack for stack in stacks)


def score(volumes: list[Volume], model: Model | None, *, halves: bool = False) -> dict[str, dict[str, list[float]]]:
    """Metric -> volume's number -> each slice's value. The peak is the volume's brightest brain."""
    scores: dict[str, dict[str, list[float]]] = {"pSNR": {}, "SSIM": {}}
    for volume in volumes:
        brain = volume.brain()
        if len(scored := np.flatnonzero(brain.sum((1, 2)) >= FEWEST_PIXELS)):
            clean, output = clean_stack(volume), denoised(volume, model, halves=halves)
            peak = float(clean[brain].max())
            for name, metric in ("pSNR", psnr), ("SSIM", ssim):
                scores[name][str(volume.number)] = [
                    round(metric(output[i], clean[i], brain[i], peak), 4) for i in scored
                ]
    return scores
