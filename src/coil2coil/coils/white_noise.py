"""Drawing the white complex Gaussian noise that a receive channel has after whitening."""

import numpy as np


def complex_noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """White complex64 noise whose real and imaginary parts each have a standard deviation of 1."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
