"""A generated head, for the demo and for tests that need a known truth."""

import numpy as np
from scipy import ndimage

FLUID, GREY, WHITE, FAT, LESION = 0.18, 0.62, 1.0, 1.25, 0.5


def head_phantom(n_slices: int = 9, size: int = 192, seed: int = 0) -> np.ndarray:
    """T1-like slices (n_slices, size, size) with a folded cortex, ventricles and small lesions. White matter is 1."""
    rng = np.random.default_rng(seed)
    y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    z = (np.arange(n_slices)[:, None, None] - n_slices // 2) * 2 / size
    radius = np.sqrt((x / (0.74 + 0.06 * y)) ** 2 + (y / 0.93) ** 2 + (z / 0.8) ** 2)

    def waves(width: float) -> np.ndarray:
        noise = rng.standard_normal((n_slices + 16, size, size), np.float32)
        field = (ndimage.gaussian_filter(noise, width) - ndimage.gaussian_filter(noise, 1.4 * width))[8:-8]
        return field / field.std()

    def blob(row: float, column: float, height: float, width: float, bend: float = 0) -> np.ndarray:
        return ((y - row) / height) ** 2 + ((np.abs(x) - column - bend * (y - row) ** 2) / width) ** 2 + (
            z / 0.3
        ) ** 2 < 1

    # Sulci follow the zero lines of a random field, and fade out with depth.
    depth = np.clip(np.abs(waves(size / 36)) * 0.085 + 0.5 * np.clip(0.68 - radius, 0, None), 0, 0.84 - radius)
    depth = np.minimum(depth, np.abs(x) + np.clip(0.34 - np.abs(y), 0, None))
    image = np.select([depth > 0.04, depth > 0.008], [WHITE, GREY], FLUID)
    image[blob(0.03, 0.27, 0.15, 0.06)] = 0.78
    image[blob(0, 0.06, 0.27, 0.05, bend=1.3)] = FLUID
    for row, column, width in ((-0.3, 0.22, 0.022), (0.3, -0.24, 0.016), (-0.2, -0.24, 0.012)):
        image[(y - row) ** 2 + (x - column) ** 2 + z**2 < width**2] = LESION
    image = np.select([radius > 1, radius > 0.945, radius > 0.87], [0, FAT, 0.08], image)
    return ndimage.gaussian_filter(image * (1 + 0.025 * waves(size / 60)), 0.6).astype(np.float32)
