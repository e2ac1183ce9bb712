"""Random numbers and random fields for the simulator."""

import numpy as np
from scipy import fft


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform, so that each doubling between `low` and `high` is as likely."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_field(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A field (rows, columns) of zero mean and unit variance, from the lowest two to four cosines along each axis."""
    n_cosines = rng.integers(2, 5)
    field = fft.idctn(rng.standard_normal((n_cosines, n_cosines), np.float32), s=shape)
    return (field - field.mean()) / field.std()


def matern_field(shape: tuple[int, ...], length: float, thickness: float, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian field (slices, rows, columns) of unit variance, with the amplitude spectrum (1 + (2π·length·k)²)^−p.

    Args:
        length: The correlation length in pixels. The smoothness p is drawn at random.
        thickness: The distance between slices in pixels.
    """
    z, y, x = np.ix_(fft.fftfreq(shape[0], thickness), fft.fftfreq(shape[1]), fft.rfftfreq(shape[2]))
    spectrum = (1 + (2 * np.pi * length) ** 2 * (x**2 + y**2 + z**2).astype(np.float32)) ** -rng.uniform(1.3, 3)
    spectrum[:, 0, 0] = 0
    field = fft.irfftn(fft.rfftn(rng.standard_normal(shape, np.float32)) * spectrum, shape)
    return field / field.std()
