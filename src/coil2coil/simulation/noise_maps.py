"""How the noise's standard deviation varies across a slice."""

import numpy as np
from scipy import ndimage

from coil2coil.simulation.random_draws import log_uniform, smooth_field


def g_factor(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise amplification (rows, columns) with a mean of 1: smooth, at times with steps where aliased copies end."""
    field = np.exp(rng.uniform(0.05, 0.3) * smooth_field(shape, rng))
    if rng.random() < 0.5:
        position = smooth_field(shape, rng) if rng.random() < 0.5 else np.linspace(-2, 2, shape[1])[None]
        field *= np.where(np.abs(position - rng.normal()) < rng.uniform(0.3, 1.2), rng.uniform(1.1, 1.5), 1)
    return field / field.mean()


def noisy_centre(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise amplification (rows, columns), 1 on average in tissue, under which the air says little about the tissue.

    High acceleration makes the middle of the object up to ten times as noisy as the air. Ratio images do the reverse.
    """
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(signal.mean(axis=0), 1.5) > 0.25)
    if not body.any():
        return np.ones(body.shape, np.float32)
    if rng.random() < 0.1:
        return np.where(body, 1, rng.uniform(2, 6)).astype(np.float32)
    depth = ndimage.gaussian_filter(body.astype(np.float32), log_uniform(rng, 2, 14))
    field = 1 + log_uniform(rng, 1, 9) * (depth / depth.max()) ** rng.uniform(1.5, 5)
    return field / field[body].mean()
