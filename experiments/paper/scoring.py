"""Scoring a model on volumes with simulated noise, slice by slice inside the brain."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from coil2coil.coils.training_pairs import paper_pair
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack
from experiments.paper import metrics
from experiments.paper.design import Test
from experiments.paper.metrics import Metric
from experiments.paper.prepared_volumes import Volume
from experiments.paper.results import Scores

MIN_BRAIN_PIXELS = 200
"""Slices with less brain are not scored."""

DenoiseStack = Callable[[np.ndarray], np.ndarray]
NOISY = "noisy"
UNTRAINED: dict[str, DenoiseStack] = {NOISY: np.asarray, "3×3 mean": partial(ndimage.uniform_filter, size=(1, 3, 3))}
"""These are scored like runs. The reduced networks start from that mean."""


def load_network_alone(model: Path) -> DenoiseStack:
    """Open a model as its network alone, with none of the `Denoiser`'s stages, so that a method answers for it all."""
    return partial(denoise_stack, model=load_model(model))


def denoise_volume(volume: Volume, denoise: DenoiseStack, test: Test) -> np.ndarray:
    """Combine a volume's coils as the test says, and return the denoised magnitude, (n_slices, rows, columns)."""
    slices = [volume.scan.slice(index) for index in range(volume.n_slices)]
    if not test.halves:
        return denoise(np.stack([np.abs(coils.combined(optimal=test.optimal)) for coils in slices]))
    # The halves' sensitivities add up to 1, so their sum is their average weighted by sensitivity.
    pairs = [paper_pair(coils, np.random.default_rng(0), decorrelate=False) for coils in slices]
    return denoise(np.stack([pair.input for pair in pairs])) + denoise(np.stack([pair.label for pair in pairs]))


def score(volumes: list[Volume], denoise: DenoiseStack, test: Test) -> Scores:
    """Score every slice of the volumes that the test covers. The peak of a volume is its brightest clean brain."""
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for volume in volumes:
        brain = volume.brain()
        scored = np.flatnonzero(brain.sum((1, 2)) >= MIN_BRAIN_PIXELS)
        if not len(scored) or test.contrast not in (None, volume.contrast):
            continue
        clean = volume.clean()
        output = denoise_volume(volume, denoise, test)
        peak = float(clean[brain].max())
        for index in scored:
            planes = output[index], clean[index], brain[index]
            values = {
                Metric.PSNR: metrics.psnr(*planes, peak),
                Metric.SSIM: metrics.ssim(*planes, peak),
                Metric.BIAS: metrics.bias(*planes),
                Metric.PADDED_PSNR: metrics.padded_psnr(*planes, peak),
            }
            for metric, value in values.items():
                scores[metric][str(volume.number)].append(round(value, metric.decimals + 1))
    return {metric: dict(by_volume) for metric, by_volume in scores.items()}
