"""pSNR, SSIM and bias inside the brain, slice by slice."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from coil2coil.coils.pairs import paper_pair
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack
from experiments.paper.design import Test
from experiments.paper.volumes import Volume

FEWEST_PIXELS = 200
"""Slices with less brain are not scored."""

Denoiser = Callable[[np.ndarray], np.ndarray]
NOISY = "noisy"
UNTRAINED: dict[str, Denoiser] = {NOISY: np.asarray, "3×3 mean": partial(ndimage.uniform_filter, size=(1, 3, 3))}
"""Scored like runs. The reduced networks start from that mean."""


def denoiser(model: Path) -> Denoiser:
    """The network alone, so that a method answers for all that it erases."""
    return partial(denoise_stack, model=load_model(model))


def psnr(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    return float(10 * np.log10(peak**2 / np.mean((image - clean)[mask].astype(float) ** 2)))


def ssim(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """With the Gaussian window of Wang et al. (2004)."""
    options = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    return float(structural_similarity(image / peak, clean / peak, **options)[1][mask].mean())


def bias(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, _: float) -> float:
    """The mean's error, in percent."""
    return float(100 * (image[mask].mean() / clean[mask].mean() - 1))


def padded_psnr(image: np.ndarray, clean: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """Averaged over the zeroed background too, as the paper's may be."""
    return psnr(image, clean, mask, peak) - 10 * float(np.log10(mask.mean()))


METRICS = {"pSNR": (psnr, 2), "SSIM": (ssim, 3), "bias": (bias, 1), "padded pSNR": (padded_psnr, 2)}
"""Each with the decimals that a report shows."""


def clean_stack(volume: Volume) -> np.ndarray:
    return np.stack([volume.scan.clean(index) for index in range(volume.n_slices)])


def denoised(volume: Volume, denoise: Denoiser, test: Test) -> np.ndarray:
    """(n_slices, rows, cols)"""
    slices = [volume.scan.slice(index) for index in range(volume.n_slices)]
    if test.halves:  # their sensitivities add up to 1, so their sum is their average weighted by sensitivity
        pairs = [paper_pair(coils, np.random.default_rng(0), decorrelate=False) for coils in slices]
        stacks = [np.stack([pair.input for pair in pairs]), np.stack([pair.label for pair in pairs])]
    else:
        stacks = [np.stack([np.abs(coils.combined(optimal=test.optimal)) for coils in slices])]
    return sum(map(denoise, stacks))


def score(volumes: list[Volume], denoise: Denoiser, test: Test) -> dict[str, dict[str, list[float]]]:
    """Metric -> volume's number -> each slice's value. The peak is the volume's brightest brain."""
    scores: dict[str, dict[str, list[float]]] = {name: {} for name in METRICS}
    for volume in volumes:
        brain = volume.brain()
        if len(scored := np.flatnonzero(brain.sum((1, 2)) >= FEWEST_PIXELS)):
            clean, output = clean_stack(volume), denoised(volume, denoise, test)
            peak = float(clean[brain].max())
            for name, (metric, digits) in METRICS.items():
                scores[name][str(volume.number)] = [
                    round(metric(output[i], clean[i], brain[i], peak), digits + 1) for i in scored
                ]
    return scores
