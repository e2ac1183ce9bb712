"""What happens to magnitude images on the scanner and after it: resampling, shading correction, masks and rounding."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from coil2coil.simulation.acquisition import Export
from coil2coil.simulation.probabilities import PROBABILITIES
from coil2coil.simulation.random_draws import log_uniform, smooth_field


def interpolate(export: Export, axis: int, factor: float, rng: np.random.Generator) -> Export:
    """Resample linearly to a grid `factor` times as fine, from the same corner. Neighbours then share their noise.

    With interpolation weights w, σ falls by the root of the mean Σw².
    """
    n = export.input.shape[axis]
    places = (np.arange(n) + rng.choice([0, 0.5, rng.random()])) / factor
    places = places[places <= n - 1]
    weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(n))).astype(np.float32)

    def apply(image: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.tensordot(weights, image, (1, axis)), 0, axis)

    noise_kept = np.mean(np.sum(weights**2, axis=1)) ** 0.5
    return Export(apply(export.input), apply(export.label), apply(export.noise) * noise_kept, apply(export.weight))


def correct_shading(export: Export, rng: np.random.Generator) -> Export:
    """Multiply signal and noise alike by a smooth gain."""
    gain = np.exp(rng.uniform(0.05, 0.3) * smooth_field(export.input.shape[1:], rng))
    return Export(export.input * gain, export.label * gain, export.noise * gain, export.weight)


def mask(export: Export, rng: np.random.Generator) -> Export:
    """Set part of the export to zero.

    Mostly that is all but the tissue, grown by up to 3 pixels as by a background mask, or shrunk by up to 7 as by skull
    stripping. Otherwise it is one corner, as in defacing.
    """
    if rng.random() < 0.8:
        bright = ndimage.gaussian_filter(export.label, 1.5, axes=(1, 2)) > rng.uniform(0.15, 0.4)
        kept = ndimage.maximum_filter(bright, 9, axes=(1, 2))
        kept = ndimage.minimum_filter(kept, rng.integers(3, 24), axes=(1, 2))
    else:
        kept = np.ones(export.label.shape, bool)
        kept[tuple(slice(rng.integers(n // 3, n), None) for n in kept.shape)] = False
    return replace(export, input=export.input * kept, label=export.label * kept)


def post_process(export: Export, rng: np.random.Generator) -> Export:
    """Apply each step with its own probability. Rounding acts on the input alone, since it is a kind of noise."""
    if len(export.input) > 3 and rng.random() < PROBABILITIES.interpolated_slices:
        export = interpolate(export, 0, 2.0 if rng.random() < 0.4 else rng.uniform(1.2, 2.5), rng)
    if rng.random() < PROBABILITIES.resampled:
        export = interpolate(export, 1, rng.uniform(1, 1.3), rng)
        export = interpolate(export, 2, rng.uniform(1, 1.3), rng)
    if rng.random() < PROBABILITIES.shading_correction:
        export = correct_shading(export, rng)
    if rng.random() < PROBABILITIES.masked:
        export = mask(export, rng)
    if rng.random() < PROBABILITIES.clipped:
        top = np.float32(max(0.8, np.percentile(export.label, rng.uniform(90, 99.5))))
        export = replace(export, input=np.minimum(export.input, top), label=np.minimum(export.label, top))
    if rng.random() < PROBABILITIES.rounded:
        step = export.noise.mean() * np.float32(log_uniform(rng, 0.05, 1.0))
        export = replace(export, input=np.round(export.input / step) * step)
    return export
