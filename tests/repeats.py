"""Simulated repeats with a known truth. Motion is applied to the anatomy's formula, so nothing is interpolated."""

import numpy as np


def anatomy(shape=(4, 64, 64), shift=(0, 0, 0), degrees=0.0):
    """(n_slices, rows, columns): a head of about 100 with fine texture, and a dark ventricle of 12."""
    z, y, x = np.meshgrid(*(np.arange(n) - n / 2 - d for n, d in zip(shape, shift, strict=True)), indexing="ij")
    turn = np.radians(degrees)
    y, x = y * np.cos(turn) - x * np.sin(turn), y * np.sin(turn) + x * np.cos(turn)
    waves = np.random.default_rng(7).uniform(-1, 1, (12, 4)) * (0.6, 1.6, 1.6, 3)
    texture = sum(np.cos(a * z + b * y + c * x + phase) for a, b, c, phase in waves)

    def disc(distance):
        return 0.5 - 0.5 * np.tanh(distance / 1.2)

    ventricle = disc(np.hypot(y - 4, x + 5) - 8)
    return disc(np.hypot(y, 1.15 * x) - 0.4 * shape[1]) * ((100 + 7 * texture) * (1 - ventricle) + 12 * ventricle)


def acquire(truth, seed, sigma=10.0):
    noise = np.random.default_rng(seed).normal(0, sigma, (2, *truth.shape))
    return np.hypot(truth + noise[0], noise[1]).astype(np.float32)


def series(n_repeats=2, seed=0, **options):
    """(x, y, z, n_repeats) of a head that keeps still."""
    return np.stack([acquire(anatomy(**options), (seed, n)) for n in range(n_repeats)]).T
