"""Simulated receive arrays."""

import numpy as np


def _grid(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = (np.linspace(-1, 1, n, dtype=np.float32) for n in shape)
    return rows[:, None], columns[None, :]


def smooth_phase(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random second-order phase of a few radians across the image, as unit complex numbers (rows, columns)."""
    y, x = _grid(shape)
    c = rng.normal(0, 0.7, 5)
    angle = rng.uniform(0, 2 * np.pi) + c[0] * x + c[1] * y + c[2] * x * y + c[3] * x**2 + c[4] * y**2
    return np.exp(1j * angle.astype(np.float32))


def loop_array(shape: tuple[int, ...], n_coils: int, rng: np.random.Generator) -> np.ndarray:
    """Sensitivities (n_coils, rows, columns) of loops on a ring around the image, with a mean length of 1.

    At a distance d each falls off as (1 + d²/r²)^(−3/2), the Biot-Savart field on the axis of a loop of radius r, and
    its phase turns with the direction to the loop. Lengths are in half fields of view.
    """
    y, x = _grid(shape)

    def each(low: float, high: float) -> np.ndarray:
        return rng.uniform(low, high, (n_coils, 1, 1)).astype(np.float32)

    places = np.arange(n_coils, dtype=np.float32)[:, None, None] + each(-0.2, 0.2) + rng.random()
    centres = each(1.45, 1.7) * np.exp(2j * np.pi * places / n_coils)
    offset = x + 1j * y - centres
    distance = np.abs(offset)
    strength = each(0.8, 1.2) * (1 + (distance / each(0.9, 1.4)) ** 2) ** -1.5
    maps = strength * offset / distance * np.exp(1j * (each(0, 2 * np.pi) + each(-0.8, 0.8) * distance))
    return (maps / np.linalg.norm(maps, axis=0).mean()).astype(np.complex64)


def channel_covariance(n_coils: int, max_correlation: float, rng: np.random.Generator) -> np.ndarray:
    """A correlation matrix (n_coils, n_coils) drawn from 0 to `max_correlation`, then made positive definite."""
    upper = np.triu(rng.uniform(0, max_correlation, (n_coils, n_coils)), 1)
    values, vectors = np.linalg.eigh(np.eye(n_coils) + upper + upper.T)
    valid = (vectors * np.maximum(values, 0.05)) @ vectors.T
    std = np.sqrt(np.diag(valid))
    return valid / np.outer(std, std)
